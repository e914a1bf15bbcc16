"""Convert columns between pandas and Arrow, and to the text that a person would type."""

import datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lcformula.exceptions import DataError

# An Arrow array of large strings. pyarrow has no type annotations to say so.
Text = Any

# When a list is held as text, ASCII's unit separator stands between its items.
ITEM_SEPARATOR = "\x1f"
# A spreadsheet shows the first seven for a failed formula. Spark makes the last of a pandas blank.
BLANK_MARKERS = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "NaN")

# A whole float below this size fits safely in a 64-bit integer.
_MAX_WHOLE_FLOAT = 2.0**62
# This matches the zeros that end a decimal fraction, and any time zone that follows them.
_TRAILING_ZEROS = r"(?:\.0+|(\.\d*[1-9])0+)(Z|[+-]\d+)?$"


def arrow_reader(content: bytes) -> Any:
    """An Arrow file object that reads a copy of ``content``.

    The copy is needed because Python aborts if one of Arrow's threads still holds Python's own
    bytes at exit.
    """
    copy = pa.BufferOutputStream()
    copy.write(content)
    return pa.BufferReader(copy.getvalue())


def _large_type(arrow_type: Any) -> Any:
    """The Arrow type that holds the same values, with room for more than 2 GB in one array."""
    if pa.types.is_string(arrow_type) or pa.types.is_string_view(arrow_type):
        return pa.large_string()
    if pa.types.is_binary(arrow_type) or pa.types.is_binary_view(arrow_type):
        return pa.large_binary()
    if pa.types.is_dictionary(arrow_type):
        return pa.dictionary(pa.int32(), _large_type(arrow_type.value_type), arrow_type.ordered)
    if (
        pa.types.is_list(arrow_type)
        or pa.types.is_large_list(arrow_type)
        or pa.types.is_fixed_size_list(arrow_type)
    ):
        return pa.large_list(_large_type(arrow_type.value_type))
    if pa.types.is_struct(arrow_type):
        return pa.struct([field.with_type(_large_type(field.type)) for field in arrow_type])
    return arrow_type


def _pandas_dtype(arrow_type: Any) -> pd.ArrowDtype | None:
    """The dtype for an Arrow column, or None where the usual conversion loses nothing."""
    converts_well = (
        pa.types.is_floating(arrow_type)
        or pa.types.is_boolean(arrow_type)
        or pa.types.is_timestamp(arrow_type)
        or pa.types.is_dictionary(arrow_type)
    )
    return None if converts_well else pd.ArrowDtype(arrow_type)


def from_arrow(table: Any) -> pd.DataFrame:
    """An Arrow-compatible table as a DataFrame.

    Text and lists are not copied, and integers with blanks do not turn into floats.
    """
    try:
        table = pa.table(table)
        fields = [field.with_type(_large_type(field.type)) for field in table.schema]
        table = table.cast(pa.schema(fields, table.schema.metadata))
        return table.to_pandas(types_mapper=_pandas_dtype)
    except pa.ArrowException:
        raise DataError(
            "A column of this table has a type that cannot be read. Select the columns you need."
        ) from None


def with_plain_dtype(column: pd.Series) -> pd.Series:
    """The column in a dtype that can serve as levels or as numbers.

    Decimals become floats, and Arrow's dictionaries become categoricals. Others stay as they are.
    """
    if isinstance(column.dtype, pd.ArrowDtype):
        if pa.types.is_dictionary(column.dtype.pyarrow_dtype):
            decoded = from_arrow(pa.table({"values": column.array}))["values"]
            return decoded.set_axis(column.index).rename(column.name)
        is_decimal = pa.types.is_decimal(column.dtype.pyarrow_dtype)
    else:
        is_decimal = column.dtype == object and pd.api.types.infer_dtype(column) == "decimal"
    if not is_decimal:
        return column
    return column.astype(object).map(float, na_action="ignore").astype("Float64").astype(float)


def _value_text(value: object) -> str:
    """One Python value as a person would type it."""
    if isinstance(value, float | Decimal) and value % 1 == 0:
        return f"{value:.0f}"
    if isinstance(value, list | set | frozenset | np.ndarray):
        return ITEM_SEPARATOR.join(sorted(_value_text(item) for item in value if not pd.isna(item)))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value)


def as_arrow(column: Any) -> Any:
    """A Series or an Arrow column as one contiguous Arrow array, with dictionaries decoded.

    Values that share no Arrow type become text.
    """
    if isinstance(column, pd.Series):
        column = _series_as_arrow(column)
    if pa.types.is_dictionary(column.type):
        column = column.cast(_large_type(column.type)).cast(_large_type(column.type.value_type))
    column = column.cast(_large_type(column.type))
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _series_as_arrow(column: pd.Series) -> Any:
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.dtype == object:
        column = column.astype(object)
    if getattr(column.dtype, "storage", None) == "python":
        # pandas would first look for the blanks, which takes longer than the conversion.
        return pa.array(np.asarray(column), pa.large_string(), from_pandas=True)
    try:
        if column.dtype == object and _needs_text(column):
            return pa.array(column.map(_value_text, na_action="ignore"), from_pandas=True)
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        text = column.astype(object).map(_value_text, na_action="ignore")
        return pa.array(text, from_pandas=True)


def _needs_text(column: pd.Series) -> bool:
    """Whether a column of Python objects mixes types, or holds timestamps.

    Arrow would move all timestamps into the first one's time zone, and so some to another day.
    """
    inferred = pd.api.types.infer_dtype(column)
    if inferred in ("date", "datetime"):
        return any(isinstance(value, datetime.datetime) for value in column.dropna())
    return inferred.startswith("mixed")


def take_large(column: pd.Series, rows: Any) -> pd.Series:
    """``column.iloc[rows]``, in a way that also works for more than 2 GB of Arrow text."""
    if isinstance(column.dtype, pd.ArrowDtype):
        column = column.astype(pd.ArrowDtype(_large_type(column.dtype.pyarrow_dtype)))
    return column.iloc[rows]


def as_text(values: Any, name: str) -> Text:
    """An Arrow array as a person would type it: 1949.0 as "1949", and midnight as its day.

    The items of a list are joined by ``ITEM_SEPARATOR``. ``name`` is the column's, for the error.
    """
    if pa.types.is_floating(values.type):
        return _floats_as_text(values)
    if pa.types.is_large_list(values.type):
        items = as_text(values.values, name).fill_null("")
        lists = pa.LargeListArray.from_arrays(values.offsets, items)
        return pc.binary_join(lists, pa.scalar(ITEM_SEPARATOR, pa.large_string()))
    try:
        text = values.cast(pa.large_string())
    except pa.ArrowException:
        if pa.types.is_nested(values.type):
            raise DataError(
                f"Column {name!r} holds {values.type}, which cannot be read as text."
            ) from None
        texts = (None if value is None else _value_text(value) for value in values.to_pylist())
        return pa.array(texts, pa.large_string())
    if pa.types.is_decimal(values.type) or pa.types.is_timestamp(values.type):
        text = pc.replace_substring_regex(text, _TRAILING_ZEROS, r"\1\2")
        return pc.replace_substring_regex(text, r" 00:00:00$", "")
    return text


def _floats_as_text(values: Any) -> Text:
    """Whole numbers lose their point, and NaN and infinities become blank."""
    values = pc.if_else(pc.is_finite(values), values, None)
    is_small = pc.less(pc.abs(values), _MAX_WHOLE_FLOAT)
    is_whole = pc.and_(pc.equal(pc.floor(values), values), is_small)
    integers = pc.if_else(is_whole, values, None).cast(pa.int64(), safe=False)
    return pc.coalesce(integers.cast(pa.large_string()), values.cast(pa.large_string()))
