"""The Spark engine. Spark groups the records; every comparison is the shared kernel's.

The driver receives counts, and the ids and scores of links. It receives no records.
"""

import math
import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial, reduce
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import DoubleType, LongType, StringType, StructField, StructType

from lcformula import limits
from lcformula._typing import Array
from lcformula.files.reading import from_arrow
from lcformula.linkage.blocking.chunks import Tally
from lcformula.linkage.blocking.keys import Rule
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.blocking.report import ANONYMOUS_BLOCK, RuleCount
from lcformula.linkage.engines.interface import T, hash_limit
from lcformula.linkage.engines.partitions import WHOLE, Group, Prepared
from lcformula.linkage.model.scoring import Frequencies, Scored, Scorer, own_frequencies, pair_table
from lcformula.linkage.records.placeholders import COMMONEST, with_placeholders
from lcformula.linkage.records.table import DateOrder, Raw, Records, date_styles, repeated_id_error
from lcformula.linkage.schema.schema import Column, Schema
from lcformula.patterns.spark import column, own_errors

# A block with more records is cut into parts, and each two parts make a task.
TILE_RECORDS = 3000
_GROUP_RECORDS = 200_000


def _from_batches(data: DataFrame, function: Callable[[Any], T]) -> list[T]:
    """``function`` of each Arrow batch, brought to the driver."""

    def run(batches: Iterator[Any]) -> Iterator[Any]:
        for batch in batches:
            yield pa.record_batch({"result": [pickle.dumps(function(batch))]})

    return _results(data.mapInArrow(run, "result binary"))


def _from_groups(grouped: Any, function: Callable[[Any], Iterable[T]]) -> list[T]:
    """All that ``function`` yields for each group's Arrow table, brought to the driver."""

    def run(table):  # type: ignore[no-untyped-def]  # Spark would act on the annotations.
        return pa.table({"result": pa.array(map(pickle.dumps, function(table)), pa.binary())})

    return _results(grouped.applyInArrow(run, "result binary"))


def _results(data: DataFrame) -> list[Any]:
    with own_errors():
        return [pickle.loads(row.result) for row in data.collect()]


def _mapped(
    data: DataFrame, function: Callable[[Any], Any], fields: Sequence[StructField]
) -> DataFrame:
    return data.mapInArrow(lambda batches: map(function, batches), StructType(list(fields)))


def _date_evidence(name: str, batch: Any) -> Any:
    return Raw.read(batch.column(0), name).date_evidence()


class SparkEngine:
    most_pairs = limits.CANDIDATE_PAIRS_ON_SPARK
    form: Prepared
    prepared: DataFrame

    def __init__(self, sources: Sequence[DataFrame], schema: Schema, date_order: DateOrder):
        self.sources, self.schema, self._date_order = sources, schema, date_order
        self.session = sources[0].sparkSession
        self.id_types = [
            source.select(column(name)).schema[0].dataType
            for source, name in zip(sources, [s.id for s in schema.sources], strict=True)
        ]
        self._columns = dict(schema.columns)
        self._styles: dict[str, Sequence[Any]] = {}
        self._prepare()
        self.schema = with_placeholders(schema, self._commonest)
        self.form = Prepared(self.schema, self.form.columns)
        counts = _from_batches(self.prepared, self.form.blank_sets)
        total = (
            pd.concat(counts).groupby(["file", "bits"]).sum() if counts else pd.Series(dtype=int)
        )
        self._blank_sets = [total.get(file, pd.Series(dtype=int)) for file in range(len(sources))]
        self.sizes = [int(own.sum()) for own in self._blank_sets]
        ids = [f"id{file}" for file in range(len(sources))]
        for row in self.prepared.groupBy("file", *ids).count().where("count > 1").take(1):
            raise repeated_id_error(schema.sources[row.file], row[1 + row.file])

    def _date_styles(self, own: Column) -> Sequence[Any]:
        if own.kind != "date":
            return [None] * len(self.sources)
        evidence: list[Counter[str]] = [
            sum(
                _from_batches(source.select(column(name)), partial(_date_evidence, name)), Counter()
            )
            for source, name in zip(self.sources, own.headers, strict=True)
        ]
        return date_styles(own, self.schema.sources, evidence, self._date_order)

    def _prepare(self) -> None:
        self._styles |= {
            n: self._date_styles(own) for n, own in self._columns.items() if n not in self._styles
        }
        self.form, columns, files = (
            Prepared(self.schema, tuple(self._columns)),
            list(self._columns.values()),
            [],
        )
        for file, source in enumerate(self.sources):
            names = [self.schema.sources[file].id, *(own.headers[file] for own in columns)]
            fields = [
                StructField(f"id{file}", self.id_types[file]),
                StructField("hash", LongType()),
            ]
            fields += [StructField(f"v{place}", StringType()) for place in range(len(columns))]
            styles = [self._styles[name][file] for name in self._columns]
            prepare = partial(self.form.prepare, file=file, sources=columns, styles=styles)
            raw = source.select(
                *(column(name).alias(f"c{place}") for place, name in enumerate(names))
            )
            files.append(_mapped(raw, prepare, fields).withColumn("file", sql.lit(file)))
        self.prepared = reduce(
            lambda a, b: a.unionByName(b, allowMissingColumns=True), files
        ).persist()

    def blank_sets(self) -> list[pd.Series]:
        return self._blank_sets

    @cached_property
    def value_counts(self) -> DataFrame:
        values = sql.array(*(f"v{place}" for place in range(len(self.schema.comparisons))))
        stacked = self.prepared.select(sql.posexplode(values).alias("place", "value"))
        return stacked.where("value != ''").groupBy("place", "value").count().persist()

    def _commonest(self, name: str) -> pd.Series:
        place = [own.name for own in self.schema.comparisons].index(name)
        own = self.value_counts.where(f"place = {place}").sort(sql.desc("count")).limit(COMMONEST)
        with own_errors():
            return pd.Series(dict(own.select("value", "count").collect()), dtype=int)

    @cached_property
    def _frequencies(self) -> dict[str, Frequencies]:
        count = sql.col("count")
        totals = sql.sum(count), sql.sum(count * count), sql.min(sql.when(count > 1, count))
        real = self.value_counts
        for place, own in enumerate(self.schema.comparisons):
            placeholders = list(self.schema.columns[own.name].placeholders)
            real = real.where((sql.col("place") != place) | ~sql.col("value").isin(placeholders))
        rows = real.groupBy("place").agg(*totals).collect()
        return {self.schema.comparisons[place].name: own_frequencies(*own) for place, *own in rows}

    def frequencies(self, name: str) -> Frequencies:
        return self._frequencies.get(name) or own_frequencies(0, 0, None)

    def on_sample(self, shares: Sequence[float], function: Callable[[Records], T]) -> T:
        highest = sql.when(sql.col("file") == 0, hash_limit(shares[0])).otherwise(
            hash_limit(shares[-1])
        )
        sample, schema = (
            self.prepared.where(sql.shiftrightunsigned("hash", 1) <= highest),
            self.form,
        )
        together = sample.withColumn("all", sql.lit(0)).groupBy("all")
        return _from_groups(
            together, lambda table: [function(schema.records(table.sort_by("file")))]
        )[0]

    def keyed(
        self, plan: Plan, records: Callable[[DataFrame], DataFrame] = lambda data: data
    ) -> DataFrame:
        """A row for each record and each step of the plan, with its key there: null if blank."""
        rules = (*plan.rules, *plan.training_only)
        lacking = {
            str(key.column): key.column
            for rule in rules
            for key in rule
            if str(key.column) not in self._columns
        }
        if lacking:
            self._columns |= {name: self.schema.find(given)[1] for name, given in lacking.items()}
            self._prepare()
        data, names = (
            records(self.prepared),
            [f"k{step}" for step in range(len(rules) + bool(plan.buckets))],
        )
        fields = [*data.schema.fields, *(StructField(name, StringType()) for name in names)]
        keys = _mapped(data, partial(self.form.with_keys, plan=plan), fields)
        keys = keys.withColumn("reached", sql.coalesce(*names).isNotNull())
        return keys.select("*", sql.posexplode(sql.array(*names)).alias("step", "key")).drop(*names)

    def count(self, rules: Sequence[Rule]) -> tuple[list[RuleCount], int]:
        blocks = (
            self.keyed(Plan(tuple(rules)))
            .groupBy("step", "key")
            .agg(
                sql.count("*").alias("size"),
                sql.sum("file").alias("rights"),
                sql.count_if(~sql.col("reached")).alias("unreached"),
            )
        )
        pairs = (
            "(size - rights) * rights" if self.schema.pairing.between else "size * (size - 1) div 2"
        )
        blocks = blocks.withColumn("pairs", sql.expr(f"if(key is null, 0, {pairs})"))
        largest = sql.expr(
            f"max(struct(pairs, size, if(size >= {ANONYMOUS_BLOCK}, key, '') as key))"
        )
        with own_errors():
            rows = (
                blocks.groupBy("step")
                .agg(sql.sum("pairs"), largest, sql.sum("unreached"))
                .sort("step")
                .collect()
            )
        counts = [
            RuleCount(total, most.key, most.size, most.pairs) if total else RuleCount(0)
            for _, total, most, _ in rows
        ]
        return counts, rows[0][3]

    def compare(self, plan: Plan) -> "SparkComparisons":
        return SparkComparisons(self, plan)

    def _frame(self, frame: pd.DataFrame, types: dict[str, Any]) -> DataFrame:
        schema = StructType(
            [StructField(name, types.get(name, DoubleType())) for name in frame.columns]
        )
        return self.session.createDataFrame(
            pa.Table.from_pandas(frame, preserve_index=False), schema
        )

    def table(self, frame: pd.DataFrame) -> DataFrame:
        return self._frame(frame, {"left_id": self.id_types[0], "right_id": self.id_types[-1]})

    def clusters(self, labels: list[pd.DataFrame]) -> DataFrame:
        parts, is_link = [], self.schema.pairing.between
        for file, (kind, linked) in enumerate(zip(self.id_types, labels, strict=True)):
            ids = self.prepared.where(f"file = {file}").select(sql.col(f"id{file}").alias("id"))
            joined = ids.join(
                self._frame(linked, {"id": kind, "cluster": StringType() if is_link else kind}),
                "id",
                "left",
            )
            alone = (
                sql.concat(sql.lit("LR"[file]), sql.col("id").cast("string"))
                if is_link
                else sql.col("id")
            )
            side = [sql.lit(("left", "right")[file]).alias("file")] if is_link else []
            own_id = sql.col("id") if len(set(self.id_types)) == 1 else sql.col("id").cast("string")
            parts.append(
                joined.select(*side, own_id, sql.coalesce("cluster", alone).alias("cluster"))
            )
        return parts[0].union(parts[1]) if is_link else parts[0]

    def fetch(self, file: int, ids: pd.Series) -> pd.DataFrame:
        names = [
            self.schema.sources[file].id,
            *(self.schema.columns[n].headers[file] for n in self.schema.names),
        ]
        chosen = self.sources[file].where(column(names[0]).isin(ids.tolist()))
        frame = from_arrow(
            chosen.select(*(column(n).alias(f"c{i}") for i, n in enumerate(names))).toArrow()
        )
        return frame.set_index("c0").loc[ids.tolist()]


class SparkComparisons:
    """Pairs are never stored: each pass over them compares them again."""

    def __init__(self, engine: SparkEngine, plan: Plan):
        self._engine, self._plan = engine, plan
        grouped, group = self._groups(plan), partial(Group, form=engine.form, plan=plan)
        tallies = [Tally(), Tally(), Tally()]
        for step, counts in _from_groups(grouped, lambda table: [group(table).tally()]):
            tallies[plan.use(step)].add(counts.index.to_numpy(), counts.to_numpy())
        self.candidates, self.training_only, self.sample = (tally.total() for tally in tallies)

    def _groups(
        self, plan: Plan, records: Callable[[DataFrame], DataFrame] = lambda data: data
    ) -> Any:
        """Small blocks share a group. A record of a large block goes to each tile of its part."""
        engine = self._engine
        sizes = engine.keyed(plan).where("key is not null").groupBy("step", "key").count()
        large = sizes.where(f"count > {TILE_RECORDS}").selectExpr(
            "step", "key", f"int(ceil(count / {TILE_RECORDS})) as parts"
        )
        rows = (
            engine.keyed(plan, records)
            .where("key is not null")
            .join(sql.broadcast(large), ["step", "key"], "left")
        )
        rows = rows.withColumn("part", sql.expr(f"coalesce(int(pmod(hash, parts)), {WHOLE})"))
        rows = rows.withColumn(
            "other",
            sql.explode(sql.expr(f"if(parts is null, array({WHOLE}), sequence(0, parts - 1))")),
        )
        first = "file = 0" if engine.schema.pairing.between else "part <= other"
        groups = max(math.ceil(sum(engine.sizes) / _GROUP_RECORDS), 2)
        tiles = {
            "group": sql.expr(f"if(parts is null, pmod(xxhash64(key), {groups}), xxhash64(key))"),
            "row": sql.expr(f"if({first}, part, other)"),
            "column": sql.expr(f"if({first}, other, part)"),
        }
        return rows.withColumns(tiles).drop("key").groupBy("step", *tiles)

    def _with_counts(self, records: DataFrame) -> DataFrame:
        for place in range(len(self._engine.schema.comparisons)):
            own = self._engine.value_counts.where(f"place = {place}").selectExpr(
                f"value as v{place}", f"count as n{place}"
            )
            records = records.join(own, f"v{place}", "left").fillna(0, f"n{place}")
        return records

    def _scored(
        self, scorer: Scorer, wanted: Array
    ) -> tuple[Any, Callable[[Any], Iterator[Scored]]]:
        plan = Plan(self._plan.rules)
        grouped, schema = self._groups(plan, self._with_counts), self._engine.form
        return grouped, lambda table: Group(table, schema, plan).scored(scorer, wanted)

    def map_scored(self, scorer: Scorer, wanted: Array, function: Callable[[Scored], T]) -> list[T]:
        grouped, scored = self._scored(scorer, wanted)
        return _from_groups(grouped, lambda table: map(function, scored(table)))

    def pairs(self, scorer: Scorer, least_probability: float) -> DataFrame:
        grouped, scored = self._scored(scorer, scorer.worth(least_probability))
        kinds = [self._engine.id_types[0], self._engine.id_types[-1], DoubleType(), DoubleType()]
        fields = list(map(StructField, ("left_id", "right_id", "score", "probability"), kinds))
        schema = StructType(
            fields + [StructField(field.name, StringType()) for field in scorer.schema.fields]
        )
        arrow = to_arrow_schema(schema)

        def run(table):  # type: ignore[no-untyped-def]  # Spark would act on the annotations.
            tables = [
                pair_table(scorer, least_probability, own).cast(arrow) for own in scored(table)
            ]
            return pa.concat_tables([arrow.empty_table(), *tables])

        return grouped.applyInArrow(run, schema)

    def count_among_candidates(self, scorer: Scorer, pairs: pd.DataFrame) -> int:
        ends = [sql.col(name).cast("string") for name in pairs.columns]
        ends = ends if scorer.schema.pairing.between else [sql.least(*ends), sql.greatest(*ends)]
        candidates = self.pairs(scorer, 0).select(*ends).toDF(*pairs.columns)
        wanted = self._engine._frame(pairs, dict.fromkeys(pairs.columns, StringType()))
        return int(candidates.join(wanted, list(pairs.columns)).count())
