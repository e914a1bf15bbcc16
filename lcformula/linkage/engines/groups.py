"""The shuffle that brings the records of each block to one executor, and compares them there.

A group is the work of one task: some whole blocks of one step, or one tile of a large block. A
large block is cut into slices by the hashes of the ids, and a tile is the pairs between two slices
or within one. The random sample is treated as a further step, whose blocks are its buckets.
"""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.linkage.blocking.blocks import Blocks
from lcformula.linkage.blocking.chunks import (
    Batch,
    Chunk,
    PatternTally,
    ValueCounts,
    add_tallies,
    compare_chunk,
    share_no_label,
)
from lcformula.linkage.blocking.numbering import rule_codes
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.compare.kernel import Kernel
from lcformula.linkage.engines.counted_records import CountedRecords
from lcformula.linkage.engines.shard_counts import counts_with_id
from lcformula.linkage.engines.shuffling import ShuffleItem
from lcformula.linkage.records.coded import Records
from lcformula.linkage.records.text import mix
from lcformula.linkage.resolve.parts import split_by_partition
from lcformula.linkage.schema.schema import Schema


class GroupTallies(NamedTuple):
    """A group's counts by pattern: of all its pairs, and of those in which no record rests."""

    all_pairs: PatternTally
    active_pairs: PatternTally


class BlockGroup(NamedTuple):
    """The records of one group, and their compared pairs.

    Attributes
    ----------
    cache_key : hashable
        All that the step's pairs depend on.
    step : int
        The number of the step in the plan.
    records : Records
    counts : dict of arrays
        For each field, the counts in all files by value code.
    blocks : Blocks
    chunks : list of Chunk
        One for each chunk of the blocks.
    tallies : GroupTallies
    """

    cache_key: Hashable
    step: int
    records: Records
    counts: dict[str, Array]
    blocks: Blocks
    chunks: list[Chunk]
    tallies: GroupTallies

    def batches(self, plan: Plan, wanted_patterns: Array | None) -> Iterator[Batch]:
        """Yield the pairs that have one of these patterns, or all with None.

        There is always a batch, even if it is empty, so that callers have a result to join.
        """
        counts = ValueCounts(self.counts)
        are_candidates = plan.steps[self.step].makes_candidates
        for start, chunk in zip(self.blocks.chunk_starts, self.chunks, strict=True):
            selection = chunk.select(self.blocks, start, wanted_patterns)
            yield Batch(self.records, counts, *selection, are_candidates)
        if not self.chunks:
            empty = np.zeros(0, dtype=int)
            yield Batch(self.records, counts, empty, empty, empty, empty, are_candidates)


class _GroupPart(NamedTuple):
    """The records that one shard contributes to one group.

    ``slice_count`` is the block's number of slices in a tile of two different ones, and else 0.
    """

    step: int
    members: CountedRecords
    slice_count: int = 0


class BlockGrouping(NamedTuple):
    """The two sides of the shuffle for one plan. Blocks of over ``tile_records`` are tiled."""

    schema: Schema
    plan: Plan
    tile_records: int

    @property
    def _sample_step(self) -> int:
        """The step number that stands for the random sample."""
        return len(self.plan.steps)

    def emit_groups(
        self, group_counts: Mapping[int, int], values: Sequence[Any]
    ) -> Iterator[ShuffleItem]:
        """Emit each record of a shard to its groups, given the shard and its counts as ``values``.

        ``group_counts`` has the numbers of the steps to compare, each with the number of groups
        that its whole blocks are dealt into.
        """
        shard = CountedRecords.from_shard(self.schema, self.plan, values)
        labels, sizes = self._block_labels_and_sizes(shard.records, values)
        for step, group_count in group_counts.items():
            members = shard._replace(labels=labels[:, [*self._excluded_steps(step), step]])
            is_large = sizes[:, step] > self.tile_records
            rows = np.flatnonzero((labels[:, step] > 0) & ~is_large)
            for group, places in split_by_partition(mix(labels[rows, step]), group_count):
                yield (group, step), _GroupPart(step, members.take(rows[places]))
            rows = np.flatnonzero(is_large)
            for label, places in pd.Series(rows).groupby(labels[rows, step]).indices.items():
                block_rows = rows[places]
                slice_count = math.ceil(sizes[block_rows[0], step] / self.tile_records)
                for tile, part in self._tiles(step, members.take(block_rows), slice_count):
                    yield (int(label), step, *tile), part

    def _block_labels_and_sizes(
        self, records: Records, values: Sequence[Any]
    ) -> tuple[Array, Array]:
        """Return two (records, steps + 1) arrays, which are 0 where a record is in no block.

        The sizes of the sample's buckets are left at 0, so that they are never tiled.
        """
        labels = np.zeros((len(records), self._sample_step + 1), dtype=np.uint64)
        sizes = np.zeros(labels.shape, dtype=np.int32)
        for step, step_id in enumerate(self.plan.step_ids):
            for shard_counts in counts_with_id(step_id, values):
                labels[shard_counts.places, step] = shard_counts.labels
                sizes[shard_counts.places, step] = shard_counts.counts
        if self.plan.buckets:
            labels[:, self._sample_step] = self.plan.sample_buckets(records) + 1
        return labels, sizes

    def _excluded_steps(self, step: int) -> Sequence[int]:
        """Return the steps whose pairs are excluded when this one is compared.

        The sample excludes only split steps at first, and the rest in :meth:`sample_batches`.
        """
        return self.plan.split_steps if step == self._sample_step else range(step)

    def _tiles(
        self, step: int, block: CountedRecords, slice_count: int
    ) -> Iterator[tuple[tuple[int, int], _GroupPart]]:
        """Yield each slice of a shard's share of a block, once for every tile that it is in.

        A tile is named by its two slices. Between two files, the first is a slice of the left
        file and the second of the right. Otherwise the lower number comes first.
        """
        records, is_between = block.records, self.schema.pairing.is_between_two_files
        slices = _slice_numbers(records, slice_count)
        sides = records.sources if is_between else np.zeros_like(records.sources)
        for number in range(slice_count):
            for side in np.unique(sides[slices == number]):
                members = block.take(np.flatnonzero((slices == number) & (sides == side)))
                for other in range(slice_count):
                    is_first = side == 0 if is_between else number < other
                    tile = (number, other) if is_first else (other, number)
                    yield tile, _GroupPart(step, members, 0 if other == number else slice_count)

    def compare_group(
        self, cache_keys: Sequence[Hashable], parts: Sequence[_GroupPart]
    ) -> BlockGroup:
        """Compare the pairs of one group. ``cache_keys`` has an entry for each step."""
        step, _, slice_count = parts[0]
        members = CountedRecords.concatenate([part.members for part in parts])
        records = members.records
        block_codes = pd.factorize(members.labels[:, -1])[0]
        blocks = Blocks(block_codes, self.schema.pairing.side_labels(records.sources))
        exclusions = self._exclusions(step, members, slice_count)
        kernel, is_active = Kernel(records, self.schema), self.plan.resting.are_active(records)
        chunks, active_tallies = [], []
        for pairs in map(blocks.build_chunk, blocks.chunk_starts):
            chunk = compare_chunk(kernel, pairs, exclusions)
            chunks.append(chunk)
            active_tallies.append(chunk.tally_active(pairs, is_active))
        tallies = GroupTallies(add_tallies(map(Chunk.tally, chunks)), add_tallies(active_tallies))
        counts = members.counts_by_value(self.schema)
        return BlockGroup(cache_keys[step], step, records, counts, blocks, chunks, tallies)

    def _exclusions(self, step: int, members: CountedRecords, slice_count: int) -> list[Array]:
        """Return arrays of labels that are equal for the pairs that a group must not compare."""
        records = members.records
        # A record that is in no block takes its key as a label, which no other record has.
        exclusions = [
            np.where(labels > 0, labels, records.keys) for labels in members.labels.T[:-1]
        ]
        exclusions += self.plan.exclusions(records)
        if step == self._sample_step:
            exclusions += self.plan.sample_exclusions(records)
        if slice_count and not self.schema.pairing.is_between_two_files:
            # The pairs within each of the two slices have a tile to themselves.
            exclusions.append(_slice_numbers(records, slice_count))
        return exclusions

    def sample_batches(self, group: BlockGroup) -> Iterator[Batch]:
        """Yield the pairs of a group of the random sample that are in no step.

        Whether a pair meets an unsplit rule shows in its records' values. Those rules are applied
        only here, so that one compared sample serves every plan that adds more of them.
        """
        records, blocks = group.records, group.blocks
        unique_labels = -1 - np.arange(len(records))
        labellings = []
        for rule in self.plan.unsplit_rules:
            codes = rule_codes(records, self.schema, rule)
            labellings.append(np.where(codes < 0, unique_labels, codes))
        for start, chunk in zip(blocks.chunk_starts, group.chunks, strict=True):
            is_in_no_step = share_no_label(blocks.build_chunk(start), labellings)
            selection = chunk.restrict(is_in_no_step).select(blocks, start)
            yield Batch(records, ValueCounts({}), *selection, are_candidates=False)


def _slice_numbers(records: Records, slice_count: int) -> Array:
    return records.hashes % np.uint64(slice_count)
