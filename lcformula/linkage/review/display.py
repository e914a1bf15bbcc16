"""Records of any files, field by field and as they were written, for a person to look at."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.exceptions import DataError, column_advice
from lcformula.files.columns import ITEM_MARK, as_arrow, as_text
from lcformula.formula.expansion import find_column
from lcformula.linkage.engines.interface import Engine, sources_of
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import Sides


def headers_in_files(name: str, schema: Schema) -> Sides:
    """A column's header in each file that has it, under this name or as the same field."""
    sides = [find_column(name, source.headers) for source in schema.sources]
    if not any(sides):
        every = dict.fromkeys(header for source in schema.sources for header in source.headers)
        raise DataError(f"There is no column {name!r}. {column_advice(name, every)}")
    for field in schema.names:
        readings = schema.columns[field].readings
        whole = [
            r.headers[0] if len(r.headers) == 1 and r.form == "value" else None for r in readings
        ]
        if any(side and side == header for side, header in zip(sides, whole, strict=True)):
            sides = [side or header for side, header in zip(sides, whole, strict=True)]
    return tuple((side,) if side else () for side in sides)


def _lines(schema: Schema, further: Sequence[str]) -> dict[str, Sides]:
    """By its label, the headers of each line: the fields, and then what they have not shown."""
    lines: dict[str, Sides] = {}
    wanted = {
        name: tuple(reading.headers for reading in schema.columns[name].readings)
        for name in schema.compared
    }
    for name, sides in [*wanted.items(), *((n, headers_in_files(n, schema)) for n in further)]:
        unseen = tuple(
            tuple(header for header in side if not any(header in s[n] for s in lines.values()))
            for n, side in enumerate(sides)
        )
        if any(unseen):
            is_field = name in schema.names
            lines[name if is_field else "+".join(next(filter(None, unseen)))] = (
                sides if is_field else unseen
            )
    return lines


def written_values(engine: Engine, keys: Array, further: Sequence[str] = ()) -> pd.DataFrame:
    """A row of text for each of these records, with the compared and any further columns."""
    lines, sources = _lines(engine.schema, further), sources_of(engine, keys)
    values = pd.DataFrame("", range(len(keys)), list(lines), dtype=object)
    for source in np.unique(sources).tolist():
        places = np.flatnonzero(sources == source)
        headers = list(dict.fromkeys(h for sides in lines.values() for h in sides[source]))
        given = engine.fetch(source, keys[places], headers).iloc[:, 1:]
        texts = {h: as_text(as_arrow(given[h]), h).fill_null("").to_pylist() for h in headers}
        for label, sides in lines.items():
            if sides[source]:
                parts = zip(*(texts[header] for header in sides[source]), strict=True)
                values.loc[places, label] = [
                    " ".join(filter(None, row)).replace(ITEM_MARK, "; ") for row in parts
                ]
    return values
