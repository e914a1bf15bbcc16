"""A model's posterior density. docs/diagnostic-tests.md states the default priors."""

import numpy as np
from scipy.special import expit, log_expit

from lcformula._typing import Array
from lcformula.estimation.objective import Objective
from lcformula.estimation.odds import LevelOdds

# The prior standard deviations of interactions, of loadings, of the logs of gaps between
# thresholds, and of the effect of one standard deviation of a covariate.
_INTERACTION, _LOADING, _GAP, _COVARIATE = 2.0, 1.5, 1.0, 2.5


class PosteriorDensity:
    """The log posterior and its gradient, for a batch of parameters.

    Main effects and shares are uniform as probabilities, so a Beta(a, b) prior adds a - 1 cases of
    one outcome and b - 1 of the other. The likelihood is divided by ``design_effect``.
    """

    def __init__(self, objective: Objective, params: Array, design_effect: float = 1.0):
        structure, table = objective.structure, objective.likelihood.table
        self._likelihood, self._power = objective.likelihood, 1 / design_effect
        self.centres, self.precisions = objective.centres, objective.precisions.copy()
        defaults = np.zeros(len(params))
        for role, spread in {
            "interaction": _INTERACTION,
            "loading": _LOADING,
            "threshold": _GAP,
        }.items():
            defaults[structure.with_role(role)] = spread**-2
        design = np.asarray(table.rows.design)
        self._means = np.average(design, axis=0, weights=table.counts)
        defaults[structure.membership] = (
            np.average((design - self._means) ** 2, axis=0, weights=table.counts) / _COVARIATE**2
        )
        self._membership = structure.membership
        # With groups, this many cases of each class make every group's own shares uniform.
        self._class_cases = 1 if structure.group is None else structure.fields[structure.group].size
        sets = [tuple(structure.shares(klass)) for klass in range(structure.classes)]
        cuts: dict[int, int] = {}
        for factor in structure.factors:
            if not factor.is_probit:
                sets += factor.main_params
                continue
            loadings = factor.dependence_params
            cuts |= {
                main[0]: loadings[n % len(loadings)] for n, main in enumerate(factor.main_params)
            }
        self._uniform = [
            np.array([s for s in dict.fromkeys(sets) if len(s) == n])
            for n in set(map(len, sets)) - {0}
        ]
        self._cuts, self._loadings = (
            np.array(list(part), dtype=int) for part in (cuts, cuts.values())
        )
        defaults[self._cuts] = 0
        self.precisions = np.where(self.precisions > 0, self.precisions, defaults)
        self._cases = np.array(list(objective.beta.values())).reshape(-1, 2).T - 1
        self._beta = LevelOdds(self._likelihood, params, list(objective.beta))

    def __call__(self, params: Array) -> tuple[Array, Array]:
        value, gradient = (self._power * part for part in self._likelihood.slope(params))
        value -= (params - self.centres) ** 2 @ self.precisions / 2
        gradient -= (params - self.centres) * self.precisions
        for sets in self._uniform:
            height, slope = _dirichlet(params[:, sets])
            value += height.sum(axis=1)
            gradient[:, sets] += slope
        height, slope = _dirichlet(params[:, self._membership] @ self._means)
        value += self._class_cases * height
        gradient[:, self._membership] += self._class_cases * slope[:, :, None] * self._means
        if len(self._cuts):
            # With this variance of a threshold, the marginal probability is uniform.
            cuts, loadings = params[:, self._cuts], params[:, self._loadings]
            variances = 1 + loadings**2
            value -= (cuts**2 / variances + np.log(variances)).sum(axis=1) / 2
            gradient[:, self._cuts] -= cuts / variances
            np.add.at(
                gradient.T, self._loadings, (loadings / variances * (cuts**2 / variances - 1)).T
            )
        if self._cases.size:
            log_odds, slopes = self._beta.log_odds(params)
            value += log_expit(log_odds) @ self._cases[0] + log_expit(-log_odds) @ self._cases[1]
            pull = self._cases[0] - self._cases.sum(axis=0) * expit(log_odds)
            gradient += (slopes @ pull[:, :, None])[:, :, 0]
        return value, gradient


def _dirichlet(log_odds: Array) -> tuple[Array, Array]:
    """The log density of uniform probabilities, as log odds against a first one; and its slope."""
    normaliser, outcomes = np.logaddexp.reduce(log_odds, -1, initial=0), log_odds.shape[-1] + 1
    height = np.add.reduce(log_odds, -1) - outcomes * normaliser
    return height, 1 - outcomes * np.exp(log_odds - normaliser[..., None])
