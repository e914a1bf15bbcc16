"""The effects of covariates on class membership: odds ratios and marginal effects."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.components.cells import softmax
from lcformula.estimation.estimate import Estimate
from lcformula.exceptions import DataError
from lcformula.formula.covariates import Covariates
from lcformula.inference.covariance import Covariance
from lcformula.inference.wald import wald_frame

# A slope is a central difference over this many standard deviations of its covariate. That leaves
# errors of truncation near 1e-8, and smaller ones of rounding.
_DIFFERENCE_STEP = 1e-4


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
    frame = wald_frame(estimate.params @ contrasts, covariance.std_err(contrasts), alpha)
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
    return wald_frame(stacked[0], covariance.std_err(stacked[1:]), alpha).set_axis(index)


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
