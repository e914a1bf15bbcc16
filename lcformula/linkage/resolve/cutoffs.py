"""One pair of thresholds for all parts of a linkage, chosen from a histogram of their scores."""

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
from lcformula.linkage.resolve.decision import Decision
from lcformula.linkage.resolve.known import RULED_LOG_ODDS
from lcformula.linkage.resolve.parts import Parts
from lcformula.linkage.resolve.people import CopySets
from lcformula.linkage.resolve.scored_pairs import ScoredPairs, probability_of_score, tempered
from lcformula.patterns.distinct import dense_ranks

# Log odds are binned, so that a histogram does not grow with the pairs. The odds within a bin of
# this width differ by a thousandth at most.
_BIN_WIDTH = 2**-10
# A threshold this close to 0 is even odds, but for the rounding on its way to bits and back.
_NEAR_EVEN_ODDS = 10 * TIE
# No threshold goes above these log odds, so that rulings hold even where nothing else is linked.
_HIGHEST_THRESHOLD = RULED_LOG_ODDS / 2


class Histogram(NamedTuple):
    """The distribution of the candidates' scores after competition.

    Attributes
    ----------
    bits : (bins,) array
        The lower edge of each bin that holds a pair, in ascending order.
    masses : (2, bins) array
        The expected non-matches and the expected matches in each bin.
    """

    bits: Array
    masses: Array


@dataclass(frozen=True, eq=False)
class MergedParts:
    """All candidates after clustering, from which the thresholds are chosen.

    Attributes
    ----------
    parts : Parts of Decision
        The candidates that could be matches, clustered at a provisional threshold.
    unlikely_candidates : pair of arrays
        The log odds of the other candidates, and how many have each.
    prior_log_odds : float
        The log odds of a match before any comparison.
    caution : float
        Log odds in favour of a match are divided by this before they become a probability.
    """

    parts: Parts[Decision]
    unlikely_candidates: tuple[Array, Array]
    prior_log_odds: float
    caution: float

    @cached_property
    def histogram(self) -> Histogram:
        """The histogram of all candidates, and of the links that those imply."""
        of_parts = self.parts.gather(_bin_part)
        bins, masses = _sum_by_bin([*of_parts, _bin(*self.unlikely_candidates, self.caution)])
        return Histogram(self._bits_of_bins(bins), masses)

    def probability_of_score(self, bits: float) -> float:
        """The probability of a pair with this score, if its records are in no other pair."""
        return probability_of_score(self.prior_log_odds, self.caution, bits)

    def thresholds(self, targets: Targets | None) -> Thresholds:
        """The thresholds in bits that meet the targets. Without targets, they link nothing."""
        if targets is None:
            return Thresholds(np.inf, np.inf)
        if targets.randomize:
            raise DecisionError("Records are not linked by lot. Leave out randomize.")
        prior_bits = self.prior_log_odds / math.log(2)
        stated = stated_thresholds(targets, prior_bits)
        if stated is None:
            bits = np.array(choose_thresholds(*self.histogram, targets, prior_bits)[:2])
            # A cut within a bin would take in pairs that were counted below it.
            bins = np.ceil((bits * math.log(2) + self.prior_log_odds - TIE / 2) / _BIN_WIDTH)
            return Thresholds(*self._bits_of_bins(bins).tolist())
        bits = np.array(stated[:2])
        if targets.probability is not None:
            # The stated probability is to be reached after the log odds have been tempered.
            bits = np.maximum(bits, (bits + prior_bits) * self.caution - prior_bits)
        return Thresholds(*bits.tolist())

    def _bits_of_bins(self, bins: Array) -> Array:
        return (bins * _BIN_WIDTH - self.prior_log_odds) / math.log(2)

    def log_odds_to_exceed(self, bits: float) -> float:
        """The log odds that a pair must exceed to meet a threshold in bits.

        A pair meets a threshold on reaching it. Even odds are the exception, since two rivals that
        tie would both be linked.
        """
        log_odds = bits * math.log(2) + self.prior_log_odds
        if abs(log_odds) < _NEAR_EVEN_ODDS:
            return TIE
        return min(log_odds - TIE, _HIGHEST_THRESHOLD)


class DecidedParts(NamedTuple):
    """The decision on each part, its thresholds, and the clusters that those were applied to."""

    parts: Parts[Decision]
    thresholds: Thresholds
    merged: MergedParts


def decide(
    pairs: Parts[ScoredPairs],
    copies: CopySets,
    targets: Targets | None,
    unlikely_candidates: tuple[Array, Array],
    prior_log_odds: float,
    caution: float,
) -> DecidedParts:
    """Cluster each part, choose thresholds that meet the targets, and apply them.

    Without targets nothing is linked. The last three arguments are as in :class:`MergedParts`.
    """

    def merge_at(threshold: float) -> MergedParts:
        decisions = pairs.map(partial(Decision.at_threshold, threshold, copies))
        return MergedParts(decisions, unlikely_candidates, prior_log_odds, caution)

    merged = merge_at(TIE)
    thresholds = merged.thresholds(targets)
    lower, upper = map(merged.log_odds_to_exceed, thresholds[:2])
    # A higher threshold only cuts the clusters, but a lower one needs merges that were not made.
    if upper < TIE:
        merged = merge_at(upper)
    if lower == upper <= TIE:
        return DecidedParts(merged.parts, thresholds, merged)
    decisions = merged.parts.map(lambda part: part.with_thresholds(lower, upper))
    return DecidedParts(decisions, thresholds, merged)


def _bin_part(part: Decision) -> tuple[Array, Array]:
    return _bin(*part.log_odds_tally(), part.pairs.caution)


def _bin(log_odds: Array, counts: Array, caution: float) -> tuple[Array, Array]:
    """The bins that these log odds fall in, and the (2, bins) non-matches and matches expected."""
    masses = counts * expit(np.outer([-1, 1], tempered(log_odds, caution)))
    return _sum_by_bin([(np.floor((log_odds + TIE / 2) / _BIN_WIDTH), masses)])


def _sum_by_bin(tallies: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    """The distinct bins of some tallies, in ascending order, and their summed masses."""
    bins, masses = map(np.hstack, zip(*tallies, strict=True))
    occurrences, ranks = dense_ranks(bins)
    return bins[occurrences], np.array([np.bincount(ranks, row) for row in masses], dtype=float)
