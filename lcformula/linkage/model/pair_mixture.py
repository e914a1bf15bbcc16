"""What EM and scoring ask of a model of pairs."""

from typing import Protocol

from lcformula._typing import Array
from lcformula.linkage.model.pair_table import PairTable
from lcformula.linkage.model.trees import PatternRows


class PairMixture(Protocol):
    """A distribution of patterns for each component of the non-matches, and last the matches.

    Attributes
    ----------
    sizes : array
        The pairs in each component of the non-matches. The first is the strangers.
    by_chance : (components of the non-matches, fields) bool array
        Where agreement is by chance, so that the frequency of the value matters.
    """

    @property
    def sizes(self) -> Array: ...

    @property
    def by_chance(self) -> Array: ...

    def log_chances(self, patterns: PatternRows) -> Array:
        """The (components, patterns) log probabilities."""

    def update(self, table: PairTable, expected: Array) -> None:
        """Move toward the best fit to (components, patterns) expected counts."""

    def rethink(self, table: PairTable, expected: Array, is_settled: bool) -> Array | None:
        """Choose the terms afresh. If they change, return the counts for the new components."""
