"""Kinds: the user's shorthand for a column's cleaning, its levels and its role."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from lcformula.exceptions import DataError, check_choice
from lcformula.linkage.compare.comparators import (
    KINDS,
    Comparator,
    Custom,
    DateDifference,
    Distance,
    EditDistance,
    JaroWinkler,
    NumericDifference,
)
from lcformula.linkage.schema.columns import DATED
from lcformula.linkage.schema.comparisons import Condition, Level, Role
from lcformula.linkage.schema.headers import is_title
from lcformula.linkage.schema.recognition import ANY_NAME


def _level(name: str, *conditions: Condition) -> Level:
    return Level(name, conditions)


# Any item in common reaches this share.
_ANY_ITEM = 1e-6


def _one_of(name: str, companion: str) -> Level:
    """Two records share one of their forms of a name, perhaps with a typo."""
    return _level(
        name,
        Condition("shared_items", _ANY_ITEM, companion=companion),
        Condition("item_edits", 1, shortest=5, companion=companion),
    )


_UNLIKE_NAMES = (
    _level("same initial", Condition("same_start", 1)),
    _level("similar", Condition("jaro_winkler", 0.8)),
    _one_of("other name", "other names"),
)
_ALIKE_NAMES = (
    _one_of("part", "parts"),
    _level(
        "typo",
        Condition("jaro_winkler", 0.92),
        Condition("edits", 1, shortest=3),
        Condition("crosswise", 0.88),
    ),
)
_INITIAL = _level("initial", Condition("initial", 1))
_TWO_DIGITS = _level("two digits differ", Condition("date_digits", 2))
_SAME_YEAR = _level("same year", Condition("same_start", 4))
_WORD = (_level("typo", Condition("edits", 2, characters_each=5)),)
_CODE = (
    _level("two typos", Condition("edits", 2, characters_each=4)),
    _level("typo", Condition("edits", 1, characters_each=4)),
)
_RARE_PARTS = tuple(
    _level(f"overlap {least:g}", Condition("cosine", least))
    for least in (0.15, 0.3, 0.5, 0.7, 0.85)
)
# A level that no value of the files can reach, such as "nickname", is left out of a linkage.
LEVELS = {
    "given_name": (
        *_UNLIKE_NAMES,
        _INITIAL,
        _level("nickname", Condition("nickname", 1)),
        *_ALIKE_NAMES,
    ),
    "middle_name": (_level("typo", Condition("jaro_winkler", 0.88)), _INITIAL),
    "surname": (*_UNLIKE_NAMES, *_ALIKE_NAMES),
    "date": (
        _TWO_DIGITS,
        _SAME_YEAR,
        _level("one part differs", Condition("date_parts", 1)),
        _level("typo", Condition("date_digits", 1), Condition("day_for_month", 1)),
        _level("less precise", Condition("less_precise", 1)),
    ),
    "month": (_TWO_DIGITS, _SAME_YEAR, _level("typo", Condition("date_digits", 1))),
    "year": (
        _level("one digit differs", Condition("date_digits", 1)),
        *NumericDifference(1, 2, 5).partial,
    ),
    # An age gives a birth date to within half a year either way, and two ages agree within a year.
    "age": tuple(
        _level(name, Condition("days", days))
        for name, days in {
            "3 years off": 1280,
            "a year off": 549,
            "nearly fits": 366,
            "fits": 184,
        }.items()
    ),
    "list": (
        _level("an item shared", Condition("shared_items", _ANY_ITEM)),
        _level("half shared", Condition("shared_items", 0.5)),
    ),
    "location": Distance(0.1, 1, 5, 25).partial,
    "organisation": _RARE_PARTS,
    "address": _RARE_PARTS,
    "postcode": (
        _level("two typos", Condition("edits", 2)),
        _level("same area", Condition("same_start", 3)),
        _level("typo", Condition("edits", 1)),
    ),
    "place": _WORD,
    "phone": _CODE,
    "email": _WORD,
    "identifier": _CODE,
    "text": _RARE_PARTS,
}
LISTABLE = (
    "category",
    "text",
    "organisation",
    "phone",
    "email",
    "identifier",
    "address",
    "postcode",
    "place",
)
_ROLES = {
    "given_name": Role.NAME,
    **dict.fromkeys([*DATED, "middle_name", "suffix", "sex", "identifier"], Role.NOBODY),
    **dict.fromkeys(["surname", "email"], Role.FAMILY),
    **dict.fromkeys(["address", "postcode", "place", "location", "phone"], Role.HOME),
}
_WITH_THRESHOLDS: dict[str, Callable[..., Comparator]] = {
    "within": NumericDifference,
    "days": DateDifference,
    "km": Distance,
    "edits": EditDistance,
    "similarity": JaroWinkler,
}


class Kind(Comparator):
    """The default comparator of a kind, such as "surname", "list:phone" or "age:2020-04-01"."""

    def __init__(self, label: str):
        self.label, (kind, _, detail) = (
            label,
            label.replace("organization", "organisation").partition(":"),
        )
        if kind == "list":
            self.is_list, kind, detail = True, detail or "category", ""
            check_choice("list", kind, LISTABLE)
        if kind == "age":
            if not re.fullmatch(r"\d{4}-\d\d-\d\d", detail):
                raise DataError(
                    'An age needs its date, as in "age:2020-04-01". If a column has the date, give '
                    'both columns the kind "date", as "age+visit_date".'
                )
            self.on, kind, detail = detail, "date", ""
        if kind != ANY_NAME:
            check_choice("kind", kind + f":{detail}" * bool(detail), [*KINDS, "full_name", "list"])
        self.kind = kind

    def __repr__(self) -> str:
        return self.label


def as_comparator(given: Any) -> Comparator:
    """From a kind, text such as "within:1:5", a comparator or its class, or a function."""
    if isinstance(given, type) and issubclass(given, Comparator):
        given = given()  # type: ignore[call-arg]
    if isinstance(given, Comparator):
        return given
    if callable(given):
        return Custom(given)
    name, *thresholds = str(given).split(":")
    if not thresholds or name in ("list", "age"):
        return Kind(str(given))
    check_choice("comparator", name, _WITH_THRESHOLDS)
    return _WITH_THRESHOLDS[name](*pd.to_numeric(thresholds, errors="coerce"))


def role_of(kind: str, headers: Sequence[str], has_names: bool) -> Role:
    # Beside a person's given name, a name or title is that of an employer, a school or a work.
    names_a_thing = kind == "organisation" or (kind == "text" and any(map(is_title, headers)))
    return Role.TITLE if names_a_thing and not has_names else _ROLES.get(kind, Role.ANYBODY)
