"""Which columns are compared, and how: as given, or as their names suggest."""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lcformula import limits
from lcformula._typing import Array
from lcformula.exceptions import DataError, listing, suggestion
from lcformula.formula.expansion import find_column
from lcformula.linkage.comparisons.comparators import Comparator
from lcformula.linkage.comparisons.kinds import KINDS, Kind, as_comparator
from lcformula.patterns.fields import Field

Name = str | tuple[str, ...]

HOME_KINDS = ("address", "postcode", "place", "phone")
_OUTPUT_COLUMNS = ("left_id", "right_id", "score", "probability")
# What a column is, its kind, and its names without case, spaces or punctuation.
_RECOGNISED = [
    ("given_name", "(first|given|fore|christian|f)(names?)?(c1)?|firstnm|vorname|prenom"),
    ("given_name", "(middle|second)names?|middle|fnamec2"),
    ("surname", "(last|family|sur|l)(name)?(c1)?|lastnm|nachname"),
    ("date", "dob|dateofbirth|birthdate|birthday|born|birthdt"),
    ("date", "dod|dateofdeath|deathdate"),
    ("sex", "sex|gender"),
    ("address", "(street|home)?(address|addr)(line)?1?|street(name)?"),
    ("address", "(address|addr)(line)?2"),
    ("address", "(street|house)(number|no|num)"),
    ("postcode", "(zip|post|postal)(code)?(fake)?|plz"),
    ("place", "city|town|suburb|locality|municipality"),
    ("place", "birthplace|placeofbirth"),
    ("phone", "(home)?(tele)?phone(number|no)?|tel"),
    ("phone", "(mobile|cell)(phone)?(number|no)?"),
    ("email", "email(address)?"),
    ("identifier", "ssn|socsecid|socialsecurity(number|no)?"),
    ("identifier", "(nhs|passport|national|insurance)(number|no|id)"),
    ("text", "(full)?name"),
    ("category", "occupation"),
    ("category", "by|yob|birthyear|yearofbirth"),
    ("category", "bm|birthmonth|monthofbirth"),
    ("category", "bd|dayofbirth"),
]


@dataclass(frozen=True)
class Compared:
    """A field: its column in each file, and its comparator. It is named after the first."""

    columns: tuple[str, ...]
    comparator: Comparator

    @property
    def name(self) -> str:
        return self.columns[0]


@dataclass(frozen=True)
class Layout:
    """The id and the fields of one file or two."""

    ids: tuple[str, ...]
    compared: tuple[Compared, ...]
    headers: tuple[tuple[str, ...], ...]
    placeholders: dict[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)

    @property
    def is_link(self) -> bool:
        return len(self.ids) == 2

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return tuple(Field(own.name, own.comparator.levels) for own in self.compared)

    @property
    def ignored(self) -> list[str]:
        used = {column for own in self.compared for column in own.columns} | set(self.ids)
        return list(dict.fromkeys(c for header in self.headers for c in header if c not in used))

    def of_kind(self, *kinds: str) -> list[str]:
        return [own.name for own in self.compared if own.comparator.kind in kinds]

    def column(self, name: Name) -> Compared:
        """A compared field by its name in either file, or else any column, read as text."""
        for own in self.compared:
            if name == own.columns or (
                isinstance(name, str) and any(find_column(name, [c]) for c in own.columns)
            ):
                return own
        return Compared(_locate(name, self.headers), Kind("category"))

    @cached_property
    def radices(self) -> Array:
        """A pattern is one number, with a digit for each field: 0 if blank, else level + 1."""
        return np.array([field.size + 1 for field in self.fields])

    def levels_of(self, patterns: Array) -> Array:
        """(patterns, fields) level codes."""
        strides = np.append(np.cumprod(self.radices[:0:-1])[::-1], 1)
        return (patterns[:, None] // strides % self.radices - 1).astype(np.int8)


def read_layout(
    headers: Sequence[Sequence[str]], id: Name, compare: Mapping[Name, Any] | None
) -> Layout:
    for header, file in zip(headers, file_names(len(headers)), strict=True):
        for name in {name for name in header if header.count(name) > 1}:
            raise DataError(f"The column name {name!r} is repeated in {file}.")
    ids = _locate(id, headers)
    if compare is None:
        compared = _recognise(
            [[c for c in own if c != i] for own, i in zip(headers, ids, strict=True)]
        )
    elif isinstance(compare, Mapping) and compare:
        compared = [
            Compared(_locate(name, headers), as_comparator(how)) for name, how in compare.items()
        ]
    else:
        raise DataError('compare= maps columns to kinds, as in {"last": "surname", "dob": "date"}.')
    names = [own.name for own in compared]
    for name in names:
        if names.count(name) > 1 or name in _OUTPUT_COLUMNS:
            raise DataError(f"{name!r} is compared twice, or is the name of an output column.")
    limits.enforce(len(compared), limits.COMPARED_FIELDS, "Compared fields")
    patterns = math.prod(len(own.comparator.levels) + 1 for own in compared)
    limits.enforce(patterns, 2**63 - 1, "Possible patterns", "Compare fewer fields or levels.")
    return Layout(ids, tuple(compared), tuple(map(tuple, headers)))


def file_names(files: int) -> list[str]:
    return ["the file"] if files == 1 else ["the left file", "the right file"]


def _locate(name: Name, headers: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """A column in each file, from one name or from a name for each."""
    names = [name] * len(headers) if isinstance(name, str) else name
    if not isinstance(names, list | tuple) or len(names) != len(headers):
        raise DataError(f"{name!r} should be a column's name or, for two files, a pair of names.")
    found = []
    for own, header, file in zip(names, headers, file_names(len(headers)), strict=True):
        column = find_column(own, header)
        if column is None:
            pair = " Columns named differently are given as a pair." if len(headers) == 2 else ""
            raise DataError(
                f"There is no column {own!r} in {file}. {suggestion(own, header)}{pair}"
            )
        found.append(column)
    return tuple(found)


def _recognise(headers: Sequence[Sequence[str]]) -> list[Compared]:
    found: list[dict[int, str]] = [{} for _ in headers]
    for header, own in zip(headers, found, strict=True):
        for column in header:
            plain = re.sub(r"[\W_]", "", column.casefold())
            for place, (_, pattern) in enumerate(_RECOGNISED):
                if re.fullmatch(f"(patient|person|customer)?({pattern})", plain):
                    own.setdefault(place, column)
                    break
    compared = [
        Compared(tuple(own[place] for own in found), Kind(_RECOGNISED[place][0]))
        for place in found[0]
        if place in found[-1]
    ]
    if any(own.comparator.kind == "surname" for own in compared):
        # A full name beside its parts would count the same evidence twice.
        compared = [own for own in compared if own.comparator.kind != "text"]
    if len(compared) < 2:
        raise DataError(
            f"Too few columns are recognised by name among {listing(headers[0])}. Give compare= "
            f"(--compare), with kinds from {listing(KINDS)}."
        )
    return compared
