import matplotlib
import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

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
