"""What a column holds, as the words of its header suggest."""

import re
import unicodedata

_BIRTH, _DATE = "(?:birth|born)", "(?:date|dt|day)"
_NAME = "(?:names?|nm)"
# Each meaning has two patterns for a header's words, joined without spaces. The first counts
# anywhere in a header. The second counts only if all other words are _OWNER or _STORAGE words, so
# that "last" is a surname and "last_visit" is not.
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
# Before a meaning, these words only say whose record it is.
_OWNER = re.compile(
    r"pat|pt|patient|person|customer|cust|client|member|mbr|subject|participant|resident|decedent"
    r"|deceased|contact|student|voter|employee|legal|current|primary|home"
)
# After a meaning, these words only say how the value is stored.
_STORAGE = re.compile(r"number|num|no|code|cd|txt|text|raw|std|clean|1")
# Old headers often have no breaks between words, as in "patientfirstname" or "phonenumber".
_JOINED_AFFIX = re.compile(r"^(?:patient|person|customer|home)(?=.)|(?<=.)(?:number|no)$")
# These words make a column someone else's, or a fact about a value rather than the value itself.
_OTHER_SUBJECT = re.compile(
    r"(?:mother|father|parent|spouse|partner|husband|wife|guardian|guarantor|provider|physician"
    r"|doctor|employer|informant|hospital|facility|clinic|school|pharmacy|maternal|paternal)s?"
    r"|mom|dad|gp|kin|nok|emergency|work|office|ip|mac|web|type|flag|status|count|source|verified"
    r"|valid|sent|opt|consent|has|is|group|band|range|category|length|soundex|phonetic|hash|ext"
    r"|extension|updated|changed|missing|match|score|area|country|state"
)
# The "s" is what remains of "Father's" or "name(s)".
_FILLERS = ("of", "the", "s")
_DATE_WORDS = {"date", "dt", "dod", "died", "timestamp"}
# After most meanings, these words make a header name something else, such as a key or an event.
_KEY_OR_EVENT = {"id", "key", "date", "dt", "time", "year"}


def words_of(header: str) -> list[str]:
    """The lower-case words of a header such as ``PAT_LAST_NAME`` or ``dateOfBirth``."""
    ascii_header = unicodedata.normalize("NFKD", header).encode("ascii", "ignore").decode()
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", ascii_header)
    return [word.lower() for word in words if word.lower() not in _FILLERS]


def meaning_of(header: str) -> tuple[str, int] | None:
    """What a header means, and how many of its words that leaves unexplained.

    The longest run of words that has a meaning decides. Returns None if there is no such run, or
    if the column is about someone or something else.
    """
    words = words_of(header)
    if any(map(_OTHER_SUBJECT.fullmatch, words)):
        return None
    for length in range(len(words), 0, -1):
        for start in range(len(words) - length + 1):
            before, run, after = words[:start], words[start:][:length], words[start + length :]
            unexplained = [word for word in before if not _OWNER.fullmatch(word)]
            unexplained += [word for word in after if not _STORAGE.fullmatch(word)]
            if meaning := _meaning_of_run(run, stands_alone=not unexplained):
                return None if _is_key_or_event(meaning, after) else (meaning, len(unexplained))
    return None


def meaning_name(header: str) -> str:
    """What a header means, such as "given" or "birth date", or "" if it is not recognised."""
    meaning = meaning_of(header)
    return meaning[0] if meaning else ""


def _meaning_of_run(run: list[str], stands_alone: bool) -> str | None:
    """The first meaning that some consecutive words of a header spell."""
    spellings = ["".join(run)]
    if len(run) == 1:
        spellings.append(_JOINED_AFFIX.sub("", run[0]))
    for meaning, (anywhere, only_alone) in _MEANINGS.items():
        pattern = f"{anywhere}|{only_alone}" if stands_alone and only_alone else anywhere
        if any(re.fullmatch(pattern, spelling) for spelling in spellings):
            return meaning
    return None


def _is_key_or_event(meaning: str, words_after: list[str]) -> bool:
    """Whether later words change the subject, as in ``address_id`` but not in ``soc_sec_id``."""
    if meaning in ("social security", "age") or meaning.endswith("date"):
        return False
    return not _KEY_OR_EVENT.isdisjoint(words_after)


def names_a_date(header: str) -> bool:
    """Whether a header suggests a date of any sort."""
    return any(word in _DATE_WORDS or word.endswith("date") for word in words_of(header))


def is_title(header: str) -> bool:
    """Whether a column of text names the thing that its record describes."""
    return re.search(r"(name|title)s?[\W\d_]*$", header.casefold()) is not None
