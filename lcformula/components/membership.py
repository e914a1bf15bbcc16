"""Class membership as a multinomial logit on covariates."""

import numpy as np

from lcformula._typing import Array


class Membership:
    """P(class | covariates) at a batch of coefficients, with class 0 as the reference.

    Parameters
    ----------
    coefficients : (batch, classes - 1, columns) array
        The log odds of each other class against class 0, for each column of the design.
    columns : (columns, rows) array
        The design, transposed.

    Attributes
    ----------
    prob, log_prob : (batch, classes, rows) arrays
        Each row's probability of each class, and its logarithm.
    """

    def __init__(self, coefficients: Array, columns: Array):
        self._columns = columns
        log_odds = np.zeros((len(coefficients), coefficients.shape[1] + 1, columns.shape[1]))
        log_odds[:, 1:] = coefficients @ columns
        log_odds -= log_odds.max(axis=1, keepdims=True)
        odds = np.exp(log_odds)
        total = odds.sum(axis=1, keepdims=True)
        self.prob, self.log_prob = odds / total, log_odds - np.log(total)

    def gradient(self, weights: Array) -> Array:
        """The gradient of the sum of ``log_prob`` under (batch, classes, rows) weights.

        Its shape is (batch, parameters), with the coefficients flattened class by class.
        """
        residuals = weights[:, 1:] - self.prob[:, 1:] * weights.sum(axis=1, keepdims=True)
        return (residuals @ self._columns.T).reshape(len(weights), -1)

    def hessian(self, totals: Array) -> Array:
        """The Hessian of the same sum, of shape (batch, parameters, parameters).

        It depends on the weights only through their (batch, rows) ``totals`` over the classes.
        """
        prob, columns = self.prob[:, 1:], self._columns
        batch, logits, rows = prob.shape
        width = len(columns)
        slopes = (prob[:, :, None] * columns).reshape(batch, -1, rows)
        weighted = slopes * totals[:, None]
        hessian = (weighted @ slopes.swapaxes(1, 2)).reshape(batch, logits, width, logits, width)
        within_class = (weighted @ columns.T).reshape(batch, logits, width, width)
        # This einsum is a writable view of the blocks on the diagonal.
        np.einsum("bkikj->bkij", hessian)[:] -= within_class
        return hessian.reshape(batch, logits * width, -1)
