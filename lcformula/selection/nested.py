"""Likelihood-ratio tests between nested fits, and between numbers of classes."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc
from tqdm.auto import tqdm

from lcformula._typing import Array
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.fixed import FixedValues
from lcformula.estimation.likelihood import Likelihood
from lcformula.estimation.objective import Objective
from lcformula.estimation.sampling import PairSampler
from lcformula.estimation.search import Search
from lcformula.estimation.structure import build_structure
from lcformula.exceptions import DataError, check_choice, check_count, quietly
from lcformula.inference.bootstrap import off_the_boundary
from lcformula.model import LatentClassModel
from lcformula.model_results import LatentClassResults
from lcformula.patterns.table import PatternTable
from lcformula.selection.comparison import shared_patterns

_REPLICATE_STARTS = 8


class LikelihoodRatioTest(NamedTuple):
    """``method`` is "chi2" or "bootstrap"; ``replicates`` holds the bootstrap's statistics."""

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
    """Test a fit against a larger one that contains it.

    Parameters
    ----------
    method : {"auto", "chi2", "bootstrap"}
        "auto" uses chi-square where the larger model only adds interactions or covariates, or
        frees interior values, and both fits are identified and off the boundary. Added classes,
        shares and loadings put the null on a boundary, and get the parametric bootstrap.
    nrep : int
        Tables simulated from the restricted fit.
    """
    check_choice("method", method, ("auto", "chi2", "bootstrap"))
    check_count("nrep", nrep, least=1)
    shared_patterns({"restricted": restricted, "full": full})
    _refuse_unnested(restricted.model, full.model)
    if full.model.table.squared_weights is not None or full.cov_type == "cluster":
        raise DataError(
            "A likelihood ratio needs independent rows without weights. Use wald_test()."
        )
    statistic, df = 2 * (full.llf - restricted.llf), full.df_model - restricted.df_model
    if statistic < -0.01:
        raise DataError(
            "The larger model fits worse, so it missed its maximum. Give it more starts."
        )
    statistic = max(statistic, 0.0)
    if method == "chi2" or (method == "auto" and _is_regular(restricted, full)):
        return LikelihoodRatioTest(statistic, float(chdtrc(df, statistic)), df, "chi2")
    rng = np.random.default_rng(seed)
    if full.model.table.names != restricted.model.table.names:
        raise DataError("The bootstrap needs the fields in the same order in both fits.")
    sampler = PairSampler(_on_table_of(restricted, full), rng, whole_table=True)
    replicates = np.zeros(nrep)
    for i in tqdm(range(nrep), desc="Bootstrap", delay=3, disable=None, leave=False):
        table = sampler.draw_table()
        replicates[i] = max(2 * (_maximum(full, table, rng) - _maximum(restricted, table, rng)), 0)
    pvalue = (1 + (replicates >= statistic - 1e-6).sum()) / (nrep + 1)
    return LikelihoodRatioTest(statistic, float(pvalue), df, "bootstrap", replicates)


def _on_table_of(restricted: LatentClassResults, full: LatentClassResults) -> Estimate:
    """The restricted fit on the full one's table, any further covariates having no effect."""
    table = full.model.table
    names = [] if table.design is None else list(table.design.columns[1:])
    structure = build_structure(restricted.model.description, table.fields, names)
    own = dict(zip(restricted.model.exog_names, restricted.estimate.params, strict=True))
    params = np.array([own.get(name, 0.0) for name in structure.names])
    return Estimate(Objective(Likelihood(structure, table), FixedValues()), params)


def _maximum(fit: LatentClassResults, table: PatternTable, rng: np.random.Generator) -> float:
    table = replace(table, covariates=fit.model.table.covariates)
    objective = fit.model.objective.on(Likelihood(fit.model.structure, table))
    start = off_the_boundary(fit.estimate, fit.covariance)[None]
    starts = 0 if fit.model.classes == 1 else _REPLICATE_STARTS
    return Search(objective, maxiter=60, tolerance=1e-3).run(starts, rng, start)[0].value


def _refuse_unnested(restricted: LatentClassModel, full: LatentClassModel) -> None:
    def lacking() -> str | None:
        if restricted.df_model >= full.df_model or restricted.classes > full.classes:
            return "it has no more parameters or classes (the restricted fit comes first)"
        for effect in restricted.description.effects:
            alike = [
                e
                for e in full.description.effects
                if e.kind == effect.kind and e.equal <= effect.equal
            ]
            within = (
                set(effect.fields).issubset if effect.kind == "re" else set(effect.fields).__eq__
            )
            scopes = {e.klass for e in alike if within(set(e.fields))}
            if not (effect.klass in scopes or scopes >= set(range(full.classes))):
                name = f"{effect.kind}({', '.join(effect.fields)})"
                return f"it lacks {':'.join(effect.fields) if effect.kind == 'term' else name}"
        own, theirs = (
            set(map(frozenset, m.table.covariates.terms)) if m.table.covariates else set()
            for m in (restricted, full)
        )
        if not own <= theirs:
            return "it lacks a covariate"
        if not full.objective.fixed.given.items() <= restricted.objective.fixed.given.items():
            return "it fixes a value that the restricted fit does not"
        if any(
            names not in restricted.objective.fixed.equal for names in full.objective.fixed.equal
        ):
            return "it holds values equal that the restricted fit does not"
        return None

    rules = [model.table.blocking and model.table.blocking.rules for model in (restricted, full)]
    if rules[0] != rules[1] or (restricted.table.labelled is None) != (full.table.labelled is None):
        raise DataError(
            "The fits differ in blocking or labels, so their likelihoods do not compare."
        )
    if cause := lacking():
        raise DataError(f"The full model does not contain the restricted one: {cause}.")


def _is_regular(restricted: LatentClassResults, full: LatentClassResults) -> bool:
    def irregular(model: LatentClassModel) -> set[tuple[str, int | None]]:
        effects = [effect for effect in model.description.effects if effect.kind != "term"]
        scopes = range(model.classes)
        return {(e.kind, k) for e in effects for k in scopes if e.klass in (k, None)}

    freed = (
        restricted.model.objective.fixed.levels.items() - full.model.objective.fixed.levels.items()
    )
    return (
        restricted.model.classes == full.model.classes
        and irregular(restricted.model) == irregular(full.model)
        and all(0 < value < 1 for _, value in freed)
        and restricted.identified
        and full.identified
        and not restricted.on_boundary.any()
    )


def compare_classes(
    model: LatentClassModel, classes: Iterable[int] = (1, 2, 3), *, nrep: int = 99, seed: int = 0
) -> pd.DataFrame:
    """Fit a model with each number of classes.

    Returns
    -------
    DataFrame
        Fit statistics, the smallest class's share, and the bootstrap likelihood-ratio test of
        each row against the one before (none with ``nrep=0``).
    """
    rows, previous = {}, None
    for number in sorted(set(classes)):
        with quietly():
            fit = model.with_formula(model.formula, number).fit(seed=seed, mode="maximum")
        test = None
        if previous is not None and nrep and model.table.squared_weights is None:
            test = lr_test(previous, fit, method="bootstrap", nrep=nrep, seed=seed)
        rows[number] = {
            "parameters": fit.df_model,
            "llf": fit.llf,
            "aic": fit.aic,
            "bic": fit.bic,
            "adjusted_bic": fit.adjusted_bic,
            "entropy": fit.entropy if number > 1 else np.nan,
            "deviance": fit.deviance,
            "df": fit.df_resid,
            "smallest_share": fit.shares.min(),
            "identified": fit.identified,
            "lr": np.nan if previous is None else 2 * (fit.llf - previous.llf),
            "pvalue": np.nan if test is None else test.pvalue,
        }
        previous = fit
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("classes")
