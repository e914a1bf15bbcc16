"""The patterns of a plan's pairs, with the counts that a model is fitted to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.blocking.chunks import PatternTally, add_tallies
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.model.pattern_rows import PatternRows
from lcformula.linkage.schema.schema import Schema


@dataclass(frozen=True, eq=False)
class PairTable:
    """Counts of pairs by pattern. All but ``candidates`` leave out the resting records.

    Attributes
    ----------
    schema : Schema
        The fields and files.
    numbers : (patterns,) array
        The patterns as numbers, sorted.
    candidates : (patterns,) array
        The pairs that are up for a decision.
    counted : (patterns,) array
        The pairs of every step of the plan, including those that serve the fit alone.
    sampled : (patterns,) array
        The pairs of the random sample that are in no step.
    sample_weight : float
        The number of pairs that each of those stands for.
    file_sizes : list of int
        The number of records in each file.
    stratum_sizes : (strata,) array
        The number of pairs that could have been compared in each pair of files.
    is_batch : bool
        Whether those are only the pairs of a register's newcomers.
    """

    schema: Schema
    numbers: Array
    candidates: Array
    counted: Array
    sampled: Array
    sample_weight: float
    file_sizes: list[int]
    stratum_sizes: Array
    is_batch: bool

    @classmethod
    def from_tallies(
        cls,
        schema: Schema,
        plan: Plan,
        tallies: Sequence[Iterable[PatternTally]],
        file_sizes: list[int],
    ) -> "PairTable":
        """Add up three sets of tallies: of the candidates, the counted pairs and the sampled."""
        totals = list(map(add_tallies, tallies))
        numbers = np.unique(np.concatenate([patterns for patterns, _ in totals]))
        candidates, counted, sampled = (
            np.bincount(numbers.searchsorted(patterns), counts, len(numbers)).astype(float)
            for patterns, counts in totals
        )
        stratum_sizes = schema.pairing.counts(file_sizes)
        if plan.newcomers is not None:
            registered = np.maximum(np.subtract(file_sizes, plan.newcomers.sizes), 0)
            stratum_sizes -= schema.pairing.counts(registered)
        uncounted = stratum_sizes.sum() - counted.sum()
        return cls(
            schema,
            numbers,
            candidates,
            counted,
            sampled,
            sample_weight=uncounted / sampled.sum() if sampled.any() else 1.0,
            file_sizes=file_sizes,
            stratum_sizes=stratum_sizes,
            is_batch=plan.newcomers is not None,
        )

    @property
    def all_pairs(self) -> Array:
        """An estimate of how many of all pairs have each pattern."""
        return self.counted + self.sample_weight * self.sampled

    def by_stratum(self, counts: Array) -> Array:
        """Sum counts by pattern within each pair of files."""
        return np.bincount(self.schema.strata_of(self.numbers), counts, len(self.stratum_sizes))

    @cached_property
    def is_idle(self) -> Array:
        """Which fields carry no weight, since they are always blank or at one level above 0."""
        codes = self.schema.levels_of(self.numbers)
        if self.is_batch:
            # The few pairs of a batch cannot show that a field never varies.
            return np.zeros(codes.shape[1], dtype=bool)
        highest = codes.max(axis=0)
        lowest = np.where(codes < 0, highest, codes).min(axis=0)
        return (lowest == highest) & (lowest != 0)

    @property
    def used_fields(self) -> list[int]:
        """The fields that are not idle."""
        return np.flatnonzero(~self.is_idle).tolist()

    @cached_property
    def patterns(self) -> PatternRows:
        """The patterns as rows of levels."""
        return decode_pattern_rows(self.schema, self.numbers, self.is_idle)


def decode_pattern_rows(schema: Schema, numbers: Array, is_idle: Array) -> PatternRows:
    """The rows of levels that these pattern numbers stand for, with the idle fields blank."""
    codes = np.where(is_idle, np.int8(-1), schema.levels_of(numbers))
    strata = schema.strata_of(numbers) if len(schema.pairing.strata) > 1 else None
    return PatternRows(
        codes, [field.size for field in schema.fields], are_pairs=True, strata=strata
    )
