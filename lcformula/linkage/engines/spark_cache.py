"""The counts and compared pairs that the Spark engine keeps from one plan to the next."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.blocking.sizes import RuleCount
from lcformula.linkage.engines.groups import BlockGroup, BlockGrouping, GroupTallies
from lcformula.linkage.engines.interface import T
from lcformula.linkage.engines.shard_counts import (
    PartitionCounts,
    emit_block_members,
    emit_counts_to_shards,
    emit_value_counts,
    reduce_block_members,
    reduce_value_counts,
    value_count_id,
)
from lcformula.linkage.engines.shards import emit_shard
from lcformula.linkage.engines.shuffling import ShuffleItem
from lcformula.linkage.engines.spark_parts import SparkParts
from lcformula.linkage.engines.spark_shuffle import ShuffleInput, Shuffler
from lcformula.linkage.model.frequencies import Frequencies
from lcformula.linkage.records.coded import Records
from lcformula.linkage.schema.schema import Schema

# A step has a task for each shard, or else one for every this many pairs if that gives more. Few
# records with many pairs can then still keep a cluster busy.
_TASK_PAIRS = 10_000_000


class SparkCache:
    """Counts the shards' values and blocks and compares their pairs, each only once.

    The counts and the pairs stay cached on the executors. The driver keeps their summaries.
    """

    def __init__(self, shards: SparkParts[Records], schema: Schema, shuffler: Shuffler):
        self._shards, self.schema, self.shuffler = shards, schema, shuffler
        # These are by count id. The ids that were counted in one shuffle share their parts.
        self._counts: dict[Hashable, SparkParts[PartitionCounts]] = {}
        self._summaries: dict[Hashable, list[Any]] = defaultdict(list)
        # These are by the cache key of a step, and steps that were compared together share too.
        self._groups: dict[Hashable, SparkParts[BlockGroup]] = {}
        self._tallies: dict[Hashable, list[GroupTallies]] = defaultdict(list)
        self._active_sizes: dict[int, list[int]] = {}

    def count_blocks(self, plan: Plan) -> list[RuleCount]:
        """Count the pairs of each step."""
        step_ids, partitions = plan.step_ids, self.shuffler.partitions
        new_ids = [step_id for step_id in dict.fromkeys(step_ids) if step_id not in self._counts]
        if new_ids:
            new_steps = list(map(step_ids.index, new_ids))
            self._count(
                partial(emit_block_members, self.schema, plan, new_steps, partitions),
                partial(reduce_block_members, self.schema, plan, partitions),
            )
        return [RuleCount.total(self._summaries[step_id]) for step_id in step_ids]

    def frequencies(self, name: str, plan: Plan) -> Frequencies:
        """Return the frequencies of a field's values among the plan's active records."""
        self._count_values(plan)
        return Frequencies.from_sums(self._summaries[value_count_id(name, plan)])

    def active_sizes(self, plan: Plan) -> list[int]:
        """Count the active records of each file."""
        resting_id = plan.resting.fingerprint()
        if resting_id not in self._active_sizes:
            by_shard = self._shards.gather(plan.active_sizes)
            self._active_sizes[resting_id] = np.sum(by_shard, axis=0).tolist()
        return self._active_sizes[resting_id]

    def shards_with_counts(
        self, plan: Plan, *other_inputs: ShuffleInput, step_ids: Sequence[Hashable] = ()
    ) -> SparkParts[list[Any]]:
        """Return a list for each shard, which holds it and what it needs from elsewhere.

        That is the counts of its values, its blocks in the steps with these ids, which must have
        been counted, and whatever the other inputs emit under its number.
        """
        self._count_values(plan)
        count_ids = [*(value_count_id(name, plan) for name in self.schema.names), *step_ids]
        counts = _union([self._counts[count_id] for count_id in count_ids])
        return self.shuffler.group_by_key(
            (self._shards, partial(emit_shard, self.shuffler.partitions)),
            (counts, partial(emit_counts_to_shards, count_ids)),
            *other_inputs,
        )

    def compare(self, grouping: BlockGrouping) -> list[Hashable]:
        """Compare a plan's pairs, and return the cache keys of its steps and then of any sample."""
        plan = grouping.plan
        # The sample's pairs are not counted beforehand. It gets a task for each shard.
        pair_counts = [*(count.pairs for count in self.count_blocks(plan)), 0]
        cache_keys = _cache_keys(plan)
        group_counts = {
            step: max(pair_counts[step] // _TASK_PAIRS, self.shuffler.partitions)
            for step, cache_key in enumerate(cache_keys)
            if cache_key not in self._groups
        }
        if group_counts:
            shards = self.shards_with_counts(plan, step_ids=plan.step_ids)
            shuffler = self.shuffler.with_at_least(max(group_counts.values()))
            members = shuffler.group_by_key((shards, partial(grouping.emit_groups, group_counts)))
            groups = members.map(partial(grouping.compare_group, cache_keys)).persist()
            for cache_key, tallies in groups.gather(lambda group: (group.cache_key, group.tallies)):
                self._groups[cache_key] = groups
                self._tallies[cache_key].append(tallies)
        return cache_keys

    def groups(self, cache_keys: Sequence[Hashable]) -> SparkParts[BlockGroup]:
        """Return the compared groups of the steps with these cache keys."""
        groups = _union([self._groups[cache_key] for cache_key in cache_keys])
        return groups.filter(lambda group: group.cache_key in cache_keys)

    def tallies(self, cache_keys: Sequence[Hashable]) -> list[GroupTallies]:
        """Return the tallies of those groups."""
        return [tallies for cache_key in cache_keys for tallies in self._tallies[cache_key]]

    def _count_values(self, plan: Plan) -> None:
        # One shuffle counts all fields, so the first field shows whether it has been run.
        if value_count_id(self.schema.names[0], plan) not in self._counts:
            self._count(
                partial(emit_value_counts, self.schema, plan, self.shuffler.partitions),
                partial(reduce_value_counts, self.shuffler.partitions),
            )

    def _count(
        self,
        emit: Callable[[Records], Iterable[ShuffleItem]],
        reduce_values: Callable[[Any], PartitionCounts],
    ) -> None:
        """Run a counting shuffle, cache its results, and bring their summaries to the driver."""
        counts = self.shuffler.group_by_key((self._shards, emit)).map(reduce_values).persist()
        for count_id, summary in counts.gather(lambda part: (part.count_id, part.summary)):
            self._counts[count_id] = counts
            self._summaries[count_id].append(summary)


def _cache_keys(plan: Plan) -> list[Hashable]:
    """Return all that the compared pairs depend on, for each step and then for any sample."""
    step_ids, resting_id = plan.step_ids, plan.resting.fingerprint()
    cache_keys: list[Hashable] = [
        (step_ids[: number + 1], resting_id) for number in range(len(step_ids))
    ]
    if plan.buckets:
        split_ids = tuple(step_ids[number] for number in plan.split_steps)
        cache_keys.append((plan.buckets, plan.seed, split_ids, resting_id))
    return cache_keys


def _union(collections: Sequence[SparkParts[T]]) -> SparkParts[T]:
    """Unite persisted collections, taking each only once however often it is listed."""
    return reduce(SparkParts.union, dict.fromkeys(collections))
