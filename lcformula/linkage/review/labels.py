"""Pairs that people have decided, set against the present links."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.diagnostics.evaluation import Evaluation, evaluate
from lcformula.diagnostics.labelled import LabelCounts
from lcformula.exceptions import DataError
from lcformula.linkage.blocking.chunks import Batch
from lcformula.linkage.engines.interface import Engine
from lcformula.linkage.model.evidence import PlanPairs
from lcformula.linkage.model.judge import Judge
from lcformula.linkage.records.coded import pair_numbers
from lcformula.linkage.review.listed import SIDES, in_order, known_sources, pair_keys, read_listing
from lcformula.linkage.review.samples import read_codes
from lcformula.patterns.counts import read_labels, read_sampling_weights

_COLUMNS = ("code", "left_id", "right_id", "match", "weight")


def as_table(labelled: Any) -> Any:
    """A table of pairs as a DataFrame with its columns named as here. Series are left alone."""
    by_file = labelled.values() if isinstance(labelled, dict) and "left_id" not in labelled else []
    if isinstance(labelled, pd.Series | tuple | list) or any(
        isinstance(s, pd.Series) for s in by_file
    ):
        return labelled
    return read_listing(labelled, _COLUMNS)


def has_labels(table: Any) -> bool:
    return isinstance(table, pd.DataFrame) and ("match" in table or "code" in table)


def _weighed(judge: Judge, batch: Batch) -> pd.DataFrame:
    (left, right), (bits, probability) = batch.keys, judge.weigh(batch)
    found = {"bits": bits, "probability": probability}
    return pd.DataFrame(
        found | {"linked": judge.decision.people.are_linked(left, right)}, pair_numbers(left, right)
    )


def weigh_pairs(compared: PlanPairs, judge: Judge, left: Array, right: Array) -> pd.DataFrame:
    """What the present linkage makes of the pairs with these keys, in their order."""
    present = pd.concat(compared.map_listed(partial(_weighed, judge), left, right))
    return present[~present.index.duplicated()].loc[pair_numbers(left, right)]


def read_pairs(table: pd.DataFrame, engine: Engine, where: str) -> pd.DataFrame:
    """For each row its records' keys, any design, and whether it says ``no`` or ``yes``."""
    rows = read_codes(table) if "code" in table else pd.DataFrame(index=table.index)
    if "left" not in rows:
        rows["left"], rows["right"] = pair_keys(table, engine.schema)
    for side in SIDES:
        ids = table[f"{side}_id" if f"{side}_id" in table else "code"]
        known_sources(rows[side].to_numpy(), ids, engine, where)
    left, right = in_order(engine, rows["left"].to_numpy(), rows["right"].to_numpy())
    if (left == right).any():
        raise DataError(f"Row {table.index[left == right][0]} pairs a record with itself.")
    labels = np.zeros((len(table), 2))
    if "match" in table and len(table):
        labels = read_labels(table, "match", np.ones(len(table)))
    return rows.assign(
        left=left, right=right, no=labels[:, 0], yes=labels[:, 1], pair=pair_numbers(left, right)
    )


def read_decisions(table: Any, engine: Engine) -> pd.DataFrame:
    """As :func:`read_pairs`, with each pair once and with any sampling weights."""
    if not has_labels(table):
        raise DataError(
            "Give a filled-in review_sample(), or a table of left_id, right_id and match."
        )
    rows = read_pairs(table, engine, "these pairs")
    labels = rows[["no", "yes"]].to_numpy()
    if not labels.any():
        raise DataError("No pair is decided yet: fill the match column with yes or no.")
    if "code" not in table and "weight" in table:
        rows["weight"] = read_sampling_weights(table, "weight", labels, "weight")
    return _each_once(rows)


def with_present(rows: pd.DataFrame, compared: PlanPairs, judge: Judge) -> pd.DataFrame:
    present = weigh_pairs(compared, judge, rows["left"].to_numpy(), rows["right"].to_numpy())
    return rows.assign(**{name: found.to_numpy() for name, found in present.items()})


def _each_once(rows: pd.DataFrame) -> pd.DataFrame:
    """A pair that is listed twice is no more evidence, unless two samples drew it."""
    is_disputed = (rows.groupby("pair")[["no", "yes"]].transform("max") > 0).all(axis=1).to_numpy()
    if is_disputed.any():
        pairs = rows["pair"].to_numpy()
        first, *others = rows.index[pairs == pairs[is_disputed.argmax()]]
        raise DataError(f"Rows {first} and {others[-1]} decide the same pair in opposite ways.")
    if "stratum" in rows:
        return rows
    decided_first = np.argsort(-(rows["no"] + rows["yes"]).to_numpy(), kind="stable")
    return rows.iloc[decided_first].drop_duplicates("pair")


def is_whole_truth(rows: pd.DataFrame, links: int) -> bool:
    """Whether these are true pairs alone, which go beyond the links and take in most of them."""
    return (
        "stratum" not in rows
        and "weight" not in rows
        and bool(rows["yes"].all())
        and not rows["linked"].all()
        and 2 * rows["linked"].sum() > links
    )


def evaluate_decisions(rows: pd.DataFrame, links: int, alpha: float) -> Evaluation:
    """Precision and recall of the present ``links``, as far as these pairs can tell them."""
    counts = rows[["no", "yes"]].to_numpy()
    weights, linked = _weights(rows), rows["linked"].to_numpy(dtype=bool)
    bits, probability = (rows[name].to_numpy(dtype=float) for name in ("bits", "probability"))
    found = evaluate(
        np.array([bits, bits]), probability, linked, LabelCounts(counts, weights), alpha
    )
    is_decided = counts.any(axis=1)
    notes = []
    if "stratum" in rows:
        notes += _beyond_the_sample(weights[is_decided & linked], links)
    elif (is_decided & linked).sum() < links:
        notes.append(
            f"These pairs are no review_sample(), and take in {(is_decided & linked).sum():,} of "
            f"the {links:,} links. Their precision is that of all links only if they were drawn at "
            f"random{', with the weights given' if 'weight' in rows else ''}."
        )
    if len(set(linked[is_decided])) < 2:
        which = "linked" if linked[is_decided].all() else "not linked"
        notes.append(f"All these pairs are {which}, so they cannot estimate recall or F1.")
        found.metrics.loc[["recall", "specificity", "f1"]] = np.nan
    elif "stratum" not in rows:
        notes.append(
            "Recall is among these pairs. They cannot show the matches that they leave out."
        )
    return replace(found, notes=tuple(notes))


def _weights(rows: pd.DataFrame) -> Any:
    """Weights are worked out afresh, so that an unfinished review is weighted rightly."""
    is_decided = rows["no"] + rows["yes"]
    if "stratum" in rows:
        strata = rows.drop_duplicates(["total", "stratum", "size"])
        if (strata.groupby("total")["size"].transform("sum") < strata["total"]).any():
            raise DataError(
                "All rows of one stratum are missing from this sample, which would bias its "
                "estimates. Give every row, with a blank match where none is decided."
            )
        groups, sizes = (
            [rows[name].to_numpy() for name in ("total", "stratum", "size")],
            rows["size"],
        )
        decided = is_decided.groupby(groups).transform("sum")
        if not decided.all():
            row = rows.index[decided == 0][0]
            raise DataError(
                f"No pair is decided in the stratum of row {row}. Decide a few of those."
            )
        # Samples of several linkages each stand for all pairs, and so share the weight.
        return (sizes / decided).to_numpy() / rows["total"].nunique()
    if "weight" not in rows:
        return np.ones(len(rows))
    share_decided = is_decided.groupby(rows["weight"].to_numpy()).transform("mean")
    return (rows["weight"] / share_decided.where(share_decided > 0, 1)).to_numpy()


def _beyond_the_sample(weights: Any, links: int) -> list[str]:
    """A sample drawn from another linkage had no chance to draw pairs that were no candidates."""
    margin = 3 * np.sqrt(weights @ (weights - 1)) + 0.01 * links
    if weights.sum() + margin >= links:
        return []
    return [
        f"The sample stands for about {weights.sum():,.0f} of the {links:,} links. The others were "
        "no candidates when it was drawn, so draw a new one to judge them."
    ]
