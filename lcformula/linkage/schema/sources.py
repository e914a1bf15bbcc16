"""The files of a linkage, and which of their records are paired."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from lcformula import limits
from lcformula.exceptions import DataError, check_choice, column_advice
from lcformula.formula.expansion import find_column

# A column's header, or its header in each file. In compare=, each may be several.
Name = str | tuple[Any, ...]
# For each file, the headers that a comparison reads.
Sides = tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Source:
    """A file: what messages call it, its headers, and the one that holds its ids.

    Attributes
    ----------
    blanks : dict
        The values that the user lists as placeholders, by header, or under "" for all.
    name : str
        What the user calls it. Only the files of ``resolve`` have names.
    has_own_pairs : bool
        Whether its records are compared with each other.
    """

    title: str
    headers: tuple[str, ...] = ()
    id: str = ""
    blanks: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    name: str = ""
    has_own_pairs: bool = True


def unnamed_sources(files: int) -> list[Source]:
    """Those of ``dedupe``, or of ``link``."""
    if files == 1:
        return [Source("the file")]
    return [Source(f"the {side} file", has_own_pairs=False) for side in ("left", "right")]


def named_sources(names: Sequence[Any], unique: Any) -> list[Source]:
    """Those of ``resolve``, of which some are declared free of duplicates."""
    limits.enforce(len(names), limits.FILES, "Files", "Stack those that have the same columns.")
    texts = list(map(str, names))
    if not texts or not all(texts) or len(set(texts)) < len(texts):
        raise DataError('Give the files by different names, as in {"cohort": a, "deaths": b}.')
    if isinstance(unique, bool):
        unique = texts * unique
    unique = [str(name) for name in ([unique] if isinstance(unique, str | int) else unique or ())]
    for name in unique:
        check_choice("unique", name, texts)
    if len(texts) == 1 and unique:
        raise DataError("One file without duplicates has nothing to resolve.")
    return [Source(f"the file {n!r}", name=n, has_own_pairs=n not in unique) for n in texts]


def by_file(option: str, given: Any, sources: Sequence[Source]) -> Any:
    """An option that is a dict by the files' names, as a tuple in their order."""
    if not isinstance(given, Mapping):
        return given
    given = {str(name): value for name, value in given.items()}
    for name in given:
        check_choice(option, name, [source.name for source in sources])
    return tuple(given.get(source.name) for source in sources)


def are_enough(files_have_it: Iterable[object]) -> bool:
    """Whether something can be compared: it takes two files that have it, or the only one."""
    have_it = list(map(bool, files_have_it))
    return sum(have_it) >= min(len(have_it), 2)


def with_headers(
    sources: Sequence[Source], headers: Sequence[Sequence[str]], id: Name
) -> tuple[Source, ...]:
    sources = [replace(s, headers=tuple(names)) for s, names in zip(sources, headers, strict=True)]
    for source in sources:
        for name in {name for name in source.headers if source.headers.count(name) > 1}:
            raise DataError(f"The column name {name!r} is repeated in {source.title}.")
    ids = [id] * len(sources) if isinstance(id, str) else id
    if not isinstance(ids, list | tuple) or len(ids) != len(sources) or None in ids:
        raise DataError(f"{id!r} should be a column's name, or a name for each file.")
    return tuple(
        replace(source, id=_header(wanted, source, len(sources)))
        for source, wanted in zip(sources, ids, strict=True)
    )


def _header(wanted: str, source: Source, files: int) -> str:
    header = find_column(wanted, source.headers)
    if header is None:
        form = "a pair" if files == 2 else "a name for each file"
        pair = f" Columns named differently are given as {form}." if files > 1 else ""
        advice = column_advice(wanted, source.headers)
        raise DataError(f"There is no column {wanted!r} in {source.title}. {advice}{pair}")
    return header


def locate(name: Name, sources: Sequence[Source], may_be_both: bool = False) -> Sides:
    """The headers in each file, from one name or from a name for each.

    A file may give several columns, as a tuple or joined by plus signs. Of three files or more,
    some may give none. With ``may_be_both``, two names that the files have are two columns of each.
    """
    if not isinstance(name, str | tuple | list):
        raise DataError(f"{name!r} should be a column's name, or a name for each file.")
    is_by_file = not isinstance(name, str) and len(name) == len(sources)
    if is_by_file and may_be_both and all(isinstance(part, str) for part in name):
        is_by_file = not are_enough(all(find_column(p, s.headers) for p in name) for s in sources)

    def parts(side: Any, source: Source) -> Sequence[str]:
        if isinstance(side, str) and side:
            return [side] if find_column(side, source.headers) else side.split("+")
        return side or ()

    wanted = list(map(parts, name if is_by_file else [name] * len(sources), sources))
    has_all = [
        all(find_column(part, source.headers) for part in side)
        for side, source in zip(wanted, sources, strict=True)
    ]
    if not is_by_file and are_enough(has_all):
        wanted = [side if is_found else () for side, is_found in zip(wanted, has_all, strict=True)]
    return tuple(
        tuple(_header(part, source, len(sources)) for part in side)
        for side, source in zip(wanted, sources, strict=True)
    )
