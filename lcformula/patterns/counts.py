"""Columns of counts, sampling weights and labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.exceptions import DataError, shown
from lcformula.patterns.fields import FactorizedColumn, Field
from lcformula.patterns.table import column_of

Labels = str | Sequence[str]


def read_counts(data: pd.DataFrame, source: Any, option: str, blank_is_zero: bool = False) -> Array:
    """Non-negative numbers from a column's name or from an array; ones if ``source`` is None."""
    if source is None:
        return np.ones(len(data))
    if isinstance(source, str):
        column = column_of(data, source)
    elif np.ndim(source) != 1 or len(source) != len(data):
        raise DataError(f"{option}= takes a column's name, or one number for each of the rows.")
    elif isinstance(source, pd.Series) and not source.index.equals(data.index):
        raise DataError(f"The index of {option}= differs from the table's.")
    else:
        column = pd.Series(np.asarray(source), index=data.index, name=option)
    if column.dtype.kind in "iufb":
        counts = np.array(column.values, dtype=float)
        blank = np.isnan(counts)
    else:
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        distinct = column.iloc[np.unique(codes, return_index=True)[1]]
        text = distinct.astype("string[python]").str.strip().fillna("")
        counts, blank = _parse_numbers(text)[codes], (text == "").to_numpy(dtype=bool)[codes]
    if blank_is_zero:
        counts = np.where(blank, 0.0, counts)
    bad = ~(np.isfinite(counts) & (counts >= 0))
    if bad.any():
        row = int(np.argmax(bad))
        found = "a blank" if blank[row] else shown(column.iloc[[row]].tolist()[0])
        raise DataError(
            f"Column {column.name!r} has {found} in row {data.index[row]}. "
            "It needs finite numbers of 0 or more."
        )
    return counts


def _parse_numbers(text: pd.Series) -> Array:
    """Numbers as spreadsheets write them, with thousands separators or a decimal comma."""
    readings = []
    for point, group in (".,", ",."):
        grouped = rf"[1-9]\d{{0,2}}(?:[{group}'\u2019\s]\d{{3}})+"
        fits = text.str.fullmatch(rf"[-+]?(?:{grouped}|\d*)(?:[{point}]\d*)?(?:[eE][-+]?\d+)?")
        plain = text.str.replace(rf"[{group}'\u2019\s]", "", regex=True).str.replace(point, ".")
        readings.append(
            pd.to_numeric(plain.where(fits), errors="coerce").to_numpy(float, na_value=np.nan)
        )
    with_point, with_comma = readings
    unread = np.isnan(readings).sum(axis=1)
    # 48,981 is taken for thousands, but 48.981 could well be either.
    if unread[0] == unread[1] and (doubt := with_comma > with_point).any():
        raise DataError(
            f"Column {text.name!r} has {text[doubt].iloc[0]!r} in row {text.index[doubt][0]}, "
            "where the point could mark thousands or decimals. Save it without separators."
        )
    return readings[unread.argmin()]


def label_columns(labels: Labels | None) -> list[str]:
    """The columns that ``labels=`` names."""
    if labels is None:
        return []
    names = [labels] if isinstance(labels, str) else list(labels)
    if len(names) not in (1, 2) or not all(isinstance(name, str) for name in names):
        raise DataError(
            "labels= names a column of 1, 0 and blanks, or two columns that count the reviewed "
            "matches and the reviewed non-matches."
        )
    return names


def read_labels(data: pd.DataFrame, labels: Labels, counts: Array) -> Array:
    """For each row, how many pairs are known non-matches and how many are known matches."""
    names = label_columns(labels)
    if len(names) == 1:
        status = Field(names[0], (0, 1)).encode(FactorizedColumn(column_of(data, names[0])))
        return (status[:, None] == np.arange(2)) * counts[:, None]
    columns = [read_counts(data, name, "labels", blank_is_zero=True) for name in names]
    return np.column_stack(columns[::-1])


def read_sampling_weights(data: pd.DataFrame, source: Any, labelled: Array, option: str) -> Array:
    """Sampling weights, which every labelled row must have."""
    weights = read_counts(data, source, option, blank_is_zero=True)
    lacking = labelled.any(axis=1) & (weights == 0)
    if lacking.any():
        raise DataError(f"Row {data.index[lacking][0]} has a label but no sampling weight.")
    return weights
