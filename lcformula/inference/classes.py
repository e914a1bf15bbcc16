"""How well a fit tells its classes apart, and how they relate to covariates and outcomes."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import entr, ndtr

from lcformula._typing import Array
from lcformula.components.cells import softmax
from lcformula.estimation.estimate import Estimate
from lcformula.exceptions import DataError
from lcformula.formula.covariates import Covariates
from lcformula.inference.covariance import NEGLIGIBLE_STD_ERR, Covariance, critical_value

# A slope is a central difference over this many standard deviations of its covariate. That leaves
# errors of truncation near 1e-8, and smaller ones of rounding.
_DIFFERENCE_STEP = 1e-4
# Past this condition number the matrix of misclassification is as good as singular.
_LARGEST_CONDITION = 1e8


def _pattern_posteriors(estimate: Estimate) -> Array:
    """P(class | pattern) as (patterns, classes), without the floors that scoring has."""
    if estimate.structure.classes == 1:
        raise DataError("A model with one class has no classes to tell apart.")
    return softmax(estimate.log_joint(estimate.table.rows).T)


def relative_entropy(estimate: Estimate) -> float:
    """One less the mean entropy of the posteriors over its maximum. It is 1 if all are certain."""
    entropies = entr(_pattern_posteriors(estimate)).sum(axis=1)
    mean_entropy = np.average(entropies, weights=estimate.table.counts)
    return float(1 - mean_entropy / math.log(estimate.structure.classes))


def classification_counts(estimate: Estimate) -> Array:
    """The expected observations by true class (rows) and likeliest class (columns)."""
    posteriors = _pattern_posteriors(estimate)
    is_likeliest = np.eye(estimate.structure.classes)[posteriors.argmax(axis=1)]
    return (posteriors.T * estimate.table.counts) @ is_likeliest


def _wald_frame(values: Array, std_err: Array, alpha: float) -> pd.DataFrame:
    """Estimates with their standard errors, Wald intervals, and p-values against 0."""
    margin = critical_value(alpha) * std_err
    z = values / np.where(std_err > NEGLIGIBLE_STD_ERR, std_err, np.nan)
    return pd.DataFrame(
        {
            "estimate": values,
            "std_err": std_err,
            "lower": values - margin,
            "upper": values + margin,
            "pvalue": 2 * ndtr(-np.abs(z)),
        }
    )


class _FittedCovariates(NamedTuple):
    """How a fit's covariates are coded, and the values and the design of each pattern."""

    coding: Covariates
    values: pd.DataFrame
    design: pd.DataFrame


def _fitted_covariates(estimate: Estimate) -> _FittedCovariates:
    table = estimate.table
    if table.covariates is None or table.covariate_values is None or table.design is None:
        raise DataError("This needs covariates. Give prevalence_formula=.")
    return _FittedCovariates(table.covariates, table.covariate_values, table.design)


def odds_ratios(
    estimate: Estimate, covariance: Covariance, reference: int, alpha: float
) -> pd.DataFrame:
    """Each covariate's odds ratio for each class against ``reference``, indexed by M and term."""
    terms, structure = _fitted_covariates(estimate).design.columns[1:], estimate.structure
    n_params = len(estimate.params)
    other_classes = [klass for klass in range(structure.classes) if klass != reference]
    # This picks out each class's coefficient of each term. Those of class 0 are 0.
    selectors = np.zeros((n_params, structure.classes, len(terms)))
    selectors[:, 1:] = np.eye(n_params)[:, structure.membership[:, 1:]]
    contrasts = (selectors[:, other_classes] - selectors[:, [reference]]).reshape(n_params, -1)
    frame = _wald_frame(estimate.params @ contrasts, covariance.std_err(contrasts), alpha)
    with np.errstate(over="ignore"):
        ratios = np.exp(frame[["estimate", "lower", "upper"]])
    index = pd.MultiIndex.from_product([other_classes, terms], names=["M", "term"])
    return ratios.assign(pvalue=frame["pvalue"]).set_axis(index)


def marginal_effects(estimate: Estimate, covariance: Covariance, alpha: float) -> pd.DataFrame:
    """Each covariate's average effect on each class's share, indexed by M and term.

    It is a slope for a number, and the change from the reference level for a category.
    """
    coding, values, _ = _fitted_covariates(estimate)

    def shares_at(name: str, setting: object) -> Array:
        return _mean_shares(estimate, coding.design(values.assign(**{name: setting})).to_numpy())

    effects = {}
    for name, categories in coding.categories.items():
        if categories is None:
            step = _DIFFERENCE_STEP * values[name].std()
            change = shares_at(name, values[name] + step) - shares_at(name, values[name] - step)
            effects[name] = change / (2 * step)
        else:
            for code, category in enumerate(categories[1:], 1):
                effects[f"{name}[T.{category}]"] = shares_at(name, code) - shares_at(name, 0)
    stacked = np.stack(list(effects.values()), axis=2).reshape(1 + len(estimate.params), -1)
    classes = range(estimate.structure.classes)
    index = pd.MultiIndex.from_product([classes, effects], names=["M", "term"])
    return _wald_frame(stacked[0], covariance.std_err(stacked[1:]), alpha).set_axis(index)


def _mean_shares(estimate: Estimate, design: Array) -> Array:
    """The classes' mean shares if the patterns had this design, above their gradients.

    The two are one (1 + parameters, classes) array, so that a difference applies to both.
    """
    structure, weights = estimate.structure, estimate.table.counts / estimate.table.nobs
    coefficients = np.pad(estimate.params[structure.membership], ((1, 0), (0, 0)))
    shares = softmax(design @ coefficients.T)
    stacked = np.zeros((1 + len(estimate.params), structure.classes))
    stacked[0] = weights @ shares
    for klass, indices in enumerate(structure.membership, 1):
        slopes = shares * ((np.arange(structure.classes) == klass) - shares[:, [klass]])
        stacked[1 + indices] = (design.T * weights) @ slopes
    return stacked


def distal_means(
    estimate: Estimate, outcome: pd.Series, clusters: Array | None, alpha: float
) -> pd.DataFrame:
    """Each class's mean of an outcome, or its share of each category, by the BCH method.

    ``outcome`` has a value for each row that was given, and ``clusters`` a number for each row
    that was fitted. The index is M, after the category if the outcome has categories.
    """
    table, counts = estimate.table, classification_counts(estimate)
    assert table.source_pattern is not None and table.source_counts is not None
    misclassification = counts / counts.sum(axis=1, keepdims=True)
    if np.linalg.cond(misclassification) > _LARGEST_CONDITION:
        raise DataError("Some class is nobody's likeliest, so its outcome cannot be estimated.")

    coding, is_fitted = Covariates.from_column(outcome), table.source_pattern >= 0
    values = coding.encode_values(outcome.to_frame()).iloc[:, 0].to_numpy()[is_fitted]
    has_value = ~np.isnan(values)
    values, patterns = values[has_value], table.source_pattern[is_fitted][has_value]
    frequencies, survey_weights = table.source_counts[:, is_fitted][:, has_value]
    clusters = None if clusters is None else clusters[has_value]
    # A row counts in every class, with weights that undo the errors of its likeliest class.
    likeliest = _pattern_posteriors(estimate).argmax(axis=1)[patterns]
    weights = np.linalg.inv(misclassification)[likeliest] * survey_weights[:, None]

    categories = coding.categories[str(outcome.name)]
    if categories is None:
        return _class_means(values, weights, frequencies, clusters, alpha).rename_axis("M")
    frames = {
        category: _class_means(values == code, weights, frequencies, clusters, alpha)
        for code, category in enumerate(categories)
    }
    return pd.concat(frames, names=[outcome.name, "M"])


def _class_means(
    values: Array, weights: Array, frequencies: Array, clusters: Array | None, alpha: float
) -> pd.DataFrame:
    """Means under (rows, classes) weights, with sandwich errors and tests against class 0."""
    class_sizes = frequencies @ weights
    means = (frequencies * values) @ weights / class_sizes
    influence = weights * (values[:, None] - means) / class_sizes
    # The variance is the sum of the squared influences of the independent units.
    if clusters is None:
        unit_influence = influence * np.sqrt(frequencies)[:, None]
    else:
        rows = np.arange(len(frequencies))
        unit_influence = sparse.csr_array((frequencies, (clusters, rows))) @ influence
    difference_std_err = np.linalg.norm(unit_influence - unit_influence[:, :1], axis=0)
    differences = _wald_frame(means - means[0], difference_std_err, alpha)
    frame = _wald_frame(means, np.linalg.norm(unit_influence, axis=0), alpha).drop(columns="pvalue")
    return frame.assign(difference=differences["estimate"], pvalue=differences["pvalue"])
