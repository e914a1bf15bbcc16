"""The two shuffles that compare a given list of pairs, whose records may lie in any shards.

A pair is compared in the partition of its left record. The first shuffle tells each shard which of
its records are needed where, and the second moves those records.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.blocking.blocks import chunk_slices
from lcformula.linkage.blocking.chunks import Batch, ValueCounts, compare_listed
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.compare.kernel import Kernel
from lcformula.linkage.engines.counted_records import CountedRecords
from lcformula.linkage.engines.shuffling import ShuffleItem, emit_by_hash, of_type
from lcformula.linkage.resolve.decision import KeyedPairs
from lcformula.linkage.resolve.parts import concatenate_rows, split_by_partition
from lcformula.linkage.schema.schema import Schema


class _RecordRequests(NamedTuple):
    """The ``keys`` of records, each of which is needed in the partition of one of ``left_keys``."""

    keys: Array
    left_keys: Array


class ListedPairJoin(NamedTuple):
    """The functions that join listed pairs to their records, in the order in which they run."""

    schema: Schema
    plan: Plan
    partitions: int

    def emit_requests(self, listed: KeyedPairs) -> Iterator[ShuffleItem]:
        """Emit each pair to its left record's shard, and a request to its right record's."""
        yield from emit_by_hash(listed, listed.left, self.partitions)
        requests = _RecordRequests(listed.right, listed.left)
        yield from emit_by_hash(requests, requests.keys, self.partitions)

    def emit_records(self, values: Sequence[Any]) -> Iterator[ShuffleItem]:
        """Given a shard with its counts, pairs and requests, emit the pairs and their records."""
        shard = CountedRecords.from_shard(self.schema, self.plan, values)
        requests = of_type(_RecordRequests, values)
        for listed in of_type(KeyedPairs, values):
            requests.append(_RecordRequests(listed.left, listed.left))
            yield from emit_by_hash(listed, listed.left, self.partitions)
        if requests:
            keys, left_keys = concatenate_rows(requests)
            rows = shard.records.rows_of(keys)
            for partition, places in split_by_partition(left_keys, self.partitions):
                yield (partition,), shard.take(np.unique(rows[places]))

    def compare(self, values: Sequence[Any]) -> Iterator[tuple[Batch, Array]]:
        """Compare one partition's pairs, and yield each batch with its pairs' probabilities."""
        members = CountedRecords.concatenate(of_type(CountedRecords, values))
        listed = concatenate_rows(of_type(KeyedPairs, values))
        kernel = Kernel(members.records, self.schema)
        counts = ValueCounts(members.counts_by_value(self.schema))
        for rows in chunk_slices(len(listed.left)):
            left, right, probabilities = (column[rows] for column in listed)
            yield compare_listed(kernel, counts, left, right), probabilities
