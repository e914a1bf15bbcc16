"""Blocking keys and rules, and the reading of ``block=``.

A key derives a text from one column. A rule is a tuple of keys, and pairs the records that agree
on all of them.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jellyfish
import pyarrow.compute as pc

from lcformula import limits
from lcformula.exceptions import DataError, check_count
from lcformula.files.columns import Text
from lcformula.linkage.records.text import elementwise
from lcformula.linkage.records.values import DistinctValues
from lcformula.linkage.records.vocabulary import WORD_PARTS
from lcformula.linkage.schema.columns import Column
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import Name

# Soundex knows only the letters a to z. In other scripts a prefix takes its place, and is kept
# short so that, like a Soundex code, it survives most misspellings.
_PREFIX_WITHOUT_SOUNDEX = 2


@dataclass(frozen=True)
class Key:
    """A blocking key that is a column's whole value, after cleaning. Other keys subclass it."""

    column: Name

    def extract(self, values: DistinctValues, column: Column) -> Text:
        """Return the key of each of the column's distinct values, which is "" for a blank.

        :meta private:
        """
        return values.text

    def __str__(self) -> str:
        return str(self.column)


@dataclass(frozen=True)
class Prefix(Key):
    """A blocking key: the first characters of a column's values.

    Use it in a rule of ``block=`` in place of a column's name, so that an error late in a value
    does not keep two records apart. The text ``"last:2"`` is short for ``Prefix("last", 2)``.

    Parameters
    ----------
    column : str or pair of str
        The column's name, or its names in the left and the right file.
    length : int, default 3
        The number of characters. A shorter value is used whole.

    Raises
    ------
    DataError
        If `length` is not a whole number of 1 or more.

    See Also
    --------
    Phonetic : A key for names that sound alike.
    Linker.block : Count the pairs that rules make, without comparing any.

    Notes
    -----
    The characters are those of the cleaned value, so "Müller" and "MULLER" both begin with
    "mul". A column that is compared as a date is cleaned to YYYY-MM-DD, however the file writes
    it: 4 characters give the year, and 7 the year and month. A blank agrees with nothing.

    Examples
    --------
    A shorter key makes larger blocks and more pairs. The last rule pairs records that have the
    same year of birth and the same postcode.

    >>> import lcformula as lcf
    >>> linker = lcf.Linker(lcf.datasets.people(1000), id="id")
    >>> rules = [["last"], [lcf.Prefix("last", 2)], [lcf.Prefix("dob", 4), "zip"]]
    >>> linker.block(rules).table
                 pairs  largest block
    rule
    last          2153             21
    last:2        9056             50
    dob:4 + zip    621              6
    """

    length: int = 3

    def __post_init__(self) -> None:
        check_count("The length of a prefix", self.length, least=1)

    def extract(self, values: DistinctValues, column: Column) -> Text:
        """Return the prefix of each distinct value.

        :meta private:
        """
        return pc.utf8_slice_codeunits(values.text, 0, self.length)

    def __str__(self) -> str:
        return f"{self.column}:{self.length}"


@dataclass(frozen=True)
class Phonetic(Key):
    """A blocking key: the Soundex code of a column's values.

    Use it in a rule of ``block=`` in place of a column's name, so that names that sound alike,
    such as Smith and Smyth, are compared. The text ``"last:phonetic"`` is short for
    ``Phonetic("last")``.

    Parameters
    ----------
    column : str or pair of str
        The column's name, or its names in the left and the right file.

    See Also
    --------
    Prefix : A key of a value's first characters.
    Linker.block : Count the pairs that rules make, without comparing any.

    Notes
    -----
    Soundex is made for English, and keeps the first letter, so Catherine and Katherine have
    different codes. It is applied to the cleaned value, so Müller and Mueller have the same. The
    key of a value outside the Latin alphabet is its first two characters. A blank agrees with
    nothing.

    Examples
    --------
    >>> import lcformula as lcf
    >>> linker = lcf.Linker(lcf.datasets.people(1000), id="id")
    >>> linker.block([["last"], [lcf.Phonetic("last")]]).table
                   pairs  largest block
    rule
    last            2153             21
    last:phonetic   2723             23
    """

    def extract(self, values: DistinctValues, column: Column) -> Text:
        """Return the phonetic code of each distinct value.

        :meta private:
        """
        return elementwise(_phonetic_code)(values.text)

    def __str__(self) -> str:
        return f"{self.column}:phonetic"


def _phonetic_code(value: str) -> str:
    return jellyfish.soundex(value) if value.isascii() else value[:_PREFIX_WITHOUT_SOUNDEX]


@dataclass(frozen=True)
class RareWord(Key):
    """A blocking key: a text's rarest word in one ``part`` of the vocabulary, counted from 1.

    Two texts that share a rare word agree on the key for that word's part, unless one of them has
    a still rarer word in the same part.
    """

    part: int

    def extract(self, values: DistinctValues, column: Column) -> Text:
        assert column.vocabulary is not None
        return values.rare_words(column.vocabulary)[self.part - 1]

    def __str__(self) -> str:
        return f"{self.column}:word{self.part}"


# The empty rule pairs all records.
BlockingRule = tuple[Key, ...]
# A saved model names each key by its class.
KEY_TYPES = {key_type.__name__: key_type for key_type in (Key, Prefix, Phonetic, RareWord)}


def rule_name(rule: BlockingRule) -> str:
    """Return the rule as tables and messages show it, such as "last:3 + zip"."""
    return " + ".join(map(str, rule)) or "all pairs"


def read_rules(
    block: Any, schema: Schema, drop_repeats: bool = True
) -> tuple[list[BlockingRule], dict[str, Column]]:
    """Check the user's ``block=``, and return its rules and the columns that they read.

    The keys of the rules name their columns as the schema does. Some of the columns may be new to
    the schema, since a rule can use a column that is not compared.
    """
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

    def read_key(entry: Any) -> Key:
        key = _as_key(entry, schema.sources[0].headers)
        name, column = schema.find(key.column)
        if isinstance(key, RareWord) and column.vocabulary is None:
            raise DataError(f"The key {key} needs a column that is compared as text.")
        columns[name] = column
        return replace(key, column=name)

    rules = [tuple(dict.fromkeys(map(read_key, rule))) for rule in block]
    if drop_repeats:
        rules = list(dict.fromkeys(rules))
    return rules, columns


def _as_key(entry: Any, headers: Sequence[str]) -> Key:
    """Read a key, a column's name, or text such as "last:3", "last:phonetic" or "title:word1"."""
    if isinstance(entry, Key):
        return entry
    if isinstance(entry, str) and entry not in headers:
        column, _, suffix = entry.rpartition(":")
        if column and suffix.isdecimal():
            return Prefix(column, int(suffix))
        if column and suffix == "phonetic":
            return Phonetic(column)
        if column and re.fullmatch(f"word[1-{WORD_PARTS}]", suffix):
            return RareWord(column, int(suffix[-1]))
    return Key(entry)
