"""Merge records into groups, the best merges first.

In a merge the smaller group, the *joiner*, becomes part of the larger, the *host*. The odds of the
merge are the summed odds of the pairs between the two, over the size of the joiner. For speed, each
round makes all the merges that no better one could interfere with.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.linkage.records.text import mix
from lcformula.linkage.resolve.edges import (
    component_labels,
    pack_unordered_pairs,
    point_at_roots,
    roots_of,
    unpack_pairs,
)
from lcformula.linkage.resolve.known import KnownLinks
from lcformula.linkage.resolve.presence import FieldPresence

# Past these log odds, about 8,000 to 1, a merge is beyond doubt and need not wait for better ones.
SURE = 9.0
# A pair with these log odds makes a sure merge even if the joiner has grown to about 150 records.
_CERTAIN = SURE + 5
# Two groups need this many times the odds of a lone record, so one weak pair cannot chain them.
MERGE_MARGIN = 2
# Of a person with more records than this, only some pairs are compared, since the pairs grow with
# the square of the records. That two such groups have few pairs between them then says nothing.
COMPARED_IN_FULL = 24
# A lone record hardly changes a host of this size, so it need not wait to be the host's best merge.
_ESTABLISHED_HOST = 3
# Log odds are ranked in steps of one over this, so that rounding error cannot decide a tie.
_RANK_RESOLUTION = 1024
# The lot that decides a tie fills the low bits of a 64-bit rank, and the log odds fill the rest.
_LOT_BITS = 40


class MergedGroups(NamedTuple):
    """A forest of records, in which each tree is a group that is labelled by its root.

    Attributes
    ----------
    parents : (records,) array
        The host that each record's group joined, or for a root the record itself.
    joints : (records,) array
        The log odds of that merge. They are infinite for a root, for a record that joined alone,
        and for a merge that was known or certain.
    sizes, present : (records,) arrays
        At each root, the number of the group's records, and the fields that any of them has.
    """

    parents: Array
    joints: Array
    sizes: Array
    present: Array


def merge_groups(
    keys: Array,
    left: Array,
    right: Array,
    odds: Array,
    presence: FieldPresence,
    threshold: float,
    known: KnownLinks | None,
) -> MergedGroups:
    """Merge until no merge has log odds above ``threshold``. See ``clustering.cluster``."""
    merger = _Merger(keys, left, right, odds, presence, known)
    merger.join_known_groups()
    merger.join_certain_pairs()
    while merger.join_best(threshold):
        pass
    return merger.groups


class _Merger:
    """The groups so far, and the pairs of groups that could still merge, with their summed odds."""

    def __init__(
        self,
        keys: Array,
        left: Array,
        right: Array,
        odds: Array,
        presence: FieldPresence,
        known: KnownLinks | None,
    ):
        self._keys, self._presence, self._known = keys, presence, known
        self._left, self._right, self._odds = left, right, odds
        self._record_count = count = len(presence.present)
        self.groups = MergedGroups(
            parents=np.arange(count),
            joints=np.full(count, np.inf),
            sizes=np.ones(count),
            present=presence.present.copy(),
        )
        # The parents keep the history of the merges. This leads straight to the present group.
        self._successors = np.arange(count)
        # Groups that are ruled apart from some other merge one at a time, or two of them could
        # join one host in the same round.
        self._must_wait = np.zeros(count, dtype=bool)

    def join_known_groups(self) -> None:
        """Merge the records that are known to be one person."""
        if self._known is not None:
            members = np.flatnonzero(self._known.groups != self.groups.parents)
            self._join(members, self._known.groups[members])

    def join_certain_pairs(self) -> None:
        """Merge at once the groups that would meet in any order of merging.

        Their pairs stay certain even if the groups prove to differ on every field not compared.
        """
        left, right, odds, present = self._left, self._right, self._odds, self.groups.present
        least_odds = np.exp(_CERTAIN)
        strong = np.flatnonzero(odds > least_odds)
        all_fields = (1 << len(self._presence.disagreement)) - 1
        uncompared = (present[left[strong]] & present[right[strong]]) ^ all_fields
        certain = strong[odds[strong] * self._presence.discount(uncompared) > least_odds]
        hosts = component_labels(left[certain], right[certain], self._record_count)
        is_joiner = hosts != np.arange(self._record_count)
        if self._known is not None:
            # A component may hold both sides of a ruling, so those with any side merge stepwise.
            is_joiner &= ~np.isin(hosts, hosts[self._known.groups[self._known.apart]])
        if is_joiner.any():
            self._join(np.flatnonzero(is_joiner), hosts[is_joiner])

    def join_best(self, threshold: float) -> bool:
        """Make one round of merges, and return whether any passed the threshold."""
        if not len(self._left):
            return False
        sizes, least_odds = self.groups.sizes, np.exp(threshold)
        # No merge has higher odds than its pairs have together.
        possible = np.flatnonzero(self._odds > least_odds)
        left, right = self._left[possible], self._right[possible]
        joiners, hosts = np.where(sizes[left] > sizes[right], [right, left], [left, right])
        merge_odds = self._odds[possible] / sizes[joiners]
        needs_margin = (sizes[joiners] > 1) & (sizes[hosts] <= COMPARED_IN_FULL)
        passing = np.flatnonzero(merge_odds > np.where(needs_margin, MERGE_MARGIN, 1) * least_odds)
        if not len(passing):
            return False
        joiners, hosts, log_odds = joiners[passing], hosts[passing], np.log(merge_odds[passing])
        ready = np.flatnonzero(self._are_ready(joiners, hosts, log_odds))
        joiners, hosts = joiners[ready], hosts[ready]
        self.groups.joints[joiners] = np.where(sizes[joiners] > 1, log_odds[ready], np.inf)
        self._join(joiners, hosts)
        return True

    def _are_ready(self, joiners: Array, hosts: Array, log_odds: Array) -> Array:
        """Which of these merges to make in this round.

        Each must be its joiner's best. It must be its host's best too, unless it is too plain to
        affect the host's other merges.
        """
        sizes, present = self.groups.sizes, self.groups.present
        ranks = self._ranks(joiners, hosts, log_odds)
        best_ranks = np.full(self._record_count, ranks.min())
        np.maximum.at(best_ranks, joiners, ranks)
        np.maximum.at(best_ranks, hosts, ranks)
        adds_no_field = (present[joiners] & ~present[hosts]) == 0
        is_slight = (sizes[joiners] == 1) & (sizes[hosts] >= _ESTABLISHED_HOST)
        is_plain = adds_no_field & ((log_odds > SURE) | is_slight) & ~self._must_wait[joiners]
        return (best_ranks[joiners] == ranks) & ((best_ranks[hosts] == ranks) | is_plain)

    def _ranks(self, joiners: Array, hosts: Array, log_odds: Array) -> Array:
        """Integers that order merges by the mean odds of their pairs, and ties by lot."""
        log_mean_odds = log_odds - np.log(self.groups.sizes[hosts])
        ranks = np.round(log_mean_odds * _RANK_RESOLUTION).astype(np.int64) << _LOT_BITS
        # The lots come from the keys, so that the order of the records cannot matter.
        lots = mix(self._keys[joiners] + 3 * self._keys[hosts]) >> (64 - _LOT_BITS)
        return ranks | lots.view(np.int64)

    def _join(self, joiners: Array, hosts: Array) -> None:
        """Make these merges, and sum the odds of the pairs that now join the same two groups."""
        parents, _, sizes, present = self.groups
        left, right, odds = self._left, self._right, self._odds
        parents[joiners] = self._successors[joiners] = hosts
        hosts = point_at_roots(self._successors, joiners, hosts)
        new_left, new_right = self._successors[left], self._successors[right]

        is_open = new_left != new_right
        if self._known is not None and self._known.apart.size:
            roots = roots_of(parents)
            is_open &= ~self._known.are_ruled_apart(roots, roots, left, right)
            self._must_wait[roots[self._known.apart]] = True
        has_grown = np.zeros(self._record_count, dtype=bool)
        has_grown[hosts] = True
        is_changed = has_grown[new_left] | has_grown[new_right]
        unchanged = np.flatnonzero(is_open & ~is_changed)
        changed = np.flatnonzero(is_open & is_changed)

        # This must be read before the hosts take on their joiners' fields.
        compared = present[left[changed]] & present[right[changed]]
        np.add.at(sizes, hosts, sizes[joiners])
        np.bitwise_or.at(present, hosts, present[joiners])
        new_left, new_right = new_left[changed], new_right[changed]
        uncompared = present[new_left] & present[new_right] & ~compared
        discounted_odds = odds[changed] * self._presence.discount(uncompared)

        places, distinct_pairs = factorize_pairs(pack_unordered_pairs(new_left, new_right))
        distinct_left, distinct_right = unpack_pairs(distinct_pairs)
        self._left = np.append(left[unchanged], distinct_left)
        self._right = np.append(right[unchanged], distinct_right)
        self._odds = np.append(odds[unchanged], np.bincount(places, discounted_odds))


def factorize_pairs(packed: Array) -> tuple[Array, Array]:
    """Each packed pair's place among the distinct ones, and those in order of appearance."""
    return pd.factorize(packed, size_hint=len(packed) // 2)
