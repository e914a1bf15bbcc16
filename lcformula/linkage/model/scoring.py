"""Score pairs by their pattern, and by how common the values that they agree on are."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.blocking.chunks import Batch
from lcformula.linkage.model.frequencies import Frequencies
from lcformula.linkage.model.pair_mixture import PairMixture
from lcformula.linkage.model.pair_table import patterns_of
from lcformula.linkage.model.trees import PatternRows
from lcformula.linkage.records.placeholders import compared_codes
from lcformula.linkage.schema.schema import Schema

# At these levels two values are forms of one name, which is as rare as the commoner of them.
_ONE_NAME = ("part", "nickname")


class Margins(NamedTuple):
    """For each field, the chance of each level among strangers and among matches."""

    strangers: list[Array]
    matches: list[Array]

    @classmethod
    def of(cls, mixture: PairMixture, schema: Schema, stratum: int | None = None) -> "Margins":
        """Pooled, or for one pair of files."""
        sizes = tuple(field.size for field in schema.fields)
        rows = _single_levels(sizes)
        if stratum is not None:
            rows = PatternRows(rows.codes, sizes, strata=np.full(len(rows), stratum))
        chances = np.exp(mixture.log_chances(rows)[[0, -1]])
        return cls(*(np.split(row, np.cumsum(sizes)[:-1]) for row in chances))

    @property
    def disagreement(self) -> Array:
        """The log of how much a plain difference on each field tells against a match."""
        return np.minimum(np.log([m[0] / u[0] for u, m in zip(*self, strict=True)]), 0)


@lru_cache(maxsize=4)
def _single_levels(sizes: tuple[int, ...]) -> PatternRows:
    fields = np.repeat(np.arange(len(sizes)), sizes)
    codes = np.full((len(fields), len(sizes)), -1)
    codes[np.arange(len(fields)), fields] = np.concatenate([np.arange(size) for size in sizes])
    return PatternRows(codes, sizes)


@lru_cache(maxsize=4)
def _double_agreements(sizes: tuple[int, ...]) -> PatternRows:
    single = np.eye(len(sizes), dtype=bool)
    agrees = (single[:, None] | single).reshape(-1, len(sizes))
    return PatternRows(np.where(agrees, np.array(sizes) - 1, -1), sizes)


def _novelty(mixture: PairMixture, patterns: PatternRows) -> Array:
    """How much of each agreement's rarity is not told by a rarer one: (patterns, fields).

    A rare postcode makes its town no rarer, so the town's frequency must not count again.
    """
    fields = len(patterns.sizes)
    both = mixture.log_chances(_double_agreements(tuple(patterns.sizes)))[0].reshape(fields, -1)
    alone = np.minimum(both.diagonal(), -1e-9)
    given_other = np.clip((both - alone) / alone[:, None], 0, 1)
    novelty, by_rarity = patterns.agrees.T.astype(np.float32), np.argsort(alone, kind="stable")
    for rank, field in enumerate(by_rarity):
        for rarer in by_rarity[:rank][given_other[field, by_rarity[:rank]] < 1 - 1e-9]:
            limit = np.where(patterns.agrees[:, rarer], given_other[field, rarer], 1)
            novelty[field] = np.minimum(novelty[field], limit)
    return np.ascontiguousarray(novelty.T)


class Rarities(NamedTuple):
    """How rare records' values are.

    Attributes
    ----------
    by_record : (records, fields) array
        The log relative frequency of each value, and 0 for a blank.
    present : array
        For each record, a bit for each field that is not blank.
    """

    by_record: Array
    present: Array

    def of_pairs(self, batch: Batch) -> Array:
        """Those of the commoner of each pair's two values."""
        return np.maximum(
            *(self.by_record.take(rows, axis=0) for rows in (batch.left, batch.right))
        )


@dataclass(frozen=True, eq=False)
class PatternScorer:
    """All that scoring needs from a mixture: plain arrays, which can travel to other machines.

    Attributes
    ----------
    numbers : array
        The patterns, in order.
    against : (components of the non-matches, patterns) array
        Each component's part of the probability of a pattern, over its probability in a match.
    novelty : (patterns, fields) array
        The weight of each value's frequency, which is 0 unless the pair agrees on it.
    """

    schema: Schema
    numbers: Array
    against: Array
    novelty: Array
    by_chance: Array
    frequencies: Mapping[str, Frequencies]

    @classmethod
    def of(
        cls,
        mixture: PairMixture,
        schema: Schema,
        numbers: Array,
        patterns: PatternRows,
        frequencies: Mapping[str, Frequencies],
        leads: Array | None,
    ) -> "PatternScorer":
        """``leads`` has how much higher the log odds of a match are in each stratum."""
        chances, sizes = mixture.log_chances(patterns), mixture.sizes
        log_ratios = chances[:-1] - chances[-1]
        if leads is not None and patterns.strata is not None:
            log_ratios -= leads[patterns.strata]
        against = np.exp(np.clip(log_ratios, -600, 600)) * (sizes / sizes.sum())[:, None]
        novelty = _novelty(mixture, patterns)
        for j, comparison in enumerate(schema.comparisons):
            if shared := [
                n for n, level in enumerate(comparison.partial, 1) if level.name in _ONE_NAME
            ]:
                novelty[np.isin(patterns.codes[:, j], shared), j] = 1
        novelty = novelty * np.isin(schema.names, list(frequencies))
        return cls(schema, numbers, against, novelty, mixture.by_chance, frequencies)

    def of_records(self, batch: Batch) -> Rarities:
        """For all the records that a batch is among."""
        weighing = tuple((name, *known[:2]) for name, known in self.frequencies.items())
        return batch.counts.derived(weighing, lambda: self._rarities(batch))

    def _rarities(self, batch: Batch) -> Rarities:
        records, names = batch.records, self.schema.names
        by_field = np.zeros((len(names), len(records)), dtype=np.float32)
        present = np.zeros(len(records), dtype=np.int32)
        for j, name in enumerate(names):
            codes = compared_codes(records, self.schema, name)
            present |= (codes > 0) << np.int32(j)
            if name in self.frequencies:
                values, counts = records.columns[name].values.text, batch.counts.by_field[name]
                by_value = self.frequencies[name].log_relative(values, counts).astype(np.float32)
                by_value[0] = 0
                by_field[j] = by_value.take(codes)
        return Rarities(np.ascontiguousarray(by_field.T), present)

    def log_ratios(self, places: Array | None = None, rarities: Array | None = None) -> Array:
        """The log likelihood ratios of patterns, given the rarities of their values."""
        if places is None:
            return -np.log(self.against.sum(axis=0))
        against = self.against.take(places, axis=1)
        if rarities is not None and self.frequencies:
            weighted = self.novelty.take(places, axis=0)
            weighted *= rarities
            against *= np.exp(self.by_chance.astype(np.float32) @ weighted.T, dtype=float)
        return -np.log(against.sum(axis=0))

    def places(self, batch: Batch) -> Array:
        """The place of each pair's pattern among ``numbers``."""
        return self.numbers.searchsorted(batch.patterns)[batch.places]

    def score(self, batch: Batch) -> Array:
        """The log likelihood ratio of each pair."""
        return self.log_ratios(self.places(batch), self.of_records(batch).of_pairs(batch))

    def highest(self) -> Array:
        """The log likelihood ratio that each pattern would have with the rarest values."""
        rarest = [
            np.log(known.least / known.typical) if (known := self.frequencies.get(name)) else 0
            for name in self.schema.names
        ]
        return self.log_ratios(np.arange(len(self.numbers)), np.minimum(rarest, 0))


class PairScorer(NamedTuple):
    """Scores pairs with any patterns. It can travel to other machines."""

    schema: Schema
    mixture: PairMixture
    is_idle: Array
    frequencies: Mapping[str, Frequencies]
    leads: Array | None

    def scorer(self, numbers: Array) -> PatternScorer:
        patterns = patterns_of(self.schema, numbers, self.is_idle)
        return PatternScorer.of(
            self.mixture, self.schema, numbers, patterns, self.frequencies, self.leads
        )

    def score(self, batch: Batch) -> Array:
        """The log likelihood ratio of each pair."""
        if not len(batch.left):
            return np.zeros(0)
        return self.scorer(np.sort(batch.patterns)).score(batch)
