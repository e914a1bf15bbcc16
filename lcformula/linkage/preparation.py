"""From a user's files and options to an engine that holds the cleaned records."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lcformula.exceptions import DataError
from lcformula.files.reading import as_frame, is_spark
from lcformula.linkage.engines.interface import Engine
from lcformula.linkage.engines.local import LocalEngine
from lcformula.linkage.inspection.blueprint import Blueprint
from lcformula.linkage.inspection.profile import Profile, build_profile
from lcformula.linkage.records.date_styles import with_date_styles
from lcformula.linkage.records.hash_samples import (
    columns_with_vocabularies,
    learn_vocabularies,
    sample_shares,
)
from lcformula.linkage.records.placeholders import with_placeholders
from lcformula.linkage.schema.columns import DATE_KINDS
from lcformula.linkage.schema.sources import Name, Source, named_sources, unnamed_sources


def list_files(left: Any, right: Any, unique: Any) -> tuple[list[Any], list[Source]]:
    """The files and a source for each, from one file, two files, or a dict of files by name."""
    if right is None and are_named_files(left):
        return list(left.values()), named_sources(list(left), unique)
    if unique:
        raise DataError('unique= goes with files by name, as in {"cohort": a, "deaths": b}.')
    files = [left] if right is None else [left, right]
    return files, unnamed_sources(len(files))


def are_named_files(files: Any) -> bool:
    """Whether this is a dict of files. A dict of columns is one file, and not a file for each."""
    return isinstance(files, Mapping) and all(
        isinstance(file, str | os.PathLike | dict) or hasattr(file, "columns")
        for file in files.values()
    )


def read_files(files: Sequence[Any], id: Name) -> list[Any]:
    """Read all files as pandas DataFrames, unless all of them are Spark DataFrames."""
    if all(map(is_spark, files)):
        return list(files)
    if any(map(is_spark, files)):
        raise DataError("Give all files as Spark DataFrames, or none.")
    id_headers = [id] if isinstance(id, str) else list(filter(None, id))
    return [with_text_headers(as_frame(file, id_headers)) for file in files]


def with_text_headers(frame: pd.DataFrame) -> pd.DataFrame:
    """A shallow copy whose headers are text. A named index, as an id often is, is a column too."""
    frame = frame.copy(deep=False)
    for name in frame.index.names:
        if name is not None and name not in frame.columns:
            frame[name] = frame.index.get_level_values(name)
    frame.columns = frame.columns.map(str)
    return frame


def start_engine(files: Sequence[Any], sources: Sequence[Source], threads: int | None) -> Engine:
    """Hand the files to the engine that suits them, and refuse those that make no pair."""
    if is_spark(files[0]):
        from lcformula.linkage.engines.spark import SparkEngine

        engine: Engine = SparkEngine(files, sources)
    else:
        engine = LocalEngine(files, sources, threads)
    if sum(engine.sizes) < 2 or not all(engine.sizes):
        counts = (
            f"{source.title} has {size} records"
            for source, size in zip(sources, engine.sizes, strict=True)
        )
        raise DataError(f"There are no pairs: {'; '.join(counts)}.")
    return engine


def prepare_records(engine: Engine, blueprint: Blueprint, finds_placeholders: bool) -> None:
    """Settle the schema, clean the records, and learn their placeholders and rare words."""
    headers = [blueprint.headers(source) for source in range(len(engine.sizes))]
    schema = engine.apply_to_raw_sample(headers, blueprint.schema)
    date_columns = {
        name: with_date_styles(column, schema.sources, engine.tally_raw_file, blueprint.date_order)
        for name, column in schema.columns.items()
        if column.kind in DATE_KINDS
    }
    engine.set_schema(
        replace(schema.with_columns(date_columns), finds_placeholders=finds_placeholders)
    )

    # Placeholders and vocabularies are learned from cleaned values, hence the two adoptions.
    schema = with_placeholders(engine.schema, engine.find_commonest, sum(engine.sizes))
    if columns_with_vocabularies(schema):
        shares, no_keys = sample_shares(engine.sizes), np.zeros(0, np.uint64)
        learn = partial(learn_vocabularies, schema, shares)
        schema = schema.with_columns(engine.apply_to_sample(shares, no_keys, learn))
    engine.set_schema(schema)


def profile_files(engine: Engine) -> Profile:
    """Describe how the compared columns are written, from a sample of each file."""
    schema = engine.schema
    headers = [
        schema.input_headers(source, schema.compared_columns) for source in range(len(engine.sizes))
    ]
    return engine.apply_to_raw_sample(headers, partial(build_profile, schema))
