"""Records of two files compete for partners.

The prior gives a record with k partners the weight ``repeat ** (k - 1)``, where ``repeat`` belongs
to the other file. At 0 that file has no duplicates, and at 1 pairs are independent. Belief
propagation gives each pair's probability, exactly where the pairs form no loop.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from lcformula._typing import Array

# The formulas divide by the weight of a repeat, so none at all is held just above 0.
UNIQUE = 1e-40
_LARGEST_EXPONENT = 300
_ROUNDS = 12


class Overlap(NamedTuple):
    """What is expected of the records before they are compared.

    Attributes
    ----------
    log_odds : float
        Of a match between two records that have no other partner.
    repeats : pair of float
        The weight of a repeat in the left file and in the right, from ``UNIQUE`` to 1.
    """

    log_odds: float
    repeats: tuple[float, float] = (1.0, 1.0)

    def toward(self, other: "Overlap", step: float) -> "Overlap":
        """This share of the way to another."""
        log_odds, left, right = (
            mine + step * (theirs - mine) if step < 1 else theirs
            for mine, theirs in zip(
                (self.log_odds, *self.repeats), (other.log_odds, *other.repeats), strict=True
            )
        )
        return Overlap(log_odds, (left, right))


def _others(records: Array, values: Array) -> Array:
    """For each pair, the sum of the values of its record's other pairs."""
    totals = np.bincount(records, values)[records]
    # Taking a huge value from its own total would leave only rounding error.
    dominates = values > 0.75 * totals
    lesser = np.bincount(records, np.where(dominates, 0, values))[records]
    return np.where(dominates, lesser, totals - values)


def _availability(records: Array, odds: Array, repeat: float) -> Array:
    """The factor by which a record's other possible partners lower each pair's odds."""
    rivals = np.expm1(np.minimum(_others(records, np.log1p(repeat * odds)), _LARGEST_EXPONENT))
    return (1 + rivals) / (1 + rivals / repeat)


def compete(left: Array, right: Array, log_odds: Array, repeats: tuple[float, float]) -> Array:
    """Each pair's log odds, given the other pairs of its two records."""
    odds = np.exp(log_odds)
    on_left = on_right = np.ones(len(odds))
    for _ in range(_ROUNDS):
        on_left = _availability(left, odds * on_right, repeats[1])
        on_right = _availability(right, odds * on_left, repeats[0])
    posterior = odds * on_left * on_right
    if repeats[1] == UNIQUE:
        # The last round settled the right records' sums. The left's may still pass 1 on a loop.
        probability = posterior / (1 + posterior)
        excess = np.maximum(np.bincount(left, probability)[left], 1)
        posterior /= excess + (excess - 1) * posterior
    return np.log(posterior)


def repeat_weight(partners: float, further: float) -> float:
    """From the mean partners of all records, and the further ones of those that have any."""
    # The partners of a record that has any follow a Poisson distribution without its zero.
    rate = brentq(lambda rate: rate / -np.expm1(-rate) - 1 - further, 1e-12, further + 2)
    linked = min(partners / (1 + further), 0.999)
    return float(np.clip(np.expm1(rate) * (1 - linked) / linked, UNIQUE, 1))


def mean_availability(partners: float, repeat: float) -> float:
    """The factor by which rivals lower a pair's prior odds, given a record's mean partners."""

    def availability(log_rate: float) -> float:
        crowding = repeat * np.exp(log_rate)
        return float(1 / (np.exp(-crowding) - np.expm1(-crowding) / repeat))

    return availability(brentq(lambda x: np.exp(x) * availability(x) - partners, -60, 60))
