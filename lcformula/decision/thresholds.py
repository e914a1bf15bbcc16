"""Thresholds that meet targets, given each score's expected matches and non-matches."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from lcformula._typing import Array
from lcformula.exceptions import DecisionError

# Scores this close are a tie, and rates this close to a target meet it.
TIE = 1e-6
_SLACK = 1e-6
DECISIONS = ("nonlink", "review", "link")


@dataclass(frozen=True)
class Targets:
    """What a rule is asked to do. See ``LatentClassResults.decision_rule``."""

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
        names = ("false_match", "false_discovery", "false_nonmatch")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


class Thresholds(NamedTuple):
    """Link at ``upper`` and above, reject below ``lower``, and review between.

    By lot, pairs that score ``link_lot[0]`` are linked with chance ``link_lot[1]``; likewise
    ``reject_lot``.
    """

    lower: float
    upper: float
    link_lot: tuple[float, float] = (math.nan, 0.0)
    reject_lot: tuple[float, float] = (math.nan, 0.0)

    def chances(self, scores: Array) -> Array:
        """Of each of DECISIONS: (3, scores)."""
        link, reject = (scores >= self.upper - TIE) * 1.0, (scores < self.lower - TIE) * 1.0
        in_link_lot = np.abs(scores - self.link_lot[0]) <= TIE
        in_reject_lot = np.abs(scores - self.reject_lot[0]) <= TIE
        link[in_link_lot] = self.link_lot[1]
        reject[in_reject_lot] = self.reject_lot[1]
        reject = np.minimum(reject, 1 - link)
        return np.array([reject, 1 - link - reject, link])

    def decide(self, scores: Array, rng: np.random.Generator) -> Array:
        """Each score's place in DECISIONS."""
        if not (self.link_lot[1] or self.reject_lot[1]):
            return (scores >= self.lower - TIE).astype(np.int8) + (scores >= self.upper - TIE)
        return (self.chances(scores).cumsum(axis=0)[:2] <= rng.random(len(scores))).sum(axis=0)


def stated_thresholds(targets: Targets, prior_bits: float) -> Thresholds | None:
    """The thresholds, if the targets give them outright."""
    if targets.rates or targets.balance:
        return None
    if targets.score is not None:
        ends = np.atleast_1d(np.asarray(targets.score, dtype=float))
    else:
        chances = np.atleast_1d(0.5 if targets.probability is None else targets.probability)
        if not ((chances > 0) & (chances < 1)).all():
            raise DecisionError(
                f"A probability lies between 0 and 1, not at {targets.probability}."
            )
        ends = logit(chances) / math.log(2) - prior_bits
    if ends.shape not in ((1,), (2,)) or not ends[0] <= ends[-1]:
        raise DecisionError("Give one threshold, or the lower one and then the upper one.")
    return Thresholds(float(ends[0]), float(ends[-1]))


def choose_thresholds(
    scores: Array, masses: Array, targets: Targets, prior_bits: float
) -> Thresholds:
    """``masses`` is (2, scores): the expected non-matches and matches at each score."""
    stated = stated_thresholds(targets, prior_bits)
    if stated is not None:
        return stated
    ladder = _Ladder(scores, masses, -prior_bits)
    if targets.balance:
        # As many links as matches: exhibit 10.
        position = ladder.reach(ladder.false + ladder.true, ladder.true[-1])
        return ladder.single(position if targets.randomize else round(position))
    most = least = None
    if targets.false_match is not None:
        most = ladder.reach(ladder.false, targets.false_match * ladder.false[-1])
    elif targets.false_discovery is not None:
        excess = ladder.false - targets.false_discovery * (1 + _SLACK) * (
            ladder.false + ladder.true
        )
        most = ladder.reach(excess, 0)
    if targets.false_nonmatch is not None:
        missed = (ladder.true[-1] - ladder.true)[::-1]
        least = ladder.size - ladder.reach(missed, targets.false_nonmatch * ladder.true[-1])
    if not targets.randomize:
        most = None if most is None else math.floor(most)
        least = None if least is None else math.ceil(least)
    ladder.refuse_unattainable(targets, most, least)
    if most is None or least is None:
        return ladder.single(least if most is None else most)
    if least <= most:
        return ladder.single(min(max(ladder.natural, least), most))
    return ladder.double(most, least)


class _Ladder:
    """Distinct scores from the top down. A position is how many of them are linked.

    A fractional position takes that share of the next score by lot.
    """

    def __init__(self, scores: Array, masses: Array, even_score: float):
        order = np.argsort(-scores, kind="stable")
        starts = np.flatnonzero(np.append(True, -np.diff(scores[order]) > TIE))
        self.size, self.even_score = len(starts), even_score
        self.highest = scores[order][starts]
        self.lowest = scores[order][np.append(starts[1:], len(scores)) - 1]
        steps = np.add.reduceat(masses[:, order], starts, axis=1)
        self.false, self.true = np.hstack([np.zeros((2, 1)), steps.cumsum(axis=1)])
        self.natural = int((self.lowest >= even_score).sum())

    def reach(self, running: Array, limit: float) -> float:
        """The furthest position at which a running total is within ``limit``."""
        whole = int(np.flatnonzero(running <= limit * (1 + _SLACK) + 1e-6)[-1])
        if whole == self.size:
            return whole
        return whole + max(limit - running[whole], 0) / (running[whole + 1] - running[whole])

    def _top(self, position: int) -> float:
        return float(self.lowest[position - 1]) if position else math.inf

    def single(self, position: float | None) -> Thresholds:
        assert position is not None
        whole, part = math.floor(position), position % 1
        below = float(self.highest[whole]) + 3 * TIE if whole < self.size else -math.inf
        cut = min(max(self.even_score, below), self._top(whole))
        if not part:
            return Thresholds(cut, cut)
        by_lot = float(self.lowest[whole])
        return Thresholds(cut, cut, (by_lot, part), (by_lot, 1 - part))

    def double(self, links: float, kept: float) -> Thresholds:
        last = math.ceil(kept)
        lower = float(self.highest[last]) + 3 * TIE if last < self.size else -math.inf
        return Thresholds(
            lower,
            self._top(math.floor(links)),
            (float(self.lowest[math.floor(links)]), links % 1),
            (float(self.lowest[last - 1]), last - kept),
        )

    def refuse_unattainable(
        self, targets: Targets, most: float | None, least: float | None
    ) -> None:
        if most == 0:
            by_match = targets.false_match is not None
            name = "false_match" if by_match else "false_discovery"
            best = self.false[1] / (self.false[-1] if by_match else self.false[1] + self.true[1])
            cause = "linking only the best pattern"
        elif least == self.size:
            name, best = "false_nonmatch", 1 - self.true[-2] / self.true[-1]
            cause = "rejecting only the worst pattern"
        else:
            return
        lot = "" if targets.randomize or name == "false_discovery" else ", or use randomize=True"
        raise DecisionError(
            f"{name}={targets.rates[name]:g} is unattainable: {cause} already gives {best:.3g}. "
            f"Allow that much, or compare more fields{lot}."
        )
