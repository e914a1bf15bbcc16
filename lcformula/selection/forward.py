"""A stepwise search for the interactions that a table needs."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtri

from lcformula._typing import Array
from lcformula.diagnostics.two_way import FieldPair, class_deviances, cramers_v, fitted_class_tables
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.search import quick_search
from lcformula.exceptions import (
    DataError,
    EstimationError,
    FormulaError,
    IdentificationError,
    LimitError,
    check_count,
    silence_warnings,
    warn,
)
from lcformula.formula.syntax import quote
from lcformula.inference.boundary import retreat_from_boundary
from lcformula.model import LatentClassModel
from lcformula.model_results import LatentClassResults, LatentClassResultsWrapper
from lcformula.selection.warm_starts import carry_over

# A step tries so many of the terms with the largest residuals. Each costs a refit, and a term's
# residual is only a rough guide to its gain.
_SHORTLIST = 8
# The model that a step chooses gets so many random starts beside its warm one. More would take
# longer, and fewer would more often miss an optimum that the new term opens up.
_REFIT_STARTS = 12
# This bounds the chance that a step adds any term to a model that is already right.
_FAMILYWISE_LEVEL = 0.02
# A small gain is no ground for giving the classes a new meaning. A step may change the logarithm of
# a class's share by the first of these, and by the second times the share of the misfit it removes.
_FREE_SHIFT = 0.03
_SHIFT_FOR_ALL_MISFIT = 4
# Different terms can fit exactly alike, and then the one that moves the classes least should win.
# So a shift costs this much deviance per unit, up to a cap that lets it settle only near ties.
_SHIFT_PENALTY = 20
_MOST_SHIFT_PENALTY = 2
# A term whose Wald statistic is this many times the required gain is kept without a refit. The
# factor allows for the difference between the Wald and the likelihood-ratio statistic.
_CLEARLY_NEEDED = 3
# Removals make room for further additions. So many for each term allowed put an end to any cycle.
_ADDITIONS_PER_TERM = 2


def select(
    model: LatentClassModel | LatentClassResults,
    *,
    max_terms: int = 20,
    seed: int = 0,
    starts: int | None = None,
    mode: str = "default",
    cov_type: str = "nonrobust",
    cov_kwds: Mapping[str, Any] | None = None,
) -> LatentClassResults:
    """Add class-specific pairwise interactions to a model while they are clearly needed.

    Parameters
    ----------
    model : LatentClassModel or LatentClassResults
        The model to start from, or a fit of it. The terms of its formula are always kept.
    max_terms : int, default 20
        The search stops once it has added so many terms.
    seed : int, default 0
        Seeds the random starts.
    starts : int, optional
        The number of random starts of each fit. By default the first fit has those of
        :meth:`LatentClassModel.fit`, and each later one has 12 beside the estimate before it.
    mode : {"default", "maximum"}, default "default"
        By default a maximum that merely splits the pairs on one field, and fits badly, gives way
        to the best optimum that does not.
    cov_type : {"nonrobust", "HC0", "cluster", "bootstrap"}, default "nonrobust"
        The standard errors of the last fit. With "cluster", the search allows for the clusters too.
    cov_kwds : dict, optional
        The options of ``cov_type``, as in :meth:`LatentClassModel.fit`.

    Returns
    -------
    LatentClassResults
        The last fit. Its ``path`` is a DataFrame with a row for each ``step``, from 0 for the model
        given: the ``change``, and the ``deviance``, ``df``, ``bic``, ``prevalence`` and ``formula``
        after it.

    See Also
    --------
    LatentClassResults.dependence : The residuals, to choose terms by hand.
    compare : Set fits side by side.

    Notes
    -----
    Each step tries the terms with the largest residuals, and takes the best one that leaves the
    model identified. A term must lower the BIC, and be significant at 2% after Bonferroni's
    correction for all the terms that could be added. One that later terms make needless is removed.
    If the classes merely repeat two fields, a step may add their term to every class at once.

    A small gain is no ground for giving the classes a new meaning: a step may change a class's
    size by 3%, and by 4% more for each 1% of the first model's misfit that it removes.

    Survey weights and clusters inflate a term's gain, so under them it is divided by the term's
    design effect, which is Rao and Scott's first-order correction.

    Standard errors do not allow for the search. Counts alone cannot tell relatives from matches:
    read the path, and report how far it moved the prevalence.

    Examples
    --------
    Two of these fields depend on each other among the matches.

    >>> import lcformula as lcf
    >>> loadings = {1: {"y1": 1.5, "y2": 1.5}}
    >>> pairs = lcf.Scenario(0.3, [0.8] * 5, [0.1] * 5, loadings).simulate(5000)
    >>> res = lcf.select(lcf.lca("1", pairs))
    >>> res.model.formula
    '(y1:y2 | M==1)'
    >>> res.path[["change", "deviance", "df", "prevalence"]].round(2)
                    change  deviance  df  prevalence
    step
    0                         155.51  20        0.30
    1     + (y1:y2 | M==1)     25.37  19        0.31
    """
    if not isinstance(model, LatentClassModel):
        model = model.model
    check_count("max_terms", max_terms, least=0)
    with silence_warnings():
        options: dict[str, Any] = {"seed": seed, "mode": mode}
        if cov_type == "cluster":
            options |= {"cov_type": cov_type, "cov_kwds": cov_kwds}
        first_fit = model.fit(starts=starts, **options)
        search = _StepwiseSearch(first_fit, options | {"starts": starts or _REFIT_STARTS})
        search.run(max_terms)
    last_fit = search.fit
    results = LatentClassResults(
        last_fit.model, last_fit.choice, last_fit.mle_settings, cov_type, cov_kwds
    )
    results.path = pd.DataFrame(search.path).rename_axis("step")
    for category, message in results.findings:
        warn(message, category)
    return LatentClassResultsWrapper(results)


def _design_effect(larger: LatentClassResults, smaller: LatentClassResults) -> float:
    """How many times the weights and clusters inflate the variance of the added coefficients.

    It is never taken to be below 1, since it is itself an estimate, and noisy in few clusters.
    """
    if larger.cov_type == "nonrobust":
        return 1.0
    is_added = ~np.isin(larger.model.exog_names, smaller.model.exog_names)
    actual, independent = (
        np.diag(covariance.matrix)[is_added]
        for covariance in (larger.covariance, larger._observed_covariance)
    )
    # A coefficient on a boundary has no variance, and takes the effect of the whole model.
    if not (independent > 0).all() or larger.covariance.on_boundary[is_added].any():
        return max(larger.covariance.design_effect(larger._observed_covariance), 1.0)
    return max(float(np.mean(actual / independent)), 1.0)


class _Term(NamedTuple):
    """The interaction of two fields within one class."""

    pair: FieldPair
    klass: int


# The terms that one step adds together.
_Addition = tuple[_Term, ...]


class _Trial(NamedTuple):
    """A quick fit with other terms.

    ``margin`` is the fall in deviance less that required for the change in parameters, so that a
    change is worth making if it is positive. ``shift`` is as in ``_StepwiseSearch._shift``.
    """

    terms: list[_Term]
    params: Array
    margin: float
    shift: float

    @property
    def merit(self) -> float:
        return self.margin - min(_SHIFT_PENALTY * self.shift, _MOST_SHIFT_PENALTY)


class _StepwiseSearch:
    """The state of a search: the ``terms`` added so far, their ``fit``, and the ``path`` to it."""

    def __init__(self, first_fit: LatentClassResults, refit_options: dict[str, Any]):
        self._base_model, self._refit_options = first_fit.model, refit_options
        fields = len(self._base_model.table.fields)
        if fields < 2:
            raise DataError("Interactions need at least two fields.")
        self._possible_terms = math.comb(fields, 2) * self._base_model.classes
        # A true model is expected to have a deviance equal to its degrees of freedom.
        self._first_misfit = first_fit.deviance - first_fit.df_resid
        self.path: list[dict[str, object]] = []
        self._take_step("", [], first_fit)

    def run(self, max_terms: int) -> None:
        """Add terms until none is needed, and after each remove those that it made needless."""
        for _ in range(_ADDITIONS_PER_TERM * max_terms):
            if len(self.terms) >= max_terms or not self._add_best():
                return
            while self._remove_needless():
                pass

    def _take_step(self, change: str, terms: list[_Term], fit: LatentClassResults) -> None:
        self.terms, self.fit = terms, fit
        self.path.append(
            {
                "change": change,
                "deviance": fit.deviance,
                "df": fit.df_resid,
                "bic": fit.bic,
                "prevalence": fit.estimate.shares[min(1, fit.model.classes - 1)],
                "formula": fit.model.formula,
            }
        )

    def _add_best(self) -> bool:
        """Make the best addition that holds up in a full refit. Return whether there was one."""
        trials = {}
        for addition in self._shortlist():
            trial = self._try_terms([*self.terms, *addition])
            if trial and trial.margin > 0:
                trials[addition] = trial
        for addition, trial in sorted(trials.items(), key=lambda item: -item[1].merit):
            larger_fit = self._refit(trial)
            if larger_fit and self._is_justified(larger_fit):
                change = " ".join(f"+ ({self._term_name(term)})" for term in addition)
                self._take_step(change, trial.terms, larger_fit)
                return True
        return False

    def _remove_needless(self) -> bool:
        """Remove the first term that no longer gains enough. Return whether there was one."""
        term_names = [parameter.term_name for parameter in self.fit.model.structure.parameters]
        wald_statistics = pd.Series(np.asarray(self.fit.tvalues) ** 2, term_names)
        for term in self.terms:
            name = self._term_name(term)
            largest = wald_statistics[wald_statistics.index == name].max()
            if largest > _CLEARLY_NEEDED * self._required_gain(1):
                continue
            trial = self._try_terms([other for other in self.terms if other != term])
            if trial and trial.margin > 0 and (smaller_fit := self._refit(trial)):
                self._take_step(f"- ({name})", trial.terms, smaller_fit)
                return True
        return False

    def _shortlist(self) -> list[_Addition]:
        """The additions that are worth a trial.

        They are the terms with the largest residuals, and those of the two most closely associated
        fields, whose dependence the classes may have absorbed without a residual. Classes that
        merely repeat those two fields are freed only by a term in every class at once.
        """
        observed, expected = fitted_class_tables(self.fit._estimate_for_residuals)
        deviances = {
            _Term(pair, klass): deviance
            for pair in observed
            for klass, deviance in enumerate(class_deviances(observed[pair], expected[pair]))
        }
        candidates = [term for term in deviances if term not in self.terms]
        worst_fitted = sorted(candidates, key=lambda term: -deviances[term])[:_SHORTLIST]
        closest_pair = max(observed, key=lambda pair: cramers_v(observed[pair].sum(axis=0)))
        closest_terms = tuple(term for term in candidates if term.pair == closest_pair)
        additions: list[_Addition] = [
            (term,) for term in candidates if term in worst_fitted or term in closest_terms
        ]
        splits_on_a_field = self.fit.choice.splits[self.fit.choice.chosen]
        if splits_on_a_field and closest_terms:
            additions.append(closest_terms)
        return additions

    def _try_terms(self, terms: list[_Term]) -> _Trial | None:
        """Fit these terms from the present estimate alone.

        The result is None if their model is refused, or has as many parameters as the present one.
        """
        try:
            model = self._model_with(terms)
        except (FormulaError, IdentificationError, LimitError):
            return None
        added_parameters = model.df_model - self.fit.df_model
        if not added_parameters:
            return None
        present_params = retreat_from_boundary(
            self.fit._estimate_for_residuals, self.fit.covariance
        )
        start = carry_over(present_params, self.fit.model.exog_names, model.exog_names)
        estimate = Estimate(
            model.objective, quick_search(model.objective).nearest_optimum(start).params
        )
        # For a removal, both the gain and what is required of it are negative.
        required = math.copysign(self._required_gain(abs(added_parameters)), added_parameters)
        margin = 2 * (estimate.llf - self.fit.llf) - required
        return _Trial(terms, estimate.params, margin, self._shift(estimate))

    def _refit(self, trial: _Trial) -> LatentClassResults | None:
        """The full fit of a trial's terms, or None unless it converges and is identified."""
        try:
            fit = self._model_with(trial.terms).fit(trial.params, **self._refit_options)
        except EstimationError:
            return None
        return fit if fit.identified and fit.converged else None

    def _is_justified(self, larger_fit: LatentClassResults) -> bool:
        """Whether a fit gains enough for its parameters, and for how far it moves the classes."""
        gain = 2 * (larger_fit.llf - self.fit.llf)
        misfit = max(self._first_misfit, gain, 1)
        if self._shift(larger_fit.estimate) > _FREE_SHIFT + _SHIFT_FOR_ALL_MISFIT * gain / misfit:
            return False
        gain /= _design_effect(larger_fit, self.fit)
        return bool(gain > self._required_gain(larger_fit.df_model - self.fit.df_model))

    def _required_gain(self, parameters: int) -> float:
        """The fall in deviance that so many parameters must bring, for the BIC and for the test."""
        bic_penalty = parameters * math.log(self._base_model.nobs)
        return max(bic_penalty, chdtri(parameters, _FAMILYWISE_LEVEL / self._possible_terms))

    def _shift(self, estimate: Estimate) -> float:
        """The largest change from the present fit in the logarithm of a class's share."""
        return float(np.abs(np.log(estimate.shares / self.fit.estimate.shares)).max())

    def _term_name(self, term: _Term) -> str:
        first, second = (quote(self._base_model.table.names[j]) for j in term.pair)
        return f"{first}:{second} | M=={term.klass}"

    def _model_with(self, terms: list[_Term]) -> LatentClassModel:
        base_formula = self._base_model.formula.strip().lstrip("~")
        parts = [] if base_formula == "1" else [base_formula]
        parts += map(self._term_name, terms)
        return self._base_model.with_formula(" + ".join(f"({part})" for part in parts) or "1")
