"""The default levels of each kind of field."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lcformula._typing import Array
from lcformula.exceptions import DataError, check_choice
from lcformula.linkage.comparisons import comparators
from lcformula.linkage.comparisons.comparators import Comparator, Custom
from lcformula.linkage.comparisons.values import ValuePairs

SWAPPED_NAME_LEVEL = 3


def _name(pairs: ValuePairs) -> Array:
    levels = pairs.same_start(1).view(np.int8)
    at, similarity = pairs.jaro_winkler(0.8)
    levels[at] = 2 + (similarity >= 0.92)
    at, _ = pairs.edits(1)
    levels[at[np.maximum(*pairs.both(pairs.values.lengths, at)) > 2]] = 3
    return levels


def _date(pairs: ValuePairs) -> Array:
    left, right = pairs.both(pairs.values.date_digits)
    apart = left ^ right
    levels = (apart < 0x10000).view(np.int8)
    at = np.flatnonzero(levels | (apart & 0xFFFF == 0))
    left, right, apart = left[at], right[at], apart[at]
    differing = (apart | apart >> 1 | apart >> 2 | apart >> 3) & 0x11111111
    parts = (differing > 0xFFFF).view(np.int8) + (differing & 0xFF00 > 0) + (differing & 0xFF > 0)
    swapped = left == (right & 0xFFFF0000 | (right & 0xFF) << 8 | (right >> 8) & 0xFF)
    levels[at[parts == 1]] = 2
    levels[at[swapped | (np.bitwise_count(differing) == 1)]] = 3
    return levels


def _typo(most: int) -> Callable[[ValuePairs], Array]:
    """Up to ``most`` edits; short values are allowed fewer."""

    def grade(pairs: ValuePairs) -> Array:
        levels = np.zeros(len(pairs), dtype=np.int8)
        levels[pairs.edits(most, characters_each=5)[0]] = 1
        return levels

    return grade


def _postcode(pairs: ValuePairs) -> Array:
    levels = pairs.same_start(3).view(np.int8)
    levels[pairs.edits(1)[0]] = 2
    return levels


def _identifier(pairs: ValuePairs) -> Array:
    levels = np.zeros(len(pairs), dtype=np.int8)
    at, edits = pairs.edits(2, characters_each=4)
    levels[at] = 3 - edits
    return levels


def _text(pairs: ValuePairs) -> Array:
    levels = np.zeros(len(pairs), dtype=np.int8)
    at, similarity = pairs.jaro_winkler(0.85)
    levels[at] = 1 + (similarity >= 0.94)
    return levels


_NAME_LEVELS = ("same initial", "similar", "typo")
_KINDS: dict[str, tuple[tuple[str, ...], Callable[[ValuePairs], Array] | None]] = {
    "given_name": (_NAME_LEVELS, _name),
    "surname": (_NAME_LEVELS, _name),
    "date": (("same year", "one part differs", "typo"), _date),
    "sex": ((), None),
    "address": (("typo",), _typo(3)),
    "postcode": (("same area", "typo"), _postcode),
    "place": (("typo",), _typo(2)),
    "phone": (("typo",), _typo(1)),
    "email": (("typo",), _typo(2)),
    "identifier": (("two typos", "typo"), _identifier),
    "text": (("similar", "typo"), _text),
    "category": ((), None),
}
KINDS = tuple(_KINDS)


class Kind(Comparator):
    """The default comparator of a kind."""

    def __init__(self, kind: str):
        check_choice("kind", kind, KINDS)
        self.kind, self.partial = kind, _KINDS[kind][0]

    def grade(self, pairs: ValuePairs) -> Array:
        return (_KINDS[self.kind][1] or super().grade)(pairs)

    def to_json(self) -> Any:
        return self.kind

    def __repr__(self) -> str:
        return self.kind


def as_comparator(given: Any) -> Comparator:
    """From a kind's name, a comparator, a function, or what ``to_json`` saved."""
    if isinstance(given, Comparator):
        return given
    if isinstance(given, type) and issubclass(given, Comparator):
        return given()
    if callable(given):
        return Custom(given)
    if not isinstance(given, dict):
        return Kind(given)
    name = given.get("comparator")
    if name in ("NumericDifference", "DateDifference"):
        return getattr(comparators, name)(*given["thresholds"])
    if name in ("Exact", "JaroWinkler", "EditDistance"):
        return getattr(comparators, name)(*given["thresholds"], kind=given["kind"])
    raise DataError("A model file cannot hold a comparison function. Give the same compare= again.")
