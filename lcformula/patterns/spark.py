"""Work with Spark DataFrames. pyspark is optional, so each function imports it when called."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd

from lcformula import exceptions
from lcformula.files.columns import from_arrow


def literal_column(name: str) -> Any:
    """The Spark column of this literal name, in which a dot does not select a part."""
    from pyspark.sql import functions as sql

    return sql.col("`" + name.replace("`", "``") + "`")


@contextmanager
def unwrap_executor_errors() -> Iterator[None]:
    """If an executor raises one of this package's errors, raise it here without Spark's trace."""
    from pyspark.errors import PySparkException

    try:
        yield
    except PySparkException as error:
        match = re.search(r"^lcformula\.exceptions\.(\w+): (.*)", str(error), re.MULTILINE)
        if match is None:
            raise
        raise getattr(exceptions, match[1])(match[2]) from None


def with_columns(
    data: Any, names: Sequence[str], dtype: str, compute: Callable[[pd.DataFrame], Any]
) -> Any:
    """A Spark DataFrame with further columns, all of the ``dtype`` "double" or "long".

    ``compute`` takes a batch of rows as a pandas DataFrame, and returns a column for each of
    ``names``. A column that already has one of those names is replaced.
    """
    import pyarrow as pa
    from pyspark.sql.types import DoubleType, LongType, StructField, StructType

    # mapInArrow cannot resolve names with dots, so the columns travel under aliases.
    aliases = [f"c{position}" for position in range(len(data.columns))]
    replaced = [alias for alias, name in zip(aliases, data.columns, strict=True) if name in names]
    aliased = data.toDF(*aliases).drop(*replaced)
    kept_names = [name for name in data.columns if name not in names]
    # Spark ignores letter case, so a new name must differ from the others in more than that.
    folded_names = {name.casefold() for name in kept_names}
    new_names = [f"predicted_{name}" if name.casefold() in folded_names else name for name in names]
    spark_type = {"double": DoubleType(), "long": LongType()}[dtype]
    new_fields = [StructField(f"new{position}", spark_type) for position in range(len(names))]

    def extend(batches: Iterator[Any]) -> Iterator[Any]:
        for batch in batches:
            new_columns = pd.DataFrame(compute(from_arrow(batch.rename_columns(kept_names))))
            for field, (_, values) in zip(new_fields, new_columns.items(), strict=True):
                batch = batch.append_column(field.name, pa.array(values.to_numpy()))
            yield batch

    schema = StructType([*aliased.schema.fields, *new_fields])
    return aliased.mapInArrow(extend, schema).toDF(*kept_names, *new_names)
