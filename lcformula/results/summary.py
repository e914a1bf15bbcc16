"""What a fit's summary says."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lcformula.exceptions import listing
from lcformula.tables.document import Summary, facts, number
from lcformula.tables.estimates import (
    coefficient_table,
    level_of_confidence,
    probability_table,
    with_interval,
)

if TYPE_CHECKING:
    from lcformula.results.fitted import LatentClassResults


_MOST_FIXED_LISTED = 12


def summarise(
    results: "LatentClassResults",
    formula: str | None,
    names: Sequence[str] | None,
    title: str | None,
    alpha: float,
) -> Summary:
    caption, probabilities = probability_table(results._probabilities, alpha)
    tables = {
        "": facts({"Formula": formula or results.model.formula} | _overview(results, alpha)),
        caption: probabilities,
        "Coefficients": coefficient_table(_coefficients(results, names, alpha), alpha),
    }
    notes = list(results.notes)
    if results.probabilities()["boundary"].any():
        notes.append("(b) marks a probability on the boundary. Its interval is the binomial one.")
    if results.model.table.ignored:
        notes.append(
            f"Constant or blank, and given no weight: {listing(results.model.table.ignored)}."
        )
    if results.model.classes == 2 and not results.estimate.structure.is_independent:
        notes.append(
            "m, u and weights are marginal. Under dependence they do not add to the score."
        )
    return Summary(title or "Latent class model", tables, notes)


def blocking_rules(results: "LatentClassResults") -> str:
    table = results.model.table
    return ", or ".join(" and ".join(table.names[j] for j in rule) for rule in table.blocking.rules)


def fixed_values(results: "LatentClassResults", sign: str) -> str:
    given = results.model.objective.fixed.given
    if len(given) > _MOST_FIXED_LISTED:
        return f"{len(given)} values, which the table of coefficients marks"
    return ", ".join(f"{name} {sign} {value:g}" for name, value in given.items())


def _overview(results: "LatentClassResults", alpha: float) -> dict[str, str]:
    model, table = results.model, results.model.table
    lines = {"Observations": f"{results.nobs:,.0f} in {(table.counts > 0).sum():,} patterns"}
    if table.covariates is not None:
        lines["Prevalence formula"] = table.covariates.text
    if table.labelled is not None and table.design_effects is None:
        lines["Labelled"] = "{1:,.0f} in M==1, {0:,.0f} in M==0".format(*table.labelled.sum(axis=0))
    if model.objective.fixed.given:
        lines["Fixed"] = fixed_values(results, "=")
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
    p = "" if np.isnan(results.deviance_pvalue) else f", p = {results.deviance_pvalue:.3f}"
    if results.df_resid > 2 * (table.counts > 0).sum():
        p = "; too sparse for a test"
    if table.design_effects is not None:
        p = "; no test, since the counts are weighted"
    optima = len(results.choice.optima)
    return lines | {
        "Deviance": f"{number(results.deviance, 2)} on {results.df_resid:,} df{p}".replace(
            "= 0.000", "< 0.001"
        ),
        "Pearson chi-square": number(results.pearson_chi2, 2),
        "Log-likelihood": f"{number(results.llf, 2)} with {results.df_model} parameters",
        "AIC, BIC": f"{number(results.aic, 2)}; {number(results.bic, 2)}",
        "Converged": f"{'yes' if results.converged else 'NO'}; "
        + ("one optimum found" if optima == 1 else f"{optima} optima found, listed in modes"),
        "Covariance": results.cov_type,
    }


def _coefficients(
    results: "LatentClassResults", names: Sequence[str] | None, alpha: float
) -> pd.DataFrame:
    lower, upper = results.conf_int(alpha).T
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
