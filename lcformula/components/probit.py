"""Cumulative probits that share one Gaussian random effect.

A field with L levels has L - 1 cuts, each between two neighbouring levels. The levels of all fields
are numbered in one sequence, and so are their cuts. A cut has two sides: side 0 is the level above
it, and side 1 the level below. The random effect is integrated out over a grid of nodes.
"""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import ndtr, ndtri

from lcformula._typing import Array
from lcformula.components.cells import DistributionAt, weighted_gram

# These are the accuracies of the integral. The search uses ROUGH and the final fit EXACT, which
# DOUBLED checks with twice the nodes.
ROUGH, EXACT, DOUBLED = 0, 1, 2

# The rough grid has this reach on each side of 0, and this many nodes. It need only rank optima.
_ROUGH_REACH, _ROUGH_NODES = 5.4, 31
# The finer grids reach this far, and half a unit further for each step of accuracy. The normal
# distribution has less than 1e-13 of its mass beyond the exact grid.
_BASE_REACH = 7
# A grid is made for a sharpness between these. The least keeps the normal density itself accurate,
# and the greatest caps the nodes when a loading runs to infinity.
_MIN_SHARPNESS, _MAX_SHARPNESS = 1.5, 500
# A sharpness is rounded up to one of this many steps in each doubling, so that grids can be reused.
_STEPS_PER_OCTAVE = 4
_CACHED_GRIDS = 64
# This stands for the nodes of an exact grid in estimates of work, before the loadings are known.
_TYPICAL_NODES = 120
# Up to this sharpness the nodes are so few that a batch is quicker whole than in parts.
_MILD_SHARPNESS = 6

# A level's probability is floored at this, whose square is still a normal double.
_MIN_LEVEL_PROB = 1e-150
# Past this the normal's tail is far below that floor, and is slow to compute as it underflows.
_MAX_Z = 30
# A node this far below a cell's likeliest, as a logarithm, adds nothing to a sum of doubles.
_NEGLIGIBLE_LOG_RATIO = -200
# The logarithm of a gap between thresholds is capped, so that a wild step cannot overflow.
_MAX_LOG_GAP = 30
# Starting values keep this far from probabilities of 0 and 1 and from a gap of 0, to stay finite.
_MIN_START_TAIL, _MIN_START_GAP = 1e-12, 1e-8

# Raising a threshold moves probability to the level above its cut, from the one below. These are
# the two signs, times the constant of the normal density.
_SIDE_SCALES = np.array([1, -1])[:, None, None] / math.sqrt(2 * math.pi)


def quadrature(sharpness: float, accuracy: int) -> tuple[Array, Array]:
    """Nodes and log weights for a standard normal, by the trapezoid rule.

    The integrand varies on a scale of 1 / ``sharpness``, and the rule's relative error is about
    exp(-2 pi^2 / (step * sharpness)^2): 3e-9 at the step used here. Gauss-Hermite needs several
    times the nodes for that once loadings pass 2. ROUGH is a small fixed grid for the search.
    """
    if accuracy == ROUGH:
        return _normal_grid(_ROUGH_REACH, _ROUGH_NODES)
    octaves = math.log2(min(max(sharpness, _MIN_SHARPNESS), _MAX_SHARPNESS))
    rounded_sharpness = 2 ** (math.ceil(_STEPS_PER_OCTAVE * octaves) / _STEPS_PER_OCTAVE)
    reach = _BASE_REACH + accuracy / 2
    return _normal_grid(reach, 2 * math.ceil(reach * rounded_sharpness * accuracy) + 1)


@lru_cache(maxsize=_CACHED_GRIDS)
def _normal_grid(reach: float, size: int) -> tuple[Array, Array]:
    nodes = np.linspace(-reach, reach, size)
    log_weights = -(nodes**2) / 2
    return nodes, log_weights - np.log(np.exp(log_weights).sum())


def threshold_params(probabilities: Array, loading: Array) -> Array:
    """The first threshold and the log gaps that give one field these marginal probabilities.

    The shapes are (..., levels) for ``probabilities``, (...) for ``loading``, and
    (..., levels - 1) for the result.
    """
    upper_tails = np.cumsum(probabilities[..., ::-1], axis=-1)[..., -2::-1]
    quantiles = ndtri(np.clip(upper_tails, _MIN_START_TAIL, 1 - _MIN_START_TAIL))
    thresholds = quantiles * np.sqrt(1 + loading**2)[..., None]
    gaps = np.maximum(-np.diff(thresholds, axis=-1), _MIN_START_GAP)
    return np.concatenate([thresholds[..., :1], np.log(gaps)], axis=-1)


class Probit:
    """The distribution in which P(level >= l | T) = Phi(a_l + b T), with T standard normal.

    Given T the fields are independent. A parameter vector holds, field by field, a_1 and the
    logarithms of the gaps a_(l-1) - a_l, which keeps the thresholds in order. The loadings b
    come last.

    Parameters
    ----------
    shape : tuple of int
        The number of levels of each field.
    equal : bool
        Whether all fields have one loading.
    cells : (cells, fields) array
        The patterns whose probability is wanted. A negative code sums over that field's levels.
    accuracy : {ROUGH, EXACT, DOUBLED}
        How finely the integral over T is computed.

    Attributes
    ----------
    is_gap : (cuts,) array
        Whether a cut's parameter is a log gap, as it is for all but a field's first cut.
    step_sums : (cuts, cuts) array
        It adds up each field's first threshold and later steps to give its thresholds.
    field_loading, cut_loading : (loadings, fields) and (loadings, cuts) arrays
        They indicate which loading goes with each field and each cut.
    side_levels : (2, cuts) array
        The level on each side of each cut.
    level_differences : (levels, cuts) array
    is_lowest : (levels, 1) array
        The levels' probabilities are ``level_differences @ P(above each cut) + is_lowest``.
    has_level : (cells, levels) array
        It indicates the levels that each cell has. A missing field has none.
    cut_pairs : (2, pairs) array
        The pairs of cuts from different fields. Cuts of one field have no mixed derivative.
    """

    def __init__(self, shape: tuple[int, ...], equal: bool, cells: Array, accuracy: int = EXACT):
        sizes = np.array(shape)
        self.accuracy = accuracy
        self.cut_count = int((sizes - 1).sum())
        self.size = len(cells)
        nodes = _ROUGH_NODES if accuracy == ROUGH else _TYPICAL_NODES
        self.work = len(cells) * (self.cut_count + len(shape)) * nodes

        cut_field = np.repeat(np.arange(len(shape)), sizes - 1)
        self.is_gap = np.concatenate([[False], cut_field[1:] == cut_field[:-1]])
        self.step_sums = np.triu(cut_field[:, None] == cut_field).astype(float)
        self.field_loading = np.ones((1, len(shape))) if equal else np.eye(len(shape))
        self.cut_loading = self.field_loading[:, cut_field]
        self.cut_pairs = np.array(np.nonzero(cut_field[:, None] < cut_field))

        # Each earlier field has one more level than it has cuts.
        level_below = np.arange(self.cut_count) + cut_field
        lowest_levels = np.cumsum(sizes) - sizes
        identity = np.eye(sizes.sum())
        self.side_levels = np.array([level_below + 1, level_below])
        self.level_differences = identity[:, level_below + 1] - identity[:, level_below]
        self.is_lowest = identity[:, lowest_levels].sum(axis=1, keepdims=True)
        self.has_level = np.zeros((len(cells), sizes.sum()))
        cell, field = np.nonzero(cells >= 0)
        self.has_level[cell, lowest_levels[field] + cells[cell, field]] = 1

    @cached_property
    def has_side(self) -> Array:
        """Whether a cell has the level on each side of each cut, of shape (2, cuts, cells)."""
        return self.has_level.T[self.side_levels]

    @cached_property
    def has_side_pair(self) -> Array:
        """Whether a cell has a given side of both cuts of a pair, as (2 * 2 * pairs, cells)."""
        left, right = self.has_side[:, self.cut_pairs[0]], self.has_side[:, self.cut_pairs[1]]
        return (left[:, None] * right).reshape(-1, self.size)

    def thresholds(self, params: Array) -> tuple[Array, Array]:
        """Each cut's threshold a and loading b, both of shape (batch, cuts)."""
        cut_params, loadings = params[:, : self.cut_count], params[:, self.cut_count :]
        steps = np.where(self.is_gap, -_gaps(cut_params), cut_params)
        return steps @ self.step_sums, loadings @ self.cut_loading

    def evaluate(self, params: Array) -> DistributionAt:
        """The distribution at ``params``, of shape (batch, parameters).

        Large loadings need many nodes. So that one member does not impose those on a whole batch,
        members share a grid only with those that need at most twice as many.
        """
        loadings = params[:, self.cut_count :] @ self.field_loading
        sharpness = np.sqrt(1 + np.vecdot(loadings, loadings))
        if self.accuracy == ROUGH or not sharpness.max() > _MILD_SHARPNESS:
            return _ProbitAt(self, params, sharpness.max())
        octaves = np.ceil(np.log2(np.fmax(sharpness / _MILD_SHARPNESS, 1)))
        groups = [np.flatnonzero(octaves == octave) for octave in np.unique(octaves)]
        parts = [_ProbitAt(self, params[group], sharpness[group].max()) for group in groups]
        return _SplitBatch(parts, groups)


def _gaps(log_gaps: Array) -> Array:
    return np.exp(np.minimum(log_gaps, _MAX_LOG_GAP))


class _SplitBatch:
    """A batch that was evaluated in parts. ``groups`` has the members of each part."""

    def __init__(self, parts: Sequence[DistributionAt], groups: list[Array]):
        self._parts, self._groups = parts, groups
        self._order = np.concatenate(groups).argsort()
        self.log_prob = self._join([part.log_prob for part in parts])

    def _join(self, arrays: list[Array]) -> Array:
        return np.concatenate(arrays).take(self._order, 0)

    @cached_property
    def gradient(self) -> Array:
        return self._join([part.gradient for part in self._parts])

    def hessian(self, weights: Array) -> Array:
        parts = zip(self._parts, self._groups, strict=True)
        return self._join([part.hessian(weights[group]) for part, group in parts])


class _ProbitAt:
    """A probit distribution at a batch of parameter vectors, on one grid. See ``DistributionAt``.

    Derivatives are first taken in the natural parameters, which are a threshold for each cut and
    then a loading for each cut. The chain rule then gives those in the model's parameters.
    """

    def __init__(self, model: Probit, params: Array, sharpness: float):
        self._model, self._params = model, params
        self._nodes, log_weights = quadrature(sharpness, model.accuracy)
        thresholds, loadings = model.thresholds(params)
        z = thresholds[:, :, None] + loadings[:, :, None] * self._nodes
        self._z = np.minimum(np.maximum(z, -_MAX_Z), _MAX_Z)
        self._level_prob = self._level_probabilities()
        # This array has the shape (batch, cells, nodes). It is the largest, so it is reused.
        joint = model.has_level @ np.log(self._level_prob)
        joint += log_weights
        peak = joint.max(axis=2, keepdims=True)
        joint -= peak
        # The exponential is several times slower where it underflows.
        np.exp(np.maximum(joint, _NEGLIGIBLE_LOG_RATIO, out=joint), out=joint)
        # Given a cell, the posterior of the nodes is ``_joint`` over ``_total``.
        self._joint, self._total = joint, joint @ np.ones(len(log_weights))
        self.log_prob = np.log(self._total) + peak[:, :, 0]

    def _level_probabilities(self) -> Array:
        """P(level | node), of shape (batch, levels, nodes).

        Phi(z) is written as 0 or 1 less a signed tail, and the two parts are differenced
        separately. A small probability between two values near 1 is then not lost to rounding.
        """
        model = self._model
        is_positive = ~np.signbit(self._z)
        tails = np.copysign(ndtr(-np.abs(self._z)), self._z)
        whole_parts = model.level_differences @ is_positive.astype(float) + model.is_lowest
        return np.maximum(whole_parts - model.level_differences @ tails, _MIN_LEVEL_PROB)

    @cached_property
    def _side_slopes(self) -> Array:
        """d log P(level | node) / d threshold on each side of a cut, as (batch, 2, cuts, nodes)."""
        side_prob = self._level_prob.take(self._model.side_levels, 1)
        return np.exp(-(self._z**2) / 2)[:, None] / side_prob * _SIDE_SCALES

    @cached_property
    def _jacobian(self) -> Array:
        """d natural parameters / d parameters, of shape (batch, parameters, 2 * cuts)."""
        model, cuts = self._model, self._model.cut_count
        step_slopes = np.where(model.is_gap, -_gaps(self._params[:, :cuts]), 1)
        jacobian = np.zeros((*self._params.shape, 2 * cuts))
        jacobian[:, :cuts, :cuts] = step_slopes[:, :, None] * model.step_sums
        jacobian[:, cuts:, cuts:] = model.cut_loading
        return jacobian

    @cached_property
    def gradient(self) -> Array:
        batch, cells, nodes = self._joint.shape
        # A derivative in a loading is the one in its threshold, times the node.
        slopes = np.concatenate([self._side_slopes, self._side_slopes * self._nodes], axis=1)
        moments = slopes.reshape(batch, -1, nodes) @ self._joint.swapaxes(1, 2)
        # The axes are now the batch, threshold or loading, the side, the cut and the cell.
        moments = moments.reshape(batch, 2, 2, -1, cells) * self._model.has_side
        natural_gradient = (moments[:, :, 0] + moments[:, :, 1]).reshape(batch, -1, cells)
        return self._jacobian @ natural_gradient / self._total[:, None]

    def hessian(self, weights: Array) -> Array:
        jacobian = self._jacobian
        hessian = jacobian @ self._natural_curvature(weights) @ jacobian.swapaxes(1, 2)
        # A threshold is exponential in a log gap, so its second derivative equals its first.
        gaps = np.flatnonzero(self._model.is_gap)
        hessian[:, gaps, gaps] += (self.gradient[:, gaps] @ weights[:, :, None])[:, :, 0]
        return hessian - weighted_gram(self.gradient, weights)

    def _natural_curvature(self, weights: Array) -> Array:
        """The weighted sum over cells of P'' / P in the natural parameters.

        Its shape is (batch, 2 * cuts, 2 * cuts). A cell's slope at a node depends only on its
        levels, so the cells are first tallied by level and by pair of levels.
        """
        model, cuts, slopes = self._model, self._model.cut_count, self._side_slopes
        batch, cells, nodes = self._joint.shape
        left, right = model.cut_pairs
        posterior_weights = self._joint * (weights / self._total)[:, :, None]

        side_tallies = model.has_side.reshape(-1, cells) @ posterior_weights
        side_terms = side_tallies.reshape(slopes.shape) * slopes
        # The normal density has the derivative -z times itself.
        same_cut = -(self._z * (side_terms[:, 0] + side_terms[:, 1]))

        pair_terms = (model.has_side_pair @ posterior_weights).reshape(batch, 2, 2, -1, nodes)
        pair_terms *= slopes.take(right, 2)[:, None]
        left_terms = (pair_terms[:, :, 0] + pair_terms[:, :, 1]) * slopes.take(left, 2)
        two_cuts = left_terms[:, 0] + left_terms[:, 1]

        # Two cuts have a 2 by 2 block of thresholds and loadings. Each loading brings a factor of
        # the node, so the block's entries take the node to the powers 0, 1, 1 and 2.
        powers = np.vander(self._nodes, 3, increasing=True).take([0, 1, 1, 2], 1)
        blocks, diagonal = np.zeros((batch, cuts, cuts, 4)), np.arange(cuts)
        blocks[:, left, right] = blocks[:, right, left] = two_cuts @ powers
        blocks[:, diagonal, diagonal] = same_cut @ powers
        by_kind = blocks.reshape(batch, cuts, cuts, 2, 2).transpose(0, 3, 1, 4, 2)
        return by_kind.reshape(batch, 2 * cuts, 2 * cuts)
