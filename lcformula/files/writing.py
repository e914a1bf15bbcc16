"""Write files whole or not at all, and keep text from becoming a spreadsheet formula."""

import codecs
import io
import os
import re
import secrets
import shutil
import signal
import stat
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
from lcformula.files.columns import Text, as_arrow, as_text
from lcformula.files.ownership import refuse_overwriting

# In an output, these columns hold numbers that the package computed. All others may hold ids.
NUMERIC_COLUMNS = ("score", "probability", "weight")

# A spreadsheet may run a cell that starts in one of these ways, so it is guarded by an apostrophe.
# A cell that already starts with apostrophes gets one more, so that the guard can be undone.
_FORMULA_START = r"('*\s*[=+\-@]|'*[\t\r])"
_NEEDS_GUARD = f"^{_FORMULA_START}"
_HAS_GUARD = f"^'{_FORMULA_START}"
# A negative number starts like a formula, but is harmless.
_NEGATIVE_NUMBER = r"^-[0-9][0-9,]*(\.[0-9]+)?(e[+-]?[0-9]+)?$"

_PERMISSION_BITS = stat.S_IRWXU | stat.S_IRWXG | stat.S_IRWXO
# The umask narrows this, as it does for any new file.
_NEW_FILE_MODE = 0o666
# By convention, a process that a signal ends exits with this number plus the signal's.
_SIGNAL_EXIT_BASE = 128


def guard_cell(text: str) -> str:
    """The text, with an apostrophe in front if a spreadsheet would run it as a formula."""
    if re.match(_NEEDS_GUARD, text) and not re.match(_NEGATIVE_NUMBER, text):
        return f"'{text}"
    return text


def _guard_column(text: Text) -> Text:
    """Apply :func:`guard_cell` to a whole Arrow array."""
    needs_guard = pc.and_not(
        pc.match_substring_regex(text, _NEEDS_GUARD),
        pc.match_substring_regex(text, _NEGATIVE_NUMBER),
    )
    return pc.if_else(needs_guard, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def without_guards(frame: pd.DataFrame) -> pd.DataFrame:
    """Undo :func:`guard_cell` in a table of text."""
    return frame.astype(object).replace(_HAS_GUARD, r"\1", regex=True)


def as_csv(frame: pd.DataFrame, byte_order_mark: bool = False) -> bytes:
    """A DataFrame as UTF-8 CSV, without its index, and with its text guarded.

    Excel needs the ``byte_order_mark`` to recognise UTF-8.
    """
    columns = []
    for name, series in frame.items():
        column = as_arrow(series)
        is_computed = pa.types.is_floating(column.type) and name in NUMERIC_COLUMNS
        if not (is_computed or pa.types.is_integer(column.type)):
            column = _guard_column(as_text(column, str(name)))
        columns.append(column)
    header = [guard_cell(str(name)) for name in frame.columns]
    file = io.BytesIO()
    if byte_order_mark:
        file.write(codecs.BOM_UTF8)
    pyarrow.csv.write_csv(pa.table(columns, header), file)
    return file.getvalue()


def write_text(path: FilePath | None, text: str, inputs: Iterable[FilePath] = ()) -> str:
    """Return the text, after writing it by :func:`write_files` if there is a path."""
    if path is not None:
        write_files({path: text.encode()}, inputs)
    return text


def write_files(contents: Mapping[FilePath, bytes | None], inputs: Iterable[FilePath] = ()) -> None:
    """Put all of these files in place, or leave all as they were.

    A content of None removes the file. None of the ``inputs`` is ever replaced, and nor is a file
    that someone has edited.
    """
    refuse_overwriting(contents, inputs)
    targets = {Path(path).resolve(): content for path, content in contents.items()}
    for target in targets:
        if not target.parent.is_dir():
            raise DataError(f"There is no folder {target.parent} to write {target.name} in.")
    # Drafts and backups lie beside their targets, because a rename is atomic only within a disk.
    token = secrets.token_hex(4)
    drafts = {target: target.with_name(f".{target.name}.{token}.part") for target in targets}
    backups = {target: target.with_name(f".{target.name}.{token}.old") for target in targets}
    with _defer_termination():
        started: list[Path] = []
        try:
            for target, content in targets.items():
                drafts[target].touch(_file_mode(target))
                drafts[target].write_bytes(content or b"")
                if target.exists():
                    _back_up(target, backups[target])
            for target, content in targets.items():
                started.append(target)
                drafts[target].replace(target)
                if content is None:
                    target.unlink()
        except BaseException:
            for target in started:
                if not drafts[target].exists():
                    # The backup leaves the list first, so that it survives if this fails too.
                    _restore(target, backups.pop(target))
            raise
        finally:
            for path in (*drafts.values(), *backups.values()):
                path.unlink(missing_ok=True)


def _file_mode(target: Path) -> int:
    """The permissions of a draft. If it replaces a file that was private, it is private too."""
    if target.exists():
        return (target.stat().st_mode & _PERMISSION_BITS) | stat.S_IWUSR
    return _NEW_FILE_MODE


def _restore(target: Path, backup: Path) -> None:
    """Undo the writing of a file. It has no backup if it did not exist before."""
    if backup.exists():
        backup.replace(target)
    else:
        target.unlink(missing_ok=True)


def _back_up(file: Path, backup: Path) -> None:
    try:
        os.link(file, backup)
    except OSError:
        # Memory sticks and some network drives have no hard links.
        shutil.copy2(file, backup)


@contextmanager
def _defer_termination() -> Iterator[None]:
    """Let the block clean up before a signal ends the process.

    Within the block, SIGTERM and SIGHUP raise SystemExit. After it, the signal is sent again and
    takes its usual course. A signal for which the program has its own handler is left alone.
    """
    signals = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    if threading.current_thread() is not threading.main_thread():
        # Python lets only the main thread set handlers.
        signals = []
    signals = [number for number in signals if signal.getsignal(number) == signal.SIG_DFL]
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        # A second signal must not interrupt the cleaning up.
        if len(received) == 1:
            raise SystemExit(_SIGNAL_EXIT_BASE + number)

    for number in signals:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in signals:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
