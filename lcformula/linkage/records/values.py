"""A column's distinct values, and the features of them that measures and keys use."""

import threading
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from lcformula._typing import Array
from lcformula.files.columns import ITEM_MARK, Text
from lcformula.linkage.records.nicknames import with_formal_names
from lcformula.linkage.records.text import characters, each, replace_where, text_numbers
from lcformula.linkage.records.trigrams import TrigramVectors
from lcformula.linkage.records.vocabulary import rare_words
from lcformula.linkage.schema.columns import Vocabulary

# Python's strings take some 60 bytes each, which is too much to keep for millions of values.
_MOST_STRINGS = 200_000


class ItemSets(NamedTuple):
    """Values as sets.

    Attributes
    ----------
    matrix : sparse (values, items) array
    sizes, bags : arrays
        For each value, the number of its items, and a bit for each.
    ends : (2, values) array
        The codes of each value's first and last item among the ``values`` of all items.
    """

    matrix: Any
    sizes: Array
    bags: Array
    ends: Array
    values: "DistinctValues"

    @classmethod
    def of(cls, text: Text) -> "ItemSets":
        split = pc.split_pattern(text, ITEM_MARK)
        encoded = split.flatten().dictionary_encode()
        codes, offsets = np.asarray(encoded.indices), np.asarray(split.offsets)
        matrix = sparse.csr_array((np.ones(len(codes), np.int16), codes.copy(), offsets.copy()))
        matrix.sort_indices()
        bits = np.uint64(1) << (codes % 64).astype(np.uint64)
        bags, ends = (
            np.bitwise_or.reduceat(bits, offsets[:-1]),
            codes[[offsets[:-1], offsets[1:] - 1]],
        )
        return cls(matrix, np.diff(offsets), bags, ends, DistinctValues(encoded.dictionary))


class DistinctValues:
    """Distinct cleaned values. Number 0 is the blank. What a measure needs is derived once."""

    def __init__(self, text: Text):
        self.text = text
        self._starts: dict[int, Array] = {}
        self._vectors: TrigramVectors | None = None
        self._formal_names: ItemSets | None = None
        self._rare_words: list[Text] = []
        self._strings_made = 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[Text]]:
        return DistinctValues, (self.text,)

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
            bit, bag = bits.take(byte), bags[rows]
            bags[rows] = bag | bit | ((bag & bit) << 32)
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

    @cached_property
    def _hashes(self) -> Array:
        return np.append(np.nan, text_numbers(self.text[1:]))

    def as_numbers(self, kind: str) -> Array:
        """Numbers, days or hashes of text, with NaN for a blank."""
        return self.numbers if kind == "number" else self.days if kind == "day" else self._hashes

    @cached_property
    def known_digits(self) -> Array:
        """As ``date_digits``, with all bits set in the parts that are not zero."""
        parts = np.array([0xFFFF0000, 0xFF00, 0xFF], dtype=np.uint32)
        return ((self.date_digits[:, None] & parts) > 0) @ parts

    @cached_property
    def points(self) -> Array:
        """Locations on a sphere of radius 1, as (3, values) coordinates."""
        degrees = pc.split_pattern(self.text[1:], " ").flatten().cast(pa.float64())
        north, east = np.radians(np.append([np.nan] * 2, degrees)).reshape(-1, 2).T
        return np.array([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])

    @cached_property
    def items(self) -> "ItemSets":
        return ItemSets.of(self.text)

    def formal_names(self, nicknames: tuple[tuple[str, str], ...]) -> "ItemSets":
        with self._lock:
            self._formal_names = self._formal_names or ItemSets.of(
                with_formal_names(self.text, nicknames)
            )
        return self._formal_names

    def vectors(self, vocabulary: Vocabulary) -> TrigramVectors:
        with self._lock:
            if self._vectors is None:
                self._vectors = TrigramVectors(self.text, vocabulary.trigram_weights)
        return self._vectors

    def rare_words(self, vocabulary: Vocabulary) -> list[Text]:
        with self._lock:
            self._rare_words = self._rare_words or rare_words(self.text, vocabulary)
        return self._rare_words

    def strings(self, codes: Array) -> Array:
        """Some values as Python's strings."""
        # Once as many have been asked for as there are, it is cheaper to make them all.
        self._strings_made += len(codes)
        if len(self) < min(self._strings_made, _MOST_STRINGS):
            return self._all_strings.take(codes)
        return self.text.take(codes).to_numpy(zero_copy_only=False)

    @cached_property
    def _all_strings(self) -> Array:
        return self.text.to_numpy(zero_copy_only=False)
