"""The dependence that a fit leaves unexplained in each pair of fields."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.diagnostics import two_way
from lcformula.diagnostics.labelled import LabelledPairs
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.likelihood import Likelihood
from lcformula.estimation.search import Search, best_params
from lcformula.exceptions import DataError
from lcformula.formula.syntax import quote
from lcformula.patterns.fields import MISSING

# A term is suggested for one class alone if that class has more than this share of the misfit. A
# lower share would save parameters more often, and more often leave dependence in another class.
_DOMINANT_SHARE = 0.8
# A class that expects more observations than this in cells that are empty does not lack them by
# chance.
_MOST_ABSENT_BY_CHANCE = 20


def dependence_table(estimate: Estimate, labelled: LabelledPairs | None = None) -> pd.DataFrame:
    """The table of ``LatentClassResults.dependence``, with the largest residual first.

    With ``labelled``, what is expected comes from independence within the true classes of those
    pairs, and not from the estimate.
    """
    table = estimate.table
    if len(table.fields) < 2:
        raise DataError("Dependence needs at least two fields.")
    if labelled is None:
        by_class = two_way.fitted_class_tables(estimate)
    else:
        by_class = two_way.labelled_class_tables(table, labelled)
    overall = two_way.cross_tabulate(table.fields, table.codes, table.counts[None])
    rows = {}
    for pair, (observed,) in overall.items():
        first, second = (table.fields[j] for j in pair)
        expected = by_class.expected[pair].sum(axis=0)
        if labelled is not None:
            expected = two_way.scaled_to_total(expected, observed.sum())
        observed_correlation = two_way.correlation(observed, first, second)
        expected_correlation = two_way.correlation(expected, first, second)
        condition = _class_condition(by_class.observed[pair], by_class.expected[pair])
        rows[f"{first.name}:{second.name}"] = {
            "residual": observed_correlation - expected_correlation,
            "observed": observed_correlation,
            "expected": expected_correlation,
            "bivariate_residual": two_way.bivariate_residual(observed, expected),
            "term": f"({quote(first.name)}:{quote(second.name)} | {condition})",
        }
    frame = pd.DataFrame.from_dict(rows, orient="index").rename_axis("pair")
    return frame.sort_values("residual", key=abs, ascending=False, kind="stable")


def _class_condition(observed: Array, expected: Array) -> str:
    """Where a pair's term belongs: "M==k" if class k has most of the misfit, and otherwise "M".

    The tables are (classes, levels, levels). A combination of levels that never occurs needs a term
    in every class that expects it, whichever has the most misfit.
    """
    deviances = two_way.class_deviances(observed, expected)
    expected_in_empty_cells = expected[:, observed.sum(axis=0) == 0].sum(axis=1)
    classes_with_gaps = (expected_in_empty_cells > _MOST_ABSENT_BY_CHANCE).sum()
    is_in_one_class = deviances.max() > _DOMINANT_SHARE * deviances.sum() and classes_with_gaps < 2
    return f"M=={deviances.argmax()}" if is_in_one_class and len(deviances) > 1 else "M"


def refit_without_absorption(estimate: Estimate) -> Estimate:
    """Refit an estimate whose classes merely repeat several fields, so that they cannot.

    Classes that absorb the dependence between such fields leave no residual to show it. So the
    model is refitted to copies of the table, in each of which only one of those fields is observed.
    The estimate comes back as it is if there are no such fields, if too few others are left to
    define the classes, or if the table is blocked.
    """
    table = estimate.table
    ordering = Search(estimate.objective).ordering
    repeated_fields = np.flatnonzero(ordering.splits(estimate.params[None])[0])
    other_fields = len(table.fields) - len(repeated_fields)
    if len(repeated_fields) < 2 or other_fields < 2 or table.blocking is not None:
        return estimate
    copies = np.tile(table.codes, (len(repeated_fields), 1, 1))
    for copy, observed_field in zip(copies, repeated_fields, strict=True):
        copy[:, repeated_fields[repeated_fields != observed_field]] = MISSING
    stacked_table = table.take(np.tile(np.arange(len(table.codes)), len(repeated_fields)))
    stacked_table = replace(stacked_table, codes=copies.reshape(-1, len(table.fields)))
    objective = estimate.objective.with_likelihood(Likelihood(estimate.structure, stacked_table))
    return Estimate(estimate.objective, best_params(objective))
