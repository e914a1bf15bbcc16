"""People's names, split into their parts.

Regular expressions split whole columns at once, since nameparser takes 170 seconds for a million
names.
"""

import re

import pyarrow as pa
import pyarrow.compute as pc

from lcformula.files.columns import ITEM_SEPARATOR, Text
from lcformula.linkage.records.cleaning import fold
from lcformula.linkage.records.text import (
    elementwise,
    extract,
    replace_where,
    substitute,
    substitute_where,
    text_scalar,
)

PARTS = ("given", "middle", "surname", "suffix", "other given", "other surname")

# These titles are nobody's name, so they go wherever they stand.
_TITLES = "mr|mrs|ms|mx|dr|prof|rev|revd|sgt|capt|cpt|lt|ltc|mme|mlle|phd|ph d|esq|dds|dvm|cpa"
# These can be surnames too, so they go only at the start of a name.
_LEADING_TITLES = (
    "miss|sir|dame|lady|lord|doctor|professor|reverend|father|fr|sister|rabbi|pastor|captain|col"
    "|maj|hon|herr|frau|sra|srta"
)
# These go only at the end of a name that is whole without them, since "Md" can be a given name.
_DEGREES = "md|m d|rn|jd|mba|obe|mbe|miss|hon|col|ret"
_SUFFIXES = "jr|jnr|sr|snr|ii|iii|iv|2nd|3rd|4th"
# These words belong to the surname that follows them.
_PARTICLES = (
    "van|von|der|den|ter|ten|de|del|della|di|da|dos|du|la|le|los|las|st|san|bin|ibn|al|el|mc|mac|y"
)
_SURNAME = rf"(?:(?:{_PARTICLES}) )*[^ ,]+"
# An aside is another name of the person: in brackets, in quotes, or after a word such as "née".
_ASIDE = r"""\([^)]*\)|"[^"]*"|\b(?:nee|geb|formerly|aka)\b\.? [^,]+"""
_TIDY_SEPARATORS = (r"[ ,]*,[ ,]*", ","), (r"  +", " "), (r"^[ -]+|[ ,-]+$", "")
_GIVEN_LAYOUTS = ("given", "given and middle")
# Two names are not alike for sharing one of these words.
_NOT_NAMES = {*_PARTICLES.split("|"), "unknown", "none", "null", "na", "same"}


def split_names(text: Text, layout: str) -> dict[str, Text]:
    """Split names into each of the ``PARTS``, folded. A part that a name lacks is blank.

    Parameters
    ----------
    text : Arrow array
        The names as they are written.
    layout : {"given", "given and middle", "surname", "given first", "surname first"}
        What the column holds. Under "given" only an initial is a middle name, and under "given and
        middle" any second word is. The last two are full names, in which a comma marks the end of
        the surname whatever the layout says.
    """
    text = fold(text)
    parts = dict.fromkeys(PARTS, pa.repeat(text_scalar(""), len(text)))
    # Most values are a single word, which needs no splitting.
    parts["given" if layout in _GIVEN_LAYOUTS else "surname"] = text
    needs_splitting = pc.invert(pc.or_(pc.utf8_is_alpha(text), pc.equal(text, "")))
    if pc.any(needs_splitting).as_py():
        for part, values in _split(text.filter(needs_splitting), layout).items():
            parts[part] = pc.replace_with_mask(parts[part], needs_splitting, values)
    return parts


def _split(text: Text, layout: str) -> dict[str, Text]:
    parts = _other_names(_first_match(text, _ASIDE), layout)
    text = substitute_where(
        text,
        r"[^a-z ,]|\b(nee|geb|formerly|aka)\b",
        (_ASIDE, " "),
        (r"['`\x{2019}]", ""),
        (r"[^\pL\pM\pN,-]+", " "),
    )
    parts["suffix"] = _first_match(text, rf"[ ,](?:{_SUFFIXES})\b")
    text = _without_titles_and_suffixes(text, layout)
    if layout == "surname":
        return parts | {"surname": text}
    if layout not in _GIVEN_LAYOUTS:
        parts["surname"], text = _partition(_surname_then_comma(text, layout), ",")
    parts["given"], parts["middle"] = _given_and_middle(text, layout)
    return parts


def _other_names(asides: Text, layout: str) -> dict[str, Text]:
    """An aside is another surname after "née" or beside a surname, or else another given name."""
    is_surname = layout == "surname" or pc.match_substring_regex(asides, r"\b(nee|geb|formerly)\b")
    names = substitute_where(asides, ".", (r"\b(nee|geb|formerly|aka)\b|[^\pL\pM]+", " "))
    return {
        "other given": pc.if_else(is_surname, "", names),
        "other surname": pc.if_else(is_surname, names, ""),
    }


def _without_titles_and_suffixes(text: Text, layout: str) -> Text:
    """The bare names, with a single space or comma between their words."""
    steps = [(rf"([ ,])(?:{_SUFFIXES})\b", r"\1"), (rf"\b(?:{_TITLES})\b", " "), *_TIDY_SEPARATORS]
    if layout != "surname":
        whole_name = r"\S" if layout in _GIVEN_LAYOUTS else r"\S[ ,]\S+"
        steps += [
            (rf"(^|,)(?:(?:{_LEADING_TITLES}) )+", r"\1"),
            (rf"({whole_name})(?:[ ,](?:{_DEGREES}))+$", r"\1"),
        ]
    trigger = rf"\b(?:{_SUFFIXES}|{_TITLES}|{_LEADING_TITLES}|{_DEGREES})\b|  | ,|^[ -]|[ ,-]$"
    return pc.replace_substring(substitute_where(text, trigger, *steps), ", ", ",")


def _surname_then_comma(text: Text, layout: str) -> Text:
    """Full names in the form "surname,given names". Those that have a comma already are so."""
    if layout == "surname first":
        return substitute(text, (rf"^({_SURNAME}) ([^,]+)$", r"\1,\2"))
    return substitute(text, (rf"^([^,]+?) ({_SURNAME})$", r"\2,\1"))


def _given_and_middle(text: Text, layout: str) -> tuple[Text, Text]:
    """Split given names into the first and the middle name. Any later ones are dropped."""
    text = pc.utf8_ltrim(pc.replace_substring(text, ",", " "), " ")
    if layout == "given":
        # A second word may be half of the name, as in Mary Ann, but an initial is not.
        return _partition(substitute(text, (r"^(.+?) (\pL)(?: \pL)*$", r"\1,\2")), ",")
    given, later_names = _partition(text, " ")
    return given, _partition(later_names, " ")[0]


def _first_match(text: Text, pattern: str) -> Text:
    """The first match of a pattern in each value, or a blank."""
    # Few values match, and a test is quicker than an extraction.
    has_match = pc.match_substring_regex(text, pattern)
    matches = extract(text.filter(has_match), f"(?P<part>{pattern})")
    return pc.replace_with_mask(pc.utf8_slice_codeunits(text, 0, 0), has_match, matches)


def _partition(text: Text, separator: str) -> tuple[Text, Text]:
    """What stands before the first separator in each value, and what stands after it."""
    # With a separator appended, every value splits in two.
    terminated = pc.binary_join_element_wise(text, text_scalar(""), text_scalar(separator))
    halves = pc.split_pattern(terminated, separator, max_splits=1)
    return pc.list_element(halves, 0), pc.utf8_rtrim(pc.list_element(halves, 1), separator)


def name_forms(text: Text) -> Text:
    """For each list of names, a list of the forms that they may take in another record.

    The forms of "garcia lopez" are "garcia", "garcialopez" and "lopez". The first and the last word
    stay at the ends, where the measure ``item_edits`` looks for them.
    """
    text = pc.utf8_trim(text, ITEM_SEPARATOR)
    return replace_where(text, pc.invert(pc.utf8_is_alpha(text)), elementwise(_forms_of_names))


def _forms_of_names(names: str) -> str:
    forms: list[str] = []
    for name in names.split(ITEM_SEPARATOR):
        words = re.findall(r"[^\s,-]+", name)
        forms += [*words[:1], "".join(words), *words[1:]]
    forms = [form for form in forms if len(form) > 1 and form not in _NOT_NAMES]
    return ITEM_SEPARATOR.join(dict.fromkeys(forms))
