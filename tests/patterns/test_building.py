import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import lcformula as lcf
from tests.support import fit, matches_of_t, one_row_each, patterns, table_t

FIELDS = list("abcd")


def test_counted_raw_and_split_rows_agree(t_fit):
    table = table_t()
    split = pd.concat([table, table.iloc[[0]]], ignore_index=True)
    split.loc[[0, 16], "count"] = [59_000, 50]
    for res in (
        lcf.lca("1", one_row_each(table)).fit(),
        fit("1", split),
        fit("1", pa.table(table)),
    ):
        assert res.nobs == 100_000
        assert (res.llf, res.bic) == pytest.approx((t_fit.llf, t_fit.bic))
        np.testing.assert_allclose(res.bse, t_fit.bse, rtol=1e-6)
    assert t_fit.deviance == pytest.approx(0, abs=1e-6)


def test_degrees_of_freedom_with_several_levels():
    model = lcf.lca("1", patterns(a=2, b=2, c=3, d=4))
    assert (model.df_model, model.df_resid) == (15, 32)


def test_constant_and_blank_fields_get_no_weight(t_fit):
    table = table_t().assign(blank=np.nan)
    table.insert(0, "same", 1)
    with pytest.warns(lcf.DataWarning, match="'same', 'blank'"):
        res = fit("same:a | M", table)
    assert len(res.params) == 9
    pd.testing.assert_series_equal(res.params, t_fit.params, rtol=1e-6)
    np.testing.assert_allclose(res.predict(table.assign(same=0)), t_fit.predict())


@pytest.mark.parametrize(
    "spell",
    [
        lambda column: column.astype(bool),
        lambda column: column.astype(float),
        lambda column: column.astype("Int8"),
        lambda column: column + 1,
        lambda column: column.map({0: " No", 1: "YES "}),
        lambda column: column.map({0: "negative", 1: "positive"}),
        lambda column: column.map({0: "0", 1: "1.0"}),
        lambda column: pd.Categorical.from_codes(column, ["poor", "good"], ordered=True),
    ],
)
def test_spellings_of_levels(t_fit, spell):
    table = table_t()
    res = fit("1", table.assign(**{name: spell(table[name]) for name in FIELDS}))
    pd.testing.assert_series_equal(res.m, t_fit.m)
    np.testing.assert_allclose(res.predict(), t_fit.predict())


@pytest.fixture
def with_blanks():
    table = table_t()
    return pd.concat([table, table.assign(a=np.nan, count=table["count"] // 10)], ignore_index=True)


def test_blanks_are_marginalised(with_blanks):
    res = fit("1", with_blanks)
    assert res.m.tolist() == pytest.approx([0.9] * 4)
    assert res.df_resid == 15 + 7 - 9
    assert res.predict(which="score").iloc[-1] == pytest.approx(3 * np.log2(9))


def test_other_missing_modes(with_blanks, t_fit):
    assert fit("1", with_blanks, missing="disagree").llf == pytest.approx(
        fit("1", with_blanks.fillna(0)).llf
    )
    level = fit("1", with_blanks, missing="level")
    assert level.llf == pytest.approx(fit("1", with_blanks.fillna(2)).llf)
    assert level.m["a"] == pytest.approx(0.9 / 1.1)
    with pytest.warns(lcf.DataWarning, match="leaves out 10,000 of 110,000"):
        assert fit("1", with_blanks, missing="drop").llf == pytest.approx(t_fit.llf)
    with pytest.raises(lcf.DataError, match="'a' is blank in row 16"):
        fit("1", with_blanks, missing="raise")


@pytest.mark.parametrize("bad", [-1, np.inf, np.nan, "many"])
def test_bad_counts_name_column_and_row(bad):
    table = table_t().astype({"count": object if bad == "many" else float})
    table.loc[5, "count"] = bad
    with pytest.raises(lcf.DataError, match=r"'count' has .* in row 5"):
        fit("1", table)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda table: table.iloc[:0], {}, "empty"),
        (lambda table: table.assign(count=0), {}, "empty"),
        (lambda table: table.rename(columns={"b": "a"}), {}, "'a' is repeated, in columns 1 and 2"),
        (lambda table: table.assign(pair_id=range(16)), {}, "'pair_id' looks like an id.*fields="),
        (lambda table: table.assign(matches=matches_of_t()), {}, "'matches' looks like"),
        (lambda table: table.assign(a=table["a"] * 0.93), {}, "'a' has 0.93 in row 8"),
        (lambda table: table, {"missing": "marginalise"}, "Did you mean 'marginalize'"),
        (lambda table: table, {"blocked_on": ["a", "b"]}, "list of rules"),
        (lambda table: table, {"blocked_on": [["a"], ["b"]]}, "Row 0 satisfies no rule"),
        (lambda table: table, {"classes": 0}, "classes must be"),
        (
            lambda table: table.assign(yes=table["count"], no=1),
            {"labels": ["yes", "no"]},
            "more labelled pairs",
        ),
    ],
)
def test_bad_tables(change, options, message):
    with pytest.raises(lcf.DataError, match=message):
        fit("1", change(table_t()), **options)


def test_forgotten_counts_are_noticed():
    with pytest.raises(lcf.DataError, match="freq_weights='count'"):
        lcf.lca("1", table_t())


@pytest.mark.parametrize(
    ("formula", "classes", "numbers"), [("a + b", 2, "5 .* 3"), ("1", 4, "19 .* 15")]
)
def test_too_many_parameters(formula, classes, numbers):
    with pytest.raises(lcf.IdentificationError, match=numbers):
        fit(formula, table_t(), classes=classes)


def test_blocking_recovers_the_population():
    table = table_t().query("a == 1 or b == 1")
    res = fit("1", table, blocked_on=[["a"], ["b"]])
    assert res.prevalence == pytest.approx(9900 / table["count"].sum())
    assert res.population.tolist() == pytest.approx([0.1, 100_000, 10_000, 100], rel=1e-5)
    assert [*res.m, *res.u] == pytest.approx([0.9] * 4 + [0.1] * 4, abs=1e-6)
    assert res.predict(table).to_numpy() == pytest.approx(
        (matches_of_t() / table_t()["count"])[table.index], abs=1e-6
    )


def test_a_field_that_every_rule_requires_has_no_weight():
    with pytest.warns(lcf.DataWarning, match="'a'"):
        res = fit("1", table_t().query("a == 1"), blocked_on=[["a"]])
    assert (res.prevalence, len(res.params)) == (pytest.approx(0.5), 7)


def test_full_labels_give_the_sample_proportions():
    cancer = lcf.datasets.load("cancer_dob")
    labels = ["reviewed_matches", "reviewed_nonmatches"]
    res = fit("1", cancer.data.merge(cancer.review), labels=labels)
    matches = cancer.review["reviewed_matches"]
    assert res.prevalence == pytest.approx(matches.sum() / res.nobs)
    np.testing.assert_allclose(res.m, matches @ cancer.review.iloc[:, :4] / matches.sum())


def test_a_few_labels_identify_two_fields():
    rows = lcf.Scenario(0.3, [0.9, 0.8], [0.1, 0.2]).simulate(20_000, truth=True)
    res = lcf.lca("1", rows.assign(M=rows["M"].where(rows.index < 1000)), labels="M").fit()
    assert res.identified
    assert res.prevalence == pytest.approx(0.3, abs=0.03)


def test_sampling_weights_undo_selection_by_status():
    rows = lcf.Scenario(0.3, [0.9, 0.8], [0.1, 0.2]).simulate(40_000, truth=True)
    chance = np.where(rows["M"], 0.4, 0.05)
    is_reviewed = np.random.default_rng(5).random(len(rows)) < chance
    rows = rows.assign(M=rows["M"].where(is_reviewed), w=1 / chance)
    assert lcf.lca("y1 + y2", rows, labels="M").fit().prevalence > 0.4
    weighted = lcf.lca("1", rows, labels="M", label_weights="w").fit()
    assert weighted.prevalence == pytest.approx(0.3, abs=0.015)


def test_one_name_like_that_of_a_record_does_not_make_a_study_one_of_pairs():
    study = lcf.Scenario(0.3, [0.45] * 4, [0.3] * 4).simulate(1500)
    renamed = study.rename(columns={"y1": "preterm_birth"})
    np.testing.assert_allclose(*(lcf.lca("1", rows).fit().predict() for rows in (study, renamed)))
    assert lcf.lca("1", renamed.rename(columns={"y2": "surname"})).table.about == "pairs"


def test_the_error_on_unblocked_rows_gives_a_query_that_mends_it():
    table = table_t().astype({"a": "Int16"})
    table.loc[3, "a"] = pd.NA
    options = {"freq_weights": "count", "blocked_on": [["a", "b"], ["c"]]}
    with pytest.raises(lcf.DataError, match="pairs satisfy none") as error:
        lcf.lca("1", table, **options)
    query = str(error.value).partition("data.query(")[2][1:-2]
    assert 0 < lcf.lca("1", table.query(query), **options).nobs < table["count"].sum()


def test_accuracy_names_the_tests_that_it_leaves_out():
    study = lcf.Scenario(0.3, [0.9] * 4, [0.1] * 4).simulate(500)
    study["y4"] = study["y4"].map({0: "pale", 1: "dark"}).mask(study.index < 20, "mottled")
    with pytest.warns(lcf.DataWarning, match="'y4'.*left out"):
        lcf.lca("1", study).fit().accuracy()
