"""The fits of Xu et al. (2019), an independent refit of them, and the vignettes of randomLCA."""

import json

import pandas as pd
import pytest

import lcformula as lcf
from tests.support import DATA, fit, shared

FITS = json.loads((DATA / "fits.json").read_text())
BLOCKED = [["first_name"], ["last_name"]]


@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.parametrize("entry", FITS, ids=lambda e: f"{e['table']}-{e['model'] or e['formula']}")
def test_reference_fit(entry, seed):
    splits = entry["table"].startswith("inventors") and entry["model"] in ("FS", "FSFM")
    model = lcf.lca(entry["formula"], lcf.datasets.load(entry["table"]).data, freq_weights="count")
    res = model.fit(seed=seed, mode="maximum" if splits else "default")
    assert len(res.params) == entry["n_params"]
    assert res.converged
    assert res.deviance == pytest.approx(entry["deviance"], abs=0.1)
    assert res.prevalence == pytest.approx(entry["prevalence"], abs=0.001)
    assert res.m.to_dict() == pytest.approx(entry["m"], abs=0.001)
    assert res.u.to_dict() == pytest.approx(entry["u"], abs=0.001)
    assert res.mle_retvals["quadrature_error"] < 0.05


@pytest.mark.parametrize(
    ("name", "deviance", "prevalence", "auc"),
    [("inventors_1", 1504.22, 0.1368, 0.9927), ("inventors_2", 1615.24, 0.1339, 0.9999)],
)
def test_blocked_inventors(name, deviance, prevalence, auc):
    res = fit("1", name, blocked_on=BLOCKED)
    assert res.deviance == pytest.approx(deviance, abs=0.1)
    assert res.prevalence == pytest.approx(prevalence, abs=1e-4)
    assert res.df_resid == 24 - 1 - 11
    assert res.evaluate(lcf.datasets.load(name).review).auc == pytest.approx(auc, abs=1e-4)
    assert res.population["prevalence"] < res.prevalence


def test_a_maximum_that_splits_on_one_field_gives_way():
    with pytest.warns(lcf.SplitOnFieldWarning, match="last_name"):
        res = fit("1", "inventors_2")
    assert res.deviance == pytest.approx(65146.0, abs=0.1)
    assert res.modes["deviance"].iloc[0] == pytest.approx(44889.6, abs=0.1)
    assert res.modes["chosen"].tolist()[:2] == [False, True]
    review = lcf.datasets.load("inventors_2").review
    assert review["reviewed_nonmatches"][res.predict(review) > 0.5].sum() < 200


def dentistry(formula, seed=0, **options):
    table = pd.read_csv(shared("tables/dentistry.csv"))
    return lcf.lca(formula, table, freq_weights="freq", **options).fit(seed=seed)


def test_dentistry_sensitivities():
    res = dentistry("1")
    assert res.bic == pytest.approx(15021.64, abs=0.01)
    accuracy = res.accuracy()[["estimate", "lower", "upper"]]
    assert accuracy.loc["V1", "sensitivity"].tolist() == pytest.approx(
        [0.40335, 0.36164, 0.44651], abs=2e-4
    )
    assert accuracy.loc["V5", "sensitivity"].tolist() == pytest.approx(
        [0.91547, 0.88565, 0.93806], abs=2e-4
    )


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_dentistry_other_models(seed):
    assert dentistry("1", seed, classes=1).bic == pytest.approx(17531.13, abs=0.01)
    assert dentistry("1", seed, classes=3).bic == pytest.approx(14962.89, abs=0.01)
    equal = dentistry("re(V1, V2, V3, V4, V5, equal=True)", seed)
    assert equal.llf == pytest.approx(-7422.782, abs=0.002)
    assert equal.params.iloc[6] == pytest.approx(0.7044, abs=0.001)
    assert equal.prevalence == pytest.approx(0.179, abs=0.001)
    free = dentistry("re(V1, V2, V3, V4, V5)", seed)
    assert free.bic == pytest.approx(14949.37, abs=0.02)
    assert free.prevalence == pytest.approx(0.093, abs=0.001)
    assert equal.has_second_class and free.has_second_class
