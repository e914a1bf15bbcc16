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
from lcformula.files.columns import with_plain_dtype
from lcformula.files.reading import as_frame
from lcformula.formula.covariates import Covariates
from lcformula.formula.expansion import find_column
from lcformula.patterns.blocking import Blocking
from lcformula.patterns.distinct import distinct_rows
from lcformula.patterns.fields import MISSING, FactorizedColumn, Field, decode_patterns

# Scaled survey weights are summed to this many decimals, which removes only rounding error.
_NOBS_DECIMALS = 6
# The number of cells is capped at this, which fits a 64-bit integer and exceeds any model's size.
_MAX_CELLS = 1e18
# A group of this many people hides each of them. It is the usual least count in published tables.
_FEWEST_ANONYMOUS = 5


class Rows(NamedTuple):
    """Patterns whose probability is wanted.

    Attributes
    ----------
    codes : (rows, fields) array
        The level codes. MISSING stands for any level.
    design : (rows, columns) array, optional
        Each row's covariates, the intercept first. Without it, probabilities are conditional on
        the class.
    known_class : (rows,) array, optional
        The class to which each row is restricted, or -1 if it may be in any.
    """

    codes: Array
    design: Array | None = None
    known_class: Array | None = None

    def take(self, index: Array | slice) -> "Rows":
        """The rows at ``index``."""
        return Rows(self.codes[index], _take(self.design, index), _take(self.known_class, index))


class Strata(NamedTuple):
    """The groups of patterns that have the same missing fields and the same covariates.

    The likelihood conditions on these. ``first`` has the first pattern of each stratum, and
    ``pattern_stratum`` the stratum of each pattern.
    """

    first: Array
    pattern_stratum: Array


@dataclass(frozen=True, eq=False)
class PatternTable:
    """The data of a model: one row for each distinct pattern and set of covariates.

    Attributes
    ----------
    fields : tuple of Field
        The fields that vary.
    codes : (patterns, fields) array
        The level codes, with MISSING for a blank.
    counts : (patterns,) array
        How many observations have each pattern.
    missing : str
        What a blank means, as the option ``missing=`` says.
    labelled : (patterns, 2) array, optional
        How many of the counts are known to be in ``M==0`` and in ``M==1``.
    covariates : Covariates, optional
        The prevalence formula.
    covariate_values : DataFrame, optional
        Each pattern's covariates, coded by ``covariates``.
    blocking : Blocking, optional
        The rules by which pairs entered the table.
    ignored : tuple of str
        The names of fields that never vary, and so carry no weight.
    source_index : Index, optional
        The labels of the rows that the user gave.
    source_pattern : (rows,) array, optional
        The pattern of each of those rows, or -1 if it was dropped.
    source_files : tuple of Path
        The files that were read, which no output may replace.
    design_effects : (patterns,) array, optional
        If the counts are weighted estimates, the variance of each over that of a plain count.
        ``labelled`` then counts the pairs whose class is settled by their records' other pairs.
    linkage : dict, optional
        How records were compared and blocked to make these patterns, as plain JSON.
    source_counts : (2, rows) array, optional
        For each row that the user gave, its number of observations and the survey weight of each.
    squared_weights : (patterns,) array, optional
        Under survey weights, the sum of their squares. ``counts`` then has the sums of the weights.
    about : {"pairs", "tests"}
        Whether results are worded for record linkage or for diagnostic tests.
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
        """The names of the fields."""
        return [field.name for field in self.fields]

    @cached_property
    def nobs(self) -> float:
        """The number of observations."""
        total = float(self.counts.sum())
        # Weights were scaled to this total, and only rounding can have moved it.
        return total if self.squared_weights is None else round(total, _NOBS_DECIMALS)

    @cached_property
    def index(self) -> pd.Index:
        """For each pattern, the label of the first row that had it."""
        if self.source_index is None or self.source_pattern is None:
            return pd.RangeIndex(len(self.counts))
        if len(self.source_index) == len(self.counts):
            return self.source_index
        # Patterns are numbered in order of appearance, so each first occurs at a new maximum.
        highest = np.maximum.accumulate(self.source_pattern)
        return self.source_index[np.searchsorted(highest, np.arange(len(self.counts)))]

    @cached_property
    def design(self) -> pd.DataFrame | None:
        """The design of the prevalence formula, a row for each pattern."""
        return self.covariates.design(self.covariate_values) if self.covariates else None

    @cached_property
    def rows(self) -> Rows:
        """The patterns with their design, which is an intercept if there are no covariates."""
        design = np.ones((len(self.counts), 1)) if self.design is None else self.design.to_numpy()
        return Rows(self.codes, design)

    @cached_property
    def profiles(self) -> Array:
        """For each pattern, a number that it shares with those that have the same covariates."""
        if self.covariate_values is None:
            return np.zeros(len(self.counts), dtype=int)
        return distinct_rows(covariate_codes(self.covariate_values), len(self.counts))[1]

    @property
    def singles_out_people(self) -> bool:
        """Whether the covariates make the table one of people, whose rows could be recognised.

        That is so if some covariates belong to very few, or if most have a row to themselves.
        """
        if self.covariate_values is None:
            return False
        people = self.counts
        if self.squared_weights is not None:
            # Weighted counts do not tell how many people there are, so effective sizes stand in.
            has_any = self.squared_weights > 0
            people = np.rint(has_any * people**2 / np.where(has_any, self.squared_weights, 1))
        by_profile = np.bincount(self.profiles, people)
        is_rare = (by_profile > 0) & (by_profile < _FEWEST_ANONYMOUS)
        return bool(is_rare.any() or 2 * np.count_nonzero(people == 1) > people.sum())

    @cached_property
    def strata(self) -> Strata:
        """The groups of patterns with the same missing fields and covariates."""
        is_blank = self.codes == MISSING
        if self.covariate_values is None and not np.count_nonzero(is_blank):
            # There is one stratum, which starts at pattern 0, and the profiles are all zeros.
            return Strata(self.profiles[:1], self.profiles)
        columns = [self.profiles, *is_blank.T[is_blank.any(axis=0)]]
        return Strata(*distinct_rows(columns, len(self.counts)))

    @cached_property
    def stratum_counts(self) -> Array:
        """The number of observations in each stratum."""
        return np.bincount(self.strata.pattern_stratum, self.counts)

    @cached_property
    def inclusion(self) -> Array:
        """For each pattern, the probability that blocking lets such a pair into the table."""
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
        """How many pairs of each pattern are to be scored and decided."""
        if self.blocking is None or self.blocking.candidates is None:
            return self.counts
        return self.blocking.candidates

    def _free_cells(self, is_observed: Array) -> Array:
        """How many counts can vary freely, for each row of a (strata, fields) array."""
        sizes = np.where(is_observed, [float(field.size) for field in self.fields], 1.0)
        cells = sizes.prod(axis=1)
        if self.blocking is not None and not self.blocking.fraction:
            # Only the cells that meet a rule count. Full agreement is one level of each field.
            for row, row_sizes in enumerate(sizes):
                events = self.blocking.inclusion_exclusion(is_observed[row]).items()
                cells[row] *= sum(sign / row_sizes[list(event)].prod() for event, sign in events)
        return np.maximum(np.rint(cells) - 1, 0)

    @cached_property
    def free_counts(self) -> int:
        """How many counts can vary freely, summed over the strata."""
        is_observed = self.codes[self.strata.first[self.stratum_counts > 0]] >= 0
        return self._plus_labelled_patterns(self._free_cells(is_observed).sum())

    @cached_property
    def identifying_counts(self) -> int:
        """The most parameters that the table can identify.

        Unlike ``free_counts`` this leaves out incomplete patterns, whose probabilities are only
        sums of those of complete ones.
        """
        profiles = np.count_nonzero(np.bincount(self.profiles, self.counts > 0))
        complete_cells = self._free_cells(np.ones((1, len(self.fields)), dtype=bool))[0]
        return self._plus_labelled_patterns(profiles * complete_cells)

    def _plus_labelled_patterns(self, cells: float) -> int:
        """Each pattern with labels adds a free count: how its labels split between the classes."""
        labelled = 0 if self.labelled is None else self.labelled.any(axis=1).sum()
        return int(min(cells, _MAX_CELLS)) + int(labelled)

    def take(self, patterns: Array) -> "PatternTable":
        """The table of these patterns, which may repeat. It forgets the rows that the user gave."""
        values = self.covariate_values
        return replace(
            self,
            codes=self.codes[patterns],
            counts=self.counts[patterns],
            labelled=_take(self.labelled, patterns),
            covariate_values=None if values is None else values.iloc[patterns],
            blocking=None if self.blocking is None else self.blocking.take(patterns),
            design_effects=_take(self.design_effects, patterns),
            squared_weights=_take(self.squared_weights, patterns),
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

    def encode_rows(self, data: Any, with_covariates: bool = True) -> tuple[Rows, Array, pd.Index]:
        """Code new data as this table was coded.

        The result is the distinct patterns, the pattern of each row, and the rows' index. ``data``
        is any kind of table, or one row as a Series or a dict. None stands for the rows that were
        fitted, less any that were dropped.
        """
        if data is None:
            if self.source_pattern is None or self.source_index is None:
                return self.rows, np.arange(len(self.counts)), self.index
            kept = self.source_pattern >= 0
            return self.rows, self.source_pattern[kept], self.source_index[kept]
        if _is_one_row(data):
            data = pd.DataFrame([data])
        frame = as_frame(data, self.names)
        return *self._encode(frame, with_covariates), frame.index

    def _encode(self, data: pd.DataFrame, with_covariates: bool) -> tuple[Rows, Array]:
        columns = [FactorizedColumn(column_of(data, field.name)) for field in self.fields]
        codes = [
            field.encode(column, self.missing)
            for field, column in zip(self.fields, columns, strict=True)
        ]
        if self.missing == "raise":
            refuse_blanks(self.names, codes, data.index)
        if self.covariates is None or not with_covariates:
            first_row, row_pattern = distinct_rows(codes, len(data))
            design = np.ones((len(first_row), 1))
        else:
            values = self.covariates.encode_values(data)
            refuse_blank_covariates(values)
            first_row, row_pattern = distinct_rows([*codes, *covariate_codes(values)], len(data))
            design = self.covariates.design(values.iloc[first_row]).to_numpy()
        return Rows(np.array(codes).take(first_row, 1).T, design), row_pattern


def _take(array: Array | None, index: Array | slice) -> Array | None:
    return None if array is None else array[index]


def _is_one_row(data: Any) -> bool:
    """Whether ``data`` is a Series or a dict that has a single value for each field."""
    return isinstance(data, pd.Series | dict) and not any(np.ndim(cell) for _, cell in data.items())


def covariate_codes(values: pd.DataFrame) -> list[Array]:
    """Each covariate's values as integers, by which :func:`distinct_rows` can tell rows apart."""
    return [pd.factorize(column)[0] for _, column in values.items()]


def column_name(columns: Sequence[str], name: str) -> str:
    """A column's name as the table spells it, or an error that offers the nearest one."""
    spelling = find_column(str(name), columns)
    if spelling is None:
        raise DataError(f"The table has no column {name!r}. {column_advice(name, columns)}")
    return spelling


def column_of(data: pd.DataFrame, name: str) -> pd.Series:
    """The column that :func:`column_name` finds, with its dtype made plain."""
    label = name
    if not isinstance(name, str) or name not in data.columns:
        labels = {str(label): label for label in data.columns}
        label = labels[column_name(list(labels), name)]
    column = data[label]
    if column.ndim > 1:
        raise DataError(f"The column name {str(label)!r} is repeated.")
    return with_plain_dtype(column)


def refuse_blanks(names: Sequence[str], codes: Sequence[Array], index: pd.Index) -> None:
    """Refuse a blank in any field's column of level codes, as ``missing="raise"`` asks."""
    for name, column in zip(names, codes, strict=True):
        if MISSING in column:
            row = index[np.argmax(column == MISSING)]
            raise DataError(f'Field {name!r} is blank in row {row}, and missing="raise".')


def refuse_blank_covariates(values: pd.DataFrame) -> None:
    """Refuse a blank in any covariate."""
    for name, column in values.items():
        if column.isna().any():
            raise DataError(
                f"The covariate {name!r} is blank in row {column.index[column.isna()][0]}. "
                "Fill it in, or leave that row out."
            )
