"""Comparators with thresholds of one's own.

Every comparator's top level is equality after cleaning, and its lowest is "different".
"""

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lcformula import limits
from lcformula._typing import Array
from lcformula.exceptions import DataError, check_choice, check_count
from lcformula.linkage.comparisons import text
from lcformula.linkage.comparisons.values import SLACK, ValuePairs


class Comparator:
    """Cleans a column, and grades pairs of unequal values.

    Attributes
    ----------
    kind : str
        What the values are, which decides the field's place in the default formula.
    partial : tuple of str
        The names of the levels between "different" and "exact", lowest first.
    """

    kind = "text"
    partial: tuple[str, ...] = ()
    thresholds: tuple[float, ...] = ()

    @property
    def levels(self) -> tuple[str, ...]:
        return ("different", *self.partial, "exact")

    def clean(self, values: text.Text) -> text.Text:
        """Dates are cleaned apart from this, since their spelling depends on the whole file."""
        return _cleaner(self.kind)(values)

    def grade(self, pairs: ValuePairs) -> Array:
        """A level for each pair. It is ignored where the values are equal or blank."""
        return np.zeros(len(pairs), dtype=np.int8)

    def to_json(self) -> Any:
        return {
            "comparator": type(self).__name__,
            "thresholds": list(self.thresholds),
            "kind": self.kind,
        }

    def __repr__(self) -> str:
        arguments = [*(f"{value:g}" for value in self.thresholds), f"kind={self.kind!r}"]
        return f"{type(self).__name__}({', '.join(arguments)})"


def _number(value: str) -> str:
    value = value.strip()
    if value.casefold() in ("", "na", "n/a", "nan", "null", "."):
        return ""
    try:
        number = float(value)
    except ValueError:
        raise DataError("it holds a value that is not a plain number, such as 1234.5") from None
    return repr(number + 0.0) if math.isfinite(number) else ""


CLEANERS: dict[str, Callable[[text.Text], text.Text]] = {
    "given_name": text.letters_and_digits,
    "surname": text.letters_and_digits,
    "date": lambda values: values,
    "sex": text.sex,
    "address": text.address,
    "postcode": text.letters_and_digits,
    "place": text.letters_and_digits,
    "phone": text.phone,
    "email": text.words,
    "identifier": text.letters_and_digits,
    "text": text.words,
    "category": text.words,
}


def _cleaner(kind: str) -> Callable[[text.Text], text.Text]:
    return text.each(_number) if kind == "number" else CLEANERS[kind]


class Exact(Comparator):
    """Equal or different."""

    def __init__(self, *, kind: str = "category"):
        self.kind = _checked_kind(kind)


class _Thresholded(Comparator):
    label = ""

    def __init__(self, thresholds: Sequence[float], kind: str, largest: float, rising: bool):
        valid = all(isinstance(value, numbers.Real) and 0 < value < largest for value in thresholds)
        if not thresholds or not valid:
            raise DataError(
                f"{type(self).__name__} needs thresholds above 0 and below {largest:g}."
            )
        limits.enforce(len(thresholds) + 2, limits.LEVELS, "Levels of a comparator")
        self.kind = kind
        self.thresholds = tuple(sorted(set(map(float, thresholds)), reverse=not rising))
        self.partial = tuple(self.label.format(value) for value in self.thresholds)

    def _within(self, distances: Array) -> Array:
        return (distances[:, None] <= np.array(self.thresholds) + SLACK).sum(axis=1, dtype=np.int8)


class JaroWinkler(_Thresholded):
    """A level for each least similarity, as in ``JaroWinkler(0.92, 0.8, kind="surname")``."""

    label = "similarity {:g}"

    def __init__(self, *thresholds: float, kind: str = "text"):
        super().__init__(thresholds or (0.92, 0.8), _checked_kind(kind), 1, rising=True)

    def grade(self, pairs: ValuePairs) -> Array:
        levels = super().grade(pairs)
        at, similarity = pairs.jaro_winkler(self.thresholds[0])
        levels[at] = np.searchsorted(self.thresholds, similarity, side="right")
        return levels


class EditDistance(_Thresholded):
    """A level for each greatest number of edits. Exchanging two neighbours is one edit."""

    label = "edits {:g}"

    def __init__(self, *thresholds: int, kind: str = "text"):
        super().__init__(
            thresholds or (1, 2), _checked_kind(kind), limits.VALUE_LENGTH, rising=False
        )

    def grade(self, pairs: ValuePairs) -> Array:
        levels = super().grade(pairs)
        at, edits = pairs.edits(int(self.thresholds[0]))
        levels[at] = self._within(edits)
        return levels


class NumericDifference(_Thresholded):
    """A level for each greatest absolute difference."""

    label = "within {:g}"

    def __init__(self, *thresholds: float):
        super().__init__(thresholds, "number", math.inf, rising=False)

    def grade(self, pairs: ValuePairs) -> Array:
        return self._within(np.abs(np.subtract(*pairs.both(pairs.values.numbers))))


class DateDifference(_Thresholded):
    """A level for each greatest number of days apart."""

    label = "days {:g}"

    def __init__(self, *thresholds: float):
        super().__init__(thresholds, "date", math.inf, rising=False)

    def grade(self, pairs: ValuePairs) -> Array:
        return self._within(np.abs(np.subtract(*pairs.both(pairs.values.days))))


class Custom(Comparator):
    """A function of two cleaned values, the lesser first, that returns their level.

    Parameters
    ----------
    function : callable
        Returns a whole number from 0 (different) to ``levels - 1``. It sees no blanks, and no
        equal values: those take one further level, "exact".
    levels : int
    """

    def __init__(self, function: Callable[[str, str], int], levels: int = 2, *, kind: str = "text"):
        check_count("levels", levels, least=2)
        limits.enforce(levels + 1, limits.LEVELS, "Levels of a comparator")
        self.function, self.kind = function, _checked_kind(kind)
        self.partial = tuple(f"level {level}" for level in range(1, levels))

    def grade(self, pairs: ValuePairs) -> Array:
        levels, size = super().grade(pairs), len(pairs.values)
        left, right = pairs.numbers(np.flatnonzero(pairs.unequal))
        keys = left.astype(np.int64) * size + right
        distinct, inverse = np.unique(keys, return_inverse=True)
        found = [
            self.function(*sorted(both))
            for both in zip(*map(pairs.values.strings, np.divmod(distinct, size)), strict=True)
        ]
        for level in set(found) - set(range(len(self.partial) + 1)):
            raise DataError(
                f"A function returned {level!r}, not a level from 0 to {len(self.partial)}."
            )
        levels[pairs.unequal] = np.array(found, dtype=np.int8)[inverse]
        return levels


def _checked_kind(kind: str) -> str:
    check_choice("kind", kind, CLEANERS)
    return kind
