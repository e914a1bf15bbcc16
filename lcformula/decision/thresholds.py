"""Thresholds that meet targets, given each score's expected matches and non-matches."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from lcformula._typing import Array
from lcformula.exceptions import DecisionError

DECISIONS = ("nonlink", "review", "link")
# Scores this close are a tie, so that rounding never parts patterns with equal evidence.
TIE = 1e-6
# A threshold that is to exclude a score lies this far above it, where the two are no tie.
_CLEARANCE = 3 * TIE
# Fitted counts are inexact, so a count that exceeds its target by no more than this share of it,
# plus this many pairs, still meets it.
_RELATIVE_SLACK = 1e-6
_ABSOLUTE_SLACK = 1e-6


@dataclass(frozen=True)
class Targets:
    """What a rule is asked to do: the arguments of ``LatentClassResults.decision_rule``."""

    false_match: float | None = None
    false_nonmatch: float | None = None
    false_discovery: float | None = None
    balance: bool = False
    probability: float | tuple[float, float] | None = None
    score: float | tuple[float, float] | None = None
    randomize: bool = False

    def __post_init__(self) -> None:
        for name, rate in self.rates.items():
            if not isinstance(rate, int | float | np.floating) or not 0 <= rate < 1:
                raise DecisionError(f"{name} must be a rate from 0 to below 1, not {rate!r}.")
        ways = [
            bool(self.rates),
            self.balance,
            self.probability is not None,
            self.score is not None,
        ]
        if sum(ways) > 1 or {"false_match", "false_discovery"} <= set(self.rates):
            raise DecisionError(
                "Set the rule in one way: by false_match or false_discovery, with or without "
                "false_nonmatch; by balance; by probability; or by score."
            )

    @property
    def rates(self) -> dict[str, float]:
        """The error rates that were asked for, by name."""
        names = ("false_match", "false_discovery", "false_nonmatch")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


class Thresholds(NamedTuple):
    """Scores in bits: link at ``upper`` and above, reject below ``lower``, and review between.

    A randomised rule decides the pairs at a threshold by lot. ``link_lot`` is then a score and the
    chance that a pair with that score is linked, and ``reject_lot`` is the same for rejection.
    """

    lower: float
    upper: float
    link_lot: tuple[float, float] = (math.nan, 0.0)
    reject_lot: tuple[float, float] = (math.nan, 0.0)

    def chances(self, scores: Array) -> Array:
        """The chance of each of ``DECISIONS`` at each score: (3, scores)."""
        link_score, link_chance = self.link_lot
        reject_score, reject_chance = self.reject_lot
        link = (scores >= self.upper - TIE).astype(float)
        reject = (scores < self.lower - TIE).astype(float)
        link[np.abs(scores - link_score) <= TIE] = link_chance
        reject[np.abs(scores - reject_score) <= TIE] = reject_chance
        reject = np.minimum(reject, 1 - link)
        return np.array([reject, 1 - link - reject, link])

    def decide(self, scores: Array, rng: np.random.Generator) -> Array:
        """The decision on each score, as an index into ``DECISIONS``."""
        is_randomised = self.link_lot[1] or self.reject_lot[1]
        if not is_randomised:
            return (scores >= self.lower - TIE).astype(np.int8) + (scores >= self.upper - TIE)
        cumulative = self.chances(scores).cumsum(axis=0)
        return (cumulative[:-1] <= rng.random(len(scores))).sum(axis=0)


def stated_thresholds(targets: Targets, prior_bits: float) -> Thresholds | None:
    """The thresholds if the targets give them as scores or probabilities, and otherwise None.

    ``prior_bits`` is the log2 odds of a match. No target at all stands for probability 0.5.
    """
    if targets.rates or targets.balance:
        return None
    if targets.score is not None:
        scores = np.atleast_1d(np.asarray(targets.score, dtype=float))
    else:
        probabilities = np.atleast_1d(0.5 if targets.probability is None else targets.probability)
        if not ((probabilities > 0) & (probabilities < 1)).all():
            raise DecisionError(
                f"A probability lies between 0 and 1, not at {targets.probability}."
            )
        scores = logit(probabilities) / math.log(2) - prior_bits
    if scores.shape not in ((1,), (2,)) or not scores[0] <= scores[-1]:
        raise DecisionError("Give one threshold, or the lower one and then the upper one.")
    return Thresholds(float(scores[0]), float(scores[-1]))


def choose_thresholds(
    scores: Array, masses: Array, targets: Targets, prior_bits: float
) -> Thresholds:
    """The thresholds that meet the targets and leave the fewest pairs to review.

    ``masses`` is (2, scores): the expected non-matches and matches at each score. ``prior_bits`` is
    the log2 odds of a match.
    """
    if (thresholds := stated_thresholds(targets, prior_bits)) is not None:
        return thresholds
    ladder = _Ladder(scores, masses, even_odds_score=-prior_bits)
    if targets.balance:
        # There are to be as many links as matches, as in exhibit 10 of Fellegi's tutorial.
        position = ladder.last_within(ladder.pairs, ladder.matches[-1])
        return ladder.one_threshold(position if targets.randomize else round(position))
    most_linked, least_kept = ladder.most_linked(targets), ladder.least_kept(targets)
    ladder.refuse_unattainable(targets, most_linked, least_kept)
    if most_linked is None:
        assert least_kept is not None
        return ladder.one_threshold(least_kept)
    if least_kept is None:
        return ladder.one_threshold(most_linked)
    if least_kept <= most_linked:
        # Any position between the two meets both targets, so the one nearest even odds is taken.
        return ladder.one_threshold(min(max(ladder.even_odds_position, least_kept), most_linked))
    return ladder.two_thresholds(most_linked, least_kept)


class _Ladder:
    """The distinct scores from the top down, as rungs of tied scores.

    A threshold is a position on the ladder: the number of rungs above it. A fractional position
    takes that share of the next rung by lot.

    Attributes
    ----------
    highest, lowest : (rungs,)
        The extreme scores of each rung.
    nonmatches, matches, pairs : (rungs + 1,)
        The expected counts above each whole position. The last entry is the total.
    """

    def __init__(self, scores: Array, masses: Array, even_odds_score: float):
        order = np.argsort(-scores, kind="stable")
        descending = scores[order]
        starts = np.flatnonzero(np.append(True, -np.diff(descending) > TIE))
        self.rungs = len(starts)
        self.highest = descending[starts]
        self.lowest = descending[np.append(starts[1:], len(scores)) - 1]
        rung_masses = np.add.reduceat(masses[:, order], starts, axis=1)
        self.nonmatches, self.matches = np.hstack([np.zeros((2, 1)), rung_masses.cumsum(axis=1)])
        self.pairs = self.nonmatches + self.matches
        self.even_odds_score = even_odds_score
        self.even_odds_position = int((self.lowest >= even_odds_score).sum())

    def last_within(self, running_total: Array, limit: float) -> float:
        """The furthest position at which a running total is within ``limit``."""
        is_within = running_total <= limit * (1 + _RELATIVE_SLACK) + _ABSOLUTE_SLACK
        whole = int(np.flatnonzero(is_within)[-1])
        if whole == self.rungs:
            return whole
        next_rung = running_total[whole + 1] - running_total[whole]
        return whole + max(limit - running_total[whole], 0) / next_rung

    def most_linked(self, targets: Targets) -> float | None:
        """How many rungs the target for false links allows to be linked, if there is one."""
        if targets.false_match is not None:
            position = self.last_within(self.nonmatches, targets.false_match * self.nonmatches[-1])
        elif targets.false_discovery is not None:
            allowance = targets.false_discovery * (1 + _RELATIVE_SLACK) * self.pairs
            position = self.last_within(self.nonmatches - allowance, 0)
        else:
            return None
        return position if targets.randomize else math.floor(position)

    def least_kept(self, targets: Targets) -> float | None:
        """How many rungs the target for missed links needs linked or reviewed, if there is one."""
        if targets.false_nonmatch is None:
            return None
        matches_from_bottom = (self.matches[-1] - self.matches)[::-1]
        allowance = targets.false_nonmatch * self.matches[-1]
        position = self.rungs - self.last_within(matches_from_bottom, allowance)
        return position if targets.randomize else math.ceil(position)

    def _highest_threshold(self, position: int) -> float:
        """The highest threshold that all the rungs above a position reach."""
        return float(self.lowest[position - 1]) if position else math.inf

    def _lowest_threshold(self, position: int) -> float:
        """The lowest threshold that none of the rungs below a position reaches."""
        return float(self.highest[position]) + _CLEARANCE if position < self.rungs else -math.inf

    def one_threshold(self, position: float) -> Thresholds:
        """Link above a position and reject below it, at the score nearest even odds that does."""
        whole, fraction = math.floor(position), position % 1
        threshold = min(
            max(self.even_odds_score, self._lowest_threshold(whole)), self._highest_threshold(whole)
        )
        if not fraction:
            return Thresholds(threshold, threshold)
        lot_score = float(self.lowest[whole])
        return Thresholds(threshold, threshold, (lot_score, fraction), (lot_score, 1 - fraction))

    def two_thresholds(self, link_position: float, reject_position: float) -> Thresholds:
        """Link above the first position, reject below the second, and review between."""
        linked_rungs, kept_rungs = math.floor(link_position), math.ceil(reject_position)
        return Thresholds(
            lower=self._lowest_threshold(kept_rungs),
            upper=self._highest_threshold(linked_rungs),
            link_lot=(float(self.lowest[linked_rungs]), link_position % 1),
            reject_lot=(float(self.lowest[kept_rungs - 1]), kept_rungs - reject_position),
        )

    def refuse_unattainable(
        self, targets: Targets, most_linked: float | None, least_kept: float | None
    ) -> None:
        """Refuse a target that is met only by linking nothing, or by rejecting nothing."""
        if most_linked == 0:
            action = "linking only the best pattern"
            if targets.false_match is not None:
                name, attainable = "false_match", self.nonmatches[1] / self.nonmatches[-1]
            else:
                name, attainable = "false_discovery", self.nonmatches[1] / self.pairs[1]
        elif least_kept == self.rungs:
            action = "rejecting only the worst pattern"
            name, attainable = "false_nonmatch", 1 - self.matches[-2] / self.matches[-1]
        else:
            return
        advice = "Allow that much, or compare more fields"
        # A lot among the pairs of one pattern leaves the share of false links as it is.
        if not targets.randomize and name != "false_discovery":
            advice += ", or use randomize=True"
        raise DecisionError(
            f"{name}={targets.rates[name]:g} is unattainable: {action} already gives "
            f"{attainable:.3g}. {advice}."
        )
