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
from lcformula.linkage.blocking.plan import NEVER, RestingRecords
from lcformula.linkage.model.evidence import PlanPairs
from lcformula.linkage.resolve.clustering import COMPARED_IN_FULL
from lcformula.linkage.resolve.known import connected_by_key

# Any number of people can agree on these kinds of field.
_COARSE = ("category", "sex", "number", "year", "initial", "middle_name", "suffix")
# Near copies agree on so many other fields, and on two more for each field on which they differ.
_AGREEMENTS = 3


class SurplusRecords(NamedTuple):
    """The keys of the records that may rest, and ``among`` how many they were found."""

    keys: Array
    among: float

    @classmethod
    def of(
        cls, keys: Array, persons: Array, sources: Array, resting: RestingRecords, among: float
    ) -> "SurplusRecords":
        """Of each person's records in a file, whose keys are in order, those past the first few."""
        is_open = np.bincount(persons)[persons] > COMPARED_IN_FULL
        is_open[is_open] = resting.first_steps(keys[is_open]) == NEVER
        ranks = pd.Series(keys[is_open]).groupby([persons[is_open], sources[is_open]]).cumcount()
        return cls(keys[is_open][ranks >= COMPARED_IN_FULL], among)


class _Ends(NamedTuple):
    keys: Array
    sources: Array
    rows: Array


def _ends(batch: Batch) -> _Ends:
    rows = np.column_stack([batch.left, batch.right])
    return _Ends(batch.records.keys[rows], batch.records.sources[rows], rows)


def _surplus(resting: RestingRecords, pairs: _Ends) -> SurplusRecords:
    first, _, persons = connected_by_key(pairs.keys)
    keys, sources = (by_end.ravel()[first] for by_end in (pairs.keys, pairs.sources))
    return SurplusRecords.of(keys, persons, sources, resting, len(keys))


def near_copies(compared: PlanPairs, names: Sequence[int] = ()) -> SurplusRecords:
    """The surplus of the large sets of near copies, among all the records that have any.

    Given the fields that hold ``names``, records are near copies if they agree on those.
    """
    table, schema = compared.table, compared.table.schema
    codes, sizes = table.patterns.codes, np.array(table.patterns.sizes)
    is_fine = ~np.isin(schema.names, schema.of_kind(*_COARSE))
    agreements = (table.patterns.in_upper_half & is_fine).sum(axis=1) - 2 * (codes == 0).sum(axis=1)
    wanted = table.numbers[agreements >= np.clip(is_fine.sum(), 2, _AGREEMENTS)]
    if names:
        wanted = table.numbers[(codes >= sizes - 2)[:, names].all(axis=1)]
    found = compared.connected(_ends, wanted).gather(partial(_surplus, compared.plan.resting))
    return SurplusRecords(
        np.concatenate([part.keys for part in found]), sum(part.among for part in found)
    )
