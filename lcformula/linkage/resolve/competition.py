"""Records of different files compete for partners.

The prior gives a record with k partners the weight ``repeat_weight ** (k - 1)``, where the weight
belongs to the partners' file. At 0 that file has no duplicates, and at 1 pairs are independent.
Belief propagation gives each pair's probability, and is exact where the pairs form no loop.

A record's *availability* to a pair is the factor by which its other possible partners lower that
pair's odds.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq

from lcformula._typing import Array

# This is the repeat weight of a file without duplicates. The formulas divide by it, so it is not 0.
UNIQUE = 1e-40
# Exponents are capped here, so that their exponential can be divided by UNIQUE without overflow.
_LARGEST_EXPONENT = 300
# Belief propagation need not settle on a loop, so it gets a fixed number of rounds. Each costs a
# pass over the contested pairs, and carries the news of a rival two pairs further.
_ROUNDS = 12
# A sum of odds up to this size still has ten sound decimals once one of its terms is taken away.
_HUGE_ODDS = 1e5
# A term with this share of a sum is not subtracted from it. Above a half, only one can qualify.
_DOMINANT_SHARE = 0.75
# The share of records with a partner is capped here, or the repeat weight could fall to nothing.
_MOST_LINKED_SHARE = 0.999
# The searches for a Poisson rate start from brackets that are far wider than any file needs.
_LEAST_RATE = 1e-12
_LOG_RATE_BRACKET = (-60, 60)


class Overlap(NamedTuple):
    """The prior of a linkage: how many matches and duplicates are expected before any comparison.

    Attributes
    ----------
    log_odds : float
        The log odds of a match between two records that have no other partner.
    repeat_weights : tuple of float
        For each file, the weight of a second partner in it, from ``UNIQUE`` to 1.
    stratum_offsets : (strata,) array, optional
        How much higher the log odds are for each pair of files. A starting value has none.
    """

    log_odds: float
    repeat_weights: tuple[float, ...]
    stratum_offsets: Array | None = None

    @property
    def unique(self) -> Array:
        """Which files have no duplicates."""
        return np.array(self.repeat_weights) == UNIQUE

    def step_toward(self, target: "Overlap", step: float) -> "Overlap":
        """The prior that lies this share of the way to ``target``, and never beyond it."""
        if step >= 1 or self.stratum_offsets is None:
            return target

        def interpolate(start: Any, end: Any) -> Any:
            return start + step * np.subtract(end, start)

        return Overlap(
            float(interpolate(self.log_odds, target.log_odds)),
            tuple(interpolate(self.repeat_weights, target.repeat_weights).tolist()),
            interpolate(self.stratum_offsets, target.stratum_offsets),
        )

    def after_competition(
        self, left: Array, right: Array, sources: Array, log_odds: Array, tolerance: float = 0
    ) -> Array:
        """Each pair's log odds, given its records' other pairs between the same two files.

        Pairs within a file keep their log odds. ``sources`` has the file of each record, and the
        other arguments are those of :func:`compete`.
        """
        file_count, posterior = len(self.repeat_weights), log_odds.copy()
        if file_count == 1:
            return posterior
        crossing = np.flatnonzero(sources[left] != sources[right])
        left, right = left[crossing], right[crossing]
        repeat_weights: Any = self.repeat_weights
        if file_count > 2:
            repeat_weights = np.take(repeat_weights, [sources[left], sources[right]])
            # A record seeks partners in each other file separately, as if it were several records.
            left, right = left * file_count + sources[right], right * file_count + sources[left]
        posterior[crossing] = compete(left, right, log_odds[crossing], repeat_weights, tolerance)
        return posterior


def compete(
    left: Array, right: Array, log_odds: Array, repeat_weights: Any, tolerance: float = 0
) -> Array:
    """Each pair's log odds, given the other pairs of its two records.

    Parameters
    ----------
    left, right, log_odds : (pairs,) arrays
        The numbers of each pair's records, and its log odds if it had no rivals.
    repeat_weights : pair of floats, or (2, pairs) array
        The weights of the left file and of the right.
    tolerance : float
        The rounds end early once one moves less than this share of all probability.
    """
    posterior = np.array(log_odds, dtype=float)
    contested = np.flatnonzero(np.bincount(left)[left] + np.bincount(right)[right] > 2)
    if not len(contested):
        return posterior
    left, right, odds = left[contested], right[contested], np.exp(posterior[contested])
    left_weight, right_weight = (
        weight[contested] if np.ndim(weight) else weight for weight in repeat_weights
    )
    left_availability = right_availability = non_match_chances = np.ones(len(odds))
    for _ in range(_ROUNDS):
        left_availability = _availability(left, odds * right_availability, right_weight)
        right_availability = _availability(right, odds * left_availability, left_weight)
        if tolerance:
            previous_chances = non_match_chances
            non_match_chances = 1 / (1 + odds * left_availability * right_availability)
            matches = len(odds) - non_match_chances.sum()
            if np.abs(non_match_chances - previous_chances).sum() < tolerance * matches:
                break
    odds = odds * left_availability * right_availability
    if np.any(right_weight == UNIQUE):
        # The last round settled the right records' sums of probabilities. On a loop, those of the
        # left records may still pass 1, and are scaled back to it.
        probability = odds / (1 + odds) * (right_weight == UNIQUE)
        totals = np.maximum(np.bincount(left, probability)[left], 1)
        odds /= totals + (totals - 1) * odds
    posterior[contested] = np.log(odds)
    return posterior


def _availability(records: Array, odds: Array, repeat_weight: float | Array) -> Array:
    """The availability to each pair of one of its ``records``, given the odds of all the pairs."""
    if np.all(repeat_weight == UNIQUE):
        # This is the limit of the formula below, and needs no logarithms.
        return 1 / (1 + _sums_of_rivals(records, odds, _HUGE_ODDS))
    exponents = _sums_of_rivals(records, np.log1p(repeat_weight * odds), repeat_weight * _HUGE_ODDS)
    rival_odds = np.expm1(np.minimum(exponents, _LARGEST_EXPONENT, out=exponents), out=exponents)
    return (1 + rival_odds) / (1 + rival_odds / repeat_weight)


def _sums_of_rivals(records: Array, values: Array, huge_limit: float | Array) -> Array:
    """For each pair, the sum of the values of its record's other pairs. ``values`` is overwritten.

    That is the record's total less the pair's value. For a value above ``huge_limit`` the
    difference could be all rounding error, so such values are summed separately.
    """
    huge_pairs = np.flatnonzero(values > huge_limit)
    huge_records, huge_values = records[huge_pairs], values[huge_pairs]
    values[huge_pairs] = 0
    small_totals = np.bincount(records, values)
    huge_totals = np.bincount(huge_records, huge_values, len(small_totals))
    sums = (small_totals + huge_totals).take(records)
    sums -= values

    is_dominant = huge_values > _DOMINANT_SHARE * huge_totals[huge_records]
    without_dominant = np.bincount(huge_records, huge_values * ~is_dominant, len(small_totals))
    sums[huge_pairs] = small_totals[huge_records] + np.where(
        is_dominant, without_dominant[huge_records], huge_totals[huge_records] - huge_values
    )
    return sums


def implied_repeat_weight(mean_partners: float, further_partners: float) -> float:
    """The repeat weight of a file in which the records of other files have so many partners.

    ``mean_partners`` is the mean over all those records. ``further_partners`` is the mean number
    beyond the first, over the records that have any.
    """

    def excess(rate: float) -> float:
        # The partners of a record that has any follow a Poisson distribution without its zero.
        return rate / -np.expm1(-rate) - 1 - further_partners

    rate = brentq(excess, _LEAST_RATE, further_partners + 2)
    linked_share = min(mean_partners / (1 + further_partners), _MOST_LINKED_SHARE)
    return float(np.clip(np.expm1(rate) * (1 - linked_share) / linked_share, UNIQUE, 1))


def mean_availability(mean_partners: float, repeat_weight: float) -> float:
    """The availability of a typical record, if records have so many partners on average."""

    def availability(log_rate: float) -> float:
        repeat_rate = repeat_weight * np.exp(log_rate)
        return float(1 / (np.exp(-repeat_rate) - np.expm1(-repeat_rate) / repeat_weight))

    def excess(log_rate: float) -> float:
        # The rate is the mean number of partners that a record would have without competition.
        return np.exp(log_rate) * availability(log_rate) - mean_partners

    return availability(brentq(excess, *_LOG_RATE_BRACKET))
