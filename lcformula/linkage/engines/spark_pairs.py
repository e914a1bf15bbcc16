"""The compared pairs of one plan, in the Spark engine."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql.types import DataType, DoubleType, StringType, StructField

from lcformula._typing import Array
from lcformula.linkage.blocking.chunks import Batch
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.engines.groups import BlockGroup, BlockGrouping
from lcformula.linkage.engines.interface import T
from lcformula.linkage.engines.listed_pairs import ListedPairJoin
from lcformula.linkage.engines.spark_cache import SparkCache
from lcformula.linkage.engines.spark_components import by_component
from lcformula.linkage.engines.spark_parts import SparkParts
from lcformula.linkage.model.frequencies import Frequencies
from lcformula.linkage.model.pair_table import PairTable
from lcformula.linkage.resolve.decision import KeyedPairs
from lcformula.linkage.resolve.parts import Parts, RowsT, SinglePart, concatenate_rows
from lcformula.patterns.distinct import find_sorted

# A larger block is cut into slices of at most about this many records. A tile of two such slices
# has 9 million pairs, which keep a core busy for a few seconds.
TILE_RECORDS = 3000
# People are resolved in parts of at most about this many pairs, which take up to a gigabyte.
PART_PAIRS = 3_000_000


class SparkPlanPairs:
    """Compares the pairs of a plan, and then serves them. :class:`PlanPairs` describes the methods.

    ``id_types`` has the Spark type of each file's ids.
    """

    def __init__(self, cache: SparkCache, plan: Plan, id_types: Sequence[DataType]):
        self._cache, self.plan, self._id_types = cache, plan, id_types
        self._grouping = BlockGrouping(cache.schema, plan, TILE_RECORDS)
        cache_keys = cache.compare(self._grouping)
        self._step_keys = cache_keys[: len(plan.steps)]
        self._sample_keys = cache_keys[len(plan.steps) :]
        makes_candidates = [step.makes_candidates for step in plan.steps]
        candidate_keys = list(compress(self._step_keys, makes_candidates))
        tallies = [
            [group.all_pairs for group in cache.tallies(candidate_keys)],
            [group.active_pairs for group in cache.tallies(self._step_keys)],
            self.map_sample(Batch.tally),
        ]
        self.table = PairTable.from_tallies(cache.schema, plan, tallies, cache.active_sizes(plan))

    def frequencies(self, name: str) -> Frequencies:
        return self._cache.frequencies(name, self.plan)

    def map(self, function: Callable[[Batch], T], wanted: Array | None = None) -> list[T]:
        return self._batches(wanted).gather(function)

    def map_sample(self, function: Callable[[Batch], T]) -> list[T]:
        if not self._sample_keys:
            return []
        groups = self._cache.groups(self._sample_keys)
        return groups.flat_map(self._grouping.sample_batches).gather(function)

    def map_listed(self, function: Callable[[Batch], T], left: Array, right: Array) -> list[T]:
        listed = SinglePart(KeyedPairs(left, right, np.zeros(len(left))))
        return self._map_with_probabilities(lambda batch, _: batch, listed).gather(function)

    def connected(self, function: Callable[[Batch], RowsT], wanted: Array) -> SparkParts[RowsT]:
        plan, table = self.plan, self.table

        def apply(group: BlockGroup) -> RowsT:
            return concatenate_rows([function(batch) for batch in group.batches(plan, wanted)])

        pairs = self._cache.groups(self._step_keys).map(apply)
        is_wanted = find_sorted(wanted, table.numbers) >= 0
        wanted_pairs = np.maximum(table.counted, table.candidates) @ is_wanted
        # The added pair ensures one part even if no pair is wanted.
        part_count = math.ceil((wanted_pairs + 1) / PART_PAIRS)
        return by_component(pairs, self._cache.shuffler, part_count).persist()

    def candidate_table(self, function: Callable[[Batch], Any]) -> DataFrame:
        batches = self._batches().filter(lambda batch: batch.are_candidates)
        return batches.map(function).to_dataframe(self._table_fields(self._cache.schema.names))

    def listed_table(
        self, function: Callable[[Batch, Array], Any], listed: Parts[KeyedPairs]
    ) -> DataFrame:
        return self._map_with_probabilities(function, listed).to_dataframe(self._table_fields([]))

    def _batches(self, wanted_patterns: Array | None = None) -> SparkParts[Batch]:
        batches = partial(BlockGroup.batches, plan=self.plan, wanted_patterns=wanted_patterns)
        return self._cache.groups(self._step_keys).flat_map(batches)

    def _map_with_probabilities(
        self, function: Callable[[Batch, Array], T], listed: Parts[KeyedPairs]
    ) -> SparkParts[T]:
        """Compare listed pairs, and apply ``function`` to each batch and its probabilities."""
        shuffler = self._cache.shuffler
        join = ListedPairJoin(self._cache.schema, self.plan, shuffler.partitions)
        shards = self._cache.shards_with_counts(self.plan, (listed, join.emit_requests))
        pairs_and_records = shuffler.group_by_key((shards, join.emit_records))
        return pairs_and_records.flat_map(join.compare).map(lambda arguments: function(*arguments))

    def _table_fields(self, level_columns: Sequence[str]) -> list[StructField]:
        """Return the Spark fields of a table of pairs that ends with these columns of levels."""
        schema, id_types = self._cache.schema, self._id_types
        if schema.has_file_names and len(set(id_types)) > 1:
            # Either side can come from any file, so ids of different types are given as text.
            id_types = [StringType()]
        fields = []
        for side, id_type in {"left": id_types[0], "right": id_types[-1]}.items():
            if schema.has_file_names:
                fields.append(StructField(f"{side}_file", StringType()))
            fields.append(StructField(f"{side}_id", id_type))
        fields += [StructField(name, DoubleType()) for name in ("score", "probability")]
        return fields + [StructField(name, StringType()) for name in level_columns]
