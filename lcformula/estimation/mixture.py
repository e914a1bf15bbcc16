"""Probabilities of rows of patterns under a structure, with analytic derivatives.

Every array has a leading batch axis, so that many starts or replicates cost one pass.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.components.cells import TINY, weighted_gram
from lcformula.components.point_mass import point_mass_log_prob
from lcformula.components.probit import EXACT
from lcformula.estimation.layout import layout_of
from lcformula.estimation.structure import Structure
from lcformula.estimation.summands import (
    CategoricalSummand,
    CovariateSummand,
    Floors,
    GroupSummand,
    group_summands,
)
from lcformula.patterns.table import Rows

# A row that no component can produce gets about this log probability. It must be finite, so that
# a count of 0 cancels it and a difference with it is not NaN.
_IMPOSSIBLE = -1e4
# Gradients are formed for a block of rows at a time. A few copies of a block with this many
# numbers fit in a core's cache.
_BLOCK_NUMBERS = 100_000
# With fewer rows in a block than this, the products of large models would fall short of full speed.
_LEAST_BLOCK = 128


class Mixture:
    """A structure together with fixed rows, ready to be evaluated at any parameters.

    ``accuracy`` chooses the quadrature of random effects: ROUGH, EXACT or DOUBLED.
    """

    def __init__(self, structure: Structure, rows: Rows, accuracy: int = EXACT):
        self.structure, self.rows, self.layout = structure, rows, layout_of(structure)
        self.n_rows = len(rows.codes)
        self._groups = group_summands(self.layout, rows.codes, accuracy)
        self.summands: list[CategoricalSummand | GroupSummand | CovariateSummand] = [
            CategoricalSummand(self.layout, rows),
            *self._groups,
        ]
        if self.layout.has_covariates and rows.design is not None:
            self.summands.append(CovariateSummand(self.layout, rows.design))
        self.offset = self._offset()

    def _offset(self) -> Array | None:
        """A (components, rows) summand that rules out the rows that a component cannot produce.

        Only point masses and labels rule out rows, so without them this is None.
        """
        components, known = self.structure.components, self.rows.known_class
        if known is None and not any(component.is_point_mass for component in components):
            return None
        offset = np.zeros((len(components), self.n_rows))
        for by_row, component in zip(offset, components, strict=True):
            if component.is_point_mass:
                by_row += point_mass_log_prob(np.array(component.pattern), self.rows.codes)
            if known is not None:
                by_row[(known >= 0) & (known != component.klass)] = -np.inf
        return offset

    @cached_property
    def work(self) -> int:
        """Roughly how many numbers the gradient and the Hessian take for one parameter vector."""
        size = self.layout.size
        return self._group_work + size * (size + 2 * self.n_rows)

    @property
    def gradient_work(self) -> int:
        """Roughly how many numbers the gradient alone takes for one parameter vector."""
        return self._group_work + len(self.structure.components) * self.n_rows

    @property
    def _group_work(self) -> int:
        return sum(len(group.factors) * group.distribution.work for group in self._groups)

    def evaluate(self, params: Array, floors: Floors | None = None) -> "MixtureAt":
        """The mixture at (batch, parameters). Its derivatives take no account of ``floors``."""
        return MixtureAt(self, params, floors)


class Curvature(NamedTuple):
    """The derivatives of a weighted sum of log probabilities, for each member of a batch."""

    gradient: Array
    hessian: Array
    complete_information: Array
    """The information that the rows would hold if their components were seen."""


class MixtureAt:
    """A mixture at a batch of parameter vectors.

    Attributes
    ----------
    log_joint : (batch, components, rows) array
        log P(row, component). For rows without a design it is conditional on the class.
    """

    def __init__(self, mixture: Mixture, params: Array, floors: Floors | None):
        self.mixture, self._shape = mixture, params.shape
        self._summands = [summand.evaluate(params, floors) for summand in mixture.summands]
        self.log_joint = self._summands[0].log_prob
        for summand in self._summands[1:]:
            self.log_joint += summand.log_prob
        if mixture.offset is not None:
            self.log_joint += mixture.offset

    @cached_property
    def _log_prob_and_posterior(self) -> tuple[Array, Array]:
        """A log-sum-exp and a softmax over the components, in one pass and in place."""
        log_prob = self.log_joint.max(axis=1, keepdims=True, initial=_IMPOSSIBLE)
        posterior = self.log_joint - log_prob
        total = np.exp(posterior, out=posterior).sum(axis=1, keepdims=True, initial=TINY)
        posterior /= total
        log_prob += np.log(total, out=total)
        return log_prob[:, 0], posterior

    @property
    def log_prob(self) -> Array:
        """log P(row): (batch, rows)."""
        return self._log_prob_and_posterior[0]

    @property
    def posterior(self) -> Array:
        """P(component | row): (batch, components, rows)."""
        return self._log_prob_and_posterior[1]

    def _slot_gradients(self, rows: slice) -> Array:
        """The gradients of ``log_joint`` for some rows: (batch, slots, rows)."""
        batch, _, n_rows = self.log_joint[:, :, rows].shape
        gradients = np.empty((batch, len(self.mixture.layout.slots.params), n_rows))
        for summand in self._summands:
            summand.write_slots(rows, gradients)
        return gradients

    @cached_property
    def scores(self) -> Array:
        """The gradient of each row's log probability: (batch, parameters, rows)."""
        slots, gradients = self.mixture.layout.slots, self._slot_gradients(slice(None))
        for component, span in enumerate(slots.component_spans):
            gradients[:, span] *= self.posterior[:, component, None]
        return slots.param_incidence.T @ gradients

    def gradient(self, component_weights: Array) -> Array:
        """The (batch, parameters) gradient of the weighted sum of ``log_joint``.

        It forms no gradient for each row, and so costs far less than ``scores``.
        """
        gradient = np.zeros(self._shape)
        for summand in self._summands:
            summand.add_gradient(component_weights, gradient)
        return gradient

    def curvature(self, weights: Array) -> Curvature:
        """The derivatives of the sum of ``log_prob`` with (batch, rows) weights.

        By Louis's identity, a row's Hessian is the posterior mean of its components' Hessians,
        plus the posterior variance of their gradients.
        """
        slots = self.mixture.layout.slots
        gradient, products = self._slot_sums(weights)
        score_products, complete_information = slots.sum_by_parameter(products)
        hessian = complete_information - score_products
        component_weights = self.posterior * weights[:, None]
        for summand in self._summands:
            summand.add_hessian(component_weights, hessian)
        return Curvature(gradient @ slots.param_incidence, hessian, complete_information)

    def _slot_sums(self, weights: Array) -> tuple[Array, Array]:
        """Weighted sums over the rows: of the scores, and of two kinds of outer product.

        The first result is (batch, slots). The second is (2, batch, slots, slots): the products
        of the scores, and the posterior means of the products of the components' gradients.
        """
        slots, batch = self.mixture.layout.slots, self._shape[0]
        n_slots, shared = len(slots.params), slots.shared_span
        # Scaling the gradients by the roots of their weights makes each product symmetric, which
        # halves its work. Weighted labels and blocking can make weights negative.
        signs = np.sign(weights) if np.count_nonzero(weights < 0) else None
        roots, posterior_roots = np.sqrt(np.abs(weights))[:, None], np.sqrt(self.posterior)
        joint_roots, signed_roots = posterior_roots * roots, np.copysign(roots[:, 0], weights)

        gradient, products = np.zeros((batch, n_slots)), np.zeros((2, batch, n_slots, n_slots))
        score_products, component_products = products
        block = max(_BLOCK_NUMBERS // (batch * n_slots), _LEAST_BLOCK)
        for first in range(0, self.mixture.n_rows, block):
            rows = slice(first, first + block)
            gradients = self._slot_gradients(rows)
            block_signs = None if signs is None else signs[:, rows]
            for component, span in enumerate(slots.component_spans):
                scaled = gradients[:, span]
                scaled *= joint_roots[:, component, None, rows]
                component_products[:, span, span] += weighted_gram(scaled, block_signs)
                # The second root of the posterior turns the gradient into its part of the score.
                scaled *= posterior_roots[:, component, None, rows]
            gradients[:, shared] *= roots[:, :, rows]
            score_products += weighted_gram(gradients, block_signs)
            gradient += np.vecdot(gradients, signed_roots[:, None, rows])
        # What all components share is the same whether or not they are seen.
        component_products[:, shared] = score_products[:, shared]
        component_products[:, :, shared] = score_products[:, :, shared]
        return gradient, products
