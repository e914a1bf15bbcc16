"""How well a fit tells its classes apart, and what goes with belonging to them."""

import math

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import entr, ndtr

from lcformula._typing import Array
from lcformula.components.cells import softmax
from lcformula.estimation.estimate import Estimate
from lcformula.exceptions import DataError
from lcformula.formula.covariates import Covariates
from lcformula.inference.covariance import Covariance, critical_value


def memberships(estimate: Estimate) -> Array:
    """P(class | pattern) as (patterns, classes), without the floors that scoring has."""
    if estimate.structure.classes == 1:
        raise DataError("A model with one class has no classes to tell apart.")
    return softmax(estimate.log_joint(estimate.table.rows).T)


def relative_entropy(estimate: Estimate) -> float:
    doubt = np.average(entr(memberships(estimate)).sum(axis=1), weights=estimate.table.counts)
    return float(1 - doubt / math.log(estimate.structure.classes))


def classification_counts(estimate: Estimate) -> Array:
    """The expected observations by true class (rows) and likeliest class (columns)."""
    chances = memberships(estimate)
    return (chances.T * estimate.table.counts) @ np.eye(chances.shape[1])[chances.argmax(axis=1)]


def wald_frame(values: Array, std_err: Array, alpha: float) -> pd.DataFrame:
    reach, z = critical_value(alpha) * std_err, values / np.where(std_err > 1e-12, std_err, np.nan)
    ends = {"lower": values - reach, "upper": values + reach}
    return pd.DataFrame(
        {"estimate": values, "std_err": std_err, **ends, "pvalue": 2 * ndtr(-np.abs(z))}
    )


def _covariates(estimate: Estimate) -> tuple[Covariates, pd.DataFrame, pd.DataFrame]:
    table = estimate.table
    if table.covariates is None or table.covariate_values is None or table.design is None:
        raise DataError("This needs covariates. Give prevalence_formula=.")
    return table.covariates, table.covariate_values, table.design


def odds_ratios(
    estimate: Estimate, covariance: Covariance, reference: int, alpha: float
) -> pd.DataFrame:
    terms, structure = _covariates(estimate)[2].columns[1:], estimate.structure
    others = [klass for klass in range(structure.classes) if klass != reference]
    picks = np.pad(
        np.eye(len(estimate.params))[:, structure.membership[:, 1:]], ((0, 0), (1, 0), (0, 0))
    )
    gradients = (picks[:, others] - picks[:, [reference]]).reshape(len(picks), -1)
    frame = wald_frame(estimate.params @ gradients, covariance.std_err(gradients), alpha)
    with np.errstate(over="ignore"):
        frame = frame.assign(**np.exp(frame[["estimate", "lower", "upper"]])).drop(
            columns="std_err"
        )
    return frame.set_axis(pd.MultiIndex.from_product([others, terms], names=["M", "term"]))


def marginal_effects(estimate: Estimate, covariance: Covariance, alpha: float) -> pd.DataFrame:
    """The mean slope of each class's share in a number, or its mean change from a reference."""
    covariates, values, _ = _covariates(estimate)
    structure, weights = estimate.structure, estimate.table.counts / estimate.table.nobs
    coefficients = np.pad(estimate.params[structure.membership], ((1, 0), (0, 0)))

    def mean_shares(name: str, setting: object) -> Array:
        """For each class its mean share, and below that the gradient."""
        design = covariates.design(values.assign(**{name: setting})).to_numpy()
        chances, found = (
            softmax(design @ coefficients.T),
            np.zeros((1 + len(estimate.params), structure.classes)),
        )
        found[0] = weights @ chances
        for klass, places in enumerate(structure.membership, 1):
            slopes = chances * ((np.arange(structure.classes) == klass) - chances[:, [klass]])
            found[1 + places] = (design.T * weights) @ slopes
        return found

    effects = {}
    for name, categories in covariates.categories.items():
        if categories is None:
            step = 1e-4 * values[name].std()
            above, below = (mean_shares(name, values[name] + side * step) for side in (1, -1))
            effects[name] = (above - below) / (2 * step)
        for code, category in list(enumerate(categories or ()))[1:]:
            effects[f"{name}[T.{category}]"] = mean_shares(name, code) - mean_shares(name, 0)
    found = np.stack(list(effects.values()), axis=2).reshape(1 + len(estimate.params), -1)
    index = pd.MultiIndex.from_product([range(structure.classes), effects], names=["M", "term"])
    return wald_frame(found[0], covariance.std_err(found[1:]), alpha).set_axis(index)


def distal_means(
    estimate: Estimate, outcome: pd.Series, units: Array | None, alpha: float
) -> pd.DataFrame:
    """Each class's mean of an outcome, or its share of each category, by the BCH method.

    ``outcome`` has a value for each row that was given, and ``units`` each fitted row's cluster.
    """
    table, counts = estimate.table, classification_counts(estimate)
    assert table.source_pattern is not None and table.source_counts is not None
    errors = counts / counts.sum(axis=1, keepdims=True)
    if np.linalg.cond(errors) > 1e8:
        raise DataError("Some class is nobody's likeliest, so its outcome cannot be estimated.")
    coding, kept = Covariates.of_column(outcome), table.source_pattern >= 0
    values = coding.values(outcome.to_frame()).iloc[:, 0].to_numpy()[kept]
    is_known, categories = ~np.isnan(values), coding.categories[str(outcome.name)]
    repeats, weights = table.source_counts[:, kept][:, is_known]
    assigned = memberships(estimate).argmax(axis=1)[table.source_pattern[kept][is_known]]
    weights = np.linalg.inv(errors)[assigned] * weights[:, None]
    columns = (
        {"": values[is_known]}
        if categories is None
        else {c: values[is_known] == n for n, c in enumerate(categories)}
    )
    frames = {}
    for label, column in columns.items():
        means = (repeats * column) @ weights / (repeats @ weights)
        influence = weights * (column[:, None] - means) / (repeats @ weights)
        totals = influence * np.sqrt(repeats)[:, None]
        if units is not None:
            totals = (
                sparse.csr_array((repeats, (units[is_known], np.arange(len(repeats))))) @ influence
            )
        gaps = wald_frame(means - means[0], np.linalg.norm(totals - totals[:, :1], axis=0), alpha)
        frame = wald_frame(means, np.linalg.norm(totals, axis=0), alpha)
        frames[label] = frame.assign(difference=gaps["estimate"], pvalue=gaps["pvalue"])[
            [*frame.columns[:-1], "difference", "pvalue"]
        ]
    found = pd.concat(frames, names=[outcome.name, "M"])
    return found.droplevel(0) if categories is None else found
