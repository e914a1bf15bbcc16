"""A model's posterior density, with default priors wherever the user gave none."""

import numpy as np

from lcformula._typing import Array
from lcformula.estimation.objective import Objective
from lcformula.estimation.odds import LevelOdds
from lcformula.estimation.priors import BetaDensity, prior_cases
from lcformula.estimation.structure import Structure

# The standard deviations of the default normal priors, by role. They are wide enough for strong
# dependence, and keep a chain from drifting to infinity where the data say little. Of a probit's
# thresholds, only the logs of the gaps get this prior.
_PRIOR_STD = {"interaction": 2.0, "loading": 1.5, "threshold": 1.0}
# The same for the effect that one standard deviation of a covariate has on the log odds.
_COVARIATE_PRIOR_STD = 2.5


class PosteriorDensity:
    """Gives the (batch,) log posterior and its gradient, when called with (batch, parameters).

    Main effects and shares are uniform as probabilities, so a Beta(a, b) prior adds a - 1 cases of
    one outcome and b - 1 of the other. The log-likelihood is divided by ``design_effect``. For a
    prior on a prevalence, strata are weighted by their sizes at ``params``.

    Attributes
    ----------
    precisions : (parameters,) array
        The precision of each parameter's normal prior, or 0 if it has none.
    """

    def __init__(self, objective: Objective, params: Array, design_effect: float = 1.0):
        structure, table = objective.structure, objective.likelihood.table
        self._likelihood, self._likelihood_weight = objective.likelihood, 1 / design_effect
        self._membership = structure.membership
        # With groups, this many cases of each class make the shares within every group uniform.
        self._class_cases = 1 if structure.group is None else structure.fields[structure.group].size
        self._categoricals = _categorical_params(structure)
        self._thresholds, self._loadings = _first_thresholds(structure)

        design = np.asarray(table.rows.design)
        self._covariate_means = np.average(design, axis=0, weights=table.counts)
        variances = np.average((design - self._covariate_means) ** 2, axis=0, weights=table.counts)
        defaults = np.zeros(len(params))
        for role, std in _PRIOR_STD.items():
            defaults[structure.with_role(role)] = std**-2
        defaults[structure.membership] = variances / _COVARIATE_PRIOR_STD**2
        defaults[self._thresholds] = 0
        self._centres = objective.centres
        self.precisions = np.where(objective.precisions > 0, objective.precisions, defaults)

        self._beta_density = None
        if objective.beta:
            odds = LevelOdds(self._likelihood, params, list(objective.beta))
            self._beta_density = BetaDensity(odds, prior_cases(objective.beta))

    def __call__(self, params: Array) -> tuple[Array, Array]:
        llf, score = self._likelihood.value_and_gradient(params)
        value, gradient = self._likelihood_weight * llf, self._likelihood_weight * score
        value -= (params - self._centres) ** 2 @ self.precisions / 2
        gradient -= (params - self._centres) * self.precisions
        self._add_uniform_priors(params, value, gradient)
        if len(self._thresholds):
            self._add_threshold_priors(params, value, gradient)
        if self._beta_density is not None:
            beta_value, beta_gradient = self._beta_density.value_and_gradient(params)
            value += beta_value
            gradient += beta_gradient
        return value, gradient

    def _add_uniform_priors(self, params: Array, value: Array, gradient: Array) -> None:
        """Make levels and components uniform, and the classes too at the mean covariates."""
        for indices in self._categoricals:
            log_density, slopes = _uniform_log_density(params[:, indices])
            value += log_density.sum(axis=1)
            gradient[:, indices] += slopes
        means = self._covariate_means
        log_density, slopes = _uniform_log_density(params[:, self._membership] @ means)
        value += self._class_cases * log_density
        gradient[:, self._membership] += self._class_cases * slopes[:, :, None] * means

    def _add_threshold_priors(self, params: Array, value: Array, gradient: Array) -> None:
        """A first threshold with variance 1 + loading^2 has a uniform marginal probability."""
        thresholds, loadings = params[:, self._thresholds], params[:, self._loadings]
        variances = 1 + loadings**2
        squared_z = thresholds**2 / variances
        value -= (squared_z + np.log(variances)).sum(axis=1) / 2
        gradient[:, self._thresholds] -= thresholds / variances
        # Several fields can share one loading, and += would count only one of them.
        np.add.at(gradient.T, self._loadings, (loadings / variances * (squared_z - 1)).T)


def _categorical_params(structure: Structure) -> list[Array]:
    """The indices of the log odds of each class's components and each log-linear field's levels.

    Distributions with equally many log odds are stacked into one (distributions, log odds) array.
    """
    distributions = [tuple(structure.shares(klass)) for klass in range(structure.classes)]
    for factor in structure.factors:
        if not factor.is_probit:
            distributions += factor.main_params
    distributions = list(dict.fromkeys(distributions))
    return [
        np.array([indices for indices in distributions if len(indices) == size])
        for size in set(map(len, distributions)) - {0}
    ]


def _first_thresholds(structure: Structure) -> tuple[Array, Array]:
    """The index of the first threshold of every field of a probit, and that of its loading."""
    loading_by_threshold = {
        thresholds[0]: loading
        for factor in structure.factors
        if factor.is_probit
        for thresholds, loading in zip(factor.main_params, factor.field_loadings, strict=True)
    }
    thresholds, loadings = list(loading_by_threshold), list(loading_by_threshold.values())
    return np.array(thresholds, dtype=int), np.array(loadings, dtype=int)


def _uniform_log_density(log_odds: Array) -> tuple[Array, Array]:
    """The log density of uniform probabilities on the scale of their log odds, and its gradient.

    The last axis has the log odds of each further outcome against the first.
    """
    normaliser, outcomes = np.logaddexp.reduce(log_odds, -1, initial=0), log_odds.shape[-1] + 1
    log_density = np.add.reduce(log_odds, -1) - outcomes * normaliser
    return log_density, 1 - outcomes * np.exp(log_odds - normaliser[..., None])
