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


class Ends(NamedTuple):
    """For each end: its quantity, its side as -1 or 1, where it starts, and a first step.

    ``reach`` is the square root of the likelihood-ratio statistic at which it stops.
    """

    quantity: Array
    side: Array
    starts: Array
    step: Array
    reach: Array


def _angle(log_odds: Array) -> Array:
    return 2 * np.arctan(np.exp(np.clip(log_odds, -600, 600) / 2))


def profile_ends(
    objective: Objective, function: LogOddsOf, ends: Ends, peak: float, tolerance: float
) -> Array:
    """The probability at each end. ``peak`` is the objective's maximum."""
    count, nobs = len(ends.side), objective.likelihood.table.nobs
    ordering, edge, stiffness = Ordering(objective), 0.02 / math.sqrt(nobs), _STIFFNESS * nobs

    precision = math.sqrt(tolerance / nobs)

    def measured(params: Array, members: Array) -> tuple[Array, Array]:
        """How far each member has gone toward its own side, from 0 to pi, and the gradient."""
        values, gradients = function(params)
        places, side = np.arange(len(params)), ends.side[members]
        log_odds = side * values[places, ends.quantity[members]]
        slope = side * np.sqrt(expit(log_odds) * expit(-log_odds))
        return _angle(log_odds), gradients[places, :, ends.quantity[members]] * slope[:, None]

    def fall(params: Array) -> Array:
        return np.sqrt(2 * np.maximum(peak - objective.heights(params), 0))

    # The inner point lies within the interval, and the outer one beyond it.
    params, active = ends.starts.copy(), np.arange(count)
    inner, inner_fall = measured(params, active)[0], fall(params)
    outer, outer_fall = np.full(count, np.inf), np.full(count, np.inf)
    found, targets = inner.copy(), inner + np.minimum(ends.step, _LONGEST_STEP)
    for _ in tqdm(range(_MOST_STEPS), desc="Profiles", delay=3, disable=None, leave=False):
        found[active] = np.where(inner[active] > math.pi - 2 * edge, math.pi, inner[active])
        active = active[(found[active] < math.pi) & (outer[active] - inner[active] > precision)]
        if not len(active):
            break
        aims, members = np.minimum(targets[active], math.pi - edge), active

        def spring(
            at: Array, numbers: Array, aims: Array = aims, members: Array = members
        ) -> Derivatives:
            angle, gradient = measured(at, members[numbers])
            pull, hessian = (
                aims[numbers] - angle,
                -stiffness * gradient[:, :, None] * gradient[:, None],
            )
            return Derivatives(
                -stiffness * pull**2 / 2, stiffness * pull[:, None] * gradient, hessian, 0 * hessian
            )

        starts = loosened(objective, params[active])
        climbed = objective.maximise(starts, 60, tolerance, 1e-3, extra=spring).params
        angle, fallen, reach = measured(climbed, active)[0], fall(climbed), ends.reach[active]
        # Beyond the point where the classes change places, the quantity is another one.
        is_valid = ordering.keeps_classes(climbed, params[active])
        is_inside = is_valid & (fallen < reach)
        # The spring's tension is the slope of the profile.
        slope = np.maximum(stiffness * (aims - angle), 1e-9) / np.maximum(fallen, 0.05)
        newton = angle + (reach - fallen) / slope
        inside, beyond = active[is_inside], active[~is_inside]
        is_stuck = is_inside & (angle < inner[active] + edge / 10) & (aims > math.pi - 2 * edge)
        params[inside], inner[inside], inner_fall[inside] = (
            climbed[is_inside],
            angle[is_inside],
            fallen[is_inside],
        )
        outer[beyond] = np.where(is_valid, np.minimum(angle, outer[active]), aims)[~is_inside]
        outer_fall[beyond] = np.where(is_valid, fallen, np.inf)[~is_inside]

        is_done = is_valid & (np.abs(fallen - reach) < 2 * math.sqrt(tolerance))
        low, high = inner[active], np.minimum(outer[active], inner[active] + _LONGEST_STEP)
        found[active[is_done]] = np.clip(newton, np.minimum(low, angle) - edge, high + edge)[
            is_done
        ]
        found[active[is_stuck]] = math.pi
        share = (reach - inner_fall[active]) / np.maximum(
            outer_fall[active] - inner_fall[active], 1e-9
        )
        between = low + (high - low) * np.where(share > 0, share.clip(0.1, 0.9), 0.5)
        is_usable = is_valid & (newton > low) & (newton < high)
        wanted = np.where(is_usable, newton, np.where(np.isfinite(outer[active]), between, high))
        # The spring will be stretched by the slope there.
        targets[active] = wanted + slope * reach / stiffness * is_valid
        active = active[~is_done & ~is_stuck]
    chances = np.sin(np.minimum(found, math.pi) / 2) ** 2
    return np.where(ends.side > 0, chances, np.cos(found / 2) ** 2 * (found < math.pi))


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
