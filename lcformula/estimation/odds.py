"""The probabilities that people report, as log odds with gradients."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.estimation.likelihood import Likelihood
from lcformula.estimation.mixture import Mixture
from lcformula.estimation.structure import Structure
from lcformula.estimation.totals import Totals, in_each_class, inclusion_events, level_rows
from lcformula.patterns.table import Rows


class Level(NamedTuple):
    """P(field == level | class), each by its number."""

    klass: int
    field: int
    level: int


class Odds:
    """Ratios of totals: the first half of the totals over the second half."""

    def __init__(self, totals: Totals):
        self.totals = totals

    def log_odds(self, params: Array) -> tuple[Array, Array]:
        """Values (batch, ratios) and gradients (batch, parameters, ratios)."""
        at = self.totals.evaluate(params)
        return np.subtract(*np.split(at.log, 2, -1)), np.subtract(*np.split(at.gradient, 2, -1))


def all_levels(structure: Structure) -> list[Level]:
    return [
        Level(klass, j, level)
        for klass in range(structure.classes)
        for j, field in enumerate(structure.fields)
        for level in range(field.size)
    ]


def level_odds(structure: Structure, levels: Sequence[Level]) -> Odds:
    """The odds of each level against the field's other levels, in its class."""
    rows = in_each_class(level_rows(structure), structure.classes)
    same = np.array(all_levels(structure))[:, None] == np.array(levels)
    itself = same.all(axis=2)
    others = same[:, :, :2].all(axis=2) & ~itself
    return Odds(Totals(structure, rows, np.hstack([itself, others]).astype(float)))


def candidate_rows(likelihood: Likelihood, params: Array) -> tuple[Rows, Array]:
    """A linkage's candidate patterns, and weights that turn their probabilities into counts."""
    table = likelihood.table
    present = np.flatnonzero(table.candidates)
    rows = table.rows.take(present)
    log_prob = Mixture(likelihood.structure, rows).evaluate(params[None]).log_prob[0]
    return rows, table.candidates[present] * np.exp(-log_prob)


def share_odds(
    likelihood: Likelihood, params: Array, classes: Sequence[int], all_pairs: bool = False
) -> Odds:
    """The odds of each class among the candidate pairs, or among all pairs.

    Strata are weighted by their sizes at ``params``.
    """
    structure = likelihood.structure
    if likelihood.table.population is None or all_pairs:
        rows, weights = inclusion_events(likelihood.table, fraction=float(all_pairs))
        pooled = weights @ likelihood.stratum_sizes(params)
    else:
        rows, pooled = candidate_rows(likelihood, params)
    chosen = np.eye(structure.classes)[:, classes]
    both = np.kron(np.hstack([chosen, 1 - chosen]), pooled[:, None])
    return Odds(Totals(structure, in_each_class(rows, structure.classes), both))
