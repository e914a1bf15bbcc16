"""A study that several files of tests share."""

import numpy as np
import pytest

from tests.benchmarks.studies import results


@pytest.fixture(scope="module")
def sites():
    """Five tests at three sites, with a covariate and an outcome. Test a works worse in town."""
    rng = np.random.default_rng(3)
    site, age = rng.choice(["city", "rural", "town"], 3000), rng.normal(50, 10, 3000)
    is_ill = rng.random(3000) < 1 / (1 + np.exp(1 + (site == "rural") - (age - 50) / 20))
    data = results(rng, is_ill).assign(site=site, age=age, days=3 * is_ill + rng.normal(size=3000))
    data.loc[is_ill & (site == "town") & (rng.random(3000) < 0.4), "a"] = 0
    return data
