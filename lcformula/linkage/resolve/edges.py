"""Graphs whose edges are pairs of places, and their connected components."""

import numpy as np

from lcformula._typing import Array
from lcformula.patterns.distinct import dense_ranks


def pack_pairs(first: Array, second: Array) -> Array:
    """One 64-bit number for each pair of places. The numbers sort as the pairs do."""
    return first.astype(np.int64, copy=False) << 32 | second


def pack_unordered_pairs(first: Array, second: Array) -> Array:
    """As :func:`pack_pairs`, with the same number whichever place comes first."""
    return pack_pairs(np.minimum(first, second), np.maximum(first, second))


def unpack_pairs(packed: Array) -> tuple[Array, Array]:
    """The two places that each number was packed from."""
    return packed >> 32, packed & 0xFFFFFFFF


def roots_of(parents: Array) -> Array:
    """For each record of a forest, the ancestor that is its own parent."""
    while (parents != (grandparents := parents.take(parents))).any():
        parents = grandparents
    return parents


def point_at_roots(parents: Array, joiners: Array, hosts: Array) -> Array:
    """Point records that have just joined these hosts at their roots, and return the roots.

    A host may itself have joined another in the same step. ``parents`` is changed in place.
    """
    while (hosts != (next_hosts := parents.take(hosts))).any():
        parents[joiners] = hosts = next_hosts
    return hosts


def component_labels(left: Array, right: Array, record_count: int) -> Array:
    """Each record's connected component, labelled by the lowest place in it."""
    # Components are mostly tiny, so a few rounds take a quarter of the time of SciPy's search.
    parents = np.arange(record_count, dtype=np.int32)
    while len(unmerged := np.flatnonzero(left != right)):
        left, right = left.take(unmerged), right.take(unmerged)
        later, earlier = np.maximum(left, right), np.minimum(left, right, dtype=np.int32)
        np.minimum.at(parents, later, earlier)
        point_at_roots(parents, later, parents.take(later))
        left, right = parents.take(left), parents.take(right)
    return roots_of(parents).astype(np.intp)


def components_by_key(keys: Array) -> tuple[Array, Array, Array]:
    """As :func:`component_labels`, for a (pairs, 2) array of the keys of the pairs' records.

    The records are numbered in the order of their keys.

    Returns
    -------
    occurrences : (records,) array
        One place of each record in ``keys.ravel()``.
    ends : (2 * pairs,) array
        The record at each place of ``keys.ravel()``.
    components : (records,) array
        Each record's component.
    """
    occurrences, ends = dense_ranks(keys.ravel())
    return occurrences, ends, component_labels(ends[::2], ends[1::2], len(occurrences))


def first_occurrences(labels: Array) -> Array:
    """For each entry, the place where its label first occurs. Labels are integers from 0 up."""
    first_places = np.full(labels.max(initial=0) + 1, len(labels))
    np.minimum.at(first_places, labels, np.arange(len(labels)))
    return first_places[labels]
