"""A rule's pairs, compared a chunk at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.linkage.blocking.blocks import Blocks
from lcformula.linkage.compare.kernel import Kernel


class Chunk(NamedTuple):
    """A chunk's distinct patterns, and for each of its pairs a place among them.

    Pairs that belong to an earlier rule are given the place just past the last.
    """

    patterns: Array
    places: Array

    def tally(self) -> tuple[Array, Array]:
        return self.patterns, np.bincount(self.places, minlength=len(self.patterns) + 1)[:-1]


def compare_chunk(kernel: Kernel, blocks: Blocks, start: int, earlier: Sequence[Array]) -> Chunk:
    """A pair belongs to the first rule that it meets. ``earlier`` has those rules' labels."""
    pairs = blocks.build(start)
    size, fresh = len(pairs.left), np.arange(len(pairs.left))
    if earlier:
        apart = [np.not_equal(*pairs.ends(labels.take(pairs.rows))) for labels in earlier]
        fresh = np.flatnonzero(np.logical_and.reduce(apart))
        pairs = pairs.take(fresh)
    found, patterns = pd.factorize(kernel.patterns(pairs), size_hint=4096)
    places = np.full(size, len(patterns), dtype=np.min_scalar_type(len(patterns)))
    places[fresh] = found
    return Chunk(patterns.astype(np.int64), places)


class Tally:
    """Counts by pattern, added up chunk by chunk."""

    def __init__(self) -> None:
        self._parts = [(np.zeros(0, dtype=np.int64), np.zeros(0, dtype=np.int64))]

    def add(self, patterns: Array, counts: Array) -> None:
        self._parts.append((patterns, counts))
        if len(self._parts) > 256:
            self.total()

    def total(self) -> pd.Series:
        """Indexed by pattern, in order."""
        patterns, counts = map(np.concatenate, zip(*self._parts, strict=True))
        summed = pd.Series(counts).groupby(patterns).sum()
        self._parts = [(summed.index.to_numpy(), summed.to_numpy())]
        return summed
