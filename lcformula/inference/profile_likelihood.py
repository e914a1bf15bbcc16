"""Profile likelihood intervals, for many probabilities at once.

Each end of an interval is one member of a batch. A stiff spring ties its probability to a target,
and the target moves until the likelihood has fallen far enough. Two scales are used throughout:

angle
    2 arcsin(sqrt(p)) for an upper end, and the same of 1 - p for a lower end. It runs from 0 to pi
    and grows outward. A boundary lies at a finite angle, and the likelihood is near a parabola.
root
    The square root of the likelihood-ratio statistic, which is nearly linear in the angle.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from lcformula._typing import Array
from lcformula.estimation.likelihood import Derivatives
from lcformula.estimation.objective import Objective
from lcformula.estimation.optimiser import NEAR_DAMPING
from lcformula.estimation.ordering import Ordering
from lcformula.estimation.progress import progress_bar
from lcformula.inference.boundary import cap_extreme_params

# For (batch, parameters), it gives (batch, quantities) log odds, and their gradients as
# (batch, parameters, quantities).
LogOddsFunction = Callable[[Array], tuple[Array, Array]]

# Log odds are clipped to this, below the 709 at which an exponential overflows.
LARGEST_LOG_ODDS = 600
# A target moves by at most this angle, so that the climb follows its ridge and jumps to no other.
_LONGEST_STEP = 0.5
# Seven such steps cross the whole range, and the rest leave room to bisect. An end that is still
# not found is reported at the furthest point known to lie inside the interval.
_MOST_STEPS = 30
# Each climb begins at the last one's optimum, so it is cut off after this many iterations.
_CLIMB_MAXITER = 60
# The spring is this many times as stiff as a binomial likelihood of all the observations. That
# holds an end near its target, and still leaves the Hessian well conditioned.
_STIFFNESS = 10
# An angle within this many binomial standard errors of pi stands for a ten-thousandth of a case.
_EDGE_STD_ERRS = 0.02
# An end that is pulled to the edge has stalled if it gains less than this share of that gap.
_STALLED_SHARE = 0.1
# Near the peak the root and the spring's tension both vanish. This floor keeps their ratio finite.
_LEAST_ROOT = 0.05
# Slopes and differences of roots are kept above this, so that they can be divided by.
_LEAST_DIVISOR = 1e-9
# An interpolated point keeps to this part of its bracket, so that the bracket always shrinks.
_BRACKET_RANGE = (0.1, 0.9)


class ProfileEnds(NamedTuple):
    """The ends to be found.

    Attributes
    ----------
    quantity : (ends,) array
        The index of each end's probability among the function's values.
    side : (ends,) array
        -1 for a lower end, and 1 for an upper end.
    starts : (ends, parameters) array
        The optimum from which each sets out.
    first_step : (ends,) array
        A guess at its distance from there, as an angle.
    critical_root : (ends,) array
        The root at which it lies.
    """

    quantity: Array
    side: Array
    starts: Array
    first_step: Array
    critical_root: Array


class _ProfilePoints(NamedTuple):
    """Where some ends came to rest.

    ``slope`` is the derivative of the root in the angle. A point ``is_valid`` unless the classes
    have changed places on the way to it.
    """

    params: Array
    angle: Array
    root: Array
    slope: Array
    is_valid: Array


class ProfileSearch:
    """The search for some ends, given the objective's value at its ``peak``.

    Each end is bracketed by an inner point within its interval, and an outer one beyond it. The
    private methods take ``members``, the indices of the ends that they are to work on.
    """

    def __init__(
        self,
        objective: Objective,
        function: LogOddsFunction,
        ends: ProfileEnds,
        peak: float,
        tolerance: float,
    ):
        self._objective, self._function, self._ends = objective, function, ends
        self._peak, self._tolerance, self._ordering = peak, tolerance, Ordering(objective)
        nobs, n_ends = objective.likelihood.table.nobs, len(ends.side)
        self._stiffness = _STIFFNESS * nobs
        # A climb is exact to about the root of its tolerance, in standard errors. Neither angles
        # nor roots can be found much more closely than that.
        self._angle_precision = math.sqrt(tolerance / nobs)
        self._root_precision = 2 * math.sqrt(tolerance)
        # Targets stay this gap short of pi, and an end within twice the gap has reached the edge.
        self._edge_gap = _EDGE_STD_ERRS / math.sqrt(nobs)
        self._edge = math.pi - 2 * self._edge_gap
        self._inner_params = ends.starts.copy()
        self._inner_angle = self._angles(self._inner_params, np.arange(n_ends))[0]
        self._inner_root = self._roots(self._inner_params)
        self._outer_angle, self._outer_root = np.full((2, n_ends), np.inf)

    def probabilities(self) -> Array:
        """The probability at each end."""
        angles = self._find_angles()
        is_at_edge = angles > self._edge
        upper = np.where(is_at_edge, 1, np.sin(angles / 2) ** 2)
        lower = np.where(is_at_edge, 0, np.cos(angles / 2) ** 2)
        return np.where(self._ends.side > 0, upper, lower)

    def _find_angles(self) -> Array:
        n_ends = len(self._ends.side)
        angles, active = np.full(n_ends, np.nan), np.arange(n_ends)
        next_targets = self._inner_angle + np.minimum(self._ends.first_step, _LONGEST_STEP)
        for _ in progress_bar("Profiles", range(_MOST_STEPS)):
            active = active[np.isnan(angles[active]) & self._has_room(active)]
            if not len(active):
                break
            critical_root = self._ends.critical_root[active]
            targets = np.minimum(next_targets[active], math.pi - self._edge_gap)
            points = self._climb(active, targets)
            is_inside = points.is_valid & (points.root < critical_root)
            # A quantity that stays short of the edge, and yet within the interval, has no end.
            least_advance = self._inner_angle[active] + _STALLED_SHARE * self._edge_gap
            has_stalled = is_inside & (targets > self._edge) & (points.angle < least_advance)
            angles[active[has_stalled]] = math.pi

            self._narrow_brackets(active, points, targets, is_inside)
            guesses = self._next_angles(active, points)
            is_found = points.is_valid & (
                np.abs(points.root - critical_root) < self._root_precision
            )
            angles[active[is_found]] = guesses[is_found]
            # The profile's slope will stretch the spring, so the target lies beyond the guess.
            stretch = points.is_valid * points.slope * critical_root / self._stiffness
            next_targets[active] = guesses + stretch
        return np.where(np.isnan(angles), self._inner_angle, angles)

    def _has_room(self, members: Array) -> Array:
        """Whether each bracket is still open, and its inner point short of the edge."""
        inner, outer = self._inner_angle[members], self._outer_angle[members]
        return (outer - inner > self._angle_precision) & (inner <= self._edge)

    def _angles(self, params: Array, members: Array) -> tuple[Array, Array]:
        """Each member's angle at its row of ``params``, and the (members, parameters) gradients."""
        values, gradients = self._function(params)
        rows = np.arange(len(params))
        side, quantity = self._ends.side[members], self._ends.quantity[members]
        log_odds = (side * values[rows, quantity]).clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS)
        slope = side * np.sqrt(expit(log_odds) * expit(-log_odds))
        return 2 * np.arctan(np.exp(log_odds / 2)), gradients[rows, :, quantity] * slope[:, None]

    def _roots(self, params: Array) -> Array:
        return np.sqrt(2 * np.maximum(self._peak - self._objective.values(params), 0))

    def _climb(self, members: Array, targets: Array) -> _ProfilePoints:
        """Maximise the objective from the inner points, with each angle tied to its target."""
        stiffness, inner_params = self._stiffness, self._inner_params[members]

        def spring(params: Array, starts: Array) -> Derivatives:
            angle, angle_gradient = self._angles(params, members[starts])
            stretch = targets[starts] - angle
            gradient = stiffness * stretch[:, None] * angle_gradient
            hessian = -stiffness * angle_gradient[:, :, None] * angle_gradient[:, None]
            return Derivatives(-stiffness * stretch**2 / 2, gradient, hessian, 0 * hessian)

        starts = cap_extreme_params(self._objective, inner_params)
        params = self._objective.maximise(
            starts, _CLIMB_MAXITER, self._tolerance, NEAR_DAMPING, extra_term=spring
        ).params
        angle, root = self._angles(params, members)[0], self._roots(params)
        # At rest, the spring's tension balances the slope of the profile, root * d(root)/d(angle).
        tension = np.maximum(stiffness * (targets - angle), _LEAST_DIVISOR)
        slope = tension / np.maximum(root, _LEAST_ROOT)
        is_valid = self._ordering.keeps_classes(params, inner_params)
        return _ProfilePoints(params, angle, root, slope, is_valid)

    def _narrow_brackets(
        self, members: Array, points: _ProfilePoints, targets: Array, is_inside: Array
    ) -> None:
        inside, outside = members[is_inside], members[~is_inside]
        self._inner_params[inside] = points.params[is_inside]
        self._inner_angle[inside] = points.angle[is_inside]
        self._inner_root[inside] = points.root[is_inside]
        # Where the classes changed places, all that is known is that the target was too far.
        nearest_angle = np.minimum(points.angle, self._outer_angle[members])
        self._outer_angle[outside] = np.where(points.is_valid, nearest_angle, targets)[~is_inside]
        self._outer_root[outside] = np.where(points.is_valid, points.root, np.inf)[~is_inside]

    def _next_angles(self, members: Array, points: _ProfilePoints) -> Array:
        """Newton's step if it stays in the bracket, or else a point within it.

        While there is no outer point, the bracket ends one longest step from the inner one.
        """
        critical_root = self._ends.critical_root[members]
        inner, outer = self._inner_angle[members], self._outer_angle[members]
        inner_root, outer_root = self._inner_root[members], self._outer_root[members]
        furthest = np.minimum(outer, inner + _LONGEST_STEP)
        by_newton = points.angle + (critical_root - points.root) / points.slope
        is_usable = points.is_valid & (by_newton >= inner) & (by_newton <= furthest)
        share = (critical_root - inner_root) / np.maximum(outer_root - inner_root, _LEAST_DIVISOR)
        # An outer point without a root gives a share of 0, and then the bracket is halved.
        share = np.where(share > 0, share.clip(*_BRACKET_RANGE), 0.5)
        by_interpolation = inner + (furthest - inner) * share
        return np.select([is_usable, np.isfinite(outer)], [by_newton, by_interpolation], furthest)
