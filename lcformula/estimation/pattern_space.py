"""All the patterns that a model allows: listed, or sampled by importance if they are many."""

from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.components.cells import softmax
from lcformula.estimation.drawing import draw_patterns, observed_fields
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.odds import candidate_rows
from lcformula.estimation.totals import level_rows
from lcformula.formula.design import grid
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


class PatternSpace(NamedTuple):
    """Patterns with weights: a row stands for ``weight`` times P(row, class) pairs of a class.

    ``stratum`` has each row's stratum in the table. ``is_exact`` is false for a sample.
    """

    rows: Rows
    stratum: Array
    weight: Array
    is_exact: bool


def can_list(table: PatternTable) -> bool:
    """Whether the possible patterns of all strata are few enough to be listed."""
    # The sizes are floats, because their product can overflow an integer.
    shapes = np.where(observed_fields(table), [float(field.size) for field in table.fields], 1)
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
    is_observed = observed_fields(table)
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
    codes = draw_patterns(
        estimate, np.minimum(np.arange(N_SAMPLED_PATTERNS) % n_sources, classes - 1), rng
    )
    field_blends = _blended_margins(estimate)
    for j, blends in enumerate(field_blends):
        for source, level_prob in enumerate(blends, classes):
            column = codes[source::n_sources, j]
            column[:] = rng.choice(len(level_prob), len(column), p=level_prob)
    codes[~observed_fields(table)[stratum]] = MISSING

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
