"""Checks that refuse a table which cannot be what the user meant."""

import math

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.exceptions import DataError, quoted_list
from lcformula.patterns.table import PatternTable

# A shorter table is not checked for a row of totals, since its last row is too easily like one.
_MIN_ROWS_WITH_TOTAL = 4
# A total may differ from the sum of its rows by this much, and a count from a whole number by this
# much. Both allow for rounding in floating point and nothing more.
_TOTAL_TOLERANCE, _WHOLE_TOLERANCE = 1e-8, 1e-6
# A design's column of length 1 is collinear if it is nearer than this to the span of earlier ones.
_COLLINEAR_DISTANCE = 1e-9
# The error names the earlier columns whose coefficients are above this, and so not rounding error.
_MIN_COEFFICIENT = 1e-6
# A column of zeros is divided by this in place of its length, and so stays zero.
_MIN_LENGTH = 1e-300


def checked_frame(data: pd.DataFrame) -> pd.DataFrame:
    """The table with its column names as text. It must not be empty, or repeat a name."""
    if not all(isinstance(label, str) for label in data.columns):
        data = data.set_axis([str(label) for label in data.columns], axis=1)
    if data.columns.has_duplicates:
        name = data.columns[data.columns.duplicated()][0]
        numbers = " and ".join(str(index + 1) for index in np.flatnonzero(data.columns == name))
        raise DataError(f"The column name {name!r} is repeated, in columns {numbers}.")
    if data.empty:
        raise DataError("The table is empty: it has no rows or no columns.")
    return data


def refuse_total_row(data: pd.DataFrame, counts: Array) -> None:
    """Refuse a last row that holds the totals of the others, as spreadsheets often have."""
    if len(counts) < _MIN_ROWS_WITH_TOTAL or not counts[-1]:
        return
    if not math.isclose(2 * counts[-1], counts.sum(), abs_tol=_TOTAL_TOLERANCE):
        return
    # A pattern can hold half the counts by chance, but then its levels occur in other rows too.
    is_new = [not column.iloc[:-1].isin(column.iloc[-1:]).any() for _, column in data.items()]
    if sum(is_new) > len(is_new) / 2:
        raise DataError(f"Row {data.index[-1]} holds the totals of the others. Remove it.")


def refuse_fractional_counts(pattern_counts: Array, rows: int) -> None:
    """Refuse counts that look like survey weights: fractions, on rows that repeat a pattern.

    A table with one row for each pattern may hold fractions, since they can be expected counts.
    """
    if len(pattern_counts) == rows:
        return
    if not np.allclose(pattern_counts, pattern_counts.round(), rtol=0, atol=_WHOLE_TOLERANCE):
        raise DataError(
            "freq_weights= counts observations, but these are fractions. If they are survey "
            "weights, give them as weights= (--weights). If not, sum them by pattern first."
        )


def refuse_unblocked_rows(table: PatternTable) -> None:
    """Refuse a pattern that was observed, although the blocking rules exclude it."""
    if table.blocking is None:
        return
    is_excluded = (table.inclusion == 0) & (table.counts > 0)
    if is_excluded.any():
        excluded = table.counts[is_excluded].sum()
        tops = [f"`{field.name}` == {field.levels[field.top]!r}" for field in table.fields]
        query = " or ".join(" and ".join(tops[j] for j in rule) for rule in table.blocking.rules)
        raise DataError(
            f"Row {table.index[is_excluded][0]} satisfies no rule of blocked_on, which needs full "
            f"agreement on each of a rule's fields. In all, {excluded:,.0f} of {table.nobs:,.0f} "
            "pairs satisfy none. If they are many, a rule is missing. A few may be equal values "
            f"that were compared as blanks, and can be left out: data.query({query!r})"
        )


def refuse_collinear_covariates(table: PatternTable) -> None:
    """Refuse a constant covariate, or a column of the design that earlier ones determine."""
    if table.design is None or table.covariate_values is None:
        return
    is_observed = table.counts > 0
    for name, column in table.covariate_values[is_observed].items():
        if column.nunique() < 2:
            raise DataError(f"The covariate {name!r} is constant, so it has no effect to estimate.")
    design = table.design.to_numpy()[is_observed]
    design = design / np.maximum(np.linalg.norm(design, axis=0), _MIN_LENGTH)
    # The diagonal of R holds each column's distance from the span of those before it.
    distances = np.zeros(design.shape[1])
    distances[: min(design.shape)] = np.abs(np.diag(np.linalg.qr(design, mode="r")))
    is_collinear = distances < _COLLINEAR_DISTANCE
    if is_collinear.any():
        culprit = int(np.argmax(is_collinear))
        coefficients = np.linalg.lstsq(design[:, :culprit], design[:, culprit])[0]
        others = table.design.columns[:culprit][np.abs(coefficients) > _MIN_COEFFICIENT]
        cause = (
            f"is collinear with {quoted_list(others)}" if len(others) else "is zero in every row"
        )
        raise DataError(f"The covariate term {table.design.columns[culprit]!r} {cause}.")
