"""Draws from the posterior of a latent class model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import betainc, betaincinv, expit

from lcformula._typing import Array
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.odds import SHARE, LevelOdds
from lcformula.estimation.ordering import Ordering
from lcformula.estimation.probability_names import NamedProbability
from lcformula.exceptions import ConvergenceWarning, DataError, check_count, quoted_list, warn
from lcformula.inference.boundary import cap_extreme_params
from lcformula.inference.covariance import critical_value
from lcformula.inference.density import PosteriorDensity
from lcformula.inference.hamiltonian import chain_diagnostics, sample_chains
from lcformula.summaries.document import Summary, SummaryDisplay, format_interval, format_number
from lcformula.summaries.estimate_tables import level_of_confidence

# The warm-up can be short, since the chains start near the mode and pool what they learn.
_WARMUP_STEPS = 120
# All chains step as one batch, so more of them cost little until a step handles this many numbers.
_NUMBERS_PER_STEP = 60_000
# R-hat needs several chains to compare. Too many would spend most of their steps on the warm-up.
_FEWEST_CHAINS, _MOST_CHAINS = 8, 64
# The diagnostics halve each chain, and need some length in each half.
_SHORTEST_CHAIN = 20
# The first run has the length that was asked for. If it does not mix, the second is longer.
_LENGTH_FACTORS = (1, 4)
# Draws are trusted if they are worth enough independent ones to put 10 in each tail of a 95%
# interval, and if the spread of all chains together is within 5% of that of one.
_LEAST_EFFECTIVE_SIZE, _MOST_R_HAT = 400, 1.05
# Draws become probabilities in batches of about this many, which bounds the memory. It is also
# the fewest that may be asked for.
_BATCH_DRAWS = 100
# The default priors carry about this much information on a logit. Adding it gives a finite scale
# to the directions in which the likelihood is flat.
_PRIOR_INFORMATION = 0.5
# Linear constraints hold along their tangents to rounding error. A larger miss shows a curve.
_LINEAR_TOLERANCE = 1e-6
# Log odds whose draws span less than this are fixed, and move only by the error of meeting that.
_FIXED_RANGE = 1e-5
# More bins would follow the densities more closely, but their noise would lower the overlap.
_OVERLAP_BINS = 20
# The summary offers this as a rule of thumb for an estimate that owes much to its prior.
_LARGE_OVERLAP = 0.35


@dataclass(frozen=True, repr=False)
class Posterior(SummaryDisplay):
    """Draws from the posterior of a latent class model, with their diagnostics.

    :meth:`LatentClassResults.posterior` returns one. It prints as its :meth:`summary`.

    Attributes
    ----------
    draws : DataFrame
        A row for each draw, and a column for each probability that
        :meth:`LatentClassResults.estimates` lists by default.
    params : DataFrame
        A row for each draw, and a column for each coefficient.
    table : DataFrame
        A row for each probability, with the shapes ``a`` and ``b`` of its Beta prior, and the
        ``effective_size`` and ``r_hat`` of its draws. All are NaN for a fixed value.

    Examples
    --------
    The draws answer any question, such as how likely one test is to be the more sensitive.

    >>> import lcformula as lcf
    >>> study = lcf.Scenario(0.3, m=[0.9, 0.8, 0.7], u=[0.05, 0.1, 0.1]).simulate(300)
    >>> posterior = lcf.lca("1", study).fit().posterior(4000)
    >>> draws = posterior.draws
    >>> print((draws["sensitivity(y1)"] > draws["sensitivity(y3)"]).mean().round(1))
    0.9
    """

    draws: pd.DataFrame
    params: pd.DataFrame
    table: pd.DataFrame

    @property
    def unmixed(self) -> list[str]:
        """The names of the probabilities whose draws cannot be trusted, as a list.

        These have an effective sample size below 400, or an R-hat above 1.05.

        Examples
        --------
        >>> import lcformula as lcf
        >>> study = lcf.Scenario(0.3, m=[0.9, 0.8, 0.7], u=[0.05, 0.1, 0.1]).simulate(300)
        >>> posterior = lcf.lca("1", study).fit().posterior(4000)
        >>> posterior.unmixed
        []
        """
        has_few_draws = self.table["effective_size"] < _LEAST_EFFECTIVE_SIZE
        chains_differ = self.table["r_hat"] > _MOST_R_HAT
        return list(self.table.index[has_few_draws | chains_differ])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Tabulate the median, the credible interval and the diagnostics of each probability.

        Parameters
        ----------
        alpha : float, default 0.05
            The intervals leave out ``alpha / 2`` of the draws on each side.

        Returns
        -------
        DataFrame
            A row for each probability. The columns are ``median``, ``lower``, ``upper``, ``mean``,
            ``std``, ``effective_size``, ``r_hat``, ``prior_median`` and ``prior_overlap``. The last
            is the area that the prior and the posterior densities share. Near 1, the data have
            added nothing to the prior.

        Examples
        --------
        >>> import lcformula as lcf
        >>> study = lcf.Scenario(0.3, m=[0.9, 0.8, 0.7], u=[0.05, 0.1, 0.1]).simulate(300)
        >>> posterior = lcf.lca("1", study).fit().posterior(4000)
        >>> posterior.summary_frame()[["median", "lower", "upper"]].head(1).round(1)
                    median  lower  upper
        prevalence     0.3    0.3    0.4
        """
        critical_value(alpha)  # This refuses an alpha outside (0, 1).
        quantiles = self.draws.quantile([0.5, alpha / 2, 1 - alpha / 2])
        a, b = self.table["a"].to_numpy(), self.table["b"].to_numpy()
        return quantiles.set_axis(["median", "lower", "upper"]).T.assign(
            mean=self.draws.mean(),
            std=self.draws.std(),
            effective_size=self.table["effective_size"],
            r_hat=self.table["r_hat"],
            prior_median=betaincinv(a, b, 0.5),
            prior_overlap=_prior_overlap(self.draws.to_numpy(), a, b),
        )

    def summary(self, alpha: float = 0.05) -> Summary:
        """Summarise each probability's posterior, its prior and its diagnostics.

        Parameters
        ----------
        alpha : float, default 0.05
            The intervals leave out ``alpha / 2`` of the draws on each side.

        Returns
        -------
        Summary
            It prints as text, and has ``as_html()``, ``as_latex()`` and ``as_csv()``. For the
            numbers themselves, use :meth:`summary_frame`.

        Examples
        --------
        >>> import lcformula as lcf
        >>> study = lcf.Scenario(0.3, m=[0.9, 0.8, 0.7], u=[0.05, 0.1, 0.1]).simulate(300)
        >>> posterior = lcf.lca("1", study).fit().posterior(4000)
        >>> print(posterior.summary(alpha=0.1))
        Posterior
        =========
                         median      90% interval       prior  overlap    ESS  R-hat
        ---...
        prevalence       0.3...  [0.2..., 0...]  Beta(1, 1)  ...
        """
        frame, is_fixed = self.summary_frame(alpha), self.table["a"].isna()
        intervals = list(map(format_interval, frame["lower"], frame["upper"]))
        priors = [f"Beta({a:.4g}, {b:.4g})" for a, b in self.table[["a", "b"]].to_numpy()]
        columns = {
            "median": frame["median"],
            f"{level_of_confidence(alpha)} interval": np.where(is_fixed, "fixed", intervals),
            "prior": np.where(is_fixed, "", priors),
            "overlap": frame["prior_overlap"].map(lambda share: format_number(share, 2)),
            "ESS": frame["effective_size"].map(lambda size: format_number(size, 0)),
            "R-hat": frame["r_hat"].map(lambda ratio: format_number(ratio, 2)),
        }
        notes = [
            f"The overlap is the area that prior and posterior share. Above {_LARGE_OVERLAP}, an "
            "estimate owes much to its prior."
        ]
        if self.unmixed:
            notes.append(f"The chains have not mixed for {quoted_list(self.unmixed)}.")
        return Summary("Posterior", {"": pd.DataFrame(columns)}, notes)


def _prior_overlap(draws: Array, a: Array, b: Array) -> Array:
    """The area that each column of (draws, probabilities) shares with its Beta(a, b) prior."""
    # A prior is uniform on the scale of its own quantiles, so there it fills every bin alike.
    quantiles = np.nan_to_num(betainc(a, b, draws))
    counts = np.array([np.histogram(column, _OVERLAP_BINS, (0, 1))[0] for column in quantiles.T])
    overlap = np.minimum(counts / len(draws), 1 / _OVERLAP_BINS).sum(axis=1)
    return np.where(np.isnan(a), np.nan, overlap)


class _StandardisedPosterior:
    """The posterior in coordinates in which it is roughly standard normal, as the sampler needs.

    The coordinates span the directions that fixed values leave free, from an origin near the
    estimate. Every method takes points as a (points, dimensions) array.
    """

    def __init__(self, estimate: Estimate, design_effect: float, rng: np.random.Generator):
        objective = self._objective = estimate.objective
        self._density = PosteriorDensity(objective, estimate.params, design_effect)
        self._ordering = Ordering(objective)
        self._origin = cap_extreme_params(objective, estimate.params[None])[0]
        basis = objective.free_directions(self._origin)
        if not basis.size:
            raise DataError("Every parameter is fixed, so there is nothing to sample.")
        information = objective.information(self._origin) / design_effect
        information = information + np.diag(self._density.precisions)
        eigenvalues, axes = np.linalg.eigh(basis.T @ information @ basis)
        self._scale = basis @ axes / np.sqrt(np.abs(eigenvalues) + _PRIOR_INFORMATION)
        self.dimensions = len(axes)
        trial_params = self._origin + self._scale @ rng.standard_normal(self.dimensions)
        self._has_curved_constraints = objective.violation(trial_params) > _LINEAR_TOLERANCE

    def params(self, points: Array) -> Array:
        """The model's parameters at each point, as (points, parameters)."""
        params = self._origin + points @ self._scale.T
        return self._objective.make_feasible(params) if self._has_curved_constraints else params

    def log_density(self, points: Array) -> tuple[Array, Array]:
        """The log density at each point, and its (points, dimensions) gradient."""
        value, gradient = self._density(self.params(points))
        return value, gradient @ self._scale

    def keeps_class_order(self, points: Array) -> Array:
        """Whether the classes at each point are in the order of the estimate's."""
        # Three or more classes can tie in rank, so they are told apart only by staying near their
        # estimates.
        if self._objective.structure.classes != 2:
            return np.ones(len(points), dtype=bool)
        return self._ordering.keeps_classes(self.params(points), self._origin[None])


def sample_posterior(
    estimate: Estimate,
    probabilities: Mapping[str, NamedProbability],
    design_effect: float,
    draws: int,
    seed: int | None,
) -> Posterior:
    """Draw the parameters and these probabilities, and warn if the chains do not mix.

    The log-likelihood is divided by ``design_effect``.
    """
    check_count("draws", draws, least=_BATCH_DRAWS)
    rng = np.random.default_rng(seed)
    target = _StandardisedPosterior(estimate, design_effect, rng)
    affordable_chains = _NUMBERS_PER_STEP // estimate.likelihood.mixture.work
    chains = int(np.clip(affordable_chains, _FEWEST_CHAINS, _MOST_CHAINS))
    length = max(math.ceil(draws / chains), _SHORTEST_CHAIN)
    starts = rng.standard_normal((chains, target.dimensions))
    starts[~target.keeps_class_order(starts)] = 0
    for factor in _LENGTH_FACTORS:
        points = sample_chains(
            target.log_density,
            target.keeps_class_order,
            starts,
            _WARMUP_STEPS * factor,
            length * factor,
            rng,
        )
        params = target.params(points.reshape(-1, target.dimensions))
        posterior = _posterior_from_draws(estimate, probabilities, params, chains)
        if not posterior.unmixed:
            return posterior
        starts = points[-1]
    warn(
        f"The chains have not mixed for {quoted_list(posterior.unmixed)}. "
        "Raise draws, or give priors.",
        ConvergenceWarning,
    )
    return posterior


def _posterior_from_draws(
    estimate: Estimate, probabilities: Mapping[str, NamedProbability], params: Array, chains: int
) -> Posterior:
    """The result for (draws, parameters) values, in which the chains take turns row by row."""
    names = list(probabilities)
    levels = [probability.level for probability in probabilities.values()]
    signs = [probability.sign for probability in probabilities.values()]
    odds = LevelOdds(estimate.likelihood, estimate.params, levels)
    batches = np.array_split(params, len(params) // _BATCH_DRAWS)
    log_odds = np.vstack([odds.values(batch) for batch in batches])
    draws = expit(log_odds * signs)

    shapes = [_prior_shapes(estimate, probability) for probability in probabilities.values()]
    table = pd.DataFrame(shapes, names, ["a", "b"], dtype=float)
    table["effective_size"], table["r_hat"] = chain_diagnostics(
        draws.reshape(-1, chains, len(names))
    )
    table[np.ptp(log_odds, axis=0) < _FIXED_RANGE] = np.nan
    return Posterior(
        pd.DataFrame(draws, columns=names),
        pd.DataFrame(params, columns=estimate.structure.names),
        table,
    )


def _prior_shapes(estimate: Estimate, probability: NamedProbability) -> tuple[float, float]:
    """The shapes of one probability's Beta prior: the user's, combined with the default.

    The default is uniform over all outcomes, as if each had been seen once. A share that is pooled
    over groups has been seen once in each group.
    """
    structure, level = estimate.structure, probability.level
    outcomes = structure.classes if level.field == SHARE else structure.fields[level.field].size
    cases = 1
    if level.field == SHARE and level.group < 0 and structure.group is not None:
        cases = structure.fields[structure.group].size
    a, b = estimate.objective.beta.get(level, (1, 1))
    a += cases - 1
    b += cases * (outcomes - 1) - 1
    return (b, a) if probability.is_complement else (a, b)
