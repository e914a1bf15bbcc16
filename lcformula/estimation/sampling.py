"""Simulate pairs, and whole tables like the one that was fitted."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.estimation.drawing import draw_patterns, observed_fields
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.pattern_space import can_list, pattern_space
from lcformula.patterns.distinct import distinct_rows
from lcformula.patterns.fields import MISSING
from lcformula.patterns.table import PatternTable

# A pattern with a count of 0 is divided by this instead, and so has a labelling rate of 0.
_LEAST_COUNT = 1e-9


class SimulatedPairs(NamedTuple):
    """Simulated pairs: distinct patterns, the stratum of each, and (classes, patterns) counts."""

    codes: Array
    stratum: Array
    counts: Array


class PairSampler:
    """Simulates pairs with the table's covariates, missing fields and blocking.

    ``whole_table`` is as for :func:`pattern_space`.
    """

    def __init__(self, estimate: Estimate, rng: np.random.Generator, whole_table: bool = False):
        self._estimate, self._rng = estimate, rng
        # One multinomial over a space of patterns costs the same for any number of pairs. Under
        # blocking it is also spared the many pairs that would meet no rule.
        self._space = None
        if can_list(estimate.table) or estimate.table.blocking is not None:
            self._space = pattern_space(estimate, rng, whole_table)
            expected = self._space.weight * np.exp(estimate.log_joint(self._space.rows))
            self._joint_prob = expected / expected.sum()

    def draw(self, n_pairs: int) -> SimulatedPairs:
        """So many pairs, counted by pattern and class."""
        if self._space is None:
            return self._draw_pair_by_pair(n_pairs)
        counts = self._rng.multinomial(n_pairs, self._joint_prob.ravel())
        counts = counts.reshape(self._joint_prob.shape)
        is_drawn = counts.any(axis=0)
        codes, stratum = self._space.rows.codes[is_drawn], self._space.stratum[is_drawn]
        return _collapse(codes, stratum, counts[:, is_drawn])

    def _draw_pair_by_pair(self, n_pairs: int) -> SimulatedPairs:
        estimate, table, rng = self._estimate, self._estimate.table, self._rng
        stratum_rows = table.rows.take(table.strata.first)
        stratum = rng.choice(len(stratum_rows.codes), n_pairs, p=table.stratum_counts / table.nobs)
        # With every field left open, a row's joint probabilities are its stratum's class shares.
        open_rows = stratum_rows._replace(codes=np.full_like(stratum_rows.codes, MISSING))
        shares = np.exp(estimate.log_joint(open_rows))
        classes = (shares.cumsum(axis=0)[:-1, stratum] < rng.random(n_pairs)).sum(axis=0)
        codes = draw_patterns(estimate, classes, rng)
        codes[~observed_fields(table)[stratum]] = MISSING
        return _collapse(codes, stratum, classes == np.arange(len(shares))[:, None])

    def draw_table(self) -> PatternTable:
        """A table of the same size. Each pattern is labelled as often as in the real one."""
        table = self._estimate.table
        pairs = self.draw(round(table.nobs))
        # Each new pattern takes its covariates from the first pattern of its stratum.
        templates = table.strata.first[pairs.stratum]
        labelled = None
        if table.labelled is not None:
            rates = _labelling_rates(table, pairs.codes, table.profiles[templates])
            labelled = self._rng.binomial(pairs.counts, rates).T.astype(float)
        counts = pairs.counts.sum(axis=0).astype(float)
        return replace(table.take(templates), codes=pairs.codes, counts=counts, labelled=labelled)


def _labelling_rates(table: PatternTable, codes: Array, profiles: Array) -> Array:
    """The share of each of these patterns that the table labels, or 0 if it lacks the pattern."""
    assert table.labelled is not None
    n_patterns, all_codes = len(table.codes), np.vstack([table.codes, codes])
    all_profiles = np.concatenate([table.profiles, profiles])
    # The table's patterns are distinct and come first, so each keeps its index.
    pattern_index = distinct_rows([*all_codes.T, all_profiles], len(all_codes))[1]
    rates = np.zeros(len(all_codes))
    rates[:n_patterns] = table.labelled.sum(axis=1) / np.maximum(table.counts, _LEAST_COUNT)
    return np.minimum(rates[pattern_index[n_patterns:]], 1)


def _collapse(codes: Array, stratum: Array, counts: Array) -> SimulatedPairs:
    """Merge the rows with the same pattern and stratum, and sum their (classes, rows) counts."""
    first_rows, pattern_index = distinct_rows([stratum, *codes.T], len(stratum))
    sums = [np.bincount(pattern_index, class_counts, len(first_rows)) for class_counts in counts]
    return SimulatedPairs(codes[first_rows], stratum[first_rows], np.array(sums, dtype=np.int64))
