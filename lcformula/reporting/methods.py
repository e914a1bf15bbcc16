"""The methods section of a report: a fit described in prose, to adapt for a paper."""

from collections.abc import Iterator

from lcformula import __version__
from lcformula.decision.rule import DecisionRule
from lcformula.results.fitted import FittedResults
from lcformula.results.summary import (
    beta_priors_phrase,
    blocking_rules_phrase,
    fixed_values_phrase,
    interval_method_phrase,
)
from lcformula.summaries.document import format_number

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


def methods_paragraph(fit: FittedResults) -> str:
    """Describe a fit's model, what it allowed for, its search and its standard errors."""
    sentences = [
        _model_sentence(fit),
        _dependence_sentence(fit),
        *_option_sentences(fit),
        # A fit to records is found in another way, and brings its own description.
        fit.mle_settings.get("method") or _search_sentence(fit),
        *fit.mle_settings.get("notes", ()),
        _uncertainty_sentence(fit),
    ]
    return " ".join(sentences)


def _model_sentence(fit: FittedResults) -> str:
    names = [field.name for field in fit.model.table.fields if not field.is_group]
    classes = "one class" if fit.model.classes == 1 else f"{fit.model.classes} classes"
    return (
        f"We fitted a latent class model with {classes} to {fit.nobs:,.0f} observations of "
        f"{', '.join(names)}, using lcformula {__version__}."
    )


def _dependence_sentence(fit: FittedResults) -> str:
    model = fit.model
    if kinds := dict.fromkeys(_EFFECTS[effect.kind] for effect in model.description.effects):
        return (
            f"Dependence within classes was modelled by {' and '.join(kinds)} (Xu et al. 2019), "
            f"with the formula {model.formula}."
        )
    if model.table.about == "pairs":
        return (
            "The fields were taken to be independent within each class (Fellegi and Sunter 1969)."
        )
    return "The results were taken to be independent within each class."


def _option_sentences(fit: FittedResults) -> Iterator[str]:
    """Yield a sentence for each optional part of the model that the fit used."""
    table, constraints = fit.model.table, fit.model.objective.fixed
    if fit.path is not None:
        yield "Terms were chosen by a stepwise search, for which the intervals do not allow."
    if table.covariates is not None:
        yield f"Class membership was regressed on {table.covariates.text}."
    for field in table.fields:
        if field.is_group:
            yield f"Each {field.name} had its own prevalence."
    if table.squared_weights is not None:
        yield "Observations had survey weights, in a pseudo-likelihood."
    for names in constraints.equal:
        yield f"We held {' and '.join(names)} equal."
    if priors := beta_priors_phrase(fit):
        yield f"The estimates are the posterior mode under the priors {priors}."
    if table.blocking is not None and table.blocking.rules:
        yield f"The likelihood allowed for blocking on {blocking_rules_phrase(fit)}."
    if table.labelled is not None and table.design_effects is None:
        yield f"It included the known status of {table.labelled.sum():,.0f} observations."
    if constraints.given:
        yield f"We fixed {fixed_values_phrase(fit, 'at')}."
    # The default way of treating blanks needs no mention if there are none.
    is_unused = table.missing == "marginalize" and not (table.codes < 0).any()
    if table.missing in _MISSING and not is_unused:
        yield _MISSING[table.missing]


def _search_sentence(fit: FittedResults) -> str:
    ridge = " with weak normal priors on the coefficients" if fit.model.objective.penalty else ""
    starts, seed = fit.mle_settings["starts"], fit.mle_settings["seed"]
    origin = f"from {starts} random starts (seed {seed})" if starts else "from given values"
    return (
        f"The likelihood was maximised{ridge} by Newton's method {origin}, giving a deviance of "
        f"{format_number(fit.deviance, 1)} on {fit.df_resid:,} degrees of freedom."
    )


def _uncertainty_sentence(fit: FittedResults) -> str:
    covariance = _COVARIANCES[fit.cov_type]
    if fit.cov_type not in ("dyadic", "cluster"):
        covariance += ", and treat the observations as independent"
    return (
        f"Standard errors come from {covariance}. Intervals for probabilities use "
        f"{interval_method_phrase(fit)}."
    )


def rule_sentence(rule: DecisionRule) -> str:
    """Describe the thresholds of a decision rule, and the error rates that it expects."""
    review = f" and reviewed from {format_number(rule.lower, 2)}" if rule.lower < rule.upper else ""
    return (
        f"Pairs were linked from a score of {format_number(rule.upper, 2)} bits{review}, for an "
        f"expected false match rate of {format_number(rule.false_match)} and false non-match rate "
        f"of {format_number(rule.false_nonmatch)}."
    )
