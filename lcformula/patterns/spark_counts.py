"""Count the patterns of a Spark DataFrame on Spark, so that only they reach the driver."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from lcformula import limits
from lcformula.exceptions import DataError
from lcformula.files.columns import from_arrow
from lcformula.formula.covariates import covariate_terms
from lcformula.patterns import spark
from lcformula.patterns.choosing import field_names
from lcformula.patterns.counts import Labels, label_columns, read_counts
from lcformula.patterns.table import column_name

# This column says how many of Spark's rows a distinct row stands for.
_ROWS = "(rows)"


def count_on_spark(
    formula: str,
    data: Any,
    *,
    freq_weights: Any,
    fields: Sequence[str] | None,
    labels: Labels | None,
    label_weights: Any,
    classes: int,
    prevalence_formula: str | None,
    groups: str | None,
) -> tuple[pd.DataFrame, str]:
    """The distinct rows of the columns that a model uses, and the name of their column of counts.

    The options are those of ``lca``.
    """
    label_names = label_columns(labels)
    if not all(isinstance(option, str | None) for option in (freq_weights, label_weights)):
        raise DataError("With a Spark DataFrame, give counts and weights as names of columns.")
    # Columns of counts are summed. All others are keys, which tell rows apart.
    sums, keys = [freq_weights], [label_weights]
    if len(label_names) == 2:
        sums += label_names
    else:
        keys += label_names
    if prevalence_formula is not None:
        keys += covariate_terms(prevalence_formula, data.columns)[0]
    sums = [column_name(data.columns, name) for name in sums if name]
    keys = [column_name(data.columns, name) for name in keys if name]
    names, _ = field_names(formula, data.columns, fields, {*sums, *keys}, classes)
    if groups and (group_name := column_name(data.columns, groups)) not in names:
        names.append(group_name)
    count_name = column_name(data.columns, freq_weights) if freq_weights else None

    # Counts that are held as text must be read by the rules for a file, which Spark does not know.
    # They serve as keys, and each then counts once for every row that has it.
    text_sums = [name for name, dtype in data.dtypes if name in sums and dtype == "string"]
    numeric_sums = [name for name in sums if name not in text_sums]
    distinct = _collapse(data, names + keys + text_sums, numeric_sums, count_name)
    for name in text_sums:
        numbers = read_counts(distinct, name, name, blank_is_zero=name != count_name)
        distinct[name] = numbers * distinct[_ROWS].astype(int)
    if count_name:
        return distinct.drop(columns=_ROWS), count_name
    return distinct, _ROWS


def _collapse(
    data: Any, keys: Sequence[str], sums: Sequence[str], count_name: str | None
) -> pd.DataFrame:
    """The distinct rows of ``keys``, sorted, with the totals of ``sums`` and the column ``_ROWS``.

    A sum must not hide a fault from the usual checks. So a group with a negative number gets that
    as its total, and one with a blank in the column ``count_name`` gets a blank.
    """
    from pyspark.sql import functions as sql

    totals = [sql.count("*").alias(_ROWS)]
    for name in sums:
        number = sql.nanvl(spark.literal_column(name).cast("double"), sql.lit(None))
        total = sql.sum(number)
        if name == count_name:
            total = sql.when(sql.count(number) == sql.count("*"), total)
        totals.append(sql.when(sql.min(number) < 0, sql.min(number)).otherwise(total).alias(name))
    grouped = data.groupBy(*map(spark.literal_column, keys)).agg(*totals)
    table = grouped.limit(limits.PATTERNS_FROM_SPARK + 1).toArrow()
    advice = "List the fields, so as to leave out ids."
    limits.enforce(len(table), limits.PATTERNS_FROM_SPARK, "Distinct rows from Spark", advice)
    return from_arrow(table.sort_by([(name, "ascending") for name in keys]))
