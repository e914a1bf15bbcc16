"""Records that are all but identical, found before there is any model.

One person with thousands of rows makes that person's values look common and the fields dependent.
A fit would take that for the way of strangers, so such rows must be known beforehand.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lcformula._typing import Array
from lcformula.linkage.blocking.chunks import Batch
from lcformula.linkage.model.evidence import Compared

# Any number of people can agree on these kinds of field.
_COARSE = ("category", "sex", "number", "year", "initial", "middle_name", "suffix")
# Near copies agree on so many other fields, and on two more for each field on which they differ.
_AGREEMENTS = 3


def _ends(batch: Batch) -> tuple[Array, Array]:
    rows = np.array([batch.left, batch.right])
    return batch.records.keys[rows], batch.records.sources[rows]


def near_copies(compared: Compared, names: Sequence[int] = ()) -> tuple[Array, Array, Array]:
    """The keys of records in order, a number for each one's set of near copies, and its file.

    Given the fields that hold ``names``, records are near copies if they agree on those.
    """
    table, schema = compared.table, compared.table.schema
    codes, sizes = table.patterns.codes, np.array(table.patterns.sizes)
    is_fine = ~np.isin(schema.names, schema.of_kind(*_COARSE))
    agreements = (table.patterns.in_upper_half & is_fine).sum(axis=1) - 2 * (codes == 0).sum(axis=1)
    wanted = table.numbers[agreements >= np.clip(is_fine.sum(), 2, _AGREEMENTS)]
    if names:
        wanted = table.numbers[(codes >= sizes - 2)[:, names].all(axis=1)]
    keys, sources = (np.hstack(part) for part in zip(*compared.map(_ends, wanted), strict=True))
    distinct, first, ends = np.unique(keys, return_index=True, return_inverse=True)
    links = sparse.coo_array((np.ones(keys.shape[1]), ends.reshape(2, -1)), (len(distinct),) * 2)
    return distinct, connected_components(links, directed=False)[1], sources.ravel()[first]
