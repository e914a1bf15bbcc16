"""The parametric bootstrap test of a model's fit."""

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from lcformula.estimation.estimate import Estimate
from lcformula.estimation.likelihood import Likelihood
from lcformula.estimation.sampling import PairSampler
from lcformula.estimation.search import Search
from lcformula.exceptions import DataError, check_count
from lcformula.inference.profile_likelihood import loosened

_REPLICATE_STARTS = 2
# Chi-square needs about this many observations a cell, and most cells to have some.
_PER_CELL, _FILLED = 5, 0.6


def is_sparse(estimate: Estimate, cells: int) -> bool:
    """Whether a table with so many possible cells is too thin for the chi-square."""
    table = estimate.table
    return bool(table.nobs < _PER_CELL * cells or np.count_nonzero(table.counts) < _FILLED * cells)


def bootstrap_fit_test(
    estimate: Estimate, replicates: int, rng: np.random.Generator
) -> pd.DataFrame:
    check_count("nrep", replicates, least=1)
    if estimate.table.is_weighted:
        raise DataError("These counts are weighted, so no table like theirs can be simulated.")
    sampler, start = PairSampler(estimate, rng), loosened(estimate.objective, estimate.params[None])
    observed, exceeding = np.array([estimate.deviance, estimate.pearson_chi2]), np.zeros(2)
    for _ in tqdm(range(replicates), desc="Bootstrap", delay=3, disable=None, leave=False):
        objective = estimate.objective.on(Likelihood(estimate.structure, sampler.draw_table()))
        best = Search(objective, maxiter=60, tolerance=1e-3).run(_REPLICATE_STARTS, rng, start)[0]
        refit = Estimate(objective, best.params)
        exceeding += np.array([refit.deviance, refit.pearson_chi2]) >= observed - 1e-2
    columns = {"statistic": observed, "pvalue": (1 + exceeding) / (replicates + 1)}
    return pd.DataFrame(columns, ["deviance", "pearson_chi2"])
