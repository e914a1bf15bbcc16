"""The files of a linkage, and the search for the columns that a user names in them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from lcformula import limits
from lcformula.exceptions import DataError, check_choice, column_advice
from lcformula.formula.expansion import find_column

# How a user names a column: by one header, or by its header in each file. In compare=, each of
# those may itself be several headers.
Name = str | tuple[Any, ...]
# For each file, the headers that a comparison reads. A file that lacks the column has none.
Sides = tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Source:
    """What is known of a file, apart from its records.

    Attributes
    ----------
    title : str
        What messages call it, such as "the left file".
    headers : tuple of str
        The names of all its columns.
    id : str
        The header of its ids.
    listed_placeholders : dict
        The values that the user listed as placeholders, by header, or under "" for all columns.
    name : str
        What the user calls it. Only the files of ``resolve`` have names.
    may_have_duplicates : bool
        Whether its records are compared with each other.
    """

    title: str
    headers: tuple[str, ...] = ()
    id: str = ""
    listed_placeholders: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    name: str = ""
    may_have_duplicates: bool = True


def unnamed_sources(files: int) -> list[Source]:
    """The one source of ``dedupe``, or the two of ``link``, still without their headers."""
    if files == 1:
        return [Source("the file")]
    return [Source(f"the {side} file", may_have_duplicates=False) for side in ("left", "right")]


def named_sources(names: Sequence[Any], unique: Any) -> list[Source]:
    """The sources of ``resolve``, still without their headers.

    ``unique`` declares files free of duplicates: one by name, a list of them, or all with True.
    """
    limits.enforce(len(names), limits.FILES, "Files", "Stack those that have the same columns.")
    file_names = list(map(str, names))
    if not file_names or not all(file_names) or len(set(file_names)) < len(file_names):
        raise DataError('Give the files by different names, as in {"cohort": a, "deaths": b}.')
    if isinstance(unique, bool):
        unique = file_names if unique else []
    elif isinstance(unique, str | int):
        unique = [unique]
    unique_names = [str(name) for name in unique or ()]
    for name in unique_names:
        check_choice("unique", name, file_names)
    if len(file_names) == 1 and unique_names:
        raise DataError("One file without duplicates has nothing to resolve.")
    return [
        Source(f"the file {name!r}", name=name, may_have_duplicates=name not in unique_names)
        for name in file_names
    ]


def option_for_each_file(option: str, given: Any, sources: Sequence[Source]) -> Any:
    """Turn an option that is a dict by file name into a tuple in the order of the files.

    A file that the dict leaves out gets None. Any other value is returned as it is.
    """
    if not isinstance(given, Mapping):
        return given
    if not any(source.name for source in sources):
        raise DataError(f"{option} takes a dict only for the named files of resolve. Give a pair.")
    by_name = {str(name): value for name, value in given.items()}
    for name in by_name:
        check_choice(option, name, [source.name for source in sources])
    return tuple(by_name.get(source.name) for source in sources)


def are_enough(file_has_it: Iterable[object]) -> bool:
    """Whether enough files have something to compare it: two of them, or the only one."""
    flags = list(map(bool, file_has_it))
    return sum(flags) >= min(len(flags), 2)


def with_headers(
    sources: Sequence[Source], headers: Sequence[Sequence[str]], id: Name
) -> tuple[Source, ...]:
    """The sources, each with its headers and with the one among them that ``id`` names."""
    sources = [
        replace(source, headers=tuple(file_headers))
        for source, file_headers in zip(sources, headers, strict=True)
    ]
    for source in sources:
        for header in source.headers:
            if source.headers.count(header) > 1:
                raise DataError(f"The column name {header!r} is repeated in {source.title}.")
    id_names = [id] * len(sources) if isinstance(id, str) else id
    if not isinstance(id_names, list | tuple) or len(id_names) != len(sources) or None in id_names:
        raise DataError(f"{id!r} should be a column's name, or a name for each file.")
    return tuple(
        replace(source, id=_require_header(id_name, source, len(sources)))
        for source, id_name in zip(sources, id_names, strict=True)
    )


def locate(name: Name, sources: Sequence[Source], may_name_parts: bool = False) -> Sides:
    """The headers in each file that a user means by one name, or by a name for each file.

    A file may give several columns, as a tuple or joined by plus signs. Of three files or more,
    some may give none. A tuple with one entry for each file is ambiguous where a value has parts,
    as ("lat", "lon") is for two files. With ``may_name_parts``, it is taken for the parts if enough
    files have them all.
    """
    if not isinstance(name, str | tuple | list):
        raise DataError(f"{name!r} should be a column's name, or a name for each file.")
    is_by_file = not isinstance(name, str) and len(name) == len(sources)
    if is_by_file and may_name_parts and all(isinstance(part, str) for part in name):
        is_by_file = not are_enough(_has_columns(source, name) for source in sources)

    if is_by_file:
        sides = list(map(_column_names, name, sources))
    else:
        sides = [_column_names(name, source) for source in sources]
        is_complete = list(map(_has_columns, sources, sides))
        if are_enough(is_complete):
            sides = [side if is_complete[number] else () for number, side in enumerate(sides)]
    return tuple(
        tuple(_require_header(column_name, source, len(sources)) for column_name in side)
        for side, source in zip(sides, sources, strict=True)
    )


def _column_names(entry: Any, source: Source) -> Sequence[str]:
    """The names in one file's entry. A plus separates names, unless it is part of a header."""
    if isinstance(entry, str) and entry:
        return [entry] if find_column(entry, source.headers) else entry.split("+")
    return entry or ()


def _has_columns(source: Source, names: Iterable[str]) -> bool:
    return all(find_column(name, source.headers) for name in names)


def _require_header(name: str, source: Source, n_files: int) -> str:
    """The header that a name means, as the file spells it. Raises a DataError if there is none."""
    header = find_column(name, source.headers)
    if header is not None:
        return header
    advice = column_advice(name, source.headers)
    if n_files > 1:
        form = "a pair" if n_files == 2 else "a name for each file"
        advice += f" Columns named differently are given as {form}."
    raise DataError(f"There is no column {name!r} in {source.title}. {advice}")
