"""The table of patterns that a linkage is fitted to."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.linkage.blocking.keys import Key, Rule
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.schema.schema import Schema
from lcformula.patterns.blocking import Blocking
from lcformula.patterns.building import varying, warn_of_ignored
from lcformula.patterns.distinct import distinct_rows
from lcformula.patterns.table import PatternTable

_ROWS_AT_ONCE = 256


def exact_rules(rules: Sequence[Rule], schema: Schema) -> list[tuple[int, ...]]:
    """The rules that a pattern can imply, each as the places of its fields."""
    places = {Key(own.name): place for place, own in enumerate(schema.comparisons)}
    return [
        tuple(sorted(places[key] for key in rule)) for rule in rules if set(rule) <= set(places)
    ]


def training_table(
    schema: Schema, plan: Plan, tallies: list[pd.Series], blank_sets: list[pd.Series]
) -> PatternTable:
    """Count all pairs whose pattern implies an exact rule, and others in the sample alone."""
    patterns = np.unique(np.concatenate([tally.index.to_numpy() for tally in tallies]))
    tallied = np.array([tally.reindex(patterns, fill_value=0) for tally in tallies], dtype=float)
    codes = schema.levels_of(patterns)
    rules = exact_rules([*plan.rules, *plan.training_only], schema)
    # A field on which no pair ever agrees still tells against every pair, so it stays.
    varies = (
        (codes == 0).any(axis=0) | varying(codes, tallied.sum(axis=0)) | _in_rules(rules, codes)
    )
    fields = tuple(field for field, keep in zip(schema.fields, varies, strict=True) if keep)
    ignored = tuple(
        field.name for field, keep in zip(schema.fields, varies, strict=True) if not keep
    )
    warn_of_ignored(ignored, remaining=len(fields))
    first, inverse = distinct_rows(codes.T[varies], len(codes))
    codes, (candidates, further, sample) = (
        codes[first][:, varies],
        [np.bincount(inverse, own) for own in tallied],
    )
    if () in plan.rules:
        return PatternTable(fields, codes, candidates, ignored=ignored)
    places = np.cumsum(varies) - 1
    blocking = Blocking(
        tuple(tuple(places[list(rule)].tolist()) for rule in rules if varies[list(rule)].all())
    )
    counts = np.where(blocking.is_candidate(fields, codes), candidates + further, sample)
    bits = 1 << np.flatnonzero(varies)
    population = _pairs_by_blank_set(
        [own.groupby(own.index & bits.sum()).sum() for own in blank_sets]
    )
    population = population.reindex((codes < 0) @ bits).to_numpy(dtype=float)
    blocking = Blocking(blocking.rules, 1 / plan.buckets, population, candidates)
    table = PatternTable(fields, codes, counts, blocking=blocking, ignored=ignored)
    return table.take(np.flatnonzero(counts + candidates))


def _in_rules(rules: list[tuple[int, ...]], codes: Array) -> Array:
    return np.isin(np.arange(codes.shape[1]), sum(rules, ())) & (codes >= 0).any(axis=0)


def _pairs_by_blank_set(blank_sets: list[pd.Series]) -> pd.Series:
    """A pair lacks the fields that either record lacks."""
    left, right = blank_sets[0], blank_sets[-1]
    total = pd.Series(dtype=float)
    for start in range(0, len(left), _ROWS_AT_ONCE):
        part = left.iloc[start : start + _ROWS_AT_ONCE]
        unions = part.index.to_numpy()[:, None] | right.index.to_numpy()
        products = np.outer(part.to_numpy(dtype=float), right)
        total = total.add(pd.Series(products.ravel()).groupby(unions.ravel()).sum(), fill_value=0)
    return total if len(blank_sets) == 2 else total.sub(left, fill_value=0) / 2
