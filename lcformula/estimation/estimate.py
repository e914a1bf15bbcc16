"""A model at one parameter vector: expected counts, fit statistics and scores."""

import math
from functools import cached_property

import numpy as np
from scipy.special import expit

from lcformula._typing import Array
from lcformula.estimation.mixture import Mixture
from lcformula.estimation.objective import Objective
from lcformula.estimation.odds import share_odds
from lcformula.estimation.structure import Structure
from lcformula.estimation.summands import Floors
from lcformula.patterns.table import Rows

_CHUNK_ROWS = 20_000


def class_log_joint(structure: Structure, log_joint: Array) -> Array:
    """Sum (..., components, rows) logarithms within each class."""
    return np.logaddexp.reduceat(log_joint, structure.first_components, axis=-2)


class Estimate:
    """An objective and a point in its parameter space."""

    def __init__(self, objective: Objective, params: Array):
        self.objective, self.params = objective, params
        self.likelihood, self.structure = objective.likelihood, objective.structure
        self.table = self.likelihood.table

    @cached_property
    def llf(self) -> float:
        return float(self.likelihood.value(self.params[None])[0])

    @property
    def deviance(self) -> float:
        return 2 * (self.likelihood.saturated - self.llf)

    @cached_property
    def stratum_sizes(self) -> Array:
        return self.likelihood.stratum_sizes(self.params)

    @cached_property
    def expected_by_class(self) -> Array:
        """Expected counts of the table's patterns: (classes, patterns)."""
        scale = self.stratum_sizes[self.table.strata.of_pattern] * self.table.inclusion
        return scale * np.exp(self.log_joint(self.table.rows))

    @property
    def expected(self) -> Array:
        return self.expected_by_class.sum(axis=0)

    @property
    def pearson_chi2(self) -> float:
        """Over all possible cells, of which those never seen add their expected counts."""
        counts, total = self.table.counts, self.table.nobs
        if self.likelihood.included is not None:
            total = (
                self.stratum_sizes @ self.likelihood.included.evaluate(self.params[None]).value[0]
            )
        seen = counts > 0
        statistic = (counts[seen] ** 2 / self.expected[seen]).sum() - 2 * self.table.nobs + total
        if self.table.labelled is not None:
            reviewed = self.table.labelled.any(axis=1)
            labelled = self.table.labelled[reviewed].T
            posterior = self.expected_by_class[:, reviewed] / self.expected[reviewed]
            expected = np.maximum(posterior * labelled.sum(axis=0), 1e-300)
            statistic += ((labelled - expected) ** 2 / expected).sum()
        return float(statistic)

    def _shares(self, all_pairs: bool) -> Array:
        if self.table.blocking is None and self.table.covariates is None:
            logits = np.append(0, self.params[self.structure.membership[:, 0]])
            return np.exp(logits - np.logaddexp.reduce(logits))
        odds = share_odds(self.likelihood, self.params, range(self.structure.classes), all_pairs)
        return expit(odds.log_odds(self.params[None])[0][0])

    @cached_property
    def shares(self) -> Array:
        """Of each class among the candidate pairs."""
        return self._shares(all_pairs=False)

    @cached_property
    def population_shares(self) -> Array:
        """Of each class among all pairs, before blocking."""
        return self.shares if self.table.blocking is None else self._shares(all_pairs=True)

    @property
    def prior_bits(self) -> float:
        """The log2 odds of M==1 among all pairs. A score of minus this has probability 0.5."""
        shares = np.log2(np.maximum(self.population_shares, 1e-300))
        return float(shares[1] - shares[0])

    @property
    def class_sizes(self) -> Array:
        return self.population_shares * self.stratum_sizes.sum()

    def log_joint(self, rows: Rows, floored: bool = False) -> Array:
        """log P(row, class), or log P(row | class) if the rows have no design: (classes, rows)."""
        return class_log_joint(self.structure, self.component_log_joint(rows, floored))

    def component_log_joint(self, rows: Rows, floored: bool = False) -> Array:
        """As :meth:`log_joint`, for each component.

        ``floored`` is for scoring: a level never seen in a class then counts as seen half a time,
        so that one field cannot veto all the others. Fits to weighted counts have priors for that.
        """
        floors = self._floors if floored and self.table.design_effects is None else None
        if len(rows.codes) <= _CHUNK_ROWS:
            return Mixture(self.structure, rows).evaluate(self.params[None], floors).log_joint[0]
        firsts = range(0, len(rows.codes), _CHUNK_ROWS)
        chunks = (rows.take(slice(first, first + _CHUNK_ROWS)) for first in firsts)
        return np.hstack([self.component_log_joint(chunk, floored) for chunk in chunks])

    @cached_property
    def _floors(self) -> Floors:
        floors, sizes = {}, self.class_sizes
        for component in self.structure.components:
            for factor in component.factors:
                # In a large group most cells are rightly rare, so the floor falls with its size.
                cells = math.prod(map(float, factor.shape))
                least = min(min(0.5, 8 / cells) / max(sizes[component.klass], 1), 0.1 / cells)
                floors[factor] = math.log(least)
        return Floors(self.likelihood.mixture.layout, floors)

    def posterior(self, rows: Rows) -> Array:
        """P(class | row), for scoring: (classes, rows)."""
        joint = self.log_joint(rows, floored=True)
        return np.exp(joint - np.logaddexp.reduce(joint, axis=0))

    def score(self, rows: Rows, floored: bool = True) -> Array:
        """log2 of P(row | M==1) / P(row | M==0). Covariates, if given, count as evidence."""
        joint = self.log_joint(rows, floored)
        bits = (joint[1] - joint[0]) / math.log(2)
        return bits if rows.design is None else bits - self.prior_bits
