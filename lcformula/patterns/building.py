"""Collapse a user's table to its distinct patterns."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lcformula import limits
from lcformula._typing import Array
from lcformula.exceptions import DataError, check_choice, quoted_list, warn
from lcformula.files.reading import is_spark
from lcformula.formula.covariates import Covariates
from lcformula.formula.description import Formula
from lcformula.patterns import validation
from lcformula.patterns.blocking_rules import read_blocking
from lcformula.patterns.choosing import (
    field_names,
    guess_subject,
    read_fields,
    without_ids_and_counts,
)
from lcformula.patterns.counts import Labels, label_columns, read_counts, read_weighted_labels
from lcformula.patterns.distinct import distinct_rows
from lcformula.patterns.fields import MISSING, MISSING_MODES, FactorizedColumn, Field
from lcformula.patterns.spark_counts import count_on_spark
from lcformula.patterns.table import (
    PatternTable,
    column_name,
    column_of,
    covariate_codes,
    refuse_blank_covariates,
    refuse_blanks,
)


class _Patterns(NamedTuple):
    """The distinct patterns among some rows, in order of appearance.

    ``codes`` has the shape (patterns, fields). ``first_row`` has the first row with each pattern,
    and ``row_pattern`` the pattern of each row.
    """

    codes: Array
    first_row: Array
    row_pattern: Array

    def sum(self, row_values: Array) -> Array:
        """The total of a value over each pattern's rows."""
        return np.bincount(self.row_pattern, row_values)


def build_table(
    formula: str,
    data: Any,
    *,
    freq_weights: Any = None,
    fields: Sequence[str] | None = None,
    missing: str = "marginalize",
    blocked_on: Sequence[Sequence[str]] | None = None,
    labels: Labels | None = None,
    label_weights: Any = None,
    classes: int = 2,
    prevalence_formula: str | None = None,
    weights: Any = None,
    groups: str | None = None,
    positive: Any = None,
    na_values: Any = None,
    unused: Sequence[str] = (),
    about: str | None = None,
) -> tuple[PatternTable, Formula]:
    """Check a table and a formula against each other, and collapse the rows to patterns.

    ``data`` is a pandas or Spark DataFrame, and ``unused`` names columns that are not fields. The
    other options are those of ``lca``.
    """
    check_choice("missing", missing, MISSING_MODES)
    check_choice("about", about or "pairs", ("pairs", "tests"))
    if groups is not None and (prevalence_formula or blocked_on):
        raise DataError(
            "groups= goes with neither prevalence_formula= nor blocked_on=. A prevalence formula "
            "can name the groups itself."
        )
    is_survey = weights is not None
    if is_survey and (labels is not None or is_spark(data)):
        raise DataError("weights= goes with neither labels= nor a Spark DataFrame.")
    if is_spark(data):
        data, freq_weights = count_on_spark(
            formula,
            data,
            freq_weights=freq_weights,
            fields=fields,
            labels=labels,
            label_weights=label_weights,
            classes=classes,
            prevalence_formula=prevalence_formula,
            groups=groups,
        )
    data = validation.checked_frame(data)
    frequencies = read_counts(data, freq_weights, "freq_weights")
    validation.refuse_total_row(data, frequencies)

    # Decide which columns are fields, and what their levels are.
    covariates = _read_covariates(prevalence_formula, data)
    reserved = _option_columns(data, freq_weights, label_weights, weights, unused, labels)
    reserved.update(covariates.categories if covariates else ())
    names, description = field_names(formula, list(data.columns), fields, reserved, classes)
    groups = None if groups is None else column_name(list(data.columns), groups)
    columns = [FactorizedColumn(column_of(data, name)) for name in names if name != groups]
    if fields is None and not description.lists_fields:
        columns = without_ids_and_counts(columns, description, may_drop=is_survey)
    all_fields = read_fields(columns, missing, positive, na_values, classes)
    if groups is not None:
        columns.append(FactorizedColumn(column_of(data, groups)))
        all_fields.append(columns[-1].group_field())

    # Code the rows, and leave out those that cannot be used.
    codes, values = _encode_rows(data, all_fields, columns, covariates, missing)
    kept = _complete_rows(codes if missing == "drop" else [], values, frequencies)
    labelled = read_weighted_labels(data, labels, label_weights, frequencies)
    row_weights = _read_survey_weights(data, weights, frequencies, kept)
    counts = frequencies[kept] * row_weights[kept]
    values = None if values is None else values[kept]
    profile_codes = [] if values is None else covariate_codes(values)

    # Collapse the rows, and leave out the fields that never vary.
    patterns = _find_patterns([column[kept] for column in codes], profile_codes, len(counts))
    validation.refuse_fractional_counts(patterns.sum(frequencies[kept]), len(counts))
    varies = _varying_fields(patterns.codes, patterns.sum(counts))
    ignored = tuple(field.name for field in compress(all_fields, ~varies))
    warn_of_ignored(ignored, remaining=varies.sum())
    blocking = read_blocking(blocked_on, list(data.columns), all_fields, patterns.codes, varies)
    if ignored:
        patterns = _select_fields(patterns, varies, profile_codes)

    source_pattern = np.full(len(data), -1)
    source_pattern[kept] = patterns.row_pattern
    if labelled is not None:
        labelled = np.column_stack([patterns.sum(column) for column in labelled[kept].T])
    if values is not None:
        values = values.iloc[patterns.first_row].reset_index(drop=True)
    table = PatternTable(
        fields=tuple(compress(all_fields, varies)),
        codes=patterns.codes,
        counts=patterns.sum(counts),
        missing=missing,
        labelled=labelled,
        covariates=covariates,
        covariate_values=values,
        blocking=blocking,
        ignored=ignored,
        source_index=data.index,
        source_pattern=source_pattern,
        source_counts=np.array([frequencies, row_weights]),
        squared_weights=patterns.sum(counts * row_weights[kept]) if is_survey else None,
        about=about or guess_subject(all_fields, counts.sum(), blocking is not None),
    )
    validation.refuse_unblocked_rows(table)
    validation.refuse_collinear_covariates(table)
    return table, description


def warn_of_ignored(names: Sequence[str], remaining: int) -> None:
    """Warn that these fields never vary, or refuse the table if no other fields remain."""
    if not remaining:
        raise DataError("No field varies, so there is nothing to fit.")
    if names:
        warn(f"Constant or always blank, and so given no weight: {quoted_list(names)}.")


def _read_covariates(prevalence_formula: str | None, data: pd.DataFrame) -> Covariates | None:
    """The covariates of class membership, or None if there is only an intercept."""
    if prevalence_formula is None:
        return None
    covariates = Covariates.from_formula(prevalence_formula, data)
    return covariates if covariates.terms else None


def _option_columns(
    data: pd.DataFrame,
    freq_weights: Any,
    label_weights: Any,
    weights: Any,
    unused: Sequence[str],
    labels: Labels | None,
) -> set[str]:
    """The columns that these options take, and that therefore cannot be fields."""
    options = (freq_weights, label_weights, weights, *unused)
    names = [option for option in options if isinstance(option, str)]
    # Weights are often given as data["count"] in place of "count".
    for option in (freq_weights, weights):
        if isinstance(option, pd.Series) and option.name in data.columns:
            names.append(option.name)
    return {column_name(list(data.columns), name) for name in names + label_columns(labels)}


def _encode_rows(
    data: pd.DataFrame,
    fields: list[Field],
    columns: list[FactorizedColumn],
    covariates: Covariates | None,
    missing: str,
) -> tuple[list[Array], pd.DataFrame | None]:
    """Each field's level codes, and the values of any covariates, for all the rows."""
    codes = [field.encode(column, missing) for field, column in zip(fields, columns, strict=True)]
    if missing == "raise":
        refuse_blanks([field.name for field in fields], codes, data.index)
    if covariates is None:
        return codes, None
    values = covariates.encode_values(data)
    if missing == "raise":
        refuse_blank_covariates(values)
    return codes, values


def _complete_rows(
    codes: list[Array], values: pd.DataFrame | None, frequencies: Array
) -> Array | slice:
    """An index of the rows that have all of these fields and covariates. Others get a warning.

    If no row is left out the index is a slice, so that using it copies nothing.
    """
    is_complete = np.ones(len(frequencies), dtype=bool)
    for column in codes:
        # A field that is always blank is ignored later, and must not empty the table here.
        if column.max() != MISSING:
            is_complete &= column != MISSING
    causes = [] if is_complete.all() else ['missing="drop"']
    if values is not None and (is_blank := values.isna()).any(axis=None):
        is_complete &= ~is_blank.any(axis=1).to_numpy()
        causes.append(f"A blank in the covariate {quoted_list(values.columns[is_blank.any()])}")
    if not causes:
        return slice(None)
    warn(
        f"{' and '.join(causes)} leaves out {frequencies[~is_complete].sum():,.0f} of "
        f"{frequencies.sum():,.0f} observations."
    )
    return is_complete


def _read_survey_weights(
    data: pd.DataFrame, weights: Any, frequencies: Array, kept: Array | slice
) -> Array:
    """Each row's survey weight, scaled to a mean of 1 over the observations that are kept."""
    row_weights = read_counts(data, weights, "weights")
    total = frequencies[kept] @ row_weights[kept]
    if not total:
        raise DataError("The table is empty: its counts sum to 0.")
    return row_weights if weights is None else row_weights * (frequencies[kept].sum() / total)


def _find_patterns(codes: list[Array], profile_codes: list[Array], rows: int) -> _Patterns:
    """The patterns of these columns of codes. Rows whose covariates differ are kept apart."""
    first_row, row_pattern = distinct_rows([*codes, *profile_codes], rows)
    return _Patterns(np.array(codes).take(first_row, 1).T, first_row, row_pattern)


def _varying_fields(codes: Array, counts: Array) -> Array:
    """Whether each field takes two levels or more, among the patterns that were observed."""
    codes = codes[counts > 0]
    lowest = np.where(codes == MISSING, limits.LEVELS, codes).min(axis=0)
    return codes.max(axis=0) > lowest


def _select_fields(
    patterns: _Patterns, is_selected: Array, profile_codes: list[Array]
) -> _Patterns:
    """The patterns of some fields only. Those that differed in the other fields are merged."""
    profiles = [column[patterns.first_row] for column in profile_codes]
    columns = [*patterns.codes.T[is_selected], *profiles]
    first_pattern, new_pattern = distinct_rows(columns, len(patterns.codes))
    return _Patterns(
        patterns.codes[first_pattern][:, is_selected],
        patterns.first_row[first_pattern],
        new_pattern[patterns.row_pattern],
    )
