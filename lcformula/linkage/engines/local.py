"""The embedded engine: one process, with a thread for each core."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lcformula import limits
from lcformula._typing import Array
from lcformula.files.columns import ITEM_MARK, as_text, take
from lcformula.linkage.blocking.keys import key_text
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.blocking.report import RuleCount
from lcformula.linkage.engines.interface import COPIES_COMPARED, Collected, T
from lcformula.linkage.engines.local_pairs import LocalCompared, Passes
from lcformula.linkage.engines.threads import Threads
from lcformula.linkage.records.placeholders import COMMONEST, rows_with
from lcformula.linkage.records.raw import RawFile
from lcformula.linkage.records.sampling import is_sampled, is_within, sample_shares
from lcformula.linkage.records.table import (
    Coded,
    Records,
    combine,
    hash_rows,
    keys_of_ids,
    read_ids,
    repeated_id_error,
)
from lcformula.linkage.records.text import mix
from lcformula.linkage.resolve.known import leaders
from lcformula.linkage.resolve.people import Copies
from lcformula.linkage.schema.columns import Cell
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import Source


class LocalEngine:
    most_pairs = limits.CANDIDATE_PAIRS

    schema: Schema
    _made: Passes | None = None

    def __init__(
        self, frames: Sequence[pd.DataFrame], sources: Sequence[Source], threads: int | None
    ):
        self.frames, self._sources = frames, sources
        self.sizes, self._threads = [len(frame) for frame in frames], Threads(threads)
        self._files = list(map(RawFile.of, frames, sources))

    def on_raw_sample(
        self, headers: Sequence[Sequence[str]], function: Callable[[list[RawFile]], T]
    ) -> T:
        if not hasattr(self, "records"):
            self._read(headers)
        hashes = np.split(self.records.hashes, np.cumsum(self.sizes[:-1], dtype=int))
        return function(
            [
                file if share >= 1 else file.take(np.flatnonzero(is_within(found, share)))
                for file, found, share in zip(
                    self._files, hashes, sample_shares(self.sizes), strict=True
                )
            ]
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
        ordered = np.sort(hashes)
        suspects = ids.filter(np.isin(hashes, ordered[1:][ordered[1:] == ordered[:-1]]))
        for entry in pc.value_counts(suspects):
            if entry["counts"].as_py() > 1:
                raise repeated_id_error(source, entry["values"].as_py())
        return ids, hashes

    def adopt(self, schema: Schema) -> None:
        def cleaned(name: str) -> Coded:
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
        self._made = self._made or Passes(self.records, self.schema, self._threads, plan.newcomers)
        return self._made

    def commonest(
        self, names: Sequence[str], among: Mapping[str, Sequence[str]]
    ) -> tuple[pd.Series, int]:
        columns = [self.records.columns[name] for name in names]
        chosen: Array = np.ones(len(self.records), dtype=bool)
        for name, listed in among.items():
            chosen &= rows_with(self.records, name, listed)
        codes = np.array([column.codes[chosen] if among else column.codes for column in columns])
        sizes = [len(column.values) for column in columns]
        joined = np.ravel_multi_index(tuple(codes[:, codes.all(axis=0)]), sizes)
        distinct, counts = np.unique(joined, return_counts=True)
        least = np.partition(counts, -COMMONEST)[-COMMONEST] if len(counts) > COMMONEST else 0
        top = np.append(np.flatnonzero(counts > least), np.flatnonzero(counts == least))[:COMMONEST]
        texts = (
            c.values.strings(at)
            for c, at in zip(columns, np.unravel_index(distinct[top], sizes), strict=True)
        )
        return pd.Series(counts[top], list(map(ITEM_MARK.join, zip(*texts, strict=True)))), len(
            joined
        )

    def copies(self, names: Sequence[str]) -> Copies:
        contents = self.records.sources.astype(np.uint64)
        for name in names:
            contents = mix(contents + np.uint64(1)) + self.records.columns[name].codes.astype(
                np.uint64
            )
        ordered = np.sort(contents)
        common = ordered[COPIES_COMPARED:][ordered[COPIES_COMPARED:] == ordered[:-COPIES_COMPARED]]
        rows = np.flatnonzero(pd.Series(contents).isin(common))
        rows = rows[np.lexsort((self.records.keys[rows], contents[rows]))]
        keys, first = self.records.keys[rows], contents[rows].searchsorted(contents[rows])
        follows = np.arange(len(rows)) - first >= COPIES_COMPARED
        return Copies(keys[follows], np.array([keys[first[follows]], keys[first[follows] + 1]]))

    def on_sample(
        self, shares: Sequence[float], keys: Array, function: Callable[[Records], T]
    ) -> T:
        if min(shares) >= 1:
            return function(self.records)
        chosen = is_sampled(self.records, shares)
        chosen[self.records.rows_of(keys)] = True
        return function(self.records.take(np.flatnonzero(chosen)))

    def count(self, plan: Plan) -> tuple[list[RuleCount], int]:
        counts, reached = [], plan.resting.first_steps(self.records.keys) == 0
        for step, blocks in zip(plan.steps, self._passes(plan).blocks(plan), strict=True):
            reached |= blocks.has_key
            if not blocks.pairs:
                counts.append(RuleCount(0))
                continue
            row, size, pairs = blocks.largest()
            record = self.records.take(np.array([row]))
            parts = (key_text(record, self.schema, key)[-1].as_py() for key in step.rule)
            counts.append(RuleCount(blocks.pairs, " + ".join(parts), size, pairs))
        return counts, int((~reached).sum())

    def compare(self, plan: Plan) -> LocalCompared:
        return LocalCompared(self._passes(plan), plan, self._as_given)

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

    def clusters(self, keys: Array, labels: Array, probability: Array) -> pd.DataFrame:
        """A cluster is named after its least id, in the first file where it has any."""
        records, rows = self.records, self.records.rows_of(keys)
        by_id = []
        for source in range(len(self.sizes)):
            places = np.flatnonzero(records.sources[rows] == source)
            by_id.append(places[np.asarray(pc.sort_indices(records.ids_of(rows[places], source)))])
        order, namers, chances = (
            np.concatenate(by_id),
            np.arange(len(records)),
            np.ones(len(records)),
        )
        namers[rows[order]], chances[rows] = rows[order][leaders(labels[order])], probability
        ids = [self._as_given(source, ids) for source, ids in enumerate(records.ids)]
        if not self.schema.has_file_column:
            names = ids[0].array.take(namers)
            return pd.DataFrame({"id": ids[0], "cluster": names, "probability": chances})
        names = pa.concat_arrays(
            [
                pc.utf8_replace_slice(as_text(found, "id"), 0, 0, prefix)
                for found, prefix in zip(records.ids, self.schema.cluster_prefixes, strict=True)
            ]
        )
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

    def collect(self, clusters: pd.DataFrame) -> Collected:
        return Collected(clusters, self.records.keys, self.records.sources, self.records.rows_of)

    def distribute(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame

    def fetch(self, source: int, keys: Array, headers: Sequence[str]) -> pd.DataFrame:
        rows = self.records.rows_of(keys) - sum(self.sizes[:source])
        columns = (self.frames[source][header] for header in [self._sources[source].id, *headers])
        return pd.concat([take(column, rows).reset_index(drop=True) for column in columns], axis=1)

    def spellings(self, source: int, keys: Array) -> Array:
        given = self.fetch(source, keys, self.schema.inputs(source, self.schema.compared))
        return hash_rows([column for _, column in given.items()][1:])

    def sources_of(self, keys: Array) -> Array:
        return np.append(self.records.sources, np.int8(-1))[self.records.rows_of(keys)]

    def other_records(self, keys: Array) -> tuple[Array, Array]:
        others = np.delete(np.arange(len(self.records)), self.records.rows_of(keys))
        return self.records.keys[others], self.records.sources[others]
