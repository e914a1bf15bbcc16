"""Observed against expected counts."""

import numpy as np
import pandas as pd

from lcformula.estimation.estimate import Estimate

# A pattern that the model rules out is expected this often, which keeps its residual finite.
_LEAST_EXPECTED = 1e-12


def pattern_residuals(estimate: Estimate) -> pd.DataFrame:
    """Each pattern with ``observed``, ``expected`` and ``pearson``, the worst fitted first."""
    table, expected = estimate.table, estimate.expected
    pearson = (table.counts - expected) / np.sqrt(np.maximum(expected, _LEAST_EXPECTED))
    columns = {"observed": table.counts, "expected": expected, "pearson": pearson}
    frame = pd.concat([table.to_frame(), pd.DataFrame(columns, index=table.index)], axis=1)
    return frame.iloc[np.argsort(-np.abs(pearson), kind="stable")]
