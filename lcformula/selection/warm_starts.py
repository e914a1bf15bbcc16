"""Quick refits that begin from the estimate of a similar model or table."""

from collections.abc import Iterable

import numpy as np

from lcformula._typing import Array
from lcformula.estimation.objective import Objective
from lcformula.estimation.search import Search

# These refits are many, and only their log-likelihoods are compared, with differences of several
# units. So they trade the last digits for time, and give up early on a slow climb.
_MAXITER = 60
_TOLERANCE = 1e-3


def quick_search(objective: Objective) -> Search:
    """A search that is exact enough to compare log-likelihoods, but not to report estimates."""
    return Search(objective, maxiter=_MAXITER, tolerance=_TOLERANCE)


def carry_over(params: Array, names: Iterable[str], new_names: Iterable[str]) -> Array:
    """Arrange one model's parameters for another, by name. Those that are new start at 0."""
    values = dict(zip(names, params, strict=True))
    return np.array([values.get(name, 0.0) for name in new_names])
