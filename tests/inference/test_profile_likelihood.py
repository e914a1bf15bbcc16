"""Profile intervals in small studies, and beside rival optima."""

import pytest
from scipy import stats

import lcformula as lcf
from lcformula.inference import profile_likelihood
from tests.estimation.test_published_fits import dentistry
from tests.inference.support import naive_lr_statistic, study

CRITICAL = stats.chi2.ppf(0.95, 1)


@pytest.mark.parametrize("seed", [1, 2])
def test_profile_intervals_against_a_naive_profile(seed):
    data = study(100, seed, tests=3)
    res = lcf.lca("1", data).fit()
    exact, default = res.estimates(method="profile"), res.estimates()
    assert exact["boundary"].any()
    for i, ends in enumerate(exact[["lower", "upper"]].to_numpy()):
        for end in ends[ends < 1]:
            assert naive_lr_statistic(data, res, lambda c, i=i: c[i], end) == pytest.approx(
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
    contrast = res.contrast("sensitivity(a)", "sensitivity(b)", method="profile")
    assert contrast["estimate"] == pytest.approx(res.m["a"] - res.m["b"])
    ppv = res.accuracy(method="profile").loc[("c", "positive predictive value")]
    for end in ("lower", "upper"):
        assert naive_lr_statistic(data, res, lambda c: c[1] - c[2], contrast[end]) == pytest.approx(
            CRITICAL, abs=0.02
        )
        statistic = naive_lr_statistic(
            data, res, lambda c: c[0] * c[3] / (c[0] * c[3] + (1 - c[0]) * (1 - c[6])), ppv[end]
        )
        assert statistic == pytest.approx(CRITICAL, abs=0.02)


def test_dentistry_intervals_take_in_a_rival():
    with pytest.warns(lcf.RivalOptimumWarning, match="are 42.74.* against 42.46"):
        estimates = dentistry("re(V1,V2,V3,V4,V5,equal=True) | M").estimates()
    assert estimates.loc["sensitivity(V3)", "lower"] < 0.6
    assert estimates.loc["prevalence", "upper"] == pytest.approx(0.24, abs=0.01)


def test_the_progress_bar_is_labelled_for_users(monkeypatch):
    labels = []

    def progress_bar(label, steps):
        labels.append(label)
        return steps

    monkeypatch.setattr(profile_likelihood, "progress_bar", progress_bar)
    lcf.lca("1", study(100, tests=3)).fit().profile_interval()
    assert set(labels) == {"Profiles"}
