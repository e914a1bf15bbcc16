"""Texts as vectors of their character trigrams, and the cosines between those."""

from collections.abc import Iterator
from itertools import pairwise, starmap
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from scipy import sparse

from lcformula._typing import Array
from lcformula.files.columns import Text
from lcformula.linkage.records.text import punctuation_to_spaces

# Trigrams are hashed into 2**18 buckets. More would collide less, but a bucket and the place of its
# value among _VALUES_AT_ONCE must fit in 31 bits together.
BUCKET_BITS = 18
# Each character of a trigram is scrambled by one of these large odd numbers.
_MULTIPLIERS = np.array([0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D], dtype=np.uint32)
# A signature has this many 64-bit words, which fill one line of the processor's cache.
_SIGNATURE_WORDS = 8
# Values with more trigrams than this on average would set too many bits for signatures to help.
_MOST_SIGNED_TRIGRAMS = 60
# This many trigrams show the quantiles of their weights. Rough quantiles only loosen the bound.
_QUANTILE_SAMPLE = 10_000
# A bound on a cosine need only reach this share of its limit, so that rounding never drops a pair.
_ROUNDING_MARGIN = 0.999
# These sizes keep the arrays of one step within the processor's caches.
_VALUES_AT_ONCE = 4096
_TABLE_ENTRIES = 1 << 19
_ENTRIES_AT_ONCE = 1 << 18


def trigrams(text: Text) -> Any:
    """A sparse boolean (values, buckets) matrix with an entry for each trigram that a value has."""
    starts = range(0, len(text) or 1, _VALUES_AT_ONCE)
    return sparse.vstack([_trigrams(text[start : start + _VALUES_AT_ONCE]) for start in starts])


def _trigrams(text: Text) -> Any:
    text = punctuation_to_spaces(text)
    lengths = np.asarray(pc.utf8_length(text))
    # With a space on each side, a value has one trigram centred on each of its characters.
    all_values = " " + " ".join(text.to_numpy(zero_copy_only=False)) + "  "
    characters = np.frombuffer(all_values.encode("utf-32-le"), np.uint32)
    hashes = characters[:-2] * _MULTIPLIERS[0] ^ characters[1:-1] * _MULTIPLIERS[1]
    hashes = (hashes + characters[2:]) * _MULTIPLIERS[2] >> np.uint32(32 - BUCKET_BITS)
    # The trigrams that are centred on the space between two values belong to neither.
    entries = np.delete(hashes[: lengths.sum() + len(text)], np.cumsum(lengths + 1) - 1)
    # One sort of all entries, each with its value's number, is far quicker than one for each value.
    entries |= (np.arange(len(text), dtype=np.uint32) << BUCKET_BITS).repeat(lengths)
    entries.sort()
    is_first = np.diff(entries.view(np.int32), prepend=np.int32(-1)) != 0
    entries = entries[is_first].view(np.int32)
    offsets = entries.searchsorted(np.arange(len(text) + 1, dtype=np.int32) << BUCKET_BITS)
    buckets = entries & (1 << BUCKET_BITS) - 1
    return sparse.csr_array(
        (np.ones(len(entries), bool), buckets, offsets.astype(np.int32)),
        shape=(len(text), 1 << BUCKET_BITS),
    )


class _Signatures:
    """A few words of bits for each value, which bound the cosine of two values from above.

    Each trigram sets one bit, in a word that it shares with trigrams of similar weight. The bits
    that two values share, each at its word's greatest weight, then bound their dot product.

    Parameters
    ----------
    matrix : sparse (values, trigrams) array
        Has an entry for each trigram of a value.
    squared_weights : (trigrams,) array
        What a shared trigram adds to a dot product, before the vectors are scaled.
    norms : (values,) array
        The lengths of the vectors before they are scaled.
    """

    def __init__(self, matrix: Any, squared_weights: Array, norms: Array):
        columns, sizes = matrix.indices, np.diff(matrix.indptr)
        sample = squared_weights[columns[:: len(columns) // _QUANTILE_SAMPLE + 1]]
        quantiles = np.quantile(sample, np.arange(1, _SIGNATURE_WORDS) / _SIGNATURE_WORDS)
        self._word_weights = np.append(quantiles, squared_weights.max()).astype(np.float32)

        trigram_words = quantiles.searchsorted(squared_weights)
        ranks = np.argsort(np.argsort(squared_weights))
        trigram_bits = np.uint64(1) << (ranks % 64).astype(np.uint64)
        words = np.zeros(len(sizes) * _SIGNATURE_WORDS, np.uint64)
        for start in range(0, len(sizes), _VALUES_AT_ONCE):
            stop = min(start + _VALUES_AT_ONCE, len(sizes))
            entries = columns[matrix.indptr[start] : matrix.indptr[stop]]
            rows = np.arange(start, stop).repeat(sizes[start:stop])
            places = rows * _SIGNATURE_WORDS + trigram_words.take(entries)
            np.bitwise_or.at(words, places, trigram_bits.take(entries))
        self._words = words.reshape(len(sizes), -1)

        # Trigrams that fall on one bit could all be shared, and would count only once. Each value
        # gets an allowance for them, which lies beside its norm so that one fetch brings both.
        collisions = sizes - np.einsum("ij->i", np.bitwise_count(self._words), dtype=int)
        allowances = collisions * squared_weights.max()
        self._norms_and_allowances = np.column_stack([norms, allowances]).astype(np.float32)

    def may_reach(self, least: float, codes: Array, left: Array, right: Array) -> Array:
        """As :meth:`TrigramVectors.may_reach`."""
        words = self._words.take(codes, axis=0)
        shared_bits = np.empty((len(left), _SIGNATURE_WORDS), dtype=np.uint8)
        for start in range(0, len(left), _VALUES_AT_ONCE):
            batch = slice(start, start + _VALUES_AT_ONCE)
            shared_words: Array = words.take(left[batch], axis=0)
            shared_words &= words.take(right[batch], axis=0)
            np.bitwise_count(shared_words, out=shared_bits[batch])
        norms_and_allowances = self._norms_and_allowances.take(codes, axis=0)
        left_norms, left_allowances = norms_and_allowances.take(left, axis=0).T
        right_norms, right_allowances = norms_and_allowances.take(right, axis=0).T
        allowances = np.minimum(left_allowances, right_allowances)
        greatest_products = shared_bits.astype(np.float32) @ self._word_weights + allowances
        return greatest_products >= left_norms * right_norms * np.float32(_ROUNDING_MARGIN * least)


class TrigramVectors:
    """Some values as vectors of their weighted trigrams, each scaled to length 1.

    Parameters
    ----------
    text : Arrow array
        The values.
    weights : (buckets,) array
        The weight of the trigrams in each bucket.
    """

    def __init__(self, text: Text, weights: Array):
        incidence = trigrams(text)
        self._sizes = np.diff(incidence.indptr)
        # Only the buckets that occur get a column, so that more vectors fit in one dense table.
        is_used = np.zeros(len(weights), dtype=bool)
        is_used[incidence.indices] = True
        columns = (np.cumsum(is_used, dtype=np.int32) - 1)[incidence.indices]
        weights, width = weights[is_used], max(is_used.sum(), 1)
        matrix = sparse.csr_array((weights[columns], columns, incidence.indptr), (len(text), width))
        norms = np.sqrt(matrix @ np.resize(weights.astype(float), width)).astype(np.float32)
        matrix.data /= norms.repeat(self._sizes)
        self._matrix = matrix
        self._signatures: _Signatures | None = None
        if 0 < len(columns) < _MOST_SIGNED_TRIGRAMS * len(text):
            self._signatures = _Signatures(matrix, weights**2, norms)

    def may_reach(self, least: float, codes: Array, left: Array, right: Array) -> Array:
        """A mask of the pairs whose cosine may be ``least`` or more. No other pair's can be.

        The values of pair ``i`` have the codes ``codes[left[i]]`` and ``codes[right[i]]``.
        """
        if self._signatures is None:
            return np.ones(len(left), dtype=bool)
        return self._signatures.may_reach(least, codes, left, right)

    def cosines(self, left: Array, right: Array) -> Array:
        """The cosine of each pair of values, given their codes.

        This is quickest where the pairs with one left value stand together.
        """
        inverse, distinct_pairs = pd.factorize(left.astype(np.int64) << 32 | right)
        left, right = distinct_pairs >> 32, distinct_pairs & 0xFFFFFFFF
        n_batches = self._sizes[right].sum() // _ENTRIES_AT_ONCE + 1
        table = np.zeros(max(_TABLE_ENTRIES, self._matrix.shape[1]), dtype=np.float32)
        products = [
            self._dot_products(left[batch], right[batch], table)
            for batch in np.array_split(np.arange(len(left)), n_batches)
        ]
        return np.concatenate(products)[inverse]

    def _dot_products(self, left: Array, right: Array, table: Array) -> Array:
        """The dot product of each pair of vectors, with a table of zeros as working space.

        As many left vectors as fit are written densely into the table, where the entries of the
        right vectors look them up. That takes a third of the time of merging sparse vectors.
        """
        width = self._matrix.shape[1]
        n_slots = len(table) // width
        # A run is a stretch of pairs with one left value, which needs only one slot of the table.
        starts_run = np.diff(left, prepend=-1) != 0
        run_starts = np.flatnonzero(starts_run)
        slot_offsets = (np.cumsum(starts_run) - 1) % n_slots * width
        lefts, rights = self._matrix[left[run_starts]], self._matrix[right]
        left_places = lefts.indices + slot_offsets[run_starts].repeat(np.diff(lefts.indptr))
        right_places = rights.indices + slot_offsets.repeat(np.diff(rights.indptr))

        left_bounds = [*lefts.indptr[:-1:n_slots].tolist(), lefts.nnz]
        right_bounds = [*rights.indptr[run_starts[::n_slots]].tolist(), rights.nnz]
        for left_entries, right_entries in zip(
            _slices(left_bounds), _slices(right_bounds), strict=True
        ):
            table[left_places[left_entries]] = lefts.data[left_entries]
            rights.data[right_entries] *= table.take(right_places[right_entries])
            table[left_places[left_entries]] = 0
        return rights @ np.ones(width, dtype=np.float32)


def _slices(bounds: list[int]) -> Iterator[slice]:
    """The slices between consecutive bounds."""
    return starmap(slice, pairwise(bounds))
