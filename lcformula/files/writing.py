"""Write files whole or not at all, and keep text from becoming a spreadsheet formula."""

import io
import os
import re
import secrets
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lcformula._typing import FilePath
from lcformula.exceptions import DataError
from lcformula.files.columns import as_arrow, as_text
from lcformula.files.ownership import refuse_overwriting

# A cell that already starts with apostrophes gets one more, so that the guard can be undone.
_RISKY = r"^('*\s*[=+\-@]|'*[\t\r])"
_GUARDED = "^'" + _RISKY[1:]
_NUMBER = r"^-[0-9][0-9,]*(\.[0-9]+)?(e[+-]?[0-9]+)?$"


def guard_cell(text: str) -> str:
    """Text that a spreadsheet would run as a formula, behind an apostrophe."""
    return f"'{text}" if re.match(_RISKY, text) and not re.match(_NUMBER, text) else text


def without_guards(frame: pd.DataFrame) -> pd.DataFrame:
    """Undo :func:`guard_cell` in a table of text."""
    return frame.astype(object).replace(_GUARDED, r"\1", regex=True)


def as_csv(frame: pd.DataFrame, byte_order_mark: bool = False) -> bytes:
    """A DataFrame without its index, every text cell guarded as by :func:`guard_cell`."""
    columns = []
    for name, given in frame.items():
        column = as_arrow(given)
        is_measure = pa.types.is_floating(column.type) and name in (
            "score",
            "probability",
            "weight",
        )
        if not (is_measure or pa.types.is_integer(column.type)):
            column = as_text(column, str(name))
            risky = pc.and_not(*(pc.match_substring_regex(column, p) for p in (_RISKY, _NUMBER)))
            column = pc.if_else(risky, pc.utf8_replace_slice(column, 0, 0, "'"), column)
        columns.append(column)
    file = io.BytesIO()
    file.write("\ufeff".encode() if byte_order_mark else b"")
    pyarrow.csv.write_csv(pa.table(columns, [guard_cell(str(n)) for n in frame.columns]), file)
    return file.getvalue()


def write_text(path: FilePath | None, text: str, inputs: Iterable[FilePath] = ()) -> str:
    """The text, which is also written if there is a path."""
    if path is not None:
        write_files({path: text.encode()}, inputs)
    return text


def write_files(contents: Mapping[FilePath, bytes | None], inputs: Iterable[FilePath] = ()) -> None:
    """Put all of these files in place, or leave all as they were. None removes a file."""
    refuse_overwriting(contents, inputs)
    targets = {Path(path).resolve(): content for path, content in contents.items()}
    for target in targets:
        if not target.parent.is_dir():
            raise DataError(f"There is no folder {target.parent} to write {target.name} in.")
    token = secrets.token_hex(4)
    new, old = (
        {t: t.with_name(f".{t.name}.{token}.{end}") for t in targets} for end in ("part", "old")
    )
    with _tidying_before_termination():
        begun: list[Path] = []
        try:
            for target, content in targets.items():
                # A file that was private stays private.
                new[target].touch(
                    target.stat().st_mode & 0o777 | 0o200 if target.exists() else 0o666
                )
                new[target].write_bytes(content or b"")
                if target.exists():
                    _keep(target, old[target])
            for target, content in targets.items():
                begun.append(target)
                new[target].replace(target)
                if content is None:
                    target.unlink()
        except BaseException:
            for target in (target for target in begun if not new[target].exists()):
                if old[target].exists():
                    old.pop(target).replace(target)
                else:
                    target.unlink(missing_ok=True)
            raise
        finally:
            for path in (*new.values(), *old.values()):
                path.unlink(missing_ok=True)


def _keep(file: Path, spare: Path) -> None:
    try:
        os.link(file, spare)
    except OSError:
        # Memory sticks and some network drives have no links.
        shutil.copy2(file, spare)


@contextmanager
def _tidying_before_termination() -> Iterator[None]:
    """Turn a signal that would end the process at once into an exception, and obey it after."""
    endings = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    is_main = threading.current_thread() is threading.main_thread()
    caught = [end for end in endings if is_main and signal.getsignal(end) == signal.SIG_DFL]
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:
            raise SystemExit(128 + number)

    for ending in caught:
        signal.signal(ending, stop)
    try:
        yield
    finally:
        for ending in caught:
            signal.signal(ending, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
