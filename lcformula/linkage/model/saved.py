"""A linkage's comparisons and rules as plain JSON, and back. docs/model-file.md has the format."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lcformula.exceptions import DataError, ModelFileError
from lcformula.formula.expansion import find_column
from lcformula.linkage.blocking.keys import KEYS, BlockingRule, Key
from lcformula.linkage.blocking.plan import Step
from lcformula.linkage.compare.comparators import Comparator, NumericDifference
from lcformula.linkage.compare.conditions import Conditions
from lcformula.linkage.compare.kinds import Kind
from lcformula.linkage.compare.measures import MEASURES
from lcformula.linkage.inspection.blueprint import Blueprint, FittedField
from lcformula.linkage.inspection.requests import Request, read_requests, request
from lcformula.linkage.records.cleaning import CLEANERS
from lcformula.linkage.schema.columns import DATED
from lcformula.linkage.schema.comparisons import Condition, FieldComparison, Level, Role
from lcformula.linkage.schema.headers import meaning_of
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import Name, Source

# A field's entry may leave out the keys that have these values.
_USUAL: dict[str, Any] = {"separators": "", "exact": True, "veto": "", "nicknames": []}


class SavedLinkage(NamedTuple):
    """What a saved fit says of its linkage, for new files.

    Attributes
    ----------
    rules : list of rules, optional
        Those that the user gave.
    steps : list of Step
        Those that made its candidates, which missed about ``share_missed`` of the matches.
    """

    design: Blueprint
    rules: list[BlockingRule] | None = None
    placeholders: Any = True
    steps: Sequence[Step] = ()
    share_missed: float = 0.0


def describe_linkage(
    schema: Schema, rules: Sequence[BlockingRule] | None, steps: Sequence[Step], share_missed: float
) -> dict[str, Any]:
    """Every level is spelled out, so that a later change to a kind cannot alter a saved model."""

    def of_comparison(comparison: FieldComparison) -> dict[str, Any]:
        column = schema.columns[comparison.name]
        return {
            "name": comparison.name,
            "headers": [side[0] if len(side) == 1 else side for side in comparison.asked.headers],
            "asked": comparison.asked.kind,
            "kind": column.kind,
            "separators": column.separators,
            "nicknames": column.nicknames,
            "label": comparison.label,
            "role": comparison.role.value,
            "swapped_with": list(comparison.columns[1:]),
            "exact": comparison.has_exact,
            "veto": comparison.veto,
            "levels": [
                {"name": name, "conditions": [condition._asdict() for condition in conditions]}
                for name, conditions in comparison.partial
            ],
        }

    def of_key(key: Key) -> dict[str, Any]:
        headers = schema.columns[str(key.column)].headers
        column = key.column if key.column in (*headers, *schema.names) else list(headers)
        return {"key": type(key).__name__, **vars(key), "column": column}

    return {
        "compare": list(map(of_comparison, schema.comparisons)),
        "block": None if rules is None else [list(map(of_key, rule)) for rule in rules],
        "steps": [
            {"keys": list(map(of_key, step.rule)), "largest": int(step.largest)} for step in steps
        ],
        "share_missed": share_missed,
        "placeholders": dict(schema.sources[0].blanks) or schema.finds_placeholders,
    }


def _fitted(entry: Mapping[str, Any]) -> FittedField:
    levels = tuple(
        Level(level["name"], tuple(Condition(**terms) for terms in level["conditions"]))
        for level in entry["levels"]
    )
    measures = {rule.measure for level in levels for rule in level.conditions}
    if entry["kind"] not in (*CLEANERS, *DATED) or measures - {
        *MEASURES,
        "crosswise",
        "holds",
        "function",
    }:
        raise ValueError(entry["label"])
    return FittedField(
        entry["label"],
        entry["kind"],
        entry["separators"],
        levels,
        entry["exact"],
        entry["veto"],
        entry["role"] and Role(entry["role"]),
        tuple(entry["swapped_with"]),
    )


def _in_these_files(headers: Any, sources: Sequence[Source]) -> Name:
    if isinstance(headers, str):
        return headers
    if sources[0].name:
        # The side in a file's own place is tried first.
        return tuple(_side_in(s, [*headers[n : n + 1], *headers]) for n, s in enumerate(sources))
    return (
        headers[0]
        if len(sources) == 1 and isinstance(headers[0], str)
        else (headers[0], headers[-1])[: len(sources)]
    )


def _side_in(source: Source, sides: Sequence[Any]) -> tuple[str, ...]:
    """The headers of any saved file that this one has too, or else others of the same meaning."""
    by_meaning = {meaning[0]: h for h in source.headers[::-1] if (meaning := meaning_of(h))}
    wanted = [[side] if isinstance(side, str) else side for side in sides if side]
    options = [[find_column(header, source.headers) for header in side] for side in wanted]
    options += [[by_meaning.get((meaning_of(h) or [""])[0]) for h in side] for side in wanted]
    return next((tuple(map(str, headers)) for headers in options if all(headers)), ())


def _request(entry: Mapping[str, Any], sources: Sequence[Source]) -> Request:
    """The levels of its comparator do not matter, since the saved ones replace them."""
    if any(
        rule["measure"] == "function" for level in entry["levels"] for rule in level["conditions"]
    ):
        raise DataError(
            "A model file cannot hold a comparison function. Give the same compare= again."
        )
    if entry["asked"] == Conditions.kind:
        texts = [level["name"] for level in entry["levels"]]
        return request(entry["name"], Conditions(*texts[::-1]), sources)
    how: Comparator = NumericDifference(1) if entry["asked"] == "number" else Kind(entry["asked"])
    return request(_in_these_files(entry["headers"], sources), how, sources)


def read_linkage(
    fit: Any, sources: Sequence[Source], compare: Mapping[Name, Any] | None
) -> SavedLinkage:
    """What a saved fit says, for these files.

    ``compare`` gives functions again, or other headers. Where it names a saved comparison's kind or
    comparator, the saved levels hold.
    """

    def as_key(key: str, column: Any, **options: Any) -> Key:
        return KEYS[key](_in_these_files(column, sources), **options)

    try:
        entries = [
            _USUAL | {"name": entry["headers"][0], "asked": entry["kind"]} | entry
            for entry in fit.linkage["compare"]
        ]
        fitted = {entry["name"]: _fitted(entry) for entry in entries}
        nicknames = {(formal, short) for entry in entries for formal, short in entry["nicknames"]}
        rules = fit.linkage["block"] and [
            tuple(as_key(**key) for key in rule) for rule in fit.linkage["block"]
        ]
        steps = [
            Step(tuple(as_key(**key) for key in step["keys"]), True, int(step["largest"]))
            for step in fit.linkage.get("steps", ())
        ]
    except (LookupError, TypeError, ValueError):
        raise ModelFileError("The model's account of its comparisons is damaged.") from None
    if compare:
        requests = read_requests(sources, compare)
    else:
        # The fields of one full name share a request.
        requests = list(
            {(r.name, r.headers): r for r in (_request(e, sources) for e in entries)}.values()
        )
    design = Blueprint(requests, tuple(sorted(nicknames)), None, fitted, is_all_saved=not compare)
    placeholders, missed = (
        fit.linkage.get("placeholders", True),
        fit.linkage.get("share_missed", 0.0),
    )
    return SavedLinkage(design, rules, placeholders, steps, missed)
