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
from lcformula.estimation.parts import Factor
from lcformula.estimation.summands import factor_distribution
from lcformula.estimation.totals import level_rows
from lcformula.formula.design import grid
from lcformula.patterns.distinct import distinct_rows
from lcformula.patterns.fields import MISSING
from lcformula.patterns.table import PatternTable, Rows

# Up to this many possible patterns are listed, which gives exact error rates. More would cost far
# more time and memory than the sample that replaces them.
MOST_LISTED = 250_000
# The size of that sample trades its time against the Monte Carlo error of the rates.
N_SAMPLED_PATTERNS = 100_000
# Thresholds fall between the classes, where neither has many draws. So some draws come from
# geometric blends of the first and the last class, with these weights on the last.
_BLEND_WEIGHTS = (0.25, 0.5, 0.75)
# A pattern with a count of 0 is divided by this instead, and so has a labelling rate of 0.
_LEAST_COUNT = 1e-9


class PatternSpace(NamedTuple):
    """Patterns with weights: a row stands for ``weight`` times P(row, class) pairs of a class.

    ``stratum`` has each row's stratum in the table. ``is_exact`` is false for a sample.
    """

    rows: Rows
    stratum: Array
    weight: Array
    is_exact: bool


def _observed_fields(table: PatternTable) -> Array:
    """Whether each stratum has each field: (strata, fields)."""
    return table.codes[table.strata.first] != MISSING


def can_list(table: PatternTable) -> bool:
    """Whether the possible patterns of all strata are few enough to be listed."""
    # The sizes are floats, because their product can overflow an integer.
    shapes = np.where(_observed_fields(table), [float(field.size) for field in table.fields], 1)
    return bool(shapes.prod(axis=1).sum() <= MOST_LISTED)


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
        return PatternSpace(rows, table.strata.pattern_stratum[table.candidates > 0], weight, True)
    if is_exact:
        codes, stratum = _list_patterns(table)
        weight = estimate.stratum_sizes[stratum]
    else:
        codes, stratum, weight = _importance_sample(estimate, rng)
    if table.blocking is not None:
        weight = weight * table.blocking.inclusion(table.fields, codes)
    has_weight = weight > 0
    rows = Rows(codes, np.asarray(table.rows.design)[table.strata.first[stratum]])
    return PatternSpace(rows.take(has_weight), stratum[has_weight], weight[has_weight], is_exact)


def _list_patterns(table: PatternTable) -> tuple[Array, Array]:
    """The codes of every possible pattern of every stratum, and the stratum of each."""
    is_observed = _observed_fields(table)
    shapes = np.where(is_observed, [field.size for field in table.fields], 1)
    grids = {shape: grid(shape) for shape in set(map(tuple, shapes.tolist()))}
    codes = np.vstack([grids[tuple(shape)] for shape in shapes.tolist()])
    stratum = np.repeat(np.arange(len(shapes)), shapes.prod(axis=1))
    return np.where(is_observed[stratum], codes, MISSING).astype(np.int8), stratum


def _importance_sample(estimate: Estimate, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """The codes, strata and weights of draws from each class and each blend in turn.

    This is exhibit 22 of Fellegi's tutorial: each draw counts with the inverse of its chance.
    """
    table, classes = estimate.table, estimate.structure.classes
    stratum_prob = table.stratum_counts / table.nobs
    stratum = rng.choice(len(stratum_prob), N_SAMPLED_PATTERNS, p=stratum_prob)
    n_sources = classes + len(_BLEND_WEIGHTS)
    # The turns of the blends are first filled from the last class, and then drawn again.
    codes = _draw_patterns(
        estimate, np.minimum(np.arange(N_SAMPLED_PATTERNS) % n_sources, classes - 1), rng
    )
    field_blends = _blended_margins(estimate)
    for j, blends in enumerate(field_blends):
        for source, level_prob in enumerate(blends, classes):
            column = codes[source::n_sources, j]
            column[:] = rng.choice(len(level_prob), len(column), p=level_prob)
    codes[~_observed_fields(table)[stratum]] = MISSING

    blend_log_prob = np.zeros((len(_BLEND_WEIGHTS), N_SAMPLED_PATTERNS))
    for blends, column in zip(field_blends, codes.T, strict=True):
        # A blank's code of -1 picks the padding, which adds nothing.
        blend_log_prob += np.pad(np.log(blends), ((0, 0), (0, 1))).take(column, 1)
    proposal = np.exp(np.vstack([estimate.log_joint(Rows(codes)), blend_log_prob])).mean(axis=0)
    weight = estimate.stratum_sizes[stratum] / (
        N_SAMPLED_PATTERNS * stratum_prob[stratum] * proposal
    )
    return codes, stratum, weight


def _blended_margins(estimate: Estimate) -> list[Array]:
    """For each field, the (blends, levels) probabilities between the first and the last class."""
    log_margins = estimate.log_joint(level_rows(estimate.structure), floored=True)
    field_ends = np.cumsum([field.size for field in estimate.table.fields])
    return [
        softmax(np.outer(_BLEND_WEIGHTS, by_class[-1] - by_class[0]) + by_class[0])
        for by_class in np.split(log_margins, field_ends[:-1], axis=1)
    ]


def _draw_patterns(estimate: Estimate, classes: Array, rng: np.random.Generator) -> Array:
    """The (pairs, fields) codes of complete patterns, given the class of each pair."""
    structure, params = estimate.structure, estimate.params
    codes = np.zeros((len(classes), len(structure.fields)), dtype=np.int8)
    for klass in range(structure.classes):
        members = np.flatnonzero(classes == klass)
        shares = softmax(np.append(0, params[structure.shares(klass)]))
        member_components = rng.choice(len(shares), len(members), p=shares)
        for i, component in enumerate(structure.class_components(klass)):
            rows = members[member_components == i]
            if component.pattern is not None:
                codes[rows] = component.pattern
            for factor in component.factors:
                factor_codes = _draw_factor(factor, params[list(factor.params)], len(rows), rng)
                codes[np.ix_(rows, factor.fields)] = factor_codes
    return codes


def _draw_factor(factor: Factor, params: Array, n_pairs: int, rng: np.random.Generator) -> Array:
    """The (pairs, fields) codes of a factor's fields, given the values of its parameters."""
    if factor.design is not None:
        cells = rng.choice(math.prod(factor.shape), n_pairs, p=softmax(factor.design @ params))
        return grid(factor.shape)[cells]
    n_fields = len(factor.shape)
    probit = factor_distribution(factor, np.zeros((1, n_fields), dtype=int))
    assert isinstance(probit, Probit)
    thresholds, loadings = probit.thresholds(params[None])
    threshold_fields = np.repeat(np.arange(n_fields), np.array(factor.shape) - 1)
    noise = rng.normal(size=(n_pairs, n_fields))[:, threshold_fields]
    random_effect = rng.normal(size=(n_pairs, 1))
    # A field's level is the number of its thresholds that are passed.
    is_passed = thresholds + loadings * random_effect > noise
    return is_passed @ np.eye(n_fields, dtype=int)[threshold_fields]


class SimulatedPairs(NamedTuple):
    """Simulated pairs: distinct patterns, the stratum of each, and (classes, patterns) counts."""

    codes: Array
    stratum: Array
    counts: Array


class PairSampler:
    """Simulates pairs with the table's covariates, missing fields and blocking.

    ``whole_table`` is as for :func:`pattern_space`.
    """

    def __init__(self, estimate: Estimate, rng: np.random.Generator, whole_table: bool = False):
        self._estimate, self._rng = estimate, rng
        # One multinomial over a space of patterns costs the same for any number of pairs. Under
        # blocking it is also spared the many pairs that would meet no rule.
        self._space = None
        if can_list(estimate.table) or estimate.table.blocking is not None:
            self._space = pattern_space(estimate, rng, whole_table)
            expected = self._space.weight * np.exp(estimate.log_joint(self._space.rows))
            self._joint_prob = expected / expected.sum()

    def draw(self, n_pairs: int) -> SimulatedPairs:
        """So many pairs, counted by pattern and class."""
        if self._space is None:
            return self._draw_pair_by_pair(n_pairs)
        counts = self._rng.multinomial(n_pairs, self._joint_prob.ravel())
        counts = counts.reshape(self._joint_prob.shape)
        is_drawn = counts.any(axis=0)
        codes, stratum = self._space.rows.codes[is_drawn], self._space.stratum[is_drawn]
        return _collapse(codes, stratum, counts[:, is_drawn])

    def _draw_pair_by_pair(self, n_pairs: int) -> SimulatedPairs:
        estimate, table, rng = self._estimate, self._estimate.table, self._rng
        stratum_rows = table.rows.take(table.strata.first)
        stratum = rng.choice(len(stratum_rows.codes), n_pairs, p=table.stratum_counts / table.nobs)
        # With every field left open, a row's joint probabilities are its stratum's class shares.
        open_rows = stratum_rows._replace(codes=np.full_like(stratum_rows.codes, MISSING))
        shares = np.exp(estimate.log_joint(open_rows))
        classes = (shares.cumsum(axis=0)[:-1, stratum] < rng.random(n_pairs)).sum(axis=0)
        codes = _draw_patterns(estimate, classes, rng)
        codes[~_observed_fields(table)[stratum]] = MISSING
        return _collapse(codes, stratum, classes == np.arange(len(shares))[:, None])

    def draw_table(self) -> PatternTable:
        """A table of the same size. Each pattern is labelled as often as in the real one."""
        table = self._estimate.table
        pairs = self.draw(round(table.nobs))
        # Each new pattern takes its covariates from the first pattern of its stratum.
        templates = table.strata.first[pairs.stratum]
        labelled = None
        if table.labelled is not None:
            rates = _labelling_rates(table, pairs.codes, table.profiles[templates])
            labelled = self._rng.binomial(pairs.counts, rates).T.astype(float)
        counts = pairs.counts.sum(axis=0).astype(float)
        return replace(table.take(templates), codes=pairs.codes, counts=counts, labelled=labelled)


def _labelling_rates(table: PatternTable, codes: Array, profiles: Array) -> Array:
    """The share of each of these patterns that the table labels, or 0 if it lacks the pattern."""
    assert table.labelled is not None
    n_patterns, all_codes = len(table.codes), np.vstack([table.codes, codes])
    all_profiles = np.concatenate([table.profiles, profiles])
    # The table's patterns are distinct and come first, so each keeps its index.
    pattern_index = distinct_rows([*all_codes.T, all_profiles], len(all_codes))[1]
    rates = np.zeros(len(all_codes))
    rates[:n_patterns] = table.labelled.sum(axis=1) / np.maximum(table.counts, _LEAST_COUNT)
    return np.minimum(rates[pattern_index[n_patterns:]], 1)


def _collapse(codes: Array, stratum: Array, counts: Array) -> SimulatedPairs:
    """Merge the rows with the same pattern and stratum, and sum their (classes, rows) counts."""
    first_rows, pattern_index = distinct_rows([stratum, *codes.T], len(stratum))
    sums = [np.bincount(pattern_index, class_counts, len(first_rows)) for class_counts in counts]
    return SimulatedPairs(codes[first_rows], stratum[first_rows], np.array(sums, dtype=np.int64))
