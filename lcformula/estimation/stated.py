"""Parameters from stated prevalence, m, u, loadings and shares."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import logit

from lcformula._typing import Array
from lcformula.estimation.fixed import EDGE, ROUNDING
from lcformula.estimation.starts import set_margins
from lcformula.estimation.structure import Structure
from lcformula.exceptions import DataError, quoted_list

ByField = float | Sequence[float] | Mapping[str, float]

# A component whose share is not stated gets at most a small part of its class. Where an m of 0 or
# a u of 1 leaves it no room, it gets a share that has finite log odds and vanishes in rounding.
_LEAST_SHARE, _MOST_SHARE = 1e-14, 0.05
# A loading that is not stated is moderate. At 0 its gradient would vanish, and a fit stay there.
_DEFAULT_LOADING = 0.5


def read_field_values(values: Any, names: Sequence[str], option: str) -> Array:
    """One number for each field, from a number, a list or a mapping. Errors blame ``option``."""
    if hasattr(values, "keys"):
        if set(values.keys()) != set(names):
            raise DataError(
                f"{option} needs a value for each of {quoted_list(names)}, and no other."
            )
        values = [values[name] for name in names]
    if np.ndim(values) and np.shape(values) != (len(names),):
        raise DataError(f"{option} needs one value for each of {quoted_list(names)}.")
    return np.broadcast_to(np.asarray(values, dtype=float), len(names))


def stated_params(
    structure: Structure,
    prevalence: float,
    m: ByField,
    u: ByField,
    named_params: Mapping[str, float] | None = None,
) -> Array:
    """The parameter vector of two classes with this prevalence, m and u.

    ``m`` and ``u`` are marginal probabilities of the top level, point masses included. The lower
    levels share the rest equally. ``named_params`` gives loadings, shares and interactions.
    """
    if structure.classes != 2 or not 0 < prevalence < 1:
        raise DataError("Stated values need two classes and a prevalence between 0 and 1.")
    names = [field.name for field in structure.fields]
    m_values, u_values = read_field_values(m, names, "m"), read_field_values(u, names, "u")
    params = np.zeros((1, len(structure.parameters)))
    # A point mass can be no larger than any m, or than any 1 - u.
    largest_mass = min(m_values.min(), 1 - u_values.max())
    share = np.clip(largest_mass / 2, _LEAST_SHARE, _MOST_SHARE)
    params[:, structure.with_role("share")] = logit(share)
    params[:, structure.with_role("loading")] = _DEFAULT_LOADING
    for name, value in (named_params or {}).items():
        params[0, structure.names.index(name)] = value
    params[0, structure.membership[0, 0]] = logit(prevalence)
    _set_class_margins(params, structure, 0, u_values, "u")
    _set_class_margins(params, structure, 1, m_values, "m")
    return params[0]


def _set_class_margins(
    params: Array, structure: Structure, klass: int, top_prob: Array, option: str
) -> None:
    """Set a class's factors in (1, parameters), so that its top levels have these probabilities."""
    components = structure.class_components(klass)
    odds = np.exp(np.append(0, params[0, structure.shares(klass)]))
    mass = odds[[component.is_point_mass for component in components]].sum() / odds.sum()
    # The point mass lies on the top levels in class 1, and on the bottom levels in class 0.
    top_mass, bottom_mass = (mass, 0) if klass == 1 else (0, mass)
    factor_top_prob = (top_prob - top_mass) / (1 - mass)
    if not ((factor_top_prob > -ROUNDING) & (factor_top_prob < 1 + ROUNDING)).all():
        raise DataError(f"Each {option} must lie between {top_mass:g} and {1 - bottom_mass:g}.")
    margins = []
    for field, top in zip(structure.fields, np.clip(factor_top_prob, EDGE, 1 - EDGE), strict=True):
        margin = np.full((1, field.size), (1 - top) / (field.size - 1))
        margin[0, field.top] = top
        margins.append(margin)
    for factor in {factor for component in components for factor in component.factors}:
        set_margins(params, factor, [margins[j] for j in factor.fields])
