"""Estimating equations that allow for uncertain partners. docs/regression.md derives them.

Like quasi-likelihood they assume only the outcome's mean. The last parameter is a shift of the
log odds of all links, since a linkage's probabilities are never quite right.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize, sparse
from scipy.special import expit, logit

from lcformula._typing import Array
from lcformula.exceptions import EstimationError
from lcformula.linkage.analysis.partners import Partners

# The prior standard deviation of the shift. Expected false links are mostly right within a factor
# of two, which is two of these.
SHIFT_PRIOR_SD = 0.35
# The regression for records without a partner is drawn toward that of all records with the weight
# of this many. That identifies it when all have a partner, and hardly biases it when many do not.
_POOLED_RECORDS = 5
# The dispersion is what remains of the squared residuals once doubt about partners is taken off.
# That can be negative by chance, so at least this share of them is kept.
_LEAST_DISPERSION_SHARE = 0.05
# The equations are solved on a scale where a unit is about a standard error. These are the step of
# their numerical derivatives, and how near 0 they must come, which is far below sampling error.
_DERIVATIVE_STEP = 1e-5
_ROOT_TOLERANCE = 1e-4
# Under a log link a fitted risk can pass 1. It is kept this far within 0 and 1 to have log odds.
_RISK_MARGIN = 1e-4
# This keeps variances above 0 and log odds finite.
_TINY = 1e-10


class Equations(ABC):
    """Sums over records that are 0 at the estimate, for an outcome of a statsmodels ``family``."""

    def __init__(self, family: Any):
        self.family = family

    @abstractmethod
    def contributions(self, params: Array) -> Array:
        """Each record's term in each sum, as a (records, parameters) array."""

    @abstractmethod
    def information(self, params: Array) -> Array:
        """A positive semidefinite matrix that is close to minus the derivatives of the sums."""

    def _mean(self, predictor: Array) -> tuple[Array, Array, Array]:
        """The mean at a linear predictor, its derivative, and the variance function there."""
        mean = self.family.link.inverse(predictor)
        return mean, self.family.link.inverse_deriv(predictor), self.family.variance(mean) + _TINY

    def solve(self, start: Array, groups: Array) -> tuple[Array, Array]:
        """The estimate and its sandwich covariance.

        ``groups`` numbers the records' persons from 0. Records of one person count as dependent.
        """
        prior_precision = np.diag(np.append(np.zeros(len(start) - 1), SHIFT_PRIOR_SD**-2))
        # In these coordinates the equations are close to the identity, whatever the units.
        scale = linalg.inv(linalg.cholesky(self.information(start) + prior_precision))

        def sums(step: Array) -> Array:
            params = start + scale @ step
            return (self.contributions(params).sum(axis=0) - prior_precision @ params) @ scale

        def jacobian(step: Array) -> Array:
            return optimize.approx_fprime(step, sums, _DERIVATIVE_STEP)

        with np.errstate(all="ignore"):
            root = optimize.root(sums, np.zeros(len(start)), jac=jacobian)
        if not np.abs(root.fun).max() < _ROOT_TOLERANCE:
            raise EstimationError(
                "The regression has no finite estimate. A covariate may separate the outcomes, or "
                "the links may be too few or too doubtful."
            )
        params = start + scale @ root.x
        bread = scale @ linalg.inv(jacobian(root.x)) @ scale.T
        membership = sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
        group_sums = membership @ self.contributions(params)
        meat = group_sums.T @ group_sums + prior_precision
        return params, bread @ meat @ bread.T


class _Moments(NamedTuple):
    """What :class:`AcrossFiles` needs of each record at some parameters.

    Attributes
    ----------
    residuals, variances : (records,) arrays
        The outcome less its mean, and the working variance of that.
    derivatives : (records, parameters) array
        The derivatives of the mean.
    pooling_scores, pooling_weights : (records,) arrays
        The score and the information with which the record draws the regression for having no
        partner toward that of all records.
    """

    residuals: Array
    variances: Array
    derivatives: Array
    pooling_scores: Array
    pooling_weights: Array


class AcrossFiles(Equations):
    """The equations for an outcome in one file and covariates in the other.

    A record's mean is that under each partner's covariates, weighted by their probabilities. The
    rest of its weight goes to the mean for having no partner, which is a regression on the
    covariates of the record's file. The parameters are the coefficients of these two regressions,
    and then the shift.

    Parameters
    ----------
    outcome, offset : (records,) arrays
    pair_design : (pairs, coefficients) array
        The covariates of a record and one possible partner.
    record_design : (records, coefficients) array
        The covariates that a record has without any partner.
    pairs : Partners
        Its ``records`` are places in ``outcome``.
    """

    def __init__(
        self,
        family: Any,
        outcome: Array,
        offset: Array,
        pair_design: Array,
        record_design: Array,
        pairs: Partners,
    ):
        super().__init__(family)
        self._outcome, self._offset = outcome, offset
        self._pair_design, self._record_design = pair_design, record_design
        self._pair_params = slice(pair_design.shape[1])
        self._record_params = slice(pair_design.shape[1], -1)
        self._record_of_pair, pair_count = pairs.records, len(pairs.records)
        self._weights = sparse.csr_array(
            (pairs.weights, (pairs.records, np.arange(pair_count))), (len(outcome), pair_count)
        )
        self._stated_chance = np.minimum(self._weights.sum(axis=1), 1)

    def _moments(self, params: Array) -> _Moments:
        outcome, weights, record_of_pair = self._outcome, self._weights, self._record_of_pair
        pair_mean, pair_slope, pair_variance = self._mean(
            self._pair_design @ params[self._pair_params] + self._offset[record_of_pair]
        )
        lone_mean, lone_slope, lone_variance = self._mean(
            self._record_design @ params[self._record_params] + self._offset
        )
        # The shift moves each record's log odds of having a partner, and rescales its weights.
        rescaling = 1 / (self._stated_chance + (1 - self._stated_chance) * np.exp(-params[-1]))
        partner_chance = rescaling * self._stated_chance
        partners_part = rescaling * (weights @ pair_mean)
        mean = partners_part + (1 - partner_chance) * lone_mean
        derivatives = np.column_stack(
            [
                rescaling[:, None] * (weights @ (self._pair_design * pair_slope[:, None])),
                self._record_design * ((1 - partner_chance) * lone_slope)[:, None],
                (1 - partner_chance) * (partners_part - partner_chance * lone_mean),
            ]
        )

        # The variances only weight the records. The sandwich does not rely on them.
        lone_variance *= np.mean((outcome - lone_mean) ** 2 / lone_variance)
        linkage_variance = rescaling * (weights @ (pair_mean - mean[record_of_pair]) ** 2)
        linkage_variance += (1 - partner_chance) * ((lone_mean - mean) ** 2 + lone_variance)
        family_variance = rescaling * (weights @ pair_variance)
        # The dispersion is learned mostly from the records that surely have a partner.
        sureness, squares = partner_chance**2, (outcome - mean) ** 2
        unexplained = max(
            sureness @ (squares - linkage_variance), _LEAST_DISPERSION_SHARE * sureness @ squares
        )
        dispersion = unexplained / (sureness @ family_variance)

        pooling = lone_slope / lone_variance * _POOLED_RECORDS / len(outcome)
        return _Moments(
            residuals=outcome - mean,
            variances=dispersion * family_variance + linkage_variance + _TINY,
            derivatives=derivatives,
            pooling_scores=pooling * (outcome - lone_mean),
            pooling_weights=pooling * lone_slope,
        )

    def contributions(self, params: Array) -> Array:
        moments = self._moments(params)
        terms = moments.derivatives * (moments.residuals / moments.variances)[:, None]
        terms[:, self._record_params] += self._record_design * moments.pooling_scores[:, None]
        return terms

    def information(self, params: Array) -> Array:
        moments, design = self._moments(params), self._record_design
        information = moments.derivatives.T @ (moments.derivatives / moments.variances[:, None])
        pooling = design.T @ (design * moments.pooling_weights[:, None])
        information[self._record_params, self._record_params] += pooling
        return information


class BeingLinked(Equations):
    """The equations for the outcome of having a partner, of which the linkage is a diagnostic test.

    The test's likelihood ratio is a record's odds of having a partner over the odds among all
    records, which were its prior. The parameters are the coefficients, and then the shift.

    Parameters
    ----------
    probability : (records,) array
        The probability, according to the linkage, that each record has a partner.
    prior : float
        The mean of that probability in the whole file.
    offset : (records,) array
    design : (records, coefficients) array
    """

    def __init__(self, family: Any, probability: Array, prior: float, offset: Array, design: Array):
        super().__init__(family)
        self._log_ratios = logit(probability.clip(_TINY, 1 - _TINY)) - logit(prior)
        self._offset, self._design = offset, design

    def contributions(self, params: Array) -> Array:
        risk, slope, variance = self._mean(self._design @ params[:-1] + self._offset)
        prior_log_odds = logit(risk.clip(_RISK_MARGIN, 1 - _RISK_MARGIN))
        posterior = expit(self._log_ratios + params[-1] + prior_log_odds)
        terms = self._design * ((posterior - risk) * slope / variance)[:, None]
        # The records say nothing of the shift. It keeps its prior, which widens the intervals.
        return np.pad(terms, ((0, 0), (0, 1)))

    def information(self, params: Array) -> Array:
        _, slope, variance = self._mean(self._design @ params[:-1] + self._offset)
        return np.pad(self._design.T @ (self._design * (slope**2 / variance)[:, None]), (0, 1))
