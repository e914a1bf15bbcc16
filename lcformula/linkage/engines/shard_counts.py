"""Counts across all shards: of the commonest values, of every value, and of every block.

Each count is a shuffle. An ``emit_`` function splits a shard's values or blocking keys among the
partitions by their hashes, so that equal ones meet, and a ``reduce_`` function counts them there.
A second shuffle can then return the counts to the shards that they concern.

A count's id says what was counted: it is a ``Plan.step_id`` or a :func:`value_count_id`.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from lcformula._typing import Array
from lcformula.linkage.blocking.numbering import rule_hashes
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.blocking.sizes import RuleCount
from lcformula.linkage.blocking.steps import step_blocks
from lcformula.linkage.engines.shards import shard_number
from lcformula.linkage.engines.shuffling import ShuffleItem, of_type
from lcformula.linkage.engines.tallies import ValueCombinations, commonest_values
from lcformula.linkage.model.frequencies import CountSums, count_values, count_values_by_file
from lcformula.linkage.records.coded import Records
from lcformula.linkage.records.placeholders import CommonestAnswer, CommonestQuery
from lcformula.linkage.records.text import hash_text
from lcformula.linkage.resolve.parts import concatenate_rows, split_by_partition, take_rows
from lcformula.linkage.schema.schema import Schema


class ShardCounts(NamedTuple):
    """The counts that one partition returns to one shard.

    Attributes
    ----------
    count_id : hashable
    places : array
        Value codes of the shard for a count of values, and rows for a count of blocks.
    counts : array
        For each place, the number of records in all shards with that value or in that block.
    labels : array or None
        For a count of blocks, the label of each row's block.
    """

    count_id: Hashable
    places: Array
    counts: Array
    labels: Any = None


class PartitionCounts(NamedTuple):
    """What one partition counted: a small ``summary`` for the driver, and counts by shard."""

    count_id: Hashable
    summary: Any
    by_shard: dict[int, ShardCounts]


def emit_counts_to_shards(
    count_ids: Sequence[Hashable], partition: PartitionCounts
) -> Iterator[ShuffleItem]:
    """Emit a partition's counts under their shards' numbers, if they have one of these ids."""
    if partition.count_id in count_ids:
        for shard, counts in partition.by_shard.items():
            yield (shard,), counts


def counts_with_id(count_id: Hashable, values: Sequence[Any]) -> list[ShardCounts]:
    """Pick out the counts with this id, among the values that a shuffle brought to a shard."""
    return [counts for counts in of_type(ShardCounts, values) if counts.count_id == count_id]


def emit_combinations(
    queries: Sequence[CommonestQuery], partitions: int, shard: Records
) -> Iterator[ShuffleItem]:
    """Emit the number of each query, with tables of the shard's values and counts for it."""
    for number, query in enumerate(queries):
        combinations = ValueCombinations.for_query(shard, query)
        texts = combinations.texts()
        table = pa.table({"text": texts, "count": combinations.counts})
        for partition, places in split_by_partition(hash_text(texts), partitions):
            yield (partition, number), (number, table.take(places))


def reduce_combinations(values: Sequence[tuple[int, Any]]) -> tuple[int, CommonestAnswer]:
    """Return the number of a query, and its answer among the values of one partition."""
    numbers, tables = zip(*values, strict=True)
    by_text = pa.concat_tables(tables).group_by("text", use_threads=False)
    totals = by_text.aggregate([("count", "sum")])
    return numbers[0], commonest_values(np.asarray(totals["count_sum"]), totals["text"].take)


class _ShardValues(NamedTuple):
    """Distinct values of a field, with each one's hash, and its counts, shard and code there."""

    hashes: Array
    counts: Array
    counts_by_file: Array
    shards: Array
    codes: Array


def value_count_id(name: str, plan: Plan) -> Hashable:
    """Return the id of the count of a field's values among a plan's active records."""
    return name, plan.resting.fingerprint()


def emit_value_counts(
    schema: Schema, plan: Plan, partitions: int, shard: Records
) -> Iterator[ShuffleItem]:
    """Emit the count of each value of each field among the shard's active records."""
    is_active = plan.resting.are_active(shard)
    counts_by_field = count_values(shard, schema, is_active)
    for field_number, (name, counts) in enumerate(counts_by_field.items()):
        # Code 0 is the blank, which is not counted.
        codes = np.arange(1, len(counts), dtype=np.int32)
        hashes = hash_text(shard.columns[name].values.text)[1:]
        shards = np.full(len(codes), shard_number(shard, partitions), np.int32)
        by_file = count_values_by_file(shard, schema, is_active, name)
        values = _ShardValues(hashes, counts[1:], by_file[1:], shards, codes)
        count_id = value_count_id(name, plan)
        for partition, places in split_by_partition(hashes, partitions):
            yield (partition, field_number), (count_id, take_rows(values, places))


def reduce_value_counts(
    partitions: int, values: Sequence[tuple[Hashable, _ShardValues]]
) -> PartitionCounts:
    """Add up the shards' counts. The summary is their ``CountSums``."""
    count_ids, parts = zip(*values, strict=True)
    count_id = count_ids[0]
    hashes, counts, counts_by_file, shards, codes = concatenate_rows(parts)
    value_numbers = pd.factorize(hashes)[0]
    totals = np.bincount(value_numbers, counts).astype(int)
    by_shard = {
        shard: ShardCounts(count_id, codes[places], totals[value_numbers[places]])
        for shard, places in split_by_partition(shards, partitions)
    }
    totals_by_file = np.zeros((len(totals), counts_by_file.shape[1]), dtype=int)
    np.add.at(totals_by_file, value_numbers, counts_by_file)
    return PartitionCounts(count_id, CountSums.from_counts(totals, totals_by_file), by_shard)


class _BlockMembers(NamedTuple):
    """Records with the hash of each one's blocking keys, and its key, file and row in its shard."""

    rule_hashes: Array
    keys: Array
    sources: Array
    rows: Array


def emit_block_members(
    schema: Schema, plan: Plan, step_numbers: Sequence[int], partitions: int, shard: Records
) -> Iterator[ShuffleItem]:
    """Emit the shard's records that take part in each of these steps, without their values."""
    first_steps = plan.resting.first_steps_by_row(shard)
    for number in step_numbers:
        hashes, has_keys = rule_hashes(shard, schema, plan.steps[number].rule)
        rows = np.flatnonzero(has_keys & (first_steps > number))
        members = _BlockMembers(
            hashes[rows], shard.keys[rows], shard.sources[rows], rows.astype(np.int32)
        )
        for partition, places in split_by_partition(members.rule_hashes, partitions):
            yield (partition, number), (number, take_rows(members, places))


def reduce_block_members(
    schema: Schema, plan: Plan, partitions: int, values: Sequence[tuple[int, _BlockMembers]]
) -> PartitionCounts:
    """Form one partition's blocks in one step. The summary is their :class:`RuleCount`.

    A block's label is the least key of its records, which no other block of the step can have.
    """
    step_numbers, parts = zip(*values, strict=True)
    number, members = step_numbers[0], concatenate_rows(parts)
    members = take_rows(members, np.argsort(members.sources, kind="stable"))
    codes = pd.factorize(members.rule_hashes)[0]
    blocks = step_blocks(codes, members.keys, members.sources, schema.pairing, plan, number)
    rows, keys = members.rows[blocks.order], members.keys[blocks.order]
    sizes = blocks.sizes.repeat(blocks.sizes)
    labels = np.minimum.reduceat(keys, blocks.starts).repeat(blocks.sizes)
    count_id = plan.step_id(number)
    by_shard = {
        shard: ShardCounts(count_id, rows[places], sizes[places], labels[places])
        for shard, places in split_by_partition(keys, partitions)
    }
    return PartitionCounts(count_id, RuleCount.from_blocks(blocks, members.keys), by_shard)
