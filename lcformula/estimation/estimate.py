"""A model at one parameter vector: expected counts, fit statistics and scores."""

import math
from functools import cached_property

import numpy as np
from scipy.special import expit

from lcformula._typing import Array
from lcformula.components.cells import TINY
from lcformula.estimation.mixture import Mixture
from lcformula.estimation.objective import Objective
from lcformula.estimation.odds import share_odds
from lcformula.estimation.structure import Structure
from lcformula.estimation.summands import Floors
from lcformula.patterns.table import Rows

# Rows are evaluated this many at a time, which bounds the memory that their indicators take.
_CHUNK_ROWS = 20_000
# For scoring, a cell that was never seen in a class counts as seen half a time.
_FLOOR_CASES = 0.5
# In a large group most cells are rightly rare, so all its floors together add no more cases than
# this. They begin to fall above 16 cells.
_MOST_FLOOR_CASES = 8
# In a tiny class half a case is a large share, so a factor's floors sum to no more than this.
_MOST_FLOOR_MASS = 0.1


def class_log_joint(structure: Structure, log_joint: Array) -> Array:
    """Sum (..., components, rows) log probabilities within each class: (..., classes, rows)."""
    return np.logaddexp.reduceat(log_joint, structure.first_components, axis=-2)


def probability_floor(cells: float, class_size: float) -> float:
    """The least probability, for scoring, of each of a factor's cells in a class of this size."""
    cases = min(_FLOOR_CASES, _MOST_FLOOR_CASES / cells)
    return min(cases / max(class_size, 1), _MOST_FLOOR_MASS / cells)


class Estimate:
    """An objective and one vector of its parameters."""

    def __init__(self, objective: Objective, params: Array):
        self.objective, self.params = objective, params
        self.likelihood, self.structure = objective.likelihood, objective.structure
        self.table = self.likelihood.table

    @cached_property
    def llf(self) -> float:
        """The log-likelihood, without any penalty."""
        return float(self.likelihood.value(self.params[None])[0])

    @property
    def deviance(self) -> float:
        return 2 * (self.likelihood.saturated_llf - self.llf)

    @cached_property
    def stratum_sizes(self) -> Array:
        """Each stratum's number of pairs before blocking."""
        return self.likelihood.stratum_sizes(self.params)

    @cached_property
    def _expected_by_class(self) -> Array:
        """The expected counts of the table's patterns: (classes, patterns)."""
        scale = self.stratum_sizes[self.table.strata.pattern_stratum] * self.table.inclusion
        return scale * np.exp(self.log_joint(self.table.rows))

    @property
    def expected(self) -> Array:
        """The expected count of each of the table's patterns."""
        return self._expected_by_class.sum(axis=0)

    @property
    def pearson_chi2(self) -> float:
        """Pearson's statistic over all possible patterns, and over the labels if there are any."""
        counts, nobs = self.table.counts, self.table.nobs
        expected_total = nobs
        if self.likelihood.inclusion is not None:
            inclusion = self.likelihood.inclusion.evaluate(self.params[None]).value[0]
            expected_total = self.stratum_sizes @ inclusion
        # The sum of (n - e)^2 / e is that of n^2 / e - 2n + e, which needs no list of empty cells.
        is_seen = counts > 0
        statistic = (counts[is_seen] ** 2 / self.expected[is_seen]).sum()
        statistic = statistic - 2 * nobs + expected_total
        if self.table.labelled is not None:
            is_reviewed = self.table.labelled.any(axis=1)
            labelled = self.table.labelled[is_reviewed].T
            posterior = self._expected_by_class[:, is_reviewed] / self.expected[is_reviewed]
            expected = np.maximum(posterior * labelled.sum(axis=0), TINY)
            statistic += ((labelled - expected) ** 2 / expected).sum()
        return float(statistic)

    def _shares(self, all_pairs: bool) -> Array:
        if self.table.blocking is None and self.table.covariates is None:
            logits = np.append(0, self.params[self.structure.membership[:, 0]])
            return np.exp(logits - np.logaddexp.reduce(logits))
        odds = share_odds(self.likelihood, self.params, range(self.structure.classes), all_pairs)
        return expit(odds.values(self.params[None])[0])

    @cached_property
    def shares(self) -> Array:
        """Each class's share of the candidate pairs."""
        return self._shares(all_pairs=False)

    @cached_property
    def population_shares(self) -> Array:
        """Each class's share of all pairs, before blocking."""
        return self.shares if self.table.blocking is None else self._shares(all_pairs=True)

    @property
    def prior_bits(self) -> float:
        """The log2 odds of M==1 among all pairs. A score of minus this has probability 0.5."""
        log_shares = np.log2(np.maximum(self.population_shares, TINY))
        return float(log_shares[1] - log_shares[0])

    @property
    def class_sizes(self) -> Array:
        """Each class's expected number of pairs, before blocking."""
        return self.population_shares * self.stratum_sizes.sum()

    def log_joint(self, rows: Rows, floored: bool = False) -> Array:
        """log P(row, class), or log P(row | class) if the rows have no design: (classes, rows).

        ``floored`` is for scoring: a level never seen in a class then counts as seen half a time,
        so that one field cannot veto all the others. Fits to weighted counts have priors for that.
        """
        return class_log_joint(self.structure, self.component_log_joint(rows, floored))

    def component_log_joint(self, rows: Rows, floored: bool = False) -> Array:
        """As :meth:`log_joint`, for each component: (components, rows)."""
        floors = self._floors if floored and self.table.design_effects is None else None
        if len(rows.codes) <= _CHUNK_ROWS:
            return Mixture(self.structure, rows).evaluate(self.params[None], floors).log_joint[0]
        first_rows = range(0, len(rows.codes), _CHUNK_ROWS)
        chunks = (rows.take(slice(first, first + _CHUNK_ROWS)) for first in first_rows)
        return np.hstack([self.component_log_joint(chunk, floored) for chunk in chunks])

    @cached_property
    def _floors(self) -> Floors:
        log_floors, class_sizes = {}, self.class_sizes
        for component in self.structure.components:
            for factor in component.factors:
                cells = math.prod(map(float, factor.shape))
                floor = probability_floor(cells, class_sizes[component.klass])
                log_floors[factor] = math.log(floor)
        return Floors(self.likelihood.mixture.layout, log_floors)

    def posterior(self, rows: Rows) -> Array:
        """P(class | row), with the floors of scoring: (classes, rows)."""
        log_joint = self.log_joint(rows, floored=True)
        return np.exp(log_joint - np.logaddexp.reduce(log_joint, axis=0))

    def score(self, rows: Rows, floored: bool = True) -> Array:
        """log2 of P(row | M==1) / P(row | M==0). Covariates, if given, count as evidence."""
        log_joint = self.log_joint(rows, floored)
        bits = (log_joint[1] - log_joint[0]) / math.log(2)
        return bits if rows.design is None else bits - self.prior_bits
