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
    """Records of different files are always paired, and those of one file if ``within`` says so."""

    within: tuple[bool, ...]

    @classmethod
    def of(cls, sources: Sequence[Source]) -> "Pairing":
        return cls(tuple(source.has_own_pairs for source in sources))

    @property
    def files(self) -> int:
        return len(self.within)

    @property
    def between(self) -> bool:
        """Whether every pair has its left record in one file, and its right in the only other."""
        return self.within == (False, False)

    @cached_property
    def strata(self) -> list[tuple[int, int]]:
        """The pairs of files that pairs of records can come from."""
        every = combinations_with_replacement(range(self.files), 2)
        return [(first, second) for first, second in every if first < second or self.within[first]]

    @cached_property
    def stratum_numbers(self) -> Array:
        """For any two files, their place among the strata."""
        numbers = np.zeros((self.files, self.files), dtype=np.int32)
        for number, (first, second) in enumerate(self.strata):
            numbers[first, second] = numbers[second, first] = number
        return numbers

    def counts(self, sizes: Sequence[float] | Array) -> Array:
        """The pairs of each stratum, given each file's number of records."""
        return np.array(
            [sizes[a] * (sizes[b] if a < b else (sizes[a] - 1) / 2) for a, b in self.strata], float
        )

    def count(self, sizes: Sequence[float] | Array) -> int:
        return int(self.counts(sizes).sum())

    def sides(self, sources: Array) -> Array | None:
        """For each record, a number that it shares with those that it is not paired with, or -1."""
        if all(self.within):
            return None
        return np.where(self.within, -1, np.arange(self.files)).astype(np.int8)[sources]

    def in_order(self, left: Array, right: Array, sources: Array) -> tuple[Array, Array]:
        """Pairs of places among ``sources``: the earlier file left, or else the lesser place."""
        if self.between or not len(sources):
            return left, right
        first, second = sources[left], sources[right]
        is_turned = np.where(first == second, left > right, first > second)
        return np.where(is_turned, right, left), np.where(is_turned, left, right)
