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
from lcformula.linkage.resolve.edges import pack_pairs, unpack_pairs
from lcformula.linkage.resolve.parts import take_rows
from lcformula.linkage.schema.pairing import Pairing
from lcformula.patterns.distinct import find_sorted


class CopySets(NamedTuple):
    """Sets of identical records that are too large to compare in full.

    Attributes
    ----------
    keys : (copies,) array
        The keys of the copies that are not compared.
    leaders : (2, copies) array
        For each copy, the keys of two identical records that are compared in its place.
    """

    keys: Array
    leaders: Array

    def take(self, selected: Array) -> "CopySets":
        """The selected copies alone."""
        return CopySets(self.keys[selected], self.leaders[:, selected])

    def append_to(self, keys: Array, clusters: Array) -> tuple[Array, Array]:
        """Add to some clustered records each copy whose two leaders are in one cluster.

        Identical records can be too sparse to be one person, and then their leaders stay apart.

        Returns
        -------
        keys : array
            The given keys, which must be sorted, and then those of the copies.
        originals : array
            For each of those, the place of the given record that it is, or is a copy of.
        """
        first, second = find_sorted(keys, self.leaders)
        clusters = np.append(clusters, -1)
        follows = (clusters[first] == clusters[second]) & (first >= 0)
        return np.append(keys, self.keys[follows]), np.append(np.arange(len(keys)), first[follows])


class Members(NamedTuple):
    """Records by their keys, a label of each one's cluster, and the probability that it belongs."""

    keys: Array
    clusters: Array
    probability: Array


@dataclass(frozen=True, eq=False)
class People:
    """The clusters of some records. All other records are alone.

    A link is any two records of one cluster that the pairing allows, compared or not.

    Attributes
    ----------
    keys, sources : (records,) arrays
        The records' keys, sorted, and their files.
    clustering : Clustering
        The cluster of each of these records.
    pairing : Pairing
        Which records of the files are paired.
    """

    keys: Array
    sources: Array
    clustering: Clustering
    pairing: Pairing

    def cut(self, threshold: float) -> "People":
        """Without the records and the joints whose log odds are not above the threshold."""
        cluster, piece, belonging, joint = self.clustering
        joint_holds = joint > threshold
        cluster, joint = np.where(joint_holds, cluster, piece), np.where(joint_holds, joint, np.inf)
        cluster, piece = np.where(belonging > threshold, [cluster, piece], -1)
        # Blocks leave out the clusters that hold no link, as of two records that are not paired.
        linked = Blocks(cluster[self._file_order], self._sides).order
        kept = np.sort(self._file_order[linked])
        clustering = take_rows(Clustering(cluster, piece, belonging, joint), kept)
        return People(self.keys[kept], self.sources[kept], clustering, self.pairing)

    def with_copies(self, copies: CopySets) -> "People":
        """With each copy in the cluster of its leaders, if those prove to be one person."""
        if not len(copies.keys):
            return self
        keys, originals = copies.append_to(self.keys, self.clustering.cluster)
        order = np.argsort(keys)
        originals = originals[order]
        clustering = take_rows(self.clustering, originals)
        return People(keys[order], self.sources[originals], clustering, self.pairing)

    def are_together(self, left: Array, right: Array) -> Array:
        """Whether two records are in one cluster, given their places or -1 for a lone one."""
        cluster = np.append(self.clustering.cluster, -1)
        return (cluster[left] == cluster[right]) & (left >= 0)

    def are_linked(self, left_keys: Array, right_keys: Array) -> Array:
        """Whether two records are in one cluster, given their keys."""
        return self.are_together(
            find_sorted(self.keys, left_keys), find_sorted(self.keys, right_keys)
        )

    @cached_property
    def _file_order(self) -> Array:
        """The records' places, file by file, which is the order that ``Blocks`` needs."""
        return np.argsort(self.sources, kind="stable")

    @property
    def _sides(self) -> Array | None:
        return self.pairing.side_labels(self.sources[self._file_order])

    @cached_property
    def _blocks(self) -> Blocks:
        """The clusters as blocks, whose numbered pairs are the links."""
        return Blocks(self.clustering.cluster[self._file_order], self._sides)

    @property
    def link_count(self) -> int:
        """The number of links."""
        return self._blocks.pairs

    @property
    def cluster_sizes(self) -> Array:
        """The number of records in each cluster."""
        return self._blocks.sizes

    def members_by_file(self) -> Array:
        """How many records each file has in each cluster, as a (files, clusters) array."""
        labels = pd.factorize(self.clustering.cluster)[0]
        members = np.zeros((self.pairing.file_count, labels.max(initial=0) + 1), dtype=int)
        np.add.at(members, (self.sources, labels), 1)
        return members

    def links(self) -> Iterator[tuple[Array, Array]]:
        """Yield the places of the two records of every link, a chunk at a time."""
        for pairs in map(self._blocks.build_chunk, self._blocks.chunk_starts):
            yield pairs.left_and_right(self._file_order[pairs.rows])

    @cached_property
    def link_tally(self) -> tuple[Array, Array]:
        """The distinct log odds of the links, and how many have each. No link is built.

        A link has the log odds of its less sure record, so each record accounts for its links to
        the surer ones. Within a piece only their belonging counts, and otherwise the joints too.
        """
        cluster, piece, belonging, joint = self.clustering
        weakest = np.minimum(belonging, joint)
        across_pieces = self._surer_partners(cluster, weakest) - self._surer_partners(
            piece, weakest
        )
        within_pieces = self._surer_partners(piece, belonging)
        log_odds, places = np.unique(np.append(weakest, belonging), return_inverse=True)
        counts = np.bincount(places, np.append(across_pieces, within_pieces), len(log_odds))
        return log_odds[counts > 0], counts[counts > 0]

    def _surer_partners(self, groups: Array, log_odds: Array) -> Array:
        """For each record, the number of its links to records of its group with higher log odds."""
        positions, surest_first = np.arange(len(groups)), np.argsort(-log_odds)
        sorted_groups, ranks = unpack_pairs(np.sort(pack_pairs(groups[surest_first], positions)))
        order = surest_first[ranks]
        starts_group = np.diff(sorted_groups, prepend=-1) != 0
        group_starts = np.maximum.accumulate(positions * starts_group)
        earlier_partners = positions - group_starts
        sides = self.pairing.side_labels(self.sources[order])
        if sides is not None:
            # Records on one side are not paired, so the earlier ones on that side do not count.
            for side in np.unique(sides[sides >= 0]):
                is_on_side = sides == side
                earlier_on_side = np.cumsum(is_on_side) - is_on_side
                earlier_partners -= (earlier_on_side - earlier_on_side[group_starts]) * is_on_side
        partners = np.empty(len(order))
        partners[order] = earlier_partners
        return partners

    def evenly_spaced_links(self, limit: int) -> tuple[Array, Array]:
        """The keys of up to ``limit`` links, at even steps through all. No others are built."""
        numbers = np.unique(np.linspace(0, self.link_count - 1, limit).astype(np.int64))
        left, right = self._blocks.pairs_at(numbers)
        return self.keys[self._file_order[left]], self.keys[self._file_order[right]]

    def sample_linked_pairs(self, limit: int) -> tuple[Array, Array]:
        """The keys of up to ``limit`` random linked records, and of a random partner of each.

        Records are drawn and not links, so that large clusters do not fill the sample.
        """
        places, cluster_sizes = self._file_order[self._blocks.order], self._blocks.sizes
        keys, sources = self.keys[places], self.sources[places]
        # The draws come from the keys, so that the order of neither rows nor files can matter. The
        # high bits choose the records, the low ones hold the file, and those between are the lots.
        drawn = np.argsort(keys)[:limit]
        lots = ((keys[drawn] >> 8) & 0xFFFFFF).astype(int)
        starts = np.repeat(np.cumsum(cluster_sizes) - cluster_sizes, cluster_sizes)[drawn]
        sizes = np.repeat(cluster_sizes, cluster_sizes)[drawn]
        if self.pairing.is_between_two_files:
            # A cluster has its left records first, and the partner must be of the other file.
            rights_before = np.append(0, np.cumsum(sources, dtype=int))
            right_counts = rights_before[starts + sizes] - rights_before[starts]
            left_counts = sizes - right_counts
            offsets = np.where(
                sources[drawn], lots % left_counts, left_counts + lots % right_counts
            )
        else:
            offsets = (drawn - starts + 1 + lots % (sizes - 1)) % sizes
        return keys[drawn], keys[starts + offsets]
