"""The table that a user gave, kept for the columns that are only named after the fit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lcformula.exceptions import DataError
from lcformula.files.reading import as_frame, is_spark, source_paths
from lcformula.formula.description import Formula
from lcformula.patterns.building import build_table
from lcformula.patterns.table import PatternTable, column_of

# These options can be arrays with a value for each row, which a subset must select from too.
_ROW_OPTIONS = ("freq_weights", "label_weights", "weights")


class GivenTable(NamedTuple):
    """A user's table, with what is needed to turn it into patterns.

    Attributes
    ----------
    data : DataFrame or Spark DataFrame
        The rows that the model uses, with all their columns.
    options : dict
        The keyword arguments for ``build_table``.
    files : tuple of Path
        The file that the table was read from, if any, which no output may replace.
    unused : list of str
        Columns that are not fields, such as those of a survey's clusters and strata.
    """

    data: Any
    options: Mapping[str, Any]
    files: tuple[Path, ...]
    unused: Sequence[str] = ()

    @classmethod
    def read(cls, data: Any, options: Mapping[str, Any], subset: Any) -> "GivenTable":
        """Read any kind of table, and keep the rows of ``subset`` unless that is None."""
        files, freq_weights = source_paths([data]), options["freq_weights"]
        if is_spark(data) and subset is None:
            return cls(data, options, files)
        data = as_frame(data, expect=[freq_weights] if isinstance(freq_weights, str) else [])
        if subset is None:
            return cls(data, options, files)
        try:
            rows = pd.Series(np.arange(len(data)), data.index).loc[subset].to_numpy()
        except (KeyError, IndexError, AttributeError, pd.errors.IndexingError):
            raise DataError("subset= takes a mask, or labels of the table's rows.") from None
        options = dict(options)
        for name in _ROW_OPTIONS:
            if np.shape(options[name]) == (len(data),):
                options[name] = np.take(options[name], rows)
        return cls(data.iloc[rows], options, files)

    def build_patterns(
        self, formula: str, classes: int | None = None
    ) -> tuple[PatternTable, Formula]:
        """The table's patterns and the parsed formula. ``classes`` overrules the option."""
        options = {**self.options, "classes": classes or self.options["classes"]}
        table, description = build_table(formula, self.data, unused=self.unused, **options)
        return replace(table, source_files=self.files), description

    def column(self, source: Any) -> pd.Series:
        """A Series on the table's index, from a column's name, a Series or a value for each row."""
        data = as_frame(self.data)
        if isinstance(source, str):
            return column_of(data, source)
        if isinstance(source, pd.Series):
            aligned = source if source.index.equals(data.index) else source.reindex(data.index)
            return aligned.rename(str(source.name or "values"))
        if np.shape(source) != (len(data),):
            raise DataError("Give a column's name, or one value for each of the table's rows.")
        return pd.Series(source, data.index, name="values")
