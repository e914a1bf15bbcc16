"""The embedded engine: one process, with a thread for each core."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lcformula import limits
from lcformula._typing import Array
from lcformula.files.columns import take_large
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.blocking.sizes import RuleCount
from lcformula.linkage.engines.interface import CollectedTable, T
from lcformula.linkage.engines.local_cache import LocalCache
from lcformula.linkage.engines.local_pairs import LocalPlanPairs
from lcformula.linkage.engines.naming import cluster_names, naming_rows
from lcformula.linkage.engines.tallies import RecordHashes, ValueCombinations, commonest_values
from lcformula.linkage.engines.threads import Threads
from lcformula.linkage.records.coded import CodedColumn, Records, stack_columns
from lcformula.linkage.records.hash_samples import is_hash_sampled, sample_shares, take_sample
from lcformula.linkage.records.ids import hash_rows, keys_of_ids, read_ids, refuse_repeated_ids
from lcformula.linkage.records.placeholders import CommonestAnswer, CommonestQuery
from lcformula.linkage.records.raw import RawColumn, RawFile
from lcformula.linkage.resolve.parts import Parts
from lcformula.linkage.resolve.people import CopySets, Members
from lcformula.linkage.schema.columns import Cell
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import Source


class LocalEngine:
    """The engine for pandas tables. :class:`Engine` describes its methods.

    Attributes
    ----------
    records : Records
        The records of all files. They have ids after the first :meth:`apply_to_raw_sample`, and
        columns after :meth:`set_schema`.
    """

    candidate_limit = limits.CANDIDATE_PAIRS
    table_row_limit = limits.PAIRS_IN_ONE_FRAME

    schema: Schema
    records: Records

    def __init__(
        self, frames: Sequence[pd.DataFrame], sources: Sequence[Source], threads: int | None
    ):
        for frame, source in zip(frames, sources, strict=True):
            # Results are made on first use, and must not follow later changes to the user's ids.
            frame[source.id] = frame[source.id].copy()
        self._frames, self._sources = frames, sources
        self.sizes = [len(frame) for frame in frames]
        self._threads = Threads(threads)
        self._raw_files = list(map(RawFile.from_table, frames, sources))
        self._cache: LocalCache | None = None

    def apply_to_raw_sample(
        self, headers: Sequence[Sequence[str]], function: Callable[[list[RawFile]], T]
    ) -> T:
        if not hasattr(self, "records"):
            self.records = self._read_files(headers)
        shares = sample_shares(self.sizes)
        return function([self._raw_sample(source, share) for source, share in enumerate(shares)])

    def _read_files(self, headers: Sequence[Sequence[str]]) -> Records:
        """Return records that have only ids. Spare threads meanwhile read the other columns."""
        id_jobs = [partial(self._read_ids, source) for source in range(len(self._frames))]
        column_jobs = [
            partial(file.cell, Cell(header))
            for file, file_headers in zip(self._raw_files, headers, strict=True)
            for header in file_headers
        ]
        results = self._threads.run([*id_jobs, *column_jobs])
        ids, hashes = zip(*results[: len(id_jobs)], strict=True)
        return Records(list(ids), np.concatenate(hashes), {})

    def _read_ids(self, source: int) -> tuple[Any, Array]:
        ids, hashes = read_ids(self._id_column(source), self._sources[source])
        refuse_repeated_ids(ids, hashes, self._sources[source])
        return ids, hashes

    def _id_column(self, source: int) -> pd.Series:
        return self._frames[source][self._sources[source].id]

    def _raw_sample(self, source: int, share: float) -> RawFile:
        if share >= 1:
            return self._raw_files[source]
        frame = self._frames[source]
        rows = np.flatnonzero(
            is_hash_sampled(self.records.hashes[self.records.sources == source], share)
        )

        def read_column(header: str) -> RawColumn:
            return RawColumn.read(take_large(frame[header], rows), header)

        return RawFile(read_column, len(rows), self._sources[source])

    def tally_raw_file(
        self, source: int, headers: Sequence[str], count: Callable[[RawFile], Counter[Any]]
    ) -> Counter[Any]:
        return count(self._raw_files[source])

    def set_schema(self, schema: Schema) -> None:
        def clean(name: str) -> CodedColumn:
            column, files = schema.columns[name], self._raw_files
            return stack_columns(
                [file.cleaned(column, source) for source, file in enumerate(files)]
            )

        self.schema = schema
        new_names = [name for name in schema.columns if name not in self.records.columns]
        new_columns = self._threads.map(clean, new_names)
        self.records.columns |= dict(zip(new_names, new_columns, strict=True))
        # A raw file caches the uncleaned values that it has read. Fresh ones free that memory.
        self._raw_files = list(map(RawFile.from_table, self._frames, self._sources))
        self._cache = None

    def find_commonest(self, queries: Sequence[CommonestQuery]) -> list[CommonestAnswer]:
        def answer(query: CommonestQuery) -> CommonestAnswer:
            combinations = ValueCombinations.for_query(self.records, query)
            return commonest_values(combinations.counts, combinations.texts)

        return list(self._threads.map(answer, queries))

    def find_copies(self, names: Sequence[str]) -> CopySets:
        value_codes = (self.records.columns[name].codes for name in names)
        return RecordHashes.from_columns(self.records, value_codes).surplus_copies()

    def apply_to_sample(
        self, shares: Sequence[float], keys: Array, function: Callable[[Records], T]
    ) -> T:
        return function(take_sample(self.records, shares, keys))

    def map_shards(self, function: Callable[[Records], T]) -> list[T]:
        return [function(self.records)]

    def count_step_pairs(self, plan: Plan) -> list[RuleCount]:
        blocks_by_step = self._cache_for(plan).blocks(plan)
        return [RuleCount.from_blocks(blocks, self.records.keys) for blocks in blocks_by_step]

    def compare(self, plan: Plan) -> LocalPlanPairs:
        return LocalPlanPairs(self._cache_for(plan), plan, self._original_ids)

    def _cache_for(self, plan: Plan) -> LocalCache:
        # All plans for these records have the same newcomers, so the first serves for them all.
        if self._cache is None:
            self._cache = LocalCache(self.records, self.schema, self._threads, plan)
        return self._cache

    def _original_ids(self, sources: int | Array, ids: Any) -> pd.Series:
        """Convert Arrow ids back to the user's, given the number of their file or of each one's.

        Ids that Arrow could hold only as text are looked up in the user's columns.
        """
        files = [sources] if isinstance(sources, int) else range(len(self._frames))
        columns = [self._id_column(source) for source in files]
        has_same_type = all(self.records.ids[source].type == ids.type for source in files)
        if has_same_type and not any(map(_holds_objects, columns)):
            return ids.to_pandas()
        rows = self.records.rows_of(keys_of_ids(ids, sources)) - sum(self.sizes[: files[0]])
        originals = pd.concat([column.astype(object) for column in columns], ignore_index=True)
        return originals.iloc[rows].infer_objects().reset_index(drop=True)

    def clusters(self, members: Parts[Members]) -> pd.DataFrame:
        records = self.records
        name_rows, probabilities = np.arange(len(records)), np.ones(len(records))

        def fill_in(part: Members) -> None:
            rows, part_name_rows = naming_rows(records, part)
            name_rows[rows], probabilities[rows] = part_name_rows, part.probability

        # The parts share no record, so threads can fill in the arrays side by side.
        members.gather(fill_in)
        ids = [self._original_ids(source, file_ids) for source, file_ids in enumerate(records.ids)]
        if not self.schema.has_file_column:
            names = ids[0].array.take(name_rows)
            return pd.DataFrame({"id": ids[0], "cluster": names, "probability": probabilities})
        if len({column.dtype for column in ids}) > 1:
            # A common numeric type could round the ids.
            ids = [column.astype(object) for column in ids]
        columns = {
            "file": np.repeat(np.array(self.schema.file_names, dtype=object), self.sizes),
            "id": pd.concat(ids, ignore_index=True),
            "cluster": cluster_names(records, self.schema).take(name_rows).to_pandas(),
            "probability": probabilities,
        }
        return pd.DataFrame(columns)

    def collect(self, clusters: pd.DataFrame) -> CollectedTable:
        records = self.records
        return CollectedTable(clusters, records.keys, records.sources, records.rows_of)

    def distribute(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame

    def fetch(self, source: int, keys: Array, headers: Sequence[str]) -> pd.DataFrame:
        rows = self.records.rows_of(keys) - sum(self.sizes[:source])
        columns = [self._id_column(source), *(self._frames[source][header] for header in headers)]
        return pd.concat(
            [take_large(column, rows).reset_index(drop=True) for column in columns], axis=1
        )

    def spelling_hashes(self, source: int, keys: Array) -> Array:
        frame = self.fetch(
            source, keys, self.schema.input_headers(source, self.schema.compared_columns)
        )
        _ids, *columns = (column for _, column in frame.items())
        return hash_rows(columns)


def _holds_objects(column: pd.Series) -> bool:
    """Say whether a column holds Python objects other than strings."""
    return column.dtype == object and pd.api.types.infer_dtype(column) != "string"
