"""Beta priors on probabilities: finding their shapes, reading them, and their density."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import betainc, expit, log_expit

from lcformula._typing import Array
from lcformula.components.cells import weighted_gram
from lcformula.estimation.likelihood import Derivatives
from lcformula.estimation.odds import ClassLevel, LevelOdds
from lcformula.estimation.probability_names import find_probabilities
from lcformula.estimation.structure import Structure
from lcformula.exceptions import DataError

# The search for a prior's shapes needs an upper end, and no expert knows as much as this many
# observations would tell.
_MOST_CASES = 1e9


def beta_prior(most_likely: float, bound: float, confidence: float = 0.95) -> tuple[float, float]:
    """Find the shapes of a Beta prior from a most likely value and a bound.

    This turns a statement such as "the sensitivity is most likely 0.9, and I am 95% sure that it
    is above 0.7" into a value for ``priors=`` of :func:`lca`.

    Parameters
    ----------
    most_likely : float
        The prior's mode, from 0 to 1.
    bound : float
        A lower limit if it is below `most_likely`, and an upper limit if it is above. It lies
        strictly between 0 and 1.
    confidence : float, default 0.95
        The prior probability that the true value is on the same side of `bound` as `most_likely`.

    Returns
    -------
    tuple of float
        The shapes ``(a, b)``, as ``scipy.stats.beta`` takes them. Both are at least 1.

    Raises
    ------
    DataError
        If an argument is out of range, or `bound` equals `most_likely`. Also if `bound` is so far
        off that a flat prior already has that confidence in it, or so near that the prior would
        weigh more than a billion observations.

    See Also
    --------
    lca : Takes the shapes in ``priors=``, by the name of a probability.
    LatentClassResults.posterior : Samples the posterior of a fit.

    Notes
    -----
    The shapes are ``a = 1 + n * most_likely`` and ``b = 1 + n * (1 - most_likely)``, where ``n``
    is chosen to give the stated confidence. The prior thus weighs as much as ``n = a + b - 2``
    observations.

    Examples
    --------
    >>> import lcformula as lcf
    >>> a, b = lcf.beta_prior(0.9, bound=0.7)
    >>> round(a, 2), round(b, 2)
    (15.03, 2.56)

    In a small study, this prior draws the estimate toward 0.9.

    >>> study = lcf.Scenario(0.3, [0.7] * 4, [0.05] * 4).expected(100).round()
    >>> for priors in (None, {"sensitivity(y1)": (a, b)}):
    ...     model = lcf.lca("y1 + y2 + y3 + y4", study, freq_weights="count", priors=priors)
    ...     print(round(model.fit().m["y1"], 2))
    0.74
    0.82
    """
    # Importing scipy.optimize takes about 0.2 s. A Scenario needs this module, and not that one.
    from scipy.optimize import brentq

    is_in_range = 0 <= most_likely <= 1 and 0 < bound < 1 and 0 < confidence < 1
    if not is_in_range or bound == most_likely:
        raise DataError(
            "beta_prior() needs a most likely value from 0 to 1, a different bound strictly "
            "between 0 and 1, and a confidence strictly between 0 and 1."
        )

    def shapes(cases: float) -> tuple[float, float]:
        return 1 + cases * most_likely, 1 + cases * (1 - most_likely)

    def excess_confidence(cases: float) -> float:
        mass_below = float(betainc(*shapes(cases), bound))
        return (mass_below if bound > most_likely else 1 - mass_below) - confidence

    if excess_confidence(0) >= 0:
        raise DataError(
            f"A flat prior is already that sure of the bound {bound}. Give a nearer one."
        )
    if excess_confidence(_MOST_CASES) < 0:
        raise DataError(
            f"The bound {bound} is too near to {most_likely} for a prior. Give a further one, or "
            "hold the value with fixed=."
        )
    return shapes(brentq(excess_confidence, 0, _MOST_CASES))


def read_prior_shapes(given: Any) -> dict[str, tuple[float, float]]:
    """``priors=`` as two positive floats for each name. The names are not checked yet."""
    if not isinstance(given, Mapping | None):
        raise DataError('priors= takes a dictionary, such as {"sensitivity(pcr)": (18, 2)}.')
    shapes_by_name = {}
    for name, shapes in (given or {}).items():
        try:
            a, b = map(float, shapes)
        except (TypeError, ValueError):
            a = b = math.nan
        if not (0 < a < math.inf and 0 < b < math.inf):
            raise DataError(
                f"The prior of {name!r} needs two positive shapes. beta_prior() finds them from a "
                "most likely value and a bound."
            )
        shapes_by_name[name] = a, b
    return shapes_by_name


def read_priors(
    given: Mapping[str, Any], structure: Structure
) -> dict[ClassLevel, tuple[float, float]]:
    """The two shapes for each level. Those given for a complement change places."""
    priors: dict[ClassLevel, tuple[float, float]] = {}
    probabilities = find_probabilities(given, structure, "priors=")
    for (name, (a, b)), probability in zip(given.items(), probabilities, strict=True):
        if probability.level in priors:
            raise DataError(f"priors= has a second prior for the probability {name!r}.")
        priors[probability.level] = (b, a) if probability.is_complement else (a, b)
    return priors


def prior_cases(priors: Mapping[ClassLevel, tuple[float, float]]) -> Array:
    """The a - 1 successes and b - 1 failures that Beta(a, b) priors amount to: (2, priors)."""
    return np.array(list(priors.values())).T - 1


class BetaDensity:
    """The log density of Beta priors but for a constant: the binomial likelihood of their cases.

    ``odds`` gives the probabilities, and ``cases`` is as from :func:`prior_cases`.
    """

    def __init__(self, odds: LevelOdds, cases: Array):
        self._odds = odds
        self._successes, self._failures = cases
        self._trials = cases.sum(axis=0)

    def value_and_gradient(self, params: Array) -> tuple[Array, Array]:
        """The (batch,) log density and its (batch, parameters) gradient."""
        return self._from_log_odds(*self._odds.log_odds(params))

    def derivatives(self, params: Array) -> Derivatives:
        """The log density and its gradient, with a Gauss-Newton Hessian."""
        log_odds, slopes = self._odds.log_odds(params)
        prob = expit(log_odds)
        information = weighted_gram(slopes, self._trials * prob * (1 - prob))
        return Derivatives(*self._from_log_odds(log_odds, slopes), -information, information)

    def _from_log_odds(self, log_odds: Array, slopes: Array) -> tuple[Array, Array]:
        value = log_expit(log_odds) @ self._successes + log_expit(-log_odds) @ self._failures
        residuals = self._successes - self._trials * expit(log_odds)
        return value, (slopes @ residuals[:, :, None])[:, :, 0]
