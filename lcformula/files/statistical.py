"""The files of Stata, SAS and SPSS."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lcformula.exceptions import DataError

# Each ending, the program that writes it, and pyreadstat's reader.
FORMATS = {
    ".dta": ("Stata", "read_dta"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".por": ("SPSS", "read_por"),
}


def read_statistical(content: bytes, path: Path, encoding: str) -> pd.DataFrame:
    """Dates come as dates, and every kind of missing value as a blank."""
    import pyreadstat

    program, reader = FORMATS[path.suffix.lower()]
    # These files name their own encoding, so the default must not overrule it.
    options = {} if encoding == "utf-8" or reader == "read_por" else {"encoding": encoding}
    try:
        frame, about = getattr(pyreadstat, reader)(io.BytesIO(content), **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
        raise DataError(f"{path} cannot be read as a file of {program}: {error}") from None
    except UnicodeError:
        raise DataError(
            f"{path} does not say how its text is encoded. Name that with encoding= (--encoding), "
            "such as cp1252."
        ) from None
    labels = about.variable_value_labels
    columns = {name: _as_shown(column, labels.get(name, {})) for name, column in frame.items()}
    return pd.DataFrame(columns).set_axis(pd.RangeIndex(1, len(frame) + 1))


def _as_shown(column: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
    """Values by their labels if all have one, whole numbers as integers, and text trimmed."""
    column = column.infer_objects()
    if pd.api.types.is_string_dtype(column.dropna()):
        column = column.str.strip().replace("", None)
    present = column.dropna()
    if labels and present.isin(labels).all():
        codes = sorted(present.unique())
        # Programs code yes and no as 1 and 2, so two other codes than 0 and 1 tell no order.
        if len(codes) <= 2 and not set(codes) <= {0, 1}:
            return column.map(labels)
        names = list(dict.fromkeys(labels[code] for code in codes))
        return column.map(labels).astype(pd.CategoricalDtype(names, ordered=True))
    if column.dtype.kind == "f" and ((present % 1 == 0) & (np.abs(present) < 2**63)).all():
        return column.astype("Int64")
    return column
