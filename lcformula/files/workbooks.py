"""Excel and OpenDocument workbooks."""

import datetime
import io
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from lcformula.exceptions import DataError, listing, suggestion
from lcformula.files.headers import HEAD_ROWS, find_header, holds_expected, tidy


def read_workbook(
    content: bytes, path: Path, sheet: str | None, header_row: int | None, expect: Sequence[str]
) -> pd.DataFrame:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        }
    except CalamineError as error:
        raise DataError(f"{path} cannot be read as a workbook: {error}") from None
    if sheet is None:
        used = [name for name, cells in sheets.items() if cells.height] or list(sheets)[:1]
        if len(used) > 1:
            used = [name for name in used if _has_names(sheets[name], expect)] or used
        if len(used) > 1:
            raise DataError(f"{path} has sheets {listing(used)}. Choose with sheet= (--sheet).")
        sheet = used[0]
    if sheet not in sheets:
        raise DataError(f"{path} has no sheet {sheet!r}. {suggestion(sheet, sheets)}")
    cells = sheets[sheet].to_python(skip_empty_area=False, preserve_errors=True)
    rows = [list(map(_cell_text, row)) for row in cells]
    header = find_header(rows[:HEAD_ROWS], header_row, expect, path)
    body = zip(*rows[header + 1 :], strict=True)
    columns = [pa.array(column, pa.large_string()) for column in body]
    if not columns:
        raise DataError(f"{path} has a header but no rows.")
    return tidy(columns, rows[header], header, path)


def _has_names(sheet: CalamineSheet, expect: Sequence[str]) -> bool:
    rows = sheet.to_python(nrows=HEAD_ROWS)
    return any(holds_expected(list(map(_cell_text, row)), expect) for row in rows)


def _cell_text(value: object) -> str:
    if isinstance(value, CellError):
        return value.value
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value).strip()
