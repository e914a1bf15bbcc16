"""Dates in one column or several, at the precision that two files have."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from lcformula.exceptions import DataError, quietly
from lcformula.linkage.compare.kinds import Kind
from lcformula.linkage.inspection.requests import Draft, Request
from lcformula.linkage.records.date_styles import DateOrder, with_date_styles
from lcformula.linkage.records.raw import RawColumn, RawFile
from lcformula.linkage.schema.columns import Cell, Column, Reading
from lcformula.linkage.schema.comparisons import Role

# A part of the dates is masked if this share of them have one value there. It takes so many
# different dates to tell, unless that value is zero.
_MASKED, _LEAST_DATES = 0.6, 12
# Fewer dates than this lack a part by a slip of the finger.
_SOME_PARTIAL = 0.005
_PRECISIONS = ("year", "month", "date")
_AGE = r"^\s*(?:1?\d?\d(?:\.\d*)?)\s*(?i:y.*)?$"


def date_draft(request: Request, files: Sequence[RawFile], order: DateOrder) -> Draft:
    how = request.comparator
    readings = tuple(
        _reading(side, file, how.on) for side, file in zip(request.headers, files, strict=True)
    )
    column, kind, lacking = Column(readings, how.kind), how.kind, ["less precise"]
    note = ""
    if isinstance(how, Kind) and kind == "date":
        dates = _sampled_dates(column, files, order)
        exact = [
            found
            for found, reading in zip(dates, readings, strict=False)
            if reading.cells and reading.how != "age"
        ]
        finest = sorted(map(_precision, exact), key=_PRECISIONS.index)[-2:]
        kind = finest[0] if finest else kind
        if len(set(finest)) > 1:
            note = f"One tells no more than the {kind}, so both are compared by that."
        if any(found.share("-00$") > _SOME_PARTIAL for found in dates):
            lacking = []
        ages = sum(reading.how == "age" for reading in readings)
        if ages and sum(map(bool, request.headers)) - ages < 2:
            # An age tells a month no better than it tells a year.
            kind = "age" if kind == "date" else "year"
        column = replace(column, kind="date" if kind == "age" else kind)
    comparison = request.comparison(request.name, kind, Role.NOBODY, lacking)
    return Draft(replace(comparison, has_exact=kind != "age", note=note), {request.name: column})


def _reading(headers: tuple[str, ...], file: RawFile, on: str) -> Reading:
    """A date, an age with its date, or a year, a month and a day in any order."""
    if not headers:
        return Reading()
    if len(headers) > 3:
        raise DataError("A date is one column, an age and its date, or a year, a month and a day.")

    def share(header: str, pattern: str) -> float:
        return file.cell(Cell(header)).share(pattern)

    ages = [header for header in headers if share(header, _AGE) > 0.5]
    if len(headers) == 1:
        return (
            replace(Reading.of(*headers, how="age"), on=on) if on and ages else Reading.of(*headers)
        )
    year = max(headers, key=lambda header: share(header, r"\d{4}") > 0.5)
    others = [header for header in headers if header != year]
    days = [header for header in others if share(header, r"^\s*(1[3-9]|[2-8]\d|1\d\d)\b") > 0.2]
    if len(headers) == 2 and ages == others and (days or share(year, r"^\s*\d{4}\s*$") < 0.5):
        return Reading.of(*ages, year, how="age")
    return Reading.of(year, *sorted(others, key=days.__contains__), how="parts")


def _sampled_dates(column: Column, files: Sequence[RawFile], order: DateOrder) -> list[RawColumn]:
    """Cleaned dates, or none if the sample does not settle their style. The whole files may yet."""
    with quietly(), suppress(DataError):
        sources = [file.source for file in files]
        column = with_date_styles(column, sources, lambda n, _, count: count(files[n]), order)
        return [file.dates(reading) for file, reading in zip(files, column.readings, strict=True)]
    return []


def _precision(dates: RawColumn) -> str:
    counts = dates.tally()
    for precision, start in (("year", 5), ("month", 8)) if len(counts) else ():
        ends = pd.Series(counts.index).str[start:]
        # The root keeps one person's many rows from making a day look masked.
        shares = (counts**0.5).groupby(ends.to_numpy()).sum()
        end = shares.idxmax()
        is_known = (ends == end).sum() >= _LEAST_DATES or not end.strip("0-")
        if shares[end] > _MASKED * shares.sum() and is_known:
            return precision
    return "date"
