"""How each file writes its dates, as all its values and those of the other files show."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from lcformula.exceptions import DataError
from lcformula.linkage.records.date_evidence import date_evidence, date_style
from lcformula.linkage.records.day_numbers import ORIGINS, shared_origins
from lcformula.linkage.records.raw import RawFile
from lcformula.linkage.records.values import DistinctValues
from lcformula.linkage.schema.columns import Column, Reading
from lcformula.linkage.schema.sources import Source

# The user's date_order=: one order or origin for all files, or one for each.
DateOrder = str | tuple[str | None, ...] | None
# An engine's tally takes a file's number, the headers to read, and a function that counts something
# in a part of that file. It returns the sum of the counts over all the parts.
ValueCounter = Callable[[int, Sequence[str], Callable[[RawFile], Counter[Any]]], Counter[Any]]


def with_date_styles(
    column: Column, sources: Sequence[Source], tally: ValueCounter, order: DateOrder
) -> Column:
    """A column of dates with its style in each file. If one lacks centuries, all drop them."""
    orders = order if isinstance(order, tuple | list) else [order] * len(sources)
    if len(orders) != len(sources):
        raise DataError("date_order= takes one order, or one for each file.")
    titles = [
        f"{header!r} in {source.title}"
        for header, source in zip(column.headers, sources, strict=True)
    ]
    readings, guesses = [], []
    for number, reading in enumerate(column.readings):
        # Separate parts are always joined with the year first.
        file_order = "ymd" if reading.derivation == "parts" else orders[number]
        evidence: Counter[str] = Counter()
        if reading.cells:
            evidence = tally(number, reading.headers, partial(_evidence, reading))
        style = date_style(evidence, file_order, titles[number])
        readings.append(replace(reading, style=style))
        guesses.append(None if file_order in ORIGINS else style.origin)

    readings = _with_shared_origins(readings, guesses, titles, tally)
    has_century = column.kind == "day" or all(reading.style.has_century for reading in readings)
    readings = [_with_style(reading, has_century=has_century) for reading in readings]
    return replace(column, readings=tuple(readings))


def _with_shared_origins(
    readings: Sequence[Reading],
    guesses: Sequence[str | None],
    titles: Sequence[str],
    tally: ValueCounter,
) -> list[Reading]:
    """The readings with each guessed origin of day numbers settled against one other file.

    A guess of None marks a file whose dates are certain. If there is such a file, all others are
    settled against it.
    """
    readings, guesses = list(readings), list(guesses)
    dated_files = [number for number, reading in enumerate(readings) if reading.cells]
    anchor = min(dated_files, key=lambda number: guesses[number] is not None)
    for other in dated_files:
        if other == anchor or not (guesses[anchor] or guesses[other]):
            continue
        pair = sorted((anchor, other))
        day_counts = [
            tally(i, readings[i].headers, partial(_day_counts, readings[i])) for i in pair
        ]
        origins = shared_origins(day_counts, [guesses[i] for i in pair], [titles[i] for i in pair])
        for number, origin in zip(pair, origins, strict=True):
            if origin:
                readings[number] = _with_style(readings[number], origin=origin)
            guesses[number] = None
    return readings


def _with_style(reading: Reading, **changes: Any) -> Reading:
    return replace(reading, style=reading.style._replace(**changes))


def _evidence(reading: Reading, file: RawFile) -> Counter[str]:
    column = file.uncleaned(reading)
    return date_evidence(column.values, column.counts)


def _day_counts(reading: Reading, file: RawFile) -> Counter[int]:
    """How many records have each date, by its number of days since 1970."""
    codes, dates = file.dates(reading)
    days = pd.Series(DistinctValues(dates).days[codes]).dropna().astype(int)
    return Counter(days.value_counts().to_dict())
