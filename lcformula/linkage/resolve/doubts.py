"""The joints that a linkage is unsure of, and other clusterings that they make plausible."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.linkage.resolve.clustering import cluster
from lcformula.linkage.resolve.decision import Decision
from lcformula.linkage.resolve.edges import first_occurrences, pack_unordered_pairs
from lcformula.linkage.resolve.known import RULED_LOG_ODDS, KnownLinks
from lcformula.linkage.resolve.merging import SURE
from lcformula.linkage.resolve.people import CopySets, Members, People
from lcformula.linkage.resolve.presence import FieldPresence
from lcformula.linkage.resolve.scored_pairs import tempered
from lcformula.patterns.distinct import find_sorted

# A pair that is less probable than this changes no draw and no count noticeably.
NEGLIGIBLE_PROBABILITY = 1e-4
# A joint that a draw has made gets these log odds, which lie far above any margin for merging.
_DRAWN_LOG_ODDS = 3 * SURE


class Doubts:
    """A decision seen as units of records that are surely one person, with joints between them.

    A cluster has a joint from each of its units to the surest one. Two clusters have at most one
    joint, which is their most probable pair.

    Attributes
    ----------
    clusters, units : (records,) arrays
        For each record of the scored pairs, the surest record of its cluster and of its unit.
    left, right : (joints,) arrays
        The places of each joint's two records.
    probability : (joints,) array
        The probability that each joint is right.
    is_made : (joints,) bool array
        Whether the decision has made each joint, which then lies within a cluster.
    joint_patterns : (joints,) array
        The place in the model's table of the pattern of the pair that speaks most for each joint.
        It is -1 for a joint that only a register vouches for.
    """

    def __init__(self, decision: Decision):
        self._pairs = pairs = decision.pairs
        record_count, clustering = len(pairs.keys), decision.people.clustering
        # The linked records have two places: among the pairs' records, and among the people's.
        in_people = find_sorted(decision.people.keys, pairs.keys)
        linked, in_people = np.flatnonzero(in_people >= 0), in_people[in_people >= 0]
        weakest = np.minimum(clustering.belonging, clustering.joint)
        self._weakest_log_odds = np.full(record_count, -np.inf)
        self._weakest_log_odds[linked] = weakest[in_people]

        surest_first = np.argsort(-self._weakest_log_odds[linked], kind="stable")
        linked, in_people = linked[surest_first], in_people[surest_first]
        self.clusters, self.units = np.arange(record_count), np.arange(record_count)
        self.clusters[linked] = linked[first_occurrences(clustering.cluster[in_people])]
        is_sure = tempered(clustering.belonging[in_people], pairs.caution) > SURE
        sure_records = linked[is_sure]
        self.units[sure_records] = sure_records[
            first_occurrences(clustering.piece[in_people[is_sure]])
        ]

        # The joints that are made come first: one for each unit but the surest of its cluster.
        joiners = linked[(self.units[linked] == linked) & (self.clusters[linked] != linked)]
        pair_probability = pairs.probability(decision.log_odds)
        outside = self._best_pairs_between_clusters(pair_probability)
        self.left = np.append(joiners, pairs.left[outside])
        self.right = np.append(self.clusters[joiners], pairs.right[outside])
        self.probability = np.append(
            pairs.probability(self._weakest_log_odds[joiners]), pair_probability[outside]
        )
        self.is_made = np.arange(len(self.left)) < len(joiners)
        supporting_pairs = np.append(self._best_pairs_of_units()[joiners], outside)
        self.joint_patterns = np.append(pairs.pattern_places, -1)[supporting_pairs]

    def _best_pairs_between_clusters(self, probability: Array) -> Array:
        """The place of the most probable pair between any two clusters, unless it is negligible."""
        left, right = self.clusters[self._pairs.left], self.clusters[self._pairs.right]
        outside = np.flatnonzero((left != right) & (probability > NEGLIGIBLE_PROBABILITY))
        outside = outside[np.argsort(-probability[outside], kind="stable")]
        cluster_pairs = pack_unordered_pairs(left[outside], right[outside])
        return outside[np.unique(cluster_pairs, return_index=True)[1]]

    def _best_pairs_of_units(self) -> Array:
        """For each unit, the place of its strongest pair with the rest of its cluster, or -1."""
        pairs = self._pairs
        is_inside = self.clusters[pairs.left] == self.clusters[pairs.right]
        inside = np.flatnonzero(is_inside & (self.units[pairs.left] != self.units[pairs.right]))
        # Of several assignments to one unit the last holds, so the strongest pairs go last.
        inside = inside[np.argsort(pairs.pairwise_log_odds[inside], kind="stable")]
        units = self.units[np.column_stack([pairs.left[inside], pairs.right[inside]])]
        best_pairs = np.full(len(self.units), -1)
        best_pairs[units.ravel()] = inside.repeat(2)
        return best_pairs

    def members_with_copies(self, copies: CopySets) -> Members:
        """The records and their copies, each with its cluster and the probability that it belongs.

        For a record that is alone, that is the probability that it has no partner.
        """
        keys, ends = self._pairs.keys, np.append(self.left, self.right)
        joint_totals = np.bincount(ends, np.tile(self.probability, 2), len(keys))
        probability = np.where(
            self._weakest_log_odds > -np.inf,
            self._pairs.probability(self._weakest_log_odds),
            1 - np.minimum(joint_totals, 1),
        )
        keys, originals = copies.append_to(keys, self.clusters)
        return Members(keys, keys[self.clusters[originals]], probability[originals])

    def most_doubtful(self, limit: int) -> tuple[Array, Array]:
        """The left and right keys of up to ``limit`` joints that are nearest to even odds."""
        distance = np.abs(self.probability - 0.5)
        nearest = np.argsort(distance, kind="stable")[:limit]
        nearest = nearest[distance[nearest] < 0.5 - NEGLIGIBLE_PROBABILITY]
        return self._pairs.keys[self.left[nearest]], self._pairs.keys[self.right[nearest]]

    @cached_property
    def _slots(self) -> Array:
        """The (2, joints) slots that the joints' ends would fill. Joints that share one are rivals.

        A unit has one slot for each file without duplicates. A lone record has one more for all
        other files, unless its joints are too probable to be alternatives. Every other end has a
        slot to itself.
        """
        is_unique, ends = self._pairs.overlap.unique, np.array([self.left, self.right])
        units, partner_files = self.units[ends].ravel(), self._pairs.sources[ends[::-1]].ravel()
        slots_in_unit = (partner_files + 1) * is_unique[partner_files]
        slots = pd.factorize(units * (len(is_unique) + 1) + slots_in_unit)[0]
        totals = np.bincount(slots, np.tile(self.probability, 2))[slots]
        is_lone = np.bincount(self.units)[units] == 1
        is_exclusive = is_unique[partner_files] | (is_lone & (totals < 1 + NEGLIGIBLE_PROBABILITY))
        return np.where(is_exclusive, slots, len(slots) + np.arange(len(slots))).reshape(2, -1)

    @cached_property
    def slot_probability(self) -> Array:
        """For each joint, the probability that it or one of its rivals is right."""
        totals = np.bincount(self._slots.ravel(), np.tile(self.probability, 2))
        return np.minimum(totals[self._slots].max(axis=0), 1)

    def adjusted_probability(self, factors: Array, selected: Array | slice = slice(None)) -> Array:
        """The selected joints' probabilities, if their odds and their rivals' had these factors."""
        return (
            self.probability[selected]
            * factors
            / (1 + self.slot_probability[selected] * (factors - 1))
        )

    def _draw_joints(self, probability: Array, rng: np.random.Generator) -> Array:
        """Which joints are made in one draw.

        They queue in a random order, and each is tried given that its earlier rivals have failed.
        """
        joint_count, slot_count = len(self.left), 2 * self._slots.size
        is_drawn, queue = np.zeros(joint_count, dtype=bool), rng.permutation(joint_count)
        spent_probability, is_filled = np.zeros(slot_count), np.zeros(slot_count, dtype=bool)
        while len(queue):
            slots, chances = self._slots[:, queue], probability[queue]
            # All joints that are first in the queue for both of their slots are tried at once.
            first_in_slot = first_occurrences(slots.T.ravel()).reshape(-1, 2).T // 2
            is_due = (first_in_slot == np.arange(len(queue))).all(axis=0)
            remaining_probability = np.maximum(1 - spent_probability[slots], 0).prod(axis=0)
            succeeds = is_due & (rng.random(len(queue)) * remaining_probability < chances)
            is_drawn[queue[succeeds]] = True
            is_filled[slots[:, succeeds]] = True
            is_done = is_due | is_filled[slots].any(axis=0)
            np.add.at(spent_probability, slots[:, is_done].ravel(), np.tile(chances[is_done], 2))
            queue = queue[~is_done]
        return is_drawn

    def draws(
        self,
        copies: CopySets,
        draw_factors: Callable[[np.random.Generator], Array],
        rng: np.random.Generator,
    ) -> Iterator[People]:
        """Yield plausible clusterings without end.

        ``draw_factors`` gives a factor on each joint's odds, for the uncertainty of the model. No
        joint is made that would break a ruling, or give a duplicate to a file that has none.
        """
        pairs, record_count = self._pairs, len(self.units)
        apart = (pairs.known or KnownLinks.nothing()).apart
        units = KnownLinks(
            pairs.keys, pairs.sources, self.units, np.full(record_count, RULED_LOG_ODDS), apart
        )
        no_fields = FieldPresence(np.zeros(record_count, dtype=int), np.zeros(0))
        files_only = no_fields.with_files(pairs.sources, pairs.overlap.unique)
        while True:
            is_drawn = self._draw_joints(self.adjusted_probability(draw_factors(rng)), rng)
            left, right = self.left[is_drawn], self.right[is_drawn]
            # Where two joints conflict, the likelier one goes first.
            log_odds = _DRAWN_LOG_ODDS + self.probability[is_drawn]
            clustering, _ = cluster(pairs.keys, left, right, log_odds, files_only, known=units)
            people = People(pairs.keys, pairs.sources, clustering, pairs.pairing)
            yield people.cut(0).with_copies(copies)
