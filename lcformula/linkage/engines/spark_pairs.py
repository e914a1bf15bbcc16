"""The pairs of the Spark engine. They are never stored: each pass compares them again."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import DoubleType, IntegerType, LongType, StringType, StructField, StructType

from lcformula._typing import Array
from lcformula.linkage.blocking.chunks import Batch, add_tallies
from lcformula.linkage.blocking.plan import NEVER, Plan, Step
from lcformula.linkage.engines.interface import T
from lcformula.linkage.engines.partitions import WHOLE, Group, Prepared, with_split_blocks
from lcformula.linkage.engines.spark_calls import (
    Caches,
    arrow_schema,
    from_groups,
    mapped,
    of_numbers,
)
from lcformula.linkage.model.frequencies import Frequencies
from lcformula.linkage.model.table import PairTable

# A block with more records is cut into parts, and each two parts make a task.
TILE_RECORDS = 3000
_GROUP_RECORDS = 200_000


def _passes(plan: Plan) -> list[str]:
    return [f"k{number}" for number in range(len(plan.steps) + bool(plan.buckets))]


def labelled(rows: DataFrame, prepared: Prepared, plan: Plan) -> DataFrame:
    """The records with a label for their block in each step and in the sample: null if in none."""
    fields = [*rows.schema.fields, StructField("rests", IntegerType())]
    fields += [StructField(name, LongType()) for name in _passes(plan)]
    rows = whole = mapped(rows, partial(prepared.with_labels, plan=plan), fields)
    for number, step in enumerate(plan.steps):
        if step.largest:
            sizes = whole.groupBy(f"k{number}").agg(sql.count("*").alias("size"))
            sized = rows.join(sizes.where(f"size > {step.largest}"), f"k{number}", "left")
            ordered = sized.select(*rows.columns, "size")
            rows = mapped(ordered, partial(with_split_blocks, plan=plan, number=number), fields)
    return rows


def by_step(rows: DataFrame, plan: Plan) -> DataFrame:
    """A row for each labelled record and each ``step``, with its ``label`` there."""
    return rows.select("*", sql.posexplode(sql.array(*_passes(plan))).alias("step", "label"))


class SparkCompared:
    """The compared pairs of a plan."""

    def __init__(self, rows: DataFrame, prepared: Prepared, plan: Plan, caches: Caches):
        self._session, self._caches = rows.sparkSession, Caches(caches)
        self.plan, self._prepared, self._schema = plan, prepared, prepared.schema
        self._labelled = self._caches.keep(labelled(rows, prepared, plan))
        self._active = self._labelled.where(f"rests = {NEVER}")
        sizes: dict[int, int] = dict(self._active.groupBy("source").count().collect())
        self._groups_each = max(math.ceil(sum(sizes.values()) / _GROUP_RECORDS), 2)
        group = partial(Group, prepared=prepared, plan=plan)
        found = from_groups(
            self._session,
            self._blocks(self._labelled, plan),
            lambda table: [group(table).tallies()],
        )
        makes_candidates = [*(step.makes_candidates for step in plan.steps), False]
        tallies = [
            add_tallies(every for step, every, _ in found if makes_candidates[step]),
            add_tallies(active for step, _, active in found if step < len(plan.steps)),
            add_tallies(active for step, _, active in found if step == len(plan.steps)),
        ]
        self.table = PairTable.from_tallies(
            self._schema, plan, tallies, [sizes[i] for i in sorted(sizes)]
        )

    def _blocks(self, rows: DataFrame, plan: Plan, first_step: int = 0) -> Any:
        """Small blocks share a group. A record of a large block goes to each tile of its part."""
        sizes = (
            by_step(self._labelled, plan)
            .where("label is not null")
            .groupBy("step", "label")
            .count()
        )
        large = sizes.where(f"count > {TILE_RECORDS}").selectExpr(
            "step", "label", f"int(ceil(count / {TILE_RECORDS})) as parts"
        )
        rows = by_step(rows, plan).where(f"label is not null and step >= {first_step}")
        rows = rows.join(sql.broadcast(large), ["step", "label"], "left")
        rows = rows.withColumn("part", sql.expr(f"coalesce(int(pmod(hash, parts)), {WHOLE})"))
        others = sql.expr(f"if(parts is null, array({WHOLE}), sequence(0, parts - 1))")
        is_first = "source = 0" if self._schema.pairing.between else "part <= other"
        tiles = {
            "group": sql.expr(f"if(parts is null, pmod(label, {self._groups_each}), label)"),
            "row": sql.expr(f"if({is_first}, part, other)"),
            "column": sql.expr(f"if({is_first}, other, part)"),
        }
        return (
            rows.withColumn("other", sql.explode(others)).withColumns(tiles).groupBy("step", *tiles)
        )

    @cached_property
    def _value_counts(self) -> DataFrame:
        names = self._schema.names
        values = sql.array(*map(self._compared_value, names))
        stacked = self._active.select(sql.posexplode(values).alias("place", "value"))
        return self._caches.keep(
            stacked.where("value is not null").groupBy("place", "value").count()
        )

    def _compared_value(self, name: str) -> Any:
        """A column's value, or null for a blank or a placeholder."""
        column, value = self._schema.columns[name], sql.col(self._prepared.value_column(name))
        is_blank = value.isin(["", *column.placeholders])
        for own, other, its_value in column.paired_placeholders:
            is_blank |= (value == own) & (sql.col(self._prepared.value_column(other)) == its_value)
        return sql.when(~is_blank, value)

    @cached_property
    def _frequencies(self) -> dict[str, Frequencies]:
        count = sql.col("count")
        totals = sql.sum(count), sql.sum(count * count), sql.min(sql.when(count > 1, count))
        rows = self._value_counts.groupBy("place").agg(*totals).collect()
        return {self._schema.names[place]: Frequencies.of_records(*sums) for place, *sums in rows}

    def frequencies(self, name: str) -> Frequencies:
        return self._frequencies.get(name) or Frequencies.of_records(0, 0, None)

    @cached_property
    def _counted(self) -> DataFrame:
        """The labelled records, with the count of each of their values."""
        rows = self._labelled
        for place, name in enumerate(self._schema.names):
            value = self._prepared.value_column(name)
            counts = self._value_counts.where(f"place = {place}")
            counts = counts.selectExpr(f"value as {value}", f"count as n{place}")
            rows = rows.join(counts, value, "left").fillna(0, f"n{place}")
        return self._caches.keep(rows)

    def _grouped(self, listed: tuple[Array, Array] | None) -> tuple[Any, Callable[[Any], Group]]:
        """The steps' blocks, or a block for each listed pair; and what turns them into groups."""
        if listed is None:
            plan = self.plan._replace(buckets=0)
            return self._blocks(self._counted, plan), partial(
                Group, prepared=self._prepared, plan=plan
            )
        numbers = np.tile(np.arange(len(listed[0])), 2)
        ends = of_numbers(self._session, {"key": np.concatenate(listed), "k0": numbers})
        rows = self._counted.drop(*_passes(self.plan)).join(ends, "key")
        rows = rows.withColumns(dict.fromkeys(["step", "row", "column", "part"], sql.lit(0)))
        grouped = rows.groupBy(sql.expr(f"k0 div {_GROUP_RECORDS}"))
        return grouped, partial(Group, prepared=self._prepared, plan=Plan((Step(()),)))

    def map(self, function: Callable[[Batch], T], wanted: Array | None = None) -> list[T]:
        grouped, group = self._grouped(None)
        return from_groups(
            self._session, grouped, lambda table: map(function, group(table).batches(wanted))
        )

    def map_sample(self, function: Callable[[Batch], T]) -> list[T]:
        if not self.plan.buckets:
            return []
        group = partial(Group, prepared=self._prepared, plan=self.plan)
        grouped = self._blocks(self._counted, self.plan, first_step=len(self.plan.steps))
        return from_groups(
            self._session, grouped, lambda table: map(function, group(table).batches(None))
        )

    def map_listed(self, function: Callable[[Batch], T], left: Array, right: Array) -> list[T]:
        grouped, group = self._grouped((left, right))
        return from_groups(
            self._session, grouped, lambda table: map(function, group(table).batches(None))
        )

    def pair_table(
        self, function: Callable[[Batch], Any], levels: bool, listed: tuple[Array, Array] | None
    ) -> DataFrame:
        grouped, group = self._grouped(listed)
        schema = self._schema
        ids = [self._labelled.schema[f"id{n}"].dataType for n in range(len(schema.sources))]
        if schema.has_file_names and len(set(ids)) > 1:
            ids = [StringType()]
        fields = []
        for side, id_type in {"left": ids[0], "right": ids[-1]}.items():
            fields += [StructField(f"{side}_file", StringType())] * schema.has_file_names
            fields.append(StructField(f"{side}_id", id_type))
        fields += [StructField(name, DoubleType()) for name in ("score", "probability")]
        fields += [StructField(name, StringType()) for name in self._schema.names if levels]
        arrow = arrow_schema(self._session, fields)

        def run(table):  # type: ignore[no-untyped-def]  # Spark would act on the annotations.
            batches = (batch for batch in group(table).batches(None) if batch.are_candidates)
            return pa.concat_tables(
                [arrow.empty_table(), *(function(b).cast(arrow) for b in batches)]
            )

        return self._caches.held_by(grouped.applyInArrow(run, StructType(fields)))
