import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from lcformula.linkage.resolve.assignment import assign

from lcformula.linkage.resolve.clustering import cluster


def test_the_best_sum_wins_and_a_tie_goes_to_review():
    kept, tied = assign(
        np.array([1, 1, 2, 3, 3]), np.array([1, 2, 1, 3, 4]), np.array([10.0, 9, 9, 8, 8])
    )
    assert kept.tolist() == [False, True, True, False, False]
    assert tied.tolist() == [False, False, False, True, True]


@settings(max_examples=200)
@given(
    st.dictionaries(
        st.tuples(st.integers(0, 3), st.integers(0, 3)), st.integers(1, 6), min_size=1, max_size=8
    )
)
def test_against_brute_force(links):
    (left, right), gains = np.array(list(links)).T, np.array(list(links.values()), dtype=float)
    choices = np.array(list(itertools.product([False, True], repeat=len(links))))
    valid = np.array([c for c in choices if len(set(left[c])) == len(set(right[c])) == c.sum()])
    best = valid[valid @ gains == (valid @ gains).max()]
    kept, tied = assign(left, right, gains)
    assert kept.tolist() == best.all(axis=0).tolist()
    assert (kept | tied)[best.any(axis=0)].all()
    assert tied.any() == (len(best) > 1)


def clusters(links):
    left, right, probability = np.array(links).T
    return cluster(
        left.astype(int),
        right.astype(int),
        probability,
        np.arange(int(right.max()) + 1, dtype=np.uint64),
    ).tolist()


def clique(*records):
    return [(a, b, 0.999) for a, b in itertools.combinations(records, 2)]


def test_one_link_does_not_chain_two_groups():
    assert clusters([*clique(0, 1, 2), *clique(3, 4, 5), (2, 3, 0.6)]) == [0, 0, 0, 3, 3, 3]
    assert clusters([*clique(0, 1), *clique(2, 3), (1, 2, 0.9)]) == [0, 0, 2, 2]


def test_a_record_between_two_groups_joins_only_the_better():
    between = [(0, 6, 0.7), (1, 6, 0.7), (3, 6, 0.9), (4, 6, 0.9), (5, 6, 0.9)]
    assert clusters([*clique(0, 1, 2), *clique(3, 4, 5), *between]) == [0, 0, 0, 3, 3, 3, 3]


def test_missing_links_do_not_break_a_group():
    assert clusters([*clique(0, 1, 2, 3, 4)[1:], (4, 5, 0.6)]) == [0] * 6
