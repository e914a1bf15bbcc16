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
from lcformula.linkage.model.scoring import PatternScorer
from lcformula.linkage.resolve.clustering import FieldPresence, cluster
from lcformula.linkage.resolve.competition import Overlap

# Pairs with lower log odds than this are too unlikely to matter, even where many add up.
LEAST_LOG_ODDS = -6.0
# Odds are capped here, so that their sums and products stay finite.
MOST_LOG_ODDS = 60.0
# A second partner with odds of 100 or more, before any competition, shows a duplicate.
STRONG = math.log(100)
# Competition need be no more settled than the fit itself.
_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class PairBeliefs:
    """About each pair of a graph.

    Attributes
    ----------
    own_log_odds : array
        From its score and the prior alone.
    log_odds : array
        Given the other pairs too.
    weights : array
        How much it counts in the fit. A person with k records counts k - 1 times, not once for
        every pair, so that a few people with many records cannot decide m and the prior.
    """

    own_log_odds: Array
    log_odds: Array
    weights: Array

    @cached_property
    def probability(self) -> Array:
        return 1 / (1 + np.exp(np.minimum(-self.log_odds, 700)))


def own_log_odds(graph: Graph, scorer: PatternScorer, overlap: Overlap) -> Array:
    scores = scorer.log_ratios(graph.places, graph.rarities)
    return np.clip(scores + overlap.log_odds, -MOST_LOG_ODDS, MOST_LOG_ODDS)


def between_files(graph: Graph, own: Array, overlap: Overlap) -> PairBeliefs:
    log_odds = overlap.among_rivals(graph.left, graph.right, graph.sources, own, _TOLERANCE)
    return PairBeliefs(own, log_odds, _crossing_weights(graph, log_odds, len(overlap.repeats)))


def _crossing_weights(graph: Graph, log_odds: Array, files: int) -> Array:
    """A person's pairs between two files count as often as the file with more has records."""
    probability, ends = expit(log_odds) * graph.is_fitted, (graph.left, graph.right)
    seekers = (side * files + graph.sources[other] for side, other in (ends, ends[::-1]))
    return 1 / np.maximum(np.minimum(*(np.bincount(s, probability)[s] for s in seekers)), 1)


def in_clusters(
    graph: Graph, own: Array, overlap: Overlap, disagreement: Array, is_wary: bool
) -> PairBeliefs:
    log_odds, weights = (
        overlap.among_rivals(graph.left, graph.right, graph.sources, own, _TOLERANCE),
        np.ones(len(own)),
    )
    near = np.flatnonzero(log_odds > LEAST_LOG_ODDS)
    left, right = graph.left[near], graph.right[near]
    blanks = FieldPresence(graph.present, disagreement).with_files(graph.sources, overlap.unique)
    clustering, log_odds[near] = cluster(
        graph.keys, left, right, log_odds[near], blanks, is_wary=is_wary
    )
    clusters = clustering.cluster
    sizes = np.maximum(np.bincount(clusters, ~graph.rests, len(clusters)), 1)
    of_left, of_right = clusters[left], clusters[right]
    inside = of_left == of_right
    pairs = np.bincount(of_left, inside & graph.is_fitted[near], len(clusters))
    each = (sizes - 1) / np.maximum(pairs, 1)
    # A doubtful joint counts once whether it is made or not, or making it would confirm it.
    cores = np.where(clustering.belonging > STRONG, clustering.piece, -1 - np.arange(len(sizes)))
    cores = pd.factorize(cores)[0]
    core_sizes = np.maximum(np.bincount(cores, ~graph.rests), 1)[cores]
    of_joint = np.where(cores[left] == cores[right], 1, 1 / (core_sizes[left] * core_sizes[right]))
    weights[near] = np.where(
        inside, np.minimum(each[of_left], of_joint), 1 / (sizes[of_left] * sizes[of_right])
    )
    if (files := len(overlap.repeats)) > 1:
        is_crossing = graph.sources[graph.left] != graph.sources[graph.right]
        weights[is_crossing] = _crossing_weights(graph, log_odds, files)[is_crossing]
    return PairBeliefs(own, log_odds, weights)


def expected_counts(
    table: PairTable, graph: Graph, beliefs: PairBeliefs, scorer: PatternScorer, overlap: Overlap
) -> Array:
    """The (components, patterns) expected pairs, with the matches last and weighted."""
    size, probability = len(table.numbers), beliefs.probability * graph.counts
    matches = np.bincount(graph.places, probability, size)
    weighted = np.bincount(graph.places, probability * beliefs.weights, size)
    against = scorer.against.sum(axis=0)
    expected = scorer.against / against * np.maximum(table.counted - matches, 0)
    # A sampled pair stands for so many that it would swamp any component but the strangers.
    expected[0] += (
        table.weight * table.sampled * scorer.against[0] / (against + np.exp(overlap.log_odds))
    )
    return np.vstack([expected, weighted])


def with_labels(expected: Array, reviewed: Array) -> Array:
    """Reviewed pairs count as what they are, in place of as many average pairs of their pattern."""
    others = expected * np.maximum(1 - reviewed.sum(axis=0) / (expected.sum(axis=0) + 1e-9), 0)
    non_matches = expected[:-1] + 1e-9
    return others + np.vstack([non_matches / non_matches.sum(axis=0) * reviewed[0], reviewed[1]])
