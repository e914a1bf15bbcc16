"""The E-step: which pairs are matches, given their scores and each other."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from lcformula._typing import Array
from lcformula.linkage.model.evidence import Graph
from lcformula.linkage.model.scoring import Scorer
from lcformula.linkage.model.table import PairTable
from lcformula.linkage.resolve.clustering import Blanks, cluster
from lcformula.linkage.resolve.competition import (
    UNIQUE,
    Overlap,
    compete,
    mean_availability,
    repeat_weight,
)

# Pairs with lower log odds than this are too unlikely to matter, even where many add up.
LEAST_LOG_ODDS = -6.0
# Odds are capped here, so that their sums and products stay finite.
MOST_LOG_ODDS = 60.0
# A second partner with odds of 100 or more, before any competition, shows a duplicate.
_STRONG = math.log(100)
# The prior share of matches never falls to nothing, so a lone duplicate can still be found.
_LEAST_MATCHES = 0.05


class Beliefs(NamedTuple):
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

    @property
    def probability(self) -> Array:
        return expit(self.log_odds)


def own_log_odds(graph: Graph, scorer: Scorer, overlap: Overlap) -> Array:
    scores = scorer.log_ratios(graph.places, graph.pair_rarities)
    return np.clip(scores + overlap.log_odds, -MOST_LOG_ODDS, MOST_LOG_ODDS)


def between_files(graph: Graph, own: Array, overlap: Overlap) -> Beliefs:
    log_odds = compete(graph.left, graph.right, own, overlap.repeats)
    probability = expit(log_odds) * graph.is_fitted
    partners = (np.bincount(side, probability)[side] for side in (graph.left, graph.right))
    return Beliefs(own, log_odds, 1 / np.maximum(np.minimum(*partners), 1))


def within_a_file(graph: Graph, own: Array, disagreement: Array, is_wary: bool) -> Beliefs:
    near = np.flatnonzero(own > LEAST_LOG_ODDS)
    left, right = graph.left[near], graph.right[near]
    log_odds, weights = own.copy(), np.ones(len(own))
    clustering, log_odds[near] = cluster(
        left, right, own[near], Blanks(graph.present, disagreement), is_wary=is_wary
    )
    clusters = clustering.cluster
    sizes = np.maximum(np.bincount(clusters, ~graph.rests, len(clusters)), 1)
    of_left, of_right = clusters[left], clusters[right]
    inside = of_left == of_right
    pairs = np.bincount(of_left, inside & graph.is_fitted[near], len(clusters))
    each = (sizes - 1) / np.maximum(pairs, 1)
    # A doubtful joint counts once whether it is made or not, or making it would confirm it.
    cores = np.where(clustering.belonging > _STRONG, clustering.piece, -1 - np.arange(len(sizes)))
    cores = pd.factorize(cores)[0]
    core_sizes = np.maximum(np.bincount(cores, ~graph.rests), 1)[cores]
    of_joint = np.where(cores[left] == cores[right], 1, 1 / (core_sizes[left] * core_sizes[right]))
    weights[near] = np.where(
        inside, np.minimum(each[of_left], of_joint), 1 / (sizes[of_left] * sizes[of_right])
    )
    return Beliefs(own, log_odds, weights)


def expected_counts(
    table: PairTable, graph: Graph, beliefs: Beliefs, scorer: Scorer, overlap: Overlap
) -> Array:
    """The (components, patterns) expected pairs, with the matches last and weighted."""
    size, probability = len(table.numbers), beliefs.probability * graph.is_fitted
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


def learn_overlap(
    table: PairTable,
    graph: Graph,
    beliefs: Beliefs,
    expected: Array,
    overlap: Overlap,
    is_unique: bool,
) -> Overlap:
    """The prior that these beliefs bear out. ``is_unique`` says that no file has duplicates."""
    matches = expected[-1].sum() + _LEAST_MATCHES
    log_odds = math.log(matches / table.schema.pairing.count(table.sizes))
    if not table.schema.pairing.between:
        return Overlap(log_odds)
    partners = [matches / (size + 1) for size in table.sizes]
    repeats = [UNIQUE, UNIQUE]
    if not is_unique:
        for source, side in enumerate((graph.left, graph.right)):
            further = _further_partners(graph, side, beliefs, table.sizes[source], matches)
            believed = np.minimum(np.bincount(side, beliefs.probability * graph.is_fitted), 3)
            surplus = (np.maximum(believed - 1, 0).sum() + 0.5) / (
                np.minimum(believed, 1).sum() + 1
            )
            repeats[1 - source] = min(
                repeat_weight(partners[source], further),
                overlap.repeats[1 - source] * further / surplus,
            )
    for mean, repeat in zip(partners, repeats[::-1], strict=True):
        log_odds -= math.log(mean_availability(mean, repeat))
    return Overlap(log_odds, (repeats[0], repeats[1]))


def _further_partners(
    graph: Graph, side: Array, beliefs: Beliefs, size: int, matches: float
) -> float:
    """How many more partners a record with one has, judged by the strong pairs alone.

    Duplicates are as strong as other matches, whereas look-alikes crowd the weak end.
    """
    counted = beliefs.probability * beliefs.weights * graph.is_fitted
    likely = counted > 0.01
    median = (
        np.quantile(
            beliefs.own_log_odds[likely], 0.5, weights=counted[likely], method="inverted_cdf"
        )
        if likely.any()
        else 0
    )
    strong = (beliefs.own_log_odds >= max(median, _STRONG)) & graph.is_fitted
    # A person with many records shows no more about the file than one with three.
    partners = np.minimum(np.bincount(side[strong]), 3)
    linked = np.count_nonzero(partners)
    by_chance = expit(-beliefs.own_log_odds[strong]).sum() * linked / size
    strong_share = counted[strong].sum() / matches
    further = max(partners.sum() - linked - by_chance, 0) + 0.5
    return float(further / (linked + 1) / np.clip(strong_share, 0.2, 1))
