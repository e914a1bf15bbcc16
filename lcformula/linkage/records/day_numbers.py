"""Dates that are written as numbers of days, and the day from which they count."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from lcformula._typing import Array
from lcformula.exceptions import DataError

# Spreadsheets count from the first of these, SAS and Stata from the second, and R from the third.
ORIGINS = {
    "days1900": np.datetime64("1899-12-30"),
    "days1960": np.datetime64("1960-01-01"),
    "days1970": np.datetime64("1970-01-01"),
}
SPREADSHEET = "days1900"

DAY_NUMBER = re.compile(r"(-?\d{1,7})(\.\d+)?")
# Years and codes for a blank, such as -99, are no sign of day numbers.
_TELLING = re.compile(r"-(?!9+$)\d{2,5}|\d{5}(\.\d+)?|[1-9]\d\d|(?!1|2[01])[1-9]\d{3}")
# The right origin must lead every other by so many standard deviations of chance.
_CLEAR_LEAD = 4
# So many of a column's dates may be mistyped, at either end of its range.
_ODD_SHARE = 0.02
_NEARBY_SHIFTS = np.array([*range(-15, 0), *range(1, 16)])


def day_evidence(value: str) -> tuple[str, ...]:
    """Whether a value speaks for "days", and whether it is "negative"."""
    if not _TELLING.fullmatch(value):
        return ()
    return ("days", "negative") if value.startswith("-") else ("days",)


def likeliest_origin(evidence: Counter[str]) -> str | None:
    """The origin that a column suggests by itself, or None if it holds no day numbers."""
    if 2 * evidence["days"] <= evidence["values"]:
        return None
    # Few dates in a spreadsheet lie before its origin.
    return "days1960" if evidence["negative"] > _ODD_SHARE * evidence["values"] else SPREADSHEET


def shared_origins(
    days: Sequence[Counter[int]], guesses: Sequence[str | None], places: Sequence[str]
) -> tuple[str | None, ...]:
    """The origins under which two files share the most dates.

    ``days`` counts each file's dates, as days since 1970 under its guess. A guess of None marks a
    file whose dates are certain.
    """
    options = [[guess, *sorted(set(ORIGINS) - {guess})] if guess else [None] for guess in guesses]
    by_shift: dict[int, tuple[str | None, ...]] = {}
    possible = set()
    for origins in itertools.product(*options):
        moves = list(map(_move, guesses, origins))
        shift = moves[0] - moves[1]
        by_shift.setdefault(shift, origins)
        if all(map(_is_possible, days, guesses, origins)) and _overlap(days, shift):
            possible.add(shift)
    if not possible or not all(days):
        return tuple(guesses)
    excess, spread = np.array([_excess(days, shift) for shift in by_shift]).T
    best, second = np.argsort(-excess)[:2]
    if excess[best] - excess[second] > _CLEAR_LEAD * np.hypot(spread[best], spread[second]):
        return list(by_shift.values())[best]
    if len(possible) == 1:
        return by_shift[possible.pop()]
    place = next(place for place, guess in zip(places, guesses, strict=True) if guess)
    raise DataError(
        f"The dates of {place} are numbers of days, and the files do not settle from when. Give "
        'date_order="days1900" for a spreadsheet\'s, "days1960" for those of SAS or Stata, or '
        '"days1970" for those of R (--date-order).'
    )


def _move(guess: str | None, origin: str | None) -> int:
    return int((ORIGINS[origin] - ORIGINS[guess]).astype(int)) if guess and origin else 0


def _middle(days: Counter[int]) -> Array:
    """The range of a column's days, without the odd ones at either end."""
    values, counts = np.array(sorted(days.items()) or [(0, 1)]).T
    return values[
        counts.cumsum().searchsorted(counts.sum() * np.array([_ODD_SHARE, 1 - _ODD_SHARE]))
    ]


def _is_possible(days: Counter[int], guess: str | None, origin: str | None) -> bool:
    """Besides the guess, the origin of SAS is possible if it puts no dates in the future."""
    today = np.datetime64("today").astype(int)
    return origin == guess or (
        origin == "days1960" and _middle(days)[1] + _move(guess, origin) <= today
    )


def _overlap(days: Sequence[Counter[int]], shift: int) -> bool:
    left, right = _middle(days[0]) + shift, _middle(days[1])
    return bool(left[0] <= right[1] and right[0] <= left[1])


def _excess(days: Sequence[Counter[int]], shift: int) -> tuple[float, float]:
    """The pairs of one day at a shift, less those at nearby shifts; and the spread of those.

    Matches show at the right shift alone, whatever the ages in each file.
    """
    (left, left_counts), (right, right_counts) = (np.array(sorted(d.items())).T for d in days)

    def pairs(shift: int) -> float:
        _, ours, theirs = np.intersect1d(left + shift, right, True, return_indices=True)
        # A date that stands for a blank in both files must not decide.
        return float(np.sqrt(left_counts[ours] * right_counts[theirs]).sum())

    chance = np.array([pairs(shift + nearby) for nearby in _NEARBY_SHIFTS])
    return pairs(shift) - chance.mean(), max(chance.std(), 1.0)
