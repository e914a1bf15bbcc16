"""Connected components of pairs that lie on several machines.

Each owner sees all links of its own records, and points every record that it sees to the least
one that it knows to be connected. This is repeated until no link changes. The rounds grow with the
logarithm of a component's size.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.engines.shards import Letters, of_type, to_owners
from lcformula.linkage.engines.spark_parts import Post, SparkParts
from lcformula.linkage.resolve.known import connected_by_key
from lcformula.linkage.resolve.parts import RowsT, joined
from lcformula.patterns.distinct import places_in


class _Links(NamedTuple):
    """(links, 2) keys."""

    keys: Array


class _Stars(NamedTuple):
    """Records in the order of their keys, each with the least key that it is connected with."""

    keys: Array
    least: Array
    is_unchanged: bool


def by_component(pairs: SparkParts[RowsT], post: Post, parts: int) -> SparkParts[RowsT]:
    """Regroup pairs into about so many parts that share no record."""
    if parts == 1:
        return post.deliver((pairs, lambda rows: [((0,), rows)])).map(joined)
    pairs, owners = pairs.kept(), post.partitions
    stars = pairs.map(lambda rows: _stars([_Links(rows.keys)]))
    while True:
        stars = post.deliver((stars, partial(_to_both_owners, owners))).map(_stars).kept()
        if all(stars.gather(lambda part: part.is_unchanged)):
            break

    def to_first_owners(rows: Any) -> Letters:
        return to_owners(rows, rows.keys[:, 0], owners)

    labelled = post.deliver(
        (pairs, to_first_owners),
        (stars.map(_links), to_first_owners),
    )
    return post.with_at_least(parts).deliver((labelled, partial(_to_components, parts))).map(joined)


def _stars(pieces: Sequence[_Links]) -> _Stars:
    ends = joined(pieces).keys
    first, ranks, least = connected_by_key(ends)
    keys = ends.ravel()[first]
    return _Stars(keys, keys[least], bool((least[ranks[::2]] == ranks[1::2]).all()))


def _links(stars: _Stars) -> _Links:
    return _Links(np.column_stack(stars[:2])[stars.keys != stars.least])


def _to_both_owners(owners: int, stars: _Stars) -> Letters:
    links = _links(stars)
    for ends in links.keys.T:
        yield from to_owners(links, ends, owners)


def _to_components(parts: int, pieces: Sequence[Any]) -> Letters:
    stars = _stars([_Links(np.zeros((0, 2), dtype=np.uint64)), *of_type(_Links, pieces)])
    for rows in (piece for piece in pieces if not isinstance(piece, _Links)):
        labels = rows.keys[:, 0].copy()
        places = places_in(stars.keys, labels)
        labels[places >= 0] = stars.least[places[places >= 0]]
        yield from to_owners(rows, labels, parts)
