"""The multinomial bootstrap of a table's pairs."""

from dataclasses import replace

import numpy as np
from tqdm.auto import tqdm

from lcformula._typing import Array
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.objective import Objective
from lcformula.estimation.ordering import Ordering
from lcformula.exceptions import DataError, EstimationError, warn
from lcformula.inference.covariance import Covariance

_MOST_NUMBERS = 4_000_000


def refit_replicates(objective: Objective, counts: Array, start: Array) -> tuple[Array, Array]:
    """Fit each row of ``counts`` from one start. Return the parameters, and which are sound."""
    ordering, params, sound = Ordering(objective), [], []
    batch = max(1, _MOST_NUMBERS // objective.likelihood.mixture.work)
    for first in tqdm(
        range(0, len(counts), batch), desc="Bootstrap", delay=3, disable=None, leave=False
    ):
        replicates = objective.on(objective.likelihood.with_counts(counts[first : first + batch]))
        starts = np.tile(start, (len(replicates.likelihood.counts), 1))
        ascent = replicates.maximise(starts, maxiter=200, tolerance=1e-6, damping=1e-3)
        arranged, in_order = ordering.arrange(ascent.params)
        params.append(arranged)
        sound.append(in_order & ascent.converged)
    return np.vstack(params), np.concatenate(sound)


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
    params, sound = refit_replicates(estimate.objective, drawn.astype(float), start)
    if sound.sum() < 2:
        raise EstimationError("The bootstrap's refits did not converge.")
    if not sound.all():
        warn(f"{(~sound).sum()} of {replicates} bootstrap refits failed and are left out.")
    return params[sound]


def bootstrap_covariance(params: Array, observed: Covariance) -> Covariance:
    return replace(observed, matrix=np.cov(params, rowvar=False))
