"""The comparisons that the headers of the files suggest."""

import re
from collections.abc import Iterator, Sequence

from lcformula.exceptions import DataError, quoted_list
from lcformula.linkage.schema.headers import meaning_of, names_a_date, words_of
from lcformula.linkage.schema.sources import Sides, Source, are_enough

# One file's headers by their meaning. Those with the fewest unexplained words come first.
HeadersByMeaning = dict[str, list[str]]
# The headers of one comparison in each file, and its kind.
Suggestion = tuple[Sides, str]

# A column that is called just "name" has this kind until its values show what it names.
ANY_NAME = "name"
# The kind of each part of a person's name.
NAME_PARTS = {
    "given": "given_name",
    "middle": "middle_name",
    "surname": "surname",
    "suffix": "suffix",
}
NAME_KINDS = ("full_name", *NAME_PARTS.values())
# The kind of each meaning that takes a single column in every file.
_SINGLE_COLUMN_KINDS = {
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
_BIRTH_PARTS = ("birth year", "birth month", "birth day")
# These kinds can tell two people at one address apart. The others are the same for a whole family
# or home, or for half of all people.
_DISTINGUISHING_KINDS = (
    ANY_NAME,
    "full_name",
    "given_name",
    "organisation",
    "date",
    "age",
    "identifier",
    "email",
)
# The user must choose among the columns that were left out, so an error lists more than is usual.
_MOST_HEADERS_LISTED = 30


def recognise(sources: Sequence[Source]) -> dict[Sides, str]:
    """The kind of each comparison that the headers suggest, by its headers in every file.

    The comparisons are in the order of the first file's columns. Raises a DataError if they are
    too few to link by.
    """
    files = [_headers_by_meaning(source) for source in sources]
    kinds = dict(
        [
            *_names(files),
            *_birth_dates(files, sources),
            *_addresses(files),
            *_locations(files),
            *_single_columns(files),
        ]
    )
    _refuse_too_little(kinds, sources)
    first_headers = sources[0].headers

    def position(sides: Sides) -> int:
        return first_headers.index(sides[0][0]) if sides[0] else len(first_headers)

    return {sides: kinds[sides] for sides in sorted(kinds, key=position)}


def _headers_by_meaning(source: Source) -> HeadersByMeaning:
    meanings = {
        header: meaning
        for header in source.headers
        if header != source.id and (meaning := meaning_of(header))
    }
    file: HeadersByMeaning = {}
    for header in sorted(meanings, key=lambda header: meanings[header][1]):
        file.setdefault(meanings[header][0], []).append(header)
    file = _with_lettered_birth_parts(file, source.headers)
    if {"birth year", "birth month"} <= file.keys():
        # Beside a year and a month, a "birthday" is the day of the month and not a whole date.
        dates = file.get("birth date", [])
        days = [header for header in dates if "".join(words_of(header)).endswith("day")]
        file["birth day"] = file.get("birth day", []) + days
        file["birth date"] = [header for header in dates if header not in days]
    return {meaning: headers for meaning, headers in file.items() if headers}


def _with_lettered_birth_parts(
    file: HeadersByMeaning, all_headers: Sequence[str]
) -> HeadersByMeaning:
    """Take headers such as ``by``, ``bm`` and ``bd`` for a birth date, if all three are there."""
    by_spelling = {"".join(words_of(header)): header for header in all_headers}
    for stem in ("b", "birth", "dob"):
        if all(stem + letter in by_spelling for letter in "ymd"):
            parts = [by_spelling[stem + letter] for letter in "ymd"]
            file = {
                meaning: [header for header in headers if header not in parts]
                for meaning, headers in file.items()
            }
            for meaning, header in zip(_BIRTH_PARTS, parts, strict=True):
                file[meaning] = [header]
    return file


def _best_headers(file: HeadersByMeaning, *meanings: str) -> tuple[str, ...]:
    """The best header for each of the meanings that the file has."""
    return tuple(file[meaning][0] for meaning in meanings if meaning in file)


def _other_names(file: HeadersByMeaning, *parts: str) -> tuple[str, ...]:
    """All headers that hold alternatives to these parts of a name, such as maiden names."""
    return tuple(header for part in parts for header in file.get(f"other {part}", []))


def _whole_name(file: HeadersByMeaning) -> tuple[str, ...]:
    """The headers of a name's parts, or else that of a full name."""
    # A full name beside its parts would count the same evidence twice.
    if {"given", "surname"} <= file.keys():
        return _best_headers(file, *NAME_PARTS)
    return _best_headers(file, "full")


def _names(files: list[HeadersByMeaning]) -> Iterator[Suggestion]:
    """One full name if some file keeps it in a single column, or else each part by itself."""
    whole_names = list(map(_whole_name, files))
    if are_enough(whole_names) and any(len(headers) == 1 for headers in whole_names):
        sides = tuple(
            headers + _other_names(file, "given", "surname") if headers else ()
            for headers, file in zip(whole_names, files, strict=True)
        )
        yield sides, ANY_NAME if max(map(len, sides)) == 1 else "full_name"
        return
    for part, kind in NAME_PARTS.items():
        has_part = [part in file for file in files]
        # One column is enough for a middle name or a suffix, which the other files may keep
        # within another name.
        if are_enough(has_part) or (part in ("middle", "suffix") and any(has_part)):
            sides = tuple(_best_headers(file, part) + _other_names(file, part) for file in files)
            yield sides, kind


def _birth_dates(files: list[HeadersByMeaning], sources: Sequence[Source]) -> Iterator[Suggestion]:
    """Each file gives a birth date as one column, or else as its parts, or else as an age."""
    sides, kind = [], "date"
    for file, source in zip(files, sources, strict=True):
        if "birth date" in file:
            sides.append(_best_headers(file, "birth date"))
        elif "birth year" in file:
            parts = _BIRTH_PARTS if "birth month" in file else ("birth year",)
            sides.append(_best_headers(file, *parts))
        elif "age" not in file:
            sides.append(())
        elif date := _date_in_header(file["age"][0]):
            sides.append(_best_headers(file, "age"))
            kind = f"age:{date}"
        else:
            sides.append(_age_and_its_date(file["age"][0], source))
    if are_enough(sides):
        yield tuple(sides), kind


def _date_in_header(header: str) -> str | None:
    """The date in a header such as ``age_20200401``. A year alone stands for its middle."""
    digits = "".join(word for word in words_of(header) if word.isdigit())
    if date := re.fullmatch(r"([12]\d{3})(?:(\d\d)(\d\d))?", digits):
        return f"{date[1]}-{date[2] or '07'}-{date[3] or '01'}"
    return None


def _age_and_its_date(age_header: str, source: Source) -> tuple[str, ...]:
    """The headers of an age and of the date on which it was taken, or none if that is in doubt."""
    words = set(words_of(age_header))
    if "death" in words:
        words |= {"dod", "died"}
    dates = [header for header in source.headers if header != age_header and names_a_date(header)]
    related_dates = [header for header in dates if words.intersection(words_of(header))]
    if len(related_dates) == 1:
        return age_header, related_dates[0]
    # An age that names no occasion goes with the file's only date.
    if len(dates) == 1 and words <= {"age", "years", "yrs", "in"}:
        return age_header, dates[0]
    return ()


def _addresses(files: list[HeadersByMeaning]) -> Iterator[Suggestion]:
    """Each part of an address by itself if all files split it alike, or else the parts joined."""
    layouts = [tuple(part for part in _ADDRESS_PARTS if part in file) for file in files]
    distinct_layouts = set(filter(None, layouts))
    if len(distinct_layouts) == 1 and are_enough(layouts):
        for part in distinct_layouts.pop():
            yield tuple(_best_headers(file, part) for file in files), "address"
    elif are_enough("address" in file for file in files):
        yield tuple(_best_headers(file, *_ADDRESS_PARTS) for file in files), "address"


def _locations(files: list[HeadersByMeaning]) -> Iterator[Suggestion]:
    coordinates = (_best_headers(file, "latitude", "longitude") for file in files)
    sides = tuple(headers if len(headers) == 2 else () for headers in coordinates)
    if are_enough(sides):
        yield sides, "location"


def _single_columns(files: list[HeadersByMeaning]) -> Iterator[Suggestion]:
    for meaning, kind in _SINGLE_COLUMN_KINDS.items():
        if are_enough(meaning in file for file in files):
            yield tuple(_best_headers(file, meaning) for file in files), kind


def _refuse_too_little(kinds: dict[Sides, str], sources: Sequence[Source]) -> None:
    used = {header for sides in kinds for side in sides for header in side}
    used |= {source.id for source in sources}
    headers = dict.fromkeys(header for source in sources for header in source.headers)
    left_out = quoted_list(
        [header for header in headers if header not in used], _MOST_HEADERS_LISTED
    )
    advice = (
        f"These columns were left out: {left_out or 'none'}. Name their kinds with "
        "compare= (--compare)."
    )
    # A full name is enough by itself, since it gives two fields.
    if len(kinds) < 2 and not {ANY_NAME, "full_name"} & set(kinds.values()):
        raise DataError(f"Too few columns are recognised by name. {advice}")
    if not any(kind.split(":")[0] in _DISTINGUISHING_KINDS for kind in kinds.values()):
        raise DataError(
            "No recognised column can tell two people at one address apart, as a given name, a "
            f"birth date or an identifier would. {advice}"
        )
