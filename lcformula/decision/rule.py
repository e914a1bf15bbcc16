"""A decision rule for a fit, and its error rates."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from lcformula._typing import Array
from lcformula.decision.thresholds import DECISIONS, Targets, Thresholds, choose_thresholds
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.mixture import Mixture
from lcformula.estimation.pattern_space import N_SAMPLED_PATTERNS, pattern_space
from lcformula.inference.covariance import Covariance
from lcformula.summaries.document import Summary, SummaryDisplay, fact_table, format_number
from lcformula.summaries.estimate_tables import format_intervals, interval_heading

_NONLINK, _REVIEW, _LINK = range(len(DECISIONS))
# Error rates are often below 0.001, so they get a decimal more than other probabilities.
_RATE_DIGITS = 5


class _Rate(NamedTuple):
    """A rate as two slices of the (classes, decisions) table of expected pairs."""

    numerator: Any
    denominator: Any
    unit: str
    label: str


_RATES = {
    "false_match": _Rate(np.s_[0, _LINK], np.s_[0, :], "non-matches", "False match (mu)"),
    "false_nonmatch": _Rate(np.s_[1, _NONLINK], np.s_[1, :], "matches", "False non-match (lambda)"),
    "false_discovery": _Rate(np.s_[0, _LINK], np.s_[:, _LINK], "links", "False discovery"),
    "review": _Rate(np.s_[:, _REVIEW], np.s_[:, :], "pairs", "To review"),
}


class DecisionRule(SummaryDisplay):
    """Fellegi and Sunter's rule, which links, reviews or rejects each pair by its score.

    :meth:`LatentClassResults.decision_rule` returns one. It prints as its summary.

    Attributes
    ----------
    lower, upper : float
        The thresholds in bits. Pairs that score ``upper`` or more are linked, those below ``lower``
        are rejected, and those between are for review. Both are infinite if the fit found no second
        class.
    scores : ndarray
        The score of every possible pattern, or of a sample of them if they are too many to list.
    masses : ndarray
        The expected non-matches (first row) and matches (second row) at each of ``scores``.

    Notes
    -----
    Rates are what the model expects among the candidate pairs. Their intervals show the
    uncertainty of the parameters with the rule held fixed, not the error of a wrong formula.

    Examples
    --------
    >>> import lcformula as lcf
    >>> res = lcf.lca("1", lcf.datasets.load("hospital_lnfn").data, freq_weights="count").fit()
    >>> rule = res.decision_rule(false_match=0.001, false_nonmatch=0.001)
    >>> round(rule.lower, 1), round(rule.upper, 1)
    (0.1, 2.0)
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
            # The fit's second class is spurious, so every pair counts as a non-match.
            self.masses = np.array([self.masses.sum(axis=0), np.zeros(len(self.scores))])
            self.thresholds = Thresholds(np.inf, np.inf)
        self.lower, self.upper = self.thresholds.lower, self.thresholds.upper
        self._decision_chances = self.thresholds.chances(self.scores)

    def classify(self, data: Any = None) -> pd.Series:
        """Decide each row of comparisons.

        Parameters
        ----------
        data : DataFrame, optional
            The model's fields and any covariates. By default the rows that were fitted.

        Returns
        -------
        Series
            The categorical ``decision``, indexed like the rows: "nonlink", "review" or "link".

        Notes
        -----
        A rule with ``randomize=True`` draws one lot for each row, however many pairs the row stands
        for, and draws the same lots on every call.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_lnfn").data
        >>> rule = lcf.lca("1", table, freq_weights="count").fit().decision_rule(0.001, 0.001)
        >>> table["count"].groupby(rule.classify(table), observed=True).sum().to_dict()
        {'nonlink': 13706171, 'review': 82405, 'link': 876572}
        """
        rows, pattern_of_row, index = self._estimate.table.encode_rows(data)
        scores = self._estimate.score(rows)[pattern_of_row]
        decisions = self.thresholds.decide(scores, np.random.default_rng(self._seed))
        return pd.Series(
            pd.Categorical.from_codes(decisions, DECISIONS), index=index, name="decision"
        )

    @property
    def expected(self) -> pd.DataFrame:
        """The expected numbers of pairs, by decision and true status.

        The rows are "link", "review" and "nonlink", and the columns "non-matches" and "matches".

        Examples
        --------
        >>> import lcformula as lcf
        >>> res = lcf.lca("1", lcf.datasets.load("hospital_lnfn").data, freq_weights="count").fit()
        >>> res.decision_rule(0.001, 0.001).expected.round(-2).astype(int)
                 non-matches  matches
        link            9300   867000
        review         55100     8900
        nonlink     13724400      400
        """
        counts = self._decision_chances @ self.masses.T
        return pd.DataFrame(counts, index=list(DECISIONS), columns=["non-matches", "matches"])[::-1]

    @cached_property
    def _counts(self) -> Array:
        """The expected numbers of pairs: (classes, decisions)."""
        return self.masses @ self._decision_chances.T

    @cached_property
    def _count_gradients(self) -> Array:
        """The gradients of the expected numbers of pairs: (classes, decisions, parameters)."""
        estimate, space = self._estimate, self._space
        mixture = Mixture(estimate.structure, space.rows).evaluate(estimate.params[None])
        component_masses = np.exp(mixture.log_joint) * space.weight
        gradients = []
        for is_in_class in estimate.structure.class_indicator:
            masses = component_masses * is_in_class[:, None]
            gradients.append(
                [mixture.gradient(masses * chances)[0] for chances in self._decision_chances]
            )
        return np.array(gradients)

    def rates(self, alpha: float = 0.05) -> pd.DataFrame:
        """Tabulate the expected error rates and the share of pairs to review, with intervals.

        Parameters
        ----------
        alpha : float, default 0.05
            The intervals have confidence ``1 - alpha``.

        Returns
        -------
        DataFrame
            The rows are "false_match", "false_nonmatch", "false_discovery" and "review". Each
            ``rate`` is the expected ``pairs`` over a ``denominator``, and ``of`` says what that
            counts. ``lower`` and ``upper`` are by the delta method on the logit scale, and are NaN
            for a rate of 0 or 1.

        Examples
        --------
        >>> import lcformula as lcf
        >>> res = lcf.lca("1", lcf.datasets.load("hospital_lnfn").data, freq_weights="count").fit()
        >>> res.decision_rule(0.001, 0.001).rates()[["rate", "lower", "upper", "of"]].round(5)
                            rate    lower    upper           of
        false_match      0.00068  0.00067  0.00068  non-matches
        false_nonmatch   0.00044  0.00043  0.00045      matches
        false_discovery  0.01067  0.01061  0.01072        links
        review           0.00437  0.00435  0.00438        pairs
        """
        rows = {name: self._rate_with_interval(rate, alpha) for name, rate in _RATES.items()}
        columns = ["rate", "lower", "upper", "pairs", "denominator", "of"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns)

    def _rate_with_interval(self, rate: _Rate, alpha: float) -> list[float | str]:
        """One row of :meth:`rates`."""
        is_event, is_other = np.zeros((2, *self._counts.shape), dtype=bool)
        is_event[rate.numerator] = True
        is_other[rate.denominator] = True
        is_other &= ~is_event
        events, others = self._counts[is_event].sum(), self._counts[is_other].sum()
        lower = upper = np.nan
        if min(events, others) > 0:
            log_odds = np.log([events / others])
            gradient = (
                self._count_gradients[is_event].sum(axis=0) / events
                - self._count_gradients[is_other].sum(axis=0) / others
            )
            interval = self._covariance.probability_interval(log_odds, gradient[:, None], alpha)
            lower, upper = interval.lower[0], interval.upper[0]
        total = events + others
        return [events / total if events else 0.0, lower, upper, events, total, rate.unit]

    def _rate(self, name: str) -> float:
        rate = _RATES[name]
        events, total = self._counts[rate.numerator].sum(), self._counts[rate.denominator].sum()
        return float(events / total) if events else 0.0

    @property
    def false_match(self) -> float:
        """The expected share of the non-matches that are linked: Fellegi and Sunter's mu.

        Examples
        --------
        Patterns are linked whole, so the rate stays below its target.

        >>> import lcformula as lcf
        >>> res = lcf.lca("1", lcf.datasets.load("hospital_lnfn").data, freq_weights="count").fit()
        >>> round(res.decision_rule(false_match=0.001).false_match, 5)
        0.00068
        """
        return self._rate("false_match")

    @property
    def false_nonmatch(self) -> float:
        """The expected share of the matches that are rejected without review: lambda.

        Examples
        --------
        >>> import lcformula as lcf
        >>> res = lcf.lca("1", lcf.datasets.load("hospital_lnfn").data, freq_weights="count").fit()
        >>> round(res.decision_rule(false_nonmatch=0.01).false_nonmatch, 4)
        0.0053
        """
        return self._rate("false_nonmatch")

    @property
    def false_discovery(self) -> float:
        """The expected share of the links that are false, or 0 if nothing is linked.

        Examples
        --------
        >>> import lcformula as lcf
        >>> res = lcf.lca("1", lcf.datasets.load("hospital_lnfn").data, freq_weights="count").fit()
        >>> round(res.decision_rule(probability=0.5).false_discovery, 4)
        0.0017
        """
        return self._rate("false_discovery")

    @property
    def review_load(self) -> float:
        """The expected number of pairs that fall between the thresholds, and so need review.

        Examples
        --------
        >>> import lcformula as lcf
        >>> res = lcf.lca("1", lcf.datasets.load("hospital_lnfn").data, freq_weights="count").fit()
        >>> round(res.decision_rule(0.001, 0.001).review_load, -2)
        64000.0
        """
        return float(self.expected.loc["review"].sum())

    def summary(self, alpha: float = 0.05) -> Summary:
        """Summarise the thresholds and the error rates.

        Parameters
        ----------
        alpha : float, default 0.05
            The intervals have confidence ``1 - alpha``.

        Returns
        -------
        Summary
            The thresholds as scores and as probabilities, the expected links, and :meth:`rates`.

        Examples
        --------
        >>> import lcformula as lcf
        >>> res = lcf.lca("1", lcf.datasets.load("hospital_ssn").data, freq_weights="count").fit()
        >>> print(res.decision_rule(probability=(0.1, 0.9)).summary())
        Decision rule
        =============
        Link            at or above 3.51 bits (probability 0.9000)
        Review          from -2.83 bits (probability 0.1000)
        Expected links  121,437
        <BLANKLINE>
        Error rates
                                     rate        95% interval              expected pairs
        ---------------------------------------------------------------------------------
        False match (mu)          0.00222  [0.00186, 0.00265]  732 of 329,598 non-matches
        False non-match (lambda)  0.05806  [0.05652, 0.05964]   15,127 of 260,530 matches
        False discovery           0.00602  [0.00503, 0.00722]        732 of 121,437 links
        To review                 0.34378  [0.34262, 0.34495]    202,876 of 590,128 pairs
        <BLANKLINE>
        Note: Rates are those that the model expects, and hold as far as it does.
        """
        overview = describe_thresholds(self.thresholds, self._probability_of_score)
        overview["Expected links"] = f"{self.expected.loc['link'].sum():,.0f}"
        rates = self.rates(alpha)
        columns = {
            "rate": [format_number(rate, _RATE_DIGITS) for rate in rates["rate"]],
            interval_heading(alpha): format_intervals(rates, _RATE_DIGITS),
            "expected pairs": [
                f"{row.pairs:,.0f} of {row.denominator:,.0f} {row.of}" for row in rates.itertuples()
            ],
        }
        rate_table = pd.DataFrame(columns, index=[rate.label for rate in _RATES.values()])
        tables = {"": fact_table(overview), "Error rates": rate_table}
        return Summary("Decision rule", tables, self._notes())

    def _probability_of_score(self, bits: float) -> float:
        return expit((bits + self._estimate.prior_bits) * math.log(2))

    def _notes(self) -> list[str]:
        if not self._has_second_class:
            return ["The table shows no second class, so nothing is linked."]
        notes = ["Rates are those that the model expects, and hold as far as it does."]
        if not self._space.is_exact:
            notes.append(
                f"Patterns are too many to list, so {N_SAMPLED_PATTERNS:,} were sampled "
                "by importance."
            )
        return notes


def describe_thresholds(
    thresholds: Thresholds, probability_of_score: Callable[[float], float]
) -> dict[str, str]:
    """The lines of a summary that say which scores are linked, reviewed and decided by lot."""

    def describe(bits: float) -> str:
        probability = probability_of_score(bits)
        return f"{format_number(bits, 2)} bits (probability {format_number(probability)})"

    lines = {"Link": "none"}
    if thresholds.upper < np.inf:
        lines["Link"] = f"at or above {describe(thresholds.upper)}"
    if thresholds.lower < thresholds.upper:
        lines["Review"] = f"from {describe(thresholds.lower)}"
    lots = {"Link by lot": thresholds.link_lot, "Reject by lot": thresholds.reject_lot}
    for label, (bits, chance) in lots.items():
        if chance:
            lines[label] = f"{chance:.1%} of the pairs at {format_number(bits, 2)} bits"
    return lines
