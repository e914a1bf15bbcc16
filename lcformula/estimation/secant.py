"""Derivatives of many replicates at the cost of their gradients."""

import numpy as np

from lcformula._typing import Array
from lcformula.estimation.likelihood import Derivatives, Likelihood

# A pair of points says nothing sure of the curvature if the step and the change in the gradient
# are this near to a right angle.
_LEAST_COSINE = 1e-8


class Secant:
    """Stands in for ``likelihood.derivatives``, where replicates lie near one point.

    Each replicate begins with the Hessian in ``nearby``, and corrects it by the BFGS formula from
    the change in its gradient between calls. Values and gradients are exact.
    """

    def __init__(self, likelihood: Likelihood, nearby: Derivatives):
        self._likelihood, self._metric = likelihood, nearby.metric
        count, size = len(likelihood.counts), nearby.gradient.shape[1]
        self._hessians = nearby.hessian.repeat(count, axis=0)
        self._params, self._gradients = np.full((2, count, size), np.nan)

    def __call__(self, params: Array, replicates: Array) -> Derivatives:
        value, gradient = self._likelihood.slope(params, replicates)
        steps, changes = params - self._params[replicates], gradient - self._gradients[replicates]
        hessians = self._hessians[replicates]
        foreseen = np.vecdot(hessians, steps[:, None])
        bends = [np.vecdot(steps, change) for change in (changes, foreseen)]
        scale = np.linalg.norm(steps, axis=1) * np.linalg.norm(changes, axis=1)
        # On a first call the steps are NaN, and so nothing is corrected.
        is_concave = np.maximum(*bends) < -_LEAST_COSINE * scale
        seen, assumed = (
            change[is_concave, :, None] * change[is_concave, None] / bend[is_concave, None, None]
            for change, bend in zip((changes, foreseen), bends, strict=True)
        )
        hessians[is_concave] += seen - assumed
        self._hessians[replicates] = hessians
        self._params[replicates], self._gradients[replicates] = params, gradient
        return Derivatives(value, gradient, hessians, self._metric.repeat(len(params), axis=0))
