"""How each file writes its dates, as all its values and the other file's show."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from lcformula.exceptions import DataError
from lcformula.linkage.records.dates import date_evidence, date_style
from lcformula.linkage.records.day_numbers import ORIGINS, shared_origins
from lcformula.linkage.records.raw import RawFile
from lcformula.linkage.records.values import Values
from lcformula.linkage.schema.columns import Column, Reading
from lcformula.linkage.schema.sources import Source

DateOrder = str | tuple[str | None, str | None] | None
# The sum of a function over the parts of a file, given the file's number and the headers needed.
Tally = Callable[[int, Sequence[str], Callable[[RawFile], Counter[Any]]], Counter[Any]]


def _evidence(reading: Reading, file: RawFile) -> Counter[str]:
    written = file.written(reading)
    return date_evidence(written.values, written.counts)


def _day_counts(reading: Reading, file: RawFile) -> Counter[int]:
    """How many records have each day since 1970."""
    codes, dates = file.dates(reading)
    return Counter(
        pd.Series(Values(dates).days[codes]).dropna().astype(int).value_counts().to_dict()
    )


def with_date_styles(
    column: Column, sources: Sequence[Source], tally: Tally, order: DateOrder
) -> Column:
    """A column of dates with its style in each file. If one lacks centuries, both drop them."""
    orders = order if isinstance(order, tuple | list) else [order] * len(sources)
    if len(orders) != len(sources):
        raise DataError("date_order= takes one order, or one for each file.")
    places = [f"{h!r} in {source.title}" for h, source in zip(column.headers, sources, strict=True)]

    def summed(
        count: Callable[..., Counter[Any]], readings: Sequence[Reading]
    ) -> list[Counter[Any]]:
        return [
            tally(n, r.headers, partial(count, r)) if r.cells else Counter()
            for n, r in enumerate(readings)
        ]

    orders = [
        "ymd" if r.how == "parts" else o for r, o in zip(column.readings, orders, strict=True)
    ]
    styles = list(map(date_style, summed(_evidence, column.readings), orders, places))
    guesses = [None if o in ORIGINS else s.origin for s, o in zip(styles, orders, strict=True)]
    if len(sources) == 2 and any(guesses):
        guessed = [replace(r, style=s) for r, s in zip(column.readings, styles, strict=True)]
        origins = shared_origins(summed(_day_counts, guessed), guesses, places)
        styles = [s._replace(origin=o or s.origin) for s, o in zip(styles, origins, strict=True)]
    has_century = column.kind == "day" or all(style.has_century for style in styles)
    readings = (
        replace(reading, style=style._replace(has_century=has_century))
        for reading, style in zip(column.readings, styles, strict=True)
    )
    return replace(column, readings=tuple(readings))
