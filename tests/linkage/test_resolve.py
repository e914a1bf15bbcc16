"""Competition and clustering, against brute force and on small graphs."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from lcformula.linkage.resolve.clustering import cluster
from lcformula.linkage.resolve.competition import UNIQUE, Overlap, compete
from lcformula.linkage.resolve.presence import FieldPresence
from lcformula.linkage.resolve.scored_pairs import ScoredPairs
from lcformula.linkage.schema.pairing import Pairing

# Each graph maps pairs of a left and a right record to their log odds.
GRAPHS = st.dictionaries(
    st.tuples(st.integers(0, 3), st.integers(0, 3)), st.floats(-4, 12), min_size=1, max_size=8
)


def as_arrays(graph):
    return *np.array(list(graph)).T, np.array(list(graph.values()), dtype=float)


def without_loops(graph):
    """The graph less each pair that closes a loop. Right records count down from -1."""
    groups, kept = {}, {}
    for (a, b), log_odds in graph.items():
        first, second = groups.get(a, {a}), groups.get(-1 - b, {-1 - b})
        if first is not second:
            kept[a, b] = log_odds
            groups |= dict.fromkeys(first | second, first | second)
    return kept


@settings(max_examples=100)
@given(GRAPHS, st.tuples(*[st.sampled_from([UNIQUE, 0.05, 1.0])] * 2))
def test_competition_is_exact_without_loops(graph, repeat_weights):
    left, right, log_odds = as_arrays(without_loops(graph))
    choices = np.array(list(itertools.product([False, True], repeat=len(left))))
    weights = [
        np.exp(log_odds[chosen].sum())
        * repeat_weights[1] ** (chosen.sum() - len(set(left[chosen])))
        * repeat_weights[0] ** (chosen.sum() - len(set(right[chosen])))
        for chosen in choices
    ]
    probability = expit(compete(left, right, log_odds, repeat_weights))
    np.testing.assert_allclose(probability, weights @ choices / np.sum(weights), atol=1e-7)


@settings(max_examples=100)
@given(GRAPHS)
def test_a_records_probabilities_sum_to_one_at_most(graph):
    left, right, log_odds = as_arrays(graph)
    probability = expit(compete(left, right, log_odds, (UNIQUE, UNIQUE)))
    assert max(np.bincount(side, probability).max() for side in (left, right)) <= 1 + 1e-9


def scored_pairs(left, right, log_odds, between):
    """The right records of two files are numbered from 4."""
    keys = np.arange(8, dtype=np.uint64)
    return ScoredPairs(
        Pairing((False, False) if between else (True,)),
        keys,
        (keys >= 4) * np.int8(between),
        FieldPresence(np.zeros(8, dtype=int), np.zeros(0)),
        np.array(left),
        np.array(right),
        np.zeros(len(left), dtype=int),
        np.array(log_odds, dtype=float),
        Overlap(0, (UNIQUE, UNIQUE) if between else (1,)),
        caution=1,
    )


def links(people):
    return {
        (people.keys[a], people.keys[b])
        for ends in people.links()
        for a, b in zip(*ends, strict=True)
    }


def test_the_best_sum_wins_and_a_tie_is_no_link():
    pairs = scored_pairs([1, 1, 2, 3, 3], [4, 5, 4, 6, 7], [10, 9, 9, 8, 8], between=True)
    people, log_odds = pairs.resolve(0)
    assert links(people) == {(1, 5), (2, 4)}
    assert expit(log_odds[3:]) == pytest.approx([0.5, 0.5], abs=1e-3)


@settings(max_examples=100)
@given(GRAPHS, st.booleans(), st.floats(0, 8))
def test_links_are_tallied_without_being_built(graph, between, threshold):
    left, right, log_odds = as_arrays(graph)
    right = right + 4 if between else left + 1 + right
    people = scored_pairs(left, right, log_odds, between).resolve(0)[0].cut(threshold)
    link_log_odds = [odds for ends in people.links() for odds in people.clustering.log_odds(*ends)]
    values, counts = people.link_tally
    assert sorted(link_log_odds) == np.repeat(values, counts.astype(int)).tolist()
    assert min(link_log_odds, default=np.inf) > threshold


def clusters(pairs, present=None):
    """Cluster (left, right, log odds) triples, and label each cluster by its first record."""
    left, right, log_odds = np.array(pairs).T
    present = np.ones(int(right.max()) + 1, dtype=int) if present is None else np.array(present)
    keys = np.arange(len(present), dtype=np.uint64)
    clustering, _ = cluster(
        keys,
        left.astype(int),
        right.astype(int),
        log_odds,
        FieldPresence(present, np.full(2, -8.0)),
    )
    labels = list(clustering.cluster)
    return [labels.index(label) for label in labels], clustering


def clique(*records):
    return [(a, b, 12) for a, b in itertools.combinations(records, 2)]


def test_one_weak_link_does_not_chain_two_groups():
    assert clusters([*clique(0, 1, 2), *clique(3, 4, 5), (2, 3, 1)])[0] == [0, 0, 0, 3, 3, 3]
    assert clusters([*clique(0, 1), *clique(2, 3), (1, 2, 1)])[0] == [0, 0, 2, 2]


def test_a_record_between_two_groups_joins_only_the_better():
    between = [(0, 6, 0), (1, 6, 0), (3, 6, 2), (4, 6, 2), (5, 6, 2)]
    labels, clustering = clusters([*clique(0, 1, 2), *clique(3, 4, 5), *between])
    assert labels == [0, 0, 0, 3, 3, 3, 3]
    assert expit(clustering.belonging[6]) == pytest.approx(3 * np.e**2 / (1 + 2 + 3 * np.e**2))


def test_missing_links_do_not_break_a_group():
    assert clusters([*clique(0, 1, 2, 3, 4)[1:], (4, 5, 0.4)])[0] == [0] * 6


def test_a_sparse_record_does_not_join_two_groups_that_differ_where_it_is_blank():
    pairs = [*clique(0, 1), *clique(2, 3), *((record, 4, 6) for record in range(4))]
    labels, clustering = clusters(pairs, present=[3, 3, 3, 3, 1])
    assert labels[:4] == [0, 0, 2, 2]
    assert expit(clustering.belonging[4]) == pytest.approx(0.5, abs=1e-3)
