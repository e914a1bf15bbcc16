"""The comparison kernel, which threads and Spark partitions share: pairs in, patterns out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from rapidfuzz import process
from rapidfuzz.distance import JaroWinkler

from lcformula._typing import Array
from lcformula.linkage.blocking.blocks import Blocks, Pairs
from lcformula.linkage.comparisons.kinds import SWAPPED_NAME_LEVEL, Kind
from lcformula.linkage.comparisons.values import SLACK, ValuePairs
from lcformula.linkage.layout import Layout
from lcformula.linkage.placeholders import compared_codes
from lcformula.linkage.records import Records


class Chunk(NamedTuple):
    """A chunk's distinct patterns, and for each of its pairs a place among them.

    Pairs that belong to an earlier rule are given the place just past the last.
    """

    patterns: Array
    places: Array

    def tally(self) -> tuple[Array, Array]:
        return self.patterns, np.bincount(self.places, minlength=len(self.patterns) + 1)[:-1]


class Kernel:
    def __init__(self, records: Records, layout: Layout):
        self.records, self.layout = records, layout
        self._dtype = np.int32 if layout.radices.astype(float).prod() < 2**31 else np.int64
        # A record's fields lie side by side, so that one fetch from memory brings them all.
        self._codes = np.column_stack(
            [compared_codes(records, layout, own.name) for own in layout.compared]
        )
        defaults = [own for own in layout.compared if isinstance(own.comparator, Kind)]
        names = [
            [own.name for own in defaults if own.comparator.kind == kind]
            for kind in ("given_name", "surname")
        ]
        self._names = (names[0][0], names[1][0]) if all(names) else ()
        if self._names:
            given, surname = (records.columns[name].values.text for name in self._names)
            self._given_as_surname = np.array(pc.index_in(given, surname).fill_null(-1))
            self._given_as_surname[0] = -1

    def compare_chunk(self, blocks: Blocks, start: int, earlier: Sequence[Array]) -> Chunk:
        """A pair belongs to the first rule that it meets. ``earlier`` has those rules' labels."""
        pairs = blocks.build(start)
        size, fresh = len(pairs.left), np.arange(len(pairs.left))
        if earlier:
            apart = [np.not_equal(*pairs.ends(labels.take(pairs.rows))) for labels in earlier]
            fresh = np.flatnonzero(np.logical_and.reduce(apart))
            pairs = pairs.take(fresh)
        found, patterns = pd.factorize(self.patterns(pairs), size_hint=4096)
        places = np.full(size, len(patterns), dtype=np.min_scalar_type(len(patterns)))
        places[fresh] = found
        return Chunk(patterns.astype(np.int64), places)

    def patterns(self, pairs: Pairs) -> Array:
        """The pattern of each pair, as one number."""
        ends, digits = {}, {}
        by_field = np.ascontiguousarray(self._codes.take(pairs.rows, axis=0).T)
        for own, codes in zip(self.layout.compared, by_field, strict=True):
            first, second = ends[own.name] = pairs.ends(codes)
            present, equal = np.minimum(first, second) > 0, first == second
            levels = equal * np.int8(len(own.comparator.levels) - 1)
            if own.comparator.partial and (unequal := present & ~equal).any():
                values = self.records.columns[own.name].values
                levels = np.maximum(
                    levels, own.comparator.grade(ValuePairs(values, codes, pairs, unequal))
                )
            digits[own.name] = (levels + np.int8(1)) * present
        if self._names:
            swapped = self._swapped_names(*ends[self._names[0]], *ends[self._names[1]])
            for name in self._names:
                digits[name][swapped] = np.maximum(digits[name][swapped], SWAPPED_NAME_LEVEL + 1)
        patterns: Array = np.zeros(len(pairs.left), dtype=self._dtype)
        for radix, own_digits in zip(self.layout.radices.tolist(), digits.values(), strict=True):
            patterns *= radix
            patterns += own_digits
        return patterns

    def _swapped_names(
        self, given: Array, other_given: Array, surname: Array, other_surname: Array
    ) -> Array:
        """Pairs whose names agree crosswise: one exactly, and the other at least nearly."""
        one_way = self._given_as_surname.take(given) == other_surname
        at = np.flatnonzero(one_way | (self._given_as_surname.take(other_given) == surname))
        givens, surnames = (self.records.columns[name].values for name in self._names)
        similarity = process.cpdist(
            givens.strings(np.where(one_way[at], other_given[at], given[at])),
            surnames.strings(np.where(one_way[at], surname[at], other_surname[at])),
            scorer=JaroWinkler.similarity,
            dtype=np.float64,
        )
        present = (
            np.minimum.reduce([own[at] for own in (given, other_given, surname, other_surname)]) > 0
        )
        return at[present & (similarity + SLACK >= 0.88)]


class Tally:
    """Counts by pattern, added up chunk by chunk."""

    def __init__(self) -> None:
        self._parts = [(np.zeros(0, dtype=np.int64), np.zeros(0, dtype=np.int64))]

    def add(self, patterns: Array, counts: Array) -> None:
        self._parts.append((patterns, counts))
        if len(self._parts) > 256:
            self.total()

    def total(self) -> pd.Series:
        """Indexed by pattern, in order."""
        patterns, counts = map(np.concatenate, zip(*self._parts, strict=True))
        summed = pd.Series(counts).groupby(patterns).sum()
        self._parts = [(summed.index.to_numpy(), summed.to_numpy())]
        return summed
