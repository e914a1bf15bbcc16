"""How each kind of column is cleaned, so that other spellings of a value become equal.

A cleaner takes an array of text and returns one of the same length, with "" for a blank. It treats
each value by itself, so that the result cannot depend on how a file is divided into parts.
"""

import math
import re
import unicodedata
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lcformula.exceptions import DataError
from lcformula.files.columns import ITEM_SEPARATOR, Text
from lcformula.linkage.records.text import (
    elementwise,
    replace_where,
    substitute,
    substitute_where,
    text_scalar,
    translate,
)

# Only the accents of alphabets go. In Indic scripts, Thai and kana the marks are part of a letter.
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")
_NON_ASCII_DIGIT = re.compile(r"[^\D0-9]")
# Unicode does not decompose these letters into a plain letter and an accent.
_PLAIN_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "æ": "ae", "œ": "oe", "\u0131": "i"}
)
_SEXES = {
    **dict.fromkeys(["m", "male", "man", "boy"], "m"),
    **dict.fromkeys(["f", "female", "woman", "girl", "w"], "f"),
    **dict.fromkeys(["u", "unk", "unknown", "na", "null", "notknown"], ""),
    # These are the codes of ISO 5218. Between files, given names can show that others are meant.
    "1": "m",
    "2": "f",
    "9": "",
}
_GENERATIONS = {
    **dict.fromkeys(["sr", "snr", "senior"], "sr"),
    **dict.fromkeys(["jr", "jnr", "junior", "ii", "2nd"], "jr"),
    **dict.fromkeys(["iii", "3rd"], "iii"),
    **dict.fromkeys(["iv", "4th"], "iv"),
}
# These words and signs introduce the number of a flat.
_FLAT = r"(?:\b(?:apartment|apt|flat|unit|suite|ste)\b\.?\s*#?|#)\s*"
_STREET_ABBREVIATIONS = {
    "street": "st", "road": "rd", "avenue": "ave", "av": "ave", "drive": "dr", "lane": "ln",
    "place": "pl", "court": "ct", "boulevard": "blvd", "crescent": "cres", "highway": "hwy",
    "square": "sq", "terrace": "ter", "apartment": "apt", "north": "n", "south": "s", "east": "e",
    "west": "w", "strasse": "str",
}  # fmt: skip
# The last nine digits leave out most country and trunk prefixes, and still tell numbers apart.
_PHONE_DIGITS = 9
_ZIP_LENGTH = 5
# A postcode is taken to have lost at most this many zeros. Shorter numbers are more likely slips.
_MOST_LOST_ZEROS = 2
# Five decimals of a degree are about a metre.
_DEGREE_DECIMALS = 5
# At least half of a column's distinct values must be points, after this many are set aside. The
# allowance is for the blank and for stray words, which can be most of a small part of a file.
_STRAY_LOCATIONS = 10


def _fold_value(value: str) -> str:
    value = _ACCENTS.sub("", unicodedata.normalize("NFKD", value).casefold())
    value = _NON_ASCII_DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0])), value)
    return unicodedata.normalize("NFC", value).translate(_PLAIN_LETTERS)


def fold(text: Text) -> Text:
    """The values in lower case, without accents, and with ASCII digits."""
    is_non_ascii = pc.invert(pc.string_is_ascii(text))
    return replace_where(pc.ascii_lower(text), is_non_ascii, elementwise(_fold_value))


def letters_and_digits(text: Text) -> Text:
    """The values folded, and without spaces or punctuation."""
    text = pc.replace_substring(fold(text), " ", "")
    return replace_where(
        text,
        pc.invert(pc.ascii_is_alnum(text)),
        lambda selected: substitute(selected, (r"[^\pL\pM\pN]+", "")),
    )


def folded_words(text: Text) -> Text:
    """The values folded, with single spaces. Punctuation stays, since it tells A+ from A-."""
    return pc.binary_join(
        pc.utf8_split_whitespace(pc.utf8_trim_whitespace(fold(text))), text_scalar(" ")
    )


def _initial(text: Text) -> Text:
    return pc.utf8_slice_codeunits(letters_and_digits(text), 0, 1)


def _suffix(text: Text) -> Text:
    """A generation, or a blank for a degree or anything else."""
    text = translate(letters_and_digits(text), _GENERATIONS)
    return pc.if_else(pc.is_in(text, pa.array(_GENERATIONS.values(), text.type)), text, "")


def _sex(text: Text) -> Text:
    return translate(letters_and_digits(text), _SEXES)


def _address(text: Text) -> Text:
    """As :func:`letters_and_digits`, with the usual English words abbreviated and any flat last."""
    text = substitute_where(
        pc.ascii_lower(text),
        r"#|/|\b(apartment|apt|flat|unit|suite|ste|box|pob)\b",
        (r"\b(?:p\.? ?o\.? ?|post(?: office)? )?box\b\s*#?|\bpob\b", "pobox "),
        # Both "4/12 high st" and "flat 4, 12 high st" become "12 high st apt 4".
        (r"^\s*(\d+[a-z]?)\s*/\s*(\d.*)", r"\2 apt \1"),
        (rf"^(.*?){_FLAT}(\d[\w-]*|[a-z]\d*\b)(.*)", r"\1 \3 apt \2"),
    )
    # Addresses repeat their words, so each distinct word is cleaned only once.
    word_lists = pc.utf8_split_whitespace(text)
    words = word_lists.flatten().dictionary_encode()
    abbreviations = translate(letters_and_digits(words.dictionary), _STREET_ABBREVIATIONS)
    word_lists = pa.ListArray.from_arrays(word_lists.offsets, abbreviations.take(words.indices))
    return pc.binary_join(word_lists, text_scalar(""))


def _phone(text: Text) -> Text:
    """The last digits before any extension."""

    def digits_before_extension(numbers: Text) -> Text:
        drop_extension = (r"(\d{4}\W*)(?:e?xt?n?|extension|#)\W*\d*\W*$", r"\1")
        return substitute(fold(numbers), drop_extension, (r"[^0-9]+", ""))

    text = pc.replace_substring(text, "-", "")
    digits = replace_where(text, pc.invert(pc.ascii_is_decimal(text)), digits_before_extension)
    return pc.utf8_slice_codeunits(digits, -_PHONE_DIGITS)


def _postcode(text: Text) -> Text:
    """As :func:`letters_and_digits`, but a ZIP+4 code loses its last four digits."""
    return substitute(letters_and_digits(text), (r"^(\d{5})\d{4}$", r"\1"))


def restore_zeros(postcodes: Text, width: int) -> Text:
    """Cleaned postcodes, padded to ``width`` with the leading zeros that they lost as numbers."""
    if width == _ZIP_LENGTH:
        # A ZIP+4 code without its zeros was too short for the cleaner to recognise.
        postcodes = substitute(postcodes, (r"^(\d{3,4})\d{4}$", r"\1"))
    shortest = max(width - _MOST_LOST_ZEROS, 1)
    is_short = pc.match_substring_regex(postcodes, rf"^\d{{{shortest},{width}}}$")
    return pc.if_else(is_short, pc.utf8_lpad(postcodes, width, "0"), postcodes)


def _organisation_words(text: Text) -> Text:
    """Folded words without punctuation or a first "the", and with "and" for an ampersand."""
    return substitute(
        fold(text),
        (r"[.'\x{2019}]", ""),
        (r"[&+]", " and "),
        (r"[^\pL\pM\pN]+", " "),
        (r"^ |^the | $", ""),
    )


@cache
def _legal_form_pattern() -> str:
    """A regular expression for the legal forms that cleanco knows, at the end of a name."""
    from cleanco.termdata import terms_by_country, terms_by_type

    terms = [term for terms in (terms_by_country | terms_by_type).values() for term in terms]
    forms = set(_organisation_words(pa.array(terms, pa.large_string())).to_pylist())
    return f"(?: (?:{'|'.join(sorted(forms))}))+$"


def _organisation(text: Text) -> Text:
    return substitute(_organisation_words(text), (_legal_form_pattern(), ""))


def has_legal_form(text: Text) -> Any:
    """An Arrow mask of the values that end in a legal form, such as "Ltd." or "GmbH"."""
    return pc.match_substring_regex(_organisation_words(text), _legal_form_pattern())


def _number(value: str) -> str:
    value = value.strip()
    if value.casefold() in ("", "na", "n/a", "nan", "null", "."):
        return ""
    try:
        number = float(value)
    except ValueError:
        raise DataError("it holds a value that is not a plain number, such as 1234.5") from None
    # Adding zero turns -0.0 into 0.0.
    return repr(number + 0.0) if math.isfinite(number) else ""


def _location(text: Text) -> Text:
    """Latitude and longitude in degrees, with a space between. The point 0, 0 is a blank."""
    # Where a space separates the two, a comma between digits is a decimal point.
    text = substitute_where(text, r"\d,\d+;? +-?\d", (r"(\d),(\d)", r"\1.\2"))
    number = r"[-+]?\d+(?:\.\d*)?(?:e-\d+)?"
    coordinates = pc.extract_regex(
        text, rf"^[\s(\[]*(?P<latitude>{number})[\s,;\x1f]+(?P<longitude>{number})[\s)\]]*$"
    )
    latitude, longitude = (
        pc.round(pc.struct_field(coordinates, group).cast(pa.float64()), _DEGREE_DECIMALS)
        for group in ("latitude", "longitude")
    )
    is_point = pc.and_(pc.less_equal(pc.abs(latitude), 90), pc.less_equal(pc.abs(longitude), 360))
    if 2 * pc.sum(is_point, min_count=0).as_py() < len(text) - _STRAY_LOCATIONS:
        raise DataError("its values are not a latitude and then a longitude, in degrees")
    points = pc.binary_join_element_wise(
        latitude.cast(pa.large_string()), longitude.cast(pa.large_string()), text_scalar(" ")
    )
    return pc.if_else(pc.and_(is_point, pc.not_equal(points, "0 0")), points, "").fill_null("")


def clean_lists(text: Text, separators: str, clean: Callable[[Text], Text]) -> Text:
    """Split each value at the ``separators``, and join its distinct cleaned items, sorted."""
    item_lists = pc.split_pattern_regex(text, f"[{separators}]")
    # A list that was saved as text still has its brackets and quotes.
    items = clean(pc.utf8_trim(item_lists.flatten(), "[]{}'\" "))
    table = pa.table({"value": pc.list_parent_indices(item_lists), "item": items})
    table = table.filter(pc.not_equal(items, "")).group_by(["value", "item"]).aggregate([])
    table = table.sort_by([("value", "ascending"), ("item", "ascending")])
    offsets = np.asarray(table["value"]).searchsorted(np.arange(len(text) + 1))
    item_lists = pa.LargeListArray.from_arrays(offsets, table["item"].combine_chunks())
    return pc.binary_join(item_lists, text_scalar(ITEM_SEPARATOR))


# The cleaner of each kind. Dates have none here, since their spelling depends on the whole file.
CLEANERS: dict[str, Callable[[Text], Text]] = {
    "given_name": letters_and_digits,
    "middle_name": letters_and_digits,
    "surname": letters_and_digits,
    "initial": _initial,
    "suffix": _suffix,
    "sex": _sex,
    "address": _address,
    "postcode": _postcode,
    "place": letters_and_digits,
    "phone": _phone,
    "email": folded_words,
    "identifier": letters_and_digits,
    "organisation": _organisation,
    "location": _location,
    "text": folded_words,
    "category": folded_words,
    "number": elementwise(_number),
}
