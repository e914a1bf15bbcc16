"""The embedded engine: one process, with a thread for each core."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lcformula import limits
from lcformula._typing import Array
from lcformula.files.columns import take
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.blocking.sizes import RuleCount
from lcformula.linkage.engines.interface import CollectedTable, T
from lcformula.linkage.engines.local_pairs import LocalPlanPairs, Passes
from lcformula.linkage.engines.naming import cluster_names, naming_rows
from lcformula.linkage.engines.tallies import RecordHashes, ValueCombinations, commonest_places
from lcformula.linkage.engines.threads import Threads
from lcformula.linkage.records.coded import (
    CodedColumn,
    Records,
    combine,
    hash_rows,
    keys_of_ids,
    read_ids,
    refuse_repeated_ids,
)
from lcformula.linkage.records.hash_samples import is_within, sample_shares, sampled
from lcformula.linkage.records.placeholders import Common, CommonestQuery
from lcformula.linkage.records.raw import RawColumn, RawFile
from lcformula.linkage.resolve.parts import Parts
from lcformula.linkage.resolve.people import CopySets, Members
from lcformula.linkage.schema.columns import Cell
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import Source


class LocalEngine:
    most_pairs = limits.CANDIDATE_PAIRS
    most_listed_pairs = limits.PAIRS_IN_ONE_FRAME

    schema: Schema
    _made: Passes | None = None

    def __init__(
        self, frames: Sequence[pd.DataFrame], sources: Sequence[Source], threads: int | None
    ):
        self.frames, self._sources = frames, sources
        for frame, source in zip(frames, sources, strict=True):
            # Results are made on use, and must not follow later changes to the user's ids.
            frame[source.id] = frame[source.id].copy()
        self.sizes, self._threads = [len(frame) for frame in frames], Threads(threads)
        self._files = list(map(RawFile.of, frames, sources))

    def on_raw_sample(
        self, headers: Sequence[Sequence[str]], function: Callable[[list[RawFile]], T]
    ) -> T:
        if not hasattr(self, "records"):
            self._read(headers)
        return function(list(map(self._sample, range(len(self.sizes)), sample_shares(self.sizes))))

    def _sample(self, number: int, share: float) -> RawFile:
        if share >= 1:
            return self._files[number]
        frame, hashes = self.frames[number], self.records.hashes[self.records.sources == number]
        rows = np.flatnonzero(is_within(hashes, share))
        return RawFile(
            lambda h: RawColumn.read(take(frame[h], rows), h), len(rows), self._sources[number]
        )

    def _read(self, headers: Sequence[Sequence[str]]) -> None:
        """The ids, and beside them the columns that will be needed."""
        jobs: list[Callable[[], Any]] = [partial(self._ids, i) for i in range(len(self.frames))]
        for file, needed in zip(self._files, headers, strict=True):
            jobs += [partial(file.cell, Cell(header)) for header in needed]
        ids, hashes = zip(
            *list(self._threads.map(lambda job: job(), jobs))[: len(self.frames)], strict=True
        )
        self.records = Records(list(ids), np.concatenate(hashes), {})

    def tally(
        self, source: int, headers: Sequence[str], count: Callable[[RawFile], Counter[Any]]
    ) -> Counter[Any]:
        return count(self._files[source])

    def _ids(self, number: int) -> tuple[Any, Array]:
        source = self._sources[number]
        ids, hashes = read_ids(self.frames[number][source.id], source)
        refuse_repeated_ids(ids, hashes, source)
        return ids, hashes

    def adopt(self, schema: Schema) -> None:
        def cleaned(name: str) -> CodedColumn:
            return combine(
                [file.cleaned(schema.columns[name], n) for n, file in enumerate(self._files)]
            )

        self.schema, lacking = schema, [n for n in schema.columns if n not in self.records.columns]
        self.records.columns |= dict(zip(lacking, self._threads.map(cleaned, lacking), strict=True))
        # Fresh files free the memory of the uncleaned values.
        self._files = list(map(RawFile.of, self.frames, self._sources))
        self._made = None

    def _passes(self, plan: Plan) -> Passes:
        """All plans for these records have the same newcomers."""
        self._made = self._made or Passes(self.records, self.schema, self._threads, plan)
        return self._made

    def commonest(self, questions: Sequence[CommonestQuery]) -> list[Common]:
        def answer(question: CommonestQuery) -> Common:
            counted = ValueCombinations.of(self.records, *question)
            places = commonest_places(counted.counts)
            top = pd.Series(counted.counts[places], counted.texts(places).to_pylist())
            return top, counted.counts.sum()

        return list(self._threads.map(answer, questions))

    def copies(self, names: Sequence[str]) -> CopySets:
        return RecordHashes.of(
            self.records, (self.records.columns[n].codes for n in names)
        ).copies()

    def on_sample(
        self, shares: Sequence[float], keys: Array, function: Callable[[Records], T]
    ) -> T:
        return function(sampled(self.records, shares, keys))

    def on_parts(self, function: Callable[[Records], T]) -> list[T]:
        return [function(self.records)]

    def count(self, plan: Plan) -> list[RuleCount]:
        return [
            RuleCount.of(blocks, self.records.keys) for blocks in self._passes(plan).blocks(plan)
        ]

    def compare(self, plan: Plan) -> LocalPlanPairs:
        return LocalPlanPairs(self._passes(plan), plan, self._as_given)

    def _as_given(self, source: int | Array, ids: Any) -> pd.Series:
        """Ids that Arrow could hold only as text are looked up in the user's columns."""
        files = [source] if isinstance(source, int) else range(len(self.frames))
        columns = [self.frames[number][self._sources[number].id] for number in files]
        is_plain = all(
            c.dtype != object or pd.api.types.infer_dtype(c) == "string" for c in columns
        )
        if is_plain and all(self.records.ids[number].type == ids.type for number in files):
            return ids.to_pandas()
        rows = self.records.rows_of(keys_of_ids(ids, source)) - sum(self.sizes[: files[0]])
        given = pd.concat([column.astype(object) for column in columns], ignore_index=True)
        return given.iloc[rows].infer_objects().reset_index(drop=True)

    def clusters(self, members: Parts[Members]) -> pd.DataFrame:
        records = self.records
        namers, chances = np.arange(len(records)), np.ones(len(records))

        def name(part: Members) -> None:
            rows, namers_of_part = naming_rows(records, part)
            namers[rows], chances[rows] = namers_of_part, part.probability

        members.gather(name)
        ids = [self._as_given(source, ids) for source, ids in enumerate(records.ids)]
        if not self.schema.has_file_column:
            names = ids[0].array.take(namers)
            return pd.DataFrame({"id": ids[0], "cluster": names, "probability": chances})
        names = cluster_names(records, self.schema)
        if len({column.dtype for column in ids}) > 1:
            # A common numeric type could round them.
            ids = [column.astype(object) for column in ids]
        columns = {
            "file": np.repeat(np.array(self.schema.file_names, dtype=object), self.sizes),
            "id": pd.concat(ids, ignore_index=True),
            "cluster": names.take(namers).to_pandas(),
            "probability": chances,
        }
        return pd.DataFrame(columns)

    def collect(self, clusters: pd.DataFrame) -> CollectedTable:
        return CollectedTable(
            clusters, self.records.keys, self.records.sources, self.records.rows_of
        )

    def distribute(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame

    def fetch(self, source: int, keys: Array, headers: Sequence[str]) -> pd.DataFrame:
        rows = self.records.rows_of(keys) - sum(self.sizes[:source])
        columns = (self.frames[source][header] for header in [self._sources[source].id, *headers])
        return pd.concat([take(column, rows).reset_index(drop=True) for column in columns], axis=1)

    def spellings(self, source: int, keys: Array) -> Array:
        given = self.fetch(source, keys, self.schema.inputs(source, self.schema.compared))
        return hash_rows([column for _, column in given.items()][1:])
