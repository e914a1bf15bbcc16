"""How far the odds of pairs could move, since the model's parameters are themselves estimates."""

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.model.linkage_model import LinkageModel
from lcformula.linkage.model.shared_records import pattern_scores

# Odds that are given get this standard error in place of 0, which leaves their factor at 1.
_LEAST_STANDARD_ERROR = 1e-9
# Wilson and Hilferty's cube root can fall below 0 for a small count, and is kept above this.
_LEAST_CUBE_ROOT = 0.01


class OddsVariation:
    """Draws of a factor on the odds of some pairs, from the covariance of the fit.

    Nothing varies if the fit has no matches, or is that of a register.

    Parameters
    ----------
    model : LinkageModel
        The fit.
    pattern_places : (pairs,) array
        The place of each pair's pattern in the model's table, or -1 if its odds are given.
    is_likely : (pairs,) bool array
        Whether a non-match is the rarer outcome of each pair.
    """

    def __init__(self, model: LinkageModel, pattern_places: Array, is_likely: Array):
        self._is_likely, attempt = is_likely, model.attempt
        # Each distinct pattern has a row of loadings, and a last row of zeros serves given odds.
        has_pattern = pattern_places >= 0
        distinct_places, rows = np.unique(pattern_places[has_pattern], return_inverse=True)
        self._row_of_pair = np.full(len(pattern_places), len(distinct_places))
        self._row_of_pair[has_pattern] = rows
        self._loadings = np.zeros((len(distinct_places) + 1, 1))
        if len(distinct_places) and attempt.has_matches and model.register_fit is None:
            variances, directions = np.linalg.eigh(model.fit.covariance.matrix)
            non_match, match = (
                pattern_scores(attempt, model.fit.estimate, distinct_places, klass)
                for klass in (0, 1)
            )
            # The gradient of the log odds is the difference between the two classes' scores.
            loadings = (match - non_match) @ directions * np.sqrt(np.maximum(variances, 0))
            self._loadings = np.pad(loadings, ((0, 1), (0, 0)))
        standard_errors = np.linalg.norm(self._loadings, axis=1)
        self._standard_errors = np.maximum(standard_errors, _LEAST_STANDARD_ERROR)

    def draw(self, rng: np.random.Generator) -> Array:
        """One draw of the factor on each pair's odds.

        Log odds with the standard error s rest, in effect, on a count of 1 / s**2 of the rarer
        outcome. That count is drawn from its Jeffreys posterior, by Wilson and Hilferty's cube. A
        normal draw of the log odds would make thousands of a count near 0.
        """
        errors, rows = self._standard_errors, self._row_of_pair
        z = self._loadings @ rng.standard_normal(self._loadings.shape[1]) / errors
        gamma_shape = errors**-2 + 0.5
        cube_roots = 1 - 1 / (9 * gamma_shape) + np.array([z, -z]) / (3 * np.sqrt(gamma_shape))
        match_factors, non_match_factors = (
            np.maximum(cube_roots, _LEAST_CUBE_ROOT) ** 3 * gamma_shape * errors**2
        )
        return np.where(self._is_likely, 1 / non_match_factors[rows], match_factors[rows])
