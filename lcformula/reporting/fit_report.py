"""The report of a fit: model, estimates, diagnosis, decision rule and methods."""

import pandas as pd

from lcformula import __version__
from lcformula.decision.rule import DecisionRule
from lcformula.diagnostics.evaluation import Evaluation
from lcformula.patterns.spellings import unknown_positive
from lcformula.reporting import plots
from lcformula.reporting.page import PagePart, picture, render
from lcformula.results.fitted import FittedResults
from lcformula.results.summary import (
    beta_priors,
    blocking_rules,
    fixed_values,
    interval_method,
    summarise,
)
from lcformula.summaries.document import Summary, number
from lcformula.summaries.estimate_tables import intervals

_MOST_ROWS = 10
_EFFECTS = {
    "term": "log-linear interactions",
    "re": "a Gaussian random effect with a probit link",
    "fm": "point masses on full agreement or disagreement",
    "subclass": "subclasses with their own agreement probabilities",
}
_MISSING = {
    "marginalize": "Missing comparisons were taken to be missing at random and summed out.",
    "disagree": "Missing comparisons were counted as disagreements.",
    "level": "Missing comparisons formed a level of their own.",
    "drop": "Observations with a missing comparison were left out.",
}
_COVARIANCES = {
    "nonrobust": "the observed information",
    "HC0": "the sandwich estimator (HC0)",
    "bootstrap": "a multinomial bootstrap",
    "cluster": "a sandwich estimator that allows for the clusters and strata",
    "dyadic": "a sandwich estimator that allows for the weights and for pairs that share a record",
}


def fit_report(
    fit: FittedResults,
    rule: DecisionRule | None,
    evaluation: Evaluation | None,
    title: str,
) -> str:
    reported, coefficients = estimates(fit)
    sections = {"Model and estimates": reported, "Diagnosis": diagnosis(fit)}
    methods = methods_paragraph(fit)
    is_of_pairs = fit.model.table.about == "pairs"
    if fit.model.classes == 2 and fit.has_second_class and (is_of_pairs or rule is not None):
        decided = rule or fit.decision_rule()
        plot = picture("Pairs by score", lambda ax: plots.scores(fit, decided, ax))
        sections["Decision rule"] = [decided.summary(), plot]
        methods += " " + _rule_sentence(decided)
    if fit.model.classes == 2 and len(fit.m) and not unknown_positive(fit.model.table.fields):
        sections[f"Accuracy of each {'field' if is_of_pairs else 'test'}"] = [_accuracy(fit)]
    if evaluation is not None:
        sections["Evaluation"] = [
            evaluation.summary(),
            picture("ROC", lambda ax: plots.roc(evaluation, ax)),
        ]
    sections["Coefficients"] = coefficients
    sections["Methods"] = [methods]
    return render(title, fit.notes, {name: parts for name, parts in sections.items() if parts})


def estimates(fit: FittedResults) -> tuple[list[PagePart], list[PagePart]]:
    """The fit's summary as two sections: what people report, and the coefficients."""
    summary = summarise(fit)
    coefficients = Summary("", {"": summary.tables.pop("Coefficients")})
    summary.notes = [note for note in summary.notes if note not in fit.notes]
    reported: list[PagePart] = [summary]
    levels = sum(field.size for field in fit.model.table.fields)
    if fit.model.table.about == "tests":
        rows = len(plots.profile_rows(fit)) * (1 + fit.model.classes // 2)
        reported.append(
            picture("The profile of each class", lambda ax: plots.profiles(fit, ax), rows)
        )
    elif fit.model.classes == 2 and fit.has_second_class:
        reported.append(picture("Field weights", lambda ax: plots.weights(fit, ax), levels))
    return reported, [coefficients]


def diagnosis(fit: FittedResults) -> list[PagePart]:
    if len(fit.model.table.fields) < 2:
        return []
    pairs, patterns = fit.dependence(), fit.residuals().head(_MOST_ROWS).reset_index(drop=True)
    shown = pairs.head(_MOST_ROWS).rename(columns={"bivariate_residual": "bivariate residual"})
    shown["bivariate residual"] = shown["bivariate residual"].map(lambda value: number(value, 1))
    counts = patterns.iloc[:, -3:].map(number, digits=1)
    levels = (
        patterns.iloc[:, :-3]
        .astype(object)
        .map(lambda v: "" if pd.isna(v) else f"{v:g}" if isinstance(v, float) else v)
    )
    tables = {
        "The largest correlation residuals": shown,
        "The worst fitted patterns": pd.concat([levels, counts], axis=1),
    }
    if len(fit.modes) > 1:
        tables["Optima"] = fit.modes.assign(
            deviance=fit.modes["deviance"].map(lambda v: number(v, 2))
        )
    if fit.path is not None:
        path = fit.path.drop(columns="formula")
        tables["Search for terms"] = path.assign(**path[["deviance", "bic"]].map(number, digits=1))
    return [
        "A correlation residual is the observed correlation of two fields less what the model "
        "expects. A bivariate residual above about 4 is more than chance; with many observations "
        "even harmless ones are, so judge by the correlations.",
        picture(
            "Correlation residuals",
            lambda ax: plots.dependence(pairs, ax),
            min(len(pairs), plots.MOST_PAIRS),
        ),
        Summary("", tables),
    ]


def _accuracy(fit: FittedResults) -> Summary:
    table = fit.accuracy()
    cells = [
        f"{number(v, 3)} {ends}"
        for v, ends in zip(table["estimate"], intervals(table, 3), strict=True)
    ]
    wide = pd.Series(cells, table.index).unstack(sort=False).iloc[:, :4].rename_axis(None)
    return Summary("", {"Each taken alone, with 95% intervals": wide})


def methods_paragraph(fit: FittedResults) -> str:
    """A description of the fit, to adapt for a paper."""
    model, table = fit.model, fit.model.table
    kinds = list(dict.fromkeys(_EFFECTS[effect.kind] for effect in model.description.effects))
    dependence = (
        "The fields were taken to be independent within each class (Fellegi and Sunter 1969)."
        if table.about == "pairs"
        else "The results were taken to be independent within each class."
    )
    if kinds:
        dependence = (
            f"Dependence within classes was modelled by {' and '.join(kinds)} (Xu et al. 2019), "
            f"with the formula {model.formula}."
        )
    names = [field.name for field in table.fields if not field.is_group]
    classes = "one class" if model.classes == 1 else f"{model.classes} classes"
    sentences = [
        f"We fitted a latent class model with {classes} to "
        f"{fit.nobs:,.0f} observations of {', '.join(names)}, using lcformula {__version__}.",
        dependence,
    ]
    if fit.path is not None:
        sentences.append(
            "Terms were chosen by a stepwise search, for which the intervals do not allow."
        )
    if table.covariates is not None:
        sentences.append(f"Class membership was regressed on {table.covariates.text}.")
    sentences += [f"Each {f.name} had its own prevalence." for f in table.fields if f.is_group]
    if table.squared_weights is not None:
        sentences.append("Observations had survey weights, in a pseudo-likelihood.")
    sentences += [f"We held {' and '.join(names)} equal." for names in model.objective.fixed.equal]
    if priors := beta_priors(fit):
        sentences.append(f"The estimates are the posterior mode under the priors {priors}.")
    if table.blocking is not None and table.blocking.rules:
        sentences.append(f"The likelihood allowed for blocking on {blocking_rules(fit)}.")
    if table.labelled is not None and table.design_effects is None:
        sentences.append(
            f"It included the known status of {table.labelled.sum():,.0f} observations."
        )
    if model.objective.fixed.given:
        sentences.append(f"We fixed {fixed_values(fit, 'at')}.")
    if table.missing in _MISSING and (table.missing != "marginalize" or (table.codes < 0).any()):
        sentences.append(_MISSING[table.missing])
    covariance = _COVARIANCES[fit.cov_type]
    if fit.cov_type not in ("dyadic", "cluster"):
        covariance += ", and treat the observations as independent"
    sentences += [
        fit.mle_settings.get("method") or _search_sentence(fit),
        *fit.mle_settings.get("notes", ()),
        f"Standard errors come from {covariance}. Intervals for probabilities use "
        f"{interval_method(fit)}.",
    ]
    return " ".join(sentences)


def _search_sentence(fit: FittedResults) -> str:
    ridge = " with weak normal priors on the coefficients" if fit.model.objective.penalty else ""
    starts, seed = fit.mle_settings["starts"], fit.mle_settings["seed"]
    origin = f"from {starts} random starts (seed {seed})" if starts else "from given values"
    return (
        f"The likelihood was maximised{ridge} by Newton's method {origin}, giving a deviance of "
        f"{number(fit.deviance, 1)} on {fit.df_resid:,} degrees of freedom."
    )


def _rule_sentence(rule: DecisionRule) -> str:
    review = f" and reviewed from {number(rule.lower, 2)}" if rule.lower < rule.upper else ""
    return (
        f"Pairs were linked from a score of {number(rule.upper, 2)} bits{review}, for an expected "
        f"false match rate of {number(rule.false_match)} and false non-match rate of "
        f"{number(rule.false_nonmatch)}."
    )
