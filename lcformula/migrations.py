"""Bring the content of an older model file up to the present format, one version at a time."""

from collections.abc import Callable
from typing import Any

Content = dict[str, Any]


def _level(name: str, *conditions: tuple[Any, ...]) -> Content:
    keys = ("measure", "limit", "characters_each", "shortest")
    return {
        "name": name,
        "conditions": [dict(zip(keys, terms, strict=False)) for terms in conditions],
    }


_NAME_LEVELS = [
    _level("same initial", ("same_start", 1)),
    _level("similar", ("jaro_winkler", 0.8)),
    _level("typo", ("jaro_winkler", 0.92), ("edits", 1, 0, 3), ("crosswise", 0.88)),
]
# The levels that each kind had in format 1, which saved only the kind's name.
_KINDS_OF_FORMAT_1 = {
    "given_name": _NAME_LEVELS,
    "surname": _NAME_LEVELS,
    "date": [
        _level("same year", ("same_start", 4)),
        _level("one part differs", ("date_parts", 1)),
        _level("typo", ("date_digits", 1), ("day_for_month", 1)),
    ],
    "sex": [],
    "address": [_level("typo", ("edits", 3, 5))],
    "postcode": [_level("same area", ("same_start", 3)), _level("typo", ("edits", 1))],
    "place": [_level("typo", ("edits", 2, 5))],
    "phone": [_level("typo", ("edits", 1, 5))],
    "email": [_level("typo", ("edits", 2, 5))],
    "identifier": [_level("two typos", ("edits", 2, 4)), _level("typo", ("edits", 1, 4))],
    "text": [_level("similar", ("jaro_winkler", 0.85)), _level("typo", ("jaro_winkler", 0.94))],
    "category": [],
}
# Each comparator's measure, and the word that its levels' names begin with.
_COMPARATORS_OF_FORMAT_1 = {
    "Exact": ("", ""),
    "JaroWinkler": ("jaro_winkler", "similarity"),
    "EditDistance": ("edits", "edits"),
    "NumericDifference": ("difference", "within"),
    "DateDifference": ("days", "days"),
    "Custom": ("function", "level"),
}


def _spell_out_levels(content: Content) -> Content:
    """Format 2 gives each comparison's conditions, and may weight a table's counts."""
    content["table"]["design_effects"] = None
    if content["linkage"] is None:
        return content
    saved = content["linkage"]["compare"]
    sizes = {field["name"]: len(field["levels"]) for field in content["table"]["fields"]}
    # Only the first given name could be swapped, and only with the first surname.
    names = [
        next((h[0] for h, how in saved if how == kind), None) for kind in ("given_name", "surname")
    ]
    swaps = dict(zip(names, names[::-1], strict=True)) if all(names) else {}

    def spelled_out(headers: list[str], how: Any) -> Content:
        if isinstance(how, str):
            kind, label, levels = how, how, _KINDS_OF_FORMAT_1[how]
        else:
            kind, limits = how["kind"], how["thresholds"]
            arguments = [*(f"{limit:g}" for limit in limits), f"kind={kind!r}"]
            label = f"{how['comparator']}({', '.join(arguments)})"
            measure, word = _COMPARATORS_OF_FORMAT_1[how["comparator"]]
            if measure == "function":
                limits = range(1, sizes.get(headers[0], 3) - 1)
            levels = [_level(f"{word} {limit:g}", (measure, limit)) for limit in limits]
        swapped = [swaps[headers[0]]] if headers[0] in swaps else []
        return {
            "headers": headers,
            "kind": kind,
            "label": label,
            "role": None,
            "swapped_with": swapped,
            "levels": levels,
        }

    content["linkage"]["compare"] = [spelled_out(*entry) for entry in saved]
    return content


# Each turns the content of the version of its key into that of the next.
MIGRATIONS: dict[int, Callable[[Content], Content]] = {1: _spell_out_levels}
