"""The covariance of a fit whose pairs share records.

It is the sandwich for dyadic data. Its meat has each pair's own
square, and the products of any two pairs with a record in common. A sample of the records is enough
for the products.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from lcformula._typing import Array
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.mixture import Mixture
from lcformula.linkage.blocking.chunks import Batch
from lcformula.linkage.blocking.plan import NEVER, RestingRecords
from lcformula.linkage.model.attempts import Attempt
from lcformula.linkage.records.hash_samples import is_sampled, sample_shares
from lcformula.patterns.distinct import places_in
from lcformula.patterns.table import Rows

# The products are noisy, and must not take away more than this share of any variance.
_MOST_REDUCTION = 0.5


def _sampled_ends(
    shares: Sequence[float], resting: RestingRecords, numbers: Array, batch: Batch
) -> tuple[Array, Array, Array]:
    """For each sampled record of each fitted pair: its key, its file, and the pair's pattern."""
    records, is_chosen = batch.records, batch.records.derived.get("is sampled")
    if is_chosen is None:
        is_chosen = records.derived["is sampled"] = is_sampled(records, shares)
    batch = batch.take(is_chosen[batch.left] | is_chosen[batch.right])
    if len(resting):
        batch = batch.take(np.minimum(*map(resting.first_steps, batch.keys)) == NEVER)
    rows, places = (
        np.append(batch.left, batch.right),
        numbers.searchsorted(batch.patterns)[batch.places],
    )
    chosen = is_chosen[rows]
    return (
        records.keys[rows[chosen]],
        records.sources[rows[chosen]],
        np.tile(places, 2)[chosen].astype(np.int32),
    )


def pair_scores(attempt: Attempt, estimate: Estimate, places: Array, label: int) -> Array:
    """The (patterns, parameters) scores of one non-match, or of one match."""
    used = [attempt.schema.names.index(name) for name in estimate.table.names]
    codes = attempt.schema.levels_of(attempt.evidence.table.numbers[places])[:, used]
    rows = Rows(codes, np.ones((len(codes), 1)), np.full(len(codes), label))
    return Mixture(estimate.structure, rows).evaluate(estimate.params[None]).scores[0].T


def meat(attempt: Attempt, estimate: Estimate) -> Array:
    """The variance of the summed scores."""
    table, compared = attempt.evidence.table, attempt.evidence.compared
    graph, beliefs, expected = attempt.outcome.graph, *attempt.outcome[2:]
    shares, size = sample_shares(table.sizes), len(table.numbers)
    # Every pair first counts as a non-match. Those of the graph then move to the matches.
    moved = beliefs.probability * graph.is_fitted
    matched = (
        moved * beliefs.weights * max(attempt.outcome.matches / max(expected[-1].sum(), 1e-9), 1)
    )
    likely, in_likely = np.unique(graph.places, return_inverse=True)
    of_non_match = pair_scores(attempt, estimate, np.arange(size), 0)
    of_match = pair_scores(attempt, estimate, likely, 1)

    def squares(of_patterns: Array, of_graph: Array) -> Array:
        """The sum of the pairs' own squares, with a weight for each pattern and each graph pair."""
        kept, mixed, added = (
            np.bincount(in_likely, of_graph * part, len(likely))[:, None]
            for part in (moved * (moved - 2), (1 - moved) * matched, matched**2)
        )
        crossed = of_non_match[likely].T @ (of_match * mixed)
        return (
            of_non_match.T @ (of_non_match * of_patterns[:, None])
            + of_non_match[likely].T @ (of_non_match[likely] * kept)
            + of_match.T @ (of_match * added)
            + crossed
            + crossed.T
        )

    ends = partial(_sampled_ends, shares, compared.plan.resting, table.numbers)
    parts = [compared.map(ends), compared.map_sample(ends)]
    keys, sources, places = map(np.concatenate, zip(*parts[0], *parts[1], strict=True))
    weights = np.where(
        np.arange(len(keys)) < sum(len(part[0]) for part in parts[0]), 1, table.weight
    )
    weights = weights / np.sqrt(shares)[sources]
    rows, sampled = pd.factorize(keys, sort=True)
    sums = sparse.csr_array((weights, (rows, places)), (len(sampled), size)) @ of_non_match
    in_sample = np.zeros(len(moved))
    for side in (graph.left, graph.right):
        rows = places_in(sampled, graph.keys)[side]
        scale = (rows >= 0) / np.sqrt(shares)[graph.sources[side]]
        in_sample += scale**2
        for amounts, scores in ((matched, of_match), (-moved, of_non_match[likely])):
            entries = (amounts * scale)[rows >= 0], (rows[rows >= 0], in_likely[rows >= 0])
            sums += sparse.csr_array(entries, (len(sampled), len(likely))) @ scores
    own = squares(table.counted + table.weight**2 * table.sampled, graph.counts)
    products = sums.T @ sums - squares(np.bincount(places, weights**2, size), in_sample)
    return _at_least_half(own + np.diag(estimate.objective.precisions), products)


def _at_least_half(own: Array, products: Array) -> Array:
    """The sum of two matrices, with the second bounded below in the scale of the first."""
    spread = np.sqrt(np.maximum(own.diagonal(), 1e-12))
    strengths, directions = np.linalg.eigh(own / np.outer(spread, spread))
    is_firm = strengths > 1e-12
    root = directions[:, is_firm] * np.sqrt(strengths[is_firm]) * spread[:, None]
    inverse = directions[:, is_firm] / np.sqrt(strengths[is_firm]) / spread[:, None]
    excess, axes = np.linalg.eigh(inverse.T @ products @ inverse)
    return own + (root @ axes * np.maximum(excess, -_MOST_REDUCTION)) @ (root @ axes).T
