"""The Spark engine. Spark groups the records; every comparison is the shared kernel's.

The driver receives counts, and the keys and patterns of likely pairs. It receives no records.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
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
from lcformula.files.columns import ITEM_MARK, from_arrow
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.blocking.report import RuleCount
from lcformula.linkage.engines.interface import COPIES_COMPARED, T
from lcformula.linkage.engines.partitions import (
    Prepared,
    raw_file,
    sampled_files,
    sampled_rows,
    signed,
    unsigned,
)
from lcformula.linkage.engines.spark_calls import (
    Caches,
    as_pickles,
    from_batches,
    from_groups,
    mapped,
    of_numbers,
)
from lcformula.linkage.engines.spark_pairs import SparkCompared, by_step, labelled
from lcformula.linkage.records.placeholders import COMMONEST
from lcformula.linkage.records.raw import RawFile
from lcformula.linkage.records.sampling import hash_limit, sample_shares
from lcformula.linkage.records.table import (
    Records,
    hash_rows,
    repeated_id_error,
)
from lcformula.linkage.resolve.people import Copies
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import Source
from lcformula.patterns.spark import column, own_errors


class SparkEngine:
    most_pairs = limits.CANDIDATE_PAIRS_ON_SPARK

    schema: Schema
    rows: DataFrame

    def __init__(self, files: Sequence[DataFrame], sources: Sequence[Source]):
        self.files, self._sources, self.session = files, sources, files[0].sparkSession
        self._id_types = [self._select(n, []).schema[0].dataType for n in range(len(files))]
        self._caches, self.sizes = Caches(), [file.count() for file in files]

    def _select(self, source: int, headers: Sequence[str]) -> DataFrame:
        """A file's ids and some columns, under plain names, since mapInArrow fails on dots."""
        wanted = [self._sources[source].id, *headers]
        return self.files[source].select(*(column(h).alias(f"c{i}") for i, h in enumerate(wanted)))

    def on_raw_sample(
        self, headers: Sequence[Sequence[str]], function: Callable[[list[RawFile]], T]
    ) -> T:
        parts = (
            as_pickles(
                self._select(n, headers[n]), partial(sampled_rows, n, self._sources[n], share)
            )
            for n, share in enumerate(sample_shares(self.sizes))
        )
        together = (
            reduce(lambda a, b: a.union(b), parts).withColumn("all", sql.lit(0)).groupBy("all")
        )
        files = partial(sampled_files, self._sources, headers)
        return from_groups(self.session, together, lambda table: [function(files(table))])[0]

    def tally(
        self, source: int, headers: Sequence[str], count: Callable[[RawFile], Counter[Any]]
    ) -> Counter[Any]:
        file = partial(raw_file, self._sources[source], headers)
        return sum(from_batches(self._select(source, headers), lambda b: count(file(b))), Counter())

    def _refuse_repeated_ids(self) -> None:
        ids = [f"id{source}" for source in range(len(self.files))]
        with own_errors():
            repeated = self.rows.groupBy("source", *ids).count().where("count > 1").take(1)
        for row in repeated:
            raise repeated_id_error(self._sources[row.source], row[1 + row.source])

    def _refuse_changing_ids(self) -> None:
        """Ids that change at each reading would join the results to the wrong records."""
        for number, (file, source) in enumerate(zip(self.files, self.schema.sources, strict=True)):
            headers = [source.id, *self.schema.inputs(number, self.schema.columns)]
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

    def _cleaned(self) -> DataFrame:
        columns, parts = self.schema.columns, []
        for number, id_type in enumerate(self._id_types):
            fields = [StructField(f"id{number}", id_type)]
            fields += [StructField(name, LongType()) for name in ("hash", "key")]
            fields += [StructField(f"v{place}", StringType()) for place in range(len(columns))]
            raw = self._select(number, self.schema.inputs(number, columns))
            cleaned = mapped(raw, partial(self._prepared.clean, source=number), fields)
            parts.append(cleaned.withColumn("source", sql.lit(number)))
        return reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), parts)

    def adopt(self, schema: Schema) -> None:
        known = len(self.schema.columns) if hasattr(self, "schema") else 0
        self.schema = schema
        if len(schema.columns) > known:
            self.rows = self._caches.keep(self._cleaned())
        if not known:
            self._refuse_repeated_ids()
            self._refuse_changing_ids()

    def commonest(
        self, names: Sequence[str], among: Mapping[str, Sequence[str]]
    ) -> tuple[pd.Series, int]:
        rows, value_of = self.rows, lambda name: sql.col(self._prepared.value_column(name))
        for name, listed in among.items():
            rows = rows.where(value_of(name).isin(list(listed)))
        for name in names:
            rows = rows.where(value_of(name) != "")
        values = rows.select(sql.concat_ws(ITEM_MARK, *map(value_of, names)).alias("value"))
        # The row of the total has no value, and the greatest count.
        top: dict[str | None, int] = dict(
            values.rollup("value").count().sort(sql.desc("count")).take(COMMONEST + 1)
        )
        total = top.pop(None, 0)
        return pd.Series(top, dtype=int), total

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
        given = self._select(source, self.schema.inputs(source, self.schema.compared))
        chosen = self._with_keys(keys).selectExpr("key", f"id{source} as c0")
        return chosen.join(given, "c0").select("key", *given.columns)

    def fetch(self, source: int, keys: Array) -> pd.DataFrame:
        frame = from_arrow(self._as_given(source, keys).toArrow())
        headers = [self._sources[source].id, *self.schema.inputs(source, self.schema.compared)]
        return frame.set_index("key").loc[signed(keys)].set_axis(headers, axis=1)

    def spellings(self, source: int, keys: Array) -> Array:
        parts = from_batches(
            self._as_given(source, keys),
            lambda batch: pd.Series(hash_rows(batch.columns[2:]), np.asarray(batch["key"])),
        )
        return pd.concat(parts).loc[signed(keys)].to_numpy()

    def count_unknown(self, keys: Array) -> int:
        return len(keys) - int(self._with_keys(keys).count())
