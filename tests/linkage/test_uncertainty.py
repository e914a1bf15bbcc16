"""Explanations, draws, intervals and quality by subgroup."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import lcformula as lcf
from tests.benchmarks.registers import coarse_files, three_files


@pytest.fixture(scope="module")
def coarse():
    return coarse_files(0, n=600)


def test_an_explanation_has_the_links_own_score(deduped):
    for link in deduped.links.sort_values("score")[::150].itertuples():
        why = deduped.explain(link.right_id, link.left_id)
        assert why.score == pytest.approx(link.score, abs=1e-6)
        assert why.probability == link.probability
        assert why.table["bits"].sum() == pytest.approx(link.score, abs=1e-6)
    assert [label.get_text() for label in why.plot().get_yticklabels()][-1] == "score"
    plt.close("all")


def test_under_independence_the_parts_are_the_weights(people):
    out = lcf.dedupe(
        people[["id", "first", "last", "dob"]], id="id", formula="1", term_frequency=False
    )
    table, weights = out.explain(1, 2).table, out.fit.weights()["estimate"]
    expected = [weights.get((field, level), 0) for field, level in table["level"].items()]
    np.testing.assert_allclose(table["bits"], expected, atol=1e-6)
    assert table.loc["dob", "left"] == people["dob"][0]


def test_explanations_across_many_files():
    out = lcf.resolve(three_files(3000), id="id", unique=["a"])
    link = out.links.iloc[0]
    why = out.explain(
        tuple(link[["right_file", "right_id"]]), tuple(link[["left_file", "left_id"]])
    )
    assert why.table["bits"].sum() == pytest.approx(link["score"], abs=1e-6)
    with pytest.raises(lcf.DataError, match="by its file and its id"):
        out.explain(1, 2)
    with pytest.raises(lcf.DataError, match="not compared with each other"):
        out.explain(*(("a", id) for id in out.clusters["id"][:2]))


def test_a_cluster_shows_its_weakest_joint(deduped):
    doubtful = deduped.doubtful(40)
    assert doubtful["probability"].iloc[0] == pytest.approx(deduped.links["probability"].min())
    name, size, probability = doubtful.query("records > 2").iloc[0]
    why = deduped.explain(cluster=name)
    assert (len(why.records), len(why.table)) == (size, size - 1)
    assert why.weakest.probability == pytest.approx(probability)
    assert "weakest joint" in str(why)
    assert len(why.plot().patches) == size - 1
    plt.close("all")
    lone_cluster = deduped.clusters.drop_duplicates("cluster", keep=False)["cluster"].iloc[0]
    assert deduped.explain(cluster=lone_cluster).weakest is None


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((1, 99999), {}, "99999 is not among"),
        ((1, 1), {}, "same record"),
        ((1,), {}, "two ids"),
        ((), {"cluster": "x"}, "no cluster"),
    ],
)
def test_what_cannot_be_explained(deduped, arguments, options, message):
    with pytest.raises(lcf.DataError, match=message):
        deduped.explain(*arguments, **options)


def test_draws_follow_the_probabilities_and_keep_files_unique(coarse):
    out, pairs = coarse[0], coarse[0].pairs_above(0.02)
    is_linked = []
    for draw in out.draws(200):
        assert not draw.duplicated(["file", "cluster"]).any()
        cluster = draw.set_index(["file", "id"])["cluster"]
        is_linked.append(
            cluster["left"][pairs["left_id"]].array == cluster["right"][pairs["right_id"]].array
        )
    gaps = np.mean(is_linked, axis=0) - pairs["probability"]
    assert abs(gaps.mean()) < 0.02
    assert gaps.std() < 0.05
    pd.testing.assert_frame_equal(next(out.draws(1, seed=3)), next(out.draws(1, seed=3)))


def test_the_count_of_people_agrees_with_the_draws_and_the_truth(people, deduped):
    count = deduped.count_people()
    drawn_counts = [draw["cluster"].nunique() for draw in deduped.draws(60)]
    assert count["clusters"] == deduped.clusters["cluster"].nunique()
    assert count["lower"] <= people["person"].nunique() <= count["upper"]
    assert count["estimate"] == pytest.approx(np.mean(drawn_counts), abs=3)
    assert count["upper"] - count["lower"] == pytest.approx(4 * np.std(drawn_counts), rel=0.3)


def test_standard_errors_allow_for_shared_records():
    """Against the U-statistic's variance of the share of pairs that agree on a surname."""
    people = lcf.datasets.people(4000, seed=2, duplicates=0.05)
    fit = lcf.dedupe(people.drop(columns=["street", "zip", "phone"]), id="id").fit
    shares = people["last"].map(people["last"].value_counts(normalize=True)).dropna()
    std_err = fit.accuracy().loc[("last", "specificity"), "std_err"]
    assert std_err == pytest.approx(2 * shares.std() / np.sqrt(len(shares)), rel=0.25)
    np.testing.assert_allclose(lcf.read_json(fit.to_json()).bse, fit.bse)


def test_quality_by_subgroup(people, deduped):
    table = deduped.quality(by="sex")
    linked = deduped.clusters["cluster"].duplicated(keep=False)
    expected = linked.groupby(people["sex"].fillna("(blank)")).mean()
    assert table["link_rate"].to_dict() == pytest.approx(expected.to_dict())
    assert table["share_of_linked"]["F"] == pytest.approx(
        (people["sex"][linked].fillna("") == "F").mean()
    )
    assert table["expected_false"].sum() == pytest.approx(
        (1 - deduped.clusters["probability"][linked]).sum()
    )
    assert deduped.quality()["records"].tolist() == [4000]
    births = deduped.quality(by="dob")["records"]
    assert births.sum() == 4000
    assert births.iloc[:4].between(900, 1050).all()
    with pytest.raises(lcf.DataError, match="Did you mean 'sex'"):
        deduped.quality("sexe")


def test_quality_of_columns_that_one_file_has(coarse):
    table = coarse[0].quality(by=["d", "binomial"])
    assert table.index.names == ["file", "d", "binomial"]
    assert table["records"].groupby("file").sum().to_dict() == {"left": 600}


def test_the_report_opens_with_a_verdict_and_folds_the_coefficients(deduped):
    page = deduped.report()
    parts = [
        'class="verdict"',
        "Match rates",
        "Cluster sizes",
        "own checks",
        "<h2>Methods",
        "<details><summary><h2>Coefficients",
    ]
    assert [page.index(part) for part in parts] == sorted(page.index(part) for part in parts)
    assert f"form {deduped.clusters['cluster'].nunique():,} clusters" in page
