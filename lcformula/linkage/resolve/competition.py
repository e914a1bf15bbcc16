"""Records of different files compete for partners.

The prior gives a record with k partners the weight ``repeat ** (k - 1)``, where ``repeat`` belongs
to the other file. At 0 that file has no duplicates, and at 1 pairs are independent. Belief
propagation gives each pair's probability, exactly where the pairs form no loop.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq

from lcformula._typing import Array

# The formulas divide by the weight of a repeat, so none at all is held just above 0.
UNIQUE = 1e-40
_LARGEST_EXPONENT = 300
_ROUNDS = 12
# Beside lesser odds than these, a sum still has ten sound decimals.
_HUGE_ODDS = 1e5


class Overlap(NamedTuple):
    """What is expected of the records before they are compared.

    Attributes
    ----------
    log_odds : float
        Of a match between two records that have no other partner.
    repeats : tuple of float
        The weight of a repeat in each file, from ``UNIQUE`` to 1.
    leads : array, optional
        How much higher the log odds are for each pair of files.
    """

    log_odds: float
    repeats: tuple[float, ...]
    leads: Array | None = None

    @property
    def unique(self) -> Array:
        """Which files have no duplicates."""
        return np.array(self.repeats) == UNIQUE

    def toward(self, other: "Overlap", step: float) -> "Overlap":
        """This share of the way to another."""
        if step >= 1 or self.leads is None:
            return other
        log_odds, repeats, leads = (
            mine + step * np.subtract(theirs, mine)  # type: ignore[arg-type]
            for mine, theirs in zip(self, other, strict=True)
        )
        return Overlap(float(log_odds), tuple(repeats.tolist()), leads)

    def among_rivals(
        self, left: Array, right: Array, sources: Array, log_odds: Array, tolerance: float = 0
    ) -> Array:
        """Each pair's log odds, given its records' other pairs with the same two files."""
        files = len(self.repeats)
        if files == 1:
            return log_odds.copy()
        crossing = np.flatnonzero(sources[left] != sources[right])
        left, right, found = left[crossing], right[crossing], log_odds.copy()
        repeats: Any = self.repeats
        if files > 2:
            repeats = np.take(repeats, [sources[left], sources[right]])
            left, right = left * files + sources[right], right * files + sources[left]
        found[crossing] = compete(left, right, log_odds[crossing], repeats, tolerance)
        return found


def _others(records: Array, values: Array, huge: float | Array) -> Array:
    """For each pair, the sum of the values of its record's other pairs. They are overwritten."""
    # Taking a huge value from its own total would leave only rounding error.
    apart = np.flatnonzero(values > huge)
    owners, large = records[apart], values[apart]
    values[apart] = 0
    totals = np.bincount(records, values)
    large_totals = np.bincount(owners, large, len(totals))
    others = (totals + large_totals).take(records)
    others -= values
    dominates = large > 0.75 * large_totals[owners]
    lesser = np.bincount(owners, large * ~dominates, len(totals))
    others[apart] = totals[owners] + np.where(
        dominates, lesser[owners], large_totals[owners] - large
    )
    return others


def _availability(records: Array, odds: Array, repeat: float | Array) -> Array:
    """The factor by which a record's other possible partners lower each pair's odds."""
    if np.all(repeat == UNIQUE):
        # This is the limit of the formula below, and needs no logarithms.
        return 1 / (1 + _others(records, odds, _HUGE_ODDS))
    others = _others(records, np.log1p(repeat * odds), repeat * _HUGE_ODDS)
    rivals = np.expm1(np.minimum(others, _LARGEST_EXPONENT, out=others), out=others)
    return (1 + rivals) / (1 + rivals / repeat)


def compete(
    left: Array, right: Array, log_odds: Array, repeats: Any, tolerance: float = 0
) -> Array:
    """Each pair's log odds, given the other pairs of its two records.

    ``repeats`` has the weights of the left file and of the right: for all pairs, or for each.
    The rounds end early once one moves less than the ``tolerance`` share of all probability.
    """
    contested = np.flatnonzero(np.bincount(left)[left] + np.bincount(right)[right] > 2)
    left, right, found = left[contested], right[contested], np.array(log_odds, dtype=float)
    repeats = [repeat[contested] if np.ndim(repeat) else repeat for repeat in repeats]
    odds = np.exp(found[contested])
    on_left = on_right = doubts = np.ones(len(odds))
    for _ in range(_ROUNDS if len(odds) else 0):
        on_left = _availability(left, odds * on_right, repeats[1])
        on_right = _availability(right, odds * on_left, repeats[0])
        if tolerance:
            earlier, doubts = doubts, 1 / (1 + odds * on_left * on_right)
            if np.abs(doubts - earlier).sum() < tolerance * (len(odds) - doubts.sum()):
                break
    posterior = odds * on_left * on_right
    if np.any(repeats[1] == UNIQUE):
        # The last round settled the right records' sums. The left's may still pass 1 on a loop.
        probability = posterior / (1 + posterior) * (repeats[1] == UNIQUE)
        excess = np.maximum(np.bincount(left, probability)[left], 1)
        posterior /= excess + (excess - 1) * posterior
    found[contested] = np.log(posterior)
    return found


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
