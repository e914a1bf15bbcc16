"""What the values of one column say about the style of its dates.

Evidence is a Counter of records, so that the evidence from the parts of a file can be added.

============== ===================================================================================
key            the records whose value
============== ===================================================================================
"values"       is not blank
"unread"       is no date
"short year"   can have a year of two digits
"monthly"      looks like yyyymm
"year first"   can only be yyyymmdd
"days"         looks like a number of days
"negative"     looks like a negative number of days
"ambiguous"    is a different plausible date under different orders
"dmy firsts"   is ambiguous, and the first of a month under this order
"dmy applies"  has a form that this order and another can read, and is plausible under some order
"against dmy"  is among those, but is not plausible under this order
============== ===================================================================================

The last three keys exist for each order.
"""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.exceptions import DataError, check_choice, warn
from lcformula.files.columns import Text
from lcformula.linkage.records.cleaning import fold
from lcformula.linkage.records.dates import ISO_DATE, parse_date
from lcformula.linkage.records.day_numbers import ORIGINS, day_evidence, likeliest_origin
from lcformula.linkage.schema.columns import DateStyle

_ORDERS = ("dmy", "mdy", "ymd")
_YEAR_AND_MONTH = re.compile(r"(?:1[89]|20)\d\d(?:0[1-9]|1[0-2])")
# A spelling that this share of the values has is the column's. The rest may be mistyped.
_NEARLY_ALL = 0.8
# A handful of dates can all fall on the first of a month by chance, so it takes more than this.
_FEW_AMBIGUOUS = 10
# The next best order must be contradicted over this many times as often as the best. A larger
# factor would ask the user more often, and a smaller one would let typos decide.
_CLEAR_FACTOR = 4
# Up to this share of two-digit years are taken for slips, which should not cost all dates their
# centuries.
_STRAY_SHORT_YEARS = 0.01


def date_evidence(values: Text, counts: Array) -> Counter[str]:
    """The evidence from some distinct values as written, given how many records have each."""
    is_iso = np.asarray(pc.match_substring_regex(values, ISO_DATE))
    evidence = Counter({"values": int(counts[is_iso].sum())})
    other_values = fold(values.filter(~is_iso)).to_pylist()
    for value, count in zip(other_values, counts[~is_iso].tolist(), strict=True):
        for key in _evidence_keys(value):
            evidence[key] += count
    return evidence


def _evidence_keys(value: str) -> Iterator[str]:
    """The keys under which one folded value is counted."""
    if not any(character.isalnum() for character in value):
        return
    yield "values"
    if _YEAR_AND_MONTH.fullmatch(value):
        yield "monthly"
    if day_keys := day_evidence(value.strip()):
        yield from day_keys
        return
    dates = parse_date(value.strip())
    if not dates:
        yield "unread"
    if any(len(date.year) <= 2 for date in dates.values()):
        yield "short year"
    if list(dates) == ["ymd"]:
        yield "year first"
    plausible = {order: date for order, date in dates.items() if date.is_plausible}
    if len(dates) < 2 or not plausible:
        return
    yield from (f"{order} applies" for order in dates)
    yield from (f"against {order}" for order in dates if order not in plausible)
    if len({tuple(map(int, date)) for date in plausible.values()}) > 1:
        yield "ambiguous"
        yield from (f"{order} firsts" for order, date in plausible.items() if int(date.day) == 1)


def are_mostly_dates(evidence: Counter[str]) -> bool:
    """Whether at least half of the values that are not blank can be read as dates."""
    return 2 * evidence["unread"] <= evidence["values"]


def date_style(evidence: Counter[str], date_order: str | None, column: str) -> DateStyle:
    """The style of one column, from its evidence and the user's ``date_order``, if any.

    ``column`` names it in messages. Raises a DataError if it holds no dates, or their order is
    in doubt.
    """
    if not are_mostly_dates(evidence):
        raise DataError(f"Most values of {column} are not dates. Compare it as another kind.")
    if evidence["unread"]:
        warn(f"{evidence['unread']:,} values of {column} are not dates, and count as blank.")
    if date_order is not None:
        check_choice("date_order", date_order, [*_ORDERS, *ORIGINS])
    if evidence["monthly"] > _NEARLY_ALL * evidence["values"]:
        return DateStyle("ym")
    origin = likeliest_origin(evidence)
    # One origin may be given for two files, of which only one has day numbers.
    if origin and date_order in ORIGINS:
        origin = date_order
    order = date_order if date_order in _ORDERS else _likeliest_order(evidence, column)
    has_long_years = evidence["short year"] <= _STRAY_SHORT_YEARS * evidence["values"]
    return DateStyle(order, origin is not None or has_long_years, origin)


def _likeliest_order(evidence: Counter[str], column: str) -> str:
    """The order that the fewest values rule out, so that a few typos are outvoted."""
    if evidence["year first"] > _NEARLY_ALL * evidence["values"]:
        return "ymd"
    if order := _order_of_masked_days(evidence):
        return order
    most_readable = max(evidence[f"{order} applies"] for order in _ORDERS)
    if not most_readable:
        return "ymd"
    # A value also counts against an order that cannot read its form at all.
    contradictions = {
        order: evidence[f"against {order}"] + most_readable - evidence[f"{order} applies"]
        for order in _ORDERS
    }
    best, second = sorted(_ORDERS, key=contradictions.__getitem__)[:2]
    if evidence["ambiguous"] and contradictions[second] <= _CLEAR_FACTOR * contradictions[best]:
        raise DataError(
            f"The dates of {column} could be in the order {best} or {second}, and its values "
            'do not settle which. Give date_order="dmy", "mdy" or "ymd" (--date-order).'
        )
    return best


def _order_of_masked_days(evidence: Counter[str]) -> str | None:
    """The one order under which nearly every date is the first of a month, if there is one.

    Where all days are masked in that way, no value rules an order out.
    """
    ambiguous = evidence["ambiguous"]
    if ambiguous <= max(evidence["values"] / 2, _FEW_AMBIGUOUS):
        return None
    orders = [order for order in _ORDERS if evidence[f"{order} firsts"] > _NEARLY_ALL * ambiguous]
    return orders[0] if len(orders) == 1 else None
