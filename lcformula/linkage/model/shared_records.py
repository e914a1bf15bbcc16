"""The covariance of a fit whose pairs share records.

It is the sandwich for dyadic data. Its meat is the sum of each pair's squared score, and of the
products of the scores of any two pairs with a record in common. A sample of the records is enough
for the products. In this module a score is the gradient of a pair's log likelihood.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from lcformula._typing import Array
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.mixture import Mixture
from lcformula.linkage.blocking.chunks import Batch
from lcformula.linkage.blocking.plan import NEVER_RESTS, RestingRecords
from lcformula.linkage.model.attempts import Attempt
from lcformula.linkage.records.hash_samples import is_sampled, sample_shares
from lcformula.linkage.resolve.parts import concatenate_rows
from lcformula.patterns.distinct import find_sorted
from lcformula.patterns.table import Rows

# The products are noisy, and must not take away more than this share of any variance.
_MOST_REDUCTION = 0.5
# A variance or an eigenvalue below this is taken for 0.
_NEGLIGIBLE_VARIANCE = 1e-12


def pattern_scores(attempt: Attempt, estimate: Estimate, places: Array, klass: int) -> Array:
    """The (patterns, parameters) score of one pair of a class, at these places in the table."""
    fields = [attempt.schema.names.index(name) for name in estimate.table.names]
    codes = attempt.schema.levels_of(attempt.evidence.table.numbers[places])[:, fields]
    rows = Rows(codes, np.ones((len(codes), 1)), np.full(len(codes), klass))
    return Mixture(estimate.structure, rows).evaluate(estimate.params[None]).scores[0].T


def dyadic_meat(attempt: Attempt, estimate: Estimate) -> Array:
    """The (parameters, parameters) variance of the summed scores."""
    table, scores = attempt.evidence.table, _PairScores(attempt, estimate)
    squared_weights = table.counted + table.sample_weight**2 * table.sampled
    squares = scores.sum_of_squares(squared_weights, attempt.final_state.graph.pair_counts)
    products = _sum_of_products(attempt, scores)
    return _add_with_floor(squares + np.diag(estimate.objective.precisions), products)


class _PairScores:
    """The scores of all pairs, held by pattern.

    Every pair first has the score of a non-match. A pair of the graph then gives up the share of
    that which is its probability, and gains the score of a match with its weight in the fit.
    """

    def __init__(self, attempt: Attempt, estimate: Estimate):
        state, pattern_count = attempt.final_state, len(attempt.evidence.table.numbers)
        self._losses = state.beliefs.probability * state.graph.is_counted
        self._gains = self._losses * state.beliefs.weights * state.pairs_per_weighted_match
        # The graph has few of the table's patterns, and only those need the score of a match.
        graph_patterns, self._pattern_of_pair = np.unique(
            state.graph.pattern_places, return_inverse=True
        )
        self.non_match_scores = pattern_scores(attempt, estimate, np.arange(pattern_count), 0)
        self._lost_scores = self.non_match_scores[graph_patterns]
        self._gained_scores = pattern_scores(attempt, estimate, graph_patterns, 1)

    def sum_of_squares(self, pattern_weights: Array, pair_weights: Array) -> Array:
        """The weighted sum of the outer product of each pair's score with itself.

        The weights are given by pattern for all pairs, and again by pair for those of the graph.
        """
        losses, gains = self._losses, self._gains
        lost, gained = self._lost_scores, self._gained_scores

        def by_pattern(values: Array) -> Array:
            return np.bincount(self._pattern_of_pair, pair_weights * values, len(lost))[:, None]

        cross_term = lost.T @ (gained * by_pattern((1 - losses) * gains))
        return (
            self.non_match_scores.T @ (self.non_match_scores * pattern_weights[:, None])
            # The line above counted each pair of the graph once, in place of (1 - loss) ** 2 times.
            + lost.T @ (lost * by_pattern(losses * (losses - 2)))
            + gained.T @ (gained * by_pattern(gains**2))
            + cross_term
            + cross_term.T
        )

    def add_graph_pairs(self, sums: Array, rows: Array, weights: Array) -> None:
        """Add each graph pair's weighted gain and loss to its row of ``sums``, or none for -1."""
        has_row = rows >= 0
        places = rows[has_row], self._pattern_of_pair[has_row]
        changes = (self._gains, self._gained_scores), (-self._losses, self._lost_scores)
        for amounts, scores in changes:
            entries = (amounts * weights)[has_row], places
            sums += sparse.csr_array(entries, (len(sums), len(scores))) @ scores


def _sum_of_products(attempt: Attempt, scores: _PairScores) -> Array:
    """An estimate of the summed products of the scores of two pairs that share a record.

    For one record, that is the square of the sum of its pairs' scores, less their squares. Each
    sampled record's scores are divided by the root of its file's sampled share.
    """
    table, graph = attempt.evidence.table, attempt.final_state.graph
    shares, pattern_count = sample_shares(table.file_sizes), len(table.numbers)
    ends, weights = _gather_sampled_ends(attempt, shares)
    rows, sampled_keys = pd.factorize(ends.keys, sort=True)
    by_pattern = sparse.csr_array(
        (weights, (rows, ends.pattern_places)), (len(sampled_keys), pattern_count)
    )
    sums = by_pattern @ scores.non_match_scores

    row_of_record = find_sorted(sampled_keys, graph.keys)
    squared_pair_weights = np.zeros(len(graph.left))
    for records in (graph.left, graph.right):
        rows = row_of_record[records]
        pair_weights = (rows >= 0) / np.sqrt(shares)[graph.sources[records]]
        squared_pair_weights += pair_weights**2
        scores.add_graph_pairs(sums, rows, pair_weights)
    squared_weights = np.bincount(ends.pattern_places, weights**2, pattern_count)
    return sums.T @ sums - scores.sum_of_squares(squared_weights, squared_pair_weights)


class _SampledEnds(NamedTuple):
    """For each sampled record of each fitted pair: its key, its file, and the pair's pattern."""

    keys: Array
    sources: Array
    pattern_places: Array


def _gather_sampled_ends(attempt: Attempt, shares: Sequence[float]) -> tuple[_SampledEnds, Array]:
    """The sampled ends of the counted pairs and of the random sample, and their weights."""
    table, compared = attempt.evidence.table, attempt.evidence.compared
    ends_of_batch = partial(_sampled_ends, shares, compared.plan.resting, table.numbers)
    counted_parts = compared.map(ends_of_batch)
    ends = concatenate_rows([*counted_parts, *compared.map_sample(ends_of_batch)])
    is_counted = np.arange(len(ends.keys)) < sum(len(part.keys) for part in counted_parts)
    return ends, np.where(is_counted, 1, table.sample_weight) / np.sqrt(shares)[ends.sources]


def _sampled_ends(
    shares: Sequence[float], resting: RestingRecords, numbers: Array, batch: Batch
) -> _SampledEnds:
    records, in_sample = batch.records, batch.records.derived.get("is sampled")
    if in_sample is None:
        in_sample = records.derived["is sampled"] = is_sampled(records, shares)
    batch = batch.take(in_sample[batch.left] | in_sample[batch.right])
    if len(resting):
        batch = batch.take(np.minimum(*map(resting.first_steps, batch.keys)) == NEVER_RESTS)
    rows = np.append(batch.left, batch.right)
    pattern_places = np.tile(numbers.searchsorted(batch.patterns)[batch.places], 2)
    is_kept = in_sample[rows]
    rows, pattern_places = rows[is_kept], pattern_places[is_kept].astype(np.int32)
    return _SampledEnds(records.keys[rows], records.sources[rows], pattern_places)


def _add_with_floor(squares: Array, products: Array) -> Array:
    """The sum of both, in which the products cancel only part of the squares in any direction.

    The products are whitened by the squares, and their eigenvalues are then bounded below.
    """
    scales = np.sqrt(np.maximum(squares.diagonal(), _NEGLIGIBLE_VARIANCE))
    eigenvalues, directions = np.linalg.eigh(squares / np.outer(scales, scales))
    is_kept = eigenvalues > _NEGLIGIBLE_VARIANCE
    root = directions[:, is_kept] * np.sqrt(eigenvalues[is_kept]) * scales[:, None]
    inverse_root = directions[:, is_kept] / np.sqrt(eigenvalues[is_kept]) / scales[:, None]
    relative_changes, axes = np.linalg.eigh(inverse_root.T @ products @ inverse_root)
    basis = root @ axes
    return squares + (basis * np.maximum(relative_changes, -_MOST_REDUCTION)) @ basis.T
