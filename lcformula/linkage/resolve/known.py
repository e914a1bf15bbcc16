"""What is settled before any pair is judged: rulings, and the clusters of a register."""

from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.patterns.distinct import ranks_of

# The log odds of a ruling. No score and no threshold comes near them.
RULED = 200.0


class KnownLinks(NamedTuple):
    """Groups of records that are one person, and pairs of records that are not.

    Attributes
    ----------
    keys, sources : arrays
        Of the records, in the order of the keys.
    groups : array
        For each record, the place of the one that its group goes by.
    belonging : array
        The log odds that each belongs to its group, or minus infinity if it is alone.
    apart : (2, pairs) array
        The places of records that must not be in one cluster.
    """

    keys: Array
    sources: Array
    groups: Array
    belonging: Array
    apart: Array

    @classmethod
    def nothing(cls) -> "KnownLinks":
        none = np.zeros(0, dtype=int)
        return cls(
            none.astype(np.uint64), none.astype(np.int8), none, none + 0.0, none.reshape(2, 0)
        )

    def among(self, keys: Array, sources: Array) -> "KnownLinks":
        """For these records, which include its own."""
        places = keys.searchsorted(self.keys)
        groups, belonging = np.arange(len(keys)), np.full(len(keys), -np.inf)
        groups[places], belonging[places] = places[self.groups], self.belonging
        return KnownLinks(keys, sources, groups, belonging, places[self.apart])

    def beside(self, other: "KnownLinks") -> "KnownLinks":
        """Together with what is known of other records."""
        keys, first = np.unique(np.append(self.keys, other.keys), return_index=True)
        sources = np.append(self.sources, other.sources)[first]
        mine, theirs = self.among(keys, sources), other.among(keys, sources)
        return KnownLinks(
            keys,
            sources,
            np.where(np.isfinite(mine.belonging), mine.groups, theirs.groups),
            np.maximum(mine.belonging, theirs.belonging),
            np.hstack([mine.apart, theirs.apart]),
        )

    def are_barred(self, first: Array, second: Array, left: Array, right: Array) -> Array:
        """Whether a ruling parts the left records' groups from the right ones'.

        ``first`` and ``second`` give every record's group, as it counts on the left and the right.
        """
        if not self.apart.size:
            return np.zeros(len(left), dtype=bool)
        barred = first[self.apart].astype(np.int64) << 32 | second[self.apart[::-1]]
        return np.isin(first[left].astype(np.int64) << 32 | second[right], barred)


def roots_of(parents: Array) -> Array:
    """For each record of a forest, the ancestor that is its own parent."""
    while (parents != (further := parents.take(parents))).any():
        parents = further
    return parents


def lead_to(parents: Array, joiners: Array, hosts: Array) -> Array:
    """Point records that have just joined these hosts at their roots, and return those."""
    while (hosts != (further := parents.take(hosts))).any():
        parents[joiners] = hosts = further
    return hosts


def connected(left: Array, right: Array, count: int) -> Array:
    """For each of so many records, the first of those that these pairs connect it with."""
    # Components are mostly tiny, so a few rounds take a quarter of the time of SciPy's search.
    firsts = np.arange(count, dtype=np.int32)
    while len(apart := np.flatnonzero(left != right)):
        left, right = left.take(apart), right.take(apart)
        later, earlier = np.maximum(left, right), np.minimum(left, right, dtype=np.int32)
        np.minimum.at(firsts, later, earlier)
        lead_to(firsts, later, firsts.take(later))
        left, right = firsts.take(left), firsts.take(right)
    return roots_of(firsts).astype(np.intp)


def connected_by_key(keys: Array) -> tuple[Array, Array, Array]:
    """As :func:`connected`, for the records of (pairs, 2) keys, in the order of their keys.

    Returns each record's place among the flattened keys, each of those keys' record, and each
    record's component.
    """
    first, ends = ranks_of(keys.ravel())
    return first, ends, connected(ends[::2], ends[1::2], len(first))


def leaders(labels: Array) -> Array:
    """For each label from 0 up, the place where it first stands."""
    first = np.full(labels.max(initial=0) + 1, len(labels))
    np.minimum.at(first, labels, np.arange(len(labels)))
    return first[labels]
