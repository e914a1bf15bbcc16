"""Set up the estimating equations of a regression, from its variables and the possible partners."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.tools.sm_exceptions import PerfectSeparationWarning

from lcformula._typing import Array
from lcformula.exceptions import DataError, EstimationError, warn
from lcformula.files.columns import with_plain_dtype
from lcformula.formula.covariates import strip_text
from lcformula.linkage.analysis.equations import AcrossFiles, BeingLinked, Equations
from lcformula.linkage.analysis.partners import Partners
from lcformula.linkage.analysis.variables import FormulaVariables, restrict_covariates

# Matches lost to blocking are only extrapolated, so they may never make a record without a
# candidate more likely to have a partner than not.
_MOST_UNSEEN_CHANCE = 0.5
# Columns are scaled by their largest value, and this spares a column of zeros a division by 0.
_LEAST_COLUMN_SCALE = 1e-300


class RegressionProblem(NamedTuple):
    """A regression that is ready to be solved.

    Attributes
    ----------
    equations : Equations
    naive : GLMResults
        The fit that takes the links as true.
    start : array
        Starting values for all parameters of the equations.
    rows : array
        The rows of the outcome's file that take part.
    nobs : float
        The expected number of observations.
    """

    equations: Equations
    naive: Any
    start: Array
    rows: Array
    nobs: float


def across_files_problem(
    variables: FormulaVariables,
    family: Any,
    keys: Mapping[int, pd.Index],
    pairs: Partners,
    offset: Array,
) -> RegressionProblem:
    """The problem for an outcome that is a column. ``keys`` has the keys of each file's rows."""
    assert variables.outcome is not None
    file, partner_file = variables.file, variables.partner_file
    outcome = variables.numeric_column(variables.outcome, isinstance(family, families.Binomial))
    if isinstance(family, families.Poisson) and (outcome < 0).any():
        raise DataError(f"The count {variables.outcome_name!r} has values below 0.")
    rows = _complete_rows(variables.covariate_table(file), outcome, offset)
    outcome, offset = outcome[rows], offset[rows]

    pairs = pairs._replace(
        records=keys[file][rows].get_indexer(pairs.records),
        partners=keys[partner_file].get_indexer(pairs.partners),
    )
    pairs = pairs.take((pairs.records >= 0) & (pairs.partners >= 0))
    # A partner whose covariates are unknown counts as none.
    pairs = pairs.take(_have_no_blank(variables.covariate_table(partner_file, pairs.partners)))
    pair_design, record_design = _design_matrices(variables, rows, pairs)

    linked = pairs.records[pairs.is_link]
    linked_outcome = pd.Series(outcome[linked], name=variables.outcome_name)
    naive = _fit_glm(linked_outcome, pair_design[pairs.is_link], family, offset[linked])
    without_partners = _fit_glm(pd.Series(outcome), record_design, family, offset)
    start = np.concatenate([naive.params, without_partners.params, [0]])
    equations = AcrossFiles(
        family, outcome, offset, pair_design.to_numpy(), record_design.to_numpy(), pairs
    )
    return RegressionProblem(equations, naive, start, rows, float(pairs.weights.sum()))


def _design_matrices(
    variables: FormulaVariables, rows: Array, pairs: Partners
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The design of all terms for each pair, and that of the outcome's file for each record."""
    record_table = variables.covariate_table(variables.file, rows)
    partner_table = variables.covariate_table(variables.partner_file, pairs.partners)
    covariates = variables.covariates(record_table, partner_table)
    record_covariates = restrict_covariates(covariates, record_table.columns)
    partner_covariates = restrict_covariates(covariates, partner_table.columns)
    record_values = record_covariates.encode_values(record_table).reset_index(drop=True)
    partner_values = partner_covariates.encode_values(partner_table).reset_index(drop=True)
    pair_values = record_values.iloc[pairs.records].reset_index(drop=True).join(partner_values)
    return covariates.design(pair_values), record_covariates.design(record_values)


def being_linked_problem(
    variables: FormulaVariables,
    family: Any,
    keys: pd.Index,
    pairs: Partners,
    offset: Array,
    *,
    file_size: int,
    lost_matches: float,
    link_count: int,
) -> RegressionProblem:
    """The problem for the outcome of having a partner.

    ``keys`` belong to the rows that the user gave, which may be fewer than the ``file_size`` that
    was linked. The whole linkage has ``link_count`` links, and ``lost_matches`` lost to blocking.
    """
    rows = _complete_rows(variables.covariate_table(variables.file), offset)
    table = variables.covariate_table(variables.file, rows)
    covariates = variables.covariates(table)
    design = covariates.design(covariates.encode_values(table))

    # These two files' share of the lost matches is spread over the records without a partner.
    expected_partners = pairs.weights.sum()
    lost_partners = expected_partners * lost_matches / link_count
    unpartnered = file_size - expected_partners
    unseen_chance = min(lost_partners / max(unpartnered, 1), _MOST_UNSEEN_CHANCE)
    prior = (expected_partners + unseen_chance * unpartnered) / file_size

    # Bin 0 takes the pairs of the records that are not in the regression.
    bins = keys[rows].get_indexer(pairs.records) + 1
    seen_chance = np.bincount(bins, pairs.weights, len(rows) + 1)[1:]
    links = np.bincount(bins, pairs.is_link, len(rows) + 1)[1:]
    has_link = pd.Series(np.minimum(links, 1), name=variables.outcome_name)
    naive = _fit_glm(has_link, design, family, offset[rows])
    probability = seen_chance + unseen_chance * (1 - seen_chance)
    equations = BeingLinked(family, probability, prior, offset[rows], design.to_numpy())
    return RegressionProblem(equations, naive, np.append(naive.params, 0), rows, float(len(rows)))


def _have_no_blank(table: pd.DataFrame) -> Array:
    is_filled = np.ones(len(table), dtype=bool)
    for name in table:
        is_filled &= strip_text(with_plain_dtype(table[name])).notna().to_numpy()
    return is_filled


def _complete_rows(table: pd.DataFrame, *numeric_columns: Array) -> Array:
    """The rows with no blank in the table or in the columns, with a warning of any others."""
    is_complete = _have_no_blank(table) & np.isfinite(sum(numeric_columns))
    if not is_complete.all():
        warn(f"{(~is_complete).sum():,} records with a blank variable are left out.")
    return np.flatnonzero(is_complete)


def _fit_glm(outcome: pd.Series, design: pd.DataFrame, family: Any, offset: Array) -> Any:
    """An ordinary fit by statsmodels, or an error where it would not be identified."""
    records, coefficients = design.shape
    # The rank is that of scaled columns, so that it does not depend on their units.
    scaled = design / np.abs(design).max().clip(_LEAST_COLUMN_SCALE)
    if records <= coefficients or np.linalg.matrix_rank(scaled) < coefficients:
        raise DataError(
            "The coefficients cannot be told apart: some covariate is constant or repeats others, "
            "or a category has no linked record."
        )
    with warnings.catch_warnings():
        warnings.simplefilter("error", PerfectSeparationWarning)
        try:
            return GLM(outcome, design.reset_index(drop=True), family, offset).fit()
        except PerfectSeparationWarning:
            raise EstimationError("The covariates predict the outcome perfectly.") from None
