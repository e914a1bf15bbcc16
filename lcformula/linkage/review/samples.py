"""Clerical review: a stratified sample out, and decisions back in."""

import os
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from lcformula._typing import Array
from lcformula.diagnostics.evaluation import Evaluation, evaluate
from lcformula.diagnostics.labelled import Status
from lcformula.exceptions import DataError, check_count
from lcformula.files.reading import read_table
from lcformula.linkage.engines.interface import Comparisons, Engine
from lcformula.linkage.model.scoring import Scored, Scorer, in_id_order
from lcformula.linkage.records.text import mix
from lcformula.model import LatentClassModel
from lcformula.patterns.counts import read_labels
from lcformula.patterns.distinct import distinct_rows
from lcformula.patterns.table import column_of
from lcformula.results.fitted import LatentClassResults

_EDGES = np.array([0.0001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.9999])
_STRATA = len(_EDGES) + 1
# One code holds all that is read back, since a spreadsheet may alter ids and decimals.
_CODE = (
    r"^s(?P<stratum>\d)n(?P<size>\d{1,15})p(?P<pattern>\d{1,19})"
    r"l(?P<linked>[01])b(?P<microbits>-?\d{1,12})$"
)


def _lowest(strata: Array, lots: Array, quotas: Array) -> Array:
    """The places of the lowest lots in each stratum."""
    chosen = [np.flatnonzero(strata == stratum) for stratum in range(_STRATA)]
    return np.concatenate(
        [
            own if len(own) <= quota else own[np.argpartition(lots[own], quota)[:quota]]
            for own, quota in zip(chosen, quotas, strict=True)
        ]
    )


def _draw_batch(scorer: Scorer, n: int, seed: int, scored: Scored) -> tuple[Array, Any]:
    strata = np.searchsorted(_EDGES, scorer.probability(scored.bits), side="right")
    hashes = scored.records.hashes
    lots = mix(hashes[scored.left] + hashes[scored.right] + np.uint64(seed))
    at = _lowest(strata, lots, np.full(_STRATA, n))
    table = scored.take(at).table().append_column("stratum", pa.array(strata[at]))
    return np.bincount(strata, minlength=_STRATA), table.append_column("lot", pa.array(lots[at]))


def _quotas(sizes: Array, n: int) -> Array:
    """As equal as the strata's sizes allow."""
    quotas = np.zeros_like(sizes)
    for done, stratum in enumerate(np.argsort(sizes, kind="stable")):
        quotas[stratum] = min(sizes[stratum], (n - quotas.sum()) // (len(sizes) - done))
    return quotas


def draw(
    engine: Engine, comparisons: Comparisons, scorer: Scorer, links: pd.DataFrame, n: int, seed: int
) -> pd.DataFrame:
    check_count("n", n, least=2 * _STRATA)
    check_count("seed", seed, least=0)
    batches = comparisons.map_scored(scorer, scorer.worth(0), partial(_draw_batch, scorer, n, seed))
    sizes, table = (
        np.sum([counts for counts, _ in batches], axis=0),
        pa.concat_tables([t for _, t in batches]),
    )
    quotas = _quotas(sizes, n)
    table = table.take(_lowest(np.asarray(table["stratum"]), np.asarray(table["lot"]), quotas))
    # In an order that gives the reviewer no hint.
    table = table.take(np.argsort(mix(np.asarray(table["lot"]))))
    pairs = (table if scorer.schema.pairing.between else in_id_order(table)).to_pandas()
    ids = ["left_id", "right_id"]
    linked = pd.MultiIndex.from_frame(pairs[ids]).isin(pd.MultiIndex.from_frame(links[ids]))
    left, right = engine.fetch(0, pairs["left_id"]), engine.fetch(-1, pairs["right_id"])
    sample = {"match": [None] * len(pairs)}
    for place, field in enumerate(scorer.schema.fields):
        sample |= {
            f"left_{field.name}": left.iloc[:, place].array,
            f"right_{field.name}": right.iloc[:, place].array,
        }
    stratum = pairs["stratum"].to_numpy()
    parts = zip(
        stratum,
        sizes[stratum],
        scorer.patterns[pairs["place"]],
        linked,
        pairs["score"],
        strict=True,
    )
    codes = [
        f"s{s}n{size}p{pattern}l{link:d}b{round(bits * 1e6)}"
        for s, size, pattern, link, bits in parts
    ]
    return pd.DataFrame(sample).assign(
        **pairs[ids], weight=sizes[stratum] / quotas[stratum], code=codes
    )


def as_table(labelled: Any) -> Any:
    return (
        read_table(labelled, expect=["code", "left_id"])
        if isinstance(labelled, str | os.PathLike)
        else labelled
    )


def is_review(labelled: Any) -> bool:
    return isinstance(labelled, pd.DataFrame) and "code" in [
        str(name).casefold() for name in labelled.columns
    ]


def _read(review: pd.DataFrame, scorer: Scorer) -> tuple[pd.DataFrame, Array]:
    """The decided rows' codes, and (rows, 2) indicators of non-match and match."""
    if not is_review(review):
        raise DataError("Give a review_sample() with its match column filled in.")
    parts = column_of(review, "code").astype("string[python]").str.lower().str.extract(_CODE)
    known = parts["pattern"].isin(scorer.patterns.astype(str))
    if not known.all():
        raise DataError(
            f"The code in row {review.index[~known][0]} is changed, or from another linkage."
        )
    labels = read_labels(review, "match", np.ones(len(review)))
    decided = labels.any(axis=1)
    if not decided.any():
        raise DataError("No pair is decided yet: fill the match column with yes or no.")
    return parts.astype(np.int64).assign(decided=decided), labels


def evaluate_review(review: pd.DataFrame, scorer: Scorer, alpha: float) -> Evaluation:
    """Weights are worked out afresh, so that an unfinished review is weighted rightly."""
    parts, labels = _read(review, scorer)
    decided = parts.groupby(["stratum", "size"])["decided"].transform("sum")
    if not decided.all():
        row = parts.index[decided == 0][0]
        raise DataError(f"No pair is decided in the stratum of row {row}. Decide a few of those.")
    bits = parts["microbits"].to_numpy() / 1e6
    status = Status(labels, (parts["size"] / decided).to_numpy())
    return evaluate(
        np.array([bits, bits]),
        scorer.probability(bits),
        parts["linked"].to_numpy() > 0,
        status,
        alpha,
    )


def refit(review: pd.DataFrame, fit: LatentClassResults, scorer: Scorer) -> LatentClassResults:
    """The sample was drawn by score, so the labels enter without weights."""
    parts, labels = _read(review, scorer)
    table, size = fit.model.table, len(fit.model.table.counts)
    places = [scorer.schema.fields.index(field) for field in table.fields]
    codes = np.vstack(
        [table.codes, scorer.schema.levels_of(parts["pattern"].to_numpy())[:, places]]
    )
    pattern = distinct_rows(codes.T, len(codes))[1][size:]
    if pattern.max() >= size:
        raise DataError("The model was fitted to other records, so these labels cannot refit it.")
    labelled = np.column_stack([np.bincount(pattern, own, size) for own in labels.T])
    model = LatentClassModel(
        replace(table, labelled=labelled),
        fit.model.description,
        penalty=fit.model.objective.penalty,
    )
    return model.fit(fit.params)
