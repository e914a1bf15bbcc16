"""Samples of records, drawn by their hashes so that every engine takes the same."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.records.coded import Records
from lcformula.linkage.records.vocabulary import learn_vocabulary
from lcformula.linkage.schema.columns import Column
from lcformula.linkage.schema.schema import Schema

# This many records show the sizes of blocks and the rarity of words well enough.
_SAMPLE_RECORDS = 20_000


def sample_shares(sizes: Sequence[int]) -> list[float]:
    """The share to take of each file. A small one beside a large one must not vanish."""
    least = _SAMPLE_RECORDS / 2 / len(sizes)
    return [min(max(_SAMPLE_RECORDS / sum(sizes), least / size), 1) for size in sizes]


def hash_limit(share: float) -> int:
    """Hashes of this much or less, once halved, make up ``share`` of all."""
    return min(int(share * 2**63), 2**63 - 1)


def is_within(hashes: Array, share: float) -> Array:
    return hashes >> 1 <= np.uint64(hash_limit(share))


def lots_of(keys: Array, sources: Array) -> Array:
    """For each record, the least share of its file at which it is sampled."""
    return ((keys - sources.astype(np.uint64)) >> 1).view(np.int64) / 2**63


def is_sampled(records: Records, shares: Sequence[float]) -> Array:
    limits = np.array(list(map(hash_limit, shares)), dtype=np.uint64)
    return records.hashes >> 1 <= limits[records.sources]


def sampled(records: Records, shares: Sequence[float], keys: Array) -> Records:
    """These shares of the files, and the records with these keys."""
    if min(shares) >= 1:
        return records
    return records.take(np.flatnonzero(is_sampled(records, shares) | records.marks(keys)))


def columns_with_vocabularies(schema: Schema) -> list[str]:
    return [
        comparison.name
        for comparison in schema.comparisons
        if comparison.uses("cosine") or comparison.name in schema.texts
    ]


def learn_vocabularies(
    schema: Schema, shares: Sequence[float], sample: Records
) -> dict[str, Column]:
    """The columns of text, each with the rarity of its parts in the sample."""
    learned = {}
    for name in columns_with_vocabularies(schema):
        codes, values = sample.columns[name]
        used = [
            np.bincount(codes[sample.sources == source], minlength=len(values)) > 0
            for source in range(len(shares))
        ]
        vocabulary = learn_vocabulary(values.text, used, shares, schema.pairing.between)
        learned[name] = replace(schema.columns[name], vocabulary=vocabulary)
    return learned
