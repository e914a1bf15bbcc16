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
from lcformula.linkage.inspection.profile import Profile, profile
from lcformula.linkage.records.date_styles import with_date_styles
from lcformula.linkage.records.hash_samples import (
    columns_with_vocabularies,
    learn_vocabularies,
    sample_shares,
)
from lcformula.linkage.records.placeholders import with_placeholders
from lcformula.linkage.schema.columns import DATED
from lcformula.linkage.schema.sources import Name, Source, named_sources, unnamed_sources


def list_files(left: Any, right: Any, unique: Any) -> tuple[list[Any], list[Source]]:
    """The files of a dict by their names, or else one file or two."""
    if right is None and isinstance(left, Mapping) and all(map(_is_file, left.values())):
        return list(left.values()), named_sources(list(left), unique)
    if unique:
        raise DataError('unique= goes with files by name, as in {"cohort": a, "deaths": b}.')
    files = [left] if right is None else [left, right]
    return files, unnamed_sources(len(files))


def _is_file(given: Any) -> bool:
    """A dict of columns is one file, and not a file for each key."""
    return isinstance(given, str | os.PathLike | dict) or hasattr(given, "columns")


def read_files(files: Sequence[Any], id: Name) -> list[Any]:
    """All as Spark DataFrames, or all as pandas ones."""
    if all(map(is_spark, files)):
        return list(files)
    if any(map(is_spark, files)):
        raise DataError("Give all files as Spark DataFrames, or none.")
    frames = (
        as_frame(file, [id] if isinstance(id, str) else list(filter(None, id))) for file in files
    )
    return list(map(_with_text_headers, frames))


def _with_text_headers(given: pd.DataFrame) -> pd.DataFrame:
    """No value is copied. An index with a name, as an id often is, serves as a column too."""
    frame = given.copy(deep=False)
    for name in frame.index.names:
        if name is not None and name not in frame.columns:
            frame[name] = frame.index.get_level_values(name)
    frame.columns = frame.columns.map(str)
    return frame


def start_engine(files: Sequence[Any], sources: Sequence[Source], threads: int | None) -> Engine:
    if is_spark(files[0]):
        from lcformula.linkage.engines.spark import SparkEngine

        engine: Engine = SparkEngine(files, sources)
    else:
        engine = LocalEngine(files, sources, threads)
    if sum(engine.sizes) < 2 or not all(engine.sizes):
        counts = (f"{s.title} has {n} records" for s, n in zip(sources, engine.sizes, strict=True))
        raise DataError(f"There are no pairs: {'; '.join(counts)}.")
    return engine


def prepare(engine: Engine, design: Blueprint, finds_placeholders: bool) -> None:
    """Settle the schema, clean the records, and learn their placeholders and rare words."""
    numbers = range(len(engine.sizes))
    schema = engine.on_raw_sample([design.headers(number) for number in numbers], design.schema)
    dated = {
        name: with_date_styles(column, schema.sources, engine.tally, design.date_order)
        for name, column in schema.columns.items()
        if column.kind in DATED
    }
    engine.adopt(replace(schema.with_columns(dated), finds_placeholders=finds_placeholders))
    schema = with_placeholders(engine.schema, engine.commonest, sum(engine.sizes))
    if columns_with_vocabularies(schema):
        shares = sample_shares(engine.sizes)
        learn = partial(learn_vocabularies, schema, shares)
        schema = schema.with_columns(engine.on_sample(shares, np.zeros(0, np.uint64), learn))
    engine.adopt(schema)


def profile_of(engine: Engine) -> Profile:
    schema = engine.schema
    headers = [schema.inputs(number, schema.compared) for number in range(len(engine.sizes))]
    return engine.on_raw_sample(headers, partial(profile, schema))
