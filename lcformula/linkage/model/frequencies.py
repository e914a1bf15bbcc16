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
    typical : float
        The sum of squared counts over the sum of counts: how common an agreeing value usually is.
    least : float
        The smallest count that an agreeing value can have.
    values, counts
        An outside table. Without one, the records' own counts are used.
    """

    typical: float
    least: float
    values: Text | None = None
    counts: Array | None = None

    @classmethod
    def of_records(cls, values_by_count: Array) -> "Frequencies":
        """From how many values are had by no record, by one, by two and so on."""
        counts = np.flatnonzero(values_by_count)
        records, shared = counts * values_by_count[counts].astype(float), counts[counts > 1]
        typical = records @ counts / records.sum() if records.any() else 1.0
        return cls(float(typical), float(shared[0]) if len(shared) else 1.0)

    def log_relative(self, values: Text, counts: Array) -> Array:
        """The log of p(value) over the sum of p squared, given the values' counts.

        A value that an outside table lacks is as rare as its rarest.
        """
        if self.values is not None and self.counts is not None:
            places = pc.index_in(values, self.values).fill_null(len(self.values))
            counts = np.append(self.counts, self.least)[np.asarray(places)]
        return np.log(np.maximum(counts, self.least) / self.typical)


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
    given: Any, schema: Schema, of_records: Callable[[str], Frequencies]
) -> dict[str, Frequencies]:
    """The frequencies that ``term_frequency=`` asks for, by field."""
    if isinstance(given, bool):
        given = schema.names if given else []
    if isinstance(given, str) or not isinstance(given, Mapping | Sequence):
        raise DataError("term_frequency= takes True, False, a list of fields, or tables by field.")
    if isinstance(given, Mapping):
        tables = dict.fromkeys(schema.names, True) | dict(given)
    else:
        tables = dict.fromkeys(given, True)
    for name in tables:
        check_choice("term_frequency", name, schema.names)
    return {
        name: of_records(name) if table is True else _outside(table, name, schema.columns[name])
        for name, table in tables.items()
        if table is not False and schema.comparisons[schema.names.index(name)].has_exact
    }


def _outside(table: Any, name: str, column: Column) -> Frequencies:
    """From counts or shares by value. The values are cleaned as the column's are."""
    counts = pd.to_numeric(pd.Series(table), errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    if not len(counts) or not (np.isfinite(counts) & (counts > 0)).all():
        raise DataError(f"The frequency table of {name!r} needs a positive number for each value.")
    # A name is cleaned as a column of such names would be, whatever the files hold.
    first = next((reading.cells[0] for reading in column.readings if reading.cells), Cell(name))
    part = {"surname": ("surname", "surname"), "": ()}.get(first.part, ("given", "given"))
    reading = replace(
        column.readings[0], cells=(Cell(name, *part),), how="first", style=DateStyle()
    )
    file = RawFile.of(pd.DataFrame({name: pd.Series(table).index}), Source("the table", (name,)))
    raw = file.cleaned(replace(column, readings=(reading,)), 0)
    encoded = raw.values.take(raw.codes).dictionary_encode()
    counts = np.bincount(np.asarray(encoded.indices), counts)
    return Frequencies(counts @ counts / counts.sum(), counts.min(), encoded.dictionary, counts)
