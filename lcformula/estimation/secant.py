"""Derivatives of many replicates at the cost of their gradients."""

import numpy as np

from lcformula._typing import Array
from lcformula.estimation.likelihood import Derivatives, Likelihood

# A pair of points says nothing sure of the curvature if the step and the change in the gradient
# are this near to a right angle.
_LEAST_COSINE = 1e-8


class SecantDerivatives:
    """Stands in for ``likelihood.derivatives``, where all replicates lie near one point.

    Each replicate begins with the Hessian in ``initial``, a batch of one, and corrects it by the
    BFGS formula from the change in its gradient between calls. Values and gradients are exact.
    """

    def __init__(self, likelihood: Likelihood, initial: Derivatives):
        self._likelihood, self._metric = likelihood, initial.metric
        n_replicates, n_params = len(likelihood.counts), initial.gradient.shape[1]
        self._hessians = initial.hessian.repeat(n_replicates, axis=0)
        self._last_params, self._last_gradients = np.full((2, n_replicates, n_params), np.nan)

    def __call__(self, params: Array, replicates: Array) -> Derivatives:
        value, gradient = self._likelihood.value_and_gradient(params, replicates)
        hessians = _bfgs_update(
            self._hessians[replicates],
            steps=params - self._last_params[replicates],
            changes=gradient - self._last_gradients[replicates],
        )
        self._hessians[replicates] = hessians
        self._last_params[replicates], self._last_gradients[replicates] = params, gradient
        return Derivatives(value, gradient, hessians, self._metric.repeat(len(params), axis=0))


def _bfgs_update(hessians: Array, steps: Array, changes: Array) -> Array:
    """Correct the Hessians in place, so that they predict these changes in the gradients."""
    predicted_changes = np.vecdot(hessians, steps[:, None])
    curvature, predicted_curvature = np.vecdot(steps, changes), np.vecdot(steps, predicted_changes)
    scale = np.linalg.norm(steps, axis=1) * np.linalg.norm(changes, axis=1)
    # On a replicate's first call its step is NaN, and so nothing is corrected.
    is_concave = np.maximum(curvature, predicted_curvature) < -_LEAST_COSINE * scale

    def rank_one(vectors: Array, divisors: Array) -> Array:
        vectors = vectors[is_concave]
        return vectors[:, :, None] * vectors[:, None] / divisors[is_concave, None, None]

    correction = rank_one(changes, curvature) - rank_one(predicted_changes, predicted_curvature)
    hessians[is_concave] += correction
    return hessians
