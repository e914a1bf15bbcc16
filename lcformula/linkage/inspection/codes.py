"""Codes that two files write differently: sex, and postcodes that were kept as numbers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from lcformula.linkage.records.raw import RawColumn, RawFile
from lcformula.linkage.schema.columns import Column

# Names must favour one pairing of the codes by so many standard deviations.
_CLEAR = 4


def with_sexes_paired(column: Column, names: Column | None, files: Sequence[RawFile]) -> Column:
    """Each file's two codes as the first file's, paired by the given names of each."""
    if len(files) < 2 or names is None:
        return column
    codes, leanings, readings = {}, {}, list(column.readings)
    for number, file in enumerate(files):
        sexes = file.cleaned(column, number)
        if len(commonest := list(sexes.tally().nlargest(2).index)) == 2:
            codes[number] = commonest
            leanings[number] = _leaning(file.cleaned(names, number), sexes, *commonest)
    for number in list(codes)[1:]:
        first = min(codes)
        agreement = (leanings[first] * leanings[number]).dropna()
        if abs(agreement.sum()) > _CLEAR * np.sqrt((agreement**2).sum()):
            paired = zip(codes[number], codes[first][:: int(np.sign(agreement.sum()))], strict=True)
            recoding = tuple((code, meant) for code, meant in paired if code != meant)
            readings[number] = replace(readings[number], recoding=recoding)
    return replace(column, readings=tuple(readings))


def _leaning(names: RawColumn, sexes: RawColumn, first: str, second: str) -> pd.Series:
    """For each name, how far its bearers lean to the first code."""
    written = sexes.values.to_numpy(zero_copy_only=False)
    signs = pd.Series(((written == first).astype(int) - (written == second))[sexes.codes])
    return (
        signs.groupby(names.values.to_numpy(zero_copy_only=False)[names.codes])
        .mean()
        .drop("", errors="ignore")
    )


def with_lost_zeros(column: Column, files: Sequence[RawFile]) -> Column:
    """A file has lost zeros if only the other has any, or its short codes occur with them."""
    tallies = [file.cleaned(column, number).tally() for number, file in enumerate(files)]
    codes = [tally[[code.isdecimal() for code in tally.index]] for tally in tallies]
    padded = pd.Index(
        [code for found in codes for code in found.index if code.startswith("0")], dtype=object
    )
    if padded.empty:
        return column
    width, readings = int(np.bincount(padded.str.len()).argmax()), []
    for reading, found in zip(column.readings, codes, strict=True):
        short = found[[len(code) < width for code in found.index]]
        is_seen = [code.zfill(width) in padded for code in short.index]
        has_lost = not found.index.isin(padded).any() or short[is_seen].sum() > short.sum() / 2
        is_odd = any(len(code) != width for code in found.index)
        readings.append(replace(reading, width=width * bool(has_lost and is_odd)))
    return replace(column, readings=tuple(readings))
