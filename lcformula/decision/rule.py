"""A decision rule for a fit, and its error rates."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from lcformula._typing import Array
from lcformula.decision.thresholds import DECISIONS, Targets, Thresholds, choose_thresholds
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.mixture import Mixture
from lcformula.estimation.sampling import SAMPLED, pattern_space
from lcformula.inference.covariance import Covariance
from lcformula.summaries.document import Summarised, Summary, facts, number
from lcformula.summaries.estimate_tables import intervals

_NONLINK, _REVIEW, _LINK = range(3)
# Each rate as cells of (class, decision): its numerator, its denominator, and what that counts.
_RATES: dict[str, tuple[Any, Any, str]] = {
    "false_match": (np.s_[0, _LINK], np.s_[0, :], "non-matches"),
    "false_nonmatch": (np.s_[1, _NONLINK], np.s_[1, :], "matches"),
    "false_discovery": (np.s_[0, _LINK], np.s_[:, _LINK], "links"),
    "review": (np.s_[:, _REVIEW], np.s_[:, :], "pairs"),
}


class DecisionRule(Summarised):
    """Link, review or reject pairs by their score.

    Attributes
    ----------
    lower, upper : float
        In bits. Pairs at ``upper`` or above are linked, and those below ``lower`` are not.
    scores, masses
        The score of every possible pattern, and its expected non-matches and matches.

    Notes
    -----
    Rates are what the model expects among the candidate pairs. Their intervals show the
    uncertainty of the parameters with the rule held fixed, not the error of a wrong formula.
    """

    def __init__(
        self,
        estimate: Estimate,
        covariance: Covariance,
        targets: Targets,
        seed: int,
        has_second_class: bool = True,
    ):
        self._estimate, self._covariance = estimate, covariance
        self.targets, self._seed, self._has_second_class = targets, seed, has_second_class
        self._space = pattern_space(estimate, np.random.default_rng(seed))
        self.scores = estimate.score(self._space.rows)
        self.masses = self._space.weight * np.exp(estimate.log_joint(self._space.rows))
        if has_second_class:
            self.thresholds = choose_thresholds(
                self.scores, self.masses, targets, estimate.prior_bits
            )
        else:
            self.masses = np.array([self.masses.sum(axis=0), 0 * self.scores])
            self.thresholds = Thresholds(np.inf, np.inf)
        self.lower, self.upper = self.thresholds[:2]
        self._chances = self.thresholds.chances(self.scores)

    def classify(self, data: Any = None) -> pd.Series:
        """ "link", "review" or "nonlink" for each row, by default of the rows that were fitted."""
        rows, pattern, index = self._estimate.table.rows_of(data)
        scores = self._estimate.score(rows)[pattern]
        decisions = self.thresholds.decide(scores, np.random.default_rng(self._seed))
        return pd.Series(
            pd.Categorical.from_codes(decisions, DECISIONS), index=index, name="decision"
        )

    @property
    def expected(self) -> pd.DataFrame:
        """Expected pairs by decision and true status."""
        counts = self._chances @ self.masses.T
        return pd.DataFrame(counts, index=list(DECISIONS), columns=["non-matches", "matches"])[::-1]

    @cached_property
    def _gradients(self) -> Array:
        """Of the expected pairs: (classes, decisions, parameters)."""
        estimate, space = self._estimate, self._space
        rows = Mixture(estimate.structure, space.rows).evaluate(estimate.params[None])
        joint = np.exp(rows.log_joint) * space.weight
        return np.array(
            [
                [rows.gradient(joint * members[:, None] * chance)[0] for chance in self._chances]
                for members in estimate.structure.class_indicator
            ]
        )

    def rates(self, alpha: float = 0.05) -> pd.DataFrame:
        """mu, lambda, false discovery and review load, each with its denominator and interval."""
        counts, rows = self.masses @ self._chances.T, {}
        for name, (part, whole, of) in _RATES.items():
            inside, rest = np.zeros((2, 2, 3), dtype=bool)
            inside[part], rest[whole] = True, True
            rest &= ~inside
            top, bottom = counts[inside].sum(), counts[rest].sum()
            ends = [np.nan, np.nan]
            if min(top, bottom) > 0:
                slope = self._gradients[inside].sum(0) / top - self._gradients[rest].sum(0) / bottom
                interval = self._covariance.probability(
                    np.log([top / bottom]), slope[:, None], alpha
                )
                ends = [interval.lower[0], interval.upper[0]]
            rows[name] = [top / (top + bottom) if top else 0.0, *ends, top, top + bottom, of]
        columns = ["rate", "lower", "upper", "pairs", "denominator", "of"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns)

    def _rate(self, name: str) -> float:
        counts = self.masses @ self._chances.T
        part, whole = (counts[cells].sum() for cells in _RATES[name][:2])
        return float(part / whole) if part else 0.0

    @property
    def false_match(self) -> float:
        """mu: the share of non-matches that are linked."""
        return self._rate("false_match")

    @property
    def false_nonmatch(self) -> float:
        """lambda: the share of matches that are rejected without review."""
        return self._rate("false_nonmatch")

    @property
    def false_discovery(self) -> float:
        """The share of links that are false."""
        return self._rate("false_discovery")

    @property
    def review_load(self) -> float:
        """The expected number of pairs to review."""
        return float(self.expected.loc["review"].sum())

    def summary(self, alpha: float = 0.05) -> Summary:
        rates, expected = self.rates(alpha), self.expected
        labels = ["False match (mu)", "False non-match (lambda)", "False discovery", "To review"]
        shown = pd.DataFrame(
            {
                "rate": [number(rate, 5) for rate in rates["rate"]],
                f"{100 * (1 - alpha):g}% interval": intervals(rates, 5),
                "expected pairs": [
                    f"{r.pairs:,.0f} of {r.denominator:,.0f} {r.of}" for r in rates.itertuples()
                ],
            },
            index=labels,
        )
        overview = describe_thresholds(
            self.thresholds, lambda bits: expit((bits + self._estimate.prior_bits) * math.log(2))
        )
        overview["Expected links"] = f"{expected.loc['link'].sum():,.0f}"
        notes = ["Rates are those that the model expects, and hold as far as it does."]
        if not self._space.is_exact:
            notes.append(
                f"Patterns are too many to list, so {SAMPLED:,} were sampled by importance."
            )
        if not self._has_second_class:
            notes = ["The table shows no second class, so nothing is linked."]
        return Summary("Decision rule", {"": facts(overview), "Error rates": shown}, notes)


def describe_thresholds(
    thresholds: Thresholds, probability: Callable[[float], float]
) -> dict[str, str]:
    def score(bits: float) -> str:
        return f"{number(bits, 2)} bits (probability {number(probability(bits))})"

    lines = {
        "Link": f"at or above {score(thresholds.upper)}" if thresholds.upper < np.inf else "none"
    }
    if thresholds.lower < thresholds.upper:
        lines["Review"] = f"from {score(thresholds.lower)}"
    for action, (bits, chance) in (
        ("Link", thresholds.link_lot),
        ("Reject", thresholds.reject_lot),
    ):
        if chance:
            lines[f"{action} by lot"] = f"{chance:.1%} of the pairs at {number(bits, 2)} bits"
    return lines
