"""What every distribution offers to the mixture."""

from typing import Any, Protocol

import numpy as np
from scipy import sparse

from lcformula._typing import Array

TINY = 1e-300


class DistributionAt(Protocol):
    """A distribution evaluated at a batch of parameter vectors."""

    log_prob: Array
    """(batch, cells)"""

    @property
    def gradient(self) -> Array:
        """Of ``log_prob``: (batch, parameters, cells)."""

    def hessian(self, weights: Array) -> Array:
        """Of the weighted sum of ``log_prob``: (batch, parameters, parameters)."""


class Distribution(Protocol):
    size: int
    """The number of cells."""

    work: int
    """Roughly how many numbers its derivatives take for one parameter vector."""

    def evaluate(self, params: Array) -> DistributionAt: ...


def weighted_gram(vectors: Array, weights: Array | None) -> Array:
    """The weighted sum of outer products of the columns of (batch, parameters, columns).

    Without weights NumPy sees that the product is symmetric, and computes only half of it.
    """
    weighted = vectors if weights is None else vectors * weights[:, None, :]
    return weighted @ vectors.swapaxes(1, 2)


def softmax(values: Array) -> Array:
    """Along the last axis. SciPy's version costs more in checks than these small arrays do."""
    powers = np.exp(values - values.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def incidence(rows: Array, columns: Array, shape: tuple[int, int], values: Any = 1.0) -> Any:
    """A matrix with ``values`` at the given distinct places: dense while small, else sparse."""
    if shape[0] * shape[1] <= 40_000:
        matrix = np.zeros(shape)
        matrix[rows, columns] = values
        return matrix
    return sparse.csc_array((np.broadcast_to(values, rows.shape), (rows, columns)), shape=shape)
