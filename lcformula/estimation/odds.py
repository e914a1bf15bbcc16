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
# In place of a group, this stands for all groups together.
ALL_GROUPS = -1


class ClassLevel(NamedTuple):
    """The key of P(field == level | class), or of the class's share if ``field`` is SHARE.

    All four are indices. With a ``group``, the probability is the one within that group.
    """

    klass: int
    field: int
    level: int
    group: int = ALL_GROUPS

    @property
    def is_overall_share(self) -> bool:
        return self.field == SHARE and self.group == ALL_GROUPS


def class_share(klass: int) -> ClassLevel:
    """The key of a class's share in all groups together."""
    return ClassLevel(klass, SHARE, 0)


def all_levels(structure: Structure) -> list[ClassLevel]:
    """The key of every level of every field, class by class."""
    return [
        ClassLevel(klass, j, level)
        for klass in range(structure.classes)
        for j, field in enumerate(structure.fields)
        for level in range(field.size)
    ]


class TotalRatios:
    """Odds as ratios of totals: the first half of the totals over the second half."""

    def __init__(self, totals: Totals):
        self._totals = totals

    def log_odds(self, params: Array) -> tuple[Array, Array]:
        """The (batch, ratios) log odds, and their (batch, parameters, ratios) gradients."""
        totals = self._totals.evaluate(params)
        return _difference_of_halves(totals.log), _difference_of_halves(totals.gradient)

    def values(self, params: Array) -> Array:
        """The log odds alone."""
        return _difference_of_halves(self._totals.evaluate(params).log)


def _difference_of_halves(values: Array) -> Array:
    first_half, second_half = np.split(values, 2, axis=-1)
    return first_half - second_half


class LevelOdds:
    """The odds of any levels and shares. Strata are weighted by their sizes at ``params``."""

    def __init__(self, likelihood: Likelihood, params: Array, levels: Sequence[ClassLevel]):
        # Overall shares depend on blocking and covariates, and so need totals of another kind.
        is_share = [level.is_overall_share for level in levels]
        share_classes = [level.klass for level in levels if level.is_overall_share]
        other_levels = [level for level in levels if not level.is_overall_share]
        self._ratios = [level_odds(likelihood.structure, other_levels)] if other_levels else []
        if share_classes:
            self._ratios.append(share_odds(likelihood, params, share_classes))
        self._given_order = np.argsort(np.argsort(is_share, kind="stable"))

    def log_odds(self, params: Array) -> tuple[Array, Array]:
        """The (batch, levels) log odds, and their (batch, parameters, levels) gradients."""
        values, gradients = zip(*(ratios.log_odds(params) for ratios in self._ratios), strict=True)
        return self._in_given_order(values), self._in_given_order(gradients)

    def values(self, params: Array) -> Array:
        """The log odds alone."""
        return self._in_given_order([ratios.values(params) for ratios in self._ratios])

    def _in_given_order(self, parts: Sequence[Array]) -> Array:
        return np.concatenate(parts, axis=-1)[..., self._given_order]


def level_odds(structure: Structure, levels: Sequence[ClassLevel]) -> TotalRatios:
    """The odds of each level against its field's others, or of each class within a group."""
    event_rows: dict[ClassLevel, int] = {}
    rows, columns = [], []
    for i, level in enumerate(levels):
        for outcome in _outcomes(structure, level):
            rows.append(event_rows.setdefault(outcome, len(event_rows)))
            # The level itself is the numerator, and the other outcomes sum to the denominator.
            columns.append(i if outcome == level else len(levels) + i)
    weights = incidence(np.array(rows), np.array(columns), (len(event_rows), 2 * len(levels)))
    return TotalRatios(Totals(structure, _event_rows(structure, list(event_rows)), weights))


def _outcomes(structure: Structure, level: ClassLevel) -> list[ClassLevel]:
    """A level and its alternatives, whose probabilities sum to 1."""
    if level.field == SHARE:
        return [level._replace(klass=klass) for klass in range(structure.classes)]
    return [level._replace(level=code) for code in range(structure.fields[level.field].size)]


def _event_rows(structure: Structure, events: list[ClassLevel]) -> Rows:
    """A row for each event, with its class, its level and its group, and all else left open."""
    classes, fields, levels, groups = np.array(events).T
    has_field, has_group = fields != SHARE, groups != ALL_GROUPS
    codes = np.full((len(events), len(structure.fields)), MISSING)
    codes[np.flatnonzero(has_field), fields[has_field]] = levels[has_field]
    if structure.group is not None:
        codes[has_group, structure.group] = groups[has_group]
    # Shares within a group need joint probabilities, and so a design. It is only an intercept,
    # because a model with groups has no covariates.
    design = None if has_field.all() else np.ones((len(events), 1))
    return Rows(codes, design, classes)


def candidate_rows(likelihood: Likelihood, params: Array) -> tuple[Rows, Array]:
    """A linkage's candidate patterns, and weights that turn their probabilities into counts."""
    table = likelihood.table
    patterns = np.flatnonzero(table.candidates)
    rows = table.rows.take(patterns)
    log_prob = Mixture(likelihood.structure, rows).evaluate(params[None]).log_prob[0]
    return rows, table.candidates[patterns] * np.exp(-log_prob)


def share_odds(
    likelihood: Likelihood, params: Array, classes: Sequence[int], all_pairs: bool = False
) -> TotalRatios:
    """The odds of each of ``classes`` among the candidate pairs, or among all pairs.

    Strata are weighted by their sizes at ``params``.
    """
    structure = likelihood.structure
    if likelihood.table.population is None or all_pairs:
        rows, by_stratum = inclusion_events(likelihood.table, fraction=float(all_pairs))
        row_weights = by_stratum @ likelihood.stratum_sizes(params)
    else:
        rows, row_weights = candidate_rows(likelihood, params)
    in_numerator = np.eye(structure.classes)[:, classes]
    weights = np.kron(np.hstack([in_numerator, 1 - in_numerator]), row_weights[:, None])
    return TotalRatios(Totals(structure, in_each_class(rows, structure.classes), weights))
