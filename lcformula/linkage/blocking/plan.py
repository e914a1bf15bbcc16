"""The pairs that an engine is to compare."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.blocking.keys import BlockingRule
from lcformula.linkage.records.coded import Records
from lcformula.linkage.records.text import mix
from lcformula.patterns.distinct import places_of_hashes

NEVER = np.iinfo(np.int16).max


class Step(NamedTuple):
    """A rule whose pairs are candidates, or else serve the fit alone.

    With a ``largest`` block, the records of any larger one are dealt into blocks of that size.
    """

    rule: BlockingRule
    makes_candidates: bool = True
    largest: int = 0


@dataclass(frozen=True, eq=False)
class RestingRecords:
    """Records of people who have very many. Others of the same person stand in for them.

    They are in no pair from some step on, and the model is fitted without them.

    Attributes
    ----------
    keys : array
        The records' keys, in order.
    steps : array
        For each, the first step that leaves it out.
    """

    keys: Array = field(default_factory=lambda: np.zeros(0, dtype=np.uint64))
    steps: Array = field(default_factory=lambda: np.zeros(0, dtype=np.int16))

    def __len__(self) -> int:
        return len(self.keys)

    def first_steps(self, keys: Array) -> Array:
        """The first step that leaves out each of these records, or ``NEVER``."""
        if not len(self):
            return np.full(keys.shape, NEVER, dtype=np.int16)
        return np.append(self.steps, np.int16(NEVER)).take(places_of_hashes(self.keys, keys))

    def of_records(self, records: Records) -> Array:
        """The same for all of some records, which remember it."""
        if records.derived.get(RestingRecords, (None,))[0] is not self:
            records.derived[RestingRecords] = self, self.first_steps(records.keys)
        return records.derived[RestingRecords][1]

    def are_active(self, records: Records) -> Array:
        """Which of these records never rest."""
        return self.of_records(records) == NEVER

    def name(self, step: int = NEVER) -> int:
        """A number for the set of records that rest in this step."""
        return int(self.keys[self.steps <= step].sum())

    def including(self, keys: Array, step: int) -> "RestingRecords":
        """With further records, which rest from this step on."""
        merged, first = np.unique(np.append(self.keys, keys), return_index=True)
        return RestingRecords(
            merged, np.append(self.steps, np.full(len(keys), step, np.int16))[first]
        )


class Newcomers(NamedTuple):
    """The records that a register lacks: their keys in order, and how many each file has."""

    keys: Array
    sizes: tuple[int, ...]


class Plan(NamedTuple):
    """Steps, of which a pair belongs to the first that makes it; and a sample of the other pairs.

    The sample is the pairs within ``buckets`` random buckets. With 0 there is none. If there are
    ``newcomers``, every pair has one.
    """

    steps: tuple[Step, ...]
    resting: RestingRecords = RestingRecords()
    buckets: int = 0
    seed: int = 0
    newcomers: Newcomers | None = None

    @property
    def rules(self) -> list[BlockingRule]:
        """The rules that make candidates."""
        return [step.rule for step in self.steps if step.makes_candidates]

    def step_name(self, number: int) -> Hashable:
        """All that a step's blocks depend on."""
        step = self.steps[number]
        return step.rule, step.largest and (step.largest, number), self.resting.name(number)

    def active_sizes(self, records: Records) -> Array:
        """How many of each file's records do not rest."""
        is_active = self.resting.are_active(records)
        return np.bincount(records.sources[is_active], minlength=len(records.ids))

    def unpaired(self, records: Records) -> list[Array]:
        """Labels that are equal only for two records that a register already has."""
        if self.newcomers is None:
            return []
        is_new = records.marks(self.newcomers.keys)
        return [is_new * np.arange(1, len(records) + 1, dtype=np.int32)]

    def unsampled(self, records: Records) -> list[Array]:
        """Labels that keep pairs with the same id in two files out of the random sample.

        Such pairs always share a bucket, and are often matches, so they would bias it.
        """
        return [records.hashes] if len(records.ids) > 1 and self.buckets > 1 else []


def deal(hashes: Array, buckets: Array | int, seed: int) -> Array:
    """A random bucket for each record."""
    drawn = mix(hashes + np.uint64(seed % 2**64))
    return (drawn % np.asarray(buckets).astype(np.uint64)).astype(np.int64)
