"""Numbers as spreadsheets write them, with a decimal point or a decimal comma."""

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.exceptions import DataError


def as_numbers(column: pd.Series) -> pd.Series:
    """A column of measurements as floats, with NaN for whatever is no number.

    Unlike in a count, a point among the digits is a decimal point unless the column has commas.
    """
    numbers = pd.to_numeric(column, errors="coerce").astype(float)
    unread = column[numbers.isna()].dropna().drop_duplicates()
    if not unread.astype(str).str.fullmatch(r"\s*[-+]?[\d.]*,[\d,.]+\s*").any():
        return numbers
    text = column.astype("string[python]").str.strip().fillna("")
    return pd.Series(parse_numbers(text), column.index, name=column.name)


def parse_numbers(text: pd.Series) -> Array:
    """The numbers in some text, with whichever decimal mark makes more of them valid."""
    with_point = _parse_with_marks(text, decimal=".", thousands=",")
    with_comma = _parse_with_marks(text, decimal=",", thousands=".")
    point_failures, comma_failures = np.isnan(with_point).sum(), np.isnan(with_comma).sum()
    # In a tie 48,981 is taken for thousands, but 48.981 could well be either.
    if point_failures == comma_failures and (is_ambiguous := with_comma > with_point).any():
        raise DataError(
            f"Column {text.name!r} has {text[is_ambiguous].iloc[0]!r} in row "
            f"{text.index[is_ambiguous][0]}, where the point could mark thousands or decimals. "
            "Save it without separators."
        )
    return with_point if point_failures <= comma_failures else with_comma


def _parse_with_marks(text: pd.Series, decimal: str, thousands: str) -> Array:
    """The numbers, or NaN for text that is none. Apostrophes and spaces can mark thousands too."""
    separator = rf"[{thousands}'\u2019\s]"
    grouped_digits = rf"[1-9]\d{{0,2}}(?:{separator}\d{{3}})+"
    number = rf"[-+]?(?:{grouped_digits}|\d*)(?:[{decimal}]\d*)?(?:[eE][-+]?\d+)?"
    standard = text.str.replace(separator, "", regex=True).str.replace(decimal, ".")
    numbers = pd.to_numeric(standard.where(text.str.fullmatch(number)), errors="coerce")
    return numbers.to_numpy(float, na_value=np.nan)
