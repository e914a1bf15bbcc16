"""Probabilities of rows of patterns under a structure, with analytic derivatives.

Every array has a leading batch axis, so that many starts or replicates cost one pass.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.components.cells import weighted_gram
from lcformula.components.point_mass import point_mass_log_prob
from lcformula.components.probit import EXACT
from lcformula.estimation.layout import layout_of
from lcformula.estimation.structure import Structure
from lcformula.estimation.summands import (
    CategoricalSummand,
    CovariateSummand,
    Floors,
    GroupSummand,
    groups_of,
)
from lcformula.patterns.table import Rows

_IMPOSSIBLE = -1e4
# Gradients are formed for a block of rows at a time, of which a few copies fit in a core's cache.
# With fewer rows than the least, the products of large models would fall short of full speed.
_BLOCK_NUMBERS, _LEAST_BLOCK = 100_000, 128


class Mixture:
    """A structure laid over fixed rows, ready to be evaluated at any parameters."""

    def __init__(self, structure: Structure, rows: Rows, accuracy: int = EXACT):
        self.structure, self.rows, self.layout = structure, rows, layout_of(structure)
        self.length = len(rows.codes)
        self._groups = groups_of(self.layout, rows.codes, accuracy)
        self.terms: list[CategoricalSummand | GroupSummand | CovariateSummand] = [
            CategoricalSummand(self.layout, rows)
        ]
        self.terms += self._groups
        if self.layout.has_covariates and rows.design is not None:
            self.terms.append(CovariateSummand(self.layout, rows.design))
        self.offset = self._offset()

    def _offset(self) -> Array | None:
        """(components, rows): 0 where a component can produce a row. None if all always can."""
        components, known = self.structure.components, self.rows.known
        if known is None and all(component.pattern is None for component in components):
            return None
        offset = np.zeros((len(components), self.length))
        for by_row, component in zip(offset, components, strict=True):
            if component.pattern is not None:
                by_row += point_mass_log_prob(np.array(component.pattern), self.rows.codes)
            if known is not None:
                by_row[(known >= 0) & (known != component.klass)] = -np.inf
        return offset

    @cached_property
    def work(self) -> int:
        """Roughly how many numbers the derivatives take for one parameter vector."""
        size = self.layout.size
        return self._group_work + size * (size + 2 * self.length)

    @property
    def slope_work(self) -> int:
        """The same for the gradient alone."""
        return self._group_work + len(self.structure.components) * self.length

    @property
    def _group_work(self) -> int:
        return sum(len(group.factors) * group.distribution.work for group in self._groups)

    def evaluate(self, params: Array, floors: Floors | None = None) -> "MixtureAt":
        """At (batch, parameters). Derivatives take no account of ``floors``."""
        return MixtureAt(self, params, floors)


class Curvature(NamedTuple):
    gradient: Array
    hessian: Array
    complete: Array
    """The information that the rows would hold if their components were seen."""


class MixtureAt:
    """A mixture at a batch of parameter vectors.

    Attributes
    ----------
    log_joint : (batch, components, rows) array
    """

    def __init__(self, mixture: Mixture, params: Array, floors: Floors | None):
        self.mixture, self._shape = mixture, params.shape
        self._parts = [term.evaluate(params, floors) for term in mixture.terms]
        self.log_joint = self._parts[0].log_prob
        for part in self._parts[1:]:
            self.log_joint += part.log_prob
        if mixture.offset is not None:
            self.log_joint += mixture.offset

    @cached_property
    def _normalised(self) -> tuple[Array, Array]:
        peak = self.log_joint.max(axis=1, keepdims=True, initial=_IMPOSSIBLE)
        powers = self.log_joint - peak
        total = np.exp(powers, out=powers).sum(axis=1, keepdims=True, initial=1e-300)
        powers /= total
        peak += np.log(total, out=total)
        return peak[:, 0], powers

    @property
    def log_prob(self) -> Array:
        """(batch, rows)"""
        return self._normalised[0]

    @property
    def posterior(self) -> Array:
        """(batch, components, rows)"""
        return self._normalised[1]

    def _slot_gradients(self, rows: slice) -> Array:
        """(batch, slots, rows)"""
        batch, _, length = self.log_joint[:, :, rows].shape
        gradients = np.empty((batch, len(self.mixture.layout.slots.params), length))
        for part in self._parts:
            part.write_slots(rows, gradients)
        return gradients

    @cached_property
    def scores(self) -> Array:
        """The gradient of each row's log probability: (batch, parameters, rows)."""
        slots, gradients = self.mixture.layout.slots, self._slot_gradients(slice(None))
        for component, span in enumerate(slots.spans):
            gradients[:, span] *= self.posterior[:, component, None]
        return slots.placement.T @ gradients

    def gradient(self, component_weights: Array) -> Array:
        """Of the weighted sum of ``log_joint``, without a gradient for each row."""
        gradient = np.zeros(self._shape)
        for part in self._parts:
            part.add_gradient(component_weights, gradient)
        return gradient

    def curvature(self, weights: Array) -> Curvature:
        """Of the sum of ``log_prob`` with (batch, rows) weights, by Louis's identity.

        Gradients are scaled by the roots of their weights, which halves the work of each product.
        """
        slots, batch, posterior = self.mixture.layout.slots, self._shape[0], self.posterior
        width, shared = len(slots.params), slots.shared
        signs = np.sign(weights) if np.count_nonzero(weights < 0) else None
        roots, posterior_roots = np.sqrt(np.abs(weights))[:, None], np.sqrt(posterior)
        joint_roots, signed_roots = posterior_roots * roots, np.copysign(roots[:, 0], weights)
        gradient, products = np.zeros((batch, width)), np.zeros((2, batch, width, width))
        of_scores, complete = products
        block = max(_BLOCK_NUMBERS // (batch * width), _LEAST_BLOCK)
        for first in range(0, self.mixture.length, block):
            rows = slice(first, first + block)
            gradients = self._slot_gradients(rows)
            block_signs = None if signs is None else signs[:, rows]
            for component, span in enumerate(slots.spans):
                scaled = gradients[:, span]
                scaled *= joint_roots[:, component, None, rows]
                complete[:, span, span] += weighted_gram(scaled, block_signs)
                scaled *= posterior_roots[:, component, None, rows]
            gradients[:, shared] *= roots[:, :, rows]
            of_scores += weighted_gram(gradients, block_signs)
            gradient += np.vecdot(gradients, signed_roots[:, None, rows])
        # What all components share is the same whether or not they are seen.
        complete[:, shared], complete[:, :, shared] = of_scores[:, shared], of_scores[:, :, shared]
        of_scores, complete = slots.by_parameters(products)
        hessian, component_weights = complete - of_scores, posterior * weights[:, None]
        for part in self._parts:
            part.add_hessian(component_weights, hessian)
        return Curvature(gradient @ slots.placement, hessian, complete)
