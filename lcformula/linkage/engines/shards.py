"""Shards: the cleaned records, split among partitions by their keys."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lcformula.linkage.engines.shuffling import ShuffleItem
from lcformula.linkage.records.coded import CodedColumn, Records, stack_columns
from lcformula.linkage.records.ids import read_ids, refuse_repeated_ids
from lcformula.linkage.records.raw import RawFile
from lcformula.linkage.records.values import DistinctValues
from lcformula.linkage.resolve.parts import split_by_partition
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import Source


def raw_file(source: Source, headers: Sequence[str], table: Any) -> RawFile:
    """Wrap an Arrow table that has a file's ids and then the columns with these headers."""
    return RawFile.from_table(
        table.select(range(1, table.num_columns)).rename_columns(headers), source
    )


def emit_cleaned_records(
    schema: Schema, empty_ids: Sequence[Any], source: int, partitions: int, table: Any
) -> Iterator[ShuffleItem]:
    """Clean an Arrow table of one file's rows, and split the records among the shards.

    ``empty_ids`` has an empty array of each file's type of id.
    """
    ids, hashes = read_ids(table.column(0), schema.sources[source])
    file = raw_file(schema.sources[source], schema.input_headers(source, schema.columns), table)
    columns = {
        name: stack_columns([file.cleaned(column, source)])
        for name, column in schema.columns.items()
    }
    ids_by_file = list(empty_ids)
    ids_by_file[source] = ids
    records = Records(ids_by_file, hashes, columns)
    for partition, rows in split_by_partition(records.keys, partitions):
        yield (partition,), records.take(rows)


def as_shard(sources: Sequence[Source], parts: Sequence[Records]) -> Records:
    """Join the records of one partition into a shard, and refuse repeated ids.

    Counts come back to a shard by row and by value code. If Spark computes a lost shard again, its
    parts may arrive in another order, so the keys alone must fix those numbers.
    """
    records = Records.from_parts(parts)[0]
    records = records.take(np.lexsort((records.keys, records.sources)))
    for name, (old_codes, values) in records.columns.items():
        # Values are renumbered in the order of their first rows, and the blank keeps code 0.
        codes, value_order = pd.factorize(np.append(0, old_codes))
        records.columns[name] = CodedColumn(
            codes[1:].astype(np.int32), DistinctValues(values.text.take(value_order))
        )
    # Equal ids of one file have equal keys, so they all come to the same shard.
    for number, source in enumerate(sources):
        refuse_repeated_ids(records.ids[number], records.hashes[records.sources == number], source)
    return records


def shard_number(shard: Records, partitions: int) -> int:
    """Return the partition that a shard's keys belong to. Only shard 0 can be empty."""
    return int(shard.keys[0]) % partitions if len(shard) else 0


def emit_shard(partitions: int, shard: Records) -> Iterator[ShuffleItem]:
    """Emit a shard under its number, where it meets whatever else is emitted for its records."""
    yield (shard_number(shard, partitions),), shard
