"""What the optimiser climbs: the likelihood, with penalties and fixed values."""

from functools import cached_property

import numpy as np
from threadpoolctl import ThreadpoolController

from lcformula._typing import Array
from lcformula.components.probit import ROUGH
from lcformula.estimation.fixed import Fixed
from lcformula.estimation.likelihood import Derivatives, Likelihood
from lcformula.estimation.odds import Odds, level_odds, share_odds
from lcformula.estimation.optimiser import TOLERANCE, Ascent, ascend
from lcformula.estimation.penalty import Penalty

# A loading can run to infinity. It stops here, where its correlation with the effect is 0.9999.
LARGEST_LOADING = 70.0
_LARGEST_ROUGH_LOADING = 5.0
_BATCH_NUMBERS = 1_500_000
# NumPy and SciPy each bring BLAS threads, which fight over the cores on matrices this small.
_BLAS = ThreadpoolController()


class Objective:
    """A likelihood to maximise subject to ``fixed``, less any penalty.

    Fixed parameters are left out of the directions of search. Fixed probabilities are not linear
    in the parameters, and are met by an augmented Lagrangian.
    """

    def __init__(self, likelihood: Likelihood, fixed: Fixed, penalty: Penalty | None = None):
        self.likelihood, self.fixed, self.penalty = likelihood, fixed, penalty or Penalty()
        self.structure = likelihood.structure
        self.size = len(self.structure.parameters)
        self.centres, self.precisions = self.penalty.arrays(self.structure)
        self._loadings = self.structure.with_role("loading")

    def on(self, likelihood: Likelihood) -> "Objective":
        return Objective(likelihood, self.fixed, self.penalty)

    def height(self, params: Array) -> float:
        """The penalised log-likelihood at one point."""
        penalty = self.precisions @ (params - self.centres) ** 2 / 2
        return float(self.likelihood.value(params[None])[0] - penalty)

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

    def _fixed_odds(self, params: Array) -> list[Odds]:
        odds = [level_odds(self.structure, list(self.fixed.levels))] if self.fixed.levels else []
        if self.fixed.prevalence is not None:
            odds.append(
                share_odds(
                    self.likelihood,
                    params if self.fixed.weighed_at is None else self.fixed.weighed_at,
                    [1],
                )
            )
        return odds

    def _violation(self, odds: list[Odds], params: Array) -> tuple[Array, Array]:
        values, gradients = zip(*(each.log_odds(params) for each in odds), strict=True)
        return np.hstack(values) - self.fixed.log_odds, np.concatenate(gradients, axis=2)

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

    def _penalised(self, params: Array, replicates: Array) -> Derivatives:
        chunk = max(1, _BATCH_NUMBERS // self.likelihood.mixture.work)
        parts = [
            self.likelihood.derivatives(params[at : at + chunk], replicates[at : at + chunk])
            for at in range(0, len(params), chunk)
        ]
        at = (
            parts[0]
            if len(parts) == 1
            else Derivatives(*map(np.concatenate, zip(*parts, strict=True)))
        )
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

    def _pull(self, odds: list[Odds], params: Array, shift: Array, strength: float) -> Derivatives:
        """The Lagrangian's penalty, with a Gauss-Newton Hessian."""
        violation, gradient = self._violation(odds, params)
        violation = violation + shift
        hessian = -strength * gradient @ gradient.swapaxes(1, 2)
        slope = -strength * (gradient @ violation[:, :, None])[:, :, 0]
        return Derivatives(-strength * (violation**2).sum(axis=1) / 2, slope, hessian, 0 * hessian)

    def feasible(self, starts: Array) -> Array:
        """The starts, moved to meet the fixed values as nearly as possible."""
        starts = starts.copy()
        starts[:, list(self.fixed.params)] = list(self.fixed.params.values())
        if not len(self.fixed.log_odds):
            return starts
        odds = self._fixed_odds(starts[0])
        return ascend(
            lambda params, _: self._pull(odds, params, np.zeros(1), 1.0),
            starts,
            basis=self.basis,
            tolerance=1e-14,
            maxiter=100,
        ).params

    @_BLAS.wrap(limits=1, user_api="blas")
    def maximise(
        self,
        starts: Array,
        maxiter: int = 500,
        tolerance: float = TOLERANCE,
        damping: float = 0.3,
        compete: bool = False,
    ) -> Ascent:
        """Climb from feasible starts: all on one set of counts, or each on its own replicate."""
        odds = self._fixed_odds(starts[0])
        shifts = np.zeros((len(starts), len(self.fixed.log_odds)))
        strength = 2 * self.likelihood.table.nobs

        def function(params: Array, numbers: Array) -> Derivatives:
            at = self._penalised(params, numbers)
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
            violation = self._violation(odds, ascent.params)[0]
            if np.abs(violation).max() < 1e-9:
                break
            shifts += violation
            starts, damping = ascent.params, 1e-6
        return ascent._replace(converged=ascent.converged & (np.abs(violation).max(axis=1) < 1e-6))
