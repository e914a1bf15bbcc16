"""Records of any files, field by field and as they were written, for a person to look at."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.exceptions import DataError, column_advice
from lcformula.files.columns import ITEM_SEPARATOR, as_arrow, as_text
from lcformula.formula.expansion import find_column
from lcformula.linkage.engines.interface import Engine, record_sources
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import Sides


def headers_in_files(name: str, schema: Schema) -> Sides:
    """For each file, a tuple with the header of the column ``name``, or an empty one.

    If the column is compared, a file that calls it otherwise gives the header that it uses.
    """
    headers = [find_column(name, source.headers) for source in schema.sources]
    if not any(headers):
        known = dict.fromkeys(header for source in schema.sources for header in source.headers)
        raise DataError(f"There is no column {name!r}. {column_advice(name, known)}")
    for field in schema.names:
        counterparts = list(zip(headers, _whole_columns(field, schema), strict=True))
        if any(header and header == field_header for header, field_header in counterparts):
            headers = [header or field_header for header, field_header in counterparts]
    return tuple((header,) if header else () for header in headers)


def _whole_columns(field: str, schema: Schema) -> list[str | None]:
    """The field's header in each file, or None where the field is not one whole column."""
    return [
        reading.headers[0] if len(reading.headers) == 1 and reading.form == "value" else None
        for reading in schema.columns[field].readings
    ]


def _headers_by_label(schema: Schema, extra_columns: Sequence[str]) -> dict[str, Sides]:
    """The headers behind each value that is shown: the fields first, and then any other columns."""
    wanted = [
        (name, tuple(reading.headers for reading in schema.columns[name].readings))
        for name in schema.compared_columns
    ]
    wanted += [(name, headers_in_files(name, schema)) for name in extra_columns]
    shown: dict[str, Sides] = {}

    def not_yet_shown(source: int, headers: Sequence[str]) -> tuple[str, ...]:
        taken = {header for sides in shown.values() for header in sides[source]}
        return tuple(header for header in headers if header not in taken)

    for name, sides in wanted:
        new_sides = tuple(not_yet_shown(source, headers) for source, headers in enumerate(sides))
        if not any(new_sides):
            continue
        if name in schema.names:
            shown[name] = sides
        else:
            shown["+".join(next(filter(None, new_sides)))] = new_sides
    return shown


def written_values(engine: Engine, keys: Array, extra_columns: Sequence[str] = ()) -> pd.DataFrame:
    """A row of text for each of these records, with the compared columns and the extra ones."""
    shown, sources = _headers_by_label(engine.schema, extra_columns), record_sources(engine, keys)
    values = pd.DataFrame("", range(len(keys)), list(shown), dtype=object)
    for source in np.unique(sources).tolist():
        places = np.flatnonzero(sources == source)
        headers = list(dict.fromkeys(name for sides in shown.values() for name in sides[source]))
        records = engine.fetch(source, keys[places], headers).iloc[:, 1:]
        texts = {
            header: as_text(as_arrow(records[header]), header).fill_null("").to_pylist()
            for header in headers
        }
        for label, sides in shown.items():
            if sides[source]:
                rows = zip(*(texts[header] for header in sides[source]), strict=True)
                values.loc[places, label] = [
                    " ".join(filter(None, cells)).replace(ITEM_SEPARATOR, "; ") for cells in rows
                ]
    return values
