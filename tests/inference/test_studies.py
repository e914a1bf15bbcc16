"""Diagnostic studies: small samples, groups, priors, surveys and classes."""

import pickle
import re
import shutil
import subprocess
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_fprime

import lcformula as lcf
from lcformula.cli import main
from lcformula.inference.density import PosteriorDensity
from lcformula.inference.hamiltonian import diagnostics
from tests.benchmarks.studies import PRIORS, STRONGYLOIDES, gibbs, results, survey_sample
from tests.estimation.test_published_fits import dentistry
from tests.support import DATA, fit

TESTS = "a + b + c + d + e"
CRITICAL = stats.chi2.ppf(0.95, 1)


def study(n, seed=0, tests=5):
    rng = np.random.default_rng(seed)
    return results(rng, rng.random(n) < 0.3, tests)


@pytest.fixture(scope="module")
def sites():
    rng = np.random.default_rng(3)
    site, age = rng.choice(["city", "rural", "town"], 3000), rng.normal(50, 10, 3000)
    is_ill = rng.random(3000) < 1 / (1 + np.exp(1 + (site == "rural") - (age - 50) / 20))
    data = results(rng, is_ill).assign(site=site, age=age, days=3 * is_ill + rng.normal(size=3000))
    data.loc[is_ill & (site == "town") & (rng.random(3000) < 0.4), "a"] = 0
    return data


def naive_llf(data, chances):
    """From the prevalence, then sensitivities, then specificities."""
    (sensitivity, specificity), y = np.split(chances[1:], 2), data.to_numpy()
    ill = np.where(y, sensitivity, 1 - sensitivity).prod(axis=1)
    well = np.where(y, 1 - specificity, specificity).prod(axis=1)
    return np.log(chances[0] * ill + (1 - chances[0]) * well + 1e-300).sum()


def naive_fall(data, res, function, value):
    best = optimize.minimize(
        lambda chances: -naive_llf(data, chances),
        res.estimates(method="wald")["estimate"].clip(0.02, 0.98),
        bounds=[(1e-9, 1 - 1e-9)] * res.df_model,
        constraints={"type": "eq", "fun": lambda chances: function(chances) - value},
        tol=1e-10,
    )
    return 2 * (res.llf + best.fun)


@pytest.mark.parametrize("seed", [1, 2])
def test_profile_intervals_against_a_naive_profile(seed):
    data = study(100, seed, tests=3)
    res = lcf.lca("1", data).fit()
    exact, default = res.estimates(method="profile"), res.estimates()
    assert exact["boundary"].any()
    for place, ends in enumerate(exact[["lower", "upper"]].to_numpy()):
        for end in ends[ends < 1]:
            assert naive_fall(data, res, lambda c, j=place: c[j], end) == pytest.approx(
                CRITICAL, abs=0.02
            )
    ratios = (default["upper"] - default["lower"]) / (exact["upper"] - exact["lower"])
    assert ratios.between(0.99, 1.1).all()
    assert res.profile_interval(of="sensitivity(b)") == tuple(
        exact.loc["sensitivity(b)", ["lower", "upper"]]
    )


def test_contrasts_and_predictive_values_against_a_naive_profile():
    data = study(200, tests=3)
    res = lcf.lca("1", data).fit()
    found = res.contrast("sensitivity(a)", "sensitivity(b)", method="profile")
    assert found["estimate"] == pytest.approx(res.m["a"] - res.m["b"])
    ppv = res.accuracy(method="profile").loc[("c", "positive predictive value")]
    for end in ("lower", "upper"):
        assert naive_fall(data, res, lambda c: c[1] - c[2], found[end]) == pytest.approx(
            CRITICAL, abs=0.02
        )
        fall = naive_fall(
            data, res, lambda c: c[0] * c[3] / (c[0] * c[3] + (1 - c[0]) * (1 - c[6])), ppv[end]
        )
        assert fall == pytest.approx(CRITICAL, abs=0.02)


def test_dentistry_intervals_take_in_a_rival():
    with pytest.warns(lcf.RivalOptimumWarning, match="are 42.74.* against 42.46"):
        found = dentistry("re(V1,V2,V3,V4,V5,equal=True) | M").estimates()
    assert found.loc["sensitivity(V3)", "lower"] < 0.6
    assert found.loc["prevalence", "upper"] == pytest.approx(0.24, abs=0.01)


def test_the_search_goes_on_for_a_hidden_optimum():
    with pytest.warns(lcf.RivalOptimumWarning, match="11.47"):
        res = dentistry("re(V1,V2,V3,V4,V5) | M", seed=1)
    assert res.deviance < 5.43
    assert res.mle_settings["starts"] > 24


def test_the_bootstrap_reports_its_own_probabilities():
    res = lcf.lca("1", study(150)).fit(cov_type="bootstrap", cov_kwds={"nrep": 200})
    chances = 1 / (1 + np.exp(-res.bootstrap_results[:, res.model.exog_names.index("a | M==1")]))
    found = res.estimates().loc["sensitivity(a)"]
    assert res.estimates()["std_err"].max() < 0.1
    assert found[["std_err", "lower"]].tolist() == pytest.approx(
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
    right = lcf.lca("1", study(20_000, 4)[list("abcd")]).fit()
    assert right.gof_test().loc["deviance", "pvalue"] == pytest.approx(
        right.deviance_pvalue, abs=0.1
    )


def test_blank_covariates_and_subsets_drop_their_own_rows(sites):
    options = {"fields": list("abcde"), "prevalence_formula": "age"}
    with pytest.warns(lcf.DataWarning, match="covariate 'age' leaves out 100 of 3,000"):
        res = lcf.lca("1", sites.assign(age=sites["age"][100:]), **options).fit()
    assert res.llf == pytest.approx(
        lcf.lca("1", sites, subset=sites.index >= 100, **options).fit().llf
    )
    assert res.predict().index[0] == 100


def test_beta_priors_from_a_mode_and_a_bound():
    for mode, bound, tail in [(0.9, 0.7, 0.05), (0.1, 0.3, 0.95)]:
        a, b = lcf.beta_prior(mode, bound)
        assert ((a - 1) / (a + b - 2), stats.beta.cdf(bound, a, b)) == pytest.approx((mode, tail))
    with pytest.raises(lcf.DataError, match="two positive shapes"):
        lcf.lca("1", study(50), priors={"prevalence": 0.3})


def test_the_strongyloides_posterior():
    res = lcf.read_json(fit("1", STRONGYLOIDES, priors=PRIORS).to_json())
    frame = res.posterior(seed=0).summary_frame()
    assert frame["median"].tolist() == pytest.approx([0.77, 0.305, 0.888, 0.96, 0.70], abs=0.02)
    ends = np.quantile(gibbs(40_000), [0.025, 0.975], axis=0).T
    np.testing.assert_allclose(frame[["lower", "upper"]], ends, atol=0.025)
    assert frame["prior_overlap"].idxmin() == "prevalence"


def test_with_many_observations_the_posterior_is_the_likelihood(sites):
    res = lcf.lca(
        f"{TESTS} + (a:site | M==1)", sites, groups="site", fixed={"specificity(b)": 0.99}
    ).fit()
    drawn, found = res.posterior(3000), res.estimates()
    np.testing.assert_allclose(
        drawn.summary_frame()[["lower", "upper"]], found[["lower", "upper"]], atol=0.015
    )
    assert "fixed" in str(drawn)


@pytest.mark.parametrize("formula", ["a:b | M", "re(a, b, c) | M==1", "fm()"])
def test_the_posterior_density_has_its_gradient(sites, formula):
    model = lcf.lca(
        f"{TESTS} + ({formula})",
        sites[:300],
        prevalence_formula="age",
        priors={"sensitivity(a)": (8, 0.5), "prevalence": (2, 5)},
    )
    point = np.random.default_rng(0).normal(0, 0.5, model.nparams) * np.where(
        np.arange(model.nparams) == 1, 0.01, 1
    )
    density = PosteriorDensity(model.objective, point)
    numerical = approx_fprime(point, lambda at: density(at[None])[0][0], centered=True)
    np.testing.assert_allclose(density(point[None])[1][0], numerical, rtol=1e-4, atol=1e-4)


def test_diagnostics_of_known_chains():
    chains = sm.tsa.ArmaProcess([1, -0.8]).generate_sample(
        (4000, 8, 1), burnin=100, distrvs=np.random.default_rng(0).normal
    )
    assert np.ravel(diagnostics(chains)) == pytest.approx([32_000 / 9, 1], rel=0.15)
    assert diagnostics(chains + np.arange(8)[:, None])[1] > 1.5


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
    without = [
        lcf.lca(TESTS, sample[sample["school"] != s], weights="w").fit(res.params).prevalence
        for s in range(40)
    ]
    found = res.estimates("prevalence").iloc[0]
    assert found["std_err"] == pytest.approx(np.sqrt(39 * np.var(without)), rel=0.05)
    assert found["upper"] - found["lower"] == pytest.approx(3.92 * found["std_err"], rel=0.08)
    assert b"school" not in pickle.dumps(res.model)


def test_strata_remove_their_own_variance():
    sample = survey_sample(0, schools=400, pupils=10)
    model = lcf.lca(TESTS, sample, weights="w")
    plain, stratified = (
        model.fit(cov_type="cluster", cov_kwds=design).bse.iloc[0]
        for design in ({"groups": "school"}, {"groups": "school", "strata": "region"})
    )
    assert stratified < 0.99 * plain
    own = model.fit(cov_type="cluster", cov_kwds={"groups": np.arange(4000)})
    np.testing.assert_allclose(own.bse, model.fit().bse, rtol=1e-3)
    with pytest.raises(lcf.DataError, match="only one cluster"):
        model.fit(cov_type="cluster", cov_kwds={"groups": "school", "strata": "school"})


def test_groups_are_a_prevalence_for_each(sites):
    res, covariate = (
        lcf.lca(TESTS, sites, groups="site").fit(),
        lcf.lca(TESTS, sites, prevalence_formula="site").fit(),
    )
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
        naive_fall(data, free, lambda c: c[1] - c[6], 0), abs=1e-3
    )
    assert lcf.lca("1", data, equal=[["a | M==1", "b | M==1"]]).fit().m.diff()[
        "b"
    ] == pytest.approx(0, abs=1e-8)


def test_entropy_and_the_classification_table(sites):
    res = lcf.lca(TESTS, sites).fit()
    chances = res.predict(which="posterior")
    assert res.entropy == pytest.approx(1 - stats.entropy(chances, base=2, axis=1).mean(), abs=1e-3)
    expected = chances.groupby(res.predict(which="class")).mean()
    np.testing.assert_allclose(res.classification_table().iloc[:, :2], expected, atol=1e-3)
    assert res.bic - res.adjusted_bic == pytest.approx(11 * np.log(24 * 3000 / 3002))


def test_covariates_match_a_logit_where_the_classes_are_seen(sites):
    seen = sites.assign(b=sites["a"], c=sites["a"])
    res = lcf.lca("a + b + c", seen, prevalence_formula="age + C(site, Treatment('rural'))").fit()
    logit = sm.formula.logit(
        "a ~ age + C(site, Treatment('rural'))", seen.astype({"site": object})
    ).fit(disp=0)
    ratios = res.odds_ratios().loc[1].loc[["site[T.city]", "site[T.town]", "age"]]
    np.testing.assert_allclose(ratios[["lower", "upper"]], np.exp(logit.conf_int()[1:]), rtol=1e-4)
    ours, theirs = res.get_margeff().summary_frame().loc[1], logit.get_margeff().summary_frame()
    np.testing.assert_allclose(
        ours.loc["age", ["estimate", "std_err"]], theirs.iloc[-1, :2], rtol=1e-4
    )
    change = (
        logit.predict(seen.assign(site="city")).mean()
        - logit.predict(seen.assign(site="rural")).mean()
    )
    assert ours.loc["site[T.city]", "estimate"] == pytest.approx(change, rel=1e-4)
    with pytest.raises(lcf.DataError, match="reference level of site"):
        lcf.lca(TESTS, sites, prevalence_formula="C(site, reference=moon)")


def test_distal_outcomes_match_stepmix(sites):
    stepmix = pytest.importorskip("stepmix.stepmix")
    peer = stepmix.StepMix(
        2,
        n_steps=3,
        correction="BCH",
        assignment="modal",
        measurement="binary",
        structural="gaussian_unit",
        random_state=0,
        abs_tol=1e-12,
        progress_bar=0,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        peer.fit(sites[list("abc")].to_numpy(), sites[["days"]].to_numpy())
    res = lcf.lca("a + b + c", sites).fit()
    found = res.distal("days")
    np.testing.assert_allclose(
        found["estimate"], np.sort(peer.get_parameters()["structural"]["means"].ravel()), atol=1e-3
    )
    assert res.distal("site")["estimate"].groupby("M").sum().tolist() == pytest.approx([1, 1])
    with pytest.raises(lcf.DataError, match="is a field"):
        res.distal("a")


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
