"""Dates in the common spellings, cleaned to yyyy-mm-dd.

A date with a typo, such as a 13th month, keeps its digits, since it can still nearly agree. A
part that is not known is zero.
"""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.files.columns import Text
from lcformula.linkage.records.cleaning import fold
from lcformula.linkage.records.day_numbers import DAY_NUMBER, ORIGINS, SPREADSHEET
from lcformula.linkage.records.text import (
    elementwise,
    extract,
    replace_where,
    substitute,
    text_scalar,
)
from lcformula.linkage.schema.columns import DateStyle

ISO_DATE = r"^\d{4}-\d\d-\d\d$"

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
# A time follows a space or a T, or in SAS a colon, or in a compact timestamp nothing at all.
_TIME = re.compile(
    r"(?:[ t]+|(?<=[a-z]\d\d):|(?<=[a-z]\d{4}):)\d{1,2}:\d\d.*$"
    r"|(?<=^\d{8})[ t_]?\d{4}(?:\d\d)?(?:[.z+-].*)?$"
)
_WEEKDAY_OR_FILLER = re.compile(
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\bof\b"
)
# These years cover historical records and the near future. Others suggest a wrong order of parts.
_PLAUSIBLE_YEARS = range(1000, 2200)
# Eight digits that make a valid yyyymmdd from this year on are surely that. As mmddyyyy they would
# have no valid month, and as ddmmyyyy a year before this one.
_FIRST_CERTAIN_YEAR = 1300
# Two-digit years below this are put in the 2000s. The guess matters little, because a comparison of
# dates ignores centuries where a file lacks them.
_CENTURY_PIVOT = 30
# Nobody is this old, so such an age is a code for a blank, as 999 is.
_IMPOSSIBLE_AGE = 125
_DAYS_PER_YEAR = 365.2425


class DateParts(NamedTuple):
    """The digits of a date as they were written. A part that was not is "0"."""

    year: str
    month: str = "0"
    day: str = "0"

    @property
    def is_plausible(self) -> bool:
        """Whether each part is within its range."""
        return (
            (len(self.year) == 2 or int(self.year) in _PLAUSIBLE_YEARS)
            and 1 <= int(self.month) <= 12
            and 1 <= int(self.day) <= 31
        )


def parse_date(value: str, is_monthly: bool = False) -> dict[str, DateParts]:
    """The dates that one folded value can mean, by the order of its parts: "ymd", "dmy" or "mdy".

    The only key is "" if the order cannot matter, and there is none if the value is no date. With
    ``is_monthly``, six digits are yyyymm.
    """
    tokens = re.findall(r"[0-9]+|[a-z]+", _WEEKDAY_OR_FILLER.sub("", _TIME.sub("", value)))
    numbers = [token for token in tokens if token.isdigit()]
    if len(numbers) < len(tokens):
        return _parse_named_month([token for token in tokens if not token.isdigit()], numbers)
    if len(numbers) == 1 and len(numbers[0]) > 4:
        return _parse_digits(numbers[0], is_monthly)
    return _parse_numbers(numbers)


def _parse_named_month(words: list[str], numbers: list[str]) -> dict[str, DateParts]:
    """Parse the tokens of a date such as "3 Feb 2001", "2001 Feb 3" or "Feb 2001"."""
    if len(words) != 1 or words[0][:3] not in _MONTHS or len(numbers) not in (1, 2):
        return {}
    if len(numbers) == 1:
        year, day = numbers[0], "0"
    elif len(numbers[0]) == 4:
        year, day = numbers
    else:
        day, year = numbers
    if len(day) > 2 or len(year) not in (2, 4):
        return {}
    return {"": DateParts(year, str(_MONTHS.index(words[0][:3]) + 1), day)}


def _parse_digits(digits: str, is_monthly: bool) -> dict[str, DateParts]:
    """Parse a date that is written as one number, longer than a year."""
    if len(digits) == 5:
        return _parse_day_number(int(digits), SPREADSHEET)
    if len(digits) == 6 and is_monthly:
        return {"": DateParts(digits[:4], digits[4:])}
    if len(digits) == 6:
        return _parse_numbers([digits[:2], digits[2:4], digits[4:]])
    if len(digits) != 8:
        return {}
    year_first = DateParts(digits[:4], digits[4:6], digits[6:])
    if year_first.is_plausible and int(year_first.year) >= _FIRST_CERTAIN_YEAR:
        return {"ymd": year_first}
    return {
        "ymd": year_first,
        "dmy": DateParts(digits[4:], digits[2:4], digits[:2]),
        "mdy": DateParts(digits[4:], digits[:2], digits[2:4]),
    }


def _parse_numbers(numbers: list[str]) -> dict[str, DateParts]:
    """Parse up to three separate numbers, of which only the year may have over two digits."""
    long_lengths = [len(number) for number in numbers if len(number) > 2]
    if not 1 <= len(numbers) <= 3 or long_lengths not in ([], [3], [4]):
        return {}
    if len(numbers) == 1 or len(numbers[0]) > 2:
        year, *month_and_day = numbers
        return {"": DateParts(year if len(year) == 2 else year.zfill(4), *month_and_day)}
    if len(numbers) == 2:
        month, year = numbers
        return {"": DateParts(year, month)} if len(year) == 4 else {}
    first, second, third = numbers
    if len(second) > 2:
        return {}
    dates = {"dmy": DateParts(third, second, first), "mdy": DateParts(third, first, second)}
    if len(third) <= 2:
        dates["ymd"] = DateParts(first, second, third)
    return dates


def _parse_day_number(days: int, origin: str) -> dict[str, DateParts]:
    date = DateParts(*str(ORIGINS[origin] + days).rsplit("-", 2))
    return {"": date} if 0 < int(date.year) <= 9999 else {}


def _clean_date(value: str, style: DateStyle) -> str:
    value = value.strip()
    if style.origin and (number := DAY_NUMBER.fullmatch(value)):
        dates = _parse_day_number(int(number[1]), style.origin)
    else:
        dates = parse_date(value, is_monthly=style.order == "ym")
    if not dates:
        return ""
    year, month, day = dates.get(style.order, next(iter(dates.values())))
    if len(year) == 2:
        year = ("20" if int(year) < _CENTURY_PIVOT else "19") + year
    return f"{year:0>4}-{month:0>2}-{day:0>2}" if int(year + month + day) else ""


def clean_dates(values: Text, style: DateStyle) -> Text:
    """Values that are written in a style, as yyyy-mm-dd. Those that are no dates become blank."""
    clean = elementwise(lambda value: _clean_date(value, style))
    needs_parsing = pc.invert(pc.match_substring_regex(values, ISO_DATE))
    values = replace_where(values, needs_parsing, lambda written: clean(fold(written)))
    return pc.if_else(pc.equal(values, "0000-00-00"), text_scalar(""), values)


def at_precision(dates: Text, kind: str, has_century: bool) -> Text:
    """Cleaned dates, cut to yyyy-mm-00 for the kind "month" and to yyyy for "year".

    Without ``has_century``, all are moved to one century, so that only two digits of a year count.
    """
    if kind == "month":
        dates = substitute(dates, (r"\d\d$", "00"))
    elif kind == "year":
        dates = substitute(dates, (r"-.*|^0000.*", ""))
    return dates if has_century else substitute(dates, (r"^\d\d", "20"))


def join_date_parts(years: Text, *months_and_days: Text) -> Text:
    """Dates from a column of years, one of months and perhaps one of days, still to be cleaned.

    A part that is blank, "na" or all nines is unknown.
    """
    parts = [substitute(years, (r"^\s*(?:9999|na)?\s*$", "0000"))]
    parts += [substitute(part, (r"(?i)^\s*(?:99|na|\W*)\s*$", "00")) for part in months_and_days]
    parts += [text_scalar("00")] * (3 - len(parts))
    return pc.binary_join_element_wise(*parts, text_scalar("-"))


def calendar_days(dates: Text) -> Array:
    """Cleaned dates as ``datetime64[D]``, with NaT for a blank or a date that does not exist."""
    timestamps = pd.to_datetime(dates.to_pylist(), format="%Y-%m-%d", errors="coerce")
    return timestamps.to_numpy().astype("datetime64[D]")


def birth_dates(ages: Text, dates: Text) -> Text:
    """For each age in years on a cleaned date, the middle of the possible birth dates."""
    whole_years = extract(ages, r"^\s*(?P<part>\d{1,3})(?:\.\d*)?\s*(?i:y.*)?$")
    years = pd.to_numeric(whole_years.to_pandas(), "coerce")
    # A date that lacks its day or its month is taken in the middle of what it has.
    days = calendar_days(substitute(dates, ("-00-00$", "-07-01"), ("-00$", "-15")))
    is_known = (years < _IMPOSSIBLE_AGE).to_numpy() & ~np.isnat(days)
    days_lived = np.round((years.fillna(0).to_numpy() + 0.5) * _DAYS_PER_YEAR)
    births = np.datetime_as_string(days - days_lived.astype("timedelta64[D]"))
    return pa.array(np.where(is_known, births, ""), pa.large_string())
