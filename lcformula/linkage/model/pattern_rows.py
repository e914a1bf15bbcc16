"""Patterns as rows of level codes, with what EM computes from them in every iteration."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from lcformula._typing import Array
from lcformula.components.loglinear import grid_points
from lcformula.linkage.model.likeness import upper_half_start
from lcformula.patterns.distinct import distinct_rows

# An edge is two fields that interact, the earlier one first. A group is fields that edges connect.
Edge = tuple[int, int]
FieldGroup = tuple[int, ...]

# Expected counts are never quite 0, so a level counts toward degrees of freedom only above this.
_OCCUPIED_COUNT = 0.5
# The BIC's penalty is taken at no fewer pairs than this, where it is about that of the AIC.
_LEAST_BIC_PAIRS = 8


class GroupCells(NamedTuple):
    """The distinct combinations of levels, blanks included, that rows have on a group of fields.

    Attributes
    ----------
    cell_of_row : (rows,) array
        The cell that each row falls in.
    grid_points : sparse (cells, grid points) array
        It has a 1 for each complete combination of levels that a cell could be, given its blanks.
    is_blank : (cells,) bool array
        Whether a cell is blank on all fields of the group.
    """

    cell_of_row: Array
    grid_points: Any
    is_blank: Array


class PatternRows:
    """Rows of level codes, on which distributions are evaluated again and again.

    Parameters
    ----------
    codes : (rows, fields) array
        The levels, with -1 for a blank.
    sizes : sequence of int
        The number of levels of each field.
    are_pairs : bool
        Whether the rows are patterns of compared pairs, and not made up to ask for margins.
    strata : (rows,) array, optional
        The pair of files of each row, where there are several.
    """

    def __init__(
        self,
        codes: Array,
        sizes: Sequence[int],
        are_pairs: bool = False,
        strata: Array | None = None,
    ):
        self.codes, self.sizes, self.are_pairs, self.strata = codes, list(sizes), are_pairs, strata
        self._cells: dict[FieldGroup, GroupCells] = {}

    def __len__(self) -> int:
        return len(self.codes)

    def cells(self, group: FieldGroup) -> GroupCells:
        """The rows' cells on a group of fields. They are computed once for each group."""
        if group not in self._cells:
            first_rows, cell_of_row = distinct_rows(self.codes.T[list(group)], len(self))
            codes, shape = self.codes[first_rows][:, group], tuple(self.sizes[j] for j in group)
            points, cell_of_point = grid_points(shape, codes)
            entries = np.ones(len(points)), (cell_of_point, points)
            incidence = sparse.csr_array(entries, (len(codes), math.prod(shape)))
            self._cells[group] = GroupCells(cell_of_row, incidence, codes.max(axis=1) < 0)
        return self._cells[group]

    @cached_property
    def agrees(self) -> Array:
        """Whether each row is at the top level of each field."""
        return self.codes == np.array(self.sizes) - 1

    @cached_property
    def in_upper_half(self) -> Array:
        """Whether each row is in the upper half of each field's levels."""
        return self.codes >= np.array([upper_half_start(size) for size in self.sizes])

    @cached_property
    def _indicators(self) -> Array:
        """A (levels of all fields, rows) array that has a 1 where a row is at a level."""
        by_field = zip(self.codes.T, self.sizes, strict=True)
        indicators = [codes == np.arange(size)[:, None] for codes, size in by_field]
        return np.vstack(indicators).astype(float)

    def margins(self, counts: Array) -> list[Array]:
        """For each field, the sum of the rows' counts at each of its levels."""
        return np.split(self._indicators @ counts, np.cumsum(self.sizes)[:-1])

    def associations(self, counts: Array, penalty_factor: float = 1) -> dict[Edge, float]:
        """The strength, from 0 to 1, of each pair of fields that is dependent by the BIC.

        The strength is their mutual information over the smaller of their entropies. The BIC's
        penalty is multiplied by ``penalty_factor``, for counts that overstate their evidence.
        """
        crossed = (self._indicators * counts) @ self._indicators.T
        starts, strengths = np.cumsum([0, *self.sizes]), {}
        for a, b in combinations(range(len(self.sizes)), 2):
            table = crossed[starts[a] : starts[a + 1], starts[b] : starts[b + 1]]
            rows, columns, total = table.sum(axis=1), table.sum(axis=0), table.sum()
            if total < 1:
                continue
            row_entropy, column_entropy, joint_entropy = (
                -xlogy(part, part / total).sum() for part in (rows, columns, table)
            )
            information = row_entropy + column_entropy - joint_entropy
            freedom = ((rows > _OCCUPIED_COUNT).sum() - 1) * ((columns > _OCCUPIED_COUNT).sum() - 1)
            penalty = penalty_factor * freedom * math.log(max(total, _LEAST_BIC_PAIRS)) / 2
            if freedom > 0 and information > penalty:
                strengths[a, b] = information / min(row_entropy, column_entropy)
        return strengths
