"""Fellegi and Sunter's two ways to find weights without iteration."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lcformula.exceptions import DataError, EstimationError
from lcformula.files.reading import as_frame, is_spark
from lcformula.patterns.building import build_table

# The closed form divides by the covariances. A product this small is zero but for rounding.
_LEAST_COVARIANCE_PRODUCT = 1e-30
# Rounding can carry a probability of exactly 0 or 1 this far outside that range.
_ROUNDING = 1e-9


class FrequencyWeights(NamedTuple):
    """The match weights of one field in bits, as :func:`frequency_weights` returns them.

    Attributes
    ----------
    values : DataFrame
        Indexed by the field's values. ``share`` is a value's relative frequency, ``weight`` is the
        weight of agreement on it, and ``adjustment`` is that weight less ``agreement``.
    agreement : float
        The weight of agreement, if the value that agrees is not taken into account.
    disagreement : float
        The weight of disagreement.
    missing : float
        The weight of a missing comparison, which is 0.

    Examples
    --------
    >>> import lcformula as lcf
    >>> weights = lcf.frequency_weights({"female": 0.5, "male": 0.5}, 0.01)
    >>> round(weights.agreement, 2), round(weights.disagreement, 2)
    (0.97, -4.64)
    """

    values: pd.DataFrame
    agreement: float
    disagreement: float
    missing: float = 0.0


def frequency_weights(shares: Any, error_rates: float | tuple[float, float]) -> FrequencyWeights:
    """Find the match weights of one field from the frequencies of its values, without a fit.

    Parameters
    ----------
    shares : Series or dict
        The count or share of each value. They are scaled to sum to 1.
    error_rates : float or pair of float
        The chance that a record misreports the value: one for both files, or one for each.

    Returns
    -------
    FrequencyWeights
        The weight in bits of agreement on each value, of agreement on any, and of disagreement.

    Raises
    ------
    DataError
        If there are fewer than two values or a share is not positive; or if an error rate is
        negative, or the two do not sum to between 0 and 1.

    Notes
    -----
    With p the shares and e the sum of the two error rates, agreement on a value is worth
    ``log2((1 - e) / p)``, and disagreement ``log2(e / (1 - sum(p**2)))``.

    References
    ----------
    Fellegi, I. Tutorial on the Fellegi-Sunter model for record linkage, exhibits 15 to 17.

    Examples
    --------
    Agreement on a rare name counts for more.

    >>> import lcformula as lcf
    >>> counts = {"smith": 900, "jones": 90, "quill": 10}
    >>> lcf.frequency_weights(counts, error_rates=(0.01, 0.02)).values.round(2)
           share  weight  adjustment
    smith   0.90    0.11       -0.14
    jones   0.09    3.43        3.18
    quill   0.01    6.60        6.35
    """
    counts = pd.Series(shares, dtype=float)
    error = float(np.broadcast_to(error_rates, 2).sum())
    if len(counts) < 2 or not (np.isfinite(counts) & (counts > 0)).all():
        raise DataError("Give a positive count or share for each of two or more values.")
    if np.min(error_rates) < 0 or not 0 < error < 1:
        raise DataError("The error rates must be positive and sum to less than 1.")
    p = counts / counts.sum()
    chance_agreement = (p**2).sum()
    values = {
        "share": p,
        "weight": np.log2((1 - error) / p),
        "adjustment": np.log2(chance_agreement / p),
    }
    return FrequencyWeights(
        values=pd.DataFrame(values),
        agreement=float(np.log2((1 - error) / chance_agreement)),
        disagreement=float(np.log2(error / (1 - chance_agreement))),
    )


class ThreeFieldEstimate(NamedTuple):
    """The two classes behind three binary fields, as :func:`three_field_estimate` returns them.

    Attributes
    ----------
    prevalence : float
        The share of the pairs that are matches.
    m, u : Series
        Indexed by field: the chance of agreement among matches, and among non-matches.

    Examples
    --------
    >>> import lcformula as lcf
    >>> table = lcf.Scenario(0.1, m=[0.9, 0.8, 0.7], u=[0.1, 0.2, 0.3]).expected(1000)
    >>> prevalence, m, u = lcf.three_field_estimate(
    ...     table, freq_weights="count", fields=["y1", "y2", "y3"]
    ... )
    >>> round(prevalence, 3), m.round(3).tolist(), u.round(3).tolist()
    (0.1, [0.9, 0.8, 0.7], [0.1, 0.2, 0.3])
    """

    prevalence: float
    m: pd.Series
    u: pd.Series


def three_field_estimate(
    data: Any, *, freq_weights: Any = None, fields: Any = None
) -> ThreeFieldEstimate:
    """Find the prevalence, m and u of three independent binary fields in closed form.

    The model has as many parameters as the table has free cells, so this is also the maximum
    likelihood estimate.

    Parameters
    ----------
    data : DataFrame, Arrow table or path
        A row for each pair, or for each pattern with a count. No comparison may be blank.
    freq_weights : str or array_like, optional
        How many pairs each row stands for. By default one.
    fields : list of str, optional
        The three columns to use. By default every column but the counts.

    Returns
    -------
    ThreeFieldEstimate
        The ``prevalence``, ``m`` and ``u``. The matches are the class that agrees more.

    Raises
    ------
    DataError
        If there are not exactly three binary fields, or a comparison is blank.
    EstimationError
        If no two classes with independent fields reproduce the table.

    See Also
    --------
    lca : Fit any number of fields, with dependence and standard errors.

    Notes
    -----
    With prevalence p and d = m - u, the covariance of fields j and k is ``p (1 - p) d_j d_k``, and
    the third central moment is ``p (1 - p) (1 - 2p) d_1 d_2 d_3``. These four equations are solved
    for p and the three d.

    References
    ----------
    Fellegi, I. Tutorial on the Fellegi-Sunter model for record linkage, exhibit 18.

    Examples
    --------
    >>> import lcformula as lcf
    >>> table = lcf.datasets.load("cancer_lnsex").data
    >>> fields = ["first_name", "birth_year", "postal_code"]
    >>> estimate = lcf.three_field_estimate(table, freq_weights="count", fields=fields)
    >>> round(estimate.prevalence, 3)
    0.028
    >>> estimate.m.round(3).to_dict()
    {'first_name': 0.992, 'birth_year': 0.996, 'postal_code': 0.954}
    """
    if not is_spark(data):
        data = as_frame(data, [freq_weights] if isinstance(freq_weights, str) else [])
    table, _ = build_table("1", data, freq_weights=freq_weights, fields=fields, missing="raise")
    if [field.size for field in table.fields] != [2, 2, 2]:
        raise DataError(
            "The closed form needs exactly three binary fields. Choose them with fields=."
        )
    shares = table.counts / table.nobs
    means = shares @ table.codes
    centred = table.codes - means
    # Entry j is the covariance of the two fields other than j.
    covariances = np.array([shares @ np.delete(centred, j, axis=1).prod(axis=1) for j in range(3)])
    if covariances.prod() <= _LEAST_COVARIANCE_PRODUCT:
        raise EstimationError(
            "No two classes have these covariances: their product is not positive."
        )
    # These are sqrt(p (1 - p)) d, with the sign that makes the matches agree more.
    scaled_differences = np.sqrt(covariances.prod()) / covariances
    scaled_differences *= np.sign(scaled_differences.sum())
    # The skewness of the class indicator is (1 - 2p) / sqrt(p (1 - p)), which settles p.
    skewness = shares @ centred.prod(axis=1) / scaled_differences.prod()
    prevalence = (1 - skewness / np.sqrt(4 + skewness**2)) / 2
    differences = scaled_differences / np.sqrt(prevalence * (1 - prevalence))
    m, u = means + (1 - prevalence) * differences, means - prevalence * differences
    if min(*m, *u) < -_ROUNDING or max(*m, *u) > 1 + _ROUNDING:
        raise EstimationError("The closed form gives probabilities outside 0 to 1. Fit with lca().")
    return ThreeFieldEstimate(
        float(prevalence), pd.Series(m, table.names, name="m"), pd.Series(u, table.names, name="u")
    )
