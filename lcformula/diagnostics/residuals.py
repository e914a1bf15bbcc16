"""Observed against expected counts."""

import numpy as np
import pandas as pd

from lcformula.estimation.estimate import Estimate


def pattern_residuals(estimate: Estimate) -> pd.DataFrame:
    table, expected = estimate.table, estimate.expected
    pearson = (table.counts - expected) / np.sqrt(np.maximum(expected, 1e-12))
    columns = {"observed": table.counts, "expected": expected, "pearson": pearson}
    frame = pd.concat([table.to_frame(), pd.DataFrame(columns, index=table.index)], axis=1)
    return frame.iloc[np.argsort(-np.abs(pearson), kind="stable")]
