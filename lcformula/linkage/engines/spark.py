"""The Spark engine. Spark groups the records; every comparison is the shared kernel's.

The driver receives counts, and the keys and patterns of likely pairs. It receives no records.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as sql
from pyspark.sql.types import LongType, StringType, StructField

from lcformula import limits
from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.files.columns import ITEM_MARK, from_arrow
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.blocking.report import RuleCount
from lcformula.linkage.engines.interface import COPIES_COMPARED, Collected, T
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
    keys_of_ids,
    repeated_id_error,
)
from lcformula.linkage.resolve.people import Copies
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import Source
from lcformula.patterns.spark import column, own_errors


def _by_source(values: Sequence[Any]) -> Any:
    """Each row's own of these values, one for each file."""
    return sql.array(*map(sql.lit, values))[sql.col("source")]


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
        highest = _by_source([hash_limit(share) for share in shares])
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
        # The records of these files are not paired with each other.
        apart = [n for n, is_paired in enumerate(self.schema.pairing.within) if not is_paired]
        blocks = (
            by_step(rows.withColumn("unreached", ~is_reached & (sql.col("rests") > 0)), plan)
            .groupBy("step", "label")
            .agg(
                sql.count("*").alias("size"),
                *(sql.count_if(sql.col("source") == n).alias(f"size{n}") for n in apart),
                sql.count_if("unreached").alias("unreached"),
                sql.min("key").alias("example"),
            )
        )
        pairs = " - ".join(f"size{n} * (size{n} - 1) div 2" for n in ["", *apart])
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

    def clusters(self, keys: Array, labels: Array, probability: Array) -> DataFrame:
        """A cluster is named after its least id, in the first file where it has any."""
        found = of_numbers(self.session, {"key": keys, "label": labels, "probability": probability})
        rows = self.rows.join(found, "key", "left").fillna(1.0, "probability")
        cluster = Window.partitionBy(sql.col("label").isNull(), sql.coalesce("label", "key"))
        ids = [sql.col(f"id{number}") for number in range(len(self.files))]
        names, files = [sql.min(column).over(cluster) for column in ids], []
        if self.schema.has_file_column:
            files = [_by_source(self.schema.file_names).alias("file")]
            names = [
                sql.concat(sql.lit(prefix), name.cast("string"))
                for prefix, name in zip(self.schema.cluster_prefixes, names, strict=True)
            ]
        if len(set(self._id_types)) > 1:
            ids = [column.cast("string") for column in ids]
        named = sql.coalesce(*ids).alias("id"), sql.coalesce(*names).alias("cluster")
        return self._caches.held_by(rows.select(*files, *named, "probability"))

    def collect(self, clusters: DataFrame) -> Collected:
        frame = from_arrow(clusters.toArrow())
        sources = pd.Index(self.schema.file_names).get_indexer(frame.get("file", [""] * len(frame)))
        keys = keys_of_ids(frame["id"], sources)
        return Collected(frame, keys, sources, pd.Index(keys).get_indexer)

    def distribute(self, frame: pd.DataFrame) -> DataFrame:
        return self.session.createDataFrame(pa.Table.from_pandas(frame, preserve_index=False))

    def _as_given(self, source: int, keys: Array, headers: Sequence[str]) -> DataFrame:
        """Some records of a file: their keys, and their ids and these columns as given."""
        given = self._select(source, headers)
        chosen = self._with_keys(keys).selectExpr("key", f"id{source} as c0")
        return chosen.join(given, "c0").select("key", *given.columns)

    def fetch(self, source: int, keys: Array, headers: Sequence[str]) -> pd.DataFrame:
        frame = from_arrow(self._as_given(source, keys, headers).toArrow())
        headers = [self._sources[source].id, *headers]
        return frame.set_index("key").loc[signed(keys)].set_axis(headers, axis=1)

    def spellings(self, source: int, keys: Array) -> Array:
        parts = from_batches(
            self._as_given(source, keys, self.schema.inputs(source, self.schema.compared)),
            lambda batch: pd.Series(hash_rows(batch.columns[2:]), np.asarray(batch["key"])),
        )
        return pd.concat(parts).loc[signed(keys)].to_numpy()

    def sources_of(self, keys: Array) -> Array:
        known, sources = self._with_keys(keys).select("key", "source").toArrow().columns
        places = pd.Index(unsigned(known)).get_indexer(keys)
        return np.append(sources, -1).astype(np.int8)[places]

    def other_records(self, keys: Array) -> tuple[Array, Array]:
        others = self.rows.join(of_numbers(self.session, {"key": keys}), "key", "anti")
        found, sources = others.select("key", "source").toArrow().columns
        return unsigned(found), np.asarray(sources).astype(np.int8)
