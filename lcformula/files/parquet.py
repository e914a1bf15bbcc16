"""Read Parquet files, and folders of them."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet

from lcformula.exceptions import DataError
from lcformula.files.columns import arrow_reader, from_arrow


def read_parquet(content: bytes, path: Path) -> pd.DataFrame:
    """A Parquet file's content as a DataFrame. ``path`` is only for the error."""
    try:
        table = pyarrow.parquet.ParquetFile(arrow_reader(content)).read()
    except (pa.ArrowException, OSError):
        raise DataError(f"{path} cannot be read: it is damaged, or is not Parquet.") from None
    return from_arrow(table)


def read_parquet_folder(path: Path) -> pd.DataFrame:
    """All the Parquet files in a folder and its subfolders, as one DataFrame.

    A partition such as ``zip=00731`` gives a column of text, which keeps its zeros.
    """
    try:
        dataset = pyarrow.dataset.dataset(path, format="parquet")
        if not dataset.files:
            raise DataError(f"{path} is a directory with no Parquet file in it.")
        keys = _partition_keys(dataset.files, path)
        schema = _common_schema(dataset, keys)
        key_schema = pa.schema(map(schema.field, keys))
        partitioning = pyarrow.dataset.partitioning(key_schema, flavor="hive")
        dataset = pyarrow.dataset.dataset(path, schema, "parquet", partitioning=partitioning)
        table = dataset.to_table()
    except (pa.ArrowException, OSError):
        raise DataError(
            f"{path} cannot be read: a directory must hold Parquet files alone, whose columns "
            "agree in type."
        ) from None
    return from_arrow(table)


def _partition_keys(files: list[str], root: Path) -> list[str]:
    """The distinct keys of the ``key=value`` folders in which the files lie."""
    folders = (folder for file in files for folder in Path(file).relative_to(root).parts[:-1])
    return list(dict.fromkeys(folder.split("=")[0] for folder in folders if "=" in folder))


def _common_schema(dataset: Any, keys: list[str]) -> Any:
    """The schema that fits every file, with a text column for each key that they do not store."""
    # One file's schema is not enough, since a column that is blank throughout it has no type there.
    schemas = [fragment.physical_schema for fragment in dataset.get_fragments()]
    stored = pa.unify_schemas(schemas, promote_options="permissive")
    key_fields = [pa.field(key, pa.string()) for key in keys if key not in stored.names]
    return pa.schema([*stored, *key_fields], stored.metadata)
