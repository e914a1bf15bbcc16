"""Log-linear distributions, normalised on the grid of one group of fields."""

from functools import cached_property

import numpy as np

from lcformula import limits
from lcformula._typing import Array
from lcformula.components.cells import TINY, DistributionAt, incidence, softmax, weighted_gram


class LogLinear:
    """The distribution in which P(levels) is proportional to exp(design @ params).

    Parameters
    ----------
    design : (points, parameters) array
        It has a row for each point of the grid, that is, each combination of the fields' levels.
    shape : tuple of int
        The number of levels of each field.
    cells : (cells, fields) array
        The patterns whose probability is wanted. A negative code sums over that field's levels.
    """

    def __init__(self, design: Array, shape: tuple[int, ...], cells: Array):
        self.design = design
        self.size = len(cells)
        self.work = (len(design) + len(cells)) * design.shape[1]
        points, point_cells = grid_points(shape, cells)
        self.point_in_cell = incidence(points, point_cells, (len(design), len(cells)))

    def evaluate(self, params: Array) -> DistributionAt:
        """The distribution at ``params``, of shape (batch, parameters)."""
        return _LogLinearAt(self, params)


def grid_points(shape: tuple[int, ...], cells: Array) -> tuple[Array, Array]:
    """Every pair of a grid point and a cell that contains it, as two arrays of their indices."""
    pairs = np.where(cells < 0, shape, 1).prod(axis=1).sum()
    what = "Combinations of levels to sum over missing fields in one dependent group"
    limits.enforce(pairs, limits.GROUP_DESIGN_ENTRIES, what, "Use smaller groups, or re().")
    points, point_cells = np.zeros(len(cells), dtype=int), np.arange(len(cells))
    # Each field adds a digit to the points' indices. Where it is missing, a pair branches into
    # one for each level.
    for size, field_codes in zip(shape, cells.T, strict=True):
        codes = field_codes[point_cells][:, None]
        parent, level = np.nonzero((codes < 0) | (codes == np.arange(size)))
        points, point_cells = points[parent] * size + level, point_cells[parent]
    return points, point_cells


class _LogLinearAt:
    """A log-linear distribution at a batch of parameter vectors. See ``DistributionAt``."""

    def __init__(self, model: LogLinear, params: Array):
        self._model = model
        self._point_prob = softmax(params @ model.design.T)
        self._cell_prob = np.maximum(self._point_prob @ model.point_in_cell, TINY)
        self.log_prob = np.log(self._cell_prob)

    @cached_property
    def _point_gradient(self) -> Array:
        """The gradient of each point's log probability, which is the design less its mean."""
        design = self._model.design
        return design.T - (self._point_prob @ design)[:, :, None]

    @cached_property
    def gradient(self) -> Array:
        point_slopes = self._point_gradient * self._point_prob[:, None, :]
        batch, params, points = point_slopes.shape
        cell_slopes = point_slopes.reshape(-1, points) @ self._model.point_in_cell
        return cell_slopes.reshape(batch, params, -1) / self._cell_prob[:, None, :]

    def hessian(self, weights: Array) -> Array:
        # Each cell's weight is shared among its points by their probabilities, as in an E-step. The
        # residual is a point's share less the weight that the model expects there.
        weight_per_prob = (weights / self._cell_prob) @ self._model.point_in_cell.T
        residuals = self._point_prob * (weight_per_prob - weights.sum(axis=1, keepdims=True))
        point_part = weighted_gram(self._point_gradient, residuals)
        return point_part - weighted_gram(self.gradient, weights)
