"""A file's columns on their way from the user's cells to cleaned values.

Every step works on distinct values only.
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
from lcformula.files.columns import ITEM_MARK, NO_VALUES, Text, as_arrow, as_text
from lcformula.linkage.records.cleaning import CLEANERS, as_set, with_zeros, words
from lcformula.linkage.records.dates import at_precision, birth_dates, clean_dates, joined_parts
from lcformula.linkage.records.names import name_forms, split_names
from lcformula.linkage.records.text import large, substitute_where, translate
from lcformula.linkage.schema.columns import DATED, Cell, Column, Reading
from lcformula.linkage.schema.sources import Source

_CLEANERS = CLEANERS | {"name forms": name_forms}


def is_no_value(values: Text) -> Any:
    return pc.is_in(values, pa.array(NO_VALUES, values.type))


class RawColumn(NamedTuple):
    """A column of one file, as each record's place among some values."""

    codes: Array
    values: Text

    @classmethod
    def read(cls, column: Any, name: str) -> "RawColumn":
        array = as_arrow(column)
        if pa.types.is_timestamp(array.type):
            array = pc.local_timestamp(array).cast(pa.date32())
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

    def changed(self, change: Callable[[Text], Text]) -> "RawColumn":
        return RawColumn(self.codes, change(self.values))

    def distinct(self) -> "RawColumn":
        encoded = self.values.dictionary_encode()
        return RawColumn(np.asarray(encoded.indices).take(self.codes), encoded.dictionary)

    @property
    def counts(self) -> Array:
        return np.bincount(self.codes, minlength=len(self.values))

    def tally(self) -> pd.Series:
        """The records that have each value but the blank, in the order of the values."""
        counts = pd.Series(self.counts, self.values.to_numpy(zero_copy_only=False))
        return counts[(counts > 0) & (counts.index != "")].groupby(level=0).sum()

    def share(self, pattern: str) -> float:
        """Of the records that are not blank, the share whose value matches a regular expression."""
        counts = self.counts * np.asarray(pc.not_equal(self.values, ""))
        matches = np.asarray(pc.match_substring_regex(self.values, pattern))
        return float(counts @ matches / max(counts.sum(), 1))


def together(columns: Sequence[RawColumn], join: Callable[..., Text]) -> RawColumn:
    """``join`` of several columns' values, taken once for each combination that occurs."""
    varying = [column for column in columns if len(column.values) > 1] or columns[:1]
    codes = varying[0].codes
    for column in varying[1:]:
        codes = pd.factorize(codes.astype(np.int64) * len(column.values) + column.codes)[0]
    examples = np.zeros(codes.max(initial=-1) + 1, dtype=int)
    examples[codes] = np.arange(len(codes))
    return RawColumn(
        codes, join(*(column.values.take(column.codes[examples]) for column in columns))
    )


def _first_filled(*columns: Text) -> Text:
    return reduce(lambda first, second: pc.if_else(pc.equal(first, ""), second, first), columns)


_JOINS: dict[str, Callable[..., Text]] = {
    "first": _first_filled,
    "words": lambda *texts: pc.utf8_trim_whitespace(
        pc.binary_join_element_wise(*texts, large(" "))
    ),
    "items": lambda *texts: pc.binary_join_element_wise(*texts, large(ITEM_MARK)),
    "parts": joined_parts,
}


class RawFile:
    """A file or a part of it, which reads each column and splits each name once.

    ``read`` gives a column by its header.
    """

    def __init__(self, read: Callable[[str], RawColumn], size: int, source: Source):
        self._read, self.size, self.source = read, size, source
        self._done: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    @classmethod
    def of(cls, table: Any, source: Source) -> "RawFile":
        """From a DataFrame or an Arrow table."""
        return cls(lambda header: RawColumn.read(table[header], header), len(table), source)

    def _once(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._done:
                self._done[key] = compute()
        return self._done[key]

    def _without_listed(self, header: str) -> RawColumn:
        column, blanks = self._read(header), self.source.blanks
        if not (listed := [*blanks.get("", ()), *blanks.get(header, ())]):
            return column
        is_listed = pc.is_in(words(column.values), words(pa.array(listed, pa.large_string())))
        return RawColumn(column.codes, pc.if_else(is_listed, "", column.values))

    def cell(self, cell: Cell) -> RawColumn:
        header, part, layout = cell
        whole = self._once(header, lambda: self._without_listed(header))
        if not part:
            return whole
        parts = self._once((header, layout), lambda: split_names(whole.values, layout))
        return self._once(cell, lambda: RawColumn(whole.codes, parts[part]).distinct())

    def _constant(self, value: str) -> RawColumn:
        return RawColumn(np.zeros(self.size, dtype=np.int32), pa.array([value], pa.large_string()))

    def written(self, reading: Reading) -> RawColumn:
        """The values before cleaning. For an age, they are the dates on which it was taken."""
        if reading.how == "age":
            return self._constant(reading.on) if reading.on else self.cell(reading.cells[1])
        if not reading.cells:
            return self._constant("1" if reading.how == "constant" else "")
        columns = [self.cell(cell) for cell in reading.cells]
        return together(columns, _JOINS[reading.how]) if len(columns) > 1 else columns[0]

    def dates(self, reading: Reading) -> RawColumn:
        """In full, with a guess at any century that is not written."""
        dates = self.written(reading).changed(lambda values: clean_dates(values, reading.style))
        if reading.how != "age":
            return dates
        return together([self.cell(reading.cells[0]), dates], birth_dates)

    def cleaned(self, column: Column, source: int) -> RawColumn:
        """A column as the file with this number gives it."""
        reading = column.readings[source]
        if column.kind in DATED:
            has_century = reading.style.has_century
            return self.dates(reading).changed(lambda d: at_precision(d, column.kind, has_century))
        written, clean = self.written(reading), _CLEANERS[column.kind]
        try:
            values = written.values
            values = (
                as_set(values, column.separators, clean) if column.separators else clean(values)
            )
        except DataError as error:
            name = column.headers[source]
            raise DataError(f"Column {name!r} cannot be compared so: {error}.") from None
        if reading.width:
            values = with_zeros(values, reading.width)
        if reading.recoding:
            values = translate(values, dict(reading.recoding))
        return RawColumn(written.codes, values)
