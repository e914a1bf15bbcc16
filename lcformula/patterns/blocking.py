"""Which patterns blocking lets into a table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lcformula import limits
from lcformula._typing import Array
from lcformula.patterns.fields import Field

BlockedFields = tuple[int, ...]


@dataclass(frozen=True)
class Blocking:
    """Rules, each a set of fields that must all agree fully, of which a candidate meets one.

    A pattern that meets none enters with probability ``fraction``, as part of a random sample of
    all pairs. ``population`` then holds, for each pattern, the number of all pairs that have its
    set of missing fields, and ``candidates`` how many pairs are to be scored. Those can differ from
    the pairs that are counted, since keys such as a prefix are no function of the pattern.
    """

    rules: tuple[BlockedFields, ...]
    fraction: float = 0.0
    population: Array | None = None
    candidates: Array | None = None

    def take(self, patterns: Array) -> "Blocking":
        own = (
            None if part is None else part[patterns] for part in (self.population, self.candidates)
        )
        return Blocking(self.rules, self.fraction, *own)

    def is_candidate(self, fields: Sequence[Field], codes: Array) -> Array:
        agrees = codes == np.array([field.top for field in fields])
        met = [agrees[:, list(rule)].all(axis=1) for rule in self.rules]
        return np.any([np.zeros(len(codes), dtype=bool), *met], axis=0)

    def inclusion(self, fields: Sequence[Field], codes: Array) -> Array:
        """The probability that a pair with each pattern is in the table."""
        return np.where(self.is_candidate(fields, codes), 1.0, self.fraction)

    def expansion(self, observed: Array) -> dict[frozenset[int], int]:
        """ "Meets a rule" as a signed sum of events "these fields all agree".

        This is inclusion-exclusion over the rules whose fields are all ``observed``.
        """
        signs: Counter[frozenset[int]] = Counter()
        for rule in map(frozenset, self.rules):
            if observed[list(rule)].all():
                overlaps = [(event | rule, -sign) for event, sign in signs.items() if sign]
                for event, sign in [(rule, 1), *overlaps]:
                    signs[event] += sign
                limits.enforce(len(signs), limits.GROUP_CELLS, "Overlaps of the blocking rules")
        return {event: sign for event, sign in signs.items() if sign}
