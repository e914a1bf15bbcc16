"""Correlation residuals and bivariate residuals of each pair of fields."""

from dataclasses import replace
from itertools import accumulate, combinations, pairwise

import numpy as np
import pandas as pd
from scipy.special import xlogy

from lcformula._typing import Array
from lcformula.components.cells import weighted_gram
from lcformula.diagnostics.labelled import LabelledPairs
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.likelihood import Likelihood
from lcformula.estimation.search import Search, default_starts
from lcformula.estimation.totals import inclusion_events
from lcformula.exceptions import DataError
from lcformula.formula.design import grid
from lcformula.formula.syntax import quote
from lcformula.patterns.distinct import distinct_rows
from lcformula.patterns.fields import MISSING, Field
from lcformula.patterns.table import Rows

Pair = tuple[int, int]
# The indicators of so many rows stay in the processor's cache.
_BLOCK_ROWS = 2000


def dependence(estimate: Estimate, labelled: LabelledPairs | None = None) -> pd.DataFrame:
    """One row for each pair of fields, the largest correlation residual first."""
    table = estimate.table
    if len(table.fields) < 2:
        raise DataError("Dependence needs at least two fields.")
    if labelled is None:
        seen, expected = class_tables(estimate)
    else:
        seen, expected = _labelled_tables(estimate, labelled)
    rows, overall = {}, _two_way(table.fields, table.codes, table.counts[None])
    for pair, by_class in expected.items():
        first, second = (table.fields[j] for j in pair)
        observed = overall[pair][0]
        fitted = by_class.sum(axis=0)
        if labelled is not None:
            fitted = fitted * observed.sum() / max(fitted.sum(), 1e-300)
        correlations = [_correlation(counts, first, second) for counts in (observed, fitted)]
        chi2 = ((observed - fitted) ** 2 / np.maximum(fitted, 1e-9)).sum()
        term = f"{quote(first.name)}:{quote(second.name)}"
        rows[f"{first.name}:{second.name}"] = {
            "residual": correlations[0] - correlations[1],
            "observed": correlations[0],
            "expected": correlations[1],
            "bivariate_residual": chi2 / ((first.size - 1) * (second.size - 1)),
            "term": f"({term} | {_condition(seen[pair], by_class)})",
        }
    frame = pd.DataFrame.from_dict(rows, orient="index").rename_axis("pair")
    return frame.sort_values("residual", key=abs, ascending=False, kind="stable")


def with_copies_apart(estimate: Estimate) -> Estimate:
    """The estimate or, if its classes merely repeat several fields, one in which they cannot.

    Classes that absorb the dependence between such fields leave no residual to show it. So the
    model is refitted to copies of the table in each of which only one of the fields is seen.
    """
    table, search = estimate.table, Search(estimate.objective)
    repeated = np.flatnonzero(search.ordering.splits(estimate.params[None])[0])
    if len(repeated) < 2 or len(table.fields) - len(repeated) < 2 or table.blocking is not None:
        return estimate
    copies = np.tile(table.codes, (len(repeated), 1, 1))
    for copy, seen in zip(copies, repeated, strict=True):
        copy[:, repeated[repeated != seen]] = MISSING
    stacked = table.take(np.tile(np.arange(len(table.codes)), len(repeated)))
    stacked = replace(stacked, codes=copies.reshape(-1, len(table.fields)))
    apart = Search(estimate.objective.on(Likelihood(estimate.structure, stacked)))
    best = apart.run(default_starts(apart.objective), np.random.default_rng(0))[0]
    return Estimate(estimate.objective, best.params)


def misfit(seen: Array, expected: Array) -> Array:
    """The deviance between (classes, levels, levels) tables, for each class."""
    ratio = seen / np.maximum(expected, 1e-9)
    return 2 * (xlogy(seen, ratio) - seen + expected).sum(axis=(1, 2))


def _condition(seen: Array, expected: Array) -> str:
    """The class that holds most of the misfit, or every class if none does.

    A combination of levels that never occurs is lacking in each class that expects it.
    """
    misfits = misfit(seen, expected)
    lacking = expected[:, seen.sum(axis=0) == 0].sum(axis=1) > 20
    alone = misfits.max() > 0.8 * misfits.sum() and lacking.sum() < 2
    return f"M=={misfits.argmax()}" if alone and len(misfits) > 1 else "M"


def class_tables(estimate: Estimate) -> tuple[dict[Pair, Array], dict[Pair, Array]]:
    """For each pair of fields, (classes, levels, levels) counts: as seen and as expected.

    A pair that is seen is divided among the classes by its posterior probabilities.
    """
    table = estimate.table
    joint = estimate.log_joint(table.rows)
    divided = table.counts * np.exp(joint - np.logaddexp.reduce(joint, axis=0))
    seen = _two_way(table.fields, table.codes, divided)
    return seen, _expected_tables(estimate, list(seen))


def _two_way(fields: tuple[Field, ...], codes: Array, counts: Array) -> dict[Pair, Array]:
    """For each pair of fields, a table of its levels for each row of ``counts``."""
    ends = list(accumulate((field.size for field in fields), initial=0))
    spans = [slice(*span) for span in pairwise(ends)]
    tallies = np.zeros((len(counts), ends[-1], ends[-1]))
    for first in range(0, len(codes), _BLOCK_ROWS):
        rows = slice(first, first + _BLOCK_ROWS)
        by_field = zip(fields, codes[rows].T, strict=True)
        levels = [column == np.arange(field.size)[:, None] for field, column in by_field]
        tallies += weighted_gram(np.vstack(levels, dtype=float)[None], counts[:, rows])
    return {(j, k): tallies[:, spans[j], spans[k]] for j, k in combinations(range(len(fields)), 2)}


def _expected_tables(estimate: Estimate, pairs: list[Pair]) -> dict[Pair, Array]:
    """Sum P(both levels, and entering the table | class) over the strata that observe both."""
    table = estimate.table
    events, weights = inclusion_events(table, table.blocking.fraction if table.blocking else 0)
    priors = np.exp(estimate.log_joint(events._replace(codes=0 * events.codes + MISSING)))
    first, kind = distinct_rows(events.codes.T, len(events.codes))
    observed = table.codes[table.strata.first] != MISSING
    cells, possible = [], []
    for pair in pairs:
        levels = grid(tuple(table.fields[j].size for j in pair))[:, None]
        codes = np.tile(events.codes[first], (len(levels), 1, 1))
        possible.append(
            ((codes[:, :, pair] == MISSING) | (codes[:, :, pair] == levels)).all(axis=2)
        )
        codes[:, :, pair] = levels
        cells.append(codes.reshape(-1, len(table.fields)))
    ends = np.cumsum([len(codes) for codes in cells])[:-1]
    chances = np.split(np.exp(estimate.log_joint(Rows(np.vstack(cells)))), ends, axis=1)
    expected = {}
    for pair, chance, allowed in zip(pairs, chances, possible, strict=True):
        pooled = weights @ (estimate.stratum_sizes * observed[:, pair].all(axis=1))
        sizes = np.array([np.bincount(kind, prior * pooled) for prior in priors])
        counts = (chance.reshape(len(priors), *allowed.shape) * allowed) @ sizes[:, :, None]
        expected[pair] = np.maximum(counts, 0).reshape(len(priors), table.fields[pair[0]].size, -1)
    return expected


def _labelled_tables(
    estimate: Estimate, labelled: LabelledPairs
) -> tuple[dict[Pair, Array], dict[Pair, Array]]:
    """The reviewed pairs' tables, and those of independence within their true classes."""
    fields, codes = estimate.table.fields, labelled.rows.codes[labelled.pattern]
    counts = labelled.status.counts.T * labelled.status.weights
    seen = _two_way(fields, codes, counts)
    return seen, {
        pair: np.array([_independent(own) for own in both]) for pair, both in seen.items()
    }


def _independent(counts: Array) -> Array:
    return np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(counts.sum(), 1e-300)


def association(counts: Array) -> float:
    """Cramer's V of a two-way table."""
    independent = np.maximum(_independent(counts), 1e-300)
    chi2 = ((counts - independent) ** 2 / independent).sum()
    return float(np.sqrt(chi2 / max(counts.sum(), 1e-300) / (min(counts.shape) - 1)))


def _correlation(counts: Array, first: Field, second: Field) -> float:
    """Pearson's correlation of the levels; Cramer's V if a field is nominal."""
    if not (first.ordered and second.ordered):
        return association(counts)
    counts = counts[: first.top + 1, : second.top + 1]
    shares = counts / max(counts.sum(), 1e-300)
    margins = shares.sum(axis=1), shares.sum(axis=0)
    x, y = (np.arange(len(margin)) - margin @ np.arange(len(margin)) for margin in margins)
    scale = np.sqrt((margins[0] @ x**2) * (margins[1] @ y**2))
    return float(x @ shares @ y / scale) if scale > 0 else np.nan
