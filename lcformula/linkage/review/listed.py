"""Records and pairs that a user names by their ids."""

import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.exceptions import DataError, check_choice
from lcformula.files.columns import as_arrow, as_text, from_arrow
from lcformula.files.reading import as_frame, is_spark
from lcformula.files.writing import without_guards
from lcformula.linkage.engines.interface import Engine, sources_of
from lcformula.linkage.records.coded import keys_of_ids
from lcformula.linkage.schema.schema import Schema
from lcformula.patterns.table import column_of

SIDES = ("left", "right")
_NAMES = ("id", "file", "cluster", "left_id", "right_id", "left_file", "right_file")


def read_listing(given: Any, expect: Sequence[str]) -> pd.DataFrame:
    """A table as a DataFrame, with its columns named as this package names them."""
    frame = from_arrow(given.toArrow()) if is_spark(given) else as_frame(given, expect)
    frame = frame.rename(columns=lambda header: re.sub(r"\W+", "_", str(header).strip().casefold()))
    if isinstance(given, str | os.PathLike):
        frame = frame.assign(**without_guards(frame[[name for name in _NAMES if name in frame]]))
    return frame


def file_numbers(names: Any, schema: Schema, option: str) -> Array:
    codes, distinct = pd.factorize(pd.Series(names), use_na_sentinel=False)
    texts = as_text(as_arrow(pd.Series(distinct)), option).to_pylist()
    for text in texts:
        check_choice(option, text, schema.file_names)
    return np.array([schema.file_names.index(text) for text in texts], dtype=np.int8)[codes]


def pair_keys(table: pd.DataFrame, schema: Schema) -> tuple[Array, Array]:
    """The keys of a table's left and right records."""
    keys = []
    for side, source in zip(SIDES, (0, len(schema.sources) - 1), strict=True):
        sources: Any = source
        if schema.has_file_names and f"{side}_file" in table:
            sources = file_numbers(table[f"{side}_file"], schema, f"{side}_file")
        elif schema.pairing.files > 1 and not schema.pairing.between:
            raise DataError("Pairs of these files need the columns left_file and right_file.")
        keys.append(keys_of_ids(column_of(table, f"{side}_id"), sources))
    return keys[0], keys[1]


def known_sources(keys: Array, ids: Any, engine: Engine, where: str) -> Array:
    """The files of records that must all exist. ``ids`` is the column that they were read from."""
    sources = sources_of(engine, keys)
    if (unknown := np.flatnonzero(sources < 0)).size:
        more = f", nor are {len(unknown) - 1:,} more" if len(unknown) > 1 else ""
        raise DataError(
            f"The id {ids.iloc[unknown[0]]} in row {ids.index[unknown[0]]} of {where} is not among "
            f"the records{more}. Give those records too, or leave out their rows."
        )
    return sources


def named_pair(left: Any, right: Any, engine: Engine) -> tuple[Array, Array]:
    """The key of each of two records: ids, or for ``resolve`` each a file's name and an id."""
    row = {}
    for side, record in zip(SIDES, (left, right), strict=True):
        if engine.schema.has_file_names and isinstance(record, tuple | list) and len(record) == 2:
            row[f"{side}_file"], record = record
        elif engine.schema.pairing.files > 1 and not engine.schema.pairing.between:
            raise DataError('Name each record by its file and its id, as in ("deaths", 17).')
        row[f"{side}_id"] = record
    keys = pair_keys(pd.DataFrame([row]), engine.schema)
    for side, key in zip(SIDES, keys, strict=True):
        if sources_of(engine, key)[0] < 0:
            raise DataError(f"The id {row[f'{side}_id']} is not among the records.")
    return keys


def fetch_ids(engine: Engine, keys: Array, sources: Array) -> pd.Series:
    """The ids of any records, as they were given."""
    parts = [
        engine.fetch(source, keys[places], []).iloc[:, 0].astype(object).set_axis(places)
        for source in np.unique(sources).tolist()
        for places in [np.flatnonzero(sources == source)]
    ]
    return pd.concat(parts or [pd.Series([], dtype=object)]).sort_index().infer_objects()


def pair_ids(engine: Engine, left: Array, right: Array) -> pd.DataFrame:
    """The ids and any files of pairs, as in ``links``."""
    columns, schema = {}, engine.schema
    for side, keys in zip(SIDES, (left, right), strict=True):
        sources = sources_of(engine, keys)
        if schema.has_file_names:
            columns[f"{side}_file"] = np.array(schema.file_names, dtype=object)[sources]
        columns[f"{side}_id"] = fetch_ids(engine, keys, sources)
    return pd.DataFrame(columns).reset_index(drop=True)


def in_order(engine: Engine, left: Array, right: Array) -> tuple[Array, Array]:
    """The keys of pairs, with the earlier file on the left."""
    is_turned = sources_of(engine, left) > sources_of(engine, right)
    return np.where(is_turned, right, left), np.where(is_turned, left, right)
