"""Python objects on Spark's executors.

Spark schedules, moves and stores them, each pickled in one cell. It never handles a single record,
which would cost it far more than the same work costs NumPy.
"""

import pickle
import threading
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, TypeVar

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import BinaryType, StructField, StructType

from lcformula.estimation.blas import one_blas_thread
from lcformula.linkage.resolve.parts import Parts
from lcformula.patterns.spark import unwrap_executor_errors

T = TypeVar("T")
U = TypeVar("U")

PICKLE_FIELD = StructField("pickle", BinaryType())
# A file is read in tables of about this many bytes. Distinct values are cleaned once in each
# table, so larger ones repeat less work, and take more memory.
_TABLE_BYTES = 16 * 2**20
# The release of a cache is waited for, but for no more than this many seconds, so that a busy
# Spark cannot hang the garbage collector.
_RELEASE_TIMEOUT = 10


class CacheHandle:
    """Keeps a DataFrame cached until nothing refers to this object.

    It holds the handles of the caches that the DataFrame is computed from, so that they outlive it.
    """

    def __init__(self, frame: DataFrame, parents: tuple["CacheHandle", ...]):
        self._parents = parents
        finalizer = weakref.finalize(self, _release, frame.persist())
        # The caches end with the session, so there is nothing to release at exit.
        finalizer.atexit = False


def _release(frame: DataFrame) -> None:
    def unpersist() -> None:
        # This fails if the session has stopped, which then has no caches left.
        with suppress(Exception):
            frame.unpersist()

    # Garbage may be collected while this thread is in a call to Java, so another makes the call.
    thread = threading.Thread(target=unpersist, daemon=True)
    thread.start()
    thread.join(timeout=_RELEASE_TIMEOUT)


@dataclass(frozen=True, eq=False)
class SparkParts(Parts[T]):
    """A distributed collection of Python objects, much like an RDD.

    Transformations are lazy, and a chain of them runs as one Python call for each partition.

    Attributes
    ----------
    frame : DataFrame
        The rows that the parts are made from.
    read : callable
        Takes the Arrow batches of one partition of ``frame``, and yields its parts.
    caches : tuple of CacheHandle
        The caches that ``frame`` is computed from.
    """

    frame: DataFrame
    read: Callable[[Iterator[Any]], Iterator[T]]
    caches: tuple[CacheHandle, ...] = ()

    def flat_map(self, function: Callable[[T], Iterable[U]]) -> "SparkParts[U]":
        """Replace each part with all the parts that ``function`` returns for it."""
        # The closure is pickled, and so must not refer to `self` and its DataFrame.
        read = self.read

        def read_and_apply(batches: Iterator[Any]) -> Iterator[U]:
            return chain.from_iterable(map(function, read(batches)))

        return SparkParts(self.frame, read_and_apply, self.caches)

    def map(self, function: Callable[[T], U]) -> "SparkParts[U]":
        return self.flat_map(lambda part: [function(part)])

    def filter(self, predicate: Callable[[T], bool]) -> "SparkParts[T]":
        """Keep the parts for which ``predicate`` is true."""
        return self.flat_map(lambda part: [part] if predicate(part) else [])

    def gather(self, function: Callable[[T], U]) -> list[U]:
        with unwrap_executor_errors():
            return [pickle.loads(row.pickle) for row in self.map(function)._pickles().collect()]

    def persist(self) -> "SparkParts[T]":
        """Return the same parts, to be computed once and cached for as long as they are in use."""
        frame = self._pickles()
        return SparkParts(frame, _unpickle, (CacheHandle(frame, self.caches),))

    def union(self, other: "SparkParts[T]") -> "SparkParts[T]":
        """Return the parts of both. Each must come from :meth:`persist`, to be read alike."""
        return replace(self, frame=self.frame.union(other.frame), caches=self.caches + other.caches)

    def to_dataframe(self, fields: Sequence[StructField]) -> DataFrame:
        """Concatenate parts that are Arrow tables or dicts of columns, with these fields."""
        schema, read, session = StructType(list(fields)), self.read, self.frame.sparkSession
        has_large_types = session.conf.get("spark.sql.execution.arrow.useLargeVarTypes") == "true"
        arrow_schema = to_arrow_schema(schema, prefers_large_types=has_large_types)
        call_id = uuid.uuid4()

        # Spark reuses the cache of an equal query plan, even if its file has been replaced. The
        # unused default argument makes this function, and so the plan, unlike any other.
        def write_batches(batches: Iterator[Any], _: object = call_id) -> Iterator[Any]:
            with one_blas_thread():
                for part in read(batches):
                    yield from pa.table(part).cast(arrow_schema).to_batches()

        result = self.frame.mapInArrow(write_batches, schema)
        # The DataFrame keeps alive the caches that it reads.
        vars(result)["_lcformula_caches"] = self.caches
        return result

    def _pickles(self) -> DataFrame:
        rows = self.map(lambda part: {"pickle": [cloudpickle.dumps(part)]})
        return rows.to_dataframe([PICKLE_FIELD])


def arrow_tables(frame: DataFrame) -> SparkParts[Any]:
    """Return the rows of a DataFrame as parts that are Arrow tables."""
    return SparkParts(frame, _combine_batches)


def _combine_batches(batches: Iterator[Any]) -> Iterator[Any]:
    buffer, buffer_bytes = [], 0
    for batch in batches:
        buffer.append(batch)
        buffer_bytes += batch.nbytes
        if buffer_bytes >= _TABLE_BYTES:
            yield pa.Table.from_batches(buffer)
            buffer, buffer_bytes = [], 0
    if buffer:
        yield pa.Table.from_batches(buffer)


def _unpickle(batches: Iterator[Any]) -> Iterator[Any]:
    return (pickle.loads(cell.as_buffer()) for batch in batches for cell in batch["pickle"])
