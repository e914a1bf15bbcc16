"""The formal names that a given name can stand for."""

from collections import defaultdict
from functools import lru_cache

from lcformula.files.columns import ITEM_SEPARATOR, Text
from lcformula.linkage.records.text import translate

# Pairs of a formal name and a nickname, both cleaned.
Nicknames = tuple[tuple[str, str], ...]

# Clerks used these abbreviations in writing. The nicknames package leaves them out.
_ABBREVIATIONS = {
    "wm": "william", "jno": "john", "jas": "james", "chas": "charles", "geo": "george",
    "thos": "thomas", "jos": "joseph", "robt": "robert", "benj": "benjamin", "saml": "samuel",
    "danl": "daniel", "edw": "edward", "richd": "richard", "fredk": "frederick", "hy": "henry",
    "nathl": "nathaniel", "michl": "michael", "eliz": "elizabeth", "margt": "margaret",
    "mohd": "mohammed",
}  # fmt: skip
# One linkage needs at most two tables: with the user's nicknames, and without.
_CACHED_TABLES = 4


@lru_cache(maxsize=_CACHED_TABLES)
def nickname_table(user_nicknames: Nicknames) -> dict[str, str]:
    """For every known name, itself and the formal names that it can stand for, joined as items."""
    from nicknames import NickNamer

    lookup = NickNamer().nickname_lookup
    pairs = [(formal, nickname) for formal in lookup for nickname in lookup[formal]]
    pairs += [(formal, abbreviation) for abbreviation, formal in _ABBREVIATIONS.items()]
    formal_names: dict[str, set[str]] = defaultdict(set)
    for formal, nickname in [*pairs, *user_nicknames]:
        formal_names[nickname] |= {nickname, formal}
        formal_names[formal].add(formal)
    return {name: ITEM_SEPARATOR.join(sorted(forms)) for name, forms in formal_names.items()}


def with_formal_names(names: Text, user_nicknames: Nicknames) -> Text:
    """Each name as a list of itself and its formal names.

    Two lists then share an item if one name is short for the other, or both are for a third.
    """
    return translate(names, nickname_table(user_nicknames))
