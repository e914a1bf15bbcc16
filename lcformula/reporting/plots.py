"""Plots in matplotlib. Each draws on ``ax``, or on a new figure, and returns the axes."""

from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.decision.rule import DecisionRule
from lcformula.decision.thresholds import Thresholds
from lcformula.diagnostics.evaluation import Evaluation
from lcformula.reporting.axes import (
    BLUE,
    GREY,
    GUIDE_WIDTH,
    LIGHT_GREY,
    ORANGE,
    add_legend,
    add_legend_above,
    label_rows,
    prepare_axes,
    series_style,
)
from lcformula.results.fitted import FittedResults
from lcformula.results.prediction import linkage_value
from lcformula.summaries.estimate_tables import interval_heading

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["dependence", "explain", "profiles", "roc", "scores", "weights"]

# This is every pair of seven fields. With more, the largest residuals are those that matter.
MOST_FIELD_PAIRS = 21
# The classes of a profile are spread over this share of a row, which leaves a gap between rows.
_CLASS_SPREAD = 0.6
# More bins would show where a threshold cuts more exactly, and make the shape more ragged.
_SCORE_BINS = 50
# The logarithmic axis of counts starts here, so that a single pair still shows as a bar.
_LEAST_PAIRS_SHOWN = 0.5
# The plot of weights reaches at most so far beyond its estimates.
_MARGIN_BITS = 5


def dependence(
    fits: FittedResults | pd.DataFrame | Mapping[str, Any], ax: "Axes | None" = None
) -> "Axes":
    """Plot the correlation that a fit leaves unexplained in each pair of fields.

    Parameters
    ----------
    fits : LatentClassResults, DataFrame or dict
        A fit, the table of its ``dependence()``, or several of either by name. The pairs shown are
        the first 21 of the first table, which are those with the largest residuals.
    ax : matplotlib Axes, optional
        Where to draw. By default in a new figure.

    Returns
    -------
    matplotlib Axes
        The plot, with a row for each pair of fields.

    Examples
    --------
    >>> import lcformula as lcf
    >>> model = lcf.lca("1", lcf.datasets.load("hospital_ssn").data, freq_weights="count")
    >>> fits = {"FS": model.fit(), "LL": model.with_formula("zip:tel | M==1").fit()}
    >>> ax = lcf.plots.dependence(fits)
    >>> [label.get_text() for label in ax.get_yticklabels()[:2]]
    ['last_name:sex', 'middle_initial:last_name']
    """
    fits_by_name = fits if isinstance(fits, Mapping) else {"": fits}
    tables = {
        name: fit if isinstance(fit, pd.DataFrame) else fit.dependence()
        for name, fit in fits_by_name.items()
    }
    pairs = next(iter(tables.values())).index[:MOST_FIELD_PAIRS]
    ax, handles, rows = prepare_axes(ax, len(pairs)), [], range(len(pairs))
    for index, table in enumerate(tables.values()):
        residuals = table["residual"].reindex(pairs)
        marker, colour = series_style(index)
        handles += ax.plot(residuals, rows, marker, color=colour, markersize=5)
        ax.hlines(rows, 0, residuals, color=LIGHT_GREY, linewidth=GUIDE_WIDTH, zorder=0)
    if len(tables) > 1:
        add_legend(ax, handles, tables)
    label_rows(ax, pairs)
    ax.set_xlabel("Correlation residual: observed less expected")
    return ax


def roc(evaluations: Evaluation | Mapping[str, Evaluation], ax: "Axes | None" = None) -> "Axes":
    """Plot the ROC curve of scores on reviewed pairs.

    Parameters
    ----------
    evaluations : Evaluation or dict of str to Evaluation
        What ``evaluate`` returned, or several by name. A single one with disputed labels also gets
        a curve for each of its other ``rulings``.
    ax : matplotlib Axes, optional
        Where to draw. By default in a new figure.

    Returns
    -------
    matplotlib Axes
        The plot, with each curve's AUC in the legend.

    Examples
    --------
    >>> import lcformula as lcf
    >>> pairs = lcf.Scenario(0.2, m=[0.9, 0.8, 0.8, 0.7], u=0.1).simulate(2000, truth=True)
    >>> res = lcf.lca("1", pairs.drop(columns="M")).fit()
    >>> ax = lcf.plots.roc(res.evaluate(pairs, labels="M"))
    >>> ax.get_legend().get_texts()[0].get_text()
    'as labelled: AUC 0.9889'
    """
    if isinstance(evaluations, Evaluation):
        evaluations = {"as labelled": evaluations, **evaluations.rulings}
    ax, handles = prepare_axes(ax), []
    ax.plot([0, 1], [0, 1], color=LIGHT_GREY, linewidth=GUIDE_WIDTH)
    for evaluation, style in zip(evaluations.values(), cycle(["-", "--", "-.", ":"])):
        curve = evaluation.roc
        handles += ax.plot(
            curve["false_positive_rate"], curve["true_positive_rate"], linestyle=style
        )
    labels = [f"{name}: AUC {evaluation.auc:.4f}" for name, evaluation in evaluations.items()]
    add_legend(ax, handles, labels, loc="lower right")
    # A good curve runs along the left and the top, where the frame would hide it.
    ax.set(
        xlabel="False positive rate", ylabel="True positive rate", xlim=(-0.01, 1), ylim=(0, 1.01)
    )
    return ax


def weights(fit: FittedResults, ax: "Axes | None" = None, alpha: float = 0.05) -> "Axes":
    """Plot the match weight, log2(m/u), of each level of each field, with its interval.

    Parameters
    ----------
    fit : LatentClassResults
        A fit with two classes.
    ax : matplotlib Axes, optional
        Where to draw. By default in a new figure.
    alpha : float, default 0.05
        The intervals have confidence ``1 - alpha``.

    Returns
    -------
    matplotlib Axes
        The plot, with a row for each level. A hollow point is on a boundary, and has no interval.
        A very wide interval runs off the plot.

    Examples
    --------
    >>> import lcformula as lcf
    >>> res = lcf.lca("1", lcf.datasets.load("hospital_ssn").data, freq_weights="count").fit()
    >>> ax = lcf.plots.weights(res, alpha=0.01)
    >>> ax.get_xlabel()
    'Weight, log2(m/u), with 99% interval'
    >>> ax.figure.savefig("weights.png")
    """
    table = fit.weights(alpha)
    ax, rows = prepare_axes(ax, len(table)), np.arange(len(table))
    colours = np.where(table["estimate"] > 0, BLUE, ORANGE)
    ax.hlines(rows, table["lower"], table["upper"], color=colours.tolist())
    faces = np.where(table["lower"].isna(), "#ffffff", colours)
    ax.scatter(
        table["estimate"], rows, s=22, c=faces.tolist(), edgecolors=colours.tolist(), zorder=3
    )
    # The interval of a level that hardly occurs can be so wide that it would hide all the others.
    left, right = ax.get_xlim()
    weights = table["estimate"][np.isfinite(table["estimate"])]
    ax.set_xlim(max(left, weights.min() - _MARGIN_BITS), min(right, weights.max() + _MARGIN_BITS))
    label_rows(ax, (f"{field} = {level}" for field, level in table.index))
    ax.set_xlabel(f"Weight, log2(m/u), with {interval_heading(alpha)}")
    return ax


def profiles(fit: FittedResults, ax: "Axes | None" = None, alpha: float = 0.05) -> "Axes":
    """Plot the probability of each result in each class, with its interval.

    Parameters
    ----------
    fit : LatentClassResults
        A fit with any number of classes.
    ax : matplotlib Axes, optional
        Where to draw. By default in a new figure.
    alpha : float, default 0.05
        The intervals have confidence ``1 - alpha``.

    Returns
    -------
    matplotlib Axes
        The plot, with a row for each level, or for the second alone of a field that has two. The
        legend gives the share of each class.

    Examples
    --------
    >>> import lcformula as lcf
    >>> results = lcf.Scenario(0.3, m=[0.9, 0.8, 0.7, 0.9], u=0.1).simulate(5000)
    >>> ax = lcf.plots.profiles(lcf.lca("1", results).fit())
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['M==0 (70%)', 'M==1 (30%)']
    """
    table, levels = fit.probabilities(alpha), _profile_levels(fit)
    ax, handles = prepare_axes(ax, profile_height(fit)), []
    for klass, class_table in table.groupby("M"):
        estimates = class_table.set_index(["field", "level"]).loc[levels]
        offset = _CLASS_SPREAD * ((klass + 0.5) / fit.model.classes - 0.5)
        heights = np.arange(len(levels)) + offset
        marker, colour = series_style(klass)
        ax.hlines(heights, estimates["lower"], estimates["upper"], color=colour)
        handles += ax.plot(estimates["estimate"], heights, marker, color=colour, markersize=5)
    labels = [f"M=={klass} ({share:.0%})" for klass, share in fit.shares.items()]
    add_legend_above(ax, handles, labels, ncols=5)
    label_rows(ax, (f"{name} = {level}" for name, level in levels))
    ax.set(xlabel=f"Probability, with {interval_heading(alpha)}", xlim=(-0.02, 1.02))
    return ax


def _profile_levels(fit: FittedResults) -> list[tuple[str, Any]]:
    """The field and level of each row of a profile. Of two levels, the second says it all."""
    rows = []
    for field in fit.model.table.fields:
        if not field.is_group:
            levels = field.levels[1:] if field.size == 2 else field.levels
            rows += [(field.name, level) for level in levels]
    return rows


def profile_height(fit: FittedResults) -> int:
    """The height of a fit's profile in rows of text, which grows with the classes on each level."""
    return len(_profile_levels(fit)) * (1 + fit.model.classes // 2)


def scores(
    fit: FittedResults, rule: DecisionRule | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Plot a histogram of the fitted pairs' scores, with the thresholds of a rule.

    Parameters
    ----------
    fit : LatentClassResults
        A fit with two classes.
    rule : DecisionRule, optional
        Whose thresholds to mark. By default that which links at probability 0.5.
    ax : matplotlib Axes, optional
        Where to draw. By default in a new figure.

    Returns
    -------
    matplotlib Axes
        The plot of the expected matches and non-matches, on a logarithmic scale.

    Examples
    --------
    >>> import lcformula as lcf
    >>> res = lcf.lca("1", lcf.datasets.load("hospital_lnfn").data, freq_weights="count").fit()
    >>> ax = lcf.plots.scores(res, res.decision_rule(score=(0, 8)))
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['expected non-matches', 'expected matches', 'link from 8.00', 'review from 0.00']
    """
    table, rule = fit.model.table, rule or fit.decision_rule()
    masses = table.candidates * fit.estimate.posterior(table.rows)
    return score_histogram(fit.estimate.score(table.rows), masses, rule.thresholds, ax)


def score_histogram(
    bits: Array, masses: Array, thresholds: Thresholds, ax: "Axes | None" = None
) -> "Axes":
    """Plot scores in bits, weighted by their (2, scores) expected non-matches and matches."""
    ax, edges = prepare_axes(ax), np.histogram_bin_edges(bits, _SCORE_BINS)
    handles: list[Any] = []
    for mass, colour in zip(masses, (ORANGE, BLUE), strict=True):
        heights, _ = np.histogram(bits, edges, weights=mass)
        handles.append(ax.stairs(heights, edges, fill=True, color=colour, alpha=0.55))
    labels = ["expected non-matches", "expected matches"]
    lines = {"link from": (thresholds.upper, "-")}
    if thresholds.lower < thresholds.upper:
        lines["review from"] = (thresholds.lower, "--")
    for label, (threshold, style) in lines.items():
        if np.isfinite(threshold):
            handles.append(ax.axvline(threshold, color="black", linestyle=style, linewidth=1))
            labels.append(f"{label} {threshold:.2f}")
    ax.set(xlabel="Score in bits", ylabel="Pairs", yscale="log", ylim=(_LEAST_PAIRS_SHOWN, None))
    add_legend_above(ax, handles, labels, ncols=4, columnspacing=1)
    return ax


def explain(fit: FittedResults, pair: Any, ax: "Axes | None" = None) -> "Axes":
    """Plot a waterfall from the weight of each field to the score of one pair.

    Parameters
    ----------
    fit : LatentClassResults
        A fit with two classes.
    pair : dict, Series or DataFrame of one row
        The pair's level on each field, and any covariates; or a row of a linkage's ``pairs``.
    ax : matplotlib Axes, optional
        Where to draw. By default in a new figure.

    Returns
    -------
    matplotlib Axes
        The plot, with a bar for each part of ``fit.explain(pair)`` and one for their sum.

    Examples
    --------
    >>> import lcformula as lcf
    >>> scenario = lcf.Scenario(0.2, m={"name": 0.9, "dob": 0.95, "zip": 0.7}, u=0.05)
    >>> res = lcf.lca("1", scenario.simulate(10_000)).fit()
    >>> ax = lcf.plots.explain(res, {"name": 1, "dob": 1, "zip": 0})
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['name = 1', 'dob = 1', 'zip = 0', 'score']
    """
    # A row of a linkage's pairs has its own probability, which its levels alone do not give.
    probability = linkage_value(fit.estimate, pair, "probability")
    if probability is None:
        probability = fit.predict(pair).iloc[0]
    return waterfall(fit.explain(pair), probability, ax)


def waterfall(parts: pd.Series, probability: float, ax: "Axes | None" = None) -> "Axes":
    """Plot the parts of a score in bits, each starting where the last ended, and then their sum."""
    widths = pd.concat([parts, pd.Series({"score": parts.sum()})])
    starts = np.append(parts.cumsum() - parts, 0)
    ax = score_bars(widths, f"Bits; the probability of a match is {probability:.4f}", ax, starts)
    ax.patches[-1].set_facecolor(GREY)
    return ax


def score_bars(
    bits: pd.Series, label: str, ax: "Axes | None" = None, starts: Array | float = 0
) -> "Axes":
    """Plot a horizontal bar for each score, named by its index, on an axis with this label."""
    # Bars are thicker than points, and their figure is two rows taller.
    ax = prepare_axes(ax, len(bits) + 2)
    colours = [BLUE if width >= 0 else ORANGE for width in bits]
    container = ax.barh(range(len(bits)), bits.to_numpy(), left=starts, color=colours)
    ax.bar_label(container, [f"{width:+z.2f}" for width in bits], padding=3, fontsize="small")
    # The numbers at the ends of the bars need room on both sides.
    ax.use_sticky_edges = False
    ax.margins(x=0.12)
    label_rows(ax, bits.index)
    ax.set_xlabel(label)
    return ax
