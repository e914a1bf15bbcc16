"""Damped Newton ascent from a batch of starts. It knows nothing of the model."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from lcformula._typing import Array
from lcformula.estimation.likelihood import Derivatives

Function = Callable[[Array, Array], Derivatives]

TOLERANCE = 1e-8
_LONGEST_STEP = 2.5
_LEAST_DAMPING = 1e-12
_NEARLY_NEWTON = 1e-4
# Over so short a step the function is as good as quadratic, so a last one is taken on trust.
_TRUSTED_STEP = 0.01
# The closer a step's gain comes to its promise, the less the next one is damped.
_GAIN_RATIOS = np.array([0.25, 0.75, 0.97, 1.03])
_DAMPING_CHANGES = np.array([2.0, 0.7, 0.15, 0.03, 0.15])


class Ascent(NamedTuple):
    """Where each start ended. A start that met another is not followed further: see ``leader``."""

    params: Array
    value: Array
    converged: Array
    iterations: Array
    leader: Array


def ascend(
    function: Function,
    starts: Array,
    *,
    basis: Array | None = None,
    maxiter: int = 500,
    tolerance: float = TOLERANCE,
    damping: float = 0.3,
    compete: bool = False,
) -> Ascent:
    """Maximise ``function(params, start numbers)`` from each row of ``starts``.

    Each step solves (damping * metric - Hessian) step = gradient. With the complete-data
    information as the metric, heavy damping moves as EM does and no damping is Newton's method.

    Parameters
    ----------
    basis : (parameters, directions) array, optional
        The directions in which to move, scaled so that 1 is a moderate step.
    tolerance : float
        A start has converged when a nearly undamped step promises less gain than this.
    compete : bool
        The starts climb the same function: merge those that meet, and abandon stragglers.
    """

    def evaluate(params: Array, numbers: Array) -> Derivatives:
        found = function(params, numbers)
        if basis is None:
            return found
        hessian, metric = basis.T @ found.hessian @ basis, basis.T @ found.metric @ basis
        return Derivatives(found.value, found.gradient @ basis, hessian, metric)

    count = len(starts)
    active = numbers = np.arange(count)
    params, leader = starts.copy(), numbers.copy()
    converged, iterations = np.zeros(count, dtype=bool), np.zeros(count, dtype=int)
    dampings = np.full(count, damping)
    state = evaluate(params, active)
    inverse = None if basis is None else np.linalg.pinv(basis).T
    if not state.gradient.size:
        return Ascent(params, state.value, ~converged, iterations, leader)
    for iteration in range(1, maxiter + 1):
        here = state if len(active) == count else _members(state, active)
        position = params.take(active, 0)
        steps, used = _steps(here, dampings[active])
        lengths = np.abs(steps)
        if basis is None:
            # Large coefficients are on their way to a boundary, and may take larger steps.
            lengths /= np.maximum(np.abs(position) / 8, 1)
        excess = np.maximum.reduce(lengths, 1) / _LONGEST_STEP
        steps /= np.maximum(excess, 1)[:, None]
        promised = np.vecdot(here.gradient + np.vecdot(here.hessian, steps[:, None]) / 2, steps)
        moved = position + (steps if basis is None else steps @ basis.T)
        rounding = 4e-15 * np.abs(here.value)
        iterations[active] = iteration
        converged[active] = done = (promised < tolerance + rounding) & (used < _NEARLY_NEWTON)

        settled = done & (excess < _TRUSTED_STEP / _LONGEST_STEP)
        if np.count_nonzero(settled):
            params[active[settled]] = moved[settled]
            state.value[active[settled]] += promised[settled]
            if not len(rest := (~settled).nonzero()[0]):
                break
            active, moved, used, excess, promised, rounding, done = (
                part[rest] for part in (active, moved, used, excess, promised, rounding, done)
            )

        trial = evaluate(moved, active)
        gain = trial.value - state.value[active] + rounding
        accepted = (gain >= 0) & np.isfinite(np.add.reduce(trial.hessian, (1, 2)))
        change = _DAMPING_CHANGES[_GAIN_RATIOS.searchsorted(gain / np.maximum(promised, 1e-300))]
        # A step that had to be shortened needs more damping, or one loose direction holds up all.
        change[excess > 2] = 2
        if len(winners := active[accepted]) < len(active):
            change = np.where(accepted, change, 5 * np.maximum(excess, 1))
            moved, trial = moved[accepted], _members(trial, accepted.nonzero()[0])
        dampings[active] = np.maximum(used * change, _LEAST_DAMPING)
        if len(winners) == count:
            params, state = moved, trial
        else:
            for kept, new in zip((params, *state), (moved, *trial), strict=True):
                kept[winners] = new

        going = ~done & (used < 1e11)
        if compete and iteration > 1 and np.count_nonzero(leader == numbers) > 1:
            going &= ~_merge(params if inverse is None else params @ inverse, state, active, leader)
            crawling = going & (used > _NEARLY_NEWTON)
            if np.count_nonzero(crawling):
                going &= ~_stragglers(state.value, active, crawling, converged, iterations)
        if not len(active := active[going]):
            break
    while np.count_nonzero(leader != leader[leader]):
        leader = leader[leader]
    return Ascent(params, state.value, converged, iterations, leader)


def _members(at: Derivatives, places: Array) -> Derivatives:
    return Derivatives(*[part.take(places, 0) for part in at])


def _steps(at: Derivatives, dampings: Array) -> tuple[Array, Array]:
    """Damped Newton steps, the damping raised where needed to make each one go uphill."""
    # Where the model expects far more pairs than there are, the metric understates the curvature.
    metric = at.metric.copy()
    diagonal = metric.reshape(len(metric), -1)[:, :: metric.shape[1] + 1]
    np.maximum(diagonal, np.abs(at.hessian.diagonal(0, 1, 2)), out=diagonal)
    diagonal += 1
    matrices = dampings[:, None, None] * metric - at.hessian
    steps, used = np.zeros(at.gradient.shape), dampings.copy()
    for i in range(len(steps)):
        gradient = at.gradient[i]
        _, step, failed = dposv(matrices[i], gradient)
        while failed and used[i] < 1e12:
            used[i] *= 4
            # Weighted labels can make the metric itself indefinite.
            diagonal[i] *= 1 + (used[i] > 100)
            _, step, failed = dposv(used[i] * metric[i] - at.hessian[i], gradient)
        if not failed and math.isfinite(step[0]):
            steps[i] = step
    return steps, used


def _merge(position: Array, state: Derivatives, active: Array, leader: Array) -> Array:
    """Hand each active start to a better one that it has met. Return which were handed on.

    Two starts have met when every coordinate is close, or is too poorly determined to matter.
    """
    free = (leader == np.arange(len(leader))).nonzero()[0]
    scale = state.metric.diagonal(0, 1, 2)
    apart = np.square(position.take(active, 0)[:, None] - position.take(free, 0))
    differs = (apart > 0.04) & (apart * (scale.take(active, 0)[:, None] + scale.take(free, 0)) > 2)
    meets = ~np.logical_or.reduce(differs, 2) & (state.value[free] > state.value[active][:, None])
    merged = np.logical_or.reduce(meets, 1)
    leader[active[merged]] = free[meets.argmax(axis=1)[merged]]
    return merged


def _stragglers(
    values: Array, active: Array, crawling: Array, converged: Array, iterations: Array
) -> Array:
    """The lowest of the starts that are still far from any optimum.

    Half as many may stay every four iterations, down to an eighth of all. Those that lie below
    a converged start go too, once they have had twice its iterations.
    """
    iteration = iterations.max()
    allowed = int(len(values) * max(0.5 ** ((iteration - 5) / 4), 1 / 8)) + 1
    heights = np.where(crawling, values[active], -np.inf)
    bar = np.sort(heights)[-allowed] if allowed < len(heights) else -np.inf
    bar = values[converged & (2 * iterations + 2 <= iteration)].max(initial=bar)
    return crawling & (heights < bar)
