"""Connected components of pairs that lie on several executors.

Each partition gets all edges that touch its records. It replaces them with stars, in which every
record that it sees points to the least key that it knows to be connected. This is repeated until no
edge changes. The number of rounds grows with the logarithm of a component's size.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.engines.shuffling import SINGLE_KEY, ShuffleItem, emit_by_hash, of_type
from lcformula.linkage.engines.spark_parts import SparkParts
from lcformula.linkage.engines.spark_shuffle import Shuffler
from lcformula.linkage.resolve.edges import components_by_key
from lcformula.linkage.resolve.parts import RowsT, concatenate_rows
from lcformula.patterns.distinct import find_sorted


class _Edges(NamedTuple):
    """Edges between records, as an (edges, 2) array of their keys."""

    keys: Array


class _Stars(NamedTuple):
    """The components of some edges.

    Attributes
    ----------
    keys : array
        The sorted keys of the edges' records.
    roots : array
        For each record, the least key in its component.
    is_unchanged : bool
        Whether every edge already led from a record to its root.
    """

    keys: Array
    roots: Array
    is_unchanged: bool

    @classmethod
    def from_edges(cls, parts: Sequence[_Edges]) -> "_Stars":
        edges = concatenate_rows(parts).keys
        places, ends, components = components_by_key(edges)
        keys = edges.ravel()[places]
        tails, heads = ends[::2], ends[1::2]
        return cls(keys, keys[components], bool((components[tails] == heads).all()))

    def edges(self) -> _Edges:
        """Return an edge to its root from each record that is not one itself."""
        return _Edges(np.column_stack([self.keys, self.roots])[self.keys != self.roots])


def by_component(
    pairs: SparkParts[RowsT], shuffler: Shuffler, part_count: int
) -> SparkParts[RowsT]:
    """Regroup pairs into at most this many parts, no two of which share a record.

    Each part is a named tuple of arrays by pair, which include the (pairs, 2) ``keys``.
    """
    if part_count == 1:
        return shuffler.group_by_key((pairs, lambda part: [(SINGLE_KEY, part)])).map(
            concatenate_rows
        )
    pairs, partitions = pairs.persist(), shuffler.partitions
    stars = pairs.map(lambda part: _Stars.from_edges([_Edges(part.keys)]))
    while True:
        edges = shuffler.group_by_key((stars, partial(_emit_by_both_ends, partitions)))
        stars = edges.map(_Stars.from_edges).persist()
        if all(stars.gather(lambda part: part.is_unchanged)):
            break
    # Each pair meets the edge from its left record to the root, and then follows it.
    emit_by_left_end = partial(_emit_by_left_end, partitions)
    pairs_and_edges = shuffler.group_by_key(
        (pairs, emit_by_left_end), (stars.map(_Stars.edges), emit_by_left_end)
    )
    regrouped = shuffler.with_at_least(part_count).group_by_key(
        (pairs_and_edges, partial(_emit_by_root, part_count))
    )
    return regrouped.map(concatenate_rows)


def _emit_by_both_ends(partitions: int, stars: _Stars) -> Iterator[ShuffleItem]:
    edges = stars.edges()
    for end_keys in edges.keys.T:
        yield from emit_by_hash(edges, end_keys, partitions)


def _emit_by_left_end(partitions: int, pairs: Any) -> Iterator[ShuffleItem]:
    return emit_by_hash(pairs, pairs.keys[:, 0], partitions)


def _emit_by_root(part_count: int, values: Sequence[Any]) -> Iterator[ShuffleItem]:
    no_edges = _Edges(np.zeros((0, 2), dtype=np.uint64))
    stars = _Stars.from_edges([no_edges, *of_type(_Edges, values)])
    for pairs in (value for value in values if not isinstance(value, _Edges)):
        # A left record that has no edge is the root of its component.
        roots = pairs.keys[:, 0].copy()
        places = find_sorted(stars.keys, roots)
        has_edge = places >= 0
        roots[has_edge] = stars.roots[places[has_edge]]
        yield from emit_by_hash(pairs, roots, part_count)
