"""Choose among a model's optima, and say what is wrong with the one chosen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri, xlogy

from lcformula.components.probit import DOUBLED, ROUGH
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.fixed import FixedValues
from lcformula.estimation.likelihood import Likelihood
from lcformula.estimation.objective import Objective
from lcformula.estimation.search import Optimum, Search
from lcformula.estimation.starts import draw_starts
from lcformula.estimation.structure import build_structure
from lcformula.exceptions import (
    BoundaryWarning,
    ConvergenceWarning,
    EstimationError,
    IdentificationWarning,
    LcformulaWarning,
    NoSecondClassWarning,
    RivalOptimumWarning,
    SplitOnFieldWarning,
    listing,
)
from lcformula.formula.description import Effect, Formula
from lcformula.inference.covariance import Covariance
from lcformula.inference.intervals import Intervals
from lcformula.inference.probabilities import Probabilities

QUADRATURE_TOLERANCE = 0.05
_BAD_FIT = 1e-6
# An optimum is a rival if a test on one degree of freedom at 1% would not reject it, and if some
# probability in it differs by this much.
_RIVAL_DEVIANCE, _OTHER_CONCLUSION = 6.63, 0.1


class Finding(NamedTuple):
    category: type[LcformulaWarning]
    message: str


@dataclass(frozen=True)
class OptimumChoice:
    """A search's optima, best first, and the one to report.

    ``splits`` names, for each optimum, the field that its classes merely repeat, if any.
    ``rivals`` has the places of those that fit about as well, and say something else.
    """

    optima: tuple[Optimum, ...]
    splits: tuple[str | None, ...]
    chosen: int
    has_second_class: bool
    rivals: tuple[int, ...] = ()

    @property
    def optimum(self) -> Optimum:
        return self.optima[self.chosen]


def choose(
    search: Search, optima: list[Optimum], formula: Formula, df: int, maximum: bool
) -> OptimumChoice:
    """The maximum, unless it merely splits the pairs on one field and fits the table badly."""
    best = Estimate(search.objective, optima[0].params)
    if best.structure.classes == 1:
        return OptimumChoice(tuple(optima), (None,) * len(optima), 0, False)
    labelled = best.likelihood.mixture.rows.known is not None
    baseline, independent = _one_class(best, ())
    second = labelled or _improves_on_one_class(best, formula, baseline, independent)
    if second and not optima[0].in_order:
        raise EstimationError(
            "At every optimum found, the class that the formula or fixed= calls M==1 is not the "
            "one with more agreement. Put the terms in the other class, or in each (| M)."
        )
    splits = _split_fields(search, optima) if second and not labelled else [None] * len(optima)
    chosen = 0
    if splits[0] and not maximum and _fits_badly(best, df):
        # An optimum that explains little is no better an account than the field is.
        least = (baseline + best.llf) / 2
        others = (i for i, o in enumerate(optima) if not splits[i] and o.value > least)
        chosen = next(others, 0)
    if chosen:
        optima = [*optima[:chosen], *search.polish([optima[chosen]]), *optima[chosen + 1 :]]
    return OptimumChoice(
        tuple(optima), tuple(splits), chosen, second, _rivals(search, optima, chosen)
    )


def _rivals(search: Search, optima: list[Optimum], chosen: int) -> tuple[int, ...]:
    fall = [2 * (optima[chosen].value - optimum.value) for optimum in optima]
    near = [
        i for i, o in enumerate(optima) if i > chosen and o.converged and fall[i] < _RIVAL_DEVIANCE
    ]
    if not near:
        return ()
    margins = search.ordering.margins(np.array([optima[i].params for i in [chosen, *near]]))
    gaps = np.abs(margins[1:] - margins[0]).max(axis=(1, 2))
    return tuple(i for i, gap in zip(near, gaps, strict=True) if gap > _OTHER_CONCLUSION)


def _fits_badly(estimate: Estimate, df: int) -> bool:
    return bool(chdtrc(max(df, 1), max(estimate.deviance, 0)) < _BAD_FIT)


def _split_fields(search: Search, optima: list[Optimum]) -> list[str | None]:
    names = search.objective.likelihood.table.names
    splits = search.ordering.splits(np.array([optimum.params for optimum in optima]))
    return [names[own.argmax()] if own.any() else None for own in splits]


def _one_class(estimate: Estimate, effects: Sequence[Effect]) -> tuple[float, int]:
    """The log-likelihood and parameter count of a single class with these effects."""
    table = estimate.table
    if not effects and table.blocking is None:
        tallies = [np.bincount(codes + 1, table.counts)[1:] for codes in table.codes.T]
        llf = sum(xlogy(tally, tally / tally.sum()).sum() for tally in tallies)
        return float(llf), sum(field.size - 1 for field in table.fields)
    formula = Formula("", 1, tuple(replace(effect, klass=0) for effect in effects), (), False)
    structure = build_structure(formula, table.fields)
    likelihood = Likelihood(structure, replace(table, labelled=None), ROUGH)
    start = draw_starts(likelihood, 1, np.random.default_rng(0)).params
    ascent = Objective(likelihood, FixedValues()).maximise(
        start, maxiter=40, tolerance=0.01, damping=1e-3
    )
    return float(ascent.value[0]), len(structure.parameters)


def _improves_on_one_class(best: Estimate, formula: Formula, baseline: float, size: int) -> bool:
    """Whether the fit beats independence, and then the dependence of its largest class alone.

    Without a second class the likelihood-ratio statistic has a heavier tail than chi-square on
    the added parameters, so against independence it is referred to three times as many.
    """
    if best.objective.fixed or best.objective.beta:
        # Fixed values and priors may fit worse than one class does, and assert that there are two.
        return True
    added = max(len(best.params) - size, 1)
    df = min(3 * added, max(best.table.identifying_counts - size, 1))
    if 2 * (best.llf - baseline) < min(chdtri(df, 1e-3), added * math.log(max(best.table.nobs, 8))):
        return False
    effects = [effect for effect in formula.effects if effect.kind in ("term", "re")]
    effects = [effect for effect in effects if effect.klass in (best.shares.argmax(), None)]
    if not effects:
        return True
    baseline, size = _one_class(best, effects)
    return bool(2 * (best.llf - baseline) > chdtri(len(best.structure.fields) + 1, 0.01))


def quadrature_error(estimate: Estimate) -> float:
    """How much the deviance changes with twice the nodes over a wider range."""
    if not any(factor.is_probit for factor in estimate.structure.factors):
        return 0.0
    finer = Likelihood(estimate.structure, estimate.table, DOUBLED)
    return 2 * abs(float(finer.value(estimate.params[None])[0]) - estimate.llf)


def findings(
    estimate: Estimate, choice: OptimumChoice, covariance: Covariance, df: int, error: float
) -> list[Finding]:
    """Everything that a reader of the fit must be told."""
    if estimate.structure.classes > 1 and not choice.has_second_class:
        meaning = (
            "may mean nothing"
            if estimate.table.about == "tests"
            else "mean nothing, and make no links"
        )
        message = "The table shows no second class for sure: one class explains it about as well."
        message += f" The estimates {meaning}."
        return [Finding(NoSecondClassWarning, message)]
    found, names = [], np.array(estimate.structure.names, dtype=object)
    if not choice.optimum.converged:
        message = f"The fit has not converged after {choice.optimum.iterations} iterations."
        found.append(
            Finding(ConvergenceWarning, f"{message} Raise maxiter, or simplify the formula.")
        )
    if error > QUADRATURE_TOLERANCE:
        message = f"The random effect's integral leaves the deviance uncertain by {error:.2f}."
        found.append(Finding(ConvergenceWarning, message))
    if choice.chosen:
        message = (
            f"The maximum merely splits the rows on {choice.splits[0]!r} and fits badly, "
            'so this is the best optimum that does not. See modes, or fit(mode="maximum").'
        )
        found.append(Finding(SplitOnFieldWarning, message))
    elif choice.splits[0] and _fits_badly(estimate, df):
        message = (
            f"The classes merely split the rows on {choice.splits[0]!r}, and the model fits the "
            "table badly. Check dependence(), and whether the table needs blocked_on=."
        )
        found.append(Finding(SplitOnFieldWarning, message))
    if choice.rivals:
        deviances = (
            Estimate(estimate.objective, choice.optima[i].params).deviance for i in choice.rivals
        )
        message = (
            f"Other optima lead to other conclusions, and fit about as well: their "
            f"deviances are {', '.join(f'{value:.2f}' for value in deviances)} against "
            f"{estimate.deviance:.2f}. Intervals take in those that their level does not reject. "
            "See modes."
        )
        found.append(Finding(RivalOptimumWarning, message))
    if covariance.flat.size:
        loose = names[covariance.unidentified].tolist()
        loose = loose or Probabilities(Intervals(estimate, covariance)).undetermined_fields()
        if loose:
            message = f"The model is not identified: other values of {listing(loose)} fit as well."
            found.append(Finding(IdentificationWarning, f"{message} They have no standard errors."))
    if covariance.on_boundary.any():
        message = (
            f"The estimate lies on a boundary in {listing(names[covariance.on_boundary])}. "
            "These have no standard errors; the others hold."
        )
        found.append(Finding(BoundaryWarning, message))
    return found
