"""A field's levels, and the coding of a column's values as levels."""

import math
import numbers
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lcformula import limits
from lcformula._typing import Array
from lcformula.exceptions import DataError, quote_if_harmless, quoted_list
from lcformula.formula.covariates import numbers_before_text

# This is the level code of a blank.
MISSING = -1
MISSING_MODES = ("marginalize", "disagree", "level", "drop", "raise")
# Under missing="level", this is the name of the level that blanks take.
MISSING_LEVEL = "(missing)"

# The abstract class comes last, since it is slow to check.
_INTEGER_TYPES = (int, np.bool_, numbers.Integral)
_BLANKS = {"", ".", "na", "n/a", "#n/a", "<na>", "nan", "null"}
_YES = (
    "yes", "y", "true", "t", "agree", "match", "positive", "pos", "+", "p", "reactive", "detected",
    "present",
)  # fmt: skip
_NO = (
    "no", "n", "false", "f", "disagree", "nonmatch", "non-match", "negative", "neg", "-",
    "non-reactive", "nonreactive", "non reactive", "not reactive", "nr", "absent", "not detected",
    "not-detected", "undetected",
)  # fmt: skip
_WORD_LEVELS: dict[Hashable, int] = dict.fromkeys(_YES, 1) | dict.fromkeys(_NO, 0)


@dataclass(frozen=True)
class Field:
    """A comparison or a test, and its levels. A level's code is its index in ``levels``.

    Attributes
    ----------
    name : str
        The name of its column.
    levels : tuple
        Ordered levels run from least to most agreement. Under ``missing="level"`` the last is
        ``MISSING_LEVEL``, which stands outside that order.
    ordered : bool
        Whether the levels have an order. If not, the field is nominal.
    blanks : tuple
        The keys, as from :func:`value_key`, of further values that mean a missing result.
    is_group : bool
        Whether this is the column of ``groups=``, which says who was observed and is no result.
    """

    name: str
    levels: tuple[Any, ...]
    ordered: bool = True
    blanks: tuple[Any, ...] = ()
    is_group: bool = False

    @property
    def size(self) -> int:
        """The number of levels."""
        return len(self.levels)

    @property
    def has_missing_level(self) -> bool:
        """Whether blanks have a level of their own."""
        return self.levels[-1:] == (MISSING_LEVEL,)

    @property
    def top(self) -> int:
        """The code of full agreement."""
        return self.size - 1 - self.has_missing_level

    @property
    def agreement(self) -> list[float]:
        """Each level's agreement on a scale from 0 to 1, or NaN if it is nominal or missing."""
        scale = [code / max(self.top, 1) for code in range(self.top + 1)] if self.ordered else []
        return scale + [math.nan] * (self.size - len(scale))

    @cached_property
    def _level_codes(self) -> dict[Hashable, int]:
        return {value_key(level): code for code, level in enumerate(self.levels)}

    def encode(self, column: "FactorizedColumn", missing: str = "marginalize") -> Array:
        """The level code of each row. Blanks become MISSING unless ``missing`` says otherwise."""
        blank_code = MISSING
        if missing == "disagree" and not self.is_group:
            blank_code = 0
        elif self.has_missing_level:
            blank_code = self.size - 1
        key_codes = self._level_codes | dict.fromkeys([None, *self.blanks], blank_code)
        codes = []
        for index, key in enumerate(column.keys):
            code = key_codes.get(key, key_codes.get(_WORD_LEVELS.get(key, key)))
            if code is None:
                culprit = column.locate(index, self.name)
                raise DataError(f"{culprit}, but its levels are {quoted_list(self.levels)}.")
            codes.append(code)
        # A null row has the index -1 in the column, and so takes the last entry.
        return np.array([*codes, blank_code], dtype=np.int8).take(column.codes)

    def decode(self, codes: Array) -> Any:
        """Undo :meth:`encode`, giving an array for rising integers and otherwise a Categorical."""
        codes = np.where(codes > self.top, MISSING, codes)
        levels = list(self.levels[: self.top + 1])
        if all(isinstance(level, int) for level in levels) and levels == sorted(levels):
            values = np.array(levels)[codes]
            return np.where(codes == MISSING, np.nan, values) if MISSING in codes else values
        return pd.Categorical.from_codes(codes, levels, ordered=self.ordered)


class FactorizedColumn:
    """A column reduced to its distinct values, so that each is interpreted once.

    Attributes
    ----------
    values : list
        The distinct values, without nulls.
    codes : (rows,) array
        The index in ``values`` of each row's value, or -1 for a null.
    """

    def __init__(self, series: pd.Series):
        self.series, self.name = series, str(series.name)
        self._blanks: tuple[Any, ...] = ()
        try:
            self.codes, self.values = _factorize(series)
        except TypeError:
            raise DataError(f"Column {self.name!r} holds lists or other compound values.") from None

    @cached_property
    def keys(self) -> list[Hashable]:
        """The :func:`value_key` of each distinct value."""
        return [value_key(value) for value in self.values]

    @property
    def is_categorical(self) -> bool:
        """Whether the user gave the column as a categorical."""
        return isinstance(self.series.dtype, pd.CategoricalDtype)

    @property
    def has_declared_order(self) -> bool:
        """Whether the user gave the column as an ordered categorical."""
        return self.is_categorical and self.series.dtype.ordered

    def count_as_blank(self, blanks: tuple[Any, ...]) -> None:
        """From now on, take the values with these keys for blanks."""
        self._blanks = blanks
        self.keys = [None if key in blanks else key for key in self.keys]

    def locate(self, index: int, field_name: str) -> str:
        """The start of an error about one of ``values``, which says where it first occurs."""
        value = self.values[index]
        # A column with very many texts may well hold names. A spreadsheet's error is safe to show.
        is_text = isinstance(value, str) and not value.startswith("#")
        culprit = (
            "text" if is_text and len(self.values) > limits.LEVELS else quote_if_harmless(value)
        )
        row = self.series.index[np.argmax(self.codes == index)]
        return f"Field {field_name!r} has {culprit} in row {row}"

    def infer_field(self, missing: str) -> Field:
        """The field that this column's values suggest."""
        advice = "A field holds levels of agreement: cut scores into a few levels first."
        limits.enforce(len(self.values), limits.LEVELS, f"Levels of field {self.name!r}", advice)
        if self.has_declared_order:
            levels, ordered = self._declared_levels(), True
        else:
            levels, ordered = self._observed_levels()
        has_blanks = None in self.keys or np.count_nonzero(self.codes == MISSING)
        if has_blanks and missing == "disagree":
            if not ordered:
                raise DataError(f"Field {self.name!r} is nominal, so a blank cannot disagree.")
            # A column of ones and blanks has no level yet that the blanks could take.
            if len(levels) == 1 and isinstance(levels[0], int) and levels[0] > 0:
                levels = [0, *levels]
        if has_blanks and missing == "level" and levels:
            levels = [*levels, MISSING_LEVEL]
        return Field(self.name, tuple(levels), ordered, self._blanks)

    def group_field(self) -> Field:
        """The field of a column that names groups. Any value can be a group's name."""
        limits.enforce(len(self.values), limits.LEVELS, f"Groups in {self.name!r}")
        names = {}
        for key, value in zip(self.keys, self.values, strict=True):
            if key is not None:
                is_text = isinstance(key, str) and isinstance(value, str)
                names[key] = value.strip() if is_text else key
        levels = sorted(names.values(), key=numbers_before_text)
        return Field(self.name, tuple(levels), ordered=False, is_group=True)

    def _declared_levels(self) -> list[Any]:
        """The categories of an ordered categorical, as values that a saved model can hold."""
        categories = self.series.dtype.categories
        limits.enforce(len(categories), limits.LEVELS, f"Levels of field {self.name!r}")
        levels = [level for level in categories.tolist() if value_key(level) not in self._blanks]
        return [level if isinstance(level, int | float) else str(level) for level in levels]

    def _observed_levels(self) -> tuple[list[Any], bool]:
        """The levels that occur, and whether they are ordered, as integers and yes and no are."""
        spellings = self._spellings()
        keys = [_WORD_LEVELS.get(key, key) for key in spellings]
        integers = [key for key in keys if isinstance(key, int)]
        if len(integers) == len(keys):
            if self.name.startswith("gamma_") and -1 in integers:
                raise DataError(
                    f"{self.name!r} has Splink's -1 for missing. Use from_splink first."
                )
            return sorted(set(integers)), True
        if not self.is_categorical:
            self._refuse_stray_text(has_zero_and_one={0, 1} <= set(spellings))
        return sorted(spellings.values(), key=str.casefold), False

    def _spellings(self) -> dict[Hashable, str]:
        """A spelling for each key. It is the least, so that the order of rows does not matter."""
        spellings: dict[Hashable, str] = {}
        for index, (key, value) in enumerate(zip(self.keys, self.values, strict=True)):
            if isinstance(key, float):
                raise DataError(
                    f"{self.locate(index, self.name)}. "
                    "Levels are whole numbers or categories: cut scores into levels first."
                )
            if key is not None:
                text = str(value).strip()
                spellings[key] = min(spellings.get(key, text), text)
        return spellings

    def _refuse_stray_text(self, has_zero_and_one: bool) -> None:
        """Refuse text among zeros and ones, and a spreadsheet's error anywhere.

        One bad cell would otherwise make the whole field nominal.
        """
        for index, key in enumerate(self.keys):
            if isinstance(key, str) and (has_zero_and_one or key.startswith("#")):
                raise DataError(
                    f"{self.locate(index, self.name)}. "
                    "Correct it, list it in na_values= or, if it is a level, give a categorical."
                )


def _factorize(series: pd.Series) -> tuple[Array, list[Any]]:
    """As ``pandas.factorize``. A column of zeros and ones, the usual case, is its own codes."""
    values = series.values
    is_integer = isinstance(values, np.ndarray) and values.dtype.kind in "iub"
    if is_integer and np.bitwise_or.reduce(values) == 1 and np.count_nonzero(values) < len(values):
        return values, [0, 1]
    codes, distinct = pd.factorize(series)
    return codes, distinct.tolist()


def value_key(value: object) -> Hashable:
    """A key that is equal for all spellings of a value.

    It is None for a blank, an int or a float for a number, and otherwise the text in lower case
    and without padding.
    """
    if isinstance(value, _INTEGER_TYPES):
        return int(value)
    if isinstance(value, str):
        text = value.strip().casefold()
        if text in _BLANKS:
            return None
        try:
            value = float(text)
        except ValueError:
            return text
    if isinstance(value, numbers.Real):
        number = float(value)
        if math.isnan(number):
            return None
        return int(number) if number.is_integer() else number
    return None if value is None else str(value).casefold()


def decode_patterns(fields: Sequence[Field], codes: Array, index: Any = None) -> pd.DataFrame:
    """A (patterns, fields) array of level codes as a table of levels."""
    columns = {field.name: field.decode(codes[:, j]) for j, field in enumerate(fields)}
    return pd.DataFrame(columns, index=index)
