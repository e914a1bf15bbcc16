"""Tables and paths that many tests use."""

import itertools
from pathlib import Path

import pandas as pd
import pytest

import lcformula as lcf

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
SHARED = ROOT.parent / "shared"


def shared(name):
    """A file of outside data, which the project may not hold."""
    if not (SHARED / name).exists():
        pytest.skip(f"../shared/{name} is outside data, and is absent here")
    return SHARED / name


def patterns(**sizes):
    return pd.DataFrame(itertools.product(*map(range, sizes.values())), columns=list(sizes))


def table_t():
    """100,000 pairs that independence fits exactly: prevalence 0.1, every m 0.9, every u 0.1."""
    table = patterns(a=2, b=2, c=2, d=2)
    return table.assign(count=table.sum(axis=1).map({4: 6570, 3: 810, 2: 810, 1: 6570, 0: 59050}))


def matches_of_t():
    """How many of each of T's patterns are matches."""
    agreements = table_t()[list("abcd")].sum(axis=1)
    return (10_000 * 0.9**agreements * 0.1 ** (4 - agreements)).round()


def one_row_each(table):
    return (
        table.loc[table.index.repeat(table["count"])].drop(columns="count").reset_index(drop=True)
    )


def fit(formula, table, **options):
    if isinstance(table, str):
        table = lcf.datasets.load(table).data
    return lcf.lca(formula, table, freq_weights="count", **options).fit()


def link_set(out):
    return set(zip(out.links["left_id"], out.links["right_id"], strict=True))


def entities(records):
    return records.set_index("id")["person"]
