"""Columns between pandas and Arrow, and as the text that a person would type."""

import datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.types as kinds

from lcformula.exceptions import DataError

Text = Any

# It parts the items of a list that is held as text.
ITEM_MARK = "\x1f"
# What a spreadsheet shows for a failed formula, and what Spark makes of a blank from pandas.
NO_VALUES = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "NaN")


def arrow_reader(content: bytes) -> Any:
    """Reads a copy, since a thread of Arrow's that holds Python's bytes at exit aborts Python."""
    copy = pa.BufferOutputStream()
    copy.write(content)
    return pa.BufferReader(copy.getvalue())


def _roomy(kind: Any) -> Any:
    """The type that holds the same values, with room for more than 2 GB of text."""
    if kinds.is_string(kind) or kinds.is_string_view(kind):
        return pa.large_string()
    if kinds.is_binary(kind) or kinds.is_binary_view(kind):
        return pa.large_binary()
    if kinds.is_dictionary(kind):
        return pa.dictionary(pa.int32(), _roomy(kind.value_type), kind.ordered)
    if kinds.is_list(kind) or kinds.is_large_list(kind) or kinds.is_fixed_size_list(kind):
        return pa.large_list(_roomy(kind.value_type))
    if kinds.is_struct(kind):
        return pa.struct([field.with_type(_roomy(field.type)) for field in kind])
    return kind


def from_arrow(table: Any) -> pd.DataFrame:
    """Without copying text or lists, and without turning whole numbers with blanks into floats."""

    def dtype(kind: Any) -> Any:
        is_native = kinds.is_floating(kind) or kinds.is_boolean(kind) or kinds.is_timestamp(kind)
        return None if is_native or kinds.is_dictionary(kind) else pd.ArrowDtype(kind)

    try:
        table = pa.table(table)
        fields = [field.with_type(_roomy(field.type)) for field in table.schema]
        return table.cast(pa.schema(fields, table.schema.metadata)).to_pandas(types_mapper=dtype)
    except pa.ArrowException:
        raise DataError(
            "A column of this table has a type that cannot be read. Select the columns you need."
        ) from None


def plain(column: pd.Series) -> pd.Series:
    """Decimals as floats and Arrow's dictionaries as categoricals, for use as levels or numbers."""
    if isinstance(column.dtype, pd.ArrowDtype):
        if kinds.is_dictionary(column.dtype.pyarrow_dtype):
            decoded = from_arrow(pa.table({"values": column.array}))["values"]
            return decoded.set_axis(column.index).rename(column.name)
        is_decimal = kinds.is_decimal(column.dtype.pyarrow_dtype)
    else:
        is_decimal = column.dtype == object and pd.api.types.infer_dtype(column) == "decimal"
    if not is_decimal:
        return column
    return column.astype(object).map(float, "ignore").astype("Float64").astype(float)


def _typed(value: object) -> str:
    if isinstance(value, float | Decimal) and value % 1 == 0:
        return f"{value:.0f}"
    if isinstance(value, list | set | frozenset | np.ndarray):
        return ITEM_MARK.join(sorted(_typed(item) for item in value if not pd.isna(item)))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value)


def as_arrow(column: Any) -> Any:
    """One contiguous Arrow array. Values that share no Arrow type become text."""
    if isinstance(column, pd.Series):
        if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.dtype == object:
            column = column.astype(object)
        if getattr(column.dtype, "storage", None) == "python":
            # pandas would first look for the blanks, which takes longer than the conversion.
            return pa.array(np.asarray(column), pa.large_string(), from_pandas=True)
        try:
            # Arrow would move timestamps into the first one's zone, and so to another day.
            is_mixed = column.dtype == object and _is_mixed(column)
            column = pa.array(
                column.map(_typed, "ignore") if is_mixed else column, from_pandas=True
            )
        except (pa.ArrowException, OverflowError):
            column = pa.array(column.astype(object).map(_typed, "ignore"), from_pandas=True)
    if kinds.is_dictionary(column.type):
        column = column.cast(_roomy(column.type)).cast(_roomy(column.type.value_type))
    column = column.cast(_roomy(column.type))
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _is_mixed(column: pd.Series) -> bool:
    inferred = pd.api.types.infer_dtype(column)
    if inferred in ("date", "datetime"):
        return any(isinstance(value, datetime.datetime) for value in column.dropna())
    return inferred.startswith("mixed")


def take(column: pd.Series, rows: Any) -> pd.Series:
    """Some rows of a column, also where Arrow holds more than 2 GB of it."""
    if isinstance(column.dtype, pd.ArrowDtype):
        column = column.astype(pd.ArrowDtype(_roomy(column.dtype.pyarrow_dtype)))
    return column.iloc[rows]


def as_text(values: Any, name: str) -> Text:
    """Values as they would be typed: 1949.0 as 1949, and midnight as its day."""
    if kinds.is_floating(values.type):
        values = pc.if_else(pc.is_finite(values), values, None)
        is_whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**62))
        whole = pc.if_else(is_whole, values, None).cast(pa.int64(), safe=False)
        return pc.coalesce(whole.cast(pa.large_string()), values.cast(pa.large_string()))
    if kinds.is_large_list(values.type):
        items = as_text(values.values, name).fill_null("")
        lists = pa.LargeListArray.from_arrays(values.offsets, items)
        return pc.binary_join(lists, pa.scalar(ITEM_MARK, pa.large_string()))
    try:
        text = values.cast(pa.large_string())
    except pa.ArrowException:
        if kinds.is_nested(values.type):
            raise DataError(
                f"Column {name!r} holds {values.type}, which cannot be read as text."
            ) from None
        written = (None if value is None else _typed(value) for value in values.to_pylist())
        return pa.array(written, pa.large_string())
    if kinds.is_decimal(values.type) or kinds.is_timestamp(values.type):
        text = pc.replace_substring_regex(text, r"(?:\.0+|(\.\d*[1-9])0+)(Z|[+-]\d+)?$", r"\1\2")
        return pc.replace_substring_regex(text, r" 00:00:00$", "")
    return text
