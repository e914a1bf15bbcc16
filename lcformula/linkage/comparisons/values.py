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
        """Characters in 32 classes: a bit for each class that occurs, and one if it occurs twice."""
        one_byte_each = each(lambda value: "".join(chr(ord(c) % 32 + 64) for c in value))
        text = replace_where(self.text, pc.invert(pc.string_is_ascii(self.text)), one_byte_each)
        bags = np.zeros(len(self), dtype=np.uint64)
        bits = np.uint64(1) << (np.arange(256, dtype=np.uint64) % np.uint64(32))
        for rows, byte in characters(text):
            bit, own = bits.take(byte), bags[rows]
            bags[rows] = own | bit | ((own & bit) << 32)
        return bags

    @cached_property
    def spare(self) -> Array:
        """How many of a value's characters its bag leaves out."""
        return self.lengths - np.bitwise_count(self.bags)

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


class ValuePairs:
    """Pairs of values by number. Only those that are ``unequal`` and not blank need a grade."""

    def __init__(self, values: Values, left: Array, right: Array, unequal: Array):
        self.values, self.left, self.right, self.unequal = values, left, right, unequal
        self._bound: tuple[Array, Array, Array] | None = None

    def both(self, feature: Array, at: Any = slice(None)) -> tuple[Array, Array]:
        return feature.take(self.left[at], mode="clip"), feature.take(self.right[at], mode="clip")

    def same_start(self, length: int) -> Array:
        return np.equal(*self.both(self.values.starts(length)))

    def bound(self) -> tuple[Array, Array, Array]:
        """The most characters that the two values can have in common, and their lengths.

        A bit in one bag and not in the other is a character without a partner.
        """
        if self._bound is None:
            shared = np.bitwise_count(np.bitwise_and(*self.both(self.values.bags)))
            common = shared + np.minimum(*self.both(self.values.spare))
            self._bound = (common, *self.both(self.values.lengths))
        return self._bound

    def _measure(self, at: Array, scorer: Any, dtype: Any, cutoff: float) -> Array:
        left, right = self.values.strings(self.left[at]), self.values.strings(self.right[at])
        return process.cpdist(left, right, scorer=scorer, dtype=dtype, score_cutoff=cutoff)

    def jaro_winkler(self, least: float) -> tuple[Array, Array]:
        """The places of the pairs with at least this similarity, and their similarities."""
        common, left, right = self.bound()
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

    def edits(self, most: int | Array) -> tuple[Array, Array]:
        """The places of the pairs within so many edits, a transposition being one; and the edits."""
        common, left, right = self.bound()
        at = np.flatnonzero((np.maximum(left, right) - common <= most) & self.unequal)
        allowed = most[at] if isinstance(most, np.ndarray) else most
        distance = self._measure(at, OSA.distance, np.int32, int(np.max(allowed, initial=0)))
        return at[distance <= allowed], distance[distance <= allowed]

    def longest(self) -> Array:
        return np.maximum(*self.bound()[1:])
