"""The probabilities that people report, as log odds with gradients."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.components.cells import incidence
from lcformula.estimation.likelihood import Likelihood
from lcformula.estimation.mixture import Mixture
from lcformula.estimation.structure import Structure
from lcformula.estimation.totals import Totals, in_each_class, inclusion_events
from lcformula.patterns.fields import MISSING
from lcformula.patterns.table import Rows

# In place of a field, this stands for the class itself.
SHARE = -1


class ClassLevel(NamedTuple):
    """P(field == level | class), or the class's ``SHARE``; in one group, or with -1 in all."""

    klass: int
    field: int
    level: int
    group: int = -1


class TotalRatios:
    """Ratios of totals: the first half of the totals over the second half."""

    def __init__(self, totals: Totals):
        self.totals = totals

    def log_odds(self, params: Array) -> tuple[Array, Array]:
        """Values (batch, ratios) and gradients (batch, parameters, ratios)."""
        at = self.totals.evaluate(params)
        return np.subtract(*np.split(at.log, 2, -1)), np.subtract(*np.split(at.gradient, 2, -1))

    def values(self, params: Array) -> Array:
        return np.subtract(*np.split(self.totals.evaluate(params).log, 2, -1))


class LevelOdds:
    """The odds of any levels and shares. Strata are weighted by their sizes at ``params``."""

    def __init__(self, likelihood: Likelihood, params: Array, levels: Sequence[ClassLevel]):
        is_overall = [level.field == SHARE and level.group < 0 for level in levels]
        others, shares = (
            [lv for lv, o in zip(levels, is_overall, strict=True) if o == kind]
            for kind in (False, True)
        )
        self._parts = [level_odds(likelihood.structure, others)] if others else []
        if shares:
            self._parts.append(share_odds(likelihood, params, [level.klass for level in shares]))
        self._order = np.argsort(np.argsort(is_overall, kind="stable"))

    def log_odds(self, params: Array) -> tuple[Array, Array]:
        found = zip(*(part.log_odds(params) for part in self._parts), strict=True)
        values, gradients = (np.concatenate(parts, axis=-1)[..., self._order] for parts in found)
        return values, gradients

    def values(self, params: Array) -> Array:
        return np.hstack([part.values(params) for part in self._parts])[:, self._order]


def all_levels(structure: Structure) -> list[ClassLevel]:
    return [
        ClassLevel(klass, j, level)
        for klass in range(structure.classes)
        for j, field in enumerate(structure.fields)
        for level in range(field.size)
    ]


def level_odds(structure: Structure, levels: Sequence[ClassLevel]) -> TotalRatios:
    """The odds of each level against the field's others, or of a class against a group's others."""
    events: dict[ClassLevel, int] = {}
    rows, columns = [], []
    for place, level in enumerate(levels):
        if level.field == SHARE:
            outcomes = [level._replace(klass=klass) for klass in range(structure.classes)]
        else:
            outcomes = [level._replace(level=n) for n in range(structure.fields[level.field].size)]
        rows += [events.setdefault(outcome, len(events)) for outcome in outcomes]
        columns += [place + len(levels) * (outcome != level) for outcome in outcomes]
    klass, field, code, group = np.array(list(events)).T
    codes = np.full((len(events), len(structure.fields)), MISSING)
    codes[np.flatnonzero(field != SHARE), field[field != SHARE]] = code[field != SHARE]
    if structure.group is not None:
        codes[group >= 0, structure.group] = group[group >= 0]
    # A group's shares need the classes' own, and a model with groups has no covariates.
    design = np.ones((len(events), 1)) if SHARE in field else None
    weights = incidence(np.array(rows), np.array(columns), (len(events), 2 * len(levels)))
    return TotalRatios(Totals(structure, Rows(codes, design, klass), weights))


def candidate_rows(likelihood: Likelihood, params: Array) -> tuple[Rows, Array]:
    """A linkage's candidate patterns, and weights that turn their probabilities into counts."""
    table = likelihood.table
    present = np.flatnonzero(table.candidates)
    rows = table.rows.take(present)
    log_prob = Mixture(likelihood.structure, rows).evaluate(params[None]).log_prob[0]
    return rows, table.candidates[present] * np.exp(-log_prob)


def share_odds(
    likelihood: Likelihood, params: Array, classes: Sequence[int], all_pairs: bool = False
) -> TotalRatios:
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
    return TotalRatios(Totals(structure, in_each_class(rows, structure.classes), both))
