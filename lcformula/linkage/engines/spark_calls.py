"""Python functions applied to Spark's rows as Arrow tables."""

import pickle
import threading
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import BinaryType, DoubleType, LongType, StructField, StructType

from lcformula._typing import Array
from lcformula.linkage.engines.partitions import signed
from lcformula.patterns.spark import own_errors

T = TypeVar("T")

_RESULT = [StructField("result", BinaryType())]


class Caches:
    """Cached DataFrames, which are released as soon as nothing refers to this object.

    They are computed from those of ``parent``, which therefore last as long.
    """

    def __init__(self, parent: "Caches | None" = None):
        self._parent = parent
        self._kept: list[DataFrame] = []
        weakref.finalize(self, _release, self._kept).atexit = False

    def keep(self, data: DataFrame) -> DataFrame:
        self._kept.append(data.persist())
        return data

    def held_by(self, result: DataFrame) -> DataFrame:
        """A result is computed on use, so it must keep the caches alive."""
        vars(result)["_lcformula_caches"] = self
        return result


def _release(kept: list[DataFrame]) -> None:
    def unpersist() -> None:
        # A session that has stopped has no caches left.
        with suppress(Exception):
            for data in reversed(kept):
                data.unpersist()

    # Garbage may be collected in the middle of this thread's own call to Java.
    thread = threading.Thread(target=unpersist, daemon=True)
    thread.start()
    thread.join(timeout=10)


def arrow_schema(session: SparkSession, fields: Sequence[StructField]) -> Any:
    """The Arrow types in which a session wants these fields."""
    setting = session.conf.get("spark.sql.execution.arrow.useLargeVarTypes")
    return to_arrow_schema(StructType(list(fields)), prefers_large_types=setting == "true")


def from_batches(data: DataFrame, function: Callable[[Any], T]) -> list[T]:
    """``function`` of each Arrow batch, brought to the driver."""

    return _results(as_pickles(data, function))


def as_pickles(data: DataFrame, function: Callable[[Any], Any]) -> DataFrame:
    """``function`` of each Arrow batch, pickled in the column ``result``."""
    return mapped(data, lambda batch: _pickled([function(batch)]), _RESULT)


def from_groups(
    session: SparkSession, grouped: Any, function: Callable[[Any], Iterable[T]]
) -> list[T]:
    """All that ``function`` yields for each group's Arrow table, brought to the driver."""

    schema = arrow_schema(session, _RESULT)

    def run(table):  # type: ignore[no-untyped-def]  # Spark would act on the annotations.
        return pa.table(_pickled(function(table))).cast(schema)

    return _results(grouped.applyInArrow(run, StructType(_RESULT)))


def _pickled(results: Iterable[Any]) -> Any:
    return pa.record_batch({"result": pa.array(map(cloudpickle.dumps, results), pa.binary())})


def _results(data: DataFrame) -> list[Any]:
    with own_errors():
        return [pickle.loads(row.result) for row in data.collect()]


def mapped(
    data: DataFrame, function: Callable[[Any], Any], fields: Sequence[StructField]
) -> DataFrame:
    schema, call = arrow_schema(data.sparkSession, fields), uuid.uuid4()

    # Spark reuses the cache of an equal plan, even if its file has been replaced. No two of these
    # are equal, since each holds a number of its own.
    def run(batches: Iterator[Any], _: object = call) -> Iterator[Any]:
        return (function(batch).cast(schema) for batch in batches)

    return data.mapInArrow(run, StructType(list(fields)))


def of_numbers(session: SparkSession, columns: Mapping[str, Array]) -> DataFrame:
    """A DataFrame from arrays of 64-bit numbers on the driver."""
    arrays = {name: v if v.dtype.kind == "f" else signed(v) for name, v in columns.items()}
    types = (DoubleType() if values.dtype.kind == "f" else LongType() for values in arrays.values())
    return session.createDataFrame(
        pa.table(arrays), StructType(list(map(StructField, arrays, types)))
    )
