"""Matching up the patterns of several fits, which may list the same table in different orders."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.model_results import LatentClassResults
from lcformula.patterns.distinct import distinct_rows


def have_same_covariates(fits: Mapping[str, LatentClassResults]) -> bool:
    """Whether the prevalence formulas of all the fits use the same columns."""
    covariates = [fit.model.table.covariates for fit in fits.values()]
    return len({tuple(each.categories) if each else () for each in covariates}) == 1


def align_patterns(fits: Mapping[str, LatentClassResults]) -> dict[str, Array]:
    """For each fit, an id for each row of its table. Equal patterns have one id in all the fits.

    Covariates are part of a pattern only if all the fits have the same ones. Fits of different
    tables are refused.
    """
    tables = {name: fit.model.table for name, fit in fits.items()}
    first_name, first_table = next(iter(tables.items()))
    frames = []
    for name, table in tables.items():
        if set(table.fields) != set(first_table.fields):
            raise DataError(f"{name!r} and {first_name!r} have different fields or levels.")
        field_order = [table.names.index(field) for field in first_table.names]
        frame = pd.DataFrame(table.codes[:, field_order])
        if table.covariate_values is not None and have_same_covariates(fits):
            frame = frame.join(table.covariate_values.reset_index(drop=True))
        frames.append(frame)

    all_rows = pd.concat(frames)
    columns = [pd.factorize(column)[0] for _, column in all_rows.items()]
    _, all_ids = distinct_rows(columns, len(all_rows))
    boundaries = np.cumsum([len(frame) for frame in frames])[:-1]
    pattern_ids = dict(zip(tables, np.split(all_ids, boundaries), strict=True))

    counts = {
        name: np.bincount(pattern_ids[name], table.counts, all_ids.max() + 1)
        for name, table in tables.items()
    }
    for name in tables:
        if not np.allclose(counts[name], counts[first_name]):
            raise DataError(f"{name!r} and {first_name!r} were fitted to different counts.")
    return pattern_ids
