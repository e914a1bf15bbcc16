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
    """A function and its derivatives at a batch of points.

    Attributes
    ----------
    value : (batch,) array
    gradient : (batch, parameters) array
    hessian : (batch, parameters, parameters) array
    metric : (batch, parameters, parameters) array
        A positive matrix on the Hessian's scale, by which the optimiser damps its steps.
    """

    value: Array
    gradient: Array
    hessian: Array
    metric: Array

    def plus(self, other: "Derivatives") -> "Derivatives":
        """The derivatives of the sum of two functions."""
        return Derivatives(*map(np.add, self, other))

    def take(self, members: Array) -> "Derivatives":
        """Some members of the batch."""
        return Derivatives(*[part.take(members, 0) for part in self])


class _Normaliser(NamedTuple):
    """What blocking adds to the log-likelihood, given the strata's probabilities ``inclusion``.

    Each stratum's term, and its two derivatives in that probability's log, are (batch, strata).
    """

    inclusion: TotalsAt
    terms: Array
    slope: Array
    curvature: Array

    @property
    def gradient(self) -> Array:
        return np.vecdot(self.inclusion.gradient, self.slope[:, None])

    @property
    def hessian(self) -> Array:
        return self.inclusion.hessian(self.slope, self.curvature)


class Likelihood:
    """The log-likelihood at batches of parameter vectors.

    Its rows are the patterns' unlabelled pairs, then their labelled non-matches and matches. Rows
    with a count of 0 are left out, unless ``keep_empty`` keeps them for replicates to fill.
    Methods take (batch, parameters) ``params``, and ``replicates`` says which row of ``counts``
    each member of the batch belongs to.

    Attributes
    ----------
    counts : (replicates, rows) array
        There is one replicate, unless the likelihood comes from :meth:`with_counts`.
    pattern, stratum : (rows,) arrays
        Each row's pattern in the table, and that pattern's stratum.
    inclusion : Totals or None
        Under blocking, each stratum's probability of entering the table.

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
        by_label = table.counts[None]
        if table.labelled is not None:
            by_label = np.vstack([table.counts - table.labelled.sum(axis=1), table.labelled.T])
        has_row = (by_label != 0) | (keep_empty & (table.inclusion > 0))
        label, self.pattern = np.nonzero(has_row)
        rows = table.rows.take(self.pattern)._replace(
            known_class=label - 1 if label.any() else None
        )
        self.mixture = Mixture(structure, rows, accuracy)
        self.counts = by_label[has_row][None]
        self.stratum = table.strata.pattern_stratum[self.pattern]
        self.inclusion = None
        if table.blocking is not None:
            events = inclusion_events(table, table.blocking.fraction)
            self.inclusion = Totals(structure, *events, accuracy)
            shape = (len(self.pattern), len(table.strata.first))
            self._stratum_incidence = incidence(np.arange(shape[0]), self.stratum, shape)

    @property
    def has_labels(self) -> bool:
        return self.mixture.rows.known_class is not None

    def with_counts(self, counts: Array) -> "Likelihood":
        """The likelihood of the same rows with (replicates, rows) counts."""
        replicated = copy(self)
        replicated.counts = counts
        return replicated

    def _replicate_counts(self, replicates: Array | None) -> Array:
        if replicates is None or len(self.counts) == 1:
            return self.counts
        return self.counts[replicates]

    def _normaliser(self, params: Array, counts: Array) -> _Normaliser | None:
        """The terms that the class's Notes describe, or None without blocking."""
        if self.inclusion is None:
            return None
        inclusion = self.inclusion.evaluate(params)
        sizes, population = counts @ self._stratum_incidence, self.table.population
        if population is None:
            slope = np.broadcast_to(-sizes, inclusion.log.shape)
            terms = slope * inclusion.log
            return _Normaliser(inclusion, terms, slope, np.zeros_like(inclusion.log))
        expected = population * np.exp(inclusion.log)
        constant = xlogy(sizes, population) - xlogy(sizes, sizes) + sizes
        return _Normaliser(inclusion, constant - expected, -expected, -expected)

    def _log_row_inclusion(self) -> Array:
        """The log probability that a pair with each row's pattern enters the table."""
        return np.log(self.table.inclusion[self.pattern])

    def _evaluate(
        self, params: Array, counts: Array
    ) -> tuple[Array, MixtureAt, _Normaliser | None]:
        """The log-likelihood, and the two parts that its derivatives are made from."""
        rows = self.mixture.evaluate(params)
        # A dot product would round more than this pairwise sum, and the optimiser would notice.
        value = np.add.reduce(rows.log_prob * counts, 1)
        normaliser = self._normaliser(params, counts)
        if normaliser is not None:
            value += normaliser.terms.sum(axis=1) + counts @ self._log_row_inclusion()
        return value, rows, normaliser

    def value(self, params: Array, replicates: Array | None = None) -> Array:
        """The log-likelihood: (batch,)."""
        return self._evaluate(params, self._replicate_counts(replicates))[0]

    def derivatives(self, params: Array, replicates: Array | None = None) -> Derivatives:
        """The log-likelihood and its derivatives. The metric is the complete-data information."""
        counts = self._replicate_counts(replicates)
        value, rows, normaliser = self._evaluate(params, counts)
        gradient, hessian, metric = rows.curvature(counts)
        if normaliser is not None:
            gradient += normaliser.gradient
            hessian += normaliser.hessian
        return Derivatives(value, gradient, hessian, metric)

    def value_and_gradient(
        self, params: Array, replicates: Array | None = None
    ) -> tuple[Array, Array]:
        """The log-likelihood and its gradient, at far less cost than with a Hessian."""
        counts = self._replicate_counts(replicates)
        value, rows, normaliser = self._evaluate(params, counts)
        gradient = rows.gradient(rows.posterior * counts[:, None])
        if normaliser is not None:
            gradient += normaliser.gradient
        return value, gradient

    @property
    def group_sizes_llf(self) -> float:
        """The log-likelihood of the sizes of the groups, which a study takes as given."""
        if self.structure.group is None:
            return 0.0
        return margin_llf(self.table.codes[:, self.structure.group], self.table.counts)

    def per_pair(self, params: Array) -> tuple[Array, Array]:
        """The (rows,) log-likelihood and the (rows, parameters) score of one pair of each row.

        ``params`` is a single vector. A stratum's normaliser is shared equally among its pairs.
        """
        rows = self.mixture.evaluate(params[None])
        value, scores = rows.log_prob[0], rows.scores[0].T
        normaliser = self._normaliser(params[None], self.counts)
        if normaliser is not None:
            sizes = self.table.stratum_counts[self.stratum]
            value = value + self._log_row_inclusion() + normaliser.terms[0, self.stratum] / sizes
            stratum_scores = (normaliser.inclusion.gradient[0] * normaliser.slope).T
            scores = scores + stratum_scores[self.stratum] / sizes[:, None]
        return value, scores

    def stratum_sizes(self, params: Array) -> Array:
        """Each stratum's number of pairs before blocking: known, or estimated at one vector."""
        if self.table.population is not None:
            return self.table.population
        if self.inclusion is None:
            return self.table.stratum_counts
        return self.table.stratum_counts / self.inclusion.evaluate(params[None]).value[0]

    @property
    def saturated_llf(self) -> float:
        """The log-likelihood of a model that reproduces every count."""
        table = self.table
        value = xlogy(table.counts, table.counts).sum()
        value -= xlogy(table.stratum_counts, table.stratum_counts).sum()
        if table.labelled is not None:
            sizes = table.labelled.sum(axis=1)
            value += xlogy(table.labelled, table.labelled).sum() - xlogy(sizes, sizes).sum()
        return float(value)


def margin_llf(codes: Array, counts: Array) -> float:
    """The greatest log-likelihood of one field by itself, from each pattern's code and count."""
    # The first bin takes the blanks, whose code is -1.
    level_counts = np.bincount(codes + 1, counts)[1:]
    return float(xlogy(level_counts, level_counts / level_counts.sum()).sum())
