"""The pairs of one rule: counted at once, and built a chunk at a time."""

from functools import cached_property

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.linkage.compare.pairs import Pairs

CHUNK = 1 << 17


class Blocks:
    """Records grouped by a key, -1 being no key.

    Pairs are numbered in order, so any stretch of them can be built without the rest, however
    large a block is.

    Parameters
    ----------
    sides : array, optional
        Records that share a side of 0 or more are not paired. They must stand next to each other.
    """

    def __init__(self, keys: Array, sides: Array | None):
        self.records = len(keys)
        bits = self.records.bit_length()
        if keys.max(initial=0) >> (63 - bits):
            keys = np.where(keys < 0, -1, pd.factorize(keys)[0])
        # Sorting key and row as one number is several times faster than an argsort.
        packed = np.left_shift(keys, bits, dtype=np.int64)
        packed |= np.arange(len(keys), dtype=np.int32)
        packed.sort()
        packed = packed[packed.searchsorted(0) :]
        self.keyed_records, order = len(packed), packed.astype(np.int32)
        packed >>= bits
        continues = np.zeros(len(packed) + 1, dtype=bool)
        np.equal(packed[1:], packed[:-1], out=continues[1:-1])
        shared = np.flatnonzero(continues[1:] | continues[:-1])
        order = order.take(shared) & ((1 << bits) - 1)
        sizes = np.diff(np.flatnonzero(~continues.take(shared)), append=len(shared))
        self._partners = _later_partners(sizes, None if sides is None else sides[order])
        pairs = np.add.reduceat(self._partners, np.cumsum(sizes) - sizes, dtype=np.int64)
        # Only blocks with pairs are kept.
        if not (kept := pairs > 0).all():
            order, self._partners = (part[kept.repeat(sizes)] for part in (order, self._partners))
        self.order, self.block_pairs, self.sizes = order, pairs[kept], sizes[kept].astype(np.int32)
        self.starts = np.cumsum(self.sizes, dtype=np.int32) - self.sizes
        self.pairs = int(pairs.sum())

    @cached_property
    def labels(self) -> Array:
        """For each record, a number that it shares with exactly those in its block."""
        labels = -np.arange(1, self.records + 1, dtype=np.int32)
        labels[self.order] = np.repeat(self.starts, self.sizes)
        return labels

    @cached_property
    def _runs(self) -> tuple[Array, Array, Array]:
        """Each record with partners after it: itself, its first pair, and their place."""
        begins = np.repeat(self.starts + self.sizes, self.sizes) - self._partners
        leads = np.flatnonzero(self._partners)
        firsts = np.append(0, np.cumsum(self._partners[leads], dtype=np.int64))
        return self.order[leads], firsts, begins[leads]

    @property
    def chunks(self) -> range:
        """The number of each chunk's first pair."""
        return range(0, self.pairs, CHUNK)

    def pairs_at(self, numbers: Array) -> tuple[Array, Array]:
        """The two records of the pairs with these numbers."""
        leads, firsts, begins = self._runs
        runs = firsts.searchsorted(numbers, "right") - 1
        return leads.take(runs), self.order.take(begins.take(runs) + numbers - firsts.take(runs))

    def build(self, start: int) -> Pairs:
        """The pairs of the chunk that begins with pair number ``start``."""
        leads, firsts, begins = self._runs
        stop = min(start + CHUNK, self.pairs)
        low, high = firsts.searchsorted(start, "right") - 1, firsts.searchsorted(stop)
        lengths = np.diff(firsts[low : high + 1].clip(start, stop))
        places = np.repeat(begins[low:high] - firsts[low:high], lengths) + np.arange(start, stop)
        nearest, furthest = places.min(), places.max()
        rows = np.concatenate([leads[low:high], self.order[nearest : furthest + 1]])
        places += high - low - nearest
        return Pairs(rows.astype(np.intp), np.repeat(np.arange(high - low), lengths), places)


def _later_partners(sizes: Array, sides: Array | None) -> Array:
    """For each record of blocks that stand in a row, how many after it in its block it meets."""
    ends = np.repeat(np.cumsum(sizes, dtype=np.int32), sizes)
    begins = np.arange(1, len(ends) + 1, dtype=np.int32)
    if sides is not None:
        ends_its_side = (np.diff(sides, append=-1) != 0) | (sides < 0) | (begins == ends)
        begins = np.minimum.accumulate(np.where(ends_its_side, begins, len(ends))[::-1])[::-1]
    return ends - begins
