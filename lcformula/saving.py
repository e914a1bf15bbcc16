"""Write a fit as JSON. docs/model-file.md describes the format."""

import json
from dataclasses import asdict
from typing import Any

import pandas as pd

from lcformula.files.ownership import MODEL_FORMAT, json_checksum
from lcformula.patterns.table import PatternTable
from lcformula.results.counted import without_row_values
from lcformula.results.fitted import FittedResults
from lcformula.results.summary import summarise

# A change of the format takes a new version, and a migration from the one before.
VERSION = 3
_STATISTICS = ("llf", "aic", "bic", "deviance", "nobs", "df_model", "df_resid")


def to_json(results: FittedResults, with_data: bool = False) -> str:
    """The text of a model file, with a line for each of its top-level keys.

    Rows that single people out are written only ``with_data``.
    """
    is_portable = results.model.table.singles_out_people and not with_data
    content = _portable_content(results) if is_portable else _fit_content(results)
    # The checksum is of the content as a reader will see it, with lists for arrays and tuples.
    content = json.loads(json.dumps(content, default=lambda array: array.tolist(), allow_nan=False))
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


def _portable_content(results: FittedResults) -> dict[str, Any]:
    """What a fit has estimated, and how it reads new rows, with nothing of the rows fitted."""
    model, estimate, summary = results.model, results.estimate, summarise(results)
    names, table = model.exog_names, model.table
    statistics = {name: getattr(results, name) for name in _STATISTICS}
    if model.classes > 1:
        statistics["prevalence"] = results.prevalence
    coefficients = {
        name: getattr(results, name) for name in ("params", "bse", "tvalues", "pvalues")
    }
    tables = {
        "coefficients": pd.DataFrame(coefficients, names),
        "covariance": pd.DataFrame(results.cov_params(), names, names),
        "agreement": pd.DataFrame({"m": results.m, "u": results.u} if model.classes == 2 else {}),
    }
    return {
        "formula": model.formula,
        "classes": model.classes,
        "parameters": names,
        "table": {**_field_coding(table), "covariates": asdict(table.covariates)},
        "portable": {
            "params": estimate.params,
            "shares": estimate.shares,
            "population_shares": estimate.population_shares,
            "population": estimate.stratum_sizes.sum(),
            "is_void": results._is_void,
            "statistics": statistics,
            "tables": {name: _frame_content(frame) for name, frame in tables.items()},
            "summary": {
                "title": summary.title,
                "tables": [(name, _frame_content(frame)) for name, frame in summary.tables.items()],
                "notes": summary.notes,
            },
        },
    }


def _frame_content(frame: pd.DataFrame) -> dict[str, Any]:
    """A table in pandas' "tight" form, with None for NaN, which JSON lacks."""
    # The columns go by number, since pandas warns of a summary's repeated headings.
    cells = frame.set_axis(range(frame.shape[1]), axis=1)
    content = cells.astype(object).where(cells.notna(), None).to_dict("tight")
    return content | {"columns": list(frame.columns)}


def _field_coding(table: PatternTable) -> dict[str, Any]:
    """How the fields of new rows are read, which every model file says."""
    return {
        "fields": [asdict(field) for field in table.fields],
        "ignored": table.ignored,
        "missing": table.missing,
    }


def _table_content(table: PatternTable) -> dict[str, Any]:
    covariates = None
    if table.covariates is not None and table.covariate_values is not None:
        covariates = asdict(table.covariates) | {"values": table.covariate_values.to_dict("list")}
    return {
        **_field_coding(table),
        "codes": table.codes,
        "counts": table.counts,
        "labelled": table.labelled,
        "design_effects": table.design_effects,
        "squared_weights": table.squared_weights,
        "about": table.about,
        "covariates": covariates,
        "blocking": None if table.blocking is None else asdict(table.blocking),
    }
