"""The components that ``fm()`` adds, which put all their mass on a single pattern."""

import numpy as np

from lcformula._typing import Array


def point_mass_log_prob(pattern: Array, codes: Array) -> Array:
    """The log probability of each row of the (rows, fields) array ``codes``.

    It is 0 for rows whose observed fields all equal ``pattern``, and minus infinity for the rest.
    """
    return np.where(((codes == pattern) | (codes < 0)).all(axis=1), 0.0, -np.inf)
