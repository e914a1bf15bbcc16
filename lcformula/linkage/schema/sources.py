"""The files of a linkage, and which of their records are paired."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lcformula._typing import Array
from lcformula.exceptions import DataError, column_advice
from lcformula.formula.expansion import find_column

# A column's header, or its header in each file. In compare=, each may be several.
Name = str | tuple[Any, ...]
# For each file, the headers that a comparison reads.
Sides = tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Source:
    """A file: what messages call it, its headers, and the one that holds its ids.

    ``blanks`` has the values that the user lists as placeholders, by header, or under "" for all.
    """

    title: str
    headers: tuple[str, ...]
    id: str = ""
    blanks: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class Pairing:
    """Which pairs are formed: those within one file, or those ``between`` two."""

    between: bool

    def count(self, sizes: Sequence[int]) -> int:
        """The number of pairs, given each file's number of records."""
        return sizes[0] * sizes[1] if self.between else sizes[0] * (sizes[0] - 1) // 2

    def sides(self, sources: Array) -> Array | None:
        """Whether each record is on the right of its pairs, or None if it can be on either side."""
        return sources > 0 if self.between else None


def read_sources(headers: Sequence[Sequence[str]], id: Name) -> tuple[Source, ...]:
    titles = ["the file"] if len(headers) == 1 else ["the left file", "the right file"]
    for title, names in zip(titles, headers, strict=True):
        for name in {name for name in names if names.count(name) > 1}:
            raise DataError(f"The column name {name!r} is repeated in {title}.")
    sources = list(map(Source, titles, map(tuple, headers)))
    return tuple(
        Source(source.title, source.headers, id_header)
        for source, id_header in zip(sources, locate(id, sources), strict=True)
    )


def locate(name: Name, sources: Sequence[Source]) -> tuple[str, ...]:
    """A column's header in each file, from one name or from a name for each."""
    names = [name] * len(sources) if isinstance(name, str) else name
    if not isinstance(names, list | tuple) or len(names) != len(sources):
        raise DataError(f"{name!r} should be a column's name or, for two files, a pair of names.")
    return tuple(
        _header(wanted, source, len(sources)) for wanted, source in zip(names, sources, strict=True)
    )


def _header(wanted: str, source: Source, files: int) -> str:
    header = find_column(wanted, source.headers)
    if header is None:
        pair = " Columns named differently are given as a pair." if files == 2 else ""
        advice = column_advice(wanted, source.headers)
        raise DataError(f"There is no column {wanted!r} in {source.title}. {advice}{pair}")
    return header


def locate_several(name: Name, sources: Sequence[Source], may_be_both: bool = False) -> Sides:
    """As :func:`locate`, but a file may give several columns, as a tuple or joined by plus signs.

    With ``may_be_both``, two names that both files have are two columns of each.
    """
    if not isinstance(name, str | tuple | list):
        raise DataError(f"{name!r} should be a column's name or, for two files, a pair of names.")
    is_pair = not isinstance(name, str) and len(name) == len(sources)
    if is_pair and may_be_both and all(isinstance(part, str) for part in name):
        is_pair = not all(find_column(part, s.headers) for part in name for s in sources)

    def several(side: Any, source: Source) -> tuple[str, ...]:
        if isinstance(side, str):
            side = [side] if find_column(side, source.headers) else side.split("+")
        return tuple(_header(wanted, source, len(sources)) for wanted in side)

    return tuple(map(several, name if is_pair else [name] * len(sources), sources))
