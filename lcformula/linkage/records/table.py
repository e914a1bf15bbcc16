"""Records as the kernel wants them: each column cleaned once, and coded as integers."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lcformula import limits
from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.files.columns import NO_VALUES, Text, as_arrow, as_text
from lcformula.linkage.records.cleaning import CLEANERS
from lcformula.linkage.records.dates import DateStyle, clean_dates, date_evidence, date_style
from lcformula.linkage.records.day_numbers import ORIGINS, shared_origins
from lcformula.linkage.records.text import hash_text, mix, replace_where
from lcformula.linkage.records.values import Values
from lcformula.linkage.schema.schema import Column
from lcformula.linkage.schema.sources import Source

DateOrder = str | tuple[str | None, str | None] | None


class Coded(NamedTuple):
    """For each record, the code of its value in ``values``: 0 for a blank."""

    codes: Array
    values: Values


def _without_point_zero(values: Text) -> Text:
    return pc.replace_substring_regex(values, r"^(\d+)\.0$", r"\1")


def _is_no_value(values: Text) -> Any:
    return pc.is_in(values, pa.array(NO_VALUES, values.type))


class Raw(NamedTuple):
    """A column of one file before cleaning."""

    codes: Array
    values: Text

    @classmethod
    def read(cls, column: Any, name: str) -> "Raw":
        array = as_arrow(column)
        if pa.types.is_timestamp(array.type):
            array = pc.local_timestamp(array).cast(pa.date32())
        if not pa.types.is_primitive(array.type) or pa.types.is_null(array.type):
            array = as_text(array, name)
        encoded = array.dictionary_encode(null_encoding="encode")
        values = as_text(encoded.dictionary, name)
        values = pc.if_else(_is_no_value(values), None, values).fill_null("")
        # A column that once had blanks often comes back from another program as 731.0.
        values = replace_where(values, pc.ends_with(values, ".0"), _without_point_zero)
        longest = pc.max(pc.utf8_length(values)).as_py() or 0
        limits.enforce(longest, limits.VALUE_LENGTH, f"Characters in a value of {name!r}")
        return cls(np.asarray(encoded.indices), values)

    def date_evidence(self) -> Counter[str]:
        return date_evidence(self.values, np.bincount(self.codes, minlength=len(self.values)))

    def day_counts(self, style: DateStyle) -> Counter[int]:
        """How many records have each day since 1970."""
        days = pd.Series(Values(clean_dates(self.values, style)).days[self.codes])
        return Counter(days.dropna().astype(int).value_counts().to_dict())

    def cleaned(self, column: Column, style: DateStyle | None) -> "Raw":
        try:
            values = (
                clean_dates(self.values, style) if style else CLEANERS[column.kind](self.values)
            )
        except DataError as error:
            name = column.headers[0]
            raise DataError(f"Column {name!r} cannot be compared so: {error}.") from None
        return self._replace(values=values)


def date_styles(
    column: Column,
    sources: Sequence[Source],
    tally: Callable[[int, Callable[[Raw], Counter[Any]]], Counter[Any]],
    order: DateOrder,
) -> list[DateStyle]:
    """The style of a date column in each file. If one file lacks centuries, both drop them.

    ``tally`` sums a function of the column over the parts of the file with a given number.
    """
    orders = order if isinstance(order, tuple | list) else [order] * len(sources)
    if len(orders) != len(sources):
        raise DataError("date_order= takes one order, or one for each file.")
    places = [
        f"{header!r} in {source.title}"
        for header, source in zip(column.headers, sources, strict=True)
    ]
    evidence = [tally(number, Raw.date_evidence) for number in range(len(sources))]
    styles = list(map(date_style, evidence, orders, places))
    guesses = [None if o in ORIGINS else s.origin for s, o in zip(styles, orders, strict=True)]
    if len(sources) == 2 and any(guesses):
        days = [tally(n, partial(Raw.day_counts, style=style)) for n, style in enumerate(styles)]
        settled = zip(styles, shared_origins(days, guesses, places), strict=True)
        styles = [style._replace(origin=origin or style.origin) for style, origin in settled]
    has_century = all(style.has_century for style in styles)
    return [style._replace(has_century=has_century) for style in styles]


def combine(parts: Sequence[Raw]) -> Coded:
    """Cleaned columns of one file or two as a single column, with one code for equal values."""
    blank = pa.array([""], pa.large_string())
    encoded = pa.concat_arrays([blank, *(part.values for part in parts)]).dictionary_encode()
    ends = np.cumsum([1, *(len(part.values) for part in parts)])
    recodings = np.split(np.asarray(encoded.indices), ends)[1:-1]
    codes = [recoding.take(part.codes) for recoding, part in zip(recodings, parts, strict=True)]
    return Coded(np.concatenate(codes), Values(encoded.dictionary))


def read_ids(column: Any, source: Source) -> tuple[Any, Array]:
    """Ids as they were given, and their hashes. A blank id is refused."""
    ids = as_arrow(column)
    text = as_text(ids, source.id)
    if isinstance(ids.type, pa.BaseExtensionType):
        ids = text
    blank = pc.or_(pc.equal(pc.utf8_trim_whitespace(text), ""), _is_no_value(text)).fill_null(True)
    if pc.any(blank).as_py():
        place = pc.index(blank, True).as_py()
        row = f" in row {column.index[place]}" if hasattr(column, "iloc") else ""
        raise DataError(f"The id {source.id!r} is blank{row} of {source.title}.")
    return ids, hash_text(text)


def record_keys(hashes: Array, sources: Array | int) -> Array:
    return hashes + np.asarray(sources).astype(np.uint64)


def keys_of_ids(ids: Any, source: int) -> Array:
    return record_keys(hash_text(as_text(as_arrow(ids), "id").fill_null("")), source)


def hash_rows(columns: Sequence[Any]) -> Array:
    """A number for each row of some columns that have not been cleaned."""
    hashes: Array = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        raw = Raw.read(column, "")
        hashes = mix(hashes) + hash_text(raw.values)[raw.codes]
    return hashes


def pair_numbers(left_keys: Array, right_keys: Array) -> Array:
    """A number for each pair of records, whichever way round they stand."""
    return mix(left_keys) + mix(right_keys)


def repeated_id_error(source: Source, value: object) -> DataError:
    return DataError(
        f"The id {value} occurs more than once in column {source.id!r} of {source.title}."
    )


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
    columns: dict[str, Coded]
    derived: dict[Any, Any] = field(default_factory=dict)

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
    def _key_index(self) -> pd.Index:
        return pd.Index(self.keys)

    def rows_of(self, keys: Array) -> Array:
        """The row that has each key, or -1."""
        return self._key_index.get_indexer(keys) if len(keys) else np.zeros(0, dtype=int)

    def ids_of(self, rows: Array, source: int) -> Any:
        """The ids of some records of one file."""
        return self.ids[source].take(rows - sum(self.sizes[:source]))

    def take(self, rows: Array) -> "Records":
        """Some records, whose rows are in order."""
        ids = [self.ids_of(rows[self.sources[rows] == i], i) for i in range(len(self.ids))]
        columns = {name: combine([_used(coded, rows)]) for name, coded in self.columns.items()}
        return Records(ids, self.hashes[rows], columns)


def _used(column: Coded, rows: Array) -> Raw:
    used, codes = np.unique(column.codes[rows], return_inverse=True)
    return Raw(codes, column.values.text.take(used))
