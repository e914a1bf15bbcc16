"""Beta priors on probabilities."""

import math
from collections.abc import Mapping
from typing import Any

from scipy.special import betainc

from lcformula.estimation.odds import ClassLevel
from lcformula.estimation.probability_names import find_probabilities
from lcformula.estimation.structure import Structure
from lcformula.exceptions import DataError

_MOST_WEIGHT = 1e9


def beta_prior(most_likely: float, bound: float, confidence: float = 0.95) -> tuple[float, float]:
    """The shapes of a Beta prior, from what an expert can say.

    Parameters
    ----------
    most_likely : float
        The prior's mode.
    bound : float
        A lower limit if it is below ``most_likely``, and otherwise an upper one.
    confidence : float, default 0.95
        How sure the expert is of that limit.

    Returns
    -------
    tuple of float
        For ``priors=`` of :func:`lca`.

    Examples
    --------
    >>> [round(shape, 2) for shape in lcf.beta_prior(0.9, bound=0.7)]
    [15.03, 2.56]
    """
    from scipy.optimize import brentq

    if not (
        0 <= most_likely <= 1 and 0 < bound < 1 and 0 < confidence < 1 and bound != most_likely
    ):
        raise DataError("A most likely value, a different bound and a confidence lie from 0 to 1.")

    def shapes(weight: float) -> tuple[float, float]:
        return 1 + weight * most_likely, 1 + weight * (1 - most_likely)

    def excess(weight: float) -> float:
        below = float(betainc(*shapes(weight), bound))
        return (below if bound > most_likely else 1 - below) - confidence

    if excess(0) >= 0:
        raise DataError(
            f"A flat prior is already that sure of the bound {bound}. Give a nearer one."
        )
    return shapes(brentq(excess, 0, _MOST_WEIGHT))


def read_priors(
    given: Mapping[str, Any], structure: Structure
) -> dict[ClassLevel, tuple[float, float]]:
    """The two shapes for each level."""
    priors: dict[ClassLevel, tuple[float, float]] = {}
    found = find_probabilities(given, structure, "priors=")
    for (name, shapes), named in zip(given.items(), found, strict=True):
        if named.level in priors:
            raise DataError(f"priors= has a second prior for the probability {name!r}.")
        priors[named.level] = shapes[:: named.sign]
    return priors


def checked_shapes(given: Any) -> dict[str, tuple[float, float]]:
    if not isinstance(given, Mapping | None):
        raise DataError('priors= takes a dictionary, such as {"sensitivity(pcr)": (18, 2)}.')
    checked = {}
    for name, shapes in (given or {}).items():
        try:
            first, second = map(float, shapes)
        except (TypeError, ValueError):
            first = second = math.nan
        if not (0 < first < math.inf and 0 < second < math.inf):
            raise DataError(
                f"The prior of {name!r} needs two positive shapes. beta_prior() finds them from a "
                "most likely value and a bound."
            )
        checked[name] = first, second
    return checked
