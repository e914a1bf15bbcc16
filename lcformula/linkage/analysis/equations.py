"""Estimating equations that allow for uncertain partners. docs/register.md derives them.

Like quasi-likelihood they assume only the outcome's mean. The last parameter is a shift of the
log odds of all links, since a linkage's probabilities are never quite right.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import linalg, optimize, sparse
from scipy.special import expit, logit

from lcformula._typing import Array
from lcformula.exceptions import EstimationError
from lcformula.linkage.analysis.partners import Partners

# The prior standard deviation of the shift. Expected false links are mostly right within a factor
# of two, which is two of these.
SHIFT_SPREAD = 0.35
# The mean of the records without a partner is drawn to that of all records, as by this many.
_POOLED_RECORDS = 5
_TINY = 1e-10


class Equations(ABC):
    """Sums over records that are 0 at the estimate."""

    def __init__(self, family: Any):
        self.family = family

    @abstractmethod
    def terms(self, params: Array) -> Array:
        """Each record's part, as (records, parameters)."""

    @abstractmethod
    def information(self, params: Array) -> Array:
        """A positive matrix on the scale of the derivatives."""

    def _mean(self, predictor: Array) -> tuple[Array, Array, Array]:
        """The mean, its slope, and the variance function there."""
        mean = self.family.link.inverse(predictor)
        return mean, self.family.link.inverse_deriv(predictor), self.family.variance(mean) + _TINY

    def solve(self, start: Array, groups: Array) -> tuple[Array, Array]:
        """The estimate, and its sandwich covariance with the records of a group dependent."""
        prior = np.diag(np.append(np.zeros(len(start) - 1), SHIFT_SPREAD**-2))
        # In these coordinates the equations are close to the identity, whatever the units.
        scale = linalg.inv(linalg.cholesky(self.information(start) + prior))

        def total(step: Array) -> Array:
            params = start + scale @ step
            return (self.terms(params).sum(axis=0) - prior @ params) @ scale

        with np.errstate(all="ignore"):
            step = np.zeros(len(start))
            root = optimize.root(
                total, step, jac=lambda at: optimize.approx_fprime(at, total, 1e-5)
            )
        if not np.abs(root.fun).max() < 1e-4:
            raise EstimationError(
                "The regression has no finite estimate. A covariate may separate the outcomes, or "
                "the links may be too few or too doubtful."
            )
        params = start + scale @ root.x
        bread = scale @ linalg.inv(optimize.approx_fprime(root.x, total, 1e-5)) @ scale.T
        sums = sparse.csr_array(
            (np.ones(len(groups)), (groups, np.arange(len(groups))))
        ) @ self.terms(params)
        return params, bread @ (sums.T @ sums + prior) @ bread.T


class AcrossFiles(Equations):
    """A record's mean is that under each partner's covariates, weighted by their probabilities.

    The rest of its weight goes to a regression on its own covariates, for having no partner.

    Parameters
    ----------
    design : (pairs, coefficients) array
    own_design : (records, coefficients) array
    """

    def __init__(
        self,
        family: Any,
        outcome: Array,
        offset: Array,
        design: Array,
        own_design: Array,
        pairs: Partners,
    ):
        super().__init__(family)
        self._outcome, self._offset, self._design, self._own_design = (
            outcome,
            offset,
            design,
            own_design,
        )
        self._records, count = pairs.records, len(pairs.records)
        self._weights = sparse.csr_array(
            (pairs.weights, (pairs.records, np.arange(count))), (len(outcome), count)
        )
        self._claimed = np.minimum(self._weights.sum(axis=1), 1)

    def _moments(self, params: Array) -> tuple[Array, Array, Array, Array]:
        """The residuals, their derivatives and variances, and the pull on the mean of the rest."""
        outcome, weights, size = self._outcome, self._weights, self._design.shape[1]
        paired, slope, spread = self._mean(
            self._design @ params[:size] + self._offset[self._records]
        )
        alone, own_slope, own_spread = self._mean(self._own_design @ params[size:-1] + self._offset)
        factor = 1 / (self._claimed + (1 - self._claimed) * np.exp(-params[-1]))
        claimed, with_partner = factor * self._claimed, factor * (weights @ paired)
        mean = with_partner + (1 - claimed) * alone
        derivatives = np.column_stack(
            [
                factor[:, None] * (weights @ (self._design * slope[:, None])),
                self._own_design * ((1 - claimed) * own_slope)[:, None],
                (1 - claimed) * (with_partner - claimed * alone),
            ]
        )
        # The variances only weight the records. The sandwich does not rely on them.
        own_spread *= np.mean((outcome - alone) ** 2 / own_spread)
        of_doubt = factor * (weights @ (paired - mean[self._records]) ** 2)
        of_doubt += (1 - claimed) * ((alone - mean) ** 2 + own_spread)
        within, sureness = factor * (weights @ spread), claimed**2
        squares = (outcome - mean) ** 2
        dispersion = max(sureness @ (squares - of_doubt), 0.05 * sureness @ squares) / (
            sureness @ within
        )
        pull = own_slope / own_spread * _POOLED_RECORDS / len(outcome)
        return (
            outcome - mean,
            derivatives,
            dispersion * within + of_doubt + _TINY,
            pull * np.array([outcome - alone, own_slope]),
        )

    def terms(self, params: Array) -> Array:
        residuals, derivatives, variances, pull = self._moments(params)
        found = derivatives * (residuals / variances)[:, None]
        found[:, self._design.shape[1] : -1] += self._own_design * pull[0, :, None]
        return found

    def information(self, params: Array) -> Array:
        _, derivatives, variances, pull = self._moments(params)
        found, own = (
            derivatives.T @ (derivatives / variances[:, None]),
            slice(self._design.shape[1], -1),
        )
        found[own, own] += self._own_design.T @ (self._own_design * pull[1, :, None])
        return found


class BeingLinked(Equations):
    """The outcome is having a partner, and the linkage is a test of that with a likelihood ratio.

    That ratio is a record's odds over the odds among all records, which were its prior.
    """

    def __init__(self, family: Any, probability: Array, prior: float, offset: Array, design: Array):
        super().__init__(family)
        self._log_ratios = logit(probability.clip(_TINY, 1 - _TINY)) - logit(prior)
        self._offset, self._design = offset, design

    def terms(self, params: Array) -> Array:
        mean, slope, spread = self._mean(self._design @ params[:-1] + self._offset)
        believed = expit(self._log_ratios + params[-1] + logit(mean.clip(1e-4, 1 - 1e-4)))
        return np.pad(
            self._design * ((believed - mean) * slope / spread)[:, None], ((0, 0), (0, 1))
        )

    def information(self, params: Array) -> Array:
        _, slope, spread = self._mean(self._design @ params[:-1] + self._offset)
        return np.pad(self._design.T @ (self._design * (slope**2 / spread)[:, None]), (0, 1))
