"""The Spark engine. The records lie in shards, and all work on them is the shared code's.

The driver receives counts, and a sample of the likely pairs. It receives no records.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import DoubleType, StringType, StructField

from lcformula import limits
from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.files.columns import from_arrow
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.blocking.sizes import RuleCount
from lcformula.linkage.engines import shards, tallies
from lcformula.linkage.engines.interface import CollectedTable, T
from lcformula.linkage.engines.naming import cluster_names, naming_rows
from lcformula.linkage.engines.shards import Letters, of_type, raw_file, to_owners
from lcformula.linkage.engines.spark_pairs import SparkPasses, SparkPlanPairs, to_own_address
from lcformula.linkage.engines.spark_parts import Post, SparkParts, tables_of
from lcformula.linkage.records.coded import Records, hash_rows, keys_of_ids, read_ids
from lcformula.linkage.records.hash_samples import is_within, sample_shares, sampled
from lcformula.linkage.records.placeholders import Common, CommonestQuery
from lcformula.linkage.records.raw import RawFile
from lcformula.linkage.records.text import hash_text
from lcformula.linkage.resolve.parts import Parts, by_owner, itself, joined, take_rows
from lcformula.linkage.resolve.people import CopySets, Members
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import Source
from lcformula.patterns.spark import column

# A smaller shard would take longer to schedule than to use, and a larger one too much memory.
SHARD_RECORDS = (20_000, 250_000)


class SparkEngine:
    most_pairs = most_listed_pairs = limits.CANDIDATE_PAIRS_ON_SPARK

    schema: Schema
    _shards: SparkParts[Records]
    _passes: SparkPasses

    def __init__(self, files: Sequence[DataFrame], sources: Sequence[Source]):
        self.files, self._sources, self.session = files, sources, files[0].sparkSession
        self._id_types = [self._select(n, []).schema[0].dataType for n in range(len(files))]
        self.sizes = [file.count() for file in files]
        # Spark Connect has no context, and so does not tell how many cores there are.
        cores = getattr(getattr(self.session, "sparkContext", None), "defaultParallelism", 1)
        fewest, most = (math.ceil(sum(self.sizes) / size) for size in SHARD_RECORDS[::-1])
        self._owners = max(fewest, min(cores, most), 1)
        self._post = Post(self.session, self._owners)

    def _select(self, source: int, headers: Sequence[str]) -> DataFrame:
        """A file's ids and some columns, under plain names, since mapInArrow fails on dots."""
        wanted = [self._sources[source].id, *headers]
        return self.files[source].select(*(column(h).alias(f"c{i}") for i, h in enumerate(wanted)))

    def _tables(self, source: int, headers: Sequence[str]) -> SparkParts[Any]:
        return tables_of(self._select(source, headers))

    def on_raw_sample(
        self, headers: Sequence[Sequence[str]], function: Callable[[list[RawFile]], T]
    ) -> T:
        sources = self._sources

        def send(number: int, share: float, table: Any) -> Letters:
            hashes = read_ids(table.column(0), sources[number])[1]
            yield (0,), (number, table.filter(is_within(hashes, share)))

        def apply(pieces: list[tuple[int, Any]]) -> T:
            tables = (
                pa.concat_tables(table for number, table in pieces if number == source)
                for source in range(len(sources))
            )
            return function(list(map(raw_file, sources, headers, tables)))

        senders = (
            (self._tables(number, headers[number]), partial(send, number, share))
            for number, share in enumerate(sample_shares(self.sizes))
        )
        return self._post.deliver(*senders).gather(apply)[0]

    def tally(
        self, source: int, headers: Sequence[str], count: Callable[[RawFile], Counter[Any]]
    ) -> Counter[Any]:
        files = self._tables(source, headers).map(partial(raw_file, self._sources[source], headers))
        return sum(files.gather(count), Counter())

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

    def _cleaned(self) -> SparkParts[Records]:
        no_ids = [
            read_ids(pa.array([], to_arrow_type(id_type)), source)[0]
            for id_type, source in zip(self._id_types, self._sources, strict=True)
        ]
        senders = (
            (
                self._tables(number, self.schema.inputs(number, self.schema.columns)),
                partial(shards.cleaned, self.schema, no_ids, number, self._owners),
            )
            for number in range(len(self.files))
        )
        return self._post.deliver(*senders).map(partial(shards.as_shard, self._sources)).kept()

    def adopt(self, schema: Schema) -> None:
        known = len(self.schema.columns) if hasattr(self, "schema") else 0
        self.schema = schema
        if len(schema.columns) > known:
            self._shards = self._cleaned()
        if not known:
            self._refuse_changing_ids()
        self._passes = SparkPasses(self._shards, schema, self._post)

    def commonest(self, questions: Sequence[CommonestQuery]) -> list[Common]:
        sent = self._post.deliver(
            (self._shards, partial(shards.ask_for_commonest, questions, self._owners))
        )
        found, answers = sent.gather(shards.answer_for_commonest), []
        for number in range(len(questions)):
            tops, totals = zip(*(common for asked, common in found if asked == number), strict=True)
            counts = pd.concat(tops)
            answers.append((counts.iloc[tallies.commonest_places(counts.to_numpy())], sum(totals)))
        return answers

    def copies(self, names: Sequence[str]) -> CopySets:
        owners = self._owners

        def send(records: Records) -> Letters:
            columns = (records.columns[name] for name in names)
            contents = tallies.RecordHashes.of(
                records, (hash_text(v.text)[codes] for codes, v in columns)
            )
            return to_owners(contents, contents.hashes, owners)

        found = self._post.deliver((self._shards, send)).gather(
            lambda parts: joined(parts).copies()
        )
        return CopySets(*map(np.hstack, zip(*found, strict=True)))

    def on_sample(
        self, shares: Sequence[float], keys: Array, function: Callable[[Records], T]
    ) -> T:
        sample = self._post.deliver((self._shards, lambda r: [((0,), sampled(r, shares, keys))]))
        return sample.gather(lambda pieces: function(Records.joined(pieces)[0]))[0]

    def on_parts(self, function: Callable[[Records], T]) -> list[T]:
        return self._shards.gather(function)

    def count(self, plan: Plan) -> list[RuleCount]:
        return self._passes.count(plan)

    def compare(self, plan: Plan) -> SparkPlanPairs:
        return SparkPlanPairs(self._passes, plan, self._id_types)

    def clusters(self, members: Parts[Members]) -> DataFrame:
        schema, owners = self.schema, self._owners
        with_ids = self._post.deliver(
            (self._shards, lambda r: to_own_address(owners, Records(r.ids, r.hashes, {}))),
            (members, lambda part: to_owners(part, part.keys, owners)),
        )
        clusters = self._post.deliver((with_ids, partial(_to_clusters, owners)))
        id_type = self._id_types[0] if len(set(self._id_types)) == 1 else StringType()
        fields = [StructField("file", StringType())] * schema.has_file_column + [
            StructField("id", id_type),
            StructField("cluster", StringType() if schema.has_file_column else id_type),
            StructField("probability", DoubleType()),
        ]
        return clusters.map(partial(_cluster_table, schema)).table(fields)

    def collect(self, clusters: DataFrame) -> CollectedTable:
        frame = from_arrow(clusters.toArrow())
        sources = pd.Index(self.schema.file_names).get_indexer(frame.get("file", [""] * len(frame)))
        keys = keys_of_ids(frame["id"], sources)
        return CollectedTable(frame, keys, sources, pd.Index(keys).get_indexer)

    def distribute(self, frame: pd.DataFrame) -> DataFrame:
        return self.session.createDataFrame(pa.Table.from_pandas(frame, preserve_index=False))

    def _as_given(
        self, source: int, keys: Array, headers: Sequence[str], function: Callable[[Any], T]
    ) -> tuple[list[T], Array]:
        """``function`` of the rows with these keys as given, and the order that the keys have."""

        def apply(table: Any) -> tuple[T, Array]:
            found = keys_of_ids(table.column(0), source)
            is_wanted = pd.Index(found).isin(keys)
            return function(table.filter(is_wanted)), found[is_wanted]

        results, found = zip(*self._tables(source, headers).gather(apply), strict=True)
        return list(results), pd.Index(np.concatenate(found)).get_indexer(keys)

    def fetch(self, source: int, keys: Array, headers: Sequence[str]) -> pd.DataFrame:
        tables, order = self._as_given(source, keys, headers, itself)
        frame = from_arrow(pa.concat_tables(tables).take(order))
        return frame.set_axis([self._sources[source].id, *headers], axis=1)

    def spellings(self, source: int, keys: Array) -> Array:
        headers = self.schema.inputs(source, self.schema.compared)
        hashes, order = self._as_given(source, keys, headers, lambda t: hash_rows(t.columns[1:]))
        return np.concatenate(hashes)[order]


def _to_clusters(owners: int, pieces: Sequence[Any]) -> Letters:
    """Send each record to the owner of its cluster. One that is alone is a cluster of its own."""
    (records,) = of_type(Records, pieces)
    members = Members(records.keys, records.keys.copy(), np.ones(len(records)))
    for part in of_type(Members, pieces):
        rows = records.rows_of(part.keys)
        members.clusters[rows], members.probability[rows] = part.clusters, part.probability
    for owner, rows in by_owner(members.clusters, owners):
        yield (owner,), (records.take(rows), take_rows(members, rows))


def _cluster_table(schema: Schema, pieces: Sequence[tuple[Records, Members]]) -> dict[str, Any]:
    parts, members = zip(*pieces, strict=True)
    records = Records.joined(parts)[0]
    rows, namers = naming_rows(records, every := joined(members))
    files, names = {}, records.all_ids
    if schema.has_file_column:
        files = {"file": pa.array(schema.file_names).take(records.sources[rows])}
        names = cluster_names(records, schema)
    ids = records.all_ids.take(rows)
    return files | {"id": ids, "cluster": names.take(namers), "probability": every.probability}
