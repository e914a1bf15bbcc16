"""Find the distinct rows of integer columns, and look numbers up."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from lcformula._typing import Array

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
        return np.full(len(wanted), -1)
    places = np.searchsorted(ordered[:-1], wanted)
    return np.where(ordered[places] == wanted, places, -1)
