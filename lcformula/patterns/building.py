"""From a user's table to a table of patterns."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lcformula import limits
from lcformula._typing import Array
from lcformula.exceptions import DataError, check_choice, listing, warn
from lcformula.files.reading import is_spark
from lcformula.formula.covariates import Covariates, covariate_terms
from lcformula.formula.description import Formula
from lcformula.patterns import spark
from lcformula.patterns.blocking import Blocking
from lcformula.patterns.choosing import field_names, fields_of, subject, without_others
from lcformula.patterns.counts import (
    Labels,
    label_columns,
    read_counts,
    read_labels,
    read_sampling_weights,
)
from lcformula.patterns.distinct import distinct_rows
from lcformula.patterns.fields import MISSING, MISSING_MODES, FactorizedColumn, Field
from lcformula.patterns.spellings import (
    by_field,
)
from lcformula.patterns.table import (
    PatternTable,
    column_name,
    column_of,
    refuse_blank_covariates,
    refuse_blanks,
)

_ROWS = "(rows)"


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

    The ``unused`` columns are no fields.
    """
    check_choice("missing", missing, MISSING_MODES)
    check_choice("about", about or "pairs", ("pairs", "tests"))
    if groups is not None and (prevalence_formula or blocked_on):
        raise DataError(
            "groups= goes with neither prevalence_formula= nor blocked_on=. A prevalence formula "
            "can name the groups itself."
        )
    if weights is not None and (labels is not None or is_spark(data)):
        raise DataError("weights= goes with neither labels= nor a Spark DataFrame.")
    if is_spark(data):
        data, freq_weights = _counted_on_spark(
            formula,
            data,
            freq_weights,
            fields,
            labels,
            label_weights,
            classes,
            prevalence_formula,
            groups,
        )
    data = _checked_frame(data)
    counts = read_counts(data, freq_weights, "freq_weights")
    _refuse_total_row(data, counts)
    covariates = None
    if prevalence_formula is not None:
        covariates = Covariates.from_formula(prevalence_formula, data)
        covariates = covariates if covariates.terms else None
    named = [
        name for name in (freq_weights, label_weights, weights, *unused) if isinstance(name, str)
    ]
    named += [
        s.name
        for s in (freq_weights, weights)
        if isinstance(s, pd.Series) and s.name in data.columns
    ]
    reserved = {column_of(data, name).name for name in named + label_columns(labels)}
    reserved |= set(covariates.categories if covariates else ())
    names, description = field_names(formula, list(data.columns), fields, reserved, classes)
    groups = None if groups is None else column_name(list(data.columns), groups)
    names = [name for name in names if name != groups]
    columns = [FactorizedColumn(column_of(data, name)) for name in names]
    if fields is None and not description.lists_fields:
        columns = without_others(columns, description, may_drop=weights is not None)
        names = [column.name for column in columns]
    blanks = by_field(na_values, names, "na_values")
    for column in columns:
        column.count_as_blank(blanks[column.name])
    found = fields_of(columns, missing, by_field(positive, names, "positive"), classes)
    if groups is not None:
        columns.append(FactorizedColumn(column_of(data, groups)))
        found.append(columns[-1].groups())
    codes = [field.encode(column, missing) for field, column in zip(found, columns, strict=True)]
    if missing == "raise":
        refuse_blanks([field.name for field in found], codes, data.index)
    values = covariates.values(data) if covariates else None
    if missing == "raise" and values is not None:
        refuse_blank_covariates(values)
    kept = _complete_rows(codes if missing == "drop" else [], values, counts)
    labelled = None if labels is None else _labelled(data, labels, label_weights, counts)[kept]
    if labels is None and label_weights is not None:
        raise DataError("label_weights= needs labels=.")

    source_counts = np.array([counts, read_counts(data, weights, "weights")])
    repeats, codes = counts[kept], [column[kept] for column in codes]
    if not (total := repeats @ source_counts[1, kept]):
        raise DataError("The table is empty: its counts sum to 0.")
    if weights is not None:
        source_counts[1] *= repeats.sum() / total
    counts = repeats * source_counts[1, kept]
    profile = []
    if values is not None:
        values = values[kept]
        profile = [pd.factorize(column)[0] for _, column in values.items()]

    first, inverse = distinct_rows([*codes, *profile], len(counts))
    totals = np.bincount(inverse, repeats)
    if len(first) < len(counts) and not np.allclose(totals, totals.round(), rtol=0, atol=1e-6):
        raise DataError(
            "freq_weights= counts observations, but these are fractions. If they are survey "
            "weights, give them as weights= (--weights). If not, sum them by pattern first."
        )
    patterns = np.array(codes).take(first, 1).T
    varies = varying(patterns, np.bincount(inverse, counts))
    ignored = tuple(field.name for field, keep in zip(found, varies, strict=True) if not keep)
    warn_of_ignored(ignored, remaining=varies.sum())
    blocking = _blocking(blocked_on, data, found, patterns, varies)
    if not varies.all():
        merged, regrouped = distinct_rows(
            [*patterns.T[varies], *(column[first] for column in profile)], len(first)
        )
        first, inverse, patterns = first[merged], regrouped[inverse], patterns[merged][:, varies]
    source_pattern = np.full(len(data), -1)
    source_pattern[kept] = inverse
    if labelled is not None:
        labelled = np.column_stack([np.bincount(inverse, column) for column in labelled.T])
    table = PatternTable(
        fields=tuple(field for field, keep in zip(found, varies, strict=True) if keep),
        codes=patterns,
        counts=np.bincount(inverse, counts),
        missing=missing,
        labelled=labelled,
        covariates=covariates,
        covariate_values=None if values is None else values.iloc[first].reset_index(drop=True),
        blocking=blocking,
        ignored=ignored,
        source_index=data.index,
        source_pattern=source_pattern,
        source_counts=source_counts,
        squared_weights=None
        if weights is None
        else np.bincount(inverse, counts * source_counts[1, kept]),
        about=about or subject(found, counts.sum(), blocking is not None),
    )
    _refuse_unblocked_rows(table)
    _refuse_collinear_covariates(table)
    return table, description


def varying(codes: Array, counts: Array) -> Array:
    """Which fields take two levels or more."""
    seen = codes[counts > 0]
    return seen.max(axis=0) > np.where(seen == MISSING, limits.LEVELS, seen).min(axis=0)


def warn_of_ignored(names: Sequence[str], remaining: int) -> None:
    if not remaining:
        raise DataError("No field varies, so there is nothing to fit.")
    if names:
        warn(f"Constant or always blank, and so given no weight: {listing(names)}.")


def _checked_frame(data: pd.DataFrame) -> pd.DataFrame:
    if not all(isinstance(label, str) for label in data.columns):
        data = data.set_axis([str(label) for label in data.columns], axis=1)
    if data.columns.has_duplicates:
        name = data.columns[data.columns.duplicated()][0]
        places = " and ".join(str(place + 1) for place in np.flatnonzero(data.columns == name))
        raise DataError(f"The column name {name!r} is repeated, in columns {places}.")
    if data.empty:
        raise DataError("The table is empty: it has no rows or no columns.")
    return data


def _refuse_total_row(data: pd.DataFrame, counts: Array) -> None:
    if (
        len(counts) < 4
        or not counts[-1]
        or not math.isclose(2 * counts[-1], counts.sum(), abs_tol=1e-8)
    ):
        return
    # A pattern can hold half the counts by chance, but then its levels occur in other rows too.
    is_new = [not own.iloc[:-1].isin(own.iloc[-1:]).any() for _, own in data.items()]
    if 2 * sum(is_new) > len(is_new):
        raise DataError(f"Row {data.index[-1]} holds the totals of the others. Remove it.")


def _counted_on_spark(
    formula: str,
    data: Any,
    counts: Any,
    fields: Sequence[str] | None,
    labels: Labels | None,
    label_weights: Any,
    classes: int,
    prevalence_formula: str | None,
    groups: str | None,
) -> tuple[pd.DataFrame, str]:
    """The distinct rows of the columns that the model uses, and the name of their counts."""
    labels = label_columns(labels)
    if not all(isinstance(own, str | None) for own in (counts, label_weights)):
        raise DataError("With a Spark DataFrame, give counts and weights as names of columns.")
    sums = [counts, *(labels if len(labels) == 2 else [])]
    keys = [label_weights, *(labels if len(labels) == 1 else [])]
    if prevalence_formula is not None:
        keys += covariate_terms(prevalence_formula, data.columns)[0]
    sums, keys = ([column_name(data.columns, name) for name in own if name] for own in (sums, keys))
    names, _ = field_names(formula, data.columns, fields, {*sums, *keys}, classes)
    names = list(dict.fromkeys([*names, *([column_name(data.columns, groups)] if groups else [])]))
    texts = [name for name, kind in data.dtypes if name in sums and kind == "string"]
    numbers = [name for name in sums if name not in texts]
    counts = counts and column_name(data.columns, counts)
    distinct = spark.collapse(data, names + keys + texts, numbers, _ROWS, counts)
    # Text is read here, by the rules for a file, and stands for as many rows as have it.
    for name in texts:
        distinct[name] = read_counts(distinct, name, name, name != counts) * distinct[_ROWS].astype(
            int
        )
    return (distinct.drop(columns=_ROWS), counts) if counts else (distinct, _ROWS)


def _complete_rows(codes: list[Array], values: pd.DataFrame | None, counts: Array) -> Array | slice:
    """The rows that have these fields and all covariates."""
    kept = np.ones(len(counts), dtype=bool)
    for column in (column for column in codes if column.max() != MISSING):
        kept &= column != MISSING
    causes = ['missing="drop"'] * (not kept.all())
    if values is not None and (blank := values.isna()).any(axis=None):
        kept &= ~blank.any(axis=1).to_numpy()
        causes.append(f"A blank in the covariate {listing(values.columns[blank.any()])}")
    if not causes:
        return slice(None)
    warn(
        f"{' and '.join(causes)} leaves out {counts[~kept].sum():,.0f} of {counts.sum():,.0f} "
        "observations."
    )
    return kept


def _labelled(data: pd.DataFrame, labels: Labels, weights: Any, counts: Array) -> Array:
    labelled = read_labels(data, labels, counts)
    excess = labelled.sum(axis=1) > counts * (1 + 1e-9)
    if excess.any():
        raise DataError(
            f"Row {data.index[excess][0]} has more labelled pairs in "
            f"{listing(label_columns(labels))} than its count."
        )
    if weights is None:
        return labelled
    return weighted_labels(
        labelled, read_sampling_weights(data, weights, labelled, "label_weights")
    )


def weighted_labels(labelled: Array, weights: Array) -> Array:
    """Weight labels for a pseudo-likelihood, to a total of their effective sample size."""
    sizes = labelled.sum(axis=1)
    if not sizes.any():
        return labelled
    return labelled * (weights * (sizes @ weights) / (sizes @ weights**2))[:, None]


def _blocking(
    blocked_on: Sequence[Sequence[str]] | None,
    data: pd.DataFrame,
    fields: list[Field],
    codes: Array,
    varies: Array,
) -> Blocking | None:
    if blocked_on is None:
        return None
    if (
        isinstance(blocked_on, str)
        or not blocked_on
        or any(isinstance(rule, str) or not rule for rule in blocked_on)
    ):
        raise DataError(
            'blocked_on= takes a list of rules, each a list of fields: [["a"], ["b"]] for a or b, '
            '[["a", "b"]] for a and b.'
        )
    limits.enforce(len(blocked_on), limits.BLOCKING_RULES, "Blocking rules")
    names = [field.name for field in fields]
    rules = []
    for rule in blocked_on:
        places = []
        for name in (column_of(data, given).name for given in rule):
            if name not in names or not fields[names.index(name)].ordered:
                raise DataError(f"blocked_on names {name!r}, which is not an ordered field.")
            places.append(names.index(name))
        if all(varies[j] or _always_agrees(fields[j], codes[:, j]) for j in places):
            rules.append(tuple(sorted({int(varies[:j].sum()) for j in places if varies[j]})))
    if not rules:
        raise DataError("No pair satisfies any rule of blocked_on.")
    # A rule of constant fields alone admits every pattern.
    return Blocking(tuple(rules)) if all(rules) else None


def _always_agrees(field: Field, codes: Array) -> bool:
    return bool(field.levels) and field.levels[field.top] != 0 and field.top in codes


def _refuse_unblocked_rows(table: PatternTable) -> None:
    if table.blocking is None:
        return
    outside = (table.inclusion == 0) & (table.counts > 0)
    if outside.any():
        raise DataError(
            f"Row {table.index[outside][0]} satisfies no rule of blocked_on, so blocking cannot "
            "have produced it. A rule needs full agreement on each of its fields."
        )


def _refuse_collinear_covariates(table: PatternTable) -> None:
    if table.design is None or table.covariate_values is None:
        return
    for name, column in table.covariate_values[table.counts > 0].items():
        if column.nunique() < 2:
            raise DataError(f"The covariate {name!r} is constant, so it has no effect to estimate.")
    design = table.design.to_numpy()[table.counts > 0]
    scaled = design / np.maximum(np.linalg.norm(design, axis=0), 1e-300)
    pivots = np.zeros(design.shape[1])
    pivots[: min(design.shape)] = np.abs(np.diag(np.linalg.qr(scaled, mode="r")))
    if (pivots < 1e-9).any():
        place = int(np.argmax(pivots < 1e-9))
        weights = np.linalg.lstsq(scaled[:, :place], scaled[:, place])[0]
        others = table.design.columns[:place][np.abs(weights) > 1e-6]
        cause = f"is collinear with {listing(others)}" if len(others) else "is zero in every row"
        raise DataError(f"The covariate term {table.design.columns[place]!r} {cause}.")
