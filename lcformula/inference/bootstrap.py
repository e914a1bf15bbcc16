"""The nonparametric bootstrap of a table's pairs."""

from dataclasses import replace

import numpy as np

from lcformula._typing import Array
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.likelihood import Derivatives
from lcformula.estimation.objective import Objective
from lcformula.estimation.optimiser import NEAR_DAMPING
from lcformula.estimation.ordering import Ordering
from lcformula.estimation.progress import progress_bar
from lcformula.estimation.secant import SecantDerivatives
from lcformula.exceptions import DataError, EstimationError, warn
from lcformula.inference.boundary import retreat_from_boundary
from lcformula.inference.covariance import Covariance

# A batch's Hessians and its rows' probabilities hold about this many numbers. Larger batches save
# calls, and cost memory.
_BATCH_NUMBERS = 1_000_000
# From this much work on, a Hessian costs more than the further steps that it would save.
_COSTLY_HESSIAN = 100_000
# A replicate that needs more steps than this has left the region where the Hessian is a guide.
_SECANT_STEPS = 20
# A replicate that Newton's method cannot fit in this many steps is left out, so as not to hold up
# its batch.
_NEWTON_STEPS = 200
# This leaves a replicate about a thousandth of a standard error from its optimum.
_TOLERANCE = 1e-6
# A standard error needs at least this many replicates.
_LEAST_REPLICATES = 2


def refit_replicates(objective: Objective, counts: Array, start: Array) -> tuple[Array, Array]:
    """Fit each row of the (replicates, rows) ``counts``, from one start.

    Returns the (replicates, parameters) estimates, and whether each converged with its classes in
    order.
    """
    likelihood, mixture = objective.likelihood, objective.likelihood.mixture
    ordering = Ordering(objective)
    batch_size = max(1, _BATCH_NUMBERS // (len(start) ** 2 + mixture.gradient_work))
    at_start = likelihood.derivatives(start[None]) if mixture.work > _COSTLY_HESSIAN else None
    estimates, is_usable = [], []
    for first in progress_bar("Bootstrap", range(0, len(counts), batch_size)):
        params, converged = _refit(objective, counts[first : first + batch_size], start, at_start)
        params, in_order = ordering.arrange(params)
        estimates.append(params)
        is_usable.append(in_order & converged)
    return np.vstack(estimates), np.concatenate(is_usable)


def _refit(
    objective: Objective, counts: Array, start: Array, at_start: Derivatives | None
) -> tuple[Array, Array]:
    """The estimates of one batch, and whether each converged.

    Replicates first try the Hessian in ``at_start``, if there is one, and then Newton's method.
    """
    params, converged = np.tile(start, (len(counts), 1)), np.zeros(len(counts), dtype=bool)
    if at_start is not None:
        likelihood = objective.likelihood.with_counts(counts.astype(float))
        secant = SecantDerivatives(likelihood, at_start)
        ascent = objective.with_likelihood(likelihood).maximise(
            params, _SECANT_STEPS, _TOLERANCE, NEAR_DAMPING, likelihood_derivatives=secant
        )
        params, converged = ascent.params, ascent.converged
    if len(unfinished := np.flatnonzero(~converged)):
        likelihood = objective.likelihood.with_counts(counts[unfinished].astype(float))
        # These begin again, since wrong Hessians may have led them toward another optimum.
        starts = np.tile(start, (len(unfinished), 1))
        ascent = objective.with_likelihood(likelihood).maximise(
            starts, _NEWTON_STEPS, _TOLERANCE, NEAR_DAMPING
        )
        params[unfinished], converged[unfinished] = ascent.params, ascent.converged
    return params, converged


def bootstrap_params(
    estimate: Estimate, covariance: Covariance, replicates: int, rng: np.random.Generator
) -> Array:
    """The (replicates, parameters) estimates from resampled tables, without the failed refits.

    Each is the optimum that the original estimate leads to.
    """
    counts = estimate.likelihood.counts[0]
    if replicates < _LEAST_REPLICATES:
        raise DataError(f"A bootstrap needs at least {_LEAST_REPLICATES} replicates.")
    if estimate.table.squared_weights is not None:
        raise DataError(
            "Under weights= rows cannot be resampled. The default errors allow for them."
        )
    if counts.min() < 0:
        raise DataError("These sampling weights exceed the counts, so pairs cannot be resampled.")
    if estimate.table.population is None:
        resampled = rng.multinomial(round(counts.sum()), counts / counts.sum(), replicates)
    else:
        # Where the number of all pairs is known, the number that blocking lets through is random.
        resampled = rng.poisson(counts, (replicates, len(counts)))
    start = retreat_from_boundary(estimate, covariance)
    params, is_usable = refit_replicates(estimate.objective, resampled, start)
    if is_usable.sum() < _LEAST_REPLICATES:
        raise EstimationError("The bootstrap's refits did not converge.")
    if not is_usable.all():
        warn(f"{(~is_usable).sum()} of {replicates} bootstrap refits failed and are left out.")
    return params[is_usable]


def bootstrap_covariance(params: Array, observed: Covariance) -> Covariance:
    """The covariance of (replicates, parameters), with the flat directions of ``observed``."""
    return replace(observed, matrix=np.cov(params, rowvar=False))
