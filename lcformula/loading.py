"""Read a fit back from JSON. docs/model-file.md describes the format."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from patsy import PatsyError

from lcformula import limits
from lcformula._typing import Array, FilePath
from lcformula.estimation.penalty import Penalty
from lcformula.estimation.search import Optimum
from lcformula.exceptions import ModelFileError
from lcformula.files.ownership import MODEL_FORMAT, json_checksum
from lcformula.formula.covariates import Covariates
from lcformula.formula.description import describe
from lcformula.inference.checks import OptimumChoice
from lcformula.migrations import MIGRATIONS
from lcformula.model import LatentClassModel
from lcformula.model_results import LatentClassResults, LatentClassResultsWrapper
from lcformula.patterns.blocking import Blocking
from lcformula.patterns.fields import MISSING, Field
from lcformula.patterns.table import PatternTable
from lcformula.saving import VERSION


def read_json(source: FilePath) -> LatentClassResults:
    """A fit that ``to_json`` saved, from its path or from the text itself. Nothing is refitted."""
    is_text = isinstance(source, str) and source.lstrip().startswith("{")
    name = "The text" if is_text else str(source)
    try:
        content = json.loads(str(source) if is_text else Path(source).read_bytes())
    except OSError as error:
        raise ModelFileError(f"{name} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError):
        raise ModelFileError(f"{name} is damaged: it is not whole JSON.") from None
    if not isinstance(content, dict) or content.pop("format", None) != MODEL_FORMAT:
        raise ModelFileError(f"{name} is not a saved lcformula model.")
    version, checksum = content.pop("version", None), content.pop("sha256", None)
    if isinstance(version, int) and version > VERSION:
        raise ModelFileError(
            f"{name} has format version {version}, which is newer than this release's {VERSION}. "
            "Upgrade lcformula."
        )
    if version not in (*MIGRATIONS, VERSION) or checksum != json_checksum(content):
        raise ModelFileError(f"{name} is damaged or was edited: it does not match its checksum.")
    try:
        with np.errstate(all="raise", under="ignore"):
            for older in range(version, VERSION):
                content = MIGRATIONS[older](content)
            return _results(content)
    except (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        ArithmeticError,
        PatsyError,
    ) as error:
        raise ModelFileError(f"{name} is damaged: {error!r}.") from error


def _results(content: Mapping[str, Any]) -> LatentClassResults:
    table = replace(_table(content["table"]), linkage=content["linkage"])
    limits.enforce(content["classes"], limits.CLASSES, "Classes")
    formula = describe(content["formula"], [*table.names, *table.ignored], content["classes"])
    model = LatentClassModel(
        table, formula, content["fixed"], Penalty(**content["penalty"]), content.get("equal")
    )
    # Parameters are found by name, so their order is free to change between releases.
    order = [content["parameters"].index(name) for name in model.exog_names]
    optima = [Optimum(**optimum) for optimum in content["optima"]]
    optima = [replace(optimum, params=_numbers(optimum.params)[order]) for optimum in optima]
    choice = OptimumChoice(
        tuple(optima),
        tuple(content["splits"]),
        content["chosen"],
        content["has_second_class"],
        tuple(content.get("rivals", ())),
    )
    results = LatentClassResults(model, choice, content["settings"])
    covariance = content["covariance"]
    matrix = _numbers(covariance["matrix"])[np.ix_(order, order)]
    results._restore_covariance(covariance["type"], covariance["options"], matrix)
    if content["path"] is not None:
        results.path = pd.DataFrame(content["path"]).rename_axis("step")
    return LatentClassResultsWrapper(results)


def _numbers(values: Any) -> Array:
    numbers = np.array(values, dtype=float)
    if not np.isfinite(numbers).all():
        raise ValueError("a number is missing or not finite")
    return numbers


def _table(content: Mapping[str, Any]) -> PatternTable:
    fields = tuple(
        Field(
            f["name"],
            tuple(f["levels"]),
            f["ordered"],
            tuple(f.get("blanks", ())),
            f.get("is_group", False),
        )
        for f in content["fields"]
    )
    codes, counts = np.array(content["codes"], dtype=np.int8), _numbers(content["counts"])
    if (
        codes.shape != (len(counts), len(fields))
        or not ((codes >= MISSING) & (codes < [f.size for f in fields])).all()
    ):
        raise ValueError("the patterns do not match the fields and counts")
    covariates = values = blocking = None
    if own := content["covariates"]:
        covariates = Covariates(own["text"], tuple(map(tuple, own["terms"])), own["categories"])
        values = pd.DataFrame(own["values"], dtype=float)
    if own := content["blocking"]:
        arrays = [
            None if own[key] is None else _numbers(own[key]) for key in ("population", "candidates")
        ]
        blocking = Blocking(tuple(map(tuple, own["rules"])), own["fraction"], *arrays)
    return PatternTable(
        fields,
        codes,
        counts,
        content["missing"],
        None if content["labelled"] is None else _numbers(content["labelled"]),
        covariates,
        values,
        blocking,
        tuple(content["ignored"]),
        design_effects=None
        if content["design_effects"] is None
        else _numbers(content["design_effects"]),
        squared_weights=None
        if content.get("squared_weights") is None
        else _numbers(content["squared_weights"]),
        about=content.get("about", "pairs"),
    )
