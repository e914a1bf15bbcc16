"""What the optimiser climbs: the likelihood, with penalties and fixed values."""

from functools import cached_property

import numpy as np

from lcformula._typing import Array
from lcformula.components.probit import ROUGH
from lcformula.estimation.blas import one_blas_thread
from lcformula.estimation.fixed import FixedValues
from lcformula.estimation.likelihood import Derivatives, Likelihood
from lcformula.estimation.odds import LevelOdds
from lcformula.estimation.optimiser import (
    FAR_DAMPING,
    MAXITER,
    TOLERANCE,
    Ascent,
    BatchFunction,
    ascend,
)
from lcformula.estimation.penalty import Penalty
from lcformula.estimation.priors import BetaDensity, prior_cases, read_priors

# A loading can run to infinity. It meets a wall here, where its correlation with the effect is
# 0.9999.
_LARGEST_LOADING = 70.0
# The search's small grid of nodes is too coarse for larger loadings than this.
_LARGEST_ROUGH_LOADING = 5.0
# Past the wall, the penalty is the cube of this many times a loading's relative excess. A cube
# keeps the Hessian continuous, and a fifth too much costs one unit of log-likelihood.
_WALL_STEEPNESS = 5
# A batch is differentiated in chunks of about this many numbers, which bounds the memory.
_CHUNK_NUMBERS = 1_500_000

# The Lagrangian's penalty has this curvature for each observation. That is 8 times the most that
# one observation can tell of a log odds, so each round removes most of what violation is left.
_CONSTRAINT_STIFFNESS = 2
# Constraints that are still unmet after this many rounds are taken to be impossible.
_MOST_CONSTRAINT_ROUNDS = 30
# The rounds end once the violation is this many times smaller than the climb's tolerance.
_VIOLATION_MARGIN = 10
# A climb that misses its constraints by less than this, in log odds, may count as converged.
_HARMLESS_VIOLATION = 1e-6
# Each further round begins beside its optimum, and so needs almost no damping.
_ROUND_DAMPING = 1e-6
# Moving a start onto the constraints minimises half a squared violation, so this tolerance leaves
# about 1e-7 in log odds. The iterations are capped in case the constraints cannot be met.
_FEASIBLE_TOLERANCE, _FEASIBLE_MAXITER = 1e-14, 100
# A smaller singular value of the constraints' gradients means that some constraints repeat others.
_LEAST_SINGULAR_VALUE = 1e-7


class Objective:
    """A likelihood to maximise subject to ``fixed``, less any penalty.

    Fixed parameters are left out of the directions of search. Fixed probabilities are not linear
    in the parameters. They and the ties are constraints, which an augmented Lagrangian meets.

    Attributes
    ----------
    size : int
        The number of parameters.
    centres, precisions : (parameters,) arrays
        The normal priors.
    beta : dict
        The two shapes of each Beta prior, by its probability's ``ClassLevel``.
    """

    def __init__(self, likelihood: Likelihood, fixed: FixedValues, penalty: Penalty | None = None):
        self.likelihood, self.fixed = likelihood, fixed
        self.penalty = Penalty() if penalty is None else penalty
        self.structure = likelihood.structure
        self.size = len(self.structure.parameters)
        self.centres, self.precisions = self.penalty.centres_and_precisions(self.structure)
        self.beta = read_priors(self.penalty.beta, self.structure)
        self._loadings = self.structure.with_role("loading")

    def with_likelihood(self, likelihood: Likelihood) -> "Objective":
        """The objective of another likelihood, with the same fixed values and penalty."""
        return Objective(likelihood, self.fixed, self.penalty)

    def penalised_llf(self, params: Array) -> float:
        """The penalised log-likelihood at one parameter vector."""
        return float(self.values(params[None])[0])

    def values(self, params: Array) -> Array:
        """The penalised log-likelihood at (batch, parameters), without the wall on loadings."""
        penalty = (params - self.centres) ** 2 @ self.precisions / 2
        log_prior = self._beta_density.value_and_gradient(params)[0] if self.beta else 0
        return self.likelihood.value(params) - penalty + log_prior

    def information(self, params: Array) -> Array:
        """The negative Hessian at one parameter vector."""
        return -self._penalised(params[None], self.likelihood.derivatives(params[None])).hessian[0]

    def beta_information(self, params: Array) -> Array | float:
        """The part of :meth:`information` that comes from the Beta priors."""
        return -self._beta_density.derivatives(params[None]).hessian[0] if self.beta else 0.0

    @cached_property
    def _beta_density(self) -> BetaDensity:
        odds = LevelOdds(self.likelihood, np.zeros(self.size), list(self.beta))
        # With a shape below 1 the density is infinite at an edge, so such a shape counts as 1.
        return BetaDensity(odds, np.maximum(prior_cases(self.beta), 0))

    def _penalised(self, params: Array, derivatives: Derivatives) -> Derivatives:
        """Add the priors and the wall on loadings to the likelihood's derivatives."""
        if self.beta:
            derivatives = derivatives.plus(self._beta_density.derivatives(params))
        if not self.penalty and not len(self._loadings):
            return derivatives
        wall = _LARGEST_ROUGH_LOADING if self.likelihood.accuracy == ROUGH else _LARGEST_LOADING
        loadings, excess = params[:, self._loadings], np.zeros_like(params)
        beyond_wall = loadings - np.clip(loadings, -wall, wall)
        excess[:, self._loadings] = beyond_wall * _WALL_STEEPNESS / wall
        wall_slope = 3 * excess * np.abs(excess) * _WALL_STEEPNESS / wall
        wall_curvature = 3 * np.abs(excess) * (_WALL_STEEPNESS / wall) ** 2 * 2

        deviation = params - self.centres
        penalty = (self.precisions * deviation**2 / 2 + np.abs(excess) ** 3).sum(axis=1)
        hessian_diagonal = np.einsum("bii->bi", derivatives.hessian)
        hessian_diagonal -= self.precisions + wall_curvature
        return derivatives._replace(
            value=derivatives.value - penalty,
            gradient=derivatives.gradient - (self.precisions * deviation + wall_slope),
        )

    def _likelihood_derivatives(self, params: Array, replicates: Array) -> Derivatives:
        size = max(1, _CHUNK_NUMBERS // self.likelihood.mixture.work)
        if len(params) <= size:
            return self.likelihood.derivatives(params, replicates)
        chunks = [slice(first, first + size) for first in range(0, len(params), size)]
        parts = [self.likelihood.derivatives(params[chunk], replicates[chunk]) for chunk in chunks]
        return Derivatives(*map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def _basis(self) -> Array | None:
        """The (parameters, directions) of search. None stands for the identity.

        Fixed parameters have no direction. Covariates are made orthonormal, so that the size of a
        step does not depend on their units.
        """
        table, fixed_params = self.likelihood.table, list(self.fixed.params)
        if table.design is None and not fixed_params:
            return None
        basis = np.eye(self.size)
        if table.design is not None:
            design = table.design.to_numpy() * np.sqrt(table.counts / table.nobs)[:, None]
            for params in self.structure.membership:
                is_free = ~np.isin(params, fixed_params)
                triangle = np.linalg.qr(design[:, is_free], mode="r")
                basis[np.ix_(params[is_free], params[is_free])] = np.linalg.inv(triangle)
        return np.delete(basis, fixed_params, axis=1)

    def _constraints(self, params: Array) -> "_Constraints":
        return _Constraints(self.likelihood, self.fixed, params)

    def violation(self, params: Array) -> float:
        """How far one parameter vector is from meeting its worst constraint, in log odds."""
        if not self.fixed.has_constraints:
            return 0.0
        return float(np.abs(self._constraints(params).violations(params[None])[0]).max())

    def free_directions(self, params: Array) -> Array:
        """The (parameters, directions) at one vector that leave everything fixed as it is."""
        basis = np.eye(self.size) if self._basis is None else self._basis
        if not self.fixed.has_constraints or not basis.size:
            return basis
        gradients = self._constraints(params).violations(params[None])[1][0]
        _, singular_values, directions = np.linalg.svd(gradients.T @ basis)
        rank = (singular_values > _LEAST_SINGULAR_VALUE).sum()
        return basis @ directions[rank:].T

    def make_feasible(self, starts: Array) -> Array:
        """The (batch, parameters) starts, moved to meet the fixed values as nearly as possible."""
        starts = starts.copy()
        for index, value in self.fixed.params.items():
            starts[:, index] = value
        if not self.fixed.has_constraints:
            return starts
        starts = self._project(starts)
        if self._has_estimated_strata:
            # The move changes the strata's sizes, and with them what a fixed prevalence demands.
            for _ in range(_MOST_CONSTRAINT_ROUNDS):
                if self.violation(starts[0]) < _HARMLESS_VIOLATION:
                    break
                starts = self._project(starts)
        return starts

    @property
    def _has_estimated_strata(self) -> bool:
        """Whether the relative sizes of the strata before blocking depend on the parameters."""
        table = self.likelihood.table
        is_truncated = table.blocking is not None and table.population is None
        return is_truncated and len(table.strata.first) > 1

    def _project(self, starts: Array) -> Array:
        """Move the starts onto the constraints, with the strata's sizes at the first start."""
        constraints = self._constraints(starts[0])
        return ascend(
            lambda params, _: constraints.penalty(params, shifts=np.zeros(1), stiffness=1.0),
            starts,
            basis=self._basis,
            tolerance=_FEASIBLE_TOLERANCE,
            maxiter=_FEASIBLE_MAXITER,
        ).params

    @one_blas_thread()
    def maximise(
        self,
        starts: Array,
        maxiter: int = MAXITER,
        tolerance: float = TOLERANCE,
        damping: float = FAR_DAMPING,
        compete: bool = False,
        extra_term: BatchFunction | None = None,
        likelihood_derivatives: BatchFunction | None = None,
    ) -> Ascent:
        """Climb from feasible starts: all on one set of counts, or each on its own replicate.

        Parameters
        ----------
        starts, maxiter, tolerance, damping, compete
            As for :func:`ascend`. Competing starts climb only one round of the Lagrangian, and so
            meet the constraints only roughly.
        extra_term : callable, optional
            A function that is added to the objective.
        likelihood_derivatives : callable, optional
            A cheaper stand-in for the likelihood's derivatives.
        """
        constraints = self._constraints(starts[0]) if self.fixed.has_constraints else None
        # The shifts are the Lagrange multipliers divided by the stiffness.
        shifts = np.zeros((len(starts), len(self.fixed.targets)))
        stiffness = _CONSTRAINT_STIFFNESS * self.likelihood.table.nobs
        differentiate = likelihood_derivatives or self._likelihood_derivatives

        def lagrangian(params: Array, members: Array) -> Derivatives:
            total = self._penalised(params, differentiate(params, members))
            if extra_term is not None:
                total = total.plus(extra_term(params, members))
            if constraints is not None:
                total = total.plus(constraints.penalty(params, shifts[members], stiffness))
            return total

        for _ in range(_MOST_CONSTRAINT_ROUNDS):
            ascent = ascend(
                lagrangian,
                starts,
                basis=self._basis,
                maxiter=maxiter,
                tolerance=tolerance,
                damping=damping,
                compete=compete,
            )
            if constraints is None or compete:
                return ascent
            # A prevalence depends on the sizes of the strata, which have moved with the climb.
            constraints = self._constraints(ascent.params[0])
            violations = constraints.violations(ascent.params)[0]
            if np.abs(violations).max() < tolerance / _VIOLATION_MARGIN:
                break
            shifts += violations
            starts, damping = ascent.params, _ROUND_DAMPING
        is_feasible = np.abs(violations).max(axis=1) < max(tolerance, _HARMLESS_VIOLATION)
        return ascent._replace(converged=ascent.converged & is_feasible)


class _Constraints:
    """The fixed probabilities and the ties. Strata are weighted by their sizes at ``params``."""

    def __init__(self, likelihood: Likelihood, fixed: FixedValues, params: Array):
        self._odds = LevelOdds(likelihood, params, fixed.constrained_levels)
        self._odds_coefficients, self._param_coefficients = fixed.coefficients(len(params))
        self._targets = fixed.targets

    def violations(self, params: Array) -> tuple[Array, Array]:
        """The (batch, constraints) violations, and (batch, parameters, constraints) gradients."""
        by_odds, by_params = self._odds_coefficients, self._param_coefficients
        violations = params @ by_params - self._targets
        gradients = np.broadcast_to(by_params, (len(params), *by_params.shape))
        if not len(by_odds):
            return violations, gradients
        log_odds, slopes = self._odds.log_odds(params)
        return violations + log_odds @ by_odds, gradients + slopes @ by_odds

    def penalty(self, params: Array, shifts: Array, stiffness: float) -> Derivatives:
        """The Lagrangian's term -stiffness * (violation + shift)^2 / 2, by Gauss-Newton."""
        violations, gradients = self.violations(params)
        shifted = violations + shifts
        value = -stiffness * (shifted**2).sum(axis=1) / 2
        gradient = -stiffness * (gradients @ shifted[:, :, None])[:, :, 0]
        hessian = -stiffness * gradients @ gradients.swapaxes(1, 2)
        return Derivatives(value, gradient, hessian, 0 * hessian)
