"""The log-linear design of a group of fields, built by patsy on the full grid of levels."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import patsy

from lcformula._typing import Array

Positions = tuple[int, ...]


class GridDesign(NamedTuple):
    """A treatment-coded matrix with a row for every cell, and no intercept.

    ``columns`` gives, for each term, the matrix column of each combination of its fields' levels.
    """

    matrix: Array
    columns: dict[Positions, dict[Positions, int]]


def grid(shape: Positions) -> Array:
    """Every combination of levels, a row each, the last field varying fastest."""
    return np.indices(shape).reshape(len(shape), -1).T


@lru_cache(maxsize=64)
def grid_design(shape: Positions, terms: tuple[Positions, ...]) -> GridDesign:
    """The design of main effects and ``terms``, which name fields by their place in ``shape``."""
    factors = [
        patsy.LookupFactor(f"x{place}", force_categorical=True, levels=tuple(range(size)))
        for place, size in enumerate(shape)
    ]
    wanted = [(place,) for place in range(len(shape))] + list(terms)
    termlist = [patsy.INTERCEPT, *(patsy.Term([factors[p] for p in term]) for term in wanted)]
    cells = {f"x{place}": levels for place, levels in enumerate(grid(shape).T)}
    built = patsy.dmatrix(patsy.ModelDesc([], termlist), cells, eval_env=patsy.EvalEnvironment([]))
    columns: dict[Positions, dict[Positions, int]] = {term: {} for term in wanted}
    for column, name in enumerate(built.design_info.column_names[1:]):
        coded = sorted((int(p), int(level)) for p, level in re.findall(r"x(\d+)\[T\.(\d+)]", name))
        term, levels = zip(*coded, strict=True)
        columns[term][levels] = column
    matrix = np.array(built)[:, 1:]
    matrix.flags.writeable = False
    return GridDesign(matrix, columns)
