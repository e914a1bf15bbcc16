"""A rule's pairs, compared a chunk at a time."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.linkage.compare.kernel import Kernel
from lcformula.linkage.compare.pairs import Pairs
from lcformula.linkage.records.table import Records
from lcformula.patterns.distinct import places_in


class Batch(NamedTuple):
    """Compared pairs of records, each with its place among some distinct ``patterns``.

    ``counts`` has, for each field, how many records of all files have each of its values.
    """

    records: Records
    counts: Mapping[str, Array]
    left: Array
    right: Array
    places: Array
    patterns: Array
    are_candidates: bool = True

    def take(self, chosen: Array) -> "Batch":
        left, right, places = self.left[chosen], self.right[chosen], self.places[chosen]
        return self._replace(left=left, right=right, places=places)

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

    def select(self, pairs: Pairs, wanted: Array | None) -> tuple[Array, Array, Array, Array]:
        """As in a batch, the pairs whose pattern is among the ``wanted``, which are in order."""
        is_wanted = np.ones(len(self.patterns), dtype=bool)
        if wanted is not None:
            is_wanted = places_in(wanted, self.patterns) >= 0
        chosen = np.flatnonzero(np.append(is_wanted, False).take(self.places))
        return *pairs.take(chosen).ends(pairs.rows), self.places[chosen], self.patterns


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


def add_tallies(tallies: Iterable[tuple[Array, Array]]) -> tuple[Array, Array]:
    """The patterns that occur, in order, and their summed counts."""
    none = np.zeros(0, dtype=np.int64)
    patterns, counts = map(np.concatenate, zip((none, none), *tallies, strict=True))
    inverse, distinct = pd.factorize(patterns[counts > 0], sort=True)
    return distinct, np.bincount(inverse, counts[counts > 0]).astype(np.int64)
