"""A table of estimates with Wald intervals and tests."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from lcformula._typing import Array
from lcformula.inference.covariance import NEGLIGIBLE_STD_ERR, critical_value


def wald_frame(values: Array, std_err: Array, alpha: float) -> pd.DataFrame:
    """Estimates with their standard errors, Wald intervals, and p-values against 0."""
    margin = critical_value(alpha) * std_err
    z = values / np.where(std_err > NEGLIGIBLE_STD_ERR, std_err, np.nan)
    return pd.DataFrame(
        {
            "estimate": values,
            "std_err": std_err,
            "lower": values - margin,
            "upper": values + margin,
            "pvalue": 2 * ndtr(-np.abs(z)),
        }
    )
