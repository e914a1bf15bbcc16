"""The Spark engine. Its records lie in shards, where the embedded engine's code works on them.

The driver receives counts and a sample of the likely pairs, and only the records that it fetches.
Functions that run on the executors are pickled, and so must never refer to the engine itself.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import DoubleType, StringType, StructField

from lcformula import limits
from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.files.columns import from_arrow
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.blocking.sizes import RuleCount
from lcformula.linkage.engines.interface import CollectedTable, T
from lcformula.linkage.engines.naming import cluster_names, naming_rows
from lcformula.linkage.engines.shard_counts import emit_combinations, reduce_combinations
from lcformula.linkage.engines.shards import as_shard, emit_cleaned_records, emit_shard, raw_file
from lcformula.linkage.engines.shuffling import SINGLE_KEY, ShuffleItem, emit_by_hash, of_type
from lcformula.linkage.engines.spark_cache import SparkCache
from lcformula.linkage.engines.spark_pairs import SparkPlanPairs
from lcformula.linkage.engines.spark_parts import SparkParts, arrow_tables
from lcformula.linkage.engines.spark_shuffle import Shuffler
from lcformula.linkage.engines.tallies import RecordHashes, merge_commonest
from lcformula.linkage.records.coded import Records
from lcformula.linkage.records.hash_samples import is_hash_sampled, sample_shares, take_sample
from lcformula.linkage.records.ids import hash_rows, keys_of_ids, read_ids
from lcformula.linkage.records.placeholders import CommonestAnswer, CommonestQuery
from lcformula.linkage.records.raw import RawFile
from lcformula.linkage.records.text import hash_text
from lcformula.linkage.resolve.parts import (
    Parts,
    concatenate_rows,
    itself,
    split_by_partition,
    take_rows,
)
from lcformula.linkage.resolve.people import CopySets, Members
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import Source
from lcformula.patterns.distinct import find_hashes
from lcformula.patterns.spark import literal_column

# The bounds on a shard's records. A smaller shard would take longer to schedule than to use, and a
# larger one too much memory.
SHARD_RECORDS = (20_000, 250_000)


class SparkEngine:
    """The engine for Spark DataFrames. :class:`Engine` describes its methods."""

    candidate_limit = table_row_limit = limits.CANDIDATE_PAIRS_ON_SPARK

    schema: Schema
    _shards: SparkParts[Records]
    _cache: SparkCache

    def __init__(self, files: Sequence[DataFrame], sources: Sequence[Source]):
        self._files, self._sources, self._session = files, sources, files[0].sparkSession
        self._id_types = [
            self._select(source, []).schema[0].dataType for source in range(len(files))
        ]
        self.sizes = [file.count() for file in files]
        self._shuffler = Shuffler(self._session, _shard_count(self._session, sum(self.sizes)))

    def _select(self, source: int, headers: Sequence[str]) -> DataFrame:
        """Select a file's ids and these columns, renamed because mapInArrow fails on dots."""
        names = [self._sources[source].id, *headers]
        columns = [literal_column(name).alias(f"c{i}") for i, name in enumerate(names)]
        return self._files[source].select(*columns)

    def _raw_tables(self, source: int, headers: Sequence[str]) -> SparkParts[Any]:
        """Return a file as Arrow tables of its ids and then these columns."""
        return arrow_tables(self._select(source, headers))

    def apply_to_raw_sample(
        self, headers: Sequence[Sequence[str]], function: Callable[[list[RawFile]], T]
    ) -> T:
        sources = self._sources

        def emit_sample(source: int, share: float, table: Any) -> Iterator[ShuffleItem]:
            _, hashes = read_ids(table.column(0), sources[source])
            yield SINGLE_KEY, (source, table.filter(is_hash_sampled(hashes, share)))

        def apply(values: list[tuple[int, Any]]) -> T:
            files = []
            for source in range(len(sources)):
                tables = [table for number, table in values if number == source]
                files.append(raw_file(sources[source], headers[source], pa.concat_tables(tables)))
            return function(files)

        inputs = [
            (self._raw_tables(source, headers[source]), partial(emit_sample, source, share))
            for source, share in enumerate(sample_shares(self.sizes))
        ]
        return self._shuffler.group_by_key(*inputs).gather(apply)[0]

    def tally_raw_file(
        self, source: int, headers: Sequence[str], count: Callable[[RawFile], Counter[Any]]
    ) -> Counter[Any]:
        as_raw_file = partial(raw_file, self._sources[source], headers)
        return sum(self._raw_tables(source, headers).map(as_raw_file).gather(count), Counter())

    def set_schema(self, schema: Schema) -> None:
        is_first = not hasattr(self, "schema")
        has_new_columns = is_first or len(schema.columns) > len(self.schema.columns)
        self.schema = schema
        if has_new_columns:
            self._shards = self._make_shards()
        if is_first:
            self._refuse_changing_ids()
        self._cache = SparkCache(self._shards, schema, self._shuffler)

    def _make_shards(self) -> SparkParts[Records]:
        """Clean all of the schema's columns, and shuffle the records into cached shards."""
        schema, partitions = self.schema, self._shuffler.partitions
        empty_ids = [
            read_ids(pa.array([], to_arrow_type(id_type)), source)[0]
            for id_type, source in zip(self._id_types, self._sources, strict=True)
        ]
        inputs = [
            (
                self._raw_tables(source, schema.input_headers(source, schema.columns)),
                partial(emit_cleaned_records, schema, empty_ids, source, partitions),
            )
            for source in range(len(self._files))
        ]
        return self._shuffler.group_by_key(*inputs).map(partial(as_shard, self._sources)).persist()

    def _refuse_changing_ids(self) -> None:
        """Refuse ids that change at each reading, which would join results to the wrong records."""

        def checksum(headers: Sequence[str]) -> Any:
            return sql.bit_xor(sql.xxhash64(*map(literal_column, headers)))

        for number, (file, source) in enumerate(zip(self._files, self.schema.sources, strict=True)):
            headers = [source.id, *self.schema.input_headers(number, self.schema.columns)]
            # The ids are hashed with one other column, and read twice. After a shuffle the order of
            # rows, and so their ids, can depend on which columns are read, so the second reads all.
            id_checksum = checksum(headers[:2])
            first_reading = file.select(id_checksum).collect()[0][0]
            second_reading = file.select(id_checksum, checksum(headers)).collect()[0][0]
            if first_reading != second_reading:
                raise DataError(
                    f"The ids in {source.id!r} of {source.title} change each time that Spark reads "
                    "them. Write the table with its ids to a file, and read that."
                )

    def find_commonest(self, queries: Sequence[CommonestQuery]) -> list[CommonestAnswer]:
        emit = partial(emit_combinations, queries, self._shuffler.partitions)
        combinations = self._shuffler.group_by_key((self._shards, emit))
        answers_by_query: list[list[CommonestAnswer]] = [[] for _ in queries]
        for number, answer in combinations.gather(reduce_combinations):
            answers_by_query[number].append(answer)
        return list(map(merge_commonest, answers_by_query))

    def find_copies(self, names: Sequence[str]) -> CopySets:
        partitions = self._shuffler.partitions

        def emit_hashes(shard: Records) -> Iterator[ShuffleItem]:
            # Value codes differ from shard to shard, so the values themselves are hashed.
            columns = (shard.columns[name] for name in names)
            value_hashes = (hash_text(values.text)[codes] for codes, values in columns)
            record_hashes = RecordHashes.from_columns(shard, value_hashes)
            return emit_by_hash(record_hashes, record_hashes.hashes, partitions)

        hashes = self._shuffler.group_by_key((self._shards, emit_hashes))
        copies_by_partition = hashes.gather(lambda parts: concatenate_rows(parts).surplus_copies())
        return CopySets(*map(np.hstack, zip(*copies_by_partition, strict=True)))

    def apply_to_sample(
        self, shares: Sequence[float], keys: Array, function: Callable[[Records], T]
    ) -> T:
        def emit_sample(shard: Records) -> Iterator[ShuffleItem]:
            yield SINGLE_KEY, take_sample(shard, shares, keys)

        sample = self._shuffler.group_by_key((self._shards, emit_sample))
        return sample.gather(lambda parts: function(Records.from_parts(parts)[0]))[0]

    def map_shards(self, function: Callable[[Records], T]) -> list[T]:
        return self._shards.gather(function)

    def count_step_pairs(self, plan: Plan) -> list[RuleCount]:
        return self._cache.count_blocks(plan)

    def compare(self, plan: Plan) -> SparkPlanPairs:
        return SparkPlanPairs(self._cache, plan, self._id_types)

    def clusters(self, members: Parts[Members]) -> DataFrame:
        # One shuffle joins the members to their ids, and a second brings each cluster together.
        partitions = self._shuffler.partitions
        ids = self._shards.map(lambda shard: Records(shard.ids, shard.hashes, {}))
        ids_and_members = self._shuffler.group_by_key(
            (ids, partial(emit_shard, partitions)),
            (members, lambda part: emit_by_hash(part, part.keys, partitions)),
        )
        clusters = self._shuffler.group_by_key(
            (ids_and_members, partial(_emit_by_cluster, partitions))
        )
        tables = clusters.map(partial(_cluster_table, self.schema))
        return tables.to_dataframe(self._cluster_fields())

    def _cluster_fields(self) -> list[StructField]:
        id_type = self._id_types[0] if len(set(self._id_types)) == 1 else StringType()
        if self.schema.has_file_column:
            types = {"file": StringType(), "id": id_type, "cluster": StringType()}
        else:
            types = {"id": id_type, "cluster": id_type}
        types["probability"] = DoubleType()
        return [StructField(name, data_type) for name, data_type in types.items()]

    def collect(self, clusters: DataFrame) -> CollectedTable:
        frame = from_arrow(clusters.toArrow())
        # A single file has no column of file names, and its name is "".
        file_names = frame.get("file", [""] * len(frame))
        sources = pd.Index(self.schema.file_names).get_indexer(file_names)
        keys = keys_of_ids(frame["id"], sources)
        return CollectedTable(frame, keys, sources, pd.Index(keys).get_indexer)

    def distribute(self, frame: pd.DataFrame) -> DataFrame:
        return self._session.createDataFrame(pa.Table.from_pandas(frame, preserve_index=False))

    def fetch(self, source: int, keys: Array, headers: Sequence[str]) -> pd.DataFrame:
        tables, order = self._map_raw_rows(source, keys, headers, itself)
        frame = from_arrow(pa.concat_tables(tables).take(order))
        return frame.set_axis([self._sources[source].id, *headers], axis=1)

    def spelling_hashes(self, source: int, keys: Array) -> Array:
        headers = self.schema.input_headers(source, self.schema.compared_columns)
        hashes, order = self._map_raw_rows(
            source, keys, headers, lambda table: hash_rows(table.columns[1:])
        )
        return np.concatenate(hashes)[order]

    def _map_raw_rows(
        self, source: int, keys: Array, headers: Sequence[str], function: Callable[[Any], T]
    ) -> tuple[list[T], Array]:
        """Apply ``function`` to the rows with these keys in each of a file's raw tables.

        Returns the results, and each key's place among the rows of all the filtered tables.
        """
        wanted_keys = np.unique(keys)

        def apply(table: Any) -> tuple[T, Array]:
            table_keys = keys_of_ids(table.column(0), source)
            is_wanted = find_hashes(wanted_keys, table_keys) >= 0
            return function(table.filter(is_wanted)), table_keys[is_wanted]

        results, row_keys = zip(*self._raw_tables(source, headers).gather(apply), strict=True)
        return list(results), pd.Index(np.concatenate(row_keys)).get_indexer(keys)


def _shard_count(session: SparkSession, record_count: int) -> int:
    """Return a shard for each core, as far as the bounds on a shard's size allow."""
    # Spark Connect has no context, and so does not tell how many cores there are.
    cores = getattr(getattr(session, "sparkContext", None), "defaultParallelism", 1)
    min_size, max_size = SHARD_RECORDS
    min_shards, max_shards = math.ceil(record_count / max_size), math.ceil(record_count / min_size)
    return max(min_shards, min(cores, max_shards), 1)


def _emit_by_cluster(partitions: int, values: Sequence[Any]) -> Iterator[ShuffleItem]:
    """Given a shard and its members, emit every record with its membership, by cluster."""
    (shard,) = of_type(Records, values)
    # A record that is no member is a cluster by itself.
    members = Members(shard.keys, shard.keys.copy(), np.ones(len(shard)))
    for part in of_type(Members, values):
        rows = shard.rows_of(part.keys)
        members.clusters[rows], members.probability[rows] = part.clusters, part.probability
    for partition, rows in split_by_partition(members.clusters, partitions):
        yield (partition,), (shard.take(rows), take_rows(members, rows))


def _cluster_table(schema: Schema, values: Sequence[tuple[Records, Members]]) -> dict[str, Any]:
    """Name the whole clusters of one partition, and return the columns of their table."""
    record_parts, member_parts = zip(*values, strict=True)
    records, members = Records.from_parts(record_parts)[0], concatenate_rows(member_parts)
    rows, name_rows = naming_rows(records, members)
    columns, names = {}, records.all_ids
    if schema.has_file_column:
        columns["file"] = pa.array(schema.file_names).take(records.sources[rows])
        names = cluster_names(records, schema)
    columns["id"] = records.all_ids.take(rows)
    columns["cluster"] = names.take(name_rows)
    columns["probability"] = members.probability
    return columns
