"""The table that a user gave, kept for the columns that are only named after the fit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lcformula.exceptions import DataError
from lcformula.files.reading import as_frame, files_among, is_spark
from lcformula.formula.description import Formula
from lcformula.patterns.building import build_table
from lcformula.patterns.table import PatternTable, column_of

_BY_ROW = ("freq_weights", "label_weights", "weights")


class GivenTable(NamedTuple):
    """A table, and the options by which it becomes patterns. ``unused`` columns are no fields."""

    data: Any
    options: Mapping[str, Any]
    files: tuple[Path, ...]
    unused: Sequence[str] = ()

    @classmethod
    def read(cls, data: Any, options: Mapping[str, Any], subset: Any) -> "GivenTable":
        files, counts = files_among([data]), options["freq_weights"]
        if is_spark(data) and subset is None:
            return cls(data, options, files)
        data = as_frame(data, [counts] if isinstance(counts, str) else [])
        if subset is not None:
            try:
                rows = pd.Series(np.arange(len(data)), data.index).loc[subset].to_numpy()
            except (KeyError, IndexError, AttributeError, pd.errors.IndexingError):
                raise DataError("subset= takes a mask, or labels of the table's rows.") from None
            arrays = (name for name in _BY_ROW if np.shape(options[name]) == (len(data),))
            options = {**options, **{name: np.take(options[name], rows) for name in arrays}}
            data = data.iloc[rows]
        return cls(data, options, files)

    def table(self, formula: str, classes: int | None = None) -> tuple[PatternTable, Formula]:
        options = {**self.options, "classes": classes or self.options["classes"]}
        table, description = build_table(formula, self.data, unused=self.unused, **options)
        return replace(table, source_files=self.files), description

    def column(self, given: Any) -> pd.Series:
        data = as_frame(self.data)
        if isinstance(given, str):
            return column_of(data, given)
        if isinstance(given, pd.Series):
            aligned = given if given.index.equals(data.index) else given.reindex(data.index)
            return aligned.rename(str(given.name or "values"))
        if np.shape(given) != (len(data),):
            raise DataError("Give a column's name, or one value for each of the table's rows.")
        return pd.Series(given, data.index, name="values")
