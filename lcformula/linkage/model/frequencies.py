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

# Fractions of a pair are counted in whole thousandths or so. A power of two divides exactly.
_FRACTION = 1024


class CountSums(NamedTuple):
    """Sums over some values of a field, from which its typical count follows.

    Attributes
    ----------
    values, records : float
        The number of values that occur, and of the records that have them.
    all_pairs, formed_pairs : float
        The number of ordered pairs of records that agree on a value, and of those that are formed.
    formed_per_count : float
        The formed pairs, each divided by its value's count, in units of ``1 / _FRACTION``.
    least_shared_count : float
        The smallest count above 1, or infinity.
    """

    values: float
    records: float
    all_pairs: float
    formed_pairs: float
    formed_per_count: float
    least_shared_count: float

    @classmethod
    def from_counts(cls, counts: Array, counts_by_file: Array) -> "CountSums":
        """The sums for the values' counts, and those from :func:`count_values_by_file`."""
        is_shared = counts > 1
        shared, by_file = counts[is_shared].astype(float), counts_by_file[is_shared].astype(float)
        all_pairs = shared * (shared - 1)
        formed_pairs = all_pairs - (by_file * (by_file - 1)).sum(axis=1)
        # Whole numbers add up alike however the values are split between machines.
        return cls(
            float(np.count_nonzero(counts)),
            float(counts.sum()),
            all_pairs.sum(),
            formed_pairs.sum(),
            np.rint(_FRACTION * formed_pairs / shared).sum(),
            shared.min(initial=np.inf),
        )


class Frequencies(NamedTuple):
    """How common a field's values are.

    Attributes
    ----------
    typical_count : float
        The harmonic mean count of a value on which a pair agrees. Only pairs that can be formed
        count, so a value that is common in just one of two files makes no other look rare.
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
    def from_sums(cls, parts: Sequence["CountSums"]) -> "Frequencies":
        """The records' frequencies, from the sums over some sets of values that share none."""
        *sums, least_counts = zip(*parts, strict=True)
        values, records, all_pairs, formed_pairs, formed_per_count = map(sum, sums)
        least_count = min(least_counts) if all_pairs else 1.0
        # The pairs that are formed stand for all that agree, and each record counts as agreeing
        # with itself too. In one file, this gives the sum of the squared counts over their sum.
        per_count: float = records - values
        if formed_pairs:
            per_count = formed_per_count / _FRACTION * (all_pairs / formed_pairs)
        typical_count = (all_pairs + records) / (per_count + values) if values else 1.0
        return cls(float(typical_count), float(least_count))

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


def count_values_by_file(records: Records, schema: Schema, is_active: Array, name: str) -> Array:
    """The (values, files) counts of a field's values, in the files without pairs within them."""
    files = np.flatnonzero(np.logical_not(schema.pairing.pairs_within_file))
    counts = np.zeros((len(records.columns[name].values), len(files)), dtype=np.int32)
    for place, file in enumerate(files):
        rows = np.flatnonzero(is_active & (records.sources == file))
        codes = compared_codes(records, schema, name, rows)
        counts[:, place] = np.bincount(codes, minlength=len(counts))
    return counts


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
