import numpy as np
import pandas as pd
import pytest

import lcformula as lcf
from tests.support import entities


def filled(sample, people):
    truth = entities(people)
    same = (
        truth[sample["left_id"].astype(int)].to_numpy()
        == truth[sample["right_id"].astype(int)].to_numpy()
    )
    return sample.assign(match=np.where(same, "Yes", "no"))


def test_the_sample_shows_both_records_and_stands_for_all_candidates(people, deduped):
    sample = deduped.review_sample(200)
    assert len(sample) == 200
    assert sample["weight"].sum() == pytest.approx(len(deduped.pairs))
    for side in ("left", "right"):
        shown = people.set_index("id").loc[sample[f"{side}_id"], "street"]
        assert sample[f"{side}_street"].fillna("").tolist() == shown.fillna("").tolist()


def test_weighted_estimates_agree_with_the_truth(people, deduped):
    truth = deduped.evaluate(entities(people))
    found = [
        deduped.evaluate(filled(deduped.review_sample(200, seed=seed), people))
        for seed in range(10)
    ]
    assert np.mean([own.precision for own in found]) == pytest.approx(truth.precision, abs=0.005)
    assert np.mean([own.recall for own in found]) == pytest.approx(
        truth.recall_among_candidates, abs=0.005
    )


def test_a_file_survives_a_spreadsheet_and_refits(people, deduped, tmp_path):
    path = tmp_path / "sample.csv"
    expected = deduped.evaluate(filled(deduped.review_sample(200, path), people))
    with pytest.raises(lcf.DataError, match="may hold decisions"):
        deduped.review_sample(200, path)
    edited = filled(pd.read_csv(path), people).sort_values("left_last").assign(left_id="9.0072E+15")
    edited.to_csv(path, sep=";", decimal=",", index=False)
    pd.testing.assert_frame_equal(deduped.evaluate(path).metrics, expected.metrics)
    refitted = deduped.refit(path)
    assert "decisions on 200 reviewed pairs" in str(refitted)
    assert refitted.fit.converged
    assert refitted.evaluate(entities(people)).f1 > 0.97


def test_decisions_move_the_fit(deduped):
    sample = deduped.review_sample(400)
    harsh, lenient = (len(deduped.refit(sample.assign(match=m)).links) for m in ("no", "yes"))
    assert harsh < len(deduped.links) < lenient


def test_unfinished_and_damaged_reviews(people, deduped):
    sample = deduped.review_sample(200)
    with pytest.raises(lcf.DataError, match="No pair is decided"):
        deduped.evaluate(sample)
    done = filled(sample, people)
    half = deduped.evaluate(done.assign(match=done["match"].where(done.index % 2 == 0)))
    assert half.metrics.loc["auc", "reviewed"] == 100
    with pytest.raises(lcf.DataError, match="'maybe' in row 0"):
        deduped.evaluate(done.assign(match="maybe"))
    with pytest.raises(lcf.DataError, match="code in row 0"):
        deduped.evaluate(done.assign(code="x"))
