"""What runs on Spark's executors: Arrow tables in and out, around the shared kernel."""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.files.columns import as_arrow
from lcformula.linkage.blocking.blocks import Blocks
from lcformula.linkage.blocking.chunks import Batch, Chunk, add_tallies, compare_chunk
from lcformula.linkage.blocking.keys import Rule, key_text
from lcformula.linkage.blocking.plan import NEVER, Plan, block_part, deal
from lcformula.linkage.compare.kernel import Kernel
from lcformula.linkage.compare.pairs import Pairs
from lcformula.linkage.model.table import Tally
from lcformula.linkage.records.raw import Raw, RawFile
from lcformula.linkage.records.sampling import is_within
from lcformula.linkage.records.table import Records, combine, read_ids, record_keys
from lcformula.linkage.records.text import hash_text, mix
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import Source

# The part of a record whose block is small enough to stay whole.
WHOLE = -1


def signed(numbers: Array) -> Array:
    """Spark has no unsigned numbers."""
    return np.ascontiguousarray(numbers).view(np.int64)


def unsigned(column: Any) -> Array:
    return np.asarray(column).view(np.uint64)


def raw_file(source: Source, headers: Sequence[str], table: Any) -> RawFile:
    """From a file's ids and then the columns with these headers."""
    return RawFile.of(table.select(range(1, table.num_columns)).rename_columns(headers), source)


def sampled_rows(number: int, source: Source, share: float, batch: Any) -> tuple[int, Any]:
    return number, batch.filter(is_within(read_ids(batch.column(0), source)[1], share))


def sampled_files(
    sources: Sequence[Source], headers: Sequence[Sequence[str]], pickles: Any
) -> list[RawFile]:
    """From the pickled results of :func:`sampled_rows`."""
    parts = [pickle.loads(part) for part in pickles["result"].to_pylist()]
    return [
        raw_file(source, headers[n], pa.Table.from_batches([rows for at, rows in parts if at == n]))
        for n, source in enumerate(sources)
    ]


@dataclass(frozen=True)
class Prepared:
    """The table of cleaned records.

    It has ``source``, an id column for each file, ``hash``, ``key``, and the schema's columns as
    v0, v1 and so on. Later steps add their counts as n0, n1, and the labels of blocks as k0, k1.
    """

    schema: Schema

    def value_column(self, name: str) -> str:
        return f"v{list(self.schema.columns).index(name)}"

    def clean(self, batch: Any, source: int) -> Any:
        """From a file's ids and then its raw columns."""
        ids, hashes = read_ids(batch.column(0), self.schema.sources[source])
        cleaned = {
            f"id{source}": ids,
            "hash": signed(hashes),
            "key": signed(record_keys(hashes, source)),
        }
        headers = self.schema.inputs(source, self.schema.columns)
        file = raw_file(self.schema.sources[source], headers, batch)
        for place, column in enumerate(self.schema.columns.values()):
            raw = file.cleaned(column, source)
            cleaned[f"v{place}"] = raw.values.take(raw.codes)
        return pa.record_batch(cleaned)

    def records(self, table: Any) -> Records:
        """From prepared rows. Their ids are of use only if the rows are in order of file."""
        sources = np.asarray(table["source"])
        ids = [
            as_arrow(table[f"id{i}"]).filter(sources == i) for i in range(len(self.schema.sources))
        ]
        columns = {
            name: combine([Raw.read(table[self.value_column(name)], name)])
            for name in self.schema.columns
        }
        return Records(ids, unsigned(table["hash"]), columns)

    def key_texts(self, records: Records, rule: Rule) -> Any:
        """Each record's key under a rule, or null if any part is blank."""
        parts = []
        for key in rule:
            text = key_text(records, self.schema, key)
            parts.append(
                pc.if_else(pc.equal(text, ""), None, text).take(
                    records.columns[str(key.column)].codes
                )
            )
        separator = pa.scalar(" + ", pa.large_string())
        return (
            pc.binary_join_element_wise(*parts, separator)
            if parts
            else pa.repeat(separator, len(records))
        )

    def with_labels(self, batch: Any, plan: Plan) -> Any:
        """Add when each record first rests, and its block in each step and in the sample."""
        records, rests = self.records(batch), plan.resting.first_steps(unsigned(batch["key"]))
        batch = batch.append_column("rests", pa.array(rests, pa.int32()))
        for number, step in enumerate(plan.steps):
            texts = self.key_texts(records, step.rule)
            is_out = np.asarray(pc.is_null(texts)) | (rests <= number)
            labels = signed(hash_text(texts.fill_null("")))
            batch = batch.append_column(f"k{number}", pa.array(labels, mask=is_out))
        if plan.buckets:
            buckets = pa.array(deal(records.hashes, plan.buckets, plan.seed), mask=rests != NEVER)
            batch = batch.append_column(f"k{len(plan.steps)}", buckets)
        return batch


def with_split_blocks(batch: Any, plan: Plan, number: int) -> Any:
    """Relabel a step's blocks by their parts. The last column has the sizes of the large blocks."""
    labels, sizes = batch[f"k{number}"], np.asarray(batch["size"].fill_null(1))
    parts = block_part(unsigned(batch["hash"]), sizes, plan, number).astype(np.uint64)
    split = signed(unsigned(labels.fill_null(0)) + mix(parts))
    place = batch.schema.get_field_index(f"k{number}")
    return batch.set_column(
        place, f"k{number}", pa.array(split, mask=np.asarray(pc.is_null(labels)))
    ).drop_columns("size")


class Group:
    """Records that Spark has brought together: whole blocks of one step, or one tile of a block.

    A tile pairs the records of the block's part ``row`` with those of its part ``column``.
    """

    def __init__(self, table: Any, prepared: Prepared, plan: Plan):
        self.step, row, column = (table[name][0].as_py() for name in ("step", "row", "column"))
        self.table = table = table.sort_by([("source", "ascending"), ("part", "ascending")])
        self.schema, self.records = prepared.schema, prepared.records(table)
        self.blocks = Blocks(
            self._codes(self.step), self.schema.pairing.sides(self.records.sources)
        )
        alone = -1 - np.arange(len(table))
        self.earlier = [
            np.where(codes < 0, alone, codes) for codes in map(self._codes, range(self.step))
        ]
        if plan.newcomers is not None:
            self.earlier.append(plan.newcomers.labels(self.records))
        if row != column and not self.schema.pairing.between:
            self.earlier.append(np.asarray(table["part"]))
        self.makes_candidates = (
            self.step < len(plan.steps) and plan.steps[self.step].makes_candidates
        )
        if plan.buckets and self.step == len(plan.steps):
            self.earlier += plan.unsampled(self.records)

    def _codes(self, step: int) -> Array:
        return pd.factorize(self.table[f"k{step}"].to_pandas(types_mapper=pd.ArrowDtype))[0]

    def _chunks(self) -> Iterator[tuple[Chunk, Pairs]]:
        kernel = Kernel(self.records, self.schema)
        for pairs in map(self.blocks.build, self.blocks.chunks):
            yield compare_chunk(kernel, pairs, self.earlier), pairs

    def tallies(self) -> tuple[int, Tally, Tally]:
        """The step, and the tallies of all its pairs and of those in which no record rests."""
        is_active, every, active = np.asarray(self.table["rests"]) == NEVER, [], []
        for chunk, pairs in self._chunks():
            every.append(chunk.tally())
            active.append(chunk.tally(np.logical_and(*pairs.ends(is_active[pairs.rows]))))
        return self.step, add_tallies(every), add_tallies(active)

    def batches(self, wanted: Array | None) -> Iterator[Batch]:
        counts = {}
        for place, name in enumerate(self.schema.names):
            codes, values = self.records.columns[name]
            counts[name] = np.zeros(len(values))
            counts[name][codes] = np.asarray(self.table[f"n{place}"])
        for chunk, pairs in self._chunks():
            yield Batch(self.records, counts, *chunk.select(pairs, wanted), self.makes_candidates)
