"""Which patterns blocking lets into a table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lcformula import limits
from lcformula._typing import Array
from lcformula.patterns.fields import Field

# A rule is the positions of the fields on which a pair must agree fully.
BlockedFields = tuple[int, ...]


@dataclass(frozen=True)
class Blocking:
    """The rules by which pairs entered a table. A candidate is a pair that meets any of them.

    Attributes
    ----------
    rules : tuple of tuple of int
        For each rule, the positions of the fields that must all agree fully.
    fraction : float
        The probability with which a pair that meets no rule entered the table, as part of a random
        sample of all pairs.
    population : (patterns,) array, optional
        With such a sample, the number of all pairs that have each pattern's missing fields.
    candidates : (patterns,) array, optional
        How many pairs of each pattern are to be scored. This can differ from the number counted,
        because a pattern does not show whether a pair shares a key such as a prefix.
    """

    rules: tuple[BlockedFields, ...]
    fraction: float = 0.0
    population: Array | None = None
    candidates: Array | None = None

    def take(self, patterns: Array) -> "Blocking":
        """The same rules, for a table of only these patterns."""
        population = None if self.population is None else self.population[patterns]
        candidates = None if self.candidates is None else self.candidates[patterns]
        return Blocking(self.rules, self.fraction, population, candidates)

    def is_candidate(self, fields: Sequence[Field], codes: Array) -> Array:
        """Whether each row of the (patterns, fields) array ``codes`` meets any rule."""
        agrees = codes == np.array([field.top for field in fields])
        meets_rule = np.zeros(len(codes), dtype=bool)
        for rule in self.rules:
            meets_rule |= agrees[:, list(rule)].all(axis=1)
        return meets_rule

    def inclusion(self, fields: Sequence[Field], codes: Array) -> Array:
        """The probability that a pair with each pattern is in the table."""
        return np.where(self.is_candidate(fields, codes), 1.0, self.fraction)

    def inclusion_exclusion(self, is_observed: Array) -> dict[frozenset[int], int]:
        """Write the event that a pair meets any rule as a signed sum, by inclusion-exclusion.

        Each key is the event that those fields all agree, and its value is its coefficient. A
        missing field meets no rule, so only rules whose fields all have ``is_observed`` count.
        """
        coefficients: Counter[frozenset[int]] = Counter()
        for rule in map(frozenset, self.rules):
            if is_observed[list(rule)].all():
                overlaps = [(event | rule, -sign) for event, sign in coefficients.items() if sign]
                for event, sign in [(rule, 1), *overlaps]:
                    coefficients[event] += sign
                what = "Overlaps of the blocking rules"
                limits.enforce(len(coefficients), limits.GROUP_CELLS, what)
        return {event: sign for event, sign in coefficients.items() if sign}
