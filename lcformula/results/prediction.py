"""Predictions for rows of fields, and rows simulated from an estimate."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lcformula.estimation.estimate import Estimate
from lcformula.estimation.likelihood import Likelihood
from lcformula.estimation.mixture import Mixture
from lcformula.estimation.sampling import PairSampler
from lcformula.estimation.totals import in_each_class
from lcformula.exceptions import DataError, check_choice, check_count
from lcformula.files.columns import from_arrow
from lcformula.files.reading import is_spark
from lcformula.inference.covariance import Covariance
from lcformula.patterns.fields import MISSING, decode_patterns
from lcformula.patterns.spark import with_columns
from lcformula.patterns.table import Rows

# Scores that differ by fewer bits than this differ only by rounding error.
_SCORE_TOLERANCE = 1e-9


def require_two_classes(estimate: Estimate, subject: str) -> None:
    """Refuse any other number of classes, in a message that begins with ``subject``."""
    if estimate.structure.classes != 2:
        raise DataError(
            f"{subject} needs two classes, and this model has {estimate.structure.classes}."
        )


def predict(estimate: Estimate, data: Any, which: str, has_second_class: bool = True) -> Any:
    """The predictions that ``LatentClassResults.predict`` describes, for ``data`` or the table.

    If a model of two classes has no real second class, every row is in ``M==0`` and scores 0.
    """
    check_choice("which", which, ("probability", "score", "posterior", "class"))
    if is_spark(data):
        return _predict_on_spark(estimate, data, which, has_second_class)
    classes = estimate.structure.classes
    is_void = classes == 2 and not has_second_class
    patterns, pattern_of_row, index = estimate.table.encode_rows(
        data, with_covariates=which != "score"
    )
    if which == "score":
        require_two_classes(estimate, "A match score")
        scores = np.zeros(len(patterns.codes)) if is_void else estimate.score(Rows(patterns.codes))
        return pd.Series(scores[pattern_of_row], index=index, name="score")
    if is_void:
        posterior = np.tile([[1.0], [0.0]], len(patterns.codes))
    else:
        posterior = estimate.posterior(patterns)
    if which == "class":
        return pd.Series(posterior.argmax(axis=0)[pattern_of_row], index=index, name="M")
    if which == "probability" and classes == 2:
        return pd.Series(posterior[1][pattern_of_row], index=index, name="probability")
    columns = [f"M=={klass}" for klass in range(classes)]
    return pd.DataFrame(posterior.T[pattern_of_row], index=index, columns=columns)


def _predict_on_spark(estimate: Estimate, data: Any, which: str, has_second_class: bool) -> Any:
    """The Spark DataFrame with the predictions as further columns."""
    # Predicting for no rows raises any error here on the driver, and gives the columns' names.
    no_rows = from_arrow(data.limit(0).toArrow())
    columns = list(pd.DataFrame(predict(estimate, no_rows, which, has_second_class)))
    # The estimate is sent to every executor. take() leaves behind the rows that were fitted.
    table = estimate.table.take(np.arange(len(estimate.table.counts)))
    objective = estimate.objective.with_likelihood(Likelihood(estimate.structure, table))
    small_estimate = Estimate(objective, estimate.params)
    predict_batch = partial(predict, small_estimate, which=which, has_second_class=has_second_class)
    return with_columns(data, columns, "long" if which == "class" else "double", predict_batch)


def prediction_intervals(
    estimate: Estimate, covariance: Covariance, data: Any, alpha: float
) -> pd.DataFrame:
    """Each row's P(M==1) of two classes, as ``estimate``, ``std_err``, ``lower`` and ``upper``."""
    patterns, pattern_of_row, index = estimate.table.encode_rows(data)
    # This has the joint probabilities of all patterns with M==0, and then of all with M==1.
    joint = Mixture(estimate.structure, in_each_class(patterns, 2)).evaluate(estimate.params[None])
    log_joint_0, log_joint_1 = np.split(joint.log_prob[0], 2)
    gradient_0, gradient_1 = np.split(joint.scores[0], 2, axis=1)
    interval = covariance.probability_interval(
        log_joint_1 - log_joint_0, gradient_1 - gradient_0, alpha
    )
    return pd.DataFrame(interval._asdict()).iloc[pattern_of_row].set_axis(index)


def score_parts(estimate: Estimate, pair: Any) -> pd.Series:
    """One pair's score in bits, split into each field's weight and whatever else adds to it."""
    patterns, pattern_of_row, _ = estimate.table.encode_rows(pair, with_covariates=False)
    if len(pattern_of_row) != 1:
        raise DataError(f"Give one pair to explain, not {len(pattern_of_row)}.")
    codes = patterns.codes[pattern_of_row[0]]
    # A field's weight is the score of a pattern in which all other fields are missing.
    single_fields = np.where(np.eye(len(codes), dtype=bool), codes, MISSING)
    *weights, score = estimate.score(Rows(np.vstack([single_fields, codes])))
    labels = [
        f"{field.name} (missing)" if code == MISSING else f"{field.name} = {field.levels[code]}"
        for field, code in zip(estimate.table.fields, codes, strict=True)
    ]
    bits = dict(zip(labels, weights, strict=True))
    if not estimate.structure.is_independent:
        bits["dependence"] = score - sum(weights)
    linkage_score = linkage_value(estimate, pair, "score")
    if linkage_score is not None and abs(linkage_score - score) > _SCORE_TOLERANCE:
        bits["value frequencies"] = linkage_score - score
    return pd.Series(bits, name="bits")


def linkage_value(estimate: Estimate, pair: Any, column: str) -> float | None:
    """The "score" or "probability" that a row of a linkage's pairs carries, or None for others.

    A linkage also weighs the values themselves, so its numbers do not follow from the levels alone.
    """
    if estimate.table.linkage is None or not isinstance(pair, pd.DataFrame | pd.Series | dict):
        return None
    return float(np.ravel(pair[column])[0]) if column in pair else None


def simulate(
    estimate: Estimate, n: float, seed: int | None, counts: bool, truth: bool
) -> pd.DataFrame:
    """A table of ``n`` simulated observations, as ``LatentClassResults.simulate`` describes it."""
    if isinstance(n, float) and n.is_integer():
        n = int(n)
    check_count("n", n, least=1)
    table, rng = estimate.table, np.random.default_rng(seed)
    sample = PairSampler(estimate, rng).draw(int(n))
    # The cells are (classes, patterns), with the classes merged unless they are to be shown.
    cells = sample.counts if truth else sample.counts.sum(axis=0, keepdims=True)
    class_of_row, pattern_of_row = np.nonzero(cells)
    cell_counts = cells[class_of_row, pattern_of_row]
    if not counts:
        cell_of_row = rng.permutation(np.repeat(np.arange(len(cell_counts)), cell_counts))
        class_of_row, pattern_of_row = class_of_row[cell_of_row], pattern_of_row[cell_of_row]
    fields = decode_patterns(table.fields, sample.codes[pattern_of_row])

    # All patterns of a stratum have the same covariates, so its first pattern supplies them.
    first_of_stratum = table.strata.first[sample.stratum[pattern_of_row]]
    covariates = table.to_frame().iloc[first_of_stratum, len(table.fields) :]
    other_columns = dict(covariates.reset_index(drop=True).items())
    if truth:
        other_columns["M"] = class_of_row
    if counts:
        other_columns["count"] = cell_counts
    for name in set(other_columns).intersection(fields.columns):
        raise DataError(f"A field is named {name!r}, so that column cannot be added.")
    return fields.assign(**other_columns)
