"""Counts that both engines make in one process: of common values, and of identical records."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.files.columns import ITEM_SEPARATOR, Text
from lcformula.linkage.records.coded import Records
from lcformula.linkage.records.placeholders import (
    N_COMMONEST,
    CommonestAnswer,
    CommonestQuery,
    has_listed_value,
)
from lcformula.linkage.records.text import mix, text_scalar
from lcformula.linkage.resolve.people import CopySets

# Of a set of identical records only this many are compared, since their pairs grow with the square
# of their number. These few show how the rest would fare, ties included.
COPIES_COMPARED = 4


class ValueCombinations(NamedTuple):
    """The combinations of values that occur in some columns, apart from those with a blank.

    Attributes
    ----------
    values : list of Arrow arrays
        Each column's distinct values.
    numbers : (combinations,) array
        Each combination's value codes, as a flat index into the product of the columns' values.
    counts : (combinations,) array
        The number of records that have each.
    """

    values: list[Text]
    numbers: Array
    counts: Array

    @classmethod
    def for_query(cls, records: Records, query: CommonestQuery) -> "ValueCombinations":
        """Count the combinations of the query's columns, in the records that meet its filters."""
        names, filters = query
        columns = [records.columns[name] for name in names]
        values = [column.values.text for column in columns]
        codes = [column.codes for column in columns]
        if filters:
            masks = [has_listed_value(records, name, allowed) for name, allowed in filters.items()]
            is_counted = reduce(np.logical_and, masks)
            codes = [column_codes[is_counted] for column_codes in codes]
        if len(columns) == 1:
            # A single column needs no sort. Its code 0 is the blank.
            counts = np.bincount(codes[0], minlength=1)[1:]
            return cls(values, np.flatnonzero(counts) + 1, counts[counts > 0])
        numbers = np.ravel_multi_index(codes, list(map(len, values)))
        has_no_blank = np.all(codes, axis=0)
        return cls(values, *np.unique(numbers[has_no_blank], return_counts=True))

    def texts(self, places: Array | slice = slice(None)) -> Text:
        """Return the combinations at these places, with values joined by ``ITEM_SEPARATOR``."""
        codes = np.unravel_index(self.numbers[places], list(map(len, self.values)))
        columns = [text.take(code) for text, code in zip(self.values, codes, strict=True)]
        return pc.binary_join_element_wise(*columns, text_scalar(ITEM_SEPARATOR))


def commonest_values(counts: Array, texts_at: Callable[[Array], Text]) -> CommonestAnswer:
    """Return the highest counts, indexed by their values, and the sum of all counts.

    ``texts_at`` gives the values at some places of ``counts``, so that only a few are spelled out.
    """
    places = _commonest_places(counts)
    return pd.Series(counts[places], texts_at(places).to_pylist()), counts.sum()


def merge_commonest(answers: Sequence[CommonestAnswer]) -> CommonestAnswer:
    """Combine the :func:`commonest_values` of partitions that share no value."""
    top_counts, totals = zip(*answers, strict=True)
    counts = pd.concat(top_counts)
    return counts.iloc[_commonest_places(counts.to_numpy())], sum(totals)


def _commonest_places(counts: Array) -> Array:
    """Return the places of the highest counts, unsorted. A tie goes to the earlier place."""
    cutoff = np.partition(counts, -N_COMMONEST)[-N_COMMONEST] if len(counts) > N_COMMONEST else 0
    return np.append(np.flatnonzero(counts > cutoff), np.flatnonzero(counts == cutoff))[
        :N_COMMONEST
    ]


class RecordHashes(NamedTuple):
    """The ``keys`` of some records, with ``hashes`` that are equal for copies within a file."""

    hashes: Array
    keys: Array

    @classmethod
    def from_columns(cls, records: Records, columns: Iterable[Array]) -> "RecordHashes":
        """Hash each record's file and values, given a (records,) array of numbers per column."""
        hashes = records.sources.astype(np.uint64)
        for column in columns:
            hashes = mix(hashes + np.uint64(1)) + column.astype(np.uint64)
        return cls(hashes, records.keys)

    def surplus_copies(self) -> CopySets:
        """Return all copies but the ``COPIES_COMPARED`` that have the least keys in their set."""
        # Large sets are rare, so a plain sort finds them first, and only they are sorted by key.
        sorted_hashes = np.sort(self.hashes)
        later, earlier = sorted_hashes[COPIES_COMPARED:], sorted_hashes[:-COPIES_COMPARED]
        rows = np.flatnonzero(pd.Series(self.hashes).isin(later[later == earlier]))
        rows = rows[np.lexsort((self.keys[rows], self.hashes[rows]))]
        keys, hashes = self.keys[rows], self.hashes[rows]
        set_starts = hashes.searchsorted(hashes)
        is_surplus = np.arange(len(rows)) - set_starts >= COPIES_COMPARED
        first_copies = set_starts[is_surplus]
        return CopySets(keys[is_surplus], np.array([keys[first_copies], keys[first_copies + 1]]))
