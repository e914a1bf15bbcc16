"""Forests of dependent fields, against the distributions that made the counts."""

import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lcformula.linkage.model.pattern_rows import PatternRows
from lcformula.linkage.model.trees import Forest, connected_groups, strongest_forest

SIZES = [3, 2, 4, 2]
# Every pattern, with -1 for a blank.
CODES = np.array(list(itertools.product(*(range(-1, size) for size in SIZES))))


def chances_of_a_chain(seed):
    """Field 1 depends on field 0, and field 2 on field 1. Field 3 stands alone."""
    rng = np.random.default_rng(seed)
    second = np.array([[9, 1], [5, 5], [1, 9]]) / 10
    third = np.array([[6, 2, 1, 1], [1, 1, 2, 6]]) / 10
    first, alone = rng.dirichlet([5] * 3), rng.dirichlet([5] * 2)
    joint = np.einsum("a,ab,bc,d->abcd", first, second, third, alone)
    cells = (tuple(slice(None) if code < 0 else code for code in row) for row in CODES)
    return np.array([joint[cell].sum() for cell in cells])


@given(st.integers(0, 1000))
def test_a_chain_is_found_and_fitted_through_blanks(seed):
    patterns, chances = PatternRows(CODES, SIZES), chances_of_a_chain(seed)
    counts = 1e8 * chances * np.where(CODES < 0, 0.2, 0.8).prod(axis=1)
    edges = strongest_forest(patterns.associations(counts), SIZES)
    assert edges == {(0, 1), (1, 2)}
    uniform = {j: np.full(size, 1 / size) for j, size in enumerate(SIZES)}
    forest = Forest(uniform, uniform)
    forest.reshape(connected_groups(edges, len(SIZES)), edges)
    for _ in range(20):
        forest.update(patterns, counts)
    np.testing.assert_allclose(
        np.exp(sum(forest.log_chances(patterns).values())), chances, rtol=1e-3
    )
