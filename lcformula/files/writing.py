"""Write files whole or not at all, and keep text from becoming a spreadsheet formula."""

import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lcformula._typing import FilePath
from lcformula.exceptions import DataError

# A cell that already starts with apostrophes gets one more, so that the guard can be undone.
_RISKY = r"^('*\s*[=+\-@]|'*[\t\r])"
GUARDED = "^'" + _RISKY[1:]
_NUMBER = r"^-[0-9][0-9,]*(\.[0-9]+)?(e[+-]?[0-9]+)?$"


def guard_cell(text: str) -> str:
    """Text that a spreadsheet would run as a formula, behind an apostrophe."""
    return f"'{text}" if re.match(_RISKY, text) and not re.match(_NUMBER, text) else text


def refuse_overwriting(outputs: Iterable[FilePath | None], inputs: Iterable[FilePath]) -> None:
    sources = [Path(path) for path in inputs if Path(path).exists()]
    for output in (Path(path) for path in outputs if path is not None):
        if output.exists() and any(output.samefile(source) for source in sources):
            raise DataError(
                f"{output} is an input, and will not be overwritten. Choose another name."
            )


@contextmanager
def replacing(*paths: FilePath) -> Iterator[list[Path]]:
    """Scratch files that take the place of ``paths`` once every one of them is written."""
    targets = [Path(path).resolve() for path in paths]
    for target in targets:
        if not target.parent.is_dir():
            raise DataError(f"There is no folder {target.parent} to write {target.name} in.")
        if target.exists() and not target.is_file():
            raise DataError(f"{target} is not a regular file, and will not be replaced.")
    scratch = [t.with_name(f".{t.name}.{secrets.token_hex(4)}.part") for t in targets]
    try:
        for path, target in zip(scratch, targets, strict=True):
            # A file that was private stays private.
            path.touch(mode=target.stat().st_mode & 0o777 if target.exists() else 0o666)
        yield scratch
        for path, target in zip(scratch, targets, strict=True):
            path.replace(target)
    finally:
        for path in scratch:
            path.unlink(missing_ok=True)


def write_text(path: FilePath, text: str) -> None:
    with replacing(path) as (scratch,):
        scratch.write_text(text, encoding="utf-8")


def write_csv(frame: Any, path: FilePath, byte_order_mark: bool = False) -> None:
    """A DataFrame without its index, every text cell guarded as by :func:`guard_cell`."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    columns = []
    for column in pa.Table.from_pandas(frame, preserve_index=False).columns:
        if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
            text = column.cast(pa.string())
            risky = pc.and_not(*(pc.match_substring_regex(text, p) for p in (_RISKY, _NUMBER)))
            column = pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)
        columns.append(column)
    table = pa.table(columns, names=[guard_cell(str(name)) for name in frame.columns])
    with replacing(path) as (scratch,), scratch.open("wb") as file:
        file.write("\ufeff".encode() if byte_order_mark else b"")
        pyarrow.csv.write_csv(table, file)
