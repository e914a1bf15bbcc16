"""One pair of thresholds for all parts of a linkage, from the scores that the parts have."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from lcformula._typing import Array
from lcformula.decision.thresholds import (
    TIE,
    Targets,
    Thresholds,
    choose_thresholds,
    stated_thresholds,
)
from lcformula.exceptions import DecisionError
from lcformula.linkage.resolve.decision import Decision, ScoredPairs, probability_of_score, tempered
from lcformula.linkage.resolve.known import RULED
from lcformula.linkage.resolve.parts import Parts
from lcformula.linkage.resolve.people import CopySets
from lcformula.patterns.distinct import ranks_of

# Log odds are rounded down to this step, so that a histogram does not grow with the pairs.
_STEP = 2**-10


class Histogram(NamedTuple):
    """Scores in bits after competition, and the (2, scores) non-matches and matches expected."""

    bits: Array
    masses: Array


@dataclass(frozen=True, eq=False)
class MergedParts:
    """Parts whose groups are merged, and the candidates that are too unlikely to be in any.

    Attributes
    ----------
    others : pair of arrays
        The log odds of those candidates, and their counts.
    prior, caution : float
        The log odds of a match before any comparison, and as in ``ScoredPairs``.
    """

    parts: Parts[Decision]
    others: tuple[Array, Array]
    prior: float
    caution: float

    @cached_property
    def histogram(self) -> Histogram:
        tallies = self.parts.gather(lambda part: _binned(*part.tally(), part.pairs.caution))
        steps, masses = _summed([*tallies, _binned(*self.others, self.caution)])
        return Histogram(self._bits(steps), masses)

    def probability_of_score(self, bits: float) -> float:
        return probability_of_score(self.prior, self.caution, bits)

    def thresholds(self, targets: Targets | None) -> Thresholds:
        """Those that meet the targets, or with None link nothing."""
        if targets is None:
            return Thresholds(np.inf, np.inf)
        if targets.randomize:
            raise DecisionError("Records are not linked by lot. Leave out randomize.")
        prior_bits = self.prior / math.log(2)
        if (stated := stated_thresholds(targets, prior_bits)) is None:
            bits = np.array(choose_thresholds(*self.histogram, targets, prior_bits)[:2])
            # A cut within a step would take in pairs that were counted below it.
            steps = np.ceil((bits * math.log(2) + self.prior - TIE / 2) / _STEP)
            return Thresholds(*self._bits(steps).tolist())
        ends = np.array(stated[:2])
        if targets.probability is not None:
            ends = np.maximum(ends, (ends + prior_bits) * self.caution - prior_bits)
        return Thresholds(*ends.tolist())

    def _bits(self, steps: Array) -> Array:
        return (steps * _STEP - self.prior) / math.log(2)

    def least_log_odds(self, bits: float) -> float:
        """A threshold is met on reaching it, but the two sides of a tie are no links."""
        log_odds = bits * math.log(2) + self.prior
        return TIE if abs(log_odds) < 10 * TIE else min(log_odds - TIE, RULED / 2)


class DecidedParts(NamedTuple):
    """The decision on each part, the thresholds, and the groups that those were applied to."""

    parts: Parts[Decision]
    thresholds: Thresholds
    merged: MergedParts


def decide(
    pairs: Parts[ScoredPairs],
    copies: CopySets,
    targets: Targets | None,
    others: tuple[Array, Array],
    prior: float,
    caution: float,
) -> DecidedParts:
    """Link by these targets, or with None link nothing. The rest is as in ``MergedParts``."""

    def merged_at(least: float) -> MergedParts:
        return MergedParts(
            pairs.map(partial(Decision.merged_at, least, copies)), others, prior, caution
        )

    merged = merged_at(TIE)
    thresholds = merged.thresholds(targets)
    lower, upper = map(merged.least_log_odds, thresholds[:2])
    if upper < TIE:
        merged = merged_at(upper)
    if lower == upper <= TIE:
        return DecidedParts(merged.parts, thresholds, merged)
    return DecidedParts(
        merged.parts.map(lambda part: part.between(lower, upper)), thresholds, merged
    )


def _binned(log_odds: Array, counts: Array, caution: float) -> tuple[Array, Array]:
    """The steps that these log odds fall in, and the non-matches and matches expected there."""
    masses = counts * expit(np.outer([-1, 1], tempered(log_odds, caution)))
    return _summed([(np.floor((log_odds + TIE / 2) / _STEP), masses)])


def _summed(tallies: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    steps, masses = map(np.hstack, zip(*tallies, strict=True))
    first, ranks = ranks_of(steps)
    return steps[first], np.array([np.bincount(ranks, mass) for mass in masses], dtype=float)
