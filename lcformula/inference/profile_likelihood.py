"""Profile likelihood intervals, for many probabilities at once.

Each end is one member of a batch. It is tied to a target by a stiff spring, and the target moves
until the likelihood has fallen far enough. All this is on the scale 2 arcsin(sqrt(p)), on which a
boundary lies at a finite distance and the likelihood is close to a parabola.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from tqdm.auto import tqdm

from lcformula._typing import Array
from lcformula.estimation.likelihood import Derivatives
from lcformula.estimation.objective import Objective
from lcformula.estimation.ordering import Ordering

# For (batch, parameters), the log odds (batch, quantities) and their gradients.
LogOddsOf = Callable[[Array], tuple[Array, Array]]

_LONGEST_STEP = 0.5
_MOST_STEPS = 30
# The spring is this many times as stiff as a binomial likelihood of all the observations.
_STIFFNESS = 10
# A probit's threshold is drawn back to so many standard deviations before each climb.
_FURTHEST_THRESHOLD = 3.2


class ProfileEnds(NamedTuple):
    """For each end: its quantity, its side as -1 or 1, where it starts, and a first step.

    ``reach`` is the square root of the likelihood-ratio statistic at which it stops.
    """

    quantity: Array
    side: Array
    starts: Array
    step: Array
    reach: Array


class _Climb(NamedTuple):
    """Where some ends came to rest.

    ``fall`` is the root of the likelihood-ratio statistic, and ``slope`` its derivative in the
    angle. A point ``is_valid`` unless the classes have changed places on the way to it.
    """

    params: Array
    angle: Array
    fall: Array
    slope: Array
    is_valid: Array


class ProfileSearch:
    """The search for some ends. An angle runs from 0 to pi, and grows toward the end's own side.

    Each end is bracketed by an inner point within its interval, and an outer one beyond it.
    """

    def __init__(
        self,
        objective: Objective,
        function: LogOddsOf,
        ends: ProfileEnds,
        peak: float,
        tolerance: float,
    ):
        self._objective, self._function, self._ends = objective, function, ends
        self._peak, self._tolerance, self._ordering = peak, tolerance, Ordering(objective)
        nobs, count = objective.likelihood.table.nobs, len(ends.side)
        self._stiffness, self._precision = _STIFFNESS * nobs, math.sqrt(tolerance / nobs)
        # An angle that is this near to pi stands for far less than one case.
        self._edge = 0.02 / math.sqrt(nobs)
        self._params = ends.starts.copy()
        self._inner, self._inner_fall = (
            self._angles(self._params, np.arange(count))[0],
            self._fall(self._params),
        )
        self._outer, self._outer_fall = np.full(count, np.inf), np.full(count, np.inf)

    def probabilities(self) -> Array:
        """The probability at each end."""
        reach, last = self._ends.reach, math.pi - 2 * self._edge
        found, active = np.full(len(reach), np.nan), np.arange(len(reach))
        targets = self._inner + np.minimum(self._ends.step, _LONGEST_STEP)
        for _ in tqdm(range(_MOST_STEPS), desc="ProfileSearch", delay=3, disable=None, leave=False):
            is_open = self._outer[active] - self._inner[active] > self._precision
            active = active[is_open & np.isnan(found[active]) & (self._inner[active] <= last)]
            if not len(active):
                break
            aims = np.minimum(targets[active], math.pi - self._edge)
            climb = self._climb(active, aims)
            is_inside = climb.is_valid & (climb.fall < reach[active])
            # A quantity that stays short of the edge, and yet within the interval, has no end.
            has_stalled = (
                is_inside & (aims > last) & (climb.angle < self._inner[active] + self._edge / 10)
            )
            found[active[has_stalled]] = math.pi
            self._narrow(active, climb, aims, is_inside)
            wanted = self._next_angles(active, climb)
            is_done = climb.is_valid & (
                np.abs(climb.fall - reach[active]) < 2 * math.sqrt(self._tolerance)
            )
            found[active[is_done]] = wanted[is_done]
            # The spring will be stretched by the slope there.
            targets[active] = (
                wanted + climb.is_valid * climb.slope * reach[active] / self._stiffness
            )
        angles = np.where(np.isnan(found), self._inner, found)
        toward_side = np.where(angles > last, 1, np.sin(angles / 2) ** 2)
        return np.where(
            self._ends.side > 0, toward_side, np.cos(angles / 2) ** 2 * (angles <= last)
        )

    def _angles(self, params: Array, members: Array) -> tuple[Array, Array]:
        """Each member's angle, and its gradient."""
        values, gradients = self._function(params)
        places, side, quantity = (
            np.arange(len(params)),
            self._ends.side[members],
            self._ends.quantity[members],
        )
        log_odds = (side * values[places, quantity]).clip(-600, 600)
        slope = side * np.sqrt(expit(log_odds) * expit(-log_odds))
        return 2 * np.arctan(np.exp(log_odds / 2)), gradients[places, :, quantity] * slope[:, None]

    def _fall(self, params: Array) -> Array:
        return np.sqrt(2 * np.maximum(self._peak - self._objective.heights(params), 0))

    def _climb(self, members: Array, aims: Array) -> _Climb:
        stiffness = self._stiffness

        def spring(params: Array, numbers: Array) -> Derivatives:
            angle, gradient = self._angles(params, members[numbers])
            pull = aims[numbers] - angle
            hessian = -stiffness * gradient[:, :, None] * gradient[:, None]
            slope = stiffness * pull[:, None] * gradient
            return Derivatives(-stiffness * pull**2 / 2, slope, hessian, 0 * hessian)

        starts = loosened(self._objective, self._params[members])
        params = self._objective.maximise(starts, 60, self._tolerance, 1e-3, extra=spring).params
        angle, fall = self._angles(params, members)[0], self._fall(params)
        # At rest, the spring's tension is the slope of the profile.
        slope = np.maximum(stiffness * (aims - angle), 1e-9) / np.maximum(fall, 0.05)
        return _Climb(
            params, angle, fall, slope, self._ordering.keeps_classes(params, self._params[members])
        )

    def _narrow(self, members: Array, climb: _Climb, aims: Array, is_inside: Array) -> None:
        inside, beyond = members[is_inside], members[~is_inside]
        self._params[inside] = climb.params[is_inside]
        self._inner[inside] = climb.angle[is_inside]
        self._inner_fall[inside] = climb.fall[is_inside]
        nearest = np.minimum(climb.angle, self._outer[members])
        self._outer[beyond] = np.where(climb.is_valid, nearest, aims)[~is_inside]
        self._outer_fall[beyond] = np.where(climb.is_valid, climb.fall, np.inf)[~is_inside]

    def _next_angles(self, members: Array, climb: _Climb) -> Array:
        """Newton's step if it stays in the bracket, and otherwise a point between or further on."""
        reach, low, outer = self._ends.reach[members], self._inner[members], self._outer[members]
        high, low_fall = np.minimum(outer, low + _LONGEST_STEP), self._inner_fall[members]
        newton = climb.angle + (reach - climb.fall) / climb.slope
        share = (reach - low_fall) / np.maximum(self._outer_fall[members] - low_fall, 1e-9)
        between = low + (high - low) * np.where(share > 0, share.clip(0.1, 0.9), 0.5)
        is_usable = climb.is_valid & (newton >= low) & (newton <= high)
        return np.select([is_usable, np.isfinite(outer)], [newton, between], high)


def loosened(objective: Objective, params: Array) -> Array:
    """A batch drawn back from infinity, where no gradient could lead it off a boundary."""
    structure, params = objective.structure, params.copy()
    furthest = math.log(objective.likelihood.table.nobs) + 1
    for factor in structure.factors:
        own = list(factor.params)
        if factor.is_probit:
            loadings, firsts = (
                list(factor.dependence_params),
                [main[0] for main in factor.main_params],
            )
            limit = _FURTHEST_THRESHOLD * np.sqrt(1 + params[:, loadings] ** 2)
            params[:, firsts] = params[:, firsts].clip(-limit, limit)
        elif len(own) == 1:
            params[:, own] = params[:, own].clip(-furthest, furthest)
        else:
            largest = np.abs(params[:, own]).max(axis=1, keepdims=True)
            params[:, own] *= np.minimum(2 * furthest / np.maximum(largest, 1e-9), 1)
    return objective.feasible(params)
