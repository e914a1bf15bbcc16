"""The expected counts of a fit to records, as the table of a latent class model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.model.pair_table import PairTable
from lcformula.linkage.model.safeguards import TINY_COUNT
from lcformula.linkage.model.training import TrainingState
from lcformula.patterns.blocking import Blocking
from lcformula.patterns.distinct import distinct_rows
from lcformula.patterns.table import PatternTable

# Divisors are kept above this. Probabilities of patterns can be far smaller than any tiny count.
_LEAST_DIVISOR = 1e-100


def labelled_table(table: PairTable, fields: Sequence[int], expected: Array) -> PatternTable:
    """The table for an M-step, in which every pair is labelled with its expected class."""
    labelled = _by_class(expected)
    unlabelled = np.zeros(len(table.numbers))
    return _collapse(table, fields, labelled, unlabelled, _count_variance(table, labelled))


def final_table(table: PairTable, fields: Sequence[int], state: TrainingState) -> PatternTable:
    """The table of a finished fit, which estimates the counts of all pairs.

    A latent class model sees only patterns, but a pair's class is often settled by its records'
    other pairs. Most pairs are therefore labelled. So many stay unlabelled as give the table the
    doubt that the fit has.
    """
    labelled, scale = _by_class(state.expected), state.pairs_per_weighted_match
    # The matches are scaled up to count every pair, which adds to their variance.
    variance = _count_variance(table, labelled) + (scale**2 - 1) * labelled[1]
    labelled[1] *= scale

    joint = np.array([state.scorer.inverse_ratios.sum(axis=0), np.ones(len(table.numbers))])
    joint *= labelled.sum(axis=1, keepdims=True) + TINY_COUNT
    posterior = np.maximum(joint / joint.sum(axis=0), _LEAST_DIVISOR)
    graph, probability = state.graph, state.beliefs.probability
    pair_doubt = graph.pair_counts * probability * (1 - probability)
    doubt = np.bincount(graph.pattern_places, pair_doubt, len(table.numbers))
    # An unlabelled pair adds p (1 - p) to the doubt, and takes p and 1 - p from the labelled ones.
    unlabelled = np.minimum(doubt / posterior.prod(axis=0), (labelled / posterior).min(axis=0))
    labelled = np.maximum(labelled - unlabelled * posterior, 0)
    return _collapse(table, fields, labelled, unlabelled, variance)


def _by_class(expected: Array) -> Array:
    """The (2, patterns) expected non-matches and matches."""
    return np.array([expected[:-1].sum(axis=0), expected[-1]])


def _count_variance(table: PairTable, by_class: Array) -> Array:
    """The variance of each pattern's count. A weighted count varies more than a Poisson one."""
    (non_matches, matches), weight = by_class, table.sample_weight
    variance = non_matches + weight * (weight - 1) * table.sampled
    return np.minimum(variance, weight * non_matches) + matches


def _collapse(
    table: PairTable, fields: Sequence[int], labelled: Array, unlabelled: Array, variance: Array
) -> PatternTable:
    """Sum counts by pattern over the pairs of files, and over all fields but these."""
    schema = table.schema
    codes = schema.levels_of(table.numbers)[:, fields]
    first_rows, row_of_pattern = distinct_rows(codes.T, len(codes))
    non_matches, matches, unlabelled, variance, candidates = (
        np.bincount(row_of_pattern, by_pattern)
        for by_pattern in (*labelled, unlabelled, variance, table.candidates)
    )
    counts = non_matches + matches + unlabelled
    collapsed = PatternTable(
        tuple(schema.fields[j] for j in fields),
        codes[first_rows],
        counts,
        labelled=np.column_stack([non_matches, matches]),
        ignored=tuple(name for j, name in enumerate(schema.names) if j not in fields),
        design_effects=np.maximum(variance / np.maximum(counts, _LEAST_DIVISOR), 1),
    )
    population = collapsed.stratum_counts[collapsed.strata.pattern_stratum]
    collapsed = replace(collapsed, blocking=Blocking((), 1.0, population, candidates))
    return collapsed.take(np.flatnonzero(counts + candidates > 0))
