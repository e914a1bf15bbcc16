"""Index arrays that let a mixture evaluate all its categorical variables in one product.

They depend on the structure alone, and so serve for any rows. The terms used here are:

variable
    A categorical distribution whose parameters are log odds against its first outcome.
cell
    One outcome of one variable.
feature
    A fact of a row that is 0 or 1, such as "the field zip is at level 2".
slot
    One entry of the gradient of one component's log probability.
"""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.components.cells import incidence
from lcformula.estimation.parts import Component, Factor
from lcformula.estimation.structure import Structure

# A row's features are the levels of the lone fields, and then these three, counted from the end.
# WITH_CLASS is 1 if the row's probability includes that of its class, and 0 if it is conditional.
WITH_CLASS, ALWAYS, NEVER = -3, -2, -1
# The first cell is the only outcome of its variable. With a log probability of 0, it stands in
# wherever a feature adds nothing.
CERTAIN = 0
# A fit lays its structure over several sets of rows, and a comparison goes back and forth
# between a few structures.
_CACHED_LAYOUTS = 8


class Layout:
    """The categorical variables of a structure, with their cells laid end to end.

    The variables are the lone fields, which no term joins to another; the component within each
    class; and the class itself, unless it has covariates.

    Attributes
    ----------
    size : int
        The number of parameters.
    group_factors : list of Factor
        The factors of several fields, which are not among the variables.
    factor_cells : dict
        The cells of each factor of one field.
    share_cells : list of lists
        For each class, the cell of each of its components.
    class_cells : list
        The cell of each class.
    cell_params : (cells,) array
        The parameter that is each cell's log odds, or ``size`` for a reference cell.
    first_cells : (variables,) array
        Where each variable's cells begin.
    cell_variables : (cells,) array
        The variable of each cell.
    feature_fields, feature_levels : (features - 3,) arrays
        The field and the level that each feature indicates.
    first_features : dict
        Where each lone field's features begin.
    feature_cells : (components, features) array
        The cell whose probability each feature brings into each component.
    """

    def __init__(self, structure: Structure):
        self.structure, self.size = structure, len(structure.parameters)
        self.has_covariates = structure.classes > 1 and structure.membership.shape[1] > 1
        lone_factors = [factor for factor in structure.factors if len(factor.fields) == 1]
        self.group_factors = [factor for factor in structure.factors if len(factor.fields) > 1]

        self._cell_params, self._first_cells = [self.size], [CERTAIN]
        self.factor_cells = {factor: self._add_variable(factor.params) for factor in lone_factors}
        self.share_cells = [
            self._add_variable(structure.shares(klass)) for klass in range(structure.classes)
        ]
        self.class_cells = [CERTAIN] * structure.classes
        if not self.has_covariates:
            self.class_cells = self._add_variable(structure.membership[:, 0].tolist())
        self.cell_params = np.array(self._cell_params)
        self.first_cells = np.array(self._first_cells)
        self.cell_variables = (self.cell_params == self.size).cumsum() - 1

        sizes = {factor.fields[0]: factor.shape[0] for factor in lone_factors}
        features = [(field, level) for field, size in sizes.items() for level in range(size)]
        self.feature_fields, self.feature_levels = np.array(features, dtype=int).reshape(-1, 2).T
        self.first_features = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))
        self.feature_cells = np.array(list(map(self._component_cells, structure.components)))

    def _add_variable(self, params: Sequence[int]) -> list[int]:
        """Add a variable with these log odds, and return its cells."""
        if not params:
            return [CERTAIN]
        self._first_cells.append(len(self._cell_params))
        self._cell_params += [self.size, *params]
        return list(range(self._first_cells[-1], len(self._cell_params)))

    def _component_cells(self, component: Component) -> list[int]:
        """A component's row of ``feature_cells``."""
        level_cells, klass = [CERTAIN] * len(self.feature_fields), component.klass
        for factor in component.factors:
            if len(factor.fields) == 1:
                first = self.first_features[factor.fields[0]]
                level_cells[first : first + factor.shape[0]] = self.factor_cells[factor]
        position = [None, *self.structure.shares(klass)].index(component.share)
        return [*level_cells, self.class_cells[klass], self.share_cells[klass][position], CERTAIN]

    @cached_property
    def cell_incidence(self) -> Any:
        """``feature_cells`` as a (components * features, cells) matrix, which sums by cell."""
        cells = self.feature_cells.ravel()
        return incidence(np.arange(len(cells)), cells, (len(cells), len(self.cell_params)))

    @cached_property
    def param_cells(self) -> Array:
        """The cell of each parameter, or CERTAIN for those of groups and covariates."""
        cells = np.full(self.size + 1, CERTAIN)
        cells[self.cell_params] = np.arange(len(self.cell_params))
        return cells[:-1]

    @cached_property
    def same_variable(self) -> Array:
        """A (parameters, parameters) matrix with 1 where two belong to one variable."""
        variables = self.cell_variables[self.param_cells]
        return (variables[:, None] == variables) * (self.param_cells != CERTAIN) * 1.0

    @cached_property
    def slots(self) -> "Slots":
        return Slots(self)


class _Slot(NamedTuple):
    """The derivative in ``param``, which is ``level_feature - observed_feature * P(cell)``.

    With the defaults it is 0. Groups and covariates then write their derivatives over it.
    """

    param: int
    level_feature: int = NEVER
    observed_feature: int = NEVER
    cell: int = CERTAIN


class Slots:
    """The entries of the components' gradients, one component after the other.

    Last comes what all components share: the gradient of the normaliser of the class shares.
    Without it, each component would need a slot for the parameters of every other class.

    Attributes
    ----------
    component_spans : list of slices
        The slots of each component.
    shared_span : slice
        The slots that all components share.
    group_spans : dict
        For each factor of several fields, its slots in each component that has it.
    membership_spans : list of slices
        For each component, the slots of the coefficients of its class's membership.
    params, level_features, observed_features, cells : (slots,) arrays
        As in ``_Slot``. Among ``observed_features``, a level stands for any level of its field.
    param_incidence : (slots, parameters) array
        Sums the slots by parameter.
    """

    def __init__(self, layout: Layout):
        structure, self._layout = layout.structure, layout
        self._slots: list[_Slot] = []
        self.component_spans: list[slice] = []
        self.membership_spans: list[slice] = []
        self.group_spans: dict[Factor, list[slice]] = {
            factor: [] for factor in layout.group_factors
        }
        for component in structure.components:
            self._add_component(component)
        self.shared_span = self._add(
            [
                _Slot(param, NEVER, WITH_CLASS, layout.class_cells[klass])
                for klass, params in enumerate(structure.membership.tolist(), 1)
                for param in params
            ]
        )
        columns = np.array(self._slots, dtype=int).T
        self.params, self.level_features, self.observed_features, self.cells = columns
        self.param_incidence = np.zeros((len(self.params), layout.size))
        self.param_incidence[np.arange(len(self.params)), self.params] = 1

    @cached_property
    def _pair_indices(self) -> Array:
        """Where each pair of slots falls in a flattened (parameters, parameters) matrix."""
        return (self.params[:, None] * self._layout.size + self.params).ravel()

    def sum_by_parameter(self, matrices: Array) -> Array:
        """Sum (..., slots, slots) matrices into (..., parameters, parameters)."""
        size, batch_shape = self._layout.size, matrices.shape[:-2]
        entries = math.prod(batch_shape) * size**2
        indices = np.arange(0, entries, size**2)[:, None] + self._pair_indices
        sums = np.bincount(indices.ravel(), matrices.ravel(), entries)
        return sums.reshape(*batch_shape, size, size)

    def _add(self, slots: list[_Slot]) -> slice:
        """Append some slots, and return their span."""
        self._slots += slots
        return slice(len(self._slots) - len(slots), len(self._slots))

    def _add_component(self, component: Component) -> None:
        layout, klass, start = self._layout, component.klass, len(self._slots)
        for factor in component.factors:
            if len(factor.fields) > 1:
                self.group_spans[factor].append(self._add([*map(_Slot, factor.params)]))
                continue
            first, cells = layout.first_features[factor.fields[0]], layout.factor_cells[factor]
            self._slots += [
                _Slot(param, first + level, first, cells[level])
                for level, param in enumerate(factor.params, 1)
            ]
        for position, share in enumerate(layout.structure.shares(klass), 1):
            feature = ALWAYS if share == component.share else NEVER
            self._slots.append(_Slot(share, feature, ALWAYS, layout.share_cells[klass][position]))
        membership = layout.structure.membership[klass - 1].tolist() if klass else []
        self.membership_spans.append(self._add([_Slot(param, WITH_CLASS) for param in membership]))
        self.component_spans.append(slice(start, len(self._slots)))


@lru_cache(maxsize=_CACHED_LAYOUTS)
def layout_of(structure: Structure) -> Layout:
    """The layout of a structure, built once for as long as the structure is in use."""
    return Layout(structure)
