"""How common values are, in the records or in an outside table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.exceptions import DataError, check_choice
from lcformula.files.columns import Text
from lcformula.linkage.records.coded import Records
from lcformula.linkage.records.placeholders import compared_codes
from lcformula.linkage.records.raw import RawFile
from lcformula.linkage.schema.columns import Cell, Column, DateStyle
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import Source


class Frequencies(NamedTuple):
    """How common a field's values are.

    Attributes
    ----------
    typical_count : float
        The mean count of a value on which two strangers agree: the sum of the squared counts over
        the sum of the counts.
    least_count : float
        The smallest count that an agreeing value can have.
    outside_values, outside_counts : arrays, optional
        An outside table. Without one, the values' counts among the records are used.
    """

    typical_count: float
    least_count: float
    outside_values: Text | None = None
    outside_counts: Array | None = None

    @classmethod
    def from_count_histogram(cls, values_by_count: Array) -> "Frequencies":
        """The records' frequencies, given how many values occur never, once, twice and so on."""
        counts = np.flatnonzero(values_by_count)
        records_by_count = counts * values_by_count[counts].astype(float)
        total = records_by_count.sum()
        typical_count = records_by_count @ counts / total if total else 1.0
        shared_counts = counts[counts > 1]
        return cls(float(typical_count), float(shared_counts[0]) if len(shared_counts) else 1.0)

    def log_relative(self, values: Text, counts: Array) -> Array:
        """The log of each value's count over the typical count.

        The ``counts`` among the records are used unless there is an outside table. A value that
        the table lacks is as rare as its rarest.
        """
        if self.outside_values is not None and self.outside_counts is not None:
            places = pc.index_in(values, self.outside_values).fill_null(len(self.outside_values))
            counts = np.append(self.outside_counts, self.least_count)[np.asarray(places)]
        return np.log(np.maximum(counts, self.least_count) / self.typical_count)


def count_values(records: Records, schema: Schema, is_active: Array) -> dict[str, Array]:
    """For each field, how many of the active records have each value. Placeholders are blanks."""
    rows = slice(None) if is_active.all() else np.flatnonzero(is_active)
    return {
        name: np.bincount(
            compared_codes(records, schema, name, rows), minlength=len(records.columns[name].values)
        )
        for name in schema.names
    }


def read_frequencies(
    term_frequency: Any, schema: Schema, record_frequencies: Callable[[str], Frequencies]
) -> dict[str, Frequencies]:
    """The frequencies that ``term_frequency=`` asks for, by the name of their field.

    ``record_frequencies`` gives a field's frequencies among the records. A field without a level
    for exact agreement gets none.
    """
    frequencies = {}
    for name, table in _tables_by_field(term_frequency, schema).items():
        if table is False or not schema.comparisons[schema.names.index(name)].has_exact:
            continue
        if table is True:
            frequencies[name] = record_frequencies(name)
        else:
            frequencies[name] = _read_outside_table(table, name, schema.columns[name])
    return frequencies


def _tables_by_field(term_frequency: Any, schema: Schema) -> dict[str, Any]:
    """By field, an outside table, True for the records' counts, or False for no adjustment."""
    if isinstance(term_frequency, bool):
        tables = dict.fromkeys(schema.names, term_frequency)
    elif isinstance(term_frequency, Mapping):
        tables = dict.fromkeys(schema.names, True) | dict(term_frequency)
    elif isinstance(term_frequency, Sequence) and not isinstance(term_frequency, str):
        tables = dict.fromkeys(term_frequency, True)
    else:
        raise DataError("term_frequency= takes True, False, a list of fields, or tables by field.")
    for name in tables:
        check_choice("term_frequency", name, schema.names)
    return tables


def _read_outside_table(table: Any, name: str, column: Column) -> Frequencies:
    """Frequencies from counts or shares by value. Values that are alike once cleaned are added."""
    by_value = pd.Series(table)
    counts = pd.to_numeric(by_value, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    if not len(counts) or not (np.isfinite(counts) & (counts > 0)).all():
        raise DataError(f"The frequency table of {name!r} needs a positive number for each value.")
    file = RawFile.from_table(pd.DataFrame({name: by_value.index}), Source("the table", (name,)))
    cleaned = file.cleaned(_as_plain_column(column, name), 0)
    encoded = cleaned.values.take(cleaned.codes).dictionary_encode()
    counts = np.bincount(np.asarray(encoded.indices), counts)
    return Frequencies(counts @ counts / counts.sum(), counts.min(), encoded.dictionary, counts)


def _as_plain_column(column: Column, header: str) -> Column:
    """The column as it is read from a table that holds just its values, under this header.

    The files may hold a surname as part of a full name, but a table of surnames holds it alone.
    """
    name_part = next((reading.cells[0].part for reading in column.readings if reading.cells), "")
    if not name_part:
        cell = Cell(header)
    elif name_part == "surname":
        cell = Cell(header, "surname", "surname")
    else:
        cell = Cell(header, "given", "given")
    reading = replace(column.readings[0], cells=(cell,), derivation="first", style=DateStyle())
    return replace(column, readings=(reading,))
