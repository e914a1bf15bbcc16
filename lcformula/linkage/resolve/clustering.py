"""Clusters of linked records, which one link cannot chain together."""

from typing import Any

import numpy as np
import pyarrow.compute as pc
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lcformula._typing import Array
from lcformula.linkage.records.text import as_text, mix

_LEAST_DENSITY = 0.25


def cluster(left: Array, right: Array, probability: Array, hashes: Array) -> Array:
    """For each record, the lowest record of its cluster.

    Groups merge by average linkage, the densest first: density is the summed probability of the
    links between two groups over the pairs between them. A lone record joins its best group. Two
    larger groups need a density above a quarter, which a single link never gives. ``hashes``
    break ties.
    """
    nodes = len(hashes)
    graph = sparse.coo_array((np.ones(len(left), dtype=np.int8), (left, right)), (nodes, nodes))
    count, component = connected_components(graph, directed=False)
    sizes, links = (
        np.bincount(component, minlength=count),
        np.bincount(component[left], minlength=count),
    )
    is_settled = (sizes <= 3) | (
        (links == sizes * (sizes - 1) // 2) & (probability.min(initial=1) > _LEAST_DENSITY)
    )
    open_links = ~is_settled[component[left]]
    merged = _average_linkage(left[open_links], right[open_links], probability[open_links], hashes)
    label = np.where(is_settled[component], component, count + merged)
    lowest = np.full(count + nodes, nodes)
    np.minimum.at(lowest, label, np.arange(nodes))
    return lowest[label]


def _average_linkage(left: Array, right: Array, weight: Array, hashes: Array) -> Array:
    """Each round merges every two groups that are each other's best."""
    nodes = len(hashes)
    group, sizes, hashes = np.arange(nodes), np.ones(nodes), hashes.copy()
    # Whole numbers add alike in any order.
    weight = np.round(weight * 1000)
    while len(left):
        graph = sparse.csr_array(
            (weight, (np.minimum(left, right), np.maximum(left, right))), (nodes, nodes)
        ).tocoo()
        left, right, weight = graph.row, graph.col, graph.data
        density = weight / (1000 * sizes[left] * sizes[right])
        at = np.flatnonzero(
            (density > _LEAST_DENSITY) | (np.minimum(sizes[left], sizes[right]) == 1)
        )
        if not len(at):
            break
        merit = np.round(density[at] * 1000).astype(np.int64) << 52 | (
            mix(hashes[left[at]] + hashes[right[at]]) >> 12
        ).astype(np.int64)
        rank = np.argsort(np.argsort(merit))
        best = np.full(nodes, -1)
        for side in (left, right):
            np.maximum.at(best, side[at], rank)
        at = at[(best[left[at]] == rank) & (best[right[at]] == rank)]
        target = np.arange(nodes)
        target[right[at]] = left[at]
        sizes[left[at]] += sizes[right[at]]
        hashes[left[at]] += hashes[right[at]]
        group, left, right = target[group], target[left], target[right]
        apart = left != right
        left, right, weight = left[apart], right[apart], weight[apart]
    return group


def lone_label(ids: Any, file: int) -> Any:
    """A cluster of two files is named after one of its records, with L or R for the file."""
    return pc.utf8_replace_slice(as_text(ids, "id"), 0, 0, "LR"[file])
