"""Spark against the embedded engine."""

import gc
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest

import lcformula as lcf
from lcformula.linkage.resolve.parts import SinglePart, concatenate_rows
from tests.benchmarks.registers import three_files
from tests.support import fit, one_row_each, table_t

Ends = namedtuple("Ends", "keys")


@pytest.fixture(autouse=True)
def several_shards(monkeypatch):
    monkeypatch.setattr("lcformula.linkage.engines.spark.SHARD_RECORDS", (300, 1000))


@pytest.fixture(scope="module")
def people():
    records = lcf.datasets.people(2500, seed=5)
    records["last"] = (
        records["last"].str.replace("a", "ä").str.replace("k", "ж").str.replace("m", "木")
    )
    records["dob"] = records["dob"].str.replace(r"(\d+)-(\d+)-(\d+)", r"\3/\2/\1", regex=True)
    records.loc[records.index % 10 == 0, "phone"] = "000-000-0000"
    return records.assign(first=records["first"].mask(records.index % 50 == 0, " "), region="north")


@pytest.fixture
def session(spark, people):
    return spark(people[:1]).sparkSession


def assert_same(distributed, local):
    """A Spark DataFrame has the rows of a pandas one, in any order."""
    actual = distributed.toPandas()
    keys = [name for name in actual.columns if name in ("file", "id", "left_id", "right_id")]
    actual, local = (table.sort_values(keys, ignore_index=True) for table in (actual, local))
    for name, column in local.items():
        if name in ("score", "probability"):
            np.testing.assert_allclose(actual[name], column, rtol=1e-9)
        else:
            expected = column.astype(object).where(column.notna(), "")
            assert actual[name].fillna("").tolist() == expected.tolist()


def assert_same_linkage(on_spark, local):
    assert on_spark.blocking.table["pairs"].equals(local.blocking.table["pairs"])
    assert on_spark.blocking.unreachable == local.blocking.unreachable
    pd.testing.assert_series_equal(on_spark.fit.params, local.fit.params, rtol=1e-9)
    pd.testing.assert_series_equal(on_spark.errors, local.errors, rtol=1e-9)
    assert len(local.links) > 100
    assert_same(on_spark.links, local.links)
    assert_same(on_spark.clusters, local.clusters)


def test_dedupe_with_automatic_blocking(spark, people):
    on_spark, local = lcf.dedupe(spark(people), id="id"), lcf.dedupe(people, id="id")
    assert_same_linkage(on_spark, local)
    assert_same(on_spark.pairs_above(0.001), local.pairs_above(0.001))
    assert on_spark.review_sample(40)["code"].tolist() == local.review_sample(40)["code"].tolist()


def test_people_are_resolved_in_parts_and_the_driver_gets_a_sample(spark, people, monkeypatch):
    monkeypatch.setattr("lcformula.linkage.engines.spark_pairs.PART_PAIRS", 300)
    monkeypatch.setattr("lcformula.linkage.model.graph.MOST_UNSAMPLED_PAIRS", 100)
    monkeypatch.setattr("lcformula.linkage.model.graph._LEAST_PAIRS_PER_PATTERN", 2)
    monkeypatch.setattr("lcformula.linkage.model.graph.sample_shares", lambda sizes: [0.01])
    options = {"id": "id", "block": [["dob"], ["street"]], "rule": {"false_discovery": 0.005}}
    on_spark, local = lcf.dedupe(spark(people), **options), lcf.dedupe(people, **options)
    assert_same_linkage(on_spark, local)
    assert str(on_spark) == str(local)
    sizes = on_spark._decided.parts.gather(lambda part: len(part.log_odds))
    assert len(sizes) > 1 and on_spark._model.attempt.final_state.graph.record_weights.max() > 2
    assert "judge" not in vars(on_spark._linkage)


def test_components_across_partitions(session):
    from lcformula.linkage.engines.spark_components import by_component
    from lcformula.linkage.engines.spark_shuffle import Shuffler

    rng, shuffler = np.random.default_rng(0), Shuffler(session, 3)
    keys = rng.integers(0, 2**63, 400, dtype=np.uint64)
    chain = np.column_stack([np.arange(60), np.arange(1, 61)])
    ends = np.vstack([chain, rng.integers(61, 400, (150, 2))])
    items = [((i,), Ends(keys[ends[i::5]])) for i in range(5)]
    pairs = shuffler.group_by_key((SinglePart(items), list)).map(concatenate_rows)
    parts = by_component(pairs, shuffler, 4).gather(lambda part: part.keys.tolist())
    assert sorted(pair for part in parts for pair in part) == sorted(keys[ends].tolist())
    records = [{key for pair in part for key in pair} for part in parts]
    assert len(parts) == 4 and sum(map(len, records)) == len(set().union(*records))


def test_one_giant_block_is_tiled(spark, people, monkeypatch):
    monkeypatch.setattr("lcformula.linkage.engines.spark_pairs.TILE_RECORDS", 700)
    monkeypatch.setattr("lcformula.linkage.engines.spark_cache._TASK_PAIRS", 600_000)
    options = {"id": "id", "block": [["dob"], ["region"]]}
    on_spark, local = lcf.dedupe(spark(people), **options), lcf.dedupe(people, **options)
    assert_same_linkage(on_spark, local)
    assert on_spark.fit.model.table.blocking.candidates.sum() == 2500 * 2499 // 2


def test_link_one_to_one(spark, people, monkeypatch):
    monkeypatch.setattr("lcformula.linkage.engines.spark_pairs.TILE_RECORDS", 700)
    left, right = people[:1400], people[1400:].assign(id=[f"r{i}" for i in range(1100)])
    left = left.assign(id=left["id"].astype(str))
    options = {
        "id": "id",
        "one_to_one": True,
        "block": [["dob"], ["sex", lcf.Phonetic("last")], ["sex"]],
    }
    on_spark, local = (
        lcf.link(spark(left), spark(right), **options),
        lcf.link(left, right, **options),
    )
    assert_same_linkage(on_spark, local)
    truth = [file.set_index("id")["person"] for file in (left, right)]
    assert vars(on_spark.evaluate(truth)) == vars(local.evaluate(truth))


def test_bad_ids(spark, people):
    with pytest.raises(lcf.DataError, match="The id 7 occurs"):
        lcf.dedupe(spark(people.assign(id=people["id"].replace(8, 7))), id="id")
    with pytest.raises(lcf.DataError, match="'id' is blank"):
        lcf.dedupe(spark(people.assign(id=people["id"].astype("Int64").replace(8, None))), id="id")


def test_lca_and_predict(spark):
    table = pd.concat([table_t(), table_t().assign(a=np.nan)]).rename(columns={"d": "d.x"})
    rows = one_row_each(table.reset_index(drop=True)).reset_index(names="pair_id")
    local, comparisons = fit("a:b | M", table), spark(rows)
    res = lcf.lca("a + b + c + d.x + (a:b | M)", comparisons).fit()
    pd.testing.assert_series_equal(res.bse, local.bse, rtol=1e-6)
    assert fit("a:b | M", spark(table)).bic == pytest.approx(local.bic)
    scored = res.predict(comparisons, which="score").toPandas().sort_values("pair_id")
    np.testing.assert_allclose(scored["score"], local.predict(rows, which="score"), atol=1e-6)
    with pytest.raises(lcf.DataError, match="'count' has -1"):
        fit("1", spark(pd.concat([table, table.assign(count=-1)])))


def test_a_replaced_file_is_read_again_and_no_cache_is_left(session, people, tmp_path):
    path, results = tmp_path / "people.parquet", []
    for records in (people[:400], people[400:900]):
        records.to_parquet(path, index=False)
        results.append(lcf.dedupe(session.read.parquet(str(path)), id="id").clusters)
        gc.collect()
        assert_same(results[-1], lcf.dedupe(records, id="id").clusters)
    results.clear()
    gc.collect()
    assert session._jsparkSession.sharedState().cacheManager().isEmpty()


def test_large_types_nan_as_text_and_unknown_ids(spark, session, people):
    records = people[:500]
    session.conf.set("spark.sql.execution.arrow.useLargeVarTypes", "true")
    try:
        on_spark = lcf.dedupe(spark(records.fillna("NaN")), id="id")
        assert_same(on_spark.pairs_above(0.5), lcf.dedupe(records, id="id").pairs_above(0.5))
        with pytest.raises(lcf.DataError, match="not among the records"):
            on_spark.evaluate(spark(pd.DataFrame({"left_id": [-1], "right_id": [-2]})))
    finally:
        session.conf.unset("spark.sql.execution.arrow.useLargeVarTypes")


def test_ids_that_spark_makes(spark, people):
    from pyspark.sql import functions as sql

    unstable = spark(people[:500]).withColumn("key", sql.expr("uuid()"))
    with pytest.raises(lcf.DataError, match="change each time"):
        lcf.dedupe(unstable, id="key")
    records = spark(people[:500]).localCheckpoint().withColumn("key", sql.expr("uuid()"))
    clusters = lcf.dedupe(records, id="key").clusters.withColumnRenamed("id", "key")
    persons = clusters.join(records, "key").toPandas().groupby("cluster")["person"].nunique()
    assert persons.sum() == pytest.approx(people["person"][:500].nunique(), abs=5)


def test_counts_as_text_and_a_column_of_the_same_name(spark, t_fit):
    table = pd.concat([table_t()] * 2).assign(count=lambda rows: (rows["count"] / 2).astype(str))
    pd.testing.assert_series_equal(fit("1", spark(table)).bse, t_fit.bse, rtol=1e-6)
    scored = t_fit.predict(spark(table_t().assign(Probability=2.0)))
    assert scored.select("Probability").first()[0] == 2
    assert scored.select("predicted_probability").first()[0] < 1


def test_files_that_are_written_differently(spark):
    variations = [
        "nicknames",
        "double_surnames",
        "surname_first",
        "ages",
        "sex_codes",
        "placeholders",
    ]
    left = lcf.datasets.people(2400, english_names=True)[:1200]
    left.loc[:20, ["first", "last"]] = "John", "Doe"
    right = lcf.datasets.people(2400, english_names=True, variations=variations)[1200:]
    options = {"id": "id", "compare": {"born": lcf.Conditions("left.dob < right.visit_date")}}
    on_spark, local = (
        lcf.link(spark(left), spark(right), **options),
        lcf.link(left, right, **options),
    )
    assert_same_linkage(on_spark, local)
    pd.testing.assert_frame_equal(on_spark.profile.table, local.profile.table)
    assert list(on_spark.review_sample(20)) == list(local.review_sample(20))


def test_many_files_rulings_and_a_batch_match_the_local_engine(spark):
    files = three_files(1500)
    files["b"] = files["b"].assign(id="b" + files["b"]["id"].astype(str))
    old = lcf.resolve(files | {"c": files["c"][:-40]}, id="id", unique=["a"])
    options = {
        "id": "id",
        "unique": ["a"],
        "previous": old,
        "rulings": old.links[:1].assign(match="no"),
    }
    local = lcf.resolve(files, **options)
    on_spark = lcf.resolve({name: spark(file) for name, file in files.items()}, **options)
    for name, order in {"clusters": ["file", "id"], "links": ["left_id", "right_id"]}.items():
        expected, actual = (
            table.astype(dict.fromkeys(order, str)).sort_values(order, ignore_index=True)
            for table in (getattr(local, name), getattr(on_spark, name).toPandas())
        )
        pd.testing.assert_frame_equal(expected, actual, check_dtype=False, atol=1e-5)
    pd.testing.assert_frame_equal(
        local.quality("sex"), on_spark.quality("sex"), check_categorical=False, atol=1e-4
    )


def test_groups_of_a_study(spark):
    study = lcf.Scenario(0.3, [0.9] * 3, [0.1] * 3).simulate(600).assign(site=["a", "b"] * 300)
    fits = [lcf.lca("y1 + y2 + y3", data, groups="site").fit() for data in (study, spark(study))]
    assert fits[0].llf == pytest.approx(fits[1].llf)
