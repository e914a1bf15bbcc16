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


class Totals:
    """Sums of the probabilities of ``rows``, with (rows, totals) ``weights``."""

    def __init__(self, structure: Structure, rows: Rows, weights: Any, accuracy: int = EXACT):
        self.mixture = Mixture(structure, rows, accuracy)
        self.weights = weights

    def evaluate(self, params: Array) -> "TotalsAt":
        return TotalsAt(self, params)


class TotalsAt:
    """Totals at a batch of parameter vectors. ``log`` is (batch, totals)."""

    def __init__(self, totals: Totals, params: Array):
        self._weights = totals.weights
        self._rows = totals.mixture.evaluate(params)
        self._prob = np.exp(self._rows.log_prob)
        self.value = np.maximum(self._prob @ self._weights, TINY)
        self.log = np.log(self.value)

    @cached_property
    def gradient(self) -> Array:
        """Of ``log``: (batch, parameters, totals)."""
        slopes = self._rows.scores * self._prob[:, None, :]
        summed = slopes.reshape(-1, slopes.shape[2]) @ self._weights
        return summed.reshape(*slopes.shape[:2], -1) / self.value[:, None, :]

    def hessian(self, first: Array, second: Array | float = 0.0) -> Array:
        """Of a sum of functions of each ``log``, given their first and second derivatives."""
        weights = self._prob * ((first / self.value) @ self._weights.T)
        within = self._rows.curvature(weights).hessian + weighted_gram(self._rows.scores, weights)
        return within + weighted_gram(self.gradient, second - first)


def inclusion_events(table: PatternTable, fraction: float) -> tuple[Rows, Any]:
    """Rows and (rows, strata) weights that sum to each stratum's chance of entering the table.

    A pair that meets no blocking rule counts with weight ``fraction``.
    """
    first = table.strata.first
    profiles, observed = table.profiles[first], table.codes[first] != MISSING
    if table.blocking is None:
        kinds, expansions = np.zeros(len(first), dtype=int), [{frozenset[int](): 1.0}]
    else:
        ruling = sorted(set().union(*table.blocking.rules))
        examples, kinds = distinct_rows(observed.T[ruling], len(first))
        expansions = []
        for example in examples:
            signs = table.blocking.expansion(observed[example]).items()
            expansions.append({event: sign * (1 - fraction) for event, sign in signs})
            expansions[-1][frozenset()] = expansions[-1].get(frozenset(), 0) + fraction
    events = {event: i for i, event in enumerate(set().union(*expansions))}
    by_kind = np.zeros((len(expansions), len(events)))
    codes = np.full((len(events), len(table.fields)), MISSING)
    for kind, expansion in enumerate(expansions):
        by_kind[kind, [events[event] for event in expansion]] = list(expansion.values())
    for event, place in events.items():
        codes[place, list(event)] = [table.fields[j].top for j in event]
    entries = sparse.csr_array(by_kind)[kinds].tocoo()
    leaders, row = distinct_rows([entries.col, profiles[entries.row]], entries.nnz)
    design = np.asarray(table.rows.design)[first[entries.row[leaders]]]
    weights = incidence(row, entries.row, (len(leaders), len(first)), entries.data)
    return Rows(codes[entries.col[leaders]], design), weights


def level_rows(structure: Structure) -> Rows:
    """A row for every level of every field, the other fields left open."""
    fields, levels = structure.levels
    codes = np.full((len(levels), len(structure.fields)), MISSING)
    codes[np.arange(len(levels)), fields] = levels
    return Rows(codes)


def in_each_class(rows: Rows, classes: int) -> Rows:
    """The rows once for each class, restricted to it."""
    repeated = rows.take(np.tile(np.arange(len(rows.codes)), classes))
    return repeated._replace(known=np.repeat(np.arange(classes), len(rows.codes)))
