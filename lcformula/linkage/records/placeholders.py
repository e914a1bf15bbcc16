"""Values such as "Unknown", John Doe or 1900-01-01, which stand for a blank."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.exceptions import warn
from lcformula.files.columns import ITEM_MARK
from lcformula.linkage.records.cleaning import CLEANERS, letters_and_digits
from lcformula.linkage.records.coded import Records
from lcformula.linkage.schema.columns import DATED
from lcformula.linkage.schema.schema import Schema

_ANYWHERE = (
    "unknown, unk, not known, not given, not stated, not provided, not available, missing, "
    "refused, declined, redacted, undefined"
)
_NOTHING = "null, n/a, none, nil"
_IN_NAMES = (
    "no name, anonymous, unidentified, baby boy, baby girl, infant, newborn, fnu, lnu, nmn, nmi, "
    "xxx, xxxx"
)
_IN_HOMES = f"{_NOTHING}, homeless, no fixed abode, no fixed address, nfa, 00000, 99999"
_IN_CODES = f"{_NOTHING}, 0, 123456789, 1234567890, " + ", ".join(
    digit * 9 for digit in "0123456789"
)
_USUAL = {
    **dict.fromkeys(["given_name", "middle_name", "surname"], _IN_NAMES),
    **dict.fromkeys(["address", "postcode", "place"], _IN_HOMES),
    **dict.fromkeys(["phone", "identifier"], _IN_CODES),
    **dict.fromkeys(["email", "text", "organisation"], _NOTHING),
    "category": "null, n/a",
}
_USUAL_DATES = ("0001-01-01", "1899-12-30", "9999-12-31", "9999-99-99", "9999-12-00", "9999")
# These are real names too, but never of more records than this number and this share.
_RARE_NAMES = (
    "null",
    "na",
    "none",
    "nil",
    "baby",
    "boy",
    "girl",
    "test",
    "patient",
    "male",
    "female",
)
_FEW_RECORDS, _SMALL_SHARE = 8, 0.0005
_USUAL_PEOPLE = ("john doe", "jane doe", "baby doe")

# In these kinds, a value is suspect if it is many times as common as one just outside the top ten.
# A name or a place can rightly be that common.
_SELDOM_SHARED = ("date", "phone", "identifier", "email", "address")
COMMONEST = 11
_TIMES_AS_COMMON = 25
# A surname is suspect if this share of its records have one given name.
_ONE_GIVEN_NAME = 0.8
# Records are of many people if no value of a telling field holds this share of them.
_SCATTERED = 0.25


class CommonestQuery(NamedTuple):
    """It asks for the commonest values of some columns, joined as items.

    Only the records count that have one of the values listed for each column of ``among``.
    """

    names: Sequence[str]
    among: Mapping[str, Sequence[str]]


# The COMMONEST values with their counts, and the count of all values.
Common = tuple[pd.Series, int]
Commonest = Callable[[Sequence[str], Mapping[str, Sequence[str]]], Common]


def with_placeholders(
    schema: Schema, answer: Callable[[Sequence[CommonestQuery]], list[Common]], records: int
) -> Schema:
    """Mark the suspect values, unless they belong to one person with many rows."""
    # Most files need only these answers, and one pass over the records gives them all.
    usual = list(_usual_questions(schema))
    answers = dict(zip(map(repr, usual), answer(usual), strict=True)) if usual else {}

    def commonest(names: Sequence[str], among: Mapping[str, Sequence[str]]) -> Common:
        question = CommonestQuery(names, among)
        return answers.get(repr(question)) or answer([question])[0]

    columns = dict(schema.columns)
    for name in schema.names if schema.finds_placeholders else ():
        found = {
            value: count
            for value, count in _suspects(schema, name, commonest, records)
            if count < _FEW_RECORDS or not _is_one_person(schema, commonest, {name: [value]})
        }
        if found:
            columns[name] = replace(columns[name], placeholders=tuple(sorted(found)))
            _warn(sum(found.values()), repr(name))
    if names := _whole_name(schema):
        for values, count, sides in _suspect_people(schema.with_columns(columns), names, commonest):
            for own in sides:
                column, pair = columns[names[own]], (values[own], names[1 - own], values[1 - own])
                paired = (*column.paired_placeholders, pair)
                columns[names[own]] = replace(column, paired_placeholders=paired)
            _warn(count, " and ".join(repr(names[own]) for own in sides))
    return schema.with_columns(columns)


def _warn(count: int, place: str) -> None:
    have = "record has" if count == 1 else "records share"
    warn(f"{count:,} {have} a placeholder in {place}. It is compared as a blank.")


@cache
def _usual(kind: str) -> list[str]:
    if kind in DATED:
        return list(_USUAL_DATES)
    if kind not in _USUAL:
        return []
    written = pa.array(f"{_ANYWHERE}, {_USUAL[kind]}".split(", "), pa.large_string())
    return sorted(set(CLEANERS[kind](written).to_pylist()) - {""})


def _sometimes_real(schema: Schema, name: str) -> Sequence[str]:
    """The values that are placeholders only if many records have them."""
    kind = schema.columns[name].kind
    if name in schema.texts or _USUAL.get(kind) == _IN_CODES:
        # A band or a book can be called anything, and any number can be someone's.
        return _usual(kind)
    return _RARE_NAMES if _USUAL.get(kind) == _IN_NAMES else ()


def _listed(schema: Schema, name: str) -> list[str]:
    return [*_usual(schema.columns[name].kind), *_sometimes_real(schema, name)]


def _usual_questions(schema: Schema) -> Iterator[CommonestQuery]:
    if not schema.finds_placeholders:
        return
    for name in schema.names:
        if listed := _listed(schema, name):
            yield CommonestQuery([name], {name: listed})
        if schema.columns[name].kind in _SELDOM_SHARED:
            yield CommonestQuery([name], {})
    if names := _whole_name(schema):
        yield CommonestQuery(names, {})
        yield CommonestQuery(names, _name_parts(names, map(_as_items, _USUAL_PEOPLE)))


def _name_parts(names: list[str], people: Iterable[str]) -> dict[str, Sequence[str]]:
    """The given names and the surnames of those people who have one of each."""
    known = sorted(value.split(ITEM_MARK) for value in people if value.count(ITEM_MARK) == 1)
    return dict(zip(names, zip(*known, strict=True), strict=True)) if known else {}


def _suspects(
    schema: Schema, name: str, commonest: Commonest, records: int
) -> Iterator[tuple[str, int]]:
    kind, rare = schema.columns[name].kind, _sometimes_real(schema, name)
    if listed := _listed(schema, name):
        for value, count in commonest([name], {name: listed})[0].items():
            if value not in rare or count >= max(_FEW_RECORDS, _SMALL_SHARE * records):
                yield value, count
    if kind in _SELDOM_SHARED and len(counts := commonest([name], {})[0]) == COMMONEST:
        yield from counts[counts > _TIMES_AS_COMMON * counts.min()].items()


def _whole_name(schema: Schema) -> list[str]:
    names = [*schema.of_kind("given_name")[:1], *schema.of_kind("surname")[:1]]
    return names if len(names) == 2 else []


def _suspect_people(
    schema: Schema, names: list[str], commonest: Commonest
) -> Iterator[tuple[list[str], int, tuple[int, ...]]]:
    """Given names and surnames that are placeholders together, though each could be real.

    Each comes with its count, and the places of those of the two that are to be blank.
    """
    listed = {_as_items(value) for values in schema.sources[0].blanks.values() for value in values}
    usual = set(map(_as_items, _USUAL_PEOPLE)) if schema.finds_placeholders else set()
    parts = _name_parts(names, listed | usual)
    counts = dict(commonest(names, parts)[0]) if parts else {}
    if schema.finds_placeholders:
        common = commonest(names, {})[0]
        common = common[common >= _FEW_RECORDS]
        surnames = [both.split(ITEM_MARK)[1] for both in common.index]
        bearers = commonest(names[1:], {names[1]: surnames})[0] if surnames else pd.Series()
        suspects = dict(common[common.to_numpy() > _ONE_GIVEN_NAME * bearers[surnames].to_numpy()])
    else:
        suspects = {}
    for both, count in sorted((counts | suspects).items()):
        values = both.split(ITEM_MARK)
        among = {name: [value] for name, value in zip(names, values, strict=True)}
        if any(among[name][0] in schema.columns[name].placeholders for name in names):
            continue
        if both in listed or (both in usual and not _is_one_person(schema, commonest, among)):
            yield values, count, (0, 1)
        elif both in suspects and _are_many_people(schema, commonest, among):
            # An unlisted name may still mark a group, so it counts as a common surname.
            yield values, count, (0,)


def _as_items(name: str) -> str:
    return ITEM_MARK.join(letters_and_digits(pa.array(name.split(), pa.large_string())).to_pylist())


def _top_shares(
    names: Sequence[str], commonest: Commonest, among: Mapping[str, Sequence[str]]
) -> list[float]:
    others = (commonest([name], among) for name in names if name not in among)
    return [counts.max() / total for counts, total in others if total]


def _is_one_person(
    schema: Schema, commonest: Commonest, among: Mapping[str, Sequence[str]]
) -> bool:
    """Whether some records mostly agree on nearly all their other fields too."""
    agreed = [share > 0.5 for share in _top_shares(schema.names, commonest, among)]
    return len(agreed) > 1 and sum(agreed) > 0.75 * len(agreed)


def _are_many_people(
    schema: Schema, commonest: Commonest, among: Mapping[str, Sequence[str]]
) -> bool:
    """Whether some records scatter on every field that one person would keep."""
    shares = _top_shares(schema.of_kind(*DATED, "identifier", "address", "phone"), commonest, among)
    return bool(shares) and max(shares) < _SCATTERED


def rows_with(records: Records, name: str, listed: Sequence[str]) -> Array:
    """Which records have one of these values in a column."""
    codes, values = records.columns[name]
    is_listed = np.asarray(pc.is_in(values.text, pa.array(listed, values.text.type)))
    return is_listed.take(codes) if is_listed.any() else np.zeros(len(codes), dtype=bool)


def compared_codes(
    records: Records, schema: Schema, name: str, rows: Array | slice = slice(None)
) -> Array:
    """A column's value codes in some rows, with 0 for its placeholders."""
    codes, column = records.columns[name].codes, schema.columns[name]
    if not column.has_placeholders:
        return codes[rows]
    key = name, column.placeholders, column.paired_placeholders
    if key not in records.derived:
        is_blank = rows_with(records, name, column.placeholders)
        for value, other, its_value in column.paired_placeholders:
            is_blank |= rows_with(records, name, [value]) & rows_with(records, other, [its_value])
        records.derived[key] = codes * ~is_blank
    return records.derived[key][rows]
