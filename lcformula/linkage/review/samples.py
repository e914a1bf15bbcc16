"""Clerical review: a stratified sample of pairs, whose codes record its design.

Each pair has a lot, which is a hash of its keys and the seed. A stratum's sample is its pairs with
the lowest lots, so that batches can be sampled one by one and in any order.
"""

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
from lcformula.linkage.review.listed import SIDES, in_file_order, pair_ids
from lcformula.patterns.table import column_of

# The strata are bands of probability. They narrow toward 0 and 1, where nearly all pairs lie, so
# that the few doubtful pairs are not lost among the sure ones.
_STRATUM_EDGES = np.array([0.0001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.9999])
_STRATA = len(_STRATUM_EDGES) + 1
# With fewer pairs than this, a stratum could not show any variation.
_LEAST_PER_STRATUM = 2
# The code holds the keys of both records, since a spreadsheet may alter their ids. Samples of
# model format 1 have something else after the stratum and its size, and are read by their ids.
_CODE = (
    r"^s(?P<stratum>\d)n(?P<size>\d{1,15})(?:t(?P<total>\d{1,15}))?"
    r"(?:k(?P<left>[0-9a-f]{16})(?P<right>[0-9a-f]{16})|p\d+l[01]b-?\d+)$"
)


class _Shortlist(NamedTuple):
    """For one batch of pairs, the size of each stratum and the pairs with the lowest lots."""

    stratum_sizes: Array
    pairs: pd.DataFrame


def draw_sample(
    engine: Engine, compared: PlanPairs, judge: Judge, n: int, seed: int
) -> pd.DataFrame:
    """Sample ``n`` of the links and other candidates, as ``LinkageResults.review_sample`` says."""
    check_count("n", n, least=_LEAST_PER_STRATUM * _STRATA)
    check_count("seed", seed, least=0)
    # Links are listed apart, since some are only implied by others and were never candidates.
    shortlists = compared.map(partial(_shortlist_unlinked, judge, n, seed))
    people = judge.decision.people
    for left, right in people.links():
        probability = judge.decision.pairs.probability(people.clustering.log_odds(left, right))
        shortlists.append(_shortlist(people.keys[left], people.keys[right], probability, n, seed))

    sizes = np.sum([shortlist.stratum_sizes for shortlist in shortlists], axis=0)
    quotas = _equal_quotas(sizes, n)
    finalists = pd.concat([shortlist.pairs for shortlist in shortlists], ignore_index=True)
    pairs = _lowest_lots(finalists, quotas)
    # The pairs are shuffled, so that their order gives the reviewer no hint.
    pairs = pairs.iloc[np.argsort(mix(pairs["lot"].to_numpy().astype(np.uint64)))]

    left, right = _as_in_links(engine, pairs["left"].to_numpy(), pairs["right"].to_numpy())
    strata = pairs["stratum"].to_numpy()
    value_columns = _columns_as_text if judge.schema.has_file_names else _columns_as_given
    columns = {
        "match": [None] * len(pairs),
        **value_columns(engine, left, right),
        **pair_ids(engine, left, right),
    }
    codes = [
        f"s{stratum}n{sizes[stratum]}t{sizes.sum()}k{left_key:016x}{right_key:016x}"
        for stratum, left_key, right_key in zip(strata, left.tolist(), right.tolist(), strict=True)
    ]
    return pd.DataFrame(columns).assign(weight=sizes[strata] / quotas[strata], code=codes)


def _shortlist(left: Array, right: Array, probability: Array, n: int, seed: int) -> _Shortlist:
    """Keep up to ``n`` pairs of each stratum, since the quotas are not known yet."""
    strata = np.searchsorted(_STRATUM_EDGES, probability, side="right")
    lots = (mix(left + right + np.uint64(seed)) >> 1).astype(np.int64)
    pairs = pd.DataFrame({"left": left, "right": right, "stratum": strata, "lot": lots})
    sizes = np.bincount(strata, minlength=_STRATA)
    return _Shortlist(sizes, _lowest_lots(pairs, np.full(_STRATA, n)))


def _shortlist_unlinked(judge: Judge, n: int, seed: int, batch: Batch) -> _Shortlist:
    batch = batch.take(~judge.decision.people.are_linked(*batch.keys) & batch.are_candidates)
    _, probability = judge.scores_and_probabilities(batch)
    return _shortlist(*batch.keys, probability, n, seed)


def _lowest_lots(pairs: pd.DataFrame, quotas: Array) -> pd.DataFrame:
    return pd.concat(
        pairs[pairs["stratum"] == stratum].nsmallest(quota, "lot")
        for stratum, quota in enumerate(quotas)
    )


def _equal_quotas(sizes: Array, n: int) -> Array:
    """Share ``n`` among the strata as equally as their sizes allow."""
    quotas = np.zeros_like(sizes)
    for rank, stratum in enumerate(np.argsort(sizes, kind="stable")):
        equal_share = (n - quotas.sum()) // (len(sizes) - rank)
        quotas[stratum] = min(sizes[stratum], equal_share)
    return quotas


def _as_in_links(engine: Engine, left: Array, right: Array) -> tuple[Array, Array]:
    """The keys of pairs with the earlier file on the left, or in a lone file the lesser id."""
    if engine.schema.pairing.file_count > 1:
        return in_file_order(engine, left, right)
    left_ids, right_ids = (
        engine.fetch(0, keys, []).iloc[:, 0].to_numpy() for keys in (left, right)
    )
    is_in_order = left_ids < right_ids
    return np.where(is_in_order, left, right), np.where(is_in_order, right, left)


def _columns_as_text(engine: Engine, left: Array, right: Array) -> dict[str, Any]:
    """Both records' values by field, as text, since one side can hold records of several files."""
    values = {"left": written_values(engine, left), "right": written_values(engine, right)}
    return {f"{side}_{name}": values[side][name] for name in values["left"] for side in SIDES}


def _columns_as_given(engine: Engine, left: Array, right: Array) -> dict[str, Any]:
    """Both records' columns, field by field. Two that correspond go by the left one's header."""
    schema = engine.schema
    sources = {"left": 0, "right": len(engine.sizes) - 1}
    records = {}
    for side, keys in zip(SIDES, (left, right), strict=True):
        inputs = schema.input_headers(sources[side], schema.compared_columns)
        records[side] = engine.fetch(sources[side], keys, inputs).iloc[:, 1:]

    columns: dict[str, Any] = {}
    shown: dict[str, set[str]] = {side: set() for side in SIDES}
    for name in schema.compared_columns:
        readings = {side: schema.columns[name].readings[sources[side]] for side in SIDES}
        headers = {
            side: [header for header in readings[side].headers if header not in shown[side]]
            for side in SIDES
        }
        are_single = len(headers["left"]) == len(headers["right"]) == 1
        correspond = are_single and readings["left"].form == readings["right"].form
        for side in SIDES:
            for header in headers[side]:
                label = f"{side}_{headers['left'][0] if correspond else header}"
                if label in (*columns, f"{side}_id"):
                    label += " (column)"
                columns[label] = records[side][header].array
                shown[side].add(header)
    return columns


def read_codes(sample: pd.DataFrame) -> pd.DataFrame:
    """Read the design of a sample back from its ``code`` column.

    Returns each row's ``stratum``, the ``size`` of that stratum and the ``total`` of all sizes. If
    every code has them, the keys of the ``left`` and ``right`` records follow.
    """
    text = column_of(sample, "code").astype("string[python]").str.strip().str.lower()
    codes = text.str.extract(_CODE)
    if codes["stratum"].isna().any():
        row = sample.index[codes["stratum"].isna()][0]
        raise DataError(f"The code in row {row} is not as review_sample() wrote it.")
    design = codes[["stratum", "size", "total"]].fillna("0").astype(np.int64)
    if codes["left"].notna().all():
        for side in SIDES:
            design[side] = np.array([int(key, 16) for key in codes[side]], np.uint64)
    return design
