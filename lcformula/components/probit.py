"""Cumulative probits that share one Gaussian random effect."""

import math
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import ndtr, ndtri

from lcformula._typing import Array
from lcformula.components.cells import DistributionAt, weighted_gram

ROUGH, EXACT, DOUBLED = 0, 1, 2
_SMALLEST = 1e-150
# Past this the normal's tail is far below the smallest probability, and is slow as it underflows.
_FURTHEST_Z = 30
# Up to this sharpness the nodes are so few that a batch is quicker whole than in parts.
_MILD_SHARPNESS = 6
# A node this far below a cell's likeliest, as a logarithm, adds nothing to a sum of doubles.
_NEGLIGIBLE = -200
# Raising a threshold moves the normal density to the level above it, from the one below.
_SIDE_SCALES = np.array([1, -1])[:, None, None] / math.sqrt(2 * math.pi)


def quadrature(sharpness: float, accuracy: int) -> tuple[Array, Array]:
    """Nodes and log weights for a standard normal, by the trapezoid rule.

    The integrand varies on a scale of 1 / ``sharpness``, and the rule's relative error is about
    exp(-2 pi^2 / (step * sharpness)^2): 3e-9 at the step used here. Gauss-Hermite needs several
    times the nodes for that once loadings pass 2. ROUGH is a small fixed grid for the search.
    """
    if accuracy == ROUGH:
        return _normal_grid(5.4, 31)
    rounded = 2 ** (math.ceil(4 * math.log2(min(max(sharpness, 1.5), 500))) / 4)
    reach = 7 + accuracy / 2
    return _normal_grid(reach, 2 * math.ceil(reach * rounded * accuracy) + 1)


@lru_cache(maxsize=64)
def _normal_grid(reach: float, size: int) -> tuple[Array, Array]:
    nodes = np.linspace(-reach, reach, size)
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
        below = np.arange(self.cuts) + field
        self.sides = np.array([below + 1, below])
        first, levels = np.cumsum(sizes) - sizes, np.eye(sizes.sum())
        self.difference = levels[:, below + 1] - levels[:, below]
        self.is_lowest = levels[:, first].sum(axis=1, keepdims=True)
        self.has_level = np.zeros((len(cells), sizes.sum()))
        cell, place = np.nonzero(cells >= 0)
        self.has_level[cell, first[place] + cells[cell, place]] = 1
        # The cuts of one field have no mixed derivative.
        self.pairs = np.array(np.nonzero(field[:, None] < field))

    @cached_property
    def has_side(self) -> Array:
        """(2, cuts, cells): whether a cell has the level above a cut, and the one below."""
        return self.has_level.T[self.sides]

    @cached_property
    def has_sides(self) -> Array:
        """(2 * 2 * pairs, cells): whether a cell has a side of each of a pair of cuts."""
        left, right = self.has_side[:, self.pairs[0]], self.has_side[:, self.pairs[1]]
        return (left[:, None] * right).reshape(-1, self.size)

    def thresholds(self, params: Array) -> tuple[Array, Array]:
        """The thresholds a and the loading b that goes with each."""
        own = params[:, : self.cuts]
        steps = np.where(self.is_gap, -np.exp(np.minimum(own, 30)), own)
        return steps @ self.accumulate, params[:, self.cuts :] @ self.cut_loading

    def evaluate(self, params: Array) -> DistributionAt:
        """Members of a batch share their nodes with those that need at most twice as many."""
        loadings = params[:, self.cuts :] @ self.field_loading
        sharpness = np.sqrt(1 + np.vecdot(loadings, loadings))
        if self.accuracy == ROUGH or not sharpness.max() > _MILD_SHARPNESS:
            return _ProbitAt(self, params, sharpness.max())
        octaves = np.ceil(np.log2(np.fmax(sharpness / _MILD_SHARPNESS, 1)))
        members = [np.flatnonzero(octaves == octave) for octave in np.unique(octaves)]
        return _Joined([_ProbitAt(self, params[m], sharpness[m].max()) for m in members], members)


class _Joined:
    """A batch that was evaluated in parts, each for some of its ``members``."""

    def __init__(self, parts: list[DistributionAt], members: list[Array]):
        self._parts, self._members = parts, members
        self._order = np.concatenate(members).argsort()
        self.log_prob = self._joined([part.log_prob for part in parts])

    def _joined(self, arrays: list[Array]) -> Array:
        return np.concatenate(arrays).take(self._order, 0)

    @cached_property
    def gradient(self) -> Array:
        return self._joined([part.gradient for part in self._parts])

    def hessian(self, weights: Array) -> Array:
        parts = zip(self._parts, self._members, strict=True)
        return self._joined([part.hessian(weights[members]) for part, members in parts])


class _ProbitAt:
    def __init__(self, model: Probit, params: Array, sharpness: float):
        self._model, self._params = model, params
        self._nodes, log_weights = quadrature(sharpness, model.accuracy)
        thresholds, slopes = model.thresholds(params)
        z = thresholds[:, :, None] + slopes[:, :, None] * self._nodes
        self._z = np.minimum(np.maximum(z, -_FURTHEST_Z), _FURTHEST_Z)
        self._level_prob = self._level_probabilities()
        joint = model.has_level @ np.log(self._level_prob)
        joint += log_weights
        peak = joint.max(axis=2, keepdims=True)
        joint -= peak
        # The exponential is several times slower where it underflows.
        np.exp(np.maximum(joint, _NEGLIGIBLE, out=joint), out=joint)
        # The posterior of the nodes is ``_joint`` over ``_total``.
        self._joint, self._total = joint, joint @ np.ones(len(log_weights))
        self.log_prob = np.log(self._total) + peak[:, :, 0]

    def _level_probabilities(self) -> Array:
        """(batch, levels, nodes). Ones and tails are summed apart, to keep the small ones."""
        model, positive = self._model, ~np.signbit(self._z)
        tail = np.copysign(ndtr(-np.abs(self._z)), self._z)
        whole = model.difference @ positive.astype(float) + model.is_lowest
        return np.maximum(whole - model.difference @ tail, _SMALLEST)

    @cached_property
    def _rates(self) -> Array:
        """d log P(level | node) / d threshold, on each side of a cut: (batch, 2, cuts, nodes)."""
        rates = np.exp(-(self._z**2) / 2)[:, None] / self._level_prob.take(self._model.sides, 1)
        return rates * _SIDE_SCALES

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
        batch, cells, nodes = self._joint.shape
        rates = np.concatenate([self._rates, self._rates * self._nodes], axis=1)
        moments = rates.reshape(batch, -1, nodes) @ self._joint.swapaxes(1, 2)
        moments = moments.reshape(batch, 2, 2, -1, cells) * self._model.has_side
        natural = (moments[:, :, 0] + moments[:, :, 1]).reshape(batch, -1, cells)
        return self._chain @ natural / self._total[:, None]

    def hessian(self, weights: Array) -> Array:
        """A cell's slope at a node depends only on its levels, so cells are tallied by those."""
        model, cuts, rates = self._model, self._model.cuts, self._rates
        (batch, cells, nodes), (left, right) = self._joint.shape, model.pairs
        weighted = self._joint * (weights / self._total)[:, :, None]
        alone = (model.has_side.reshape(-1, cells) @ weighted).reshape(rates.shape) * rates
        together = (model.has_sides @ weighted).reshape(batch, 2, 2, -1, nodes)
        together *= rates.take(right, 2)[:, None]
        mixed = (together[:, :, 0] + together[:, :, 1]) * rates.take(left, 2)
        # A loading's derivative is its threshold's times the node.
        powers = np.vander(self._nodes, 3, increasing=True).take([0, 1, 1, 2], 1)
        second, every = np.zeros((batch, cuts, cuts, 4)), np.arange(cuts)
        second[:, left, right] = second[:, right, left] = (mixed[:, 0] + mixed[:, 1]) @ powers
        second[:, every, every] = -(self._z * (alone[:, 0] + alone[:, 1])) @ powers
        blocks = second.reshape(batch, cuts, cuts, 2, 2).transpose(0, 3, 1, 4, 2)
        natural = blocks.reshape(batch, 2 * cuts, 2 * cuts)
        hessian = self._chain @ natural @ self._chain.swapaxes(1, 2)
        gaps = np.flatnonzero(model.is_gap)
        hessian[:, gaps, gaps] += (self.gradient[:, gaps] @ weights[:, :, None])[:, :, 0]
        return hessian - weighted_gram(self.gradient, weights)
