"""A linkage's comparisons and rules as plain JSON, and back. docs/model-file.md has the format."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lcformula.exceptions import DataError, ModelFileError
from lcformula.formula.expansion import find_column
from lcformula.linkage.blocking.keys import KEY_TYPES, BlockingRule, Key
from lcformula.linkage.blocking.plan import Step
from lcformula.linkage.compare.comparators import Comparator, NumericDifference
from lcformula.linkage.compare.conditions import Conditions
from lcformula.linkage.compare.kinds import Kind
from lcformula.linkage.compare.measures import MEASURES
from lcformula.linkage.inspection.blueprint import Blueprint, FittedField
from lcformula.linkage.inspection.requests import Request, read_request, read_requests
from lcformula.linkage.records.cleaning import CLEANERS
from lcformula.linkage.schema.columns import DATE_KINDS
from lcformula.linkage.schema.comparisons import Condition, FieldComparison, Level, Role
from lcformula.linkage.schema.headers import meaning_of
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import Name, Source

# A field's entry may leave out the keys that have these values.
_ENTRY_DEFAULTS: dict[str, Any] = {"separators": "", "exact": True, "veto": "", "nicknames": []}
# A saved level may use these measures. The last three are computed outside the table of measures.
_KNOWN_MEASURES = {*MEASURES, "crosswise", "holds", "function"}


class SavedLinkage(NamedTuple):
    """What a saved fit says of its linkage, as it applies to new files.

    Attributes
    ----------
    blueprint : Blueprint
        The comparisons, with their saved levels.
    rules : list of rules, optional
        The blocking rules that the user gave.
    placeholders : bool or dict
        What ``placeholders=`` was.
    steps : list of Step
        The steps of blocking that made the candidates.
    share_missed : float
        The share of the matches that those were expected to miss.
    """

    blueprint: Blueprint
    rules: list[BlockingRule] | None = None
    placeholders: Any = True
    steps: Sequence[Step] = ()
    share_missed: float = 0.0


def describe_linkage(
    schema: Schema, rules: Sequence[BlockingRule] | None, steps: Sequence[Step], share_missed: float
) -> dict[str, Any]:
    """The ``linkage`` entry of a model file. The arguments are as in :class:`SavedLinkage`."""

    def describe_rule(rule: BlockingRule) -> list[dict[str, Any]]:
        return [_describe_key(schema, key) for key in rule]

    return {
        "compare": [_describe_comparison(schema, comparison) for comparison in schema.comparisons],
        "block": None if rules is None else list(map(describe_rule, rules)),
        "steps": [
            {"keys": describe_rule(step.rule), "largest": int(step.split_size)} for step in steps
        ],
        "share_missed": share_missed,
        "placeholders": dict(schema.sources[0].listed_placeholders) or schema.finds_placeholders,
    }


def fitted_records(fit: Any) -> Mapping[str, Any]:
    """What a fit says of its records, which in files before version 3 is nothing.

    ``checksum`` is of the records that it last linked, and ``learned_from`` is the number of those
    that its m and u were learned from.
    """
    return fit.linkage.get("records", {})


def _describe_comparison(schema: Schema, comparison: FieldComparison) -> dict[str, Any]:
    """A field's entry. It spells out every level, so no later change to a kind can alter it."""
    column = schema.columns[comparison.name]
    return {
        "name": comparison.name,
        "headers": [
            side[0] if len(side) == 1 else side for side in comparison.compare_entry.headers
        ],
        "asked": comparison.compare_entry.kind,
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
            for name, conditions in comparison.partial_levels
        ],
    }


def _describe_key(schema: Schema, key: Key) -> dict[str, Any]:
    """A blocking key's entry. A column that only the schema names is given by its headers."""
    headers = schema.columns[str(key.column)].headers
    column = key.column if key.column in (*headers, *schema.names) else list(headers)
    return {"key": type(key).__name__, **vars(key), "column": column}


def read_linkage(
    fit: Any, sources: Sequence[Source], compare: Mapping[Name, Any] | None
) -> SavedLinkage:
    """Read the ``linkage`` entry of a saved fit, for these files.

    ``compare`` gives functions again, or other headers. Where it names a saved comparison's kind or
    comparator, the saved levels hold.
    """
    linkage = fit.linkage

    def read_key(key: str, column: Any, **options: Any) -> Key:
        return KEY_TYPES[key](_name_in_files(column, sources), **options)

    def read_rule(keys: Sequence[Mapping[str, Any]]) -> BlockingRule:
        return tuple(read_key(**key) for key in keys)

    try:
        entries = [
            _ENTRY_DEFAULTS | {"name": entry["headers"][0], "asked": entry["kind"]} | entry
            for entry in linkage["compare"]
        ]
        fields = {entry["name"]: _read_field(entry) for entry in entries}
        nicknames = {(formal, short) for entry in entries for formal, short in entry["nicknames"]}
        rules = linkage["block"] and list(map(read_rule, linkage["block"]))
        steps = [
            Step(read_rule(step["keys"]), makes_candidates=True, split_size=int(step["largest"]))
            for step in linkage.get("steps", ())
        ]
    except (LookupError, TypeError, ValueError):
        raise ModelFileError("The model's account of its comparisons is damaged.") from None
    requests = read_requests(sources, compare) if compare else _saved_requests(entries, sources)
    return SavedLinkage(
        Blueprint(requests, tuple(sorted(nicknames)), None, fields, is_all_saved=not compare),
        rules,
        linkage.get("placeholders", True),
        steps,
        linkage.get("share_missed", 0.0),
    )


def _read_field(entry: Mapping[str, Any]) -> FittedField:
    """A field from its entry. An unknown kind or measure raises ValueError."""
    levels = tuple(
        Level(level["name"], tuple(Condition(**condition) for condition in level["conditions"]))
        for level in entry["levels"]
    )
    if entry["kind"] not in (*CLEANERS, *DATE_KINDS) or _measures(entry) - _KNOWN_MEASURES:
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


def _measures(entry: Mapping[str, Any]) -> set[str]:
    return {condition["measure"] for level in entry["levels"] for condition in level["conditions"]}


def _saved_requests(
    entries: Sequence[Mapping[str, Any]], sources: Sequence[Source]
) -> list[Request]:
    """What ``compare=`` asked for. The fields of one full name come from a single request."""
    requests = [_saved_request(entry, sources) for entry in entries]
    return list({(asked.name, asked.headers): asked for asked in requests}.values())


def _saved_request(entry: Mapping[str, Any], sources: Sequence[Source]) -> Request:
    if "function" in _measures(entry):
        raise DataError(
            "A model file cannot hold a comparison function. Give the same compare= again."
        )
    if entry["asked"] == Conditions.kind:
        expressions = [level["name"] for level in entry["levels"]]
        return read_request(entry["name"], Conditions(*expressions[::-1]), sources)
    # The comparator's levels do not matter, since the saved ones replace them.
    comparator: Comparator
    comparator = NumericDifference(1) if entry["asked"] == "number" else Kind(entry["asked"])
    return read_request(_name_in_files(entry["headers"], sources), comparator, sources)


def _name_in_files(saved_headers: Any, sources: Sequence[Source]) -> Name:
    """A saved column's name for these files, which need not be as many as the saved ones.

    ``saved_headers`` is one name for all files, or has the header or headers of each saved file.
    """
    if isinstance(saved_headers, str):
        return saved_headers
    if sources[0].name:
        # Each named file first tries the headers of the saved file that stood in its place.
        return tuple(
            _headers_in(source, [*saved_headers[i : i + 1], *saved_headers])
            for i, source in enumerate(sources)
        )
    first, last = saved_headers[0], saved_headers[-1]
    if len(sources) > 1:
        return first, last
    return first if isinstance(first, str) else (first,)


def _headers_in(source: Source, saved_headers: Sequence[Any]) -> tuple[str, ...]:
    """The headers of the first saved file that this one has too, or else some of the same meaning.

    There are none if the file lacks the column.
    """
    by_meaning = {_meaning(header): header for header in source.headers[::-1] if _meaning(header)}
    sides = [[side] if isinstance(side, str) else side for side in saved_headers if side]
    options = [[find_column(header, source.headers) for header in side] for side in sides]
    options += [[by_meaning.get(_meaning(header)) for header in side] for side in sides]
    return next((tuple(map(str, headers)) for headers in options if all(headers)), ())


def _meaning(header: str) -> str | None:
    recognised = meaning_of(header)
    return recognised[0] if recognised else None
