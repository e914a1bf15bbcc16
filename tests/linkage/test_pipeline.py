"""``dedupe``, ``link`` and ``Linker``, from records to links."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import lcformula as lcf
from tests.support import entities, link_set


def test_independence_takes_relatives_for_matches(people, deduped):
    with pytest.warns(lcf.IdentificationWarning, match="lacks dependence"):
        independent = lcf.dedupe(people, id="id", formula="1")
    errors = [1 - out.evaluate(entities(people)).f1 for out in (deduped, independent)]
    assert errors[0] < errors[1] / 2
    assert "subclass" in deduped.fit.model.formula
    assert deduped.fit.identified


def test_the_learned_formula_can_be_given_back(people, deduped):
    out = lcf.dedupe(people, id="id", formula=deduped.fit.model.formula)
    assert len(link_set(out) ^ link_set(deduped)) < 0.01 * len(deduped.links)


def test_links_are_the_pairs_within_clusters(deduped):
    pairs = deduped.clusters.merge(deduped.clusters, on="cluster").query("id_x < id_y")
    assert link_set(deduped) == set(zip(pairs["id_x"], pairs["id_y"], strict=True))
    assert deduped.errors["false_links"] == pytest.approx((1 - deduped.links["probability"]).sum())


def test_saving_does_not_gather_all_likely_pairs(people, tmp_path):
    """On Spark the judge would bring them all to the driver."""
    out = lcf.dedupe(people[:500], id="id")
    out.save(tmp_path)
    assert "judge" not in vars(out._linkage)
    out.doubtful()
    assert "judge" in vars(out._linkage)


def test_the_formulas_coefficients_give_the_scores(people):
    out = lcf.dedupe(people, id="id", term_frequency=False)
    np.testing.assert_allclose(out.pairs["score"], out.fit.predict(out.pairs, "score"), atol=1e-6)


def test_intervals_cover_the_true_m_and_u(people, deduped):
    truth, pairs = entities(people), lcf.dedupe(people, id="id", block="all").pairs
    is_match = truth[pairs["left_id"]].to_numpy() == truth[pairs["right_id"]].to_numpy()
    table = deduped.fit.probabilities().query("field != '(share)'")
    shares = {
        (klass, name): pairs[name][is_match == klass].value_counts(normalize=True)
        for klass, name in set(zip(table["M"], table["field"], strict=True))
    }
    true = np.array([shares[klass, name][level] for klass, name, level in table.iloc[:, :3].values])
    is_covered = (table["lower"] <= true) & (true <= table["upper"])
    assert is_covered[true > 0].mean() > 0.85


def test_row_order_threads_and_input_type_do_not_matter(people, deduped, tmp_path):
    shuffled = people.sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(lcf.dedupe(shuffled, id="id", threads=1).links, deduped.links)
    pd.testing.assert_frame_equal(
        lcf.dedupe(pa.table(people), id="id", threads=3).links, deduped.links
    )
    shuffled.to_csv(tmp_path / "people.csv", index=False)
    from_file = lcf.dedupe(tmp_path / "people.csv", id="id")
    assert {tuple(sorted(map(int, pair))) for pair in link_set(from_file)} == link_set(deduped)
    clusters = lcf.dedupe(shuffled, id="id").clusters
    assert clusters.sort_values("id", ignore_index=True).equals(deduped.clusters)


def test_column_order_and_names_do_not_matter(people, deduped):
    other = people.iloc[:, ::-1].rename(columns={"first": "Given Name", "zip": "Post-code"})
    out = lcf.dedupe(other, id="ID")
    assert link_set(out) == link_set(deduped)
    np.testing.assert_allclose(out.links["score"], deduped.links["score"], atol=1e-3)


def test_two_files_either_way_round(two_files):
    left, right = two_files
    out = lcf.link(
        left,
        right.rename(columns={"last": "family_name", "id": "key"}),
        id=("id", "key"),
        one_to_one=True,
    )
    assert out.evaluate([entities(left), entities(right)]).f1 > 0.97
    assert out.links["left_id"].is_unique and out.links["right_id"].is_unique
    swapped = lcf.link(right, left, id="id", one_to_one=True)
    assert {pair[::-1] for pair in link_set(swapped)} == link_set(out)
    assert len(out.clusters) - out.clusters["cluster"].nunique() == len(out.links)
    assert "last / family_name" in str(out) and "not compared: 'person'" in str(out)


def test_a_one_to_one_tie_goes_to_review(two_files):
    left, right = two_files
    first = lcf.link(left, right, id="id").links.nlargest(1, "score").iloc[0]
    twin = right[right["id"] == first["right_id"]].assign(id=99_999)
    out = lcf.link(left, pd.concat([right, twin]), id="id", one_to_one=True)
    assert first["left_id"] not in set(out.links["left_id"])
    rivals = out.review.query(f"left_id == {first['left_id']}")["right_id"]
    assert set(rivals) == {first["right_id"], 99_999}


def test_of_two_rivals_the_one_written_alike_wins(two_files):
    left, right = two_files
    original = left[~left["person"].isin(right["person"])].dropna()[:1]
    rivals = [original.assign(id=-1, last=original["last"].str.upper()), original.assign(id=-2)]
    links = link_set(lcf.link(left, pd.concat([right, *rivals]), id="id", one_to_one=True))
    assert {pair for pair in links if pair[1] < 0} == {(original["id"].item(), -2)}


def test_ids(people, tmp_path):
    with pytest.raises(lcf.DataError, match="The id 7 occurs more than once"):
        lcf.dedupe(people[:3].assign(id=[7, 7, 8]), id="id")
    with pytest.raises(lcf.DataError, match="'id' is blank in row 1"):
        lcf.dedupe(people[:3].assign(id=["a", " ", "b"]), id="id")
    ids = [
        "9007199254740992",
        "9007199254740993",
        "007",
        "7",
        "-5",
        'a,"b"',
        "=1+1",
        "'=x",
        *range(100, 392),
    ]
    records = people[:300].assign(id=list(map(str, ids)))
    records.to_csv(tmp_path / "in.csv", index=False)
    lcf.dedupe(tmp_path / "in.csv", id="id").save(tmp_path)
    written = pd.read_csv(tmp_path / "clusters.csv", dtype=str)["id"].tolist()
    assert written[:8] == [*ids[:6], "'=1+1", "''=x"]
    assert lcf.read_output(tmp_path / "clusters.csv")["id"].tolist() == records["id"].tolist()


@pytest.mark.parametrize("n", [300, 6000])
def test_a_file_without_duplicates(n):
    out = lcf.dedupe(lcf.datasets.people(n, duplicates=0), id="id")
    assert out.links.empty
    assert "the file shows no duplicates" in str(out) and "shows no duplicates" in out.report()
    assert out.clusters["cluster"].is_unique


@pytest.mark.parametrize("n", [5, 50, 3000])
def test_a_single_duplicate_is_found(n):
    records = lcf.datasets.people(n, duplicates=0, noise=0, twins=0)
    assert link_set(lcf.dedupe(pd.concat([records, records[:1].assign(id=0)]), id="id")) == {(0, 1)}


def test_blank_and_constant_columns(people, deduped):
    compare = {field.name: field.label for field in deduped._engine.schema.comparisons}
    with pytest.warns(lcf.DataWarning, match="'email', 'country'"):
        out = lcf.dedupe(
            people.assign(email=None, country="nz"),
            id="id",
            compare=compare | {"email": "email", "country": "category"},
        )
    assert len(link_set(out) ^ link_set(deduped)) < 5


@pytest.mark.parametrize("table", [True, {"Aa": 50, "Bb": 25, "Cc": 25}])
def test_term_frequency(people, table):
    surnames = np.resize(["Aa", "Aa", "Bb", "Cc"] if table is True else ["Aa", "Bb", "Cc"], 600)
    linker = lcf.Linker(people[:600].assign(last=surnames), id="id")
    pairs = linker.compare(linker.block())
    fit = linker.fit(pairs, "1")
    plain = linker.score(pairs, fit, term_frequency=False).pairs
    only_last = dict.fromkeys(fit.model.table.names, False) | {"last": table}
    adjusted = linker.score(pairs, fit, term_frequency=only_last).pairs
    np.testing.assert_allclose(plain["score"], fit.predict(plain, which="score"), atol=1e-9)
    change = (adjusted["score"] - plain["score"])[plain["last"] == "exact"]
    by_name = change.groupby(surnames[plain.loc[change.index, "left_id"] - 1]).mean()
    assert by_name.tolist() == pytest.approx([-0.415, 0.585, 0.585], abs=5e-4)


def test_decision_rules(deduped, people):
    strict = lcf.dedupe(people, id="id", rule={"false_discovery": 0.002, "false_nonmatch": 0.005})
    assert 0.001 < strict.errors["false_links"] / len(strict.links) <= 0.002
    assert link_set(strict) < link_set(deduped)
    lower, upper = strict.review["probability"].min(), strict.links["probability"].min()
    assert len(strict.review) == strict.pairs["probability"].between(lower, upper, "left").sum() > 0
    likely = lcf.dedupe(people, id="id", rule={"probability": 0.9})
    assert link_set(likely) == set(
        map(tuple, deduped.links.query("probability > 0.9").values[:, :2])
    )
    by_fit = lcf.dedupe(people, id="id", rule=deduped.fit.decision_rule(score=20))
    assert by_fit.thresholds.upper == 20 and link_set(by_fit) < link_set(deduped)


def test_the_fit_has_every_diagnostic(deduped):
    fit = deduped.fit
    assert fit.prevalence == pytest.approx(fit.predict(deduped.pairs).mean(), rel=0.01)
    rates = fit.decision_rule(false_discovery=0.01).rates()
    assert rates.loc["review", "denominator"] == pytest.approx(len(deduped.pairs))
    assert fit.dependence()["residual"].abs().max() < 0.1
    assert len(fit.simulate(100)) == 100
    wald = fit.probabilities().iloc[1]
    # The profile takes the weighted counts at face value, and so is a little narrower.
    lower, upper = fit.profile_interval()
    assert lower < fit.prevalence < upper
    assert 0.75 < (upper - lower) / (wald["upper"] - wald["lower"]) < 1.05
    assert "pairs that share a record" in deduped.report()


def test_no_personal_value_leaves_in_report_model_or_summary(people, deduped):
    text = (deduped.report() + deduped.fit.to_json() + str(deduped)).lower()
    values = pd.concat([people[name].dropna().str.lower() for name in ("last", "street", "dob")])
    assert not [value for value in set(values[values.str.len() > 7]) if value in text]


def test_recall_is_labelled(two_files):
    left, right = two_files
    out = lcf.link(left, right, id="id", block=[["dob"]])
    ids = ["left_id", "right_id"]
    unlinked = out.pairs.query("probability < 0.5")[ids][:4]
    non_candidates = pd.DataFrame(
        {
            "left_id": left["id"].iloc[0],
            "right_id": right["id"][right["dob"] != left["dob"].iloc[0]][:20],
        }
    )
    evaluation = out.evaluate(pd.concat([out.links[ids][:76], unlinked, non_candidates]))
    assert (evaluation.recall_among_candidates, evaluation.recall) == (0.95, 0.76)
    assert "Recall among candidates  0.9500" in str(evaluation)
    assert "Recall overall           0.7600" in str(evaluation)


@pytest.mark.parametrize(
    "options", [{"duplicates": 0.6}, {"duplicates": 0.02}, {"twins": 0.1, "noise": 2}]
)
def test_other_kinds_of_file(options):
    records = lcf.datasets.people(8000, seed=4, **options)
    out = lcf.dedupe(records, id="id")
    assert out.fit.converged and "subclass(first, last, sex, dob" in out.fit.model.formula
    assert out.evaluate(entities(records)).f1 > 0.95


@pytest.mark.parametrize("dropped_fields", [["dob", "sex"], ["first"], ["street", "phone"]])
def test_fewer_fields(people, dropped_fields):
    out = lcf.dedupe(people.drop(columns=dropped_fields), id="id")
    assert out.evaluate(entities(people)).f1 > 0.85


def test_a_placeholder_is_compared_as_a_blank(people):
    unknown = people.index % 5 < 2
    options = {"id": "id", "block": [["last"], ["street"], ["phone"]]}
    with pytest.warns(lcf.DataWarning, match="1,600 records share a placeholder in 'dob'"):
        out = lcf.dedupe(people.assign(dob=people["dob"].mask(unknown, "1900-01-01")), **options)
    blank = lcf.dedupe(people.assign(dob=people["dob"].mask(unknown)), **options)
    assert len(link_set(out) ^ link_set(blank)) <= 2
