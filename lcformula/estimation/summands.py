"""The three kinds of summand in a row's log probability: variables, groups and covariates.

Each is made for fixed rows. Its ``evaluate`` gives a :class:`SummandAt` for a batch of parameter
vectors. :mod:`lcformula.estimation.layout` explains variables, cells, features and slots.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from lcformula._typing import Array
from lcformula.components.cells import Distribution, incidence
from lcformula.components.loglinear import LogLinear
from lcformula.components.membership import Membership
from lcformula.components.probit import EXACT, Probit
from lcformula.estimation.layout import ALWAYS, CERTAIN, WITH_CLASS, Layout
from lcformula.estimation.parts import Factor
from lcformula.patterns.distinct import distinct_rows
from lcformula.patterns.table import Rows

# If the lone fields have more levels than this on average, a sparse product with their indicators
# is quicker than a dense one.
_MOST_DENSE_LEVELS = 10


class Floors:
    """The least log probability that any cell of each factor may have, for scoring.

    ``by_cell`` repeats the floors of the lone fields for each cell of the layout.
    """

    def __init__(self, layout: Layout, by_factor: Mapping[Factor, float]):
        self.by_factor = by_factor
        self.by_cell = np.full(len(layout.cell_params), -np.inf)
        for factor, cells in layout.factor_cells.items():
            self.by_cell[cells] = by_factor[factor]


class SummandAt(Protocol):
    """A summand at a batch of parameter vectors. All ``weights`` are (batch, components, rows)."""

    log_prob: Array
    """What it adds to the log probabilities: (batch, components, rows)."""

    def add_gradient(self, weights: Array, gradient: Array) -> None:
        """Add the gradient of the weighted sum of ``log_prob`` to (batch, parameters)."""

    def add_hessian(self, weights: Array, hessian: Array) -> None:
        """Add the Hessian of that sum to (batch, parameters, parameters)."""

    def write_slots(self, rows: slice, slots: Array) -> None:
        """Write the gradients of these rows into (batch, slots, rows)."""


class CategoricalSummand:
    """All categorical variables at once, as a product with the (features, rows) ``features``."""

    def __init__(self, layout: Layout, rows: Rows):
        self.layout, self._rows = layout, rows
        is_sparse = len(layout.feature_fields) > _MOST_DENSE_LEVELS * len(layout.first_features)
        self.features: Any = (
            self._sparse_features() if is_sparse else self._dense_features().astype(float)
        )

    def _dense_features(self) -> Array:
        layout, codes = self.layout, self._rows.codes
        features = np.zeros((layout.feature_cells.shape[1], len(codes)), dtype=bool)
        levels = layout.feature_levels.astype(codes.dtype)[:, None]
        np.equal(codes.T[layout.feature_fields], levels, out=features[:WITH_CLASS])
        features[WITH_CLASS] = self._rows.design is not None
        features[ALWAYS] = True
        return features

    def _sparse_features(self) -> Any:
        """Each row has an entry for every lone field, then one for WITH_CLASS and for ALWAYS."""
        layout, n_features = self.layout, self.layout.feature_cells.shape[1]
        codes = self._rows.codes[:, list(layout.first_features)]
        values = np.ones((len(codes), codes.shape[1] + 2))
        # A missing field keeps its entry, with a value of 0, so that all rows are equally long.
        values[:, :-2] = codes >= 0
        values[:, -2] = self._rows.design is not None
        indices: Array = np.empty(values.shape, dtype=int)
        indices[:, :-2] = np.maximum(codes, 0) + np.array([*layout.first_features.values()])
        indices[:, -2:] = n_features + WITH_CLASS, n_features + ALWAYS
        bounds = np.arange(len(codes) + 1) * indices.shape[1]
        return sparse.csc_array((values.ravel(), indices.ravel(), bounds), (n_features, len(codes)))

    @cached_property
    def slot_flags(self) -> tuple[Array, Array]:
        """Whether a row has each slot's level, and has its variable at all: (slots, rows) each."""
        has_level, slots = self._dense_features(), self.layout.slots
        is_observed = has_level.copy()
        is_observed[:WITH_CLASS] = (self._rows.codes.T >= 0)[self.layout.feature_fields]
        return has_level[slots.level_features], is_observed[slots.observed_features]

    def evaluate(self, params: Array, floors: Floors | None) -> SummandAt:
        return _CategoricalAt(self, params, floors)


class _CategoricalAt:
    def __init__(self, summand: CategoricalSummand, params: Array, floors: Floors | None):
        layout = summand.layout
        self._summand, self._layout = summand, layout
        # The added column holds the log odds of the reference cells, which are 0.
        padded = np.zeros((len(params), layout.size + 1))
        padded[:, :-1] = params
        logits = padded.take(layout.cell_params, 1)
        normalisers = np.logaddexp.reduceat(logits, layout.first_cells, 1)
        self._log_cells = log_cells = logits - normalisers.take(layout.cell_variables, 1)
        if floors is not None:
            log_cells = np.maximum(log_cells, floors.by_cell)
        by_feature = log_cells.take(layout.feature_cells, 1)
        by_row = by_feature.reshape(-1, by_feature.shape[2]) @ summand.features
        self.log_prob = np.ascontiguousarray(by_row).reshape(*by_feature.shape[:2], -1)

    @cached_property
    def _cell_prob(self) -> Array:
        return np.exp(self._log_cells)

    def _cell_weights(self, weights: Array) -> tuple[Array, Array]:
        """The observed and the expected weight of each parameter's cell: (batch, parameters)."""
        layout = self._layout
        by_feature = weights.reshape(-1, weights.shape[2]) @ self._summand.features.T
        observed = by_feature.reshape(len(weights), -1) @ layout.cell_incidence
        observed[:, CERTAIN] = 0
        by_variable = np.add.reduceat(observed, layout.first_cells, 1)
        expected = by_variable.take(layout.cell_variables, 1) * self._cell_prob
        return observed.take(layout.param_cells, 1), expected.take(layout.param_cells, 1)

    def add_gradient(self, weights: Array, gradient: Array) -> None:
        observed, expected = self._cell_weights(weights)
        gradient += observed - expected

    def add_hessian(self, weights: Array, hessian: Array) -> None:
        # Within a variable of total weight n, the multinomial's Hessian is n p_i (p_j - [i == j]).
        expected, layout = self._cell_weights(weights)[1], self._layout
        slopes = layout.same_variable * self._cell_prob.take(layout.param_cells, 1)[:, None]
        diagonal = slopes.reshape(len(slopes), -1)[:, :: layout.size + 1]
        diagonal -= 1
        hessian += expected[:, :, None] * slopes

    def write_slots(self, rows: slice, slots: Array) -> None:
        """This sets every slot, and so must come before the other summands."""
        has_level, is_observed = self._summand.slot_flags
        slot_prob = self._cell_prob.take(self._layout.slots.cells, 1)
        np.multiply(slot_prob[:, :, None], is_observed[:, rows].astype(float), out=slots)
        np.subtract(has_level[:, rows].astype(float), slots, out=slots)


def factor_distribution(factor: Factor, cells: Array, accuracy: int = EXACT) -> Distribution:
    """A factor's distribution over ``cells``, which are (cells, fields) patterns of its fields."""
    if factor.design is None:
        return Probit(factor.shape, len(factor.dependence_params) == 1, cells, accuracy)
    return LogLinear(factor.design, factor.shape, cells)


class GroupSummand:
    """Factors on the same fields that differ only in their parameters, evaluated as one batch.

    Attributes
    ----------
    distribution : LogLinear or Probit
        Its cells are the distinct patterns that the rows have in these fields.
    row_cells : (rows,) array
        The cell of each row.
    params : (factors, parameters of one factor) array
        The indices of each factor's parameters.
    has_factor : (components, factors) array
        1 where a component has a factor.
    """

    def __init__(self, layout: Layout, factors: list[Factor], codes: Array, accuracy: int):
        self.layout, self.factors = layout, factors
        codes = codes[:, factors[0].fields]
        first_rows, self.row_cells = distinct_rows(codes.T, len(codes))
        self.distribution = factor_distribution(factors[0], codes[first_rows], accuracy)
        self.params = np.array([factor.params for factor in factors])
        has_factor = [
            [factor in component.factors for factor in factors]
            for component in layout.structure.components
        ]
        self.has_factor = np.array(has_factor, dtype=float)

    @cached_property
    def cell_incidence(self) -> Any:
        """``row_cells`` as a (rows, cells) matrix, which sums by cell."""
        shape = (len(self.row_cells), self.distribution.size)
        return incidence(np.arange(shape[0]), self.row_cells, shape)

    def evaluate(self, params: Array, floors: Floors | None) -> SummandAt:
        return _GroupAt(self, params, floors)


def group_summands(layout: Layout, codes: Array, accuracy: int) -> list[GroupSummand]:
    """A summand for each set of factors that have the same fields and the same form."""
    factors_by_form: dict[object, list[Factor]] = {}
    for factor in layout.group_factors:
        design = None if factor.design is None else factor.design.tobytes()
        factors_by_form.setdefault((factor.fields, len(factor.params), design), []).append(factor)
    return [GroupSummand(layout, factors, codes, accuracy) for factors in factors_by_form.values()]


class _GroupAt:
    """The distribution sees one long batch, with a member for each parameter vector and factor."""

    def __init__(self, summand: GroupSummand, params: Array, floors: Floors | None):
        self._summand, self._shape = summand, (len(params), len(summand.factors))
        stacked = params.take(summand.params, 1).reshape(-1, summand.params.shape[1])
        self._cells = summand.distribution.evaluate(stacked)
        log_cells = self._by_factor(self._cells.log_prob)
        if floors is not None:
            factor_floors = [[floors.by_factor[factor]] for factor in summand.factors]
            log_cells = np.maximum(log_cells, factor_floors)
        self.log_prob = (summand.has_factor @ log_cells).take(summand.row_cells, 2)

    def _by_factor(self, stacked: Array) -> Array:
        """Reshape (batch * factors, ...) to (batch, factors, ...)."""
        return stacked.reshape(self._shape + stacked.shape[1:])

    def _cell_weights(self, weights: Array) -> Array:
        """Sum (batch, components, rows) weights to (batch * factors, cells)."""
        by_factor = self._summand.has_factor.T @ weights
        return by_factor.reshape(-1, weights.shape[2]) @ self._summand.cell_incidence

    def add_gradient(self, weights: Array, gradient: Array) -> None:
        slopes = self._by_factor(self._cells.gradient @ self._cell_weights(weights)[:, :, None])
        for i, params in enumerate(self._summand.params):
            gradient[:, params] += slopes[:, i, :, 0]

    def add_hessian(self, weights: Array, hessian: Array) -> None:
        blocks = self._by_factor(self._cells.hessian(self._cell_weights(weights)))
        for i, params in enumerate(self._summand.params):
            hessian[:, params[:, None], params] += blocks[:, i]

    def write_slots(self, rows: slice, slots: Array) -> None:
        summand = self._summand
        gradients = self._by_factor(self._cells.gradient.take(summand.row_cells[rows], 2))
        for i, factor in enumerate(summand.factors):
            for span in summand.layout.slots.group_spans[factor]:
                slots[:, span] = gradients[:, i]


class CovariateSummand:
    """Class shares that depend on each row's covariates. ``columns`` is (covariates, rows)."""

    def __init__(self, layout: Layout, design: Array):
        self.layout, self.columns = layout, np.ascontiguousarray(design.T, dtype=float)

    def evaluate(self, params: Array, floors: Floors | None) -> SummandAt:
        return _CovariatesAt(self, params)


class _CovariatesAt:
    def __init__(self, summand: CovariateSummand, params: Array):
        self._layout, self._columns = summand.layout, summand.columns
        structure = self._layout.structure
        self._params = structure.membership.ravel()
        self._class_indicator = structure.class_indicator
        self._shares = Membership(params.take(structure.membership, 1), self._columns)
        self.log_prob = self._class_indicator.T @ self._shares.log_prob

    def add_gradient(self, weights: Array, gradient: Array) -> None:
        gradient[:, self._params] += self._shares.gradient(self._class_indicator @ weights)

    def add_hessian(self, weights: Array, hessian: Array) -> None:
        hessian[:, self._params[:, None], self._params] += self._shares.hessian(weights.sum(axis=1))

    def write_slots(self, rows: slice, slots: Array) -> None:
        columns = self._columns[:, rows]
        for span in self._layout.slots.membership_spans:
            # Class 0 is the reference, and so the spans of its components are empty.
            slots[:, span] = columns[: span.stop - span.start]
        slopes = self._shares.prob[:, 1:, None, rows] * -columns
        slots[:, self._layout.slots.shared_span] = slopes.reshape(len(slots), len(self._params), -1)
