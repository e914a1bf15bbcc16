"""What runs on Spark's executors: Arrow tables in and out, around the shared kernel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.linkage.blocking.blocks import Blocks
from lcformula.linkage.blocking.chunks import Chunk, Tally, compare_chunk
from lcformula.linkage.blocking.keys import Rule, bucket_codes, rule_codes
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.compare.kernel import Kernel
from lcformula.linkage.engines.interface import blank_bits, same_id_labels
from lcformula.linkage.model.scoring import ChunkScorer, Scored, Scorer
from lcformula.linkage.records.dates import DateStyle
from lcformula.linkage.records.table import Raw, Records, combine, read_ids
from lcformula.linkage.records.text import as_arrow
from lcformula.linkage.schema.schema import Column, Schema

WHOLE = -1


@dataclass(frozen=True)
class Prepared:
    """The prepared table: ``file``, an id column for each file, ``hash``, and cleaned values.

    ``columns`` names the values, which are stored as v0, v1 and so on, with counts n0, n1.
    """

    schema: Schema
    columns: tuple[str, ...]

    def prepare(
        self, batch: Any, file: int, sources: Sequence[Column], styles: Sequence[DateStyle | None]
    ) -> Any:
        """From the id and then the raw columns."""
        ids, hashes = read_ids(batch.column(0), self.schema.sources[file])
        prepared = {f"id{file}": ids, "hash": hashes.view(np.int64)}
        for place, (own, style) in enumerate(zip(sources, styles, strict=True)):
            raw = Raw.read(batch.column(place + 1), own.headers[0]).cleaned(own, style)
            prepared[f"v{place}"] = raw.values.take(raw.codes).cast(pa.string())
        return pa.record_batch(prepared)

    def records(self, table: Any) -> Records:
        """From prepared rows, those of the left file first."""
        files = np.asarray(table["file"])
        ids = [
            as_arrow(table[f"id{i}"]).filter(files == i) for i in range(len(self.schema.sources))
        ]
        columns = {
            name: combine([Raw.read(table[f"v{i}"], name)]) for i, name in enumerate(self.columns)
        }
        return Records(ids, np.asarray(table["hash"]).view(np.uint64), columns)

    def blank_sets(self, batch: Any) -> pd.Series:
        """Counts by file and set of blank fields."""
        bits = blank_bits(self.records(batch), self.schema)
        return pd.DataFrame({"file": np.asarray(batch["file"]), "bits": bits}).value_counts()

    def with_keys(self, batch: Any, plan: Plan) -> Any:
        """Add each rule's key as text, null if blank, and then the sample's bucket."""
        keys = [self._key_text(batch, rule) for rule in (*plan.rules, *plan.training_only)]
        if plan.buckets:
            buckets = bucket_codes(
                np.asarray(batch["hash"]).view(np.uint64), plan.buckets, plan.seed
            )
            keys.append(pa.array(buckets).cast(pa.string()))
        for place, key in enumerate(keys):
            batch = batch.append_column(f"k{place}", key)
        return batch

    def _key_text(self, batch: Any, rule: Rule) -> Any:
        parts = []
        for key in rule:
            raw = Raw.read(batch[f"v{self.columns.index(str(key.column))}"], "key")
            own = key.of(raw.values).cast(pa.string())
            parts.append(pc.if_else(pc.equal(own, ""), None, own).take(raw.codes))
        return pc.binary_join_element_wise(*parts, " + ") if parts else pa.array([""] * len(batch))


class Group:
    """Records that Spark has brought together: whole blocks of one pass, or one tile of a block.

    A tile pairs the records of the block's part ``row`` with those of its part ``column``.
    """

    def __init__(self, table: Any, form: Prepared, plan: Plan):
        self.step, row, column = (table[name][0].as_py() for name in ("step", "row", "column"))
        self.table = table = table.sort_by([("file", "ascending"), ("part", "ascending")])
        self.form, self.records = form, form.records(table)
        sides = form.schema.pairing.sides(self.records.sources)
        if sides is None and row != column:
            sides = np.asarray(table["part"]) != row
        rules = (*plan.rules, *plan.training_only)
        if self.step < len(rules):
            keys = rule_codes(self.records, rules[self.step])
            self.earlier = [
                Blocks(rule_codes(self.records, r), sides).labels for r in rules[: self.step]
            ]
        else:
            keys = bucket_codes(self.records.hashes, plan.buckets, plan.seed)
            self.earlier = same_id_labels(self.records, plan)
        self.blocks = Blocks(keys, sides)

    def chunks(self) -> Iterator[tuple[int, Chunk]]:
        kernel = Kernel(self.records, self.form.schema)
        for start in self.blocks.chunks:
            yield start, compare_chunk(kernel, self.blocks, start, self.earlier)

    def tally(self) -> tuple[int, pd.Series]:
        tally = Tally()
        for _, chunk in self.chunks():
            tally.add(*chunk.tally())
        return self.step, tally.total()

    def scored(self, scorer: Scorer, wanted: Array) -> Iterator[Scored]:
        counts = {}
        for place, field in enumerate(scorer.schema.fields):
            codes, values = self.records.columns[field.name]
            counts[field.name] = np.zeros(len(values))
            counts[field.name][codes] = np.asarray(self.table[f"n{place}"])
        bound = ChunkScorer(scorer, self.records, counts, wanted)
        for start, chunk in self.chunks():
            yield bound.score(chunk, self.blocks.build(start))
