"""From scored candidates to links, a review queue and clusters."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.decision.thresholds import (
    TIE,
    Targets,
    Thresholds,
    choose_thresholds,
    stated_thresholds,
)
from lcformula.exceptions import DecisionError
from lcformula.linkage.blocking.chunks import Tally
from lcformula.linkage.engines.interface import Comparisons
from lcformula.linkage.model.scoring import Scored, Scorer, in_id_order
from lcformula.linkage.records.text import as_text, hash_text
from lcformula.linkage.resolve.assignment import assign
from lcformula.linkage.resolve.clustering import cluster, lone_label

_BINS_PER_BIT = 64
# Pairs that no value frequency could lift to this probability keep their pattern's score.
_NEGLIGIBLE = 0.01


class Histogram(NamedTuple):
    """Scores, in narrow bins, and the (2, bins) non-matches and matches expected in each."""

    bits: Array
    masses: Array


class Decided(NamedTuple):
    """``labels`` has, for each file, the ``id`` and ``cluster`` of its linked records."""

    links: pd.DataFrame
    review: pd.DataFrame
    labels: list[pd.DataFrame]
    thresholds: Thresholds
    histogram: Histogram


def decide(
    comparisons: Comparisons, scorer: Scorer, targets: Targets, one_to_one: bool, link: bool = True
) -> Decided:
    """With ``link=False`` the pairs are scored, and none is linked."""
    if targets.randomize:
        raise DecisionError("Records are not linked by lot. Leave out randomize.")
    thresholds = (
        stated_thresholds(targets, scorer.prior_bits) if link else Thresholds(np.inf, np.inf)
    )
    if thresholds is None:
        histogram = _sweep(comparisons, scorer, np.inf)[0]
        ends = np.array(choose_thresholds(*histogram, targets, scorer.prior_bits)[:2])
        # A bin is taken whole or not at all.
        thresholds = Thresholds(
            *(np.ceil((ends - 2 * TIE) * _BINS_PER_BIT) / _BINS_PER_BIT).tolist()
        )
    histogram, kept = _sweep(comparisons, scorer, thresholds.lower - TIE)
    is_link = scorer.schema.pairing.between
    kept = kept if is_link else in_id_order(kept)
    ids, left, right = _number_records(kept, is_link)
    order = np.argsort(left.astype(np.int64) << 32 | right)
    left, right, bits = left[order], right[order], np.asarray(kept["score"])[order]
    probability = scorer.probability(bits)
    linked = bits >= thresholds.upper - TIE
    review = ~linked
    if one_to_one:
        at = np.flatnonzero(linked)
        linked[at], review[at] = assign(
            left[at], right[at], (bits[at] + scorer.prior_bits) * math.log(2)
        )
        review &= ~np.isin(left, left[linked]) & ~np.isin(right, right[linked])

    def frame(chosen: Array) -> pd.DataFrame:
        columns = {"left_id": ids[0].take(left[chosen]), "right_id": ids[-1].take(right[chosen])}
        return pa.table(
            columns | {"score": bits[chosen], "probability": probability[chosen]}
        ).to_pandas()

    labels = _cluster_labels(ids, left[linked], right[linked], probability[linked])
    return Decided(frame(linked), frame(review), labels, thresholds, histogram)


def _bins(bits: Array) -> Array:
    return np.floor(bits * _BINS_PER_BIT).astype(np.int64)


def _summarise(least: float, scored: Scored) -> tuple[tuple[Array, Array], Any]:
    return np.unique(_bins(scored.bits), return_counts=True), scored.take(
        scored.bits >= least
    ).table()


def _sweep(comparisons: Comparisons, scorer: Scorer, least: float) -> tuple[Histogram, Any]:
    """The histogram of all candidates, and those that score ``least`` or more."""
    wanted = scorer.worth(min(_NEGLIGIBLE, float(scorer.probability(np.array(least)))))
    batches, tally = comparisons.map_scored(scorer, wanted, partial(_summarise, least)), Tally()
    tally.add(
        _bins(scorer.bits(scorer.log_odds[:, ~wanted])), comparisons.candidates.to_numpy()[~wanted]
    )
    for counts, _ in batches:
        tally.add(*counts)
    counts = tally.total()
    bits = counts.index.to_numpy() / _BINS_PER_BIT
    chance = scorer.probability(bits + 0.5 / _BINS_PER_BIT)
    histogram = Histogram(bits, counts.to_numpy() * np.array([1 - chance, chance]))
    return histogram, pa.concat_tables([table for _, table in batches])


def _number_records(pairs: Any, is_link: bool) -> tuple[list[Any], Array, Array]:
    """Each file's ids in order, and the pairs' places among them."""
    ends = [pairs["left_id"].combine_chunks(), pairs["right_id"].combine_chunks()]
    ids, places = [], []
    for own in ends if is_link else [pa.concat_arrays(ends)]:
        encoded = own.dictionary_encode()
        order = np.asarray(pc.sort_indices(encoded.dictionary))
        rank = np.empty(len(order), dtype=np.int64)
        rank[order] = np.arange(len(order))
        ids.append(encoded.dictionary.take(order))
        places.append(rank[np.asarray(encoded.indices)])
    left, right = np.split(np.concatenate(places), 2)
    return ids, left, right


def _cluster_labels(
    ids: list[Any], left: Array, right: Array, probability: Array
) -> list[pd.DataFrame]:
    first_right = len(ids[0]) * (len(ids) - 1)
    hashes = np.concatenate([hash_text(as_text(own, "id")) for own in ids])
    lowest = cluster(left, right + first_right, probability, hashes)
    names = (
        ids[0]
        if len(ids) == 1
        else pa.concat_arrays([lone_label(own, i) for i, own in enumerate(ids)])
    )
    parts = np.split(lowest, [len(ids[0])])
    return [
        pa.table({"id": own, "cluster": names.take(part)}).to_pandas()
        for own, part in zip(ids, parts, strict=False)
    ]
