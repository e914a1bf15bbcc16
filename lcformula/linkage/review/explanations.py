"""Why a pair has its score, and what holds a cluster together."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree

from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.files.columns import as_arrow, as_text
from lcformula.linkage.blocking.chunks import Batch
from lcformula.linkage.engines.interface import CollectedTable, Engine, record_sources
from lcformula.linkage.model.evidence import PlanPairs
from lcformula.linkage.model.judge import Judge
from lcformula.linkage.review.display import written_values
from lcformula.linkage.review.evaluation import pair_verdicts
from lcformula.linkage.review.listed import in_file_order, pair_ids, record_titles
from lcformula.linkage.schema.pairing import Pairing
from lcformula.summaries.document import Summary, SummaryDisplay, fact_table, format_number

# To explain a large cluster, about this many of its pairs are scored for each file. More would find
# slightly better joints, at a cost that grows with the square of the cluster's size.
_MOST_SCORED_PAIRS = 50_000
# More bars than this would leave no room for their labels.
_MOST_PLOTTED_JOINTS = 20
# A probability that other pairs move by less than this needs no explanation.
_NOTABLE_CHANGE = 0.01


@dataclass(frozen=True, repr=False)
class PairExplanation(SummaryDisplay):
    """A pair's score, field by field.

    :meth:`LinkageResults.explain` returns one for two ids. It holds personal values.

    Attributes
    ----------
    score : float
        The pair's own evidence for a match, in bits.
    probability : float
        The probability of a match, which also allows for the two records' other pairs.
    linked : bool
        Whether the records are in one cluster.
    table : DataFrame
        Indexed by ``field``. It has the ``left`` and ``right`` value, their ``level`` of agreement,
        the ``bits`` that the field adds to those above it, and the part of those bits that is due
        to the value's ``rarity``. The bits sum to the score. Where there are several pairs of
        files, a first row, "(files)", allows for the share of matches between these two.
    reason : str
        Why the probability is not that of the score alone: rulings, rivals or connecting records.
        It is empty if they hardly differ.

    Examples
    --------
    >>> import lcformula as lcf
    >>> why = lcf.dedupe(lcf.datasets.people(1000), id="id").explain(2, 166)
    >>> why.table.loc[["first", "last", "dob"], ["left", "right", "level", "bits"]].round(1)
                 left       right  level  bits
    field
    first    Beetfond    Beetfond  exact   8.2
    last     Cathound    Cuthound   typo   9.2
    dob    1970-01-07  1970-01-07  exact   7.3
    """

    score: float
    probability: float
    linked: bool
    table: pd.DataFrame
    reason: str

    def summary(self) -> Summary:
        """Tabulate the score, the probability and each field's part in them.

        Returns
        -------
        Summary
            It is also what printing the explanation shows.

        Examples
        --------
        >>> import lcformula as lcf
        >>> lcf.dedupe(lcf.datasets.people(1000), id="id").explain(2, 166).summary()
        A pair
        ======
        Score        24.4... bits
        Probability  0.9999
        Linked       yes
        ...
        """
        overview = {
            "Score": f"{self.score:.2f} bits",
            "Probability": format_number(self.probability),
            "Linked": "yes" if self.linked else "no",
        }
        fields = self.table.assign(**self.table[["bits", "rarity"]].map(format_number, digits=2))
        notes = [self.reason] if self.reason else []
        return Summary("A pair", {"": fact_table(overview), "Fields": fields}, notes)

    def plot(self, ax: Any = None) -> Any:
        """Draw a waterfall from the fields to the score. It shows no personal values.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        matplotlib Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import lcformula as lcf
        >>> ax = lcf.dedupe(lcf.datasets.people(1000), id="id").explain(2, 166).plot()
        >>> [label.get_text() for label in ax.get_yticklabels()][:3]
        ['first: exact', 'last: typo', 'sex: exact']
        """
        from lcformula.reporting.plots import waterfall

        labels = [f"{field}: {level}" for field, level in self.table["level"].items()]
        return waterfall(self.table["bits"].set_axis(labels), self.probability, ax)


@dataclass(frozen=True, repr=False)
class ClusterExplanation(SummaryDisplay):
    """A cluster's records, and its joints: the strongest pairs that connect them all.

    :meth:`LinkageResults.explain` returns one for ``cluster=``. It holds personal values. If the
    cluster joins two people, the weakest joint is the first place to look.

    Attributes
    ----------
    records : DataFrame
        A row for each record: any ``file``, its ``id``, the ``probability`` that it belongs, and
        its compared values.
    table : DataFrame
        A row for each joint, the weakest first, with the columns of ``LinkageResults.links``.
        There is one joint fewer than there are records.
    weakest : PairExplanation or None
        The explanation of the first joint, or None for a record that is alone.

    Examples
    --------
    >>> import lcformula as lcf
    >>> why = lcf.dedupe(lcf.datasets.people(1000), id="id").explain(cluster=12)
    >>> why.records[["id", "first", "last", "dob"]]
        id    first        last         dob
    0   12  Diabund  Clemsitgot  1985-11-23
    1  522  Diabund  Clemsitgot  1985-11-23
    2  982  Diabund  Clemsitgot  1985-11-23
    >>> why.table.round(1)
       left_id  right_id  score  probability
    0       12       982   25.6          1.0
    1       12       522   26.0          1.0
    """

    records: pd.DataFrame
    table: pd.DataFrame
    weakest: PairExplanation | None

    def summary(self) -> Summary:
        """Tabulate the records, the joints, and the fields of the weakest joint.

        Returns
        -------
        Summary
            It is also what printing the explanation shows.

        Examples
        --------
        >>> import lcformula as lcf
        >>> why = lcf.dedupe(lcf.datasets.people(1000), id="id").explain(cluster=12)
        >>> list(why.summary().tables)
        ['Records', 'Joints, the weakest first', 'The weakest joint']
        """
        tables = {"Records": self.records}
        if self.weakest is not None:
            tables["Joints, the weakest first"] = self.table
            tables["The weakest joint"] = self.weakest.summary().tables["Fields"]
        return Summary("A cluster", tables)

    def plot(self, ax: Any = None) -> Any:
        """Draw a bar for the score of each joint, or of the 20 weakest.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        matplotlib Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import lcformula as lcf
        >>> ax = lcf.dedupe(lcf.datasets.people(1000), id="id").explain(cluster=2).plot()
        >>> [label.get_text() for label in ax.get_yticklabels()]
        ['2 and 166']
        """
        from lcformula.reporting.plots import score_bars

        joints = self.table.head(_MOST_PLOTTED_JOINTS)
        labels = [f"{left} and {right}" for left, right in record_titles(joints)]
        return score_bars(joints["score"].set_axis(labels), "Score of each joint, in bits", ax)


def explain_pair(
    engine: Engine, compared: PlanPairs, judge: Judge, left: Array, right: Array
) -> PairExplanation:
    """Explain the pair of two records, each given as an array of one key."""
    schema = judge.schema
    left, right = in_file_order(engine, left, right)
    keys = np.append(left, right)
    left_file, right_file = record_sources(engine, keys)
    if left[0] == right[0]:
        raise DataError("These are the same record.")
    if left_file == right_file and not schema.pairing.pairs_within_file[left_file]:
        raise DataError(
            f"The records of {schema.sources[left_file].title} are not compared with each other."
        )
    ((pattern, running_bits, rarity_bits),) = compared.map_listed(
        partial(_running_scores, judge), left, right
    )
    verdict = pair_verdicts(compared, judge, left, right).iloc[0]
    codes = schema.levels_of(np.array([pattern]))[0]
    # A blank has the code -1, and so takes the last label.
    levels = [
        (*field.levels, "blank")[code] for field, code in zip(schema.fields, codes, strict=True)
    ]
    values = written_values(engine, keys).reindex(columns=schema.names).fillna("")
    table = values.T.set_axis(["left", "right"], axis=1).assign(
        level=levels, bits=np.diff([*running_bits[:-1], verdict["bits"]]), rarity=rarity_bits
    )
    # The score before any field is shown gets a first row if it depends on the pair of files.
    if len(schema.pairing.strata) > 1:
        names = [schema.file_names[left_file], schema.file_names[right_file]]
        table.loc["(files)"] = [*names, "share of matches", running_bits[0], 0.0]
        table = table.iloc[np.roll(np.arange(len(table)), 1)]
    else:
        table.loc[schema.names[0], "bits"] += running_bits[0]
    score, probability = float(verdict["bits"]), float(verdict["probability"])
    reason = _reason(judge, left, right, score, probability)
    return PairExplanation(
        score, probability, bool(verdict["linked"]), table.rename_axis("field"), reason
    )


def _running_scores(judge: Judge, batch: Batch) -> tuple[int, Array, Array]:
    """Score the batch's one pair as its fields are revealed one by one.

    Returns its pattern; its (fields + 1,) scores in bits, the first with every field blank; and
    the (fields,) bits that the rarity of each field's value adds as that field is revealed.
    """
    pattern, radices = int(batch.patterns[batch.places[0]]), judge.schema.radices.tolist()
    # A pattern has a digit for each field, so zeroing its last digits makes those fields blank.
    place_values = [math.prod(radices[shown:]) for shown in range(len(radices) + 1)]
    partial_patterns = [pattern - pattern % place_value for place_value in place_values]
    distinct_patterns, places = np.unique(partial_patterns, return_inverse=True)
    scorer = judge.pair_scorer.for_patterns(distinct_patterns)
    rarities = scorer.record_rarities(batch).pair_rarities(batch)[0]

    def bits(diagonal: int) -> Array:
        has_rarity = np.tri(len(place_values), len(radices), diagonal, dtype=np.float32)
        return scorer.log_ratios(places, has_rarity * rarities) / math.log(2)

    # Row k has k fields revealed. One diagonal lower, the newest of those lacks its rarity.
    with_rarity, without_newest_rarity = bits(-1), bits(-2)
    return pattern, with_rarity, (with_rarity - without_newest_rarity)[1:]


def _reason(judge: Judge, left: Array, right: Array, score: float, probability: float) -> str:
    """Say why a pair's probability is not that of its score alone, or nothing if it is."""
    if judge.decision.is_ruled(left, right)[0]:
        return "Rulings decide this pair."
    by_score = judge.decision.probability_of_score(score)
    if abs(probability - by_score) < _NOTABLE_CHANGE:
        return ""
    is_raised = probability > by_score
    cause = "Other records connect these two" if is_raised else "These records have rivals"
    return f"{cause}. The score alone would give the probability {format_number(by_score)}."


def explain_cluster(
    engine: Engine, compared: PlanPairs, judge: Judge, clusters: CollectedTable, name: Any
) -> ClusterExplanation:
    """Explain the cluster with this name. Names are compared as text, so 17 and "17" are one."""
    wanted_name = as_text(as_arrow(pd.Series([name])), "cluster")
    names = as_text(as_arrow(clusters.table["cluster"]), "cluster")
    rows = np.flatnonzero(pc.is_in(names, wanted_name))
    if not len(rows):
        raise DataError(f"There is no cluster {name!r}.")
    keys = clusters.keys[rows]
    members = clusters.table.iloc[rows].drop(columns="cluster").reset_index(drop=True)
    records = pd.concat([members, written_values(engine, keys)], axis=1)

    left, right = _pairs_to_score(record_sources(engine, keys), judge.schema.pairing)
    verdicts = pair_verdicts(compared, judge, *in_file_order(engine, keys[left], keys[right]))
    joints = _strongest_tree(left, right, verdicts, len(keys))
    left_keys, right_keys = in_file_order(engine, keys[left[joints]], keys[right[joints]])
    table = pair_ids(engine, left_keys, right_keys).assign(
        score=verdicts["bits"].to_numpy()[joints],
        probability=verdicts["probability"].to_numpy()[joints],
    )
    weakest = None
    if len(joints):
        weakest = explain_pair(engine, compared, judge, left_keys[:1], right_keys[:1])
    return ClusterExplanation(records, table, weakest)


def _pairs_to_score(sources: Array, pairing: Pairing) -> tuple[Array, Array]:
    """Pair each of a cluster's records with its hubs, which are the first records of each file.

    In a small cluster every record is a hub. The pairs are given as places in ``sources``.
    """
    places = np.arange(len(sources))
    rank_in_file = pd.Series(sources).groupby(sources).cumcount().to_numpy()
    is_hub = rank_in_file <= _MOST_SCORED_PAIRS // len(sources)
    hubs, others = (grid.ravel() for grid in np.meshgrid(places[is_hub], places))
    is_paired = (sources[hubs] != sources[others]) | np.take(
        pairing.pairs_within_file, sources[hubs]
    )
    # The grid has each pair of two hubs twice, and each hub with itself.
    is_paired &= (hubs < others) | ~is_hub[others]
    return pairing.oriented_pairs(hubs[is_paired], others[is_paired], sources)


def _strongest_tree(left: Array, right: Array, verdicts: pd.DataFrame, size: int) -> Array:
    """The places of the best pairs that connect all ``size`` records, the weakest first."""
    best_first = np.lexsort((-verdicts["bits"], -verdicts["probability"]))
    # With ranks as lengths, the shortest tree has the best pairs, and each length tells its pair.
    # Ranks start at 1, since a sparse matrix takes 0 for no edge.
    graph = sparse.csr_array((np.argsort(best_first) + 1, (left, right)), (size, size))
    ranks = np.sort(minimum_spanning_tree(graph).data).astype(int)
    return best_first[ranks[::-1] - 1]
