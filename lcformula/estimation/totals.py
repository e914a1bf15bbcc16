"""Weighted sums of row probabilities.

Blocking's normaliser, prevalence, m, u and fixed probabilities are all made of such sums, so they
share these derivatives.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from lcformula._typing import Array
from lcformula.components.cells import TINY, incidence, weighted_gram
from lcformula.components.probit import EXACT
from lcformula.estimation.mixture import Mixture
from lcformula.estimation.structure import Structure
from lcformula.patterns.distinct import distinct_rows
from lcformula.patterns.fields import MISSING
from lcformula.patterns.table import PatternTable, Rows

# A probability as a weighted sum over events, each of which is a set of fields that all agree.
_Expansion = dict[frozenset[int], float]


class Totals:
    """Sums of the probabilities of ``rows``, with dense or sparse (rows, totals) ``weights``."""

    def __init__(self, structure: Structure, rows: Rows, weights: Any, accuracy: int = EXACT):
        self.mixture = Mixture(structure, rows, accuracy)
        self.weights = weights

    def evaluate(self, params: Array) -> "TotalsAt":
        return TotalsAt(self, params)


class TotalsAt:
    """Totals at a batch of parameter vectors. ``value`` and its ``log`` are (batch, totals)."""

    def __init__(self, totals: Totals, params: Array):
        self._weights = totals.weights
        self._rows = totals.mixture.evaluate(params)
        self._prob = np.exp(self._rows.log_prob)
        self.value = np.maximum(self._prob @ self._weights, TINY)
        self.log = np.log(self.value)

    @cached_property
    def gradient(self) -> Array:
        """The gradient of ``log``: (batch, parameters, totals)."""
        by_row = self._rows.scores * self._prob[:, None, :]
        by_total = by_row.reshape(-1, by_row.shape[2]) @ self._weights
        return by_total.reshape(*by_row.shape[:2], -1) / self.value[:, None, :]

    def hessian(self, slope: Array, curvature: Array) -> Array:
        """The (batch, parameters, parameters) Hessian of a sum of functions, one of each ``log``.

        ``slope`` and ``curvature`` are their first and second derivatives: (batch, totals).
        """
        weights = self._prob * ((slope / self.value) @ self._weights.T)
        by_rows = self._rows.curvature(weights).hessian + weighted_gram(self._rows.scores, weights)
        return by_rows + weighted_gram(self.gradient, curvature - slope)


def inclusion_events(table: PatternTable, fraction: float) -> tuple[Rows, Any]:
    """Rows, and (rows, strata) weights that sum them to each stratum's chance of being counted.

    A pair that meets no blocking rule counts with weight ``fraction``. Each row is an event such
    as "a and b agree", with the other fields left open, at one set of covariates.
    """
    stratum_patterns = table.strata.first
    expansions, stratum_expansion = _inclusion_expansions(table, fraction)
    event_index = {event: i for i, event in enumerate(set().union(*expansions))}
    coefficients = np.zeros((len(expansions), len(event_index)))
    for i, expansion in enumerate(expansions):
        coefficients[i, [event_index[event] for event in expansion]] = list(expansion.values())
    event_codes = np.full((len(event_index), len(table.fields)), MISSING)
    for event, i in event_index.items():
        event_codes[i, list(event)] = [table.fields[j].top for j in event]

    entries = sparse.csr_array(coefficients)[stratum_expansion].tocoo()
    strata, events = entries.row, entries.col
    # Strata with the same covariates share the row of an event.
    profiles = table.profiles[stratum_patterns]
    first_entries, entry_rows = distinct_rows([events, profiles[strata]], entries.nnz)
    design = np.asarray(table.rows.design)[stratum_patterns[strata[first_entries]]]
    shape = (len(first_entries), len(stratum_patterns))
    weights = incidence(entry_rows, strata, shape, entries.data)
    return Rows(event_codes[events[first_entries]], design), weights


def _inclusion_expansions(table: PatternTable, fraction: float) -> tuple[list[_Expansion], Array]:
    """The distinct expansions of the chance of being counted, and the index of each stratum's.

    They differ because a rule cannot be met where one of its fields is missing.
    """
    certain_event = frozenset[int]()
    is_observed = table.codes[table.strata.first] != MISSING
    if table.blocking is None:
        return [{certain_event: 1.0}], np.zeros(len(is_observed), dtype=int)
    rule_fields = sorted(set().union(*table.blocking.rules))
    first_strata, stratum_expansion = distinct_rows(is_observed.T[rule_fields], len(is_observed))
    expansions = []
    for stratum in first_strata:
        signs = table.blocking.inclusion_exclusion(is_observed[stratum])
        expansion = {event: sign * (1 - fraction) for event, sign in signs.items()}
        expansion[certain_event] = expansion.get(certain_event, 0) + fraction
        expansions.append(expansion)
    return expansions, stratum_expansion


def level_rows(structure: Structure) -> Rows:
    """A row for every level of every field, with the other fields left open."""
    fields, levels = structure.levels
    codes = np.full((len(levels), len(structure.fields)), MISSING)
    codes[np.arange(len(levels)), fields] = levels
    return Rows(codes)


def in_each_class(rows: Rows, classes: int) -> Rows:
    """All the rows restricted to class 0, then all restricted to class 1, and so on."""
    repeated = rows.take(np.tile(np.arange(len(rows.codes)), classes))
    return repeated._replace(known_class=np.repeat(np.arange(classes), len(rows.codes)))
