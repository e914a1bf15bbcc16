"""Intervals for any probabilities of a fit, by the method that can be trusted for each."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit

from lcformula._typing import Array
from lcformula.components.cells import TINY
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.odds import all_levels, level_odds
from lcformula.estimation.optimiser import NEAR_DAMPING
from lcformula.exceptions import check_choice
from lcformula.inference.covariance import (
    NEGLIGIBLE_COUNT,
    NEGLIGIBLE_STD_ERR,
    Covariance,
    critical_value,
)
from lcformula.inference.profile_likelihood import (
    LARGEST_LOG_ODDS,
    LogOddsFunction,
    ProfileEnds,
    ProfileSearch,
)

_METHODS = ("auto", "profile", "wald")
# Up to this standard error of its log odds, a probability rests on 25 cases or more, and the delta
# method holds.
_TRUSTED_STD_ERR = 0.2
# Past this one, a single probability is so loose that it bends the likelihood of all the others.
_LOOSE_STD_ERR = 1.0
# Past this one, the standard error is no guide even to the first step of a profile.
_USELESS_STD_ERR = 2
# Profiles are taken by default if one step of all of them handles no more numbers than this. It
# trades the time of a summary against better intervals in large models.
_MOST_PROFILE_WORK = 6_000_000
# With few cases the likelihood ratio runs above chi-square, so by default its critical root is
# raised by this share. With more cases of the rarer outcome than these, that falls in proportion.
_SMALL_SAMPLE_EXCESS, _FEW_CASES = 0.04, 15
# The tolerances of a profile's climbs: rough by default, where time counts, and fine on request.
_DEFAULT_TOLERANCE, _FINE_TOLERANCE = 1e-3, 1e-7
# A fit by EM is near its peak already, so the climb to it is cut off after this many steps.
_PEAK_MAXITER = 200
# A probability that is fixed at 0 or 1 is held at log odds of about 29.9, just beyond this.
_FIXED_EDGE_LOG_ODDS = 29
# An empty class counts as this many cases, so that dividing by its size is safe.
_LEAST_CASES = 1e-9
# Replicates are evaluated about this many at a time, which bounds the memory of their gradients.
_REPLICATE_BATCH = 50


class Intervals:
    """The delta method on the log odds, profile likelihood, or the bootstrap's percentiles.

    Parameters
    ----------
    estimate : Estimate
    covariance : Covariance
        The covariance that the user asked for.
    observed : Covariance, optional
        The inverse of the observed information, if ``covariance`` is something else.
    rivals : list of arrays
        The parameters of other optima that fit about as well.
    replicates : callable, optional
        Gives the bootstrap's (replicates, parameters) estimates.
    """

    def __init__(
        self,
        estimate: Estimate,
        covariance: Covariance,
        observed: Covariance | None = None,
        rivals: Sequence[Array] = (),
        replicates: Callable[[], Array] | None = None,
    ):
        self.estimate, self.covariance = estimate, covariance
        self._observed = observed or covariance
        self._rivals, self._replicates = list(rivals), replicates

    @cached_property
    def _is_irregular(self) -> bool:
        """Whether a rival, a boundary or a loose probability puts all Wald intervals in doubt."""
        structure, params = self.estimate.structure, self.estimate.params
        gradients = level_odds(structure, all_levels(structure)).log_odds(params[None])[1][0]
        return bool(self._rivals) or not (self._observed.std_err(gradients) < _LOOSE_STD_ERR).all()

    @property
    def _has_plain_counts(self) -> bool:
        """The counts of a fit to records are weighted estimates, and have no likelihood ratio."""
        return self.estimate.table.design_effects is None

    @property
    def method(self) -> str:
        """What "auto" uses where the delta method is in doubt: "bootstrap", "profile" or "wald"."""
        if self._replicates is not None:
            return "bootstrap"
        return "profile" if self._has_plain_counts and self._affordable_optima else "wald"

    @property
    def _affordable_optima(self) -> int:
        """From how many optima all profiles can be taken by default."""
        n_ends = 2 * len(self.estimate.params)
        return _MOST_PROFILE_WORK // (n_ends * self.estimate.likelihood.mixture.work)

    def _plausible_optima(self, alpha: float) -> Array:
        """The estimate, and then the rivals that a test at this level does not reject."""
        optima = np.array([self.estimate.params, *self._rivals])
        if not self._rivals:
            return optima
        values = self.estimate.objective.values(optima)
        return optima[2 * (values[0] - values) < critical_value(alpha) ** 2]

    def frame(
        self, function: LogOddsFunction, cases: Array | float, alpha: float, method: str = "auto"
    ) -> pd.DataFrame:
        """A row for each probability whose log odds ``function`` gives.

        The columns are ``estimate``, ``std_err``, ``lower``, ``upper``, and whether it lies on a
        ``boundary``. ``cases`` is the number of observations that each is a share of.
        """
        check_choice("method", method, _METHODS)
        log_odds, gradients = (part[0] for part in function(self.estimate.params[None]))
        cases = np.maximum(np.broadcast_to(cases, log_odds.shape), _LEAST_CASES)
        frame = self._wald_frame(log_odds, gradients, cases, alpha)
        # Here and below, a negated test also takes in the standard errors that are NaN.
        is_free = ~(frame["std_err"] < NEGLIGIBLE_STD_ERR).to_numpy()
        if method == "wald" or not is_free.any():
            return frame
        if method == "auto" and self._replicates is not None:
            return self._bootstrap_frame(frame, function, alpha, is_free)

        std_err = self._observed.std_err(gradients)
        optima = self._plausible_optima(alpha)
        needs_profile = is_free & self._needs_profile(std_err, method)
        if needs_profile.any():
            critical_root = critical_value(alpha) * self._design_factor(gradients, std_err)
            origins, tolerance = optima, _FINE_TOLERANCE
            if method == "auto":
                critical_root *= _small_sample_factor(log_odds, cases)
                origins, tolerance = optima[: self._affordable_optima], _DEFAULT_TOLERANCE
            step = _angle_std_err(log_odds, std_err, cases, frame["boundary"]) * critical_root
            frame.loc[needs_profile, ["lower", "upper"]] = self._profile_ends(
                function, origins, np.flatnonzero(needs_profile), step, critical_root, tolerance
            )
        for rival in optima[1:]:
            rival_estimates = expit(function(rival[None])[0][0])
            frame["lower"] = np.fmin(frame["lower"], rival_estimates)
            frame["upper"] = np.fmax(frame["upper"], rival_estimates)
        return frame

    def _needs_profile(self, std_err: Array, method: str) -> Array | bool:
        """Whether to profile all, none or each of the log odds that have these standard errors."""
        if method == "profile":
            return True
        if self.method != "profile":
            return False
        return self._is_irregular or ~(std_err <= _TRUSTED_STD_ERR)

    def _wald_frame(
        self, log_odds: Array, gradients: Array, cases: Array, alpha: float
    ) -> pd.DataFrame:
        """The delta method, or at a boundary the exact binomial interval for none of ``cases``."""
        estimate, std_err, lower, upper = self.covariance.probability_interval(
            log_odds, gradients, alpha
        )
        is_empty = expit(-np.abs(log_odds)) * cases < NEGLIGIBLE_COUNT
        on_boundary = is_empty & np.isnan(std_err) & (cases > 1)
        is_fixed_at_edge = (std_err < NEGLIGIBLE_STD_ERR) & (
            np.abs(log_odds) > _FIXED_EDGE_LOG_ODDS
        )
        is_low, width = log_odds < 0, -np.expm1(math.log(alpha / 2) / cases)
        edge = np.where(is_low, 0.0, 1.0)
        return pd.DataFrame(
            {
                "estimate": np.where(on_boundary | is_fixed_at_edge, edge, estimate),
                "std_err": std_err,
                "lower": np.where(on_boundary, np.where(is_low, 0, 1 - width), lower),
                "upper": np.where(on_boundary, np.where(is_low, width, 1), upper),
                "boundary": on_boundary,
            }
        )

    def _design_factor(self, gradients: Array, observed_std_err: Array) -> Array:
        """Rao and Scott's scaling of the critical root, by which a profile follows a sandwich."""
        if self.covariance is self._observed or not self._has_plain_counts:
            return np.ones(len(observed_std_err))
        ratios = self.covariance.std_err(gradients) / np.maximum(observed_std_err, TINY)
        # A sandwich that rests on few cases is far too small, so such ratios get at least the mean.
        mean_ratio = math.sqrt(self.covariance.design_effect(self._observed))
        return np.where(observed_std_err <= _TRUSTED_STD_ERR, ratios, np.fmax(ratios, mean_ratio))

    def _profile_ends(
        self,
        function: LogOddsFunction,
        optima: Array,
        quantities: Array,
        first_step: Array,
        critical_root: Array,
        tolerance: float,
    ) -> Array:
        """The (quantities, 2) outermost ends of the profiles from all ``optima``.

        ``quantities`` are indices into the function's values, and so into the next two arrays.
        """
        objective = self.estimate.objective
        if not self._has_plain_counts:
            # A fit by EM stops short of the peak, by more than a test could ignore.
            optima = objective.maximise(optima, _PEAK_MAXITER, _FINE_TOLERANCE, NEAR_DAMPING).params
        combinations = np.meshgrid(range(len(optima)), quantities, [-1, 1], indexing="ij")
        origin, quantity, side = (axis.ravel() for axis in combinations)
        ends = ProfileEnds(
            quantity, side, optima[origin], first_step[quantity], critical_root[quantity]
        )
        search = ProfileSearch(
            objective, function, ends, objective.penalised_llf(optima[0]), tolerance
        )
        return pd.Series(search.probabilities()).groupby(quantity).agg(["min", "max"]).to_numpy()

    def _bootstrap_frame(
        self, wald: pd.DataFrame, function: LogOddsFunction, alpha: float, is_free: Array
    ) -> pd.DataFrame:
        """The Wald frame, with the replicates' errors and percentiles in the rows that are free."""
        assert self._replicates is not None
        replicates = self._replicates()
        batches = np.array_split(replicates, max(len(replicates) // _REPLICATE_BATCH, 1))
        estimates = expit(np.vstack([function(batch)[0] for batch in batches]))
        lower, upper = np.quantile(estimates, [alpha / 2, 1 - alpha / 2], axis=0)
        # No replicate can have a case that the sample lacks, so a boundary keeps its own interval.
        lower = np.where(wald["boundary"], np.minimum(lower, wald["lower"]), lower)
        upper = np.where(wald["boundary"], np.maximum(upper, wald["upper"]), upper)
        std_err = np.where(wald["boundary"], np.nan, estimates.std(axis=0, ddof=1))
        frame = wald.assign(std_err=std_err, lower=lower, upper=upper)
        return frame.where(pd.Series(is_free), wald, axis=0)


def _small_sample_factor(log_odds: Array, cases: Array) -> Array:
    """The factor by which the default profile raises its critical root."""
    rarer_cases = cases * expit(-np.abs(log_odds))
    return 1 + _SMALL_SAMPLE_EXCESS / np.maximum(rarer_cases / _FEW_CASES, 1)


def _angle_std_err(log_odds: Array, std_err: Array, cases: Array, on_boundary: pd.Series) -> Array:
    """A guess at the standard error of each angle 2 arcsin(sqrt(p)), from that of its log odds."""
    by_delta_method = std_err / np.cosh(log_odds.clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS) / 2) / 2
    # A binomial's angle has the same standard error at every p, and so also at a boundary.
    by_binomial = 1 / np.sqrt(cases)
    return np.where(on_boundary | ~(std_err < _USELESS_STD_ERR), by_binomial, by_delta_method)
