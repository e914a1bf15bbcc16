"""How each kind of column is cleaned, so that other spellings of a value become equal."""

import math
import re
import unicodedata
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lcformula.exceptions import DataError
from lcformula.files.columns import Text
from lcformula.linkage.records.text import each, replace_where

# Only the accents of alphabets go. In Indic scripts, Thai and kana the marks are part of a letter.
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")
_PLAIN_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "æ": "ae", "œ": "oe", "\u0131": "i"}
)
_SEXES = dict.fromkeys(["m", "male", "man", "boy"], "m") | dict.fromkeys(
    ["f", "female", "woman", "girl", "w"], "f"
)
_SEXES |= dict.fromkeys(["u", "unk", "unknown", "na", "null", "notknown"], "")
_STREET_WORDS = {
    "street": "st", "road": "rd", "avenue": "ave", "av": "ave", "drive": "dr", "lane": "ln",
    "place": "pl", "court": "ct", "boulevard": "blvd", "crescent": "cres", "highway": "hwy",
    "square": "sq", "terrace": "ter", "apartment": "apt", "north": "n", "south": "s", "east": "e",
    "west": "w", "strasse": "str",
}  # fmt: skip


def _fold_one(value: str) -> str:
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", value).casefold())
    digits = "".join(str(unicodedata.decimal(character, character)) for character in bare)
    return unicodedata.normalize("NFC", digits).translate(_PLAIN_LETTERS)


def fold(text: Text) -> Text:
    """Without case and accents."""
    return replace_where(pc.ascii_lower(text), pc.invert(pc.string_is_ascii(text)), each(_fold_one))


def _strip(text: Text, unwanted: str, is_clean: Callable[[Text], Any], usual: str = " ") -> Text:
    for character in usual:
        text = pc.replace_substring(text, character, "")
    return replace_where(
        text, pc.invert(is_clean(text)), lambda t: pc.replace_substring_regex(t, unwanted, "")
    )


def letters_and_digits(text: Text) -> Text:
    """Folded, and without spaces or punctuation."""
    return _strip(fold(text), r"[^\pL\pM\pN]+", pc.ascii_is_alnum)


def words(text: Text) -> Text:
    """Folded, with single spaces. Punctuation stays, since it can be all that tells A+ from A-."""
    return pc.binary_join(
        pc.utf8_split_whitespace(pc.utf8_trim_whitespace(fold(text))), _large(" ")
    )


def _large(value: str) -> Any:
    return pa.scalar(value, pa.large_string())


def _translate(text: Text, table: dict[str, str]) -> Text:
    found = pc.index_in(text, pa.array(list(table), pa.large_string()))
    return pc.coalesce(pa.array(list(table.values()), pa.large_string()).take(found), text)


def address(text: Text) -> Text:
    """As :func:`letters_and_digits`, with the usual English words of an address abbreviated."""
    split = pc.utf8_split_whitespace(text)
    tokens = split.flatten().dictionary_encode()
    short = _translate(letters_and_digits(tokens.dictionary), _STREET_WORDS).take(tokens.indices)
    return pc.binary_join(pa.ListArray.from_arrays(split.offsets, short), _large(""))


def phone(text: Text) -> Text:
    """The last nine digits, which leaves out country and trunk prefixes."""
    return pc.utf8_slice_codeunits(_strip(fold(text), r"[^0-9]+", pc.ascii_is_decimal, ""), -9)


def sex(text: Text) -> Text:
    return _translate(letters_and_digits(text), _SEXES)


def _number(value: str) -> str:
    value = value.strip()
    if value.casefold() in ("", "na", "n/a", "nan", "null", "."):
        return ""
    try:
        number = float(value)
    except ValueError:
        raise DataError("it holds a value that is not a plain number, such as 1234.5") from None
    return repr(number + 0.0) if math.isfinite(number) else ""


# Dates are cleaned apart from these, since their spelling depends on the whole file.
CLEANERS: dict[str, Callable[[Text], Text]] = {
    "given_name": letters_and_digits,
    "surname": letters_and_digits,
    "sex": sex,
    "address": address,
    "postcode": letters_and_digits,
    "place": letters_and_digits,
    "phone": phone,
    "email": words,
    "identifier": letters_and_digits,
    "text": words,
    "category": words,
    "number": each(_number),
}
