"""Rows in and rows out: predictions for comparisons, and simulated comparisons."""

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


def require_two_classes(estimate: Estimate, what: str) -> None:
    if estimate.structure.classes != 2:
        raise DataError(
            f"{what} needs two classes, and this model has {estimate.structure.classes}."
        )


def predict(estimate: Estimate, data: Any, which: str, has_second_class: bool = True) -> Any:
    check_choice("which", which, ("probability", "score", "posterior", "class"))
    classes = estimate.structure.classes
    if is_spark(data):
        return _predict_on_spark(estimate, data, which, has_second_class)
    rows, pattern, index = estimate.table.rows_of(data, which != "score")
    is_void = classes == 2 and not has_second_class
    if which == "score":
        require_two_classes(estimate, "A match score")
        scores = np.zeros(len(rows.codes)) if is_void else estimate.score(Rows(rows.codes))
        return pd.Series(scores[pattern], index=index, name="score")
    posterior = np.tile([[1.0], [0.0]], len(rows.codes)) if is_void else estimate.posterior(rows)
    if which == "class":
        return pd.Series(posterior.argmax(axis=0)[pattern], index=index, name="M")
    if which == "probability" and classes == 2:
        return pd.Series(posterior[1][pattern], index=index, name="probability")
    return pd.DataFrame(
        posterior.T[pattern], index=index, columns=[f"M=={k}" for k in range(classes)]
    )


def _predict_on_spark(estimate: Estimate, data: Any, which: str, has_second_class: bool) -> Any:
    """The Spark DataFrame with the predictions as further columns."""
    # A trial on no rows checks the request here, and gives the columns' names.
    trial = predict(estimate, from_arrow(data.limit(0).toArrow()), which, has_second_class)
    table = estimate.table.take(np.arange(len(estimate.table.counts)))
    light = Estimate(estimate.objective.on(Likelihood(estimate.structure, table)), estimate.params)
    compute = partial(predict, light, which=which, has_second_class=has_second_class)
    return with_columns(
        data, list(pd.DataFrame(trial)), "long" if which == "class" else "double", compute
    )


def prediction_intervals(
    estimate: Estimate, covariance: Covariance, data: Any, alpha: float
) -> pd.DataFrame:
    rows, pattern, index = estimate.table.rows_of(data)
    both = Mixture(estimate.structure, in_each_class(rows, 2)).evaluate(estimate.params[None])
    values, gradients = np.split(both.log_prob[0], 2), np.split(both.scores[0], 2, axis=1)
    interval = covariance.probability(values[1] - values[0], gradients[1] - gradients[0], alpha)
    return pd.DataFrame(interval._asdict()).iloc[pattern].set_axis(index)


def score_parts(estimate: Estimate, pair: Any) -> pd.Series:
    rows, pattern, _ = estimate.table.rows_of(pair, with_covariates=False)
    if len(pattern) != 1:
        raise DataError(f"Give one pair to explain, not {len(pattern)}.")
    codes = rows.codes[pattern]
    alone = np.where(np.eye(codes.shape[1], dtype=bool), codes, MISSING)
    *parts, total = estimate.score(Rows(np.vstack([alone, codes])))
    names = [
        f"{field.name} (missing)" if code == MISSING else f"{field.name} = {field.levels[code]}"
        for field, code in zip(estimate.table.fields, codes[0], strict=True)
    ]
    bits = dict(zip(names, parts, strict=True))
    if not estimate.structure.is_independent:
        bits["dependence"] = total - sum(parts)
    if (score := stated(estimate, pair, "score")) is not None and abs(score - total) > 1e-9:
        bits["value frequencies"] = score - total
    return pd.Series(bits, name="bits")


def stated(estimate: Estimate, pair: Any, name: str) -> float | None:
    """The score or probability of a row of a linkage's pairs, which its levels do not settle."""
    if estimate.table.linkage is None or not isinstance(pair, pd.DataFrame | pd.Series | dict):
        return None
    return float(np.ravel(pair[name])[0]) if name in pair else None


def simulate(
    estimate: Estimate, n: float, seed: int | None, counts: bool, truth: bool
) -> pd.DataFrame:
    n = int(n) if isinstance(n, float) and n.is_integer() else n
    check_count("n", n, least=1)
    table, rng = estimate.table, np.random.default_rng(seed)
    draw = PairSampler(estimate, rng).draw(int(n))
    tallies = draw.counts if truth else draw.counts.sum(axis=0, keepdims=True)
    klass, pattern = np.nonzero(tallies)
    sizes = tallies[klass, pattern]
    if not counts:
        order = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
        klass, pattern = klass[order], pattern[order]
    frame = decode_patterns(table.fields, draw.codes[pattern])
    source = table.strata.first[draw.stratum[pattern]]
    extra = dict(table.to_frame().iloc[source, len(table.fields) :].reset_index(drop=True).items())
    extra |= ({"M": klass} if truth else {}) | ({"count": sizes} if counts else {})
    for name in set(extra).intersection(frame.columns):
        raise DataError(f"A field is named {name!r}, so that column cannot be added.")
    return frame.assign(**extra)
