"""Parameters from stated prevalence, m, u, loadings and shares."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import logit

from lcformula._typing import Array
from lcformula.estimation.starts import set_margins
from lcformula.estimation.structure import Structure
from lcformula.exceptions import DataError, listing

ByField = float | Sequence[float] | Mapping[str, float]


def by_field(values: Any, names: Sequence[str], option: str) -> Array:
    """One number for each field, from a number, a list or a mapping."""
    if hasattr(values, "keys"):
        if set(values.keys()) != set(names):
            raise DataError(f"{option} needs a value for each of {listing(names)}, and no other.")
        values = [values[name] for name in names]
    if np.ndim(values) and np.shape(values) != (len(names),):
        raise DataError(f"{option} needs one value for each of {listing(names)}.")
    return np.broadcast_to(np.asarray(values, dtype=float), len(names))


def stated_params(
    structure: Structure,
    prevalence: float,
    m: ByField,
    u: ByField,
    others: Mapping[str, float] | None = None,
) -> Array:
    """Two classes with these marginal chances of full agreement, point masses included.

    ``others`` gives parameters by name. Lower levels share the remaining probability equally.
    """
    if structure.classes != 2 or not 0 < prevalence < 1:
        raise DataError("Stated values need two classes and a prevalence between 0 and 1.")
    names = [field.name for field in structure.fields]
    params = np.zeros((1, len(structure.parameters)))
    # Unstated shares start small enough to leave room for every m and u.
    room = min(by_field(m, names, "m").min(), 1 - by_field(u, names, "u").max())
    params[:, structure.with_role("share")] = logit(np.clip(room / 2, 1e-14, 0.05))
    params[:, structure.with_role("loading")] = 0.5
    for name, value in (others or {}).items():
        params[0, structure.names.index(name)] = value
    params[0, structure.membership[0, 0]] = logit(prevalence)
    for klass, option in enumerate("um"):
        tops = by_field((u, m)[klass], names, option)
        components = [c for c in structure.components if c.klass == klass]
        odds = np.exp([0 if c.share is None else params[0, c.share] for c in components])
        mass = odds[[c.pattern is not None for c in components]].sum() / odds.sum()
        tops = (tops - klass * mass) / (1 - mass)
        if not ((tops > -1e-12) & (tops < 1 + 1e-12)).all():
            low, high = klass * mass, 1 - (1 - klass) * mass
            raise DataError(f"Each {option} must lie between {low:g} and {high:g}.")
        margins = []
        for field, top in zip(structure.fields, np.clip(tops, 1e-13, 1 - 1e-13), strict=True):
            margins.append(np.full((1, field.size), (1 - top) / (field.size - 1)))
            margins[-1][0, field.top] = top
        for factor in {factor for component in components for factor in component.factors}:
            set_margins(params, factor, [margins[j] for j in factor.fields])
    return params[0]
