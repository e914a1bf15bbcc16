"""Distinct agreement patterns with their counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.exceptions import DataError, column_advice
from lcformula.files.columns import plain
from lcformula.files.reading import as_frame
from lcformula.formula.covariates import Covariates
from lcformula.formula.expansion import find_column
from lcformula.patterns.blocking import Blocking
from lcformula.patterns.distinct import distinct_rows
from lcformula.patterns.fields import MISSING, FactorizedColumn, Field, decode_patterns


class Rows(NamedTuple):
    """Patterns whose probability is wanted. A MISSING code stands for any level.

    ``design`` holds each row's covariates, the intercept first. Without it, probabilities are
    conditional on the class. ``known`` restricts a row to one class, or to none with -1.
    """

    codes: Array
    design: Array | None = None
    known: Array | None = None

    def take(self, index: Array | slice) -> "Rows":
        design, known = (None if part is None else part[index] for part in self[1:])
        return Rows(self.codes[index], design, known)


class Strata(NamedTuple):
    """The groups that the likelihood conditions on: same missing fields, same covariates."""

    first: Array
    of_pattern: Array


@dataclass(frozen=True, eq=False)
class PatternTable:
    """The data of a model: one row for each distinct pattern and set of covariates.

    Attributes
    ----------
    codes : (patterns, fields) array of level codes
    counts : (patterns,) array
    labelled : (patterns, 2) array, optional
        How many of the counts are known to be in ``M==0`` and in ``M==1``.
    covariate_values : DataFrame, optional
        Each pattern's covariates, coded by ``covariates``.
    ignored : tuple of str
        Fields that never vary, and so carry no weight.
    source_index, source_pattern
        The labels of the rows that were given, and the pattern of each (-1 if dropped).
    source_files
        The files that were read, which no output may replace.
    design_effects : (patterns,) array, optional
        If the counts are weighted estimates, how many times a plain count's variance each has.
        Their labels then say what is known of pairs from others, and not from a review.
    linkage : dict, optional
        How records were compared and blocked to make these patterns, as plain JSON.
    source_counts : (2, rows) array, optional
        For each row that was given, how many observations it stands for, and the weight of each.
    squared_weights : (patterns,) array, optional
        Under survey weights, the sum of their squares. ``counts`` then has the sums of the weights.
    about : {"pairs", "tests"}
        In whose terms results are worded.
    """

    fields: tuple[Field, ...]
    codes: Array
    counts: Array
    missing: str = "marginalize"
    labelled: Array | None = None
    covariates: Covariates | None = None
    covariate_values: pd.DataFrame | None = None
    blocking: Blocking | None = None
    ignored: tuple[str, ...] = ()
    source_index: pd.Index | None = None
    source_pattern: Array | None = None
    source_files: tuple[Path, ...] = ()
    design_effects: Array | None = None
    linkage: dict[str, Any] | None = None
    source_counts: Array | None = None
    squared_weights: Array | None = None
    about: str = "pairs"

    @property
    def is_weighted(self) -> bool:
        """Whether the counts are estimates, which have no multinomial distribution."""
        return self.design_effects is not None or self.squared_weights is not None

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    @cached_property
    def nobs(self) -> float:
        total = float(self.counts.sum())
        # Weights were scaled to this total, and only rounding can have moved it.
        return total if self.squared_weights is None else round(total, 6)

    @cached_property
    def index(self) -> pd.Index:
        """For each pattern, the label of the first row that had it."""
        if self.source_index is None or self.source_pattern is None:
            return pd.RangeIndex(len(self.counts))
        if len(self.source_index) == len(self.counts):
            return self.source_index
        # Patterns are numbered in order of appearance.
        highest = np.maximum.accumulate(self.source_pattern)
        return self.source_index[np.searchsorted(highest, np.arange(len(self.counts)))]

    @cached_property
    def design(self) -> pd.DataFrame | None:
        """The design of the prevalence formula, a row for each pattern."""
        return self.covariates.design(self.covariate_values) if self.covariates else None

    @cached_property
    def rows(self) -> Rows:
        design = np.ones((len(self.counts), 1)) if self.design is None else self.design.to_numpy()
        return Rows(self.codes, design)

    @cached_property
    def profiles(self) -> Array:
        """A number for each pattern's covariates."""
        if self.covariate_values is None:
            return np.zeros(len(self.counts), dtype=int)
        return distinct_rows(_coded(self.covariate_values), len(self.counts))[1]

    @cached_property
    def strata(self) -> Strata:
        blank = self.codes == MISSING
        if self.covariate_values is None and not np.count_nonzero(blank):
            return Strata(self.profiles[:1], self.profiles)
        columns = [self.profiles, *blank.T[blank.any(axis=0)]]
        return Strata(*distinct_rows(columns, len(self.counts)))

    @cached_property
    def stratum_counts(self) -> Array:
        return np.bincount(self.strata.of_pattern, self.counts)

    @cached_property
    def inclusion(self) -> Array:
        if self.blocking is None:
            return np.ones(len(self.counts))
        return self.blocking.inclusion(self.fields, self.codes)

    @property
    def population(self) -> Array | None:
        """The number of all pairs in each stratum, where it is known."""
        if self.blocking is None or self.blocking.population is None:
            return None
        return self.blocking.population[self.strata.first]

    @property
    def candidates(self) -> Array:
        """How many pairs of each pattern are up for a decision."""
        if self.blocking is None or self.blocking.candidates is None:
            return self.counts
        return self.blocking.candidates

    def _free_cells(self, observed: Array) -> Array:
        """How many counts can vary freely among patterns with each set of observed fields."""
        sizes = np.where(observed, [float(field.size) for field in self.fields], 1.0)
        cells = sizes.prod(axis=1)
        if self.blocking is not None and not self.blocking.fraction:
            for row, present in enumerate(observed):
                events = self.blocking.expansion(present).items()
                cells[row] *= sum(sign / sizes[row, list(event)].prod() for event, sign in events)
        return np.maximum(np.rint(cells) - 1, 0)

    @cached_property
    def free_counts(self) -> int:
        """How many counts can vary freely, among the patterns of every set of missing fields."""
        observed = self.codes[self.strata.first[self.stratum_counts > 0]] >= 0
        return self._with_labels(self._free_cells(observed).sum())

    @cached_property
    def identifying_counts(self) -> int:
        """As ``free_counts``, without the incomplete patterns: they can say nothing new."""
        profiles = np.count_nonzero(np.bincount(self.profiles, self.counts > 0))
        complete = self._free_cells(np.ones((1, len(self.fields)), dtype=bool))[0]
        return self._with_labels(profiles * complete)

    def _with_labels(self, cells: float) -> int:
        labelled = 0 if self.labelled is None else self.labelled.any(axis=1).sum()
        return int(min(cells, 1e18)) + int(labelled)

    def take(self, patterns: Array) -> "PatternTable":
        """Some patterns, or repeats of them, with all that belongs to each."""
        values = self.covariate_values
        return replace(
            self,
            codes=self.codes[patterns],
            counts=self.counts[patterns],
            labelled=None if self.labelled is None else self.labelled[patterns],
            covariate_values=None if values is None else values.iloc[patterns],
            blocking=self.blocking and self.blocking.take(patterns),
            design_effects=None if self.design_effects is None else self.design_effects[patterns],
            squared_weights=None
            if self.squared_weights is None
            else self.squared_weights[patterns],
            source_counts=None,
            source_index=None,
            source_pattern=None,
        )

    def to_frame(self) -> pd.DataFrame:
        """The patterns as levels, with their covariates."""
        frame = decode_patterns(self.fields, self.codes, self.index)
        if self.covariates is not None and self.covariate_values is not None:
            for name, values in self.covariates.decode(self.covariate_values).items():
                frame[name] = values.array
        return frame

    def rows_of(self, data: Any, with_covariates: bool = True) -> tuple[Rows, Array, pd.Index]:
        """Distinct patterns, the pattern of each row of ``data``, and the rows' labels.

        Without ``data`` these are the rows that were fitted, less any that were dropped.
        """
        if data is None:
            if self.source_pattern is None or self.source_index is None:
                return self.rows, np.arange(len(self.counts)), self.index
            kept = self.source_pattern >= 0
            return self.rows, self.source_pattern[kept], self.source_index[kept]
        if isinstance(data, pd.Series | dict) and not any(np.ndim(v) for _, v in data.items()):
            data = pd.DataFrame([data])
        frame = as_frame(data, self.names)
        return *self._encode(frame, with_covariates), frame.index

    def _encode(self, data: pd.DataFrame, with_covariates: bool) -> tuple[Rows, Array]:
        columns = [FactorizedColumn(column_of(data, field.name)) for field in self.fields]
        codes = [f.encode(c, self.missing) for f, c in zip(self.fields, columns, strict=True)]
        if self.missing == "raise":
            refuse_blanks(self.names, codes, data.index)
        if self.covariates is None or not with_covariates:
            first, inverse = distinct_rows(codes, len(data))
            design = np.ones((len(first), 1))
        else:
            values = self.covariates.values(data)
            refuse_blank_covariates(values)
            first, inverse = distinct_rows([*codes, *_coded(values)], len(data))
            design = self.covariates.design(values.iloc[first]).to_numpy()
        return Rows(np.array(codes).take(first, 1).T, design), inverse


def _coded(values: pd.DataFrame) -> list[Array]:
    return [pd.factorize(column)[0] for _, column in values.items()]


def column_name(columns: Sequence[str], name: str) -> str:
    """A column's name as the table spells it, or an error that offers the nearest one."""
    found = find_column(str(name), columns)
    if found is None:
        raise DataError(f"The table has no column {name!r}. {column_advice(name, columns)}")
    return found


def column_of(data: pd.DataFrame, name: str) -> pd.Series:
    label = name
    if not isinstance(name, str) or name not in data.columns:
        labels = {str(label): label for label in data.columns}
        label = labels[column_name(list(labels), name)]
    column = data[label]
    if column.ndim > 1:
        raise DataError(f"The column name {str(label)!r} is repeated.")
    return plain(column)


def refuse_blanks(names: Sequence[str], codes: Sequence[Array], index: pd.Index) -> None:
    for name, column in zip(names, codes, strict=True):
        if MISSING in column:
            row = index[np.argmax(column == MISSING)]
            raise DataError(f'Field {name!r} is blank in row {row}, and missing="raise".')


def refuse_blank_covariates(values: pd.DataFrame) -> None:
    for name, column in values.items():
        if column.isna().any():
            raise DataError(
                f"The covariate {name!r} is blank in row {column.index[column.isna()][0]}. "
                'Fill it in, or leave such rows out of a fit with missing="drop".'
            )
