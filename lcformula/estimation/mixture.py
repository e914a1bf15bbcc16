"""Probabilities of rows of patterns under a structure, with analytic derivatives.

Every array has a leading batch axis, so that many starts or replicates cost one pass.
"""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.components.cells import Distribution, incidence, weighted_gram
from lcformula.components.loglinear import LogLinear
from lcformula.components.membership import Membership
from lcformula.components.point_mass import point_mass_log_prob
from lcformula.components.probit import EXACT, Probit
from lcformula.estimation.structure import Factor, Structure
from lcformula.patterns.distinct import distinct_rows
from lcformula.patterns.table import Rows

_IMPOSSIBLE = -1e4


@dataclass
class _Stack:
    """Factors with one distribution, evaluated together. They differ only in their parameters."""

    distribution: Distribution
    members: list[tuple[int, ...]] = field(default_factory=list)
    params: Array = field(init=False)
    first_cell: int = 0
    first_entry: int = 0


class _Lookup(NamedTuple):
    """Where one component finds one factor's value for each row."""

    stack: _Stack
    member: int
    cells: Array

    @property
    def flat_cells(self) -> Array:
        return self.stack.first_cell + self.member * self.stack.distribution.size + self.cells

    @property
    def flat_entries(self) -> Array:
        """Places in the flattened gradients: (parameters, rows)."""
        width, size = self.stack.params.shape[1], self.stack.distribution.size
        starts = self.stack.first_entry + (self.member * width + np.arange(width)) * size
        return starts[:, None] + self.cells


@lru_cache(maxsize=128)
def _categorical(size: int) -> LogLinear:
    """One variable. Its last cell stands for any level."""
    cells = np.append(np.arange(size), -1)[:, None]
    return LogLinear(np.eye(size)[:, 1:], (size,), cells)


def factor_distribution(factor: Factor, cells: Array, accuracy: int = EXACT) -> LogLinear | Probit:
    """A factor's distribution over the given patterns of its fields."""
    if factor.design is None:
        return Probit(factor.shape, len(factor.dependence_params) == 1, cells, accuracy)
    return LogLinear(factor.design, factor.shape, cells)


class Mixture:
    """A structure laid over fixed rows, ready to be evaluated at any parameters."""

    def __init__(self, structure: Structure, rows: Rows, accuracy: int = EXACT):
        self.structure, self.rows, self.accuracy = structure, rows, accuracy
        self.length = len(rows.codes)
        self._stacks: dict[object, _Stack] = {}
        self._group_cells: dict[tuple[int, ...], tuple[Array, Array]] = {}
        self.factor_lookups = {factor: self._add_factor(factor) for factor in structure.factors}
        self._lookups = [[self.factor_lookups[f] for f in c.factors] for c in structure.components]
        self._add_mixing_weights()
        self.stacks = list(self._stacks.values())
        cells = entries = 0
        for stack in self.stacks:
            stack.params = np.array(stack.members)
            stack.first_cell, stack.first_entry = cells, entries
            cells += len(stack.members) * stack.distribution.size
            entries += stack.params.size * stack.distribution.size
        self.cells = cells
        used = [(c, lookup) for c, own in enumerate(self._lookups) for lookup in own]
        self.incidence = incidence(
            np.concatenate([lookup.flat_cells for _, lookup in used]),
            (
                np.array([c for c, _ in used])[:, None] * self.length + np.arange(self.length)
            ).ravel(),
            (cells, len(self._lookups) * self.length),
        )
        self.offset = self._offset()

    def _stack(self, key: object, params: tuple[int, ...]) -> tuple[_Stack, int]:
        stack = self._stacks[key]
        stack.members.append(params)
        return stack, len(stack.members) - 1

    def _add_categorical(self, params: tuple[int, ...]) -> tuple[_Stack, int]:
        self._stacks.setdefault(len(params), _Stack(_categorical(len(params) + 1)))
        return self._stack(len(params), params)

    def _add_factor(self, factor: Factor) -> _Lookup:
        if len(factor.fields) == 1:
            cells = self.rows.codes[:, factor.fields[0]].astype(int) % (factor.shape[0] + 1)
            return _Lookup(*self._add_categorical(factor.params), cells)
        if factor.fields not in self._group_cells:
            codes = self.rows.codes[:, factor.fields]
            first, inverse = distinct_rows(codes.T, self.length)
            self._group_cells[factor.fields] = codes[first], inverse
        patterns, inverse = self._group_cells[factor.fields]
        key = (
            factor.fields,
            len(factor.params),
            factor.is_probit or np.asarray(factor.design).tobytes(),
        )
        if key not in self._stacks:
            self._stacks[key] = _Stack(factor_distribution(factor, patterns, self.accuracy))
        return _Lookup(*self._stack(key, factor.params), inverse)

    def _add_mixing_weights(self) -> None:
        """Class and component shares are factors too, of a variable that the component fixes."""
        structure, design = self.structure, self.rows.design
        zeros = np.zeros(self.length, dtype=int)
        membership, cells, stride = None, zeros, 1
        if design is not None and structure.classes > 1:
            params = tuple(structure.membership.ravel().tolist())
            if design.shape[1] == 1:
                membership = self._add_categorical(params)
            else:
                profiles, cells = np.unique(design, axis=0, return_inverse=True)
                self._stacks["membership"] = _Stack(Membership(profiles, structure.classes))
                membership, stride = self._stack("membership", params), len(profiles)
        for klass in range(structure.classes):
            shares = structure.shares(klass)
            share = self._add_categorical(tuple(shares)) if shares else None
            for place, c in enumerate(np.flatnonzero(structure.class_indicator[klass])):
                if membership:
                    self._lookups[c].append(_Lookup(*membership, klass * stride + cells.ravel()))
                if share:
                    self._lookups[c].append(_Lookup(*share, zeros + place))

    def _offset(self) -> Array:
        """(components, rows): 0 where a component can produce a row."""
        offset = np.zeros((len(self._lookups), self.length))
        for own, component in zip(offset, self.structure.components, strict=True):
            if component.pattern is not None:
                own += point_mass_log_prob(np.array(component.pattern), self.rows.codes)
            if self.rows.known is not None:
                own[(self.rows.known >= 0) & (self.rows.known != component.klass)] = -np.inf
        return offset

    @property
    def work(self) -> int:
        """Roughly how many numbers the derivatives take for one parameter vector."""
        size = len(self.structure.parameters)
        own = sum(len(stack.members) * stack.distribution.work for stack in self.stacks)
        return own + size * (size + 2 * self.length)

    @cached_property
    def gathers(self) -> list[tuple[Array, Array]]:
        """For each component, its parameters and the places of its rows' gradients.

        Within a component a parameter belongs to one factor, so a gradient is a plain lookup.
        """
        return [
            (
                np.concatenate([lookup.stack.params[lookup.member] for lookup in own]),
                np.concatenate([lookup.flat_entries for lookup in own]),
            )
            for own in self._lookups
        ]

    @cached_property
    def hessian_places(self) -> tuple[Array, Array]:
        """Where the components' blocks and the stacks' blocks go in a flattened Hessian."""
        size = len(self.structure.parameters)

        def places(groups: list[Array]) -> Array:
            return np.concatenate([(p[..., None] * size + p[..., None, :]).ravel() for p in groups])

        return places([p for p, _ in self.gathers]), places([s.params for s in self.stacks])

    def evaluate(self, params: Array, floor: Array | None = None) -> "Evaluation":
        """At (batch, parameters). ``floor`` is a least log probability for each flat cell."""
        return Evaluation(self, params, floor)


class Curvature(NamedTuple):
    hessian: Array
    complete: Array
    """The information that the rows would hold if their components were seen."""


class Evaluation:
    """A mixture at a batch of parameter vectors.

    Attributes
    ----------
    log_joint : (batch, components, rows) array
    log_prob : (batch, rows) array
    posterior : (batch, components, rows) array
    """

    def __init__(self, mixture: Mixture, params: Array, floor: Array | None):
        self.mixture, self.batch = mixture, len(params)
        self.size = params.shape[1]
        self._cells = [
            stack.distribution.evaluate(params[:, stack.params].reshape(-1, stack.params.shape[1]))
            for stack in mixture.stacks
        ]
        self.cell_log_prob = self._flat([cells.log_prob for cells in self._cells])
        log_cells = self.cell_log_prob if floor is None else np.maximum(self.cell_log_prob, floor)
        summed = np.ascontiguousarray(log_cells @ mixture.incidence)
        self.log_joint = summed.reshape(self.batch, *mixture.offset.shape) + mixture.offset
        peak = np.maximum(self.log_joint.max(axis=1, keepdims=True), _IMPOSSIBLE)
        powers = np.exp(self.log_joint - peak)
        total = np.maximum(powers.sum(axis=1, keepdims=True), 1e-300)
        self.posterior = powers / total
        self.log_prob = (np.log(total) + peak)[:, 0]

    def _flat(self, arrays: list[Array]) -> Array:
        return np.concatenate([array.reshape(self.batch, -1) for array in arrays], axis=1)

    def _scatter(self, values: Array, places: Array, size: int) -> Array:
        """Add (batch, values) into (batch, size); shared parameters take several values."""
        index = np.arange(self.batch)[:, None] * size + places
        return np.bincount(index.ravel(), values.ravel(), self.batch * size).reshape(-1, size)

    def _cell_weights(self, component_weights: Array) -> list[Array]:
        flat = component_weights.reshape(self.batch, -1) @ self.mixture.incidence.T
        return [
            flat[:, s.first_cell : s.first_cell + len(s.members) * s.distribution.size].reshape(
                -1, s.distribution.size
            )
            for s in self.mixture.stacks
        ]

    @cached_property
    def _component_gradients(self) -> list[Array]:
        entries = self._flat([cells.gradient for cells in self._cells])
        return [entries.take(places, axis=1) for _, places in self.mixture.gathers]

    @cached_property
    def scores(self) -> Array:
        """The gradient of each row's log probability: (batch, parameters, rows)."""
        scores = np.zeros((self.batch, self.size, self.mixture.length))
        for c, (params, _) in enumerate(self.mixture.gathers):
            scores[:, params] += self._component_gradients[c] * self.posterior[:, c, None]
        return scores

    def gradient(self, component_weights: Array) -> Array:
        """Of the weighted sum of ``log_joint``, without a gradient for each row."""
        weights = self._cell_weights(component_weights)
        parts = [c.gradient @ w[:, :, None] for c, w in zip(self._cells, weights, strict=True)]
        places = np.concatenate([stack.params.ravel() for stack in self.mixture.stacks])
        return self._scatter(self._flat(parts), places, self.size)

    def curvature(self, weights: Array) -> Curvature:
        """Of the sum of ``log_prob`` with (batch, rows) weights, by Louis's identity."""
        shared = self.posterior * weights[:, None, :]
        outer = [weighted_gram(g, shared[:, c]) for c, g in enumerate(self._component_gradients)]
        cell_weights = self._cell_weights(shared)
        inner = [cells.hessian(w) for cells, w in zip(self._cells, cell_weights, strict=True)]
        complete, within = (
            self._scatter(self._flat(blocks), places, self.size**2).reshape(
                -1, self.size, self.size
            )
            for blocks, places in zip((outer, inner), self.mixture.hessian_places, strict=True)
        )
        return Curvature(within + complete - weighted_gram(self.scores, weights), complete)
