"""Write a fit as JSON. docs/model-file.md describes the format."""

import json
from dataclasses import asdict
from typing import Any

from lcformula.files.ownership import MODEL_FORMAT, json_checksum
from lcformula.patterns.table import PatternTable
from lcformula.results.counted import without_row_values
from lcformula.results.fitted import FittedResults

# A change of the format takes a new version, and a migration from the one before.
VERSION = 2


def to_json(results: FittedResults) -> str:
    """The text of a model file, with a line for each of its top-level keys."""
    # The checksum is of the content as a reader will see it, with lists for arrays and tuples.
    content = json.loads(
        json.dumps(_fit_content(results), default=lambda array: array.tolist(), allow_nan=False)
    )
    document = {
        "format": MODEL_FORMAT,
        "version": VERSION,
        "sha256": json_checksum(content),
        **content,
    }
    lines = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in document.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _fit_content(results: FittedResults) -> dict[str, Any]:
    model, choice = results.model, results.choice
    return {
        "formula": model.formula,
        "classes": model.classes,
        "fixed": model.objective.fixed.given,
        "equal": model.objective.fixed.equal,
        "penalty": asdict(model.objective.penalty),
        "parameters": model.exog_names,
        "optima": [asdict(optimum) for optimum in choice.optima],
        "splits": choice.splits,
        "chosen": choice.chosen,
        "rivals": choice.rivals,
        "has_second_class": choice.has_second_class,
        "settings": results.mle_settings,
        "covariance": {
            "type": results.cov_type,
            "options": without_row_values(results.cov_kwds),
            "matrix": results.covariance.matrix,
        },
        "path": None if results.path is None else results.path.to_dict("list"),
        "linkage": results.linkage,
        "table": _table_content(model.table),
    }


def _table_content(table: PatternTable) -> dict[str, Any]:
    covariates = None
    if table.covariates is not None and table.covariate_values is not None:
        covariates = asdict(table.covariates) | {"values": table.covariate_values.to_dict("list")}
    return {
        "fields": [asdict(field) for field in table.fields],
        "ignored": table.ignored,
        "missing": table.missing,
        "codes": table.codes,
        "counts": table.counts,
        "labelled": table.labelled,
        "design_effects": table.design_effects,
        "squared_weights": table.squared_weights,
        "about": table.about,
        "covariates": covariates,
        "blocking": None if table.blocking is None else asdict(table.blocking),
    }
