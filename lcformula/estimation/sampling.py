"""Draw patterns from a model, and list or sample the space of all patterns."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.components.cells import softmax
from lcformula.components.probit import Probit
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.odds import candidate_rows
from lcformula.estimation.structure import Factor
from lcformula.estimation.summands import factor_distribution
from lcformula.estimation.totals import level_rows
from lcformula.formula.design import grid
from lcformula.patterns.distinct import distinct_rows
from lcformula.patterns.fields import MISSING
from lcformula.patterns.table import PatternTable, Rows

MOST_LISTED = 250_000
SAMPLED = 100_000
_TILTS = (0.25, 0.5, 0.75)


class PatternSpace(NamedTuple):
    """Patterns with weights: a row stands for ``weight`` times P(row, class) pairs of a class."""

    rows: Rows
    stratum: Array
    weight: Array
    is_exact: bool


def can_list(table: PatternTable) -> bool:
    observed = table.codes[table.strata.first] != MISSING
    sizes = np.where(observed, [float(field.size) for field in table.fields], 1)
    return bool(sizes.prod(axis=1).sum() <= MOST_LISTED)


def pattern_space(
    estimate: Estimate, rng: np.random.Generator, whole_table: bool = False
) -> PatternSpace:
    """Every candidate pattern or, where those are too many, an importance sample of them.

    For a fit to records these are the patterns of its candidates, unless ``whole_table`` asks for
    those that could have been counted in training.
    """
    table, is_exact = estimate.table, can_list(estimate.table)
    if table.population is not None and not whole_table:
        rows, weight = candidate_rows(estimate.likelihood, estimate.params)
        return PatternSpace(rows, table.strata.of_pattern[table.candidates > 0], weight, True)
    if is_exact:
        codes, stratum = _listed(table)
        weight = estimate.stratum_sizes[stratum]
    else:
        codes, stratum, weight = _importance_sample(estimate, rng)
    if table.blocking is not None:
        weight = weight * table.blocking.inclusion(table.fields, codes)
    kept = weight > 0
    rows = Rows(codes, np.asarray(table.rows.design)[table.strata.first[stratum]]).take(kept)
    return PatternSpace(rows, stratum[kept], weight[kept], is_exact)


def _listed(table: PatternTable) -> tuple[Array, Array]:
    observed = table.codes[table.strata.first] != MISSING
    sizes = np.where(observed, [field.size for field in table.fields], 1)
    grids = {shape: grid(shape) for shape in set(map(tuple, sizes.tolist()))}
    codes = np.vstack([grids[tuple(shape)] for shape in sizes.tolist()])
    stratum = np.repeat(np.arange(len(sizes)), sizes.prod(axis=1))
    return np.where(observed[stratum], codes, MISSING).astype(np.int8), stratum


def _importance_sample(estimate: Estimate, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Draw from each class, and from between the outer two, where the thresholds fall.

    This is exhibit 22 of Fellegi's tutorial: each draw counts with the inverse of its chance.
    """
    table, classes = estimate.table, estimate.structure.classes
    chance = table.stratum_counts / table.nobs
    stratum = rng.choice(len(chance), SAMPLED, p=chance)
    sources = classes + len(_TILTS)
    codes = draw_patterns(estimate, np.minimum(np.arange(SAMPLED) % sources, classes - 1), rng)
    observed = (table.codes[table.strata.first] != MISSING)[stratum]
    margins = estimate.log_joint(level_rows(estimate.structure), floored=True)
    by_field = np.split(margins, np.cumsum([field.size for field in table.fields])[:-1], axis=1)
    tilted = [softmax(np.outer(_TILTS, own[-1] - own[0]) + own[0]) for own in by_field]
    between = np.zeros((len(_TILTS), SAMPLED))
    for j, probabilities in enumerate(tilted):
        for place, own in enumerate(probabilities):
            drawn = codes[classes + place :: sources, j]
            drawn[:] = rng.choice(len(own), len(drawn), p=own)
    codes[~observed] = MISSING
    for probabilities, column in zip(tilted, codes.T, strict=True):
        # A blank's code picks the last entry, which adds nothing.
        between += np.pad(np.log(probabilities), ((0, 0), (0, 1))).take(column, 1)
    proposal = np.exp(np.vstack([estimate.log_joint(Rows(codes)), between])).mean(axis=0)
    return codes, stratum, estimate.stratum_sizes[stratum] / (SAMPLED * chance[stratum] * proposal)


def draw_patterns(estimate: Estimate, classes: Array, rng: np.random.Generator) -> Array:
    """A complete pattern for a pair of each of ``classes``."""
    structure, params = estimate.structure, estimate.params
    codes = np.zeros((len(classes), len(structure.fields)), dtype=np.int8)
    for klass in range(structure.classes):
        members = np.flatnonzero(classes == klass)
        shares = softmax(np.append(0, params[structure.shares(klass)]))
        chosen = rng.choice(len(shares), len(members), p=shares)
        for place, component in enumerate(c for c in structure.components if c.klass == klass):
            rows = members[chosen == place]
            if component.pattern is not None:
                codes[rows] = component.pattern
            for factor in component.factors:
                own = params[list(factor.params)]
                codes[np.ix_(rows, factor.fields)] = _draw_factor(factor, own, len(rows), rng)
    return codes


def _draw_factor(factor: Factor, params: Array, number: int, rng: np.random.Generator) -> Array:
    if factor.design is not None:
        points = rng.choice(math.prod(factor.shape), number, p=softmax(factor.design @ params))
        return grid(factor.shape)[points]
    probit = factor_distribution(factor, np.zeros((1, len(factor.shape)), dtype=int))
    assert isinstance(probit, Probit)
    thresholds, loadings = probit.thresholds(params[None])
    field = np.repeat(np.arange(len(factor.shape)), np.array(factor.shape) - 1)
    noise = rng.normal(size=(number, len(factor.shape)))[:, field]
    passed = thresholds + loadings * rng.normal(size=(number, 1)) > noise
    return passed @ np.eye(len(factor.shape), dtype=int)[field]


class SimulatedPairs(NamedTuple):
    """Simulated pairs: distinct patterns, the stratum of each, and (classes, patterns) counts."""

    codes: Array
    stratum: Array
    counts: Array


class PairSampler:
    """Simulates pairs with the table's covariates, missing fields and blocking."""

    def __init__(self, estimate: Estimate, rng: np.random.Generator, whole_table: bool = False):
        self.estimate, self.rng = estimate, rng
        self.space = None
        if can_list(estimate.table) or estimate.table.blocking is not None:
            self.space = pattern_space(estimate, rng, whole_table)
            expected = self.space.weight * np.exp(estimate.log_joint(self.space.rows))
            self.chances = expected / expected.sum()

    def draw(self, number: int) -> SimulatedPairs:
        if self.space is None:
            return self._draw_each(number)
        counts = self.rng.multinomial(number, self.chances.ravel()).reshape(self.chances.shape)
        drawn = counts.any(axis=0)
        return _collapsed(self.space.rows.codes[drawn], self.space.stratum[drawn], counts[:, drawn])

    def _draw_each(self, number: int) -> SimulatedPairs:
        table = self.estimate.table
        first = table.strata.first
        stratum = self.rng.choice(len(first), number, p=table.stratum_counts / table.nobs)
        examples = table.rows.take(first)
        priors = np.exp(
            self.estimate.log_joint(examples._replace(codes=0 * examples.codes + MISSING))
        )
        classes = (priors.cumsum(axis=0)[:-1, stratum] < self.rng.random(number)).sum(axis=0)
        codes = draw_patterns(self.estimate, classes, self.rng)
        codes[(examples.codes == MISSING)[stratum]] = MISSING
        return _collapsed(codes, stratum, classes == np.arange(len(priors))[:, None])

    def draw_table(self) -> PatternTable:
        """A table of the same size. Each pattern is labelled as often as in the real one."""
        table = self.estimate.table
        draw = self.draw(round(table.nobs))
        source = table.strata.first[draw.stratum]
        labelled = None
        if table.labelled is not None:
            codes = np.vstack([table.codes, draw.codes])
            profiles = np.concatenate([table.profiles, table.profiles[source]])
            kind = distinct_rows([*codes.T, profiles], len(codes))[1]
            rate = np.zeros(len(codes))
            rate[: len(table.codes)] = table.labelled.sum(axis=1) / np.maximum(table.counts, 1e-9)
            rate = np.minimum(rate[kind[len(table.codes) :]], 1)
            labelled = self.rng.binomial(draw.counts, rate).T.astype(float)
        counts = draw.counts.sum(axis=0).astype(float)
        return replace(table.take(source), codes=draw.codes, counts=counts, labelled=labelled)


def _collapsed(codes: Array, stratum: Array, counts: Array) -> SimulatedPairs:
    first, inverse = distinct_rows([stratum, *codes.T], len(stratum))
    summed = np.array([np.bincount(inverse, own, len(first)) for own in counts], dtype=np.int64)
    return SimulatedPairs(codes[first], stratum[first], summed)
