"""Starting values: varied guesses, improved by EM steps under independence."""

from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.components.probit import threshold_params
from lcformula.estimation.likelihood import Likelihood
from lcformula.estimation.structure import Factor, Structure

_EM_CYCLES = 10
_LONGEST_LEAP = 16


class Starts(NamedTuple):
    params: Array
    drawn: Array
    """How many of the guesses led to each start."""


class _Levels:
    """The rows as indicators of levels, which are numbered across the fields."""

    def __init__(self, likelihood: Likelihood):
        fields, rows = likelihood.structure.fields, likelihood.mixture.rows
        # Undoing the sampling makes the counts stand for all pairs.
        counts = (
            np.maximum(likelihood.counts[0], 0) / likelihood.table.inclusion[likelihood.pattern]
        )
        sizes = [field.size for field in fields]
        self.field = np.repeat(np.arange(len(fields)), sizes)
        level = np.concatenate([np.arange(size) for size in sizes])
        self.first = np.cumsum([0, *sizes])
        self.same_field = (self.field[:, None] == self.field).astype(float)
        self.indicators = (rows.codes.T[self.field] == level[:, None]).astype(float)
        self.counts, self.known = counts, rows.known
        self.agreement = np.concatenate([field.agreement for field in fields])
        self.overall = self.normalised(self.indicators @ counts + 0.5)

    def normalised(self, weights: Array) -> Array:
        return weights / (weights @ self.same_field)

    def em_step(self, shares: Array, probabilities: Array) -> tuple[Array, Array]:
        batch, classes, levels = probabilities.shape
        joint = np.log(probabilities).reshape(-1, levels) @ self.indicators
        joint = joint.reshape(batch, classes, -1) + np.log(shares)[:, :, None]
        if self.known is not None:
            joint[:, (self.known >= 0) & (self.known != np.arange(classes)[:, None])] = -np.inf
        joint -= joint.max(axis=1, keepdims=True)
        np.exp(joint, out=joint)
        joint *= self.counts / joint.sum(axis=1, keepdims=True)
        return self.estimate(joint)

    def em_leap(self, shares: Array, probabilities: Array) -> tuple[Array, Array]:
        """Two EM steps, a leap along their curve, and a third: Varadhan and Roland's SQUAREM."""
        once = self.em_step(shares, probabilities)
        points = (shares, probabilities), once, self.em_step(*once)
        start, middle, end = (np.sqrt(own[:, :, None] * chances) for own, chances in points)
        step, bend = middle - start, end - 2 * middle + start
        ratio = (step**2).sum(axis=(1, 2)) / ((bend**2).sum(axis=(1, 2)) + 1e-300)
        reach = np.sqrt(ratio).clip(1, _LONGEST_LEAP)[:, None, None]
        joint = (start + 2 * reach * step + reach**2 * bend).clip(end / 3, end * 3) ** 2
        return self.em_step(joint.sum(axis=2), self.normalised(joint))

    def in_order(self, shares: Array, probabilities: Array) -> tuple[Array, Array]:
        """With the classes from least to most agreement, unless labels say which is which."""
        if self.known is not None:
            return shares, probabilities
        order = np.argsort(probabilities @ np.nan_to_num(self.agreement), axis=1, kind="stable")
        batch = np.arange(len(shares))[:, None]
        return shares[batch, order], probabilities[batch, order]

    def estimate(self, expected: Array) -> tuple[Array, Array]:
        """Shares and probabilities from (batch, classes, rows) counts, kept off the boundary."""
        sizes = expected.sum(axis=2) + 0.5
        tallies = expected.reshape(-1, expected.shape[2]) @ self.indicators.T
        tallies = tallies.reshape(*sizes.shape, -1)
        tallies += 0.25 + 1e-3 * sizes[:, :, None] * self.overall
        return sizes / sizes.sum(axis=1, keepdims=True), self.normalised(tallies)


def draw_starts(
    likelihood: Likelihood, number: int, rng: np.random.Generator, is_bold: bool = False
) -> Starts:
    """Starting values from ``number`` guesses, fewer where EM has brought some together."""
    structure, levels = likelihood.structure, _Levels(likelihood)
    drawn = np.ones(number, dtype=int)
    if structure.classes == 1:
        shares, probabilities = np.ones((number, 1)), np.tile(levels.overall, (number, 1, 1))
        return Starts(_parameters(structure, levels, shares, probabilities, rng, is_bold), drawn)
    shares, probabilities = _guesses(likelihood, levels, number, rng)
    # EM under independence draws every guess towards the same few optima. Those may be far from
    # the optima of a model with dependence or blocking, so there most guesses take few steps.
    is_truncated = likelihood.table.blocking is not None and likelihood.table.population is None
    if structure.is_independent and not is_truncated:
        for _ in range(_EM_CYCLES):
            shares, probabilities = levels.in_order(*levels.em_leap(shares, probabilities))
            kept, drawn = _distinct(np.log(shares[:, :, None] * probabilities), drawn)
            shares, probabilities = shares[kept], probabilities[kept]
            if len(drawn) == 1:
                break
    else:
        steps = np.resize([0, 1] if is_truncated else [6, 1, 0, 1], number)
        for step in range(steps.max()):
            at = steps > step
            shares[at], probabilities[at] = levels.em_step(shares[at], probabilities[at])
    shares, probabilities = levels.in_order(shares, probabilities)
    return Starts(_parameters(structure, levels, shares, probabilities, rng, is_bold), drawn)


def _distinct(positions: Array, drawn: Array) -> tuple[Array, Array]:
    """The guesses that are not within a tenth of an earlier one, and how many each stands for."""
    flat = positions.reshape(len(positions), -1)
    leader = (np.abs(flat[:, None] - flat).max(axis=2) < 0.1).argmax(axis=1)
    merged = np.bincount(leader[leader], drawn).astype(int)
    return np.flatnonzero(merged), merged[merged > 0]


def _guesses(
    likelihood: Likelihood, levels: _Levels, number: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    classes, table = likelihood.structure.classes, likelihood.table
    noise = rng.normal(size=(number, classes, len(levels.field)))
    if classes > 2 or np.isnan(levels.agreement).all():
        shares = rng.dirichlet(np.full(classes, 3.0), number)
        return shares, levels.normalised(levels.overall**0.7 * np.exp(noise))
    # Prevalences spread evenly over the log odds, the first in the middle.
    spread = (0.5 + np.arange(number) * 0.618 + rng.uniform(-0.05, 0.05, number)) % 1
    prevalence = 1 / (1 + np.exp(4.5 - 8 * spread))
    if table.blocking is not None and table.population is not None:
        candidates = table.counts[table.blocking.is_candidate(table.fields, table.codes)].sum()
        prevalence *= 0.5 * max(candidates, 1) / table.population.sum()
    shares = np.column_stack([1 - prevalence, prevalence])
    # The smaller class moves further from the overall rates: M==1 up, M==0 down.
    scale = np.nan_to_num(levels.agreement, nan=0.5)
    ends = levels.normalised(np.exp(4 * np.array([1 - scale, scale])))
    reach = rng.uniform(0.2, 1, (number, 2, len(table.fields)))[:, :, levels.field]
    reach *= (1 - shares)[:, :, None]
    blend = (1 - reach) * levels.overall + reach * ends
    wildness = np.resize([0.1, 0.3, 1.0], number)[:, None, None] * (1 - shares)[:, :, None]
    return shares, levels.normalised(blend * np.exp(wildness * noise))


def _parameters(
    structure: Structure,
    levels: _Levels,
    shares: Array,
    probabilities: Array,
    rng: np.random.Generator,
    is_bold: bool,
) -> Array:
    number = len(shares)
    params = np.zeros((number, len(structure.parameters)))
    params[:, structure.membership[:, 0]] = np.log(shares[:, 1:] / shares[:, :1])
    loadings = structure.with_role("loading")
    params[:, loadings] = rng.uniform(0.2, 1.5, (number, len(loadings)))
    params[2::3, loadings] -= rng.uniform(0, 1, params[2::3, loadings].shape)
    if is_bold:
        params[:, loadings] = rng.lognormal(size=(number, len(loadings)))
    done: set[Factor] = set()
    for component in structure.components:
        own = probabilities[:, component.klass]
        if component.share is not None:
            params[:, component.share] = rng.uniform(-4, -1, number)
        if component.share is not None and component.factors:
            # A subclass starts near another class, and no larger than that class.
            other = (component.klass + 1) % structure.classes
            reach = rng.uniform(0.5, 1, (number, 1))
            varied = np.exp(0.3 * rng.normal(size=own.shape))
            own = levels.normalised(((1 - reach) * own + reach * probabilities[:, other]) * varied)
            relative = np.log(shares[:, other] / shares[:, component.klass])
            params[:, component.share] = np.minimum(params[:, component.share], relative)
        for factor in (factor for factor in component.factors if factor not in done):
            done.add(factor)
            set_margins(
                params,
                factor,
                [own[:, levels.first[j] : levels.first[j + 1]] for j in factor.fields],
            )
    return params


def set_margins(params: Array, factor: Factor, margins: list[Array]) -> None:
    """Set a factor's main effects or thresholds from each field's (batch, levels) probabilities.

    The margins are met exactly by a probit, and by a log-linear factor without interactions.
    """
    for place, (own, margin) in enumerate(zip(factor.main_params, margins, strict=True)):
        if factor.is_probit:
            loadings = factor.dependence_params
            params[:, own] = threshold_params(margin, params[:, loadings[place % len(loadings)]])
        else:
            params[:, own] = np.log(margin[:, 1:] / margin[:, :1])
