import matplotlib
import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

import lcformula as lcf
from tests.support import fit, table_t

matplotlib.use("Agg")
# The tests already run in a process for each core.
threadpool_limits(1)
settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def t_fit():
    return fit("1", table_t())


@pytest.fixture(scope="session")
def ssn_fit():
    return fit("zip:tel | M==1", "hospital_ssn")


@pytest.fixture(scope="session")
def people():
    return lcf.datasets.people(4000, seed=11)


@pytest.fixture(scope="session")
def deduped(people):
    return lcf.dedupe(people, id="id")


@pytest.fixture(scope="session")
def two_files(people):
    """Each person at most once a file, and both files numbered from 1."""
    occurrence = people.groupby("person").cumcount()
    left = people[(occurrence == 0) & (people["person"] % 4 > 0)]
    right = people[(occurrence == 1) | ((occurrence == 0) & (people["person"] % 4 == 0))]
    return [
        own.assign(id=range(1, len(own) + 1)) for own in (left, right.drop_duplicates("person"))
    ]
