"""Read the pairs that people have labelled as matches or non-matches."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.linkage.engines.interface import Engine
from lcformula.linkage.records.ids import hash_pairs
from lcformula.linkage.review.listed import (
    SIDES,
    in_file_order,
    pair_keys,
    read_id_table,
    require_records,
)
from lcformula.linkage.review.samples import read_codes
from lcformula.patterns.counts import read_labels, read_sampling_weights

_EXPECTED_COLUMNS = ("code", "left_id", "right_id", "match", "weight")


class PairLabels(NamedTuple):
    """The keys of the two records of some pairs, and whether each pair is a match."""

    left: Array
    right: Array
    is_match: Array

    @classmethod
    def from_rows(cls, rows: pd.DataFrame) -> "PairLabels":
        """The decided pairs among the rows of :func:`read_pairs`."""
        rows = rows[rows["no"] + rows["yes"] > 0]
        return cls(rows["left"].to_numpy(), rows["right"].to_numpy(), rows["yes"].to_numpy() > 0)

    @classmethod
    def concatenate(cls, *parts: "PairLabels") -> "PairLabels":
        """The pairs of any number of parts, one part after another."""
        no_keys = np.zeros(0, dtype=np.uint64)
        no_pairs = cls(no_keys, no_keys, np.zeros(0, dtype=bool))
        return cls(*map(np.concatenate, zip(no_pairs, *parts, strict=True)))

    @property
    def numbers(self) -> Array:
        """A number for each pair, whichever way round its records stand."""
        return hash_pairs(self.left, self.right)


def as_label_table(labelled: Any) -> Any:
    """Read a table or file of pairs as a DataFrame.

    A truth that is one Series, or a list or dict with a Series for each file, is returned as it is.
    """
    if isinstance(labelled, pd.Series | tuple | list):
        return labelled
    is_by_file = isinstance(labelled, dict) and "left_id" not in labelled
    if is_by_file and any(isinstance(value, pd.Series) for value in labelled.values()):
        return labelled
    return read_id_table(labelled, _EXPECTED_COLUMNS)


def has_labels(table: Any) -> bool:
    """Whether a result of :func:`as_label_table` holds decisions, and not just true pairs."""
    return isinstance(table, pd.DataFrame) and ("match" in table or "code" in table)


def read_pairs(table: pd.DataFrame, engine: Engine, table_name: str) -> pd.DataFrame:
    """Check a table of pairs against the records.

    Returns
    -------
    DataFrame
        It has the table's index. ``left`` and ``right`` are the records' keys, with the earlier
        file on the left, and ``pair`` is the pair's number. ``no`` and ``yes`` are 0 or 1, and both
        are 0 for an undecided pair. A review sample also has the columns of ``read_codes``.
    """
    rows = read_codes(table) if "code" in table else pd.DataFrame(index=table.index)
    if "left" not in rows:
        rows["left"], rows["right"] = pair_keys(table, engine.schema)
    for side in SIDES:
        ids = table[f"{side}_id" if f"{side}_id" in table else "code"]
        require_records(rows[side].to_numpy(), ids, engine, table_name)
    left, right = in_file_order(engine, rows["left"].to_numpy(), rows["right"].to_numpy())
    if (left == right).any():
        raise DataError(f"Row {table.index[left == right][0]} pairs a record with itself.")
    labels = np.zeros((len(table), 2))
    if "match" in table and len(table):
        labels = read_labels(table, "match", np.ones(len(table)))
    return rows.assign(
        left=left, right=right, no=labels[:, 0], yes=labels[:, 1], pair=hash_pairs(left, right)
    )


def read_decisions(table: Any, engine: Engine) -> pd.DataFrame:
    """The rows of :func:`read_pairs` without repeats, and with any sampling ``weight``."""
    if not has_labels(table):
        raise DataError(
            "Give a filled-in review_sample(), or a table of left_id, right_id and match."
        )
    rows = read_pairs(table, engine, "these pairs")
    labels = rows[["no", "yes"]].to_numpy()
    if not labels.any():
        raise DataError("No pair is decided yet: fill the match column with yes or no.")
    if "code" not in table and "weight" in table:
        rows["weight"] = read_sampling_weights(table, "weight", labels, "weight")
    _refuse_opposite_decisions(rows)
    # A pair that is listed twice is no more evidence, unless two samples drew it.
    if "stratum" in rows:
        return rows
    decided_first = np.argsort(-(rows["no"] + rows["yes"]).to_numpy(), kind="stable")
    return rows.iloc[decided_first].drop_duplicates("pair")


def _refuse_opposite_decisions(rows: pd.DataFrame) -> None:
    is_disputed = (rows.groupby("pair")[["no", "yes"]].transform("max") > 0).all(axis=1).to_numpy()
    if is_disputed.any():
        pairs = rows["pair"].to_numpy()
        first, *_, last = rows.index[pairs == pairs[is_disputed.argmax()]]
        raise DataError(f"Rows {first} and {last} decide the same pair in opposite ways.")
