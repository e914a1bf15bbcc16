"""Survey weights, clusters and strata."""

import pickle

import numpy as np
import pytest

import lcformula as lcf
from tests.benchmarks.studies import survey_sample
from tests.inference.support import TESTS, study


def test_whole_weights_give_the_estimates_of_repeated_rows():
    data = study(500).assign(w=np.arange(500) % 3 + 1)
    res = lcf.lca("1", data, weights="w").fit()
    np.testing.assert_allclose(res.m, lcf.lca("1", data, freq_weights="w").fit().m, atol=1e-6)
    assert (res.nobs, res.cov_type) == (500, "HC0")
    assert np.isnan(res.deviance_pvalue)
    np.testing.assert_allclose(
        lcf.read_json(res.to_json()).estimates()["lower"], res.estimates()["lower"]
    )
    with pytest.raises(lcf.DataError, match="give them as weights="):
        lcf.lca("1", data.assign(w=data["w"] / 2), freq_weights="w")


def test_clustered_errors_against_the_jackknife():
    sample = survey_sample(0, schools=40, pupils=30).drop(columns="region")
    res = lcf.lca("1", sample, weights="w").fit(cov_type="cluster", cov_kwds={"groups": "school"})
    assert res.model.table.names == list("abcde")
    jackknife = [
        lcf.lca(TESTS, sample[sample["school"] != s], weights="w").fit(res.params).prevalence
        for s in range(40)
    ]
    row = res.estimates("prevalence").iloc[0]
    assert row["std_err"] == pytest.approx(np.sqrt(39 * np.var(jackknife)), rel=0.05)
    assert row["upper"] - row["lower"] == pytest.approx(3.92 * row["std_err"], rel=0.08)
    assert b"school" not in pickle.dumps(res.model)


def test_strata_remove_their_own_variance():
    sample = survey_sample(0, schools=400, pupils=10)
    model = lcf.lca(TESTS, sample, weights="w")
    plain, stratified = (
        model.fit(cov_type="cluster", cov_kwds=design).bse.iloc[0]
        for design in ({"groups": "school"}, {"groups": "school", "strata": "region"})
    )
    assert stratified < 0.99 * plain
    one_row_clusters = model.fit(cov_type="cluster", cov_kwds={"groups": np.arange(4000)})
    np.testing.assert_allclose(one_row_clusters.bse, model.fit().bse, rtol=1e-3)
    with pytest.raises(lcf.DataError, match="only one cluster"):
        model.fit(cov_type="cluster", cov_kwds={"groups": "school", "strata": "school"})
