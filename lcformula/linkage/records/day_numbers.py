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
_SAS = "days1960"

# The fraction of a day number is the time of day.
DAY_NUMBER = re.compile(r"(-?\d{1,7})(\.\d+)?")
# These numbers suggest days. They leave out years, and codes for a blank such as -99.
_LIKELY_DAY_NUMBER = re.compile(r"-(?!9+$)\d{2,5}|\d{5}(\.\d+)?|[1-9]\d\d|(?!1|2[01])[1-9]\d{3}")
# The right origin must lead every other by this many standard deviations. A wrong origin would
# spoil every date, whereas a doubt only makes the user name the origin.
_CLEAR_LEAD = 4
# This share of a column's dates, at either end of its range, may be typos.
_OUTLYING_SHARE = 0.02
# Shifts of up to half a month show how many dates two files share by chance. They are near enough
# to leave the overlap of the files' distributions as it is.
_NEARBY_SHIFTS = np.array([*range(-15, 0), *range(1, 16)])
# In tiny files no nearby shift finds anything, and one shared date would then seem a clear lead.
_LEAST_DEVIATION = 1.0


def day_evidence(value: str) -> tuple[str, ...]:
    """The keys of date evidence that a value supports: "days", and perhaps "negative"."""
    if not _LIKELY_DAY_NUMBER.fullmatch(value):
        return ()
    return ("days", "negative") if value.startswith("-") else ("days",)


def likeliest_origin(evidence: Counter[str]) -> str | None:
    """The origin that a column suggests by itself, or None unless most values are day numbers."""
    if 2 * evidence["days"] <= evidence["values"]:
        return None
    # Few dates in a spreadsheet lie before its origin.
    has_negatives = evidence["negative"] > _OUTLYING_SHARE * evidence["values"]
    return _SAS if has_negatives else SPREADSHEET


def shared_origins(
    day_counts: Sequence[Counter[int]], guesses: Sequence[str | None], titles: Sequence[str]
) -> tuple[str | None, ...]:
    """The origins under which two files share the most dates, or else the only possible ones.

    Parameters
    ----------
    day_counts : two Counters
        Each file's records by their date, in days since 1970 under the guessed origin.
    guesses : two of str or None
        Each file's guessed origin. A file whose dates are certain has None, also in the result.
    titles : two of str
        What the error calls each column, if the files leave the origins in doubt.
    """
    # Only the shift of the first file against the second can be seen. Of the origins that give one
    # shift, those are kept that come first, which favours the guesses.
    origins_by_shift: dict[int, tuple[str | None, ...]] = {}
    possible_shifts = set()
    for origins in itertools.product(*map(_origins_to_try, guesses)):
        first_move, second_move = map(_days_between, guesses, origins)
        shift = first_move - second_move
        origins_by_shift.setdefault(shift, origins)
        is_possible = all(map(_is_possible, day_counts, guesses, origins))
        if is_possible and _ranges_overlap(day_counts, shift):
            possible_shifts.add(shift)
    if not possible_shifts or not all(day_counts):
        return tuple(guesses)

    shifts = list(origins_by_shift)
    excess, deviation = np.array([_excess_agreement(day_counts, shift) for shift in shifts]).T
    best, second = np.argsort(-excess)[:2]
    if excess[best] - excess[second] > _CLEAR_LEAD * np.hypot(deviation[best], deviation[second]):
        return origins_by_shift[shifts[best]]
    if len(possible_shifts) == 1:
        return origins_by_shift[possible_shifts.pop()]
    title = titles[0] if guesses[0] else titles[1]
    raise DataError(
        f"The dates of {title} are numbers of days, and the files do not settle from when. Give "
        'date_order="days1900" for a spreadsheet\'s, "days1960" for those of SAS or Stata, or '
        '"days1970" for those of R (--date-order).'
    )


def _origins_to_try(guess: str | None) -> Sequence[str | None]:
    return [guess, *sorted(set(ORIGINS) - {guess})] if guess else [None]


def _days_between(guess: str | None, origin: str | None) -> int:
    """How many days later a file's dates are under an origin than under the guess."""
    return int((ORIGINS[origin] - ORIGINS[guess]).astype(int)) if guess and origin else 0


def _trimmed_range(day_counts: Counter[int]) -> Array:
    """The first and last of a column's days, without the outliers at either end."""
    days, counts = np.array(sorted(day_counts.items()) or [(0, 1)]).T
    ranks = counts.sum() * np.array([_OUTLYING_SHARE, 1 - _OUTLYING_SHARE])
    return days[counts.cumsum().searchsorted(ranks)]


def _is_possible(day_counts: Counter[int], guess: str | None, origin: str | None) -> bool:
    """The guess is possible, and so is the origin of SAS if it puts no dates in the future."""
    if origin == guess:
        return True
    if origin != _SAS:
        return False
    last_day = _trimmed_range(day_counts)[1] + _days_between(guess, origin)
    return last_day <= np.datetime64("today").astype(int)


def _ranges_overlap(day_counts: Sequence[Counter[int]], shift: int) -> bool:
    left, right = _trimmed_range(day_counts[0]) + shift, _trimmed_range(day_counts[1])
    return bool(left[0] <= right[1] and right[0] <= left[1])


def _excess_agreement(day_counts: Sequence[Counter[int]], shift: int) -> tuple[float, float]:
    """How much more two files' dates agree at a shift than at nearby ones, and its deviation.

    Matches show at the right shift alone, whatever the distribution of dates in each file.
    """
    left_days, left_counts = np.array(sorted(day_counts[0].items())).T
    right_days, right_counts = np.array(sorted(day_counts[1].items())).T

    def agreement(shift: int) -> float:
        _, in_left, in_right = np.intersect1d(
            left_days + shift, right_days, assume_unique=True, return_indices=True
        )
        # The root keeps a date that stands for a blank in both files from deciding.
        return float(np.sqrt(left_counts[in_left] * right_counts[in_right]).sum())

    by_chance = np.array([agreement(shift + nearby) for nearby in _NEARBY_SHIFTS])
    return agreement(shift) - by_chance.mean(), max(by_chance.std(), _LEAST_DEVIATION)
