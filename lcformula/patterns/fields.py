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
from lcformula.exceptions import DataError, listing, shown

MISSING = -1
MISSING_MODES = ("marginalize", "disagree", "level", "drop", "raise")
MISSING_LEVEL = "(missing)"

# The abstract class comes last, since it is slow to check.
_WHOLE = (int, np.bool_, numbers.Integral)
_BLANKS = {"", ".", "na", "n/a", "#n/a", "<na>", "nan", "null"}
_YES: tuple[str, ...] = ("yes", "y", "true", "t", "agree", "match", "positive", "pos", "+")
_YES += ("p", "reactive", "detected", "present")
_NO: tuple[str, ...] = (
    "no",
    "n",
    "false",
    "f",
    "disagree",
    "nonmatch",
    "non-match",
    "negative",
    "neg",
    "-",
)
_NO += ("non-reactive", "nonreactive", "non reactive", "not reactive", "nr", "absent")
_NO += ("not detected", "not-detected", "undetected")
_TRUTH: dict[Hashable, int] = dict.fromkeys(_YES, 1) | dict.fromkeys(_NO, 0)


@dataclass(frozen=True)
class Field:
    """A comparison or test. Ordered levels run from least to most agreement.

    Under ``missing="level"`` a last, extra level stands outside that order. ``blanks`` has
    further values that mean a missing result. A field that ``is_group`` says who was observed.
    """

    name: str
    levels: tuple[Any, ...]
    ordered: bool = True
    blanks: tuple[Any, ...] = ()
    is_group: bool = False

    @property
    def size(self) -> int:
        return len(self.levels)

    @property
    def has_missing_level(self) -> bool:
        return self.levels[-1:] == (MISSING_LEVEL,)

    @property
    def top(self) -> int:
        """The code of full agreement."""
        return self.size - 1 - self.has_missing_level

    @property
    def agreement(self) -> list[float]:
        """Each level on a scale from 0 to 1; NaN where it has no place on it."""
        scale = [code / max(self.top, 1) for code in range(self.top + 1) if self.ordered]
        return scale + [math.nan] * (self.size - len(scale))

    @cached_property
    def _codes(self) -> dict[Hashable, int]:
        return {value_key(level): code for code, level in enumerate(self.levels)}

    def encode(self, column: "FactorizedColumn", missing: str = "marginalize") -> Array:
        """The level code of each row. Blanks become MISSING unless ``missing`` says otherwise."""
        blank = MISSING
        if missing == "disagree" and not self.is_group:
            blank = 0
        elif self.has_missing_level:
            blank = self.size - 1
        known = self._codes | dict.fromkeys([None, *self.blanks], blank)
        codes = []
        for place, key in enumerate(column.keys):
            code = known.get(key, known.get(_TRUTH.get(key, key)))
            if code is None:
                raise DataError(
                    f"Field {self.name!r} has {column.shown(place)} in row "
                    f"{column.first_row(place)}, but its levels are {listing(self.levels)}."
                )
            codes.append(code)
        return np.array([*codes, blank], dtype=np.int8).take(column.codes)

    def decode(self, codes: Array) -> Any:
        """Undo :meth:`encode`."""
        codes = np.where(codes > self.top, MISSING, codes)
        levels = list(self.levels[: self.top + 1])
        if all(isinstance(level, int) for level in levels) and levels == sorted(levels):
            values = np.array(levels)[codes]
            return np.where(codes == MISSING, np.nan, values) if MISSING in codes else values
        return pd.Categorical.from_codes(codes, levels, ordered=self.ordered)


class FactorizedColumn:
    """A column reduced to its distinct values, so that each is interpreted once."""

    def __init__(self, series: pd.Series):
        self.series, self.name = series, str(series.name)
        self._blanks: tuple[Any, ...] = ()
        try:
            self.codes, self.values = _factorize(series)
        except TypeError:
            raise DataError(f"Column {self.name!r} holds lists or other compound values.") from None

    @cached_property
    def keys(self) -> list[Hashable]:
        return [value_key(value) for value in self.values]

    def count_as_blank(self, blanks: tuple[Any, ...]) -> None:
        self._blanks = blanks
        self.keys = [None if key in blanks else key for key in self.keys]

    def first_row(self, place: int) -> Hashable:
        return self.series.index[np.argmax(self.codes == place)]

    def shown(self, place: int) -> str:
        """A value for a message. A column with very many values may well hold names."""
        is_text = isinstance(self.values[place], str) and not self.values[place].startswith("#")
        return "text" if is_text and len(self.values) > limits.LEVELS else shown(self.values[place])

    def field(self, missing: str) -> Field:
        """The field that this column's values suggest."""
        advice = "A field holds levels of agreement: cut scores into a few levels first."
        limits.enforce(len(self.values), limits.LEVELS, f"Levels of field {self.name!r}", advice)
        levels, ordered = self._levels()
        has_blanks = None in self.keys or np.count_nonzero(self.codes == MISSING)
        if has_blanks and missing == "disagree":
            if not ordered:
                raise DataError(f"Field {self.name!r} is nominal, so a blank cannot disagree.")
            if len(levels) == 1 and isinstance(levels[0], int) and levels[0] > 0:
                levels = [0, *levels]
        if has_blanks and missing == "level" and levels:
            levels = [*levels, MISSING_LEVEL]
        return Field(self.name, tuple(levels), ordered, self._blanks)

    def groups(self) -> Field:
        """The field of a column that names groups, whatever its values."""
        limits.enforce(len(self.values), limits.LEVELS, f"Groups in {self.name!r}")
        labels = {
            key: value.strip() if isinstance(key, str) and isinstance(value, str) else key
            for key, value in zip(self.keys, self.values, strict=True)
            if key is not None
        }
        ordered = sorted(labels.values(), key=lambda label: (isinstance(label, str), label))
        return Field(self.name, tuple(ordered), ordered=False, is_group=True)

    def _levels(self) -> tuple[list[Any], bool]:
        dtype = self.series.dtype
        if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
            limits.enforce(len(dtype.categories), limits.LEVELS, f"Levels of field {self.name!r}")
            declared = [c for c in dtype.categories.tolist() if value_key(c) not in self._blanks]
            return [
                level if isinstance(level, int | float) else str(level) for level in declared
            ], True
        spellings: dict[Hashable, str] = {}
        for place, (key, value) in enumerate(zip(self.keys, self.values, strict=True)):
            if isinstance(key, float):
                raise DataError(
                    f"Field {self.name!r} has {self.shown(place)} in row {self.first_row(place)}. "
                    "Levels are whole numbers or categories: cut scores into levels first."
                )
            if key is not None:
                text = str(value).strip()
                spellings[key] = min(spellings.get(key, text), text)
        keys = [_TRUTH.get(key, key) for key in spellings]
        whole = [key for key in keys if isinstance(key, int)]
        if len(whole) == len(keys):
            if self.name.startswith("gamma_") and -1 in whole:
                raise DataError(
                    f"{self.name!r} has Splink's -1 for missing. Use from_splink first."
                )
            return sorted(set(whole)), True
        if not isinstance(dtype, pd.CategoricalDtype):
            self._refuse_stray_text(among_digits={0, 1} <= set(spellings))
        return sorted(spellings.values(), key=str.casefold), False

    def _refuse_stray_text(self, among_digits: bool) -> None:
        """One bad cell would otherwise make the whole field nominal."""
        for place, key in enumerate(self.keys):
            if isinstance(key, str) and (among_digits or key.startswith("#")):
                row = self.first_row(place)
                raise DataError(
                    f"Field {self.name!r} has {self.shown(place)} in row {row}. "
                    "Correct it, list it in na_values= or, if it is a level, give a categorical."
                )


def _factorize(series: pd.Series) -> tuple[Array, list[Any]]:
    """As ``pandas.factorize``. Zeros and ones, the usual case, need no hashing."""
    values = series.values
    is_whole = isinstance(values, np.ndarray) and values.dtype.kind in "iub"
    if is_whole and np.bitwise_or.reduce(values) == 1 and np.count_nonzero(values) < len(values):
        return values, [0, 1]
    codes, distinct = pd.factorize(series)
    return codes, distinct.tolist()


def value_key(value: object) -> Hashable:
    """What a value means: None for a blank, a number, or text without case and padding."""
    if isinstance(value, _WHOLE):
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
        return None if math.isnan(number) else int(number) if number.is_integer() else number
    return None if value is None else str(value).casefold()


def decode_patterns(fields: Sequence[Field], codes: Array, index: Any = None) -> pd.DataFrame:
    """Rows of level codes as a table of levels."""
    columns = {field.name: field.decode(codes[:, j]) for j, field in enumerate(fields)}
    return pd.DataFrame(columns, index=index)
