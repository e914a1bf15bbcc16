"""Clusters of records, and how surely each record belongs to its cluster.

A record is either the first of its person, or a faulty copy of any one of that person's others.
Its odds of joining a group are therefore the sum of its odds with the group's records, and the
groups that it could join compete for it.
"""

from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.resolve.edges import pack_pairs, pack_unordered_pairs, roots_of
from lcformula.linkage.resolve.known import KnownLinks
from lcformula.linkage.resolve.merging import (
    MERGE_MARGIN,
    SURE,
    MergedGroups,
    factorize_pairs,
    merge_groups,
)
from lcformula.linkage.resolve.presence import FieldPresence

# This is added to odds of 0, so that their logarithm is finite.
_TINY_ODDS = 1e-300


class Clustering(NamedTuple):
    """Records in clusters.

    A cluster consists of *pieces*, which are held together by *joints*: merges of two groups that
    were less than sure. Under a higher threshold, a cluster falls apart at its joints.

    Attributes
    ----------
    cluster, piece : (records,) arrays
        For each record, a label of its cluster and one of its piece.
    belonging : (records,) array
        The log odds that each record belongs to its cluster.
    joint : (records,) array
        The log odds that each record's piece belongs to the cluster.
    """

    cluster: Array
    piece: Array
    belonging: Array
    joint: Array

    def log_odds(self, left: Array, right: Array) -> Array:
        """The log odds that records of one cluster match: those of the weakest step between."""
        joints = np.minimum(self.joint[left], self.joint[right])
        joints[self.piece[left] == self.piece[right]] = np.inf
        return np.minimum.reduce([self.belonging[left], self.belonging[right], joints])


def cluster(
    keys: Array,
    left: Array,
    right: Array,
    log_odds: Array,
    presence: FieldPresence,
    threshold: float = 0.0,
    is_wary: bool = False,
    known: KnownLinks | None = None,
) -> tuple[Clustering, Array]:
    """Cluster records, and judge each pair in the light of the clusters.

    Parameters
    ----------
    keys : (records,) array
        The records' keys, from which the lots that decide ties are drawn.
    left, right, log_odds : (pairs,) arrays
        The places of each pair's records, and the log odds that it is a match.
    presence : FieldPresence
        The fields that the records have.
    threshold : float
        Groups merge while the log odds of the merge are above this.
    is_wary : bool
        A pair between two clusters is a match if either record moves to the other's cluster. This
        takes the less likely of the two moves, in place of the more likely.
    known : KnownLinks, optional
        Links among the same records that hold whatever the odds.

    Returns
    -------
    clustering : Clustering
    log_odds : (pairs,) array
        The log odds of each pair, given all the others.
    """
    odds, record_count = np.exp(log_odds), len(presence.present)
    groups = merge_groups(keys, left, right, odds, presence, threshold, known)
    roots = roots_of(groups.parents)
    pieces = roots_of(np.where(groups.joints < SURE, np.arange(record_count), groups.parents))

    is_inside = roots[left] == roots[right]
    inside, outside = np.flatnonzero(is_inside), np.flatnonzero(~is_inside)
    inside_odds = odds * is_inside
    staying_odds = np.bincount(left, inside_odds, record_count)
    staying_odds = staying_odds + np.bincount(right, inside_odds, record_count)
    if known is not None:
        staying_odds = staying_odds + np.exp(known.belonging)
    outside_pairs = _OutsidePairs(
        left[outside], right[outside], odds[outside], roots, groups, presence, known
    )
    belonging = np.log(staying_odds / outside_pairs.alternative_odds + _TINY_ODDS)
    clustering = Clustering(roots, pieces, belonging, _weakest_joints(groups, roots))

    # A pair between two clusters is a match if one of its records moves, or the clusters are one.
    move_odds = (np.minimum if is_wary else np.maximum)(*outside_pairs.move_odds(staying_odds))
    posterior = np.empty(len(odds))
    posterior[outside] = np.log(np.maximum(move_odds, outside_pairs.merge_odds()) + _TINY_ODDS)
    posterior[inside] = clustering.log_odds(left[inside], right[inside])
    return clustering, posterior


def _weakest_joints(groups: MergedGroups, roots: Array) -> Array:
    """For each record, the lowest log odds of any merge on the way to its root."""
    joints, ancestors = groups.joints, groups.parents
    while (ancestors != roots).any():
        joints, ancestors = np.minimum(joints, joints[ancestors]), ancestors[ancestors]
    return joints


class _OutsidePairs:
    """The pairs whose records ended up in different clusters.

    Each offers two moves: its left record could go to the right one's cluster, and the reverse.
    Arrays by move have those of all left records, and then those of all right records.

    Attributes
    ----------
    alternative_odds : (records,) array
        The summed odds of each record's alternatives to its cluster: 1 for being alone, and those
        of its moves.
    """

    def __init__(
        self,
        left: Array,
        right: Array,
        odds: Array,
        roots: Array,
        groups: MergedGroups,
        presence: FieldPresence,
        known: KnownLinks | None,
    ):
        self._left, self._right, self._odds = left, right, odds
        self._roots, self._groups, self._presence, self._known = roots, groups, presence, known
        movers, partners = np.append(left, right), np.append(right, left)
        self._movers, self._destinations = movers, roots[partners]
        self._uncompared = ~(presence.present[movers] & presence.present[partners])
        in_common = presence.present[movers] & groups.present[self._destinations]
        self._odds_by_move = np.tile(odds, 2) * presence.discount(in_common & self._uncompared)
        if known is not None:
            self._odds_by_move *= ~known.are_ruled_apart(known.groups, roots, movers, partners)
        self.alternative_odds = 1 + np.bincount(movers, self._odds_by_move, len(roots))

    def move_odds(self, staying_odds: Array) -> list[Array]:
        """The odds that each left record belongs to the other's cluster, and each right record."""
        movers = self._movers
        odds = _pair_totals(pack_pairs(movers, self._destinations), self._odds_by_move)
        odds /= staying_odds[movers] + np.maximum(self.alternative_odds[movers] - odds, 1)
        return np.split(odds, 2)

    def merge_odds(self) -> Array:
        """The odds that each pair's clusters are one. They are 0 if either is a lone record."""
        sizes, present = self._groups.sizes, self._groups.present
        right_roots, left_roots = np.split(self._destinations, 2)
        uncompared = (
            present[left_roots] & present[right_roots] & self._uncompared[: len(self._odds)]
        )
        summed_odds = _pair_totals(
            pack_unordered_pairs(left_roots, right_roots),
            self._odds * self._presence.discount(uncompared),
        )
        smaller_sizes = np.minimum(sizes[left_roots], sizes[right_roots])
        odds = summed_odds / smaller_sizes * (smaller_sizes > 1) / MERGE_MARGIN
        if self._known is not None:
            odds *= ~self._known.are_ruled_apart(self._roots, self._roots, self._left, self._right)
        return odds


def _pair_totals(packed: Array, values: Array) -> Array:
    """For each entry, the sum of the values of all the entries with the same packed pair."""
    places = factorize_pairs(packed)[0]
    return np.bincount(places, values)[places].astype(float)
