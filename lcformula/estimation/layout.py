"""Where a structure's numbers lie in the arrays of a mixture, whatever its rows."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.components.cells import incidence
from lcformula.estimation.structure import Component, Factor, Structure

# A row's features are the levels of the lone fields, and then these three, counted from the end.
# The first is off in rows that are conditional on their class.
WITH_CLASS, ALWAYS, NEVER = -3, -2, -1
# The cell before all others is a variable of its own, and so has probability 1.
CERTAIN = 0


class Layout:
    """The categorical variables of a structure, with their cells laid end to end.

    The variables are the lone fields, which no term joins to another; the component within each
    class; and the class itself, unless it has covariates.

    Attributes
    ----------
    cell_params : (cells,) array
        The parameter that is each cell's log odds, or one past the last for a reference cell.
    first_cells : (variables,) array
    cell_variables : (cells,) array
    feature_fields, feature_levels : (features - 3,) arrays
    table : (components, features) array
        The cell whose probability each feature brings into each component.
    """

    def __init__(self, structure: Structure):
        self.structure, self.size = structure, len(structure.parameters)
        self.has_covariates = structure.classes > 1 and structure.membership.shape[1] > 1
        self._params, self._firsts = [self.size], [CERTAIN]
        lone = [factor for factor in structure.factors if len(factor.fields) == 1]
        self.groups = [factor for factor in structure.factors if len(factor.fields) > 1]
        self.factor_cells = {factor: self._add_variable(factor.params) for factor in lone}
        self.share_cells = [
            self._add_variable(structure.shares(klass)) for klass in range(structure.classes)
        ]
        self.class_cells = [CERTAIN] * structure.classes
        if not self.has_covariates:
            self.class_cells = self._add_variable(structure.membership[:, 0].tolist())
        self.cell_params, self.first_cells = np.array(self._params), np.array(self._firsts)
        self.cell_variables = (self.cell_params == self.size).cumsum() - 1

        sizes = {factor.fields[0]: factor.shape[0] for factor in lone}
        features = [(field, level) for field, size in sizes.items() for level in range(size)]
        self.feature_fields, self.feature_levels = np.array(features, dtype=int).reshape(-1, 2).T
        self.first_features = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))
        self.table = np.array([self._cells_of(c, len(features)) for c in structure.components])

    def _add_variable(self, params: Sequence[int]) -> list[int]:
        if not params:
            return [CERTAIN]
        self._firsts.append(len(self._params))
        self._params += [self.size, *params]
        return list(range(self._firsts[-1], len(self._params)))

    def _cells_of(self, component: Component, levels: int) -> list[int]:
        cells, klass = [CERTAIN] * levels, component.klass
        for factor in component.factors:
            if len(factor.fields) == 1:
                first = self.first_features[factor.fields[0]]
                cells[first : first + factor.shape[0]] = self.factor_cells[factor]
        place = [None, *self.structure.shares(klass)].index(component.share)
        return [*cells, self.class_cells[klass], self.share_cells[klass][place], CERTAIN]

    @cached_property
    def usage(self) -> Any:
        """``table`` as a (components * features, cells) matrix, which adds up weights by cell."""
        shape = (self.table.size, len(self.cell_params))
        return incidence(np.arange(self.table.size), self.table.ravel(), shape)

    @cached_property
    def param_cells(self) -> Array:
        """The cell of each parameter, or CERTAIN for those of groups and covariates."""
        cells = np.full(self.size + 1, CERTAIN)
        cells[self.cell_params] = np.arange(len(self.cell_params))
        return cells[:-1]

    @cached_property
    def same_variable(self) -> Array:
        """(parameters, parameters): 1 where two belong to one variable."""
        variables = self.cell_variables[self.param_cells]
        return (variables[:, None] == variables) * (self.param_cells != CERTAIN) * 1.0

    @cached_property
    def slots(self) -> "Slots":
        return Slots(self)


class _Slot(NamedTuple):
    """A variable's gradient is the feature ``chosen`` less P(cell) where ``observed`` holds."""

    param: int
    chosen: int = NEVER
    observed: int = NEVER
    cell: int = CERTAIN


class Slots:
    """The entries of the components' gradients, one component after the other.

    Last comes what all components share: the slope of the normaliser of the class shares.
    Without it, each component would need an entry for the parameters of every other class.

    Attributes
    ----------
    spans : list of slices
        For each component.
    shared : slice
    params : (slots,) array
    chosen, observed, cells : (slots,) arrays
        Two features and a cell. For a level, ``observed`` means any level of its field.
    placement : (slots, parameters) array
        Adds the slots up by parameter.
    of_groups : dict
        For each factor of several fields, its slots by component.
    of_classes : list of slices
        For each component, the slots of its own class's membership.
    """

    def __init__(self, layout: Layout):
        structure, self._layout = layout.structure, layout
        self._slots: list[_Slot] = []
        self.spans: list[slice] = []
        self.of_classes: list[slice] = []
        self.of_groups: dict[Factor, dict[int, slice]] = {factor: {} for factor in layout.groups}
        for component in structure.components:
            self._add_component(component)
        self.shared = self._add(
            [
                _Slot(param, NEVER, WITH_CLASS, layout.class_cells[klass])
                for klass, params in enumerate(structure.membership.tolist(), 1)
                for param in params
            ]
        )
        self.params, self.chosen, self.observed, self.cells = np.array(self._slots, dtype=int).T
        self.placement = np.zeros((len(self.params), layout.size))
        self.placement[np.arange(len(self.params)), self.params] = 1

    @cached_property
    def _pair_places(self) -> Array:
        return (self.params[:, None] * self._layout.size + self.params).ravel()

    def by_parameters(self, matrices: Array) -> Array:
        """Add (..., slots, slots) up into (..., parameters, parameters)."""
        size, leading = self._layout.size, matrices.shape[:-2]
        total = math.prod(leading) * size**2
        places = np.arange(0, total, size**2)[:, None] + self._pair_places
        return np.bincount(places.ravel(), matrices.ravel(), total).reshape(*leading, size, size)

    def _add(self, slots: list[_Slot]) -> slice:
        self._slots += slots
        return slice(len(self._slots) - len(slots), len(self._slots))

    def _add_component(self, component: Component) -> None:
        layout, klass, start = self._layout, component.klass, len(self._slots)
        for factor in component.factors:
            if len(factor.fields) > 1:
                self.of_groups[factor][len(self.spans)] = self._add([*map(_Slot, factor.params)])
                continue
            first, cells = layout.first_features[factor.fields[0]], layout.factor_cells[factor]
            self._slots += [
                _Slot(param, first + level, first, cells[level])
                for level, param in enumerate(factor.params, 1)
            ]
        for place, share in enumerate(layout.structure.shares(klass), 1):
            chosen = ALWAYS if share == component.share else NEVER
            self._slots.append(_Slot(share, chosen, ALWAYS, layout.share_cells[klass][place]))
        membership = layout.structure.membership[klass - 1].tolist() if klass else []
        self.of_classes.append(self._add([_Slot(param, WITH_CLASS) for param in membership]))
        self.spans.append(slice(start, len(self._slots)))


# A fit lays its structure over several sets of rows, and a comparison goes back and forth
# between a few structures.
@lru_cache(maxsize=8)
def layout_of(structure: Structure) -> Layout:
    return Layout(structure)
