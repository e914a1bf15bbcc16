"""Python objects on Spark's executors.

Spark schedules, moves and stores them, each pickled in one cell. It never sees a single record,
whose handling would cost it far more than ours costs NumPy.
"""

import pickle
import threading
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import chain, groupby
from typing import Any, TypeVar

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import BinaryType, LongType, StructField, StructType

from lcformula.estimation.blas import one_blas_thread
from lcformula.linkage.resolve.parts import Parts
from lcformula.patterns.spark import own_errors

T = TypeVar("T")
U = TypeVar("U")

# An address is a number, which picks a partition, and then any further numbers.
Letter = tuple[tuple[int, ...], Any]

_PICKLE = [StructField("pickle", BinaryType())]
_LETTER = [StructField("slot", LongType()), StructField("address", BinaryType()), *_PICKLE]
# A file is read in parts of about this size, since its distinct values are cleaned once in each.
_BYTES_AT_ONCE = 16 * 2**20


class _Cache:
    """A cached DataFrame, released as soon as nothing refers to this object."""

    def __init__(self, data: DataFrame, sources: tuple["_Cache", ...]):
        self._sources = sources
        weakref.finalize(self, _release, data.persist()).atexit = False


def _release(data: DataFrame) -> None:
    def unpersist() -> None:
        # A session that has stopped has no caches left.
        with suppress(Exception):
            data.unpersist()

    # Garbage may be collected in the middle of this thread's own call to Java.
    thread = threading.Thread(target=unpersist, daemon=True)
    thread.start()
    thread.join(timeout=10)


@dataclass(frozen=True, eq=False)
class SparkParts(Parts[T]):
    """The objects that ``read`` makes of each partition of ``rows``, as Arrow batches.

    Steps are put off until their results are needed, and then run as one Python call. The
    ``caches`` are those that the rows are computed from.
    """

    rows: DataFrame
    read: Callable[[Iterator[Any]], Iterator[T]]
    caches: tuple[_Cache, ...] = ()

    def expand(self, function: Callable[[T], Iterable[U]]) -> "SparkParts[U]":
        """As :meth:`map`, with any number of results for each part."""
        read = self.read
        return SparkParts(
            self.rows, lambda rows: chain.from_iterable(map(function, read(rows))), self.caches
        )

    def map(self, function: Callable[[T], U]) -> "SparkParts[U]":
        return self.expand(lambda part: [function(part)])

    def gather(self, function: Callable[[T], U]) -> list[U]:
        with own_errors():
            return [pickle.loads(row.pickle) for row in self.map(function)._pickles().collect()]

    def kept(self) -> "SparkParts[T]":
        """The same parts, computed once and cached."""
        rows = self._pickles()
        return SparkParts(rows, _unpickled, (_Cache(rows, self.caches),))

    def beside(self, other: "SparkParts[T]") -> "SparkParts[T]":
        """Together with others. Both must be kept."""
        return replace(self, rows=self.rows.union(other.rows), caches=self.caches + other.caches)

    def table(self, fields: Sequence[StructField]) -> DataFrame:
        """The DataFrame of parts that are Arrow tables. It keeps the caches alive."""
        session, read, call = self.rows.sparkSession, self.read, uuid.uuid4()
        is_large = session.conf.get("spark.sql.execution.arrow.useLargeVarTypes") == "true"
        schema = to_arrow_schema(StructType(list(fields)), prefers_large_types=is_large)

        # Spark reuses the cache of an equal plan, even if its file has been replaced. No two of
        # these are equal, since each holds a number of its own.
        def run(batches: Iterator[Any], _: object = call) -> Iterator[Any]:
            with one_blas_thread():
                for part in read(batches):
                    yield from pa.table(part).cast(schema).to_batches()

        result = self.rows.mapInArrow(run, StructType(list(fields)))
        vars(result)["_lcformula_caches"] = self.caches
        return result

    def _pickles(self) -> DataFrame:
        return self.map(lambda part: {"pickle": [cloudpickle.dumps(part)]}).table(_PICKLE)


def tables_of(data: DataFrame) -> SparkParts[Any]:
    """The rows of a DataFrame, as Arrow tables."""
    return SparkParts(data, _in_tables)


def _in_tables(batches: Iterator[Any]) -> Iterator[Any]:
    waiting, size = [], 0
    for batch in batches:
        waiting.append(batch)
        if (size := size + batch.nbytes) >= _BYTES_AT_ONCE:
            yield pa.Table.from_batches(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting)


def _unpickled(batches: Iterator[Any]) -> Iterator[Any]:
    return (pickle.loads(cell.as_buffer()) for batch in batches for cell in batch["pickle"])


def _by_address(batches: Iterator[Any]) -> Iterator[list[Any]]:
    rows = (row for b in batches for row in zip(b["address"].to_pylist(), b["pickle"], strict=True))
    for _, letters in groupby(rows, lambda row: row[0]):
        yield [pickle.loads(cell.as_buffer()) for _, cell in letters]


class Post:
    """Moves pieces of parts between so many ``partitions``."""

    def __init__(self, session: SparkSession, partitions: int):
        self._session, self.partitions = session, partitions

    def with_at_least(self, partitions: int) -> "Post":
        return self if partitions <= self.partitions else Post(self._session, partitions)

    @cached_property
    def _slots(self) -> list[int]:
        """For each partition, a number that Spark's hash sends there.

        Plain numbers would leave a third of the partitions empty, and crowd others.
        """
        if self.partitions == 1:
            return [0]
        numbers = self._session.range(0, 40 * self.partitions, numPartitions=1)
        by_partition = numbers.groupBy(sql.pmod(sql.hash("id"), self.partitions)).min("id")
        return [slot for _, slot in sorted(by_partition.collect())]

    def deliver(
        self, *senders: tuple[Parts[Any], Callable[[Any], Iterable[Letter]]]
    ) -> SparkParts[list[Any]]:
        """For each address, all the pieces that these functions of these parts send to it."""
        slots, mail, caches = self._slots, [], list[_Cache]()

        def stamped(letter: Letter) -> dict[str, list[Any]]:
            address, piece = letter
            return {
                "slot": [slots[sum(address) % len(slots)]],
                "address": [repr(address).encode()],
                "pickle": [cloudpickle.dumps(piece)],
            }

        for parts, send in senders:
            if isinstance(parts, SparkParts):
                mail.append(parts.expand(send).map(stamped).table(_LETTER))
                caches += parts.caches
            else:
                letters = map(stamped, chain.from_iterable(parts.gather(send)))
                table = pa.concat_tables(map(pa.table, letters))
                mail.append(self._session.createDataFrame(table, StructType(_LETTER)))
        rows = reduce(lambda a, b: a.union(b), mail).repartition(self.partitions, "slot")
        return SparkParts(rows.sortWithinPartitions("address"), _by_address, tuple(caches))
