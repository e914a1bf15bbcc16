"""Spark DataFrames of comparisons: counted on Spark for a fit, and scored there."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd

from lcformula import exceptions, limits
from lcformula.files.columns import from_arrow


def column(name: str) -> Any:
    """A column by its literal name, dots and all."""
    from pyspark.sql import functions as sql

    return sql.col("`" + name.replace("`", "``") + "`")


@contextmanager
def own_errors() -> Iterator[None]:
    """Raise an error of ours from an executor as itself, without Spark's stack trace."""
    from pyspark.errors import PySparkException

    try:
        yield
    except PySparkException as error:
        found = re.search(r"^lcformula\.exceptions\.(\w+): (.*)", str(error), re.MULTILINE)
        if found is None:
            raise
        raise getattr(exceptions, found[1])(found[2]) from None


def collapse(
    data: Any, keys: Sequence[str], sums: Sequence[str], rows: str, never_blank: str | None
) -> pd.DataFrame:
    """The distinct rows of ``keys``, with the ``sums``, and their number in the column ``rows``.

    A group with a negative number sums to it, and one with a blank in ``never_blank`` to a blank,
    so that the usual checks see the fault.
    """
    from pyspark.sql import functions as sql

    totals = [sql.count("*").alias(rows)]
    for name in sums:
        number = sql.nanvl(column(name).cast("double"), sql.lit(None))
        total = sql.sum(number)
        if name == never_blank:
            total = sql.when(sql.count(number) == sql.count("*"), total)
        totals.append(sql.when(sql.min(number) < 0, sql.min(number)).otherwise(total).alias(name))
    grouped = data.groupBy(*map(column, keys)).agg(*totals)
    table = grouped.limit(limits.PATTERNS_FROM_SPARK + 1).toArrow()
    advice = "List the fields, so as to leave out ids."
    limits.enforce(len(table), limits.PATTERNS_FROM_SPARK, "Distinct rows from Spark", advice)
    return from_arrow(table.sort_by([(name, "ascending") for name in keys]))


def with_columns(
    data: Any, names: Sequence[str], kind: str, compute: Callable[[pd.DataFrame], Any]
) -> Any:
    """``data`` with further columns of one Spark type, computed a batch at a time."""
    import pyarrow as pa
    from pyspark.sql.types import DoubleType, LongType, StructField, StructType

    # mapInArrow cannot resolve names with dots, so the columns travel under plain ones.
    plain = data.toDF(*(f"c{place}" for place in range(len(data.columns))))
    # An earlier prediction is replaced, but Spark must not drop a name in another case with it.
    plain = plain.drop(*(f"c{place}" for place, name in enumerate(data.columns) if name in names))
    given = [name for name in data.columns if name not in names]
    taken = {name.casefold() for name in given}
    names = [f"predicted_{name}" if name.casefold() in taken else name for name in names]
    own_type = {"double": DoubleType(), "long": LongType()}[kind]
    added = [StructField(f"new{place}", own_type) for place in range(len(names))]

    def extend(batches: Iterator[Any]) -> Iterator[Any]:
        for batch in batches:
            values = pd.DataFrame(compute(from_arrow(batch.rename_columns(given))))
            for field, (_, own) in zip(added, values.items(), strict=True):
                batch = batch.append_column(field.name, pa.array(own.to_numpy()))
            yield batch

    return plain.mapInArrow(extend, StructType([*plain.schema.fields, *added])).toDF(*given, *names)
