"""Samples of records, drawn by their hashes so that every engine takes the same.

A record is in a sample of a given share if its id's hash lies within that share of all possible
hashes. A smaller sample is therefore part of every larger one.
"""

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
# Hashes lose their last bit here, so that they fit signed integers.
_HASH_RANGE = 2**63


def sample_shares(sizes: Sequence[int]) -> list[float]:
    """The share to sample of each file, given each file's number of records."""
    common_share = _SAMPLE_RECORDS / sum(sizes)
    # A small file must not vanish beside a large one, so each gets at least half an equal part.
    least_records = _SAMPLE_RECORDS / 2 / len(sizes)
    return [min(max(common_share, least_records / size), 1) for size in sizes]


def _hash_limit(share: float) -> int:
    """The greatest hash in a sample of this share."""
    return min(int(share * _HASH_RANGE), _HASH_RANGE - 1)


def is_hash_sampled(hashes: Array, share: float) -> Array:
    """A mask of the ids' hashes that belong to a sample of this share."""
    return hashes >> 1 <= np.uint64(_hash_limit(share))


def sampling_thresholds(keys: Array, sources: Array) -> Array:
    """The least share at which each record is sampled, given its key and its file's number."""
    hashes = keys - sources.astype(np.uint64)
    return (hashes >> 1).view(np.int64) / _HASH_RANGE


def is_sampled(records: Records, shares: Sequence[float]) -> Array:
    """A mask of the records that belong to a sample with this share of each file."""
    limits = np.array(list(map(_hash_limit, shares)), dtype=np.uint64)
    return records.hashes >> 1 <= limits[records.sources]


def take_sample(records: Records, shares: Sequence[float], keys: Array) -> Records:
    """A sample with this share of each file, together with the records that have these keys."""
    if min(shares) >= 1:
        return records
    return records.take(np.flatnonzero(is_sampled(records, shares) | records.key_mask(keys)))


def columns_with_vocabularies(schema: Schema) -> list[str]:
    """The names of the columns that are compared by rare trigrams or blocked by rare words."""
    return [
        comparison.name
        for comparison in schema.comparisons
        if comparison.uses("cosine") or comparison.name in schema.text_names
    ]


def learn_vocabularies(
    schema: Schema, shares: Sequence[float], sample: Records
) -> dict[str, Column]:
    """The columns that need a vocabulary, each with the one that the sample gives it."""
    columns = {}
    for name in columns_with_vocabularies(schema):
        codes, values = sample.columns[name]
        occurs_in_file = [
            np.bincount(codes[sample.sources == source], minlength=len(values)) > 0
            for source in range(len(shares))
        ]
        vocabulary = learn_vocabulary(
            values.text, occurs_in_file, shares, schema.pairing.is_between_two_files
        )
        columns[name] = replace(schema.columns[name], vocabulary=vocabulary)
    return columns
