"""Blocking keys and rules."""

import re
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
from lcformula.files.columns import Text
from lcformula.linkage.records.coded import Records
from lcformula.linkage.records.text import each, hash_text, mix
from lcformula.linkage.records.values import DistinctValues
from lcformula.linkage.records.vocabulary import WORD_PARTS
from lcformula.linkage.schema.columns import Column
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import Name


@dataclass(frozen=True)
class Key:
    """A column's whole value, after cleaning."""

    column: Name

    def of(self, values: DistinctValues, column: Column) -> Text:
        return values.text

    def __str__(self) -> str:
        return str(self.column)


@dataclass(frozen=True)
class Prefix(Key):
    """A blocking key: the first characters of a column. For a date, 4 give the year.

    Parameters
    ----------
    column : str or pair of str
    length : int, default 3

    Examples
    --------
    >>> print(lcf.Prefix("last", 2))
    last:2
    """

    length: int = 3

    def __post_init__(self) -> None:
        check_count("The length of a prefix", self.length, least=1)

    def of(self, values: DistinctValues, column: Column) -> Text:
        return pc.utf8_slice_codeunits(values.text, 0, self.length)

    def __str__(self) -> str:
        return f"{self.column}:{self.length}"


@dataclass(frozen=True)
class Phonetic(Key):
    """A blocking key: the Soundex code or, outside the Latin alphabet, the first two characters.

    Parameters
    ----------
    column : str or pair of str

    Examples
    --------
    >>> print(lcf.Phonetic("last"))
    last:phonetic
    """

    def of(self, values: DistinctValues, column: Column) -> Text:
        return each(lambda v: jellyfish.soundex(v) if v.isascii() else v[:2])(values.text)

    def __str__(self) -> str:
        return f"{self.column}:phonetic"


@dataclass(frozen=True)
class RareWord(Key):
    """A text's rarest word among those in one ``part`` of the vocabulary, counted from 1.

    Two texts that share a rare word meet on its part, unless one has a still rarer word there.
    """

    part: int

    def of(self, values: DistinctValues, column: Column) -> Text:
        assert column.vocabulary is not None
        return values.rare_words(column.vocabulary)[self.part - 1]

    def __str__(self) -> str:
        return f"{self.column}:word{self.part}"


BlockingRule = tuple[Key, ...]
KEYS = {kind.__name__: kind for kind in (Key, Prefix, Phonetic, RareWord)}


def rule_name(rule: BlockingRule) -> str:
    return " + ".join(map(str, rule)) or "all pairs"


def read_rules(
    block: Any, schema: Schema, each_once: bool = True
) -> tuple[list[BlockingRule], dict[str, Column]]:
    """The rules of ``block=``, and the columns that they read. An empty rule makes all pairs."""
    if isinstance(block, str) and block == "all":
        return [()], {}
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
    columns: dict[str, Column] = {}

    def read_key(given: Any) -> Key:
        key = _as_key(given, schema.sources[0].headers)
        name, columns[name] = schema.find(key.column)
        if isinstance(key, RareWord) and columns[name].vocabulary is None:
            raise DataError(f"The key {key} needs a column that is compared as text.")
        return replace(key, column=name)

    rules = (tuple(dict.fromkeys(map(read_key, rule))) for rule in block)
    return list(dict.fromkeys(rules) if each_once else rules), columns


def _as_key(given: Any, headers: Sequence[str]) -> Key:
    """From a key, a column, or text such as "last:3", "last:phonetic" or "title:word1"."""
    if isinstance(given, Key):
        return given
    if isinstance(given, str) and given not in headers:
        column, _, how = given.rpartition(":")
        if column and how.isdecimal():
            return Prefix(column, int(how))
        if column and how == "phonetic":
            return Phonetic(column)
        if column and re.fullmatch(f"word[1-{WORD_PARTS}]", how):
            return RareWord(column, int(how[-1]))
    return Key(given)


def key_text(records: Records, schema: Schema, key: Key) -> Text:
    """The key of each distinct value of its column."""
    name = str(key.column)
    return key.of(records.columns[name].values, schema.columns[name])


def key_codes(records: Records, schema: Schema, key: Key) -> tuple[Array, int]:
    """A number for each record's key, 0 for a blank; and how many numbers there are."""
    codes, values = records.columns[str(key.column)]
    if type(key) is Key:
        return codes, len(values)
    if key not in records.derived:
        encoded = key_text(records, schema, key).dictionary_encode()
        records.derived[key] = np.asarray(encoded.indices).take(codes), len(encoded.dictionary)
    return records.derived[key]


def rule_codes(records: Records, schema: Schema, rule: Sequence[Key]) -> Array:
    """A number for each record's combination of keys, or -1 if any is blank."""
    combined, size = np.zeros(len(records), dtype=np.int64), 1
    present = np.ones(len(records), dtype=bool)
    for key in rule:
        codes, span = key_codes(records, schema, key)
        present &= codes > 0
        combined, size = combined * span + codes, size * span
        if size * len(records) >= 2**62:
            combined, distinct = pd.factorize(combined)
            size = len(distinct)
    combined[~present] = -1
    return combined


def rule_hashes(records: Records, schema: Schema, rule: BlockingRule) -> tuple[Array, Array]:
    """As :func:`rule_codes`, but the same on every machine; and which records have no blank."""
    hashes, present = np.zeros(len(records), dtype=np.uint64), np.ones(len(records), dtype=bool)
    for key in rule:
        text, codes = key_text(records, schema, key), records.columns[str(key.column)].codes
        present &= np.asarray(pc.not_equal(text, "")).take(codes)
        hashes = mix(hashes) + hash_text(text).take(codes)
    return hashes, present
