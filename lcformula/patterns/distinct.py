"""Find the distinct rows of integer columns, and look numbers up."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from lcformula._typing import Array

# More numbers than this no longer fit the processor's nearest caches. A search among them is then
# quicker if the numbers that it looks for are sorted first.
_MAX_CACHED_NUMBERS = 20_000
# Up to this many possible keys, indexing an array by them is quicker than hashing them.
_MAX_DIRECT_KEYS = 4096
# Keys are renumbered before they could reach this, so that they never overflow 64 bits.
_MAX_KEY = 2**62


def distinct_rows(columns: Iterable[Array], length: int) -> tuple[Array, Array]:
    """Number the distinct rows of some integer columns, in order of appearance.

    Each column holds ``length`` values of -1 or more. The result is the index of each distinct
    row's first occurrence, and for each row the number of its distinct row.
    """
    # A row's key is a number with a digit for each column.
    keys, key_count = np.zeros(length, dtype=np.int64), 1
    for column in columns:
        radix = int(np.maximum.reduce(column, initial=0)) + 2
        if key_count * radix >= _MAX_KEY:
            keys, distinct_keys = pd.factorize(keys)
            key_count = len(distinct_keys)
        keys *= radix
        keys += column
        key_count *= radix
    is_hashed = key_count > _MAX_DIRECT_KEYS
    if is_hashed:
        keys, distinct_keys = pd.factorize(keys)
        key_count = len(distinct_keys)
    # A digit of -1 can make a key negative. As an index it wraps round to a place that is free.
    first_row_by_key = np.full(key_count, length)
    np.minimum.at(first_row_by_key, keys, np.arange(length))
    if is_hashed:
        return first_row_by_key, keys
    first_rows = np.sort(first_row_by_key[first_row_by_key < length])
    return first_rows, first_rows.searchsorted(first_row_by_key)[keys]


def find_sorted(sorted_values: Array, queries: Array) -> Array:
    """The index of each query among ``sorted_values``, which are distinct, or -1 if absent."""
    if not len(sorted_values):
        return np.full(np.shape(queries), -1)
    is_large = len(sorted_values) > _MAX_CACHED_NUMBERS
    if is_large and np.ndim(queries) == 1 and (queries[1:] < queries[:-1]).any():
        order = np.argsort(queries)
        places = np.empty(len(queries), dtype=np.intp)
        places[order] = find_sorted(sorted_values, queries[order])
        return places
    # Without the last value, the search cannot return an index past the end.
    places = np.searchsorted(sorted_values[:-1], queries)
    return np.where(sorted_values[places] == queries, places, -1)


def find_hashes(sorted_hashes: Array, queries: Array) -> Array:
    """As :func:`find_sorted`, for hashes of which most are absent.

    A table of the last 16 bits rules out most of those without a search.
    """
    places = np.full(queries.shape, -1, dtype=np.int32)
    if len(sorted_hashes):
        has_ending = np.zeros(2**16, dtype=bool)
        has_ending[sorted_hashes.astype(np.uint16)] = True
        candidates = np.nonzero(has_ending.take(queries.astype(np.uint16)))
        places[candidates] = find_sorted(sorted_hashes, queries[candidates])
    return places


def dense_ranks(numbers: Array) -> tuple[Array, Array]:
    """The index of one occurrence of each distinct number, least first; and each number's rank.

    ``np.unique`` gives the first occurrence, and for that needs a stable sort, which is several
    times slower.
    """
    order = np.argsort(numbers)
    sorted_numbers = numbers[order]
    is_new = np.ones(len(numbers), dtype=bool)
    is_new[1:] = sorted_numbers[1:] != sorted_numbers[:-1]
    ranks = np.empty(len(numbers), dtype=np.intp)
    ranks[order] = np.cumsum(is_new) - 1
    return order[is_new], ranks
