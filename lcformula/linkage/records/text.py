"""Arrow arrays of text: conversion and hashing."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.exceptions import DataError

Text = Any


def as_arrow(column: Any) -> Any:
    """One contiguous Arrow array, from a pandas or an Arrow column."""
    if isinstance(column, pd.Series):
        if column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed"):
            column = column.map(
                lambda v: f"{v:.0f}" if isinstance(v, float) and v % 1 == 0 else str(v), "ignore"
            )
        try:
            column = pa.array(column, from_pandas=True)
        except OverflowError:
            column = pa.array(column.map(str, "ignore"), from_pandas=True)
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def as_text(values: Any, name: str) -> Text:
    """Values as they would be typed: 1949.0 as 1949, a timestamp as its day."""
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_finite(values), values, None)
        is_whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**62))
        whole = pc.if_else(is_whole, values, None).cast(pa.int64(), safe=False)
        return pc.coalesce(whole.cast(pa.large_string()), values.cast(pa.large_string()))
    if pa.types.is_timestamp(values.type):
        values = pc.strftime(values, "%Y-%m-%d")
    try:
        return values.cast(pa.large_string())
    except pa.ArrowException:
        raise DataError(
            f"Column {name!r} holds {values.type}, which cannot be read as text."
        ) from None


def replace_where(text: Text, chosen: Any, change: Callable[[Text], Text]) -> Text:
    """Apply a slow ``change`` only to the values that need it."""
    if not pc.any(chosen).as_py():
        return text
    return pc.replace_with_mask(text, chosen, change(text.filter(chosen)))


def each(function: Callable[[str], str]) -> Callable[[Text], Text]:
    return lambda text: pa.array(map(function, text.to_pylist()), pa.large_string())


def characters(text: Text) -> Iterator[tuple[Any, Array]]:
    """For each position in turn, the values that reach it and their byte there."""
    offsets = np.frombuffer(text.buffers()[1], np.int64)[text.offset : text.offset + len(text) + 1]
    data = np.frombuffer(text.buffers()[2] or b"", np.uint8)
    rows: Any = slice(None)
    at, ends = offsets[:-1].copy(), offsets[1:]
    while True:
        going = at < ends
        if not going.all():
            rows = np.flatnonzero(going) if isinstance(rows, slice) else rows[going]
            at, ends = at[going], ends[going]
        if not len(at):
            return
        yield rows, data.take(at)
        at += 1


def mix(numbers: Array) -> Array:
    """The finaliser of SplitMix64."""
    numbers = (numbers ^ (numbers >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ (numbers >> 27)) * np.uint64(0x94D049BB133111EB)
    return numbers ^ (numbers >> 31)


def hash_text(text: Text) -> Array:
    """A 64-bit hash that is the same on every machine: FNV-1a, mixed."""
    hashes = np.full(len(text), 0xCBF29CE484222325, dtype=np.uint64)
    for rows, byte in characters(text):
        hashes[rows] = (hashes[rows] ^ byte) * np.uint64(0x100000001B3)
    return mix(hashes)
