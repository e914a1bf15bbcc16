"""A model's log-linear design, for inspection."""

import math

import numpy as np
import pandas as pd

from lcformula.estimation.structure import Structure
from lcformula.formula.design import grid
from lcformula.patterns.fields import decode_patterns
from lcformula.patterns.table import PatternTable

_MOST_LISTED = 4096


def design_matrix(structure: Structure, table: PatternTable) -> pd.DataFrame:
    """Rows for all patterns or, past 4,096 of them, for the complete ones in the table."""
    shape = tuple(field.size for field in structure.fields)
    complete = table.codes[(table.codes >= 0).all(axis=1)]
    codes = grid(shape) if math.prod(shape) <= _MOST_LISTED else np.unique(complete, axis=0)
    patterns = pd.MultiIndex.from_frame(decode_patterns(structure.fields, codes))
    columns = structure.with_role("main", "interaction")
    blocks = {}
    for component in (component for component in structure.components if component.factors):
        matrix = np.zeros((len(codes), len(structure.parameters)))
        for factor in component.factors:
            if factor.design is not None:
                points = np.ravel_multi_index(tuple(codes[:, factor.fields].T), factor.shape)
                matrix[:, factor.params] = factor.design[points]
        name = f"M=={component.klass} {component.label}".strip()
        blocks[name] = pd.DataFrame(matrix, index=patterns, columns=structure.names).iloc[
            :, columns
        ]
    return pd.concat(blocks, names=["class"])
