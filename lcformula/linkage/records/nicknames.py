"""The formal names that a given name can stand for."""

from collections import defaultdict
from functools import lru_cache

from lcformula.files.columns import ITEM_MARK, Text
from lcformula.linkage.records.text import translate

# Clerks shortened these names in writing, which the nicknames package leaves out.
_WRITTEN_SHORT = {
    "wm": "william", "jno": "john", "jas": "james", "chas": "charles", "geo": "george",
    "thos": "thomas", "jos": "joseph", "robt": "robert", "benj": "benjamin", "saml": "samuel",
    "danl": "daniel", "edw": "edward", "richd": "richard", "fredk": "frederick", "hy": "henry",
    "nathl": "nathaniel", "michl": "michael", "eliz": "elizabeth", "margt": "margaret",
    "mohd": "mohammed",
}  # fmt: skip


@lru_cache(maxsize=4)
def nickname_table(own: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """For every known name, a list of itself and the formal names that it can stand for."""
    from nicknames import NickNamer

    pairs = [(formal, n) for formal, short in NickNamer().nickname_lookup.items() for n in short]
    formal_names: dict[str, set[str]] = defaultdict(set)
    for formal, nickname in [*pairs, *((b, a) for a, b in _WRITTEN_SHORT.items()), *own]:
        formal_names[nickname] |= {nickname, formal}
        formal_names[formal].add(formal)
    return {name: ITEM_MARK.join(sorted(found)) for name, found in formal_names.items()}


def with_formal_names(names: Text, own: tuple[tuple[str, str], ...]) -> Text:
    """Two names share an item if one is short for the other, or both for a third."""
    return translate(names, nickname_table(own))
