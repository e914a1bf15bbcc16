"""The one reader of pattern tables and records: delimited text, Parquet and Excel."""

import contextlib
import csv
import datetime
import io
import os
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lcformula._typing import FilePath
from lcformula.exceptions import DataError, listing, suggestion, warn
from lcformula.files.writing import GUARDED

if TYPE_CHECKING:
    import pandas as pd

_SEPARATORS = (",", ";", "\t", "|")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_HEAD_CHARACTERS = 1 << 18
_HEAD_ROWS = 200


def read_table(
    path: FilePath,
    *,
    encoding: str = "utf-8",
    separator: str | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
    expect: Sequence[str] = (),
) -> "pd.DataFrame":
    """Read a file, keeping every value of a text file or workbook as text.

    Parameters
    ----------
    path : path
        Parquet and workbooks are known by their ending; anything else is delimited text.
    encoding : str
        Of a text file.
    separator : str, optional
        By default whichever of comma, semicolon, tab and bar gives rows of equal width.
    header_row : int, optional
        The row, counted from 1, that names the columns. By default titles are passed over.
    sheet : str, optional
        Needed if several sheets of a workbook hold data.
    expect : list of str
        Names that the header should hold, which help to find it.

    Returns
    -------
    DataFrame
        Values are trimmed, and blanks are missing. Empty rows are left out. The index of a text
        file or workbook is the row number that a spreadsheet shows.
    """
    import pyarrow.parquet

    path = Path(path)
    if not path.exists():
        raise DataError(f"There is no file {path}.")
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            return from_arrow(pyarrow.parquet.read_table(path))
        if path.suffix.lower() in _WORKBOOKS:
            return _read_workbook(path, sheet, header_row, expect)
        return _read_text(path, encoding, separator, header_row, expect)
    except (pyarrow.ArrowException, csv.Error, LookupError, IsADirectoryError) as error:
        if "UTF8" not in str(error):
            raise DataError(f"{path} cannot be read: {str(error).splitlines()[0]}") from None
    except UnicodeError:
        pass
    raise DataError(
        f"{path} is not {encoding} text. Save it as CSV UTF-8, or name its encoding with "
        "encoding= (--encoding), such as cp1252 or utf-16."
    )


def read_output(path: FilePath) -> "pd.DataFrame":
    """Read a CSV file that this package wrote, with its ids exactly as they were given."""
    import pandas as pd

    frame = pd.read_csv(path, dtype=str, keep_default_na=False)
    numbers = {name: float for name in ("score", "probability", "weight") if name in frame}
    return frame.replace(GUARDED, r"\1", regex=True).astype(numbers)


def files_among(sources: Sequence[Any]) -> tuple[Path, ...]:
    return tuple(
        Path(source).resolve() for source in sources if isinstance(source, str | os.PathLike)
    )


def is_spark(data: Any) -> bool:
    return type(data).__module__.startswith("pyspark.sql")


def as_frame(data: Any, expect: Sequence[str] = ()) -> "pd.DataFrame":
    """From a DataFrame, a path, an Arrow-compatible table or a dictionary of columns."""
    import pandas as pd

    if isinstance(data, pd.DataFrame):
        return data
    if is_spark(data):
        raise DataError(
            "This takes no Spark DataFrame. If the table is small, give its toPandas()."
        )
    if isinstance(data, str | os.PathLike):
        return read_table(data, expect=expect)
    if hasattr(data, "__arrow_c_stream__") and not isinstance(data, pd.Series):
        import pyarrow

        return from_arrow(pyarrow.table(data))
    if isinstance(data, dict):
        return pd.DataFrame(data)
    raise DataError(
        f"Give a DataFrame, an Arrow table or a file's path, not {type(data).__name__}."
    )


def from_arrow(table: Any) -> "pd.DataFrame":
    """Without copying text, and without turning whole numbers with blanks into floats."""
    import pandas as pd
    import pyarrow.types as kinds

    def dtype(kind: Any) -> Any:
        keeps = kinds.is_string(kind) or kinds.is_large_string(kind) or kinds.is_integer(kind)
        return pd.ArrowDtype(kind) if keeps else None

    return table.to_pandas(types_mapper=dtype)


def _read_text(
    path: Path, encoding: str, separator: str | None, header_row: int | None, expect: Sequence[str]
) -> "pd.DataFrame":
    import pyarrow as pa
    import pyarrow.csv

    with io.TextIOWrapper(pa.input_stream(path), encoding=encoding, newline="") as file:
        head = file.read(_HEAD_CHARACTERS)
    if "\0" in head:
        raise UnicodeError
    if separator is not None and len(separator) != 1:
        raise DataError(f"A separator is one character, not {separator!r}.")
    heads = {mark: _head_rows(head, mark) for mark in ([separator] if separator else _SEPARATORS)}
    separator = max(heads, key=lambda mark: _regularity(heads[mark][0], expect))
    rows, last_lines = heads[separator]
    header = _find_header(rows, header_row, expect, path)
    body = Counter(len(row) for row in rows[header + 1 :] if any(row))
    width = max(body, key=body.__getitem__, default=len(rows[header]))
    if any(rows[header][width:]):
        width = len(rows[header])
    ragged = []

    def on_ragged(row: Any) -> str:
        if not row.text.strip(f'{separator} \t"'):
            return "skip"
        ragged.append(row)
        return "error"

    places = [str(place) for place in range(width)]

    def read(threads: bool) -> Any:
        return pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(
                use_threads=threads,
                skip_rows=last_lines[header],
                column_names=places,
                encoding=encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
        )

    if not body:
        raise DataError(f"{path} has a header but no rows.")
    try:
        table = read(threads=True)
    except pa.ArrowInvalid:
        if not ragged:
            raise
        # Only a single thread knows the row's number.
        with contextlib.suppress(pa.ArrowInvalid):
            read(threads=False)
        raise DataError(
            f"Row {ragged[-1].number} of {path} has {ragged[-1].actual_columns} values where the "
            f"others have {width}. Quote values that hold {separator!r}, remove notes below the "
            "table, or name the separator with separator= (--separator)."
        ) from None
    _refuse_runaway_quotes(table.columns, separator, header, path)
    return _tidy(table.columns, rows[header], header, path)


def _refuse_runaway_quotes(
    columns: list[Any], separator: str, header_place: int, path: Path
) -> None:
    """A quote that is not closed swallows the rows after it into one value."""
    import pyarrow.compute as pc

    for column in columns:
        spans_lines = pc.match_substring(column, "\n")
        for place in pc.indices_nonzero(spans_lines).to_pylist():
            value = column[place].as_py().strip()
            if value.count(separator) >= max(len(columns) - 1, 1) * max(value.count("\n"), 1) > 1:
                raise DataError(
                    f"A quote in row {header_place + place + 2} of {path} is not closed, so the "
                    "rows after it would be read as one value. Close or remove it."
                )


def _head_rows(head: str, separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, trimmed, and the number of the line on which each ends."""
    reader = csv.reader(io.StringIO(head.lstrip("\ufeff"), newline=""), delimiter=separator)
    rows, last_lines = [], []
    for row in islice(reader, _HEAD_ROWS):
        rows.append([cell.strip() for cell in row])
        last_lines.append(reader.line_num)
    cut_short = len(head) == _HEAD_CHARACTERS and len(rows) > 2
    return rows[: len(rows) - cut_short], last_lines


def _holds_expected(row: list[str], expect: Sequence[str]) -> bool:
    names = {cell.strip('"').casefold() for cell in row}
    return len(row) > 1 and any(name.strip().casefold() in names for name in expect)


def _regularity(rows: list[list[str]], expect: Sequence[str]) -> tuple[bool, int, int]:
    """How well a separator works: expected names appear, and many rows share one large width."""
    widths = Counter(len(row) for row in rows if len(row) > 1 and any(row))
    width = max(widths, key=widths.__getitem__, default=1)
    return any(_holds_expected(row, expect) for row in rows), widths[width], width


def _find_header(
    rows: list[list[str]], given: int | None, expect: Sequence[str], path: Path
) -> int:
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        raise DataError(f"{path} is empty.")
    if given is not None:
        if not 1 <= given <= len(rows) or not filled[given - 1]:
            raise DataError(f"Row {given} of {path} is empty, so it cannot be the header.")
        return given - 1
    typical = sorted(count for count in filled if count)[sum(map(bool, filled)) // 2]
    wide = [i for i, count in enumerate(filled) if count >= min(2, typical) and 2 * count > typical]
    header = next((i for i in wide if _holds_expected(rows[i], expect)), None)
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


def _read_workbook(
    path: Path, sheet: str | None, header_row: int | None, expect: Sequence[str]
) -> "pd.DataFrame":
    import pyarrow as pa
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        }
    except CalamineError as error:
        raise DataError(f"{path} cannot be read as a workbook: {error}") from None
    if sheet is None:
        used = [name for name, own in sheets.items() if own.height] or list(sheets)[:1]
        if len(used) > 1:
            raise DataError(f"{path} has sheets {listing(used)}. Choose with sheet= (--sheet).")
        sheet = used[0]
    if sheet not in sheets:
        raise DataError(f"{path} has no sheet {sheet!r}. {suggestion(sheet, sheets)}")
    rows = [list(map(_cell_text, row)) for row in sheets[sheet].to_python(skip_empty_area=False)]
    header = _find_header(rows[:_HEAD_ROWS], header_row, expect, path)
    columns = [pa.array(column, pa.string()) for column in zip(*rows[header + 1 :], strict=True)]
    if not columns:
        raise DataError(f"{path} has a header but no rows.")
    return _tidy(columns, rows[header], header, path)


def _cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value).strip()


def _tidy(columns: list[Any], header: list[str], header_place: int, path: Path) -> "pd.DataFrame":
    """Trim values, name the columns, and leave out rows and unnamed columns that are empty."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    kept: dict[str, Any] = {}
    filled = np.zeros(len(columns[0]), dtype=bool)
    for place, column in enumerate(columns):
        trimmed = pc.utf8_trim_whitespace(column)
        present = pc.not_equal(trimmed, "")
        name = header[place] if place < len(header) else ""
        if name in kept:
            raise DataError(
                f"The column name {name!r} is repeated in row {header_place + 1} of {path}."
            )
        if name or pc.any(present).as_py():
            kept[name or f"Unnamed: {place}"] = pc.if_else(present, trimmed, None)
            filled |= np.asarray(present)
    table = pa.table(kept)
    frame = from_arrow(table if filled.all() else table.filter(filled))
    return frame.set_axis(np.flatnonzero(filled) + header_place + 2)
