"""Intervals for any probabilities of a fit, by the method that can be trusted for each."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit

from lcformula._typing import Array
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.odds import all_levels, level_odds
from lcformula.exceptions import check_choice
from lcformula.inference.covariance import NEGLIGIBLE_COUNT, Covariance, critical_value
from lcformula.inference.profile_likelihood import LogOddsOf, ProfileEnds, ProfileSearch

METHODS = ("auto", "profile", "wald")
# Up to this standard error of its log odds, a probability rests on 25 cases or more, and the delta
# method holds. Past the second, one probability is so loose that it bends the likelihood of all.
_TRUSTED, _LOOSE = 0.2, 1.0
# Profiles are taken by default if one step of all of them handles no more numbers than this.
_MOST_WORK = 6_000_000
# With few cases the likelihood ratio runs above chi-square, so the default goes this much further.
# With more cases of the rarer outcome than this, the excess falls in proportion.
_FURTHER, _FEW_CASES = 0.04, 15
_DEFAULT_TOLERANCE, _FINE_TOLERANCE = 1e-3, 1e-7


class Intervals:
    """The delta method on the log odds, profile likelihood, or the bootstrap's percentiles.

    Parameters
    ----------
    covariance, observed : Covariance
        The one that was asked for, and the inverse information.
    rivals : list of arrays
        The parameters of other optima that fit about as well.
    replicates : callable, optional
        Gives the bootstrap's parameters.
    """

    def __init__(
        self,
        estimate: Estimate,
        covariance: Covariance,
        observed: Covariance | None = None,
        rivals: Sequence[Array] = (),
        replicates: Callable[[], Array] | None = None,
    ):
        self.estimate, self.covariance, self._observed = (
            estimate,
            covariance,
            observed or covariance,
        )
        self._rivals, self._replicates = list(rivals), replicates

    @cached_property
    def _is_irregular(self) -> bool:
        structure, params = self.estimate.structure, self.estimate.params
        gradients = level_odds(structure, all_levels(structure)).log_odds(params[None])[1][0]
        return bool(self._rivals) or not (self._observed.std_err(gradients) < _LOOSE).all()

    @property
    def method(self) -> str:
        """What "auto" uses where the delta method is in doubt: "bootstrap", "profile" or "wald"."""
        if self._replicates is not None:
            return "bootstrap"
        # The counts of a fit to records are weighted estimates, and have no likelihood ratio.
        is_counted = self.estimate.table.design_effects is None
        return "profile" if is_counted and self._affordable else "wald"

    @property
    def _affordable(self) -> int:
        """From how many optima all profiles can be taken by default."""
        return _MOST_WORK // (2 * len(self.estimate.params) * self.estimate.likelihood.mixture.work)

    def _unrejected(self, alpha: float) -> Array:
        """The estimate, and then the rivals that a test at this level does not reject."""
        optima = np.array([self.estimate.params, *self._rivals])
        heights = self.estimate.objective.heights(optima)
        return optima[2 * (heights[0] - heights) < critical_value(alpha) ** 2]

    def frame(
        self, function: LogOddsOf, sizes: Array | float, alpha: float, method: str = "auto"
    ) -> pd.DataFrame:
        """The ``estimate``, ``std_err``, ``lower``, ``upper``, and whether it is on a ``boundary``.

        ``sizes`` has the number of cases that each probability is a share of.
        """
        check_choice("method", method, METHODS)
        log_odds, gradients = (part[0] for part in function(self.estimate.params[None]))
        sizes = np.maximum(np.broadcast_to(sizes, log_odds.shape), 1e-9)
        frame = self._wald(log_odds, gradients, sizes, alpha)
        is_free = ~(frame["std_err"] < 1e-12).to_numpy()
        if method == "wald" or not is_free.any():
            return frame
        if method == "auto" and self._replicates is not None:
            return self._from_replicates(frame, function, alpha, is_free)
        spread = self._observed.std_err(gradients)
        chosen = is_free & (method == "profile" or self.method == "profile")
        if method == "auto" and not self._is_irregular:
            chosen &= ~(spread <= _TRUSTED)
        optima = self._unrejected(alpha) if self._rivals else self.estimate.params[None]
        if chosen.any():
            origins = optima if method == "profile" else optima[: self._affordable]
            tolerance = _FINE_TOLERANCE if method == "profile" else _DEFAULT_TOLERANCE
            # At a boundary the likelihood falls in a straight line, by one for each case expected.
            step = np.where(
                frame["boundary"] | ~(spread < 2),
                1 / np.sqrt(sizes),
                spread / np.cosh(log_odds.clip(-600, 600) / 2) / 2,
            )
            reach = critical_value(alpha) * self._design_factor(gradients, spread)
            if method == "auto":
                reach *= 1 + _FURTHER / np.maximum(sizes * expit(-np.abs(log_odds)) / _FEW_CASES, 1)
            frame.loc[chosen, ["lower", "upper"]] = self._profiled(
                function, origins, np.flatnonzero(chosen), step * reach, reach, tolerance
            )
        for rival in optima[1:]:
            chances = expit(function(rival[None])[0][0])
            frame["lower"], frame["upper"] = (
                np.fmin(frame["lower"], chances),
                np.fmax(frame["upper"], chances),
            )
        return frame

    def _wald(self, log_odds: Array, gradients: Array, sizes: Array, alpha: float) -> pd.DataFrame:
        """At a boundary the interval is the exact binomial one for no cases in ``sizes``."""
        interval = self.covariance.probability(log_odds, gradients, alpha)
        empty = expit(-np.abs(log_odds)) * sizes < NEGLIGIBLE_COUNT
        boundary = empty & np.isnan(interval.std_err) & (sizes > 1)
        at_zero, reach = log_odds < 0, -np.expm1(math.log(alpha / 2) / sizes)
        held = (interval.std_err < 1e-12) & (np.abs(log_odds) > 29)
        return pd.DataFrame(
            {
                "estimate": np.where(
                    boundary | held, np.where(at_zero, 0.0, 1.0), interval.estimate
                ),
                "std_err": interval.std_err,
                "lower": np.where(boundary, np.where(at_zero, 0, 1 - reach), interval.lower),
                "upper": np.where(boundary, np.where(at_zero, reach, 1), interval.upper),
                "boundary": boundary,
            }
        )

    def _design_factor(self, gradients: Array, spread: Array) -> Array:
        """Rao and Scott's scaling, by which a profile follows a sandwich covariance."""
        if self.covariance is self._observed or self.estimate.table.design_effects is not None:
            return np.ones(len(spread))
        ratios = self.covariance.std_err(gradients) / np.maximum(spread, 1e-300)
        # Where few cases stand behind a sandwich it is far too small, so none is below the usual.
        usual = math.sqrt(self.covariance.design_effect(self._observed))
        return np.where(spread <= _TRUSTED, ratios, np.fmax(ratios, usual))

    def _profiled(
        self,
        function: LogOddsOf,
        optima: Array,
        chosen: Array,
        step: Array,
        reach: Array,
        tolerance: float,
    ) -> Array:
        objective = self.estimate.objective
        if self.estimate.table.design_effects is not None:
            # A fit by EM stops short of the peak, by more than a test could ignore.
            optima = objective.maximise(optima, 200, 1e-7, damping=1e-3).params
        origin, quantity, side = (
            part.ravel() for part in np.meshgrid(range(len(optima)), chosen, [-1, 1], indexing="ij")
        )
        ends = ProfileEnds(quantity, side, optima[origin], step[quantity], reach[quantity])
        found = ProfileSearch(
            objective, function, ends, objective.height(optima[0]), tolerance
        ).probabilities()
        return pd.Series(found).groupby(quantity).agg(["min", "max"]).to_numpy()

    def _from_replicates(
        self, frame: pd.DataFrame, function: LogOddsOf, alpha: float, is_free: Array
    ) -> pd.DataFrame:
        assert self._replicates is not None
        batches = np.array_split(self._replicates(), max(len(self._replicates()) // 50, 1))
        chances = expit(np.vstack([function(batch)[0] for batch in batches]))
        lower, upper = np.quantile(chances, [alpha / 2, 1 - alpha / 2], axis=0)
        # No replicate can have a case that the sample lacks, so a boundary keeps its own interval.
        lower = np.where(frame["boundary"], np.minimum(lower, frame["lower"]), lower)
        upper = np.where(frame["boundary"], np.maximum(upper, frame["upper"]), upper)
        spread = np.where(frame["boundary"], np.nan, chances.std(axis=0, ddof=1))
        found = frame.assign(std_err=spread, lower=lower, upper=upper)
        return found.where(pd.Series(is_free), frame, axis=0)
