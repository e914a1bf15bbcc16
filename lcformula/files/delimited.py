"""Delimited text. Python's parser reads the first rows and checks quotes, and Arrow's reads all."""

import contextlib
import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lcformula.exceptions import DataError
from lcformula.files.columns import arrow_reader
from lcformula.files.headers import HEAD_ROWS, find_header, holds_expected, tidy

_SEPARATORS = (",", ";", "\t", "|")
_HEAD_BYTES = 1 << 18


def read_delimited(
    content: bytes,
    path: Path,
    encoding: str,
    separator: str | None,
    header_row: int | None,
    expect: Sequence[str],
) -> pd.DataFrame:
    if separator is not None and len(separator) != 1:
        raise DataError(f"A separator is one character, not {separator!r}.")
    content = _as_utf8(content, encoding, path)
    head = content[:_HEAD_BYTES].decode(errors="ignore")
    marks, is_whole = [separator] if separator else _SEPARATORS, len(content) <= _HEAD_BYTES
    with _long_values():
        heads = {mark: _head_rows(head, mark, is_whole) for mark in marks}
    separator = max(heads, key=lambda mark: _regularity(heads[mark][0], expect))
    rows, last_lines = heads[separator]
    try:
        header = find_header(rows, header_row, expect, path)
        columns = _read_body(content, separator, rows, header, last_lines[header], path)
    except DataError:
        _refuse_open_quotes(content, separator, path)
        raise
    # An open quote runs over a line's end or to the file's end, so most files need no check.
    if b'"' in content and (
        last_lines[header] > header + 1
        or not content.endswith((b"\n", b"\r"))
        or any(pc.any(pc.match_substring_regex(column, "[\r\n]")).as_py() for column in columns)
    ):
        _refuse_open_quotes(content, separator, path)
    return tidy(columns, rows[header], header, path)


def _as_utf8(content: bytes, encoding: str, path: Path) -> bytes:
    try:
        content = content.decode(encoding).removeprefix("\ufeff").encode()
        if b"\0" not in content[:_HEAD_BYTES]:
            return content
    except LookupError:
        raise DataError(f"There is no encoding {encoding!r}.") from None
    except UnicodeError:
        pass
    raise DataError(
        f"{path} is not {encoding} text. Save it as CSV UTF-8, or name its encoding with "
        "encoding= (--encoding), such as cp1252 or utf-16."
    )


@contextlib.contextmanager
def _long_values() -> Iterator[None]:
    """Lift Python's limit on the length of a value, which holds for the whole process."""
    before = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _head_rows(head: str, separator: str, is_whole: bool) -> tuple[list[list[str]], list[int]]:
    """The first rows, trimmed, and the number of the line on which each ends."""
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=separator)
    rows, last_lines = [], []
    for row in islice(reader, HEAD_ROWS):
        rows.append([cell.strip() for cell in row])
        last_lines.append(reader.line_num)
    is_cut_short = not is_whole and len(rows) > 2
    return rows[: len(rows) - is_cut_short], last_lines


def _regularity(rows: list[list[str]], expect: Sequence[str]) -> tuple[bool, int, int]:
    """How well a separator works: expected names appear, and many rows share one large width."""
    widths = Counter(len(row) for row in rows if len(row) > 1 and any(row))
    width = max(widths, key=widths.__getitem__, default=1)
    return any(holds_expected(row, expect) for row in rows), widths[width], width


def _read_body(
    content: bytes, separator: str, rows: list[list[str]], header: int, lines: int, path: Path
) -> list[Any]:
    """The columns below the header, which is the row ``header`` and ends after ``lines``."""
    widths = Counter(len(row) for row in rows[header + 1 :] if any(row))
    if not widths:
        raise DataError(f"{path} has a header but no rows.")
    width = max(widths, key=widths.__getitem__)
    if any(rows[header][width:]):
        width = len(rows[header])
    places, ragged = [str(place) for place in range(width)], []

    def on_ragged(row: Any) -> str:
        if not row.text.strip(f'{separator} \t"') and not row.text.count('"') % 2:
            return "skip"
        ragged.append(row)
        return "error"

    # The handler is Python's, so it is used only where the threads fail, by a single one.
    for handler in (None, on_ragged):
        with contextlib.suppress(pa.ArrowInvalid):
            return pyarrow.csv.read_csv(
                arrow_reader(content),
                pyarrow.csv.ReadOptions(
                    use_threads=handler is None, skip_rows=lines, column_names=places
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=handler,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.large_string())),
            ).columns
    if not ragged:
        raise DataError(f"{path} cannot be read: a row is longer than a megabyte.")
    raise DataError(
        f"Row {ragged[-1].number} of {path} has {ragged[-1].actual_columns} values where the "
        f"others have {width}. Quote values that hold {separator!r}, remove notes below the "
        "table, or name the separator with separator= (--separator)."
    )


def _refuse_open_quotes(content: bytes, separator: str, path: Path) -> None:
    """A row that runs over several lines must pass the strict parser."""
    # With a further line, a quote that is open on the last line runs over too.
    lines = [line.decode() for line in content.splitlines(keepends=True)] + ["\n"]
    reader, start = csv.reader(lines, delimiter=separator), 0
    with _long_values():
        for number, _ in enumerate(reader, 1):
            if reader.line_num > start + 1:
                try:
                    next(
                        csv.reader(lines[start : reader.line_num], delimiter=separator, strict=True)
                    )
                except csv.Error:
                    raise DataError(
                        f"A quote in row {number} of {path} is not closed, so the rows after it "
                        "would be read as one value. Close or remove it."
                    ) from None
            start = reader.line_num
