"""What a fit is given: counts by pattern, and the graph of the pairs that could be matches."""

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
    """The pairs of a plan, which an engine has compared."""

    plan: Plan
    table: PairTable

    def frequencies(self, name: str) -> Frequencies:
        """Of a field's values among the records that do not rest."""

    def map(self, function: Callable[[Batch], T], wanted: Array | None = None) -> list[T]:
        """Apply ``function`` to batches of the steps' pairs, or of those with wanted patterns."""

    def map_sample(self, function: Callable[[Batch], T]) -> list[T]:
        """Apply ``function`` to batches of the random sample's pairs that are in no step."""

    def map_listed(self, function: Callable[[Batch], T], left: Array, right: Array) -> list[T]:
        """Apply ``function`` to batches of any pairs, given the keys of their records."""

    def connected(self, function: Callable[[Batch], RowsT], wanted: Array) -> Parts[RowsT]:
        """As ``map``, with the results regrouped into parts that share no record.

        ``function`` returns a named tuple of arrays by pair, which include ``keys`` and ``rows``.
        """

    def candidate_table(self, function: Callable[[Batch], Any]) -> Any:
        """The engine's kind of table, from Arrow tables of the candidates.

        Its columns are the ids, the score, the probability and the levels.
        """

    def listed_table(
        self, function: Callable[[Batch, Array], Any], listed: Parts[KeyedPairs]
    ) -> Any:
        """The same without levels, for listed pairs. ``function`` gets their probabilities too."""


def _likely_pairs(scorer: PatternScorer, least: float, batch: Batch) -> LikelyPairs:
    of_records, places = scorer.of_records(batch), scorer.places(batch)
    rarities = of_records.of_pairs(batch)
    chosen = np.flatnonzero(scorer.log_ratios(places, rarities) > least)
    rows, records = np.column_stack([batch.left[chosen], batch.right[chosen]]), batch.records
    return LikelyPairs(
        records.keys.take(rows),
        records.sources.take(rows),
        rows.astype(np.int32),
        of_records.present.take(rows),
        rarities.take(chosen, axis=0),
        places[chosen],
        np.full(len(chosen), batch.are_candidates),
    )


class Evidence(NamedTuple):
    """Compared pairs, and the frequencies by which their scores are adjusted."""

    compared: PlanPairs
    frequencies: Mapping[str, Frequencies]

    @property
    def table(self) -> PairTable:
        return self.compared.table

    def scorer(self, mixture: PairMixture, leads: Array | None) -> PatternScorer:
        table = self.table
        return PatternScorer.of(
            mixture, table.schema, table.numbers, table.patterns, self.frequencies, leads
        )

    def likely(self, scorer: PatternScorer, prior: float, least_log_odds: float) -> LikelyParts:
        """The pairs whose log odds, with this prior, pass the least."""
        least, is_strong = least_log_odds - prior, scorer.log_ratios() > -prior
        wanted = scorer.numbers[scorer.highest() > least]
        parts = self.compared.connected(partial(_likely_pairs, scorer, least), wanted)
        return LikelyParts.of(parts, self.table, self.compared.plan.resting, is_strong)
