"""The text and tables of a fit's summary. The HTML report uses some of its phrases too."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lcformula.exceptions import quoted_list
from lcformula.results.counted import FIXED_STD_ERR
from lcformula.results.fitted import FittedResults
from lcformula.summaries.document import Summary, fact_table, format_number
from lcformula.summaries.estimate_tables import (
    coefficient_table,
    format_estimate,
    level_of_confidence,
    measure_table,
    probability_table,
)

# A longer list of fixed values would swamp its line, so they are only counted.
_MOST_FIXED_LISTED = 12


def summarise(
    results: FittedResults,
    formula: str | None = None,
    names: Sequence[str] | None = None,
    title: str | None = None,
    alpha: float = 0.05,
) -> Summary:
    """The summary of a fit. ``formula`` and the coefficients' ``names`` replace the model's."""
    # Profiles climb as one batch, so all intervals are found here, and looked up from then on.
    probabilities = results.probabilities(alpha)
    overview = {
        "Formula": formula or results.model.formula,
        **_model_lines(results),
        **_class_lines(results, alpha),
        **_fit_lines(results),
    }
    tables = {
        "": fact_table(overview),
        **_probability_tables(results, alpha),
        "Coefficients": coefficient_table(_coefficients(results, names, alpha), alpha),
    }
    notes = _notes(results, has_boundary=probabilities["boundary"].any())
    return Summary(title or "Latent class model", tables, notes)


def interval_method_phrase(results: FittedResults) -> str:
    """A phrase that says how the intervals of probabilities were found."""
    return {
        "bootstrap": "the bootstrap's percentiles",
        "profile": "profile likelihood, or the delta method where cases are many",
        "wald": "the delta method on the logit scale",
    }[results._probabilities.intervals.method]


def blocking_rules_phrase(results: FittedResults) -> str:
    """The rules of a blocked table as a phrase, such as "a, or b and c"."""
    table = results.model.table
    return ", or ".join(" and ".join(table.names[j] for j in rule) for rule in table.blocking.rules)


def fixed_values_phrase(results: FittedResults, connective: str) -> str:
    """The fixed values as a phrase, with ``connective`` between each name and its value."""
    fixed = results.model.objective.fixed.given
    if len(fixed) > _MOST_FIXED_LISTED:
        return f"{len(fixed)} values, which the table of coefficients marks"
    return ", ".join(f"{name} {connective} {value:g}" for name, value in fixed.items())


def beta_priors_phrase(results: FittedResults) -> str:
    """The user's priors as a phrase, which is empty if there are none."""
    priors = results.model.objective.penalty.beta.items()
    return ", ".join(f"{name} ~ Beta({a:.4g}, {b:.4g})" for name, (a, b) in priors)


def _model_lines(results: FittedResults) -> dict[str, str]:
    """The lines of the overview that say what was fitted."""
    table, fixed = results.model.table, results.model.objective.fixed
    lines = {"Observations": f"{results.nobs:,.0f} in {(table.counts > 0).sum():,} patterns"}
    if table.covariates is not None:
        lines["Prevalence formula"] = table.covariates.text
    # A linkage's table has design effects, and labels that are inferred and not from a review.
    if table.labelled is not None and table.design_effects is None:
        non_matches, matches = table.labelled.sum(axis=0)
        lines["Labelled"] = f"{matches:,.0f} in M==1, {non_matches:,.0f} in M==0"
    if fixed.given:
        lines["Fixed"] = fixed_values_phrase(results, "=")
    if fixed.equal:
        lines["Held equal"] = "; ".join(" = ".join(names) for names in fixed.equal)
    if priors := beta_priors_phrase(results):
        lines["Priors"] = f"{priors}; the estimates are the posterior mode"
    if table.blocking is not None and table.blocking.rules:
        lines["Blocked on"] = blocking_rules_phrase(results)
    return lines


def _class_lines(results: FittedResults, alpha: float) -> dict[str, str]:
    """The lines of the overview on the sizes of the classes, and how well they are told apart."""
    classes, table = results.model.classes, results.model.table
    if classes == 1:
        return {}
    shares, confidence = results._probabilities.shares(alpha), level_of_confidence(alpha)
    lines = {}
    if classes > 2:
        for klass, share in shares.iterrows():
            lines[f"Share of M=={klass} [{confidence}]"] = format_estimate(share)
    elif table.blocking is None:
        lines[f"Prevalence [{confidence}]"] = format_estimate(shares.loc[1])
    else:
        population_share = results._probabilities.shares(alpha, all_pairs=True).loc[1]
        lines[f"Prevalence among candidates [{confidence}]"] = format_estimate(shares.loc[1])
        lines["Prevalence in all pairs"] = f"{format_estimate(population_share)}, extrapolated"
    if table.about == "tests":
        lines["Entropy"] = format_number(results.entropy, 3)
    return lines


def _fit_lines(results: FittedResults) -> dict[str, str]:
    """The lines of the overview on how well the model fits, and how it was estimated."""
    deviance = f"{format_number(results.deviance, 2)} on {results.df_resid:,} df"
    return {
        "Deviance": deviance + _deviance_test(results),
        "Pearson chi-square": format_number(results.pearson_chi2, 2),
        "Log-likelihood": f"{format_number(results.llf, 2)} with {results.df_model} parameters",
        "AIC, BIC": f"{format_number(results.aic, 2)}; {format_number(results.bic, 2)}",
        "Converged": f"{'yes' if results.converged else 'NO'}; {_search_outcome(results)}",
        "Covariance": results.cov_type,
        "Intervals": interval_method_phrase(results),
    }


def _deviance_test(results: FittedResults) -> str:
    """The clause that follows the deviance: its p-value, or why it has none."""
    if results._is_weighted_or_clustered:
        return "; no test, since the rows are weighted or clustered"
    if not results.df_resid:
        return ""
    if np.isnan(results.deviance_pvalue):
        return "; too sparse for the chi-square, so use gof_test()"
    pvalue = f"{results.deviance_pvalue:.3f}"
    return ", p < 0.001" if pvalue == "0.000" else f", p = {pvalue}"


def _search_outcome(results: FittedResults) -> str:
    """A phrase on how many optima were found, and how many starts reached the best."""
    optima, starts = results.choice.optima, results.mle_settings["starts"]
    outcome = "one optimum found"
    if len(optima) > 1:
        outcome = f"{len(optima)} optima found, listed in modes"
    if starts > 1:
        outcome += f"; {optima[0].starts} of {starts} starts reached the best"
        if not results.mle_retvals["confirmed"]:
            outcome += ", too few to rule out a better one"
    return outcome


def _probability_tables(results: FittedResults, alpha: float) -> dict[str, pd.DataFrame]:
    """The tables between the overview and the coefficients, by their captions."""
    names = list(results._reported_probabilities)
    group_names = [name for name in names if name.startswith("prevalence[")]
    accuracy_names = [name for name in names if name.startswith(("sensitivity(", "specificity("))]
    tables = {}
    if group_names:
        tables["Prevalence by group"] = measure_table(results.estimates(group_names, alpha), alpha)
    if accuracy_names and results.model.table.about == "tests":
        accuracy = results.estimates(accuracy_names, alpha)
        tables["Accuracy of each test"] = measure_table(accuracy, alpha)
    else:
        caption, table = probability_table(results._probabilities, alpha)
        tables[caption] = table
    return tables


def _coefficients(
    results: FittedResults, names: Sequence[str] | None, alpha: float
) -> pd.DataFrame:
    """The numbers of the table of coefficients, with a remark on each that has no test."""
    lower, upper = np.asarray(results.conf_int(alpha)).T
    is_fixed = results.bse < FIXED_STD_ERR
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


def _notes(results: FittedResults, has_boundary: bool) -> list[str]:
    """The fit's own notes, and then those on how to read the tables."""
    table, notes = results.model.table, list(results.notes)
    if has_boundary:
        notes.append("(b) marks a probability on the boundary.")
    if table.ignored:
        notes.append(f"Constant or blank, and given no weight: {quoted_list(table.ignored)}.")
    shows_weights = results.model.classes == 2 and table.about == "pairs"
    if shows_weights and not results.estimate.structure.is_independent:
        notes.append(
            "m, u and weights are marginal. Under dependence they do not add to the score."
        )
    return notes
