"""An outcome's mean in each class, by the three-step method of Bolck, Croon and Hagenaars."""

import numpy as np
import pandas as pd
from scipy import sparse

from lcformula._typing import Array
from lcformula.estimation.estimate import Estimate
from lcformula.exceptions import DataError
from lcformula.formula.covariates import Covariates
from lcformula.inference.classes import classification_counts, pattern_posteriors
from lcformula.inference.wald import wald_frame

# Past this condition number the matrix of misclassification is as good as singular.
_LARGEST_CONDITION = 1e8


def distal_means(
    estimate: Estimate, outcome: pd.Series, clusters: Array | None, alpha: float
) -> pd.DataFrame:
    """Each class's mean of an outcome, or its share of each category, by the BCH method.

    ``outcome`` has a value for each row that was given, and ``clusters`` a number for each row
    that was fitted. The index is M, after the category if the outcome has categories.
    """
    table, counts = estimate.table, classification_counts(estimate)
    assert table.source_pattern is not None and table.source_counts is not None
    misclassification = counts / counts.sum(axis=1, keepdims=True)
    if np.linalg.cond(misclassification) > _LARGEST_CONDITION:
        raise DataError("Some class is nobody's likeliest, so its outcome cannot be estimated.")

    coding, is_fitted = Covariates.from_column(outcome), table.source_pattern >= 0
    values = coding.encode_values(outcome.to_frame()).iloc[:, 0].to_numpy()[is_fitted]
    has_value = ~np.isnan(values)
    values, patterns = values[has_value], table.source_pattern[is_fitted][has_value]
    frequencies, survey_weights = table.source_counts[:, is_fitted][:, has_value]
    clusters = None if clusters is None else clusters[has_value]
    # A row counts in every class, with weights that undo the errors of its likeliest class.
    likeliest = pattern_posteriors(estimate).argmax(axis=1)[patterns]
    weights = np.linalg.inv(misclassification)[likeliest] * survey_weights[:, None]

    categories = coding.categories[str(outcome.name)]
    if categories is None:
        return _class_means(values, weights, frequencies, clusters, alpha).rename_axis("M")
    frames = {
        category: _class_means(values == code, weights, frequencies, clusters, alpha)
        for code, category in enumerate(categories)
    }
    return pd.concat(frames, names=[outcome.name, "M"])


def _class_means(
    values: Array, weights: Array, frequencies: Array, clusters: Array | None, alpha: float
) -> pd.DataFrame:
    """Means under (rows, classes) weights, with sandwich errors and tests against class 0."""
    class_sizes = frequencies @ weights
    means = (frequencies * values) @ weights / class_sizes
    influence = weights * (values[:, None] - means) / class_sizes
    # The variance is the sum of the squared influences of the independent units.
    if clusters is None:
        unit_influence = influence * np.sqrt(frequencies)[:, None]
    else:
        rows = np.arange(len(frequencies))
        unit_influence = sparse.csr_array((frequencies, (clusters, rows))) @ influence
    difference_std_err = np.linalg.norm(unit_influence - unit_influence[:, :1], axis=0)
    differences = wald_frame(means - means[0], difference_std_err, alpha)
    frame = wald_frame(means, np.linalg.norm(unit_influence, axis=0), alpha).drop(columns="pvalue")
    return frame.assign(difference=differences["estimate"], pvalue=differences["pvalue"])
