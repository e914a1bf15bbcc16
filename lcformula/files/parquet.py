"""Parquet files, and folders of them."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet

from lcformula.exceptions import DataError
from lcformula.files.columns import arrow_reader, from_arrow


def read_parquet(content: bytes, path: Path) -> pd.DataFrame:
    try:
        table = pyarrow.parquet.ParquetFile(arrow_reader(content)).read()
    except (pa.ArrowException, OSError):
        raise DataError(f"{path} cannot be read: it is damaged, or is not Parquet.") from None
    return from_arrow(table)


def read_parquet_folder(path: Path) -> pd.DataFrame:
    """Folders such as ``zip=00731`` give a column of text, which keeps its zeros."""
    try:
        parts = pyarrow.dataset.dataset(path, format="parquet")
        if not parts.files:
            raise DataError(f"{path} is a directory with no Parquet file in it.")
        folders = (name for file in parts.files for name in Path(file).relative_to(path).parts[:-1])
        keys = pa.schema({name.split("=")[0]: pa.string() for name in folders if "=" in name})
        # A column that is blank throughout one file has no type there.
        schemas = [part.physical_schema for part in parts.get_fragments()]
        stored = pa.unify_schemas(schemas, promote_options="permissive")
        fields = [*stored, *(key for key in keys if key.name not in stored.names)]
        schema = pa.schema(fields, stored.metadata)
        partitions = pyarrow.dataset.partitioning(
            pa.schema(map(schema.field, keys.names)), flavor="hive"
        )
        table = pyarrow.dataset.dataset(path, schema, "parquet", partitioning=partitions).to_table()
    except (pa.ArrowException, OSError):
        raise DataError(
            f"{path} cannot be read: a directory must hold Parquet files alone, whose columns "
            "agree in type."
        ) from None
    return from_arrow(table)
