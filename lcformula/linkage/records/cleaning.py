"""How each kind of column is cleaned, so that other spellings of a value become equal."""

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
from lcformula.files.columns import ITEM_MARK, Text
from lcformula.linkage.records.text import (
    each,
    large,
    replace_where,
    substitute,
    substitute_where,
    translate,
)

# Only the accents of alphabets go. In Indic scripts, Thai and kana the marks are part of a letter.
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")
_OTHER_DIGITS = re.compile(r"[^\D0-9]")
_PLAIN_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "æ": "ae", "œ": "oe", "\u0131": "i"}
)
_SEXES = dict.fromkeys(["m", "male", "man", "boy"], "m") | dict.fromkeys(
    ["f", "female", "woman", "girl", "w"], "f"
)
_SEXES |= dict.fromkeys(["u", "unk", "unknown", "na", "null", "notknown"], "")
# These are the codes of ISO 5218. Between two files, given names can show that others are meant.
_SEXES |= {"1": "m", "2": "f", "9": ""}
_GENERATIONS = {
    spelling: generation
    for generation, spellings in {
        "sr": ("sr", "snr", "senior"),
        "jr": ("jr", "jnr", "junior", "ii", "2nd"),
        "iii": ("iii", "3rd"),
        "iv": ("iv", "4th"),
    }.items()
    for spelling in spellings
}
_FLAT = r"(?:\b(?:apartment|apt|flat|unit|suite|ste)\b\.?\s*#?|#)\s*"
_STREET_WORDS = {
    "street": "st", "road": "rd", "avenue": "ave", "av": "ave", "drive": "dr", "lane": "ln",
    "place": "pl", "court": "ct", "boulevard": "blvd", "crescent": "cres", "highway": "hwy",
    "square": "sq", "terrace": "ter", "apartment": "apt", "north": "n", "south": "s", "east": "e",
    "west": "w", "strasse": "str",
}  # fmt: skip


def _fold_one(value: str) -> str:
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", value).casefold())
    digits = _OTHER_DIGITS.sub(lambda digit: str(unicodedata.decimal(digit[0])), bare)
    return unicodedata.normalize("NFC", digits).translate(_PLAIN_LETTERS)


def fold(text: Text) -> Text:
    """Without case and accents."""
    return replace_where(pc.ascii_lower(text), pc.invert(pc.string_is_ascii(text)), each(_fold_one))


def letters_and_digits(text: Text) -> Text:
    """Folded, and without spaces or punctuation."""
    text = pc.replace_substring(fold(text), " ", "")
    is_odd = pc.invert(pc.ascii_is_alnum(text))
    return replace_where(text, is_odd, lambda odd: substitute(odd, (r"[^\pL\pM\pN]+", "")))


def words(text: Text) -> Text:
    """Folded, with single spaces. Punctuation stays, since it can be all that tells A+ from A-."""
    return pc.binary_join(pc.utf8_split_whitespace(pc.utf8_trim_whitespace(fold(text))), large(" "))


def address(text: Text) -> Text:
    """As :func:`letters_and_digits`, with the usual English words abbreviated and any flat last."""
    text = substitute_where(
        pc.ascii_lower(text),
        r"#|/|\b(apartment|apt|flat|unit|suite|ste|box|pob)\b",
        (r"\b(?:p\.? ?o\.? ?|post(?: office)? )?box\b\s*#?|\bpob\b", "pobox "),
        (r"^\s*(\d+[a-z]?)\s*/\s*(\d.*)", r"\2 apt \1"),
        (rf"^(.*?){_FLAT}(\d[\w-]*|[a-z]\d*\b)(.*)", r"\1 \3 apt \2"),
    )
    split = pc.utf8_split_whitespace(text)
    tokens = split.flatten().dictionary_encode()
    short = translate(letters_and_digits(tokens.dictionary), _STREET_WORDS).take(tokens.indices)
    return pc.binary_join(pa.ListArray.from_arrays(split.offsets, short), large(""))


def phone(text: Text) -> Text:
    """The last nine digits before any extension, which leaves out country and trunk prefixes."""

    def digits(written: Text) -> Text:
        return substitute(
            fold(written), (r"(\d{4}\W*)(?:e?xt?n?|extension|#)\W*\d*\W*$", r"\1"), (r"[^0-9]+", "")
        )

    text = pc.replace_substring(text, "-", "")
    return pc.utf8_slice_codeunits(
        replace_where(text, pc.invert(pc.ascii_is_decimal(text)), digits), -9
    )


def postcode(text: Text) -> Text:
    """A ZIP+4 code loses its last four digits."""
    return substitute(letters_and_digits(text), (r"^(\d{5})\d{4}$", r"\1"))


def with_zeros(codes: Text, width: int) -> Text:
    """Postcodes with the zeros that they lost as numbers."""
    if width == 5:
        codes = substitute(codes, (r"^(\d{3,4})\d{4}$", r"\1"))
    is_short = pc.match_substring_regex(codes, rf"^\d{{{max(width - 2, 1)},{width}}}$")
    return pc.if_else(is_short, pc.utf8_lpad(codes, width, "0"), codes)


def suffix(text: Text) -> Text:
    """A generation, or a blank for a degree or anything else."""
    text = translate(letters_and_digits(text), _GENERATIONS)
    return pc.if_else(pc.is_in(text, pa.array(_GENERATIONS.values(), text.type)), text, "")


def _plain_words(text: Text) -> Text:
    steps = (r"[.'\x{2019}]", ""), (r"[&+]", " and "), (r"[^\pL\pM\pN]+", " "), (r"^ |^the | $", "")
    return substitute(fold(text), *steps)


@cache
def legal_forms() -> str:
    """A regular expression for the legal forms that cleanco knows, at the end of a name."""
    from cleanco.termdata import terms_by_country, terms_by_type

    terms = [term for terms in (terms_by_country | terms_by_type).values() for term in terms]
    forms = set(_plain_words(pa.array(terms, pa.large_string())).to_pylist())
    return f"(?: (?:{'|'.join(sorted(forms))}))+$"


def organisation(text: Text) -> Text:
    """Folded words, without punctuation and the legal form."""
    return substitute(_plain_words(text), (legal_forms(), ""))


def has_legal_form(text: Text) -> Any:
    return pc.match_substring_regex(_plain_words(text), legal_forms())


def sex(text: Text) -> Text:
    return translate(letters_and_digits(text), _SEXES)


def _number(value: str) -> str:
    value = value.strip()
    if value.casefold() in ("", "na", "n/a", "nan", "null", "."):
        return ""
    try:
        number = float(value)
    except ValueError:
        raise DataError("it holds a value that is not a plain number, such as 1234.5") from None
    return repr(number + 0.0) if math.isfinite(number) else ""


def location(text: Text) -> Text:
    """Latitude and longitude in degrees, to about a metre. The point 0, 0 stands for a blank."""
    # Where the two are parted by a space, a comma between digits is a decimal point.
    text = substitute_where(text, r"\d,\d+;? +-?\d", (r"(\d),(\d)", r"\1.\2"))
    number = r"[-+]?\d+(?:\.\d*)?(?:e-\d+)?"
    found = pc.extract_regex(text, rf"^[\s(\[]*(?P<a>{number})[\s,;\x1f]+(?P<b>{number})[\s)\]]*$")
    north, east = (pc.round(pc.struct_field(found, side).cast(pa.float64()), 5) for side in "ab")
    is_point = pc.and_(pc.less_equal(pc.abs(north), 90), pc.less_equal(pc.abs(east), 360))
    if 2 * pc.sum(is_point, min_count=0).as_py() < len(text) - 10:
        raise DataError("its values are not a latitude and then a longitude, in degrees")
    points = pc.binary_join_element_wise(
        *(d.cast(pa.large_string()) for d in (north, east)), large(" ")
    )
    return pc.if_else(pc.and_(is_point, pc.not_equal(points, "0 0")), points, "").fill_null("")


def as_set(text: Text, separators: str, clean: Callable[[Text], Text]) -> Text:
    """Lists with each item cleaned, and given once, in order."""
    split = pc.split_pattern_regex(text, f"[{separators}]")
    # A list that was saved as text keeps its brackets and quotes.
    items = clean(pc.utf8_trim(split.flatten(), "[]{}'\" "))
    table = pa.table({"value": pc.list_parent_indices(split), "item": items})
    table = table.filter(pc.not_equal(items, "")).group_by(["value", "item"]).aggregate([])
    table = table.sort_by([("value", "ascending"), ("item", "ascending")])
    offsets = np.asarray(table["value"]).searchsorted(np.arange(len(text) + 1))
    lists = pa.LargeListArray.from_arrays(offsets, table["item"].combine_chunks())
    return pc.binary_join(lists, large(ITEM_MARK))


# Dates are cleaned apart from these, since their spelling depends on the whole file.
CLEANERS: dict[str, Callable[[Text], Text]] = {
    "given_name": letters_and_digits,
    "middle_name": letters_and_digits,
    "surname": letters_and_digits,
    "initial": lambda text: pc.utf8_slice_codeunits(letters_and_digits(text), 0, 1),
    "suffix": suffix,
    "sex": sex,
    "address": address,
    "postcode": postcode,
    "place": letters_and_digits,
    "phone": phone,
    "email": words,
    "identifier": letters_and_digits,
    "organisation": organisation,
    "location": location,
    "text": words,
    "category": words,
    "number": each(_number),
}
