"""Other linkage packages' comparisons as tables for :func:`lca`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lcformula.exceptions import DataError
from lcformula.files.reading import as_frame
from lcformula.patterns.table import column_name


def from_splink(comparisons: Any, prefix: str = "gamma_") -> pd.DataFrame:
    """The comparison levels of Splink's output, named without the prefix, with -1 as missing.

    Parameters
    ----------
    comparisons : SplinkDataFrame, DataFrame, Arrow table or path
        From ``linker.inference.predict()`` without a threshold, since one would select the pairs
        by their pattern. Give Splink's blocking rules to :func:`lca` as ``blocked_on=``.
    """
    if hasattr(comparisons, "as_pandas_dataframe"):
        comparisons = comparisons.as_pandas_dataframe()
    frame = as_frame(comparisons)
    names = [name for name in frame.columns if str(name).startswith(prefix)]
    if not names:
        raise DataError(
            f"No column starts with {prefix!r}. Set Splink's retain_matching_columns=True."
        )
    levels = {}
    for name in names:
        numbers = pd.to_numeric(frame[name], errors="coerce").astype(float)
        if (frame[name].notna() & (numbers % 1 != 0)).any():
            raise DataError(f"Column {name!r} does not hold Splink's whole-numbered levels.")
        levels[name.removeprefix(prefix)] = numbers.mask(numbers == -1).astype("Int16")
    return pd.DataFrame(levels, index=frame.index)


def from_recordlinkage(
    features: pd.DataFrame, cuts: tuple[float, ...] = (0.7, 0.85, 1.0), keep: Sequence[Any] = ()
) -> pd.DataFrame:
    """A feature frame of the recordlinkage package, with its similarities cut into levels.

    A level depends on its own value alone, so a pair gets the same levels in any batch. A frame
    of zeros and ones needs no conversion: :func:`lca` takes it as it comes.

    Parameters
    ----------
    features : DataFrame
    cuts : tuple of float, default (0.7, 0.85, 1.0)
        A similarity's level is the number of these that it reaches. An exact comparison's 1
        reaches them all.
    keep : list of str, optional
        Columns that hold levels already, and are not cut.

    Returns
    -------
    DataFrame
        Of whole numbers, with the index of ``features``.

    Examples
    --------
    >>> lcf.from_recordlinkage(pd.DataFrame({"name": [0.2, 0.9, 1.0]}))["name"].tolist()
    [0, 2, 3]
    """
    headers = [str(name) for name in features.columns]
    kept, levels = {column_name(headers, name) for name in keep}, {}
    for name, (_, column) in zip(headers, features.items(), strict=True):
        values = column.to_numpy(dtype=float, na_value=np.nan)
        if name not in kept:
            if (values < -1e-9).any() or (values > 1 + 1e-9).any():
                raise DataError(
                    f"Column {name!r} holds no similarities. If it holds levels, list it in keep=."
                )
            values = np.where(np.isnan(values), np.nan, np.digitize(values + 1e-9, sorted(cuts)))
        elif (values % 1 > 0).any():
            raise DataError(
                f"Column {name!r} holds no whole-numbered levels, so it cannot be kept."
            )
        levels[name] = pd.array(values, dtype="Int16")
    return pd.DataFrame(levels, index=features.index)
