"""Choose among a model's optima, and say what is wrong with the one chosen."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from lcformula.components.probit import DOUBLED
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.likelihood import Likelihood
from lcformula.estimation.search import Optimum, Search
from lcformula.exceptions import (
    BoundaryWarning,
    ConvergenceWarning,
    EstimationError,
    IdentificationWarning,
    LcformulaWarning,
    NoSecondClassWarning,
    RivalOptimumWarning,
    SplitOnFieldWarning,
    quoted_list,
)
from lcformula.formula.description import Formula
from lcformula.inference.covariance import Covariance
from lcformula.inference.intervals import Intervals
from lcformula.inference.probabilities import Probabilities
from lcformula.inference.second_class import fit_one_class, shows_second_class

# A deviance that is uncertain by less than this is still right to one decimal.
_QUADRATURE_TOLERANCE = 0.05
# A field may truly be perfect, so a maximum that repeats one is doubted only if its deviance has a
# p-value that chance cannot explain.
_BAD_FIT_PVALUE = 1e-6
# An optimum is a rival if a test on one degree of freedom at 1% would not reject it, and if some
# probability in it differs by enough to change a reader's conclusions.
_RIVAL_DEVIANCE, _RIVAL_DIFFERENCE = 6.63, 0.1


class Finding(NamedTuple):
    """Something wrong with a fit, which becomes both a warning and a note in the summary."""

    category: type[LcformulaWarning]
    message: str


@dataclass(frozen=True)
class OptimumChoice:
    """A search's optima, and the one to report.

    Attributes
    ----------
    optima : tuple of Optimum
        Best first.
    splits : tuple
        For each optimum, the name of the field that its classes merely repeat, or None.
    chosen : int
        The index of the optimum to report.
    has_second_class : bool
        Whether the best optimum clearly beats a single class.
    rivals : tuple of int
        The indices of the optima that fit about as well, and lead to other conclusions.
    """

    optima: tuple[Optimum, ...]
    splits: tuple[str | None, ...]
    chosen: int
    has_second_class: bool
    rivals: tuple[int, ...] = ()

    @property
    def optimum(self) -> Optimum:
        """The optimum to report."""
        return self.optima[self.chosen]


def choose_optimum(
    search: Search, optima: list[Optimum], formula: Formula, df_resid: int, always_maximum: bool
) -> OptimumChoice:
    """Choose the maximum, unless it merely splits the pairs on one field and fits badly."""
    maximum = Estimate(search.objective, optima[0].params)
    splits: list[str | None] = [None] * len(optima)
    if maximum.structure.classes == 1:
        return OptimumChoice(tuple(optima), tuple(splits), chosen=0, has_second_class=False)
    independence = fit_one_class(maximum.table)
    has_second_class = shows_second_class(maximum, formula, independence)
    if has_second_class and not optima[0].in_order:
        raise EstimationError(
            "At every optimum found, the class that the formula or fixed= calls M==1 is not the "
            "one with more agreement. Put the terms in the other class, or in each (| M)."
        )
    if has_second_class and not maximum.likelihood.has_labels:
        splits = _split_fields(search, optima)
    chosen = 0
    if splits[0] and not always_maximum and _fits_badly(maximum, df_resid):
        # An optimum with under half the maximum's gain over one class explains too little to be a
        # better account than the field is.
        least_value = (independence.llf + maximum.llf) / 2
        alternatives = (
            i for i, optimum in enumerate(optima) if not splits[i] and optimum.value > least_value
        )
        chosen = next(alternatives, 0)
    if chosen:
        optima = [*optima[:chosen], *search.polish([optima[chosen]]), *optima[chosen + 1 :]]
    rivals = _rivals(search, optima, chosen)
    return OptimumChoice(tuple(optima), tuple(splits), chosen, has_second_class, rivals)


def _rivals(search: Search, optima: list[Optimum], chosen: int) -> tuple[int, ...]:
    """The indices of the lower optima that fit about as well, with different probabilities."""
    neighbours = [
        i
        for i in range(chosen + 1, len(optima))
        if optima[i].converged and 2 * (optima[chosen].value - optima[i].value) < _RIVAL_DEVIANCE
    ]
    if not neighbours:
        return ()
    margins = search.ordering.margins(np.array([optima[i].params for i in [chosen, *neighbours]]))
    gaps = np.abs(margins[1:] - margins[0]).max(axis=(1, 2))
    return tuple(i for i, gap in zip(neighbours, gaps, strict=True) if gap > _RIVAL_DIFFERENCE)


def _fits_badly(estimate: Estimate, df_resid: int) -> bool:
    return bool(chdtrc(max(df_resid, 1), max(estimate.deviance, 0)) < _BAD_FIT_PVALUE)


def _split_fields(search: Search, optima: list[Optimum]) -> list[str | None]:
    """For each optimum, the first field that its classes merely repeat, or None."""
    names = search.objective.likelihood.table.names
    splits = search.ordering.splits(np.array([optimum.params for optimum in optima]))
    return [names[by_field.argmax()] if by_field.any() else None for by_field in splits]


def quadrature_error(estimate: Estimate) -> float:
    """How much the deviance changes with twice the nodes over a wider range."""
    if not estimate.structure.has_random_effect:
        return 0.0
    finer = Likelihood(estimate.structure, estimate.table, DOUBLED)
    return 2 * abs(float(finer.value(estimate.params[None])[0]) - estimate.llf)


def findings(
    estimate: Estimate,
    choice: OptimumChoice,
    covariance: Covariance,
    df_resid: int,
    deviance_error: float,
) -> list[Finding]:
    """All that a reader of the fit must be told. ``deviance_error`` is the quadrature's."""
    if estimate.structure.classes > 1 and not choice.has_second_class:
        # Any other finding would be about classes that may not exist.
        return [_no_second_class(estimate.table.about)]
    return [
        *_convergence_findings(choice.optimum, deviance_error),
        *_optimum_findings(estimate, choice, df_resid),
        *_covariance_findings(estimate, covariance),
    ]


def _no_second_class(about: str) -> Finding:
    consequence = "may mean nothing" if about == "tests" else "mean nothing, and make no links"
    return Finding(
        NoSecondClassWarning,
        "The table shows no second class for sure: one class explains it about as well. "
        f"The estimates {consequence}.",
    )


def _convergence_findings(optimum: Optimum, deviance_error: float) -> Iterator[Finding]:
    if not optimum.converged:
        yield Finding(
            ConvergenceWarning,
            f"The fit has not converged after {optimum.iterations} iterations. "
            "Raise maxiter, or simplify the formula.",
        )
    if deviance_error > _QUADRATURE_TOLERANCE:
        yield Finding(
            ConvergenceWarning,
            f"The random effect's integral leaves the deviance uncertain by {deviance_error:.2f}.",
        )


def _optimum_findings(
    estimate: Estimate, choice: OptimumChoice, df_resid: int
) -> Iterator[Finding]:
    if choice.chosen:
        yield Finding(
            SplitOnFieldWarning,
            f"The maximum merely splits the rows on {choice.splits[0]!r} and fits badly, "
            'so this is the best optimum that does not. See modes, or fit(mode="maximum").',
        )
    elif choice.splits[0] and _fits_badly(estimate, df_resid):
        yield Finding(
            SplitOnFieldWarning,
            f"The classes merely split the rows on {choice.splits[0]!r}, and the model fits the "
            "table badly. Check dependence(), and whether the table needs blocked_on=.",
        )
    if choice.rivals:
        rivals = [Estimate(estimate.objective, choice.optima[i].params) for i in choice.rivals]
        deviances = ", ".join(f"{rival.deviance:.2f}" for rival in rivals)
        yield Finding(
            RivalOptimumWarning,
            "Other optima lead to other conclusions, and fit about as well: their deviances are "
            f"{deviances} against {estimate.deviance:.2f}. Intervals take in those that their "
            "level does not reject. See modes.",
        )


def _covariance_findings(estimate: Estimate, covariance: Covariance) -> Iterator[Finding]:
    names = np.array(estimate.structure.names, dtype=object)
    if covariance.flat_directions.size:
        # A ridge can hide among parameters on a boundary, and then shows only in probabilities.
        unidentified = (
            names[covariance.unidentified].tolist()
            or Probabilities(Intervals(estimate, covariance)).undetermined_fields()
        )
        if unidentified:
            yield Finding(
                IdentificationWarning,
                f"The model is not identified: other values of {quoted_list(unidentified)} fit as "
                "well. They have no standard errors.",
            )
    if covariance.on_boundary.any():
        yield Finding(
            BoundaryWarning,
            f"The estimate lies on a boundary in {quoted_list(names[covariance.on_boundary])}. "
            "These have no standard errors; the others hold.",
        )
