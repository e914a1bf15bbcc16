"""Draws from the posterior of a latent class model."""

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
from lcformula.exceptions import ConvergenceWarning, DataError, check_count, listing, warn
from lcformula.inference.covariance import critical_value
from lcformula.inference.density import PosteriorDensity
from lcformula.inference.hamiltonian import diagnostics, sample
from lcformula.inference.profile_likelihood import loosened
from lcformula.summaries.document import Summarised, Summary, interval, number
from lcformula.summaries.estimate_tables import level_of_confidence

_WARMUP = 120
# Chains cost little until one step of them all handles about this many numbers.
_FREE_WORK, _CHAINS = 60_000, (8, 64)
_LEAST_EFFECTIVE_SIZE, _MOST_R_HAT = 400, 1.05
# Chains that have not mixed are run so many times as long.
_EXTENSIONS = (1, 4)
_OVERLAP_BINS = 20


@dataclass(frozen=True, repr=False)
class Posterior(Summarised):
    """Draws from a posterior, with their diagnostics.

    Attributes
    ----------
    draws, params : DataFrame
        A row for each draw, of the reported probabilities and of the coefficients.
    table : DataFrame
        For each probability, the ``effective_size`` and ``r_hat`` of its draws, and the shapes
        ``a`` and ``b`` of its prior. These are NaN for a fixed value.
    """

    draws: pd.DataFrame
    params: pd.DataFrame
    table: pd.DataFrame

    @property
    def unmixed(self) -> list[str]:
        """The probabilities whose draws are too few or too unlike between chains to be trusted."""
        is_poor = (self.table["effective_size"] < _LEAST_EFFECTIVE_SIZE) | (
            self.table["r_hat"] > _MOST_R_HAT
        )
        return list(self.table.index[is_poor])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Medians and equal-tailed intervals.

        Parameters
        ----------
        alpha : float, default 0.05

        Returns
        -------
        DataFrame
            ``median``, ``lower``, ``upper``, ``mean``, ``std``, ``effective_size``, ``r_hat``, the
            ``prior_median``, and the ``prior_overlap``: the area that the prior and the posterior
            share. Near 1, the data have added nothing to the prior.
        """
        critical_value(alpha)
        quantiles = self.draws.quantile([0.5, alpha / 2, 1 - alpha / 2]).set_axis(
            ["median", "lower", "upper"]
        )
        shapes = self.table["a"].to_numpy(), self.table["b"].to_numpy()
        # On the scale of its own quantiles, a prior is flat.
        ranks = np.nan_to_num(betainc(*shapes, self.draws.to_numpy()))
        counts = np.array([np.histogram(column, _OVERLAP_BINS, (0, 1))[0] for column in ranks.T])
        overlap = np.minimum(counts / len(ranks), 1 / _OVERLAP_BINS).sum(axis=1)
        return quantiles.T.assign(
            mean=self.draws.mean(),
            std=self.draws.std(),
            **self.table[["effective_size", "r_hat"]],
            prior_median=betaincinv(*shapes, 0.5),
            prior_overlap=np.where(np.isnan(shapes[0]), np.nan, overlap),
        )

    def summary(self, alpha: float = 0.05) -> Summary:
        frame, is_fixed = self.summary_frame(alpha), self.table["a"].isna()
        priors = (f"Beta({a:.4g}, {b:.4g})" for a, b in self.table[["a", "b"]].to_numpy())
        columns = {
            "median": frame["median"],
            f"{level_of_confidence(alpha)} interval": np.where(
                is_fixed, "fixed", list(map(interval, frame["lower"], frame["upper"]))
            ),
            "prior": np.where(is_fixed, "", list(priors)),
            "overlap": frame["prior_overlap"].map(lambda share: number(share, 2)),
            "ESS": frame["effective_size"].map(lambda size: number(size, 0)),
            "R-hat": frame["r_hat"].map(lambda ratio: number(ratio, 2)),
        }
        notes = [
            "The overlap is the area that prior and posterior share. Above 0.35, an estimate "
            "owes much to its prior."
        ]
        notes += [f"The chains have not mixed for {listing(self.unmixed)}."] * bool(self.unmixed)
        return Summary("Posterior", {"": pd.DataFrame(columns)}, notes)


def posterior(
    estimate: Estimate,
    names: Mapping[str, NamedProbability],
    design_effect: float,
    draws: int,
    seed: int | None,
) -> Posterior:
    check_count("draws", draws, least=100)
    objective, rng = estimate.objective, np.random.default_rng(seed)
    density, ordering = (
        PosteriorDensity(objective, estimate.params, design_effect),
        Ordering(objective),
    )
    centre = loosened(objective, estimate.params[None])[0]
    basis = objective.free_directions(centre)
    if not basis.size:
        raise DataError("Every parameter is fixed, so there is nothing to sample.")
    # Each default prior adds about the information of one case, which bounds the flat directions.
    information = objective.information(centre) / design_effect + np.diag(density.precisions)
    strengths, axes = np.linalg.eigh(basis.T @ information @ basis)
    scale = basis @ axes / np.sqrt(np.abs(strengths) + 0.5)
    is_curved = objective.violation(centre + scale @ rng.standard_normal(len(axes))) > 1e-6

    def params_at(points: Array) -> Array:
        params = centre + points @ scale.T
        return objective.feasible(params) if is_curved else params

    def log_density(points: Array) -> tuple[Array, Array]:
        value, gradient = density(params_at(points))
        return value, gradient @ scale

    def allows(points: Array) -> Array:
        # More classes can tie in rank, and are told apart by staying near their estimates.
        if estimate.structure.classes != 2:
            return np.ones(len(points), dtype=bool)
        return ordering.keeps_classes(params_at(points), centre[None])

    chains = int(np.clip(_FREE_WORK // estimate.likelihood.mixture.work, *_CHAINS))
    starts = rng.standard_normal((chains, len(axes)))
    starts *= allows(starts)[:, None]
    for extension in _EXTENSIONS:
        length = max(-(-draws // chains), 20) * extension
        points = sample(log_density, allows, starts, _WARMUP * extension, length, rng)
        found = _described(estimate, names, params_at(points.reshape(-1, len(axes))), chains)
        if not found.unmixed:
            return found
        starts = points[-1]
    warn(
        f"The chains have not mixed for {listing(found.unmixed)}. Raise draws, or give priors.",
        ConvergenceWarning,
    )
    return found


def _described(
    estimate: Estimate, names: Mapping[str, NamedProbability], params: Array, chains: int
) -> Posterior:
    structure, beta = estimate.structure, estimate.objective.beta
    odds = LevelOdds(
        estimate.likelihood, estimate.params, [named.level for named in names.values()]
    )
    log_odds = np.vstack(
        [odds.values(batch) for batch in np.array_split(params, len(params) // 100)]
    )
    chances = expit(log_odds * [named.sign for named in names.values()])
    rows = []
    for level, _ in names.values():
        outcomes = structure.classes if level.field == SHARE else structure.fields[level.field].size
        is_pooled = level.field == SHARE and level.group < 0 and structure.group is not None
        cases = structure.fields[structure.group or 0].size if is_pooled else 1
        rows.append(np.add(beta.get(level, (1, 1)), [cases - 1, cases * (outcomes - 1) - 1]))
    shapes = [row[:: named.sign] for row, named in zip(rows, names.values(), strict=True)]
    table = pd.DataFrame(shapes, list(names), ["a", "b"], dtype=float)
    table["effective_size"], table["r_hat"] = diagnostics(chances.reshape(-1, chains, len(names)))
    table[np.ptp(log_odds, axis=0) < 1e-5] = np.nan
    return Posterior(
        pd.DataFrame(chances, columns=list(names)),
        pd.DataFrame(params, columns=structure.names),
        table,
    )
