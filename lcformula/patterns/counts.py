"""Read columns of counts, sampling weights and labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.exceptions import DataError, quote_if_harmless, quoted_list
from lcformula.files.numbers import parse_numbers
from lcformula.patterns.fields import FactorizedColumn, Field
from lcformula.patterns.table import column_of

# labels= names one column of 1, 0 and blanks, or two that count matches and non-matches.
Labels = str | Sequence[str]

# Labels may exceed their row's count by this share, which allows for rounding and nothing more.
_LABEL_TOLERANCE = 1e-9


def read_counts(data: pd.DataFrame, source: Any, option: str, blank_is_zero: bool = False) -> Array:
    """A finite, non-negative float for each row of ``data``.

    ``source`` is a column's name, an array, or None for ones. ``option`` is the name of the
    argument that the user gave it as, for errors.
    """
    if source is None:
        return np.ones(len(data))
    column = _source_column(data, source, option)
    counts, is_blank = _as_floats(column)
    if blank_is_zero:
        counts = np.where(is_blank, 0.0, counts)
    is_invalid = ~(np.isfinite(counts) & (counts >= 0))
    if is_invalid.any():
        row = int(np.argmax(is_invalid))
        culprit = "a blank" if is_blank[row] else quote_if_harmless(column.iloc[[row]].tolist()[0])
        raise DataError(
            f"Column {column.name!r} has {culprit} in row {data.index[row]}. "
            "It needs finite numbers of 0 or more."
        )
    return counts


def _source_column(data: pd.DataFrame, source: Any, option: str) -> pd.Series:
    if isinstance(source, str):
        return column_of(data, source)
    if np.ndim(source) != 1 or len(source) != len(data):
        raise DataError(f"{option}= takes a column's name, or one number for each of the rows.")
    if isinstance(source, pd.Series) and not source.index.equals(data.index):
        raise DataError(f"The index of {option}= differs from the table's.")
    return pd.Series(np.asarray(source), index=data.index, name=option)


def _as_floats(column: pd.Series) -> tuple[Array, Array]:
    """A column's numbers, with NaN where there is none; and whether each row is blank."""
    if column.dtype.kind in "iufb":
        numbers = np.array(column.values, dtype=float)
        return numbers, np.isnan(numbers)
    # Each distinct text is parsed once. It keeps the label of its first row, for errors.
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    distinct = column.iloc[np.unique(codes, return_index=True)[1]]
    text = distinct.astype("string[python]").str.strip().fillna("")
    return parse_numbers(text)[codes], (text == "").to_numpy(dtype=bool)[codes]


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
    """Each row's number of known non-matches and of known matches, as a (rows, 2) array.

    A single column of labels applies to all the ``counts`` pairs of its row.
    """
    names = label_columns(labels)
    if len(names) == 1:
        status = Field(names[0], (0, 1)).encode(FactorizedColumn(column_of(data, names[0])))
        return (status[:, None] == np.arange(2)) * counts[:, None]
    matches, nonmatches = (read_counts(data, name, "labels", blank_is_zero=True) for name in names)
    return np.column_stack([nonmatches, matches])


def read_sampling_weights(data: pd.DataFrame, source: Any, labelled: Array, option: str) -> Array:
    """As :func:`read_counts`, for sampling weights. Only a row without labels may lack one."""
    weights = read_counts(data, source, option, blank_is_zero=True)
    lacks_weight = labelled.any(axis=1) & (weights == 0)
    if lacks_weight.any():
        raise DataError(f"Row {data.index[lacks_weight][0]} has a label but no sampling weight.")
    return weights


def read_weighted_labels(
    data: pd.DataFrame, labels: Labels | None, label_weights: Any, counts: Array
) -> Array | None:
    """The labels that a model is fitted to, as from :func:`read_labels`; or None if it has none.

    With ``label_weights`` they are weighted for a pseudo-likelihood, and scaled so that their
    total is their effective sample size.
    """
    if labels is None:
        if label_weights is not None:
            raise DataError("label_weights= needs labels=.")
        return None
    labelled = read_labels(data, labels, counts)
    sizes = labelled.sum(axis=1)
    has_too_many = sizes > counts * (1 + _LABEL_TOLERANCE)
    if has_too_many.any():
        raise DataError(
            f"Row {data.index[has_too_many][0]} has more labelled pairs in "
            f"{quoted_list(label_columns(labels))} than its count."
        )
    if label_weights is None:
        return labelled
    weights = read_sampling_weights(data, label_weights, labelled, "label_weights")
    if not sizes.any():
        return labelled
    return labelled * (weights * (sizes @ weights) / (sizes @ weights**2))[:, None]
