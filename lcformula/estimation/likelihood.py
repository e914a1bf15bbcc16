"""The log-likelihood of a table of counts, with labels and blocking."""

from copy import copy
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from lcformula._typing import Array
from lcformula.components.cells import incidence
from lcformula.components.probit import EXACT
from lcformula.estimation.mixture import Mixture, MixtureAt
from lcformula.estimation.structure import Structure
from lcformula.estimation.totals import Totals, TotalsAt, inclusion_events
from lcformula.patterns.table import PatternTable


class Derivatives(NamedTuple):
    """A function at a batch of points. ``metric`` is a positive matrix on the Hessian's scale."""

    value: Array
    gradient: Array
    hessian: Array
    metric: Array


class _At(NamedTuple):
    """The value, and what its derivatives are made from. The last three are for blocking."""

    value: Array
    rows: MixtureAt
    included: TotalsAt | None = None
    first: Array = np.zeros(0)
    second: Array = np.zeros(0)


class Likelihood:
    """The log-likelihood at batches of parameter vectors.

    Its rows are the patterns' unlabelled pairs, then their labelled non-matches and matches.
    ``counts`` is (replicates, rows): one replicate, unless made by :meth:`with_counts`.

    Notes
    -----
    Under blocking, let Z be a stratum's probability of entering the table. If the stratum's number
    N of all pairs is unknown, its n pairs are multinomial and add -n log Z. If N is known they are
    Poisson and add -N Z. Constants are chosen so that the saturated model has the same
    log-likelihood in all cases.
    """

    def __init__(
        self,
        structure: Structure,
        table: PatternTable,
        accuracy: int = EXACT,
        keep_empty: bool = False,
    ):
        self.structure, self.table, self.accuracy = structure, table, accuracy
        self.keep_empty = keep_empty
        split = table.counts[None]
        if table.labelled is not None:
            split = np.vstack([table.counts - table.labelled.sum(axis=1), table.labelled.T])
        wanted = (split != 0) | (keep_empty & (table.inclusion > 0))
        label, self.pattern = np.nonzero(wanted)
        rows = table.rows.take(self.pattern)._replace(known=label - 1 if label.any() else None)
        self.mixture = Mixture(structure, rows, accuracy)
        self.counts = split[wanted][None]
        self.stratum = table.strata.of_pattern[self.pattern]
        self.included = None
        if table.blocking is not None:
            events = inclusion_events(table, table.blocking.fraction)
            self.included = Totals(structure, *events, accuracy)
            shape = (len(self.pattern), len(table.strata.first))
            self._by_stratum = incidence(np.arange(shape[0]), self.stratum, shape)

    def with_counts(self, counts: Array) -> "Likelihood":
        """The same rows with (replicates, rows) counts."""
        replicated = copy(self)
        replicated.counts = counts
        return replicated

    def _counts(self, replicates: Array | None) -> Array:
        return (
            self.counts if replicates is None or len(self.counts) == 1 else self.counts[replicates]
        )

    def _normaliser(self, log_included: Array, counts: Array) -> tuple[Array, Array, Array]:
        """Each stratum's term, and its first and second derivatives in log Z."""
        sizes, population = counts @ self._by_stratum, self.table.population
        if population is None:
            first = np.broadcast_to(-sizes, log_included.shape)
            return first * log_included, first, np.zeros_like(log_included)
        expected = population * np.exp(log_included)
        constant = xlogy(sizes, population) - xlogy(sizes, sizes) + sizes
        return constant - expected, -expected, -expected

    def _log_inclusion(self) -> Array:
        return np.log(self.table.inclusion[self.pattern])

    def _evaluate(self, params: Array, counts: Array) -> _At:
        rows = self.mixture.evaluate(params)
        # A dot product would round more than this pairwise sum, and the optimiser would notice.
        value = np.add.reduce(rows.log_prob * counts, 1)
        if self.included is None:
            return _At(value, rows)
        included = self.included.evaluate(params)
        terms, first, second = self._normaliser(included.log, counts)
        value += terms.sum(axis=1) + counts @ self._log_inclusion()
        return _At(value, rows, included, first, second)

    def value(self, params: Array, replicates: Array | None = None) -> Array:
        return self._evaluate(params, self._counts(replicates)).value

    def derivatives(self, params: Array, replicates: Array | None = None) -> Derivatives:
        counts = self._counts(replicates)
        at = self._evaluate(params, counts)
        gradient, hessian, metric = at.rows.curvature(counts)
        if at.included is not None:
            gradient += np.vecdot(at.included.gradient, at.first[:, None])
            hessian += at.included.hessian(at.first, at.second)
        return Derivatives(at.value, gradient, hessian, metric)

    def slope(self, params: Array, replicates: Array | None = None) -> tuple[Array, Array]:
        """The value and the gradient, at far less cost than a Hessian."""
        counts = self._counts(replicates)
        at = self._evaluate(params, counts)
        gradient = at.rows.gradient(at.rows.posterior * counts[:, None])
        if at.included is not None:
            gradient += np.vecdot(at.included.gradient, at.first[:, None])
        return at.value, gradient

    @property
    def of_groups(self) -> float:
        """The log-likelihood of the groups' own sizes, which a study takes as given."""
        if self.structure.group is None:
            return 0.0
        sizes = np.bincount(self.table.codes[:, self.structure.group] + 1, self.table.counts)[1:]
        return float(xlogy(sizes, sizes / sizes.sum()).sum())

    def per_pair(self, params: Array) -> tuple[Array, Array]:
        """For one pair of each row, the log-likelihood and the (rows, parameters) score.

        A stratum's normaliser is shared equally among its pairs.
        """
        rows = self.mixture.evaluate(params[None])
        value, scores = rows.log_prob[0], rows.scores[0].T
        if self.included is not None:
            included = self.included.evaluate(params[None])
            terms, first, _ = self._normaliser(included.log, self.counts)
            sizes = self.table.stratum_counts[self.stratum]
            value = value + self._log_inclusion() + terms[0, self.stratum] / sizes
            scores = scores + (included.gradient[0] * first).T[self.stratum] / sizes[:, None]
        return value, scores

    def stratum_sizes(self, params: Array) -> Array:
        """For each stratum, the number of pairs before blocking: known, or else estimated."""
        if self.table.population is not None:
            return self.table.population
        if self.included is None:
            return self.table.stratum_counts
        return self.table.stratum_counts / self.included.evaluate(params[None]).value[0]

    @property
    def saturated(self) -> float:
        """The log-likelihood of a model that reproduces every count."""
        table = self.table
        value = xlogy(table.counts, table.counts).sum()
        value -= xlogy(table.stratum_counts, table.stratum_counts).sum()
        if table.labelled is not None:
            sizes = table.labelled.sum(axis=1)
            value += xlogy(table.labelled, table.labelled).sum() - xlogy(sizes, sizes).sum()
        return float(value)
