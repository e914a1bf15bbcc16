"""The field of a date that is in one column or several, at the precision that two files have."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from lcformula.exceptions import DataError, silence_warnings
from lcformula.linkage.compare.kinds import Kind
from lcformula.linkage.inspection.requests import Draft, Request
from lcformula.linkage.records.date_styles import DateOrder, with_date_styles
from lcformula.linkage.records.raw import RawColumn, RawFile
from lcformula.linkage.schema.columns import Column, Reading
from lcformula.linkage.schema.comparisons import Role

# These are the precisions of dates, the coarsest first.
_PRECISIONS = ("year", "month", "date")
# A day, or a month and day, is masked if over this share of the dates have the same one. No real
# day comes near that, and a masked file may still have some full dates.
_MASKED_SHARE = 0.6
# Fewer different dates than this can share a day by chance, unless that day is zero.
_LEAST_MASKED_DATES = 12
# Up to this share of dates without a day are slips, which do not deserve a level.
_STRAY_PARTIAL_DATES = 0.005

_AGE = r"^\s*(?:1?\d?\d(?:\.\d*)?)\s*(?i:y.*)?$"
_HAS_YEAR = r"\d{4}"
_ONLY_YEAR = r"^\s*\d{4}\s*$"
_ABOVE_TWELVE = r"^\s*(1[3-9]|[2-8]\d|1\d\d)\b"
# A column holds no months if this share of it is above 12. Some 60% of days are, and of months only
# the mistyped.
_ABOVE_TWELVE_SHARE = 0.2


def date_draft(request: Request, files: Sequence[RawFile], order: DateOrder) -> Draft:
    """The field of a date or a year. The default kind "date" adapts to what the files tell."""
    comparator = request.comparator
    readings = tuple(
        _reading(headers, file, comparator.age_date)
        for headers, file in zip(request.headers, files, strict=True)
    )
    column = Column(readings, comparator.kind)
    if not isinstance(comparator, Kind) or comparator.kind != "date":
        comparison = request.comparison(request.name, comparator.kind, Role.NOBODY)
        return Draft(comparison, {request.name: column})

    dates = _sampled_dates(column, files, order)
    kind, note = _shared_precision(dates, readings)
    if _depends_on_ages(readings):
        # An age tells a month no better than it tells a year.
        kind = "age" if kind == "date" else "year"
    has_partial_dates = any(side.share_matching("-00$") > _STRAY_PARTIAL_DATES for side in dates)
    omitted_levels = [] if has_partial_dates else ["less precise"]
    comparison = request.comparison(request.name, kind, Role.NOBODY, omitted_levels)
    return Draft(
        replace(comparison, has_exact=kind != "age", note=note),
        {request.name: replace(column, kind="date" if kind == "age" else kind)},
    )


def _reading(headers: tuple[str, ...], file: RawFile, age_date: str) -> Reading:
    """How a file gives a date: whole, as an age with its date, or as its parts in any order."""
    if not headers:
        return Reading()
    if len(headers) > 3:
        raise DataError("A date is one column, an age and its date, or a year, a month and a day.")

    def mostly_matches(header: str, pattern: str) -> bool:
        return file.share_matching(header, pattern) > 0.5

    def exceeds_months(header: str) -> bool:
        return file.share_matching(header, _ABOVE_TWELVE) > _ABOVE_TWELVE_SHARE

    if len(headers) == 1:
        if age_date and mostly_matches(headers[0], _AGE):
            return replace(Reading.from_headers(*headers, derivation="age"), age_date=age_date)
        return Reading.from_headers(*headers)

    year = next((header for header in headers if mostly_matches(header, _HAS_YEAR)), headers[0])
    others = [header for header in headers if header != year]
    small_numbers = [header for header in headers if mostly_matches(header, _AGE)]
    if len(headers) == 2 and small_numbers == others:
        # Beside bare years, numbers up to 12 are months. Otherwise they are ages.
        has_bare_years = file.share_matching(year, _ONLY_YEAR) >= 0.5
        if not has_bare_years or any(map(exceeds_months, others)):
            return Reading.from_headers(*others, year, derivation="age")
    # The sort puts the day after the month, and keeps their order if the values do not tell.
    return Reading.from_headers(year, *sorted(others, key=exceeds_months), derivation="parts")


def _sampled_dates(column: Column, files: Sequence[RawFile], order: DateOrder) -> list[RawColumn]:
    """Each sample's cleaned dates, or an empty list if the samples do not settle their style.

    Errors and warnings wait for the whole files, which may yet settle it.
    """
    with silence_warnings(), suppress(DataError):
        sources = [file.source for file in files]
        column = with_date_styles(column, sources, lambda i, _, count: count(files[i]), order)
        return [file.dates(reading) for file, reading in zip(files, column.readings, strict=True)]
    return []


def _depends_on_ages(readings: Sequence[Reading]) -> bool:
    """Whether some file has ages, and no two files have dates to compare."""
    is_age = [reading.derivation == "age" for reading in readings if reading.cells]
    return any(is_age) and is_age.count(False) < 2


def _shared_precision(dates: Sequence[RawColumn], readings: Sequence[Reading]) -> tuple[str, str]:
    """The finest precision that two files have, and a note for the user if one file has more."""
    precisions = [
        _precision(side)
        for side, reading in zip(dates, readings, strict=False)
        if reading.cells and reading.derivation != "age"
    ]
    if not precisions:
        return "date", ""
    two_finest = sorted(precisions, key=_PRECISIONS.index)[-2:]
    shared, finest = two_finest[0], two_finest[-1]
    if shared == finest:
        return shared, ""
    return shared, f"One tells no more than the {shared}, so both are compared by that."


def _precision(dates: RawColumn) -> str:
    """How much one file's dates tell: only the "year", the "month" too, or the whole "date"."""
    counts = dates.value_counts()
    if counts.empty:
        return "date"
    if _is_masked(counts, len("yyyy-")):
        return "year"
    return "month" if _is_masked(counts, len("yyyy-mm-")) else "date"


def _is_masked(counts: pd.Series, start: int) -> bool:
    """Whether most of the counted dates are the same from this character on."""
    endings = pd.Series(counts.index).str[start:]
    # The root keeps one person's many rows from making a day look masked.
    weights = (counts**0.5).groupby(endings.to_numpy()).sum()
    commonest = weights.idxmax()
    is_zero = not commonest.strip("0-")
    if not is_zero and (endings == commonest).sum() < _LEAST_MASKED_DATES:
        return False
    return weights[commonest] > _MASKED_SHARE * weights.sum()
