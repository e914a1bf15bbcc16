"""Estimate the precision and recall of a linkage from pairs that people have labelled."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.diagnostics.evaluation import Evaluation, evaluate_against_labels
from lcformula.diagnostics.labelled import LabelCounts
from lcformula.exceptions import DataError
from lcformula.linkage.blocking.chunks import Batch
from lcformula.linkage.engines.interface import Engine
from lcformula.linkage.model.evidence import PlanPairs
from lcformula.linkage.model.judge import Judge
from lcformula.linkage.records.ids import hash_pairs
from lcformula.linkage.review.labels import as_label_table, has_labels, read_decisions
from lcformula.linkage.review.rulings import Rulings
from lcformula.linkage.review.truth import TruthEvaluation, against_truth

# A sample is said to miss links once its weighted count falls short of them by this many standard
# errors, which chance seldom gives, and by this share of the links, so that a few go unremarked.
_SHORTFALL_STANDARD_ERRORS = 3
_SHORTFALL_SHARE = 0.01


def evaluate_links(
    labelled: Any,
    alpha: float,
    engine: Engine,
    compared: PlanPairs,
    judge: Judge,
    rulings: Rulings,
    judge_without_rulings: Callable[[], Judge],
) -> Evaluation | TruthEvaluation:
    """Evaluate against labelled pairs or the whole truth, as ``LinkageResults.evaluate`` says."""
    labelled, people = as_label_table(labelled), judge.decision.people
    if not has_labels(labelled):
        return against_truth(labelled, engine, compared, people)
    rows = _with_verdicts(read_decisions(labelled, engine), compared, judge)
    if _is_whole_truth(rows, people.link_count):
        return against_truth(labelled, engine, compared, people)

    ruled_count = rows["pair"].isin(rulings.pairs.numbers).sum()
    if not ruled_count:
        return _evaluate_decisions(rows, people.link_count, alpha)
    # A ruled pair is always right, and so cannot stand for the pairs that nobody has seen.
    rows = _with_verdicts(rows, compared, judge_without_rulings())
    evaluation = _evaluate_decisions(rows, people.link_count, alpha)
    note = (
        f"{ruled_count:,} of these pairs are rulings, so these figures are for the links without "
        "any."
    )
    return replace(evaluation, notes=(note, *evaluation.notes))


def pair_verdicts(compared: PlanPairs, judge: Judge, left: Array, right: Array) -> pd.DataFrame:
    """The ``bits``, ``probability`` and ``linked`` of the pairs with these keys, in their order."""
    verdicts = pd.concat(compared.map_listed(partial(_batch_verdicts, judge), left, right))
    return verdicts[~verdicts.index.duplicated()].loc[hash_pairs(left, right)]


def _batch_verdicts(judge: Judge, batch: Batch) -> pd.DataFrame:
    bits, probability = judge.scores_and_probabilities(batch)
    is_linked = judge.decision.people.are_linked(*batch.keys)
    columns = {"bits": bits, "probability": probability, "linked": is_linked}
    return pd.DataFrame(columns, index=hash_pairs(*batch.keys))


def _with_verdicts(rows: pd.DataFrame, compared: PlanPairs, judge: Judge) -> pd.DataFrame:
    verdicts = pair_verdicts(compared, judge, rows["left"].to_numpy(), rows["right"].to_numpy())
    return rows.assign(**{name: column.to_numpy() for name, column in verdicts.items()})


def _is_whole_truth(rows: pd.DataFrame, link_count: int) -> bool:
    """Whether these are true pairs alone, which go beyond the links and take in most of them."""
    return (
        "stratum" not in rows
        and "weight" not in rows
        and bool(rows["yes"].all())
        and not rows["linked"].all()
        and rows["linked"].sum() > link_count / 2
    )


def _evaluate_decisions(rows: pd.DataFrame, link_count: int, alpha: float) -> Evaluation:
    """Estimate what these pairs can tell of the links, with a note on whatever they cannot."""
    counts, weights = rows[["no", "yes"]].to_numpy(), _sampling_weights(rows)
    is_linked = rows["linked"].to_numpy(dtype=bool)
    bits, probability = (rows[name].to_numpy(dtype=float) for name in ("bits", "probability"))
    evaluation = evaluate_against_labels(
        np.array([bits, bits]), probability, is_linked, LabelCounts(counts, weights), alpha
    )
    is_sample, is_decided = "stratum" in rows, counts.any(axis=1)
    is_decided_link = is_decided & is_linked
    notes = []
    if is_sample:
        notes += _notes_on_shortfall(weights[is_decided_link], link_count)
    elif is_decided_link.sum() < link_count:
        notes.append(
            f"These pairs are no review_sample(), and take in {is_decided_link.sum():,} of the "
            f"{link_count:,} links. Their precision is that of all links only if they were drawn "
            f"at random{', with the weights given' if 'weight' in rows else ''}."
        )
    if len(set(is_linked[is_decided])) < 2:
        status = "linked" if is_linked[is_decided].all() else "not linked"
        notes.append(f"All these pairs are {status}, so they cannot estimate recall or F1.")
        evaluation.metrics.loc[["recall", "specificity", "f1"]] = np.nan
    elif not is_sample:
        notes.append(
            "Recall is among these pairs. They cannot show the matches that they leave out."
        )
    else:
        notes.append("Recall is among the candidates. No sample of them shows what blocking lost.")
    return replace(evaluation, notes=tuple(notes))


def _sampling_weights(rows: pd.DataFrame) -> Array:
    """How many pairs each row stands for. Decided rows take over the weight of undecided ones."""
    is_decided = rows["no"] + rows["yes"]
    if "stratum" in rows:
        return _stratum_weights(rows, is_decided)
    if "weight" not in rows:
        return np.ones(len(rows))
    share_decided = is_decided.groupby(rows["weight"].to_numpy()).transform("mean")
    return (rows["weight"] / share_decided.where(share_decided > 0, 1)).to_numpy()


def _stratum_weights(rows: pd.DataFrame, is_decided: pd.Series) -> Array:
    """The weights of review samples. Those of different linkages are told apart by their totals."""
    design = ["total", "stratum", "size"]
    strata = rows.drop_duplicates(design)
    if (strata.groupby("total")["size"].transform("sum") < strata["total"]).any():
        raise DataError(
            "All rows of one stratum are missing from this sample, which would bias its "
            "estimates. Give every row, with a blank match where none is decided."
        )
    decided_counts = is_decided.groupby([rows[name].to_numpy() for name in design]).transform("sum")
    if not decided_counts.all():
        row = rows.index[decided_counts == 0][0]
        raise DataError(f"No pair is decided in the stratum of row {row}. Decide a few of those.")
    # Samples of several linkages each stand for all pairs, and so share the weight.
    return (rows["size"] / decided_counts).to_numpy() / rows["total"].nunique()


def _notes_on_shortfall(link_weights: Array, link_count: int) -> list[str]:
    """Say so if the sample comes from another linkage, in which many links were no candidates."""
    std_err = np.sqrt(link_weights @ (link_weights - 1))
    margin = _SHORTFALL_STANDARD_ERRORS * std_err + _SHORTFALL_SHARE * link_count
    if link_weights.sum() + margin >= link_count:
        return []
    return [
        f"The sample stands for about {link_weights.sum():,.0f} of the {link_count:,} links. The "
        "others were no candidates when it was drawn, so draw a new one to judge them."
    ]
