"""Clerical review: a stratified sample out, and decisions back in."""

import os
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.diagnostics.evaluation import Evaluation, evaluate
from lcformula.diagnostics.labelled import Status
from lcformula.exceptions import DataError, check_count
from lcformula.files.reading import read_table
from lcformula.linkage.blocking.chunks import Batch
from lcformula.linkage.engines.interface import Engine
from lcformula.linkage.model.evidence import Compared
from lcformula.linkage.model.judge import Judge
from lcformula.linkage.records.table import keys_of_ids, pair_numbers
from lcformula.linkage.records.text import mix
from lcformula.patterns.counts import read_labels
from lcformula.patterns.table import column_of

_EDGES = np.array([0.0001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.9999])
_STRATA = len(_EDGES) + 1
# The code holds the keys of both records, since a spreadsheet may alter their ids. Samples of
# model format 1 have something else after the stratum and its size, and are read by their ids.
_CODE = (
    r"^s(?P<stratum>\d)n(?P<size>\d{1,15})"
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


def draw(engine: Engine, compared: Compared, judge: Judge, n: int, seed: int) -> pd.DataFrame:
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
    if not judge.schema.pairing.between:
        ids = [engine.fetch(0, side).iloc[:, 0].to_numpy() for side in ends]
        ends = np.where(ids[0] < ids[1], ends, ends[::-1])
    left, right = engine.fetch(0, ends[0]), engine.fetch(len(engine.sizes) - 1, ends[1])
    sample: dict[str, Any] = {"match": [None] * len(pairs)}
    for place, name in [*enumerate(judge.schema.names, 1), (0, "id")]:
        sample |= {
            f"left_{name}": left.iloc[:, place].array,
            f"right_{name}": right.iloc[:, place].array,
        }
    codes = [
        f"s{s}n{sizes[s]}k{a:016x}{b:016x}" for s, a, b in zip(strata, *ends.tolist(), strict=True)
    ]
    return pd.DataFrame(sample).assign(weight=sizes[strata] / quotas[strata], code=codes)


def as_table(labelled: Any) -> Any:
    is_path = isinstance(labelled, str | os.PathLike)
    return read_table(labelled, expect=["code", "left_id"]) if is_path else labelled


def is_review(labelled: Any) -> bool:
    return isinstance(labelled, pd.DataFrame) and "code" in [
        str(name).casefold() for name in labelled.columns
    ]


def _weighed(judge: Judge, batch: Batch) -> pd.DataFrame:
    (left, right), (bits, probability) = batch.keys, judge.weigh(batch)
    found = {"bits": bits, "probability": probability, "pattern": batch.patterns[batch.places]}
    return pd.DataFrame(
        found | {"linked": judge.decision.people.are_linked(left, right)}, pair_numbers(left, right)
    )


def read_review(review: Any, engine: Engine, compared: Compared, judge: Judge) -> pd.DataFrame:
    """For each row its design and its decision, and what the present linkage makes of its pair."""
    if not is_review(review):
        raise DataError("Give a review_sample() with its match column filled in.")
    codes = (
        column_of(review, "code")
        .astype("string[python]")
        .str.strip()
        .str.lower()
        .str.extract(_CODE)
    )
    if codes["stratum"].isna().any():
        raise DataError(f"The code in row {review.index[codes['stratum'].isna()][0]} is changed.")
    if codes["left"].isna().any():
        sources = {"left_id": 0, "right_id": len(engine.sizes) - 1}
        left, right = (
            keys_of_ids(column_of(review, name), number) for name, number in sources.items()
        )
    else:
        left, right = (
            np.array([int(key, 16) for key in codes[side]], np.uint64) for side in ("left", "right")
        )
    if unknown := engine.count_unknown(np.unique([left, right])):
        raise DataError(f"{unknown:,} records of this sample are not among those that were linked.")
    labels = read_labels(review, "match", np.ones(len(review)))
    if not labels.any():
        raise DataError("No pair is decided yet: fill the match column with yes or no.")
    present = pd.concat(compared.map_listed(partial(_weighed, judge), left, right))
    present = (
        present[~present.index.duplicated()].loc[pair_numbers(left, right)].set_axis(review.index)
    )
    return present.assign(
        **codes[["stratum", "size"]].astype(np.int64), no=labels[:, 0], yes=labels[:, 1]
    )


def evaluate_review(rows: pd.DataFrame, alpha: float) -> Evaluation:
    """Weights are worked out afresh, so that an unfinished review is weighted rightly."""
    decided = (rows["no"] + rows["yes"]).groupby([rows["stratum"], rows["size"]]).transform("sum")
    if not decided.all():
        row = rows.index[decided == 0][0]
        raise DataError(f"No pair is decided in the stratum of row {row}. Decide a few of those.")
    status = Status(rows[["no", "yes"]].to_numpy(), (rows["size"] / decided).to_numpy())
    bits, probability, linked = (
        rows[name].to_numpy() for name in ("bits", "probability", "linked")
    )
    return evaluate(np.array([bits, bits]), probability, linked, status, alpha)
