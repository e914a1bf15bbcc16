"""The pairs of the embedded engine. Only patterns are kept, since a pair is quick to rebuild."""

import tempfile
import threading
import weakref
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.linkage.blocking.blocks import CHUNK, Blocks
from lcformula.linkage.blocking.chunks import (
    Batch,
    Chunk,
    ValueCounts,
    are_apart,
    compare_chunk,
    listed_batch,
)
from lcformula.linkage.blocking.keys import rule_codes
from lcformula.linkage.blocking.plan import Plan, deal
from lcformula.linkage.blocking.steps import step_blocks
from lcformula.linkage.compare.kernel import Kernel, SparseKernel
from lcformula.linkage.compare.pairs import Pairs
from lcformula.linkage.engines.interface import T
from lcformula.linkage.engines.threads import ThreadParts, Threads
from lcformula.linkage.model.frequencies import Frequencies, count_values
from lcformula.linkage.model.pair_table import PairTable, PatternCounts
from lcformula.linkage.records.coded import Records
from lcformula.linkage.resolve.decision import KeyedPairs
from lcformula.linkage.resolve.known import connected
from lcformula.linkage.resolve.parts import (
    Parts,
    RowsT,
    SinglePart,
    by_owner,
    itself,
    joined,
    take_rows,
)
from lcformula.linkage.schema.schema import Schema

# The patterns of compared pairs take a byte or two each. Past this they go to a temporary file.
MEMORY_FOR_PAIRS = 256 * 2**20
# A batch below this share of the records meets only few of their values.
_FEW_NEWCOMERS = 0.03
# People are resolved in parts of about this many pairs, whose arrays fit in the processor's cache.
PART_PAIRS = 100_000


class _Stored(NamedTuple):
    """A compared chunk: how to build its pairs, its tally, and where its places lie in the file."""

    blocks: Blocks
    start: int
    tally: PatternCounts
    offset: int
    pairs: int

    def build(self) -> Pairs:
        return self.blocks.build(self.start)


class Passes:
    """The blocks and the compared chunks of a plan's steps, which a longer plan uses again."""

    def __init__(self, records: Records, schema: Schema, threads: Threads, plan: Plan):
        self.records, self.schema, self.threads = records, schema, threads
        self._sides = schema.pairing.sides(records.sources)
        self._unpaired = plan.unpaired(records)
        newcomers = plan.newcomers
        is_sparse = newcomers is not None and len(newcomers.keys) < _FEW_NEWCOMERS * len(records)
        self.kernel = (SparseKernel if is_sparse else Kernel)(records, schema)
        self._blocks: dict[Hashable, Blocks] = {}
        self._compared: dict[Hashable, list[_Stored]] = {}
        self._file = tempfile.SpooledTemporaryFile(MEMORY_FOR_PAIRS)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._sample: tuple[tuple[Hashable, ...], list[tuple[_Stored, Chunk]]] = (), []
        self._counts: dict[int, ValueCounts] = {}

    def blocks(self, plan: Plan) -> list[Blocks]:
        records = self.records

        def group(number: int) -> None:
            codes = rule_codes(records, self.schema, plan.steps[number].rule)
            if len(plan.resting):
                codes[plan.resting.of_records(records) <= number] = -1
            self._blocks[names[number]] = step_blocks(
                codes, records.keys, records.sources, self.schema.pairing, plan, number
            )

        names = list(map(plan.step_name, range(len(plan.steps))))
        lacking = [number for number, name in enumerate(names) if name not in self._blocks]
        # One thread would derive the values' features while the others waited, so it starts early.
        jobs = [self.kernel.prepare] * (not self._blocks) + [partial(group, n) for n in lacking]
        list(self.threads.map(lambda job: job(), jobs))
        return [self._blocks[name] for name in names]

    def steps(self, plan: Plan) -> list[list[_Stored]]:
        """The chunks of each step."""
        every = self.blocks(plan)
        names = tuple(map(plan.step_name, range(len(every))))
        labels = list(self.threads.map(lambda blocks: blocks.labels, every))
        self._compare(
            {
                names[: i + 1]: (blocks, self._unpaired + labels[:i])
                for i, blocks in enumerate(every)
            }
        )
        return [self._compared[names[: i + 1]] for i in range(len(every))]

    def sample(self, plan: Plan) -> list[tuple[_Stored, Chunk]]:
        """The chunks of the random sample, without the pairs that are in some step."""
        name = plan.buckets, plan.seed, plan.resting.name()
        if name not in self._compared:
            is_active = plan.resting.are_active(self.records)
            buckets = np.where(is_active, deal(self.records.hashes, plan.buckets, plan.seed), -1)
            left_out = self._unpaired + plan.unsampled(self.records)
            self._compare({name: (Blocks(buckets, self._sides), left_out)})
        names = name, *map(plan.step_name, range(len(plan.steps)))
        # A longer plan has only its further steps' pairs to take out.
        known, chunks = self._sample
        if not known or names[: len(known)] != known:
            known, chunks = names[:1], [(s, self.load(s)) for s in self._compared[name]]
        labels = [blocks.labels for blocks in self.blocks(plan)[len(known) - 1 :]]

        def thinned(job: tuple[_Stored, Chunk]) -> tuple[_Stored, Chunk]:
            stored, chunk = job
            return stored, chunk.only(are_apart(stored.build(), labels))

        self._sample = names, list(self.threads.map(thinned, chunks))
        return self._sample[1]

    def value_counts(self, plan: Plan, is_active: Array) -> ValueCounts:
        """Among the records that do not rest."""
        if (name := plan.resting.name()) not in self._counts:
            self._counts = {name: ValueCounts(count_values(self.records, self.schema, is_active))}
        return self._counts[name]

    def _compare(self, passes: dict[Any, tuple[Blocks, list[Array]]]) -> None:
        found: dict[Hashable, list[_Stored]] = {n: [] for n in passes if n not in self._compared}
        jobs = [(name, start) for name in found for start in passes[name][0].chunks]

        def compare(job: tuple[Hashable, int]) -> _Stored:
            (blocks, earlier), start = passes[job[0]], job[1]
            chunk = compare_chunk(self.kernel, blocks.build(start), earlier)
            with self._lock:
                offset = self._file.seek(0, 2)
                self._file.write(chunk.places.tobytes())
            return _Stored(blocks, start, chunk.tally(), offset, len(chunk.places))

        for (name, _), stored in zip(
            jobs, self.threads.with_progress(compare, jobs, "Comparing"), strict=True
        ):
            found[name].append(stored)
        self._compared |= found

    def load(self, stored: _Stored) -> Chunk:
        patterns = stored.tally[0]
        dtype = np.min_scalar_type(len(patterns))
        with self._lock:
            self._file.seek(stored.offset)
            places = self._file.read(dtype.itemsize * stored.pairs)
        return Chunk(patterns, np.frombuffer(places, dtype))


class LocalPlanPairs:
    """The compared pairs of a plan. ``as_given`` turns files' Arrow ids into the user's."""

    def __init__(self, passes: Passes, plan: Plan, as_given: Callable[[Any, Any], pd.Series]):
        self._as_given = as_given
        self._passes, self.plan, records = passes, plan, passes.records
        self._is_active = plan.resting.are_active(records)
        self._chunks = [
            (stored, step.makes_candidates)
            for step, chunks in zip(plan.steps, passes.steps(plan), strict=True)
            for stored in chunks
        ]
        self._sample = passes.sample(plan) if plan.buckets else []
        counted = [stored for stored, _ in self._chunks]
        tallies = [
            [stored.tally for stored, are_candidates in self._chunks if are_candidates],
            passes.threads.map(self._active_tally, counted)
            if plan.resting.steps.any()
            else [stored.tally for stored in counted],
            [chunk.tally() for _, chunk in self._sample],
        ]
        sizes = plan.active_sizes(records).tolist()
        self.table = PairTable.from_tallies(passes.schema, plan, tallies, sizes)

    def _active_tally(self, stored: _Stored) -> PatternCounts:
        return self._passes.load(stored).tally_among(stored.build(), self._is_active)

    @property
    def _counts(self) -> ValueCounts:
        return self._passes.value_counts(self.plan, self._is_active)

    def frequencies(self, name: str) -> Frequencies:
        return Frequencies.of_records(np.bincount(self._counts.by_field[name][1:]))

    def connected(self, function: Callable[[Batch], RowsT], wanted: Array) -> Parts[RowsT]:
        pairs, threads = joined(self.map(function, wanted)), self._passes.threads
        if (parts := len(pairs.keys) // PART_PAIRS) < 2:
            return SinglePart(pairs)
        left, right = pairs.rows.T
        components = connected(left, right, len(self._passes.records)).take(left)
        places = (places for _, places in by_owner(components, parts))
        return ThreadParts(list(threads.map(partial(take_rows, pairs), places)), threads)

    def map(self, function: Callable[[Batch], T], wanted: Array | None = None) -> list[T]:
        if not self._chunks:
            # A batch may meet no record, and callers still need a result to join.
            return self.map_listed(function, *np.zeros((2, 0), dtype=np.uint64))
        batch_of = partial(Batch, self._passes.records, self._counts)

        def apply(job: tuple[_Stored, bool]) -> T:
            stored, are_candidates = job
            selected = self._passes.load(stored).select(stored.blocks, stored.start, wanted)
            return function(batch_of(*selected, are_candidates))

        return list(self._passes.threads.with_progress(apply, self._chunks, "Scoring"))

    def map_sample(self, function: Callable[[Batch], T]) -> list[T]:
        def apply(job: tuple[_Stored, Chunk]) -> T:
            stored, chunk = job
            selected = chunk.select(stored.blocks, stored.start, None)
            return function(Batch(self._passes.records, ValueCounts({}), *selected, False))

        return list(self._passes.threads.map(apply, self._sample))

    def map_listed(self, function: Callable[[Batch], T], left: Array, right: Array) -> list[T]:
        listed = KeyedPairs(left, right, np.zeros(len(left)))
        return self._on_listed(lambda batch, _: function(batch), listed)

    def _on_listed(self, function: Callable[[Batch, Array], T], listed: KeyedPairs) -> list[T]:
        kernel, counts = self._passes.kernel, self._counts

        def apply(start: int) -> T:
            left, right, probability = (column[start : start + CHUNK] for column in listed)
            return function(listed_batch(kernel, counts, left, right), probability)

        starts = range(0, len(listed.left) or 1, CHUNK)
        return list(self._passes.threads.with_progress(apply, starts, "Scoring"))

    def candidate_table(self, function: Callable[[Batch], Any]) -> pd.DataFrame:
        return self._as_frame(
            self.map(lambda b: function(b.take(np.full(len(b.left), b.are_candidates))))
        )

    def listed_table(
        self, function: Callable[[Batch, Array], Any], listed: Parts[KeyedPairs]
    ) -> pd.DataFrame:
        return self._as_frame(self._on_listed(function, joined(listed.gather(itself))))

    def _as_frame(self, tables: list[Any]) -> pd.DataFrame:
        table, schema = pa.concat_tables(tables), self._passes.schema
        ends = table.column_names[: table.column_names.index("score")]
        table = table.sort_by([(name, "ascending") for name in ends])
        frame = table.drop_columns(["left_id", "right_id"]).to_pandas()
        for side, source in {"left": 0, "right": len(schema.sources) - 1}.items():
            files: Any = source
            if schema.has_file_names:
                files = np.asarray(pc.index_in(table[f"{side}_file"], pa.array(schema.file_names)))
            ids = self._as_given(files, table[f"{side}_id"])
            frame.insert(ends.index(f"{side}_id"), f"{side}_id", ids)
        return frame
