"""How common values are, in the records or in an outside table."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.exceptions import DataError, check_choice
from lcformula.files.columns import Text
from lcformula.linkage.records.dates import DateStyle
from lcformula.linkage.records.table import Raw
from lcformula.linkage.schema.schema import Column, Schema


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
    def of_records(cls, total: int, squares: int, least_shared: int | None) -> "Frequencies":
        return cls(squares / total if total else 1.0, float(least_shared or 1))

    def log_relative(self, values: Text, codes: Array, counts: Array) -> Array:
        """The log of p(value) over the sum of p squared, for the values with these codes.

        A value that an outside table lacks is as rare as its rarest.
        """
        found = counts[codes]
        if self.values is not None and self.counts is not None:
            places = pc.index_in(values.take(codes), self.values).fill_null(len(self.values))
            found = np.append(self.counts, self.least)[np.asarray(places)]
        return np.log(np.maximum(found, self.least) / self.typical)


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
        if table is not False
    }


def _outside(table: Any, name: str, column: Column) -> Frequencies:
    """From counts or shares by value. The values are cleaned as the column's are."""
    counts = pd.to_numeric(pd.Series(table), errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    if not len(counts) or not (np.isfinite(counts) & (counts > 0)).all():
        raise DataError(f"The frequency table of {name!r} needs a positive number for each value.")
    raw = Raw.read(pd.Series(table).index.to_series(), name)
    raw = raw.cleaned(column, DateStyle() if column.kind == "date" else None)
    encoded = raw.values.take(raw.codes).dictionary_encode()
    counts = np.bincount(np.asarray(encoded.indices), counts)
    return Frequencies(counts @ counts / counts.sum(), counts.min(), encoded.dictionary, counts)
