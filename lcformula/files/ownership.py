"""Tell this package's untouched output from files that hold a person's work.

A model has a checksum. A report ends with its own, and with those of the files saved beside it.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from lcformula._typing import FilePath
from lcformula.exceptions import DataError

REPORT = "report.html"
MODEL_FORMAT = "lcformula-model"

_SEAL = re.compile(rb"<!-- sha256 (\w{64}) (.+) -->")
_PAGE = b"(this page)"
# A report that has no checksums is known by this part of its head.
_PLAIN_HEAD = (
    b'</title>\n<link rel="icon" href="data:,">\n<style>\n  body { font: 15px/1.5 system-ui'
)
_CELL = rb'(?:"(?:[^"]|"")*+"|[-+.\w]+)'
_NUMBER = rb"[-+.\de]+"
_HEADERS = (
    b"left_id right_id score probability",
    b"left_file left_id right_file right_id score probability",
    b"id cluster",
    b"id cluster probability",
    b"file id cluster",
    b"file id cluster probability",
)
_TABLES = re.compile(
    b"|".join(
        b",".join(b'"%b"' % name for name in names)
        + rb"\n(?:%b\n)*+"
        % b",".join(_NUMBER if name in (b"score", b"probability") else _CELL for name in names)
        for names in map(bytes.split, _HEADERS)
    )
)


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def json_checksum(content: Mapping[str, Any]) -> str:
    return _checksum(json.dumps(content, sort_keys=True).encode()).decode()


def sealed(page: bytes, beside: Mapping[str, bytes]) -> bytes:
    """The page, with the checksums of the files beside it and then its own, last."""
    page = _without_own_seal(page)
    for name, content in beside.items():
        page += b"<!-- sha256 %b %b -->\n" % (_checksum(content), name.encode())
    return page + b"<!-- sha256 %b %b -->\n" % (_checksum(page), _PAGE)


def _without_own_seal(page: bytes) -> bytes:
    return page[: page.rindex(b"<!-- sha256 ")] if page.endswith(_PAGE + b" -->\n") else page


def _is_untouched(path: Path) -> bool:
    content = path.read_bytes()
    if content.startswith(b"<!DOCTYPE html>"):
        if _SEAL.search(content):
            return sealed(content, {}) == content
        return _PLAIN_HEAD in content and content.rstrip().endswith(b"</html>")
    if content.startswith(b"{"):
        try:
            model = json.loads(content)
        except ValueError:
            return False
        stated = [model.pop(key, None) for key in ("format", "sha256", "version")]
        return stated[:2] == [MODEL_FORMAT, json_checksum(model)]
    report = path.with_name(REPORT)
    listed = _SEAL.findall(report.read_bytes()) if report.is_file() else []
    for checksum, name in listed:
        if name == path.name.encode():
            return not content or checksum == _checksum(content)
    # Without its report, a table is known by the exact form in which it was written.
    return not content or _TABLES.fullmatch(content) is not None


def refuse_overwriting(outputs: Iterable[FilePath | None], inputs: Iterable[FilePath] = ()) -> None:
    """An output may replace only an empty file, or an earlier output that nobody has changed."""
    sources = [Path(path) for path in inputs if Path(path).exists()]
    for output in (Path(path) for path in outputs if path is not None and Path(path).exists()):
        if any(output.samefile(source) for source in sources):
            raise DataError(
                f"{output} is an input, and will not be overwritten. Choose another name."
            )
        if not output.is_file():
            raise DataError(f"{output} is not a regular file, and will not be replaced.")
        if not _is_untouched(output):
            raise DataError(
                f"{output} is an input or has been edited, so it may hold decisions and will not "
                "be overwritten. Move it, or write elsewhere."
            )
