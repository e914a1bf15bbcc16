"""A table of reviewed pairs, read against a model's fields."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.exceptions import DataError, quoted_list
from lcformula.files.reading import as_frame
from lcformula.patterns.counts import (
    Labels,
    label_columns,
    read_counts,
    read_labels,
    read_sampling_weights,
)
from lcformula.patterns.table import PatternTable, Rows

# Without labels=, the labels are the two columns of counts that the built-in tables have, or else
# a column with one of the usual names.
_COUNT_LABELS = ("reviewed_matches", "reviewed_nonmatches")
_LABEL_NAMES = {"m", "label", "labels", "match", "is_match", "truth", "decision"}


class LabelCounts(NamedTuple):
    """What a review found in each row.

    Attributes
    ----------
    counts : (rows, 2)
        The numbers of non-matches and of matches.
    weights : (rows,)
        The sampling weight of each of a row's pairs.
    disputed : (rows, 2) or None
        How many of ``counts`` the reviewers disagreed on.
    """

    counts: Array
    weights: Array
    disputed: Array | None = None


class LabelledPairs(NamedTuple):
    """Reviewed pairs, coded for a model.

    Attributes
    ----------
    frame : DataFrame
        The table as it was given.
    rows : Rows
        Its distinct patterns.
    pattern_of_row : (len(frame),)
        For each row of ``frame``, its index in ``rows``.
    label_counts : LabelCounts
        The labels of each row of ``frame``.
    """

    frame: pd.DataFrame
    rows: Rows
    pattern_of_row: Array
    label_counts: LabelCounts


def read_labelled_pairs(
    table: PatternTable,
    data: Any,
    labels: Labels | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    disputed: Labels | None = None,
) -> LabelledPairs:
    """Code reviewed pairs as ``table`` is coded. The rest is as for a fit's ``evaluate``."""
    frame = as_frame(data, table.names)
    if freq_weights is None and "count" in frame.columns and "count" not in table.names:
        freq_weights = "count"
    if labels is None:
        reserved = [*table.names, *table.ignored, *label_columns(disputed)]
        reserved += [name for name in (weights, freq_weights) if isinstance(name, str)]
        labels = _find_labels([name for name in frame.columns if name not in reserved])
    # Two columns of labels are counts themselves, so only a single one is multiplied by the counts.
    is_one_column = len(label_columns(labels)) == 1
    pairs_in_row = read_counts(frame, freq_weights if is_one_column else None, "freq_weights")
    counts = read_labels(frame, labels, pairs_in_row)
    if not counts.any(axis=0).all():
        raise DataError("The labelled pairs must include both matches and non-matches.")
    disputed_counts = None if disputed is None else _read_disputed(frame, disputed, counts)
    sampling_weights = read_sampling_weights(frame, weights, counts, "weights")
    rows, pattern, _ = table.encode_rows(frame)
    return LabelledPairs(
        frame, rows, pattern, LabelCounts(counts, sampling_weights, disputed_counts)
    )


def _read_disputed(frame: pd.DataFrame, disputed: Labels, counts: Array) -> Array:
    """How many of each row's non-matches and matches are disputed: (rows, 2)."""
    disputed_counts = read_labels(frame, disputed, np.ones(len(frame)))
    if len(label_columns(disputed)) == 1:
        # A single column flags whole rows, and its 1 has been read as a match.
        disputed_counts = counts * disputed_counts[:, 1:]
    has_excess = (disputed_counts > counts).any(axis=1)
    if has_excess.any():
        raise DataError(f"Row {frame.index[has_excess][0]} has more disputed labels than labels.")
    return disputed_counts


def _find_labels(columns: list[str]) -> Labels:
    """The labels among the columns that have no other use."""
    if set(_COUNT_LABELS) <= set(columns):
        return _COUNT_LABELS
    candidates = [name for name in columns if str(name).casefold() in _LABEL_NAMES] or columns
    if len(candidates) != 1:
        raise DataError(
            "Name the column of labels with labels=. "
            f"The table has {quoted_list(columns) or 'none'}."
        )
    return candidates[0]
