"""Read delimited text.

Python's parser reads the first rows, to find the separator and the header, and checks the quotes.
Arrow's parser, which is much faster, reads the whole table.
"""

import contextlib
import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lcformula.exceptions import DataError
from lcformula.files.columns import arrow_reader
from lcformula.files.headers import HEAD_ROWS, find_header, has_expected_name, tidy_table

_SEPARATORS = (",", ";", "\t", "|")
# The first rows are taken from this many bytes. That holds HEAD_ROWS rows of over 1,000 characters,
# and is still quick to parse once for each separator.
_HEAD_BYTES = 1 << 18
# This is the largest limit that Python's csv module takes on every platform.
_MAX_VALUE_LENGTH = 2**31 - 1


class _Head(NamedTuple):
    """A file's first rows, trimmed, and the number of the line on which each of them ends."""

    rows: list[list[str]]
    end_lines: list[int]


def read_delimited(
    content: bytes,
    path: Path,
    encoding: str,
    separator: str | None,
    header_row: int | None,
    expect: Sequence[str],
) -> pd.DataFrame:
    """A text file's content as a table of text. The options are those of ``read_table``."""
    if separator is not None and len(separator) != 1:
        raise DataError(f"A separator is one character, not {separator!r}.")
    content = _as_utf8(content, encoding, path)
    candidates = [separator] if separator else _SEPARATORS
    heads = {candidate: _read_head(content, candidate) for candidate in candidates}
    separator = max(heads, key=lambda candidate: _regularity(heads[candidate].rows, expect))
    head = heads[separator]
    try:
        header_index = find_header(head.rows, header_row, expect, path)
        width = _table_width(head.rows, header_index, path)
        columns = _read_body(content, separator, width, head.end_lines[header_index], path)
    except DataError:
        # An open quote can cause any of these errors, and is then the fault to report.
        _refuse_open_quotes(content, separator, path)
        raise
    # An open quote runs past the end of a line or to the end of the file. Most files show neither
    # sign, and are spared the slow check.
    if b'"' in content and (
        head.end_lines[header_index] > header_index + 1
        or not content.endswith((b"\n", b"\r"))
        or any(map(_has_line_break, columns))
    ):
        _refuse_open_quotes(content, separator, path)
    return tidy_table(columns, head.rows[header_index], header_index, path)


def _as_utf8(content: bytes, encoding: str, path: Path) -> bytes:
    """The content in UTF-8, without a byte-order mark."""
    try:
        content = content.decode(encoding).removeprefix("\ufeff").encode()
        # UTF-16 can pass for UTF-8, but is then full of zero bytes.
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
def _allow_long_values() -> Iterator[None]:
    """Lift the csv module's limit on a value's length. It is global, so it is restored after."""
    previous_limit = csv.field_size_limit(_MAX_VALUE_LENGTH)
    try:
        yield
    finally:
        csv.field_size_limit(previous_limit)


def _read_head(content: bytes, separator: str) -> _Head:
    text = content[:_HEAD_BYTES].decode(errors="ignore")
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    rows, end_lines = [], []
    with _allow_long_values():
        for row in islice(reader, HEAD_ROWS):
            rows.append([cell.strip() for cell in row])
            end_lines.append(reader.line_num)
    # The last row may have been cut in two. It is dropped if a header and one row remain.
    if len(content) > _HEAD_BYTES and len(rows) > 2:
        rows.pop()
    return _Head(rows, end_lines)


def _regularity(rows: list[list[str]], expect: Sequence[str]) -> tuple[bool, int, int]:
    """A key by which the best separator sorts last.

    It says whether an expected name appears, how many rows have the commonest width, and what
    that width is.
    """
    widths = Counter(len(row) for row in rows if len(row) > 1 and any(row))
    width = max(widths, key=widths.__getitem__, default=1)
    return any(has_expected_name(row, expect) for row in rows), widths[width], width


def _table_width(rows: list[list[str]], header_index: int, path: Path) -> int:
    """The commonest width of the rows below the header, unless the header names more columns."""
    widths = Counter(len(row) for row in rows[header_index + 1 :] if any(row))
    if not widths:
        raise DataError(f"{path} has a header but no rows.")
    width = max(widths, key=widths.__getitem__)
    header = rows[header_index]
    return len(header) if any(header[width:]) else width


def _read_body(
    content: bytes, separator: str, width: int, skipped_lines: int, path: Path
) -> list[Any]:
    """The ``width`` columns below the header, as Arrow text."""
    names = [str(position) for position in range(width)]
    ragged_rows = []

    def skip_if_empty(row: Any) -> str:
        is_empty = not row.text.strip(f'{separator} \t"')
        if is_empty and row.text.count('"') % 2 == 0:
            return "skip"
        ragged_rows.append(row)
        return "error"

    # Rows of another width need a handler in Python, which is not run on Arrow's threads. So the
    # file is first read on threads with no handler, and only if that fails on one thread with it.
    for handler in (None, skip_if_empty):
        with contextlib.suppress(pa.ArrowInvalid):
            return pyarrow.csv.read_csv(
                arrow_reader(content),
                pyarrow.csv.ReadOptions(
                    use_threads=handler is None, skip_rows=skipped_lines, column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=handler,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
            ).columns
    if not ragged_rows:
        raise DataError(f"{path} cannot be read: a row is longer than a megabyte.")
    row = ragged_rows[-1]
    raise DataError(
        f"Row {row.number} of {path} has {row.actual_columns} values where the "
        f"others have {width}. Quote values that hold {separator!r}, remove notes below the "
        "table, or name the separator with separator= (--separator)."
    )


def _has_line_break(column: Any) -> bool:
    return pc.any(pc.match_substring_regex(column, "[\r\n]")).as_py()


def _refuse_open_quotes(content: bytes, separator: str, path: Path) -> None:
    """Refuse a row that runs over several lines, unless its quotes pass the strict parser."""
    # The extra line makes a quote that is open on the last line run over two lines as well.
    lines = [line.decode() for line in content.splitlines(keepends=True)] + ["\n"]
    reader = csv.reader(lines, delimiter=separator)
    start = 0
    with _allow_long_values():
        for row_number, _ in enumerate(reader, 1):
            end = reader.line_num
            if end > start + 1 and not _is_well_quoted(lines[start:end], separator):
                raise DataError(
                    f"A quote in row {row_number} of {path} is not closed, so the rows after it "
                    "would be read as one value. Close or remove it."
                ) from None
            start = end


def _is_well_quoted(row_lines: list[str], separator: str) -> bool:
    try:
        next(csv.reader(row_lines, delimiter=separator, strict=True))
    except csv.Error:
        return False
    return True
