"""Review samples, and the evaluation of links against labelled pairs."""

import numpy as np
import pandas as pd
import pytest

import lcformula as lcf
from tests.support import entities


def with_true_labels(sample, people):
    """The sample as a reviewer who knows the truth would return it."""
    truth = entities(people)
    left, right = (truth[sample[ids].astype(int)].to_numpy() for ids in ("left_id", "right_id"))
    return sample.assign(match=np.where(left == right, "Yes", "no"))


def test_the_sample_shows_both_records_and_stands_for_all_candidates(people, deduped):
    sample = deduped.review_sample(200)
    assert len(sample) == 200
    assert sample["weight"].sum() == pytest.approx(len(deduped.pairs))
    for side in ("left", "right"):
        shown = people.set_index("id").loc[sample[f"{side}_id"], "street"]
        assert sample[f"{side}_street"].fillna("").tolist() == shown.fillna("").tolist()


def test_weighted_estimates_agree_with_the_truth(people, deduped):
    truth = deduped.evaluate(entities(people))
    evaluations = [
        deduped.evaluate(with_true_labels(deduped.review_sample(200, seed=seed), people))
        for seed in range(10)
    ]
    precision = np.mean([evaluation.precision for evaluation in evaluations])
    recall = np.mean([evaluation.recall for evaluation in evaluations])
    assert precision == pytest.approx(truth.precision, abs=0.005)
    assert recall == pytest.approx(truth.recall_among_candidates, abs=0.005)


def test_a_file_survives_a_spreadsheet_and_refits(people, deduped, tmp_path):
    path = tmp_path / "sample.csv"
    expected = deduped.evaluate(with_true_labels(deduped.review_sample(200, path), people))
    with pytest.raises(lcf.DataError, match="may hold decisions"):
        deduped.review_sample(200, path)
    edited = (
        with_true_labels(pd.read_csv(path), people)
        .sort_values("left_last")
        .assign(left_id="9.0072E+15")
    )
    edited.to_csv(path, sep=";", decimal=",", index=False)
    pd.testing.assert_frame_equal(deduped.evaluate(path).metrics, expected.metrics)
    refitted = deduped.refit(path)
    assert "decisions on 200 reviewed pairs" in str(refitted)
    assert refitted.fit.converged
    assert refitted.evaluate(entities(people)).f1 > 0.97


def test_decisions_move_the_fit(deduped):
    sample = deduped.review_sample(400)
    harsh, lenient = (deduped.refit(sample.assign(match=answer)) for answer in ("no", "yes"))
    assert len(harsh.links) < len(deduped.links) < len(lenient.links)


def test_unfinished_and_damaged_reviews(people, deduped):
    sample = deduped.review_sample(200)
    with pytest.raises(lcf.DataError, match="No pair is decided"):
        deduped.evaluate(sample)
    reviewed = with_true_labels(sample, people)
    half = deduped.evaluate(reviewed.assign(match=reviewed["match"].where(reviewed.index % 2 == 0)))
    assert half.metrics.loc["auc", "reviewed"] == 100
    with pytest.raises(lcf.DataError, match="'maybe' in row 0"):
        deduped.evaluate(reviewed.assign(match="maybe"))
    with pytest.raises(lcf.DataError, match="code in row 0"):
        deduped.evaluate(reviewed.assign(code="x"))


def test_a_match_column_is_honoured(people, deduped):
    truth, decided = deduped.evaluate(entities(people)), with_true_labels(deduped.links, people)
    evaluation = deduped.evaluate(decided.rename(columns=str.upper))
    assert evaluation.precision == pytest.approx(truth.precision)
    assert evaluation.precision < 1
    assert np.isnan(evaluation.recall)
    assert "cannot estimate recall" in str(evaluation)
    assert "drawn at random" in str(deduped.evaluate(decided[:100]))
    candidates = deduped.evaluate(with_true_labels(deduped.pairs, people))
    assert candidates.recall == pytest.approx(truth.recall_among_candidates, abs=1e-3)


def test_pairs_in_any_order_and_listed_twice(people, deduped):
    decided = with_true_labels(deduped.pairs_above(0.01), people)[["left_id", "right_id", "match"]]
    swapped = decided[:50].rename(columns={"left_id": "right_id", "right_id": "left_id"})
    repeated = pd.concat([swapped.assign(match=None), decided, swapped], ignore_index=True)
    pd.testing.assert_frame_equal(
        deduped.evaluate(repeated).metrics, deduped.evaluate(decided).metrics
    )
    with pytest.raises(lcf.DataError, match="opposite ways"):
        deduped.evaluate(pd.concat([decided, swapped.assign(match="no")], ignore_index=True))
    with pytest.raises(lcf.DataError, match="not among the records"):
        deduped.evaluate(decided.assign(left_id=-1))
    assert "decisions on" in str(deduped.refit(decided))


def test_weights_without_a_code(people, deduped):
    sample = with_true_labels(deduped.review_sample(200), people)
    plain = deduped.evaluate(sample.drop(columns="code"))
    pd.testing.assert_frame_equal(plain.metrics, deduped.evaluate(sample).metrics)


def test_a_list_of_all_true_pairs_may_say_yes(people, deduped):
    matches = people.merge(people, on="person").query("id_x < id_y")
    pairs = pd.DataFrame({"left_id": matches["id_x"], "right_id": matches["id_y"], "match": 1})
    assert deduped.evaluate(pairs) == deduped.evaluate(entities(people))


@pytest.mark.parametrize(
    "options",
    [
        {"rule": {"probability": 0.001}},
        {"rule": {"probability": 0.999}},
        {"compare": {"first": "given_name", "last": "surname", "zip": "postcode", "dob": "date"}},
    ],
    ids=["lenient", "strict", "other fields"],
)
def test_a_sample_is_judged_against_the_present_links(people, deduped, options):
    other = lcf.dedupe(people, id="id", **options)
    truth = other.evaluate(entities(people))
    evaluation = other.evaluate(with_true_labels(deduped.review_sample(4000), people))
    assert evaluation.precision == pytest.approx(truth.precision, abs=0.02)
    assert evaluation.recall == pytest.approx(truth.recall, abs=0.02)


def test_a_sample_says_when_links_lie_beyond_it(people, deduped):
    narrow = lcf.dedupe(people, id="id", block=[["dob", "first", "last", "street"]])
    narrow_sample = with_true_labels(narrow.review_sample(400), people)
    assert "draw a new one" in str(deduped.evaluate(narrow_sample))
    (note,) = deduped.evaluate(with_true_labels(deduped.review_sample(400), people)).notes
    assert note.startswith("Recall is among the candidates")


def test_a_stratum_may_not_be_deleted(people, deduped):
    sample = with_true_labels(deduped.review_sample(200), people)
    with pytest.raises(lcf.DataError, match="one stratum are missing"):
        deduped.evaluate(sample[~sample["code"].str.startswith("s7")])


def test_a_remark_in_place_of_a_decision_is_not_repeated(deduped):
    with pytest.raises(lcf.DataError, match="another value in row 0"):
        deduped.evaluate(deduped.review_sample(20).assign(match="twin of Ann Lee"))


def test_a_link_is_explained_with_its_own_score(deduped):
    pairs = deduped.pairs_above(0.5)
    for row in range(0, len(pairs), 100):
        assert deduped.fit.explain(pairs.iloc[row]).sum() == pytest.approx(pairs["score"].iloc[row])
    doubtful = pairs.nsmallest(1, "probability")
    label = lcf.plots.explain(deduped.fit, doubtful).get_xlabel()
    assert f"{doubtful['probability'].iloc[0]:.4f}" in label
