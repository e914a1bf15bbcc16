"""The Spark engine. Spark groups the records; every comparison is the shared kernel's.

The driver receives counts, and the keys and patterns of likely pairs. It receives no records.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as sql
from pyspark.sql.types import LongType, StringType, StructField

from lcformula import limits
from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.files.columns import from_arrow
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.blocking.report import RuleCount
from lcformula.linkage.engines.interface import COPIES_COMPARED, T
from lcformula.linkage.engines.partitions import Prepared, signed, unsigned
from lcformula.linkage.engines.spark_calls import (
    Caches,
    from_batches,
    from_groups,
    mapped,
    of_numbers,
)
from lcformula.linkage.engines.spark_pairs import SparkCompared, by_step, labelled
from lcformula.linkage.records.placeholders import COMMONEST
from lcformula.linkage.records.sampling import hash_limit
from lcformula.linkage.records.table import (
    DateOrder,
    Raw,
    Records,
    date_styles,
    hash_rows,
    repeated_id_error,
)
from lcformula.linkage.resolve.people import Copies
from lcformula.linkage.schema.schema import Column, Schema
from lcformula.patterns.spark import column, own_errors


class SparkEngine:
    most_pairs = limits.CANDIDATE_PAIRS_ON_SPARK

    def __init__(self, files: Sequence[DataFrame], schema: Schema, date_order: DateOrder):
        self.files, self.schema, self._date_order = files, schema, date_order
        self.session = files[0].sparkSession
        self._id_types = [
            file.select(column(source.id)).schema[0].dataType
            for file, source in zip(files, schema.sources, strict=True)
        ]
        self._styles: dict[str, Sequence[Any]] = {}
        self._caches = Caches()
        self.rows = self._caches.keep(self._cleaned())
        with own_errors():
            sizes: dict[int, int] = dict(self.rows.groupBy("source").count().collect())
        self.sizes = [sizes.get(source, 0) for source in range(len(files))]
        ids = [f"id{source}" for source in range(len(files))]
        for row in self.rows.groupBy("source", *ids).count().where("count > 1").take(1):
            raise repeated_id_error(schema.sources[row.source], row[1 + row.source])
        self._refuse_changing_ids()

    def _refuse_changing_ids(self) -> None:
        """Ids that change at each reading would join the results to the wrong records."""
        for number, (file, source) in enumerate(zip(self.files, self.schema.sources, strict=True)):
            headers = [source.id, *(read.headers[number] for read in self.schema.columns.values())]
            # After a shuffle, the order of rows and so their ids depend on which columns are read.
            few, every = (
                sql.bit_xor(sql.xxhash64(*map(column, names))) for names in (headers[:2], headers)
            )
            if file.select(few).collect()[0][0] != file.select(few, every).collect()[0][0]:
                raise DataError(
                    f"The ids in {source.id!r} of {source.title} change each time that Spark reads "
                    "them. Write the table with its ids to a file, and read that."
                )

    @property
    def _prepared(self) -> Prepared:
        return Prepared(self.schema)

    def _date_styles(self, dated: Column) -> Sequence[Any]:
        if dated.kind != "date":
            return [None] * len(self.files)

        def tally(number: int, count: Callable[[Raw], Counter[Any]]) -> Counter[Any]:
            header = dated.headers[number]
            parts = from_batches(
                self.files[number].select(column(header)),
                lambda batch: count(Raw.read(batch.column(0), header)),
            )
            return sum(parts, Counter())

        return date_styles(dated, self.schema.sources, tally, self._date_order)

    def _cleaned(self) -> DataFrame:
        columns, parts = self.schema.columns, []
        self._styles |= {n: self._date_styles(columns[n]) for n in columns if n not in self._styles}
        for number, (file, source) in enumerate(zip(self.files, self.schema.sources, strict=True)):
            headers = [source.id, *(read.headers[number] for read in columns.values())]
            raw = file.select(*(column(name).alias(f"c{i}") for i, name in enumerate(headers)))
            fields = [StructField(f"id{number}", self._id_types[number])]
            fields += [StructField(name, LongType()) for name in ("hash", "key")]
            fields += [StructField(f"v{place}", StringType()) for place in range(len(columns))]
            styles = [self._styles[name][number] for name in columns]
            clean = partial(self._prepared.clean, source=number, styles=styles)
            parts.append(mapped(raw, clean, fields).withColumn("source", sql.lit(number)))
        return reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), parts)

    def adopt(self, schema: Schema) -> None:
        has_grown, self.schema = len(schema.columns) > len(self.schema.columns), schema
        if has_grown:
            self.rows = self._caches.keep(self._cleaned())

    def commonest(self, name: str, among: tuple[str, str] | None) -> tuple[pd.Series, int]:
        rows, value = self.rows, sql.col(self._prepared.value_column(name))
        if among is not None:
            rows = rows.where(sql.col(self._prepared.value_column(among[0])) == among[1])
        rows = rows.where(value != "")
        top = rows.groupBy(value).count().sort(sql.desc("count")).limit(COMMONEST).collect()
        return pd.Series(dict(top), dtype=int), rows.count()

    def copies(self, names: Sequence[str]) -> Copies:
        # With the sign bit flipped, Spark orders the keys as unsigned numbers.
        window = Window.partitionBy("source", *map(self._prepared.value_column, names))
        window = window.orderBy(sql.col("key").bitwiseXOR(-(2**63)))
        leaders = (
            sql.nth_value("key", rank).over(window).alias(f"leader{rank}") for rank in (1, 2)
        )
        ranked = self.rows.select("key", *leaders, sql.row_number().over(window).alias("rank"))
        keys, *found = map(
            unsigned, ranked.where(f"rank > {COPIES_COMPARED}").drop("rank").toArrow().columns
        )
        return Copies(keys, np.array(found))

    def _with_keys(self, keys: Array) -> DataFrame:
        return self.rows.join(of_numbers(self.session, {"key": keys}), "key", "semi")

    def on_sample(
        self, shares: Sequence[float], keys: Array, function: Callable[[Records], T]
    ) -> T:
        highest = sql.when(sql.col("source") == 0, hash_limit(shares[0])).otherwise(
            hash_limit(shares[-1])
        )
        is_sampled, prepared = sql.shiftrightunsigned("hash", 1) <= highest, self._prepared
        rows = self.rows.where(is_sampled).unionByName(self._with_keys(keys).where(~is_sampled))
        together = rows.withColumn("all", sql.lit(0)).groupBy("all")
        return from_groups(
            self.session,
            together,
            lambda table: [function(prepared.records(table.sort_by("source")))],
        )[0]

    def count(self, plan: Plan) -> tuple[list[RuleCount], int]:
        plan = plan._replace(buckets=0)
        rows = labelled(self.rows, self._prepared, plan)
        is_reached = sql.coalesce(*(f"k{i}" for i in range(len(plan.steps)))).isNotNull()
        blocks = (
            by_step(rows.withColumn("unreached", ~is_reached & (sql.col("rests") > 0)), plan)
            .groupBy("step", "label")
            .agg(
                sql.count("*").alias("size"),
                sql.sum("source").alias("rights"),
                sql.count_if("unreached").alias("unreached"),
                sql.min("key").alias("example"),
            )
        )
        pairs = (
            "(size - rights) * rights" if self.schema.pairing.between else "size * (size - 1) div 2"
        )
        blocks = blocks.withColumn("pairs", sql.expr(f"if(label is null, 0, {pairs})"))
        totals = (
            sql.sum("pairs"),
            sql.expr("max(struct(pairs, size, example))"),
            sql.sum("unreached"),
        )
        found = blocks.groupBy("step").agg(*totals).sort("step").collect()
        counts = [
            RuleCount(total, self._key_text(plan, step, most), most.size, most.pairs)
            if total
            else RuleCount(0)
            for step, total, most, _ in found
        ]
        return counts, found[0][3]

    def _key_text(self, plan: Plan, number: int, block: Any) -> str:
        """The key of a block, if it could be a placeholder."""
        step, prepared = plan.steps[number], self._prepared
        columns = (self.schema.columns[str(key.column)] for key in step.rule)
        if len(step.rule) != 1 or not next(columns).placeholders:
            return ""
        example = self.rows.where(sql.col("key") == block.example)
        texts = from_batches(
            example,
            lambda batch: prepared.key_texts(prepared.records(batch), step.rule).to_pylist(),
        )
        return next(text for part in texts for text in part)

    def compare(self, plan: Plan) -> SparkCompared:
        return SparkCompared(self.rows, self._prepared, plan, self._caches)

    def clusters(self, keys: Array, labels: Array) -> DataFrame:
        """A cluster is named after its least id, of the left file if it has any there."""
        rows = self.rows.join(
            of_numbers(self.session, {"key": keys, "label": labels}), "key", "left"
        )
        cluster = Window.partitionBy(sql.col("label").isNull(), sql.coalesce("label", "key"))
        if not self.schema.pairing.between:
            name = sql.min("id0").over(cluster).alias("cluster")
            return self._caches.held_by(rows.select(sql.col("id0").alias("id"), name))
        names = (
            sql.concat(sql.lit(side), sql.min(f"id{i}").over(cluster).cast("string"))
            for i, side in enumerate("LR")
        )
        ids = [sql.col("id0"), sql.col("id1")]
        if len(set(self._id_types)) > 1:
            ids = [side.cast("string") for side in ids]
        clusters = rows.select(
            sql.expr("if(source = 0, 'left', 'right')").alias("file"),
            sql.coalesce(*ids).alias("id"),
            sql.coalesce(*names).alias("cluster"),
        )
        return self._caches.held_by(clusters)

    def _as_given(self, source: int, keys: Array) -> DataFrame:
        """Some records of a file: their keys, and their ids and compared columns as given."""
        headers = [self.schema.sources[source].id]
        headers += [self.schema.columns[name].headers[source] for name in self.schema.names]
        given = self.files[source].select(
            *(column(h).alias(f"c{i}") for i, h in enumerate(headers))
        )
        chosen = self._with_keys(keys).selectExpr("key", f"id{source} as c0")
        return chosen.join(given, "c0").select("key", *given.columns)

    def fetch(self, source: int, keys: Array) -> pd.DataFrame:
        frame = from_arrow(self._as_given(source, keys).toArrow())
        return frame.set_index("key").loc[signed(keys)]

    def spellings(self, source: int, keys: Array) -> Array:
        parts = from_batches(
            self._as_given(source, keys),
            lambda batch: pd.Series(hash_rows(batch.columns[2:]), np.asarray(batch["key"])),
        )
        return pd.concat(parts).loc[signed(keys)].to_numpy()

    def count_unknown(self, keys: Array) -> int:
        return len(keys) - int(self._with_keys(keys).count())
