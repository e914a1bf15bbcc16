"""Two-way tables of every pair of fields within each class, and measures of their association."""

from itertools import accumulate, combinations, pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from lcformula._typing import Array
from lcformula.components.cells import weighted_gram
from lcformula.diagnostics.labelled import LabelledPairs
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.fixed import FixedValues
from lcformula.estimation.likelihood import Likelihood
from lcformula.estimation.objective import Objective
from lcformula.estimation.search import best_params
from lcformula.estimation.structure import build_structure
from lcformula.estimation.totals import inclusion_events
from lcformula.exceptions import DataError
from lcformula.formula.description import parse_dependence
from lcformula.formula.design import grid
from lcformula.patterns.blocking import Blocking
from lcformula.patterns.distinct import distinct_rows
from lcformula.patterns.fields import MISSING, Field
from lcformula.patterns.table import PatternTable, Rows

# The indices of two fields, the smaller first.
FieldPair = tuple[int, int]

# The indicators of so many rows stay in the processor's cache.
_BLOCK_ROWS = 2000
# A cell that the model rules out is expected this often, which keeps its statistics finite.
_LEAST_EXPECTED = 1e-9
# A divisor is at least this, so that an empty table gives 0 and not NaN.
_LEAST_DIVISOR = 1e-300


class ClassTables(NamedTuple):
    """For each pair of fields, the observed and the expected counts: (classes, levels, levels)."""

    observed: dict[FieldPair, Array]
    expected: dict[FieldPair, Array]


def fitted_class_tables(estimate: Estimate) -> ClassTables:
    """The tables of a fit, whose rows are divided among the classes by posterior probability."""
    table = estimate.table
    log_joint = estimate.log_joint(table.rows)
    class_counts = table.counts * np.exp(log_joint - np.logaddexp.reduce(log_joint, axis=0))
    observed = cross_tabulate(table.fields, table.codes, class_counts)
    return ClassTables(observed, _expected_tables(estimate, list(observed)))


def labelled_class_tables(table: PatternTable, labelled: LabelledPairs) -> ClassTables:
    """The tables of reviewed pairs in their true classes, and those expected under independence."""
    codes = labelled.rows.codes[labelled.pattern_of_row]
    class_counts = labelled.label_counts.counts.T * labelled.label_counts.weights
    observed = cross_tabulate(table.fields, codes, class_counts)
    if table.blocking is not None and table.blocking.rules:
        blocking = Blocking(table.blocking.rules)
        estimate = _fit_blocked_labels(table.fields, blocking, labelled, class_counts)
        return ClassTables(observed, _expected_tables(estimate, list(observed)))
    expected = {
        pair: np.array([_under_independence(counts) for counts in by_class])
        for pair, by_class in observed.items()
    }
    return ClassTables(observed, expected)


def _fit_blocked_labels(
    fields: tuple[Field, ...], blocking: Blocking, labelled: LabelledPairs, class_counts: Array
) -> Estimate:
    """Fit independence to labelled pairs, whose blocking makes their plain margins dependent.

    ``class_counts`` is (2, rows of the labelled table).
    """
    codes = labelled.rows.codes
    counts = np.array([np.bincount(labelled.pattern_of_row, by_row) for by_row in class_counts]).T
    kept = counts.any(axis=1)
    if not blocking.is_candidate(fields, codes[kept]).all():
        raise DataError("Some labelled pairs satisfy no rule of blocked_on. Leave them out.")
    table = PatternTable(
        fields, codes[kept], counts[kept].sum(axis=1), labelled=counts[kept], blocking=blocking
    )
    structure = build_structure(parse_dependence("1", table.names, 2), fields)
    objective = Objective(Likelihood(structure, table), FixedValues())
    return Estimate(objective, best_params(objective))


def cross_tabulate(
    fields: tuple[Field, ...], codes: Array, counts: Array
) -> dict[FieldPair, Array]:
    """Sum (classes, rows) counts to a (classes, levels, levels) table for each pair of fields.

    A row in which either field is blank does not count in the table of that pair.
    """
    offsets = list(accumulate((field.size for field in fields), initial=0))
    spans = [slice(*span) for span in pairwise(offsets)]
    # All the tables are blocks of one matrix, with a row and a column for each level of each field.
    matrix = np.zeros((len(counts), offsets[-1], offsets[-1]))
    for start in range(0, len(codes), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        indicators = [
            column == np.arange(field.size)[:, None]
            for field, column in zip(fields, codes[rows].T, strict=True)
        ]
        matrix += weighted_gram(np.vstack(indicators, dtype=float)[None], counts[:, rows])
    return {(j, k): matrix[:, spans[j], spans[k]] for j, k in combinations(range(len(fields)), 2)}


def _expected_tables(estimate: Estimate, pairs: list[FieldPair]) -> dict[FieldPair, Array]:
    """Sum P(both levels, and entering the table) in each class over the strata that observe both.

    Under blocking, the chance of entering the table is a signed sum over events, in each of which
    some fields agree and the others are left open. Without blocking, all fields are left open.
    """
    table = estimate.table
    events, weights = inclusion_events(table, table.blocking.fraction if table.blocking else 0)
    # A row of blanks has the probability of the class itself, given the event's covariates.
    blank_rows = events._replace(codes=np.full_like(events.codes, MISSING))
    class_priors = np.exp(estimate.log_joint(blank_rows))
    # Events that differ only in their covariates are evaluated once.
    first_events, distinct_event = distinct_rows(events.codes.T, len(events.codes))
    cells = [_cells_in_events(table.fields, pair, events.codes[first_events]) for pair in pairs]
    # The cells of all pairs are evaluated in one call.
    all_codes = np.vstack([codes for codes, _ in cells])
    boundaries = np.cumsum([len(codes) for codes, _ in cells])[:-1]
    probabilities = np.split(np.exp(estimate.log_joint(Rows(all_codes))), boundaries, axis=1)

    classes, is_observed = len(class_priors), table.codes[table.strata.first] != MISSING
    expected = {}
    for pair, probability, (_, is_possible) in zip(pairs, probabilities, cells, strict=True):
        event_sizes = weights @ (estimate.stratum_sizes * is_observed[:, pair].all(axis=1))
        sizes = np.array([np.bincount(distinct_event, p * event_sizes) for p in class_priors])
        by_event = probability.reshape(classes, *is_possible.shape) * is_possible
        # The signed sum can fall below 0 by rounding.
        counts = np.maximum(by_event @ sizes[:, :, None], 0)
        expected[pair] = counts.reshape(classes, table.fields[pair[0]].size, -1)
    return expected


def _cells_in_events(
    fields: tuple[Field, ...], pair: FieldPair, event_codes: Array
) -> tuple[Array, Array]:
    """Combine each cell of a pair's table with each event.

    Returns the (cells * events, fields) codes of the combinations, and for (cells, events) whether
    a combination is possible. It is not if the event sets one of the two fields to another level.
    """
    levels = grid(tuple(fields[j].size for j in pair))[:, None]
    codes = np.tile(event_codes, (len(levels), 1, 1))
    is_possible = ((codes[:, :, pair] == MISSING) | (codes[:, :, pair] == levels)).all(axis=2)
    codes[:, :, pair] = levels
    return codes.reshape(-1, len(fields)), is_possible


def _under_independence(counts: Array) -> Array:
    """The two-way table that has the margins of this one, and no association."""
    return np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(counts.sum(), _LEAST_DIVISOR)


def scaled_to_total(counts: Array, total: float) -> Array:
    """The table in proportion, so that it sums to ``total``. An empty one stays empty."""
    return counts * total / max(counts.sum(), _LEAST_DIVISOR)


def class_deviances(observed: Array, expected: Array) -> Array:
    """The deviance between two (classes, levels, levels) tables, for each class."""
    ratio = observed / np.maximum(expected, _LEAST_EXPECTED)
    return 2 * (xlogy(observed, ratio) - observed + expected).sum(axis=(1, 2))


def bivariate_residual(observed: Array, expected: Array) -> float:
    """Pearson's chi-square between two two-way tables, over its degrees of freedom."""
    chi2 = ((observed - expected) ** 2 / np.maximum(expected, _LEAST_EXPECTED)).sum()
    rows, columns = observed.shape
    return float(chi2 / ((rows - 1) * (columns - 1)))


def cramers_v(counts: Array) -> float:
    """Cramer's V of a two-way table: 0 under independence, and 1 if one field gives the other."""
    expected = np.maximum(_under_independence(counts), _LEAST_DIVISOR)
    chi2 = ((counts - expected) ** 2 / expected).sum()
    return float(np.sqrt(chi2 / max(counts.sum(), _LEAST_DIVISOR) / (min(counts.shape) - 1)))


def correlation(counts: Array, first: Field, second: Field) -> float:
    """Pearson's correlation of the levels in a two-way table; Cramer's V if a field is nominal."""
    if not (first.ordered and second.ordered):
        return cramers_v(counts)
    # A level for blanks lies beyond the top one, and has no place in the order.
    shares = scaled_to_total(counts[: first.top + 1, : second.top + 1], 1)
    margins = shares.sum(axis=1), shares.sum(axis=0)
    x, y = (np.arange(len(margin)) - margin @ np.arange(len(margin)) for margin in margins)
    scale = np.sqrt((margins[0] @ x**2) * (margins[1] @ y**2))
    return float(x @ shares @ y / scale) if scale > 0 else np.nan
