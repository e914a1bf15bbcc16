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
from lcformula.linkage.records.values import DistinctValues
from lcformula.linkage.schema.columns import Column, Reading
from lcformula.linkage.schema.sources import Source

DateOrder = str | tuple[str | None, ...] | None
# The sum of a function over the parts of a file, given the file's number and the headers needed.
ValueCounter = Callable[[int, Sequence[str], Callable[[RawFile], Counter[Any]]], Counter[Any]]


def _evidence(reading: Reading, file: RawFile) -> Counter[str]:
    written = file.written(reading)
    return date_evidence(written.values, written.counts)


def _day_counts(reading: Reading, file: RawFile) -> Counter[int]:
    """How many records have each day since 1970."""
    codes, dates = file.dates(reading)
    return Counter(
        pd.Series(DistinctValues(dates).days[codes]).dropna().astype(int).value_counts().to_dict()
    )


def with_date_styles(
    column: Column, sources: Sequence[Source], tally: ValueCounter, order: DateOrder
) -> Column:
    """A column of dates with its style in each file. If one lacks centuries, all drop them."""
    orders = order if isinstance(order, tuple | list) else [order] * len(sources)
    if len(orders) != len(sources):
        raise DataError("date_order= takes one order, or one for each file.")
    places = [f"{h!r} in {source.title}" for h, source in zip(column.headers, sources, strict=True)]

    def summed(count: Callable[..., Counter[Any]], number: int, reading: Reading) -> Counter[Any]:
        if not reading.cells:
            return Counter()
        return tally(number, reading.headers, partial(count, reading))

    orders = [
        "ymd" if r.how == "parts" else o for r, o in zip(column.readings, orders, strict=True)
    ]
    evidence = (summed(_evidence, n, reading) for n, reading in enumerate(column.readings))
    styles = list(map(date_style, evidence, orders, places))
    guesses = [None if o in ORIGINS else s.origin for s, o in zip(styles, orders, strict=True)]
    # Each file's origin is settled against one other's, if possible one whose dates are certain.
    dated = [number for number, reading in enumerate(column.readings) if reading.cells]
    anchor = min(dated, key=lambda number: guesses[number] is not None)
    for both in (sorted((anchor, number)) for number in dated if number != anchor):
        if any(guesses[n] for n in both):
            readings = (replace(column.readings[n], style=styles[n]) for n in both)
            days = list(map(partial(summed, _day_counts), both, readings))
            origins = shared_origins(days, [guesses[n] for n in both], [places[n] for n in both])
            for n, origin in zip(both, origins, strict=True):
                styles[n], guesses[n] = styles[n]._replace(origin=origin or styles[n].origin), None
    has_century = column.kind == "day" or all(style.has_century for style in styles)
    readings = (
        replace(reading, style=style._replace(has_century=has_century))
        for reading, style in zip(column.readings, styles, strict=True)
    )
    return replace(column, readings=tuple(readings))
