"""A linkage's comparisons and rules as plain JSON, and back. docs/model-file.md has the format."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from lcformula.exceptions import DataError, ModelFileError
from lcformula.linkage.blocking.keys import KEYS, Key, Rule
from lcformula.linkage.compare.comparators import Comparator
from lcformula.linkage.compare.kinds import read_schema
from lcformula.linkage.compare.measures import MEASURES
from lcformula.linkage.records.cleaning import CLEANERS
from lcformula.linkage.schema.comparisons import Comparison, Condition, Level, Role
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import Name, Source


def describe_linkage(schema: Schema, rules: Sequence[Rule] | None) -> dict[str, Any]:
    """Every level is spelled out, so that a later change to a kind cannot alter a saved model."""

    def of_comparison(comparison: Comparison) -> dict[str, Any]:
        column = schema.columns[comparison.name]
        return {
            "headers": list(column.headers),
            "kind": column.kind,
            "label": comparison.label,
            "role": comparison.role.value,
            "swapped_with": list(comparison.columns[1:]),
            "levels": [
                {"name": name, "conditions": [condition._asdict() for condition in conditions]}
                for name, conditions in comparison.partial
            ],
        }

    def of_key(key: Key) -> dict[str, Any]:
        headers = schema.columns[str(key.column)].headers
        column = key.column if key.column in headers else list(headers)
        return {"key": type(key).__name__, **vars(key), "column": column}

    return {
        "compare": list(map(of_comparison, schema.comparisons)),
        "block": None if rules is None else [list(map(of_key, rule)) for rule in rules],
    }


class _Saved(Comparator):
    """A comparison as a model file has it."""

    def __init__(self, saved: Mapping[str, Any]):
        self.headers, self.kind, self.label = tuple(saved["headers"]), saved["kind"], saved["label"]
        self.role, self.swapped_with = saved["role"] and Role(saved["role"]), saved["swapped_with"]
        self.partial = tuple(
            Level(level["name"], tuple(Condition(**terms) for terms in level["conditions"]))
            for level in saved["levels"]
        )
        self.measures = {rule.measure for level in self.partial for rule in level.conditions}
        if self.kind not in (*CLEANERS, "date") or self.measures - {
            *MEASURES,
            "crosswise",
            "function",
        }:
            raise ValueError(self.label)

    def __repr__(self) -> str:
        return str(self.label)


def read_linkage(
    fit: Any, sources: Sequence[Source], compare: Mapping[Name, Any] | None
) -> tuple[Schema, list[Rule] | None]:
    """The schema and the rules of a saved fit, for these files.

    ``compare`` gives functions again, or other headers. Where it names a saved comparison's kind or
    comparator, the saved levels hold.
    """
    if getattr(fit, "linkage", None) is None:
        raise DataError("model= takes the fit of an earlier dedupe or link, or its saved file.")

    def in_these_files(headers: Any) -> Name:
        if isinstance(headers, str):
            return headers
        return headers[0] if len(sources) == 1 else (headers[0], headers[-1])

    def as_key(key: str, column: Any, **options: Any) -> Key:
        return KEYS[key](in_these_files(column), **options)

    try:
        saved = {entry["headers"][0]: _Saved(entry) for entry in fit.linkage["compare"]}
        rules = fit.linkage["block"] and [
            tuple(as_key(**k) for k in r) for r in fit.linkage["block"]
        ]
    except (LookupError, TypeError, ValueError):
        raise ModelFileError("The model's account of its comparisons is damaged.") from None
    if not compare and any("function" in entry.measures for entry in saved.values()):
        raise DataError(
            "A model file cannot hold a comparison function. Give the same compare= again."
        )
    schema = read_schema(sources, compare or {in_these_files(e.headers): e for e in saved.values()})

    def as_saved(comparison: Comparison) -> Comparison:
        entry = saved.get(comparison.name)
        if entry is None or entry.label != comparison.label:
            return comparison
        columns = (comparison.name, *(name for name in entry.swapped_with if name in schema.names))
        return replace(
            comparison, columns=columns, partial=entry.partial, role=entry.role or comparison.role
        )

    return replace(schema, comparisons=tuple(map(as_saved, schema.comparisons))), rules
