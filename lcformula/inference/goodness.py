"""The parametric bootstrap test of a model's fit."""

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.likelihood import Likelihood
from lcformula.estimation.progress import progress_bar
from lcformula.estimation.sampling import PairSampler
from lcformula.estimation.search import quick_search
from lcformula.exceptions import DataError, check_count
from lcformula.inference.boundary import cap_extreme_params

# Chi-square needs about this many observations a cell, and this share of the cells to have some.
_LEAST_PER_CELL, _LEAST_FILLED_SHARE = 5, 0.6
# A replicate starts from the estimate, which is its truth, and so needs few drawn starts besides.
_REPLICATE_STARTS = 2
# A statistic within this of the observed one is a tie, as far as a quick refit can tell.
_TIE_MARGIN = 1e-2


def is_sparse(estimate: Estimate, cells: int) -> bool:
    """Whether a table with so many possible cells is too thin for the chi-square."""
    table = estimate.table
    is_small = table.nobs < _LEAST_PER_CELL * cells
    return bool(is_small or np.count_nonzero(table.counts) < _LEAST_FILLED_SHARE * cells)


def bootstrap_fit_test(
    estimate: Estimate, replicates: int, rng: np.random.Generator
) -> pd.DataFrame:
    """The ``statistic`` and ``pvalue`` of the deviance and Pearson's chi-square, by simulation."""
    check_count("nrep", replicates, least=1)
    if estimate.table.is_weighted:
        raise DataError("These counts are weighted, so no table like theirs can be simulated.")
    sampler = PairSampler(estimate, rng)
    start = cap_extreme_params(estimate.objective, estimate.params[None])
    observed, exceedances = _fit_statistics(estimate), np.zeros(2)
    for _ in progress_bar("Bootstrap", range(replicates)):
        objective = estimate.objective.with_likelihood(
            Likelihood(estimate.structure, sampler.draw_table())
        )
        search = quick_search(objective)
        refit = Estimate(objective, search.run(_REPLICATE_STARTS, rng, start)[0].params)
        exceedances += _fit_statistics(refit) >= observed - _TIE_MARGIN
    columns = {"statistic": observed, "pvalue": (1 + exceedances) / (replicates + 1)}
    return pd.DataFrame(columns, ["deviance", "pearson_chi2"])


def _fit_statistics(estimate: Estimate) -> Array:
    return np.array([estimate.deviance, estimate.pearson_chi2])
