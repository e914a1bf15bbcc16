"""Draw estimates back from a boundary, so that a new climb or a chain is free to leave it.

A probability of 0 or 1 has infinite log odds, where the gradient vanishes. There are three ways
back. :func:`clip_start` needs no model. :func:`cap_extreme_params` caps each factor's parameters by
the size of the table, and keeps the fixed values.
:func:`retreat_from_boundary` moves only the directions that a fit found to be flat, and so needs
that fit's covariance.
"""

import math

import numpy as np

from lcformula._typing import Array
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.objective import Objective
from lcformula.inference.covariance import Covariance

# A probit's first threshold is drawn back to this many standard deviations, which is a probability
# of 0.0007. Further out, the normal density leaves too little gradient.
_LARGEST_THRESHOLD = 3.2
# A factor whose parameters are all 0 is divided by this instead, and so is left as it is.
_LEAST_MAGNITUDE = 1e-9
# Along a flat direction this share of the estimate is removed, so that log odds of 20 become 8.
# Removing more would give a stronger gradient, but a start further from the optimum.
_RETREAT = 0.6
# A flat direction whose part in the boundary's parameters is below this, relative to the largest
# such part, is a ridge elsewhere. It is left alone.
_LEAST_BOUNDARY_PART = 1e-2
# Beyond a coefficient of this size on the logit scale, the likelihood is so flat that a refit which
# started there could not leave the boundary.
_LARGEST_START = 6


def clip_start(params: Array) -> Array:
    """The parameters as the start of a refit, each cut back to a size that can still move."""
    return np.clip(params, -_LARGEST_START, _LARGEST_START)


def cap_extreme_params(objective: Objective, params: Array) -> Array:
    """The (batch, parameters) points, with their factors' parameters capped, and made feasible."""
    params = params.copy()
    # These log odds leave about a third of a case in a level, were all observations in one class.
    largest_log_odds = math.log(objective.likelihood.table.nobs) + 1
    for factor in objective.structure.factors:
        indices = list(factor.params)
        if factor.is_probit:
            thresholds = [field_params[0] for field_params in factor.main_params]
            limit = _LARGEST_THRESHOLD * np.sqrt(1 + params[:, list(factor.field_loadings)] ** 2)
            params[:, thresholds] = params[:, thresholds].clip(-limit, limit)
        elif len(indices) == 1:
            params[:, indices] = params[:, indices].clip(-largest_log_odds, largest_log_odds)
        else:
            # Large parameters of one factor may offset each other, so they shrink in proportion,
            # and have twice the room.
            magnitude = np.abs(params[:, indices]).max(axis=1, keepdims=True)
            scale = 2 * largest_log_odds / np.maximum(magnitude, _LEAST_MAGNITUDE)
            params[:, indices] *= np.minimum(scale, 1)
    return objective.make_feasible(params)


def retreat_from_boundary(estimate: Estimate, covariance: Covariance) -> Array:
    """The estimate's parameters, shrunk along the flat directions that lead to a boundary."""
    if not covariance.on_boundary.any():
        return estimate.params
    directions = covariance.flat_directions * covariance.on_boundary[:, None]
    coordinates = np.linalg.lstsq(directions, estimate.params, rcond=_LEAST_BOUNDARY_PART)[0]
    return estimate.params - _RETREAT * directions @ coordinates
