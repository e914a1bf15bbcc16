"""The header of a text file or a sheet, and the tidy table below it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lcformula.exceptions import DataError, could_be_personal, warn
from lcformula.files.columns import from_arrow

# The header is looked for among so many rows.
HEAD_ROWS = 200


def holds_expected(row: list[str], expect: Sequence[str]) -> bool:
    names = {cell.strip('"').casefold() for cell in row}
    return len(row) > 1 and any(name.strip().casefold() in names for name in expect)


def find_header(rows: list[list[str]], given: int | None, expect: Sequence[str], path: Path) -> int:
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        raise DataError(f"{path} is empty.")
    if given is not None:
        if not 1 <= given <= len(rows) or not filled[given - 1]:
            raise DataError(f"Row {given} of {path} is empty, so it cannot be the header.")
        return given - 1
    typical = sorted(count for count in filled if count)[sum(map(bool, filled)) // 2]
    wide = [i for i, count in enumerate(filled) if count >= min(2, typical) and 2 * count > typical]
    header = next((i for i in wide if holds_expected(rows[i], expect)), None)
    if header is None:
        # A header with a blank first cell is an exported index. Other gaps suggest a title.
        full = [i for i in wide if filled[i] + (not rows[i][0]) >= typical]
        header = full[0]
        if all(cell.replace(".", "").isdigit() for cell in rows[header] if cell):
            raise DataError(
                f"Row {header + 1} of {path} holds numbers, not column names. Add a header, or "
                "give its row with header_row= (--header-row)."
            )
    if any(filled[:header]):
        warn(f"{path.name}: the header is in row {header + 1}; the text above it is passed over.")
    return header


def tidy(columns: list[Any], header: list[str], header_place: int, path: Path) -> pd.DataFrame:
    """Trim values, name the columns, and leave out rows and unnamed columns that are empty."""
    kept: dict[str, Any] = {}
    filled = np.zeros(len(columns[0]), dtype=bool)
    for place, column in enumerate(columns):
        trimmed = pc.utf8_trim_whitespace(column)
        present = pc.not_equal(trimmed, "")
        name = header[place] if place < len(header) else ""
        if name in kept:
            which = f"of column {place + 1}" if could_be_personal(header) else repr(name)
            raise DataError(
                f"The column name {which} is repeated in row {header_place + 1} of {path}."
            )
        if name or pc.any(present).as_py():
            kept[name or f"Unnamed: {place}"] = pc.if_else(present, trimmed, None)
            filled |= np.asarray(present)
    table = pa.table(kept)
    frame = from_arrow(table if filled.all() else table.filter(filled))
    return frame.set_axis(np.flatnonzero(filled) + header_place + 2)
