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
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.penalty import Penalty
from lcformula.estimation.search import Optimum
from lcformula.exceptions import ModelFileError
from lcformula.files.ownership import MODEL_FORMAT, json_checksum
from lcformula.formula.covariates import Covariates
from lcformula.formula.description import Formula, parse_dependence
from lcformula.inference.checks import OptimumChoice
from lcformula.migrations import MIGRATIONS
from lcformula.model import LatentClassModel
from lcformula.model_results import LatentClassResults, LatentClassResultsWrapper
from lcformula.patterns.blocking import Blocking
from lcformula.patterns.fields import MISSING, Field
from lcformula.patterns.table import PatternTable
from lcformula.portable import PortableResults
from lcformula.saving import VERSION

# A file with a valid checksum can still hold nonsense, which fails in any of these ways.
_ERRORS_OF_BAD_CONTENT = (
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    ArithmeticError,
    PatsyError,
)


def read_json(source: FilePath) -> Any:
    """Read a fit that :meth:`LatentClassResults.to_json` saved, in this or any earlier release.

    Nothing is refitted, and reading the file runs no code.

    Parameters
    ----------
    source : str or path-like
        The path of the file, or the JSON text itself.

    Returns
    -------
    LatentClassResults or PortableResults
        The fit, with its estimates, covariance and counts of patterns. If the counts were left out
        because their covariates could single people out, it is the second, which can predict.

    Raises
    ------
    ModelFileError
        If the file cannot be read, is damaged or edited, or comes from a newer release.

    Notes
    -----
    The file does not hold the rows that were fitted. So ``predict()`` without data has a row for
    each distinct pattern, and ``distal()`` cannot be used.

    Examples
    --------
    >>> import lcformula as lcf
    >>> table = lcf.datasets.load("hospital_ssn").data
    >>> text = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit().to_json("model.json")
    >>> res = lcf.read_json("model.json")
    >>> res.predict(table.head(3)).round(2).tolist()
    [0.01, 0.21, 0.31]
    """
    is_text = isinstance(source, str) and source.lstrip().startswith("{")
    name = "The text" if is_text else str(source)
    try:
        document = json.loads(str(source) if is_text else Path(source).read_bytes())
    except OSError as error:
        raise ModelFileError(f"{name} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError):
        raise ModelFileError(f"{name} is damaged: it is not whole JSON.") from None
    version, content = _verified_content(document, name)
    try:
        # Absurd numbers must raise an error here, and not warn and leave NaN in the fit.
        with np.errstate(all="raise", under="ignore"):
            for older_version in range(version, VERSION):
                content = MIGRATIONS[older_version](content)
            return _read_portable(content) if "portable" in content else _read_results(content)
    except _ERRORS_OF_BAD_CONTENT as error:
        raise ModelFileError(f"{name} is damaged: {error!r}.") from error


def _verified_content(document: Any, name: str) -> tuple[int, dict[str, Any]]:
    """The version and the content of a parsed file, if its format and its checksum are right."""
    if not isinstance(document, dict) or document.get("format") != MODEL_FORMAT:
        raise ModelFileError(f"{name} is not a saved lcformula model.")
    content = dict(document)
    del content["format"]
    version, checksum = content.pop("version", None), content.pop("sha256", None)
    if isinstance(version, int) and version > VERSION:
        raise ModelFileError(
            f"{name} has format version {version}, which is newer than this release's {VERSION}. "
            "Upgrade lcformula."
        )
    if version not in (*MIGRATIONS, VERSION) or checksum != json_checksum(content):
        raise ModelFileError(f"{name} is damaged or was edited: it does not match its checksum.")
    return version, content


def _read_results(content: Mapping[str, Any]) -> LatentClassResults:
    model = _read_model(content)
    order = _saved_positions(content, model)
    results = LatentClassResults(model, _read_choice(content, order), content["settings"])
    covariance = content["covariance"]
    matrix = _finite_array(covariance["matrix"])[np.ix_(order, order)]
    results._adopt_covariance(covariance["type"], covariance["options"], matrix)
    if content["path"] is not None:
        results.path = pd.DataFrame(content["path"]).rename_axis("step")
    return LatentClassResultsWrapper(results)


def _read_portable(content: Mapping[str, Any]) -> PortableResults:
    """The saved parameters on a table of one made-up row, which serves only to code new rows."""
    coding, portable = content["table"], content["portable"]
    covariates = _read_coding(coding["covariates"])
    table = PatternTable(
        fields=tuple(_read_field(entry) for entry in coding["fields"]),
        codes=np.zeros((1, len(coding["fields"])), dtype=np.int8),
        counts=np.ones(1),
        missing=coding["missing"],
        covariates=covariates,
        covariate_values=pd.DataFrame(0.0, [0], list(covariates.categories)),
        ignored=tuple(coding["ignored"]),
    )
    model = LatentClassModel(table, _read_formula(content, table))
    params = _finite_array(portable["params"])[_saved_positions(content, model)]
    estimate = Estimate(model.objective, params)
    # These would otherwise be computed from the rows.
    estimate.shares = _finite_array(portable["shares"])
    estimate.population_shares = _finite_array(portable["population_shares"])
    estimate.stratum_sizes = _finite_array([portable["population"]])
    return PortableResults(estimate, portable)


def _saved_positions(content: Mapping[str, Any], model: LatentClassModel) -> list[int]:
    """Parameters are found by name, so their order is free to change between releases."""
    return [content["parameters"].index(name) for name in model.exog_names]


def _read_formula(content: Mapping[str, Any], table: PatternTable) -> Formula:
    limits.enforce(content["classes"], limits.CLASSES, "Classes")
    return parse_dependence(content["formula"], [*table.names, *table.ignored], content["classes"])


def _read_model(content: Mapping[str, Any]) -> LatentClassModel:
    table = replace(_read_table(content["table"]), linkage=content["linkage"])
    formula, penalty = _read_formula(content, table), Penalty(**content["penalty"])
    return LatentClassModel(table, formula, content["fixed"], penalty, content.get("equal"))


def _read_choice(content: Mapping[str, Any], order: list[int]) -> OptimumChoice:
    """The saved optima. ``order`` has the saved position of each of the model's parameters."""
    optima = [Optimum(**entry) for entry in content["optima"]]
    return OptimumChoice(
        tuple(replace(optimum, params=_finite_array(optimum.params)[order]) for optimum in optima),
        tuple(content["splits"]),
        content["chosen"],
        content["has_second_class"],
        tuple(content.get("rivals", ())),
    )


def _read_table(content: Mapping[str, Any]) -> PatternTable:
    fields = tuple(_read_field(entry) for entry in content["fields"])
    codes, counts = np.array(content["codes"], dtype=np.int8), _finite_array(content["counts"])
    sizes = [field.size for field in fields]
    if codes.shape != (len(counts), len(fields)) or ((codes < MISSING) | (codes >= sizes)).any():
        raise ValueError("the patterns do not match the fields and counts")
    covariates, covariate_values = _read_covariates(content["covariates"])
    return PatternTable(
        fields=fields,
        codes=codes,
        counts=counts,
        missing=content["missing"],
        labelled=_optional_array(content["labelled"]),
        covariates=covariates,
        covariate_values=covariate_values,
        blocking=_read_blocking(content["blocking"]),
        ignored=tuple(content["ignored"]),
        design_effects=_optional_array(content["design_effects"]),
        squared_weights=_optional_array(content.get("squared_weights")),
        about=content.get("about", "pairs"),
    )


def _read_field(content: Mapping[str, Any]) -> Field:
    return Field(
        content["name"],
        tuple(content["levels"]),
        content["ordered"],
        tuple(content.get("blanks", ())),
        content.get("is_group", False),
    )


def _read_covariates(
    content: Mapping[str, Any] | None,
) -> tuple[Covariates | None, pd.DataFrame | None]:
    """The coding of the covariates, and their values for each pattern."""
    if not content:
        return None, None
    return _read_coding(content), pd.DataFrame(content["values"], dtype=float)


def _read_coding(content: Mapping[str, Any]) -> Covariates:
    terms = tuple(tuple(term) for term in content["terms"])
    return Covariates(content["text"], terms, content["categories"])


def _read_blocking(content: Mapping[str, Any] | None) -> Blocking | None:
    if not content:
        return None
    return Blocking(
        tuple(tuple(rule) for rule in content["rules"]),
        content["fraction"],
        _optional_array(content["population"]),
        _optional_array(content["candidates"]),
    )


def _finite_array(values: Any) -> Array:
    numbers = np.array(values, dtype=float)
    if not np.isfinite(numbers).all():
        raise ValueError("a number is missing or not finite")
    return numbers


def _optional_array(values: Any) -> Array | None:
    return None if values is None else _finite_array(values)
