"""Turn the comparisons of other linkage packages into tables for :func:`lca`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.files.reading import as_frame
from lcformula.patterns.table import column_name

# Splink gives this level to a comparison in which either value is null.
_SPLINK_NULL_LEVEL = -1
# A similarity that misses a cut or its range by no more than this does so by rounding error.
_SIMILARITY_TOLERANCE = 1e-9


def from_splink(comparisons: Any, prefix: str = "gamma_") -> pd.DataFrame:
    """Turn Splink's predictions into a table of comparison levels for :func:`lca`.

    Splink assumes that comparisons are independent among matches and among non-matches. With this
    table you can test that, and see how many links depend on it.

    Parameters
    ----------
    comparisons : SplinkDataFrame, DataFrame, Arrow table or path
        The result of ``linker.inference.predict()``, with a row for each pair. Call it without a
        threshold, which would select pairs by their pattern and so bias the fit. Splink's settings
        need ``retain_matching_columns=True``, or the levels are left out. A SplinkDataFrame is
        brought into memory whole.
    prefix : str, default ``"gamma_"``
        The start of the names of the columns that hold levels.

    Returns
    -------
    DataFrame
        It has the index of ``comparisons``, and a column of nullable integers for each comparison,
        named without the prefix. As in Splink, a higher level is closer agreement. Splink's null
        level, -1, is missing. Ids, values and scores are left out.

    Raises
    ------
    DataError
        If no column has the prefix, or if one that has it does not hold whole numbers.

    See Also
    --------
    LatentClassResults.dependence : The association that a fit leaves between pairs of fields.
    select : Add terms of dependence while they are clearly needed.
    compare : Put several fits side by side.

    Notes
    -----
    To check a Splink model:

    1. Convert its predictions with this function.
    2. Write its ``blocking_rules_to_generate_predictions`` as ``blocked_on``, a list of rules that
       are each a list of comparisons. So ``[block_on("first", "last"), block_on("dob")]`` becomes
       ``[["first", "last"], ["dob"]]``. Blocking makes fields dependent, and a fit that is not
       told of it can find the rules in place of the matches.
    3. Fit the formula ``"1"``, which is Splink's model of independence.
    4. Read ``dependence()``. It has a row for each pair of fields, the worst first. ``residual``
       is the correlation that the model leaves unexplained, and ``term`` would allow for it.
       ``bivariate_residual`` is a chi-square over its degrees of freedom. Among many pairs that is
       large even for slight dependence, so judge by the size of ``residual`` too.
    5. Fit a model with the leading terms, or let :func:`select` choose them, and :func:`compare`
       the fits. If few decisions change, the assumption does little harm. If many do, review a
       sample of those pairs: a better fit is not always a better linkage.
    6. Set the result against Splink's own links, with
       ``pd.crosstab(predictions["match_probability"] > 0.5, dependent.predict(levels) > 0.5)``
       on the predictions as a DataFrame. These can differ by far more than the two fits do, since
       Splink estimates its prior, m and u in separate steps.

    ``blocked_on`` takes a rule to mean that each of its comparisons is at its highest level. It
    cannot express a rule on part of a value, such as an initial, or on a column that is not
    compared. Predict with exact rules on compared columns for the check. Splink also blocks on
    equal values that it then compares as null, such as invalid dates. :func:`lca` refuses those
    pairs, and its error gives the query that leaves them out.

    The fit is estimated afresh from the levels, and has no term-frequency adjustments, so its
    scores are not exactly Splink's. Its ``m`` and ``u`` are those of each comparison's highest
    level, and ``probabilities()`` has every level. Like Splink's, they refer to all pairs. Its
    ``prevalence`` is the share of matches among the blocked pairs only.

    Examples
    --------
    With Splink you would start from ``predictions = linker.inference.predict()``. Here 150,000
    published pairs stand in for that. Each agrees on the first name or on the last.

    >>> import lcformula as lcf
    >>> table = lcf.datasets.load("inventors_2").data
    >>> pairs = table.loc[table.index.repeat(table.pop("count"))]
    >>> predictions = pairs.add_prefix("gamma_").reset_index(drop=True)
    >>> levels = lcf.from_splink(predictions)
    >>> list(levels.columns)
    ['first_name', 'last_name', 'middle_name', 'city', 'suffix']

    Fit Splink's model, and see where it fails.

    >>> model = lcf.lca("1", levels, blocked_on=[["first_name"], ["last_name"]])
    >>> independent = model.fit()
    >>> worst = independent.dependence().head(2)
    >>> worst[["residual", "term"]].round(3)
                        residual                         term
    pair
    city:suffix           -0.067         (city:suffix | M==1)
    middle_name:suffix     0.055  (middle_name:suffix | M==1)

    Add those terms, and see what they change.

    >>> dependent = model.with_formula(" + ".join(worst["term"])).fit()
    >>> comparison = lcf.compare({"independent": independent, "dependent": dependent})
    >>> comparison.estimates.loc[["Deviance", "Links", "Changed decisions"]].round().astype(int)
                       independent  dependent
    Deviance                  1615        341
    Links                    20369      20369
    Changed decisions            0          0

    The fit is much better, yet the links are the same. If any had changed, these would be the
    pairs to review, and Splink's ids would be among their columns.

    >>> is_changed = (independent.predict() > 0.5) != (dependent.predict() > 0.5)
    >>> len(predictions[is_changed])
    0
    """
    if hasattr(comparisons, "as_pandas_dataframe"):
        comparisons = comparisons.as_pandas_dataframe()
    frame = as_frame(comparisons)
    names = [name for name in frame.columns if str(name).startswith(prefix)]
    if not names:
        raise DataError(
            f"No column starts with {prefix!r}. Set Splink's retain_matching_columns=True."
        )
    fields = {}
    for name in names:
        levels = pd.to_numeric(frame[name], errors="coerce").astype(float)
        if (frame[name].notna() & (levels % 1 != 0)).any():
            raise DataError(f"Column {name!r} does not hold Splink's whole-numbered levels.")
        is_null = levels == _SPLINK_NULL_LEVEL
        fields[name.removeprefix(prefix)] = levels.mask(is_null).astype("Int16")
    return pd.DataFrame(fields, index=frame.index)


def from_recordlinkage(
    features: pd.DataFrame, cuts: tuple[float, ...] = (0.7, 0.85, 1.0), keep: Sequence[Any] = ()
) -> pd.DataFrame:
    """Cut the similarities of the recordlinkage package into levels for :func:`lca`.

    A level depends on its own value alone, so a pair gets the same levels in any batch. A frame
    of zeros and ones needs no conversion: :func:`lca` takes it as it comes.

    Parameters
    ----------
    features : DataFrame
        The result of ``recordlinkage.Compare.compute``, with a row for each pair and a column of
        similarities from 0 to 1 for each comparison.
    cuts : tuple of float, default (0.7, 0.85, 1.0)
        A similarity's level is the number of these that it reaches. An exact comparison's 1
        reaches them all.
    keep : list of str, optional
        Columns that hold levels already, and are not cut.

    Returns
    -------
    DataFrame
        It has the index of ``features``, and its columns as nullable integers, with their names as
        text. NaN stays missing.

    Raises
    ------
    DataError
        If a column to be cut has values outside 0 to 1, or if one to be kept has fractions.

    See Also
    --------
    from_splink : The same for Splink, with the steps for checking a model.

    Notes
    -----
    By default recordlinkage scores a comparison with a blank as 0, which counts as disagreement.
    Give its comparisons ``missing_value=numpy.nan`` to have blanks treated as missing.

    Examples
    --------
    >>> import pandas as pd
    >>> import lcformula as lcf
    >>> features = pd.DataFrame({"name": [0.2, 0.9, 1.0, None], "sex": [0, 1, 1, 0]})
    >>> lcf.from_recordlinkage(features, keep=["sex"])
       name  sex
    0     0    0
    1     2    1
    2     3    1
    3  <NA>    0
    """
    names = [str(name) for name in features.columns]
    kept_names = {column_name(names, name) for name in keep}
    fields = {}
    for name, (_, column) in zip(names, features.items(), strict=True):
        values = column.to_numpy(dtype=float, na_value=np.nan)
        if name not in kept_names:
            values = _cut_similarities(values, cuts, name)
        elif (values % 1 > 0).any():
            raise DataError(
                f"Column {name!r} holds no whole-numbered levels, so it cannot be kept."
            )
        fields[name] = pd.array(values, dtype="Int16")
    return pd.DataFrame(fields, index=features.index)


def _cut_similarities(similarities: Array, cuts: tuple[float, ...], name: str) -> Array:
    """The number of cuts that each similarity reaches, or NaN where it is NaN."""
    if ((similarities < -_SIMILARITY_TOLERANCE) | (similarities > 1 + _SIMILARITY_TOLERANCE)).any():
        raise DataError(
            f"Column {name!r} holds no similarities. If it holds levels, list it in keep=."
        )
    levels = np.digitize(similarities + _SIMILARITY_TOLERANCE, sorted(cuts))
    return np.where(np.isnan(similarities), np.nan, levels)
