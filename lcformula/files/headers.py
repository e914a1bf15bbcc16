"""Find the header of a text file or a sheet, and tidy the table below it."""

import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lcformula.exceptions import DataError, could_be_personal, warn
from lcformula.files.columns import from_arrow

# The header is looked for among this many rows. They must outnumber any title rows by far, so that
# the typical row among them is one of data.
HEAD_ROWS = 200


def has_expected_name(row: list[str], expect: Sequence[str]) -> bool:
    """Whether a row of several cells holds any of the expected names, in any letter case."""
    names = {cell.strip('"').casefold() for cell in row}
    return len(row) > 1 and any(name.strip().casefold() in names for name in expect)


def find_header(
    rows: list[list[str]], header_row: int | None, expect: Sequence[str], path: Path
) -> int:
    """The index of the header among a file's first ``rows``.

    ``header_row`` is the user's choice, counted from 1. Without it, passing over any text above
    the header gives a warning.
    """
    filled_cells = [sum(map(bool, row)) for row in rows]
    if not any(filled_cells):
        raise DataError(f"{path} is empty.")
    if header_row is not None:
        if header_row > HEAD_ROWS:
            raise DataError(
                f"The header of {path} must be among its first {HEAD_ROWS} rows, not in row "
                f"{header_row}. Remove the rows above it."
            )
        if not 1 <= header_row <= len(rows) or not filled_cells[header_row - 1]:
            raise DataError(f"Row {header_row} of {path} is empty, so it cannot be the header.")
        return header_row - 1
    index = _guess_header(rows, filled_cells, expect, path)
    if any(filled_cells[:index]):
        warn(f"{path.name}: the header is in row {index + 1}; the text above it is passed over.")
    return index


def _guess_header(
    rows: list[list[str]], filled_cells: list[int], expect: Sequence[str], path: Path
) -> int:
    """The first wide row with an expected name, or else the first that is as full as most."""
    typical = statistics.median_high(count for count in filled_cells if count)
    wide_rows = [
        index
        for index, count in enumerate(filled_cells)
        if count >= min(2, typical) and count > typical / 2
    ]
    for index in wide_rows:
        if has_expected_name(rows[index], expect):
            return index
    # A blank first cell counts as filled, since an exported index has no name. Other gaps suggest
    # a title.
    index = next(i for i in wide_rows if filled_cells[i] + (not rows[i][0]) >= typical)
    if all(cell.replace(".", "").isdigit() for cell in rows[index] if cell):
        raise DataError(
            f"Row {index + 1} of {path} holds numbers, not column names. Add a header, or "
            "give its row with header_row= (--header-row)."
        )
    return index


def tidy_table(
    columns: list[Any], header: list[str], header_index: int, path: Path
) -> pd.DataFrame:
    """A DataFrame of the Arrow text ``columns``, named by ``header``.

    Values are trimmed, and blanks become missing. Empty rows are left out, and so are empty
    columns without a name. The index is the row number that a spreadsheet would show.
    """
    named_columns: dict[str, Any] = {}
    is_filled_row = np.zeros(len(columns[0]), dtype=bool)
    for position, column in enumerate(columns):
        name = header[position] if position < len(header) else ""
        if name in named_columns:
            culprit = f"of column {position + 1}" if could_be_personal(header) else repr(name)
            raise DataError(
                f"The column name {culprit} is repeated in row {header_index + 1} of {path}."
            )
        values = pc.utf8_trim_whitespace(column)
        is_present = pc.not_equal(values, "")
        if name or pc.any(is_present).as_py():
            named_columns[name or f"Unnamed: {position}"] = pc.if_else(is_present, values, None)
            is_filled_row |= np.asarray(is_present)
    table = pa.table(named_columns)
    frame = from_arrow(table if is_filled_row.all() else table.filter(is_filled_row))
    first_row_number = header_index + 2
    return frame.set_axis(np.flatnonzero(is_filled_row) + first_row_number)
