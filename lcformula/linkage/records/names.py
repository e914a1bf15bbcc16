"""People's names, split into their parts.

Regular expressions on whole columns do this, since nameparser takes 170 seconds for a million.
"""

import re

import pyarrow as pa
import pyarrow.compute as pc

from lcformula.files.columns import ITEM_MARK, Text
from lcformula.linkage.records.cleaning import fold
from lcformula.linkage.records.text import (
    each,
    extract,
    replace_where,
    substitute,
    substitute_where,
)

PARTS = ("given", "middle", "surname", "suffix", "other given", "other surname")

# These titles are nobody's name, so they go wherever they stand.
_TITLES = "mr|mrs|ms|mx|dr|prof|rev|revd|sgt|capt|cpt|lt|ltc|mme|mlle|phd|ph d|esq|dds|dvm|cpa"
_LEADING_TITLES = (
    "miss|sir|dame|lady|lord|doctor|professor|reverend|father|fr|sister|rabbi|pastor|captain|col"
    "|maj|hon|herr|frau|sra|srta"
)
_DEGREES = "md|m d|rn|jd|mba|obe|mbe|miss|hon|col|ret"
_SUFFIXES = "jr|jnr|sr|snr|ii|iii|iv|2nd|3rd|4th"
_PARTICLES = (
    "van|von|der|den|ter|ten|de|del|della|di|da|dos|du|la|le|los|las|st|san|bin|ibn|al|el|mc|mac|y"
)
_ASIDE = r"""\([^)]*\)|"[^"]*"|\b(?:nee|geb|formerly|aka)\b\.? [^,]+"""
_SURNAME = rf"(?:(?:{_PARTICLES}) )*[^ ,]+"
_TIDY = (r"[ ,]*,[ ,]*", ","), (r"  +", " "), (r"^[ -]+|[ ,-]+$", "")


def split_names(text: Text, layout: str) -> dict[str, Text]:
    """Each of the ``PARTS`` of some names, folded.

    The layout is "given", "given and middle" or "surname" for a column of those. For full names it
    is "given first" or "surname first", which a comma after the surname overrules.
    """
    text, blank = fold(text), pa.repeat(pa.scalar("", pa.large_string()), len(text))
    parts = dict.fromkeys(PARTS, blank) | {
        "given" if layout in ("given", "given and middle") else "surname": text
    }
    has_words = pc.invert(pc.or_(pc.utf8_is_alpha(text), pc.equal(text, "")))
    if pc.any(has_words).as_py():
        for part, found in _split(text.filter(has_words), layout).items():
            parts[part] = pc.replace_with_mask(parts[part], has_words, found)
    return parts


def _split(text: Text, layout: str) -> dict[str, Text]:
    aside = _found(text, _ASIDE)
    text = substitute_where(
        text,
        r"[^a-z ,]|\b(nee|geb|formerly|aka)\b",
        (_ASIDE, " "),
        (r"['`\x{2019}]", ""),
        (r"[^\pL\pM\pN,-]+", " "),
    )
    suffix = _found(text, rf"[ ,](?:{_SUFFIXES})\b")
    steps = [(rf"([ ,])(?:{_SUFFIXES})\b", r"\1"), (rf"\b(?:{_TITLES})\b", " "), *_TIDY]
    if layout != "surname":
        words = r"\S" if layout in ("given", "given and middle") else r"\S[ ,]\S+"
        steps += [
            (rf"(^|,)(?:(?:{_LEADING_TITLES}) )+", r"\1"),
            (rf"({words})(?:[ ,](?:{_DEGREES}))+$", r"\1"),
        ]
    sign = rf"\b(?:{_SUFFIXES}|{_TITLES}|{_LEADING_TITLES}|{_DEGREES})\b|  | ,|^[ -]|[ ,-]$"
    text = pc.replace_substring(substitute_where(text, sign, *steps), ", ", ",")
    is_maiden = (
        pc.match_substring_regex(aside, r"\b(nee|geb|formerly)\b") if layout != "surname" else True
    )
    aside = substitute_where(aside, ".", (r"\b(nee|geb|formerly|aka)\b|[^\pL\pM]+", " "))
    parts = {
        "suffix": suffix,
        "other given": pc.if_else(is_maiden, "", aside),
        "other surname": pc.if_else(is_maiden, aside, ""),
    }
    if layout == "surname":
        return parts | {"surname": text}
    if layout.endswith("first"):
        order = (rf"^([^,]+?) ({_SURNAME})$", r"\2,\1")
        if layout == "surname first":
            order = (rf"^({_SURNAME}) ([^,]+)$", r"\1,\2")
        parts["surname"], text = _cut(substitute(text, order), ",")
    text = pc.utf8_ltrim(pc.replace_substring(text, ",", " "), " ")
    if layout == "given":
        # A second word may be half of the name, as in Mary Ann, but an initial is not.
        given, middle = _cut(substitute(text, (r"^(.+?) (\pL)(?: \pL)*$", r"\1,\2")), ",")
        return parts | {"given": given, "middle": middle}
    given, others = _cut(text, " ")
    return parts | {"given": given, "middle": _cut(others, " ")[0]}


def _found(text: Text, pattern: str) -> Text:
    chosen, blank = pc.match_substring_regex(text, pattern), pc.utf8_slice_codeunits(text, 0, 0)
    return pc.replace_with_mask(
        blank, chosen, extract(text.filter(chosen), f"(?P<found>{pattern})")
    )


def _cut(text: Text, mark: str) -> tuple[Text, Text]:
    """What stands before the first mark, and what stands after it."""
    closed = pc.binary_join_element_wise(text, *(pa.scalar(s, text.type) for s in ("", mark)))
    halves = pc.split_pattern(closed, mark, max_splits=1)
    return pc.list_element(halves, 0), pc.utf8_rtrim(pc.list_element(halves, 1), mark)


_NO_NAMES = {*_PARTICLES.split("|"), "unknown", "none", "null", "na", "same"}


def _forms(names: str) -> str:
    forms: list[str] = []
    for name in names.split(ITEM_MARK):
        words = re.findall(r"[^\s,-]+", name)
        found = [*words[:1], "".join(words), *words[1:]]
        forms += [form for form in found if len(form) > 1 and form not in _NO_NAMES]
    return ITEM_MARK.join(dict.fromkeys(forms))


def name_forms(text: Text) -> Text:
    """From lists of split names, each name whole and word by word. The order of words stays."""
    text = pc.utf8_trim(text, ITEM_MARK)
    return replace_where(text, pc.invert(pc.utf8_is_alpha(text)), each(_forms))
