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
    sides : bool array, optional
        Pair only the records on the left, which come first, with those on the right.
    """

    def __init__(self, keys: Array, sides: Array | None):
        left_size = None if sides is None else len(sides) - np.count_nonzero(sides)
        self.records, self._left_size = len(keys), left_size
        bits = self.records.bit_length()
        self.has_key = keys >= 0
        rows = np.flatnonzero(self.has_key)
        present = keys[rows]
        if present.max(initial=0) >> (63 - bits):
            present = pd.factorize(present)[0]
        # Sorting key and row as one number is several times faster than an argsort.
        packed = present << bits | rows
        packed.sort()
        order = (packed & ((1 << bits) - 1)).astype(np.int32)
        packed >>= bits
        starts = np.flatnonzero(np.diff(packed, prepend=-1, append=-1))
        sizes = np.diff(starts)
        if left_size is None:
            lefts, pairs = sizes, sizes * (sizes - 1) // 2
        else:
            lefts = np.diff(np.append(0, np.cumsum(order < left_size))[starts])
            pairs = lefts * (sizes - lefts)
        # Only blocks with pairs are kept.
        kept = pairs > 0
        self.order, self.block_pairs = order[np.repeat(kept, sizes)], pairs[kept]
        self.sizes, self._lefts = sizes[kept].astype(np.int32), lefts[kept].astype(np.int32)
        self._starts = np.cumsum(self.sizes, dtype=np.int32) - self.sizes
        self.pairs = int(pairs.sum())

    def largest(self) -> tuple[int, int, int]:
        """A record of the block with most pairs, that block's records, and its pairs."""
        block = self.block_pairs.argmax()
        return (
            int(self.order[self._starts[block]]),
            int(self.sizes[block]),
            int(self.block_pairs[block]),
        )

    @cached_property
    def labels(self) -> Array:
        """For each record, a number that it shares with exactly those in its block."""
        labels = -np.arange(1, self.records + 1, dtype=np.int32)
        labels[self.order] = np.repeat(self._starts, self.sizes)
        return labels

    @cached_property
    def _runs(self) -> tuple[Array, Array, Array]:
        """Each record with partners after it: itself, its first pair, and their place."""
        ends = np.repeat(self._starts + self.sizes, self.sizes)
        if self._left_size is None:
            begins = np.arange(1, len(self.order) + 1, dtype=np.int32)
        else:
            rights = np.repeat((self._starts + self._lefts).astype(np.int32), self.sizes)
            begins = np.where(self.order < self._left_size, rights, ends)
        leads = np.flatnonzero(begins < ends)
        firsts = np.append(0, np.cumsum((ends - begins)[leads], dtype=np.int64))
        return self.order[leads], firsts, begins[leads]

    @property
    def chunks(self) -> range:
        """The number of each chunk's first pair."""
        return range(0, self.pairs, CHUNK)

    def pairs_at(self, numbers: Array) -> tuple[Array, Array]:
        """The two records of the pairs with these numbers."""
        leads, firsts, begins = self._runs
        runs = firsts.searchsorted(numbers, "right") - 1
        return leads[runs], self.order[begins[runs] + numbers - firsts[runs]]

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
