"""The one way in which the Spark engine moves data between executors."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial, reduce
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import BinaryType, LongType, StructField, StructType

from lcformula.linkage.engines.shuffling import ShuffleItem
from lcformula.linkage.engines.spark_parts import PICKLE_FIELD, CacheHandle, SparkParts
from lcformula.linkage.resolve.parts import Parts

# Some parts, and the map function that turns each of them into keys and values.
ShuffleInput = tuple[Parts[Any], Callable[[Any], Iterable[ShuffleItem]]]

_ITEM_FIELDS = [StructField("slot", LongType()), StructField("key", BinaryType()), PICKLE_FIELD]
# This many numbers for each partition are hashed in the search for its slot. The chance that none
# of them lands in a given partition is about exp(-40).
_TRIES_PER_SLOT = 40


class Shuffler:
    """Groups values by key, across a fixed number of ``partitions``."""

    def __init__(self, session: SparkSession, partitions: int):
        self._session, self.partitions = session, partitions

    def with_at_least(self, partitions: int) -> "Shuffler":
        """Return this shuffler, or a wider one if it has fewer partitions."""
        return self if partitions <= self.partitions else Shuffler(self._session, partitions)

    def group_by_key(self, *inputs: ShuffleInput) -> SparkParts[list[Any]]:
        """Return a part for each key: the list of all values that the inputs emit under it.

        An input's parts may lie on the executors or on the driver.
        """
        as_row = partial(_as_row, self._slots)
        frames: list[DataFrame] = []
        caches: list[CacheHandle] = []
        for parts, emit in inputs:
            if isinstance(parts, SparkParts):
                frames.append(parts.flat_map(emit).map(as_row).to_dataframe(_ITEM_FIELDS))
                caches += parts.caches
            else:
                items = chain.from_iterable(parts.gather(emit))
                table = pa.concat_tables(pa.table(as_row(item)) for item in items)
                frames.append(self._session.createDataFrame(table, StructType(_ITEM_FIELDS)))
        rows = reduce(lambda first, second: first.union(second), frames)
        rows = rows.repartition(self.partitions, "slot").sortWithinPartitions("key")
        return SparkParts(rows, _values_by_key, tuple(caches))

    @cached_property
    def _slots(self) -> list[int]:
        """For each partition, a number that Spark's hash partitioning sends there.

        Hashing the partitions' plain numbers would leave a third of them empty, and crowd others.
        """
        if self.partitions == 1:
            return [0]
        numbers = self._session.range(0, _TRIES_PER_SLOT * self.partitions, numPartitions=1)
        by_partition = numbers.groupBy(sql.pmod(sql.hash("id"), self.partitions)).min("id")
        return [slot for _, slot in sorted(by_partition.collect())]


def _as_row(slots: list[int], item: ShuffleItem) -> dict[str, list[Any]]:
    key, value = item
    return {
        "slot": [slots[sum(key) % len(slots)]],
        "key": [repr(key).encode()],
        "pickle": [cloudpickle.dumps(value)],
    }


def _values_by_key(batches: Iterator[Any]) -> Iterator[list[Any]]:
    """Yield the list of values for each key, from a partition that is sorted by key."""
    rows = chain.from_iterable(
        zip(batch["key"].to_pylist(), batch["pickle"], strict=True) for batch in batches
    )
    for _, key_rows in groupby(rows, itemgetter(0)):
        yield [pickle.loads(cell.as_buffer()) for _, cell in key_rows]
