"""Clusters of records, and how surely each record belongs to its own.

A record is either the first of its person, or a faulty copy of any one of that person's others.
Its odds of joining a group are therefore the sum of its odds with the group's records, and the
groups that it could join compete for it.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.linkage.records.text import mix
from lcformula.linkage.resolve.known import KnownLinks, connected, lead_to, roots_of

# Past these log odds a merge is beyond doubt, and need not wait for better ones.
SURE = 9.0
# A merge's odds are divided by the size of the smaller group. These allow for 150 records.
_CERTAIN = SURE + 5
_TINY = 1e-300
_IMPOSSIBLE = -300.0
# Two groups need this many times the odds of a lone record, so one weak pair cannot chain them.
_MERGE_MARGIN = 2
# Of a person with more records than this, only some pairs are compared. Few links then say nothing.
COMPARED_IN_FULL = 24


class FieldPresence(NamedTuple):
    """Which fields the records have, and what it costs to disagree on them.

    Attributes
    ----------
    present : array
        For each record, a bit for each field that it has.
    disagreement : array
        For each bit, the log of how much a disagreement lowers the odds of a match.
    """

    present: Array
    disagreement: Array

    def with_files(self, sources: Array, unique: Array) -> "FieldPresence":
        """Being of a file without duplicates is a field on which any two records disagree."""
        if len(unique) == 1:
            return self
        present = self.present.astype(int) << len(unique) | 1 << sources.astype(int)
        return FieldPresence(present, np.append(_IMPOSSIBLE * unique, self.disagreement))

    def discount(self, fields: Array) -> Array:
        """The factor for disagreeing on each of these sets of fields."""
        factors, some = np.ones(len(fields)), np.flatnonzero(fields)
        places, distinct = pd.factorize(fields[some], size_hint=256)
        bits = distinct[:, None] >> np.arange(len(self.disagreement)) & 1
        factors[some] = np.exp(bits @ self.disagreement)[places]
        return factors


class Clustering(NamedTuple):
    """Records in clusters, each of which consists of pieces that are joined less than surely.

    Attributes
    ----------
    cluster, piece : arrays
        For each record, one record of its cluster and one of its piece.
    belonging : array
        The log odds that each record belongs to its cluster.
    joint : array
        The log odds that each record's piece does.
    """

    cluster: Array
    piece: Array
    belonging: Array
    joint: Array

    def log_odds(self, left: Array, right: Array) -> Array:
        """That two records of one cluster are of one person: the weakest step between them."""
        joints = np.minimum(self.joint[left], self.joint[right])
        joints[self.piece[left] == self.piece[right]] = np.inf
        return np.minimum.reduce([self.belonging[left], self.belonging[right], joints])


class _Groups(NamedTuple):
    """Records merged into groups, each of which goes by the one record that has no parent.

    Attributes
    ----------
    joints : array
        The log odds with which a group joined its parent's, and infinity for a lone record.
    sizes, present : arrays
        Each group's records, and the fields that any of them has.
    """

    parents: Array
    joints: Array
    sizes: Array
    present: Array

    def merged_odds(self, left: Array, right: Array, summed_odds: Array) -> Array:
        """That two groups are one person, given the summed odds of the pairs between them."""
        return summed_odds / np.minimum(self.sizes[left], self.sizes[right])


def cluster(
    keys: Array,
    left: Array,
    right: Array,
    log_odds: Array,
    blanks: FieldPresence,
    least: float = 0.0,
    is_wary: bool = False,
    known: KnownLinks | None = None,
) -> tuple[Clustering, Array]:
    """Merge groups while their log odds pass ``least``, the best first.

    The ``keys`` of the records draw the lots that decide ties.
    If it ``is_wary``, a pair between two clusters is only as likely as its less willing record.
    What is ``known`` of the records holds whatever the odds.

    Returns
    -------
    clustering : Clustering
    log_odds : array
        Of each pair, given all the others.
    """
    odds, count = np.exp(log_odds), len(blanks.present)
    groups = _merge(keys, left, right, odds, blanks, least, known)
    roots, joints, ancestors = roots_of(groups.parents), groups.joints, groups.parents
    pieces = roots_of(np.where(joints < SURE, np.arange(count), groups.parents))
    while (ancestors != roots).any():
        joints, ancestors = np.minimum(joints, joints[ancestors]), ancestors[ancestors]

    is_inside = roots[left] == roots[right]
    inside, outside = np.flatnonzero(is_inside), np.flatnonzero(~is_inside)
    at_home = np.bincount(left, odds * is_inside, count) + np.bincount(
        right, odds * is_inside, count
    )
    # Each pair between two clusters stands twice: once for each record and the other's cluster.
    records, partners = (
        np.append(left[outside], right[outside]),
        np.append(right[outside], left[outside]),
    )
    others, unpaired = roots[partners], ~(blanks.present[records] & blanks.present[partners])
    away = np.tile(odds[outside], 2) * blanks.discount(
        blanks.present[records] & groups.present[others] & unpaired
    )
    if known is not None:
        at_home = at_home + np.exp(known.belonging)
        away = away * ~known.are_barred(known.groups, roots, records, partners)
    alternatives = 1 + np.bincount(records, away, count)
    clustering = Clustering(roots, pieces, np.log(at_home / alternatives + _TINY), joints)

    # Such a pair is a match if one of its records belongs elsewhere, or the clusters are one.
    moves = _totals(records, others, away)
    moves /= at_home[records] + np.maximum(alternatives[records] - moves, 1)
    first, second = np.split(others, 2)
    shared = groups.present[first] & groups.present[second] & unpaired[: len(first)]
    between = _totals(
        np.minimum(first, second),
        np.maximum(first, second),
        odds[outside] * blanks.discount(shared),
    )
    is_lone = np.minimum(groups.sizes[first], groups.sizes[second]) == 1
    merges = groups.merged_odds(first, second, between) * ~is_lone / _MERGE_MARGIN
    if known is not None:
        merges *= ~known.are_barred(roots, roots, left[outside], right[outside])
    posterior = np.empty(len(odds))
    moves = (np.minimum if is_wary else np.maximum)(*np.split(moves, 2))
    posterior[outside] = np.log(np.maximum(moves, merges) + _TINY)
    posterior[inside] = clustering.log_odds(left[inside], right[inside])
    return clustering, posterior


def _number_pairs(first: Array, second: Array) -> tuple[Array, Array]:
    """Each pair's place among the distinct ones, and those with the first in their high bits."""
    return pd.factorize(first.astype(np.int64) << 32 | second, size_hint=len(first) // 2)


def _totals(first: Array, second: Array, values: Array) -> Array:
    """For each entry, the sum of the values of all those that have the same two numbers."""
    places = _number_pairs(first, second)[0]
    return np.bincount(places, values)[places].astype(float)


def _merge(
    keys: Array,
    left: Array,
    right: Array,
    odds: Array,
    blanks: FieldPresence,
    least: float,
    known: KnownLinks | None,
) -> _Groups:
    count = len(blanks.present)
    groups = _Groups(
        np.arange(count), np.full(count, np.inf), np.ones(count), blanks.present.copy()
    )
    parents, joints, sizes, present = groups
    must_wait = np.zeros(count, dtype=bool)
    # For each group of the last round, the group that it is now in.
    successors = np.arange(count)

    def join(joiners: Array, hosts: Array) -> tuple[Array, Array, Array]:
        """Make these merges, and return the pairs of the groups that are left."""
        parents[joiners] = successors[joiners] = hosts
        hosts = lead_to(successors, joiners, hosts)
        first, second = successors[left], successors[right]
        is_open = first != second
        if known is not None and known.apart.size:
            roots = roots_of(parents)
            is_open &= ~known.are_barred(roots, roots, left, right)
            must_wait[roots[known.apart]] = True
        has_grown = np.zeros(count, dtype=bool)
        has_grown[hosts] = True
        is_changed = has_grown[first] | has_grown[second]
        same, changed = np.flatnonzero(is_open & ~is_changed), np.flatnonzero(is_open & is_changed)
        compared = present[left[changed]] & present[right[changed]]
        np.add.at(sizes, hosts, sizes[joiners])
        np.bitwise_or.at(present, hosts, present[joiners])
        first, second = first[changed], second[changed]
        # Where two groups both have a field and only pairs without it are alike, it tells them
        # apart. So a sparse record cannot join two people.
        kept = odds[changed] * blanks.discount(present[first] & present[second] & ~compared)
        places, both = _number_pairs(np.minimum(first, second), np.maximum(first, second))
        return (
            np.append(left[same], both >> 32),
            np.append(right[same], both & 0xFFFFFFFF),
            np.append(odds[same], np.bincount(places, kept)),
        )

    if known is not None:
        members = np.flatnonzero(known.groups != parents)
        left, right, odds = join(members, known.groups[members])
    joiners, hosts = _certain_merges(left, right, odds, groups, blanks, known)
    if len(joiners):
        left, right, odds = join(joiners, hosts)
    while len(left):
        # No merge has higher odds than its pairs have together.
        able = np.flatnonzero(odds > np.exp(least))
        joiners, hosts = left[able], right[able]
        joiners, hosts = np.where(sizes[joiners] > sizes[hosts], [hosts, joiners], [joiners, hosts])
        merged_odds = odds[able] / sizes[joiners]
        has_margin = (sizes[joiners] > 1) & (sizes[hosts] <= COMPARED_IN_FULL)
        able = np.flatnonzero(merged_odds > np.where(has_margin, _MERGE_MARGIN, 1) * np.exp(least))
        if not len(able):
            break
        joiners, hosts, strength = joiners[able], hosts[able], np.log(merged_odds[able])
        lots = mix(keys[joiners] + 3 * keys[hosts]) >> 24
        joins = np.flatnonzero(_ready(joiners, hosts, strength, lots, groups, must_wait))
        joiners, hosts = joiners[joins], hosts[joins]
        joints[joiners] = np.where(sizes[joiners] > 1, strength[joins], np.inf)
        left, right, odds = join(joiners, hosts)
    return groups


def _certain_merges(
    left: Array,
    right: Array,
    odds: Array,
    groups: _Groups,
    blanks: FieldPresence,
    known: KnownLinks | None,
) -> tuple[Array, Array]:
    """Joiners and hosts that would meet in any order of merging, and so can all join at once.

    Their pairs stay beyond doubt even if their groups differ on every field that they lack.
    """
    count, least = len(groups.parents), np.exp(_CERTAIN)
    strong = np.flatnonzero(odds > least)
    compared = groups.present[left[strong]] & groups.present[right[strong]]
    lacking = compared ^ ((1 << len(blanks.disagreement)) - 1)
    certain = strong[odds[strong] * blanks.discount(lacking) > least]
    hosts = connected(left[certain], right[certain], count)
    is_joiner = hosts != np.arange(count)
    if known is not None:
        is_joiner &= ~np.isin(hosts, hosts[known.groups[known.apart]])
    return np.flatnonzero(is_joiner), hosts[is_joiner]


def _ready(
    joiners: Array, hosts: Array, strength: Array, lots: Array, groups: _Groups, must_wait: Array
) -> Array:
    """Which merges to make in this round: the mutual best, and those that need not wait.

    A group that is ruled apart from some other ``must_wait``, or both could join one host.
    """
    sizes, present = groups.sizes, groups.present
    # Merits that differ by rounding alone are ties, and lots decide those.
    rank = np.round((strength - np.log(sizes[hosts])) * 1024).astype(np.int64) << 40
    rank |= lots.view(np.int64)
    best = np.full(len(sizes), rank.min())
    np.maximum.at(best, joiners, rank)
    np.maximum.at(best, hosts, rank)
    adds_no_field = present[joiners] & ~present[hosts] == 0
    is_plain = (strength > SURE) | ((sizes[joiners] == 1) & (sizes[hosts] > 2))
    return (best[joiners] == rank) & (
        (best[hosts] == rank) | (adds_no_field & is_plain & ~must_wait[joiners])
    )
