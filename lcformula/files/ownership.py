"""Tell this package's untouched output from files that hold a person's work.

A saved model holds its own checksum. A report ends with seals: HTML comments that hold the
checksums of the files saved beside it, and last its own.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from lcformula._typing import FilePath
from lcformula.exceptions import DataError

# The report's name in a folder of results, and the value of a saved model's "format" key.
REPORT_NAME = "report.html"
MODEL_FORMAT = "lcformula-model"

_SEAL = re.compile(rb"<!-- sha256 (\w{64}) (.+) -->")
# A report's seal of itself has this in place of a file's name.
_THIS_PAGE = b"(this page)"
# A report that has no seals is recognised by this part of its head.
_REPORT_HEAD = (
    b'</title>\n<link rel="icon" href="data:,">\n<style>\n  body { font: 15px/1.5 system-ui'
)
_CELL = rb'(?:"(?:[^"]|"")*+"|[-+.\w]+)'
_NUMBER = rb"[-+.\de]+"
# These are the columns of the tables of pairs and of clusters that a linkage saves.
_OUTPUT_HEADERS = (
    b"left_id right_id score probability",
    b"left_file left_id right_file right_id score probability",
    b"id cluster",
    b"id cluster probability",
    b"file id cluster",
    b"file id cluster probability",
)


def _table_pattern(header: bytes) -> bytes:
    """A regular expression for a whole CSV file with these columns, as ``as_csv`` writes it."""
    names = header.split()
    first_line = b",".join(b'"%b"' % name for name in names)
    row = b",".join(_NUMBER if name in (b"score", b"probability") else _CELL for name in names)
    return rb"%b\n(?:%b\n)*+" % (first_line, row)


_OUTPUT_TABLE = re.compile(b"|".join(map(_table_pattern, _OUTPUT_HEADERS)))


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def json_checksum(content: Mapping[str, Any]) -> str:
    """The SHA-256 of a JSON object, whatever the order of its keys."""
    return _checksum(json.dumps(content, sort_keys=True).encode()).decode()


def with_seals(page: bytes, companions: Mapping[str, bytes]) -> bytes:
    """An HTML page with seals appended, for the ``companions`` saved beside it and for itself.

    ``companions`` gives each file's content by its name. The page's seal of itself comes last,
    so that it covers the others, and replaces any that the page had.
    """
    if page.endswith(_THIS_PAGE + b" -->\n"):
        page = page[: page.rindex(b"<!-- sha256 ")]
    for name, content in companions.items():
        page += _seal(name.encode(), content)
    return page + _seal(_THIS_PAGE, page)


def _seal(name: bytes, content: bytes) -> bytes:
    return b"<!-- sha256 %b %b -->\n" % (_checksum(content), name)


def refuse_overwriting(outputs: Iterable[FilePath | None], inputs: Iterable[FilePath] = ()) -> None:
    """Refuse outputs that would replace anything but an empty file or an unchanged output."""
    input_paths = [Path(path) for path in inputs if Path(path).exists()]
    for output in (Path(path) for path in outputs if path is not None):
        if not output.exists():
            continue
        if any(output.samefile(path) for path in input_paths):
            raise DataError(
                f"{output} is an input, and will not be overwritten. Choose another name."
            )
        if not output.is_file():
            raise DataError(f"{output} is not a regular file, and will not be replaced.")
        if not _is_replaceable(output):
            raise DataError(
                f"{output} is an input or has been edited, so it may hold decisions and will not "
                "be overwritten. Move it, or write elsewhere."
            )


def _is_replaceable(path: Path) -> bool:
    content = path.read_bytes()
    if not content:
        return True
    if content.startswith(b"<!DOCTYPE html>"):
        return _is_untouched_report(content)
    if content.startswith(b"{"):
        return _is_untouched_model(content)
    return _is_untouched_table(content, path)


def _is_untouched_report(content: bytes) -> bool:
    if _SEAL.search(content):
        return with_seals(content, {}) == content
    return _REPORT_HEAD in content and content.rstrip().endswith(b"</html>")


def _is_untouched_model(content: bytes) -> bool:
    try:
        model = json.loads(content)
    except ValueError:
        return False
    # The checksum covers everything but these three keys.
    file_format, checksum, _ = (model.pop(key, None) for key in ("format", "sha256", "version"))
    return file_format == MODEL_FORMAT and checksum == json_checksum(model)


def _is_untouched_table(content: bytes, path: Path) -> bool:
    report = path.with_name(REPORT_NAME)
    seals = _SEAL.findall(report.read_bytes()) if report.is_file() else []
    for checksum, name in seals:
        if name == path.name.encode():
            return checksum == _checksum(content)
    # A table that no report vouches for is recognised by the exact form in which it was written.
    return _OUTPUT_TABLE.fullmatch(content) is not None
