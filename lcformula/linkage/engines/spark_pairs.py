"""The pairs of the Spark engine. Each step is compared once, and its patterns are cached."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql.types import DataType, DoubleType, StringType, StructField

from lcformula._typing import Array
from lcformula.linkage.blocking.chunks import Batch
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.blocking.sizes import RuleCount
from lcformula.linkage.engines import shards
from lcformula.linkage.engines.groups import BlockGroup, BlockGrouping
from lcformula.linkage.engines.interface import T
from lcformula.linkage.engines.shards import Answer, Letters
from lcformula.linkage.engines.spark_components import by_component
from lcformula.linkage.engines.spark_parts import Post, SparkParts
from lcformula.linkage.model.frequencies import Frequencies
from lcformula.linkage.model.pair_table import PairTable, PatternCounts
from lcformula.linkage.records.coded import Records
from lcformula.linkage.resolve.decision import KeyedPairs
from lcformula.linkage.resolve.parts import Parts, RowsT, SinglePart, joined
from lcformula.linkage.schema.schema import Schema
from lcformula.patterns.distinct import places_in

# A tile of two such parts has 9 million pairs, which keep a core busy for a few seconds.
TILE_RECORDS = 3000
# People are resolved in parts of at most about this many pairs, which take up to a gigabyte.
PART_PAIRS = 3_000_000
# So many pairs are worth a task of their own, however few their records are.
_TASK_PAIRS = 10_000_000


def to_own_address(owners: int, records: Records) -> Letters:
    yield (shards.number_of(records, owners),), records


class SparkPasses:
    """What is known of the shards' values, blocks and pairs, which a longer plan uses again."""

    def __init__(self, records: SparkParts[Records], schema: Schema, post: Post):
        self.records, self.schema, self.post = records, schema, post
        self._answers: dict[Hashable, SparkParts[Answer]] = {}
        self._summaries: dict[Hashable, list[Any]] = defaultdict(list)
        self._sizes: dict[int, list[int]] = {}
        self._groups: dict[Hashable, SparkParts[BlockGroup]] = {}
        self._tallies: dict[Hashable, list[tuple[PatternCounts, PatternCounts]]] = defaultdict(list)

    def _ask(self, ask: Callable[[Records], Letters], answer: Callable[[Any], Answer]) -> None:
        answers = self.post.deliver((self.records, ask)).map(answer).kept()
        for topic, summary in answers.gather(lambda answer: answer[:2]):
            self._answers[topic] = answers
            self._summaries[topic].append(summary)

    def count(self, plan: Plan) -> list[RuleCount]:
        topics = list(map(plan.step_name, range(len(plan.steps))))
        lacking = [topics.index(t) for t in dict.fromkeys(topics) if t not in self._answers]
        if lacking:
            self._ask(
                partial(shards.ask_for_blocks, self.schema, plan, lacking, self.post.partitions),
                partial(shards.answer_for_blocks, self.schema, plan, self.post.partitions),
            )
        return [RuleCount.total(self._summaries[topic]) for topic in topics]

    def _count_values(self, plan: Plan) -> None:
        """One pass counts those of all fields."""
        if shards.value_topic(self.schema.names[0], plan) not in self._answers:
            self._ask(
                partial(shards.ask_for_values, self.schema, plan, self.post.partitions),
                partial(shards.answer_for_values, self.post.partitions),
            )

    def frequencies(self, name: str, plan: Plan) -> Frequencies:
        self._count_values(plan)
        values = pd.concat(self._summaries[shards.value_topic(name, plan)])
        return Frequencies.of_records(np.bincount(values.index, values))

    def with_replies(self, plan: Plan, steps: int, *further: Any) -> SparkParts[list[Any]]:
        """Each shard with the replies on its values and its first steps, and any further mail."""
        self._count_values(plan)
        topics = [shards.value_topic(name, plan) for name in self.schema.names]
        topics += map(plan.step_name, range(steps))
        answers = _together([self._answers[topic] for topic in topics])
        return self.post.deliver(
            (self.records, partial(to_own_address, self.post.partitions)),
            (answers, lambda answer: answer.letters(topics)),
            *further,
        )

    def compare(self, grouping: BlockGrouping) -> list[Hashable]:
        """The names of the plan's steps and then of any sample, all of which are now compared."""
        plan, counts = grouping.plan, self.count(grouping.plan)
        steps, resting = tuple(map(plan.step_name, range(len(plan.steps)))), plan.resting.name()
        names: list[Hashable] = [(steps[: n + 1], resting) for n in range(len(steps))]
        if plan.buckets:
            split = tuple(
                name for name, step in zip(steps, plan.steps, strict=True) if step.largest
            )
            names.append((plan.buckets, plan.seed, split, resting))
        if lacking := [number for number, name in enumerate(names) if name not in self._groups]:
            informed = self.with_replies(plan, len(plan.steps))
            pairs = [*(count.pairs for count in counts), 0]
            tasks = {n: max(pairs[n] // _TASK_PAIRS, self.post.partitions) for n in lacking}
            post = self.post.with_at_least(max(tasks.values()))
            groups = post.deliver((informed, partial(grouping.send, tasks)))
            kept = groups.map(partial(grouping.compare, names)).kept()
            for name, tallies in kept.gather(lambda group: (group.name, group.tallies)):
                self._groups[name] = kept
                self._tallies[name].append(tallies)
        return names

    def active_sizes(self, plan: Plan) -> list[int]:
        if (name := plan.resting.name()) not in self._sizes:
            self._sizes[name] = np.sum(self.records.gather(plan.active_sizes), axis=0).tolist()
        return self._sizes[name]

    def tallies(self, names: Sequence[Hashable], active: bool) -> list[PatternCounts]:
        return [both[active] for name in names for both in self._tallies[name]]

    def groups(self, names: Sequence[Hashable]) -> SparkParts[BlockGroup]:
        stored = _together([self._groups[name] for name in names])
        return stored.expand(lambda group: [group] * (group.name in names))


def _together(parts: Sequence[SparkParts[T]]) -> SparkParts[T]:
    return reduce(SparkParts.beside, dict.fromkeys(parts))


class SparkPlanPairs:
    """The compared pairs of a plan, among files with ids of these types."""

    def __init__(self, passes: SparkPasses, plan: Plan, id_types: Sequence[DataType]):
        self._passes, self.plan, self._id_types = passes, plan, id_types
        self._grouping = BlockGrouping(passes.schema, plan, passes.post.partitions, TILE_RECORDS)
        names = passes.compare(self._grouping)
        self._steps, self._sample = names[: len(plan.steps)], names[len(plan.steps) :]
        candidates = [n for n, s in zip(self._steps, plan.steps, strict=True) if s.makes_candidates]
        tallies = [
            passes.tallies(candidates, active=False),
            passes.tallies(self._steps, active=True),
            self.map_sample(Batch.tally),
        ]
        self.table = PairTable.from_tallies(passes.schema, plan, tallies, passes.active_sizes(plan))

    def frequencies(self, name: str) -> Frequencies:
        return self._passes.frequencies(name, self.plan)

    def _batches(self, wanted: Array | None = None) -> SparkParts[Batch]:
        return self._passes.groups(self._steps).expand(
            partial(BlockGroup.batches, plan=self.plan, wanted=wanted)
        )

    def map(self, function: Callable[[Batch], T], wanted: Array | None = None) -> list[T]:
        return self._batches(wanted).gather(function)

    def map_sample(self, function: Callable[[Batch], T]) -> list[T]:
        if not self._sample:
            return []
        return (
            self._passes.groups(self._sample)
            .expand(self._grouping.sampled_batches)
            .gather(function)
        )

    def connected(self, function: Callable[[Batch], RowsT], wanted: Array) -> SparkParts[RowsT]:
        plan, table = self.plan, self.table
        pairs = self._passes.groups(self._steps).map(
            lambda group: joined(list(map(function, group.batches(plan, wanted))))
        )
        most = np.maximum(table.counted, table.candidates) @ (places_in(wanted, table.numbers) >= 0)
        return by_component(pairs, self._passes.post, math.ceil((most + 1) / PART_PAIRS)).kept()

    def _listed(self, listed: Parts[KeyedPairs]) -> SparkParts[tuple[Batch, Array]]:
        informed = self._passes.with_replies(self.plan, 0, (listed, self._grouping.ask_for_listed))
        brought = self._passes.post.deliver((informed, self._grouping.send_listed))
        return brought.expand(self._grouping.listed_batches)

    def map_listed(self, function: Callable[[Batch], T], left: Array, right: Array) -> list[T]:
        listed = SinglePart(KeyedPairs(left, right, np.zeros(len(left))))
        return self._listed(listed).gather(lambda found: function(found[0]))

    def _fields(self, levels: Sequence[str]) -> list[StructField]:
        schema, ids = self._passes.schema, self._id_types
        if schema.has_file_names and len(set(ids)) > 1:
            ids = [StringType()]
        fields = []
        for side, id_type in {"left": ids[0], "right": ids[-1]}.items():
            fields += [StructField(f"{side}_file", StringType())] * schema.has_file_names
            fields.append(StructField(f"{side}_id", id_type))
        fields += [StructField(name, DoubleType()) for name in ("score", "probability")]
        return fields + [StructField(name, StringType()) for name in levels]

    def candidate_table(self, function: Callable[[Batch], Any]) -> DataFrame:
        batches = self._batches().expand(lambda batch: [batch] * batch.are_candidates)
        return batches.map(function).table(self._fields(self._passes.schema.names))

    def listed_table(
        self, function: Callable[[Batch, Array], Any], listed: Parts[KeyedPairs]
    ) -> DataFrame:
        return self._listed(listed).map(lambda found: function(*found)).table(self._fields([]))
