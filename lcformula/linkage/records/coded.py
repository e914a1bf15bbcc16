"""Records as the kernel wants them: each column cleaned once, and coded as integers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lcformula._typing import Array
from lcformula.files.columns import as_text
from lcformula.linkage.records.ids import record_keys
from lcformula.linkage.records.raw import RawColumn
from lcformula.linkage.records.values import DistinctValues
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
        return record_keys(self.hashes, self.sources)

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
