"""Pairs of records, and the pairs of values that they have in one column."""

from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.records.values import DistinctValues
from lcformula.linkage.schema.columns import Column


class Pairs(NamedTuple):
    """Pairs as places in a short list of records.

    Whatever is looked up once for ``rows`` then stays in the processor's cache for all the pairs.
    """

    rows: Array
    left: Array
    right: Array

    @classmethod
    def of_rows(cls, left: Array, right: Array) -> "Pairs":
        places = np.arange(len(left))
        return cls(np.concatenate([left, right]), places, places + len(left))

    def ends(self, by_row: Array) -> tuple[Array, Array]:
        """Each pair's two entries of an array that has one for each of ``rows``."""
        return by_row.take(self.left, mode="wrap"), by_row.take(self.right, mode="wrap")

    def take(self, chosen: Array) -> "Pairs":
        """Some pairs. If they are few, the rows that they do not need are left out."""
        some = Pairs(self.rows, self.left.take(chosen), self.right.take(chosen))
        return Pairs.of_rows(*some.ends(self.rows)) if 2 * len(chosen) < len(self.rows) else some


class ValuePairs:
    """The values that some pairs of records have in one column.

    Attributes
    ----------
    codes : array
        The value code of each of the pairs' rows.
    present, equal, unequal : bool arrays
        Whether neither value is blank, and if so whether they are the same.
    """

    def __init__(self, values: DistinctValues, codes: Array, pairs: Pairs, column: Column):
        self.values, self.codes, self.pairs, self.column = values, codes, pairs, column
        self.left, self.right = pairs.ends(codes)
        self.present = np.minimum(self.left, self.right) > 0
        self.equal = (self.left == self.right) & self.present
        self.unequal = self.present ^ self.equal
        self._bags: tuple[Array, Array] | None = None

    def __len__(self) -> int:
        return len(self.left)

    def value_codes(self, selected: Array) -> tuple[Array, Array]:
        """The left and right value codes of the selected pairs."""
        return self.left.take(selected), self.right.take(selected)

    def features(self, by_value: Array, selected: Array | None = None) -> tuple[Array, Array]:
        """A feature of the left and right values of all pairs, or of the selected ones."""
        if selected is None:
            return self.pairs.ends(by_value.take(self.codes))
        left, right = self.value_codes(selected)
        return by_value.take(left), by_value.take(right)

    @property
    def bags(self) -> tuple[Array, Array]:
        # Before Python 3.12, a cached_property would make all threads wait for each other.
        self._bags = self._bags or self.features(self.values.bags)
        return self._bags
