"""A rule's pairs, compared a chunk at a time."""

import threading
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.linkage.blocking.blocks import Blocks
from lcformula.linkage.compare.kernel import Kernel
from lcformula.linkage.compare.pairs import Pairs
from lcformula.linkage.records.coded import Records
from lcformula.patterns.distinct import places_in

T = TypeVar("T")


class ValueCounts:
    """For each field, how many records of all files have each of some records' values."""

    def __init__(self, by_field: Mapping[str, Array]):
        self.by_field, self._lock = by_field, threading.Lock()
        self._derived: dict[Hashable, Any] = {}

    def derived(self, name: Hashable, derive: Callable[[], T]) -> T:
        """What ``derive`` returns. It is kept until another name is asked for."""
        with self._lock:
            if name not in self._derived:
                self._derived = {name: derive()}
            return self._derived[name]


class Batch(NamedTuple):
    """Compared pairs of records, each with its place among some distinct ``patterns``."""

    records: Records
    counts: ValueCounts
    left: Array
    right: Array
    places: Array
    patterns: Array
    are_candidates: bool = True

    def take(self, chosen: Array) -> "Batch":
        left, right, places = self.left[chosen], self.right[chosen], self.places[chosen]
        return self._replace(left=left, right=right, places=places)

    def tally(self) -> tuple[Array, Array]:
        return self.patterns, np.bincount(self.places, minlength=len(self.patterns))

    @property
    def keys(self) -> tuple[Array, Array]:
        return self.records.keys[self.left], self.records.keys[self.right]


class Chunk(NamedTuple):
    """A chunk's distinct patterns, and for each of its pairs a place among them.

    Pairs that belong to an earlier rule are given the place just past the last.
    """

    patterns: Array
    places: Array

    def tally(self, chosen: Array | slice = slice(None)) -> tuple[Array, Array]:
        """The patterns, and how many of the chosen pairs have each."""
        counts = np.bincount(self.places[chosen], minlength=len(self.patterns) + 1)
        return self.patterns, counts[:-1]

    def only(self, is_kept: Array) -> "Chunk":
        """As if the other pairs belonged to an earlier rule."""
        return Chunk(self.patterns, np.where(is_kept, self.places, len(self.patterns)))

    def tally_among(self, pairs: Pairs, is_active: Array) -> tuple[Array, Array]:
        """Of the pairs whose records are both active."""
        return self.tally(np.logical_and(*pairs.ends(is_active[pairs.rows])))

    def select(
        self, blocks: Blocks, start: int, wanted: Array | None
    ) -> tuple[Array, Array, Array, Array]:
        """As in a batch, the pairs whose pattern is among the ``wanted``, which are in order.

        The chunk begins with pair number ``start`` of these blocks.
        """
        is_wanted = np.ones(len(self.patterns), dtype=bool)
        if wanted is not None:
            is_wanted = places_in(wanted, self.patterns) >= 0
        chosen = np.flatnonzero(np.append(is_wanted, False).take(self.places))
        return *blocks.pairs_at(start + chosen), self.places[chosen], self.patterns


def are_apart(pairs: Pairs, labels: Sequence[Array]) -> Array:
    """Which pairs have unequal labels in every one of these arrays."""
    apart = np.ones(len(pairs.left), dtype=bool)
    for by_record in labels:
        apart &= np.not_equal(*pairs.ends(by_record.take(pairs.rows)))
    return apart


def compare_chunk(kernel: Kernel, pairs: Pairs, earlier: Sequence[Array] = ()) -> Chunk:
    """A pair belongs to the first rule that it meets. ``earlier`` has those rules' labels."""
    fresh = np.flatnonzero(are_apart(pairs, earlier))
    found, patterns = pd.factorize(kernel.patterns(pairs.take(fresh)), size_hint=4096)
    places = np.full(len(pairs.left), len(patterns), dtype=np.min_scalar_type(len(patterns)))
    places[fresh] = found
    return Chunk(patterns.astype(np.int64), places)


def listed_batch(kernel: Kernel, counts: ValueCounts, left: Array, right: Array) -> Batch:
    """Compare any pairs, given the keys of their records."""
    left, right = map(kernel.records.rows_of, (left, right))
    patterns, places = compare_chunk(kernel, Pairs.of_rows(left, right))
    return Batch(kernel.records, counts, left, right, places, patterns)


def add_tallies(tallies: Iterable[tuple[Array, Array]]) -> tuple[Array, Array]:
    """The patterns that occur, in order, and their summed counts."""
    none = np.zeros(0, dtype=np.int64)
    patterns, counts = map(np.concatenate, zip((none, none), *tallies, strict=True))
    inverse, distinct = pd.factorize(patterns[counts > 0], sort=True)
    return distinct, np.bincount(inverse, counts[counts > 0]).astype(np.int64)
