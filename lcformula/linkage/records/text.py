"""Helpers for Arrow arrays of text: replacing, extracting and hashing.

All arrays have the type ``large_string`` and no nulls. A blank is the empty string.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.files.columns import Text

# This table for bytes.translate turns ASCII punctuation into spaces, and keeps all other bytes.
_PUNCTUATION_TO_SPACE = bytes(
    byte if byte > 127 or chr(byte).isalnum() else ord(" ") for byte in range(256)
)
# These two constants define the 64-bit FNV-1a hash.
_FNV_OFFSET = 0xCBF29CE484222325
_FNV_PRIME = np.uint64(0x100000001B3)
# A float holds integers of this many bits exactly.
_FLOAT_BITS = 53


def replace_where(text: Text, mask: Any, change: Callable[[Text], Text]) -> Text:
    """Apply a slow ``change`` only to the values that a boolean ``mask`` selects."""
    if not pc.any(mask).as_py():
        return text
    return pc.replace_with_mask(text, mask, change(text.filter(mask)))


def elementwise(function: Callable[[str], str]) -> Callable[[Text], Text]:
    """Turn a function of one string into a function of an array of them."""
    return lambda text: pa.array(map(function, text.to_pylist()), pa.large_string())


def text_scalar(value: str) -> Any:
    """A scalar of the arrays' type, which Arrow's joins require of their separators."""
    return pa.scalar(value, pa.large_string())


def substitute(text: Text, *steps: tuple[str, str]) -> Text:
    """Apply each step in turn. A step is a regular expression and its replacement."""
    for pattern, replacement in steps:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def substitute_where(text: Text, trigger: str, *steps: tuple[str, str]) -> Text:
    """As :func:`substitute`, but only in values that match ``trigger``, which is quick to find."""
    mask = pc.match_substring_regex(text, trigger)
    return replace_where(text, mask, lambda selected: substitute(selected, *steps))


def extract(text: Text, pattern: str) -> Text:
    """What the pattern's group named ``part`` matches in each value, or a blank."""
    return pc.struct_field(pc.extract_regex(text, pattern), "part").fill_null("")


def translate(text: Text, table: Mapping[str, str]) -> Text:
    """Replace the whole values that are keys of a table, and keep the others."""
    places = pc.index_in(text, pa.array(list(table), pa.large_string()))
    return pc.coalesce(pa.array(list(table.values()), pa.large_string()).take(places), text)


def punctuation_to_spaces(text: Text) -> Text:
    """The values with one space for each run of punctuation and spaces, and none at the ends."""
    return replace_where(text, pc.invert(pc.ascii_is_alnum(text)), _single_spaced)


def _single_spaced(text: Text) -> Text:
    # For ASCII, a table of bytes takes a tenth of the time of a regular expression.
    validity, offsets, data = text.buffers()
    data = pa.py_buffer(data.to_pybytes().translate(_PUNCTUATION_TO_SPACE))
    text = pa.Array.from_buffers(
        text.type, len(text), [validity, offsets, data], offset=text.offset
    )
    text = replace_where(
        text,
        pc.invert(pc.string_is_ascii(text)),
        lambda non_ascii: substitute(non_ascii, (r"[^\pL\pM\pN ]+", " ")),
    )
    return pc.binary_join(pc.ascii_split_whitespace(pc.ascii_trim(text, " ")), text_scalar(" "))


def bytes_by_position(text: Text) -> Iterator[tuple[Any, Array]]:
    """For each position in turn, an index of the values that reach it, and their bytes there.

    This lets numpy loop over the values, while Python loops only over the longest one's bytes.
    """
    offsets = np.frombuffer(text.buffers()[1], np.int64)[text.offset : text.offset + len(text) + 1]
    data = np.frombuffer(text.buffers()[2] or b"", np.uint8)
    rows: Any = slice(None)
    cursors, ends = offsets[:-1].copy(), offsets[1:]
    while True:
        has_more = cursors < ends
        if not has_more.all():
            rows = np.flatnonzero(has_more) if isinstance(rows, slice) else rows[has_more]
            cursors, ends = cursors[has_more], ends[has_more]
        if not len(cursors):
            return
        yield rows, data.take(cursors)
        cursors += 1


def mix(numbers: Array) -> Array:
    """Scramble unsigned 64-bit numbers one to one, by the finaliser of SplitMix64."""
    numbers = (numbers ^ (numbers >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ (numbers >> 27)) * np.uint64(0x94D049BB133111EB)
    return numbers ^ (numbers >> 31)


def hash_text(text: Text) -> Array:
    """A 64-bit hash of each value that is the same on every machine: FNV-1a, then :func:`mix`."""
    hashes = np.full(len(text), _FNV_OFFSET, dtype=np.uint64)
    for rows, byte in bytes_by_position(text):
        hashes[rows] = (hashes[rows] ^ byte) * _FNV_PRIME
    return mix(hashes)


def extend_hashes(hashes: Array, values: Text, codes: Array) -> Array:
    """Fold one more column into a hash of each row. The column is ``values`` taken at ``codes``."""
    return mix(hashes) + hash_text(values).take(codes)


def float_hashes(text: Text) -> Array:
    """A hash of each value as a float, so that NaN can stand for a blank beside them."""
    return (hash_text(text) >> np.uint64(64 - _FLOAT_BITS)).astype(float)
