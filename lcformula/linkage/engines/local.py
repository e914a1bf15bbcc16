"""The embedded engine: one process, with a thread for each core."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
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
from lcformula.linkage.engines.interface import COPIES_COMPARED, T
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
    read_ids,
    repeated_id_error,
)
from lcformula.linkage.records.text import mix
from lcformula.linkage.resolve.people import Copies
from lcformula.linkage.schema.columns import Cell
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import Source


class LocalEngine:
    most_pairs = limits.CANDIDATE_PAIRS

    schema: Schema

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
        hashes = np.split(self.records.hashes, self.sizes[:-1])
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
        vars(self).pop("_passes", None)

    @cached_property
    def _passes(self) -> Passes:
        return Passes(self.records, self.schema, self._threads)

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
        for step, blocks in zip(plan.steps, self._passes.blocks(plan), strict=True):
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
        return LocalCompared(self._passes, plan, self._as_given)

    def _as_given(self, source: int, ids: Any) -> pd.Series:
        """Ids that Arrow could hold only as text are looked up in the user's column."""
        given = self.frames[source][self.schema.sources[source].id]
        if given.dtype != object or pd.api.types.infer_dtype(given) == "string":
            return ids.to_pandas()
        rows = np.asarray(pc.index_in(ids, self.records.ids[source]))
        return given.iloc[rows].infer_objects().reset_index(drop=True)

    def clusters(self, keys: Array, labels: Array) -> pd.DataFrame:
        """A cluster is named after its least id, of the left file if it has any there."""
        records, rows = self.records, self.records.rows_of(keys)
        leaders, by_id = np.arange(len(records)), []
        for source in range(len(self.sizes)):
            places = np.flatnonzero(records.sources[rows] == source)
            by_id.append(places[np.asarray(pc.sort_indices(records.ids_of(rows[places], source)))])
        order = np.concatenate(by_id)
        first = np.full(labels.max(initial=0) + 1, len(order))
        np.minimum.at(first, labels[order], np.arange(len(order)))
        leaders[rows] = rows[order[first[labels]]]
        if not self.schema.pairing.between:
            ids = self._as_given(0, records.ids[0])
            return pd.DataFrame({"id": ids, "cluster": ids.array.take(leaders)})
        names = pa.concat_arrays(
            [
                pc.utf8_replace_slice(as_text(ids, "id"), 0, 0, side)
                for ids, side in zip(records.ids, "LR", strict=True)
            ]
        )
        sides = [self._as_given(source, ids) for source, ids in enumerate(records.ids)]
        if sides[0].dtype != sides[1].dtype:
            # A common numeric type could round them.
            sides = [side.astype(object) for side in sides]
        columns = {
            "file": np.repeat(np.array(["left", "right"], dtype=object), self.sizes),
            "id": pd.concat(sides, ignore_index=True),
            "cluster": names.take(leaders).to_pandas(),
        }
        return pd.DataFrame(columns)

    def fetch(self, source: int, keys: Array) -> pd.DataFrame:
        rows = self.records.rows_of(keys) - sum(self.sizes[:source])
        headers = self.schema.inputs(source, self.schema.compared)
        columns = (self.frames[source][h] for h in [self.schema.sources[source].id, *headers])
        return pd.concat([take(column, rows).reset_index(drop=True) for column in columns], axis=1)

    def spellings(self, source: int, keys: Array) -> Array:
        return hash_rows([column for _, column in self.fetch(source, keys).items()][1:])

    def count_unknown(self, keys: Array) -> int:
        return int((self.records.rows_of(keys) < 0).sum())
