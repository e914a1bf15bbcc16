"""Records that are all but identical, found before there is any model.

One person with thousands of rows makes that person's values look common and the fields dependent.
A fit would take that for the way of strangers, so such rows must be known beforehand.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.linkage.blocking.chunks import Batch
from lcformula.linkage.blocking.plan import NEVER_RESTS, RestingRecords
from lcformula.linkage.model.evidence import PlanPairs
from lcformula.linkage.model.pair_table import PairTable
from lcformula.linkage.resolve.edges import components_by_key
from lcformula.linkage.resolve.merging import COMPARED_IN_FULL

# Any number of people can agree on these kinds of field, so such agreements do not count.
_COARSE_KINDS = ("category", "sex", "number", "year", "initial", "middle_name", "suffix")
# Near copies agree on this many other fields. Where there are fewer, the second number will do, but
# one field alone is never enough.
_AGREEMENTS = 3
_FEWEST_AGREEMENTS = 2
# Each plain disagreement cancels this many agreements, which keeps most relatives apart.
_DISAGREEMENT_COST = 2


class SurplusRecords(NamedTuple):
    """The records of people who have very many, beyond those that are compared in full.

    Attributes
    ----------
    keys : array
        The keys of the records that may rest.
    linked_record_count : float
        The number of linked records that they were picked from.
    """

    keys: Array
    linked_record_count: float

    @classmethod
    def from_persons(
        cls, keys: Array, persons: Array, sources: Array, resting: RestingRecords, among: float
    ) -> "SurplusRecords":
        """Pick each person's active records in each file, past the first ``COMPARED_IN_FULL``.

        The three arrays are by record, in the order of the keys.
        """
        places = np.flatnonzero(np.bincount(persons)[persons] > COMPARED_IN_FULL)
        places = places[resting.first_steps(keys[places]) == NEVER_RESTS]
        ranks = pd.Series(keys[places]).groupby([persons[places], sources[places]]).cumcount()
        return cls(keys[places][ranks >= COMPARED_IN_FULL], among)


def near_copies(compared: PlanPairs, name_fields: Sequence[int] = ()) -> SurplusRecords:
    """The surplus of the large sets of near copies, among all the records that have a near copy.

    Given ``name_fields``, records count as near copies if they all but agree on those.
    """
    wanted = compared.table.numbers[_is_near_copy(compared.table, name_fields)]
    parts = compared.connected(_pair_ends, wanted).gather(partial(_surplus, compared.plan.resting))
    return SurplusRecords(
        np.concatenate([part.keys for part in parts]),
        sum(part.linked_record_count for part in parts),
    )


def _is_near_copy(table: PairTable, name_fields: Sequence[int]) -> Array:
    """Which patterns are those of near copies."""
    patterns, schema = table.patterns, table.schema
    if name_fields:
        is_in_top_two_levels = patterns.codes >= np.array(patterns.sizes) - 2
        return is_in_top_two_levels[:, name_fields].all(axis=1)
    is_fine = ~np.isin(schema.names, schema.names_of_kind(*_COARSE_KINDS))
    agreements = (patterns.in_upper_half & is_fine).sum(axis=1)
    disagreements = (patterns.codes == 0).sum(axis=1)
    needed = np.clip(is_fine.sum(), _FEWEST_AGREEMENTS, _AGREEMENTS)
    return agreements - _DISAGREEMENT_COST * disagreements >= needed


class _PairEnds(NamedTuple):
    """The (pairs, 2) keys, files and rows of the records of some pairs."""

    keys: Array
    sources: Array
    rows: Array


def _pair_ends(batch: Batch) -> _PairEnds:
    rows = np.column_stack([batch.left, batch.right])
    return _PairEnds(batch.records.keys[rows], batch.records.sources[rows], rows)


def _surplus(resting: RestingRecords, pairs: _PairEnds) -> SurplusRecords:
    """The surplus of one part, if each of its connected components is taken for a person."""
    occurrences, _, persons = components_by_key(pairs.keys)
    keys, sources = pairs.keys.ravel()[occurrences], pairs.sources.ravel()[occurrences]
    return SurplusRecords.from_persons(keys, persons, sources, resting, len(keys))
