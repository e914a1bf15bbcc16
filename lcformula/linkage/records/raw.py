"""A file's columns on their way from the user's cells to cleaned values.

Every step works on the distinct values only, which are far fewer than the records.
"""

import threading
from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lcformula import limits
from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.files.columns import BLANK_MARKERS, ITEM_SEPARATOR, Text, as_arrow, as_text
from lcformula.linkage.records.cleaning import CLEANERS, clean_lists, folded_words, restore_zeros
from lcformula.linkage.records.dates import at_precision, birth_dates, clean_dates, join_date_parts
from lcformula.linkage.records.names import name_forms, split_names
from lcformula.linkage.records.text import substitute_where, text_scalar, translate
from lcformula.linkage.schema.columns import DATE_KINDS, Cell, Column, Reading
from lcformula.linkage.schema.sources import Source

# The forms of names are a companion column of a name, and no kind that a user can ask for.
_CLEANERS = CLEANERS | {"name forms": name_forms}


def is_no_value(values: Text) -> Any:
    """An Arrow mask of the values that other programs write for a blank, such as "#N/A"."""
    return pc.is_in(values, pa.array(BLANK_MARKERS, values.type))


class RawColumn(NamedTuple):
    """A column of one file, at any stage of its cleaning.

    Attributes
    ----------
    codes : (records,) array
        The place of each record's value in ``values``.
    values : Arrow array
        Text, with "" for a blank. Cleaning can make several of the values equal.
    """

    codes: Array
    values: Text

    @classmethod
    def read(cls, column: Any, name: str) -> "RawColumn":
        """Read a pandas or Arrow column of any type as text. Errors call it ``name``."""
        array = as_arrow(column)
        if pa.types.is_timestamp(array.type):
            array = pc.local_timestamp(array).cast(pa.date32())
        # Numbers and dates are encoded first, so that only the distinct ones are written as text.
        if not pa.types.is_primitive(array.type) or pa.types.is_null(array.type):
            array = as_text(array, name)
        encoded = array.dictionary_encode(null_encoding="encode")
        values = as_text(encoded.dictionary, name)
        values = pc.if_else(is_no_value(values), None, values).fill_null("")
        if pc.any(pc.or_(pc.ends_with(values, ".0"), pc.ends_with(values, ".00"))).as_py():
            # A column that once had blanks often comes back from another program as 731.0.
            values = substitute_where(values, r"\.00?$", (r"^(-?\d+)\.00?$", r"\1"))
        longest = pc.max(pc.utf8_length(values)).as_py() or 0
        limits.enforce(longest, limits.VALUE_LENGTH, f"Characters in a value of {name!r}")
        return cls(np.asarray(encoded.indices), values)

    def map_values(self, change: Callable[[Text], Text]) -> "RawColumn":
        """The column with a function applied to its array of values."""
        return RawColumn(self.codes, change(self.values))

    def merge_equal_values(self) -> "RawColumn":
        """The same column, recoded so that no value is listed twice."""
        encoded = self.values.dictionary_encode()
        return RawColumn(np.asarray(encoded.indices).take(self.codes), encoded.dictionary)

    @property
    def counts(self) -> Array:
        """The number of records with each entry of ``values``."""
        return np.bincount(self.codes, minlength=len(self.values))

    def value_counts(self) -> pd.Series:
        """The number of records with each value that occurs, sorted by value and without blanks."""
        counts = pd.Series(self.counts, self.values.to_numpy(zero_copy_only=False))
        return counts[(counts > 0) & (counts.index != "")].groupby(level=0).sum()

    def share_matching(self, pattern: str) -> float:
        """Of the records that are not blank, the share whose value matches a regular expression."""
        counts = self.counts * np.asarray(pc.not_equal(self.values, ""))
        is_match = np.asarray(pc.match_substring_regex(self.values, pattern))
        return float(counts @ is_match / max(counts.sum(), 1))


def _join_columns(columns: Sequence[RawColumn], join: Callable[..., Text]) -> RawColumn:
    """One column from several. ``join`` gets an array from each, with every combination once."""
    varying_columns = [column for column in columns if len(column.values) > 1] or columns[:1]
    codes = varying_columns[0].codes
    for column in varying_columns[1:]:
        codes = pd.factorize(codes.astype(np.int64) * len(column.values) + column.codes)[0]
    example_rows = np.zeros(codes.max(initial=-1) + 1, dtype=int)
    example_rows[codes] = np.arange(len(codes))
    texts = [column.values.take(column.codes[example_rows]) for column in columns]
    return RawColumn(codes, join(*texts))


def _first_filled(*texts: Text) -> Text:
    return reduce(lambda first, second: pc.if_else(pc.equal(first, ""), second, first), texts)


def _join_words(*texts: Text) -> Text:
    return pc.utf8_trim_whitespace(pc.binary_join_element_wise(*texts, text_scalar(" ")))


def _join_items(*texts: Text) -> Text:
    return pc.binary_join_element_wise(*texts, text_scalar(ITEM_SEPARATOR))


# How several cells make one value, by the ``derivation`` of their reading.
_JOINS: dict[str, Callable[..., Text]] = {
    "first": _first_filled,
    "words": _join_words,
    "items": _join_items,
    "parts": join_date_parts,
}


class RawFile:
    """A file or a part of one, from which columns are read and cleaned.

    Each column is read once and each name is split once, however many threads ask for them.

    Parameters
    ----------
    read : callable
        Returns the RawColumn that has a given header.
    size : int
        The number of records.
    source : Source
        What is known of the file.
    """

    def __init__(self, read: Callable[[str], RawColumn], size: int, source: Source):
        self._read = read
        self.size = size
        self.source = source
        self._cache: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    @classmethod
    def from_table(cls, table: Any, source: Source) -> "RawFile":
        """The file whose records are a DataFrame or an Arrow table."""
        return cls(lambda header: RawColumn.read(table[header], header), len(table), source)

    def _cached(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._cache:
                self._cache[key] = compute()
        return self._cache[key]

    def _read_with_blanks(self, header: str) -> RawColumn:
        """Read a column, and blank the values that the user listed as placeholders."""
        column = self._read(header)
        placeholders = [
            *self.source.listed_placeholders.get("", ()),
            *self.source.listed_placeholders.get(header, ()),
        ]
        if not placeholders:
            return column
        folded_placeholders = folded_words(pa.array(placeholders, pa.large_string()))
        is_placeholder = pc.is_in(folded_words(column.values), folded_placeholders)
        return RawColumn(column.codes, pc.if_else(is_placeholder, "", column.values))

    def _constant(self, value: str) -> RawColumn:
        return RawColumn(np.zeros(self.size, dtype=np.int32), pa.array([value], pa.large_string()))

    def cell(self, cell: Cell) -> RawColumn:
        """A whole column as it is written, or one part of the names in it."""
        header, part, layout = cell
        column = self._cached(header, lambda: self._read_with_blanks(header))
        if not part:
            return column
        parts = self._cached((header, layout), lambda: split_names(column.values, layout))
        return self._cached(cell, RawColumn(column.codes, parts[part]).merge_equal_values)

    def share_matching(self, header: str, pattern: str) -> float:
        """The share of a column's values, as written and without blanks, that match a pattern."""
        return self.cell(Cell(header)).share_matching(pattern)

    def uncleaned(self, reading: Reading) -> RawColumn:
        """The cells of a reading, joined. For an age, these are the dates on which it was taken."""
        if reading.derivation == "age":
            if reading.age_date:
                return self._constant(reading.age_date)
            return self.cell(reading.cells[1])
        if not reading.cells:
            return self._constant("1" if reading.derivation == "constant" else "")
        columns = [self.cell(cell) for cell in reading.cells]
        return (
            _join_columns(columns, _JOINS[reading.derivation]) if len(columns) > 1 else columns[0]
        )

    def dates(self, reading: Reading) -> RawColumn:
        """The dates of a reading as yyyy-mm-dd, with a guess at any century that is not written."""
        codes, values = self.uncleaned(reading)
        dates = RawColumn(codes, clean_dates(values, reading.style))
        if reading.derivation != "age":
            return dates
        return _join_columns([self.cell(reading.cells[0]), dates], birth_dates)

    def cleaned(self, column: Column, source: int) -> RawColumn:
        """The cleaned values of a column. ``source`` is this file's number among its readings."""
        reading = column.readings[source]
        if column.kind in DATE_KINDS:
            codes, dates = self.dates(reading)
            return RawColumn(codes, at_precision(dates, column.kind, reading.style.has_century))
        codes, values = self.uncleaned(reading)
        clean = _CLEANERS[column.kind]
        try:
            if column.separators:
                values = clean_lists(values, column.separators, clean)
            else:
                values = clean(values)
        except DataError as error:
            name = column.headers[source]
            raise DataError(f"Column {name!r} cannot be compared so: {error}.") from None
        if reading.padded_width:
            values = restore_zeros(values, reading.padded_width)
        if reading.recoding:
            values = translate(values, dict(reading.recoding))
        return RawColumn(codes, values)
