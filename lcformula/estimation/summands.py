"""The three kinds of term in a row's log probability: variables, groups and covariates.

Each is laid over fixed rows. Its ``evaluate`` gives a :class:`Summand` for a batch of parameters.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from lcformula._typing import Array
from lcformula.components.cells import incidence
from lcformula.components.loglinear import LogLinear
from lcformula.components.membership import Membership
from lcformula.components.probit import EXACT, Probit
from lcformula.estimation.layout import ALWAYS, CERTAIN, WITH_CLASS, Layout
from lcformula.estimation.structure import Factor
from lcformula.patterns.distinct import distinct_rows
from lcformula.patterns.table import Rows

# With more levels a field than this, a sparse product with their indicators is the quicker.
_MOST_DENSE_LEVELS = 10


class Floors:
    """For each factor, the least log probability that any of its cells may have."""

    def __init__(self, layout: Layout, by_factor: Mapping[Factor, float]):
        self.by_factor, self.by_cell = by_factor, np.full(len(layout.cell_params), -np.inf)
        for factor, cells in layout.factor_cells.items():
            self.by_cell[cells] = by_factor[factor]


class Summand(Protocol):
    """One kind of term at a batch of parameters. Weights are (batch, components, rows)."""

    log_prob: Array
    """(batch, components, rows)"""

    def add_gradient(self, weights: Array, gradient: Array) -> None:
        """Add that of the weighted sum of ``log_prob`` to (batch, parameters)."""

    def add_hessian(self, weights: Array, hessian: Array) -> None:
        """Add that of the weighted sum of ``log_prob`` to (batch, parameters, parameters)."""

    def write_slots(self, rows: slice, slots: Array) -> None:
        """Write these rows' gradients into (batch, slots, rows)."""


class CategoricalSummand:
    """All categorical variables at once, as a product with the rows' indicators."""

    def __init__(self, layout: Layout, rows: Rows):
        self.layout, self._rows = layout, rows
        is_sparse = len(layout.feature_fields) > _MOST_DENSE_LEVELS * len(layout.first_features)
        self.features: Any = self._sparse() if is_sparse else self._dense().astype(float)

    def _dense(self) -> Array:
        """(features, rows)"""
        layout, codes = self.layout, self._rows.codes
        features = np.zeros((layout.table.shape[1], len(codes)), dtype=bool)
        levels = layout.feature_levels.astype(codes.dtype)[:, None]
        np.equal(codes.T[layout.feature_fields], levels, out=features[:WITH_CLASS])
        features[WITH_CLASS], features[ALWAYS] = self._rows.design is not None, True
        return features

    def _sparse(self) -> Any:
        """The same, with an entry for each lone field and each of the two constants."""
        layout, count = self.layout, self.layout.table.shape[1]
        codes = self._rows.codes[:, list(layout.first_features)]
        values = np.ones((len(codes), codes.shape[1] + 2))
        values[:, :-2], values[:, -2] = codes >= 0, self._rows.design is not None
        places: Array = np.empty(values.shape, dtype=int)
        places[:, :-2] = np.maximum(codes, 0) + np.array([*layout.first_features.values()])
        places[:, -2:] = count + WITH_CLASS, count + ALWAYS
        ends = np.arange(len(codes) + 1) * places.shape[1]
        return sparse.csc_array((values.ravel(), places.ravel(), ends), (count, len(codes)))

    @cached_property
    def flags(self) -> tuple[Array, Array]:
        """Whether each slot's level is chosen, and its variable observed: (slots, rows)."""
        chosen, slots = self._dense(), self.layout.slots
        observed = chosen.copy()
        observed[:WITH_CLASS] = (self._rows.codes.T >= 0)[self.layout.feature_fields]
        return chosen[slots.chosen], observed[slots.observed]

    def evaluate(self, params: Array, floors: Floors | None) -> Summand:
        return _CategoricalAt(self, params, floors)


class _CategoricalAt:
    def __init__(self, variables: CategoricalSummand, params: Array, floors: Floors | None):
        self._variables, self._layout = variables, (layout := variables.layout)
        padded = np.zeros((len(params), layout.size + 1))
        padded[:, :-1] = params
        logits = padded.take(layout.cell_params, 1)
        normalisers = np.logaddexp.reduceat(logits, layout.first_cells, 1)
        self._log_cells = log_cells = logits - normalisers.take(layout.cell_variables, 1)
        if floors is not None:
            log_cells = np.maximum(log_cells, floors.by_cell)
        table = log_cells.take(layout.table, 1)
        summed = table.reshape(-1, table.shape[2]) @ variables.features
        self.log_prob = np.ascontiguousarray(summed).reshape(*table.shape[:2], -1)

    @cached_property
    def _chances(self) -> Array:
        return np.exp(self._log_cells)

    def _tallies(self, weights: Array) -> tuple[Array, Array]:
        """For each parameter's cell, its weight and the weight that the model expects of it."""
        layout = self._layout
        by_feature = weights.reshape(-1, weights.shape[2]) @ self._variables.features.T
        seen = by_feature.reshape(len(weights), -1) @ layout.usage
        seen[:, CERTAIN] = 0
        totals = np.add.reduceat(seen, layout.first_cells, 1)
        expected = totals.take(layout.cell_variables, 1) * self._chances
        return seen.take(layout.param_cells, 1), expected.take(layout.param_cells, 1)

    def add_gradient(self, weights: Array, gradient: Array) -> None:
        gradient += np.subtract(*self._tallies(weights))

    def add_hessian(self, weights: Array, hessian: Array) -> None:
        expected, layout = self._tallies(weights)[1], self._layout
        slopes = layout.same_variable * self._chances.take(layout.param_cells, 1)[:, None]
        slopes.reshape(len(slopes), -1)[:, :: layout.size + 1] -= 1
        hessian += expected[:, :, None] * slopes

    def write_slots(self, rows: slice, slots: Array) -> None:
        """This sets every slot, and so comes before the other parts."""
        chosen, observed = self._variables.flags
        chances = self._chances.take(self._layout.slots.cells, 1)
        np.multiply(chances[:, :, None], observed[:, rows].astype(float), out=slots)
        np.subtract(chosen[:, rows].astype(float), slots, out=slots)


def factor_distribution(factor: Factor, cells: Array, accuracy: int = EXACT) -> LogLinear | Probit:
    """A factor's distribution over the given patterns of its fields."""
    if factor.design is None:
        return Probit(factor.shape, len(factor.dependence_params) == 1, cells, accuracy)
    return LogLinear(factor.design, factor.shape, cells)


class GroupSummand:
    """Factors on the same fields that differ only in their parameters, evaluated together."""

    def __init__(self, layout: Layout, factors: list[Factor], codes: Array, accuracy: int):
        self.layout, self.factors = layout, factors
        codes = codes[:, factors[0].fields]
        first, self.cells = distinct_rows(codes.T, len(codes))
        self.distribution = factor_distribution(factors[0], codes[first], accuracy)
        self.params = np.array([factor.params for factor in factors])
        components = layout.structure.components
        self.users = np.array([[f in c.factors for f in factors] for c in components], dtype=float)

    @cached_property
    def by_cell(self) -> Any:
        """(rows, cells)"""
        shape = (len(self.cells), self.distribution.size)
        return incidence(np.arange(shape[0]), self.cells, shape)

    def evaluate(self, params: Array, floors: Floors | None) -> Summand:
        return _GroupAt(self, params, floors)


def groups_of(layout: Layout, codes: Array, accuracy: int) -> list[GroupSummand]:
    alike: dict[object, list[Factor]] = {}
    for factor in layout.groups:
        design = factor.is_probit or np.asarray(factor.design).tobytes()
        alike.setdefault((factor.fields, len(factor.params), design), []).append(factor)
    return [GroupSummand(layout, factors, codes, accuracy) for factors in alike.values()]


class _GroupAt:
    def __init__(self, group: GroupSummand, params: Array, floors: Floors | None):
        self._group, self._shape = group, (len(params), len(group.factors))
        stacked = params.take(group.params, 1).reshape(-1, group.params.shape[1])
        self._cells = group.distribution.evaluate(stacked)
        log_cells = self._by_factor(self._cells.log_prob)
        if floors is not None:
            log_cells = np.maximum(log_cells, [[floors.by_factor[f]] for f in group.factors])
        self.log_prob = (group.users @ log_cells).take(group.cells, 2)

    def _by_factor(self, stacked: Array) -> Array:
        return stacked.reshape(self._shape + stacked.shape[1:])

    def _cell_weights(self, weights: Array) -> Array:
        return (self._group.users.T @ weights).reshape(-1, weights.shape[2]) @ self._group.by_cell

    def add_gradient(self, weights: Array, gradient: Array) -> None:
        slopes = self._by_factor(self._cells.gradient @ self._cell_weights(weights)[:, :, None])
        for place, params in enumerate(self._group.params):
            gradient[:, params] += slopes[:, place, :, 0]

    def add_hessian(self, weights: Array, hessian: Array) -> None:
        blocks = self._by_factor(self._cells.hessian(self._cell_weights(weights)))
        for place, params in enumerate(self._group.params):
            hessian[:, params[:, None], params] += blocks[:, place]

    def write_slots(self, rows: slice, slots: Array) -> None:
        group = self._group
        gradients = self._by_factor(self._cells.gradient.take(group.cells[rows], 2))
        for place, factor in enumerate(group.factors):
            for span in group.layout.slots.of_groups[factor].values():
                slots[:, span] = gradients[:, place]


class CovariateSummand:
    """Class shares that depend on each row's covariates."""

    def __init__(self, layout: Layout, design: Array):
        self.layout, self.columns = layout, np.ascontiguousarray(design.T, dtype=float)

    def evaluate(self, params: Array, floors: Floors | None) -> Summand:
        return _CovariatesAt(self, params)


class _CovariatesAt:
    def __init__(self, covariates: CovariateSummand, params: Array):
        self._layout, self._columns = covariates.layout, covariates.columns
        structure = self._layout.structure
        self._params, self._members = structure.membership.ravel(), structure.class_indicator
        self._shares = Membership(params.take(structure.membership, 1), self._columns)
        self.log_prob = self._members.T @ self._shares.log_prob

    def add_gradient(self, weights: Array, gradient: Array) -> None:
        gradient[:, self._params] += self._shares.gradient(self._members @ weights)

    def add_hessian(self, weights: Array, hessian: Array) -> None:
        hessian[:, self._params[:, None], self._params] += self._shares.hessian(weights.sum(axis=1))

    def write_slots(self, rows: slice, slots: Array) -> None:
        columns = self._columns[:, rows]
        for span in self._layout.slots.of_classes:
            slots[:, span] = columns[: span.stop - span.start]
        slopes = self._shares.prob[:, 1:, None, rows] * -columns
        slots[:, self._layout.slots.shared] = slopes.reshape(len(slots), len(self._params), -1)
