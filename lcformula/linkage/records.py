"""Records as the kernel wants them: each column cleaned once, and coded as integers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lcformula import limits
from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.linkage.comparisons.dates import DateStyle, clean_dates, date_evidence, date_style
from lcformula.linkage.comparisons.text import Text, as_arrow, as_text, hash_text, replace_where
from lcformula.linkage.comparisons.values import Values
from lcformula.linkage.layout import Compared, file_names

DateOrder = str | tuple[str | None, str | None] | None


class Coded(NamedTuple):
    """For each record, the number of its value in ``values``: 0 for a blank."""

    codes: Array
    values: Values

    def text(self) -> Text:
        return self.values.text.take(self.codes)


def _without_point_zero(values: Text) -> Text:
    return pc.replace_substring_regex(values, r"^(\d+)\.0$", r"\1")


class Raw(NamedTuple):
    """A column of one file before cleaning."""

    codes: Array
    values: Text

    @classmethod
    def read(cls, column: Any, name: str) -> "Raw":
        array = as_arrow(column)
        if pa.types.is_nested(array.type) or pa.types.is_null(array.type):
            array = as_text(array, name)
        encoded = array.dictionary_encode(null_encoding="encode")
        values = as_text(encoded.dictionary, name).fill_null("")
        # A column that once had blanks often comes back from another program as 731.0.
        values = replace_where(values, pc.ends_with(values, ".0"), _without_point_zero)
        longest = pc.max(pc.utf8_length(values)).as_py() or 0
        limits.enforce(longest, limits.VALUE_LENGTH, f"Characters in a value of {name!r}")
        return cls(np.asarray(encoded.indices), values)

    def date_evidence(self) -> Counter[str]:
        return date_evidence(self.values, np.bincount(self.codes, minlength=len(self.values)))

    def cleaned(self, compared: Compared, style: DateStyle | None) -> "Raw":
        try:
            values = (
                clean_dates(self.values, style) if style else compared.comparator.clean(self.values)
            )
        except DataError as error:
            raise DataError(f"Column {compared.name!r} cannot be compared so: {error}.") from None
        return self._replace(values=values)


def date_styles(
    compared: Compared, evidence: Sequence[Counter[str]], order: DateOrder
) -> list[DateStyle]:
    """The style of a date field in each file. If one file lacks centuries, both drop them."""
    orders = order if isinstance(order, tuple | list) else [order] * len(evidence)
    if len(orders) != len(evidence):
        raise DataError("date_order= takes one order, or one for each file.")
    places = [
        f"{c!r} in {file}"
        for c, file in zip(compared.columns, file_names(len(orders)), strict=True)
    ]
    styles = list(map(date_style, evidence, orders, places))
    return [style._replace(has_century=all(own.has_century for own in styles)) for style in styles]


def combine(parts: Sequence[Raw]) -> Coded:
    """Cleaned columns of one file or two as a single column, with one number for equal values."""
    blank = pa.array([""], pa.large_string())
    encoded = pa.concat_arrays([blank, *(part.values for part in parts)]).dictionary_encode()
    numbers = np.split(
        np.asarray(encoded.indices), np.cumsum([1, *(len(p.values) for p in parts)])
    )[1:]
    codes = [own.take(part.codes) for own, part in zip(numbers, parts, strict=False)]
    return Coded(np.concatenate(codes), Values(encoded.dictionary))


def read_ids(column: Any, name: str, file: str) -> tuple[Any, Array]:
    """Ids as they were given, and their hashes. A blank id is refused."""
    ids = as_arrow(column)
    text = as_text(ids, name)
    blank = pc.equal(pc.utf8_trim_whitespace(text), "").fill_null(True)
    if pc.any(blank).as_py():
        place = pc.index(blank, True).as_py()
        row = f" in row {column.index[place]}" if hasattr(column, "iloc") else ""
        raise DataError(f"The id {name!r} is blank{row} of {file}.")
    return ids, hash_text(text)


def repeated_id_error(name: str, value: object, file: str) -> DataError:
    return DataError(f"The id {value} occurs more than once in column {name!r} of {file}.")


@dataclass
class Records:
    """The records of one file, or of the left file followed by those of the right.

    Attributes
    ----------
    ids : list of Arrow arrays
        One for each file.
    hashes : array
        Of the ids. All that is random is drawn from these, so the order of rows cannot matter.
    columns : dict
        By the field's name.
    """

    ids: list[Any]
    hashes: Array
    columns: dict[str, Coded]
    derived: dict[Any, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.hashes)

    @property
    def left_size(self) -> int | None:
        """The number of left records, if pairs join a left record to a right one."""
        return len(self.ids[0]) if len(self.ids) == 2 else None

    def take(self, rows: Array) -> "Records":
        """Some records, in the same order."""
        by_file = np.split(rows, [np.searchsorted(rows, len(self.ids[0]))])
        starts = (0, len(self.ids[0]))
        ids = [
            own.take(part - start)
            for own, part, start in zip(self.ids, by_file, starts, strict=False)
        ]
        columns = {name: combine([_used(own, rows)]) for name, own in self.columns.items()}
        return Records(ids, self.hashes[rows], columns)


def _used(column: Coded, rows: Array) -> Raw:
    used, codes = np.unique(column.codes[rows], return_inverse=True)
    return Raw(codes, column.values.text.take(used))
