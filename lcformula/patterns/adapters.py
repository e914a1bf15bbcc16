"""Other linkage packages' comparisons as tables for :func:`lca`."""

from typing import Any

import numpy as np
import pandas as pd

from lcformula.exceptions import DataError, listing
from lcformula.files.reading import as_frame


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
    features: pd.DataFrame, cuts: tuple[float, ...] = (0.7, 0.85, 1.0)
) -> pd.DataFrame:
    """A feature frame of the recordlinkage package, with any similarities cut into levels.

    A frame of zeros and ones needs no conversion: :func:`lca` takes it as it comes.

    Parameters
    ----------
    cuts : tuple of float
        A similarity's level is the number of these that it reaches.
    """
    levels = {}
    for name, column in features.items():
        values = column.to_numpy(dtype=float, na_value=np.nan)
        if (values[~np.isnan(values)] % 1 != 0).any():
            if np.nanmin(values) < 0 or np.nanmax(values) > 1:
                raise DataError(f"Column {listing([name])} holds neither levels nor similarities.")
            values = np.where(np.isnan(values), np.nan, np.digitize(values + 1e-9, sorted(cuts)))
        levels[str(name)] = pd.array(values, dtype="Int16")
    return pd.DataFrame(levels, index=features.index)
