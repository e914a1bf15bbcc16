"""Python functions applied to Spark's rows as Arrow tables."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import LongType, StructField, StructType

from lcformula._typing import Array
from lcformula.linkage.engines.partitions import signed
from lcformula.patterns.spark import own_errors

T = TypeVar("T")


def from_batches(data: DataFrame, function: Callable[[Any], T]) -> list[T]:
    """``function`` of each Arrow batch, brought to the driver."""

    def run(batches: Iterator[Any]) -> Iterator[Any]:
        for batch in batches:
            yield pa.record_batch({"result": [pickle.dumps(function(batch))]})

    return _results(data.mapInArrow(run, "result binary"))


def from_groups(grouped: Any, function: Callable[[Any], Iterable[T]]) -> list[T]:
    """All that ``function`` yields for each group's Arrow table, brought to the driver."""

    def run(table):  # type: ignore[no-untyped-def]  # Spark would act on the annotations.
        return pa.table({"result": pa.array(map(pickle.dumps, function(table)), pa.binary())})

    return _results(grouped.applyInArrow(run, "result binary"))


def _results(data: DataFrame) -> list[Any]:
    with own_errors():
        return [pickle.loads(row.result) for row in data.collect()]


def mapped(
    data: DataFrame, function: Callable[[Any], Any], fields: Sequence[StructField]
) -> DataFrame:
    return data.mapInArrow(lambda batches: map(function, batches), StructType(list(fields)))


def of_numbers(session: SparkSession, columns: Mapping[str, Array]) -> DataFrame:
    """A DataFrame from arrays of 64-bit numbers on the driver."""
    table = pa.table({name: signed(numbers) for name, numbers in columns.items()})
    return session.createDataFrame(
        table, StructType([StructField(name, LongType()) for name in columns])
    )
