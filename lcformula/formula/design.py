"""The log-linear design of a group of fields, built by patsy on the full grid of levels."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import patsy

from lcformula._typing import Array

# These are the positions of some fields in their group, or a level code for each of some fields.
Positions = tuple[int, ...]

# Selection and bootstraps rebuild the same few designs, and patsy is slow. A design can be large,
# so only this many are kept.
_CACHED_DESIGNS = 64
# patsy names a column like "x0[T.1]:x2[T.3]". This matches one field's position and level there.
_CODED_LEVEL = re.compile(r"x(\d+)\[T\.(\d+)]")


class GridDesign(NamedTuple):
    """A treatment-coded design, without an intercept.

    Attributes
    ----------
    matrix : (cells, columns) array
        It has a row for each row of :func:`grid`, and is read-only because it is cached.
    columns : dict
        ``columns[term][levels]`` is the column for those levels of the term's fields.
    """

    matrix: Array
    columns: dict[Positions, dict[Positions, int]]


def grid(shape: Positions) -> Array:
    """Every combination of levels as a (cells, fields) array, the last field varying fastest."""
    return np.indices(shape).reshape(len(shape), -1).T


@lru_cache(maxsize=_CACHED_DESIGNS)
def grid_design(shape: Positions, interactions: tuple[Positions, ...]) -> GridDesign:
    """The design of all main effects and of ``interactions``.

    ``shape`` has each field's number of levels. An interaction lists its fields' positions in
    ``shape``, in rising order.
    """
    factors = [
        patsy.LookupFactor(f"x{position}", force_categorical=True, levels=tuple(range(size)))
        for position, size in enumerate(shape)
    ]
    terms = [(position,) for position in range(len(shape))] + list(interactions)
    cells = {f"x{position}": levels for position, levels in enumerate(grid(shape).T)}
    design = patsy_design([[factors[position] for position in term] for term in terms], cells)
    columns: dict[Positions, dict[Positions, int]] = {term: {} for term in terms}
    for column, name in enumerate(design.design_info.column_names[1:]):
        parts = sorted((int(field), int(level)) for field, level in _CODED_LEVEL.findall(name))
        term, levels = zip(*parts, strict=True)
        columns[term][levels] = column
    matrix = np.array(design)[:, 1:]
    matrix.flags.writeable = False
    return GridDesign(matrix, columns)


def patsy_design(terms: list[list[patsy.LookupFactor]], data: Any) -> patsy.DesignMatrix:
    """patsy's matrix for an intercept and ``terms``. It can look up nothing but ``data``."""
    description = patsy.ModelDesc([], [patsy.INTERCEPT, *map(patsy.Term, terms)])
    return patsy.dmatrix(description, data, eval_env=patsy.EvalEnvironment([]))
