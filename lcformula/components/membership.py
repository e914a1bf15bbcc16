"""Class membership as a multinomial logit on covariates."""

import numpy as np

from lcformula._typing import Array


class Membership:
    """P(class | covariates), class 0 being the reference.

    Parameters
    ----------
    coefficients : (batch, classes - 1, columns) array
    columns : (columns, rows) array

    Attributes
    ----------
    prob, log_prob : (batch, classes, rows) arrays
    """

    def __init__(self, coefficients: Array, columns: Array):
        self._columns = columns
        linear = np.zeros((len(coefficients), coefficients.shape[1] + 1, columns.shape[1]))
        linear[:, 1:] = coefficients @ columns
        linear -= linear.max(axis=1, keepdims=True)
        powers = np.exp(linear)
        total = powers.sum(axis=1, keepdims=True)
        self.prob, self.log_prob = powers / total, linear - np.log(total)

    def gradient(self, weights: Array) -> Array:
        """Of the sum of ``log_prob`` with (batch, classes, rows) weights."""
        residuals = weights[:, 1:] - self.prob[:, 1:] * weights.sum(axis=1, keepdims=True)
        return (residuals @ self._columns.T).reshape(len(weights), -1)

    def hessian(self, totals: Array) -> Array:
        """Of the same sum, which needs only the (batch, rows) totals of the weights."""
        chances, columns = self.prob[:, 1:], self._columns
        (batch, others, rows), width = chances.shape, len(columns)
        slopes = (chances[:, :, None] * columns).reshape(batch, -1, rows)
        weighted = slopes * totals[:, None]
        hessian = (weighted @ slopes.swapaxes(1, 2)).reshape(batch, others, width, others, width)
        within = (weighted @ columns.T).reshape(batch, others, width, width)
        np.einsum("bkikj->bkij", hessian)[:] -= within
        return hessian.reshape(batch, others * width, -1)
