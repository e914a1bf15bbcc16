"""The fields of a person's name, wherever each file keeps its parts."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lcformula.exceptions import DataError
from lcformula.linkage.compare.kinds import Kind, role_of
from lcformula.linkage.inspection.requests import Draft, Request
from lcformula.linkage.records.cleaning import has_legal_form
from lcformula.linkage.records.names import PARTS
from lcformula.linkage.records.nicknames import nickname_table, with_formal_names
from lcformula.linkage.records.raw import RawFile
from lcformula.linkage.records.values import ItemSets
from lcformula.linkage.schema.columns import Cell, Column, Reading
from lcformula.linkage.schema.headers import meaning_of
from lcformula.linkage.schema.recognition import NAME_PARTS
from lcformula.linkage.schema.sources import are_enough

# What each of a file's columns holds of a name: a part, or the "full" name.
Holdings = list[tuple[str, str]]
CellsByPart = dict[str, tuple[Cell, ...]]

# A middle name or a suffix that nobody asked for is compared if two files have so many of them.
_LEAST_RECORDS, _LEAST_SHARE = 20, 0.01
# A column of given names holds middle names too if this share of it has several words.
_MANY_SECOND_WORDS = 0.2
# Another order of names must fit the files this much better than the one that they state.
_CLEARLY_BETTER = 0.1
_NEARLY_ALL = 0.9
_SEVERAL_WORDS = r"\pL[\s-]+\pL"


def kind_of_name(request: Request, files: Sequence[RawFile]) -> str:
    """Whether a column that is called just "name" names people, organisations or other things."""
    verdicts = set()
    sides = zip(files, request.headers, strict=True)
    for file, header in ((file, header) for file, side in sides for header in side):
        names = file.cell(Cell(header))
        given = file.cell(Cell(header, "given", "given first")).tally()
        firms = (
            names.counts @ np.asarray(has_legal_form(names.values)) / max(names.tally().sum(), 1)
        )
        words = r"^(?:[\pL\pM.'\x{2019}()\"-]+(?:[\s,]+|$))"
        known = given[given.index.isin(nickname_table(()))].sum() / max(given.sum(), 1)
        if firms > 0.15:
            verdicts.add("organisation")
        # Names from elsewhere are in no table, but they are as short and as free of digits.
        elif names.share(words + "{2,6}$") > 0.8 and (
            known > 0.3 or names.share(words + "{2,4}$") > 0.95
        ):
            verdicts.add("full_name")
        else:
            verdicts.add("text")
    return next(kind for kind in ("organisation", "full_name", "text") if kind in verdicts)


def name_drafts(
    requests: Sequence[Request], files: Sequence[RawFile], nicknames: tuple[tuple[str, str], ...]
) -> Iterator[tuple[Request, Draft]]:
    """The fields of all names, each with the request that it answers."""
    for person in _persons(requests):
        holdings = [_holdings(person, number) for number in range(len(files))]
        cells = _oriented(holdings, files)
        for part, kind in NAME_PARTS.items():
            asked = person.get(kind) or person.get("full_name") or person.get("given_name")
            if asked is None or not any(found[part] for found in cells):
                continue
            draft = _draft(asked, part, cells, files, nicknames)
            if part in ("middle", "suffix") and not (kind in person and are_enough(asked.headers)):
                draft = draft._replace(wanted=_are_many(part, cells, files))
            yield asked, draft


def _persons(requests: Sequence[Request]) -> list[dict[str, Request]]:
    """The requests by kind. The first of each part belong together, and any others stand alone."""
    persons: list[dict[str, Request]] = [{}]

    def is_middle(request: Request) -> bool:
        return (meaning_of(request.name) or [""])[0] == "middle"

    for request in sorted(requests, key=is_middle):
        kind = request.comparator.kind
        if kind == "full_name" or kind in persons[0]:
            persons.append({kind: request})
        else:
            persons[0][kind] = request
    return persons


def _holdings(person: dict[str, Request], number: int) -> Holdings:
    if "full_name" not in person:
        return [
            (header, f"other {part}" if place else part)
            for part, kind in NAME_PARTS.items()
            if kind in person
            for place, header in enumerate(person[kind].headers[number])
        ]
    headers = person["full_name"].headers[number]
    meanings = [(meaning_of(header) or [""])[0] for header in headers]
    if len(headers) == 1 or not set(meanings) <= {*PARTS, "full"}:
        in_order = {1: ["full"], 2: ["given", "surname"], 3: ["given", "middle", "surname"]}
        if len(headers) not in in_order:
            raise DataError(
                "A full name is one column, or a given name, a middle name and a surname."
            )
        meanings = in_order[len(headers)]
    return list(zip(headers, meanings, strict=True))


def _cells(holdings: Holdings, is_reversed: bool, given_layout: str) -> CellsByPart:
    """Where each part of the name is found, the surest place first."""
    cells: CellsByPart = defaultdict(tuple)
    for header, held in holdings:
        if is_reversed:
            held = {"given": "surname", "surname": "given"}.get(held, held)
        if held == "full":
            layout, parts = "surname first" if is_reversed else "given first", list(PARTS)
        elif held == "given":
            layout, parts = given_layout, ["given", "middle", "suffix", "other given"]
        elif held == "surname":
            layout, parts = "surname", ["surname", "suffix", "other surname"]
        else:
            whole = {"middle": ("given", "given and middle"), "suffix": ("", "")}
            cells[held] = (Cell(header, *whole.get(held, ("surname", "surname"))), *cells[held])
            continue
        for part in parts:
            cells[part] += (Cell(header, part, layout),)
    return cells


def _oriented(holdings: list[Holdings], files: Sequence[RawFile]) -> list[CellsByPart]:
    """Each file's cells, in the order of names that makes the files most alike."""
    held = [{part for _, part in holding} for holding in holdings]
    has_full = any("full" in parts for parts in held)
    has_second_words = any(
        file.cell(Cell(header, "given", "given")).share(r"\pL \pL") > _MANY_SECOND_WORDS
        for file, holding in zip(files, holdings, strict=True)
        for header, part in holding
        if part == "given"
    )
    layout = "given and middle" if has_full or has_second_words else "given"
    stated = [_cells(holding, False, layout) for holding in holdings]
    named = [n for n, cells in enumerate(stated) if cells["given"] and cells["surname"]]
    if not are_enough(n in named for n in range(len(files))) or (len(named) < 2 and not has_full):
        return stated

    options = {n: (stated[n], _cells(holdings[n], True, layout)) for n in named}
    shares = {n: [_shares(files[n], cells) for cells in options[n]] for n in named}
    turned = _best_turned(shares, may_turn_all=has_full)
    return [options[n][1] if n in turned else cells for n, cells in enumerate(stated)]


def _best_turned(shares: dict[int, list[list[pd.Series]]], may_turn_all: bool) -> frozenset[int]:
    """The files whose names are the wrong way round, given their shares both ways."""

    @cache
    def alike(first: int, is_first_turned: bool, second: int, is_second_turned: bool) -> float:
        return sum(map(_overlap, shares[first][is_first_turned], shares[second][is_second_turned]))

    plausibility = {n: [_plausibility(*names) for names in both] for n, both in shares.items()}

    def merit(turned: frozenset[int]) -> float:
        likeness = sum(alike(a, a in turned, b, b in turned) for a, b in combinations(shares, 2))
        plausible = sum(plausibility[n][n in turned] for n in shares)
        return likeness / max(len(shares) - 1, 1) + plausible - _CLEARLY_BETTER * len(turned)

    best, every = frozenset[int](), frozenset(shares)
    while True:
        steps = [best, *(best ^ {n} for n in reversed(shares)), every - best]
        # Separate columns are taken at their word unless another file contradicts them.
        better = max((step for step in steps if may_turn_all or step != every), key=merit)
        if better == best:
            return best
        best = better


def _shares(file: RawFile, cells: CellsByPart) -> list[pd.Series]:
    """How common each given name and each surname is."""
    tallies = (file.cell(cells[part][0]).tally() for part in ("given", "surname"))
    return [tally / max(tally.sum(), _LEAST_RECORDS) for tally in tallies]


def _overlap(shares: pd.Series, others: pd.Series) -> float:
    return float(np.sqrt(shares * others.reindex(shares.index, fill_value=0)).sum())


def _plausibility(given: pd.Series, surnames: pd.Series) -> float:
    """Given names are in the table of nicknames, surnames are no initials, and the two differ."""
    known = [shares[shares.index.isin(nickname_table(()))].sum() for shares in (given, surnames)]
    initials = surnames[[len(name) == 1 and name.isascii() for name in surnames.index]].sum()
    # All else being equal, given names are the less varied.
    is_less_varied = len(given) < len(surnames)
    return float(known[0] - known[1] - initials - _overlap(given, surnames) + 0.08 * is_less_varied)


def _are_many(part: str, cells: list[CellsByPart], files: Sequence[RawFile]) -> bool:
    column = Column(tuple(Reading(found[part]) for found in cells), NAME_PARTS[part])
    counts = (file.cleaned(column, number).tally().sum() for number, file in enumerate(files))
    return are_enough(
        n >= max(_LEAST_RECORDS, _LEAST_SHARE * f.size) for n, f in zip(counts, files, strict=True)
    )


def _draft(
    request: Request,
    part: str,
    cells: list[CellsByPart],
    files: Sequence[RawFile],
    nicknames: tuple[tuple[str, str], ...],
) -> Draft:
    kind = NAME_PARTS[part]
    name = _field_name(request, part)

    def column(kind: str, how: str, *parts: str) -> Column:
        return Column(
            tuple(Reading(sum((found[p] for p in parts), ()), how) for found in cells), kind
        )

    def occurs(part: str, pattern: str) -> bool:
        places = zip(files, cells, strict=True)
        return any(file.cell(cell).share(pattern) for file, found in places for cell in found[part])

    role = role_of(kind, [], has_names=True)
    is_default = isinstance(request.comparator, Kind) or request.comparator.kind != kind
    if part in ("given", "middle") and is_default and _has_only_initials(part, cells, files):
        kind = "initial"
    own = replace(column(kind, "first", part), nicknames=nicknames if part == "given" else ())
    if part == "suffix":
        # A father often has no suffix where his son has one.
        readings = (replace(reading, recoding=(("", "none"),)) for reading in own.readings)
        own = replace(own, readings=tuple(readings))
    is_reached = {
        "part": occurs(part, _SEVERAL_WORDS),
        "other name": occurs(f"other {part}", r"\pL"),
        "initial": occurs(part, r"^[a-z]$"),
        "nickname": part == "given" and _has_nicknames(own, files),
    }
    lacking = [level for level, reached in is_reached.items() if not reached]
    comparison = request.comparison(name, kind, role, lacking)
    if part == "given" and len(files) == 2:
        comparison = replace(comparison, note=_set_aside(kind, cells, files))
    if part == "given" and occurs("suffix", r"\w"):
        comparison = replace(comparison, veto="generation")
    companions = {
        "parts": column("name forms", "items", part),
        "other names": column("name forms", "items", part, f"other {part}"),
        "generation": column("suffix", "first", "suffix"),
    }
    return Draft(
        comparison, {name: own} | {comparison.companion(p): c for p, c in companions.items()}
    )


def _field_name(request: Request, part: str) -> str:
    """The first file's header for this part, if it has one."""
    if request.comparator.kind == NAME_PARTS[part]:
        return request.name
    first = next(number for number, side in enumerate(request.headers) if side)
    is_full = request.comparator.kind == "full_name"
    holdings = _holdings({"full_name": request}, first) if is_full else []
    return next((header for header, held in holdings if held == part), f"{request.name}_{part}")


def _set_aside(kind: str, cells: list[CellsByPart], files: Sequence[RawFile]) -> str:
    def holds_of_one(test: Callable[..., bool], part: str) -> bool:
        return (
            sum(test(part, [found], [file]) for found, file in zip(cells, files, strict=True)) == 1
        )

    if kind == "initial" and holds_of_one(_has_only_initials, "given"):
        return "One has only initials, so only those are compared."
    if holds_of_one(_are_many, "middle"):
        return "Only one has middle names or initials, so those are left out."
    return ""


def _has_only_initials(part: str, cells: list[CellsByPart], files: Sequence[RawFile]) -> bool:
    """Whether some file has, and no two others have more."""
    names = (f.written(Reading(at[part])) for f, at in zip(files, cells, strict=True) if at[part])
    are_initials = [
        n.share("^[a-z]$") > _NEARLY_ALL and n.tally().sum() >= _LEAST_RECORDS for n in names
    ]
    return any(are_initials) and are_initials.count(False) < 2


def _has_nicknames(column: Column, files: Sequence[RawFile]) -> bool:
    names = pc.unique(
        pa.concat_arrays([file.cleaned(column, n).values for n, file in enumerate(files)])
    )
    return (
        len(names) > 1
        and ItemSets.of(with_formal_names(names, column.nicknames)).matrix.sum(axis=0).max() > 1
    )
