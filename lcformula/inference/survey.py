"""The sandwich covariance of samples with weights, clusters and strata."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from lcformula._typing import Array
from lcformula.estimation.estimate import Estimate
from lcformula.exceptions import DataError
from lcformula.inference.covariance import Covariance
from lcformula.patterns.table import PatternTable


class _SamplingUnits(NamedTuple):
    """The independent units of a survey: its clusters or, if it has none, its rows.

    Attributes
    ----------
    pattern_weights : sparse (units, patterns) array
        The total weight of each unit's observations with each pattern.
    stratum : (units,) array
        The survey's stratum of each unit.
    frequency : (units,) array
        How many like units each stands for. Only a row with a count stands for several.
    """

    pattern_weights: Any
    stratum: Array
    frequency: Array


def unit_numbers(values: pd.Series, table: PatternTable, option: str) -> Array:
    """A number for the cluster or stratum of each fitted row, from a value for each row given."""
    assert table.source_pattern is not None and table.source_index is not None
    is_fitted = table.source_pattern >= 0
    numbers = pd.factorize(values[is_fitted])[0]
    if (numbers < 0).any():
        first_blank = table.source_index[is_fitted][numbers < 0][0]
        raise DataError(f"Row {first_blank} has a blank in {option!r}.")
    return numbers


def cluster_covariance(
    estimate: Estimate,
    bread: Covariance,
    groups: pd.Series | None = None,
    strata: pd.Series | None = None,
) -> Covariance:
    """The sandwich for clusters that were drawn with replacement within strata.

    ``groups`` and ``strata`` have the cluster and the stratum of each row that was given. Without
    ``groups``, each observation is a cluster by itself.
    """
    table = estimate.table
    if table.source_pattern is None or table.source_counts is None or table.labelled is not None:
        raise DataError('cov_type="cluster" needs the rows as they were given, and no labels=.')
    if groups is None and strata is None:
        raise DataError('cov_type="cluster" needs cov_kwds={"groups": ...}, or "strata".')
    pattern_weights, stratum, frequency = _sampling_units(table, groups, strata)
    stratum_sizes = np.bincount(stratum, frequency)
    if (stratum_sizes < 2).any():
        raise DataError(
            "A stratum or the whole sample has only one cluster. Merge it with another."
        )
    pattern_scores = np.zeros((len(table.counts), len(estimate.params)))
    pattern_scores[estimate.likelihood.pattern] = estimate.likelihood.per_pair(estimate.params)[1]
    scores = pattern_weights @ pattern_scores
    units = np.arange(len(stratum))
    stratum_means = (
        sparse.csr_array((frequency / stratum_sizes[stratum], (stratum, units))) @ scores
    )
    scores -= stratum_means[stratum]
    # Each stratum has lost one degree of freedom to its mean.
    correction = stratum_sizes / (stratum_sizes - 1)
    meat = scores.T @ (scores * (frequency * correction[stratum])[:, None])
    return replace(bread, matrix=bread.matrix @ meat @ bread.matrix)


def _sampling_units(
    table: PatternTable, groups: pd.Series | None, strata: pd.Series | None
) -> _SamplingUnits:
    assert table.source_pattern is not None and table.source_counts is not None
    is_fitted = table.source_pattern >= 0
    counts, weights = table.source_counts[:, is_fitted]
    stratum = np.zeros(len(counts), dtype=int)
    if strata is not None:
        stratum = unit_numbers(strata, table, "strata")
    if groups is None:
        row_units, frequency = np.arange(len(counts)), counts
    else:
        # Surveys often number their clusters afresh in each stratum.
        cluster_keys = unit_numbers(groups, table, "groups") * (stratum.max() + 1) + stratum
        row_units = pd.factorize(cluster_keys)[0]
        first_rows = np.unique(row_units, return_index=True)[1]
        weights, stratum = counts * weights, stratum[first_rows]
        frequency = np.ones(len(first_rows))
    entries = (weights, (row_units, table.source_pattern[is_fitted]))
    pattern_weights = sparse.csr_array(entries, (len(frequency), len(table.counts)))
    return _SamplingUnits(pattern_weights, stratum, frequency)
