"""Spark DataFrames of comparisons: counted on Spark for a fit, and scored there."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd

from lcformula import exceptions, limits
from lcformula.files.reading import from_arrow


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
    data: Any, keys: Sequence[str], sums: Sequence[str], count: str | None
) -> pd.DataFrame:
    """The distinct rows of ``keys``, with the ``sums``, and a count of rows named ``count``.

    A group with a negative number sums to it, so that the usual checks see the fault.
    """
    from pyspark.sql import functions as sql

    totals = [sql.count("*").alias(count)] if count else []
    for place, name in enumerate(sums):
        own = column(name)
        # Unless rows are counted, the first sum is the counts, which cannot be blank.
        total = (
            sql.when(sql.count(own) == sql.count("*"), sql.sum(own))
            if not count and not place
            else sql.sum(own)
        )
        totals.append(
            sql.when(sql.min(own) < 0, sql.min(own)).otherwise(total).cast("double").alias(name)
        )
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

    data = data.drop(*names)
    given = data.columns
    # mapInArrow cannot resolve names with dots, so the columns travel under plain ones.
    plain = data.toDF(*(f"c{place}" for place in range(len(given))))
    own_type = {"double": DoubleType(), "long": LongType()}[kind]
    added = [StructField(f"new{place}", own_type) for place in range(len(names))]

    def extend(batches: Iterator[Any]) -> Iterator[Any]:
        for batch in batches:
            values = pd.DataFrame(compute(from_arrow(batch.rename_columns(given))))
            for field, (_, own) in zip(added, values.items(), strict=True):
                batch = batch.append_column(field.name, pa.array(own.to_numpy()))
            yield batch

    return plain.mapInArrow(extend, StructType([*plain.schema.fields, *added])).toDF(*given, *names)
