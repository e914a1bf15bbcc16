"""The joints that a linkage is unsure of, and other clusterings that they make plausible."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.linkage.resolve.clustering import SURE, FieldPresence, cluster
from lcformula.linkage.resolve.decision import Decision
from lcformula.linkage.resolve.known import RULED, KnownLinks, leaders
from lcformula.linkage.resolve.people import CopySets, Members, People
from lcformula.patterns.distinct import places_in

# A pair that is less probable than this changes no draw and no count noticeably.
NEGLIGIBLE = 1e-4


class Doubts:
    """Records in sure units, and the joints between those.

    A cluster has a joint from each of its units to the surest one. Two clusters have at most one,
    which is their most probable pair.

    Attributes
    ----------
    clusters, units : arrays
        For each of the decision's scored records, one record of its cluster and one of its unit.
    left, right, probability, is_made : arrays
        Each joint's two records, how probable it is, and whether the links have it.
    patterns : array
        The pattern of the scored pair that speaks most for each joint, or -1 for a register's.
    """

    def __init__(self, decision: Decision):
        self._pairs = pairs = decision.pairs
        count, clustering = len(pairs.keys), decision.people.clustering
        places = places_in(decision.people.keys, pairs.keys)
        linked, places = np.flatnonzero(places >= 0), places[places >= 0]
        self._weakest = np.full(count, -np.inf)
        self._weakest[linked] = np.minimum(clustering.belonging, clustering.joint)[places]

        order = np.argsort(-self._weakest[linked], kind="stable")
        linked, places = linked[order], places[order]
        self.clusters, self.units = np.arange(count), np.arange(count)
        self.clusters[linked] = linked[leaders(clustering.cluster[places])]
        is_sure = pairs.tempered(clustering.belonging[places]) > SURE
        self.units[linked[is_sure]] = linked[is_sure][leaders(clustering.piece[places[is_sure]])]
        joiners = linked[(self.units[linked] == linked) & (self.clusters[linked] != linked)]

        chances = pairs.probability(decision.log_odds)
        first, second = self.clusters[pairs.left], self.clusters[pairs.right]
        outside = np.flatnonzero((first != second) & (chances > NEGLIGIBLE))
        outside = outside[np.argsort(-chances[outside], kind="stable")]
        both = np.minimum(first, second)[outside] << 32 | np.maximum(first, second)[outside]
        outside = outside[np.unique(both, return_index=True)[1]]

        self.left = np.append(joiners, pairs.left[outside])
        self.right = np.append(self.clusters[joiners], pairs.right[outside])
        self.probability = np.append(pairs.probability(self._weakest[joiners]), chances[outside])
        inside = np.flatnonzero(
            (first == second) & (self.units[pairs.left] != self.units[pairs.right])
        )
        inside, best = (
            inside[np.argsort(pairs.own_log_odds[inside], kind="stable")],
            np.full(count, -1),
        )
        best[self.units[[pairs.left[inside], pairs.right[inside]]].T.ravel()] = inside.repeat(2)
        self.patterns = np.append(pairs.patterns, -1)[np.append(best[joiners], outside)]
        self.is_made = np.arange(len(self.left)) < len(joiners)

    def with_copies(self, copies: CopySets) -> Members:
        """The records' keys and clusters, and how probable it is that each belongs there.

        For a record that is alone, that is the probability that it has no partner.
        """
        keys, ends = self._pairs.keys, np.append(self.left, self.right)
        elsewhere = np.minimum(np.bincount(ends, np.tile(self.probability, 2), len(keys)), 1)
        chances = np.where(
            self._weakest > -np.inf, self._pairs.probability(self._weakest), 1 - elsewhere
        )
        keys, like = copies.beside(keys, self.clusters)
        return Members(keys, keys[self.clusters[like]], chances[like])

    def most_doubtful(self, most: int) -> tuple[Array, Array]:
        """The keys of the joints that are nearest to even odds."""
        distance = np.abs(self.probability - 0.5)
        chosen = np.argsort(distance, kind="stable")[:most]
        chosen = chosen[distance[chosen] < 0.5 - NEGLIGIBLE]
        return self._pairs.keys[self.left[chosen]], self._pairs.keys[self.right[chosen]]

    @cached_property
    def _places(self) -> Array:
        """For both ends of each joint, a number that it shares with the joints that it excludes.

        A unit has one place for each file without duplicates. A lone record has one more for all
        other files, unless its joints are too probable to be alternatives.
        """
        unique, ends = self._pairs.overlap.unique, np.array([self.left, self.right])
        units, files = self.units[ends].ravel(), self._pairs.sources[ends[::-1]].ravel()
        places = pd.factorize(units * (len(unique) + 1) + (files + 1) * unique[files])[0]
        totals = np.bincount(places, np.tile(self.probability, 2))[places]
        is_lone = np.bincount(self.units)[units] == 1
        excludes = unique[files] | (is_lone & (totals < 1 + NEGLIGIBLE))
        return np.where(excludes, places, len(places) + np.arange(len(places))).reshape(2, -1)

    @cached_property
    def claimed(self) -> Array:
        """The probability that each joint or one of its rivals is made."""
        totals = np.bincount(self._places.ravel(), np.tile(self.probability, 2))
        return np.minimum(totals[self._places].max(axis=0), 1)

    def under(self, factors: Array, chosen: Array | slice = slice(None)) -> Array:
        """The probabilities of joints if their odds, and their rivals' too, had these factors."""
        return self.probability[chosen] * factors / (1 + self.claimed[chosen] * (factors - 1))

    def draw_joints(self, probability: Array, rng: np.random.Generator) -> Array:
        """Which joints are made in one draw. Each is tried given that earlier rivals failed."""
        places, count = self._places, 2 * self._places.size
        made, waiting = np.zeros(len(self.left), dtype=bool), rng.permutation(len(self.left))
        spent, is_taken = np.zeros(count), np.zeros(count, dtype=bool)
        while len(waiting):
            ends, chances = places[:, waiting], probability[waiting]
            is_due = (np.arange(len(waiting)) == leaders(ends.T.ravel()).reshape(-1, 2).T // 2).all(
                0
            )
            room = np.maximum(1 - spent[ends], 0).prod(axis=0)
            is_made = is_due & (rng.random(len(waiting)) * room < chances)
            made[waiting[is_made]], is_taken[ends[:, is_made]] = True, True
            is_closed = is_due | is_taken[ends].any(axis=0)
            np.add.at(spent, ends[:, is_closed].ravel(), np.tile(chances[is_closed], 2))
            waiting = waiting[~is_closed]
        return made

    def draws(
        self,
        copies: CopySets,
        factors: Callable[[np.random.Generator], Array],
        rng: np.random.Generator,
    ) -> Iterator[People]:
        """Clusterings without end. No joint is made that would break a ruling or a uniqueness."""
        pairs, count = self._pairs, len(self.units)
        apart = (pairs.known or KnownLinks.nothing()).apart
        known = KnownLinks(pairs.keys, pairs.sources, self.units, np.full(count, RULED), apart)
        files = FieldPresence(np.zeros(count, dtype=int), np.zeros(0)).with_files(
            pairs.sources, pairs.overlap.unique
        )
        while True:
            made = self.draw_joints(self.under(factors(rng)), rng)
            # The odds lie far above any margin, and the likelier joints go first.
            log_odds = 3 * SURE + self.probability[made]
            clustering = cluster(
                pairs.keys, self.left[made], self.right[made], log_odds, files, known=known
            )[0]
            yield (
                People(pairs.keys, pairs.sources, clustering, pairs.pairing)
                .cut(0)
                .with_copies(copies)
            )
