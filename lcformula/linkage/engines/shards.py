"""The records of one machine among several, and what must be asked of the other machines.

Each record, value and block has an owner, which its hash picks. To count them, every shard sends
its share to the owners, and those answer.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from lcformula._typing import Array
from lcformula.linkage.blocking.keys import rule_hashes
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.blocking.sizes import RuleCount
from lcformula.linkage.blocking.steps import step_blocks
from lcformula.linkage.engines.tallies import ValueCombinations, commonest_places
from lcformula.linkage.model.frequencies import count_values
from lcformula.linkage.records.coded import (
    CodedColumn,
    Records,
    combine,
    read_ids,
    refuse_repeated_ids,
)
from lcformula.linkage.records.placeholders import Common, CommonestQuery
from lcformula.linkage.records.raw import RawFile
from lcformula.linkage.records.text import hash_text
from lcformula.linkage.records.values import DistinctValues
from lcformula.linkage.resolve.parts import RowsT, by_owner, joined, take_rows
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import Source

Letters = Iterator[tuple[tuple[int, ...], Any]]


def to_owners(rows: RowsT, hashes: Array, owners: int, *topic: int) -> Letters:
    """Send the items of a named tuple of arrays to the owners of these hashes."""
    for owner, places in by_owner(hashes, owners):
        yield (owner, *topic), take_rows(rows, places)


def number_of(shard: Records, owners: int) -> int:
    """Only the first shard can be empty."""
    return int(shard.keys[0]) % owners if len(shard) else 0


def of_type(kind: Any, pieces: Iterable[Any]) -> list[Any]:
    return [piece for piece in pieces if isinstance(piece, kind)]


def raw_file(source: Source, headers: Sequence[str], table: Any) -> RawFile:
    """From a file's ids and then the columns with these headers."""
    return RawFile.of(table.select(range(1, table.num_columns)).rename_columns(headers), source)


def cleaned(schema: Schema, no_ids: Sequence[Any], source: int, owners: int, table: Any) -> Letters:
    """Clean some rows of a file, and send the records to their owners.

    ``no_ids`` has an empty array of each file's type of id.
    """
    ids, hashes = read_ids(table.column(0), schema.sources[source])
    file = raw_file(schema.sources[source], schema.inputs(source, schema.columns), table)
    columns = {name: combine([file.cleaned(c, source)]) for name, c in schema.columns.items()}
    by_file = [ids if n == source else none for n, none in enumerate(no_ids)]
    records = Records(by_file, hashes, columns)
    for owner, rows in by_owner(records.keys, owners):
        yield (owner,), records.take(rows)


def as_shard(sources: Sequence[Source], pieces: Sequence[Records]) -> Records:
    """Equal ids have one owner, which can therefore find them.

    Replies name rows and value codes. If Spark computes a shard again its pieces may come in
    another order, so the keys alone must fix those numbers.
    """
    records = Records.joined(pieces)[0]
    records = records.take(np.lexsort((records.keys, records.sources)))
    for name, (codes, values) in records.columns.items():
        codes, used = pd.factorize(np.append(0, codes))
        records.columns[name] = CodedColumn(
            codes[1:].astype(np.int32), DistinctValues(values.text.take(used))
        )
    for number, source in enumerate(sources):
        refuse_repeated_ids(records.ids[number], records.hashes[records.sources == number], source)
    return records


def ask_for_commonest(
    questions: Sequence[CommonestQuery], owners: int, records: Records
) -> Letters:
    for number, question in enumerate(questions):
        counted = ValueCombinations.of(records, *question)
        table = pa.table({"text": counted.texts(slice(None)), "count": counted.counts})
        for owner, places in by_owner(hash_text(table["text"].combine_chunks()), owners):
            yield (owner, number), (number, table.take(places))


def answer_for_commonest(pieces: Sequence[tuple[int, Any]]) -> tuple[int, Common]:
    """The number of the question, and its answer among one owner's values."""
    table = pa.concat_tables(table for _, table in pieces)
    summed = table.group_by("text", use_threads=False).aggregate([("count", "sum")])
    counts = np.asarray(summed["count_sum"])
    places = commonest_places(counts)
    top = pd.Series(counts[places], summed["text"].take(places).to_pylist())
    return pieces[0][0], (top, counts.sum())


class Answer(NamedTuple):
    """What an owner found on a ``topic``: a ``summary`` for the driver, and shards' replies."""

    topic: Hashable
    summary: Any
    replies: list[tuple[int, Any]]

    def letters(self, topics: Sequence[Hashable]) -> Letters:
        for shard, reply in self.replies if self.topic in topics else ():
            yield (shard,), Reply(self.topic, *reply)


class Reply(NamedTuple):
    """For some rows or values of a shard: the counts, and for rows their blocks' labels."""

    topic: Hashable
    places: Array
    labels: Any
    counts: Array


class _Values(NamedTuple):
    hashes: Array
    counts: Array
    shards: Array
    codes: Array


def value_topic(name: str, plan: Plan) -> Hashable:
    return name, plan.resting.name()


def ask_for_values(schema: Schema, plan: Plan, owners: int, records: Records) -> Letters:
    """Send each value's count among the records that do not rest to the value's owner."""
    is_active = plan.resting.are_active(records)
    shard = number_of(records, owners)
    for field, (name, counts) in enumerate(count_values(records, schema, is_active).items()):
        hashes, codes = hash_text(records.columns[name].values.text)[1:], np.arange(1, len(counts))
        origin = np.full(len(codes), shard, np.int32), codes.astype(np.int32)
        values = _Values(hashes, counts[1:], *origin)
        for address, piece in to_owners(values, hashes, owners, field):
            yield address, (value_topic(name, plan), piece)


def answer_for_values(owners: int, pieces: Sequence[tuple[Hashable, _Values]]) -> Answer:
    values = joined([piece for _, piece in pieces])
    places = pd.factorize(values.hashes)[0]
    totals = np.bincount(places, values.counts).astype(int)
    replies = [
        (shard, (values.codes[its], None, totals[places[its]]))
        for shard, its in by_owner(values.shards, owners)
    ]
    return Answer(pieces[0][0], pd.Series(totals).value_counts(), replies)


class _Keyed(NamedTuple):
    rule_hashes: Array
    keys: Array
    sources: Array
    rows: Array


def ask_for_blocks(
    schema: Schema, plan: Plan, numbers: Sequence[int], owners: int, records: Records
) -> Letters:
    """For these steps, send the key of each record that is in a block to the block's owner."""
    first_steps = plan.resting.of_records(records)
    for number in numbers:
        hashes, has_key = rule_hashes(records, schema, plan.steps[number].rule)
        rows = np.flatnonzero(has_key & (first_steps > number))
        keyed = _Keyed(
            hashes[rows], records.keys[rows], records.sources[rows], rows.astype(np.int32)
        )
        for address, piece in to_owners(keyed, keyed.rule_hashes, owners, number):
            yield address, (number, piece)


def answer_for_blocks(
    schema: Schema, plan: Plan, owners: int, pieces: Sequence[tuple[int, _Keyed]]
) -> Answer:
    """A block is labelled with its least key."""
    number, keyed = pieces[0][0], joined([piece for _, piece in pieces])
    keyed = take_rows(keyed, np.argsort(keyed.sources, kind="stable"))
    codes = pd.factorize(keyed.rule_hashes)[0]
    blocks = step_blocks(codes, keyed.keys, keyed.sources, schema.pairing, plan, number)
    rows, sizes = keyed.rows[blocks.order], blocks.sizes.repeat(blocks.sizes)
    keys = keyed.keys[blocks.order]
    labels = np.minimum.reduceat(keys, blocks.starts).repeat(blocks.sizes)
    replies = [
        (shard, (rows[its], labels[its], sizes[its])) for shard, its in by_owner(keys, owners)
    ]
    return Answer(plan.step_name(number), RuleCount.of(blocks, keyed.keys), replies)
