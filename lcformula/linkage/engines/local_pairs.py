"""The pairs of the embedded engine. Only patterns are kept, since a pair is quick to rebuild."""

import tempfile
import threading
import weakref
from collections.abc import Callable, Hashable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.linkage.blocking.blocks import CHUNK, Blocks
from lcformula.linkage.blocking.chunks import Batch, Chunk, add_tallies, are_apart, compare_chunk
from lcformula.linkage.blocking.keys import rule_codes
from lcformula.linkage.blocking.plan import NEVER, Newcomers, Plan, block_part, deal
from lcformula.linkage.compare.kernel import Kernel, SparseKernel
from lcformula.linkage.compare.pairs import Pairs
from lcformula.linkage.engines.interface import T
from lcformula.linkage.engines.threads import Threads
from lcformula.linkage.model.frequencies import Frequencies
from lcformula.linkage.model.table import PairTable, Tally
from lcformula.linkage.records.placeholders import compared_codes
from lcformula.linkage.records.table import Records
from lcformula.linkage.schema.schema import Schema

# The patterns of compared pairs take a byte or two each. Past this they go to a temporary file.
MEMORY_FOR_PAIRS = 256 * 2**20
# A batch below this share of the records meets only few of their values.
_FEW_NEWCOMERS = 0.03


class _Stored(NamedTuple):
    """A compared chunk: how to build its pairs, its tally, and where its places lie in the file."""

    blocks: Blocks
    start: int
    tally: Tally
    offset: int
    pairs: int


class Passes:
    """The blocks and the compared chunks of a plan's steps, which a longer plan uses again."""

    def __init__(
        self, records: Records, schema: Schema, threads: Threads, newcomers: Newcomers | None
    ):
        self.records, self.schema, self.threads = records, schema, threads
        self._sides = schema.pairing.sides(records.sources)
        self._unpaired = [] if newcomers is None else [newcomers.labels(records)]
        is_sparse = newcomers is not None and len(newcomers.keys) < _FEW_NEWCOMERS * len(records)
        self.kernel = (SparseKernel if is_sparse else Kernel)(records, schema)
        self._blocks: dict[Hashable, Blocks] = {}
        self._compared: dict[Hashable, list[_Stored]] = {}
        self._file = tempfile.SpooledTemporaryFile(MEMORY_FOR_PAIRS)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()

    @staticmethod
    def _name(plan: Plan, number: int) -> Hashable:
        """All that a step's blocks depend on."""
        step, resting = plan.steps[number], plan.resting.keys[plan.resting.steps <= number]
        return step.rule, step.largest and (step.largest, number), int(resting.sum())

    def blocks(self, plan: Plan) -> list[Blocks]:
        first_steps = plan.resting.first_steps(self.records.keys)

        def group(number: int) -> Blocks:
            step = plan.steps[number]
            codes = rule_codes(self.records, self.schema, step.rule)
            codes[first_steps <= number] = -1
            for labels in self._unpaired:
                codes[~pd.Index(codes).isin(codes[labels > 0])] = -1
            if step.largest:
                rows = np.flatnonzero(codes >= 0)
                blocks = pd.factorize(codes[rows])[0]
                parts = block_part(
                    self.records.hashes[rows], np.bincount(blocks)[blocks], plan, number
                )
                codes[rows] = blocks * (parts.max(initial=0) + 1) + parts
            return Blocks(codes, self._sides)

        names = [self._name(plan, number) for number in range(len(plan.steps))]
        lacking = [number for number, name in enumerate(names) if name not in self._blocks]
        for number, blocks in zip(lacking, self.threads.map(group, lacking), strict=True):
            self._blocks[names[number]] = blocks
        return [self._blocks[name] for name in names]

    def steps(self, plan: Plan) -> list[list[_Stored]]:
        """The chunks of each step."""
        every = self.blocks(plan)
        names = tuple(self._name(plan, number) for number in range(len(every)))
        labels = [blocks.labels for blocks in every[:-1]]
        self._compare(
            {
                names[: i + 1]: (blocks, self._unpaired + labels[:i])
                for i, blocks in enumerate(every)
            }
        )
        return [self._compared[names[: i + 1]] for i in range(len(every))]

    def sample(self, plan: Plan, is_active: Array) -> list[_Stored]:
        """The chunks of the random sample, with the pairs of the steps still among them."""
        name = plan.buckets, plan.seed, int(plan.resting.keys.sum())
        if name not in self._compared:
            buckets = np.where(is_active, deal(self.records.hashes, plan.buckets, plan.seed), -1)
            left_out = self._unpaired + plan.unsampled(self.records)
            self._compare({name: (Blocks(buckets, self._sides), left_out)})
        return self._compared[name]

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

    def load(self, stored: _Stored) -> tuple[Chunk, Pairs]:
        patterns = stored.tally[0]
        dtype = np.min_scalar_type(len(patterns))
        with self._lock:
            self._file.seek(stored.offset)
            places = self._file.read(dtype.itemsize * stored.pairs)
        return Chunk(patterns, np.frombuffer(places, dtype)), stored.blocks.build(stored.start)


class LocalCompared:
    """The compared pairs of a plan. ``as_given`` turns files' Arrow ids into the user's."""

    def __init__(self, passes: Passes, plan: Plan, as_given: Callable[[Any, Any], pd.Series]):
        self._as_given = as_given
        self._passes, self.plan, records = passes, plan, passes.records
        self._is_active = plan.resting.first_steps(records.keys) == NEVER
        self._chunks = [
            (stored, step.makes_candidates)
            for step, chunks in zip(plan.steps, passes.steps(plan), strict=True)
            for stored in chunks
        ]
        counted = [stored for stored, _ in self._chunks]
        tallies = [
            [stored.tally for stored, are_candidates in self._chunks if are_candidates],
            passes.threads.map(self._active_tally, counted)
            if plan.resting.steps.any()
            else [stored.tally for stored in counted],
            self._sample_tallies() if plan.buckets else [],
        ]
        sizes = np.bincount(records.sources[self._is_active]).tolist()
        self.table = PairTable.from_tallies(
            passes.schema, plan, list(map(add_tallies, tallies)), sizes
        )

    def _active_tally(self, stored: _Stored) -> Tally:
        chunk, pairs = self._passes.load(stored)
        return chunk.tally(np.logical_and(*pairs.ends(self._is_active[pairs.rows])))

    def _sample_tallies(self) -> list[Tally]:
        labels = [blocks.labels for blocks in self._passes.blocks(self.plan)]

        def uncounted(stored: _Stored) -> Tally:
            chunk, pairs = self._passes.load(stored)
            return chunk.tally(are_apart(pairs, labels))

        return list(
            self._passes.threads.map(uncounted, self._passes.sample(self.plan, self._is_active))
        )

    @cached_property
    def _counts(self) -> dict[str, Array]:
        records, schema = self._passes.records, self._passes.schema
        active = np.flatnonzero(self._is_active) if len(self.plan.resting) else slice(None)
        return {
            name: np.bincount(
                compared_codes(records, schema, name, active),
                minlength=len(records.columns[name].values),
            )
            for name in schema.names
        }

    def frequencies(self, name: str) -> Frequencies:
        counts = self._counts[name][1:]
        shared = counts[counts > 1]
        least = shared.min() if len(shared) else None
        return Frequencies.of_records(int(counts.sum()), int(counts @ counts), least)

    def map(self, function: Callable[[Batch], T], wanted: Array | None = None) -> list[T]:
        if not self._chunks:
            # A batch may meet no record, and callers still need a result to join.
            return self.map_listed(function, *np.zeros((2, 0), dtype=np.uint64))
        batch_of = partial(Batch, self._passes.records, self._counts)

        def apply(job: tuple[_Stored, bool]) -> T:
            chunk, pairs = self._passes.load(job[0])
            return function(batch_of(*chunk.select(pairs, wanted), job[1]))

        return list(self._passes.threads.with_progress(apply, self._chunks, "Scoring"))

    def map_sample(self, function: Callable[[Batch], T]) -> list[T]:
        passes = self._passes
        labels = [blocks.labels for blocks in passes.blocks(self.plan)]

        def apply(stored: _Stored) -> T:
            chunk, pairs = passes.load(stored)
            apart = np.flatnonzero(are_apart(pairs, labels))
            chosen = Chunk(chunk.patterns, chunk.places[apart]).select(pairs.take(apart), None)
            return function(Batch(passes.records, {}, *chosen, False))

        chunks = passes.sample(self.plan, self._is_active) if self.plan.buckets else []
        return list(passes.threads.map(apply, chunks))

    def map_listed(self, function: Callable[[Batch], T], left: Array, right: Array) -> list[T]:
        records = self._passes.records
        batch_of = partial(Batch, records, self._counts)
        left, right = records.rows_of(left), records.rows_of(right)

        def apply(start: int) -> T:
            pairs = Pairs.of_rows(left[start : start + CHUNK], right[start : start + CHUNK])
            chunk = compare_chunk(self._passes.kernel, pairs)
            return function(batch_of(*chunk.select(pairs, None)))

        return list(
            self._passes.threads.with_progress(apply, range(0, len(left) or 1, CHUNK), "Scoring")
        )

    def pair_table(
        self, function: Callable[[Batch], Any], levels: bool, listed: tuple[Array, Array] | None
    ) -> pd.DataFrame:
        def of_candidates(batch: Batch) -> Any:
            return function(batch.take(np.full(len(batch.left), batch.are_candidates)))

        tables = self.map(of_candidates) if listed is None else self.map_listed(function, *listed)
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
