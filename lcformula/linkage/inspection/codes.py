"""Codes that files write differently: sex, and postcodes that were kept as numbers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from lcformula.linkage.records.raw import RawColumn, RawFile
from lcformula.linkage.schema.columns import Column

# Given names must favour one pairing of the codes by this many standard deviations. A wrong pairing
# would count against every match, so in doubt the codes stay as they are.
_CLEAR_LEAD = 4


def with_sexes_paired(
    column: Column, given_names: Column | None, files: Sequence[RawFile]
) -> Column:
    """A column of sexes in which each file's two commonest codes become those of the first file.

    Two codes go together if the same given names have them.
    """
    if len(files) < 2 or given_names is None:
        return column
    codes, leanings = {}, {}
    for number, file in enumerate(files):
        sexes = file.cleaned(column, number)
        commonest = list(sexes.value_counts().nlargest(2).index)
        if len(commonest) == 2:
            codes[number] = commonest
            leanings[number] = _leanings(file.cleaned(given_names, number), sexes, *commonest)

    readings = list(column.readings)
    first = min(codes, default=0)
    for number in codes.keys() - {first}:
        products = (leanings[first] * leanings[number]).dropna()
        # If names said nothing of the codes, each product would be as likely to have either sign.
        if abs(products.sum()) > _CLEAR_LEAD * np.sqrt((products**2).sum()):
            targets = codes[first] if products.sum() > 0 else codes[first][::-1]
            pairs = zip(codes[number], targets, strict=True)
            recoding = tuple((code, target) for code, target in pairs if code != target)
            readings[number] = replace(readings[number], recoding=recoding)
    return replace(column, readings=tuple(readings))


def _leanings(names: RawColumn, sexes: RawColumn, first_code: str, second_code: str) -> pd.Series:
    """For each name, the share of its records with the first code, less that with the second."""
    codes = sexes.values.to_numpy(zero_copy_only=False)
    signs = (codes == first_code).astype(int) - (codes == second_code)
    record_names = names.values.to_numpy(zero_copy_only=False)[names.codes]
    return pd.Series(signs[sexes.codes]).groupby(record_names).mean().drop("", errors="ignore")


def with_lost_zeros(column: Column, files: Sequence[RawFile]) -> Column:
    """A column of postcodes that restores the leading zeros of the files that have lost them.

    The codes that still begin with a zero, in any file, show the full width.
    """
    counts_by_file = []
    for number, file in enumerate(files):
        counts = file.cleaned(column, number).value_counts()
        counts_by_file.append(counts[[code.isdecimal() for code in counts.index]])
    all_codes = (code for counts in counts_by_file for code in counts.index)
    codes_with_zero = pd.Index([code for code in all_codes if code.startswith("0")], dtype=object)
    if codes_with_zero.empty:
        return column
    width = int(np.bincount(codes_with_zero.str.len()).argmax())
    readings = list(column.readings)
    for number, counts in enumerate(counts_by_file):
        if _has_lost_zeros(counts, codes_with_zero, width):
            readings[number] = replace(readings[number], padded_width=width)
    return replace(column, readings=tuple(readings))


def _has_lost_zeros(counts: pd.Series, codes_with_zero: pd.Index, width: int) -> bool:
    """Whether a file with these counts of numeric codes has lost zeros.

    It has if some codes are of another width, and either none has a leading zero or most short
    ones occur elsewhere with theirs.
    """
    if all(len(code) == width for code in counts.index):
        return False
    if not counts.index.isin(codes_with_zero).any():
        return True
    short_counts = counts[[len(code) < width for code in counts.index]]
    occurs_padded = [code.zfill(width) in codes_with_zero for code in short_counts.index]
    return short_counts[occurs_padded].sum() > short_counts.sum() / 2
