"""How far the odds of pairs could move, since the model's parameters are themselves estimates."""

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.model.linkage_model import LinkageModel
from lcformula.linkage.model.shared_records import pair_scores


class OddsVariation:
    """Draws of the factor on the rarer outcome of some candidates.

    Parameters
    ----------
    patterns : array
        The place of each one's pattern in the model's table, or -1 if its odds are given.
    is_likely : bool array
        Whether the rarer outcome of each is a non-match.
    """

    def __init__(self, model: LinkageModel, patterns: Array, is_likely: Array):
        attempt = model.attempt
        places, rows = np.unique(patterns[patterns >= 0], return_inverse=True)
        self._rows, self._is_likely = np.full(len(patterns), len(places)), is_likely
        self._rows[patterns >= 0] = rows
        self._loadings = np.zeros((len(places) + 1, 1))
        if len(places) and attempt.has_matches and model.register_fit is None:
            fit = model.fit
            variances, directions = np.linalg.eigh(fit.covariance.matrix)
            non_match, match = (
                pair_scores(attempt, fit.estimate, places, label) for label in (0, 1)
            )
            loadings = (match - non_match) @ directions * np.sqrt(np.maximum(variances, 0))
            self._loadings = np.pad(loadings, ((0, 1), (0, 0)))
        self._spread = np.maximum(np.linalg.norm(self._loadings, axis=1), 1e-9)

    def draw(self, rng: np.random.Generator) -> Array:
        """A factor on each pair's odds.

        Log odds with the standard error s rest, in effect, on a count of 1 / s**2. That count is
        drawn from its Jeffreys posterior, by Wilson and Hilferty's cube. A normal draw of the log
        odds would make thousands of a count near 0.
        """
        normal = self._loadings @ rng.standard_normal(self._loadings.shape[1]) / self._spread
        shape = self._spread**-2 + 0.5
        cube_roots = 1 - 1 / (9 * shape) + np.array([normal, -normal]) / (3 * np.sqrt(shape))
        factors = np.maximum(cube_roots, 0.01) ** 3 * shape * self._spread**2
        return np.where(self._is_likely, 1 / factors[1, self._rows], factors[0, self._rows])
