"""The pairs of one rule, which are counted at once and built a chunk at a time."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.linkage.compare.pairs import Pairs

# Pairs are built and compared this many at a time. Larger chunks spend less time in Python, and
# smaller ones need less memory and share the work more evenly among threads.
CHUNK_PAIRS = 1 << 17


class _Runs(NamedTuple):
    """A run is the consecutive pairs that one record makes with later records of its block.

    Attributes
    ----------
    rows : (runs,) array
        The row of that record.
    first_pairs : (runs + 1,) array
        The number of the run's first pair. The last entry is the count of all pairs.
    first_partners : (runs,) array
        The place in ``Blocks.order`` of the record's first partner. The others follow it.
    """

    rows: Array
    first_pairs: Array
    first_partners: Array


class Blocks:
    """Records grouped into blocks by a code, and the pairs within the blocks.

    The pairs are numbered, so any stretch of them can be built without the rest, however large a
    block is. Only blocks that have pairs are kept.

    Parameters
    ----------
    codes : (records,) int array
        Equal for the records of one block, and -1 for a record that is in none.
    sides : (records,) array or None
        Records that share a side of 0 or more are not paired. They must be in consecutive rows.

    Attributes
    ----------
    order : array
        The rows of the blocks' records, block after block.
    starts, sizes, block_pairs : (blocks,) arrays
        Each block's first place in ``order``, its number of records, and its number of pairs.
    pairs : int
        The number of pairs in all blocks.
    keyed_records : int
        The number of records whose code is not -1, including those that have no partner.
    """

    def __init__(self, codes: Array, sides: Array | None):
        self._record_count = len(codes)
        order, sizes, self.keyed_records = _group_shared_codes(codes)
        partner_counts = _count_later_partners(sizes, None if sides is None else sides[order])
        block_pairs = np.add.reduceat(partner_counts, np.cumsum(sizes) - sizes, dtype=np.int64)
        has_pairs = block_pairs > 0
        if not has_pairs.all():
            is_kept = has_pairs.repeat(sizes)
            order, partner_counts = order[is_kept], partner_counts[is_kept]
        self.order, self._partner_counts = order, partner_counts
        self.sizes = sizes[has_pairs].astype(np.int32)
        self.starts = np.cumsum(self.sizes, dtype=np.int32) - self.sizes
        self.block_pairs = block_pairs[has_pairs]
        self.pairs = int(block_pairs.sum())

    @cached_property
    def labels(self) -> Array:
        """For each record, a number that it shares with exactly the records in its block."""
        labels = -np.arange(1, self._record_count + 1, dtype=np.int32)
        labels[self.order] = np.repeat(self.starts, self.sizes)
        return labels

    @cached_property
    def _runs(self) -> _Runs:
        first_partners = np.repeat(self.starts + self.sizes, self.sizes) - self._partner_counts
        places = np.flatnonzero(self._partner_counts)
        first_pairs = np.append(0, np.cumsum(self._partner_counts[places], dtype=np.int64))
        return _Runs(self.order[places], first_pairs, first_partners[places])

    @property
    def chunk_starts(self) -> range:
        """The number of each chunk's first pair."""
        return range(0, self.pairs, CHUNK_PAIRS)

    def pairs_at(self, numbers: Array) -> tuple[Array, Array]:
        """Return the left and right rows of the pairs with these numbers."""
        rows, first_pairs, first_partners = self._runs
        runs = first_pairs.searchsorted(numbers, "right") - 1
        partners = first_partners.take(runs) + numbers - first_pairs.take(runs)
        return rows.take(runs), self.order.take(partners)

    def build_chunk(self, start: int) -> Pairs:
        """Return the pairs of the chunk that begins with pair number ``start``."""
        rows, first_pairs, first_partners = self._runs
        stop = min(start + CHUNK_PAIRS, self.pairs)
        first_run = first_pairs.searchsorted(start, "right") - 1
        end_run = first_pairs.searchsorted(stop)
        runs, run_count = slice(first_run, end_run), end_run - first_run
        lengths = np.diff(first_pairs[first_run : end_run + 1].clip(start, stop))
        offsets = first_partners[runs] - first_pairs[runs]
        partners = np.repeat(offsets, lengths) + np.arange(start, stop)
        # The chunk lists each run's record, and then the stretch of `order` with their partners.
        first_partner, last_partner = partners.min(), partners.max()
        chunk_rows = np.concatenate([rows[runs], self.order[first_partner : last_partner + 1]])
        partners += run_count - first_partner
        return Pairs(chunk_rows.astype(np.intp), np.repeat(np.arange(run_count), lengths), partners)


def _group_shared_codes(codes: Array) -> tuple[Array, Array, int]:
    """Group the rows whose code occurs more than once.

    Returns those rows in the order of their codes, the size of each group, and the number of rows
    that have any code.
    """
    row_bits = len(codes).bit_length()
    if codes.max(initial=0) >> (63 - row_bits):
        # The codes leave no room for the row in a signed 64-bit integer, so they are renumbered.
        codes = np.where(codes < 0, -1, pd.factorize(codes)[0])
    # Sorting code and row as one number is several times faster than an argsort.
    packed = np.left_shift(codes, row_bits, dtype=np.int64)
    packed |= np.arange(len(codes), dtype=np.int32)
    packed.sort()
    packed = packed[packed.searchsorted(0) :]
    low_bits = packed.astype(np.int32)
    packed >>= row_bits
    repeats_previous = np.zeros(len(packed) + 1, dtype=bool)
    np.equal(packed[1:], packed[:-1], out=repeats_previous[1:-1])
    places = np.flatnonzero(repeats_previous[1:] | repeats_previous[:-1])
    rows = low_bits.take(places) & ((1 << row_bits) - 1)
    sizes = np.diff(np.flatnonzero(~repeats_previous.take(places)), append=len(places))
    return rows, sizes, len(packed)


def _count_later_partners(sizes: Array, sides: Array | None) -> Array:
    """For each record of consecutive blocks, count the later ones that it is paired with."""
    block_ends = np.repeat(np.cumsum(sizes, dtype=np.int32), sizes)
    next_places = np.arange(1, len(block_ends) + 1, dtype=np.int32)
    if sides is None:
        return block_ends - next_places
    # A record's partners begin after the last record of its side in its block.
    is_last_of_side = (np.diff(sides, append=-1) != 0) | (sides < 0) | (next_places == block_ends)
    side_ends = np.where(is_last_of_side, next_places, len(block_ends))
    return block_ends - np.minimum.accumulate(side_ends[::-1])[::-1]


def chunk_slices(pair_count: int) -> list[slice]:
    """Cut a list of pairs into chunks. An empty list gets one, so that there is a result."""
    starts = range(0, pair_count or 1, CHUNK_PAIRS)
    return [slice(start, start + CHUNK_PAIRS) for start in starts]
