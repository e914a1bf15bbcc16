"""The records that belong to people, and the links that this implies."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.linkage.blocking.blocks import Blocks
from lcformula.linkage.resolve.clustering import Clustering
from lcformula.linkage.schema.pairing import Pairing
from lcformula.patterns.distinct import places_in


class CopySets(NamedTuple):
    """Sets of identical records that are too large to compare in full.

    Attributes
    ----------
    keys : array
        Of the copies that are not compared.
    leaders : (2, copies) array
        For each, the keys of two identical records that are.
    """

    keys: Array
    leaders: Array

    def take(self, chosen: Array) -> "CopySets":
        return CopySets(self.keys[chosen], self.leaders[:, chosen])

    def beside(self, keys: Array, clusters: Array) -> tuple[Array, Array]:
        """These ordered keys, then those of the copies whose leaders share one of the clusters.

        Each comes with the place of the record that it is like.
        """
        first, second = places_in(keys, self.leaders)
        clusters = np.append(clusters, -1)
        follows = (clusters[first] == clusters[second]) & (first >= 0)
        return np.append(keys, self.keys[follows]), np.append(np.arange(len(keys)), first[follows])


class Members(NamedTuple):
    """Records by their keys, a number for each one's cluster, and how surely it is there."""

    keys: Array
    clusters: Array
    probability: Array


@dataclass(frozen=True, eq=False)
class People:
    """Clusters of some records, whose ``keys`` are in order. All other records are alone."""

    keys: Array
    sources: Array
    clustering: Clustering
    pairing: Pairing

    def cut(self, least: float) -> "People":
        """Without the records and the joints whose log odds do not pass ``least``."""
        cluster, piece, belonging, joint = self.clustering
        cluster, joint = (
            np.where(joint > least, cluster, piece),
            np.where(joint > least, joint, np.inf),
        )
        cluster, piece = np.where(belonging > least, [cluster, piece], -1)
        # A cluster that holds no link, such as two records of one file in a link, falls apart.
        linked = Blocks(cluster[self._by_source], self._sides).order
        kept = np.sort(self._by_source[linked])
        clustering = Clustering(*(part[kept] for part in (cluster, piece, belonging, joint)))
        return People(self.keys[kept], self.sources[kept], clustering, self.pairing)

    def with_copies(self, copies: CopySets) -> "People":
        """Copies join the cluster of their leaders, if those prove to be of one person."""
        if not len(copies.keys):
            return self
        keys, like = copies.beside(self.keys, self.clustering.cluster)
        order = np.argsort(keys)
        like = like[order]
        clustering = Clustering(*(part[like] for part in self.clustering))
        return People(keys[order], self.sources[like], clustering, self.pairing)

    def are_together(self, left: Array, right: Array) -> Array:
        """Whether records, given by their places or -1, are in one cluster."""
        cluster = np.append(self.clustering.cluster, -1)
        return (cluster[left] == cluster[right]) & (left >= 0)

    def are_linked(self, left_keys: Array, right_keys: Array) -> Array:
        return self.are_together(places_in(self.keys, left_keys), places_in(self.keys, right_keys))

    @cached_property
    def _by_source(self) -> Array:
        return np.argsort(self.sources, kind="stable")

    @property
    def _sides(self) -> Array | None:
        return self.pairing.sides(self.sources[self._by_source])

    @cached_property
    def _blocks(self) -> Blocks:
        return Blocks(self.clustering.cluster[self._by_source], self._sides)

    @property
    def link_count(self) -> int:
        return self._blocks.pairs

    @property
    def cluster_sizes(self) -> Array:
        return self._blocks.sizes

    def members_by_file(self) -> Array:
        """How many records each file has in each cluster, with a row for each file."""
        labels = pd.factorize(self.clustering.cluster)[0]
        members = np.zeros((self.pairing.files, labels.max(initial=0) + 1), dtype=int)
        np.add.at(members, (self.sources, labels), 1)
        return members

    def links(self) -> Iterator[tuple[Array, Array]]:
        """The places of the two records of every link, a chunk at a time."""
        for pairs in map(self._blocks.build, self._blocks.chunks):
            yield pairs.ends(self._by_source[pairs.rows])

    @cached_property
    def link_tally(self) -> tuple[Array, Array]:
        """The distinct log odds of the links, and how many have each. No link is built."""
        cluster, piece, belonging, joint = self.clustering
        weakest = np.minimum(belonging, joint)
        counts = [
            self._surer_partners(cluster, weakest) - self._surer_partners(piece, weakest),
            self._surer_partners(piece, belonging),
        ]
        log_odds, places = np.unique(np.append(weakest, belonging), return_inverse=True)
        totals = np.bincount(places, np.concatenate(counts), len(log_odds))
        return log_odds[totals > 0], totals[totals > 0]

    def _surer_partners(self, groups: Array, log_odds: Array) -> Array:
        """For each record, its links to records of its group that belong there more surely."""
        surest_first = np.argsort(-log_odds)
        packed = np.sort(groups[surest_first].astype(np.int64) << 32 | np.arange(len(groups)))
        order, is_first = surest_first[packed & 0xFFFFFFFF], np.diff(packed >> 32, prepend=-1) != 0
        first = np.maximum.accumulate(np.arange(len(order)) * is_first)
        earlier = np.arange(len(order)) - first
        sides = self.pairing.sides(self.sources[order])
        if sides is not None:
            for side in np.unique(sides[sides >= 0]):
                is_on_it = sides == side
                unpaired = np.cumsum(is_on_it) - is_on_it
                earlier -= (unpaired - unpaired[first]) * is_on_it
        partners = np.empty(len(order))
        partners[order] = earlier
        return partners

    def spaced_links(self, most: int) -> tuple[Array, Array]:
        """The keys of links at even steps through all of them. No others are built."""
        numbers = np.unique(np.linspace(0, self.link_count - 1, most).astype(np.int64))
        left, right = self._blocks.pairs_at(numbers)
        return self.keys[self._by_source[left]], self.keys[self._by_source[right]]

    def some_matches(self, most: int) -> tuple[Array, Array]:
        """The keys of random linked pairs. Every linked record is as likely to lead one."""
        order, sizes = self._blocks.order, self._blocks.sizes
        starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
        keys, sources = (part[self._by_source[order]] for part in (self.keys, self.sources))
        # The draws come from the keys, so neither the order of rows nor of files can matter.
        chosen = np.argsort(keys)[:most]
        sizes, lots = np.repeat(sizes, sizes)[chosen], (keys[chosen] >> 8 & 0xFFFFFF).astype(int)
        starts = starts[chosen]
        if not self.pairing.between:
            mates = starts + (chosen - starts + 1 + lots % (sizes - 1)) % sizes
            return keys[chosen], keys[mates]
        rights = np.append(0, np.cumsum(sources, dtype=int))
        rights = rights[starts + sizes] - rights[starts]
        lefts = sizes - rights
        mates = starts + np.where(sources[chosen], lots % lefts, lefts + lots % rights)
        return keys[chosen], keys[mates]
