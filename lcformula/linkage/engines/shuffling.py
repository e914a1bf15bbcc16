"""What goes into a shuffle and what comes out, in a form that needs no Spark.

A shuffle works like Spark's ``groupByKey``. Its map functions, which are named ``emit_...``, turn
each part into items of a key and a value. The reduce side then gets the list of all values for one
key, in no fixed order. A value is a whole Python object with many rows, never a single record.
"""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from lcformula._typing import Array
from lcformula.linkage.resolve.parts import RowsT, split_by_partition, take_rows

T = TypeVar("T")

# The sum of a key's numbers, modulo the number of partitions, picks its partition.
ShuffleKey = tuple[int, ...]
ShuffleItem = tuple[ShuffleKey, Any]

# Values that are all emitted under this key end up together, on one executor.
SINGLE_KEY: ShuffleKey = (0,)


def emit_by_hash(rows: RowsT, hashes: Array, partitions: int) -> Iterator[ShuffleItem]:
    """Split a named tuple of arrays among the partitions, by a hash for each of its rows.

    Partition 0 gets a value even if it has no rows, so that a shuffle always has a result.
    """
    for partition, places in split_by_partition(hashes, partitions):
        yield (partition,), take_rows(rows, places)


def of_type(value_type: type[T], values: Iterable[Any]) -> list[T]:
    """Pick out the values of one type, where a shuffle has brought several types together."""
    return [value for value in values if isinstance(value, value_type)]
