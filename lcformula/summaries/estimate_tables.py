"""The tables of a fit's summary, with their numbers formatted."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from lcformula.inference.probabilities import Probabilities
from lcformula.summaries.document import format_interval, format_number

# A standard error this small is 0 but for rounding, so its estimate was fixed.
_FIXED_STD_ERR = 1e-12
# Weights are in bits, of which a hundredth is under 1% of the likelihood ratio.
_WEIGHT_DIGITS = 2

# A heading and its cells. These are kept in lists, since the headings of intervals repeat.
_Column = tuple[str, list[str]]


def level_of_confidence(alpha: float) -> str:
    """The confidence of an interval in words, such as "95%"."""
    return f"{100 * (1 - alpha):g}%"


def interval_heading(alpha: float) -> str:
    """The heading of a column of intervals, such as "95% interval"."""
    return f"{level_of_confidence(alpha)} interval"


def format_intervals(frame: pd.DataFrame, digits: int = 4) -> list[str]:
    """Format the ``lower`` and ``upper`` columns as an interval for each row."""
    return [
        format_interval(*ends, digits) for ends in zip(frame["lower"], frame["upper"], strict=True)
    ]


def format_estimate(row: pd.Series, digits: int = 4) -> str:
    """Format a row's ``estimate``, followed by its interval if it has one."""
    estimate = format_number(row["estimate"], digits)
    return f"{estimate} {format_interval(row['lower'], row['upper'], digits)}".strip()


def _marked_estimates(frame: pd.DataFrame) -> list[str]:
    """Format the estimates, with "(b)" after each that lies on the boundary."""
    marks = [" (b)" if on_boundary else "" for on_boundary in frame["boundary"]]
    return [
        format_number(value) + mark for value, mark in zip(frame["estimate"], marks, strict=True)
    ]


def _intervals_unless_fixed(frame: pd.DataFrame, digits: int = 4) -> list[str]:
    """Format the intervals, except that a fixed value must not look like a precise estimate."""
    return np.where(
        frame["std_err"] < _FIXED_STD_ERR, "fixed", format_intervals(frame, digits)
    ).tolist()


def _frame_from_columns(columns: Sequence[_Column], index: pd.Index) -> pd.DataFrame:
    headings, cells = zip(*columns, strict=True)
    return pd.DataFrame(list(zip(*cells, strict=True)), index=index, columns=list(headings))


def probability_table(probabilities: Probabilities, alpha: float) -> tuple[str, pd.DataFrame]:
    """The caption and the table of the fields' probabilities.

    Two classes of pairs get m, u and weights. Other models get each level in each class.
    """
    fields = [field for field in probabilities.fields if not field.is_group]
    labels = [(field.name, level) for field in fields for level in field.levels]
    index = pd.MultiIndex.from_tuples(labels, names=["field", "level"])
    # The table begins with a row for the share of each class.
    levels = probabilities.table(alpha).iloc[probabilities.classes :]

    def class_columns(klass: int, heading: str, rows: slice = slice(None)) -> list[_Column]:
        estimates = levels[levels["M"] == klass].iloc[rows]
        return [
            (heading, _marked_estimates(estimates)),
            (interval_heading(alpha), _intervals_unless_fixed(estimates)),
        ]

    def weight_columns(heading: str, weights: pd.DataFrame) -> list[_Column]:
        return [
            (heading, [format_number(weight, _WEIGHT_DIGITS) for weight in weights["estimate"]]),
            (interval_heading(alpha), _intervals_unless_fixed(weights, _WEIGHT_DIGITS)),
        ]

    is_of_pairs = probabilities.estimate.table.about == "pairs"
    columns = []
    if not (probabilities.classes == 2 and probabilities.ordered_field_indices and is_of_pairs):
        for klass in range(probabilities.classes):
            columns += class_columns(klass, f"M=={klass}")
        return "Probability of each level in each class", _frame_from_columns(columns, index)

    weights = probabilities.weights(alpha)
    if all(field.size == 2 and field.ordered for field in fields):
        # Binary fields need one row each, with the weights of both levels side by side.
        disagree, agree = slice(0, None, 2), slice(1, None, 2)
        index = index[agree].droplevel("level")
        columns += class_columns(1, "m", agree) + class_columns(0, "u", agree)
        columns += weight_columns("agree", weights.iloc[agree])
        columns += weight_columns("disagree", weights.iloc[disagree])
    else:
        columns += class_columns(1, "m") + class_columns(0, "u") + weight_columns("weight", weights)
    caption = "m = P(level | M==1), u = P(level | M==0), and weights log2(m/u) in bits"
    return caption, _frame_from_columns(columns, index)


def measure_table(estimates: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """Arrange estimates in a row for each test or group, and two columns for each measure.

    ``estimates`` is indexed by names such as "sensitivity(pcr)" and "prevalence[site=a]".
    """
    cells = pd.DataFrame(
        {"estimate": _marked_estimates(estimates), "interval": _intervals_unless_fixed(estimates)},
        index=pd.MultiIndex.from_tuples(map(_subject_and_measure, estimates.index)),
    )
    parts = [
        part.droplevel(1).set_axis([measure, interval_heading(alpha)], axis=1)
        for measure, part in cells.groupby(level=1, sort=False)
    ]
    return pd.concat(parts, axis=1)


def _subject_and_measure(name: str) -> tuple[str, str]:
    """Split the name of an estimate into what it is about and what it measures.

    "sensitivity(pcr)[site=a]" is about "pcr [site=a]", and "prevalence[site=a]" about "site=a".
    """
    measure, subject = re.findall(r"(?s)(\w+)(.*)", name)[0]
    if subject.startswith("("):
        return re.sub(r"(?s)^\((.*)\)(\[.*\])?$", r"\1 \2", subject).strip(), measure
    return subject[1:-1], measure


def coefficient_table(coefficients: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """Format the columns coef, std_err, z, p, lower and upper much as statsmodels does.

    A further column ``remark`` holds a word, such as "fixed", to show in place of a standard error.
    """
    errors = zip(coefficients["std_err"], coefficients["remark"], strict=True)
    columns = {
        "coef": [f"{value:.4f}" for value in coefficients["coef"]],
        "std err": [remark or format_number(value) for value, remark in errors],
        "z": [format_number(value, 2) for value in coefficients["z"]],
        "P>|z|": ["" if pd.isna(value) else f"{value:.3f}" for value in coefficients["p"]],
        interval_heading(alpha): format_intervals(coefficients),
    }
    return pd.DataFrame(columns, index=coefficients.index)
