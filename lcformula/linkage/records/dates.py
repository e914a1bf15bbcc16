"""Dates in the common spellings, as yyyy-mm-dd.

A date with a typo, such as a 13th month, keeps its digits, since it can still nearly agree.
"""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.exceptions import DataError, check_choice, warn
from lcformula.files.columns import Text
from lcformula.linkage.records.cleaning import fold
from lcformula.linkage.records.day_numbers import (
    DAY_NUMBER,
    ORIGINS,
    SPREADSHEET,
    day_evidence,
    likeliest_origin,
)
from lcformula.linkage.records.text import each, replace_where

ORDERS = ("dmy", "mdy", "ymd")

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_ISO = r"^\d{4}-\d\d-\d\d$"
_TIME = re.compile(r"[ t]+\d{1,2}:\d\d.*$")
_WEEKDAY_OR_FILLER = re.compile(
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\bof\b"
)


class DateStyle(NamedTuple):
    """How one file writes the dates that could be read in several ways."""

    order: str = "ymd"
    has_century: bool = True
    origin: str | None = None


def _readings(value: str) -> dict[str, tuple[str, str, str]]:
    """Year, month and day under each order, or under "" if the order cannot matter."""
    parts = re.findall(r"[0-9]+|[a-z]+", _WEEKDAY_OR_FILLER.sub("", _TIME.sub("", value)))
    numbers = [part for part in parts if part.isdigit()]
    if len(numbers) < len(parts):
        months = [str(_MONTHS.index(part[:3]) + 1) for part in parts if part[:3] in _MONTHS]
        if len(months) != 1 or len(parts) != len(numbers) + 1 or len(numbers) not in (1, 2):
            return {}
        day, year = ["0", *numbers][-2:][:: -1 if len(numbers[0]) == 4 and len(numbers) == 2 else 1]
        return {"": (year, months[0], day)} if len(day) <= 2 and len(year) in (2, 4) else {}
    lengths = [len(number) for number in numbers]
    if lengths == [8]:
        (text,) = numbers
        year_first = (text[:4], text[4:6], text[6:])
        # With the year last, this would be a date before 1300.
        if _is_plausible(*year_first) and int(text[:4]) >= 1300:
            return {"": year_first}
        return {
            "ymd": year_first,
            "dmy": (text[4:], text[2:4], text[:2]),
            "mdy": (text[4:], text[:2], text[2:4]),
        }
    if lengths == [5]:
        return _reading_of_days(int(numbers[0]), SPREADSHEET)
    if lengths == [6]:
        numbers, lengths = re.findall("..", numbers[0]), [2, 2, 2]
    if not numbers or len(numbers) > 3 or max(lengths) > 4 or sorted([0, *lengths])[-2] > 2:
        return {}
    if lengths[0] > 2 or len(numbers) == 1:
        year, month, day = [*numbers, "0", "0"][:3]
        return {"": (year.zfill(4), month, day)}
    if len(numbers) == 2:
        return {"": (numbers[1], numbers[0], "0")} if lengths[1] == 4 else {}
    first, second, third = numbers
    if lengths[1] > 2:
        return {}
    readings = {"dmy": (third, second, first), "mdy": (third, first, second)}
    return readings | ({"ymd": (first, second, third)} if lengths[2] <= 2 else {})


def _reading_of_days(days: int, origin: str) -> dict[str, tuple[str, str, str]]:
    year, month, day = str(ORIGINS[origin] + days).rsplit("-", 2)
    return {"": (year, month, day)} if 0 < int(year) <= 9999 else {}


def _is_plausible(year: str, month: str, day: str) -> bool:
    return (
        (len(year) == 2 or 1000 <= int(year) < 2200)
        and 1 <= int(month) <= 12
        and 1 <= int(day) <= 31
    )


def date_evidence(values: Text, counts: Array) -> Counter[str]:
    """What distinct values say about their column's style. Evidence from parts of a file adds."""
    is_iso = np.asarray(pc.match_substring_regex(values, _ISO))
    evidence = Counter({"values": int(counts[is_iso].sum())})
    for value, count in zip(
        fold(values.filter(~is_iso)).to_pylist(), counts[~is_iso].tolist(), strict=True
    ):
        if not any(character.isalnum() for character in value):
            continue
        readings = _readings(value.strip())
        evidence["values"] += count
        if signs := day_evidence(value.strip()):
            evidence.update(dict.fromkeys(signs, count))
            continue
        evidence["unread"] += count * (not readings)
        evidence["short"] += count * any(len(year) <= 2 for year, _, _ in readings.values())
        plausible = {order: parts for order, parts in readings.items() if _is_plausible(*parts)}
        if len(readings) > 1 and len({tuple(map(int, parts)) for parts in plausible.values()}) > 1:
            evidence["ambiguous"] += count
        if len(readings) > 1 and plausible:
            evidence.update(
                {order: count for order in ORDERS if order not in plausible and order in readings}
            )
            evidence.update({f"{order} applies": count for order in readings})
    return evidence


def date_style(evidence: Counter[str], order: str | None, column: str) -> DateStyle:
    """Settle the order by the values that rule the others out. A few typos are outvoted."""
    if 2 * evidence["unread"] > evidence["values"]:
        raise DataError(f"Most values of {column} are not dates. Compare it as another kind.")
    if evidence["unread"]:
        warn(f"{evidence['unread']:,} values of {column} are not dates, and count as blank.")
    if order is not None:
        check_choice("date_order", order, [*ORDERS, *ORIGINS])
    origin = likeliest_origin(evidence)
    if order in ORIGINS:
        # One setting may be given for two files, of which only one has day numbers.
        order, origin = None, origin and order
    if order is None:
        most = max(evidence[f"{own} applies"] for own in ORDERS)
        against = {own: evidence[own] + most - evidence[f"{own} applies"] for own in ORDERS}
        order, second = sorted(ORDERS, key=against.__getitem__)[:2]
        if evidence["ambiguous"] and against[second] <= 4 * against[order]:
            raise DataError(
                f"The dates of {column} could be in the order {order} or {second}, and its values "
                'do not settle which. Give date_order="dmy", "mdy" or "ymd" (--date-order).'
            )
    has_century = origin is not None or 100 * evidence["short"] <= evidence["values"]
    return DateStyle(order, has_century, origin)


def clean_dates(values: Text, style: DateStyle) -> Text:
    """Without a century in either file, years are compared by their last two digits."""

    def spelled(value: str) -> str:
        if style.origin and (number := DAY_NUMBER.fullmatch(value.strip())):
            readings = _reading_of_days(int(number[1]), style.origin)
        else:
            readings = _readings(value.strip())
        if not readings:
            return ""
        year, month, day = readings.get(style.order, next(iter(readings.values())))
        if len(year) == 2:
            year = ("20" if int(year) < 30 else "19") + year
        return f"{year:0>4}-{month:0>2}-{day:0>2}" if int(year + month + day) else ""

    values = replace_where(
        values, pc.invert(pc.match_substring_regex(values, _ISO)), lambda t: each(spelled)(fold(t))
    )
    values = pc.if_else(pc.equal(values, "0000-00-00"), pa.scalar("", values.type), values)
    return values if style.has_century else pc.replace_substring_regex(values, r"^\d\d", "20")
