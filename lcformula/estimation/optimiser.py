"""Damped Newton ascent from a batch of starts. It knows nothing of the model.

The arrays are small, so NumPy's overhead for each call is much of the cost. That is why this
module prefers ``take``, ``count_nonzero`` and the ufuncs' ``reduce`` to their usual spellings.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from lcformula._typing import Array
from lcformula.components.cells import TINY
from lcformula.estimation.likelihood import Derivatives

# It takes (batch, parameters) points, and the index of the start that each point came from.
BatchFunction = Callable[[Array, Array], Derivatives]

# A gain in log-likelihood of this size means a distance of about 1e-4 standard errors.
TOLERANCE = 1e-8
# Newton's method needs few steps near an optimum. This leaves room for a long crawl along a ridge.
MAXITER = 500
# The first damping of a start that may be far from any optimum, and of one that is near its own.
# Too much costs a few steps, and too little can throw a start into another basin.
FAR_DAMPING, NEAR_DAMPING = 0.3, 1e-3

# No coordinate moves further than this in one step. On the logit scale, a quadratic is no guide
# beyond it.
_LONGEST_STEP = 2.5
# Coefficients above this are on their way to a boundary, and may take longer steps in proportion.
_LARGE_COEFFICIENT = 8
# Over so short a step the function is as good as quadratic, so a last one is taken on trust.
_TRUSTED_STEP = 0.01
# A value is uncertain by about this part of itself, or some twenty rounding errors.
_RELATIVE_ROUNDING = 4e-15

# The damping stays above 0, so that multiplying can raise it again.
_LEAST_DAMPING = 1e-12
# Below this damping a step is nearly Newton's, so a small promised gain means that the optimum is
# near, and not merely that the step was held back.
_NEARLY_NEWTON = 1e-4
# A start that needs this much damping can no longer move, and is given up.
_HOPELESS_DAMPING = 1e11
# The ratio of a step's gain to its promise falls into one of the five bins between these edges,
# and the damping is multiplied by that bin's factor. The nearer the ratio is to 1, the less the
# next step is damped.
_GAIN_RATIOS = np.array([0.25, 0.75, 0.97, 1.03])
_DAMPING_FACTORS = np.array([2.0, 0.7, 0.15, 0.03, 0.15])
# A step that was this many times too long raises the damping by this factor, whatever it gained.
# Otherwise one loose direction would go on shortening the steps in all the others.
_FAR_TOO_LONG, _TOO_LONG_FACTOR = 2, 2
# A step that went downhill was wasted, and raises the damping more than any that gained.
_REJECTED_FACTOR = 5
# While the damped Hessian is not definite, the damping grows by this factor up to this limit,
# which lies past the hopeless. A larger factor would save factorisations, and overshoot further.
_INDEFINITE_FACTOR, _MOST_DAMPING = 4, 1e12
# If this much damping is not enough, the metric itself must be indefinite.
_SUSPECT_DAMPING = 100

# Two starts differ in a coordinate if its squared gap passes the first (a gap of 0.2), and also
# passes the second when multiplied by the sum of their information (a gap of one standard error).
# Wider gaps would save steps, at the risk of merging starts that are bound for different optima.
_SQUARED_GAP, _WEIGHTED_SQUARED_GAP = 0.04, 2
# All crawling starts may stay for some iterations. Then their number halves at a fixed interval,
# down to a least share of all starts. This trades time against a slow start's chance to win.
_GRACE_ITERATIONS, _HALF_LIFE, _LEAST_SHARE = 5, 4, 1 / 8


class Ascent(NamedTuple):
    """Where each start ended.

    Attributes
    ----------
    params : (starts, parameters) array
    value, converged, iterations : (starts,) arrays
    leader : (starts,) array
        A start that met a better one stopped there, and this is the index of the start that went
        on for it. Any other start is its own leader.
    """

    params: Array
    value: Array
    converged: Array
    iterations: Array
    leader: Array


class _Steps(NamedTuple):
    """A proposed step for each of some starts.

    Attributes
    ----------
    starts
        The indices of the starts.
    params
        Where each step leads.
    damping
        The damping that it needed.
    overshoot
        How many times the longest allowed step it was, before it was shortened.
    promised_gain
        What it would gain if the function were quadratic.
    rounding
        How much of any gain or loss may be rounding error.
    is_last
        Whether it promises so little that its start has converged.
    """

    starts: Array
    params: Array
    damping: Array
    overshoot: Array
    promised_gain: Array
    rounding: Array
    is_last: Array


def ascend(
    function: BatchFunction,
    starts: Array,
    *,
    basis: Array | None = None,
    maxiter: int = MAXITER,
    tolerance: float = TOLERANCE,
    damping: float = FAR_DAMPING,
    compete: bool = False,
) -> Ascent:
    """Maximise a function from each of several starts.

    Each step solves (damping * metric - Hessian) step = gradient. With the complete-data
    information as the metric, heavy damping moves as EM does and no damping is Newton's method.

    Parameters
    ----------
    function : callable
        It takes a batch of points and the indices of their starts, and returns ``Derivatives``.
    starts : (starts, parameters) array
    basis : (parameters, directions) array, optional
        The directions in which to move, scaled so that 1 is a moderate step.
    maxiter : int
        The most steps that a start may try.
    tolerance : float
        A start has converged when a nearly undamped step promises less gain than this.
    damping : float
        The damping of the first step.
    compete : bool
        Whether the starts climb the same function and only the best matter. Those that meet are
        then merged, and stragglers are abandoned.
    """
    climb = _BatchClimb(function, starts, basis, damping)
    if not climb.current.gradient.size:
        # There is no direction in which to move.
        return climb.result()._replace(converged=np.ones(len(starts), dtype=bool))
    active = np.arange(len(starts))
    for iteration in range(1, maxiter + 1):
        steps = climb.propose(active, tolerance)
        climb.iterations[active], climb.converged[active] = iteration, steps.is_last
        steps = climb.take_trusted(steps)
        if not len(steps.starts):
            break
        climb.try_steps(steps)
        goes_on = ~steps.is_last & (steps.damping < _HOPELESS_DAMPING)
        if compete and iteration > 1 and climb.has_competitors():
            goes_on &= ~climb.merge(steps.starts)
            is_crawling = goes_on & (steps.damping > _NEARLY_NEWTON)
            if np.count_nonzero(is_crawling):
                goes_on &= ~climb.stragglers(steps.starts, is_crawling)
        active = steps.starts[goes_on]
        if not len(active):
            break
    return climb.result()


class _BatchClimb:
    """The state of all starts. ``current`` has their derivatives, in the basis if there is one."""

    def __init__(self, function: BatchFunction, starts: Array, basis: Array | None, damping: float):
        self._function, self._basis = function, basis
        self._to_basis = None if basis is None else np.linalg.pinv(basis).T
        self._indices = np.arange(len(starts))
        self._dampings = np.full(len(starts), damping)
        self.params, self.leader = starts.copy(), self._indices.copy()
        self.converged = np.zeros(len(starts), dtype=bool)
        self.iterations = np.zeros(len(starts), dtype=int)
        self.current = self._evaluate(self.params, self._indices)

    def _evaluate(self, params: Array, starts: Array) -> Derivatives:
        derivatives, basis = self._function(params, starts), self._basis
        if basis is None:
            return derivatives
        value, gradient, hessian, metric = derivatives
        return Derivatives(
            value, gradient @ basis, basis.T @ hessian @ basis, basis.T @ metric @ basis
        )

    def propose(self, active: Array, tolerance: float) -> _Steps:
        """A damped Newton step for each active start, shortened where it is too long."""
        current = self.current if len(active) == len(self.params) else self.current.take(active)
        params = self.params.take(active, 0)
        steps, damping = _newton_steps(current, self._dampings[active])
        lengths = np.abs(steps)
        if self._basis is None:
            lengths /= np.maximum(np.abs(params) / _LARGE_COEFFICIENT, 1)
        overshoot = np.maximum.reduce(lengths, 1) / _LONGEST_STEP
        steps /= np.maximum(overshoot, 1)[:, None]
        midway_gradient = current.gradient + np.vecdot(current.hessian, steps[:, None]) / 2
        promised_gain = np.vecdot(midway_gradient, steps)
        params += steps if self._basis is None else steps @ self._basis.T
        rounding = _RELATIVE_ROUNDING * np.abs(current.value)
        is_last = (promised_gain < tolerance + rounding) & (damping < _NEARLY_NEWTON)
        return _Steps(active, params, damping, overshoot, promised_gain, rounding, is_last)

    def take_trusted(self, steps: _Steps) -> _Steps:
        """Take the short last steps without evaluating them, and return the other steps."""
        is_trusted = steps.is_last & (steps.overshoot < _TRUSTED_STEP / _LONGEST_STEP)
        if not np.count_nonzero(is_trusted):
            return steps
        starts = steps.starts[is_trusted]
        self.params[starts] = steps.params[is_trusted]
        self.current.value[starts] += steps.promised_gain[is_trusted]
        others = (~is_trusted).nonzero()[0]
        return _Steps(*[part[others] for part in steps])

    def try_steps(self, steps: _Steps) -> None:
        """Evaluate the steps, take those that go uphill, and set the damping of the next."""
        params, trial = steps.params, self._evaluate(steps.params, steps.starts)
        gain = trial.value - self.current.value[steps.starts] + steps.rounding
        is_accepted = (gain >= 0) & np.isfinite(np.add.reduce(trial.hessian, (1, 2)))
        gain_ratio = gain / np.maximum(steps.promised_gain, TINY)
        factor = _DAMPING_FACTORS[_GAIN_RATIOS.searchsorted(gain_ratio)]
        factor[steps.overshoot > _FAR_TOO_LONG] = _TOO_LONG_FACTOR
        movers = steps.starts[is_accepted]
        if len(movers) < len(steps.starts):
            rejected_factor = _REJECTED_FACTOR * np.maximum(steps.overshoot, 1)
            factor = np.where(is_accepted, factor, rejected_factor)
            params, trial = params[is_accepted], trial.take(is_accepted.nonzero()[0])
        self._dampings[steps.starts] = np.maximum(steps.damping * factor, _LEAST_DAMPING)
        if len(movers) == len(self.params):
            self.params, self.current = params, trial
            return
        self.params[movers] = params
        for current_part, trial_part in zip(self.current, trial, strict=True):
            current_part[movers] = trial_part

    def has_competitors(self) -> bool:
        """Whether at least two starts have not been merged into others."""
        return bool(np.count_nonzero(self.leader == self._indices) > 1)

    def merge(self, active: Array) -> Array:
        """Hand each active start to a better one that it has met. Return which were handed on.

        Two starts have met when every coordinate is close, or is too poorly determined to matter.
        """
        leaders = (self.leader == self._indices).nonzero()[0]
        position = self.params if self._to_basis is None else self.params @ self._to_basis
        information, values = self.current.metric.diagonal(0, 1, 2), self.current.value
        # These three are (active, leaders, coordinates).
        squared_gap = np.square(position.take(active, 0)[:, None] - position.take(leaders, 0))
        weight = information.take(active, 0)[:, None] + information.take(leaders, 0)
        differs = (squared_gap > _SQUARED_GAP) & (squared_gap * weight > _WEIGHTED_SQUARED_GAP)
        meets = ~np.logical_or.reduce(differs, 2) & (values[leaders] > values[active][:, None])
        is_merged = np.logical_or.reduce(meets, 1)
        self.leader[active[is_merged]] = leaders[meets.argmax(axis=1)[is_merged]]
        return is_merged

    def stragglers(self, active: Array, is_crawling: Array) -> Array:
        """Which active starts to abandon: the lowest of those that are far from any optimum.

        Ever fewer may stay. Those that lie below a converged start go too, once they have had
        twice its iterations and two more.
        """
        values, iteration = self.current.value, self.iterations.max()
        share = max(0.5 ** ((iteration - _GRACE_ITERATIONS) / _HALF_LIFE), _LEAST_SHARE)
        survivors = int(len(values) * share) + 1
        crawling_values = np.where(is_crawling, values[active], -np.inf)
        cutoff = np.sort(crawling_values)[-survivors] if survivors < len(active) else -np.inf
        converged_early = self.converged & (2 * self.iterations + 2 <= iteration)
        cutoff = values[converged_early].max(initial=cutoff)
        return is_crawling & (crawling_values < cutoff)

    def result(self) -> Ascent:
        # A leader may itself have been merged later, so each chain is followed to its end.
        leader = self.leader
        while np.count_nonzero(leader != leader[leader]):
            leader = leader[leader]
        return Ascent(self.params, self.current.value, self.converged, self.iterations, leader)


def _newton_steps(derivatives: Derivatives, dampings: Array) -> tuple[Array, Array]:
    """Damped Newton steps, and their dampings, raised where needed to make each point uphill."""
    _, gradients, hessians, metrics = derivatives
    metrics = metrics.copy()
    # Where the model expects far more pairs than there are, the metric understates the curvature.
    # Where it expects none, the added 1 keeps the metric from vanishing.
    diagonals = metrics.reshape(len(metrics), -1)[:, :: metrics.shape[1] + 1]
    np.maximum(diagonals, np.abs(hessians.diagonal(0, 1, 2)), out=diagonals)
    diagonals += 1
    matrices = dampings[:, None, None] * metrics - hessians
    steps, dampings = np.zeros(gradients.shape), dampings.copy()
    for i, gradient in enumerate(gradients):
        _, step, is_indefinite = dposv(matrices[i], gradient)
        while is_indefinite and dampings[i] < _MOST_DAMPING:
            dampings[i] *= _INDEFINITE_FACTOR
            if dampings[i] > _SUSPECT_DAMPING:
                # Weighted labels can make the metric indefinite. A heavier diagonal mends that.
                diagonals[i] *= 2
            _, step, is_indefinite = dposv(dampings[i] * metrics[i] - hessians[i], gradient)
        if not is_indefinite and math.isfinite(step[0]):
            steps[i] = step
    return steps, dampings
