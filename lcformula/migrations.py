"""Bring the content of an older model file up to the present format, one version at a time."""

from collections.abc import Callable
from typing import Any

Content = dict[str, Any]


def _level(name: str, *conditions: tuple[Any, ...]) -> Content:
    """A level as format 2 saves it. A condition gives the first two or more of these keys."""
    keys = ("measure", "limit", "characters_each", "shortest")
    return {
        "name": name,
        "conditions": [dict(zip(keys, values, strict=False)) for values in conditions],
    }


# The numbers in these tables record what format 1 meant. They must not follow today's defaults.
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

# A custom comparison that never varied is not among the table's fields, so its levels are unknown.
# It is given the lowest, the highest and one between.
_ASSUMED_CUSTOM_LEVELS = 3


def _version_1_to_2(content: Content) -> Content:
    """Add what format 2 has: design effects, and the conditions of each comparison's levels."""
    content["table"]["design_effects"] = None
    if content["linkage"] is None:
        return content
    comparisons = content["linkage"]["compare"]
    level_counts = {field["name"]: len(field["levels"]) for field in content["table"]["fields"]}
    swaps = _swapped_names(comparisons)
    content["linkage"]["compare"] = [
        _comparison_in_format_2(headers, method, level_counts, swaps)
        for headers, method in comparisons
    ]
    return content


def _swapped_names(comparisons: list[Any]) -> dict[str, str]:
    """For each field that could be swapped with another in format 1, the name of that other.

    Only the first given name could be swapped, and only with the first surname.
    """
    given_names = [headers[0] for headers, method in comparisons if method == "given_name"]
    surnames = [headers[0] for headers, method in comparisons if method == "surname"]
    if not given_names or not surnames:
        return {}
    return {given_names[0]: surnames[0], surnames[0]: given_names[0]}


def _comparison_in_format_2(
    headers: list[str], method: str | Content, level_counts: dict[str, int], swaps: dict[str, str]
) -> Content:
    """One comparison with its levels spelled out. Its ``method`` is a kind, or a comparator."""
    name = headers[0]
    if isinstance(method, str):
        kind, label, levels = method, method, _KINDS_OF_FORMAT_1[method]
    else:
        kind, thresholds = method["kind"], method["thresholds"]
        arguments = [*(f"{threshold:g}" for threshold in thresholds), f"kind={kind!r}"]
        label = f"{method['comparator']}({', '.join(arguments)})"
        measure, prefix = _COMPARATORS_OF_FORMAT_1[method["comparator"]]
        if measure == "function":
            # A user's function returns the level's number. The lowest and highest are not listed.
            thresholds = range(1, level_counts.get(name, _ASSUMED_CUSTOM_LEVELS) - 1)
        levels = [_level(f"{prefix} {limit:g}", (measure, limit)) for limit in thresholds]
    return {
        "headers": headers,
        "kind": kind,
        "label": label,
        "role": None,
        "swapped_with": [swaps[name]] if name in swaps else [],
        "levels": levels,
    }


def _version_2_to_3(content: Content) -> Content:
    """Version 3 adds only keys that may be absent."""
    return content


# The function under each version turns that version's content into the next version's.
MIGRATIONS: dict[int, Callable[[Content], Content]] = {1: _version_1_to_2, 2: _version_2_to_3}
