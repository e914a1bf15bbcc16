"""Kinds: the user's shorthand for a column's cleaning, its levels and its role."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from lcformula.exceptions import DataError, check_choice, listing
from lcformula.linkage.compare.comparators import (
    KINDS,
    Comparator,
    Custom,
    DateDifference,
    EditDistance,
    JaroWinkler,
    NumericDifference,
)
from lcformula.linkage.schema.comparisons import Comparison, Condition, Level, Role
from lcformula.linkage.schema.recognition import is_title, recognise
from lcformula.linkage.schema.schema import Column, Schema
from lcformula.linkage.schema.sources import Name, Source, locate


def _level(name: str, *conditions: Condition) -> Level:
    return Level(name, conditions)


_NAME = (
    _level("same initial", Condition("same_start", 1)),
    _level("similar", Condition("jaro_winkler", 0.8)),
    _level(
        "typo",
        Condition("jaro_winkler", 0.92),
        Condition("edits", 1, shortest=3),
        Condition("crosswise", 0.88),
    ),
)
_WORD = (_level("typo", Condition("edits", 2, characters_each=5)),)
_CODE = (
    _level("two typos", Condition("edits", 2, characters_each=4)),
    _level("typo", Condition("edits", 1, characters_each=4)),
)
_RARE_PARTS = tuple(
    _level(f"overlap {least:g}", Condition("cosine", least))
    for least in (0.15, 0.3, 0.5, 0.7, 0.85)
)
_LEVELS = {
    "given_name": _NAME,
    "surname": _NAME,
    "date": (
        _level("two digits differ", Condition("date_digits", 2)),
        _level("same year", Condition("same_start", 4)),
        _level("one part differs", Condition("date_parts", 1)),
        _level("typo", Condition("date_digits", 1), Condition("day_for_month", 1)),
    ),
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
_ROLES = {
    "given_name": Role.NAME,
    **dict.fromkeys(["date", "sex", "identifier"], Role.NOBODY),
    **dict.fromkeys(["surname", "email"], Role.FAMILY),
    **dict.fromkeys(["address", "postcode", "place", "phone"], Role.HOME),
}
_WITH_THRESHOLDS: dict[str, Callable[..., Comparator]] = {
    "within": NumericDifference,
    "days": DateDifference,
    "edits": EditDistance,
    "similarity": JaroWinkler,
}


class Kind(Comparator):
    """The default comparator of a kind."""

    def __init__(self, kind: str):
        super().__init__(kind)
        self.partial = _LEVELS.get(kind, ())

    def __repr__(self) -> str:
        return self.kind


def read_schema(sources: Sequence[Source], compare: Mapping[Name, Any] | None) -> Schema:
    """The schema that ``compare=`` asks for, or else the one that the headers suggest."""
    if compare is None:
        chosen = list(recognise(sources).items())
        if len(chosen) < 2:
            raise DataError(
                f"Too few columns are recognised by name among {listing(sources[0].headers)}. "
                f"Give compare= (--compare), with kinds from {listing(KINDS)}."
            )
    elif isinstance(compare, Mapping) and compare:
        chosen = [(locate(name, sources), how) for name, how in compare.items()]
    else:
        raise DataError('compare= maps columns to kinds, as in {"last": "surname", "dob": "date"}.')
    comparators = [(headers, _as_comparator(how)) for headers, how in chosen]
    columns = {headers[0]: Column(headers, how.kind) for headers, how in comparators}
    has_names = any(column.kind == "given_name" for column in columns.values())
    comparisons = [
        Comparison(
            headers[:1], how.partial, _role(headers, how.kind, has_names), repr(how), how.function
        )
        for headers, how in comparators
    ]
    return Schema(tuple(sources), columns, _with_swaps(comparisons, columns))


def _as_comparator(given: Any) -> Comparator:
    """From a kind, text such as "within:1:5", a comparator or its class, or a function."""
    if isinstance(given, type) and issubclass(given, Comparator):
        given = given()  # type: ignore[call-arg]
    if isinstance(given, Comparator):
        return given
    if isinstance(given, str) and ":" in given:
        name, *thresholds = given.split(":")
        check_choice("comparator", name, _WITH_THRESHOLDS)
        return _WITH_THRESHOLDS[name](*pd.to_numeric(thresholds, errors="coerce"))
    return Custom(given) if callable(given) else Kind(given)


def _role(headers: Sequence[str], kind: str, has_names: bool) -> Role:
    # Beside a person's given name, a name or title is that of an employer, a school or a work.
    if kind == "text" and not has_names and any(map(is_title, headers)):
        return Role.TITLE
    return _ROLES.get(kind, Role.ANYBODY)


def _with_swaps(
    comparisons: Sequence[Comparison], columns: Mapping[str, Column]
) -> tuple[Comparison, ...]:
    """Given names may be swapped with surnames."""
    swappable = [comparison.name for comparison in comparisons if comparison.uses("crosswise")]

    def partners(name: str) -> list[str]:
        others = (other for other in swappable if columns[other].kind != columns[name].kind)
        return list(others) if name in swappable else []

    return tuple(
        replace(comparison, columns=(comparison.name, *partners(comparison.name)))
        for comparison in comparisons
    )
