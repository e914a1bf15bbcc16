"""Distributions of patterns whose dependence is a forest, which EM fits in closed form."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, reduce
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from lcformula._typing import Array
from lcformula.components.cells import TINY
from lcformula.components.loglinear import grid_points
from lcformula.patterns.distinct import distinct_rows

Edge = tuple[int, int]
FieldGroup = tuple[int, ...]
Strengths = Mapping[Edge, float]

# Joined fields are summed over on a grid of all their levels, so a group must stay small.
_GROUP_CELLS = 4096
# With subclasses, which have their own, the interactions then stay within the limit on parameters.
_MOST_INTERACTIONS = 300
# So many imaginary independent pairs keep every cell of an interaction above zero.
_INDEPENDENT_PAIRS = 8.0


class _Cells(NamedTuple):
    """A group's distinct patterns, the one that each row has, and the grid points within each."""

    of_row: Array
    points: Any
    is_blank: Array


class PatternRows:
    """Rows of level codes, ready for distributions to be evaluated on them again and again.

    They ``are_pairs`` that were compared, or else rows that ask for margins. Where pairs come
    from several pairs of files, ``strata`` says from which.
    """

    def __init__(
        self,
        codes: Array,
        sizes: Sequence[int],
        are_pairs: bool = False,
        strata: Array | None = None,
    ):
        self.codes, self.sizes, self.are_pairs, self.strata = codes, list(sizes), are_pairs, strata
        self._cells: dict[FieldGroup, _Cells] = {}

    def __len__(self) -> int:
        return len(self.codes)

    def cells(self, group: FieldGroup) -> _Cells:
        if group not in self._cells:
            first, of_row = distinct_rows(self.codes.T[list(group)], len(self))
            cells, shape = self.codes[first][:, group], tuple(self.sizes[j] for j in group)
            points, owners = grid_points(shape, cells)
            entries = np.ones(len(points)), (owners, points)
            within = sparse.csr_array(entries, (len(cells), math.prod(shape)))
            self._cells[group] = _Cells(of_row, within, cells.max(axis=1) < 0)
        return self._cells[group]

    @cached_property
    def agrees(self) -> Array:
        """Whether each row is at the top level of each field."""
        return self.codes == np.array(self.sizes) - 1

    @cached_property
    def in_upper_half(self) -> Array:
        """Whether each row is in the upper half of each field's levels."""
        return self.codes >= (np.array(self.sizes) + 1) // 2

    @cached_property
    def _indicators(self) -> Array:
        return np.vstack(
            [
                codes == np.arange(size)[:, None]
                for codes, size in zip(self.codes.T, self.sizes, strict=True)
            ]
        ).astype(float)

    def margins(self, counts: Array) -> list[Array]:
        """The counts at each level of each field."""
        return np.split(self._indicators @ counts, np.cumsum(self.sizes)[:-1])

    def associations(self, counts: Array, pairs_each: float) -> dict[Edge, float]:
        """For the pairs of fields that are dependent by the BIC, how strongly, from 0 to 1.

        The strength is their mutual information over the smaller of their entropies. Each count
        may stand for a ``pairs_each``-th of a pair that was really compared.
        """
        crossed = (self._indicators * counts) @ self._indicators.T
        starts, found = np.cumsum([0, *self.sizes]), {}
        for a, b in combinations(range(len(self.sizes)), 2):
            table = crossed[starts[a] : starts[a + 1], starts[b] : starts[b + 1]]
            rows, columns, total = table.sum(axis=1), table.sum(axis=0), table.sum()
            if total < 1:
                continue
            entropies = [-xlogy(part, part / total).sum() for part in (rows, columns, table)]
            information = entropies[0] + entropies[1] - entropies[2]
            freedom = ((rows > 0.5).sum() - 1) * ((columns > 0.5).sum() - 1)
            if freedom > 0 and information > pairs_each * freedom * math.log(max(total, 8)) / 2:
                found[a, b] = information / min(entropies[:2])
        return found


def strongest_forest(
    strengths: Strengths,
    sizes: Sequence[int],
    allows: Callable[[Edge, frozenset[int]], bool] = lambda edge, group: True,
) -> frozenset[Edge]:
    """Chow and Liu's tree, less the edges that are not allowed or would make it too large.

    ``allows`` is given an edge, and the group of fields that it would make.
    """
    groups = {j: frozenset([j]) for j in range(len(sizes))}
    edges, interactions = set(), 0
    for a, b in sorted(strengths, key=lambda edge: -strengths[edge]):
        joined, added = groups[a] | groups[b], (sizes[a] - 1) * (sizes[b] - 1)
        fits = math.prod(sizes[j] for j in joined) <= _GROUP_CELLS
        if (
            b not in groups[a]
            and allows((a, b), joined)
            and fits
            and interactions + added <= _MOST_INTERACTIONS
        ):
            groups |= dict.fromkeys(joined, joined)
            edges.add((a, b))
            interactions += added
    return frozenset(edges)


def connected_groups(edges: frozenset[Edge], fields: int) -> list[FieldGroup]:
    groups: dict[int, FieldGroup] = {j: (j,) for j in range(fields)}
    for a, b in edges:
        joined = tuple(sorted({*groups[a], *groups[b]}))
        groups |= dict.fromkeys(joined, joined)
    return sorted(set(groups.values()))


def _outer(vectors: Sequence[Array]) -> Array:
    return reduce(np.multiply.outer, vectors)


def _margin(grid: Array, *axes: int) -> Array:
    return grid.sum(axis=tuple(set(range(grid.ndim)) - set(axes)), keepdims=True)


class Forest:
    """A distribution over some fields.

    Parameters
    ----------
    start : dict
        By field, the probability of each level. A level with none never gets any.
    prior : dict
        By field, imaginary pairs at each level.
    """

    def __init__(self, start: Mapping[int, Array], prior: Mapping[int, Array]):
        self.prior, self.edges = prior, frozenset[Edge]()
        self.grids: dict[FieldGroup, Array] = {(j,): chances for j, chances in start.items()}
        self._is_reshaped = False
        self._by_stratum: dict[FieldGroup, Array] = {}

    @property
    def margins(self) -> dict[int, Array]:
        return {
            j: _margin(grid, axis).ravel()
            for group, grid in self.grids.items()
            for axis, j in enumerate(group)
        }

    def reshape(self, groups: Sequence[FieldGroup], edges: frozenset[Edge]) -> bool:
        """Cover these groups of fields, with their edges. Return whether that changes anything."""
        edges = frozenset(edge for edge in edges if any(edge[0] in group for group in groups))
        if edges == self.edges and set(groups) == set(self.grids):
            return False
        margins = {j: prior / prior.sum() for j, prior in self.prior.items()} | self.margins
        self.grids = {
            group: self.grids[group] if group in self.grids else _outer([margins[j] for j in group])
            for group in groups
        }
        self.edges, self._is_reshaped = edges, True
        return True

    def log_chances(self, patterns: PatternRows) -> dict[FieldGroup, Array]:
        """Each group's part of the log probability of each pattern."""
        found = {}
        for group, grid in self.grids.items():
            cells = patterns.cells(group)
            if patterns.strata is not None and group in self._by_stratum:
                logs = np.log(cells.points @ self._by_stratum[group] + TINY)
                found[group] = logs[cells.of_row, patterns.strata]
            else:
                found[group] = np.log(cells.points @ grid.ravel() + TINY)[cells.of_row]
        return found

    def update(self, patterns: PatternRows, counts: Array, discount: float = 0) -> None:
        """A step of EM, in which ``discount`` pairs at each level are not counted."""
        # Blanks are filled in from the grids, so new grids take a few steps.
        for _ in range(4 if self._is_reshaped else 1):
            for group in self.grids:
                cells = patterns.cells(group)
                by_cell = np.bincount(cells.of_row, counts)
                self.grids[group] = self._updated(group, cells, by_cell, discount)
        self._is_reshaped = False

    def specialise(self, patterns: PatternRows, counts: Array, strata: int, pooled: float) -> None:
        """Give each stratum its own probabilities, as if it also had so many ``pooled`` pairs."""
        assert patterns.strata is not None
        self._by_stratum = {}
        for group in self.grids:
            cells = patterns.cells(group)
            shape = strata, len(cells.is_blank)
            places = np.ravel_multi_index((patterns.strata, cells.of_row), shape)
            own = np.bincount(places, counts, math.prod(shape)).reshape(shape) * ~cells.is_blank
            mixed = own + own.sum(axis=0) * pooled / (own.sum() + 1e-9)
            # At the size of all strata together, the prior weighs no more here than it does there.
            mixed *= own.sum() / (mixed.sum(axis=1, keepdims=True) + 1e-9)
            grids = [self._updated(group, cells, by_cell, 0).ravel() for by_cell in mixed]
            self._by_stratum[group] = np.column_stack(grids)

    def _updated(self, group: FieldGroup, cells: _Cells, by_cell: Array, discount: float) -> Array:
        grid = self.grids[group]
        shares = by_cell * ~cells.is_blank / (cells.points @ grid.ravel() + 1e-200)
        filled = grid * (shares @ cells.points).reshape(grid.shape)
        seen = [_margin(filled, axis).ravel() for axis in range(grid.ndim)]
        totals = [
            np.maximum(margin - discount, 0) + self.prior[j]
            for margin, j in zip(seen, group, strict=True)
        ]
        updated = independent = _outer([total / total.sum() for total in totals])
        if grid.ndim == 1:
            return updated
        # The prior's pairs are spread so as to add no dependence.
        size = filled.sum() + TINY
        imaginary = (
            independent * totals[0].sum() - _outer([margin / size for margin in seen]) * size
        )
        filled += np.maximum(imaginary, 0) + _INDEPENDENT_PAIRS * independent
        for a, b in sorted(edge for edge in self.edges if edge[0] in group):
            axes = group.index(a), group.index(b)
            joint = _margin(filled, *axes)
            updated = updated * (joint / joint.sum() / (_margin(independent, *axes) + TINY))
        return updated / updated.sum()
