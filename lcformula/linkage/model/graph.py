"""The pairs that could be matches, and the sample of them that a fit iterates on.

These are the *likely* pairs. All others are so unlikely that their counts by pattern are enough.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.blocking.plan import NEVER_RESTS, RestingRecords
from lcformula.linkage.model.pair_table import PairTable
from lcformula.linkage.records.hash_samples import sample_shares, sampling_thresholds
from lcformula.linkage.resolve.edges import components_by_key, pack_pairs
from lcformula.linkage.resolve.merging import COMPARED_IN_FULL
from lcformula.linkage.resolve.parts import Parts, concatenate_rows, itself, take_rows
from lcformula.linkage.schema.pairing import Pairing
from lcformula.patterns.distinct import dense_ranks

# A fit takes all likely pairs up to this number, and a sample of more. The cost of an iteration
# then stops growing with the links, at the price of some sampling error.
MOST_UNSAMPLED_PAIRS = 120_000
# A sample draws this many times fewer pairs, since each brings its whole connected component along.
_COMPONENT_ALLOWANCE = 3
# No pattern is thinned to fewer pairs. Its share of matches then has an error below 0.1.
_LEAST_PAIRS_PER_PATTERN = 25
# A record with more strong pairs than this may be of a person who has very many. All records of
# such people must be in the sample, so that their surplus can be found and can rest.
_MANY_PARTNERS = COMPARED_IN_FULL / 2


class LikelyPairs(NamedTuple):
    """Pairs that could be matches, in no order.

    Attributes
    ----------
    keys, sources : (pairs, 2) arrays
        The keys and the files of each pair's records.
    rows : (pairs, 2) array
        Their rows among the records of their batch.
    present : (pairs, 2) array
        For each record, an integer with a bit set for each field that is not blank.
    rarities : (pairs, fields) array
        The log relative frequency of the commoner of the two values.
    pattern_places : (pairs,) array
        The place of each pair's pattern in the table.
    is_candidate : (pairs,) bool array
        Whether each pair is up for a decision, and was not compared for the fit alone.
    """

    keys: Array
    sources: Array
    rows: Array
    present: Array
    rarities: Array
    pattern_places: Array
    is_candidate: Array

    def are_counted(self, resting: RestingRecords) -> Array:
        """Which pairs the table has counted, since neither record rests."""
        left_steps, right_steps = resting.first_steps(self.keys).T
        return np.minimum(left_steps, right_steps) == NEVER_RESTS


@dataclass(frozen=True, eq=False)
class Graph:
    """Likely pairs as the edges of a graph of records.

    The records are sorted by key and the pairs by record, so the order of the input cannot matter.

    Attributes
    ----------
    keys, sources, present : (records,) arrays
        Each record's key, its file and its fields, as in ``LikelyPairs``.
    is_resting : (records,) bool array
        Whether each record rests.
    record_weights : (records,) array
        How many records each stands for. That is 1, unless the graph is a sample.
    left, right : (pairs,) arrays
        The places of each pair's records.
    rarities, pattern_places, is_candidate : arrays
        These are by pair, as in ``LikelyPairs``.
    pair_counts : (pairs,) array
        How many of the table's counted pairs each pair stands for. That is 0 if a record rests.
    """

    keys: Array
    sources: Array
    present: Array
    is_resting: Array
    record_weights: Array
    left: Array
    right: Array
    rarities: Array
    pattern_places: Array
    is_candidate: Array
    pair_counts: Array

    @classmethod
    def from_pairs(
        cls,
        pairs: LikelyPairs,
        pairing: Pairing,
        resting: RestingRecords,
        weights: Array | float = 1.0,
    ) -> "Graph":
        """Number the records and sort the pairs, each of which stands for ``weights`` pairs."""
        occurrences, ends = dense_ranks(pairs.keys.ravel())
        keys, sources, present = (
            by_end.ravel().take(occurrences)
            for by_end in (pairs.keys, pairs.sources, pairs.present)
        )
        left, right = pairing.oriented_pairs(ends[::2], ends[1::2], sources)
        order = np.argsort(pack_pairs(left, right))
        left, right, weights = left[order], right[order], np.broadcast_to(weights, order.shape)
        is_resting = resting.first_steps(keys) != NEVER_RESTS
        return cls(
            keys=keys,
            sources=sources,
            present=present,
            is_resting=is_resting,
            # All pairs of a record are in one component, and so have the same weight.
            record_weights=weights[occurrences // 2],
            left=left,
            right=right,
            rarities=pairs.rarities.take(order, axis=0),
            pattern_places=pairs.pattern_places[order],
            is_candidate=pairs.is_candidate[order],
            pair_counts=weights[order] * ~(is_resting[left] | is_resting[right]),
        )

    @cached_property
    def is_counted(self) -> Array:
        """Whether each pair is among those that the table has counted."""
        return self.pair_counts > 0

    def without_resting(self) -> "Graph":
        """The same records, with only the pairs that the table has counted."""
        kept = np.flatnonzero(self.is_counted)
        by_pair = ("left", "right", "rarities", "pattern_places", "is_candidate", "pair_counts")
        return replace(self, **{name: getattr(self, name).take(kept, axis=0) for name in by_pair})

    def pairs_into(self, file: int) -> tuple[Array, Array]:
        """The places of the pairs between this file and any other, and of their records there.

        Those records of other files are the *seekers* of partners in this one.
        """
        has_left_in_file = self.sources[self.left] == file
        crossing = np.flatnonzero(has_left_in_file != (self.sources[self.right] == file))
        return crossing, np.where(has_left_in_file, self.right, self.left)[crossing]


class LikelyParts(NamedTuple):
    """All likely pairs, and what a fit needs of them.

    Attributes
    ----------
    parts : Parts of LikelyPairs
        The pairs, in parts that share no record.
    counted, candidates : (patterns,) arrays
        How many of the table's counted pairs, and of its candidates, are likely.
    graph : Graph
        All of the pairs, or a sample of their connected components.
    iterated_graph : Graph
        What EM iterates on. Of a sample, that leaves out the pairs of resting records, which
        count for nothing and are most of the pairs where people have very many records.
    """

    parts: Parts[LikelyPairs]
    counted: Array
    candidates: Array
    graph: Graph
    iterated_graph: Graph

    @classmethod
    def from_parts(
        cls, parts: Parts[LikelyPairs], table: PairTable, resting: RestingRecords, is_strong: Array
    ) -> "LikelyParts":
        """Count the pairs, and gather them or a sample.

        ``is_strong`` says which patterns make a match more likely than not.
        """
        pattern_count, pairing = len(table.numbers), table.schema.pairing
        tallies = parts.gather(partial(_tally, resting, pattern_count))
        totals, counted, candidates = np.sum(tallies, axis=0)
        if totals.sum() <= MOST_UNSAMPLED_PAIRS:
            graph = Graph.from_pairs(concatenate_rows(parts.gather(itself)), pairing, resting)
            return cls(parts, counted, candidates, graph, graph)
        # Standard errors need every pair of the records that are sampled for them.
        rates = np.maximum(_sampling_rates(totals), max(sample_shares(table.file_sizes)))
        sampled_parts = parts.gather(partial(_sample_components, rates, is_strong))
        samples, weights = zip(*sampled_parts, strict=True)
        graph = Graph.from_pairs(
            concatenate_rows(samples), pairing, resting, np.concatenate(weights)
        )
        # The weights are calibrated, so that each pattern's pairs add up to their known number.
        estimated = np.bincount(graph.pattern_places, graph.pair_counts, pattern_count)
        graph.pair_counts[:] *= (counted / np.maximum(estimated, 1))[graph.pattern_places]
        return cls(parts, counted, candidates, graph, graph.without_resting())


def _tally(resting: RestingRecords, pattern_count: int, pairs: LikelyPairs) -> list[Array]:
    """By pattern, the number of all these pairs, of the counted ones and of the candidates."""
    selections = None, pairs.are_counted(resting), pairs.is_candidate
    return [np.bincount(pairs.pattern_places, selected, pattern_count) for selected in selections]


def _sampling_rates(counts: Array) -> Array:
    """The share of each pattern to draw: equally many pairs of each, or all of a rarer one."""
    quotas = np.sort(counts)
    # With each count in turn as the quota, the rarer patterns give all and the others that many.
    sample_sizes = np.cumsum(quotas) + quotas * np.arange(len(quotas))[::-1]
    quota = np.interp(MOST_UNSAMPLED_PAIRS / _COMPONENT_ALLOWANCE, sample_sizes, quotas)
    quota = max(quota, _LEAST_PAIRS_PER_PATTERN)
    return quota / np.maximum(counts, quota)


def _sample_components(
    pattern_rates: Array, is_strong: Array, pairs: LikelyPairs
) -> tuple[LikelyPairs, Array]:
    """The pairs of some connected components, and how many pairs each stands for.

    Records compete only within a component, so each is judged as it would be in the whole. A
    component is taken if any of its records draws a lot below the rate of its rarest pattern.
    """
    occurrences, ends, record_components = components_by_key(pairs.keys)
    pair_components = record_components[ends[::2]]
    lots = sampling_thresholds(pairs.keys.ravel()[occurrences], pairs.sources.ravel()[occurrences])
    # Records of two files that have one id draw the same lot, and stand next to each other.
    is_repeat = (np.diff(lots, prepend=-1) == 0) & (np.diff(record_components, prepend=-1) == 0)
    lot_counts = np.bincount(record_components, ~is_repeat)
    rates, lowest_lots = np.zeros(len(lot_counts)), np.ones(len(lot_counts))
    np.maximum.at(rates, pair_components, pattern_rates[pairs.pattern_places])
    np.minimum.at(lowest_lots, record_components, lots)
    strong_partners = np.bincount(ends, is_strong[pairs.pattern_places].repeat(2))
    rates[record_components[strong_partners > _MANY_PARTNERS]] = 1

    sampled = np.flatnonzero((lowest_lots <= rates)[pair_components])
    components = pair_components[sampled]
    inclusion_probability = 1 - (1 - rates[components]) ** lot_counts[components]
    return take_rows(pairs, sampled), 1 / inclusion_probability
