"""``linked_glm``, against ordinary regression and in simulation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import lcformula as lcf
from lcformula.cli import main
from tests.benchmarks.registers import SLOPES, coarse_files, cohort_and_deaths, three_files


@pytest.fixture(scope="module")
def sure_linkage():
    """A linkage without errors, and its two files."""
    rng = np.random.default_rng(0)
    people = lcf.datasets.people(1500, duplicates=0, noise=0, twins=0).drop(columns="person")
    x, group, years = rng.normal(size=1500), rng.choice(list("pqr"), 1500), rng.uniform(1, 3, 1500)
    left = people.assign(
        y=x + (group == "q") + rng.normal(size=1500) * (1 + abs(x)),
        ill=np.where(x + rng.logistic(size=1500) > 0, "yes", "no"),
        visits=rng.poisson(years * np.exp(0.3 * x)),
        years=years,
        group=group,
    )
    right = people.assign(x=x).rename(columns={"dob": "birth_date"})[300:]
    return lcf.link(left, right, id="id", one_to_one=True), left, right


@pytest.mark.parametrize(
    ("formula", "family", "exposure"),
    [
        ("y ~ x * group", sm.families.Gaussian(), None),
        ("ill ~ x + left.sex", sm.families.Binomial(), None),
        ("visits ~ x", sm.families.Poisson(), "years"),
    ],
)
def test_sure_links_give_the_ordinary_fit(sure_linkage, formula, family, exposure):
    res = lcf.linked_glm(formula, *sure_linkage, family, exposure=exposure)
    _, left, right = sure_linkage
    joined = left.merge(right[["id", "x"]]).astype({"sex": object})
    joined["ill"] = (joined["ill"] == "yes") * 1
    plain = smf.glm(
        formula.replace("left.", ""), joined, family=family, exposure=exposure and joined[exposure]
    ).fit(cov_type="HC0")
    names = res.params.index.str.replace("left.", "")
    np.testing.assert_allclose(res.params, plain.params[names], atol=0.01)
    np.testing.assert_allclose(res.bse, plain.bse[names], rtol=0.02)
    assert res.conf_int().loc["x"].mean() == pytest.approx(res.params["x"])
    assert res.t_test("x = 0").pvalue < 0.01
    assert "naive coef" in str(res.summary())


def test_the_bias_of_false_links_is_removed():
    slopes = []
    for seed in range(30):
        linkage_and_files = coarse_files(seed)
        fits = (lcf.linked_glm(f"{family} ~ x", *linkage_and_files, family) for family in SLOPES)
        slopes.append([[fit.naive.params["x"], fit.params["x"]] for fit in fits])
    naive, corrected = np.mean(slopes, axis=0).T / list(SLOPES.values()) - 1
    assert (naive < -0.2).all()
    assert (abs(corrected) < abs(naive) / 4).all()


def test_being_linked_as_the_outcome():
    gaps = []
    for seed in range(4):
        out, cohort, deaths = cohort_and_deaths(seed)
        res = lcf.linked_glm("linked ~ dose", out, cohort, deaths)
        died = cohort["person"].isin(deaths["person"]) * 1
        true = sm.Logit(died, sm.add_constant(cohort["dose"])).fit(disp=0).params["dose"]
        gaps.append([res.naive.params["dose"] - true, res.params["dose"] - true])
    naive, corrected = np.mean(gaps, axis=0)
    assert abs(corrected) < abs(naive) / 2
    risk = lcf.linked_glm(
        "linked ~ old", out, cohort.assign(old=cohort["dose"] > 0), deaths, "poisson"
    )
    ratio = died[cohort["dose"] > 0].mean() / died[cohort["dose"] <= 0].mean()
    assert risk.params.iloc[1] == pytest.approx(np.log(ratio), abs=0.1)


def test_units_blanks_subsets_and_the_side_of_the_outcome(sure_linkage):
    out, left, right = sure_linkage
    slope = lcf.linked_glm("y ~ x", *sure_linkage).params["x"]
    scaled = lcf.linked_glm(
        "y ~ x", out, left.assign(y=left["y"] * 1e6), right.assign(x=right["x"] + 2000)
    )
    assert scaled.params["x"] == pytest.approx(slope * 1e6, rel=1e-3)
    with pytest.warns(lcf.DataWarning, match="500 records with a blank"):
        blank = lcf.linked_glm("y ~ x", out, left.assign(y=left["y"][500:]), right)
    pd.testing.assert_series_equal(
        blank.params, lcf.linked_glm("y ~ x", out, left[500:], right).params
    )
    reverse_slope = np.polyfit(left["y"][300:], right["x"], 1)[0]
    reverse = lcf.linked_glm("x ~ y", *sure_linkage)
    assert reverse.params["y"] == pytest.approx(reverse_slope, abs=0.005)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + sex", "'sex' is in both files. Write left.sex or right.sex"),
        ("y ~ xx", "no field 'xx'"),
        ("left.zip ~ x", "outcome 'left.zip' is part of the linking field 'zip'"),
        ("y ~ x + right.sex", "False partners agree on it too.*Use 'sex' of the left file"),
        ("linked ~ y + x", "only linked records have it"),
        ("y ~ years", "needs no linkage"),
        ("y ~ np.log(x)", "never evaluated"),
        ("y", "outcome and covariates"),
        ("y + ill ~ x", "one column"),
        ("group ~ x", "not a finite number"),
    ],
)
def test_bad_formulas(sure_linkage, formula, message):
    with pytest.raises(lcf.LcformulaError, match=message):
        lcf.linked_glm(formula, *sure_linkage)


def test_bad_files(sure_linkage, deduped):
    out, left, right = sure_linkage
    with pytest.raises(lcf.DataError, match="of the right file is not among the records"):
        lcf.linked_glm("y ~ x", out, right, left)
    with pytest.raises(lcf.DataError, match="cannot be told apart"):
        lcf.linked_glm("y ~ x + z", out, left, right.assign(z=2 * right["x"]))
    with pytest.raises(lcf.DataError, match="two files or more"):
        lcf.linked_glm("y ~ x", deduped, left, right)


def test_the_command_line_resolves_explains_and_regresses(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    files = three_files(3000)
    files["a"]["x"] = files["a"]["person"] % 7
    files["c"]["y"] = files["c"]["person"] % 7 * 2 + files["c"]["id"] % 2
    for name, file in files.items():
        file.to_csv(f"{name}.csv", index=False)
    first = files["a"]["id"].iloc[0]
    command = (
        "resolve a.csv second=b.csv c.csv --id id --unique a,c --out out --glm y~x --glm-files a,c "
        f"--draws 2 --quality-by sex --doubtful 3 --review-page --show person --explain a:{first} "
        f"--explain a:{first} second:{files['b']['id'].iloc[0]}"
    )
    for _ in range(2):
        assert main(command.split()) == 0
    printed = capsys.readouterr().out
    expected = lcf.linked_glm(
        "y ~ x", lcf.resolve(files, id="id", unique=["a", "c"]), files["a"], files["c"], files="ac"
    )
    assert f"{expected.params['x']:.4f}" in printed
    assert all(
        title in printed for title in ("A pair", "A cluster", "most doubtful", "by subgroup")
    )
    assert len(lcf.read_output("out/draws.csv")) == 2 * sum(map(len, files.values()))
    assert "<th>person</th>" in (tmp_path / "out/review.html").read_text()
