"""EM for classes with independent fields, from many guesses at once. It improves starts."""

from itertools import accumulate, pairwise

import numpy as np

from lcformula._typing import Array
from lcformula.components.cells import TINY
from lcformula.estimation.likelihood import Likelihood

# Added cases keep every probability above 0. This many go to each overall count, and in an M-step
# to each class, with half as many to each of its levels.
_ADDED_CASES = 0.5
# An M-step also gives each class this share of further cases at the overall rates. In a large
# class, half a case alone would leave a probability too near the boundary to come back.
_SHRINKAGE = 1e-3
# A leap's length is capped at the first, and it changes the root of no tally by a larger factor
# than the second. Longer leaps save steps where EM crawls, but may land in another basin.
_LONGEST_LEAP, _LARGEST_LEAP_FACTOR = 16, 3


class IndependenceEM:
    """EM steps on the rows of a likelihood, whatever dependence its structure has.

    Levels are numbered across the fields, as in ``Structure.levels``. A batch of guesses is held as
    ``tallies``, a (classes, guesses, levels + 1) array: each class's count of every level, and
    last its size.

    Attributes
    ----------
    level_fields : (levels,) array
        The field of each level.
    field_spans : list of slices
        The levels of each field.
    overall_rates : (levels,) array
        The probability of each level in all classes together.
    """

    def __init__(self, likelihood: Likelihood):
        structure, rows = likelihood.structure, likelihood.mixture.rows
        self.level_fields, level_codes = structure.levels
        bounds = accumulate((field.size for field in structure.fields), initial=0)
        self.field_spans = [slice(start, end) for start, end in pairwise(bounds)]
        self._agreement = np.fmax(structure.agreement, 0)

        # Undoing the sampling makes the counts stand for all pairs.
        inclusion = likelihood.table.inclusion[likelihood.pattern]
        counts = np.maximum(likelihood.counts[0], 0) / inclusion
        self._total = counts.sum()

        n_tallies = len(level_codes) + 1
        self._is_size = np.zeros(n_tallies)
        self._is_size[-1] = 1
        self._same_field = np.zeros((n_tallies, n_tallies))
        self._same_field[:-1, :-1] = self.level_fields[:, None] == self.level_fields
        self._indicators = np.ones((n_tallies, len(counts)))
        self._indicators[:-1] = rows.codes.T[self.level_fields] == level_codes[:, None]
        self.overall_rates = self.normalise(self._indicators[:-1] @ counts + _ADDED_CASES)

        self._label_offset = None
        if rows.known_class is not None:
            classes = np.arange(structure.classes)[:, None]
            is_ruled_out = (rows.known_class >= 0) & (rows.known_class != classes)
            self._label_offset = np.where(is_ruled_out, -np.inf, 0)[:, None]

        shrinkage = np.append(_SHRINKAGE * self.overall_rates, 0)
        self._row_tallies = counts[:, None] * (self._indicators.T + shrinkage)
        self._added_tallies = _ADDED_CASES * ((1 + self._is_size) / 2 + shrinkage)

    def normalise(self, weights: Array) -> Array:
        """Scale (..., levels) weights so that each field's sum to 1."""
        return weights / (weights @ self._same_field[:-1, :-1])

    def to_tallies(self, shares: Array, probabilities: Array) -> Array:
        """The tallies of (guesses, classes) shares and (guesses, classes, levels) probabilities."""
        tallies = np.ones((*shares.T.shape, len(self._is_size)))
        tallies[:, :, :-1] = probabilities.swapaxes(0, 1)
        return tallies * (self._total * shares.T)[:, :, None]

    def from_tallies(self, tallies: Array) -> tuple[Array, Array]:
        """The shares and the probabilities, as :meth:`to_tallies` takes them."""
        sizes = tallies[:, :, -1]
        return (sizes / sizes.sum(axis=0)).T, self.normalise(tallies[:, :, :-1]).swapaxes(0, 1)

    def step(self, tallies: Array) -> Array:
        """The tallies after one EM step."""
        stacked = tallies.reshape(-1, tallies.shape[2])
        # Levels are divided by their field's total. Sizes are left as they are, since the
        # posterior needs only their ratios.
        log_prob = np.log(stacked / (stacked.dot(self._same_field) + self._is_size))
        # This begins as log joint probabilities, and becomes the posterior in place.
        posterior = log_prob.dot(self._indicators)
        by_class = posterior.reshape(*tallies.shape[:2], -1)
        if self._label_offset is not None:
            by_class += self._label_offset
        by_class -= np.maximum.reduce(by_class)
        by_class /= np.add.reduce(np.exp(by_class, out=by_class))
        return (posterior.dot(self._row_tallies) + self._added_tallies).reshape(tallies.shape)

    def leap(self, tallies: Array) -> Array:
        """Two EM steps, a leap along their curve, and a third: Varadhan and Roland's SQUAREM.

        The leap is made on the roots of the tallies.
        """
        after_one = self.step(tallies)
        start, middle, end = np.sqrt(tallies), np.sqrt(after_one), np.sqrt(self.step(after_one))
        change = middle - start
        bend = end - middle - change
        squared_change = np.add.reduce(np.vecdot(change, change))
        squared_bend = np.add.reduce(np.vecdot(bend, bend))
        length = np.sqrt(squared_change / (squared_bend + TINY))
        length = np.minimum(np.maximum(length, 1), _LONGEST_LEAP)[:, None]
        roots = start + length * (change + change + length * bend)
        roots = np.maximum(roots, end / _LARGEST_LEAP_FACTOR)
        roots = np.minimum(roots, end * _LARGEST_LEAP_FACTOR)
        return self.step(roots * roots)

    def sort_classes(self, tallies: Array) -> Array:
        """The tallies with classes from least to most agreement, unless labels fix the order."""
        if self._label_offset is not None:
            return tallies
        agreement = self.normalise(tallies[:, :, :-1]) @ self._agreement
        return tallies[agreement.argsort(axis=0, kind="stable"), np.arange(tallies.shape[1])]
