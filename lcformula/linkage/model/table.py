"""The patterns of a plan's pairs, with the counts that a model is fitted to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.model.trees import Patterns
from lcformula.linkage.schema.schema import Schema

Tally = tuple[Array, Array]


@dataclass(frozen=True, eq=False)
class PairTable:
    """Counts of pairs by pattern. All but ``candidates`` leave out the resting records.

    Attributes
    ----------
    numbers : array
        The patterns as numbers, in order.
    candidates : array
        The pairs that are up for a decision.
    counted : array
        The pairs of every step of the plan.
    sampled : array
        The other pairs of the random sample, each of which stands for ``weight`` pairs.
    sizes : list of int
        The records of each file.
    """

    schema: Schema
    numbers: Array
    candidates: Array
    counted: Array
    sampled: Array
    weight: float
    sizes: list[int]

    @classmethod
    def from_tallies(cls, schema: Schema, tallies: list[Tally], sizes: list[int]) -> "PairTable":
        """From the tallies of the candidates, the counted pairs and the sampled ones."""
        numbers = np.unique(np.concatenate([patterns for patterns, _ in tallies]))
        candidates, counted, sampled = (
            np.bincount(numbers.searchsorted(patterns), counts, len(numbers)).astype(float)
            for patterns, counts in tallies
        )
        uncounted = schema.pairing.count(sizes) - counted.sum()
        weight = uncounted / sampled.sum() if sampled.any() else 1.0
        return cls(schema, numbers, candidates, counted, sampled, weight, sizes)

    @property
    def all_pairs(self) -> Array:
        """An estimate of how many of all pairs have each pattern."""
        return self.counted + self.weight * self.sampled

    @cached_property
    def is_idle(self) -> Array:
        """Which fields never tell against a pair and never vary, and so carry no weight."""
        codes = self.schema.levels_of(self.numbers)
        lowest = np.where(codes < 0, codes.max(axis=0), codes).min(axis=0)
        return (lowest == codes.max(axis=0)) & (lowest != 0)

    @property
    def used(self) -> list[int]:
        """The places of the fields that carry weight."""
        return np.flatnonzero(~self.is_idle).tolist()

    @cached_property
    def patterns(self) -> Patterns:
        return patterns_of(self.schema, self.numbers, self.is_idle)


def patterns_of(schema: Schema, numbers: Array, is_idle: Array) -> Patterns:
    """Patterns from their numbers, with the idle fields blank."""
    codes = np.where(is_idle, np.int8(-1), schema.levels_of(numbers))
    return Patterns(codes, [field.size for field in schema.fields], are_pairs=True)
