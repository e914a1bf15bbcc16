"""The ROC curve of scores on labelled pairs, and the area under it."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from lcformula._typing import Array
from lcformula.inference.covariance import critical_value

# Scores are rounded to so many decimals, so that patterns with equal evidence tie.
_SCORE_DECIMALS = 8
# An area this close to 0 or 1 has no interval on the logit scale.
_PERFECT_RANKING = 1e-12


class RocCurve(NamedTuple):
    """The rates at every threshold, and the area under the curve with the ends of its interval."""

    points: pd.DataFrame
    area: float
    lower: float
    upper: float


def area_under_roc(scores: Array, counts: Array) -> float:
    """The AUC, from (scores, 2) counts of non-matches and matches. Ties count half."""
    _, masses = _sum_by_score(scores, counts.T)
    return _placements_and_area(masses)[1]


def roc_curve(scores: Array, counts: Array, weights: Array, alpha: float) -> RocCurve:
    """The curve, from (scores, 2) counts of non-matches and matches and their sampling weights."""
    is_reviewed = counts.any(axis=1)
    weight_sums = np.vstack([counts.T * weights, counts.T * weights**2])[:, is_reviewed]
    thresholds, sums = _sum_by_score(scores[is_reviewed], weight_sums)
    masses, squared_weights = np.split(sums, 2)
    false_positive_rate, true_positive_rate = masses.cumsum(axis=1) / _class_totals(masses)
    points = {
        "threshold": np.append(np.inf, thresholds),
        "false_positive_rate": np.append(0, false_positive_rate),
        "true_positive_rate": np.append(0, true_positive_rate),
        "precision": np.append(np.nan, masses[1].cumsum() / masses.sum(axis=0).cumsum()),
    }
    placements, area = _placements_and_area(masses)
    lower = upper = area
    if _PERFECT_RANKING < area < 1 - _PERFECT_RANKING:
        variance = _area_variance(area, placements, masses, squared_weights)
        logit_error = np.sqrt(variance) / (area * (1 - area))
        margin = critical_value(alpha) * logit_error
        lower, upper = expit([logit(area) - margin, logit(area) + margin]).tolist()
    return RocCurve(pd.DataFrame(points), area, lower, upper)


def _sum_by_score(scores: Array, values: Array) -> tuple[Array, Array]:
    """The distinct scores from the top down, and each row of ``values`` summed within them."""
    negated_scores, rank = np.unique(-scores.round(_SCORE_DECIMALS), return_inverse=True)
    return -negated_scores, np.array([np.bincount(rank, row) for row in values])


def _class_totals(masses: Array) -> Array:
    """The (2, 1) sums of (2, scores) masses. An empty class gets NaN, since it has no rates."""
    return np.where(masses.any(axis=1), masses.sum(axis=1), np.nan)[:, None]


def _placements_and_area(masses: Array) -> tuple[Array, float]:
    """DeLong's (2, scores) placements, and the AUC, which is their mean in either class.

    A pair's placement is the share of the other class against which its score ranks it rightly.
    """
    shares = masses / _class_totals(masses)
    nonmatches_above, matches_above = shares.cumsum(axis=1) - shares / 2
    return np.array([matches_above, 1 - nonmatches_above]), float(shares[0] @ matches_above)


def _area_variance(area: float, placements: Array, masses: Array, squared_weights: Array) -> float:
    """The larger of DeLong's variance and Hanley and McNeil's.

    DeLong's alone is too small when rare errors have not turned up in the sample.
    """
    totals = _class_totals(masses)
    delong = (squared_weights * (placements - area) ** 2 / totals**2).sum()
    placement_variances = np.array([2 * area**2 / (1 + area), area / (2 - area)]) - area**2
    inverse_sizes = squared_weights.sum(axis=1) / totals[:, 0] ** 2
    return max(delong, placement_variances[::-1] @ inverse_sizes)
