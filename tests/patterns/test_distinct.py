import numpy as np
import pytest

from lcformula.patterns.distinct import distinct_rows


@pytest.mark.parametrize(("columns", "top"), [(1, 0), (3, 1), (7, 1), (8, 1), (2, 60), (70, 2)])
@pytest.mark.parametrize("length", [0, 1, 500])
def test_against_a_dictionary(columns, top, length):
    rng = np.random.default_rng(columns)
    rows = rng.integers(-1, top + 1, (200, columns))[rng.integers(0, 200, length)]
    numbers = {}
    expected = [numbers.setdefault(tuple(row), len(numbers)) for row in rows]
    first, inverse = distinct_rows(rows.T, length)
    assert inverse.tolist() == expected
    assert first.tolist() == [expected.index(number) for number in numbers.values()]
