"""Texts as vectors of their character trigrams, and the cosines between those."""

from itertools import pairwise, starmap
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from scipy import sparse

from lcformula._typing import Array
from lcformula.files.columns import Text
from lcformula.linkage.records.text import spaced

BUCKET_BITS = 18
# A signature fills one line of the processor's cache. Longer values would set most of its bits.
_SIGNATURE_WORDS = 8
_LONGEST_SIGNED = 60
# These sizes keep the arrays of one step within the processor's caches.
_VALUES_AT_ONCE = 4096
_TABLE_ENTRIES = 1 << 19
_ENTRIES_AT_ONCE = 1 << 18


def trigrams(text: Text) -> Any:
    """A sparse (values, buckets) matrix with an entry for each trigram that a value has."""
    starts = range(0, len(text) or 1, _VALUES_AT_ONCE)
    return sparse.vstack([_trigrams(text[start : start + _VALUES_AT_ONCE]) for start in starts])


def _trigrams(text: Text) -> Any:
    text = spaced(text)
    lengths = np.asarray(pc.utf8_length(text))
    # A space on each side gives the first and the last letter trigrams of their own.
    joined = " " + " ".join(text.to_numpy(zero_copy_only=False)) + "  "
    points = np.frombuffer(joined.encode("utf-32-le"), np.uint32)
    hashes = points[:-2] * np.uint32(0x9E3779B1) ^ points[1:-1] * np.uint32(0x85EBCA77)
    hashes = (hashes + points[2:]) * np.uint32(0xC2B2AE3D) >> np.uint32(32 - BUCKET_BITS)
    buckets = np.delete(hashes[: lengths.sum() + len(text)], np.cumsum(lengths + 1) - 1)
    # One sort of all entries, each with its value's number, is far quicker than one for each value.
    buckets |= (np.arange(len(text), dtype=np.uint32) << BUCKET_BITS).repeat(lengths)
    buckets.sort()
    entries = buckets[np.diff(buckets.view(np.int32), prepend=np.int32(-1)) != 0].view(np.int32)
    offsets = entries.searchsorted(np.arange(len(text) + 1, dtype=np.int32) << BUCKET_BITS)
    arrays = np.ones(len(entries), bool), entries & (1 << BUCKET_BITS) - 1, offsets.astype(np.int32)
    return sparse.csr_array(arrays, shape=(len(text), 1 << BUCKET_BITS))


class TrigramVectors:
    """Some values' trigrams, each with one of these ``weights``, and scaled to length 1."""

    def __init__(self, text: Text, weights: Array):
        found = trigrams(text)
        self._sizes, is_used = np.diff(found.indptr), np.zeros(len(weights), dtype=bool)
        is_used[found.indices] = True
        columns = (np.cumsum(is_used, dtype=np.int32) - 1)[found.indices]
        weights, shape = weights[is_used], (len(text), max(is_used.sum(), 1))
        matrix = sparse.csr_array((weights[columns], columns, found.indptr), shape)
        squared_norms = matrix @ np.resize(weights.astype(float), shape[1])
        self._norms = np.sqrt(squared_norms).astype(np.float32)
        matrix.data /= self._norms.repeat(self._sizes)
        self._matrix = matrix
        self._signatures: Any = None
        if 0 < len(columns) < _LONGEST_SIGNED * len(text):
            self._sign(weights**2)

    def _sign(self, squares: Array) -> None:
        """Give each value a bit for each trigram, in a word for the trigrams of similar weight."""
        columns, count = self._matrix.indices, len(self._sizes)
        some = squares[columns[:: len(columns) // 10_000 + 1]]
        bounds = np.quantile(some, np.arange(1, _SIGNATURE_WORDS) / _SIGNATURE_WORDS)
        self._heaviest = np.append(bounds, squares.max()).astype(np.float32)
        bits = np.uint64(1) << (np.argsort(np.argsort(squares)) % 64).astype(np.uint64)
        word_of, words = bounds.searchsorted(squares), np.zeros(count * _SIGNATURE_WORDS, np.uint64)
        for start in range(0, count, _VALUES_AT_ONCE):
            stop = min(start + _VALUES_AT_ONCE, count)
            held = columns[self._matrix.indptr[start] : self._matrix.indptr[stop]]
            rows = np.arange(start, stop).repeat(self._sizes[start:stop])
            np.bitwise_or.at(words, rows * _SIGNATURE_WORDS + word_of.take(held), bits.take(held))
        self._signatures = words.reshape(count, -1)
        # Trigrams that fall on one bit could all be shared, and would count only once.
        hidden = self._sizes - np.einsum("ij->i", np.bitwise_count(self._signatures), dtype=int)
        self._limits = np.column_stack([self._norms, hidden * squares.max()]).astype(np.float32)

    def may_reach(self, least: float, codes: Array, left: Array, right: Array) -> Array:
        """Which pairs are not known to lie below ``least``. They are places among some values."""
        if self._signatures is None:
            return np.ones(len(left), dtype=bool)
        signatures, limits = (
            by_value.take(codes, axis=0) for by_value in (self._signatures, self._limits)
        )
        shared = np.empty((len(left), _SIGNATURE_WORDS), dtype=np.uint8)
        for start in range(0, len(left), _VALUES_AT_ONCE):
            part = slice(start, start + _VALUES_AT_ONCE)
            both: Array = signatures.take(left[part], axis=0)
            both &= signatures.take(right[part], axis=0)
            np.bitwise_count(both, out=shared[part])
        first, second = (limits.take(side, axis=0).T for side in (left, right))
        most = shared.astype(np.float32) @ self._heaviest + np.minimum(first[1], second[1])
        # The margin is far above any error of rounding.
        return most >= first[0] * second[0] * np.float32(0.999 * least)

    def cosines(self, left: Array, right: Array) -> Array:
        """Of pairs of values. It is quickest where pairs with one left value stand together."""
        places, distinct = pd.factorize(left.astype(np.int64) << 32 | right)
        left, right = distinct >> 32, distinct & 0xFFFFFFFF
        entries = self._sizes[right].sum()
        parts = np.array_split(np.arange(len(left)), entries // _ENTRIES_AT_ONCE + 1)
        table = np.zeros(max(_TABLE_ENTRIES, self._matrix.shape[1]), dtype=np.float32)
        return np.concatenate([self._products(left[p], right[p], table) for p in parts])[places]

    def _products(self, left: Array, right: Array, table: Array) -> Array:
        """A few left vectors at a time are written in a table of zeros, for the right ones to read.

        That takes a third of the time of merging each two lists of trigrams.
        """
        width = self._matrix.shape[1]
        is_new, at_once = np.diff(left, prepend=-1) != 0, len(table) // width
        firsts, slots = np.flatnonzero(is_new), np.cumsum(is_new) - 1
        written, read = self._matrix[left[firsts]], self._matrix[right]
        offsets = slots % at_once * width
        write_at = written.indices + offsets[firsts].repeat(np.diff(written.indptr))
        read_at = read.indices + offsets.repeat(np.diff(read.indptr))
        writes = pairwise([*written.indptr[:-1:at_once].tolist(), written.nnz])
        reads = pairwise([*read.indptr[firsts[::at_once]].tolist(), read.nnz])
        for write, look in zip(starmap(slice, writes), starmap(slice, reads), strict=True):
            table[write_at[write]] = written.data[write]
            read.data[look] *= table.take(read_at[look])
            table[write_at[write]] = 0
        return read @ np.ones(width, dtype=np.float32)
