"""Class membership as a multinomial logit on covariates."""

from functools import cached_property

import numpy as np

from lcformula._typing import Array
from lcformula.components.cells import TINY, weighted_gram


class Membership:
    """P(class | covariates), class 0 being the reference.

    Cells run over classes, then rows of ``design``; parameters over classes 1 and up, then columns.
    """

    def __init__(self, design: Array, classes: int):
        self.design = design
        self.classes = classes
        self.size = classes * len(design)
        self.work = self.size * (classes - 1) * design.shape[1]

    def evaluate(self, params: Array) -> "_Cells":
        return _Cells(self, params)


class _Cells:
    def __init__(self, model: Membership, params: Array):
        self._design, batch = model.design, len(params)
        linear = np.zeros((batch, model.classes, len(model.design)))
        linear[:, 1:] = params.reshape(batch, model.classes - 1, -1) @ model.design.T
        powers = np.exp(linear - linear.max(axis=1, keepdims=True))
        self._prob = powers / powers.sum(axis=1, keepdims=True)
        self.log_prob = np.log(np.maximum(self._prob, TINY)).reshape(batch, -1)

    @cached_property
    def gradient(self) -> Array:
        batch, classes, rows = self._prob.shape
        residual = np.eye(classes)[1:, :, None] - self._prob[:, 1:, None, :]
        gradient = residual[:, :, None] * self._design.T[:, None, :]
        return gradient.reshape(batch, -1, classes * rows)

    def hessian(self, weights: Array) -> Array:
        totals = weights.reshape(self._prob.shape).sum(axis=1, keepdims=True)
        return -weighted_gram(self.gradient, (self._prob * totals).reshape(weights.shape))
