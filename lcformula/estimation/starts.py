"""Starting values: varied guesses, improved by EM steps under independence."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.components.cells import TINY
from lcformula.components.probit import threshold_params
from lcformula.estimation.likelihood import Likelihood
from lcformula.estimation.structure import Factor, Structure

_EM_CYCLES = 10
_LONGEST_LEAP = 16
# Guesses take turns at these amounts of noise, so that some are safe and some are odd.
_WILDNESS = np.array([0.1, 0.3, 1.0])


class Starts(NamedTuple):
    params: Array
    drawn: Array
    """How many of the guesses led to each start."""


class _Levels:
    """The rows as indicators of levels, which are numbered across the fields.

    EM works on ``tallies``, as (classes, guesses, levels + 1): each class's count of every level,
    and last its size.
    """

    def __init__(self, likelihood: Likelihood):
        structure, rows = likelihood.structure, likelihood.mixture.rows
        # Undoing the sampling makes the counts stand for all pairs.
        counts = (
            np.maximum(likelihood.counts[0], 0) / likelihood.table.inclusion[likelihood.pattern]
        )
        sizes = [field.size for field in structure.fields]
        self.field, level = structure.levels
        self.first = list(accumulate(sizes, initial=0))
        self._is_size = np.zeros(len(level) + 1)
        self._is_size[-1] = 1
        self._same_field = np.zeros((len(level) + 1, len(level) + 1))
        self._same_field[:-1, :-1] = self.field[:, None] == self.field
        self._indicators = np.ones((len(level) + 1, len(counts)))
        self._indicators[:-1] = rows.codes.T[self.field] == level[:, None]
        self.overall = self.normalised(self._indicators[:-1] @ counts + 0.5)
        self._agreement = np.fmax(structure.agreement, 0)
        self._total, self._barred = counts.sum(), None
        if rows.known is not None:
            is_other = (rows.known >= 0) & (rows.known != np.arange(structure.classes)[:, None])
            self._barred = np.where(is_other, -np.inf, 0)[:, None]
        # A few added cases, and a small part of each class at the overall rates, keep every
        # probability off the boundary.
        pull = np.append(1e-3 * self.overall, 0)
        self._weighted = counts[:, None] * (self._indicators.T + pull)
        self._added = 0.25 + 0.25 * self._is_size + 0.5 * pull

    def normalised(self, weights: Array) -> Array:
        return weights / (weights @ self._same_field[:-1, :-1])

    def tallies(self, shares: Array, probabilities: Array) -> Array:
        """From (guesses, classes) shares and (guesses, classes, levels) probabilities."""
        tallies = np.ones((*shares.T.shape, len(self._is_size)))
        tallies[:, :, :-1] = probabilities.swapaxes(0, 1)
        return tallies * (self._total * shares.T)[:, :, None]

    def chances(self, tallies: Array) -> tuple[Array, Array]:
        """Undo :meth:`tallies`."""
        sizes = tallies[:, :, -1]
        return (sizes / sizes.sum(axis=0)).T, self.normalised(tallies[:, :, :-1]).swapaxes(0, 1)

    def em_step(self, tallies: Array) -> Array:
        flat = tallies.reshape(-1, tallies.shape[2])
        logs = np.log(flat / (flat.dot(self._same_field) + self._is_size))
        by_row = logs.dot(self._indicators)
        joint = by_row.reshape(*tallies.shape[:2], -1)
        if self._barred is not None:
            joint += self._barred
        joint -= np.maximum.reduce(joint)
        joint /= np.add.reduce(np.exp(joint, out=joint))
        return (by_row.dot(self._weighted) + self._added).reshape(tallies.shape)

    def em_leap(self, tallies: Array) -> Array:
        """Two EM steps, a leap along their curve, and a third: Varadhan and Roland's SQUAREM."""
        once = self.em_step(tallies)
        start, middle, end = np.sqrt(tallies), np.sqrt(once), np.sqrt(self.em_step(once))
        step = middle - start
        bend = end - middle - step
        ratio = np.add.reduce(np.vecdot(step, step)) / (np.add.reduce(np.vecdot(bend, bend)) + TINY)
        reach = np.minimum(np.maximum(np.sqrt(ratio), 1), _LONGEST_LEAP)[:, None]
        leap = start + reach * (step + step + reach * bend)
        leap = np.minimum(np.maximum(leap, end / 3), end * 3)
        return self.em_step(leap * leap)

    def in_order(self, tallies: Array) -> Array:
        """With the classes from least to most agreement, unless labels say which is which."""
        if self._barred is not None:
            return tallies
        ranks = self.normalised(tallies[:, :, :-1]) @ self._agreement
        return tallies[ranks.argsort(axis=0, kind="stable"), np.arange(tallies.shape[1])]


def draw_starts(
    likelihood: Likelihood, number: int, rng: np.random.Generator, is_bold: bool = False
) -> Starts:
    """Starting values from ``number`` guesses, fewer where EM has brought some together."""
    structure, levels = likelihood.structure, _Levels(likelihood)
    drawn = np.ones(number, dtype=int)
    if structure.classes == 1:
        shares, probabilities = np.ones((number, 1)), np.tile(levels.overall, (number, 1, 1))
        return Starts(_parameters(structure, levels, shares, probabilities, rng, is_bold), drawn)
    tallies = levels.tallies(*_guesses(likelihood, levels, number, rng))
    # EM under independence draws every guess towards the same few optima. Those may be far from
    # the optima of a model with dependence or blocking, so there most guesses take few steps.
    is_truncated = likelihood.table.blocking is not None and likelihood.table.population is None
    if structure.is_independent and not is_truncated:
        for _ in range(_EM_CYCLES):
            tallies, drawn = _distinct(levels.in_order(levels.em_leap(tallies)), drawn)
            if len(drawn) == 1:
                break
    else:
        steps = np.resize([0, 1] if is_truncated else [6, 1, 0, 1], number)
        for step in range(steps.max()):
            tallies[:, steps > step] = levels.em_step(tallies[:, steps > step])
        tallies = levels.in_order(tallies)
    return Starts(_parameters(structure, levels, *levels.chances(tallies), rng, is_bold), drawn)


def _distinct(tallies: Array, drawn: Array) -> tuple[Array, Array]:
    """The guesses that are not within a tenth of an earlier one, and how many each stands for."""
    logs = np.log(tallies).swapaxes(1, 2).reshape(-1, len(drawn))
    leader = (np.maximum.reduce(np.abs(logs[:, None] - logs[:, :, None])) < 0.1).argmax(axis=1)
    merged = np.bincount(leader[leader], drawn)
    kept = merged.nonzero()[0]
    return tallies.take(kept, 1), merged[kept].astype(int)


def _guesses(
    likelihood: Likelihood, levels: _Levels, number: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    structure, table = likelihood.structure, likelihood.table
    classes, is_nominal = structure.classes, np.isnan(structure.agreement)
    noise = rng.normal(size=(number, classes, len(levels.field)))
    if classes > 2 or is_nominal.all():
        shares = rng.dirichlet(np.full(classes, 3.0), number)
        return shares, levels.normalised(levels.overall**0.7 * np.exp(noise))
    # Prevalences spread evenly over the log odds, the first in the middle.
    spread = (0.5 + np.arange(number) * 0.618 + rng.uniform(-0.05, 0.05, number)) % 1
    prevalence = 1 / (1 + np.exp(4.5 - 8 * spread))
    if table.blocking is not None and table.population is not None:
        candidates = table.counts[table.blocking.is_candidate(table.fields, table.codes)].sum()
        prevalence *= 0.5 * max(candidates, 1) / table.population.sum()
    shares = np.array([1 - prevalence, prevalence]).T
    # The smaller class moves further from the overall rates: M==1 up, M==0 down.
    scale = np.where(is_nominal, 0.5, structure.agreement)
    ends = levels.normalised(np.exp(4 * np.array([1 - scale, scale])))
    reach = rng.uniform(0.2, 1, (number, 2, len(table.fields)))[:, :, levels.field]
    room = (1 - shares)[:, :, None]
    blend = levels.overall + reach * room * (ends - levels.overall)
    wildness = _WILDNESS.take(np.arange(number), mode="wrap")[:, None, None] * room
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
    if len(loadings := structure.with_role("loading")):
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
