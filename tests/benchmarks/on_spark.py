"""Linkages on Spark, from a Parquet file to a Parquet file of clusters. Jobs are as in ``tables``.

Starting Spark and its Python workers is left out, as imports are elsewhere.
"""

import os
import sys
import time

import pandas as pd

import lcformula as lcf
from tests.benchmarks.linkages import clusters_f1, load, stored
from tests.support import ROOT


def _session(**settings):
    from pyspark.sql import SparkSession

    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    settings |= {
        "spark.master": "local[*]",
        "spark.driver.memory": "8g",
        "spark.ui.enabled": "false",
        "spark.executorEnv.PYTHONPATH": str(ROOT),
        "spark.sql.warehouse.dir": str(stored("warehouse")),
    }
    return SparkSession.builder.config(map=settings).getOrCreate()


def _timed(session, name, clusters_of):
    """The work, which is warmed up on a few of the records."""
    case, source, out = load(name), stored("records.parquet"), stored("clusters.parquet")
    case.records.to_parquet(source, row_group_size=125_000)
    records = session.read.parquet(str(source))
    clusters_of(case, records.where("id < 5000")).count()

    def work():
        start = time.perf_counter()
        clusters_of(case, records).write.mode("overwrite").parquet(str(out))
        seconds = time.perf_counter() - start
        return clusters_f1(case, pd.read_parquet(out)), seconds

    return work


def ours(name, own_blocking):
    def clusters_of(case, records):
        block = None if own_blocking else case.block
        return lcf.dedupe(records, id="id", compare=case.compare, block=block).clusters

    return _timed(_session(), name, clusters_of)


def splink(name):
    """With few partitions, which suit one machine far better than Spark's 200."""
    from splink.backends.spark import SparkAPI, similarity_jar_location

    from tests.benchmarks import splink_peer

    partitions = str(4 * os.cpu_count())
    session = _session(
        **{
            "spark.jars": similarity_jar_location(),
            "spark.sql.shuffle.partitions": partitions,
            "spark.default.parallelism": partitions,
        }
    )
    session.sparkContext.setCheckpointDir(str(stored("checkpoints")))

    def clusters_of(case, records):
        linker = splink_peer.trained(
            case, False, "fast", SparkAPI(spark_session=session), [records]
        )
        clusters = splink_peer.predicted(linker)[1]
        return clusters.as_spark_dataframe().selectExpr("id", "cluster_id as cluster")

    return _timed(session, name, clusters_of)
