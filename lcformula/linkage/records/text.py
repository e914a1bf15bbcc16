"""Arrow arrays of text: changes to some values, and hashing."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.files.columns import Text

_SPACE_FOR_SIGNS = bytes(b if b > 127 or chr(b).isalnum() else ord(" ") for b in range(256))


def replace_where(text: Text, chosen: Any, change: Callable[[Text], Text]) -> Text:
    """Apply a slow ``change`` only to the values that need it."""
    if not pc.any(chosen).as_py():
        return text
    return pc.replace_with_mask(text, chosen, change(text.filter(chosen)))


def each(function: Callable[[str], str]) -> Callable[[Text], Text]:
    return lambda text: pa.array(map(function, text.to_pylist()), pa.large_string())


def large(value: str) -> Any:
    return pa.scalar(value, pa.large_string())


def substitute(text: Text, *steps: tuple[str, str]) -> Text:
    """Replace each regular expression in turn."""
    for pattern, replacement in steps:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def substitute_where(text: Text, sign: str, *steps: tuple[str, str]) -> Text:
    """As :func:`substitute`, in the values that match ``sign``, which is quicker to look for."""
    chosen = pc.match_substring_regex(text, sign)
    return replace_where(text, chosen, lambda some: substitute(some, *steps))


def extract(text: Text, pattern: str) -> Text:
    """What the group named ``found`` matches, or a blank."""
    return pc.struct_field(pc.extract_regex(text, pattern), "found").fill_null("")


def translate(text: Text, table: Mapping[str, str]) -> Text:
    found = pc.index_in(text, pa.array(list(table), pa.large_string()))
    return pc.coalesce(pa.array(list(table.values()), pa.large_string()).take(found), text)


def spaced(text: Text) -> Text:
    """With one space for each run of punctuation and spaces."""

    def in_any_script(odd: Text) -> Text:
        return pc.replace_substring_regex(odd, r"[^\pL\pM\pN ]+", " ")

    def single_spaces(odd: Text) -> Text:
        # A table of bytes does for ASCII in a tenth of the time of a regular expression.
        validity, offsets, data = odd.buffers()
        buffers = [validity, offsets, pa.py_buffer(data.to_pybytes().translate(_SPACE_FOR_SIGNS))]
        odd = pa.Array.from_buffers(odd.type, len(odd), buffers, offset=odd.offset)
        odd = replace_where(odd, pc.invert(pc.string_is_ascii(odd)), in_any_script)
        return pc.binary_join(pc.ascii_split_whitespace(pc.ascii_trim(odd, " ")), large(" "))

    return replace_where(text, pc.invert(pc.ascii_is_alnum(text)), single_spaces)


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


def text_numbers(text: Text) -> Array:
    """Hashes that a float holds exactly."""
    return (hash_text(text) >> np.uint64(11)).astype(float)


def hash_text(text: Text) -> Array:
    """A 64-bit hash that is the same on every machine: FNV-1a, mixed."""
    hashes = np.full(len(text), 0xCBF29CE484222325, dtype=np.uint64)
    for rows, byte in characters(text):
        hashes[rows] = (hashes[rows] ^ byte) * np.uint64(0x100000001B3)
    return mix(hashes)
