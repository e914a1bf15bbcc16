import contextlib
import os
import shutil
import sys

import matplotlib
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

import lcformula as lcf
from tests.support import ROOT, fit, table_t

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
        file.assign(id=range(1, len(file) + 1)) for file in (left, right.drop_duplicates("person"))
    ]


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """Makes Spark DataFrames. LCFORMULA_SPARK_MASTER chooses where Spark runs."""
    pyspark = pytest.importorskip("pyspark", reason='Spark is an extra: pip install ".[spark]"')
    if not shutil.which("java"):
        pytest.skip("Spark needs Java 17")
    from pyspark.sql import SparkSession

    os.environ |= {
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "localhost",
    }
    os.environ.setdefault("SPARK_HOME", pyspark.__path__[0])
    settings = {
        "spark.master": os.environ.get("LCFORMULA_SPARK_MASTER", "local[2]"),
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "3",
        "spark.executorEnv.PYTHONPATH": str(ROOT),
    }
    # Spark resolves relative paths against the folder that it starts in.
    with contextlib.chdir(tmp_path_factory.mktemp("spark")):
        session = SparkSession.builder.config(map=settings).getOrCreate()
    yield lambda frame: session.createDataFrame(
        pa.Table.from_pandas(frame, preserve_index=False)
    ).repartition(3)
    session.stop()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _failed_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _failed_if_skipped((yield))


def _failed_if_skipped(report):
    """Where everything is installed, LCFORMULA_NO_SKIPS makes a skipped test fail."""
    if report.skipped and os.environ.get("LCFORMULA_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Skipped: {report.longrepr}"
    return report
