"""What both engines count among the records that they hold in one place."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.files.columns import ITEM_MARK, Text
from lcformula.linkage.records.coded import Records
from lcformula.linkage.records.placeholders import COMMONEST, rows_with
from lcformula.linkage.records.text import large, mix
from lcformula.linkage.resolve.people import CopySets

# Of identical records, so many are compared. They show how the rest would fare, ties included.
COPIES_COMPARED = 4


class ValueCombinations(NamedTuple):
    """Combinations of some columns' ``values`` without a blank, as numbers, and their counts."""

    values: list[Text]
    numbers: Array
    counts: Array

    @classmethod
    def of(
        cls, records: Records, names: Sequence[str], among: Mapping[str, Sequence[str]]
    ) -> "ValueCombinations":
        """In the records that have one of the values listed for each column of ``among``."""
        columns = [records.columns[name] for name in names]
        texts, codes = [c.values.text for c in columns], [c.codes for c in columns]
        if among:
            listed = [rows_with(records, name, values) for name, values in among.items()]
            codes = [column[reduce(np.logical_and, listed)] for column in codes]
        if len(columns) == 1:
            counts = np.bincount(codes[0], minlength=1)[1:]
            return cls(texts, np.flatnonzero(counts) + 1, counts[counts > 0])
        numbers = np.ravel_multi_index(codes, list(map(len, texts)))
        return cls(texts, *np.unique(numbers[np.all(codes, axis=0)], return_counts=True))

    def texts(self, places: Array | slice) -> Text:
        """Some combinations, each joined as items."""
        codes = np.unravel_index(self.numbers[places], list(map(len, self.values)))
        parts = (values.take(chosen) for values, chosen in zip(self.values, codes, strict=True))
        return pc.binary_join_element_wise(*parts, large(ITEM_MARK))


def commonest_places(counts: Array) -> Array:
    least = np.partition(counts, -COMMONEST)[-COMMONEST] if len(counts) > COMMONEST else 0
    return np.append(np.flatnonzero(counts > least), np.flatnonzero(counts == least))[:COMMONEST]


class RecordHashes(NamedTuple):
    """Records by their keys, each with a hash of its file and its values."""

    hashes: Array
    keys: Array

    @classmethod
    def of(cls, records: Records, columns: Iterable[Array]) -> "RecordHashes":
        """Each of the ``columns`` has a number for each record's value."""
        hashes = records.sources.astype(np.uint64)
        for column in columns:
            hashes = mix(hashes + np.uint64(1)) + column.astype(np.uint64)
        return cls(hashes, records.keys)

    def copies(self) -> CopySets:
        ordered = np.sort(self.hashes)
        common = ordered[COPIES_COMPARED:][ordered[COPIES_COMPARED:] == ordered[:-COPIES_COMPARED]]
        rows = np.flatnonzero(pd.Series(self.hashes).isin(common))
        rows = rows[np.lexsort((self.keys[rows], self.hashes[rows]))]
        keys, first = self.keys[rows], self.hashes[rows].searchsorted(self.hashes[rows])
        follows = np.arange(len(rows)) - first >= COPIES_COMPARED
        return CopySets(keys[follows], np.array([keys[first[follows]], keys[first[follows] + 1]]))
