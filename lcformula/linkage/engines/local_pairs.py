"""The compared pairs of one plan, in the embedded engine."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.linkage.blocking.blocks import chunk_slices
from lcformula.linkage.blocking.chunks import Batch, PatternTally, ValueCounts, compare_listed
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.engines.interface import T
from lcformula.linkage.engines.local_cache import LocalCache, SampleChunk, StoredChunk
from lcformula.linkage.engines.threads import ThreadParts
from lcformula.linkage.model.frequencies import CountSums, Frequencies, count_values_by_file
from lcformula.linkage.model.pair_table import PairTable
from lcformula.linkage.resolve.decision import KeyedPairs
from lcformula.linkage.resolve.edges import component_labels
from lcformula.linkage.resolve.parts import (
    Parts,
    RowsT,
    SinglePart,
    concatenate_rows,
    itself,
    split_by_partition,
    take_rows,
)

# People are resolved in parts of about this many pairs, whose arrays fit in the processor's cache.
PART_PAIRS = 100_000


class LocalPlanPairs:
    """Compares the pairs of a plan, and then serves them. :class:`PlanPairs` describes the methods.

    ``original_ids`` takes file numbers and Arrow ids, and returns the ids as the user gave them.
    """

    def __init__(
        self, cache: LocalCache, plan: Plan, original_ids: Callable[[Any, Any], pd.Series]
    ):
        self._cache, self.plan, self._original_ids = cache, plan, original_ids
        self._threads = cache.threads
        self._chunks = [
            (stored, step.makes_candidates)
            for step, step_chunks in zip(plan.steps, cache.compare_steps(plan), strict=True)
            for stored in step_chunks
        ]
        self._sample = cache.compare_sample(plan) if plan.buckets else []
        tallies = [
            [stored.tally for stored, are_candidates in self._chunks if are_candidates],
            self._active_tallies(),
            [chunk.tally() for _, chunk in self._sample],
        ]
        sizes = plan.active_sizes(cache.records).tolist()
        self.table = PairTable.from_tallies(cache.schema, plan, tallies, sizes)

    def _active_tallies(self) -> Iterable[PatternTally]:
        """Tally each chunk of the steps, without the pairs in which a record rests."""
        chunks = [stored for stored, _ in self._chunks]
        if not self.plan.resting.steps.any():
            # Records that rest from step 0 are in no pair to begin with.
            return [stored.tally for stored in chunks]
        is_active = self.plan.resting.are_active(self._cache.records)

        def tally_active(stored: StoredChunk) -> PatternTally:
            return self._cache.load(stored).tally_active(stored.build_pairs(), is_active)

        return self._threads.map(tally_active, chunks)

    def frequencies(self, name: str) -> Frequencies:
        counts = self._cache.value_counts(self.plan).by_field[name]
        records, schema = self._cache.records, self._cache.schema
        by_file = count_values_by_file(records, schema, self.plan.resting.are_active(records), name)
        # Value code 0 is the blank.
        return Frequencies.from_sums([CountSums.from_counts(counts[1:], by_file[1:])])

    def map(self, function: Callable[[Batch], T], wanted: Array | None = None) -> list[T]:
        if not self._chunks:
            # Newcomers may be in no pair at all, and callers still need a result to join.
            no_keys = np.zeros(0, dtype=np.uint64)
            return self.map_listed(function, no_keys, no_keys)
        records, counts = self._cache.records, self._cache.value_counts(self.plan)

        def apply(job: tuple[StoredChunk, bool]) -> T:
            stored, are_candidates = job
            selection = self._cache.load(stored).select(stored.blocks, stored.start, wanted)
            return function(Batch(records, counts, *selection, are_candidates))

        return self._threads.map_with_progress(apply, self._chunks, "Scoring")

    def map_sample(self, function: Callable[[Batch], T]) -> list[T]:
        records = self._cache.records

        def apply(sample_chunk: SampleChunk) -> T:
            stored, chunk = sample_chunk
            selection = chunk.select(stored.blocks, stored.start)
            return function(Batch(records, ValueCounts({}), *selection, are_candidates=False))

        return list(self._threads.map(apply, self._sample))

    def map_listed(self, function: Callable[[Batch], T], left: Array, right: Array) -> list[T]:
        listed = KeyedPairs(left, right, np.zeros(len(left)))
        return self._map_with_probabilities(lambda batch, _: function(batch), listed)

    def _map_with_probabilities(
        self, function: Callable[[Batch, Array], T], listed: KeyedPairs
    ) -> list[T]:
        """Compare listed pairs, and apply ``function`` to each batch and its probabilities."""
        kernel, counts = self._cache.kernel, self._cache.value_counts(self.plan)

        def apply(rows: slice) -> T:
            left, right, probabilities = (column[rows] for column in listed)
            return function(compare_listed(kernel, counts, left, right), probabilities)

        return self._threads.map_with_progress(apply, chunk_slices(len(listed.left)), "Scoring")

    def connected(self, function: Callable[[Batch], RowsT], wanted: Array) -> Parts[RowsT]:
        pairs = concatenate_rows(self.map(function, wanted))
        part_count = len(pairs.keys) // PART_PAIRS
        if part_count < 2:
            return SinglePart(pairs)
        left, right = pairs.rows.T
        components = component_labels(left, right, len(self._cache.records)).take(left)
        places_by_part = (places for _, places in split_by_partition(components, part_count))
        parts = list(self._threads.map(partial(take_rows, pairs), places_by_part))
        return ThreadParts(parts, self._threads)

    def candidate_table(self, function: Callable[[Batch], Any]) -> pd.DataFrame:
        def candidates_only(batch: Batch) -> Any:
            # Other batches are emptied and not skipped, so that there is always a table to join.
            return function(batch.take(np.full(len(batch.left), batch.are_candidates)))

        return self._as_frame(self.map(candidates_only))

    def listed_table(
        self, function: Callable[[Batch, Array], Any], listed: Parts[KeyedPairs]
    ) -> pd.DataFrame:
        return self._as_frame(
            self._map_with_probabilities(function, concatenate_rows(listed.gather(itself)))
        )

    def _as_frame(self, tables: list[Any]) -> pd.DataFrame:
        """Join Arrow tables of pairs, sort them by their files and ids, and restore the ids."""
        table, schema = pa.concat_tables(tables), self._cache.schema
        id_columns = table.column_names[: table.column_names.index("score")]
        table = table.sort_by([(name, "ascending") for name in id_columns])
        frame = table.drop_columns(["left_id", "right_id"]).to_pandas()
        for side, source in {"left": 0, "right": len(schema.sources) - 1}.items():
            sources: int | Array = source
            if schema.has_file_names:
                file_names = pa.array(schema.file_names)
                sources = np.asarray(pc.index_in(table[f"{side}_file"], file_names))
            ids = self._original_ids(sources, table[f"{side}_id"])
            frame.insert(id_columns.index(f"{side}_id"), f"{side}_id", ids)
        return frame
