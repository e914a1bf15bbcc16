"""Check the ids of records, and hash them to the keys by which engines know records and pairs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.files.columns import as_arrow, as_text
from lcformula.linkage.records.raw import RawColumn, is_no_value
from lcformula.linkage.records.text import extend_hashes, hash_text, mix
from lcformula.linkage.schema.sources import Source


def read_ids(column: Any, source: Source) -> tuple[Any, Array]:
    """A column of ids as an Arrow array of their type, and their hashes. A blank id is refused."""
    ids = as_arrow(column)
    text = as_text(ids, source.id)
    if isinstance(ids.type, pa.BaseExtensionType):
        ids = text
    if pa.types.is_integer(ids.type):
        is_blank = pc.is_null(text)
    else:
        is_empty = pc.equal(pc.utf8_trim_whitespace(text), "")
        is_blank = pc.or_(is_empty, is_no_value(text)).fill_null(True)
    if pc.any(is_blank).as_py():
        place = pc.index(is_blank, True).as_py()
        row = f" in row {column.index[place]}" if hasattr(column, "iloc") else ""
        raise DataError(f"The id {source.id!r} is blank{row} of {source.title}.")
    return ids, hash_text(text)


def record_keys(id_hashes: Array, sources: Array | int) -> Array:
    """A record's key is the hash of its id plus the number of its file."""
    return id_hashes + np.asarray(sources).astype(np.uint64)


def keys_of_ids(ids: Any, source: Array | int) -> Array:
    """The keys of the records with these ids, given the number of their file or of each one's."""
    return record_keys(hash_text(as_text(as_arrow(ids), "id").fill_null("")), source)


def hash_rows(columns: Sequence[Any]) -> Array:
    """A hash of each row of some columns that have not been cleaned."""
    hashes: Array = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        codes, values = RawColumn.read(column, "")
        hashes = extend_hashes(hashes, values, codes)
    return hashes


def hash_pairs(left_keys: Array, right_keys: Array) -> Array:
    """A hash of each pair of records that is the same whichever of the two is on the left."""
    return mix(left_keys) + mix(right_keys)


def repeated_id_error(source: Source, value: object) -> DataError:
    """The error for an id that two records of one file have."""
    return DataError(
        f"The id {value} occurs more than once in column {source.id!r} of {source.title}."
    )


def refuse_repeated_ids(ids: Any, hashes: Array, source: Source) -> None:
    """Raise a DataError if an id occurs twice. Only ids with equal hashes need to be compared."""
    sorted_hashes = np.sort(hashes)
    repeated_hashes = sorted_hashes[1:][sorted_hashes[1:] == sorted_hashes[:-1]]
    if not len(repeated_hashes):
        return
    for entry in pc.value_counts(ids.filter(np.isin(hashes, repeated_hashes))):
        if entry["counts"].as_py() > 1:
            raise repeated_id_error(source, entry["values"].as_py())
