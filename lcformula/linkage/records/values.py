"""A column's distinct values, and the features of them that measures and keys use."""

import threading
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from lcformula._typing import Array
from lcformula.files.columns import ITEM_SEPARATOR, Text
from lcformula.linkage.records.dates import calendar_days
from lcformula.linkage.records.nicknames import Nicknames, with_formal_names
from lcformula.linkage.records.text import (
    bytes_by_position,
    elementwise,
    float_hashes,
    replace_where,
)
from lcformula.linkage.records.trigrams import TrigramVectors
from lcformula.linkage.records.vocabulary import rare_words
from lcformula.linkage.schema.columns import Vocabulary

# These masks select the parts of a date in ``DistinctValues.date_digits``.
YEAR_BITS, MONTH_BITS, DAY_BITS = 0xFFFF0000, 0xFF00, 0xFF

# Python's strings take some 60 bytes each, which is too much to keep for millions of values.
_MOST_CACHED_STRINGS = 200_000
# A 64-bit bag has room for two bits for each of this many classes of characters.
_CHARACTER_CLASSES = 32


class ItemSets(NamedTuple):
    """Values that are lists, as sets of their items.

    Attributes
    ----------
    matrix : sparse (values, items) array
        Has a 1 for each item of each value.
    sizes : (values,) array
        The number of items of each value.
    bags : (values,) array
        64 bits, of which each item sets one. Values that share no bit share no item.
    end_items : (2, values) array
        The codes of each value's first and last item.
    items : DistinctValues
        The distinct items, to which those codes and the columns of the matrix refer.
    """

    matrix: Any
    sizes: Array
    bags: Array
    end_items: Array
    items: "DistinctValues"

    @classmethod
    def from_text(cls, text: Text) -> "ItemSets":
        """The sets of some values whose items are joined by ``ITEM_SEPARATOR``."""
        item_lists = pc.split_pattern(text, ITEM_SEPARATOR)
        encoded = item_lists.flatten().dictionary_encode()
        codes, offsets = np.asarray(encoded.indices), np.asarray(item_lists.offsets)
        matrix = sparse.csr_array((np.ones(len(codes), np.int16), codes.copy(), offsets.copy()))
        matrix.sort_indices()
        bits = np.uint64(1) << (codes % 64).astype(np.uint64)
        return cls(
            matrix=matrix,
            sizes=np.diff(offsets),
            bags=np.bitwise_or.reduceat(bits, offsets[:-1]),
            end_items=codes[[offsets[:-1], offsets[1:] - 1]],
            items=DistinctValues(encoded.dictionary),
        )


def _ascii_of_same_classes(value: str) -> str:
    """The value with one byte for each character: an ASCII character of the same class."""
    return "".join(chr(ord("@") + ord(character) % _CHARACTER_CLASSES) for character in value)


class DistinctValues:
    """The distinct cleaned values of a column. The first, with the code 0, is the blank.

    Each feature has an entry for every value. It is derived when first needed, and is not pickled.

    Parameters
    ----------
    text : Arrow array
        The values.
    """

    def __init__(self, text: Text):
        self.text = text
        self._prefix_codes: dict[int, Array] = {}
        self._vectors: TrigramVectors | None = None
        self._formal_names: ItemSets | None = None
        self._rare_words: list[Text] | None = None
        self._n_strings_requested = 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[Text]]:
        return DistinctValues, (self.text,)

    def __len__(self) -> int:
        return len(self.text)

    @cached_property
    def lengths(self) -> Array:
        """The number of characters of each value."""
        return np.asarray(pc.utf8_length(self.text)).astype(np.int16)

    @cached_property
    def bags(self) -> Array:
        """64 bits that bound how many characters two values can have in common.

        Characters fall into 32 classes. A low bit says that a value has a character of its class,
        and the high bit of that class says that it has another.
        """
        is_non_ascii = pc.invert(pc.string_is_ascii(self.text))
        text = replace_where(self.text, is_non_ascii, elementwise(_ascii_of_same_classes))
        classes = np.arange(256, dtype=np.uint64) % np.uint64(_CHARACTER_CLASSES)
        bit_of_byte = np.uint64(1) << classes
        bags = np.zeros(len(self), dtype=np.uint64)
        for rows, byte in bytes_by_position(text):
            bit, bag = bit_of_byte.take(byte), bags[rows]
            bags[rows] = bag | bit | ((bag & bit) << _CHARACTER_CLASSES)
        return bags

    def prefix_codes(self, length: int) -> Array:
        """Codes that are equal where the values' first ``length`` characters are."""
        if length not in self._prefix_codes:
            prefixes = pc.utf8_slice_codeunits(self.text, 0, length)
            self._prefix_codes[length] = np.asarray(prefixes.dictionary_encode().indices)
        return self._prefix_codes[length]

    @cached_property
    def numbers(self) -> Array:
        """The values of a column of numbers or years as floats, with NaN for the blank."""
        return np.append(np.nan, np.asarray(self.text[1:].cast(pa.float64())))

    @cached_property
    def days(self) -> Array:
        """Dates as days since 1970, with NaN for the blank and for dates that do not exist."""
        dates = calendar_days(self.text)
        return np.where(np.isnat(dates), np.nan, dates.astype(float))

    @cached_property
    def _hashes(self) -> Array:
        return np.append(np.nan, float_hashes(self.text[1:]))

    def as_floats(self, kind: str) -> Array:
        """The numbers of the kind "number", the days of "day", or else hashes. The blank is NaN."""
        if kind == "number":
            return self.numbers
        return self.days if kind == "day" else self._hashes

    @cached_property
    def date_digits(self) -> Array:
        """Dates with four bits for each digit, so that 2001-02-03 is 0x20010203."""
        digits = np.zeros(len(self), dtype=np.uint32)
        for rows, byte in bytes_by_position(pc.replace_substring(self.text, "-", "")):
            digits[rows] = (digits[rows] << 4) | (byte & 0xF)
        return digits

    @cached_property
    def known_date_bits(self) -> Array:
        """Masks for ``date_digits`` that select the parts that each date has."""
        part_masks = np.array([YEAR_BITS, MONTH_BITS, DAY_BITS], dtype=np.uint32)
        return ((self.date_digits[:, None] & part_masks) > 0) @ part_masks

    @cached_property
    def points(self) -> Array:
        """Locations as (3, values) coordinates on a sphere of radius 1, with NaN for the blank."""
        degrees = pc.split_pattern(self.text[1:], " ").flatten().cast(pa.float64())
        latitude, longitude = np.radians(np.append([np.nan] * 2, degrees)).reshape(-1, 2).T
        radius = np.cos(latitude)
        return np.array([radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)])

    @cached_property
    def item_sets(self) -> ItemSets:
        """The values of a column of lists, as sets."""
        return ItemSets.from_text(self.text)

    # A column has one table of nicknames and one vocabulary, so the next three methods keep their
    # first result whatever they are given later.

    def formal_names(self, nicknames: Nicknames) -> ItemSets:
        """Given names, each as the set of itself and the formal names that it can stand for."""
        with self._lock:
            if self._formal_names is None:
                self._formal_names = ItemSets.from_text(with_formal_names(self.text, nicknames))
        return self._formal_names

    def vectors(self, vocabulary: Vocabulary) -> TrigramVectors:
        """The values as vectors of their trigrams, weighted by rarity."""
        with self._lock:
            if self._vectors is None:
                self._vectors = TrigramVectors(self.text, vocabulary.trigram_weights)
        return self._vectors

    def rare_words(self, vocabulary: Vocabulary) -> list[Text]:
        """For each part of the vocabulary, every value's rarest word in it, or a blank."""
        with self._lock:
            if self._rare_words is None:
                self._rare_words = rare_words(self.text, vocabulary)
        return self._rare_words

    def strings(self, codes: Array) -> Array:
        """The values with these codes, as an object array of Python's strings."""
        # Once more have been asked for than there are, it is cheaper to make and keep them all.
        self._n_strings_requested += len(codes)
        if len(self) < min(self._n_strings_requested, _MOST_CACHED_STRINGS):
            return self._all_strings.take(codes)
        return self.text.take(codes).to_numpy(zero_copy_only=False)

    @cached_property
    def _all_strings(self) -> Array:
        return self.text.to_numpy(zero_copy_only=False)
