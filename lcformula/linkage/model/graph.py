"""The pairs that could be matches, and the sample of them that a fit iterates on."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.blocking.plan import NEVER, RestingRecords
from lcformula.linkage.model.pair_table import PairTable
from lcformula.linkage.records.hash_samples import lots_of, sample_shares
from lcformula.linkage.resolve.clustering import COMPARED_IN_FULL
from lcformula.linkage.resolve.known import connected_by_key
from lcformula.linkage.resolve.parts import Parts, itself, joined, take_rows
from lcformula.linkage.schema.pairing import Pairing
from lcformula.patterns.distinct import ranks_of

# A fit takes all likely pairs up to this number. Of more, it draws a third as many, the rare
# patterns first, and takes them with their connected components.
WHOLE_GRAPH = 120_000
# No pattern is thinned to fewer pairs. Its share of matches then has an error below 0.1.
_LEAST_OF_A_PATTERN = 25


class LikelyPairs(NamedTuple):
    """Pairs that could be matches, in no order.

    Attributes
    ----------
    keys, sources, rows, present : (pairs, 2) arrays
        Of both records. The ``rows`` are among their batch's, and ``present``
        has a bit for each field that is not blank.
    rarities : (pairs, fields) array
        The log relative frequency of the commoner of the two values.
    places : array
        The place of each pair's pattern in the table.
    is_candidate : bool array
    """

    keys: Array
    sources: Array
    rows: Array
    present: Array
    rarities: Array
    places: Array
    is_candidate: Array

    def are_fitted(self, resting: RestingRecords) -> Array:
        """Which pairs the table has counted, since neither record rests."""
        first, second = resting.first_steps(self.keys).T
        return np.minimum(first, second) == NEVER


@dataclass(frozen=True, eq=False)
class Graph:
    """Likely pairs in order, among records that are in the order of their keys.

    Attributes
    ----------
    keys, sources, present, rests : arrays
        Of each record.
    left, right, rarities, places, is_candidate : arrays
        Of each pair: the places of its records, and the rest as in ``LikelyPairs``.
    stands_for : array
        For each record, how many it stands for: 1, unless the graph is a sample.
    counts : array
        For each pair, how many of the table's counted pairs it stands for.
    """

    keys: Array
    sources: Array
    present: Array
    rests: Array
    left: Array
    right: Array
    rarities: Array
    places: Array
    is_candidate: Array
    stands_for: Array
    counts: Array

    @classmethod
    def of(
        cls,
        pairs: LikelyPairs,
        pairing: Pairing,
        resting: RestingRecords,
        weights: Array | float = 1.0,
    ) -> "Graph":
        """``weights`` has how many pairs each stands for."""
        first, ends = ranks_of(pairs.keys.ravel())
        keys, sources, present = (
            by_end.ravel().take(first) for by_end in (pairs.keys, pairs.sources, pairs.present)
        )
        left, right = pairing.in_order(ends[::2], ends[1::2], sources)
        order = np.argsort(left << 32 | right)
        left, right, weights = left[order], right[order], np.broadcast_to(weights, order.shape)
        rests = resting.first_steps(keys) != NEVER
        return cls(
            keys,
            sources,
            present,
            rests,
            left,
            right,
            pairs.rarities.take(order, axis=0),
            pairs.places[order],
            pairs.is_candidate[order],
            stands_for=weights[first // 2],
            counts=weights[order] * ~(rests[left] | rests[right]),
        )

    @cached_property
    def is_fitted(self) -> Array:
        """Whether each pair is among those that the table has counted."""
        return self.counts > 0

    def without_resting(self) -> "Graph":
        """Among the same records, only the pairs that the table has counted."""
        kept = np.flatnonzero(self.is_fitted)
        by_pair = ("left", "right", "rarities", "places", "is_candidate", "counts")
        return replace(self, **{name: getattr(self, name).take(kept, axis=0) for name in by_pair})

    def partners_in(self, file: int) -> tuple[Array, Array]:
        """The places of the pairs between this file and another, and their records there."""
        is_left = self.sources[self.left] == file
        crossing = np.flatnonzero(is_left != (self.sources[self.right] == file))
        return crossing, np.where(is_left, self.right, self.left)[crossing]


class LikelyParts(NamedTuple):
    """All likely pairs, in parts that share no record, and what a fit needs of them.

    Attributes
    ----------
    counted, candidates : arrays
        By pattern, how many of the table's counted pairs and candidates are likely.
    graph : Graph
        All of the pairs, or a sample of their connected components.
    iterated : Graph
        What EM iterates on. Of a sample, that leaves out the pairs of resting records, which
        count for nothing and are most of the pairs where people have very many records.
    """

    parts: Parts[LikelyPairs]
    counted: Array
    candidates: Array
    graph: Graph
    iterated: Graph

    @classmethod
    def of(
        cls, parts: Parts[LikelyPairs], table: PairTable, resting: RestingRecords, is_strong: Array
    ) -> "LikelyParts":
        """``is_strong`` says which patterns make a match more likely than not."""
        size, pairing = len(table.numbers), table.schema.pairing
        every, counted, candidates = np.sum(parts.gather(partial(_tally, resting, size)), axis=0)
        if every.sum() <= WHOLE_GRAPH:
            whole = Graph.of(joined(parts.gather(itself)), pairing, resting)
            return cls(parts, counted, candidates, whole, whole)
        # Standard errors need every pair of the records that are sampled for them.
        rates = np.maximum(_thinning(every), max(sample_shares(table.sizes)))
        samples, weights = zip(*parts.gather(partial(_sample, rates, is_strong)), strict=True)
        graph = Graph.of(joined(samples), pairing, resting, np.concatenate(weights))
        # Each pattern's pairs then add up to their known number.
        estimated = np.bincount(graph.places, graph.counts, size)
        graph.counts[:] *= (counted / np.maximum(estimated, 1))[graph.places]
        return cls(parts, counted, candidates, graph, graph.without_resting())


def _tally(resting: RestingRecords, size: int, pairs: LikelyPairs) -> list[Array]:
    kinds = None, pairs.are_fitted(resting), pairs.is_candidate
    return [np.bincount(pairs.places, chosen, size) for chosen in kinds]


def _thinning(counts: Array) -> Array:
    """The share to keep of each pattern: the same number of each, or all of a rarer one."""
    ordered = np.sort(counts)
    kept = np.cumsum(ordered) + ordered * np.arange(len(ordered))[::-1]
    most = max(np.interp(WHOLE_GRAPH / 3, kept, ordered), _LEAST_OF_A_PATTERN)
    return most / np.maximum(counts, most)


def _sample(rates: Array, is_strong: Array, pairs: LikelyPairs) -> tuple[LikelyPairs, Array]:
    """Some connected components, and how many pairs each of their pairs stands for.

    Records compete only within a component, so each is judged as it would be in the whole. It is
    taken if any of its records draws a lot below the rate of its rarest pattern.
    """
    first, ends, of_record = connected_by_key(pairs.keys)
    of_pair, lots = of_record[ends[::2]], lots_of(*(part.ravel()[first] for part in pairs[:2]))
    # Records of two files that have one id draw the same lot, and stand next to each other.
    is_repeat = (np.diff(lots, prepend=-1) == 0) & (np.diff(of_record, prepend=-1) == 0)
    draws = np.bincount(of_record, ~is_repeat)
    rate, lot = np.zeros(len(draws)), np.ones(len(draws))
    np.maximum.at(rate, of_pair, rates[pairs.places])
    np.minimum.at(lot, of_record, lots)
    # The records of people who have very many must all be seen, so that the surplus can rest.
    partners = np.bincount(ends, is_strong[pairs.places].repeat(2))
    rate[of_record[partners > COMPARED_IN_FULL / 2]] = 1
    chosen = np.flatnonzero((lot <= rate)[of_pair])
    components = of_pair[chosen]
    return take_rows(pairs, chosen), 1 / (1 - (1 - rate[components]) ** draws[components])
