"""What a fit is given: the compared pairs, and the frequencies of their values."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.blocking.chunks import Batch
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.model.frequencies import Frequencies
from lcformula.linkage.model.graph import LikelyPairs, LikelyParts
from lcformula.linkage.model.pair_mixture import PairMixture
from lcformula.linkage.model.pair_table import PairTable
from lcformula.linkage.model.scoring import PatternScorer
from lcformula.linkage.resolve.decision import KeyedPairs
from lcformula.linkage.resolve.parts import Parts, RowsT

T = TypeVar("T")


class PlanPairs(Protocol):
    """The pairs of a plan, which an engine has compared.

    Attributes
    ----------
    plan : Plan
        The steps that made the pairs, and the random sample of the others.
    table : PairTable
        Their counts by pattern.
    """

    plan: Plan
    table: PairTable

    def frequencies(self, name: str) -> Frequencies:
        """The frequencies of a field's values among the records that do not rest."""

    def map(self, function: Callable[[Batch], T], wanted: Array | None = None) -> list[T]:
        """Apply ``function`` to batches of the steps' pairs.

        If ``wanted`` has sorted pattern numbers, only the pairs with those patterns are taken.
        """

    def map_sample(self, function: Callable[[Batch], T]) -> list[T]:
        """Apply ``function`` to batches of the random sample's pairs that are in no step."""

    def map_listed(self, function: Callable[[Batch], T], left: Array, right: Array) -> list[T]:
        """Compare any pairs, given the keys of their records, and apply ``function`` to batches."""

    def connected(self, function: Callable[[Batch], RowsT], wanted: Array) -> Parts[RowsT]:
        """As ``map``, with the results regrouped into parts that share no record.

        ``function`` returns a named tuple of arrays by pair, which include ``keys`` and ``rows``.
        """

    def candidate_table(self, function: Callable[[Batch], Any]) -> Any:
        """The candidates in the engine's kind of table.

        ``function`` turns a batch into an Arrow table of ids, scores, probabilities and levels.
        """

    def listed_table(
        self, function: Callable[[Batch, Array], Any], listed: Parts[KeyedPairs]
    ) -> Any:
        """The listed pairs in the engine's kind of table.

        ``function`` turns a batch and its probabilities into an Arrow table without levels.
        """


class Evidence(NamedTuple):
    """Compared pairs, and by field the frequencies with which their scores are adjusted."""

    compared: PlanPairs
    frequencies: Mapping[str, Frequencies]

    @property
    def table(self) -> PairTable:
        """The counts by pattern."""
        return self.compared.table

    def pattern_scorer(self, mixture: PairMixture, stratum_offsets: Array | None) -> PatternScorer:
        """A scorer for the table's patterns under this mixture."""
        table = self.table
        return PatternScorer.from_mixture(
            mixture, table.schema, table.numbers, table.patterns, self.frequencies, stratum_offsets
        )

    def fetch_likely_pairs(
        self, scorer: PatternScorer, prior_log_odds: float, least_log_odds: float
    ) -> LikelyParts:
        """Have the engine pick out the pairs whose log odds are above ``least_log_odds``."""
        least_log_ratio = least_log_odds - prior_log_odds
        wanted = scorer.numbers[scorer.highest_log_ratios() > least_log_ratio]
        parts = self.compared.connected(partial(_likely_pairs, scorer, least_log_ratio), wanted)
        is_strong = scorer.pattern_log_ratios() > -prior_log_odds
        return LikelyParts.from_parts(parts, self.table, self.compared.plan.resting, is_strong)


def _likely_pairs(scorer: PatternScorer, least_log_ratio: float, batch: Batch) -> LikelyPairs:
    record_values, pattern_places = scorer.record_rarities(batch), scorer.pattern_places(batch)
    rarities = record_values.pair_rarities(batch)
    likely = np.flatnonzero(scorer.log_ratios(pattern_places, rarities) > least_log_ratio)
    rows = np.column_stack([batch.left[likely], batch.right[likely]])
    return LikelyPairs(
        keys=batch.records.keys.take(rows),
        sources=batch.records.sources.take(rows),
        rows=rows.astype(np.int32),
        present=record_values.present.take(rows),
        rarities=rarities.take(likely, axis=0),
        pattern_places=pattern_places[likely],
        is_candidate=np.full(len(likely), batch.are_candidates),
    )
