"""Begin a refit from the estimate of a similar model."""

from collections.abc import Iterable

import numpy as np

from lcformula._typing import Array


def carry_over(params: Array, names: Iterable[str], new_names: Iterable[str]) -> Array:
    """Arrange one model's parameters for another, by name. Those that are new start at 0."""
    values = dict(zip(names, params, strict=True))
    return np.array([values.get(name, 0.0) for name in new_names])
