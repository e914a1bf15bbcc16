"""A plan says which pairs an engine is to compare.

Here a record's key is its entry in ``Records.keys``, which identifies it. It is no blocking key.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.blocking.keys import BlockingRule
from lcformula.linkage.records.coded import Records
from lcformula.linkage.records.text import mix
from lcformula.patterns.distinct import find_hashes

# A step number later than any real one. An active record begins to rest at this step.
NEVER_RESTS = np.iinfo(np.int16).max


class Step(NamedTuple):
    """One rule of a plan, and how it is applied.

    Attributes
    ----------
    rule : tuple of Key
    makes_candidates : bool
        False if the rule's pairs only serve the fit.
    split_size : int
        Blocks with more records are split at random into blocks of about this size. With 0 none
        is split.
    """

    rule: BlockingRule
    makes_candidates: bool = True
    split_size: int = 0


@dataclass(frozen=True, eq=False)
class RestingRecords:
    """The surplus records of people who have very many, which would make too many pairs.

    A resting record is in no pair from some step on, and the model is fitted without it. Other
    records of the same person stand in for it. Records that never rest are called active.

    Attributes
    ----------
    keys : array
        The resting records' keys, sorted.
    steps : array
        For each of them, the number of the first step that leaves it out.
    """

    keys: Array = field(default_factory=lambda: np.zeros(0, dtype=np.uint64))
    steps: Array = field(default_factory=lambda: np.zeros(0, dtype=np.int16))

    def __len__(self) -> int:
        return len(self.keys)

    def first_steps(self, keys: Array) -> Array:
        """Return the first step that leaves out the record with each key, or ``NEVER_RESTS``."""
        if not len(self):
            return np.full(keys.shape, NEVER_RESTS, dtype=np.int16)
        return np.append(self.steps, np.int16(NEVER_RESTS)).take(find_hashes(self.keys, keys))

    def first_steps_by_row(self, records: Records) -> Array:
        """Return :meth:`first_steps` for all of these records, and cache it with them."""
        cached_for, first_steps = records.derived.get(RestingRecords, (None, None))
        if cached_for is not self:
            first_steps = self.first_steps(records.keys)
            records.derived[RestingRecords] = self, first_steps
        return first_steps

    def are_active(self, records: Records) -> Array:
        """Mark the records that never rest."""
        return self.first_steps_by_row(records) == NEVER_RESTS

    def fingerprint(self, step: int = NEVER_RESTS) -> int:
        """Return a hash of the set of records that rest in this step, or by default in any."""
        return int(self.keys[self.steps <= step].sum())

    def extended_by(self, keys: Array, step: int) -> "RestingRecords":
        """Add records that rest from this step on. Any that rest already keep their step."""
        all_steps = np.append(self.steps, np.full(len(keys), step, np.int16))
        distinct_keys, first_places = np.unique(np.append(self.keys, keys), return_index=True)
        return RestingRecords(distinct_keys, all_steps[first_places])


class Newcomers(NamedTuple):
    """The records that a register lacks: their sorted keys, and how many each file has."""

    keys: Array
    sizes: tuple[int, ...]


class Plan(NamedTuple):
    """The steps that make pairs, and a random sample of the pairs that no step makes.

    Attributes
    ----------
    steps : tuple of Step
        A pair belongs to the first step that makes it.
    resting : RestingRecords
    buckets : int
        The active records are dealt into this many random buckets, and the sample is the pairs
        within the buckets. With 0 there is no sample.
    seed : int
        For the buckets, and for the splitting of large blocks.
    newcomers : Newcomers or None
        If given, only pairs with at least one of these records are compared.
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

    @property
    def unsplit_rules(self) -> list[BlockingRule]:
        """The rules whose blocks are compared in full."""
        return [step.rule for step in self.steps if not step.split_size]

    @property
    def split_steps(self) -> list[int]:
        """The numbers of the steps whose large blocks are split."""
        return [number for number, step in enumerate(self.steps) if step.split_size]

    def step_id(self, number: int) -> Hashable:
        """Return all that a step's blocks depend on, by which engines cache them across plans."""
        step = self.steps[number]
        # The step's number seeds the random split, and matters only if there is one.
        split = (step.split_size, number) if step.split_size else None
        return step.rule, split, self.resting.fingerprint(number)

    @property
    def step_ids(self) -> tuple[Hashable, ...]:
        """The :meth:`step_id` of every step."""
        return tuple(map(self.step_id, range(len(self.steps))))

    def active_sizes(self, records: Records) -> Array:
        """Count the active records of each file."""
        is_active = self.resting.are_active(records)
        return np.bincount(records.sources[is_active], minlength=len(records.ids))

    def sample_buckets(self, records: Records) -> Array:
        """Return each record's bucket in the random sample, or -1 for a record that rests."""
        buckets = random_buckets(records.hashes, self.buckets, self.seed)
        return np.where(self.resting.are_active(records), buckets, -1)

    def exclusions(self, records: Records) -> list[Array]:
        """Return (records,) arrays of labels, such that no pair with equal labels is compared.

        They exclude the pairs of two records that a register already has.
        """
        if self.newcomers is None:
            return []
        is_new = records.key_mask(self.newcomers.keys)
        return [is_new * np.arange(1, len(records) + 1, dtype=np.int32)]

    def sample_exclusions(self, records: Records) -> list[Array]:
        """Return further :meth:`exclusions` for the random sample: the same id in two files.

        Such records always share a bucket, and are often matches, so they would bias the sample.
        """
        return [records.hashes] if len(records.ids) > 1 and self.buckets > 1 else []


def random_buckets(hashes: Array, bucket_counts: Array | int, seed: int) -> Array:
    """Draw a bucket for each record from the hash of its id, so that all engines draw the same."""
    draws = mix(hashes + np.uint64(seed % 2**64))
    return (draws % np.asarray(bucket_counts).astype(np.uint64)).astype(np.int64)
