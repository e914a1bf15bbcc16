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

# The count of people is simulated this often, on a sample of at most so many joints. More of either
# would steady the ends of its interval, at a cost that grows with their product.
_COUNT_DRAWS = 1000
_MOST_SAMPLED_JOINTS = 5000
# Lost matches are extrapolated by dividing by the share that blocking keeps. This floor holds the
# factor to 10 where blocking seems to keep hardly any.
_LEAST_SHARE_KEPT = 0.1


class LinkageTotals(NamedTuple):
    """The counts and sums of a decision. Those of the parts of a linkage add up.

    Attributes
    ----------
    links_by_stratum : (strata,) array
        The number of links for each pair of files.
    false_links, matches_in_review : float
        The expected numbers of false links, and of matches among the pairs left to review.
    pairs_in_review : int
    clusters_by_size : Counter
        The number of clusters of each size from 2 up.
    linked_records : (files, files) array
        How many records of the row's file have a link to the column's file.
    linked_beyond_candidates : float
        The matches that the fit found outside the candidates, and that are linked all the same.
    """

    links_by_stratum: Array
    false_links: float
    matches_in_review: float
    pairs_in_review: int
    clusters_by_size: Counter[int]
    linked_records: Array
    linked_beyond_candidates: float

    @property
    def links(self) -> int:
        return int(self.links_by_stratum.sum())

    def cluster_count(self, record_count: int) -> int:
        """The number of clusters, lone records included, given the number of all records."""
        merges = sum((size - 1) * count for size, count in self.clusters_by_size.items())
        return record_count - merges


def sum_totals(model: LinkageModel, decided: DecidedParts) -> LinkageTotals:
    """Total each part where it lies, and add up the parts."""
    parts = decided.parts.gather(partial(_part_totals, _pairs_beyond_candidates(model)))
    return LinkageTotals(*(reduce(operator.add, values) for values in zip(*parts, strict=True)))


def _part_totals(beyond_candidates: KeyedPairs, decision: Decision) -> LinkageTotals:
    people = decision.people
    members, files = people.members_by_file(), np.arange(people.pairing.file_count)
    linked_to_file = []
    for partner_file in files:
        # A link within its own file takes a second member there, since the record is the first.
        has_partner = members[partner_file] > (files == partner_file)[:, None]
        linked_to_file.append((members * has_partner).sum(axis=1))
    is_linked = people.are_linked(beyond_candidates.left, beyond_candidates.right)
    return LinkageTotals(
        links_by_stratum=people.pairing.counts(members).sum(axis=1).astype(int),
        false_links=decision.false_links,
        matches_in_review=decision.pairs.probability(decision.log_odds[decision.review]).sum(),
        pairs_in_review=len(decision.review),
        clusters_by_size=Counter(pd.Series(people.cluster_sizes).value_counts().to_dict()),
        linked_records=np.transpose(linked_to_file),
        linked_beyond_candidates=beyond_candidates.probability[is_linked].sum(),
    )


def _pairs_beyond_candidates(model: LinkageModel) -> KeyedPairs:
    """The pairs that were compared for the fit alone, each with the matches that it stands for."""
    graph, beliefs = model.attempt.final_state.graph, model.attempt.final_state.beliefs
    selected = np.flatnonzero(~graph.is_candidate)
    left, right = graph.left[selected], graph.right[selected]
    matches = beliefs.probability[selected] * graph.record_weights[left]
    return KeyedPairs(graph.keys[left], graph.keys[right], matches)


def expected_errors(model: LinkageModel, totals: LinkageTotals, histogram: Histogram) -> pd.Series:
    """The Series of ``LinkageResults.errors``."""
    # Pairs that were compared for the fit alone show most of what the user's rules lose.
    beyond_candidates = _pairs_beyond_candidates(model).probability.sum()
    seen_losses = max(beyond_candidates - totals.linked_beyond_candidates, 0)
    share_missed = model.share_missed
    # In a larger cluster, a record is lost only if all of its pairs are.
    unseen_losses = seen_losses * share_missed + sum(
        count * size * (size - 1) / 2 * share_missed ** (size - 1)
        for size, count in totals.clusters_by_size.items()
    )
    kept_matches = totals.links - totals.false_links + totals.matches_in_review
    errors = {
        "false_links": totals.false_links,
        "missed_among_candidates": max(histogram.masses[1].sum() - kept_matches, 0.0),
        "lost_to_blocking": seen_losses + unseen_losses / max(1 - share_missed, _LEAST_SHARE_KEPT),
    }
    return pd.Series(errors, name="expected pairs")


def count_people(
    model: LinkageModel,
    totals: LinkageTotals,
    doubts: Doubts,
    lost_matches: float,
    record_count: int,
    alpha: float,
) -> pd.Series:
    """The Series of ``LinkageResults.count_people``.

    There are as many people as sure groups of records, less one for each true joint between those.
    """
    critical_value(alpha)  # This refuses an alpha outside 0 to 1.
    clusters, rng = totals.cluster_count(record_count), np.random.default_rng(0)
    parameter_noise = _parameter_noise(model, doubts, rng)
    # Lost matches are taken to merge clusters at the rate at which links do.
    lost_joints = lost_matches * (record_count - clusters) / max(totals.links, 1)
    # They are no more than an extrapolation, so their standard deviation is taken to be their size.
    variance = doubts.probability @ (1 - doubts.slot_probability) + lost_joints**2
    joint_noise = np.sqrt(variance) * rng.standard_normal(_COUNT_DRAWS)
    true_joints = doubts.probability.sum() + lost_joints + parameter_noise + joint_noise
    people = np.minimum(clusters + doubts.is_made.sum() - true_joints, record_count)
    lower, estimate, upper = np.quantile(people, [alpha / 2, 0.5, 1 - alpha / 2]).round()
    counts = {"clusters": clusters, "estimate": estimate, "lower": lower, "upper": upper}
    return pd.Series(counts, name="people")


def _parameter_noise(model: LinkageModel, doubts: Doubts, rng: np.random.Generator) -> Array:
    """Draws of how far the uncertainty of the parameters moves the expected number of joints."""
    joint_count = len(doubts.probability)
    sample = rng.permutation(joint_count)[:_MOST_SAMPLED_JOINTS]
    variation = OddsVariation(
        model, doubts.joint_patterns[sample], doubts.slot_probability[sample] > 0.5
    )
    sums = np.array(
        [
            doubts.adjusted_probability(variation.draw(rng), sample).sum()
            for _ in range(_COUNT_DRAWS)
        ]
    )
    return (sums - doubts.probability[sample].sum()) * joint_count / max(len(sample), 1)


def file_pair_table(model: LinkageModel, totals: LinkageTotals) -> pd.DataFrame:
    """The table of ``LinkageResults.files``."""
    attempt, schema = model.attempt, model.schema
    names = [
        (schema.file_names[left], schema.file_names[right]) for left, right in schema.pairing.strata
    ]
    table = pd.DataFrame(
        {"links": totals.links_by_stratum},
        pd.MultiIndex.from_tuples(names, names=["left_file", "right_file"]),
    )
    mixture = attempt.training.mixture
    if not attempt.has_matches or not isinstance(mixture, LearnedMixture):
        return table
    margins = [Margins.for_mixture(mixture, schema, stratum) for stratum in range(len(names))]
    m = np.array([[levels[-1] for levels in margin.matches] for margin in margins])
    # A pair of files has no m of its own where it has no links, or where one lacks the field.
    pairs = attempt.evidence.table
    has_field = np.transpose([pairs.by_stratum(codes >= 0) > 0 for codes in pairs.patterns.codes.T])
    m[~has_field | (table[["links"]].to_numpy() == 0)] = np.nan
    return table.assign(**{f"m({name})": m[:, j] for j, name in enumerate(schema.names)})
