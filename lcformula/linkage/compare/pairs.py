"""Pairs of records, and the pairs of values that they have in one column."""

from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.records.values import DistinctValues
from lcformula.linkage.schema.columns import Column


class Pairs(NamedTuple):
    """Pairs of records, as places in a short list of rows.

    Whatever is looked up once for ``rows`` then stays in the processor's cache for all the pairs.

    Attributes
    ----------
    rows : array
        The rows of the records that the pairs need.
    left, right : (pairs,) arrays
        The places of each pair's two records in ``rows``.
    """

    rows: Array
    left: Array
    right: Array

    @classmethod
    def from_rows(cls, left: Array, right: Array) -> "Pairs":
        """The pairs whose left and right records are in these rows."""
        places = np.arange(len(left))
        return cls(np.concatenate([left, right]), places, places + len(left))

    def left_and_right(self, by_row: Array) -> tuple[Array, Array]:
        """The pairs' left and right entries of an array that is aligned with ``rows``."""
        # No place is out of range, and "wrap" is quicker than the default check of the bounds.
        return by_row.take(self.left, mode="wrap"), by_row.take(self.right, mode="wrap")

    def take(self, selected: Array) -> "Pairs":
        """The pairs at some places. If they are few, the rows that they do not need are dropped."""
        pairs = Pairs(self.rows, self.left.take(selected), self.right.take(selected))
        if 2 * len(selected) < len(self.rows):
            return Pairs.from_rows(*pairs.left_and_right(self.rows))
        return pairs


class ValuePairs:
    """The values that some pairs of records have in one column.

    Attributes
    ----------
    values : DistinctValues
        The column's values, to which all codes refer.
    codes : array
        The value code of each of ``record_pairs.rows``.
    record_pairs : Pairs
        The pairs of records.
    column : Column
        What the schema says of the column.
    left, right : (pairs,) arrays
        The value codes of each pair.
    present : (pairs,) bool array
        Whether neither value is blank.
    equal, unequal : (pairs,) bool arrays
        Whether both values are present and the same, or present and not the same.
    """

    def __init__(self, values: DistinctValues, codes: Array, pairs: Pairs, column: Column):
        self.values = values
        self.codes = codes
        self.record_pairs = pairs
        self.column = column
        self.left, self.right = pairs.left_and_right(codes)
        self.present = np.minimum(self.left, self.right) > 0
        self.equal = (self.left == self.right) & self.present
        self.unequal = self.present ^ self.equal
        self._bags: tuple[Array, Array] | None = None

    def value_codes(self, selected: Array) -> tuple[Array, Array]:
        """The left and right value codes of the selected pairs."""
        return self.left.take(selected), self.right.take(selected)

    def features(self, by_value: Array, selected: Array | None = None) -> tuple[Array, Array]:
        """Look up a (values,) array for the left and the right of all pairs, or of the selected."""
        if selected is None:
            return self.record_pairs.left_and_right(by_value.take(self.codes))
        left, right = self.value_codes(selected)
        return by_value.take(left), by_value.take(right)

    @property
    def bags(self) -> tuple[Array, Array]:
        """The left and right bags of characters, which several measures share."""
        # Before Python 3.12, a cached_property would make all threads wait for each other.
        self._bags = self._bags or self.features(self.values.bags)
        return self._bags
