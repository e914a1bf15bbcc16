"""The multinomial bootstrap of a table's pairs."""

from dataclasses import replace

import numpy as np
from tqdm.auto import tqdm

from lcformula._typing import Array
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.likelihood import Derivatives
from lcformula.estimation.objective import Objective
from lcformula.estimation.ordering import Ordering
from lcformula.estimation.secant import Secant
from lcformula.exceptions import DataError, EstimationError, warn
from lcformula.inference.covariance import Covariance

# A batch's Hessians, or its rows' probabilities, hold about this many numbers.
_BATCH_NUMBERS = 1_000_000
# From this much work on, a Hessian costs more than the further steps that it would save.
_COSTLY_HESSIAN = 100_000
# A replicate that needs more steps than this has left the region where the Hessian is a guide.
_SECANT_STEPS = 20
_TOLERANCE, _DAMPING = 1e-6, 1e-3


def refit_replicates(objective: Objective, counts: Array, start: Array) -> tuple[Array, Array]:
    """Fit each row of ``counts`` from one start. Return the parameters, and which are sound."""
    likelihood, ordering, params, sound = objective.likelihood, Ordering(objective), [], []
    mixture = likelihood.mixture
    batch = max(1, _BATCH_NUMBERS // (len(start) ** 2 + mixture.slope_work))
    nearby = likelihood.derivatives(start[None]) if mixture.work > _COSTLY_HESSIAN else None
    for first in tqdm(
        range(0, len(counts), batch), desc="Bootstrap", delay=3, disable=None, leave=False
    ):
        found, converged = _refit(objective, counts[first : first + batch], start, nearby)
        arranged, in_order = ordering.arrange(found)
        params.append(arranged)
        sound.append(in_order & converged)
    return np.vstack(params), np.concatenate(sound)


def _refit(
    objective: Objective, counts: Array, start: Array, nearby: Derivatives | None
) -> tuple[Array, Array]:
    """By the Hessian ``nearby`` if there is one, and by their own for those that this leaves."""
    params, converged = np.tile(start, (len(counts), 1)), np.zeros(len(counts), dtype=bool)
    if nearby is not None:
        replicates = objective.likelihood.with_counts(counts.astype(float))
        params, _, converged, *_ = objective.on(replicates).maximise(
            params, _SECANT_STEPS, _TOLERANCE, _DAMPING, derivatives=Secant(replicates, nearby)
        )
    if len(left := np.flatnonzero(~converged)):
        replicates = objective.likelihood.with_counts(counts[left].astype(float))
        # These begin again, since wrong Hessians may have led them toward another optimum.
        starts = np.tile(start, (len(left), 1))
        ascent = objective.on(replicates).maximise(starts, 200, _TOLERANCE, _DAMPING)
        params[left], converged[left] = ascent.params, ascent.converged
    return params, converged


def off_the_boundary(estimate: Estimate, covariance: Covariance) -> Array:
    """The estimate drawn back from infinity, so that a refit is free to leave the boundary."""
    if not covariance.on_boundary.any():
        return estimate.params
    flat = covariance.flat * covariance.on_boundary[:, None]
    return estimate.params - 0.6 * flat @ np.linalg.lstsq(flat, estimate.params, rcond=1e-2)[0]


def bootstrap_params(
    estimate: Estimate, covariance: Covariance, replicates: int, rng: np.random.Generator
) -> Array:
    """Estimates from resampled tables, each the optimum nearest the original estimate."""
    counts = estimate.likelihood.counts[0]
    if replicates < 2:
        raise DataError("A bootstrap needs at least 2 replicates.")
    if estimate.table.squared_weights is not None:
        raise DataError(
            "Under weights= rows cannot be resampled. The default errors allow for them."
        )
    if counts.min() < 0:
        raise DataError("These sampling weights exceed the counts, so pairs cannot be resampled.")
    if estimate.table.population is None:
        drawn = rng.multinomial(round(counts.sum()), counts / counts.sum(), replicates)
    else:
        drawn = rng.poisson(counts, (replicates, len(counts)))
    start = off_the_boundary(estimate, covariance)
    params, sound = refit_replicates(estimate.objective, drawn, start)
    if sound.sum() < 2:
        raise EstimationError("The bootstrap's refits did not converge.")
    if not sound.all():
        warn(f"{(~sound).sum()} of {replicates} bootstrap refits failed and are left out.")
    return params[sound]


def bootstrap_covariance(params: Array, observed: Covariance) -> Covariance:
    return replace(observed, matrix=np.cov(params, rowvar=False))
