"""Read Excel and OpenDocument workbooks."""

import datetime
import io
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from lcformula.exceptions import DataError, quoted_list, suggestion
from lcformula.files.headers import HEAD_ROWS, find_header, has_expected_name, tidy_table


def read_workbook(
    content: bytes, path: Path, sheet: str | None, header_row: int | None, expect: Sequence[str]
) -> pd.DataFrame:
    """One sheet of a workbook as a table of text. The options are those of ``read_table``."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        }
    except CalamineError as error:
        raise DataError(f"{path} cannot be read as a workbook: {error}") from None
    if sheet is None:
        sheet = _choose_sheet(sheets, expect, path)
    if sheet not in sheets:
        raise DataError(f"{path} has no sheet {sheet!r}. {suggestion(sheet, sheets)}")
    cells = sheets[sheet].to_python(skip_empty_area=False, preserve_errors=True)
    rows = [list(map(_cell_text, row)) for row in cells]
    header_index = find_header(rows[:HEAD_ROWS], header_row, expect, path)
    body = zip(*rows[header_index + 1 :], strict=True)
    columns = [pa.array(column, pa.large_string()) for column in body]
    if not columns:
        raise DataError(f"{path} has a header but no rows.")
    return tidy_table(columns, rows[header_index], header_index, path)


def _choose_sheet(sheets: dict[str, CalamineSheet], expect: Sequence[str], path: Path) -> str:
    """The name of the only sheet that has data, or else of the only one with an expected name."""
    names = [name for name, sheet in sheets.items() if sheet.height] or list(sheets)[:1]
    if len(names) > 1:
        names = [name for name in names if _has_expected_header(sheets[name], expect)] or names
    if len(names) > 1:
        raise DataError(
            f"{path} has sheets {quoted_list(names)}. Choose with read_table(path, sheet=...), "
            "or --sheet."
        )
    return names[0]


def _has_expected_header(sheet: CalamineSheet, expect: Sequence[str]) -> bool:
    rows = sheet.to_python(nrows=HEAD_ROWS)
    return any(has_expected_name(list(map(_cell_text, row)), expect) for row in rows)


def _cell_text(value: object) -> str:
    """A cell as it would be typed: 731.0 as "731", midnight as its day, an error as "#REF!"."""
    if isinstance(value, CellError):
        return value.value
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value).strip()
