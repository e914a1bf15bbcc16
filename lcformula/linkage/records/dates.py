"""Dates in the common spellings, as yyyy-mm-dd.

A date with a typo, such as a 13th month, keeps its digits, since it can still nearly agree. A
part that is not known is zero.
"""

import re
from collections import Counter

import numpy as np
import pandas as pd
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
from lcformula.linkage.records.text import each, extract, large, replace_where, substitute
from lcformula.linkage.schema.columns import DateStyle

ORDERS = ("dmy", "mdy", "ymd")
# A greater age is a code for a blank.
OLDEST = 125

# The rest of a column may be mistyped.
_NEARLY_ALL = 0.8
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_ISO = r"^\d{4}-\d\d-\d\d$"
# A time follows a space or a T, or in SAS a colon, or in a compact timestamp nothing at all.
_TIME = re.compile(
    r"(?:[ t]+|(?<=[a-z]\d\d):|(?<=[a-z]\d{4}):)\d{1,2}:\d\d.*$"
    r"|(?<=^\d{8})[ t_]?\d{4}(?:\d\d)?(?:[.z+-].*)?$"
)
_YEAR_AND_MONTH = re.compile(r"(?:1[89]|20)\d\d(?:0[1-9]|1[0-2])")
_WEEKDAY_OR_FILLER = re.compile(
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\bof\b"
)


def _readings(value: str, is_monthly: bool = False) -> dict[str, tuple[str, str, str]]:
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
            return {"ymd": year_first}
        return {
            "ymd": year_first,
            "dmy": (text[4:], text[2:4], text[:2]),
            "mdy": (text[4:], text[:2], text[2:4]),
        }
    if lengths == [5]:
        return _reading_of_days(int(numbers[0]), SPREADSHEET)
    if lengths == [6]:
        if is_monthly:
            return {"": (numbers[0][:4], numbers[0][4:], "0")}
        numbers, lengths = re.findall("..", numbers[0]), [2, 2, 2]
    if not numbers or len(numbers) > 3 or max(lengths) > 4 or sorted([0, *lengths])[-2] > 2:
        return {}
    if lengths[0] > 2 or len(numbers) == 1:
        year, month, day = [*numbers, "0", "0"][:3]
        return {"": (year if len(year) == 2 else year.zfill(4), month, day)}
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
        evidence["monthly"] += count * bool(_YEAR_AND_MONTH.fullmatch(value))
        if signs := day_evidence(value.strip()):
            evidence.update(dict.fromkeys(signs, count))
            continue
        evidence["unread"] += count * (not readings)
        evidence["short"] += count * any(len(year) <= 2 for year, _, _ in readings.values())
        plausible = {order: parts for order, parts in readings.items() if _is_plausible(*parts)}
        if len(readings) > 1 and len({tuple(map(int, parts)) for parts in plausible.values()}) > 1:
            evidence["ambiguous"] += count
            evidence.update(
                {f"{o} firsts": count for o, (_, _, d) in plausible.items() if int(d) == 1}
            )
        if len(readings) == 1 and "ymd" in readings:
            evidence["year first"] += count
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
    if evidence["monthly"] > _NEARLY_ALL * evidence["values"]:
        return DateStyle("ym")
    if order is None and evidence["year first"] > _NEARLY_ALL * evidence["values"]:
        order = "ymd"
    # Where every day is masked as the first, no value rules an order out.
    firsts = [o for o in ORDERS if evidence[f"{o} firsts"] > _NEARLY_ALL * evidence["ambiguous"]]
    if (
        order is None
        and len(firsts) == 1
        and 2 * evidence["ambiguous"] > max(evidence["values"], 20)
    ):
        order = firsts[0]
    if order is None:
        most = max(evidence[f"{own} applies"] for own in ORDERS)
        against = {own: evidence[own] + most - evidence[f"{own} applies"] for own in ORDERS}
        order, second = sorted(ORDERS if most else ORDERS[::-1], key=against.__getitem__)[:2]
        if evidence["ambiguous"] and against[second] <= 4 * against[order]:
            raise DataError(
                f"The dates of {column} could be in the order {order} or {second}, and its values "
                'do not settle which. Give date_order="dmy", "mdy" or "ymd" (--date-order).'
            )
    has_century = origin is not None or 100 * evidence["short"] <= evidence["values"]
    return DateStyle(order, has_century, origin)


def clean_dates(values: Text, style: DateStyle) -> Text:
    def spelled(value: str) -> str:
        if style.origin and (number := DAY_NUMBER.fullmatch(value.strip())):
            readings = _reading_of_days(int(number[1]), style.origin)
        else:
            readings = _readings(value.strip(), style.order == "ym")
        if not readings:
            return ""
        year, month, day = readings.get(style.order, next(iter(readings.values())))
        if len(year) == 2:
            year = ("20" if int(year) < 30 else "19") + year
        return f"{year:0>4}-{month:0>2}-{day:0>2}" if int(year + month + day) else ""

    values = replace_where(
        values, pc.invert(pc.match_substring_regex(values, _ISO)), lambda t: each(spelled)(fold(t))
    )
    return pc.if_else(pc.equal(values, "0000-00-00"), large(""), values)


def at_precision(dates: Text, kind: str, has_century: bool) -> Text:
    """Cut to the "month" or the "year". Without a century, years keep their last two digits."""
    steps = {"month": [(r"\d\d$", "00")], "year": [(r"-.*|^0000.*", "")]}.get(kind, [])
    return substitute(dates, *steps, *([] if has_century else [(r"^\d\d", "20")]))


def joined_parts(year: Text, *others: Text) -> Text:
    """Dates from their years, months and perhaps days. A blank or 99 is a part that is unknown."""
    year = substitute(year, (r"^\s*(?:9999|na)?\s*$", "0000"))
    others = tuple(substitute(part, (r"(?i)^\s*(?:99|na|\W*)\s*$", "00")) for part in others)
    return pc.binary_join_element_wise(
        year, *others, *[large("00")] * (2 - len(others)), large("-")
    )


def birth_dates(ages: Text, dates: Text) -> Text:
    """The middle of the year in which someone of such an age on such a date was born."""
    years = pd.to_numeric(
        extract(ages, r"^\s*(?P<found>\d{1,3})(?:\.\d*)?\s*(?i:y.*)?$").to_pandas(), "coerce"
    )
    # A date that lacks its day or its month is taken in the middle of what it has.
    middles = substitute(dates, ("-00-00$", "-07-01"), ("-00$", "-15")).to_pandas()
    days = (
        pd.to_datetime(middles, format="%Y-%m-%d", errors="coerce")
        .to_numpy()
        .astype("datetime64[D]")
    )
    is_known = (years < OLDEST).to_numpy() & ~np.isnat(days)
    born = days - np.round((years.fillna(0).to_numpy() + 0.5) * 365.2425).astype("timedelta64[D]")
    return pa.array(np.where(is_known, np.datetime_as_string(born), ""), pa.large_string())
