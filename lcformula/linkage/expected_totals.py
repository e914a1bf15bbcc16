"""What a linkage expects in all: its errors, its people, and its matches by pair of files."""

import operator
from collections import Counter
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.inference.covariance import critical_value
from lcformula.linkage.model.learned_mixture import LearnedMixture
from lcformula.linkage.model.linkage_model import LinkageModel
from lcformula.linkage.model.scoring import Margins
from lcformula.linkage.model.variation import OddsVariation
from lcformula.linkage.resolve.cutoffs import DecidedParts, Histogram
from lcformula.linkage.resolve.decision import Decision, KeyedPairs
from lcformula.linkage.resolve.doubts import Doubts

_DRAWS, _MOST_JOINTS = 1000, 5000


class LinkageTotals(NamedTuple):
    """What a decision comes to. Those of the parts of a linkage add up.

    Attributes
    ----------
    links_by_stratum : array
    false_links, matches_in_review : float
        How many are expected.
    in_review : int
    clusters_by_size : Counter
        Of the clusters of two or more.
    linked_records : (files, files) array
        How many records of each file have a link to each file.
    linked_extra : float
        The matches that the fit found outside the candidates, and that are linked all the same.
    """

    links_by_stratum: Array
    false_links: float
    matches_in_review: float
    in_review: int
    clusters_by_size: Counter[int]
    linked_records: Array
    linked_extra: float

    @classmethod
    def of(cls, model: LinkageModel, decided: DecidedParts) -> "LinkageTotals":
        parts = decided.parts.gather(partial(cls._of_part, _extra_pairs(model)))
        return cls(*(reduce(operator.add, totals) for totals in zip(*parts, strict=True)))

    @classmethod
    def _of_part(cls, extra: KeyedPairs, decision: Decision) -> "LinkageTotals":
        people = decision.people
        members, files = people.members_by_file(), np.arange(people.pairing.files)
        linked = [
            (members * (members[other] > (files == other)[:, None])).sum(axis=1) for other in files
        ]
        return cls(
            people.pairing.counts(members).sum(axis=1).astype(int),
            decision.false_links,
            decision.pairs.probability(decision.log_odds[decision.review]).sum(),
            len(decision.review),
            Counter(pd.Series(people.cluster_sizes).value_counts().to_dict()),
            np.transpose(linked),
            extra.probability[people.are_linked(extra.left, extra.right)].sum(),
        )

    @property
    def links(self) -> int:
        return int(self.links_by_stratum.sum())

    def clusters_among(self, records: int) -> int:
        """The clusters of so many records, those of one record included."""
        return records - sum((size - 1) * count for size, count in self.clusters_by_size.items())


def _extra_pairs(model: LinkageModel) -> KeyedPairs:
    """The pairs that were compared for the fit alone, each with the matches that it stands for."""
    graph, beliefs = model.attempt.outcome.graph, model.attempt.outcome.beliefs
    extra = np.flatnonzero(~graph.is_candidate)
    left, right = graph.left[extra], graph.right[extra]
    matches = beliefs.probability[extra] * graph.stands_for[left]
    return KeyedPairs(graph.keys[left], graph.keys[right], matches)


def expected_errors(model: LinkageModel, totals: LinkageTotals, histogram: Histogram) -> pd.Series:
    # Pairs that were compared for the fit alone show most of what the user's rules lose.
    seen = max(_extra_pairs(model).probability.sum() - totals.linked_extra, 0)
    missed = model.share_missed
    # In a larger cluster, a record is lost only if all of its pairs are.
    unseen = seen * missed + sum(
        count * size * (size - 1) / 2 * missed ** (size - 1)
        for size, count in totals.clusters_by_size.items()
    )
    found = totals.links - totals.false_links + totals.matches_in_review
    values = {
        "false_links": totals.false_links,
        "missed_among_candidates": max(histogram.masses[1].sum() - found, 0.0),
        "lost_to_blocking": seen + unseen / max(1 - missed, 0.1),
    }
    return pd.Series(values, name="expected pairs")


def count_people(
    model: LinkageModel,
    totals: LinkageTotals,
    doubts: Doubts,
    errors: pd.Series,
    records: int,
    alpha: float,
) -> pd.Series:
    clusters = totals.clusters_among(records)
    critical_value(alpha)
    rng, count = np.random.default_rng(0), len(doubts.probability)
    # A sample of the joints shows how the parameters move their total.
    chosen = rng.permutation(count)[:_MOST_JOINTS]
    variation = OddsVariation(model, doubts.patterns[chosen], doubts.claimed[chosen] > 0.5)
    sums = np.array([doubts.under(variation.draw(rng), chosen).sum() for _ in range(_DRAWS)])
    moves = (sums - doubts.probability[chosen].sum()) * count / max(len(chosen), 1)
    # A lost match is no more than an extrapolation, so its spread is taken to be its size.
    lost = errors["lost_to_blocking"] * (records - clusters) / max(totals.links, 1)
    variance = doubts.probability @ (1 - doubts.claimed) + lost**2
    merges = (
        doubts.probability.sum() + lost + moves + np.sqrt(variance) * rng.standard_normal(_DRAWS)
    )
    people = np.minimum(clusters + doubts.is_made.sum() - merges, records)
    lower, estimate, upper = np.quantile(people, [alpha / 2, 0.5, 1 - alpha / 2]).round()
    values = {"clusters": clusters, "estimate": estimate, "lower": lower, "upper": upper}
    return pd.Series(values, name="people")


def by_files(model: LinkageModel, totals: LinkageTotals) -> pd.DataFrame:
    attempt, schema = model.attempt, model.schema
    names = [(schema.file_names[a], schema.file_names[b]) for a, b in schema.pairing.strata]
    table = pd.DataFrame(
        {"links": totals.links_by_stratum},
        pd.MultiIndex.from_tuples(names, names=["left_file", "right_file"]),
    )
    if not attempt.has_matches or not isinstance(attempt.training.mixture, LearnedMixture):
        return table
    m = np.array(
        [
            [levels[-1] for levels in Margins.of(attempt.training.mixture, schema, n).matches]
            for n in range(len(names))
        ]
    )
    # A pair of files has no m of its own where it has no links, or where one lacks the field.
    pairs = attempt.evidence.table
    is_seen = [pairs.by_stratum(codes >= 0) > 0 for codes in pairs.patterns.codes.T]
    m[~np.transpose(is_seen) | (table[["links"]].to_numpy() == 0)] = np.nan
    return table.assign(**{f"m({name})": m[:, j] for j, name in enumerate(schema.names)})
