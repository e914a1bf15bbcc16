"""Records as the kernel wants them: each column cleaned once, and coded as integers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.files.columns import as_arrow, as_text
from lcformula.linkage.records.raw import RawColumn, is_no_value
from lcformula.linkage.records.text import hash_text, mix
from lcformula.linkage.records.values import DistinctValues
from lcformula.linkage.schema.sources import Source
from lcformula.patterns.distinct import find_hashes, find_sorted


class CodedColumn(NamedTuple):
    """A cleaned column of all files.

    Attributes
    ----------
    codes : (records,) array
        The place of each record's value in ``values``. A blank has the code 0.
    values : DistinctValues
        The distinct cleaned values.
    """

    codes: Array
    values: DistinctValues

    def take(self, rows: Array) -> "CodedColumn":
        """The column in some rows, recoded to keep only the blank and the values that occur."""
        codes = self.codes.take(rows)
        is_used = np.zeros(len(self.values), dtype=bool)
        is_used[0] = is_used[codes] = True
        used_codes = np.flatnonzero(is_used)
        recoding = np.empty(len(is_used), dtype=np.int32)
        recoding[used_codes] = np.arange(len(used_codes))
        return CodedColumn(recoding.take(codes), DistinctValues(self.values.text.take(used_codes)))


def stack_columns(parts: Sequence[RawColumn]) -> CodedColumn:
    """Stack cleaned columns into one, in which equal values have equal codes."""
    blank = pa.array([""], pa.large_string())
    encoded = pa.concat_arrays([blank, *(part.values for part in parts)]).dictionary_encode()
    ends = np.cumsum([1, *(len(part.values) for part in parts)])
    recodings = np.split(np.asarray(encoded.indices), ends)[1:-1]
    codes = [recoding.take(part.codes) for recoding, part in zip(recodings, parts, strict=True)]
    return CodedColumn(np.concatenate(codes), DistinctValues(encoded.dictionary))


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


def _record_keys(id_hashes: Array, sources: Array | int) -> Array:
    """A record's key is the hash of its id plus the number of its file."""
    return id_hashes + np.asarray(sources).astype(np.uint64)


def keys_of_ids(ids: Any, source: Array | int) -> Array:
    """The keys of the records with these ids, given the number of their file or of each one's."""
    return _record_keys(hash_text(as_text(as_arrow(ids), "id").fill_null("")), source)


def hash_rows(columns: Sequence[Any]) -> Array:
    """A hash of each row of some columns that have not been cleaned."""
    hashes: Array = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        codes, values = RawColumn.read(column, "")
        hashes = mix(hashes) + hash_text(values)[codes]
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


@dataclass
class Records:
    """The cleaned records of all files, stacked in the order of the files.

    Attributes
    ----------
    ids : list of Arrow arrays
        The ids of each file.
    hashes : (records,) array
        The hashes of the ids. All that is random is drawn from these, so that the order of the rows
        cannot matter.
    columns : dict of CodedColumn
        By the schema's name for each.
    derived : dict
        A cache for whatever other modules compute from these records. It is not pickled.
    """

    ids: list[Any]
    hashes: Array
    columns: dict[str, CodedColumn]
    derived: dict[Any, Any] = field(default_factory=dict)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Records, (self.ids, self.hashes, self.columns)

    def __len__(self) -> int:
        return len(self.hashes)

    @property
    def sizes(self) -> list[int]:
        """The number of records of each file."""
        return [len(ids) for ids in self.ids]

    @cached_property
    def sources(self) -> Array:
        """The number of each record's file."""
        return np.repeat(np.arange(len(self.ids), dtype=np.int8), self.sizes)

    @cached_property
    def keys(self) -> Array:
        """A number that tells each record from all others, also where two files share ids."""
        return _record_keys(self.hashes, self.sources)

    @cached_property
    def _key_index(self) -> tuple[Array, Array]:
        """The sorted keys, and their rows. A last row of -1 answers for keys that are not found."""
        rows = np.argsort(self.keys)
        return self.keys[rows], np.append(rows, -1)

    def rows_of(self, keys: Array) -> Array:
        """The row that has each key, or -1."""
        if not len(keys):
            return np.zeros(0, dtype=int)
        sorted_keys, rows = self._key_index
        return rows[find_sorted(sorted_keys, keys)]

    def key_mask(self, keys: Array) -> Array:
        """A (records,) mask of those that have one of these keys."""
        return find_hashes(np.sort(keys), self.keys) >= 0

    def ids_of(self, rows: Array, source: int) -> Any:
        """The ids in some rows, which must all belong to the file with this number."""
        return self.ids[source].take(rows - sum(self.sizes[:source]))

    @cached_property
    def all_ids(self) -> Any:
        """The ids of all files in one array, as text if their types differ."""
        if len({ids.type for ids in self.ids}) > 1:
            return pa.concat_arrays([as_text(ids, "id") for ids in self.ids])
        return pa.concat_arrays(self.ids) if len(self.ids) > 1 else self.ids[0]

    def take(self, rows: Array) -> "Records":
        """The records in some rows, which must be in the order of their files."""
        ids = [self.ids_of(rows[self.sources[rows] == i], i) for i in range(len(self.ids))]
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return Records(ids, self.hashes[rows], columns)

    @classmethod
    def from_parts(cls, parts: Sequence["Records"]) -> tuple["Records", Array]:
        """Merge several sets of records into one, in the order of the files.

        Also returns, for each merged row, its place among the parts' rows laid end to end.
        """
        order = np.argsort(np.concatenate([part.sources for part in parts]), kind="stable")
        ids_by_file = zip(*(part.ids for part in parts), strict=True)
        ids = list(map(pa.concat_arrays, ids_by_file))
        hashes = np.concatenate([part.hashes for part in parts])[order]
        columns = {}
        for name in parts[0].columns:
            pieces = (part.columns[name] for part in parts)
            codes, values = stack_columns(
                [RawColumn(piece.codes, piece.values.text) for piece in pieces]
            )
            columns[name] = CodedColumn(codes[order], values)
        return cls(ids, hashes, columns), order
