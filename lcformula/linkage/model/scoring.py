"""Score pairs by their pattern, and by how common the values that they agree on are.

A value's *rarity* is the log of its count over the typical count, so a rare value's is negative.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.blocking.chunks import Batch
from lcformula.linkage.model.frequencies import Frequencies
from lcformula.linkage.model.pair_mixture import PairMixture
from lcformula.linkage.model.pair_table import decode_pattern_rows
from lcformula.linkage.model.pattern_rows import PatternRows
from lcformula.linkage.records.placeholders import compared_codes
from lcformula.linkage.schema.schema import Schema

# At these levels two values are forms of one name, which is as rare as the commoner of them.
_SAME_NAME_LEVELS = ("part", "nickname")
# Log ratios are clipped here, a little short of where their exponentials would overflow.
_MOST_LOG_RATIO = 600
# Logs of probabilities that differ by less than this differ by rounding error alone.
_ROUNDING = 1e-9
# The made-up rows are kept for this many schemas, since each iteration needs their cells again.
_CACHED_SCHEMAS = 4


class Margins(NamedTuple):
    """For each field, the chance of each level among strangers (u) and among matches (m)."""

    strangers: list[Array]
    matches: list[Array]

    @classmethod
    def for_mixture(
        cls, mixture: PairMixture, schema: Schema, stratum: int | None = None
    ) -> "Margins":
        """A mixture's margins, pooled or for one pair of files."""
        sizes = tuple(field.size for field in schema.fields)
        rows = _single_level_rows(sizes)
        if stratum is not None:
            rows = PatternRows(rows.codes, sizes, strata=np.full(len(rows), stratum))
        u, m = np.exp(mixture.log_chances(rows)[[0, -1]])
        boundaries = np.cumsum(sizes)[:-1]
        return cls(np.split(u, boundaries), np.split(m, boundaries))

    @property
    def disagreement(self) -> Array:
        """For each field, the log likelihood ratio of a plain disagreement, and 0 at most."""
        return np.minimum(np.log([m[0] / u[0] for u, m in zip(*self, strict=True)]), 0)


@lru_cache(maxsize=_CACHED_SCHEMAS)
def _single_level_rows(sizes: tuple[int, ...]) -> PatternRows:
    """A row for each level of each field, in which all other fields are blank."""
    fields = np.repeat(np.arange(len(sizes)), sizes)
    codes = np.full((len(fields), len(sizes)), -1)
    codes[np.arange(len(fields)), fields] = np.concatenate([np.arange(size) for size in sizes])
    return PatternRows(codes, sizes)


@lru_cache(maxsize=_CACHED_SCHEMAS)
def _double_agreement_rows(sizes: tuple[int, ...]) -> PatternRows:
    """A row for each ordered pair of fields, in which those agree and all others are blank."""
    identity = np.eye(len(sizes), dtype=bool)
    agrees = (identity[:, None] | identity).reshape(-1, len(sizes))
    return PatternRows(np.where(agrees, np.array(sizes) - 1, -1), sizes)


def _novelty(mixture: PairMixture, patterns: PatternRows) -> Array:
    """The (patterns, fields) share of each agreement's surprise that no rarer agreement explains.

    A rare postcode makes its town no rarer, so the town's frequency must not count again. The share
    is 0 where a pattern does not agree.
    """
    rows = _double_agreement_rows(tuple(patterns.sizes))
    log_joint = mixture.log_chances(rows)[0].reshape(len(patterns.sizes), -1)
    log_single = np.minimum(log_joint.diagonal(), -_ROUNDING)
    # Entry (i, j) is log P(i agrees | j agrees) over log P(i agrees), among strangers.
    unexplained = np.clip((log_joint - log_single) / log_single[:, None], 0, 1)
    novelty = patterns.agrees.T.astype(np.float32)
    rarest_first = np.argsort(log_single, kind="stable")
    for rank, field in enumerate(rarest_first):
        rarer_fields = rarest_first[:rank]
        for rarer in rarer_fields[unexplained[field, rarer_fields] < 1 - _ROUNDING]:
            limit = np.where(patterns.agrees[:, rarer], unexplained[field, rarer], 1)
            novelty[field] = np.minimum(novelty[field], limit)
    return np.ascontiguousarray(novelty.T)


def _rarity_weights(mixture: PairMixture, schema: Schema, patterns: PatternRows) -> Array:
    """The (patterns, fields) weights with which the rarities of a pair's values count."""
    weights = _novelty(mixture, patterns)
    for j, comparison in enumerate(schema.comparisons):
        levels = enumerate(comparison.partial_levels, start=1)
        if same_name := [code for code, level in levels if level.name in _SAME_NAME_LEVELS]:
            weights[np.isin(patterns.codes[:, j], same_name), j] = 1
    return weights


class Rarities(NamedTuple):
    """How rare some records' values are.

    Attributes
    ----------
    by_record : (records, fields) array
        The rarity of each value. It is 0 for a blank, and on a field without frequencies.
    present : (records,) array
        For each record, an integer with a bit set for each field that is not blank.
    """

    by_record: Array
    present: Array

    def pair_rarities(self, batch: Batch) -> Array:
        """The (pairs, fields) rarities of the commoner of each pair's two values."""
        left = self.by_record.take(batch.left, axis=0)
        return np.maximum(left, self.by_record.take(batch.right, axis=0))


@dataclass(frozen=True, eq=False)
class PatternScorer:
    """Scores the pairs of a fixed set of patterns, from plain arrays that can be sent to workers.

    Attributes
    ----------
    schema : Schema
        The fields and files.
    numbers : (patterns,) array
        The patterns as numbers, sorted.
    inverse_ratios : (components of the non-matches, patterns) array
        Each component's part of a pattern's probability among non-matches, over its probability
        among matches. A column sums to one over the likelihood ratio.
    rarity_weights : (patterns, fields) array
        The weight of each value's rarity, which is 0 unless the pair agrees on the value.
    agrees_by_chance : (components of the non-matches, fields) bool array
        Where rarity matters, as in ``PairMixture``.
    frequencies : dict
        The frequencies of the fields whose scores are adjusted, by name.
    """

    schema: Schema
    numbers: Array
    inverse_ratios: Array
    rarity_weights: Array
    agrees_by_chance: Array
    frequencies: Mapping[str, Frequencies]

    @classmethod
    def from_mixture(
        cls,
        mixture: PairMixture,
        schema: Schema,
        numbers: Array,
        patterns: PatternRows,
        frequencies: Mapping[str, Frequencies],
        stratum_offsets: Array | None,
    ) -> "PatternScorer":
        """Evaluate a mixture on some patterns, given both as numbers and as rows.

        The prior's ``stratum_offsets`` become part of the scores, so that one prior serves all.
        """
        log_chances, sizes = mixture.log_chances(patterns), mixture.sizes
        log_inverse_ratios = log_chances[:-1] - log_chances[-1]
        if stratum_offsets is not None and patterns.strata is not None:
            log_inverse_ratios -= stratum_offsets[patterns.strata]
        log_inverse_ratios = np.clip(log_inverse_ratios, -_MOST_LOG_RATIO, _MOST_LOG_RATIO)
        inverse_ratios = np.exp(log_inverse_ratios) * (sizes / sizes.sum())[:, None]
        is_adjusted = np.isin(schema.names, list(frequencies))
        weights = _rarity_weights(mixture, schema, patterns) * is_adjusted
        return cls(schema, numbers, inverse_ratios, weights, mixture.agrees_by_chance, frequencies)

    def record_rarities(self, batch: Batch) -> Rarities:
        """The rarities of all records that a batch draws on. Its sibling batches reuse them."""
        cache_key = tuple(
            (name, frequencies.typical_count, frequencies.least_count)
            for name, frequencies in self.frequencies.items()
        )
        return batch.counts.derive_once(cache_key, lambda: self._compute_rarities(batch))

    def _compute_rarities(self, batch: Batch) -> Rarities:
        records, names = batch.records, self.schema.names
        by_field = np.zeros((len(names), len(records)), dtype=np.float32)
        present = np.zeros(len(records), dtype=np.int32)
        for j, name in enumerate(names):
            codes = compared_codes(records, self.schema, name)
            present |= (codes > 0) << np.int32(j)
            if name in self.frequencies:
                values, counts = records.columns[name].values.text, batch.counts.by_field[name]
                by_value = self.frequencies[name].log_relative(values, counts).astype(np.float32)
                by_value[0] = 0  # Code 0 is the blank.
                by_field[j] = by_value.take(codes)
        return Rarities(np.ascontiguousarray(by_field.T), present)

    def pattern_log_ratios(self) -> Array:
        """The log likelihood ratio of each pattern, with values of typical frequency."""
        return -np.log(self.inverse_ratios.sum(axis=0))

    def log_ratios(self, pattern_places: Array, rarities: Array) -> Array:
        """The log likelihood ratios of pairs, given their patterns and (pairs, fields) rarities."""
        inverse_ratios = self.inverse_ratios.take(pattern_places, axis=1)
        if self.frequencies:
            weighted_rarities = self.rarity_weights.take(pattern_places, axis=0)
            weighted_rarities *= rarities
            log_factors = self.agrees_by_chance.astype(np.float32) @ weighted_rarities.T
            inverse_ratios *= np.exp(log_factors, dtype=float)
        return -np.log(inverse_ratios.sum(axis=0))

    def highest_log_ratios(self) -> Array:
        """The log likelihood ratio that each pattern would have with the rarest values."""
        rarest = np.zeros(len(self.schema.names))
        for j, name in enumerate(self.schema.names):
            if frequencies := self.frequencies.get(name):
                rarest[j] = np.log(frequencies.least_count / frequencies.typical_count)
        return self.log_ratios(np.arange(len(self.numbers)), np.minimum(rarest, 0))

    def pattern_places(self, batch: Batch) -> Array:
        """The place of each pair's pattern among ``numbers``."""
        return self.numbers.searchsorted(batch.patterns)[batch.places]

    def score(self, batch: Batch) -> Array:
        """The log likelihood ratio of each pair."""
        return self.log_ratios(
            self.pattern_places(batch), self.record_rarities(batch).pair_rarities(batch)
        )


class PairScorer(NamedTuple):
    """Scores pairs with any patterns, even those that the fit never met. It can be sent to workers.

    The attributes are the arguments of ``PatternScorer.from_mixture``, and the table's idle fields.
    """

    schema: Schema
    mixture: PairMixture
    is_idle: Array
    frequencies: Mapping[str, Frequencies]
    stratum_offsets: Array | None

    def for_patterns(self, numbers: Array) -> PatternScorer:
        """A scorer for the patterns with these numbers, which must be sorted."""
        patterns = decode_pattern_rows(self.schema, numbers, self.is_idle)
        return PatternScorer.from_mixture(
            self.mixture, self.schema, numbers, patterns, self.frequencies, self.stratum_offsets
        )

    def score(self, batch: Batch) -> Array:
        """The log likelihood ratio of each pair."""
        if not len(batch.left):
            return np.zeros(0)
        return self.for_patterns(np.sort(batch.patterns)).score(batch)
