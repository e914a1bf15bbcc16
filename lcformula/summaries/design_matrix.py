"""A model's log-linear design, for inspection."""

import math

import numpy as np
import pandas as pd

from lcformula.estimation.structure import Structure
from lcformula.formula.design import grid
from lcformula.patterns.fields import decode_patterns
from lcformula.patterns.table import PatternTable

# This is every pattern of twelve binary fields. The design is dense and is meant to be read, so
# beyond that it trades completeness for size.
_MOST_LISTED = 4096


def design_matrix(structure: Structure, table: PatternTable) -> pd.DataFrame:
    """The design of the main effects and interactions, with a row for each class and pattern.

    Where the possible patterns are too many to list, the complete ones in the table stand for them.
    """
    shape = tuple(field.size for field in structure.fields)
    if math.prod(shape) <= _MOST_LISTED:
        codes = grid(shape)
    else:
        codes = np.unique(table.codes[(table.codes >= 0).all(axis=1)], axis=0)
    patterns = pd.MultiIndex.from_frame(decode_patterns(structure.fields, codes))
    log_linear_params = structure.with_role("main", "interaction")
    blocks = {}
    for component in structure.components:
        # A point mass has no factors, and the factor of a random effect has no design.
        if not component.factors:
            continue
        matrix = np.zeros((len(codes), len(structure.parameters)))
        for factor in component.factors:
            if factor.design is not None:
                cells = np.ravel_multi_index(tuple(codes[:, factor.fields].T), factor.shape)
                matrix[:, factor.params] = factor.design[cells]
        block = pd.DataFrame(matrix, index=patterns, columns=structure.names)
        blocks[f"M=={component.klass} {component.label}".strip()] = block.iloc[:, log_linear_params]
    return pd.concat(blocks, names=["class"])
