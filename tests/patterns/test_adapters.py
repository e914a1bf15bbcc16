"""The adapters are tested on the real output of the other packages, from the ``peers`` extra."""

import numpy as np
import pandas as pd
import pytest

import lcformula as lcf
from tests.benchmarks.records import households


def test_splink():
    peer = pytest.importorskip(
        "tests.benchmarks.splink_peer", reason="Splink is in the peers extra"
    )
    case = households(3000)
    predictions = peer.trained(case).inference.predict()
    table, frame = lcf.from_splink(predictions), predictions.as_pandas_dataframe()
    assert set(table) == set(case.compare)
    assert table["phone"].isna().sum() == (frame["gamma_phone"] == -1).sum() > 0
    res = lcf.lca("1", table, blocked_on=case.block).fit()
    assert res.nobs == len(frame)
    assert res.dependence()["bivariate_residual"].max() > 50
    with pytest.raises(lcf.DataError, match="from_splink"):
        lcf.lca("1", frame.filter(like="gamma_"))


def test_recordlinkage():
    peer = pytest.importorskip("recordlinkage", reason="recordlinkage is in the peers extra")
    case = households(400)
    records = case.records.astype(object).where(case.records.notna(), np.nan)
    pairs = peer.Index().full().index(records)
    compare = peer.Compare().exact("dob", "dob").exact("zip", "zip").exact("sex", "sex")
    features = compare.string("first", "first", threshold=0.8).compute(pairs, records)
    res = lcf.lca("1", features).fit()
    assert res.predict(features).index.equals(features.index)
    their_model = peer.ECMClassifier(max_iter=5000, atol=1e-9)
    their_model.fit(features)
    assert res.prevalence == pytest.approx(their_model.p, rel=0.01)

    graded = compare.string("last", "last", label="last").compute(pairs, records)
    with pytest.raises(lcf.DataError, match="cut scores"):
        lcf.lca("1", graded)
    expected = pd.cut(graded["last"], [-1, 0.7 - 1e-9, 0.85 - 1e-9, 1 - 1e-9, 2], labels=False)
    assert lcf.from_recordlinkage(graded)["last"].tolist() == expected.tolist()


def test_a_pair_has_the_same_levels_in_any_batch():
    features = pd.DataFrame({"name": [1.0, 0.0, 0.9, np.nan], "dob": [1, 0, 1, 1]})
    alone = [lcf.from_recordlinkage(features.iloc[[row]]) for row in range(4)]
    pd.testing.assert_frame_equal(pd.concat(alone), lcf.from_recordlinkage(features))
    assert lcf.from_recordlinkage(features, keep=["dob"])["dob"].tolist() == [1, 0, 1, 1]
    with pytest.raises(lcf.DataError, match="keep="):
        lcf.from_recordlinkage(features * 2)
