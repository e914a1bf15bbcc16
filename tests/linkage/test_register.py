"""Rulings, stable names, and batches."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lcformula as lcf
from lcformula.cli import main
from lcformula.linkage.resolve.clustering import cluster
from lcformula.linkage.resolve.edges import component_labels
from lcformula.linkage.resolve.known import RULED_LOG_ODDS, KnownLinks
from lcformula.linkage.resolve.presence import FieldPresence
from tests.benchmarks.registers import f1_of, three_files
from tests.support import entities, link_set


def ruling_table(*rows):
    return pd.DataFrame(rows, columns=["left_id", "right_id", "match"])


def cluster_names(out):
    return out.clusters.set_index("id")["cluster"]


@pytest.fixture(scope="module")
def earlier(people):
    """A run on all but the last 400 records."""
    return lcf.dedupe(people[:3600], id="id")


@pytest.fixture(scope="module")
def triple(deduped):
    """The ids of three records that are surely one person."""
    sure = deduped.clusters.query("probability > 0.9999")
    return next(ids.tolist() for _, ids in sure.groupby("cluster")["id"] if len(ids) == 3)


PAIRS = st.tuples(st.integers(0, 8), st.integers(0, 8)).filter(lambda pair: pair[0] < pair[1])


@settings(max_examples=200)
@given(
    st.dictionaries(PAIRS, st.floats(-4, 40), min_size=1),
    st.dictionaries(PAIRS, st.booleans(), min_size=1),
)
def test_no_odds_overturn_a_ruling(graph, rulings):
    ends, is_match = np.array(list(rulings)).T, np.array(list(rulings.values()))
    groups = component_labels(*ends[:, is_match], 9)
    apart = ends[:, np.not_equal(*groups[ends])]
    known = KnownLinks(
        np.arange(9, dtype=np.uint64),
        np.zeros(9),
        groups,
        np.where(np.bincount(groups)[groups] > 1, RULED_LOG_ODDS, -np.inf),
        apart,
    )
    blanks = FieldPresence(np.zeros(9, dtype=int), np.zeros(0))
    left, right = np.array(list(graph)).T
    log_odds = np.array(list(graph.values()))
    clustering = cluster(known.keys, left, right, log_odds, blanks, known=known)[0]
    assert (clustering.log_odds(*ends[:, is_match]) > 100).all()
    assert np.equal(*clustering.cluster[ends[:, is_match]]).all()
    assert np.not_equal(*clustering.cluster[apart]).all()


@pytest.mark.parametrize("rule", [None, {"probability": 0.999999}, {"probability": 0.0001}])
def test_rulings_are_obeyed_at_any_threshold(people, deduped, triple, rule):
    strangers = deduped.clusters.drop_duplicates("cluster", keep=False)["id"][:3].tolist()
    rulings = ruling_table(
        (*triple[:2], "no"), (*strangers[:2], "Yes"), (*strangers[1:], "yes"), (1, 2, None)
    )
    out = lcf.dedupe(people, id="id", rulings=rulings, rule=rule)
    for clusters in [out.clusters, *out.draws(5)]:
        cluster_of = clusters.set_index("id")["cluster"]
        assert cluster_of[triple[0]] != cluster_of[triple[1]]
        assert cluster_of[strangers].nunique() == 1
    assert out.explain(*triple[:2]).probability == 0
    assert out.explain(*strangers[::2]).probability == 1
    assert len(out.rulings) == 3
    assert not out.review.merge(out.rulings).size


def test_rulings_hold_among_identical_records_and_without_matches(people):
    lone = people.drop_duplicates("person").dropna()[:600]
    copies = pd.concat([lone, lone[:1].sample(9, replace=True).assign(id=range(9000, 9009))])
    rulings = ruling_table(*((9000, other_id, 0) for other_id in range(9001, 9009)))
    cluster_of = cluster_names(lcf.dedupe(copies, id="id", rulings=rulings))
    assert cluster_of[9000] not in set(cluster_of[range(9001, 9009)])
    pair = lone["id"][:2].tolist()
    assert tuple(pair) in link_set(lcf.dedupe(lone, id="id", rulings=ruling_table((*pair, 1))))


def test_a_ruled_partner_frees_the_rival(two_files):
    left, right = two_files
    links = lcf.link(left, right, id="id", one_to_one=True).links
    left_id, right_id = links.iloc[0][:2].astype(int)
    rulings = ruling_table((left_id, right_id + 1, "yes"))
    out = lcf.link(left, right, id="id", one_to_one=True, rulings=rulings)
    assert (left_id, right_id + 1) in link_set(out)
    assert not out.clusters.duplicated(["file", "cluster"]).any()
    with pytest.raises(lcf.DataError, match="right . is left 1, left 1 is right .*declared free"):
        lcf.link(left, right, id="id", one_to_one=True, rulings=ruling_table((1, 1, 1), (1, 2, 1)))


def test_rulings_inform_the_fit_and_do_not_flatter_an_evaluation(people, deduped):
    sample, truth = deduped.review_sample(1500), entities(people)
    sample["match"] = truth[sample["left_id"]].array == truth[sample["right_id"]].array
    out = lcf.dedupe(people, id="id", rulings=sample)
    assert not np.allclose(out.fit.m, deduped.fit.m, atol=1e-4)
    assert out.evaluate(truth).f1 > deduped.evaluate(truth).f1
    evaluation = out.evaluate(sample)
    assert evaluation.precision < 1
    assert "are rulings" in str(evaluation)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"rulings": ruling_table((1, 2, 1), (3, 2, 1), (3, 4, 1), (1, 4, 0))},
            "1 is 2, 2 is 3, 3 is 4, but 1 is not 4",
        ),
        ({"rulings": [ruling_table((1, 2, 1)), ruling_table((2, 1, 0))]}, "2 is 1, but 2 is not 1"),
        ({"rulings": ruling_table((1, 99999, 1))}, "The id 99999 in row 0 of rulings="),
        ({"rulings": ruling_table((1, 1, 1))}, "with itself"),
        ({"rulings": ruling_table((1, 2, 1)).drop(columns="match")}, "left_id, right_id and match"),
        (
            {"previous": pd.DataFrame({"id": [99999], "cluster": [1]})},
            "The id 99999 in row 0 of previous=",
        ),
        ({"previous": pd.DataFrame({"id": [1, 1], "cluster": [1, 2]})}, "twice"),
        ({"previous": pd.DataFrame({"id": [1, 2], "cluster": [1, None]})}, "blank in row 1"),
        ({"previous": pd.DataFrame({"id": [1]})}, "columns id, cluster"),
    ],
)
def test_bad_input(people, options, message):
    with pytest.raises(lcf.DataError, match=message):
        lcf.dedupe(people, id="id", **options)


@pytest.mark.parametrize("is_register", [True, False], ids=["register", "names alone"])
def test_names_are_stable(people, is_register):
    """The new records have the least ids, after which clusters would be named."""
    earlier = lcf.dedupe(people[400:], id="id")
    out = lcf.dedupe(people, id="id", previous=earlier if is_register else earlier.clusters)
    before, after = cluster_names(earlier), cluster_names(out)
    changed = before.index[before != after[before.index]]
    assert sorted(changed) == sorted(out.changes["id"])
    assert len(changed) < 0.003 * len(before)
    assert out.changes["previous"].tolist() == before[out.changes["id"]].tolist()
    assert out.evaluate(entities(people)).f1 > 0.98
    assert len(link_set(out)) == (after.value_counts() * (after.value_counts() - 1) // 2).sum()


def test_a_batch_compares_no_two_old_records(people, earlier, deduped):
    out = lcf.dedupe(people, id="id", previous=earlier)
    assert (out.pairs["right_id"] > 3600).all()
    assert link_set(earlier) <= link_set(out)
    assert len(link_set(out) ^ link_set(deduped)) < 0.02 * len(deduped.links)
    assert out.errors["false_links"] == pytest.approx((1 - out.links["probability"]).sum())
    kept = earlier.links.merge(out.links, on=["left_id", "right_id"])
    assert ((kept["probability_x"] - kept["probability_y"]).abs() < 1e-6).mean() > 0.9


def test_a_batch_says_why_it_is_not_refitted(people, earlier):
    out = lcf.dedupe(people, id="id", previous=earlier)
    with pytest.raises(lcf.DataError, match="give previous= only the clusters"):
        out.refit(out.links.assign(match="yes"))


@pytest.mark.parametrize("added", [0, 1, 5])
def test_a_tiny_batch(people, earlier, added):
    batch = people[:3600].dropna()[:added].assign(id=lambda table: table["id"] + 5000)
    out = lcf.dedupe(pd.concat([people[:3600], batch]), id="id", previous=earlier)
    names_of_originals = cluster_names(earlier)[batch["id"] - 5000]
    assert cluster_names(out)[batch["id"]].tolist() == names_of_originals.tolist()
    assert out.changes.empty
    assert link_set(earlier) <= link_set(out)
    assert "not compared with each other again" in out.report()


def test_a_register_can_outgrow_its_rules():
    people = lcf.datasets.people(9000, seed=3)
    small = lcf.dedupe(people[:900], id="id")
    out = lcf.dedupe(people, id="id", previous=small)
    assert small.blocking.rules == ((),)
    assert out.blocking.pairs < 1e6
    assert out.evaluate(entities(people)).f1 > 0.97


@pytest.mark.parametrize(
    "rename", [lambda names: names, lambda names: names + 1, lambda names: "P" + names.astype(str)]
)
def test_merges_and_splits_are_listed(people, deduped, triple, rename):
    sure = deduped.clusters.query("probability == 1")
    lone = sure.drop_duplicates("cluster", keep=False)["id"][:2].tolist()
    previous = deduped.clusters.assign(cluster=rename(deduped.clusters["cluster"]))
    rulings = ruling_table((*lone, 1), (triple[0], triple[1], 0), (triple[1], triple[2], 1))
    out = lcf.dedupe(people, id="id", previous=previous, model=deduped.fit, rulings=rulings)
    changes = out.changes.set_index("id")
    assert changes["change"].to_dict() == {lone[1]: "merge", triple[0]: "split"}
    assert set(changes["reason"]) == {"ruling"}
    assert changes.loc[triple[0], "cluster"] not in set(previous["cluster"])


def test_a_file_is_added_to_saved_files(tmp_path):
    files = three_files(5000)
    first = lcf.resolve({name: files[name] for name in "ab"}, id="id", unique=True)
    first.save(tmp_path)
    files["c"] = files["c"].rename(columns={"last": "surname"})
    out = lcf.resolve(files, id="id", unique=True, previous=tmp_path)
    assert set(out.pairs["right_file"]) == {"c"}
    assert out.pairs["last"].notna().mean() > 0.9
    assert f1_of(out.links, files) > 0.995
    assert not out.clusters.duplicated(["file", "cluster"]).any()


def test_rulings_carry_over_from_run_to_run(people, triple, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    people.to_csv("people.csv", index=False)
    ruling_table((*triple[:2], "no")).to_csv("decided.csv", index=False, sep=";")
    command = ["dedupe", "people.csv", "--id", "id", "--out", "register"]
    assert main([*command, "--rulings", "decided.csv"]) == 0
    for _ in range(2):
        assert main([*command, "--previous", "register"]) == 0
    cluster_of = lcf.read_output("register/clusters.csv").set_index("id")["cluster"]
    assert cluster_of[str(triple[0])] != cluster_of[str(triple[1])]
    assert lcf.read_output("register/changes.csv").empty
    assert main(command) == 1
    assert "rulings that this run did not obey" in capsys.readouterr().err


def was_settled(out):
    return "not compared with each other again" in str(out)


def test_corrected_records_are_compared_again(people, tmp_path):
    truth, mixed_up = people.set_index("id")["person"], people[:3600].copy()
    fields = people.columns[1:-1]
    mixed_up.loc[::20, fields] = mixed_up.loc[1::20, fields].to_numpy()
    lcf.dedupe(mixed_up, id="id").save(tmp_path)
    corrected = lcf.dedupe(people, id="id", previous=tmp_path)
    assert "not known to be unchanged" in str(corrected)
    assert corrected.evaluate(truth).f1 > lcf.dedupe(people, id="id").evaluate(truth).f1 - 0.005


def test_unchanged_records_stay_settled_from_batch_to_batch(people, tmp_path):
    lcf.dedupe(people[:3000], id="id").save(tmp_path)
    for size in (3500, 4000):
        out = lcf.dedupe(people[:size].sample(frac=1, random_state=0), id="id", previous=tmp_path)
        assert was_settled(out)
        out.save(tmp_path)


def test_a_model_is_learned_afresh_once_the_records_have_doubled_since_its_fit(people):
    first = lcf.dedupe(people[:1600], id="id")
    second = lcf.dedupe(people[:2800], id="id", previous=first)
    third = lcf.dedupe(people, id="id", previous=second)
    assert was_settled(second) and "more than doubled" in str(third)
    pd.testing.assert_frame_equal(third.links, lcf.dedupe(people, id="id").links)
    chosen = lcf.dedupe(people, id="id", previous=second, model=second.fit)
    assert was_settled(chosen) and chosen.fit.m.equals(first.fit.m)


def test_a_yearly_script_can_repeat_its_formula(people):
    formula = "(subclass(last, street, zip, phone) | M==0) + ((street + zip + phone)**2 | M)"
    first = lcf.dedupe(people[:3000], id="id", formula=formula)
    assert was_settled(lcf.dedupe(people, id="id", formula=formula, previous=first))
    with pytest.raises(lcf.DataError, match="table of clusters"):
        lcf.dedupe(people, id="id", formula="1", previous=first)


def test_decisions_in_the_folders_queue_are_obeyed(people, tmp_path):
    lcf.dedupe(people, id="id", rule={"probability": (0.5, 0.99)}).save(tmp_path)
    queue = pd.read_csv(tmp_path / "review.csv")
    queue.assign(Match=["yes", "no"] + [""] * (len(queue) - 2)).to_csv(tmp_path / "review.csv")
    out = lcf.dedupe(people, id="id", previous=tmp_path)
    assert [out.explain(*queue.iloc[row, :2].astype(int)).probability for row in (0, 1)] == [1, 0]


def test_a_register_asks_for_its_earlier_files(two_files):
    first = lcf.resolve(dict(zip("ab", two_files, strict=True)), id="id")
    with pytest.raises(lcf.DataError, match="'a'. Give every earlier file"):
        lcf.resolve(dict(zip("cb", two_files, strict=True)), id="id", previous=first)
