"""A saved model on other files."""

import pandas as pd
import pytest

import lcformula as lcf
from tests.support import DATA, entities, link_set


def test_the_same_file_gets_the_same_links(people, deduped, tmp_path):
    deduped.fit.to_json(tmp_path / "model.json")
    again = lcf.dedupe(people, id="id", model=tmp_path / "model.json")
    pd.testing.assert_frame_equal(again.links, deduped.links, atol=0.1)


def test_carried_values_are_not_shown_as_estimates(people, deduped):
    again = lcf.dedupe(people, id="id", model=deduped)
    assert "m (fixed)" in str(again) and "fixed at those of an earlier fit" in again.report()
    intervals = next(t for name, t in again.fit.summary().tables.items() if name.startswith("m = "))
    assert (intervals.iloc[:, [1, 3]] == "fixed").all(axis=None)


@pytest.mark.parametrize("duplicates", [0.2, 0])
def test_a_far_larger_file_gets_about_the_links_of_a_fresh_fit(duplicates):
    small = lcf.dedupe(lcf.datasets.people(1000, duplicates=duplicates), id="id")
    large = lcf.datasets.people(100_000, seed=1)
    fresh, carried = (
        lcf.dedupe(large, id="id", model=model).evaluate(entities(large))
        for model in (None, lcf.read_json(small.fit.to_json()))
    )
    assert carried.f1 > fresh.f1 - 0.01
    assert carried.links - carried.true_links < 2 * (fresh.links - fresh.true_links)


def test_the_users_comparators_and_rules_are_saved(people):
    compare = {
        "first": lcf.JaroWinkler(0.9),
        "last": lcf.EditDistance(1, kind="surname"),
        "dob": lcf.DateDifference(31),
        "zip": lcf.Exact(),
    }
    out = lcf.dedupe(people, id="id", compare=compare, block=[[lcf.Prefix("last", 4)], ["phone"]])
    again = lcf.dedupe(people, id="id", model=lcf.read_json(out.fit.to_json()))
    pd.testing.assert_frame_equal(again.pairs, out.pairs, atol=0.01)
    assert link_set(again) == link_set(out)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_frozen_files_score_as_their_release_did(version):
    path, records = DATA / f"linkage-v{version}.json", lcf.datasets.people(3000, seed=12)
    frozen = pd.read_csv(DATA / f"linkage-v{version}-scores.csv", index_col=[0, 1])
    out = lcf.dedupe(records, id="id", model=path, block=[["dob"], ["last"]], term_frequency=False)
    current = out.pairs.set_index(["left_id", "right_id"]).loc[frozen.index]
    levels = frozen.columns.drop("score")
    assert current[levels].to_csv() == frozen[levels].to_csv()
    assert lcf.read_json(path).predict(current, "score").tolist() == pytest.approx(
        frozen["score"].tolist(), abs=1e-6
    )
    assert lcf.dedupe(records, id="id", model=path).evaluate(entities(records)).f1 > 0.95


@pytest.mark.parametrize(("version", "is_settled"), [(2, False), (3, True)])
def test_old_records_stay_settled_only_if_the_file_has_their_checksum(version, is_settled):
    records = lcf.datasets.people(3000, seed=12)
    clusters = lcf.dedupe(records, id="id").clusters
    more = pd.concat([records, records[:20].assign(id=range(5000, 5020))])
    out = lcf.dedupe(more, id="id", previous=clusters, model=DATA / f"linkage-v{version}.json")
    assert ("not compared with each other again" in str(out)) == is_settled
