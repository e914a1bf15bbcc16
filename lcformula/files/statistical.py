"""Read the files of Stata, SAS and SPSS."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lcformula.exceptions import DataError

# For each file ending, this gives the program that writes it and the name of pyreadstat's reader.
FORMATS = {
    ".dta": ("Stata", "read_dta"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".por": ("SPSS", "read_por"),
}
# A whole number must be smaller than this to fit a 64-bit integer.
_INT64_BOUND = 2**63


def read_statistical(content: bytes, path: Path, encoding: str) -> pd.DataFrame:
    """A statistical program's file as a DataFrame, with its rows numbered from 1.

    Dates come as dates, and every kind of missing value as a blank.
    """
    import pyreadstat

    program, reader = FORMATS[path.suffix.lower()]
    # These files name their own encoding, so the default must not overrule it. The reader of
    # SPSS's portable files takes no encoding at all.
    options = {} if encoding == "utf-8" or reader == "read_por" else {"encoding": encoding}
    try:
        frame, metadata = getattr(pyreadstat, reader)(io.BytesIO(content), **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
        raise DataError(f"{path} cannot be read as a file of {program}: {error}") from None
    except UnicodeError:
        raise DataError(
            f"{path} does not say how its text is encoded. Name that with encoding= (--encoding), "
            "such as cp1252."
        ) from None
    labels = metadata.variable_value_labels
    columns = {name: _as_displayed(column, labels.get(name, {})) for name, column in frame.items()}
    return pd.DataFrame(columns).set_axis(pd.RangeIndex(1, len(frame) + 1))


def _as_displayed(column: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
    """A column as its program displays it.

    Text is trimmed, codes become their labels if all have one, and whole numbers become integers.
    """
    column = column.infer_objects()
    if pd.api.types.is_string_dtype(column.dropna()):
        column = column.str.strip().replace("", None)
    values = column.dropna()
    if labels and values.isin(labels).all():
        codes = sorted(values.unique())
        # Yes and no are often coded 1 and 2, so two codes give an order only if they are 0 and 1.
        if len(codes) <= 2 and not set(codes) <= {0, 1}:
            return column.map(labels)
        categories = list(dict.fromkeys(labels[code] for code in codes))
        return column.map(labels).astype(pd.CategoricalDtype(categories, ordered=True))
    if column.dtype.kind == "f" and ((values % 1 == 0) & (np.abs(values) < _INT64_BOUND)).all():
        return column.astype("Int64")
    return column
