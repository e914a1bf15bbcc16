"""What EM and scoring ask of a model of pairs."""

from typing import Protocol

from lcformula._typing import Array
from lcformula.linkage.model.pair_table import PairTable
from lcformula.linkage.model.pattern_rows import PatternRows


class PairMixture(Protocol):
    """A distribution of patterns for the strangers, for each subclass, and last for the matches.

    The share of matches is no part of it. That belongs to the prior, an ``Overlap``.
    """

    @property
    def sizes(self) -> Array:
        """The number of pairs in each component of the non-matches. Only the ratios matter."""

    @property
    def agrees_by_chance(self) -> Array:
        """A (components of the non-matches, fields) bool array of where agreement is by chance.

        Only there does it matter how common the agreeing value is.
        """

    def log_chances(self, patterns: PatternRows) -> Array:
        """The (components, patterns) log probabilities."""

    def update(self, table: PairTable, expected: Array) -> None:
        """Take an M-step toward these (components, patterns) expected counts."""

    def choose_terms(self, table: PairTable, expected: Array, is_settled: bool) -> Array | None:
        """Choose the interactions afresh, and the subclasses too if the fit ``is_settled``.

        Return None if nothing changed, and otherwise the expected counts of the new components.
        """
