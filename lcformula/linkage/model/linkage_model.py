"""A linkage's own model: what is compared, the blocking rules, and the fit."""

from collections.abc import Sequence
from typing import Any

from lcformula.exceptions import DataError, ModelFileError
from lcformula.linkage.blocking.keys import Rule
from lcformula.linkage.compare import comparators
from lcformula.linkage.schema.comparisons import Comparison
from lcformula.linkage.schema.schema import Schema
from lcformula.linkage.schema.sources import Name


def describe_linkage(schema: Schema, rules: Sequence[Rule] | None) -> dict[str, Any]:
    def saved(comparison: Comparison) -> Any:
        kind, name = schema.columns[comparison.name].kind, comparison.label.partition("(")[0]
        if name == kind:
            return kind
        limits = [] if name == "Custom" else [v.conditions[0].limit for v in comparison.partial]
        return {"comparator": name, "thresholds": limits, "kind": kind}

    return {
        "compare": [[schema.columns[c.name].headers, saved(c)] for c in schema.comparisons],
        "block": rules and [[key.to_json() for key in rule] for rule in rules],
    }


def saved_options(fit: Any, compare: Any, files: int) -> tuple[dict[Name, Any], Any]:
    if getattr(fit, "linkage", None) is None:
        raise DataError("model= takes the fit of an earlier dedupe or link, or its saved file.")
    try:
        return compare or {
            names[0] if files == 1 else (names[0], names[-1]): _comparator(how)
            for names, how in fit.linkage["compare"]
        }, fit.linkage["block"]
    except (LookupError, TypeError):
        raise ModelFileError("The model's account of its comparisons is damaged.") from None


def _comparator(saved: Any) -> Any:
    if not isinstance(saved, dict):
        return saved
    name = saved["comparator"]
    if name in ("NumericDifference", "DateDifference"):
        return getattr(comparators, name)(*saved["thresholds"])
    if name in ("Exact", "JaroWinkler", "EditDistance"):
        return getattr(comparators, name)(*saved["thresholds"], kind=saved["kind"])
    raise DataError("A model file cannot hold a comparison function. Give the same compare= again.")
