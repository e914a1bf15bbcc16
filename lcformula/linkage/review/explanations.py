"""Why a pair has its score, and what holds a cluster together."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree

from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.linkage.blocking.chunks import Batch
from lcformula.linkage.engines.interface import Engine, sources_of
from lcformula.linkage.model.evidence import PlanPairs
from lcformula.linkage.model.judge import Judge
from lcformula.linkage.review.display import written_values
from lcformula.linkage.review.labels import weigh_pairs
from lcformula.linkage.review.listed import in_order, pair_ids
from lcformula.summaries.document import Summarised, Summary, facts, number

# Of a large cluster, every record is set against only so many others that this many pairs result.
_MOST_PAIRS = 50_000
_PLOTTED_JOINTS = 20


@dataclass(frozen=True, repr=False)
class PairExplanation(Summarised):
    """A pair's score, field by field.

    Attributes
    ----------
    score, probability : float
        As in ``links``.
    linked : bool
    table : DataFrame
        Each field's ``left`` and ``right`` value, its ``level``, the ``bits`` that it adds to the
        fields above it, and the part of those that is due to the value's ``rarity``.
    reason : str
        Why the probability is not that of the score alone, if it is not.
    """

    score: float
    probability: float
    linked: bool
    table: pd.DataFrame
    reason: str

    def summary(self) -> Summary:
        overview = {
            "Score": f"{self.score:.2f} bits",
            "Probability": number(self.probability),
            "Linked": "yes" if self.linked else "no",
        }
        shown = self.table.assign(**self.table[["bits", "rarity"]].map(number, digits=2))
        return Summary(
            "A pair", {"": facts(overview), "Fields": shown}, filter(None, [self.reason])
        )

    def plot(self, ax: Any = None) -> Any:
        """Draw a waterfall from the fields to the score. It shows no values."""
        from lcformula.reporting.plots import waterfall

        labels = [f"{field}: {level}" for field, level in self.table["level"].items()]
        return waterfall(self.table["bits"].set_axis(labels), self.probability, ax)


@dataclass(frozen=True, repr=False)
class ClusterExplanation(Summarised):
    """A cluster's records, and the strongest pairs that connect them.

    Attributes
    ----------
    records : DataFrame
        Their ids, the ``probability`` that each belongs, and their values.
    table : DataFrame
        The joints, as in ``links`` and the weakest first. There is one less than there are records.
    weakest : PairExplanation or None
        The first of these, unless the record is alone.
    """

    records: pd.DataFrame
    table: pd.DataFrame
    weakest: PairExplanation | None

    def summary(self) -> Summary:
        tables = {"Records": self.records}
        if self.weakest is not None:
            tables["Joints, the weakest first"] = self.table
            tables["The weakest joint"] = self.weakest.summary().tables["Fields"]
        return Summary("A cluster", tables)

    def plot(self, ax: Any = None) -> Any:
        """Draw the scores of the weakest joints."""
        from lcformula.reporting.plots import bars

        joints = self.table.head(_PLOTTED_JOINTS)
        left, right = (
            joints.filter(like=side).astype(str).to_numpy() for side in ("left", "right")
        )
        labels = [f"{' '.join(a)} and {' '.join(b)}" for a, b in zip(left, right, strict=True)]
        return bars(joints["score"].set_axis(labels), "Score of each joint, in bits", ax)


def _steps(judge: Judge, batch: Batch) -> tuple[int, Array]:
    """A pair's pattern, and its (2, fields + 1) scores as the fields are revealed one by one.

    In the first row, the rarity of the newest field's value is still hidden.
    """
    pattern, radices = int(batch.patterns[batch.places[0]]), judge.schema.radices.tolist()
    hidden = [math.prod(radices[shown:]) for shown in range(len(radices) + 1)]
    numbers, places = np.unique([pattern - pattern % size for size in hidden], return_inverse=True)
    scorer = judge.weigher.scorer(numbers)
    rarities = scorer.of_records(batch).of_pairs(batch)[0]
    masks = (np.tri(len(hidden), len(radices), lag, dtype=np.float32) for lag in (-2, -1))
    return pattern, np.array(
        [scorer.log_ratios(places, mask * rarities) for mask in masks]
    ) / math.log(2)


def explain_pair(
    engine: Engine, compared: PlanPairs, judge: Judge, left: Array, right: Array
) -> PairExplanation:
    """From the key of each record."""
    schema, (left, right) = judge.schema, in_order(engine, left, right)
    first, second = sources_of(engine, np.append(left, right))
    if left[0] == right[0]:
        raise DataError("These are the same record.")
    if first == second and not schema.pairing.within[first]:
        raise DataError(
            f"The records of {schema.sources[first].title} are not compared with each other."
        )
    ((pattern, (without_rarity, totals)),) = compared.map_listed(
        partial(_steps, judge), left, right
    )
    weighed = weigh_pairs(compared, judge, left, right).iloc[0]
    codes = schema.levels_of(np.array([pattern]))[0]
    values = written_values(engine, np.append(left, right)).reindex(columns=schema.names).fillna("")
    table = values.T.set_axis(["left", "right"], axis=1).assign(
        level=[(*f.levels, "blank")[code] for f, code in zip(schema.fields, codes, strict=True)],
        bits=np.diff([*totals[:-1], weighed["bits"]]),
        rarity=(totals - without_rarity)[1:],
    )
    if len(schema.pairing.strata) > 1:
        names = [schema.file_names[first], schema.file_names[second]]
        table.loc["(files)"] = [*names, "share of matches", totals[0], 0.0]
        table = table.iloc[np.roll(np.arange(len(table)), 1)]
    else:
        table.loc[schema.names[0], "bits"] += totals[0]
    score, probability = float(weighed["bits"]), float(weighed["probability"])
    reason = _reason(judge, left, right, judge.decision.probability_of_score(score), probability)
    return PairExplanation(
        score, probability, bool(weighed["linked"]), table.rename_axis("field"), reason
    )


def _reason(judge: Judge, left: Array, right: Array, alone: float, probability: float) -> str:
    if judge.decision.is_ruled(left, right)[0]:
        return "Rulings decide this pair."
    if abs(probability - alone) < 0.01:
        return ""
    cause = (
        "Other records connect these two" if probability > alone else "These records have rivals"
    )
    return f"{cause}. The score alone would give the probability {number(alone)}."


def explain_cluster(
    engine: Engine,
    compared: PlanPairs,
    judge: Judge,
    members: pd.DataFrame,
    keys: Array,
) -> ClusterExplanation:
    """From the cluster's rows of ``clusters``, and their keys."""
    values = written_values(engine, keys)
    records = pd.concat([members.drop(columns="cluster").reset_index(drop=True), values], axis=1)
    sources, ends = sources_of(engine, keys), np.arange(len(keys))
    rank = pd.Series(sources).groupby(sources).cumcount().to_numpy()
    is_hub = rank <= _MOST_PAIRS // len(keys)
    left, right = (side.ravel() for side in np.meshgrid(ends[is_hub], ends))
    is_paired = (sources[left] != sources[right]) | np.take(
        judge.schema.pairing.within, sources[left]
    )
    is_paired &= (left < right) | ~is_hub[right]
    left, right = judge.schema.pairing.in_order(left[is_paired], right[is_paired], sources)
    weighed = weigh_pairs(compared, judge, *in_order(engine, keys[left], keys[right]))
    # The tree of least ranks has the best pairs. Each entry then tells which pair it is.
    best_first = np.lexsort((-weighed["bits"], -weighed["probability"]))
    ranks = sparse.csr_array((np.argsort(best_first) + 1, (left, right)), (len(keys),) * 2)
    joints = best_first[np.sort(minimum_spanning_tree(ranks).data).astype(int)[::-1] - 1]
    left, right = in_order(engine, keys[left[joints]], keys[right[joints]])
    table = pair_ids(engine, left, right).assign(
        score=weighed["bits"].to_numpy()[joints],
        probability=weighed["probability"].to_numpy()[joints],
    )
    weakest = explain_pair(engine, compared, judge, left[:1], right[:1]) if len(joints) else None
    return ClusterExplanation(records, table, weakest)
