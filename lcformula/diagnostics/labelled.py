"""A table of reviewed pairs, read against a model's fields."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.exceptions import DataError, listing
from lcformula.files.reading import as_frame
from lcformula.patterns.counts import (
    Labels,
    label_columns,
    read_counts,
    read_labels,
    read_sampling_weights,
)
from lcformula.patterns.table import PatternTable, Rows

_COUNT_LABELS = ("reviewed_matches", "reviewed_nonmatches")
_LABEL_NAMES = {"m", "label", "labels", "match", "is_match", "truth", "decision"}


class LabelCounts(NamedTuple):
    """For each row: (rows, 2) non-matches and matches, the disputed among them, and its weight."""

    counts: Array
    weights: Array
    disputed: Array | None = None


class LabelledPairs(NamedTuple):
    frame: pd.DataFrame
    rows: Rows
    pattern: Array
    status: LabelCounts


def read_labelled(
    table: PatternTable,
    data: Any,
    labels: Labels | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    disputed: Labels | None = None,
) -> LabelledPairs:
    frame = as_frame(data, table.names)
    if freq_weights is None and "count" in frame.columns and "count" not in table.names:
        freq_weights = "count"
    if labels is None:
        taken = [*table.names, *table.ignored, *label_columns(disputed)]
        taken += [name for name in (weights, freq_weights) if isinstance(name, str)]
        labels = _find_labels([name for name in frame.columns if name not in taken])
    by_row = len(label_columns(labels)) == 1
    counts = read_labels(
        frame, labels, read_counts(frame, freq_weights if by_row else None, "freq_weights")
    )
    if not counts.any(axis=0).all():
        raise DataError("The labelled pairs must include both matches and non-matches.")
    contested = None
    if disputed is not None:
        contested = read_labels(frame, disputed, np.ones(len(frame)))
        if len(label_columns(disputed)) == 1:
            contested = counts * contested[:, 1:]
        if (contested > counts).any():
            row = frame.index[(contested > counts).any(axis=1)][0]
            raise DataError(f"Row {row} has more disputed labels than labels.")
    status = LabelCounts(
        counts, read_sampling_weights(frame, weights, counts, "weights"), contested
    )
    return LabelledPairs(frame, *table.rows_of(frame)[:2], status)


def _find_labels(others: list[str]) -> Labels:
    if set(_COUNT_LABELS) <= set(others):
        return _COUNT_LABELS
    likely = [name for name in others if str(name).casefold() in _LABEL_NAMES] or others
    if len(likely) != 1:
        raise DataError(
            f"Name the column of labels with labels=. The table has {listing(others) or 'none'}."
        )
    return likely[0]
