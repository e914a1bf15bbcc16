"""The default levels of each kind of column.

A limit only sorts pairs into levels, and the model learns what each level is worth. The limits are
therefore judgements that need not be exact: more levels keep more information, but leave fewer
pairs to learn each weight from.
"""

from lcformula.linkage.compare.comparators import Distance, NumericDifference
from lcformula.linkage.schema.comparisons import Condition, Level

# These are the purposes of the companion columns that the levels of names read. They are part of
# the saved model file.
NAME_WORDS, OTHER_NAMES = "parts", "other names"
# Two given names count as different where this companion, which holds any suffix, differs.
GENERATION = "generation"

# Any item in common reaches this share.
_ANY_ITEM = 1e-6
# One edit in a shorter word of a name too often makes another real name.
_SHORTEST_MISTYPED_WORD = 5
# An age gives a birth date to within half a year either way, and two ages agree within a year.
# These are 3.5, 1.5, 1 and 0.5 years in days, with a little to spare.
_AGE_GAPS = {"3 years off": 1280, "a year off": 549, "nearly fits": 366, "fits": 184}


def _level(name: str, *conditions: Condition) -> Level:
    return Level(name, conditions)


def _shared_form(name: str, companion: str) -> Level:
    """The level of records that share one of the forms in a companion, perhaps with a typo."""
    return _level(
        name,
        Condition("shared_items", _ANY_ITEM, companion=companion),
        Condition("item_edits", 1, shortest=_SHORTEST_MISTYPED_WORD, companion=companion),
    )


_LOWER_NAME_LEVELS = (
    _level("same initial", Condition("same_start", 1)),
    _level("similar", Condition("jaro_winkler", 0.8)),
    _shared_form("other name", OTHER_NAMES),
)
_UPPER_NAME_LEVELS = (
    _shared_form("part", NAME_WORDS),
    _level(
        "typo",
        Condition("jaro_winkler", 0.92),
        # One edit in a short name costs more similarity than the limit above allows.
        Condition("edits", 1, shortest=3),
        Condition("crosswise", 0.88),
    ),
)
_INITIAL = _level("initial", Condition("initial", 1))
_TWO_DIGITS = _level("two digits differ", Condition("date_digits", 2))
_SAME_YEAR = _level("same year", Condition("same_start", 4))
# Short values are allowed fewer edits, since few would turn them into any other.
_WORD_LEVELS = (_level("typo", Condition("edits", 2, characters_each=5)),)
_CODE_LEVELS = (
    _level("two typos", Condition("edits", 2, characters_each=4)),
    _level("typo", Condition("edits", 1, characters_each=4)),
)
_OVERLAP_LEVELS = tuple(
    _level(f"overlap {least:g}", Condition("cosine", least))
    for least in (0.15, 0.3, 0.5, 0.7, 0.85)
)

# The levels between "different" and "exact", lowest first. A kind that is not here has none. A
# level that no value of the files can reach, such as "nickname", is left out of a linkage.
LEVELS = {
    "given_name": (
        *_LOWER_NAME_LEVELS,
        _INITIAL,
        _level("nickname", Condition("nickname", 1)),
        *_UPPER_NAME_LEVELS,
    ),
    "middle_name": (_level("typo", Condition("jaro_winkler", 0.88)), _INITIAL),
    "surname": (*_LOWER_NAME_LEVELS, *_UPPER_NAME_LEVELS),
    "date": (
        _TWO_DIGITS,
        _SAME_YEAR,
        _level("one part differs", Condition("date_parts", 1)),
        _level("typo", Condition("date_digits", 1), Condition("day_for_month", 1)),
        _level("less precise", Condition("less_precise", 1)),
    ),
    "month": (_TWO_DIGITS, _SAME_YEAR, _level("typo", Condition("date_digits", 1))),
    "year": (
        _level("one digit differs", Condition("date_digits", 1)),
        *NumericDifference(1, 2, 5).partial_levels,
    ),
    "age": tuple(_level(name, Condition("days", days)) for name, days in _AGE_GAPS.items()),
    "list": (
        _level("an item shared", Condition("shared_items", _ANY_ITEM)),
        _level("half shared", Condition("shared_items", 0.5)),
    ),
    "location": Distance(0.1, 1, 5, 25).partial_levels,
    "organisation": _OVERLAP_LEVELS,
    "address": _OVERLAP_LEVELS,
    "postcode": (
        _level("two typos", Condition("edits", 2)),
        _level("same area", Condition("same_start", 3)),
        _level("typo", Condition("edits", 1)),
    ),
    "place": _WORD_LEVELS,
    "phone": _CODE_LEVELS,
    "email": _WORD_LEVELS,
    "identifier": _CODE_LEVELS,
    "text": _OVERLAP_LEVELS,
}
