"""Optimal one-to-one assignment of links."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching

from lcformula._typing import Array

_NUDGE = 1e-7
_BATCH_LINKS = 2000


def assign(left: Array, right: Array, log_odds: Array) -> tuple[Array, Array]:
    """The links with the greatest summed log odds in which no record appears twice.

    Returns
    -------
    kept, tied : bool arrays
        A link is kept if every best assignment has it. Tied are the links between records that
        best assignments treat differently.
    """
    if not len(left):
        return np.zeros(0, dtype=bool), np.zeros(0, dtype=bool)
    # A threshold below even odds admits links that would otherwise never be worth taking.
    gains = log_odds - min(log_odds.min() - 1e-3, 0)
    right = right + left.max() + 1
    nodes = right.max() + 1
    group = connected_components(sparse.coo_array((gains, (left, right)), (nodes, nodes)), False)[
        1
    ][left]
    kept, tied = np.bincount(group)[group] == 1, np.zeros(len(left), dtype=bool)
    # The solver's time grows faster than its input, so rival groups go to it in small batches.
    rivals = np.flatnonzero(~kept)
    rivals = rivals[np.argsort(group[rivals], kind="stable")]
    batch = np.searchsorted(group[rivals], group[rivals]) // _BATCH_LINKS
    for own in np.split(rivals, np.flatnonzero(np.diff(batch)) + 1) if len(rivals) else ():
        ends = [np.unique(side[own], return_inverse=True)[1] for side in (left, right)]
        kept[own], tied[own] = _firm_and_tied(ends[0], ends[1], gains[own])
    return kept, tied


def _firm_and_tied(left: Array, right: Array, gains: Array) -> tuple[Array, Array]:
    """A link that drops out when it is made a trifle worse was only one of the best."""
    first = firm = _best(left, right, gains)
    while ((still := firm & _best(left, right, gains - _NUDGE * firm)) != firm).any():
        firm = still
    free = ~np.isin(left, left[firm]) & ~np.isin(right, right[firm])
    return firm, free & (firm != first).any()


def _best(left: Array, right: Array, gains: Array) -> Array:
    rows, columns = left.max() + 1, right.max() + 1
    # Each left record may also take a partner of its own that stands for staying single. Costs
    # are whole numbers, since rounding can send the solver round in circles on near ties.
    single = np.arange(rows)
    costs = np.round((gains.max() + 1 - np.append(gains, np.zeros(rows))) / (_NUDGE / 100))
    ends = (
        np.append(left, single).astype(np.int32),
        np.append(right, columns + single).astype(np.int32),
    )
    partner = min_weight_full_bipartite_matching(sparse.csr_array((costs, ends)))[1]
    return partner[left] == right
