"""A rule's pairs, compared a chunk at a time.

Comparing a pair gives its pattern: one number that holds its level on every field.
"""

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
from lcformula.patterns.distinct import find_sorted

T = TypeVar("T")

# Some distinct patterns, and the number of pairs that have each.
PatternTally = tuple[Array, Array]

# The first size of the hash table that finds a chunk's distinct patterns. They are far fewer than
# its pairs, for all of which pandas would otherwise make room. The table grows if it must.
_EXPECTED_PATTERNS = 4096


class ValueCounts:
    """How common the values of some records are in all files together.

    ``by_field`` has an array for each field, with the number of records for each value code.
    """

    def __init__(self, by_field: Mapping[str, Array]):
        self.by_field = by_field
        self._lock = threading.Lock()
        self._cache: dict[Hashable, Any] = {}

    def derive_once(self, cache_key: Hashable, derive: Callable[[], T]) -> T:
        """Return ``derive()``, computed once for all threads until the key changes."""
        with self._lock:
            if cache_key not in self._cache:
                self._cache = {cache_key: derive()}
            return self._cache[cache_key]


class Batch(NamedTuple):
    """Some compared pairs, in the form in which an engine hands them to the model.

    Attributes
    ----------
    records : Records
        The records of the pairs, and possibly others.
    counts : ValueCounts
        For the values of those records. It is empty for the random sample of pairs.
    left, right : (pairs,) arrays
        Each pair's rows in ``records``.
    places : (pairs,) array
        Each pair's place in ``patterns``.
    patterns : array
        Distinct patterns, which need not all occur among these pairs.
    are_candidates : bool
        False for pairs that only serve the fit.
    """

    records: Records
    counts: ValueCounts
    left: Array
    right: Array
    places: Array
    patterns: Array
    are_candidates: bool = True

    def take(self, selected: Array) -> "Batch":
        """Return the pairs that an index or a mask selects."""
        left, right, places = self.left[selected], self.right[selected], self.places[selected]
        return self._replace(left=left, right=right, places=places)

    def tally(self) -> PatternTally:
        """Count the pairs by pattern."""
        return self.patterns, np.bincount(self.places, minlength=len(self.patterns))

    @property
    def keys(self) -> tuple[Array, Array]:
        """The keys of the left and the right records."""
        return self.records.keys[self.left], self.records.keys[self.right]


class Chunk(NamedTuple):
    """The outcome of comparing a chunk. It omits the pairs' rows, which are quick to rebuild.

    Attributes
    ----------
    patterns : array
        The distinct patterns.
    places : (pairs,) array
        Each pair's place in ``patterns``. A pair that is excluded, as when it belongs to an
        earlier rule, has the place just past the last.
    """

    patterns: Array
    places: Array

    def tally(self, selected: Array | slice = slice(None)) -> PatternTally:
        """Count the selected pairs by pattern, apart from those that are excluded."""
        counts = np.bincount(self.places[selected], minlength=len(self.patterns) + 1)
        return self.patterns, counts[:-1]

    def tally_active(self, pairs: Pairs, is_active: Array) -> PatternTally:
        """Count those of the chunk's ``pairs`` whose records are both active."""
        return self.tally(np.logical_and(*pairs.left_and_right(is_active[pairs.rows])))

    def restrict(self, is_kept: Array) -> "Chunk":
        """Return the chunk with all other pairs excluded."""
        return Chunk(self.patterns, np.where(is_kept, self.places, len(self.patterns)))

    def select(
        self, blocks: Blocks, start: int, wanted_patterns: Array | None = None
    ) -> tuple[Array, Array, Array, Array]:
        """Return the ``left``, ``right``, ``places`` and ``patterns`` of a :class:`Batch`.

        The chunk must be the one that begins with pair number ``start`` of these blocks. Given a
        sorted array of wanted patterns, only the pairs that have one of them are returned.
        """
        is_wanted = np.ones(len(self.patterns), dtype=bool)
        if wanted_patterns is not None:
            is_wanted = find_sorted(wanted_patterns, self.patterns) >= 0
        selected = np.flatnonzero(np.append(is_wanted, False).take(self.places))
        left, right = blocks.pairs_at(start + selected)
        return left, right, self.places[selected], self.patterns


def share_no_label(pairs: Pairs, labellings: Sequence[Array]) -> Array:
    """Mark the pairs whose two records differ in every one of these (records,) arrays."""
    differs = np.ones(len(pairs.left), dtype=bool)
    for labels in labellings:
        differs &= np.not_equal(*pairs.left_and_right(labels.take(pairs.rows)))
    return differs


def compare_chunk(kernel: Kernel, pairs: Pairs, exclusions: Sequence[Array] = ()) -> Chunk:
    """Compare the pairs, except those that share a label in any of the ``exclusions``.

    With the block labels of the earlier rules as exclusions, a pair is compared only under the
    first rule that it meets, and no list of pairs ever needs de-duplicating.
    """
    included = np.flatnonzero(share_no_label(pairs, exclusions))
    included_places, patterns = pd.factorize(
        kernel.patterns(pairs.take(included)), size_hint=_EXPECTED_PATTERNS
    )
    places = np.full(len(pairs.left), len(patterns), dtype=np.min_scalar_type(len(patterns)))
    places[included] = included_places
    return Chunk(patterns.astype(np.int64), places)


def compare_listed(
    kernel: Kernel, counts: ValueCounts, left_keys: Array, right_keys: Array
) -> Batch:
    """Compare any pairs of the kernel's records, whether or not a rule makes them."""
    left, right = map(kernel.records.rows_of, (left_keys, right_keys))
    patterns, places = compare_chunk(kernel, Pairs.from_rows(left, right))
    return Batch(kernel.records, counts, left, right, places, patterns)


def add_tallies(tallies: Iterable[PatternTally]) -> PatternTally:
    """Return the patterns that occur in any tally, in order, and their summed counts."""
    empty = np.zeros(0, dtype=np.int64)
    patterns, counts = map(np.concatenate, zip((empty, empty), *tallies, strict=True))
    places, distinct = pd.factorize(patterns[counts > 0], sort=True)
    return distinct, np.bincount(places, counts[counts > 0]).astype(np.int64)
