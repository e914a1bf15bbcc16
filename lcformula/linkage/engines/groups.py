"""Records that are brought to one machine to be compared there, and the pairs that they make."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.linkage.blocking.blocks import CHUNK, Blocks
from lcformula.linkage.blocking.chunks import (
    Batch,
    Chunk,
    ValueCounts,
    add_tallies,
    are_apart,
    compare_chunk,
    listed_batch,
)
from lcformula.linkage.blocking.keys import rule_codes
from lcformula.linkage.blocking.plan import Plan, deal
from lcformula.linkage.compare.kernel import Kernel
from lcformula.linkage.engines.shards import (
    Letters,
    Reply,
    of_type,
    to_owners,
    value_topic,
)
from lcformula.linkage.model.pair_table import PatternCounts
from lcformula.linkage.records.coded import Records
from lcformula.linkage.records.text import mix
from lcformula.linkage.resolve.decision import KeyedPairs
from lcformula.linkage.resolve.parts import by_owner, joined
from lcformula.linkage.schema.schema import Schema


class RecordPiece(NamedTuple):
    """Some records, and what is known of them.

    Attributes
    ----------
    counts : (records, fields) array
        How many records of all files have each one's values.
    labels : (records, steps) array
        Each one's block, or 0, in the earlier steps that matter and last in the present one.
    """

    records: Records
    counts: Array
    labels: Array

    @classmethod
    def of_shard(cls, schema: Schema, plan: Plan, pieces: Sequence[Any]) -> "RecordPiece":
        """From a shard's records and the replies about their values."""
        (records,) = of_type(Records, pieces)
        counts = np.zeros((len(records), len(schema.names)), dtype=np.int64)
        for field, name in enumerate(schema.names):
            codes, values = records.columns[name]
            by_value = np.zeros(len(values), dtype=np.int64)
            for reply in _replies(pieces, value_topic(name, plan)):
                by_value[reply.places] = reply.counts
            counts[:, field] = by_value[codes]
        counts = counts.astype(np.min_scalar_type(counts.max(initial=0)))
        return cls(records, counts, np.zeros((len(records), 0), dtype=np.uint64))

    @classmethod
    def joined(cls, pieces: Sequence["RecordPiece"]) -> "RecordPiece":
        records, order = Records.joined([piece.records for piece in pieces])
        counts, labels = (np.concatenate([piece[i] for piece in pieces])[order] for i in (1, 2))
        return cls(records, counts, labels)

    def take(self, rows: Array) -> "RecordPiece":
        return RecordPiece(self.records.take(rows), self.counts[rows], self.labels[rows])

    def counts_by_value(self, schema: Schema) -> dict[str, Array]:
        by_field = {}
        for name, counts in zip(schema.names, self.counts.T, strict=True):
            codes, values = self.records.columns[name]
            by_field[name] = np.zeros(len(values), dtype=counts.dtype)
            by_field[name][codes] = counts
        return by_field


def _replies(pieces: Sequence[Any], topic: Hashable) -> list[Reply]:
    return [reply for reply in of_type(Reply, pieces) if reply.topic == topic]


class BlockGroup(NamedTuple):
    """The compared pairs of some whole blocks of one step, or of one tile of a large block.

    The ``name`` is all that the step's pairs depend on. The ``tallies`` are those of all the
    pairs, and of those in which no record rests.
    """

    name: Hashable
    step: int
    records: Records
    counts: dict[str, Array]
    blocks: Blocks
    chunks: list[Chunk]
    tallies: tuple[PatternCounts, PatternCounts]

    def batches(self, plan: Plan, wanted: Array | None) -> Iterator[Batch]:
        """There is always one, so that callers have a result to join."""
        counts, none = ValueCounts(self.counts), np.zeros(0, dtype=int)
        are_candidates = plan.steps[self.step].makes_candidates
        for start, chunk in zip(self.blocks.chunks, self.chunks, strict=True):
            selected = chunk.select(self.blocks, start, wanted)
            yield Batch(self.records, counts, *selected, are_candidates)
        if not self.chunks:
            yield Batch(self.records, counts, none, none, none, none, are_candidates)


class BlockGrouping(NamedTuple):
    """How the blocks of a plan are shared among so many ``owners``.

    The random sample counts as one further step. A block of over ``tile_records`` is cut into
    parts, and each two parts make a tile.
    """

    schema: Schema
    plan: Plan
    owners: int
    tile_records: int

    def send(self, tasks: Mapping[int, int], pieces: Sequence[Any]) -> Letters:
        """From a shard's records and its replies, each record to its groups.

        ``tasks`` has the steps to compare, and among how many groups their small blocks are dealt.
        """
        shard, plan = RecordPiece.of_shard(self.schema, self.plan, pieces), self.plan
        records = shard.records
        labels = np.zeros((len(records), len(plan.steps) + 1), dtype=np.uint64)
        sizes = np.zeros(labels.shape, dtype=np.int32)
        for step in range(len(plan.steps)):
            for reply in _replies(pieces, plan.step_name(step)):
                labels[reply.places, step], sizes[reply.places, step] = reply.labels, reply.counts
        if plan.buckets:
            is_active = plan.resting.are_active(records)
            labels[:, -1] = (deal(records.hashes, plan.buckets, plan.seed) + 1) * is_active
        split = [number for number, step in enumerate(plan.steps) if step.largest]
        for step, groups in tasks.items():
            earlier = range(step) if step < len(plan.steps) else split
            known = shard._replace(labels=labels[:, [*earlier, step]])
            is_large = sizes[:, step] > self.tile_records
            whole = np.flatnonzero((labels[:, step] > 0) & ~is_large)
            for owner, places in by_owner(mix(labels[whole, step]), groups):
                yield (owner, step), (step, 0, known.take(whole[places]))
            large = np.flatnonzero(is_large)
            for label, places in pd.Series(large).groupby(labels[large, step]).indices.items():
                parts = -(-int(sizes[large[places[0]], step]) // self.tile_records)
                for tile, piece in self._tiles(known.take(large[places]), parts):
                    yield (int(label), step, *tile), (step, parts * (tile[0] != tile[1]), piece)

    def _tiles(
        self, block: RecordPiece, parts: int
    ) -> Iterator[tuple[tuple[int, int], RecordPiece]]:
        """Between two files, a tile has a part of the one and a part of the other."""
        records, is_between = block.records, self.schema.pairing.between
        of_record, sides = records.hashes % np.uint64(parts), records.sources * is_between
        for part, side in product(range(parts), range(1 + is_between)):
            piece = block.take(np.flatnonzero((of_record == part) & (sides == side)))
            for other in range(parts if len(piece.records) else 0):
                is_first = side == 0 if is_between else part < other
                yield (part, other) if is_first else (other, part), piece

    def compare(
        self, names: Sequence[Hashable], pieces: Sequence[tuple[int, int, RecordPiece]]
    ) -> BlockGroup:
        """From each step's name, and the pieces of one group.

        A piece comes with its step, and its block's parts if it is in a tile of two, or else 0.
        """
        piece, (step, parts, _) = RecordPiece.joined([piece for *_, piece in pieces]), pieces[0]
        records, plan, pairing = piece.records, self.plan, self.schema.pairing
        blocks = Blocks(pd.factorize(piece.labels[:, -1])[0], pairing.sides(records.sources))
        earlier = [np.where(labels > 0, labels, records.keys) for labels in piece.labels.T[:-1]]
        earlier += plan.unpaired(records) + plan.unsampled(records) * (step == len(plan.steps))
        if parts and not pairing.between:
            earlier.append(records.hashes % np.uint64(parts))
        kernel = Kernel(records, self.schema)
        is_active = plan.resting.are_active(records)
        chunks, active = [], []
        for pairs in map(blocks.build, blocks.chunks):
            chunks.append(compare_chunk(kernel, pairs, earlier))
            active.append(chunks[-1].tally_among(pairs, is_active))
        tallies = add_tallies(chunk.tally() for chunk in chunks), add_tallies(active)
        return BlockGroup(
            names[step], step, records, piece.counts_by_value(self.schema), blocks, chunks, tallies
        )

    def sampled_batches(self, group: BlockGroup) -> Iterator[Batch]:
        """The pairs of a group of the random sample that are in no step.

        Those of split blocks are out already. Any others show in the records' own values, so one
        sample serves every longer plan.
        """
        records, blocks = group.records, group.blocks
        rules = (step.rule for step in self.plan.steps if not step.largest)
        codes = (rule_codes(records, self.schema, rule) for rule in rules)
        labels = [np.where(found < 0, -1 - np.arange(len(records)), found) for found in codes]
        for start, chunk in zip(blocks.chunks, group.chunks, strict=True):
            apart = chunk.only(are_apart(blocks.build(start), labels))
            yield Batch(records, ValueCounts({}), *apart.select(blocks, start, None), False)

    def ask_for_listed(self, listed: KeyedPairs) -> Letters:
        """A listed pair is compared by the owner of its left record, which needs the right one."""
        yield from to_owners(listed, listed.left, self.owners)
        yield from to_owners(_Wanted(listed.right, listed.left), listed.right, self.owners)

    def send_listed(self, pieces: Sequence[Any]) -> Letters:
        shard, wanted = (
            RecordPiece.of_shard(self.schema, self.plan, pieces),
            of_type(_Wanted, pieces),
        )
        for listed in of_type(KeyedPairs, pieces):
            wanted.append(_Wanted(listed.left, listed.left))
            yield from to_owners(listed, listed.left, self.owners)
        if wanted:
            keys, partners = joined(wanted)
            rows = shard.records.rows_of(keys)
            for owner, places in by_owner(partners, self.owners):
                yield (owner,), shard.take(np.unique(rows[places]))

    def listed_batches(self, pieces: Sequence[Any]) -> Iterator[tuple[Batch, Array]]:
        """The listed pairs, each batch with its probabilities."""
        piece, listed = (
            RecordPiece.joined(of_type(RecordPiece, pieces)),
            joined(of_type(KeyedPairs, pieces)),
        )
        kernel = Kernel(piece.records, self.schema)
        counts = ValueCounts(piece.counts_by_value(self.schema))
        for start in range(0, len(listed.left) or 1, CHUNK):
            left, right, probability = (column[start : start + CHUNK] for column in listed)
            yield listed_batch(kernel, counts, left, right), probability


class _Wanted(NamedTuple):
    """The keys of records, each with that of the partner whose owner needs it."""

    keys: Array
    partners: Array
