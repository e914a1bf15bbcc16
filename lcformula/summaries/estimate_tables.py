"""The tables of a fit's summary."""

import re

import numpy as np
import pandas as pd

from lcformula.inference.probabilities import Probabilities
from lcformula.summaries.document import interval, number


def level_of_confidence(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}%"


def intervals(frame: pd.DataFrame, digits: int = 4) -> list[str]:
    return [interval(*ends, digits) for ends in zip(frame["lower"], frame["upper"], strict=True)]


def with_interval(row: pd.Series, digits: int = 4) -> str:
    return (
        f"{number(row['estimate'], digits)} {interval(row['lower'], row['upper'], digits)}".strip()
    )


def _estimates(frame: pd.DataFrame) -> list[str]:
    marks = [" (b)" if boundary else "" for boundary in frame["boundary"]]
    return [number(value) + mark for value, mark in zip(frame["estimate"], marks, strict=True)]


def _unless_fixed(frame: pd.DataFrame, digits: int = 4) -> list[str]:
    """Intervals, except that a fixed value must not look like a precise estimate."""
    return np.where(frame["std_err"] < 1e-12, "fixed", intervals(frame, digits)).tolist()


def probability_table(probabilities: Probabilities, alpha: float) -> tuple[str, pd.DataFrame]:
    """m, u and weights for two classes of pairs; otherwise each level in each class."""
    fields, confidence = (
        [f for f in probabilities.fields if not f.is_group],
        level_of_confidence(alpha),
    )
    table = probabilities.table(alpha).iloc[probabilities.classes :]
    labels = [(field.name, level) for field in fields for level in field.levels]
    index = pd.MultiIndex.from_tuples(labels, names=["field", "level"])
    two_classes = (
        probabilities.classes == 2
        and bool(probabilities.ordered)
        and probabilities.estimate.table.about == "pairs"
    )
    headings = (
        {1: "m", 0: "u"} if two_classes else {k: f"M=={k}" for k in range(probabilities.classes)}
    )
    columns, names = [], []
    for klass, heading in headings.items():
        own = table[table["M"] == klass]
        columns += [_estimates(own), _unless_fixed(own)]
        names += [heading, f"{confidence} interval"]
    if not two_classes:
        frame = pd.DataFrame(list(zip(*columns, strict=True)), index=index, columns=names)
        return "Probability of each level in each class", frame
    weights = probabilities.weights(alpha)
    columns += [[number(weight, 2) for weight in weights["estimate"]], _unless_fixed(weights, 2)]
    names += ["weight", f"{confidence} interval"]
    frame = pd.DataFrame(list(zip(*columns, strict=True)), index=index, columns=names)
    if all(field.size == 2 and field.ordered for field in fields):
        other = frame.iloc[::2, -2:].to_numpy()
        frame = frame.iloc[1::2].droplevel("level")
        frame.columns = [*names[:4], "agree", names[-1]]
        frame.insert(6, "disagree", other[:, 0])
        frame.insert(7, names[-1], other[:, 1], allow_duplicates=True)
    return "m = P(level | M==1), u = P(level | M==0), and weights log2(m/u) in bits", frame


def named_table(estimates: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """A row for each test or group, from estimates by their names."""
    cells = {}
    for name, estimate, ends in zip(
        estimates.index, _estimates(estimates), _unless_fixed(estimates), strict=True
    ):
        measure, rest = re.findall(r"(?s)(\w+)(.*)", name)[0]
        row = (
            re.sub(r"(?s)^\((.*)\)(\[.*\])?$", r"\1 \2", rest).strip()
            if rest.startswith("(")
            else rest[1:-1]
        )
        cells[row, measure] = estimate, ends
    table = pd.DataFrame(list(cells.values()), pd.MultiIndex.from_tuples(cells))
    headings = f"{level_of_confidence(alpha)} interval"
    parts = [
        part.droplevel(1).set_axis([measure, headings], axis=1)
        for measure, part in table.groupby(level=1, sort=False)
    ]
    return pd.concat(parts, axis=1)


def coefficient_table(coefficients: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """From columns coef, std_err, z, p, lower, upper and remark."""
    return pd.DataFrame(
        {
            "coef": [f"{value:.4f}" for value in coefficients["coef"]],
            "std err": [
                remark or number(value)
                for value, remark in zip(
                    coefficients["std_err"], coefficients["remark"], strict=True
                )
            ],
            "z": [number(value, 2) for value in coefficients["z"]],
            "P>|z|": ["" if pd.isna(value) else f"{value:.3f}" for value in coefficients["p"]],
            f"{level_of_confidence(alpha)} interval": intervals(coefficients),
        },
        index=coefficients.index,
    )
