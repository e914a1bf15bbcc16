import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lcformula as lcf
from lcformula.files.ownership import json_checksum
from tests.support import DATA, patterns


def unusual_table():
    table = patterns(a=3, b=2, c=2, d=2, e=2, site=2)
    total = table.iloc[:, :5].sum(axis=1)
    table["count"] = 2 ** (total + table["site"] + 2) + 3 ** (6 - total)
    table = pd.concat([table, table.assign(e=np.nan)], ignore_index=True).query("b == 1 or c == 1")
    table["a"] = pd.Categorical.from_codes(table["a"], ["far", "near", "same"], ordered=True)
    table["site"] = table["site"].map({0: "east", 1: "west"})
    return table.assign(same=1, yes=(total > 4) * 3, no=(total < 2) * 3, weight=1.5 + table["d"])


@pytest.fixture(scope="module")
def unusual_fit():
    """A fit that uses as many options as can be combined."""
    return lcf.lca(
        "(b:d | M==1) + (re(a, c, equal=True) | M==0)",
        unusual_table(),
        freq_weights="count",
        fields=[*"abcde", "same"],
        missing="level",
        blocked_on=[["b"], ["c"]],
        labels=["yes", "no"],
        label_weights="weight",
        prevalence_formula="site",
        fixed={"u(d)": 0.2},
    ).fit(starts=5, seed=3, mode="maximum", cov_type="bootstrap", cov_kwds={"nrep": 20})


def test_every_option_survives_in_a_new_process(unusual_fit, tmp_path):
    unusual_fit.to_json(tmp_path / "model.json")
    unusual_table().to_pickle(tmp_path / "table")
    script = (
        "import lcformula as lcf, pandas as pd; res = lcf.read_json('model.json');"
        "table = pd.read_pickle('table');"
        "pd.to_pickle((res.predict(table), res.predict(table, 'score'), str(res.summary())), 'out')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    probability, score, summary = pd.read_pickle(tmp_path / "out")
    np.testing.assert_allclose(probability, unusual_fit.predict(), rtol=0, atol=1e-12)
    np.testing.assert_allclose(score, unusual_fit.predict(which="score"), rtol=0, atol=1e-12)
    assert summary == str(unusual_fit.summary())
    assert lcf.read_json(unusual_fit.to_json()).to_json() == unusual_fit.to_json()


def patients():
    rows = lcf.Scenario(0.3, [0.9, 0.8, 0.85, 1.0], [0.1, 0.2, 0.0, 0.1]).simulate(400)
    rng = np.random.default_rng(0)
    return rows.assign(
        income=np.round(rng.normal(40_000, 9000, 400), 2) + 1000 * rows["y1"],
        site=rng.choice(["east", "west"], 400),
        w=rng.uniform(1, 3, 400),
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"classes": 3},
        {"weights": "w"},
        {"fixed": {"prevalence": 0.3}},
        {"blocked_on": [["y1"], ["y2"]], "subset": patients().eval("y1 + y2 > 0")},
    ],
    ids=lambda options: next(iter(options), "plain"),
)
def test_covariates_that_single_people_out_are_neither_saved_nor_reported(options):
    rows, fields = patients(), ["y1", "y2", "y3", "y4"]
    res = lcf.lca("1", rows, fields=fields, prevalence_formula="income + site", **options).fit()
    text = res.to_json()
    shown = set(re.findall(r"[\d.]+", text + res.report()))
    assert not [income for income in rows["income"] if {f"{income:g}", str(income)} & shown]
    saved = lcf.read_json(text)
    for which in ["posterior", "class", *["score"] * (res.model.classes == 2)]:
        np.testing.assert_allclose(saved.predict(rows, which), res.predict(rows, which), atol=1e-12)
    assert str(saved.summary()) == str(res.summary())
    pd.testing.assert_series_equal(saved.bse, res.bse, check_names=False)
    pd.testing.assert_frame_equal(saved.cov_params(), res.cov_params())
    assert (saved.llf, saved.prevalence, saved.nobs) == (res.llf, res.prevalence, res.nobs)


def test_the_rows_are_saved_on_request():
    res = lcf.lca("y1 + y2 + y3 + y4", patients(), prevalence_formula="income").fit()
    with pytest.raises(AttributeError, match="data=True"):
        lcf.read_json(res.to_json()).dependence()
    with pytest.raises(lcf.DataError, match="Give the rows"):
        lcf.read_json(res.to_json()).predict()
    whole = lcf.read_json(res.to_json(data=True))
    pd.testing.assert_frame_equal(whole.dependence(), res.dependence())


def test_version_3_without_rows_still_opens():
    saved = lcf.read_json(DATA / "portable-v3.json")
    row = {"y1": 1, "y2": 0, "y3": 0, "y4": 1, "income": 52_000, "site": "west"}
    assert saved.predict(row).item() == pytest.approx(0.723042, abs=1e-6)
    assert saved.m["y1"] == pytest.approx(0.892096, abs=1e-6)
    assert "Accuracy of each test" in str(saved)


def test_version_1_still_opens():
    res = lcf.read_json(DATA / "model-v1.json")
    assert (res.deviance, res.prevalence) == pytest.approx((2956.77, 0.8588), abs=0.005)
    assert res.path["change"].tolist() == ["", "+ (zip:tel | M==1)"]
    assert res.bse["zip:tel | M==1"] == pytest.approx(0.0089, abs=1e-4)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:500], "not whole JSON"),
        (lambda text: text.replace("48981", "48982"), "checksum"),
        (lambda text: text.replace('"version": 3', '"version": 99'), "newer"),
        (lambda text: "[1]", "not a saved lcformula model"),
    ],
)
def test_damaged_files(ssn_fit, tmp_path, damage, message):
    (tmp_path / "model.json").write_text(damage(ssn_fit.to_json()))
    with pytest.raises(lcf.ModelFileError, match=message):
        lcf.read_json(tmp_path / "model.json")


JUNK = st.sampled_from(
    [None, True, -1, 0, 3, 10**9, 1e308, -0.5, "", "a", [], [[]], [1, 2], {}, {"a": 1}]
)


@settings(max_examples=400)
@given(st.data())
def test_fuzzed_files_raise_only_our_errors(unusual_fit, data):
    """The checksum is recomputed, so that the damage reaches the reader."""
    content = json.loads(unusual_fit.to_json())
    header = {key: content.pop(key) for key in ("format", "version", "sha256")}
    # Walk down to a random depth, and replace whatever is there.
    node = content
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        has_children = isinstance(node[key], dict | list) and node[key]
        if not has_children or data.draw(st.integers(0, 4)) == 0:
            break
        node = node[key]
    node[key] = data.draw(JUNK)
    text = json.dumps({**header, "sha256": json_checksum(content), **content})
    try:
        assert len(lcf.read_json(text).params)
    except lcf.ModelFileError as error:
        assert "damaged" in str(error)


def test_a_table_with_a_row_for_most_people_is_not_saved():
    study = lcf.Scenario(0.5, [0.7] * 10, [0.3] * 10).simulate(600)
    res = lcf.lca("1", study.assign(age=20 + study.index % 30), prevalence_formula="age").fit()
    assert isinstance(lcf.read_json(res.to_json()), lcf.PortableResults)
