"""What a fit is given: counts by pattern, and the graph of the pairs that could be matches."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.blocking.chunks import Batch
from lcformula.linkage.blocking.plan import NEVER, Plan
from lcformula.linkage.model.frequencies import Frequencies
from lcformula.linkage.model.mixture import Mixture
from lcformula.linkage.model.scoring import Scorer
from lcformula.linkage.model.table import PairTable

T = TypeVar("T")


class Compared(Protocol):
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

    def pair_table(
        self, function: Callable[[Batch], Any], levels: bool, listed: tuple[Array, Array] | None
    ) -> Any:
        """The engine's kind of table, from Arrow tables of the candidates or of listed pairs.

        Its columns are the ids, the score, the probability and perhaps the ``levels``.
        """


@dataclass(frozen=True, eq=False)
class Graph:
    """Pairs that could be matches, among records that are in the order of their keys.

    Attributes
    ----------
    keys, sources, rests : arrays
        Of each record.
    rarities : (records, fields) array
        The log relative frequency of each value, and NaN for a blank.
    left, right, places, is_candidate : arrays
        Of each pair: its records, and the place of its pattern in the table.
    """

    keys: Array
    sources: Array
    rests: Array
    rarities: Array
    left: Array
    right: Array
    places: Array
    is_candidate: Array

    @cached_property
    def pair_rarities(self) -> Array:
        rarities = np.nan_to_num(self.rarities)
        return np.maximum(rarities[self.left], rarities[self.right])

    @cached_property
    def present(self) -> Array:
        """For each record, a bit for each field that is not blank."""
        return ~np.isnan(self.rarities) @ (1 << np.arange(self.rarities.shape[1]))

    @cached_property
    def is_fitted(self) -> Array:
        """Whether each pair is among those that the table has counted."""
        return ~(self.rests[self.left] | self.rests[self.right])


class _Part(NamedTuple):
    keys: Array
    sources: Array
    rarities: Array
    left_keys: Array
    right_keys: Array
    places: Array
    is_candidate: Array


def _plausible(scorer: Scorer, least: float, batch: Batch) -> _Part:
    batch = batch.take(scorer.score(batch) > least)
    rows, records = np.unique(np.append(batch.left, batch.right)), batch.records
    return _Part(
        records.keys[rows],
        records.sources[rows],
        scorer.rarities(batch, rows),
        *batch.keys,
        scorer.places(batch),
        np.full(len(batch.left), batch.are_candidates),
    )


class Evidence(NamedTuple):
    """Compared pairs, and the frequencies by which their scores are adjusted."""

    compared: Compared
    frequencies: Mapping[str, Frequencies]

    @property
    def table(self) -> PairTable:
        return self.compared.table

    def scorer(self, mixture: Mixture, leads: Array | None) -> Scorer:
        table = self.table
        return Scorer.of(
            mixture, table.schema, table.numbers, table.patterns, self.frequencies, leads
        )

    def graph(self, scorer: Scorer, least: float) -> Graph:
        """The pairs whose log likelihood ratio passes ``least``, always in the same order."""
        wanted = scorer.numbers[scorer.highest() > least]
        parts = self.compared.map(partial(_plausible, scorer, least), wanted)
        whole = _Part(*map(np.concatenate, zip(*parts, strict=True)))
        keys, first = np.unique(whole.keys, return_index=True)
        left, right = keys.searchsorted(whole.left_keys), keys.searchsorted(whole.right_keys)
        left, right = self.table.schema.pairing.in_order(left, right, whole.sources[first])
        order = np.argsort(left << 32 | right)
        rests = self.compared.plan.resting.first_steps(keys) != NEVER
        pairs = (part[order] for part in (left, right, whole.places, whole.is_candidate))
        return Graph(keys, whole.sources[first], rests, whole.rarities[first], *pairs)
