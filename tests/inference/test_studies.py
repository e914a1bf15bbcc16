"""Diagnostic studies from end to end: spellings, small samples, groups, ties and reports."""

import re
import shutil
import subprocess

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import lcformula as lcf
from lcformula.cli import main
from tests.benchmarks.studies import survey_sample
from tests.estimation.test_published_fits import dentistry
from tests.inference.support import TESTS, naive_lr_statistic, study
from tests.support import DATA, fit


def test_the_search_goes_on_for_a_hidden_optimum():
    with pytest.warns(lcf.RivalOptimumWarning, match="11.47"):
        res = dentistry("re(V1,V2,V3,V4,V5) | M", seed=1)
    assert res.deviance < 5.43
    assert res.mle_settings["starts"] > 24


def test_the_bootstrap_reports_its_own_probabilities():
    res = lcf.lca("1", study(150)).fit(cov_type="bootstrap", cov_kwds={"nrep": 200})
    chances = 1 / (1 + np.exp(-res.bootstrap_results[:, res.model.exog_names.index("a | M==1")]))
    row = res.estimates().loc["sensitivity(a)"]
    assert res.estimates()["std_err"].max() < 0.1
    assert row[["std_err", "lower"]].tolist() == pytest.approx(
        [chances.std(ddof=1), np.quantile(chances, 0.025)]
    )
    pd.testing.assert_frame_equal(lcf.read_json(res.to_json()).estimates(), res.estimates())


def test_weak_evidence_is_a_warning_and_no_zeros():
    data = lcf.Scenario(0.3, [0.65] * 3, [0.3] * 3).simulate(100, seed=1)
    with pytest.warns(lcf.NoSecondClassWarning):
        res = lcf.lca("1", data).fit()
    assert res.predict().mean() == pytest.approx(res.prevalence, abs=0.03)
    assert np.ptp(res.profile_interval()) > 0.5


@pytest.mark.parametrize(
    ("words", "options"),
    [
        (("Non-reactive", "Reactive"), {}),
        (("Not detected", "Detected"), {}),
        (("absent", "present"), {}),
        (("N", "P"), {}),
        (("sterile", "growth"), {"positive": "Growth"}),
        ((2, 1), {"positive": 1}),
    ],
)
def test_spellings_of_results(words, options):
    data = study(300)
    spelled = data.map(words.__getitem__)
    res, plain = lcf.lca("1", spelled, **options).fit(), lcf.lca("1", data).fit()
    np.testing.assert_allclose(res.m, plain.m, atol=1e-6)
    np.testing.assert_allclose(res.predict(spelled), plain.predict(data), atol=1e-6)


def test_unknown_words_ask_which_is_positive():
    data = study(300)
    with pytest.raises(lcf.DataError, match="Which is positive"):
        lcf.lca("1", data.map(("sterile", "growth").__getitem__))
    with pytest.raises(lcf.DataError, match="'a' has 'growth' and 'sterile'"):
        lcf.lca("1", data.assign(a=np.where(data["a"], "growth", "sterile"))).fit().accuracy()
    with pytest.raises(lcf.DataError, match="which no field has"):
        lcf.lca("1", data, positive="growth")


@pytest.mark.parametrize("code", [-9, 9, 99, -99])
def test_codes_for_missing_results(code):
    data = study(300)
    coded, blank = (
        data.assign(a=data["a"].mask(data.index < 30, value)) for value in (code, np.nan)
    )
    with pytest.raises(lcf.DataError, match=rf"'a' has {code} among 0, 1.*na_values=\[{code}\]"):
        lcf.lca("1", coded)
    res = lcf.read_json(lcf.lca("1", coded, na_values=code).fit().to_json())
    np.testing.assert_allclose(res.predict(coded), lcf.lca("1", blank).fit().predict(), atol=1e-6)


def test_a_sparse_table_gets_the_bootstrap_test():
    rng = np.random.default_rng(0)
    chances = rng.beta(1, 1, (4, 12))[rng.integers(0, 4, 300)]
    res = lcf.lca("1", pd.DataFrame(rng.random(chances.shape) < chances)).fit()
    assert np.isnan(res.deviance_pvalue)
    assert "gof_test" in str(res.summary())
    assert res.gof_test(39).loc["deviance", "pvalue"] == 0.025
    true_model = lcf.lca("1", study(20_000, 4)[list("abcd")]).fit()
    assert true_model.gof_test().loc["deviance", "pvalue"] == pytest.approx(
        true_model.deviance_pvalue, abs=0.1
    )


def test_blank_covariates_and_subsets_drop_their_own_rows(sites):
    options = {"fields": list("abcde"), "prevalence_formula": "age"}
    with pytest.warns(lcf.DataWarning, match="covariate 'age' leaves out 100 of 3,000"):
        res = lcf.lca("1", sites.assign(age=sites["age"][100:]), **options).fit()
    assert res.llf == pytest.approx(
        lcf.lca("1", sites, subset=sites.index >= 100, **options).fit().llf
    )
    assert res.predict().index[0] == 100


def test_groups_are_a_prevalence_for_each(sites):
    res = lcf.lca(TESTS, sites, groups="site").fit()
    covariate = lcf.lca(TESTS, sites, prevalence_formula="site").fit()
    for name in ("llf", "df_model", "df_resid", "deviance", "bic", "prevalence"):
        assert getattr(res, name) == pytest.approx(getattr(covariate, name))
    city = 1 / (1 + np.exp(-covariate.conf_int(cols=["logit(M==1)"]).iloc[0]))
    assert res.group_prevalence().loc["city", ["lower", "upper"]].tolist() == pytest.approx(
        city.tolist(), abs=1e-5
    )
    tests = res.invariance()
    assert tests["pvalue"]["a"] < 1e-6 < tests["pvalue"].drop("a").min()
    freed = res.model.with_formula("a:site | M").fit()
    assert lcf.lr_test(res, freed).statistic == pytest.approx(tests["statistic"]["a"], abs=1e-3)
    by_site = freed.estimates()["estimate"]
    assert by_site[
        ["sensitivity(a)[site=city]", "sensitivity(a)[site=town]"]
    ].tolist() == pytest.approx([0.9, 0.54], abs=0.06)
    assert "a [site=town]" in str(lcf.read_json(freed.to_json()).summary())


def test_hui_and_walters_study():
    """Their Mantoux and Tine tests of 1980, in a school district and a sanatorium."""
    table = pd.DataFrame(
        {
            "mantoux": [1, 1, 0, 0] * 2,
            "tine": [1, 0, 1, 0] * 2,
            "population": np.repeat([1, 2], 4),
            "count": [14, 4, 9, 528, 887, 31, 37, 367],
        }
    )
    res = fit("1", table, groups="population")
    assert res.group_prevalence()["estimate"].tolist() == pytest.approx([0.0268, 0.7168], abs=1e-4)
    assert [*res.u, *(1 - res.m)] == pytest.approx([0.0067, 0.0159, 0.0339, 0.0312], abs=1e-4)
    assert res.invariance()["pvalue"].isna().all()


def test_equality_constraints():
    data = study(1000, tests=3)
    res = lcf.lca("1", data, equal=["sensitivity(a)", "specificity(c)"]).fit()
    free = lcf.lca("1", data).fit()
    assert res.m["a"] == pytest.approx(1 - res.u["c"])
    assert res.df_model == lcf.read_json(res.to_json()).df_model == 6
    assert lcf.lr_test(res, free).statistic == pytest.approx(
        naive_lr_statistic(data, free, lambda c: c[1] - c[6], 0), abs=1e-3
    )
    tied = lcf.lca("1", data, equal=[["a | M==1", "b | M==1"]]).fit()
    assert tied.m["b"] == pytest.approx(tied.m["a"], abs=1e-8)


def test_statsmodels_habits(sites):
    res = lcf.lca(TESTS, sites).fit()
    assert res.conf_int(cols=[0, 2]).equals(res.conf_int().iloc[[0, 2]])
    assert (
        res.get_prediction()
        .summary_frame(alpha=0.1)
        .equals(pd.DataFrame(res.get_prediction(alpha=0.1)))
    )
    assert "logit(M==1)" in res.summary2().as_text()
    assert len(lcf.plots.profiles(res).lines) == 3
    plt.close("all")


def test_a_study_is_described_in_its_own_terms(sites):
    res = lcf.lca(f"{TESTS} + a:b", sites, groups="site").fit()
    for text in (str(res.summary()), res.report()):
        prose = re.sub(r"<[^<>\n]*>", " ", text).lower().split()
        assert "sensitivity" in prose
        assert not {"pairs", "links", "linked", "bits", "weights"} & set(prose)


def test_latex_fits_the_page(sites, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("This needs LaTeX")
    fits = [
        fit("zip:tel | M==1", "hospital_ssn"),
        lcf.lca(TESTS, sites, classes=3).fit(),
        lcf.dedupe(lcf.datasets.people(1500), id="id").fit,
    ]
    body = "\n".join(res.summary().as_latex() for res in fits)
    (tmp_path / "page.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}" rf"\begin{{document}}{body}\end{{document}}"
    )
    log = subprocess.check_output(
        ["pdflatex", "-halt-on-error", "page.tex"], cwd=tmp_path, text=True
    )
    assert "Overfull" not in log


def test_the_command_line_takes_a_study(tmp_path, capsys):
    survey_sample(0).replace({"a": {0: "low", 1: "high"}}).to_csv(
        tmp_path / "survey.csv", index=False
    )
    options = "--weights w --cluster school --groups region --positive high "
    options += "--prior sensitivity(a)=9,1 --posterior"
    assert main(["fit", str(tmp_path / "survey.csv"), *options.split()]) == 0
    printed = capsys.readouterr().out
    assert all(
        part in printed
        for part in ("Prevalence by group", "region=1", "Beta(9, 1)", "R-hat", "cluster")
    )


def test_a_frozen_study_opens():
    """It has groups, survey weights, a prior, a tie and a code for missing results."""
    res = lcf.read_json(DATA / "study-v2.json")
    np.testing.assert_allclose(
        res.model.fit().estimates()["estimate"], res.estimates()["estimate"], atol=1e-5
    )
    assert res.m["b"] == pytest.approx(res.m["c"])
    assert (res.cov_type, len(res.group_prevalence())) == ("cluster", 2)
    assert res.predict(dict.fromkeys("abcde", 9) | {"region": 1}).iloc[0] == pytest.approx(
        res.group_prevalence()["estimate"][1]
    )
    assert "Beta(9, 2)" in str(res.summary())
