"""Which records of the files are paired."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.schema.sources import Source


@dataclass(frozen=True)
class Pairing:
    """The pairs of records that a linkage considers. Records of different files always pair.

    Attributes
    ----------
    pairs_within_file : tuple of bool
        For each file, whether its records are also paired with each other.
    """

    pairs_within_file: tuple[bool, ...]

    @classmethod
    def from_sources(cls, sources: Sequence[Source]) -> "Pairing":
        """The pairing that looks for duplicates in the files that may have them."""
        return cls(tuple(source.may_have_duplicates for source in sources))

    @property
    def file_count(self) -> int:
        """The number of files."""
        return len(self.pairs_within_file)

    @property
    def is_between_two_files(self) -> bool:
        """Whether there are two files, and every pair has one record from each."""
        return self.pairs_within_file == (False, False)

    @cached_property
    def strata(self) -> list[tuple[int, int]]:
        """The pairs of files that pairs of records can come from, the earlier file first."""
        file_pairs = combinations_with_replacement(range(self.file_count), 2)
        return [
            (first, second)
            for first, second in file_pairs
            if first < second or self.pairs_within_file[first]
        ]

    @cached_property
    def stratum_numbers(self) -> Array:
        """A symmetric (files, files) array with the place of any two files among the strata."""
        numbers = np.zeros((self.file_count, self.file_count), dtype=np.int32)
        for number, (first, second) in enumerate(self.strata):
            numbers[first, second] = numbers[second, first] = number
        return numbers

    def counts(self, sizes: Sequence[float] | Array) -> Array:
        """The number of pairs in each stratum, given each file's number of records.

        A (files, groups) array of sizes gives (strata, groups) counts.
        """
        counts = []
        for first, second in self.strata:
            partners = sizes[second] if first < second else (sizes[first] - 1) / 2
            counts.append(sizes[first] * partners)
        return np.array(counts, float)

    def count(self, sizes: Sequence[float] | Array) -> int:
        """The number of pairs in all, given each file's number of records."""
        return int(self.counts(sizes).sum())

    def side_labels(self, sources: Array) -> Array | None:
        """A label for each record, given its file's number. Two with one label are not paired.

        The exception is the label -1, whose records pair with all others. Returns None if every
        record would have it.
        """
        if all(self.pairs_within_file):
            return None
        return np.where(self.pairs_within_file, -1, np.arange(self.file_count)).astype(np.int8)[
            sources
        ]

    def oriented_pairs(self, left: Array, right: Array, sources: Array) -> tuple[Array, Array]:
        """The pairs with the earlier file's record on the left, or in one file the earlier record.

        ``left`` and ``right`` index ``sources``, which has the number of each record's file.
        """
        if self.is_between_two_files or not len(sources):
            return left, right
        left_file, right_file = sources[left], sources[right]
        is_reversed = np.where(left_file == right_file, left > right, left_file > right_file)
        return np.where(is_reversed, right, left), np.where(is_reversed, left, right)
