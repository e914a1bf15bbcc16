"""Plots in matplotlib. Each draws on ``ax``, or on a new figure, and returns the axes."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.decision.rule import DecisionRule
from lcformula.decision.thresholds import Thresholds
from lcformula.diagnostics.evaluation import Evaluation
from lcformula.results.fitted import FittedResults
from lcformula.results.prediction import stated

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["dependence", "explain", "profiles", "roc", "scores", "weights"]

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#666666"
_PALETTE = (BLUE, ORANGE, "#009e73", "#cc79a7", GREY)
MOST_PAIRS = 21


def _axes(ax: "Axes | None", rows: int = 12) -> "Axes":
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=figure_size(rows), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def figure_size(rows: int) -> tuple[float, float]:
    return 7.0, 1.1 + 0.23 * max(rows, 6)


def _label_rows(ax: "Axes", labels: Iterable[object]) -> None:
    names = [str(label) for label in labels]
    # A field's name may hold dollar signs, which matplotlib would typeset.
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.axvline(0, color=GREY, linewidth=0.8)


def _legend(ax: "Axes", handles: list[Any], labels: Iterable[str], **options: Any) -> None:
    for text in ax.legend(handles, list(labels), frameon=False, **options).get_texts():
        text.set_parse_math(False)


def dependence(
    fits: FittedResults | pd.DataFrame | Mapping[str, Any], ax: "Axes | None" = None
) -> "Axes":
    """The largest correlation residuals of a fit, a ``dependence()`` table, or several by name."""
    named = fits if isinstance(fits, Mapping) else {"": fits}
    tables = {
        name: own if isinstance(own, pd.DataFrame) else own.dependence()
        for name, own in named.items()
    }
    pairs = next(iter(tables.values())).index[:MOST_PAIRS]
    ax, handles = _axes(ax, len(pairs)), []
    for place, table in enumerate(tables.values()):
        residuals = table["residual"].reindex(pairs)
        marker, colour = "osD^v"[place % 5], _PALETTE[place % 5]
        handles += ax.plot(residuals, range(len(pairs)), marker, color=colour, markersize=5)
        ax.hlines(range(len(pairs)), 0, residuals, color="#cccccc", linewidth=0.8, zorder=0)
    if len(tables) > 1:
        _legend(ax, handles, tables)
    _label_rows(ax, pairs)
    ax.set_xlabel("Correlation residual: observed less expected")
    return ax


def roc(evaluations: Evaluation | Mapping[str, Evaluation], ax: "Axes | None" = None) -> "Axes":
    """The ROC curve of an evaluation and of its other rulings, or of several by name."""
    if isinstance(evaluations, Evaluation):
        evaluations = {"as labelled": evaluations, **evaluations.rulings}
    ax, handles = _axes(ax), []
    ax.plot([0, 1], [0, 1], color="#cccccc", linewidth=0.8)
    for place, evaluation in enumerate(evaluations.values()):
        curve, style = evaluation.roc, ("-", "--", "-.", ":")[place % 4]
        handles += ax.plot(
            curve["false_positive_rate"], curve["true_positive_rate"], linestyle=style
        )
    _legend(
        ax,
        handles,
        (f"{name}: AUC {own.auc:.4f}" for name, own in evaluations.items()),
        loc="lower right",
    )
    ax.set(
        xlabel="False positive rate", ylabel="True positive rate", xlim=(-0.01, 1), ylim=(0, 1.01)
    )
    return ax


def weights(fit: FittedResults, ax: "Axes | None" = None, alpha: float = 0.05) -> "Axes":
    """Each level's weight with its interval. A hollow point is on a boundary, and has none."""
    table = fit.weights(alpha)
    ax, rows = _axes(ax, len(table)), np.arange(len(table))
    colours = np.where(table["estimate"] > 0, BLUE, ORANGE)
    ax.hlines(rows, table["lower"], table["upper"], color=colours.tolist())
    faces = np.where(table["lower"].isna(), "#ffffff", colours)
    ax.scatter(
        table["estimate"], rows, s=22, c=faces.tolist(), edgecolors=colours.tolist(), zorder=3
    )
    _label_rows(ax, (f"{field} = {level}" for field, level in table.index))
    ax.set_xlabel(f"Weight, log2(m/u), with {100 * (1 - alpha):g}% interval")
    return ax


def profile_rows(fit: FittedResults) -> list[tuple[str, Any]]:
    """Every level of every field, but of two levels only the second."""
    fields = (field for field in fit.model.table.fields if not field.is_group)
    return [(field.name, level) for field in fields for level in field.levels[field.size == 2 :]]


def profiles(fit: FittedResults, ax: "Axes | None" = None, alpha: float = 0.05) -> "Axes":
    """The probability of each result in each class, with its interval."""
    table, rows, classes = fit.probabilities(alpha), profile_rows(fit), fit.model.classes
    ax, handles = _axes(ax, len(rows) * (1 + classes // 2)), []
    for klass, of_class in table.groupby("M"):
        found = of_class.set_index(["field", "level"]).loc[rows]
        heights = np.arange(len(rows)) + 0.6 * ((klass + 0.5) / classes - 0.5)
        marker, colour = "osD^v"[(klass + klass // 5) % 5], _PALETTE[klass % 5]
        ax.hlines(heights, found["lower"], found["upper"], color=colour)
        handles += ax.plot(found["estimate"], heights, marker, color=colour, markersize=5)
    labels = (f"M=={klass} ({share:.0%})" for klass, share in fit.shares.items())
    _legend(
        ax, handles, labels, ncols=5, loc="lower center", bbox_to_anchor=(0.5, 1), fontsize="small"
    )
    _label_rows(ax, (f"{name} = {level}" for name, level in rows))
    ax.set(xlabel=f"Probability, with {100 * (1 - alpha):g}% interval", xlim=(-0.02, 1.02))
    return ax


def scores(
    fit: FittedResults, rule: DecisionRule | None = None, ax: "Axes | None" = None
) -> "Axes":
    """The fitted pairs by score, as expected matches and non-matches, with a rule's thresholds."""
    table, thresholds = fit.model.table, (rule or fit.decision_rule()).thresholds
    return score_histogram(
        fit.estimate.score(table.rows),
        table.candidates * fit.estimate.posterior(table.rows),
        thresholds,
        ax,
    )


def score_histogram(
    bits: Array, masses: Array, thresholds: Thresholds, ax: "Axes | None" = None
) -> "Axes":
    """From scores and their (2, scores) expected non-matches and matches."""
    ax, edges = _axes(ax), np.histogram_bin_edges(bits, 50)
    handles: list[Any] = [
        ax.stairs(
            np.histogram(bits, edges, weights=mass)[0], edges, fill=True, color=colour, alpha=0.55
        )
        for mass, colour in zip(masses, (ORANGE, BLUE), strict=True)
    ]
    labels = ["expected non-matches", "expected matches"]
    lines = {"link from": (thresholds.upper, "-")}
    if thresholds.lower < thresholds.upper:
        lines["review from"] = (thresholds.lower, "--")
    for label, (threshold, style) in lines.items():
        if np.isfinite(threshold):
            handles.append(ax.axvline(threshold, color="black", linestyle=style, linewidth=1))
            labels.append(f"{label} {threshold:.2f}")
    ax.set(xlabel="Score in bits", ylabel="Pairs", yscale="log", ylim=(0.5, None))
    _legend(
        ax,
        handles,
        labels,
        ncols=4,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        fontsize="small",
        columnspacing=1,
    )
    return ax


def explain(fit: FittedResults, pair: Any, ax: "Axes | None" = None) -> "Axes":
    """A waterfall from each field's weight to one pair's score."""
    probability = stated(fit.estimate, pair, "probability")
    if probability is None:
        probability = fit.predict(pair).iloc[0]
    return waterfall(fit.explain(pair), probability, ax)


def waterfall(parts: pd.Series, probability: float, ax: "Axes | None" = None) -> "Axes":
    """From the parts of a score, in bits, to their sum."""
    label = f"Bits; the probability of a match is {probability:.4f}"
    widths = pd.concat([parts, pd.Series({"score": parts.sum()})])
    ax = bars(widths, label, ax, np.append(parts.cumsum() - parts, 0))
    ax.patches[-1].set_facecolor(GREY)
    return ax


def bars(
    bits: pd.Series, label: str, ax: "Axes | None" = None, starts: Array | float = 0
) -> "Axes":
    """A labelled bar for each of some scores."""
    ax, colours = _axes(ax, len(bits) + 2), [BLUE if width >= 0 else ORANGE for width in bits]
    drawn = ax.barh(range(len(bits)), bits.to_numpy(), left=starts, color=colours)
    ax.bar_label(drawn, [f"{width:+z.2f}" for width in bits], padding=3, fontsize="small")
    ax.use_sticky_edges = False
    ax.margins(x=0.12)
    _label_rows(ax, bits.index)
    ax.set_xlabel(label)
    return ax
