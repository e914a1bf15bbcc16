"""Log-linear distributions, normalised on the grid of one group of fields."""

from functools import cached_property

import numpy as np

from lcformula import limits
from lcformula._typing import Array
from lcformula.components.cells import TINY, incidence, softmax, weighted_gram


class LogLinear:
    """P(levels) proportional to exp(design @ params).

    Parameters
    ----------
    design : (grid, parameters) array
    shape : tuple of int
        The number of levels of each field.
    cells : (cells, fields) array
        The patterns wanted. A negative code sums over that field's levels.
    """

    def __init__(self, design: Array, shape: tuple[int, ...], cells: Array):
        self.design = design
        self.size = len(cells)
        self.work = (len(design) + len(cells)) * design.shape[1]
        points, owners = grid_points(shape, cells)
        self.membership = incidence(points, owners, (len(design), len(cells)))

    def evaluate(self, params: Array) -> "_LogLinearAt":
        return _LogLinearAt(self, params)


def grid_points(shape: tuple[int, ...], cells: Array) -> tuple[Array, Array]:
    """Every pair of a grid point and a cell that contains it."""
    pairs = np.where(cells < 0, shape, 1).prod(axis=1).sum()
    what = "Combinations of levels to sum over missing fields in one dependent group"
    limits.enforce(pairs, limits.GROUP_DESIGN_ENTRIES, what, "Use smaller groups, or re().")
    owners, points = np.arange(len(cells)), np.zeros(len(cells), dtype=int)
    for size, codes in zip(shape, cells.T, strict=True):
        own = codes[owners][:, None]
        source, level = np.nonzero((own < 0) | (own == np.arange(size)))
        owners, points = owners[source], points[source] * size + level
    return points, owners


class _LogLinearAt:
    def __init__(self, model: LogLinear, params: Array):
        self._model = model
        self._grid = softmax(params @ model.design.T)
        self._prob = np.maximum(self._grid @ model.membership, TINY)
        self.log_prob = np.log(self._prob)

    @cached_property
    def _centred(self) -> Array:
        design = self._model.design
        return design.T - (self._grid @ design)[:, :, None]

    @cached_property
    def gradient(self) -> Array:
        weighted = self._centred * self._grid[:, None, :]
        batch, params, points = weighted.shape
        summed = weighted.reshape(-1, points) @ self._model.membership
        return summed.reshape(batch, params, -1) / self._prob[:, None, :]

    def hessian(self, weights: Array) -> Array:
        filled = (weights / self._prob) @ self._model.membership.T
        excess = self._grid * (filled - weights.sum(axis=1, keepdims=True))
        return weighted_gram(self._centred, excess) - weighted_gram(self.gradient, weights)
