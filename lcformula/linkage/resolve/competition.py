"""Records of different files compete for partners.

The prior gives a record with k partners the weight ``repeat ** (k - 1)``, where ``repeat`` belongs
to the other file. At 0 that file has no duplicates, and at 1 pairs are independent. Belief
propagation gives each pair's probability, exactly where the pairs form no loop.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import brentq

from lcformula._typing import Array

# The formulas divide by the weight of a repeat, so none at all is held just above 0.
UNIQUE = 1e-40
_LARGEST_EXPONENT = 300
_ROUNDS = 12
# A difference that is this share of its terms still has twelve sound digits.
_DOMINATED = 1e-4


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

    def among_rivals(self, left: Array, right: Array, sources: Array, log_odds: Array) -> Array:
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
        found[crossing] = compete(left, right, log_odds[crossing], repeats)
        return found


class _Rivals:
    """The pairs of each record of one side. ``repeat`` is the weight of a second partner."""

    def __init__(self, records: Array, repeat: float | Array):
        self._records, self._repeat, count = records, repeat, len(records)
        entries = np.ones(count), records, np.arange(count + 1)
        self._sums = sparse.csc_array(entries, (records.max(initial=0) + 1, count)).tocsr()

    def _others(self, values: Array) -> Array:
        """For each pair, the sum of its record's other pairs' values, which are overwritten."""
        others = (self._sums @ values).take(self._records)
        others -= values
        # Taking a huge value from its own total leaves only rounding error.
        if len(dominant := np.flatnonzero(others < _DOMINATED * values)):
            values[dominant] = 0
            others[dominant] = (self._sums @ values).take(self._records[dominant])
        return others

    def availability(self, odds: Array) -> Array:
        """The factor by which a record's other possible partners lower each pair's odds."""
        if np.all(self._repeat == UNIQUE):
            # This is the limit of the formula below, and needs no logarithms.
            return 1 / (1 + self._others(odds))
        others = self._others(np.log1p(self._repeat * odds))
        rivals = np.expm1(np.minimum(others, _LARGEST_EXPONENT, out=others), out=others)
        return (1 + rivals) / (1 + rivals / self._repeat)


def compete(left: Array, right: Array, log_odds: Array, repeats: Any) -> Array:
    """Each pair's log odds, given the other pairs of its two records.

    ``repeats`` has the weights of the left file and of the right: for all pairs, or for each.
    """
    contested = np.flatnonzero(np.bincount(left)[left] + np.bincount(right)[right] > 2)
    left, right, found = left[contested], right[contested], np.array(log_odds, dtype=float)
    repeats = [repeat[contested] if np.ndim(repeat) else repeat for repeat in repeats]
    odds, of_left, of_right = (
        np.exp(found[contested]),
        _Rivals(left, repeats[1]),
        _Rivals(right, repeats[0]),
    )
    on_left = on_right = np.ones(len(odds))
    for _ in range(_ROUNDS):
        on_left = of_left.availability(odds * on_right)
        on_right = of_right.availability(odds * on_left)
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
