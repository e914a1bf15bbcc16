"""Likelihood-ratio tests between nested fits, and between numbers of classes."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from lcformula._typing import Array
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.fixed import FixedValues
from lcformula.estimation.likelihood import Likelihood
from lcformula.estimation.objective import Objective
from lcformula.estimation.progress import progress_bar
from lcformula.estimation.sampling import PairSampler
from lcformula.estimation.search import quick_search
from lcformula.estimation.structure import build_structure
from lcformula.exceptions import DataError, check_choice, check_count, silence_warnings
from lcformula.inference.boundary import retreat_from_boundary
from lcformula.model import LatentClassModel
from lcformula.model_results import LatentClassResults
from lcformula.patterns.table import PatternTable
from lcformula.selection.alignment import align_patterns
from lcformula.selection.containment import is_regular, refuse_unnested
from lcformula.selection.warm_starts import carry_over

# Each simulated table gets so many random starts beside the fit's estimate. More would take longer,
# and fewer would miss the larger model's maximum more often, which makes the p-value too small.
_REPLICATE_STARTS = 8
# Two fits with the same maximum can give a statistic this far below 0, since neither is exact.
_CONVERGENCE_ERROR = 0.01
# A replicate this close to the statistic ties with it, and counts as at least as large.
_TIE = 1e-6


class LikelihoodRatioTest(NamedTuple):
    """The test of a fit against a larger one, as :func:`lr_test` returns it.

    Attributes
    ----------
    statistic : float
        Twice the difference of the log-likelihoods.
    pvalue : float
        The chance of so large a statistic if the restricted model is true.
    df : int
        How many more parameters the full model has.
    method : {"chi2", "bootstrap"}
        Where the p-value comes from.
    replicates : ndarray or None
        The statistic of each simulated table, if the method is the bootstrap.

    Examples
    --------
    >>> import lcformula as lcf
    >>> model = lcf.lca("1", lcf.datasets.load("hospital_ssn").data, freq_weights="count")
    >>> test = lcf.lr_test(model.fit(), model.with_formula("zip:tel | M==1").fit())
    >>> round(test.statistic), test.df, test.method
    (7750, 1, 'chi2')
    """

    statistic: float
    pvalue: float
    df: int
    method: str
    replicates: Array | None = None

    def __repr__(self) -> str:
        return f"LR = {self.statistic:,.2f} on {self.df} df, p = {self.pvalue:.3g} ({self.method})"


def lr_test(
    restricted: LatentClassResults,
    full: LatentClassResults,
    *,
    method: str = "auto",
    nrep: int = 199,
    seed: int | None = 0,
) -> LikelihoodRatioTest:
    """Test a fit against a larger one that contains it, by their likelihood ratio.

    Parameters
    ----------
    restricted : LatentClassResults
        The fit under the null hypothesis.
    full : LatentClassResults
        A fit of the same table with more terms, covariates or classes, or with fewer constraints.
    method : {"auto", "chi2", "bootstrap"}, default "auto"
        "auto" uses chi-square where the full model only adds interactions or covariates, or frees
        interior values, provided that both fits are identified and the restricted one is off the
        boundary. Added classes, point masses, subclasses and random effects put the null on a
        boundary, and get the parametric bootstrap.
    nrep : int, default 199
        How many tables the bootstrap simulates from the restricted fit. Its p-value is at least
        ``1 / (nrep + 1)``.
    seed : int or None, default 0
        Seeds the bootstrap.

    Returns
    -------
    LikelihoodRatioTest
        The ``statistic``, ``pvalue`` and ``df``, and the ``method`` that was used.

    Raises
    ------
    DataError
        If the fits are of different tables or are not nested, if they have survey weights or
        clusters, or if the full one fits worse.

    See Also
    --------
    compare : Set fits side by side, whether nested or not.
    compare_classes : Test each number of classes against the one before.

    Notes
    -----
    The test compares the maxima of the two likelihoods. Where a fit reports another optimum, with a
    ``SplitOnFieldWarning``, the statistic therefore differs from the gap between the two ``llf``.

    Examples
    --------
    These fields are independent within the classes, so the interaction is not needed.

    >>> import lcformula as lcf
    >>> pairs = lcf.Scenario(0.3, m=[0.9, 0.8, 0.8, 0.7], u=[0.1, 0.2, 0.1, 0.2]).simulate(2000)
    >>> lcf.lr_test(lcf.lca("1", pairs).fit(), lcf.lca("y1:y2 | M==1", pairs).fit())
    LR = 0.09 on 1 df, p = 0.768 (chi2)
    """
    check_choice("method", method, ("auto", "chi2", "bootstrap"))
    check_count("nrep", nrep, least=1)
    # The alignment itself is not needed, but it refuses fits of different tables.
    align_patterns({"restricted": restricted, "full": full})
    refuse_unnested(restricted.model, full.model)
    if full.model.table.squared_weights is not None or full.cov_type == "cluster":
        raise DataError(
            "A likelihood ratio needs independent rows without weights. Use wald_test()."
        )
    restricted, full = _at_maximum(restricted), _at_maximum(full)
    statistic, df = 2 * (full.llf - restricted.llf), full.df_model - restricted.df_model
    if statistic < -_CONVERGENCE_ERROR:
        raise DataError(
            "The larger model fits worse, so it missed its maximum. Give it more starts."
        )
    statistic = max(statistic, 0.0)
    if method == "chi2" or (method == "auto" and is_regular(restricted, full)):
        return LikelihoodRatioTest(statistic, float(chdtrc(df, statistic)), df, "chi2")
    replicates = _bootstrap_statistics(restricted, full, nrep, np.random.default_rng(seed))
    pvalue = (1 + (replicates >= statistic - _TIE).sum()) / (nrep + 1)
    return LikelihoodRatioTest(statistic, float(pvalue), df, "bootstrap", replicates)


def _at_maximum(fit: LatentClassResults) -> LatentClassResults:
    """The fit at the best optimum that its search found."""
    if not fit.choice.chosen:
        return fit
    maximum = replace(fit.choice, chosen=0, rivals=())
    return LatentClassResults(fit.model, maximum, fit.mle_settings)


def _bootstrap_statistics(
    restricted: LatentClassResults, full: LatentClassResults, nrep: int, rng: np.random.Generator
) -> Array:
    """The likelihood-ratio statistics of tables that are simulated from the restricted fit."""
    if full.model.table.names != restricted.model.table.names:
        raise DataError("The bootstrap needs the fields in the same order in both fits.")
    sampler = PairSampler(_null_estimate(restricted, full.model.table), rng, whole_table=True)
    statistics = np.zeros(nrep)
    for i in progress_bar("Bootstrap", range(nrep)):
        table = sampler.draw_table()
        gain = _refitted_llf(full, table, rng) - _refitted_llf(restricted, table, rng)
        statistics[i] = max(2 * gain, 0)
    return statistics


def _null_estimate(restricted: LatentClassResults, full_table: PatternTable) -> Estimate:
    """The restricted fit on the full one's table, whose further covariates have no effect."""
    covariates = [] if full_table.design is None else list(full_table.design.columns[1:])
    structure = build_structure(restricted.model.description, full_table.fields, covariates)
    params = carry_over(restricted.estimate.params, restricted.model.exog_names, structure.names)
    return Estimate(Objective(Likelihood(structure, full_table), FixedValues()), params)


def _refitted_llf(fit: LatentClassResults, table: PatternTable, rng: np.random.Generator) -> float:
    """The highest log-likelihood, with any priors, that a fit's model reaches on a new table."""
    table = replace(table, covariates=fit.model.table.covariates)
    objective = fit.model.objective.with_likelihood(Likelihood(fit.model.structure, table))
    start = retreat_from_boundary(fit.estimate, fit.covariance)[None]
    random_starts = 0 if fit.model.classes == 1 else _REPLICATE_STARTS
    return quick_search(objective).run(random_starts, rng, start)[0].value


def compare_classes(
    model: LatentClassModel, classes: Iterable[int] = (1, 2, 3), *, nrep: int = 99, seed: int = 0
) -> pd.DataFrame:
    """Fit a model with each number of classes, and test each against the one before.

    Parameters
    ----------
    model : LatentClassModel
        Its formula, table and options are kept. The formula must suit every number of classes.
    classes : iterable of int, default (1, 2, 3)
        The numbers of classes.
    nrep : int, default 99
        How many tables each test simulates. With 0 there are no tests, which is much faster.
    seed : int, default 0
        Seeds the starts and the bootstrap.

    Returns
    -------
    DataFrame
        Indexed by ``classes``, in rising order. Each fit has its ``parameters``, ``llf``, ``aic``,
        ``bic``, ``adjusted_bic``, ``entropy``, ``deviance`` and its ``df``, the ``smallest_share``
        of any class, and whether it is ``identified``. ``lr`` is the likelihood-ratio statistic
        against the row before. Its ``pvalue`` is by the parametric bootstrap, and is NaN under
        survey weights.

    Raises
    ------
    IdentificationError
        If some number of classes has more parameters than the table can identify.

    Notes
    -----
    Each fit is the maximum of its likelihood, as with ``fit(mode="maximum")``, and its warnings are
    not shown. Refit the model that you choose, with ``model.with_formula(formula, classes)``.

    The criteria and the test take the rows to be independent. Under survey weights or clusters they
    favour too many classes, so prefer the smaller of two close numbers. Then fit it with
    ``cov_type="cluster"``, and read its ``dependence()``.

    Examples
    --------
    The data have two classes, and those have the least BIC.

    >>> import lcformula as lcf
    >>> pairs = lcf.Scenario(0.3, m=[0.9] * 5, u=[0.2] * 5).simulate(1000)
    >>> table = lcf.compare_classes(lcf.lca("1", pairs), nrep=0)
    >>> table[["parameters", "bic", "deviance", "df"]].round()
             parameters     bic  deviance  df
    classes
    1                 5  6730.0    1156.0  26
    2                11  5628.0      13.0  20
    3                17  5664.0       7.0  14
    """
    rows, previous = {}, None
    for class_count in sorted(set(classes)):
        with silence_warnings():
            fit = model.with_formula(model.formula, class_count).fit(seed=seed, mode="maximum")
        pvalue = np.nan
        if previous is not None and nrep and model.table.squared_weights is None:
            pvalue = lr_test(previous, fit, method="bootstrap", nrep=nrep, seed=seed).pvalue
        rows[class_count] = {
            "parameters": fit.df_model,
            "llf": fit.llf,
            "aic": fit.aic,
            "bic": fit.bic,
            "adjusted_bic": fit.adjusted_bic,
            "entropy": fit.entropy if class_count > 1 else np.nan,
            "deviance": fit.deviance,
            "df": fit.df_resid,
            "smallest_share": fit.shares.min(),
            "identified": fit.identified,
            "lr": np.nan if previous is None else 2 * (fit.llf - previous.llf),
            "pvalue": pvalue,
        }
        previous = fit
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("classes")
