"""The interface of a distribution, and the array operations that distributions share."""

from typing import Any, Protocol

import numpy as np
from scipy import sparse

from lcformula._typing import Array

# Probabilities are floored at this, near the least normal double, to keep their logarithms finite.
TINY = 1e-300
# Up to this many entries a matrix is kept dense. Multiplying its zeros is then judged to cost less
# than the fixed overhead of a sparse product.
_MAX_DENSE_ENTRIES = 40_000


class DistributionAt(Protocol):
    """A distribution evaluated at a batch of parameter vectors."""

    log_prob: Array
    """The logarithm of each cell's probability, of shape (batch, cells)."""

    @property
    def gradient(self) -> Array:
        """The gradient of ``log_prob``, of shape (batch, parameters, cells)."""

    def hessian(self, weights: Array) -> Array:
        """The Hessian of the sum of ``log_prob`` under (batch, cells) weights.

        Its shape is (batch, parameters, parameters).
        """


class Distribution(Protocol):
    """A family of distributions for a group of fields, set up for a fixed list of cells."""

    size: int
    """The number of cells."""

    work: int
    """Roughly how many numbers its derivatives take for one parameter vector."""

    def evaluate(self, params: Array) -> DistributionAt:
        """The distribution at ``params``, of shape (batch, parameters)."""


def weighted_gram(vectors: Array, weights: Array | None) -> Array:
    """The weighted sum of the outer products of vectors, of shape (batch, parameters, parameters).

    ``vectors`` has the shape (batch, parameters, columns), and ``weights`` (batch, columns).
    Without weights NumPy sees that the product is symmetric, and computes only half of it.
    """
    weighted = vectors if weights is None else vectors * weights[:, None, :]
    return weighted @ vectors.swapaxes(1, 2)


def softmax(values: Array) -> Array:
    """The softmax along the last axis. On small arrays, SciPy's spends too long on checks."""
    powers = np.exp(values - values.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def incidence(rows: Array, columns: Array, shape: tuple[int, int], values: Any = 1.0) -> Any:
    """A matrix with ``values`` at these distinct places. It is dense if small, and else sparse."""
    if shape[0] * shape[1] <= _MAX_DENSE_ENTRIES:
        matrix = np.zeros(shape)
        matrix[rows, columns] = values
        return matrix
    return sparse.csc_array((np.broadcast_to(values, rows.shape), (rows, columns)), shape=shape)
