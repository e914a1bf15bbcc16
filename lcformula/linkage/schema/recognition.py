"""The comparisons that the headers of the files suggest."""

import re
from collections.abc import Iterator, Sequence

from lcformula.exceptions import DataError, listing
from lcformula.linkage.schema.headers import meaning_of, names_a_date, words_of
from lcformula.linkage.schema.sources import Sides, Source, are_enough

# A file's headers by their meaning, the best first.
Found = dict[str, list[str]]

# The kind of a column that is called just "name", until its values show what it names.
ANY_NAME = "name"
NAME_PARTS = {
    "given": "given_name",
    "middle": "middle_name",
    "surname": "surname",
    "suffix": "suffix",
}
NAME_KINDS = ("full_name", *NAME_PARTS.values())
_PLAIN = {
    "death date": "date",
    "sex": "sex",
    "postcode": "postcode",
    "place": "place",
    "birth place": "place",
    "phone": "phone",
    "mobile": "phone",
    "email": "email",
    "social security": "identifier",
    "identifier": "identifier",
    "organisation": "organisation",
    "occupation": "category",
}
_ADDRESS_PARTS = ("house number", "address", "address 2")
# The other kinds are the same for a whole family or home, or for half of all people.
_TELLING = (
    ANY_NAME,
    "full_name",
    "given_name",
    "organisation",
    "date",
    "age",
    "identifier",
    "email",
)


def recognise(sources: Sequence[Source]) -> dict[Sides, str]:
    """The kind of each thing that enough files have, by its headers in each, in their order."""
    found = [_by_meaning(source) for source in sources]
    kinds = dict([*_names(found), *_birth(found, sources), *_places(found)])
    for meaning, kind in _PLAIN.items():
        if are_enough(meaning in headers for headers in found):
            kinds[tuple(_best(headers, meaning) for headers in found)] = kind
    _refuse_too_little(kinds, sources)
    order = {header: place for place, header in enumerate(sources[0].headers)}
    return {
        s: kinds[s] for s in sorted(kinds, key=lambda s: order[s[0][0]] if s[0] else len(order))
    }


def _by_meaning(source: Source) -> Found:
    meanings = {h: meaning for h in source.headers if h != source.id and (meaning := meaning_of(h))}
    found: Found = {}
    for header in sorted(meanings, key=lambda header: meanings[header][1]):
        found.setdefault(meanings[header][0], []).append(header)
    by_letters = {"".join(words_of(header)): header for header in source.headers}
    for stem in ("b", "birth", "dob"):
        # Single letters tell a year, a month and a day only where all three are there.
        if all(stem + letter in by_letters for letter in "ymd"):
            parts = [by_letters[stem + letter] for letter in "ymd"]
            found = {m: [h for h in headers if h not in parts] for m, headers in found.items()}
            found |= {
                f"birth {p}": [h] for p, h in zip(("year", "month", "day"), parts, strict=True)
            }
    if {"birth year", "birth month"} <= found.keys():
        # Beside a year and a month, a birth day is the day of the month.
        dates = found.get("birth date", [])
        days = [header for header in dates if "".join(words_of(header)).endswith("day")]
        found["birth day"] = found.get("birth day", []) + days
        found["birth date"] = [header for header in dates if header not in days]
    return {meaning: headers for meaning, headers in found.items() if headers}


def _best(found: Found, *meanings: str) -> tuple[str, ...]:
    return tuple(found[meaning][0] for meaning in meanings if meaning in found)


def _names(found: list[Found]) -> Iterator[tuple[Sides, str]]:
    def others(headers: Found, *parts: str) -> tuple[str, ...]:
        return tuple(h for part in parts for h in headers.get(f"other {part}", []))

    # A full name beside its parts would count the same evidence twice.
    is_split = [{"given", "surname"} <= headers.keys() for headers in found]
    whole = [
        _best(headers, *(NAME_PARTS if split else ["full"]))
        for split, headers in zip(is_split, found, strict=True)
    ]
    if are_enough(whole) and any(len(side) == 1 for side in whole):
        sides = tuple(
            side and side + others(headers, "given", "surname")
            for side, headers in zip(whole, found, strict=True)
        )
        yield sides, ANY_NAME if max(map(len, sides)) == 1 else "full_name"
        return
    for part, kind in NAME_PARTS.items():
        # A middle name or a suffix may stand within another name in the other file.
        is_enough = are_enough if part in ("given", "surname") else any
        if is_enough(part in headers for headers in found):
            yield tuple(_best(headers, part) + others(headers, part) for headers in found), kind


def _birth(found: list[Found], sources: Sequence[Source]) -> Iterator[tuple[Sides, str]]:
    sides, kind = [], "date"
    for headers, source in zip(found, sources, strict=True):
        side = _best(headers, "birth date")
        if not side and "birth year" in headers:
            parts = ("birth month", "birth day") if "birth month" in headers else ()
            side = _best(headers, "birth year", *parts)
        if not side and "age" in headers:
            side, kind = _age(headers["age"][0], source, kind)
        sides.append(side)
    if are_enough(sides):
        yield tuple(sides), kind


def _age(header: str, source: Source, kind: str) -> tuple[tuple[str, ...], str]:
    """An age tells a birth date if its header has a date, or one column of dates goes with it."""
    words = words_of(header)
    digits = "".join(word for word in words if word.isdigit())
    if date := re.fullmatch(r"([12]\d{3})(?:(\d\d)(\d\d))?", digits):
        return (header,), f"age:{date[1]}-{date[2] or '07'}-{date[3] or '01'}"
    dates = [other for other in source.headers if other != header and names_a_date(other)]
    words += ["dod", "died"] * ("death" in words)
    alike = [other for other in dates if set(words) & set(words_of(other))]
    if len(alike) != 1 and set(words) - {"age", "years", "yrs", "in"}:
        return (), kind
    return ((header, *(alike or dates)) if len(alike or dates) == 1 else ()), kind


def _places(found: list[Found]) -> Iterator[tuple[Sides, str]]:
    parts = [[part for part in _ADDRESS_PARTS if part in headers] for headers in found]
    layouts = set(map(tuple, filter(None, parts)))
    if len(layouts) == 1 and are_enough(parts):
        yield from ((tuple(_best(h, part) for h in found), "address") for part in layouts.pop())
    elif are_enough("address" in headers for headers in found):
        yield tuple(_best(headers, *_ADDRESS_PARTS) for headers in found), "address"
    points = tuple(_best(headers, "latitude", "longitude") for headers in found)
    if are_enough(len(point) == 2 for point in points):
        yield tuple(point * (len(point) == 2) for point in points), "location"


def _refuse_too_little(kinds: dict[Sides, str], sources: Sequence[Source]) -> None:
    used = {header for sides in kinds for side in sides for header in side}
    used |= {source.id for source in sources}
    left_out = dict.fromkeys(h for source in sources for h in source.headers if h not in used)
    advice = (
        f"These columns were left out: {listing(left_out, 30) or 'none'}. Name their kinds with "
        "compare= (--compare)."
    )
    if len(kinds) < 2 and not {ANY_NAME, "full_name"} & set(kinds.values()):
        raise DataError(f"Too few columns are recognised by name. {advice}")
    if not any(kind.split(":")[0] in _TELLING for kind in kinds.values()):
        raise DataError(
            "No recognised column can tell two people at one address apart, as a given name, a "
            f"birth date or an identifier would. {advice}"
        )
