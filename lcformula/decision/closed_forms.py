"""Fellegi and Sunter's two ways to find weights without iteration."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lcformula.exceptions import DataError, EstimationError
from lcformula.patterns.building import build_table


class FrequencyWeights(NamedTuple):
    """Weights in bits. ``values`` has each one's share, weight and adjustment to the mean."""

    values: pd.DataFrame
    agreement: float
    disagreement: float
    missing: float = 0.0


def frequency_weights(shares: Any, error_rates: float | tuple[float, float]) -> FrequencyWeights:
    """Weights of one field from its values' frequencies: exhibits 15 to 17 of Fellegi's tutorial.

    Parameters
    ----------
    shares : Series or dict
        Each value's count or share.
    error_rates : float or pair of floats
        The chance that a record misreports the value, in each file.

    Notes
    -----
    With p the shares and e the two error rates' sum, agreement on a value is worth
    log2((1 - e) / p), and disagreement log2(e / (1 - sum of p squared)).
    """
    counts = pd.Series(shares, dtype=float)
    error = float(np.broadcast_to(error_rates, 2).sum())
    if len(counts) < 2 or not (np.isfinite(counts) & (counts > 0)).all():
        raise DataError("Give a positive count or share for each of two or more values.")
    if np.min(error_rates) < 0 or not 0 < error < 1:
        raise DataError("The error rates must be positive and sum to less than 1.")
    p = counts / counts.sum()
    chance = (p**2).sum()
    values = {"share": p, "weight": np.log2((1 - error) / p), "adjustment": np.log2(chance / p)}
    return FrequencyWeights(
        pd.DataFrame(values),
        float(np.log2((1 - error) / chance)),
        float(np.log2(error / (1 - chance))),
    )


class ThreeFieldEstimate(NamedTuple):
    prevalence: float
    m: pd.Series
    u: pd.Series


def three_field_estimate(
    data: Any, *, freq_weights: Any = None, fields: Any = None
) -> ThreeFieldEstimate:
    """Prevalence, m and u of three independent binary fields, in closed form: exhibit 18.

    Notes
    -----
    With prevalence p and d = m - u, each covariance is p (1 - p) d d' and the third central
    moment is p (1 - p) (1 - 2p) d d' d''. These four equations are solved for p and the d's.
    """
    table, _ = build_table("1", data, freq_weights=freq_weights, fields=fields, missing="raise")
    if [field.size for field in table.fields] != [2, 2, 2]:
        raise DataError(
            "The closed form needs exactly three binary fields. Choose them with fields=."
        )
    shares = table.counts / table.nobs
    means = shares @ table.codes
    centred = table.codes - means
    opposite = np.array([shares @ np.delete(centred, j, axis=1).prod(axis=1) for j in range(3)])
    if opposite.prod() <= 1e-30:
        raise EstimationError(
            "No two classes have these covariances: their product is not positive."
        )
    spreads = np.sqrt(opposite.prod()) / opposite
    spreads *= np.sign(spreads.sum())
    skew = shares @ centred.prod(axis=1) / spreads.prod()
    prevalence = (1 - skew / np.sqrt(4 + skew**2)) / 2
    gaps = spreads / np.sqrt(prevalence * (1 - prevalence))
    m, u = means + (1 - prevalence) * gaps, means - prevalence * gaps
    if min(*m, *u) < -1e-9 or max(*m, *u) > 1 + 1e-9:
        raise EstimationError("The closed form gives probabilities outside 0 to 1. Fit with lca().")
    return ThreeFieldEstimate(
        float(prevalence), pd.Series(m, table.names, name="m"), pd.Series(u, table.names, name="u")
    )
