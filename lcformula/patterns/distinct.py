"""Find the distinct rows of integer columns, and look numbers up."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from lcformula._typing import Array

# Among more numbers than this, a search is quicker if what it looks for is sorted first.
_IN_CACHE = 20_000
# So few possible keys index an array faster than they are hashed. Negative ones wrap round to
# places that no other key has.
_DIRECT_KEYS = 4096


def distinct_rows(columns: Iterable[Array], length: int) -> tuple[Array, Array]:
    """The first row of each distinct combination, in order of appearance, and each row's own.

    Values must be -1 or more.
    """
    key, size = np.zeros(length, dtype=np.int64), 1
    for column in columns:
        span = int(np.maximum.reduce(column, initial=0)) + 2
        if size * span >= 2**62:
            key, seen = pd.factorize(key)
            size = len(seen)
        key *= span
        key += column
        size *= span
    is_hashed = size > _DIRECT_KEYS
    if is_hashed:
        key, seen = pd.factorize(key)
        size = len(seen)
    first = np.full(size, length)
    np.minimum.at(first, key, np.arange(length))
    if is_hashed:
        return first, key
    ordered = np.sort(first[first < length])
    return ordered, ordered.searchsorted(first)[key]


def places_in(ordered: Array, wanted: Array) -> Array:
    """The place of each wanted number among distinct numbers that are in order, or -1."""
    if not len(ordered):
        return np.full(np.shape(wanted), -1)
    if len(ordered) > _IN_CACHE and np.ndim(wanted) == 1 and (wanted[1:] < wanted[:-1]).any():
        order, places = np.argsort(wanted), np.empty(len(wanted), dtype=np.intp)
        places[order] = places_in(ordered, wanted[order])
        return places
    places = np.searchsorted(ordered[:-1], wanted)
    return np.where(ordered[places] == wanted, places, -1)


def places_of_hashes(ordered: Array, wanted: Array) -> Array:
    """As :func:`places_in`, where few are found. The last bits rule out most of the others."""
    has_ending, places = np.zeros(2**16, dtype=bool), np.full(wanted.shape, -1, dtype=np.int32)
    if len(ordered):
        has_ending[ordered.astype(np.uint16)] = True
        suspects = np.nonzero(has_ending.take(wanted.astype(np.uint16)))
        places[suspects] = places_in(ordered, wanted[suspects])
    return places


def ranks_of(numbers: Array) -> tuple[Array, Array]:
    """One place of each distinct number, the least number first; and each number's rank."""
    # Unlike np.unique, this needs no stable sort, which is several times slower.
    order = np.argsort(numbers)
    ordered, is_first = numbers[order], np.ones(len(numbers), dtype=bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    ranks = np.empty(len(numbers), dtype=np.intp)
    ranks[order] = np.cumsum(is_first) - 1
    return order[is_first], ranks
