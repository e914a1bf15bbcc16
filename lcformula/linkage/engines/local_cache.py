"""The blocks and compared pairs that the embedded engine keeps from one plan to the next.

Only each pair's pattern is kept, since its two records are quick to rebuild from the blocks.
"""

import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.blocking.blocks import Blocks
from lcformula.linkage.blocking.chunks import (
    Chunk,
    PatternTally,
    ValueCounts,
    compare_chunk,
    share_no_label,
)
from lcformula.linkage.blocking.numbering import rule_codes
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.blocking.steps import step_blocks
from lcformula.linkage.compare.kernel import Kernel, SparseKernel
from lcformula.linkage.compare.pairs import Pairs
from lcformula.linkage.engines.threads import Threads
from lcformula.linkage.model.frequencies import count_values
from lcformula.linkage.records.coded import Records
from lcformula.linkage.schema.schema import Schema

# A compared pair takes a byte or two. Past this many bytes they move to a temporary file, which
# is slower to read but keeps memory from growing with the pairs.
MEMORY_FOR_PAIRS = 256 * 2**20
# Newcomers below this share of the records meet only few of the others' values. It is then quicker
# to derive the values' features chunk by chunk than to derive them once for all records.
_FEW_NEWCOMERS = 0.03


class StoredChunk(NamedTuple):
    """A compared chunk, whose pairs' places among the patterns lie in the cache's file.

    Attributes
    ----------
    blocks : Blocks
    start : int
        The number of the chunk's first pair in the blocks.
    tally : tuple of arrays
        The chunk's patterns and their counts.
    offset, pair_count : int
        The byte at which the places begin in the file, and their number.
    """

    blocks: Blocks
    start: int
    tally: PatternTally
    offset: int
    pair_count: int

    def build_pairs(self) -> Pairs:
        return self.blocks.build_chunk(self.start)


# A chunk of the random sample as it is stored, and loaded with the steps' pairs excluded.
SampleChunk = tuple[StoredChunk, Chunk]


class LocalCache:
    """Makes the blocks of plans and compares their pairs, each only once.

    The ``plan`` matters only for its newcomers, which all later plans must share.
    """

    def __init__(self, records: Records, schema: Schema, threads: Threads, plan: Plan):
        self.records, self.schema, self.threads = records, schema, threads
        newcomers = plan.newcomers
        is_sparse = newcomers is not None and len(newcomers.keys) < _FEW_NEWCOMERS * len(records)
        self.kernel = (SparseKernel if is_sparse else Kernel)(records, schema)
        self._exclusions = plan.exclusions(records)
        self._blocks: dict[Hashable, Blocks] = {}
        self._chunks: dict[Hashable, list[StoredChunk]] = {}
        self._value_counts: dict[int, ValueCounts] = {}
        # The latest random sample, with its id and then those of the steps that it excludes.
        self._sample: list[SampleChunk] = []
        self._sample_ids: tuple[Hashable, ...] = ()
        self._file = tempfile.SpooledTemporaryFile(MEMORY_FOR_PAIRS)  # noqa: SIM115
        self._file_lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def blocks(self, plan: Plan) -> list[Blocks]:
        """Return the blocks of each step."""
        records, step_ids = self.records, plan.step_ids

        def make_blocks(number: int) -> None:
            codes = rule_codes(records, self.schema, plan.steps[number].rule)
            if len(plan.resting):
                codes[plan.resting.first_steps_by_row(records) <= number] = -1
            self._blocks[step_ids[number]] = step_blocks(
                codes, records.keys, records.sources, self.schema.pairing, plan, number
            )

        # The first comparison would derive the values' features while all other threads waited,
        # so that is done now, beside the first blocks.
        jobs: list[Callable[[], None]] = [] if self._blocks else [self.kernel.prepare]
        for number, step_id in enumerate(step_ids):
            if step_id not in self._blocks:
                jobs.append(partial(make_blocks, number))
        self.threads.run(jobs)
        return [self._blocks[step_id] for step_id in step_ids]

    def compare_steps(self, plan: Plan) -> list[list[StoredChunk]]:
        """Return the compared chunks of each step."""
        blocks_by_step, step_ids = self.blocks(plan), plan.step_ids
        labels = list(self.threads.map(lambda blocks: blocks.labels, blocks_by_step))
        # A step excludes the pairs of all earlier steps, so their ids are part of its cache key.
        tasks: dict[Hashable, tuple[Blocks, list[Array]]] = {
            step_ids[: number + 1]: (blocks, self._exclusions + labels[:number])
            for number, blocks in enumerate(blocks_by_step)
        }
        self._compare(tasks)
        return [self._chunks[cache_key] for cache_key in tasks]

    def compare_sample(self, plan: Plan) -> list[SampleChunk]:
        """Return the compared chunks of the random sample, without the pairs of any step."""
        sample_id = plan.buckets, plan.seed, plan.resting.fingerprint()
        if sample_id not in self._chunks:
            sides = self.schema.pairing.side_labels(self.records.sources)
            buckets = Blocks(plan.sample_buckets(self.records), sides)
            exclusions = self._exclusions + plan.sample_exclusions(self.records)
            self._compare({sample_id: (buckets, exclusions)})
        ids = sample_id, *plan.step_ids
        if self._sample_ids and ids[: len(self._sample_ids)] == self._sample_ids:
            # The plan extends the last one, so only its further steps remain to be excluded.
            sample, steps_excluded = self._sample, len(self._sample_ids) - 1
        else:
            sample = [(stored, self.load(stored)) for stored in self._chunks[sample_id]]
            steps_excluded = 0
        labels = [blocks.labels for blocks in self.blocks(plan)[steps_excluded:]]

        def exclude_steps(sample_chunk: SampleChunk) -> SampleChunk:
            stored, chunk = sample_chunk
            return stored, chunk.restrict(share_no_label(stored.build_pairs(), labels))

        self._sample, self._sample_ids = list(self.threads.map(exclude_steps, sample)), ids
        return self._sample

    def value_counts(self, plan: Plan) -> ValueCounts:
        """Return the counts of the values among the plan's active records."""
        resting_id = plan.resting.fingerprint()
        if resting_id not in self._value_counts:
            counts = count_values(self.records, self.schema, plan.resting.are_active(self.records))
            # Only the latest counts are kept, to save memory.
            self._value_counts = {resting_id: ValueCounts(counts)}
        return self._value_counts[resting_id]

    def load(self, stored: StoredChunk) -> Chunk:
        """Read a compared chunk back from the file."""
        patterns, _ = stored.tally
        dtype = np.min_scalar_type(len(patterns))
        with self._file_lock:
            self._file.seek(stored.offset)
            places = self._file.read(dtype.itemsize * stored.pair_count)
        return Chunk(patterns, np.frombuffer(places, dtype))

    def _compare(self, tasks: Mapping[Hashable, tuple[Blocks, list[Array]]]) -> None:
        """Given blocks and their exclusions by cache key, compare any that are not yet cached."""
        new_chunks: dict[Hashable, list[StoredChunk]] = {
            cache_key: [] for cache_key in tasks if cache_key not in self._chunks
        }
        jobs = [
            (cache_key, start)
            for cache_key in new_chunks
            for start in tasks[cache_key][0].chunk_starts
        ]

        def compare_and_store(job: tuple[Hashable, int]) -> StoredChunk:
            cache_key, start = job
            blocks, exclusions = tasks[cache_key]
            chunk = compare_chunk(self.kernel, blocks.build_chunk(start), exclusions)
            with self._file_lock:
                offset = self._file.seek(0, os.SEEK_END)
                self._file.write(chunk.places.tobytes())
            return StoredChunk(blocks, start, chunk.tally(), offset, len(chunk.places))

        results = self.threads.map_with_progress(compare_and_store, jobs, "Comparing")
        for (cache_key, _), stored in zip(jobs, results, strict=True):
            new_chunks[cache_key].append(stored)
        # The cache changes only now, so that an interrupt leaves no step half compared in it.
        self._chunks |= new_chunks
