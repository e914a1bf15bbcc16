"""Scores and links against reviewed labels, with sampling weights."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from lcformula._typing import Array
from lcformula.diagnostics.labelled import LabelCounts
from lcformula.diagnostics.roc import roc_curve
from lcformula.summaries.document import Summary, SummaryDisplay, format_number
from lcformula.summaries.estimate_tables import format_intervals, interval_heading

# The bands of probability narrow toward 0 and 1, where most pairs lie.
_CALIBRATION_EDGES = np.array([0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1])
# Two areas this close differ only by rounding.
_SAME_AREA = 1e-9
# A variance this small is that of a share of 0 or 1, but for rounding.
_LEAST_VARIANCE = 1e-24
_COLUMNS = ["estimate", "lower", "upper", "reviewed"]


@dataclass(frozen=True, repr=False)
class Evaluation(SummaryDisplay):
    """How well scores and links agree with the labels of reviewed pairs.

    :meth:`LatentClassResults.evaluate` returns one, as does :meth:`LinkageResults.evaluate` for
    reviewed pairs. It prints as its summary.

    Attributes
    ----------
    metrics : DataFrame
        The rows are "auc", "precision", "recall", "specificity" and "f1". The columns are the
        ``estimate``, the ``lower`` and ``upper`` ends of its interval, and the number of
        ``reviewed`` pairs behind it. F1 has only an estimate.
    roc : DataFrame
        A row for each ``threshold`` in bits, from the top down, with the ``false_positive_rate``,
        ``true_positive_rate`` and ``precision`` of linking at or above it.
    calibration : DataFrame
        A row for each band of probability that has reviewed pairs, such as "0.9 to 0.99". It has
        their mean ``probability``, and the share of matches among them in the columns of
        ``metrics``.
    rulings : dict of str to Evaluation
        If some labels are disputed, the evaluation with those "reversed", "all non-matches" and
        "all matches". Otherwise it is empty.
    alpha : float
        The intervals have confidence ``1 - alpha``.
    notes : tuple of str
        What these labels cannot estimate.

    Notes
    -----
    For a fit, the AUC and the ROC curve rank by the model's exact likelihood ratio, as Xu et al.
    (2019) do. The scores of ``predict`` put a floor under probabilities of 0. Where that changes
    the AUC, ``metrics`` has a further row "auc_floored" for those scores.

    Proportions have Korn and Graubard's intervals. The AUC's interval is on the logit scale, with
    the larger of DeLong's and of Hanley and McNeil's variance.

    Examples
    --------
    >>> import lcformula as lcf
    >>> pairs = lcf.Scenario(0.2, m=[0.9, 0.8, 0.8, 0.7], u=0.1).simulate(2000, truth=True)
    >>> res = lcf.lca("1", pairs.drop(columns="M")).fit()
    >>> res.evaluate(pairs, labels="M").metrics.round(3)
                 estimate  lower  upper  reviewed
    auc             0.989  0.979  0.994    2000.0
    precision       0.924  0.895  0.948     423.0
    recall          0.909  0.878  0.935     430.0
    specificity     0.980  0.971  0.986    1570.0
    f1              0.917    NaN    NaN       NaN
    """

    metrics: pd.DataFrame
    roc: pd.DataFrame
    calibration: pd.DataFrame
    rulings: dict[str, "Evaluation"]
    alpha: float
    notes: tuple[str, ...] = ()

    @property
    def auc(self) -> float:
        """The area under the ROC curve: the chance that a match outscores a non-match.

        Ties count half.

        Examples
        --------
        >>> import lcformula as lcf
        >>> pairs = lcf.Scenario(0.2, m=[0.9, 0.8, 0.8, 0.7], u=0.1).simulate(2000, truth=True)
        >>> res = lcf.lca("1", pairs.drop(columns="M")).fit()
        >>> round(res.evaluate(pairs, labels="M").auc, 3)
        0.989
        """
        return float(self.metrics.loc["auc", "estimate"])

    @property
    def precision(self) -> float:
        """The share of the links that are matches, or NaN if no reviewed pair is linked.

        Examples
        --------
        >>> import lcformula as lcf
        >>> pairs = lcf.Scenario(0.2, m=[0.9, 0.8, 0.8, 0.7], u=0.1).simulate(2000, truth=True)
        >>> res = lcf.lca("1", pairs.drop(columns="M")).fit()
        >>> round(res.evaluate(pairs, labels="M").precision, 3)
        0.924
        """
        return float(self.metrics.loc["precision", "estimate"])

    @property
    def recall(self) -> float:
        """The share of the matches that are linked. A pair that a rule leaves to review is not.

        Examples
        --------
        >>> import lcformula as lcf
        >>> pairs = lcf.Scenario(0.2, m=[0.9, 0.8, 0.8, 0.7], u=0.1).simulate(2000, truth=True)
        >>> res = lcf.lca("1", pairs.drop(columns="M")).fit()
        >>> round(res.evaluate(pairs, labels="M").recall, 3)
        0.909
        """
        return float(self.metrics.loc["recall", "estimate"])

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall.

        Examples
        --------
        >>> import lcformula as lcf
        >>> pairs = lcf.Scenario(0.2, m=[0.9, 0.8, 0.8, 0.7], u=0.1).simulate(2000, truth=True)
        >>> res = lcf.lca("1", pairs.drop(columns="M")).fit()
        >>> round(res.evaluate(pairs, labels="M").f1, 3)
        0.917
        """
        return float(self.metrics.loc["f1", "estimate"])

    def summary(self) -> Summary:
        """Summarise the metrics and the calibration.

        Returns
        -------
        Summary
            Those two tables, the metrics under any other ``rulings``, and the ``notes``.

        Examples
        --------
        >>> import lcformula as lcf
        >>> pairs = lcf.Scenario(0.2, m=[0.9, 0.8, 0.8, 0.7], u=0.1).simulate(2000, truth=True)
        >>> res = lcf.lca("1", pairs.drop(columns="M")).fit()
        >>> print(res.evaluate(pairs, labels="M").summary())
        Evaluation on reviewed pairs
        ============================
                     estimate      95% interval  reviewed pairs
        -------------------------------------------------------
        auc            0.9889  [0.9792, 0.9941]           2,000
        precision      0.9243  [0.8949, 0.9477]             423
        recall         0.9093  [0.8781, 0.9347]             430
        specificity    0.9796  [0.9713, 0.9860]           1,570
        f1             0.9168
        <BLANKLINE>
        Calibration
                     mean probability  share of matches       95% interval  reviewed pairs
        ----------------------------------------------------------------------------------
        0 to 0.01             6.4e-04            0.0020  [2.4e-04, 0.0070]           1,024
        0.01 to 0.1            0.0253            0.0168   [0.0073, 0.0328]             477
        0.1 to 0.3             0.2856            0.2222   [0.0281, 0.6001]               9
        0.3 to 0.5             0.3939            0.4030   [0.2849, 0.5300]              67
        0.5 to 0.7             0.6144            0.6269   [0.5001, 0.7420]              67
        0.9 to 0.99            0.9702            0.9744   [0.9412, 0.9916]             195
        0.99 to 1              0.9990            0.9876   [0.9558, 0.9985]             161
        """
        calibration = self._formatted(self.calibration, "share of matches")
        calibration.insert(0, "mean probability", self.calibration["probability"])
        tables = {"": self._formatted(self.metrics, "estimate"), "Calibration": calibration}
        if self.rulings:
            estimates = {name: ruling.metrics["estimate"] for name, ruling in self.rulings.items()}
            tables["Other rulings on the disputed labels"] = pd.DataFrame(estimates).T
        return Summary("Evaluation on reviewed pairs", tables, self.notes)

    def _formatted(self, frame: pd.DataFrame, heading: str) -> pd.DataFrame:
        columns = {
            heading: [format_number(value) for value in frame["estimate"]],
            interval_heading(self.alpha): format_intervals(frame),
            "reviewed pairs": [format_number(value, 0) for value in frame["reviewed"]],
        }
        return pd.DataFrame(columns, index=frame.index)


def evaluate_against_labels(
    scores: Array, probability: Array, linked: Array, status: LabelCounts, alpha: float
) -> Evaluation:
    """Compare each row's scores, probability of a match and decision with its labels.

    ``scores`` is (2, rows): the model's exact log likelihood ratios, then the floored ones.
    ``linked`` says for each row whether it is a link.
    """
    counts, weights = status.counts, status.weights
    curve, floored_curve = (roc_curve(ranking, counts, weights, alpha) for ranking in scores)
    metrics = {"auc": [curve.area, curve.lower, curve.upper, counts.sum()]}
    if abs(floored_curve.area - curve.area) > _SAME_AREA:
        floored_auc = floored_curve.area, floored_curve.lower, floored_curve.upper
        metrics["auc_floored"] = [*floored_auc, counts.sum()]
    metrics |= _link_metrics(linked, counts, weights, alpha)
    return Evaluation(
        metrics=pd.DataFrame.from_dict(metrics, orient="index", columns=_COLUMNS),
        roc=curve.points,
        calibration=_calibration(probability, counts, weights, alpha),
        rulings={
            name: evaluate_against_labels(scores, probability, linked, ruling, alpha)
            for name, ruling in _other_rulings(status).items()
        },
        alpha=alpha,
    )


def _link_metrics(
    linked: Array, counts: Array, weights: Array, alpha: float
) -> dict[str, list[float]]:
    nonmatches, matches = counts.T
    true_links, false_links = matches * linked, nonmatches * linked
    missed_links, true_nonlinks = matches * ~linked, nonmatches * ~linked
    successes, errors = weights @ true_links, weights @ (false_links + missed_links)
    f1 = 2 * successes / (2 * successes + errors) if successes else 0.0
    return {
        "precision": _proportion(true_links, false_links, weights, alpha),
        "recall": _proportion(true_links, missed_links, weights, alpha),
        "specificity": _proportion(true_nonlinks, false_links, weights, alpha),
        "f1": [f1, np.nan, np.nan, np.nan],
    }


def _other_rulings(status: LabelCounts) -> dict[str, LabelCounts]:
    """The labels under each other way of settling the disputed ones."""
    if status.disputed is None:
        return {}
    undisputed = status.counts - status.disputed
    disputed_total = status.disputed.sum(axis=1, keepdims=True)
    rulings = {
        "reversed": status.disputed[:, ::-1],
        "all non-matches": disputed_total * [1, 0],
        "all matches": disputed_total * [0, 1],
    }
    return {
        name: LabelCounts(undisputed + counts, status.weights) for name, counts in rulings.items()
    }


def _proportion(successes: Array, failures: Array, weights: Array, alpha: float) -> list[float]:
    """The weighted share of successes, the ends of its interval, and the number of pairs.

    The interval is Korn and Graubard's: Clopper and Pearson's at the effective sample size.
    """
    trials = successes + failures
    total = weights @ trials
    if not total:
        return [np.nan, np.nan, np.nan, 0]
    share = min(weights @ successes / total, 1)
    variance = weights**2 @ (successes * (1 - share) ** 2 + failures * share**2) / total**2
    # With few errors in the sample, their weights say little about the weights of those unseen. So
    # the effective size is at most Kish's, which depends on the weights alone.
    size = total**2 / (weights**2 @ trials)
    if variance > _LEAST_VARIANCE:
        size = min(share * (1 - share) / variance, size)
    hits = share * size
    lower = betaincinv(hits, size - hits + 1, alpha / 2) if share > 0 else 0.0
    upper = betaincinv(hits + 1, size - hits, 1 - alpha / 2) if share < 1 else 1.0
    return [share, lower, upper, trials.sum()]


def _calibration(probability: Array, counts: Array, weights: Array, alpha: float) -> pd.DataFrame:
    band_of_row = np.searchsorted(_CALIBRATION_EDGES[1:-1], probability, side="right")
    rows = {}
    for band in np.unique(band_of_row[counts.any(axis=1)]):
        nonmatches, matches = (counts * (band_of_row == band)[:, None]).T
        mean = np.average(probability, weights=weights * (nonmatches + matches))
        label = f"{_CALIBRATION_EDGES[band]:g} to {_CALIBRATION_EDGES[band + 1]:g}"
        rows[label] = [mean, *_proportion(matches, nonmatches, weights, alpha)]
    return pd.DataFrame.from_dict(rows, orient="index", columns=["probability", *_COLUMNS])
