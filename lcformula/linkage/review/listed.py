"""Translate between the ids by which users name records and the keys by which engines know them."""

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
from lcformula.linkage.engines.interface import Engine, record_sources
from lcformula.linkage.records.ids import keys_of_ids
from lcformula.linkage.schema.schema import Schema
from lcformula.patterns.table import column_of

SIDES = ("left", "right")
# In a saved CSV file, these columns may have an apostrophe that guards them against spreadsheets.
_GUARDED_COLUMNS = ("id", "file", "cluster", "left_id", "right_id", "left_file", "right_file")


def read_id_table(table: Any, expected_columns: Sequence[str]) -> pd.DataFrame:
    """Read a table of records or pairs, and turn headers such as "Left ID" into ``left_id``."""
    frame = from_arrow(table.toArrow()) if is_spark(table) else as_frame(table, expected_columns)
    frame = frame.rename(columns=lambda header: re.sub(r"\W+", "_", str(header).strip().casefold()))
    if isinstance(table, str | os.PathLike):
        guarded = [name for name in _GUARDED_COLUMNS if name in frame]
        frame = frame.assign(**without_guards(frame[guarded]))
    return frame


def file_numbers(file_names: Any, schema: Schema, option: str) -> Array:
    """The number of the file that each name stands for. An error calls the names ``option``."""
    codes, distinct = pd.factorize(pd.Series(file_names), use_na_sentinel=False)
    texts = as_text(as_arrow(pd.Series(distinct)), option).to_pylist()
    for text in texts:
        check_choice(option, text, schema.file_names)
    return np.array([schema.file_names.index(text) for text in texts], dtype=np.int8)[codes]


def _needs_file_names(schema: Schema) -> bool:
    """Whether the side of a pair leaves open which file its record is in."""
    return schema.pairing.file_count > 1 and not schema.pairing.is_between_two_files


def pair_keys(table: pd.DataFrame, schema: Schema) -> tuple[Array, Array]:
    """The keys of a table's left and right records."""
    keys = []
    for side, default_source in zip(SIDES, (0, len(schema.sources) - 1), strict=True):
        sources: Array | int = default_source
        if schema.has_file_names and f"{side}_file" in table:
            sources = file_numbers(table[f"{side}_file"], schema, f"{side}_file")
        elif _needs_file_names(schema):
            raise DataError("Pairs of these files need the columns left_file and right_file.")
        keys.append(keys_of_ids(column_of(table, f"{side}_id"), sources))
    return keys[0], keys[1]


def require_records(keys: Array, ids: pd.Series, engine: Engine, table_name: str) -> Array:
    """Refuse keys that no record has, and return the file of each record.

    The error names the row of ``ids``, the column of ``table_name`` that the keys were made from.
    """
    sources = record_sources(engine, keys)
    if (unknown := np.flatnonzero(sources < 0)).size:
        more = f", nor are {len(unknown) - 1:,} more" if len(unknown) > 1 else ""
        raise DataError(
            f"The id {ids.iloc[unknown[0]]} in row {ids.index[unknown[0]]} of {table_name} is not "
            f"among the records{more}. Give those records too, or leave out their rows. "
            "If a spreadsheet has removed leading zeros, restore them."
        )
    return sources


def single_pair_keys(left: Any, right: Any, engine: Engine) -> tuple[Array, Array]:
    """The keys of two records, each in an array of one.

    A record is given by its id, or for ``resolve`` by its file's name and its id.
    """
    schema, row = engine.schema, {}
    for side, record in zip(SIDES, (left, right), strict=True):
        if schema.has_file_names and isinstance(record, tuple | list) and len(record) == 2:
            row[f"{side}_file"], row[f"{side}_id"] = record
        elif _needs_file_names(schema):
            raise DataError('Name each record by its file and its id, as in ("deaths", 17).')
        else:
            row[f"{side}_id"] = record
    keys = pair_keys(pd.DataFrame([row]), schema)
    for side, key in zip(SIDES, keys, strict=True):
        if record_sources(engine, key)[0] < 0:
            raise DataError(f"The id {row[f'{side}_id']} is not among the records.")
    return keys


def fetch_ids(engine: Engine, keys: Array, sources: Array) -> pd.Series:
    """The ids of records of any files, as they were given and in the order of ``keys``."""
    ids_by_file = []
    for source in np.unique(sources).tolist():
        places = np.flatnonzero(sources == source)
        ids = engine.fetch(source, keys[places], []).iloc[:, 0]
        ids_by_file.append(ids.astype(object).set_axis(places))
    return pd.concat(ids_by_file or [pd.Series([], dtype=object)]).sort_index().infer_objects()


def pair_ids(engine: Engine, left: Array, right: Array) -> pd.DataFrame:
    """The columns that name the pairs with these keys in ``links``: their ids and any files."""
    columns, schema = {}, engine.schema
    for side, keys in zip(SIDES, (left, right), strict=True):
        sources = record_sources(engine, keys)
        if schema.has_file_names:
            columns[f"{side}_file"] = np.array(schema.file_names, dtype=object)[sources]
        columns[f"{side}_id"] = fetch_ids(engine, keys, sources)
    return pd.DataFrame(columns).reset_index(drop=True)


def record_titles(pairs: pd.DataFrame) -> list[tuple[str, str]]:
    """What to call the two records of each row of :func:`pair_ids`, such as "deaths 17"."""
    left, right = (pairs.filter(like=side).astype(str).to_numpy() for side in SIDES)
    return list(zip(map(" ".join, left), map(" ".join, right), strict=True))


def in_file_order(engine: Engine, left: Array, right: Array) -> tuple[Array, Array]:
    """The keys of pairs, swapped where needed to put the earlier file on the left."""
    is_swapped = record_sources(engine, left) > record_sources(engine, right)
    return np.where(is_swapped, right, left), np.where(is_swapped, left, right)
