"""Blocking keys and rules."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jellyfish
import numpy as np
import pandas as pd
import pyarrow.compute as pc

from lcformula import limits
from lcformula._typing import Array
from lcformula.exceptions import DataError, check_count
from lcformula.linkage.records.table import Records
from lcformula.linkage.records.text import Text, each, mix
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import Name


@dataclass(frozen=True)
class Key:
    """A column's whole value, after cleaning."""

    column: Name

    def of(self, values: Text) -> Text:
        return values

    def __str__(self) -> str:
        return str(self.column)

    def to_json(self) -> dict[str, Any]:
        return {"key": type(self).__name__, **vars(self)}


@dataclass(frozen=True)
class Prefix(Key):
    """The first characters of a column. For a date, 4 give the year."""

    length: int = 3

    def __post_init__(self) -> None:
        check_count("The length of a prefix", self.length, least=1)

    def of(self, values: Text) -> Text:
        return pc.utf8_slice_codeunits(values, 0, self.length)

    def __str__(self) -> str:
        return f"{self.column}:{self.length}"


@dataclass(frozen=True)
class Phonetic(Key):
    """The Soundex code of a column or, outside the Latin alphabet, its first two characters."""

    def of(self, values: Text) -> Text:
        return each(lambda value: jellyfish.soundex(value) if value.isascii() else value[:2])(
            values
        )

    def __str__(self) -> str:
        return f"{self.column}:phonetic"


Rule = tuple[Key, ...]


def rule_name(rule: Rule) -> str:
    return " + ".join(map(str, rule)) or "all pairs"


def read_rules(block: Any, schema: Schema) -> list[Rule]:
    """Rules with their columns checked. An empty rule makes all pairs."""
    if isinstance(block, str) and block == "all":
        return [()]
    if (
        not isinstance(block, list | tuple)
        or not block
        or not all(isinstance(rule, list | tuple) for rule in block)
    ):
        raise DataError(
            'block= takes "all", or a list of rules, each a list: [["dob"], ["last", "zip"]] '
            "makes the pairs that agree on dob, or on both last and zip."
        )
    limits.enforce(len(block), limits.BLOCKING_RULES, "Blocking rules")
    return list(
        dict.fromkeys(
            tuple(dict.fromkeys(_read_key(key, schema) for key in rule)) for rule in block
        )
    )


def _as_key(given: Any, columns: Sequence[str]) -> Key:
    """From a key, a column, text such as "last:3" or "last:phonetic", or what ``to_json`` saved."""
    if isinstance(given, Key):
        return given
    if isinstance(given, dict):
        kind = {"Key": Key, "Prefix": Prefix, "Phonetic": Phonetic}[given["key"]]
        return kind(**{name: value for name, value in given.items() if name != "key"})
    if isinstance(given, str) and given not in columns:
        column, _, how = given.rpartition(":")
        if column and how.isdecimal():
            return Prefix(column, int(how))
        if column and how == "phonetic":
            return Phonetic(column)
    return Key(given)


def _read_key(given: Any, schema: Schema) -> Key:
    key = _as_key(given, schema.sources[0].headers)
    name, column = schema.find(key.column)
    return replace(key, column=name if name in column.headers else column.headers)


def key_codes(records: Records, key: Key) -> tuple[Array, int]:
    """A number for each record's key, 0 for a blank; and how many numbers there are."""
    codes, values = records.columns[str(key.column)]
    if type(key) is Key:
        return codes, len(values)
    if key not in records.derived:
        encoded = key.of(values.text).dictionary_encode()
        records.derived[key] = np.asarray(encoded.indices).take(codes), len(encoded.dictionary)
    return records.derived[key]


def rule_codes(records: Records, rule: Sequence[Key]) -> Array:
    """A number for each record's combination of keys, or -1 if any is blank."""
    combined, size = np.zeros(len(records), dtype=np.int64), 1
    present = np.ones(len(records), dtype=bool)
    for key in rule:
        codes, span = key_codes(records, key)
        present &= codes > 0
        combined, size = combined * span + codes, size * span
        if size * len(records) >= 2**62:
            combined, distinct = pd.factorize(combined)
            size = len(distinct)
    combined[~present] = -1
    return combined


def bucket_codes(hashes: Array, buckets: int, seed: int) -> Array:
    """Records dealt at random into buckets. The pairs within them are a sample of all pairs."""
    return (mix(hashes + np.uint64(seed % 2**64)) % np.uint64(buckets)).astype(np.int64)
