"""What the optimiser climbs: the likelihood, with penalties and fixed values."""

from functools import cached_property

import numpy as np
from scipy.special import expit, log_expit

from lcformula._typing import Array
from lcformula.components.cells import weighted_gram
from lcformula.components.probit import ROUGH
from lcformula.estimation.blas import one_blas_thread
from lcformula.estimation.fixed import FixedValues
from lcformula.estimation.likelihood import Derivatives, Likelihood
from lcformula.estimation.odds import LevelOdds
from lcformula.estimation.optimiser import TOLERANCE, Ascent, Function, ascend
from lcformula.estimation.penalty import Penalty
from lcformula.estimation.priors import read_priors

# A loading can run to infinity. It stops here, where its correlation with the effect is 0.9999.
LARGEST_LOADING = 70.0
_LARGEST_ROUGH_LOADING = 5.0
_BATCH_NUMBERS = 1_500_000


class Objective:
    """A likelihood to maximise subject to ``fixed``, less any penalty.

    Fixed parameters are left out of the directions of search. Fixed probabilities are not linear
    in the parameters, and are met by an augmented Lagrangian.
    """

    def __init__(self, likelihood: Likelihood, fixed: FixedValues, penalty: Penalty | None = None):
        self.likelihood, self.fixed = likelihood, fixed
        self.penalty = Penalty() if penalty is None else penalty
        self.structure = likelihood.structure
        self.size = len(self.structure.parameters)
        self.centres, self.precisions = self.penalty.arrays(self.structure)
        self.beta = read_priors(self.penalty.beta, self.structure)
        self._loadings = self.structure.with_role("loading")

    def on(self, likelihood: Likelihood) -> "Objective":
        return Objective(likelihood, self.fixed, self.penalty)

    def height(self, params: Array) -> float:
        """The penalised log-likelihood at one point."""
        return float(self.heights(params[None])[0])

    def heights(self, params: Array) -> Array:
        penalty = (params - self.centres) ** 2 @ self.precisions / 2
        prior = self._beta_prior(params).value if self.beta else 0
        return self.likelihood.value(params) - penalty + prior

    def information(self, params: Array) -> Array:
        """The negative Hessian at one point."""
        return -self._penalised(params[None], self.likelihood.derivatives(params[None])).hessian[0]

    def beta_information(self, params: Array) -> Array | float:
        return -self._beta_prior(params[None]).hessian[0] if self.beta else 0.0

    @cached_property
    def _beta_odds(self) -> LevelOdds:
        return LevelOdds(self.likelihood, np.zeros(self.size), list(self.beta))

    def _beta_prior(self, params: Array) -> Derivatives:
        """As so many further cases. A shape below 1 has no mode, and counts as 1."""
        cases = np.maximum(np.array(list(self.beta.values())).T - 1, 0)
        log_odds, slopes = self._beta_odds.log_odds(params)
        chances, total = expit(log_odds), cases.sum(axis=0)
        value = log_expit(log_odds) @ cases[0] + log_expit(-log_odds) @ cases[1]
        gradient = (slopes @ (cases[0] - total * chances)[:, :, None])[:, :, 0]
        information = weighted_gram(slopes, total * chances * (1 - chances))
        return Derivatives(value, gradient, -information, information)

    @cached_property
    def basis(self) -> Array | None:
        """The free directions, with covariates made orthonormal. None stands for the identity."""
        table, held = self.likelihood.table, list(self.fixed.params)
        if table.design is None and not held:
            return None
        basis = np.eye(self.size)
        if table.design is not None:
            weighted = table.design.to_numpy() * np.sqrt(table.counts / table.nobs)[:, None]
            for params in self.structure.membership:
                free = ~np.isin(params, held)
                triangle = np.linalg.qr(weighted[:, free], mode="r")
                basis[np.ix_(params[free], params[free])] = np.linalg.inv(triangle)
        return np.delete(basis, held, axis=1)

    def _fixed_odds(self, params: Array) -> LevelOdds | None:
        """None if nothing but parameters is fixed."""
        return (
            LevelOdds(self.likelihood, params, self.fixed.involved)
            if len(self.fixed.log_odds)
            else None
        )

    @cached_property
    def _combinations(self) -> list[Array]:
        return np.split(self.fixed.combinations(self.size), [len(self.fixed.involved)])

    def _violation(self, odds: LevelOdds, params: Array) -> tuple[Array, Array]:
        of_odds, of_params = self._combinations
        violation = params @ of_params - self.fixed.log_odds
        gradient = np.broadcast_to(of_params, (len(params), *of_params.shape))
        if not len(of_odds):
            return violation, gradient
        values, gradients = odds.log_odds(params)
        return violation + values @ of_odds, gradient + gradients @ of_odds

    def violation(self, params: Array) -> float:
        """How far the worst fixed probability is from its value, in log odds."""
        odds = self._fixed_odds(params)
        return float(np.abs(self._violation(odds, params[None])[0]).max()) if odds else 0.0

    def free_directions(self, params: Array) -> Array:
        """The directions at ``params`` that leave everything fixed as it is."""
        basis = np.eye(self.size) if self.basis is None else self.basis
        odds = self._fixed_odds(params)
        if not odds or not basis.size:
            return basis
        _, strengths, directions = np.linalg.svd(
            self._violation(odds, params[None])[1][0].T @ basis
        )
        return basis @ directions[(strengths > 1e-7).sum() :].T

    def _in_chunks(self, params: Array, replicates: Array) -> Derivatives:
        chunk = max(1, _BATCH_NUMBERS // self.likelihood.mixture.work)
        if len(params) <= chunk:
            return self.likelihood.derivatives(params, replicates)
        parts = [
            self.likelihood.derivatives(params[at : at + chunk], replicates[at : at + chunk])
            for at in range(0, len(params), chunk)
        ]
        return Derivatives(*map(np.concatenate, zip(*parts, strict=True)))

    def _penalised(self, params: Array, at: Derivatives) -> Derivatives:
        """From the likelihood's derivatives."""
        if self.beta:
            at = Derivatives(*map(np.add, at, self._beta_prior(params)))
        if not self.penalty and not len(self._loadings):
            return at
        wall = _LARGEST_ROUGH_LOADING if self.likelihood.accuracy == ROUGH else LARGEST_LOADING
        beyond = np.zeros_like(params)
        loadings = params[:, self._loadings]
        beyond[:, self._loadings] = (loadings - np.clip(loadings, -wall, wall)) * 5 / wall
        np.einsum("bii->bi", at.hessian)[:] -= (
            self.precisions + 3 * np.abs(beyond) * (5 / wall) ** 2 * 2
        )
        penalty = (self.precisions * (params - self.centres) ** 2 / 2 + np.abs(beyond) ** 3).sum(
            axis=1
        )
        slope = self.precisions * (params - self.centres) + 3 * beyond * np.abs(beyond) * 5 / wall
        return at._replace(value=at.value - penalty, gradient=at.gradient - slope)

    def _pull(self, odds: LevelOdds, params: Array, shift: Array, strength: float) -> Derivatives:
        """The Lagrangian's penalty, with a Gauss-Newton Hessian."""
        violation, gradient = self._violation(odds, params)
        violation = violation + shift
        hessian = -strength * gradient @ gradient.swapaxes(1, 2)
        slope = -strength * (gradient @ violation[:, :, None])[:, :, 0]
        return Derivatives(-strength * (violation**2).sum(axis=1) / 2, slope, hessian, 0 * hessian)

    def feasible(self, starts: Array) -> Array:
        """The starts, moved to meet the fixed values as nearly as possible."""
        starts = starts.copy()
        for place, value in self.fixed.params.items():
            starts[:, place] = value
        if (odds := self._fixed_odds(starts[0])) is None:
            return starts
        return ascend(
            lambda params, _: self._pull(odds, params, np.zeros(1), 1.0),
            starts,
            basis=self.basis,
            tolerance=1e-14,
            maxiter=100,
        ).params

    @one_blas_thread()
    def maximise(
        self,
        starts: Array,
        maxiter: int = 500,
        tolerance: float = TOLERANCE,
        damping: float = 0.3,
        compete: bool = False,
        extra: Function | None = None,
        derivatives: Function | None = None,
    ) -> Ascent:
        """Climb from feasible starts: all on one set of counts, or each on its own replicate.

        ``extra`` is added to the objective, and ``derivatives`` stands in for the likelihood's.
        """
        odds = self._fixed_odds(starts[0])
        shifts = np.zeros((len(starts), len(self.fixed.log_odds)))
        strength = 2 * self.likelihood.table.nobs

        def function(params: Array, numbers: Array) -> Derivatives:
            at = self._penalised(params, (derivatives or self._in_chunks)(params, numbers))
            if extra is not None:
                at = Derivatives(*map(np.add, at, extra(params, numbers)))
            if not odds:
                return at
            pull = self._pull(odds, params, shifts[numbers], strength)
            return Derivatives(*map(np.add, at, pull))

        for _ in range(30):
            ascent = ascend(
                function,
                starts,
                basis=self.basis,
                maxiter=maxiter,
                tolerance=tolerance,
                damping=damping,
                compete=compete,
            )
            if not odds or compete:
                return ascent
            odds = self._fixed_odds(ascent.params[0])
            assert odds is not None
            violation = self._violation(odds, ascent.params)[0]
            if np.abs(violation).max() < tolerance / 10:
                break
            shifts += violation
            starts, damping = ascent.params, 1e-6
        return ascent._replace(
            converged=ascent.converged & (np.abs(violation).max(axis=1) < max(tolerance, 1e-6))
        )
