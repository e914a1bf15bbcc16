"""What a fit's summary says."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lcformula.exceptions import listing
from lcformula.results.fitted import FittedResults
from lcformula.summaries.document import Summary, facts, number
from lcformula.summaries.estimate_tables import (
    coefficient_table,
    level_of_confidence,
    named_table,
    probability_table,
    with_interval,
)

_MOST_FIXED_LISTED = 12


def summarise(
    results: FittedResults,
    formula: str | None = None,
    names: Sequence[str] | None = None,
    title: str | None = None,
    alpha: float = 0.05,
) -> Summary:
    table, probabilities = results.model.table, results.probabilities(alpha)
    tables = {"": facts({"Formula": formula or results.model.formula} | _overview(results, alpha))}
    tables |= _probability_tables(results, alpha)
    tables["Coefficients"] = coefficient_table(_coefficients(results, names, alpha), alpha)
    notes = list(results.notes)
    if probabilities["boundary"].any():
        notes.append("(b) marks a probability on the boundary.")
    if table.ignored:
        notes.append(f"Constant or blank, and given no weight: {listing(table.ignored)}.")
    if (
        results.model.classes == 2
        and not results.estimate.structure.is_independent
        and table.about == "pairs"
    ):
        notes.append(
            "m, u and weights are marginal. Under dependence they do not add to the score."
        )
    return Summary(title or "Latent class model", tables, notes)


def _probability_tables(results: FittedResults, alpha: float) -> dict[str, pd.DataFrame]:
    tables, names = {}, list(results._reported)
    if by_group := [name for name in names if name.startswith("prevalence[")]:
        tables["Prevalence by group"] = named_table(results.estimates(by_group, alpha), alpha)
    of_tests = [name for name in names if name.startswith(("sensitivity(", "specificity("))]
    if of_tests and results.model.table.about == "tests":
        return tables | {
            "Accuracy of each test": named_table(results.estimates(of_tests, alpha), alpha)
        }
    return tables | dict([probability_table(results._probabilities, alpha)])


def interval_method(results: FittedResults) -> str:
    """How the intervals of probabilities were found."""
    return {
        "bootstrap": "the bootstrap's percentiles",
        "profile": "profile likelihood, or the delta method where cases are many",
        "wald": "the delta method on the logit scale",
    }[results._probabilities.intervals.method]


def _search(results: FittedResults) -> str:
    optima, starts = results.choice.optima, results.mle_settings["starts"]
    found = (
        "one optimum found" if len(optima) == 1 else f"{len(optima)} optima found, listed in modes"
    )
    if starts < 2:
        return found
    verdict = "" if results.mle_retvals["confirmed"] else ", too few to rule out a better one"
    return f"{found}; {optima[0].starts} of {starts} starts reached the best{verdict}"


def blocking_rules(results: FittedResults) -> str:
    table = results.model.table
    return ", or ".join(" and ".join(table.names[j] for j in rule) for rule in table.blocking.rules)


def fixed_values(results: FittedResults, sign: str) -> str:
    given = results.model.objective.fixed.given
    if len(given) > _MOST_FIXED_LISTED:
        return f"{len(given)} values, which the table of coefficients marks"
    return ", ".join(f"{name} {sign} {value:g}" for name, value in given.items())


def beta_priors(results: FittedResults) -> str:
    priors = results.model.objective.penalty.beta.items()
    return ", ".join(f"{name} ~ Beta({a:.4g}, {b:.4g})" for name, (a, b) in priors)


def _overview(results: FittedResults, alpha: float) -> dict[str, str]:
    model, table = results.model, results.model.table
    lines = {"Observations": f"{results.nobs:,.0f} in {(table.counts > 0).sum():,} patterns"}
    if table.covariates is not None:
        lines["Prevalence formula"] = table.covariates.text
    if table.labelled is not None and table.design_effects is None:
        lines["Labelled"] = "{1:,.0f} in M==1, {0:,.0f} in M==0".format(*table.labelled.sum(axis=0))
    if model.objective.fixed.given:
        lines["Fixed"] = fixed_values(results, "=")
    if equal := model.objective.fixed.equal:
        lines["Held equal"] = "; ".join(" = ".join(names) for names in equal)
    if priors := beta_priors(results):
        lines["Priors"] = f"{priors}; the estimates are the posterior mode"
    if table.blocking is not None and table.blocking.rules:
        lines["Blocked on"] = blocking_rules(results)
    shares, level = results._probabilities.shares(alpha), level_of_confidence(alpha)
    if model.classes == 2:
        among = "" if table.blocking is None else " among candidates"
        lines[f"Prevalence{among} [{level}]"] = with_interval(shares.loc[1])
        if table.blocking is not None:
            everywhere = results._probabilities.shares(alpha, all_pairs=True).loc[1]
            lines["Prevalence in all pairs"] = f"{with_interval(everywhere)}, extrapolated"
    elif model.classes > 2:
        lines |= {f"Share of M=={k} [{level}]": with_interval(row) for k, row in shares.iterrows()}
    if model.classes > 1 and table.about == "tests":
        lines["Entropy"] = number(results.entropy, 3)
    p = "" if np.isnan(results.deviance_pvalue) else f", p = {results.deviance_pvalue:.3f}"
    if not p and results.df_resid:
        p = "; too sparse for the chi-square, so use gof_test()"
    if table.is_weighted or results.cov_type == "cluster":
        p = "; no test, since the rows are weighted or clustered"
    return lines | {
        "Deviance": f"{number(results.deviance, 2)} on {results.df_resid:,} df{p}".replace(
            "= 0.000", "< 0.001"
        ),
        "Pearson chi-square": number(results.pearson_chi2, 2),
        "Log-likelihood": f"{number(results.llf, 2)} with {results.df_model} parameters",
        "AIC, BIC": f"{number(results.aic, 2)}; {number(results.bic, 2)}",
        "Converged": f"{'yes' if results.converged else 'NO'}; " + _search(results),
        "Covariance": results.cov_type,
        "Intervals": interval_method(results),
    }


def _coefficients(
    results: FittedResults, names: Sequence[str] | None, alpha: float
) -> pd.DataFrame:
    lower, upper = np.asarray(results.conf_int(alpha)).T
    is_fixed = results.bse < 1e-7
    remarks = np.select(
        [results.covariance.on_boundary, np.isnan(results.bse), is_fixed],
        ["boundary", "not identified", "fixed"],
        "",
    )
    return pd.DataFrame(
        {
            "coef": results.params,
            "std_err": results.bse,
            "z": results.tvalues,
            "p": results.pvalues,
            "lower": np.where(is_fixed, np.nan, lower),
            "upper": upper,
            "remark": remarks,
        },
        index=results.model.exog_names if names is None else list(names),
    )
