"""Scores and links against reviewed labels, with sampling weights."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import betaincinv, expit, logit

from lcformula._typing import Array
from lcformula.diagnostics.labelled import LabelCounts
from lcformula.inference.covariance import critical_value
from lcformula.summaries.document import Summarised, Summary, number
from lcformula.summaries.estimate_tables import intervals, level_of_confidence

_CALIBRATION_EDGES = np.array([0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1])
_COLUMNS = ["estimate", "lower", "upper", "reviewed"]


@dataclass(frozen=True, repr=False)
class Evaluation(Summarised):
    """How well scores and links agree with labels.

    Attributes
    ----------
    metrics : DataFrame
        AUC, precision, recall and specificity with intervals, and F1. The AUC and the ROC curve
        rank by the model's exact likelihood ratio, as Xu et al. do. Scoring floors probabilities
        of 0; where that changes the ranking, ``auc_floored`` gives the AUC of the scores.
    roc : DataFrame
        False and true positive rate and precision at every threshold.
    calibration : DataFrame
        The mean probability against the share of matches, in bands of probability.
    rulings : dict of Evaluation
        If some labels are disputed: the same with those reversed, all non-matches, all matches.
    notes : tuple of str
        What these labels cannot estimate.
    """

    metrics: pd.DataFrame
    roc: pd.DataFrame
    calibration: pd.DataFrame
    rulings: dict[str, "Evaluation"]
    alpha: float
    notes: tuple[str, ...] = ()

    @property
    def auc(self) -> float:
        return float(self.metrics.loc["auc", "estimate"])

    @property
    def precision(self) -> float:
        return float(self.metrics.loc["precision", "estimate"])

    @property
    def recall(self) -> float:
        return float(self.metrics.loc["recall", "estimate"])

    @property
    def f1(self) -> float:
        return float(self.metrics.loc["f1", "estimate"])

    def summary(self) -> Summary:
        def shown(frame: pd.DataFrame, name: str) -> pd.DataFrame:
            columns = {
                name: [number(value) for value in frame["estimate"]],
                f"{level_of_confidence(self.alpha)} interval": intervals(frame),
                "reviewed pairs": [number(value, 0) for value in frame["reviewed"]],
            }
            return pd.DataFrame(columns, index=frame.index)

        calibration = shown(self.calibration, "share of matches")
        calibration.insert(0, "mean probability", self.calibration["probability"])
        tables = {"": shown(self.metrics, "estimate"), "Calibration": calibration}
        if self.rulings:
            others = {name: own.metrics["estimate"] for name, own in self.rulings.items()}
            tables["Other rulings on the disputed labels"] = pd.DataFrame(others).T
        return Summary("Evaluation on reviewed pairs", tables, self.notes)


def evaluate(
    scores: Array, probability: Array, linked: Array, status: LabelCounts, alpha: float
) -> Evaluation:
    """``scores`` is (2, rows): the model's exact log likelihood ratios, then the floored ones."""
    counts, weights, disputed = status
    nonmatches, matches = counts.T
    roc, auc = _roc(scores[0], counts, weights, alpha)
    floored = _roc(scores[1], counts, weights, alpha)[1]
    metrics = {
        "auc": auc,
        **({"auc_floored": floored} if abs(floored[0] - auc[0]) > 1e-9 else {}),
        "precision": proportion(matches * linked, nonmatches * linked, weights, alpha),
        "recall": proportion(matches * linked, matches * ~linked, weights, alpha),
        "specificity": proportion(nonmatches * ~linked, nonmatches * linked, weights, alpha),
    }
    found, wrong = weights @ (matches * linked), weights @ np.where(linked, nonmatches, matches)
    metrics["f1"] = [2 * found / (2 * found + wrong) if found else 0.0, np.nan, np.nan, np.nan]
    rulings = {}
    if disputed is not None:
        undisputed, both = counts - disputed, disputed.sum(axis=1, keepdims=True)
        for name, ruled in {
            "reversed": disputed[:, ::-1],
            "all non-matches": both * [1, 0],
            "all matches": both * [0, 1],
        }.items():
            rulings[name] = evaluate(
                scores, probability, linked, LabelCounts(undisputed + ruled, weights), alpha
            )
    table = pd.DataFrame.from_dict(metrics, orient="index", columns=_COLUMNS)
    return Evaluation(table, roc, _calibration(probability, counts, weights, alpha), rulings, alpha)


def proportion(yes: Array, no: Array, weights: Array, alpha: float) -> list[float]:
    """A weighted share, its interval, and the number of pairs behind it.

    The interval is Korn and Graubard's: Clopper and Pearson's at the effective sample size.
    """
    size, total = (yes + no).sum(), weights @ (yes + no)
    if not total:
        return [np.nan, np.nan, np.nan, 0]
    share = min(weights @ yes / total, 1)
    variance = weights**2 @ (yes * (1 - share) ** 2 + no * share**2) / total**2
    kish = total**2 / (weights**2 @ (yes + no))
    # With few errors in the sample, their weights say little about the weights of those unseen.
    effective = min(share * (1 - share) / variance, kish) if variance > 1e-24 else kish
    hits = share * effective
    lower = betaincinv(hits, effective - hits + 1, alpha / 2) if share > 0 else 0.0
    upper = betaincinv(hits + 1, effective - hits, 1 - alpha / 2) if share < 1 else 1.0
    return [share, lower, upper, size]


def _steps(scores: Array, masses: Array) -> tuple[Array, Array]:
    """The distinct scores from the top down, and (..., scores) masses summed within each."""
    thresholds, step = np.unique(-scores.round(8), return_inverse=True)
    return -thresholds, np.array([np.bincount(step, own) for own in masses])


def _placements(mass: Array) -> tuple[Array, float]:
    """For each class and score, the chance of ranking rightly against the other class; the AUC."""
    shares = mass / np.where(mass.any(axis=1), mass.sum(axis=1), np.nan)[:, None]
    above = shares.cumsum(axis=1) - shares / 2
    return np.array([above[1], 1 - above[0]]), float(shares[0] @ above[1])


def area_under_roc(scores: Array, counts: Array) -> float:
    """From (scores, 2) counts of non-matches and matches. Ties count half."""
    return _placements(_steps(scores, counts.T)[1])[1]


def _roc(
    scores: Array, counts: Array, weights: Array, alpha: float
) -> tuple[pd.DataFrame, list[float]]:
    """The curve, and its area with an interval on the logit scale."""
    reviewed = counts.any(axis=1)
    moments = np.vstack([counts.T * weights, counts.T * weights**2])[:, reviewed]
    thresholds, summed = _steps(scores[reviewed], moments)
    mass, squares = np.split(summed, 2)
    totals = np.where(mass.any(axis=1), mass.sum(axis=1), np.nan)[:, None]
    rates = mass.cumsum(axis=1) / totals
    placements, area = _placements(mass)
    ends = [area, area]
    if 1e-12 < area < 1 - 1e-12:
        delong = (squares * (placements - area) ** 2 / totals**2).sum()
        # DeLong's is too small when rare errors have not turned up. Hanley and McNeil's is a floor.
        spreads = np.array([2 * area**2 / (1 + area), area / (2 - area)]) - area**2
        hanley = spreads[::-1] @ (squares.sum(axis=1) / totals[:, 0] ** 2)
        spread = np.sqrt(max(delong, hanley)) / (area * (1 - area))
        ends = expit(logit(area) + critical_value(alpha) * spread * np.array([-1, 1])).tolist()
    curve = {
        "threshold": np.append(np.inf, thresholds),
        "false_positive_rate": np.append(0, rates[0]),
        "true_positive_rate": np.append(0, rates[1]),
        "precision": np.append(np.nan, mass[1].cumsum() / mass.sum(axis=0).cumsum()),
    }
    return pd.DataFrame(curve), [area, *ends, counts.sum()]


def _calibration(probability: Array, counts: Array, weights: Array, alpha: float) -> pd.DataFrame:
    band, rows = np.searchsorted(_CALIBRATION_EDGES[1:-1], probability, side="right"), {}
    for place in np.unique(band[counts.any(axis=1)]):
        inside = counts * (band == place)[:, None]
        mean = np.average(probability, weights=weights * inside.sum(axis=1))
        label = "{:g} to {:g}".format(*_CALIBRATION_EDGES[place : place + 2])
        rows[label] = [mean, *proportion(inside[:, 1], inside[:, 0], weights, alpha)]
    return pd.DataFrame.from_dict(rows, orient="index", columns=["probability", *_COLUMNS])
