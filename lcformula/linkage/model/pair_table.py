"""The patterns of a plan's pairs, with the counts that a model is fitted to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.blocking.chunks import add_tallies
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.model.trees import PatternRows
from lcformula.linkage.schema.schema import Schema

PatternCounts = tuple[Array, Array]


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
    pairs : array
        For each stratum, all pairs that could have been compared.
    is_batch : bool
        Whether those are only the pairs of a register's newcomers.
    """

    schema: Schema
    numbers: Array
    candidates: Array
    counted: Array
    sampled: Array
    weight: float
    sizes: list[int]
    pairs: Array
    is_batch: bool

    @classmethod
    def from_tallies(
        cls, schema: Schema, plan: Plan, parts: Sequence[Iterable[PatternCounts]], sizes: list[int]
    ) -> "PairTable":
        """From the tallies of the candidates, the counted pairs and the sampled ones."""
        tallies = list(map(add_tallies, parts))
        numbers = np.unique(np.concatenate([patterns for patterns, _ in tallies]))
        candidates, counted, sampled = (
            np.bincount(numbers.searchsorted(patterns), counts, len(numbers)).astype(float)
            for patterns, counts in tallies
        )
        pairs = schema.pairing.counts(sizes)
        if plan.newcomers is not None:
            pairs -= schema.pairing.counts(np.maximum(np.subtract(sizes, plan.newcomers.sizes), 0))
        weight = (pairs.sum() - counted.sum()) / sampled.sum() if sampled.any() else 1.0
        return cls(
            schema,
            numbers,
            candidates,
            counted,
            sampled,
            weight,
            sizes,
            pairs,
            plan.newcomers is not None,
        )

    @property
    def all_pairs(self) -> Array:
        """An estimate of how many of all pairs have each pattern."""
        return self.counted + self.weight * self.sampled

    def by_stratum(self, counts: Array) -> Array:
        """Sum counts by pattern within each pair of files."""
        return np.bincount(self.schema.strata_of(self.numbers), counts, len(self.pairs))

    @cached_property
    def is_idle(self) -> Array:
        """Which fields never tell against a pair and never vary, and so carry no weight."""
        codes = self.schema.levels_of(self.numbers)
        if self.is_batch:
            # The few pairs of a batch cannot show that.
            return np.zeros(codes.shape[1], dtype=bool)
        lowest = np.where(codes < 0, codes.max(axis=0), codes).min(axis=0)
        return (lowest == codes.max(axis=0)) & (lowest != 0)

    @property
    def used(self) -> list[int]:
        """The places of the fields that carry weight."""
        return np.flatnonzero(~self.is_idle).tolist()

    @cached_property
    def patterns(self) -> PatternRows:
        return patterns_of(self.schema, self.numbers, self.is_idle)


def patterns_of(schema: Schema, numbers: Array, is_idle: Array) -> PatternRows:
    """Patterns from their numbers, with the idle fields blank."""
    codes = np.where(is_idle, np.int8(-1), schema.levels_of(numbers))
    strata = schema.strata_of(numbers) if len(schema.pairing.strata) > 1 else None
    return PatternRows(codes, [field.size for field in schema.fields], True, strata)
