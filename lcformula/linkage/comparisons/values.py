"""A column's distinct values, and fast measures on pairs of them."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz import process
from rapidfuzz.distance import OSA, JaroWinkler

from lcformula._typing import Array
from lcformula.linkage.blocking.blocks import Pairs
from lcformula.linkage.comparisons.text import Text, characters, each, replace_where

SLACK = 1e-9


class Values:
    """Distinct cleaned values. Number 0 is the blank. What a measure needs is derived once."""

    def __init__(self, text: Text):
        self.text = text
        self._starts: dict[int, Array] = {}

    def __len__(self) -> int:
        return len(self.text)

    @cached_property
    def lengths(self) -> Array:
        return np.asarray(pc.utf8_length(self.text)).astype(np.int16)

    @cached_property
    def bags(self) -> Array:
        """Characters in 32 classes: a bit for each class that occurs, and one for a repeat."""
        one_byte_each = each(lambda value: "".join(chr(ord(c) % 32 + 64) for c in value))
        text = replace_where(self.text, pc.invert(pc.string_is_ascii(self.text)), one_byte_each)
        bags = np.zeros(len(self), dtype=np.uint64)
        bits = np.uint64(1) << (np.arange(256, dtype=np.uint64) % np.uint64(32))
        for rows, byte in characters(text):
            bit, own = bits.take(byte), bags[rows]
            bags[rows] = own | bit | ((own & bit) << 32)
        return bags

    def starts(self, length: int) -> Array:
        """A number for each value's first characters."""
        if length not in self._starts:
            heads = pc.utf8_slice_codeunits(self.text, 0, length)
            self._starts[length] = np.asarray(heads.dictionary_encode().indices)
        return self._starts[length]

    @cached_property
    def numbers(self) -> Array:
        return np.append(np.nan, np.asarray(self.text[1:].cast(pa.float64())))

    @cached_property
    def date_digits(self) -> Array:
        """yyyymmdd with four bits to a digit."""
        digits = np.zeros(len(self), dtype=np.uint32)
        for rows, byte in characters(pc.replace_substring(self.text, "-", "")):
            digits[rows] = (digits[rows] << 4) | (byte & 15)
        return digits

    @cached_property
    def days(self) -> Array:
        """Days since 1970, or NaN for a date that does not exist."""
        dates = pd.to_datetime(self.text.to_pylist(), format="%Y-%m-%d", errors="coerce")
        return np.where(
            dates.isna(), np.nan, dates.to_numpy().astype("datetime64[D]").astype(float)
        )

    def strings(self, codes: Array) -> Array:
        return self.text.take(codes).to_numpy(zero_copy_only=False)


def _most_in_common(bag: Array, other_bag: Array, length: Array, other_length: Array) -> Array:
    """A bit in one bag and not in the other is a character without a partner."""
    shared = bag & other_bag
    return np.minimum(
        length - np.bitwise_count(bag ^ shared), other_length - np.bitwise_count(other_bag ^ shared)
    )


class ValuePairs:
    """Pairs of records, and the number of each record's value.

    Only the pairs whose values are ``unequal`` and not blank need a grade.
    """

    def __init__(self, values: Values, codes: Array, pairs: Pairs, unequal: Array):
        self.values, self.codes, self.pairs, self.unequal = values, codes, pairs, unequal
        self._bags: tuple[Array, Array] | None = None

    def __len__(self) -> int:
        return len(self.unequal)

    def numbers(self, at: Array) -> tuple[Array, Array]:
        """Of the two values of some pairs."""
        return self.pairs.take(at).ends(self.codes)

    def both(self, feature: Array, at: Array | None = None) -> tuple[Array, Array]:
        """A feature of the two values of all pairs, or of some."""
        if at is None:
            return self.pairs.ends(feature.take(self.codes))
        left, right = self.numbers(at)
        return feature.take(left), feature.take(right)

    def same_start(self, length: int) -> Array:
        return np.equal(*self.both(self.values.starts(length)))

    def bags(self) -> tuple[Array, Array]:
        self._bags = self._bags or self.both(self.values.bags)
        return self._bags

    def _measure(self, at: Array, scorer: Any, dtype: Any, cutoff: float) -> Array:
        left, right = map(self.values.strings, self.numbers(at))
        return process.cpdist(left, right, scorer=scorer, dtype=dtype, score_cutoff=cutoff)

    def jaro_winkler(self, least: float) -> tuple[Array, Array]:
        """The places of the pairs with at least this similarity, and their similarities."""
        left, right = self.both(self.values.lengths)
        common = _most_in_common(*self.bags(), left, right)
        # Jaro's is at most (c/l + c/r + 1) / 3. A common start adds up to 0.4 of what it lacks.
        lowest_jaro = max((least - 0.4) / 0.6, min(least, 0.7))
        reach = common * (left + right).astype(np.float32)
        product = left * right.astype(np.float32)
        at = np.flatnonzero((reach >= product * np.float32(3 * lowest_jaro - 1.001)) & self.unequal)
        same_start = np.equal(*self.both(self.values.starts(1), at))
        at = at[same_start | (reach[at] >= product[at] * np.float32(3 * least - 1.001))]
        similarity = (
            self._measure(at, JaroWinkler.similarity, np.float64, max(least - 0.001, 0)) + SLACK
        )
        return at[similarity >= least], similarity[similarity >= least]

    def edits(self, most: int, characters_each: int | None = None) -> tuple[Array, Array]:
        """The places of the pairs within ``most`` edits, and their edits. A transposition is one.

        ``characters_each`` allows an edit only for each so many characters after the first.
        """
        at = np.flatnonzero(
            (np.bitwise_count(np.bitwise_xor(*self.bags())) <= 2 * min(most, 32)) & self.unequal
        )
        left, right = self.both(self.values.lengths, at)
        first, second = (own[at] for own in self.bags())
        allowed = np.full(len(at), most)
        if characters_each:
            allowed = np.minimum(allowed, (np.maximum(left, right) - 2) // characters_each + 1)
        common = _most_in_common(first, second, left, right)
        possible = np.maximum(left, right) - common <= allowed
        at, allowed = at[possible], allowed[possible]
        distance = self._measure(at, OSA.distance, np.int32, most)
        return at[distance <= allowed], distance[distance <= allowed]
