"""Cumulative probits that share one Gaussian random effect."""

import math
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from lcformula._typing import Array
from lcformula.components.cells import weighted_gram

ROUGH, EXACT, DOUBLED = 0, 1, 2
_SMALLEST = 1e-150


def quadrature(sharpness: float, accuracy: int) -> tuple[Array, Array]:
    """Nodes and log weights for a standard normal, by the trapezoid rule.

    The integrand varies on a scale of 1 / ``sharpness``, and the rule's relative error is about
    exp(-2 pi^2 / (step * sharpness)^2): 3e-9 at the step used here. Gauss-Hermite needs several
    times the nodes for that once loadings pass 2. ROUGH is a small fixed grid for the search.
    """
    if accuracy == ROUGH:
        nodes = np.linspace(-5.4, 5.4, 31)
    else:
        rounded = 2 ** (math.ceil(4 * math.log2(min(max(sharpness, 1.5), 500))) / 4)
        reach = 7 + accuracy / 2
        nodes = np.linspace(-reach, reach, 2 * math.ceil(reach * rounded * accuracy) + 1)
    log_weights = -(nodes**2) / 2
    return nodes, log_weights - np.log(np.exp(log_weights).sum())


def threshold_params(probabilities: Array, loading: Array) -> Array:
    """One field's parameters that give it these marginal level probabilities."""
    above = np.cumsum(probabilities[..., ::-1], axis=-1)[..., -2::-1]
    cuts = ndtri(np.clip(above, 1e-12, 1 - 1e-12)) * np.sqrt(1 + loading**2)[..., None]
    gaps = np.maximum(-np.diff(cuts, axis=-1), 1e-8)
    return np.concatenate([cuts[..., :1], np.log(gaps)], axis=-1)


class Probit:
    """P(level >= l | T) = Phi(a_l + b T) for each field, with T standard normal.

    Parameters are, field by field, a_1 and the logarithms of the gaps a_(l-1) - a_l, which keeps
    the thresholds in order; then the loadings b, or one loading if ``equal``.
    """

    def __init__(self, shape: tuple[int, ...], equal: bool, cells: Array, accuracy: int = EXACT):
        sizes = np.array(shape)
        self.accuracy = accuracy
        self.cuts = int((sizes - 1).sum())
        self.size = len(cells)
        self.work = len(cells) * (self.cuts + len(shape)) * (31 if accuracy == ROUGH else 120)
        field = np.repeat(np.arange(len(shape)), sizes - 1)
        same_field = field[:, None] == field
        self.is_gap = np.concatenate([[False], field[1:] == field[:-1]])
        self.accumulate = np.triu(same_field).astype(float)
        self.field_loading = np.ones((1, len(shape))) if equal else np.eye(len(shape))
        self.cut_loading = self.field_loading[:, field]
        # Levels are numbered across fields. Each cut lies between two of them.
        self.below = np.arange(self.cuts) + field
        self.above = self.below + 1
        first = np.cumsum(sizes) - sizes
        self.has_level = np.zeros((len(cells), sizes.sum()))
        cell, place = np.nonzero(cells >= 0)
        self.has_level[cell, first[place] + cells[cell, place]] = 1
        self.same_field = same_field

    def thresholds(self, params: Array) -> tuple[Array, Array]:
        """The thresholds a and the loading b that goes with each."""
        own = params[:, : self.cuts]
        steps = np.where(self.is_gap, -np.exp(np.minimum(own, 30)), own)
        return steps @ self.accumulate, params[:, self.cuts :] @ self.cut_loading

    def evaluate(self, params: Array) -> "_Cells":
        return _Cells(self, params)


class _Cells:
    def __init__(self, model: Probit, params: Array):
        self._model, self._params = model, params
        loadings = params[:, model.cuts :] @ model.field_loading
        sharpness = math.sqrt(1 + (loadings**2).sum(axis=1).max())
        self._nodes, log_weights = quadrature(sharpness, model.accuracy)
        thresholds, slopes = model.thresholds(params)
        self._z = thresholds[:, :, None] + slopes[:, :, None] * self._nodes
        self._level_prob = self._level_probabilities()
        joint = model.has_level @ np.log(self._level_prob) + log_weights
        peak = joint.max(axis=2, keepdims=True)
        joint = np.exp(joint - peak)
        total = joint.sum(axis=2, keepdims=True)
        self._posterior = joint / total
        self.log_prob = (np.log(total) + peak)[:, :, 0]

    def _level_probabilities(self) -> Array:
        """(batch, levels, nodes). Ones and tails are summed apart, to keep the small ones."""
        model, positive = self._model, self._z > 0
        tail = ndtr(-np.abs(self._z))
        difference = np.zeros((model.has_level.shape[1], model.cuts))
        difference[model.above, np.arange(model.cuts)] = 1
        difference[model.below, np.arange(model.cuts)] = -1
        is_lowest = np.ones(len(difference))
        is_lowest[model.above] = 0
        whole = difference @ positive + is_lowest[:, None]
        return np.maximum(whole + difference @ np.where(positive, -tail, tail), _SMALLEST)

    @cached_property
    def _slopes(self) -> Array:
        """d log P(cell | node) / d threshold: (batch, cuts, cells, nodes)."""
        model = self._model
        density = np.exp(-(self._z**2) / 2) / math.sqrt(2 * math.pi)
        rates = np.stack(
            [
                density / self._level_prob[:, model.above],
                -density / self._level_prob[:, model.below],
            ],
            axis=2,
        )
        sides = np.stack([model.has_level.T[model.above], model.has_level.T[model.below]], axis=2)
        return sides @ rates

    @cached_property
    def _weighted_slopes(self) -> Array:
        return self._slopes * self._posterior[:, None]

    @cached_property
    def _chain(self) -> Array:
        """d (thresholds, a loading for each) / d params: (batch, parameters, 2 * cuts)."""
        model, cuts = self._model, self._model.cuts
        scale = np.where(model.is_gap, -np.exp(np.minimum(self._params[:, :cuts], 30)), 1)
        chain = np.zeros((*self._params.shape, 2 * cuts))
        chain[:, :cuts, :cuts] = scale[:, :, None] * model.accumulate
        chain[:, cuts:, cuts:] = model.cut_loading
        return chain

    @cached_property
    def gradient(self) -> Array:
        batch, cuts, cells, nodes = self._slopes.shape
        moments = self._weighted_slopes.reshape(-1, nodes) @ self._nodes[:, None] ** [0, 1]
        stacked = moments.reshape(batch, cuts, cells, 2).transpose(0, 3, 1, 2)
        return self._chain @ stacked.reshape(batch, 2 * cuts, cells)

    def hessian(self, weights: Array) -> Array:
        model, cuts = self._model, self._model.cuts
        weighted = self._weighted_slopes * weights[:, None, :, None]
        # Second derivatives of P(cell | node) in the thresholds, summed over cells at each node.
        second = np.ascontiguousarray(weighted.transpose(0, 3, 1, 2)) @ np.ascontiguousarray(
            self._slopes.transpose(0, 3, 2, 1)
        )
        second *= ~model.same_field
        own = -self._z * (weights[:, None, None, :] @ self._weighted_slopes)[:, :, 0]
        second[:, :, np.arange(cuts), np.arange(cuts)] = own.swapaxes(1, 2)
        powers = self._nodes ** np.array([[0], [1], [1], [2]])
        blocks = (powers @ second.reshape(*second.shape[:2], -1)).reshape(-1, 2, 2, cuts, cuts)
        natural = blocks.swapaxes(2, 3).reshape(-1, 2 * cuts, 2 * cuts)
        hessian = self._chain @ natural @ self._chain.swapaxes(1, 2)
        gaps = np.flatnonzero(model.is_gap)
        hessian[:, gaps, gaps] += (self.gradient[:, gaps] @ weights[:, :, None])[:, :, 0]
        return hessian - weighted_gram(self.gradient, weights)
