"""Score pairs by their pattern, and by how common the values that they agree on are."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit

from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.linkage.blocking.chunks import Chunk
from lcformula.linkage.compare.pairs import Pairs
from lcformula.linkage.records.table import Records
from lcformula.linkage.records.text import Text
from lcformula.linkage.schema.schema import Schema
from lcformula.patterns.fields import decode_patterns


class Frequencies(NamedTuple):
    """How common a field's values are.

    Attributes
    ----------
    typical : float
        The sum of squared counts over the sum of counts: how common an agreeing value usually is.
    least : float
        The smallest count that an agreeing value can have.
    values, counts
        An outside table. Without one, the records' own counts are used.
    """

    typical: float
    least: float
    values: Text | None = None
    counts: Array | None = None

    def log_relative(self, values: Text, own_counts: Array) -> Array:
        """log of p(value) / sum of p squared. A value not in the table is as rare as its rarest."""
        if self.values is not None and self.counts is not None:
            found = pc.index_in(values, self.values).fill_null(len(self.values))
            own_counts = np.append(self.counts, self.least)[np.asarray(found)]
        return np.log(np.maximum(own_counts, self.least) / self.typical)


def own_frequencies(total: int, squares: int, least_shared: int | None) -> Frequencies:
    return Frequencies(squares / total if total else 1.0, float(least_shared or 1))


def outside_frequencies(table: Any, cleaned: Text, name: str) -> Frequencies:
    """From counts or shares by value, and those values cleaned as the field's are."""
    counts = pd.to_numeric(pd.Series(table), errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    if not len(counts) or not (np.isfinite(counts) & (counts > 0)).all():
        raise DataError(f"The frequency table of {name!r} needs a positive number for each value.")
    encoded = cleaned.dictionary_encode()
    counts = np.bincount(np.asarray(encoded.indices), counts)
    return Frequencies(counts @ counts / counts.sum(), counts.min(), encoded.dictionary, counts)


class Scorer(NamedTuple):
    """All that scoring needs from a fit: plain arrays, which can travel to other machines.

    Attributes
    ----------
    patterns : (patterns,) array
        In order.
    log_odds : (components, patterns) array
        Of each component of the non-matches against the matches.
    reach : (components, fields) array
        1 where a field's value frequency applies to one of those components.
    """

    schema: Schema
    patterns: Array
    log_odds: Array
    reach: Array
    frequencies: Mapping[str, Frequencies]
    prior_bits: float

    def agrees(self) -> Array:
        """(fields, patterns)"""
        return (
            self.schema.levels_of(self.patterns) == [field.top for field in self.schema.fields]
        ).T

    def bits(self, log_odds: Array) -> Array:
        return -np.log2(np.exp(log_odds.clip(-700, 700)).sum(axis=0)) - self.prior_bits

    def probability(self, bits: Array) -> Array:
        return expit((bits + self.prior_bits) * math.log(2))

    def worth(self, probability: float) -> Array:
        """Which patterns could reach this probability, given the rarest values."""
        rarest = [
            math.log(own.least / own.typical) if (own := self.frequencies.get(field.name)) else 0
            for field in self.schema.fields
        ]
        best = self.bits(self.log_odds + (self.reach * np.minimum(rarest, 0)) @ self.agrees())
        return self.probability(best + 1e-3) >= probability


class Scored(NamedTuple):
    """Scored pairs of records, each with its place among the scorer's patterns."""

    records: Records
    left: Array
    right: Array
    place: Array
    bits: Array

    def take(self, chosen: Array) -> "Scored":
        return Scored(self.records, *(own[chosen] for own in self[1:]))

    def table(self) -> Any:
        """With ids in place of record numbers."""
        last = len(self.records.ids) - 1
        left, right = self.records.ids_of(self.left, 0), self.records.ids_of(self.right, last)
        return pa.table(
            {"left_id": left, "right_id": right, "place": self.place, "score": self.bits}
        )


def in_id_order(table: Any) -> Any:
    """The pairs of one file with the lesser id on the left."""
    left, right = table["left_id"], table["right_id"]
    keeps = pc.less(left, right)
    table = table.set_column(0, "left_id", pc.if_else(keeps, left, right))
    return table.set_column(1, "right_id", pc.if_else(keeps, right, left))


def pair_table(scorer: Scorer, least_probability: float, scored: Scored) -> Any:
    """Ids, score, probability and levels."""
    scored = scored.take(scorer.probability(scored.bits) >= least_probability)
    table = scored.table() if scorer.schema.pairing.between else in_id_order(scored.table())
    table = table.drop_columns("place").append_column(
        "probability", pa.array(scorer.probability(scored.bits))
    )
    distinct, inverse = np.unique(scored.place, return_inverse=True)
    codes = scorer.schema.levels_of(scorer.patterns[distinct])[inverse]
    for name, levels in decode_patterns(scorer.schema.fields, codes).items():
        table = table.append_column(str(name), pa.array(levels))
    return table


class ChunkScorer:
    """A scorer applied to one set of records. ``counts`` has each field's counts by value."""

    def __init__(
        self, scorer: Scorer, records: Records, counts: Mapping[str, Array], wanted: Array
    ):
        self.scorer, self.records, self.wanted = scorer, records, wanted
        self._agrees = np.ascontiguousarray(scorer.agrees())
        self._relative = {
            name: own.log_relative(records.columns[name].values.text, counts[name])
            for name, own in scorer.frequencies.items()
        }

    def score(self, chunk: Chunk, pairs: Pairs) -> Scored:
        """Those of a chunk's pairs whose pattern is wanted."""
        known = np.searchsorted(self.scorer.patterns, chunk.patterns)
        at = np.flatnonzero(np.append(self.wanted[known], False).take(chunk.places))
        (left, right), place = pairs.take(at).ends(pairs.rows), known[chunk.places[at]]
        log_odds = self.scorer.log_odds.take(place, axis=1)
        for j, field in enumerate(self.scorer.schema.fields):
            if field.name in self._relative:
                agreeing = np.flatnonzero(self._agrees[j].take(place))
                values = self.records.columns[field.name].codes.take(left[agreeing])
                for component in np.flatnonzero(self.scorer.reach[:, j]):
                    log_odds[component][agreeing] += self._relative[field.name].take(values)
        return Scored(self.records, left, right, place, self.scorer.bits(log_odds))
