"""The fields of a person's name, with the levels that the files' values can reach."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from lcformula.exceptions import DataError
from lcformula.linkage.compare.kinds import Kind, role_of
from lcformula.linkage.compare.levels import GENERATION, NAME_WORDS, OTHER_NAMES
from lcformula.linkage.inspection.name_layouts import CellsByPart, NameColumns, locate_name_parts
from lcformula.linkage.inspection.requests import Draft, Request
from lcformula.linkage.records.names import PARTS
from lcformula.linkage.records.nicknames import Nicknames, with_formal_names
from lcformula.linkage.records.raw import RawFile
from lcformula.linkage.records.values import ItemSets
from lcformula.linkage.schema.columns import Column, Reading
from lcformula.linkage.schema.headers import meaning_name
from lcformula.linkage.schema.recognition import NAME_PARTS
from lcformula.linkage.schema.sources import are_enough

# The requests that make up one person's name, by their kind.
PersonRequests = dict[str, Request]

# A middle name or a suffix that nobody asked for is compared if two files have it in this number
# and this share of their records. With fewer, its weights could hardly be learned.
_LEAST_RECORDS = 20
_LEAST_SHARE = 0.01
# A file has only initials if this share of its names are, which allows for a few written in full.
_NEARLY_ALL = 0.9
_INITIAL = r"^[a-z]$"
_SEVERAL_WORDS = r"\pL[\s-]+\pL"
# What the columns of a full name hold, by their number, if their headers do not say.
_USUAL_COLUMNS = {1: ["full"], 2: ["given", "surname"], 3: ["given", "middle", "surname"]}


class _FileNames(NamedTuple):
    """One person's names in one file: a sample of the file, and the cells of each part."""

    file: RawFile
    cells: CellsByPart

    def has_match(self, part: str, pattern: str) -> bool:
        """Whether any value of a part matches a regular expression."""
        return any(self.file.cell(cell).share_matching(pattern) for cell in self.cells[part])

    def has_many(self, part: str) -> bool:
        """Whether enough records have a part for it to be compared unasked."""
        column = Column((Reading(self.cells[part]),), NAME_PARTS[part])
        n_records = self.file.cleaned(column, 0).value_counts().sum()
        return n_records >= max(_LEAST_RECORDS, _LEAST_SHARE * self.file.size)

    def has_only_initials(self, part: str) -> bool:
        """Whether a part is nearly always a single letter, in enough records to tell."""
        names = self.file.uncleaned(Reading(self.cells[part]))
        is_initials = names.share_matching(_INITIAL) > _NEARLY_ALL
        return is_initials and bool(names.value_counts().sum() >= _LEAST_RECORDS)


def name_drafts(
    requests: Sequence[Request], files: Sequence[RawFile], nicknames: Nicknames
) -> Iterator[tuple[Request, Draft]]:
    """A field for each part of each name that the requests cover, with the request it comes from.

    One request can give several fields, such as a middle name that is found within given names.
    """
    for person in _group_by_person(requests):
        columns_by_file = [_name_columns(person, number) for number in range(len(files))]
        names = list(map(_FileNames, files, locate_name_parts(columns_by_file, files)))
        for part, kind in NAME_PARTS.items():
            request = person.get(kind) or person.get("full_name") or person.get("given_name")
            if request is None or not any(side.cells[part] for side in names):
                continue
            draft = _draft(request, part, names, nicknames)
            has_columns = kind in person and are_enough(request.headers)
            if part in ("middle", "suffix") and not has_columns:
                draft = draft._replace(is_wanted=are_enough(side.has_many(part) for side in names))
            yield request, draft


def _group_by_person(requests: Sequence[Request]) -> list[PersonRequests]:
    """The first request for each part makes one name. A full name or a repeat stands alone."""
    main_person: PersonRequests = {}
    others = []
    # A middle name may be given the kind of a given name, and must not displace the real one.
    for request in sorted(requests, key=lambda request: meaning_name(request.name) == "middle"):
        kind = request.comparator.kind
        if kind == "full_name" or kind in main_person:
            others.append({kind: request})
        else:
            main_person[kind] = request
    return [main_person, *others]


def _name_columns(person: PersonRequests, number: int) -> NameColumns:
    """What each column of a person's name holds, in the file with this number."""
    if "full_name" in person:
        return _full_name_columns(person["full_name"].headers[number])
    columns = []
    for part, kind in NAME_PARTS.items():
        if kind in person and person[kind].headers[number]:
            first, *further = person[kind].headers[number]
            columns += [(first, part), *((header, f"other {part}") for header in further)]
    return columns


def _full_name_columns(headers: tuple[str, ...]) -> NameColumns:
    """What the columns of a full name hold, as their headers say or else by their order."""
    parts = list(map(meaning_name, headers))
    if len(headers) == 1 or not set(parts) <= {*PARTS, "full"}:
        if len(headers) not in _USUAL_COLUMNS:
            raise DataError(
                "A full name is one column, or a given name, a middle name and a surname."
            )
        parts = _USUAL_COLUMNS[len(headers)]
    return list(zip(headers, parts, strict=True))


def _draft(request: Request, part: str, names: list[_FileNames], nicknames: Nicknames) -> Draft:
    """The field of one part of a name, with all the companions that it could need."""
    name = _field_name(request, part)
    column = _main_column(request, part, names, nicknames)
    role = role_of(NAME_PARTS[part], [], has_given_names=True)
    comparison = request.comparison(
        name, column.kind, role, _unreachable_levels(part, column, names)
    )
    if part == "given":
        comparison = replace(comparison, note=_note_on_differences(column.kind, names))
        if any(side.has_match("suffix", r"\w") for side in names):
            comparison = replace(comparison, veto=GENERATION)
    companions = {
        NAME_WORDS: _column(names, [part], "name forms", derivation="items"),
        OTHER_NAMES: _column(names, [part, f"other {part}"], "name forms", derivation="items"),
        GENERATION: _column(names, ["suffix"], "suffix"),
    }
    columns = {comparison.companion_name(purpose): companions[purpose] for purpose in companions}
    return Draft(comparison, {name: column} | columns)


def _field_name(request: Request, part: str) -> str:
    """The header of a part in the first file that has the name, or else one such as name_given."""
    if request.comparator.kind == NAME_PARTS[part]:
        return request.name
    if request.comparator.kind == "full_name":
        for header, content in _full_name_columns(next(filter(None, request.headers))):
            if content == part:
                return header
    return f"{request.name}_{part}"


def _column(
    names: list[_FileNames], parts: list[str], kind: str, derivation: str = "first"
) -> Column:
    """A column that reads all the cells of some parts, in every file."""
    cells_by_file = (tuple(cell for part in parts for cell in side.cells[part]) for side in names)
    return Column(tuple(Reading(cells, derivation) for cells in cells_by_file), kind)


def _main_column(
    request: Request, part: str, names: list[_FileNames], nicknames: Nicknames
) -> Column:
    kind = NAME_PARTS[part]
    has_default_levels = isinstance(request.comparator, Kind) or request.comparator.kind != kind
    if (
        part in ("given", "middle")
        and has_default_levels
        and _can_compare_only_initials(part, names)
    ):
        kind = "initial"
    column = _column(names, [part], kind)
    if part == "given":
        return replace(column, nicknames=nicknames)
    if part == "suffix":
        # A father often has no suffix where his son has one, so a blank counts as a value.
        readings = (replace(reading, recoding=(("", "none"),)) for reading in column.readings)
        return replace(column, readings=tuple(readings))
    return column


def _can_compare_only_initials(part: str, names: list[_FileNames]) -> bool:
    """Whether some file has only initials for a part, and no two files have more."""
    are_initials = [side.has_only_initials(part) for side in names if side.cells[part]]
    return any(are_initials) and are_initials.count(False) < 2


def _unreachable_levels(part: str, column: Column, names: list[_FileNames]) -> list[str]:
    """The names of the levels that no value in the samples could reach."""
    is_reachable = {
        "part": any(side.has_match(part, _SEVERAL_WORDS) for side in names),
        "other name": any(side.has_match(f"other {part}", r"\pL") for side in names),
        "initial": any(side.has_match(part, _INITIAL) for side in names),
        "nickname": part == "given" and _has_nicknames(column, names),
    }
    return [level for level in is_reachable if not is_reachable[level]]


def _has_nicknames(column: Column, names: list[_FileNames]) -> bool:
    """Whether any two different given names of the samples can stand for one formal name."""
    values = [side.file.cleaned(column, number).values for number, side in enumerate(names)]
    distinct_names = pc.unique(pa.concat_arrays(values))
    if len(distinct_names) < 2:
        return False
    formal_names = ItemSets.from_text(with_formal_names(distinct_names, column.nicknames))
    return formal_names.matrix.sum(axis=0).max() > 1


def _note_on_differences(kind: str, names: list[_FileNames]) -> str:
    """What the user should know if one of two files tells less of the given names."""
    if len(names) != 2:
        return ""
    left, right = names
    if kind == "initial" and left.has_only_initials("given") != right.has_only_initials("given"):
        return "One has only initials, so only those are compared."
    if left.has_many("middle") != right.has_many("middle"):
        return "Only one has middle names or initials, so those are left out."
    return ""
