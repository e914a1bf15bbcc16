"""What columns hold, as their headers suggest."""

import re
from collections.abc import Sequence

from lcformula.linkage.schema.sources import Source

# What a column is, its kind, and its names without case, spaces or punctuation.
_RECOGNISED = [
    ("given_name", "(first|given|fore|christian|f)(names?)?(c1)?|firstnm|vorname|prenom"),
    ("given_name", "(middle|second)names?|middle|fnamec2"),
    ("surname", "(last|family|sur|l)(name)?(c1)?|lastnm|nachname"),
    ("date", "dob|dateofbirth|birthdate|birthday|born|birthdt"),
    ("date", "dod|dateofdeath|deathdate"),
    ("sex", "sex|gender"),
    ("address", "(street|home)?(address|addr)(line)?1?|street(name)?"),
    ("address", "(address|addr)(line)?2"),
    ("address", "(street|house)(number|no|num)"),
    ("postcode", "(zip|post|postal)(code)?(fake)?|plz"),
    ("place", "city|town|suburb|locality|municipality"),
    ("place", "birthplace|placeofbirth"),
    ("phone", "(home)?(tele)?phone(number|no)?|tel"),
    ("phone", "(mobile|cell)(phone)?(number|no)?"),
    ("email", "email(address)?"),
    ("identifier", "ssn|socsecid|socialsecurity(number|no)?"),
    ("identifier", "(nhs|passport|national|insurance)(number|no|id)"),
    ("text", "(full)?name"),
    ("category", "occupation"),
    ("category", "by|yob|birthyear|yearofbirth"),
    ("category", "bm|birthmonth|monthofbirth"),
    ("category", "bd|dayofbirth"),
]


def recognise(sources: Sequence[Source]) -> dict[tuple[str, ...], str]:
    """The kind of each column that every file has, by its header in each."""
    found = [_recognise_headers(source) for source in sources]
    kinds = {
        tuple(headers[meaning] for headers in found): _RECOGNISED[meaning][0]
        for meaning in found[0]
        if meaning in found[-1]
    }
    if "surname" in kinds.values():
        # A full name beside its parts would count the same evidence twice.
        return {headers: kind for headers, kind in kinds.items() if kind != "text"}
    return kinds


def _recognise_headers(source: Source) -> dict[int, str]:
    """The first header that has each meaning, by the meaning's place in the table."""
    found: dict[int, str] = {}
    for header in source.headers:
        plain = re.sub(r"[\W_]", "", header.casefold())
        for meaning, (_, pattern) in enumerate(_RECOGNISED):
            if header != source.id and re.fullmatch(
                f"(patient|person|customer)?({pattern})", plain
            ):
                found.setdefault(meaning, header)
                break
    return found


def is_title(header: str) -> bool:
    """Whether a column of text names the thing that its record describes."""
    return re.search(r"(name|title)s?[\W\d_]*$", header.casefold()) is not None
