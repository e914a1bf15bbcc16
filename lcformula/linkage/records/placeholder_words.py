"""The values that people commonly write in place of a blank, for each kind of column."""

from functools import cache

import pyarrow as pa

from lcformula.linkage.records.cleaning import CLEANERS
from lcformula.linkage.schema.columns import DATE_KINDS

# Each of these is a placeholder only as a whole name, since its two parts are real names.
PLACEHOLDER_PEOPLE = ("john doe", "jane doe", "baby doe")

_IN_ANY_TEXT = (
    "unknown", "unk", "not known", "not given", "not stated", "not provided", "not available",
    "missing", "refused", "declined", "redacted", "undefined",
)  # fmt: skip
_NOTHING = ("null", "n/a", "none", "nil")
_IN_NAMES = (
    "no name", "anonymous", "unidentified", "baby boy", "baby girl", "infant", "newborn", "fnu",
    "lnu", "nmn", "nmi", "xxx", "xxxx",
)  # fmt: skip
_IN_HOMES = (*_NOTHING, "homeless", "no fixed abode", "no fixed address", "nfa", "00000", "99999")
_IN_CODES = (*_NOTHING, "0", "123456789", "1234567890", *(digit * 9 for digit in "0123456789"))

_NAME_KINDS = ("given_name", "middle_name", "surname")
_CODE_KINDS = ("phone", "identifier")
_TEXT_KINDS = ("text", "organisation")
_WORDS_BY_KIND = {
    **dict.fromkeys(_NAME_KINDS, _IN_NAMES),
    **dict.fromkeys(["address", "postcode", "place"], _IN_HOMES),
    **dict.fromkeys(_CODE_KINDS, _IN_CODES),
    **dict.fromkeys(["email", *_TEXT_KINDS], _NOTHING),
    "category": ("null", "n/a"),
}

# The values below are listed as they are after cleaning.
_DATES = ("0001-01-01", "1899-12-30", "9999-12-31", "9999-99-99", "9999-12-00", "9999")
_RARELY_REAL_NAMES = (
    "null", "na", "none", "nil", "baby", "boy", "girl", "test", "patient", "male", "female",
)  # fmt: skip


def known_placeholders(kind: str) -> list[str]:
    """All cleaned values that often stand for a blank in a column of this kind."""
    return list(dict.fromkeys([*_usual_placeholders(kind), *sometimes_real(kind)]))


def sometimes_real(kind: str) -> tuple[str, ...]:
    """Those of the known placeholders that can be real, and so count only if they are common."""
    if kind in (*_TEXT_KINDS, *_CODE_KINDS):
        # A band or a book can be called anything, and any number can be someone's.
        return _usual_placeholders(kind)
    return _RARELY_REAL_NAMES if kind in _NAME_KINDS else ()


@cache
def _usual_placeholders(kind: str) -> tuple[str, ...]:
    if kind in DATE_KINDS:
        return _DATES
    if kind not in _WORDS_BY_KIND:
        return ()
    words = pa.array([*_IN_ANY_TEXT, *_WORDS_BY_KIND[kind]], pa.large_string())
    return tuple(sorted(set(CLEANERS[kind](words).to_pylist()) - {""}))
