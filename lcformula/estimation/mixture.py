"""Probabilities of rows of patterns under a structure, with analytic derivatives.

Every array has a leading batch axis, so that many starts or replicates cost one pass.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.components.point_mass import point_mass_log_prob
from lcformula.components.probit import EXACT
from lcformula.estimation.layout import layout_of
from lcformula.estimation.parts import Covariates, Floors, Group, Variables, groups_of
from lcformula.estimation.structure import Structure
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
        self.terms: list[Variables | Group | Covariates] = [Variables(self.layout, rows)]
        self.terms += self._groups
        if self.layout.has_covariates and rows.design is not None:
            self.terms.append(Covariates(self.layout, rows.design))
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

    def evaluate(self, params: Array, floors: Floors | None = None) -> "Evaluation":
        """At (batch, parameters). Derivatives take no account of ``floors``."""
        return Evaluation(self, params, floors)


class Curvature(NamedTuple):
    gradient: Array
    hessian: Array
    complete: Array
    """The information that the rows would hold if their components were seen."""


class Evaluation:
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

    def _slot_gradients(self, rows: slice) -> tuple[Array, Array]:
        """(batch, slots, rows) gradients, and the same times their components' posteriors."""
        posterior, slots = self.posterior[:, :, rows], self.mixture.layout.slots
        gradients = np.empty((len(posterior), len(slots.owners), posterior.shape[2]))
        for part in self._parts:
            part.write_slots(rows, gradients)
        shared = posterior.take(slots.owners, 1, mode="clip")
        shared[:, slots.spans[-1]] = 1
        shared *= gradients
        return gradients, shared

    @cached_property
    def scores(self) -> Array:
        """The gradient of each row's log probability: (batch, parameters, rows)."""
        return self.mixture.layout.slots.placement.T @ self._slot_gradients(slice(None))[1]

    def gradient(self, component_weights: Array) -> Array:
        """Of the weighted sum of ``log_joint``, without a gradient for each row."""
        gradient = np.zeros(self._shape)
        for part in self._parts:
            part.add_gradient(component_weights, gradient)
        return gradient

    def curvature(self, weights: Array) -> Curvature:
        """Of the sum of ``log_prob`` with (batch, rows) weights, by Louis's identity."""
        slots, batch = self.mixture.layout.slots, self._shape[0]
        (*spans, shared_span), width = slots.spans, len(slots.owners)
        gradient = np.zeros((batch, width))
        of_scores, complete = np.zeros((2, batch, width, width))
        block = max(_BLOCK_NUMBERS // (batch * width), _LEAST_BLOCK)
        for first in range(0, self.mixture.length, block):
            rows = slice(first, first + block)
            gradients, shared = self._slot_gradients(rows)
            weighted = shared * weights[:, None, rows]
            gradient += (shared @ weights[:, rows, None])[:, :, 0]
            of_scores += weighted @ shared.swapaxes(1, 2)
            for span in spans:
                complete[:, span, span] += weighted[:, span] @ gradients[:, span].swapaxes(1, 2)
        # What all components share is the same whether or not they are seen.
        complete[:, shared_span] = of_scores[:, shared_span]
        complete[:, :, shared_span] = of_scores[:, :, shared_span]
        placement = slots.placement
        hessian = placement.T @ (complete - of_scores) @ placement
        component_weights = self.posterior * weights[:, None]
        for part in self._parts:
            part.add_hessian(component_weights, hessian)
        return Curvature(gradient @ placement, hessian, placement.T @ complete @ placement)
