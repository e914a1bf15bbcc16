"""What a column holds, as the words of its header suggest."""

import re
import unicodedata

_BIRTH, _DATE = "(?:birth|born)", "(?:date|dt|day)"
_NAME = "(?:names?|nm)"
# Each meaning with its words, run together. Those of the first pattern mean the same beside any
# others, and those of the second only beside words that say nothing.
_MEANINGS = {
    "other surname": (
        f"(?:maiden|birth|former|previous|prior|other|alias|aka|married)(?:last|sur|family){_NAME}"
        f"|maiden{_NAME}?|birthname|geburtsname",
        f"nee|(?:former|previous|other){_NAME}|alias(?:es)?|aka",
    ),
    "other given": (
        f"nick{_NAME}|(?:other|alias|preferred)(?:first|given){_NAME}",
        f"preferred{_NAME}",
    ),
    "middle": (f"(?:middle|mid|second){_NAME}|middleinit(?:ial)?|mname|{_NAME}middle", "middle|mi"),
    "given": (
        f"(?:first|given|fore|christian){_NAME}|fname|{_NAME}(?:first|given)|vorname|prenom",
        "first|given|f|firstinitial",
    ),
    "surname": (
        f"(?:last|family|sur){_NAME}|lname|{_NAME}(?:last|family)|nachname|apellidos?",
        "last|family|l",
    ),
    "suffix": (f"{_NAME}suffix|generation(?:al)?suffix", "suffix"),
    "organisation": (
        f"(?:company|business|firm|organi[sz]ation|org|vendor|supplier){_NAME}",
        "company|business|firm|organi[sz]ation|org|vendor|supplier",
    ),
    "full": (f"full{_NAME}", _NAME),
    "birth place": (f"{_BIRTH}(?:place|city|town)|(?:place|city|town){_BIRTH}", "pob"),
    "birth year": (f"{_BIRTH}(?:year|yr)|(?:year|yr){_BIRTH}|yob|dob(?:year|yr|y+)|byear", ""),
    "birth month": (f"{_BIRTH}(?:month|mo)|month{_BIRTH}|dob(?:month|mo|m+)|bmonth", ""),
    "birth day": (f"day{_BIRTH}|dob(?:day|d+)", "bday"),
    "birth date": (f"dob|{_BIRTH}{_DATE}|{_DATE}{_BIRTH}|bdate|geburtsdatum", "born|birth"),
    "death date": (f"dod|death{_DATE}|{_DATE}death", "died"),
    "age": ("age", ""),
    "sex": ("sex|gender|geschlecht", ""),
    "email": ("e?mailaddr(?:ess)?|emails?", ""),
    "house number": ("(?:street|house)(?:number|no|num|nr)", ""),
    "address 2": ("(?:address|addr|street)(?:line)?2", "flat|apt|apartment"),
    "address": (f"(?:street)?(?:address|addr)(?:line)?1?|street{_NAME}?|strasse", ""),
    "postcode": ("(?:zip|post|postal)code|zip|plz", "post|postal"),
    "place": ("city|town|suburb|locality|municipality", ""),
    "latitude": ("latitude|lat", ""),
    "longitude": ("longitude|lon|lng", "long"),
    "mobile": ("(?:mobile|cell)phones?", "mobile|cell"),
    "phone": ("(?:tele)?phones?|tel|telefon", ""),
    "social security": ("ssn|soc(?:ial)?sec(?:urity)?", ""),
    "identifier": ("(?:nhs|passport|national|insurance)(?:number|no|num|id)", ""),
    "occupation": ("occupation", ""),
}
# Words before a meaning that say whose record it is, and words after it that say how it is stored.
_OWNER = re.compile(
    r"pat|pt|patient|person|customer|cust|client|member|mbr|subject|participant|resident|decedent"
    r"|deceased|contact|student|voter|employee|legal|current|primary|home"
)
_STORAGE = re.compile(r"number|num|no|code|cd|txt|text|raw|std|clean|1")
# Words that make a column someone else's, or a fact about a value and not the value.
_FOREIGN = re.compile(
    r"(?:mother|father|parent|spouse|partner|husband|wife|guardian|guarantor|provider|physician"
    r"|doctor|employer|informant|hospital|facility|clinic|school|pharmacy|maternal|paternal)s?"
    r"|mom|dad|gp|kin|nok|emergency|work|office|ip|mac|web|type|flag|status|count|source|verified"
    r"|valid|sent|opt|consent|has|is|group|band|range|category|length|soundex|phonetic|hash|ext"
    r"|extension|updated|changed|missing|match|score|area|country|state"
)
_DATE_WORDS = {"date", "dt", "dod", "died", "timestamp"}
# After most meanings, these words make a header name something else, such as a key or an event.
_KEY_OR_EVENT = {"id", "key", "date", "dt", "time", "year"}


def words_of(header: str) -> list[str]:
    """Of ``PAT_LAST_NAME``, ``dateOfBirth`` or ``Address line 2``, in lower case."""
    plain = unicodedata.normalize("NFKD", header).encode("ascii", "ignore").decode()
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", plain)
    return [word.lower() for word in words if word.lower() not in ("of", "the", "s")]


def meaning_of(header: str) -> tuple[str, int] | None:
    """What a header means, and how many of its words that leaves unexplained."""
    words = words_of(header)
    if any(map(_FOREIGN.fullmatch, words)):
        return None
    runs = [(start, end) for start in range(len(words)) for end in range(start + 1, len(words) + 1)]
    for start, end in sorted(runs, key=lambda run: run[0] - run[1]):
        # Old headers often have no spaces at all.
        run = re.sub(
            r"^(?:patient|person|customer|home)(?=.)|(?<=.)(?:number|no)$",
            "",
            "".join(words[start:end]),
        )
        run = run if end - start == 1 else ""
        others = [word for word in words[:start] if not _OWNER.fullmatch(word)]
        others += [word for word in words[end:] if not _STORAGE.fullmatch(word)]
        for meaning, (anywhere, alone) in _MEANINGS.items():
            pattern = anywhere if others or not alone else f"{anywhere}|{alone}"
            if any(re.fullmatch(pattern, text) for text in ("".join(words[start:end]), run)):
                is_free = meaning in ("social security", "age") or meaning.endswith("date")
                is_other = not is_free and _KEY_OR_EVENT.intersection(words[end:])
                return None if is_other else (meaning, len(others))
    return None


def names_a_date(header: str) -> bool:
    return any(word in _DATE_WORDS or word.endswith("date") for word in words_of(header))


def is_title(header: str) -> bool:
    """Whether a column of text names the thing that its record describes."""
    return re.search(r"(name|title)s?[\W\d_]*$", header.casefold()) is not None
