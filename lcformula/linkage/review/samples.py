"""Clerical review: a stratified sample of pairs, whose codes record its design."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.exceptions import DataError, check_count
from lcformula.linkage.blocking.chunks import Batch
from lcformula.linkage.engines.interface import Engine
from lcformula.linkage.model.evidence import PlanPairs
from lcformula.linkage.model.judge import Judge
from lcformula.linkage.records.text import mix
from lcformula.linkage.review.display import written_values
from lcformula.linkage.review.listed import SIDES, in_order, pair_ids
from lcformula.patterns.table import column_of

_EDGES = np.array([0.0001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.9999])
_STRATA = len(_EDGES) + 1
# The code holds the keys of both records, since a spreadsheet may alter their ids. Samples of
# model format 1 have something else after the stratum and its size, and are read by their ids.
_CODE = (
    r"^s(?P<stratum>\d)n(?P<size>\d{1,15})(?:t(?P<total>\d{1,15}))?"
    r"(?:k(?P<left>[0-9a-f]{16})(?P<right>[0-9a-f]{16})|p\d+l[01]b-?\d+)$"
)


class _Drawn(NamedTuple):
    """The size of each stratum, and the pairs of each that have the lowest lots."""

    sizes: Array
    pairs: pd.DataFrame


def _lowest(pairs: pd.DataFrame, quotas: Array) -> pd.DataFrame:
    strata = (pairs[pairs["stratum"] == stratum] for stratum in range(_STRATA))
    return pd.concat(
        part.nsmallest(quota, "lot") for part, quota in zip(strata, quotas, strict=True)
    )


def _draw(left: Array, right: Array, probability: Array, n: int, seed: int) -> _Drawn:
    strata = np.searchsorted(_EDGES, probability, side="right")
    lots = mix(left + right + np.uint64(seed)) >> 1
    pairs = pd.DataFrame(
        {"left": left, "right": right, "stratum": strata, "lot": lots.astype(np.int64)}
    )
    return _Drawn(np.bincount(strata, minlength=_STRATA), _lowest(pairs, np.full(_STRATA, n)))


def _draw_unlinked(judge: Judge, n: int, seed: int, batch: Batch) -> _Drawn:
    batch = batch.take(~judge.decision.people.are_linked(*batch.keys) & batch.are_candidates)
    return _draw(*batch.keys, judge.weigh(batch)[1], n, seed)


def _quotas(sizes: Array, n: int) -> Array:
    """As equal as the strata's sizes allow."""
    quotas = np.zeros_like(sizes)
    for done, stratum in enumerate(np.argsort(sizes, kind="stable")):
        quotas[stratum] = min(sizes[stratum], (n - quotas.sum()) // (len(sizes) - done))
    return quotas


def draw(engine: Engine, compared: PlanPairs, judge: Judge, n: int, seed: int) -> pd.DataFrame:
    """A sample of the links and the other candidates."""
    check_count("n", n, least=2 * _STRATA)
    check_count("seed", seed, least=0)
    decision, keys = judge.decision, judge.decision.people.keys
    parts = compared.map(partial(_draw_unlinked, judge, n, seed))
    for left, right in decision.people.links():
        probability = decision.pairs.probability(decision.people.clustering.log_odds(left, right))
        parts.append(_draw(keys[left], keys[right], probability, n, seed))
    sizes = np.sum([part.sizes for part in parts], axis=0)
    quotas = _quotas(sizes, n)
    pairs = _lowest(pd.concat([part.pairs for part in parts], ignore_index=True), quotas)
    # The order gives the reviewer no hint.
    pairs = pairs.iloc[np.argsort(mix(pairs["lot"].to_numpy().astype(np.uint64)))]
    ends, strata = pairs[["left", "right"]].to_numpy().T, pairs["stratum"].to_numpy()
    if judge.schema.pairing.files == 1:
        ids = [engine.fetch(0, side, []).iloc[:, 0].to_numpy() for side in ends]
        ends = np.where(ids[0] < ids[1], ends, ends[::-1])
    ends = np.array(in_order(engine, *ends))
    shown = (_by_field if judge.schema.has_file_names else _side_by_side)(engine, *ends)
    sample = {"match": [None] * len(pairs), **shown, **pair_ids(engine, *ends)}
    codes = [
        f"s{s}n{sizes[s]}t{sizes.sum()}k{a:016x}{b:016x}"
        for s, a, b in zip(strata, *ends.tolist(), strict=True)
    ]
    return pd.DataFrame(sample).assign(weight=sizes[strata] / quotas[strata], code=codes)


def _by_field(engine: Engine, left: Array, right: Array) -> dict[str, Any]:
    """The values as text, since the records on one side can be of several files."""
    sides = dict(zip(SIDES, (written_values(engine, keys) for keys in (left, right)), strict=True))
    return {f"{side}_{name}": sides[side][name] for name in sides["left"] for side in SIDES}


def _side_by_side(engine: Engine, *keys: Array) -> dict[str, Any]:
    """The columns as they were given, field by field. Two that match go by the left one's name."""
    schema = engine.schema
    left, right = (
        engine.fetch(source, side, schema.inputs(source, schema.compared)).iloc[:, 1:]
        for source, side in zip((0, len(engine.sizes) - 1), keys, strict=True)
    )
    shown: dict[str, Any] = {}
    seen: set[tuple[int, str]] = set()
    for name in schema.compared:
        readings = schema.columns[name].readings
        sides = [[h for h in readings[side].headers if (side, h) not in seen] for side in (0, -1)]
        is_matched = len(sides[0]) == len(sides[1]) == 1 and readings[0].form == readings[-1].form
        for side, prefix, frame in ((0, "left", left), (-1, "right", right)):
            for header in sides[side]:
                label = f"{prefix}_{sides[0][0] if is_matched else header}"
                shown[f"{label} (column)" if label in (*shown, f"{prefix}_id") else label] = frame[
                    header
                ].array
                seen.add((side, header))
    return shown


def read_codes(review: pd.DataFrame) -> pd.DataFrame:
    """Each row's ``stratum``, its ``size``, the ``total`` of all sizes, and its records' keys."""
    text = column_of(review, "code").astype("string[python]").str.strip().str.lower()
    codes = text.str.extract(_CODE)
    if codes["stratum"].isna().any():
        raise DataError(f"The code in row {review.index[codes['stratum'].isna()][0]} is changed.")
    found = codes[["stratum", "size", "total"]].fillna("0").astype(np.int64)
    if codes["left"].notna().all():
        for side in ("left", "right"):
            found[side] = np.array([int(key, 16) for key in codes[side]], np.uint64)
    return found
