"""The sandwich covariance of samples with weights, clusters and strata."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from lcformula._typing import Array
from lcformula.estimation.estimate import Estimate
from lcformula.exceptions import DataError
from lcformula.inference.covariance import Covariance
from lcformula.patterns.table import PatternTable


def unit_numbers(values: pd.Series, table: PatternTable, option: str) -> Array:
    """A number for the cluster or stratum of each fitted row, from a value for each row given."""
    assert table.source_pattern is not None and table.source_index is not None
    kept = table.source_pattern >= 0
    numbers = pd.factorize(values[kept])[0]
    if (numbers < 0).any():
        raise DataError(
            f"Row {table.source_index[kept][numbers < 0][0]} has a blank in {option!r}."
        )
    return numbers


def clustered(
    estimate: Estimate, bread: Covariance, groups: Any = None, strata: Any = None
) -> Covariance:
    """Clusters are taken to be drawn with replacement within strata. A row may be its own."""
    table = estimate.table
    if table.source_pattern is None or table.source_counts is None or table.labelled is not None:
        raise DataError('cov_type="cluster" needs the rows as they were given, and no labels=.')
    if groups is None and strata is None:
        raise DataError('cov_type="cluster" needs cov_kwds={"groups": ...}, or "strata".')
    kept = table.source_pattern >= 0
    counts, weights = table.source_counts[:, kept]
    stratum = (
        np.zeros(len(counts), int) if strata is None else unit_numbers(strata, table, "strata")
    )
    unit, repeats = np.arange(len(counts)), counts
    if groups is not None:
        # Surveys often number their clusters afresh in each stratum.
        unit = pd.factorize(unit_numbers(groups, table, "groups") * (stratum.max() + 1) + stratum)[
            0
        ]
        weights, repeats = counts * weights, np.ones(unit.max() + 1)
        stratum = stratum[np.unique(unit, return_index=True)[1]]
    sizes = np.bincount(stratum, repeats)
    if (sizes < 2).any():
        raise DataError(
            "A stratum or the whole sample has only one cluster. Merge it with another."
        )
    scores = np.zeros((len(table.counts), len(estimate.params)))
    scores[estimate.likelihood.pattern] = estimate.likelihood.per_pair(estimate.params)[1]
    totals = (
        sparse.csr_array((weights, (unit, table.source_pattern[kept])), (len(repeats), len(scores)))
        @ scores
    )
    means = (
        sparse.csr_array((repeats / sizes[stratum], (stratum, np.arange(len(repeats))))) @ totals
    )
    totals -= means[stratum]
    meat = totals.T @ (totals * (repeats * (sizes / (sizes - 1))[stratum])[:, None])
    return replace(bread, matrix=bread.matrix @ meat @ bread.matrix)
