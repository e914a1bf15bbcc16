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
from lcformula.patterns.distinct import places_in, places_of_hashes


class CodedColumn(NamedTuple):
    """For each record, the code of its value in ``values``: 0 for a blank."""

    codes: Array
    values: DistinctValues

    def take(self, rows: Array) -> "CodedColumn":
        """Some records, with only the blank and the values that they have."""
        codes, is_used = self.codes.take(rows), np.zeros(len(self.values), dtype=bool)
        is_used[0] = is_used[codes] = True
        used, recoding = np.flatnonzero(is_used), np.empty(len(is_used), dtype=np.int32)
        recoding[used] = np.arange(len(used))
        return CodedColumn(recoding.take(codes), DistinctValues(self.values.text.take(used)))


def combine(parts: Sequence[RawColumn]) -> CodedColumn:
    """Cleaned columns of the files as a single column, with one code for equal values."""
    blank = pa.array([""], pa.large_string())
    encoded = pa.concat_arrays([blank, *(part.values for part in parts)]).dictionary_encode()
    ends = np.cumsum([1, *(len(part.values) for part in parts)])
    recodings = np.split(np.asarray(encoded.indices), ends)[1:-1]
    codes = [recoding.take(part.codes) for recoding, part in zip(recodings, parts, strict=True)]
    return CodedColumn(np.concatenate(codes), DistinctValues(encoded.dictionary))


def read_ids(column: Any, source: Source) -> tuple[Any, Array]:
    """Ids as they were given, and their hashes. A blank id is refused."""
    ids = as_arrow(column)
    text = as_text(ids, source.id)
    if isinstance(ids.type, pa.BaseExtensionType):
        ids = text
    blank = pc.is_null(text)
    if not pa.types.is_integer(ids.type):
        blank = pc.or_(pc.equal(pc.utf8_trim_whitespace(text), ""), is_no_value(text)).fill_null(
            True
        )
    if pc.any(blank).as_py():
        place = pc.index(blank, True).as_py()
        row = f" in row {column.index[place]}" if hasattr(column, "iloc") else ""
        raise DataError(f"The id {source.id!r} is blank{row} of {source.title}.")
    return ids, hash_text(text)


def record_keys(hashes: Array, sources: Array | int) -> Array:
    return hashes + np.asarray(sources).astype(np.uint64)


def keys_of_ids(ids: Any, source: Array | int) -> Array:
    return record_keys(hash_text(as_text(as_arrow(ids), "id").fill_null("")), source)


def hash_rows(columns: Sequence[Any]) -> Array:
    """A number for each row of some columns that have not been cleaned."""
    hashes: Array = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        raw = RawColumn.read(column, "")
        hashes = mix(hashes) + hash_text(raw.values)[raw.codes]
    return hashes


def pair_numbers(left_keys: Array, right_keys: Array) -> Array:
    """A number for each pair of records, whichever way round they stand."""
    return mix(left_keys) + mix(right_keys)


def repeated_id_error(source: Source, value: object) -> DataError:
    return DataError(
        f"The id {value} occurs more than once in column {source.id!r} of {source.title}."
    )


def refuse_repeated_ids(ids: Any, hashes: Array, source: Source) -> None:
    ordered = np.sort(hashes)
    if not len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        return
    for entry in pc.value_counts(ids.filter(np.isin(hashes, repeated))):
        if entry["counts"].as_py() > 1:
            raise repeated_id_error(source, entry["values"].as_py())


@dataclass
class Records:
    """Records in the order of their files.

    Attributes
    ----------
    ids : list of Arrow arrays
        One for each file.
    hashes : array
        Of the ids. All that is random is drawn from these, so the order of rows cannot matter.
    columns : dict
        By the column's name.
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
        return [len(ids) for ids in self.ids]

    @cached_property
    def sources(self) -> Array:
        """The number of each record's file."""
        return np.repeat(np.arange(len(self.ids), dtype=np.int8), self.sizes)

    @cached_property
    def keys(self) -> Array:
        """A number that tells each record from all others, also where two files share ids."""
        return record_keys(self.hashes, self.sources)

    @cached_property
    def _by_key(self) -> tuple[Array, Array]:
        """The keys in order; and their rows, with -1 after the last."""
        rows = np.argsort(self.keys)
        return self.keys[rows], np.append(rows, -1)

    def rows_of(self, keys: Array) -> Array:
        """The row that has each key, or -1."""
        if not len(keys):
            return np.zeros(0, dtype=int)
        ordered, rows = self._by_key
        return rows[places_in(ordered, keys)]

    def marks(self, keys: Array) -> Array:
        """Which records have one of these keys."""
        return places_of_hashes(np.sort(keys), self.keys) >= 0

    def ids_of(self, rows: Array, source: int) -> Any:
        """The ids of some records of one file."""
        return self.ids[source].take(rows - sum(self.sizes[:source]))

    @cached_property
    def all_ids(self) -> Any:
        """The ids of all files in one array: as text, if their types differ."""
        if len({ids.type for ids in self.ids}) > 1:
            return pa.concat_arrays([as_text(ids, "id") for ids in self.ids])
        return pa.concat_arrays(self.ids) if len(self.ids) > 1 else self.ids[0]

    def take(self, rows: Array) -> "Records":
        """Some records, whose rows are in the order of their files."""
        ids = [self.ids_of(rows[self.sources[rows] == i], i) for i in range(len(self.ids))]
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return Records(ids, self.hashes[rows], columns)

    @classmethod
    def joined(cls, parts: Sequence["Records"]) -> tuple["Records", Array]:
        """Several as one; and for each of its rows, the place that it has among the parts'."""
        order = np.argsort(np.concatenate([part.sources for part in parts]), kind="stable")
        ids = map(pa.concat_arrays, zip(*(part.ids for part in parts), strict=True))
        columns = {}
        for name in parts[0].columns:
            coded = (part.columns[name] for part in parts)
            codes, values = combine([RawColumn(codes, values.text) for codes, values in coded])
            columns[name] = CodedColumn(codes[order], values)
        return cls(
            list(ids), np.concatenate([part.hashes for part in parts])[order], columns
        ), order
