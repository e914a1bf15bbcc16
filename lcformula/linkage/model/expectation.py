"""The E-step: which pairs are matches, given their scores and each other."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit

from lcformula._typing import Array
from lcformula.linkage.model.graph import Graph
from lcformula.linkage.model.pair_table import PairTable
from lcformula.linkage.model.safeguards import TINY_COUNT
from lcformula.linkage.model.scoring import PatternScorer
from lcformula.linkage.resolve.clustering import Clustering, cluster
from lcformula.linkage.resolve.competition import Overlap
from lcformula.linkage.resolve.presence import FieldPresence

# Pairs with lower log odds than this, about 1 in 400, are taken for non-matches. A lower value
# would count a few more matches, at the cost of a much larger graph.
LEAST_LOG_ODDS = -6.0
# Log odds are capped here, so that sums and products of odds stay finite.
MOST_LOG_ODDS = 60.0
# Odds of 100 to 1 are enough for a pair to show a duplicate, or to fix a record in its cluster.
STRONG_LOG_ODDS = math.log(100)
# Competition need be no more settled than the fit itself.
_COMPETITION_TOLERANCE = 1e-3
# The exponential of anything much larger overflows.
_LARGEST_EXPONENT = 700


@dataclass(frozen=True, eq=False)
class PairBeliefs:
    """What an E-step concludes about each pair of a graph.

    Attributes
    ----------
    pairwise_log_odds : (pairs,) array
        The log odds of a match from the pair's score and the prior alone.
    log_odds : (pairs,) array
        The log odds given the other pairs too.
    weights : (pairs,) array
        How much the pair counts in the fit. A person with k records counts k - 1 times, not once
        for every pair, so that a few people with many records cannot decide m and the prior.
    """

    pairwise_log_odds: Array
    log_odds: Array
    weights: Array

    @cached_property
    def probability(self) -> Array:
        """The probability that each pair is a match, given the other pairs."""
        # This is expit, written out with NumPy's exp. SciPy's function rounds differently, which
        # moves the last digits of a fit, and it is slower on all but the largest graphs.
        return 1 / (1 + np.exp(np.minimum(-self.log_odds, _LARGEST_EXPONENT)))


def score_graph(graph: Graph, scorer: PatternScorer, overlap: Overlap) -> Array:
    """The log odds of each pair from its score and the prior alone."""
    log_ratios = scorer.log_ratios(graph.pattern_places, graph.rarities)
    return np.clip(log_ratios + overlap.log_odds, -MOST_LOG_ODDS, MOST_LOG_ODDS)


def beliefs_by_competition(graph: Graph, pairwise_log_odds: Array, overlap: Overlap) -> PairBeliefs:
    """The beliefs where all pairs lie between two files, whose records compete for partners."""
    log_odds = _after_competition(graph, pairwise_log_odds, overlap)
    return PairBeliefs(
        pairwise_log_odds, log_odds, _weights_between_files(graph, log_odds, overlap)
    )


def beliefs_by_clustering(
    graph: Graph, pairwise_log_odds: Array, overlap: Overlap, disagreement: Array, is_wary: bool
) -> PairBeliefs:
    """The beliefs in any other linkage, where competition is followed by clustering.

    ``disagreement`` is as in ``FieldPresence``, and ``is_wary`` as in ``cluster``.
    """
    log_odds = _after_competition(graph, pairwise_log_odds, overlap)
    clustered = np.flatnonzero(log_odds > LEAST_LOG_ODDS)
    left, right = graph.left[clustered], graph.right[clustered]
    presence = FieldPresence(graph.present, disagreement).with_files(graph.sources, overlap.unique)
    clustering, log_odds[clustered] = cluster(
        graph.keys, left, right, log_odds[clustered], presence, is_wary=is_wary
    )
    weights = np.ones(len(log_odds))
    weights[clustered] = _weights_in_clusters(
        clustering, left, right, graph.is_counted[clustered], ~graph.is_resting
    )
    if len(overlap.repeat_weights) > 1:
        is_crossing = graph.sources[graph.left] != graph.sources[graph.right]
        weights[is_crossing] = _weights_between_files(graph, log_odds, overlap)[is_crossing]
    return PairBeliefs(pairwise_log_odds, log_odds, weights)


def _after_competition(graph: Graph, log_odds: Array, overlap: Overlap) -> Array:
    return overlap.after_competition(
        graph.left, graph.right, graph.sources, log_odds, _COMPETITION_TOLERANCE
    )


def _weights_between_files(graph: Graph, log_odds: Array, overlap: Overlap) -> Array:
    """Weights with which the a * b pairs of a person's records in two files count as max(a, b)."""
    probability, file_count = expit(log_odds) * graph.is_counted, len(overlap.repeat_weights)

    def expected_partners(records: Array, partners: Array) -> Array:
        record_and_file = records * file_count + graph.sources[partners]
        return np.bincount(record_and_file, probability)[record_and_file]

    fewer_partners = np.minimum(
        expected_partners(graph.left, graph.right), expected_partners(graph.right, graph.left)
    )
    return 1 / np.maximum(fewer_partners, 1)


def _weights_in_clusters(
    clustering: Clustering, left: Array, right: Array, is_counted: Array, is_active: Array
) -> Array:
    """Weights with which the pairs in a cluster of k count as k - 1, and those between two as 1.

    ``is_counted`` says which pairs the table has counted, and ``is_active`` which records.
    """
    record_count = len(is_active)
    left_clusters, right_clusters = clustering.cluster[left], clustering.cluster[right]
    is_inside = left_clusters == right_clusters
    sizes = np.maximum(np.bincount(clustering.cluster, is_active, record_count), 1)
    pair_counts = np.bincount(left_clusters, is_inside & is_counted, record_count)
    inside_weights = ((sizes - 1) / np.maximum(pair_counts, 1))[left_clusters]
    outside_weights = 1 / (sizes[left_clusters] * sizes[right_clusters])

    # A doubtful joint counts once whether it is made or not, or making it would confirm it. A core
    # is the records of a piece that strongly belong, and any other record is a core by itself.
    is_in_core = clustering.belonging > STRONG_LOG_ODDS
    cores = pd.factorize(np.where(is_in_core, clustering.piece, -1 - np.arange(record_count)))[0]
    core_sizes = np.maximum(np.bincount(cores, is_active), 1)[cores]
    joint_weights = 1 / (core_sizes[left] * core_sizes[right])
    joint_weights[cores[left] == cores[right]] = 1
    return np.where(is_inside, np.minimum(inside_weights, joint_weights), outside_weights)


def expected_counts(
    table: PairTable, graph: Graph, beliefs: PairBeliefs, scorer: PatternScorer, overlap: Overlap
) -> Array:
    """The (components, patterns) expected pairs. The matches are last, and carry their weights."""
    pattern_count, pair_matches = len(table.numbers), beliefs.probability * graph.pair_counts
    matches = np.bincount(graph.pattern_places, pair_matches, pattern_count)
    weighted_matches = np.bincount(
        graph.pattern_places, pair_matches * beliefs.weights, pattern_count
    )
    ratios, total_ratios = scorer.inverse_ratios, scorer.inverse_ratios.sum(axis=0)
    non_matches = ratios / total_ratios * np.maximum(table.counted - matches, 0)
    # A sampled pair stands for so many that it would swamp any component but the strangers.
    uncompared = table.sample_weight * table.sampled
    non_matches[0] += uncompared * ratios[0] / (total_ratios + np.exp(overlap.log_odds))
    return np.vstack([non_matches, weighted_matches])


def with_reviewed_pairs(expected: Array, reviewed: Array) -> Array:
    """Expected counts in which reviewed pairs replace as many average pairs of their pattern.

    ``reviewed`` has the (2, patterns) counts of known non-matches and known matches.
    """
    reviewed_share = reviewed.sum(axis=0) / (expected.sum(axis=0) + TINY_COUNT)
    unreviewed = expected * np.maximum(1 - reviewed_share, 0)
    non_matches = expected[:-1] + TINY_COUNT
    component_shares = non_matches / non_matches.sum(axis=0)
    return unreviewed + np.vstack([component_shares * reviewed[0], reviewed[1]])
