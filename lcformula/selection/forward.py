"""A stepwise search for the interactions that a table needs."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtri

from lcformula._typing import Array
from lcformula.diagnostics.dependence import association, class_tables, misfit
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.search import Search
from lcformula.exceptions import (
    DataError,
    EstimationError,
    FormulaError,
    IdentificationError,
    LimitError,
    check_count,
    quietly,
    warn,
)
from lcformula.formula.syntax import quote
from lcformula.inference.bootstrap import off_the_boundary
from lcformula.model import LatentClassModel
from lcformula.model_results import LatentClassResults, LatentClassResultsWrapper

_SHORTLIST = 8
_REFIT_STARTS = 12
_FALSE_ALARMS = 0.02
_FREE_SHIFT = 0.03
_SHIFT_FOR_ALL_MISFIT = 4


class _Term(NamedTuple):
    pair: tuple[int, int]
    klass: int


class _Trial(NamedTuple):
    margin: float
    shift: float
    terms: list[_Term]
    params: Array


def select(
    model: LatentClassModel | LatentClassResults,
    *,
    max_terms: int = 20,
    seed: int = 0,
    starts: int | None = None,
    mode: str = "default",
    cov_type: str = "nonrobust",
) -> LatentClassResults:
    """Add class-specific pairwise interactions while they are clearly needed.

    Each step refits the terms with the largest residuals and takes the best one that leaves the
    model identified. A term must lower the BIC, and be significant at 2% after Bonferroni's
    correction for all the terms that could be added. One that later terms make needless is removed.
    A small gain is no ground for giving the classes a new meaning: a step may change a class's
    size by 3%, and by 4% more for each 1% of the first model's misfit that it removes.

    Parameters
    ----------
    max_terms : int
    seed, starts, mode, cov_type
        As for :meth:`LatentClassModel.fit`.

    Returns
    -------
    LatentClassResults
        The last fit. Its ``path`` lists each step's change, fit and prevalence.

    Notes
    -----
    Standard errors do not allow for the search. Counts alone cannot tell relatives from matches:
    read the path, and report how far it moved the prevalence.
    """
    if not isinstance(model, LatentClassModel):
        model = model.model
    check_count("max_terms", max_terms, least=0)
    with quietly():
        fit = model.fit(seed=seed, starts=starts, mode=mode)
        stepper = _Stepper(fit, {"seed": seed, "starts": starts or _REFIT_STARTS, "mode": mode})
        path = [_step("", fit)]
        for _ in range(2 * max_terms):
            if len(stepper.terms) >= max_terms or not (step := stepper.add(fit)):
                break
            while step:
                change, fit = step
                path.append(_step(change, fit))
                step = stepper.remove(fit)
    fit = LatentClassResultsWrapper(
        LatentClassResults(fit.model, fit.choice, fit.mle_settings, cov_type)
    )
    fit._results.path = pd.DataFrame(path).rename_axis("step")
    for category, message in fit.findings:
        warn(message, category)
    return fit


def _step(change: str, fit: LatentClassResults) -> dict[str, object]:
    return {
        "change": change,
        "deviance": fit.deviance,
        "df": fit.df_resid,
        "bic": fit.bic,
        "prevalence": fit.estimate.shares[min(1, fit.model.classes - 1)],
        "formula": fit.model.formula,
    }


def _shift(fit: LatentClassResults, other: Estimate) -> float:
    """The largest change in the logarithm of a class's size."""
    return float(np.abs(np.log(other.shares / fit.estimate.shares)).max())


class _Stepper:
    def __init__(self, first: LatentClassResults, settings: dict[str, Any]):
        start = first.model
        if len(start.table.fields) < 2:
            raise DataError("Interactions need at least two fields.")
        self.start, self.settings = start, settings
        self.first_misfit = first.deviance - first.df_resid
        self.terms: list[_Term] = []
        self.possible = math.comb(len(start.table.fields), 2) * start.classes

    def text(self, term: _Term) -> str:
        names = (quote(self.start.table.names[j]) for j in term.pair)
        return f"({':'.join(names)} | M=={term.klass})"

    def _model(self, terms: list[_Term]) -> LatentClassModel:
        base = self.start.formula.strip().lstrip("~")
        parts = [] if base == "1" else [f"({base})"]
        return self.start.with_formula(" + ".join([*parts, *map(self.text, terms)]) or "1")

    def _price(self, parameters: int) -> float:
        """The fall in deviance that a term must bring."""
        bic = parameters * math.log(self.start.nobs)
        return max(bic, chdtri(parameters, _FALSE_ALARMS / self.possible))

    def _carried_over(self, fit: LatentClassResults, model: LatentClassModel) -> Array:
        own = dict(
            zip(
                fit.model.exog_names, off_the_boundary(fit._unabsorbed, fit.covariance), strict=True
            )
        )
        return np.array([own.get(name, 0.0) for name in model.exog_names])

    def _trial(self, fit: LatentClassResults, terms: list[_Term]) -> _Trial | None:
        """The margin by which a change beats its price, from a single warm start."""
        try:
            model = self._model(terms)
        except (FormulaError, IdentificationError, LimitError):
            return None
        change = model.df_model - fit.df_model
        if not change:
            return None
        best = Search(model.objective, 60, 1e-3).nearest(self._carried_over(fit, model))
        found = Estimate(model.objective, best.params)
        margin = 2 * (found.llf - fit.llf) - math.copysign(self._price(abs(change)), change)
        return _Trial(margin, _shift(fit, found), terms, best.params)

    def _refit(self, trial: _Trial) -> LatentClassResults | None:
        try:
            fit = self._model(trial.terms).fit(trial.params, **self.settings)
        except EstimationError:
            return None
        return fit if fit.identified and fit.converged else None

    def _shortlist(self, fit: LatentClassResults) -> list[tuple[_Term, ...]]:
        """Terms by their misfit; and, since classes can absorb dependence, the closest fields'.

        Classes that merely repeat those fields are freed only by a term in every class at once.
        """
        seen, expected = class_tables(fit._unabsorbed)
        misfits = {
            _Term(pair, klass): value
            for pair in seen
            for klass, value in enumerate(misfit(seen[pair], expected[pair]))
            if _Term(pair, klass) not in self.terms
        }
        worst = sorted(misfits, key=lambda term: -misfits[term])[:_SHORTLIST]
        closest = max(seen, key=lambda pair: association(seen[pair].sum(axis=0)))
        moves: list[tuple[_Term, ...]] = [
            (term,) for term in misfits if term in worst or term.pair == closest
        ]
        together = tuple(term for term in misfits if term.pair == closest)
        return [*moves, together] if fit.choice.splits[fit.choice.chosen] and together else moves

    def add(self, fit: LatentClassResults) -> tuple[str, LatentClassResults] | None:
        trials = {move: self._trial(fit, [*self.terms, *move]) for move in self._shortlist(fit)}
        worthwhile = {move: trial for move, trial in trials.items() if trial and trial.margin > 0}

        def merit(move: tuple[_Term, ...]) -> float:
            # Different terms can fit exactly alike. Then the one that moves the classes least wins.
            return worthwhile[move].margin - min(20 * worthwhile[move].shift, 2)

        for move in sorted(worthwhile, key=merit, reverse=True):
            better = self._refit(worthwhile[move])
            if better and self._earns_its_place(fit, better):
                self.terms += move
                return " ".join(f"+ {self.text(term)}" for term in move), better
        return None

    def _earns_its_place(self, fit: LatentClassResults, better: LatentClassResults) -> bool:
        gain = 2 * (better.llf - fit.llf)
        earned = _FREE_SHIFT + _SHIFT_FOR_ALL_MISFIT * gain / max(self.first_misfit, gain, 1)
        if _shift(fit, better.estimate) > earned:
            return False
        return bool(gain > self._price(better.df_model - fit.df_model))

    def remove(self, fit: LatentClassResults) -> tuple[str, LatentClassResults] | None:
        z = pd.Series(
            np.abs(np.asarray(fit.tvalues)), [p.term_name for p in fit.model.structure.parameters]
        )
        for term in self.terms:
            # A term whose Wald statistic is far past its price needs no refit.
            if z.get([self.text(term)[1:-1]], pd.Series()).max() ** 2 > 3 * self._price(1):
                continue
            rest = [other for other in self.terms if other != term]
            trial = self._trial(fit, rest)
            if trial and trial.margin > 0 and (simpler := self._refit(trial)):
                self.terms = rest
                return f"- {self.text(term)}", simpler
        return None
