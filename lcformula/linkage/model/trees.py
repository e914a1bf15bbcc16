"""Distributions of patterns whose dependence is a forest, which EM fits in closed form."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce

import numpy as np

from lcformula._typing import Array
from lcformula.components.cells import TINY
from lcformula.linkage.model.pattern_rows import Edge, FieldGroup, GroupCells, PatternRows
from lcformula.linkage.model.safeguards import TINY_COUNT

Strengths = Mapping[Edge, float]

# Blanks are summed out on a grid of all of a group's levels, whose size sets an iteration's cost.
_MOST_GRID_POINTS = 4096
# A forest has at most this many coefficients of interactions. Those of all the components then stay
# within the limit on a model's parameters.
_MOST_INTERACTIONS = 300
# This many imaginary pairs with independent fields keep every cell of an interaction above zero.
_INDEPENDENT_PAIRS = 8.0
# Blanks are filled in from the grids themselves, so new grids take a few steps to settle.
_STEPS_FOR_NEW_GRIDS = 4
# A count is divided by a cell's probability plus this, so that the ratio cannot overflow.
_LEAST_CELL_PROBABILITY = 1e-200


def strongest_forest(
    strengths: Strengths,
    sizes: Sequence[int],
    allows: Callable[[Edge, frozenset[int]], bool] = lambda edge, group: True,
) -> frozenset[Edge]:
    """The edges of Chow and Liu's tree, less those that are not allowed or make it too large.

    ``sizes`` has the number of levels of each field. ``allows`` is given an edge, and the group of
    fields that the edge would make.
    """
    group_of = {j: frozenset([j]) for j in range(len(sizes))}
    edges, interactions = set(), 0
    for a, b in sorted(strengths, key=lambda edge: -strengths[edge]):
        group, new_interactions = group_of[a] | group_of[b], (sizes[a] - 1) * (sizes[b] - 1)
        makes_loop = b in group_of[a]
        is_too_large = (
            math.prod(sizes[j] for j in group) > _MOST_GRID_POINTS
            or interactions + new_interactions > _MOST_INTERACTIONS
        )
        if not makes_loop and not is_too_large and allows((a, b), group):
            group_of |= dict.fromkeys(group, group)
            edges.add((a, b))
            interactions += new_interactions
    return frozenset(edges)


def connected_groups(edges: frozenset[Edge], field_count: int) -> list[FieldGroup]:
    """The groups of fields that these edges connect, sorted. Any other field is a group of one."""
    group_of: dict[int, FieldGroup] = {j: (j,) for j in range(field_count)}
    for a, b in edges:
        group = tuple(sorted({*group_of[a], *group_of[b]}))
        group_of |= dict.fromkeys(group, group)
    return sorted(set(group_of.values()))


def _outer(vectors: Sequence[Array]) -> Array:
    return reduce(np.multiply.outer, vectors)


def _margin(grid: Array, *axes: int) -> Array:
    """The sum over all axes but these, in a shape that broadcasts against the grid."""
    return grid.sum(axis=tuple(set(range(grid.ndim)) - set(axes)), keepdims=True)


class Forest:
    """A distribution of levels in which groups of fields are independent, and each is a tree.

    Parameters
    ----------
    start : dict
        By field, the starting probability of each level.
    prior : dict
        By field, the imaginary pairs at each level. A level that has none of these, and no starting
        probability, is ruled out for good.

    Attributes
    ----------
    edges : frozenset of Edge
        The pairs of fields that interact. There are none at first.
    grids : dict
        By group, the joint probabilities of its levels, with an axis for each field.
    """

    def __init__(self, start: Mapping[int, Array], prior: Mapping[int, Array]):
        self.prior, self.edges = prior, frozenset[Edge]()
        self.grids: dict[FieldGroup, Array] = {(j,): chances for j, chances in start.items()}
        self._has_new_grids = False
        # Each of these is a (grid points, strata) array.
        self._stratum_grids: dict[FieldGroup, Array] = {}

    @property
    def margins(self) -> dict[int, Array]:
        """By field, the probability of each level."""
        return {
            j: _margin(grid, axis).ravel()
            for group, grid in self.grids.items()
            for axis, j in enumerate(group)
        }

    def reshape(self, groups: Sequence[FieldGroup], edges: frozenset[Edge]) -> bool:
        """Take on these groups and the edges within them, and return whether anything changed.

        A new group starts with its fields independent.
        """
        edges = frozenset(edge for edge in edges if any(edge[0] in group for group in groups))
        if edges == self.edges and set(groups) == set(self.grids):
            return False
        margins = {j: prior / prior.sum() for j, prior in self.prior.items()} | self.margins
        self.grids = {
            group: self.grids[group] if group in self.grids else _outer([margins[j] for j in group])
            for group in groups
        }
        self.edges, self._has_new_grids = edges, True
        return True

    def log_chances(self, patterns: PatternRows) -> dict[FieldGroup, Array]:
        """By group, its term of the log probability of each pattern."""
        terms = {}
        for group, grid in self.grids.items():
            cells = patterns.cells(group)
            if patterns.strata is not None and group in self._stratum_grids:
                by_cell = np.log(cells.grid_points @ self._stratum_grids[group] + TINY)
                terms[group] = by_cell[cells.cell_of_row, patterns.strata]
            else:
                terms[group] = np.log(cells.grid_points @ grid.ravel() + TINY)[cells.cell_of_row]
        return terms

    def update(self, patterns: PatternRows, counts: Array, discount: float = 0) -> None:
        """Take an M-step toward the patterns' counts, less ``discount`` pairs at each level."""
        for _ in range(_STEPS_FOR_NEW_GRIDS if self._has_new_grids else 1):
            for group in self.grids:
                cells = patterns.cells(group)
                cell_counts = np.bincount(cells.cell_of_row, counts)
                self.grids[group] = self._fitted_grid(group, cells, cell_counts, discount)
        self._has_new_grids = False

    def update_strata(
        self, patterns: PatternRows, counts: Array, stratum_count: int, pooled_pairs: float
    ) -> None:
        """Fit each stratum separately, as if it also had ``pooled_pairs`` pairs of all strata."""
        assert patterns.strata is not None
        self._stratum_grids = {}
        for group in self.grids:
            cells = patterns.cells(group)
            shape = stratum_count, len(cells.is_blank)
            places = np.ravel_multi_index((patterns.strata, cells.cell_of_row), shape)
            observed = np.bincount(places, counts, math.prod(shape)).reshape(shape)
            observed = observed * ~cells.is_blank
            shrunk = observed + observed.sum(axis=0) * pooled_pairs / (observed.sum() + TINY_COUNT)
            # At the size of all strata together, the prior weighs no more here than it does there.
            shrunk *= observed.sum() / (shrunk.sum(axis=1, keepdims=True) + TINY_COUNT)
            grids = [self._fitted_grid(group, cells, row, discount=0).ravel() for row in shrunk]
            self._stratum_grids[group] = np.column_stack(grids)

    def _fitted_grid(
        self, group: FieldGroup, cells: GroupCells, cell_counts: Array, discount: float
    ) -> Array:
        """A group's probabilities after one step of EM on the counts of its cells."""
        # A cell with blanks spreads its count over its grid points, by their present probabilities.
        grid = self.grids[group]
        cell_chances = cells.grid_points @ grid.ravel() + _LEAST_CELL_PROBABILITY
        count_ratios = cell_counts * ~cells.is_blank / cell_chances
        grid_counts = grid * (count_ratios @ cells.grid_points).reshape(grid.shape)

        observed_margins = [_margin(grid_counts, axis).ravel() for axis in range(grid.ndim)]
        smoothed_margins = [
            np.maximum(margin - discount, 0) + self.prior[j]
            for margin, j in zip(observed_margins, group, strict=True)
        ]
        independent = _outer([margin / margin.sum() for margin in smoothed_margins])
        if grid.ndim == 1:
            return independent

        # The prior's pairs are spread so as to add no dependence.
        total = grid_counts.sum() + TINY
        without_prior = _outer([margin / total for margin in observed_margins]) * total
        prior_counts = independent * smoothed_margins[0].sum() - without_prior
        grid_counts += np.maximum(prior_counts, 0) + _INDEPENDENT_PAIRS * independent

        # A tree is the product of its margins, and of each edge's ratio to independence.
        tree = independent
        for a, b in sorted(edge for edge in self.edges if edge[0] in group):
            axes = group.index(a), group.index(b)
            joint = _margin(grid_counts, *axes)
            tree = tree * (joint / joint.sum() / (_margin(independent, *axes) + TINY))
        return tree / tree.sum()
