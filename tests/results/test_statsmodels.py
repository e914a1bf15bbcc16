import pickle
import pydoc
import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2
from statsmodels.base.model import GenericLikelihoodModel, GenericLikelihoodModelResults
from statsmodels.iolib.summary2 import summary_col

import lcformula as lcf
from tests.support import fit, one_row_each, patterns, table_t
from tests.test_docstrings import public_members


def test_fit_statistics_from_their_definitions(ssn_fit):
    res, counts = ssn_fit, lcf.datasets.load("hospital_ssn").data["count"]
    assert isinstance(res.model, GenericLikelihoodModel)
    assert res.llf == pytest.approx(counts @ np.log(res.fittedvalues / 590_128))
    assert res.deviance == pytest.approx(2 * counts @ np.log(counts / res.fittedvalues))
    assert res.pearson_chi2 == pytest.approx((res.resid**2 / res.fittedvalues).sum())
    assert (res.aic, res.bic) == pytest.approx(-2 * res.llf + 12 * np.array([2, np.log(590_128)]))
    assert (res.nobs, res.df_resid) == (590_128, 19)


def test_pearson_counts_cells_that_are_not_listed():
    table = lcf.datasets.load("inventors_1").data
    all_cells, seen_cells = fit("fm()", table), fit("fm()", table[table["count"] > 0])
    assert seen_cells.pearson_chi2 == pytest.approx(
        (all_cells.resid**2 / all_cells.fittedvalues).sum(), rel=1e-5
    )
    assert seen_cells.df_resid == all_cells.df_resid


@pytest.mark.parametrize("engine", ["patsy", "formulaic"])
def test_hypotheses_by_name(ssn_fit, engine, monkeypatch):
    pytest.importorskip(engine)
    formula = pytest.importorskip("statsmodels.formula")
    if hasattr(formula, "options"):
        monkeypatch.setattr(formula.options, "formula_engine", engine)
    z = ssn_fit.tvalues["zip:tel | M==1"]
    assert ssn_fit.t_test("zip:tel | M==1 = 0").tvalue.item() == pytest.approx(z)
    names = ["zip | M==0", "tel | M==1"]
    values = ssn_fit.params[names] + [1.9, 2.3]
    statistic = values @ np.linalg.solve(ssn_fit.cov_params().loc[names, names], values)
    test = ssn_fit.wald_test("zip | M==0 = -1.9, tel | M==1 = -2.3")
    assert (test.statistic, test.pvalue) == pytest.approx((statistic, chi2.sf(statistic, 2)))


def test_terms_and_determined_contrasts_at_a_boundary():
    res = fit("first_name:last_name | M==0", "inventors_2")
    table = res.wald_test_terms().table
    assert np.isnan(table.loc["first_name:last_name | M==0", "statistic"])
    assert table.loc["city | M==1", "statistic"] == pytest.approx(res.tvalues["city | M==1"] ** 2)
    assert np.isfinite(res.t_test("first_name | M==0 - last_name | M==0 = 0").sd).all()
    with pytest.raises(lcf.DataError, match="without a standard error"):
        res.wald_test("first_name | M==0 = 0")


def test_every_inherited_member_works_or_refuses(ssn_fit):
    tested_elsewhere = {
        "t_test",
        "wald_test",
        "save",
        "load",
        "remove_data",
        "initialize",
        "from_formula",
    }
    refused = set()
    for owner, parent in (
        (ssn_fit, GenericLikelihoodModelResults),
        (ssn_fit.model, GenericLikelihoodModel),
    ):
        for name in {name for name in dir(parent) if name[0] != "_"} - tested_elsewhere:
            member = getattr(owner, name)
            arguments = [] if owner is ssn_fit else [ssn_fit.params]
            try:
                assert (member(*arguments) if callable(member) else member) is not None, name
            except NotImplementedError as error:
                assert len(str(error)) > 20
                refused.add(name)
    assert refused == {
        "f_test",
        "t_test_pairwise",
        "get_nlfun",
        "hessian_factor",
        "expandparams",
        "reduceparams",
    }


def test_help_on_a_fit_names_every_member(ssn_fit):
    text = pydoc.render_doc(ssn_fit, renderer=pydoc.plaintext)
    assert set(public_members(lcf.LatentClassResults)) <= set(re.findall(r"\w+", text))


@pytest.mark.parametrize("name", ["conf_int", "cov_params"])
def test_the_wrappers_methods_keep_their_help(ssn_fit, name):
    assert getattr(ssn_fit, name).__doc__ == getattr(lcf.LatentClassResults, name).__doc__


def test_summary_col(ssn_fit):
    text = str(
        summary_col([fit("1", "hospital_ssn"), ssn_fit], info_dict={"N": lambda res: res.nobs})
    )
    assert "2.1243" in text and "(0.0089)" in text and "590128" in text


def test_pickling_with_and_without_the_rows(tmp_path):
    res = lcf.lca("a:b | M", one_row_each(table_t())).fit()
    assert str(pickle.loads(pickle.dumps(res)).summary()) == str(res.summary())
    # The summary has now filled the caches, which must be pickled too.
    assert str(pickle.loads(pickle.dumps(res)).summary()) == str(res.summary())
    scores = res.predict(table_t())
    res.save(tmp_path / "small", remove_data=True)
    assert (tmp_path / "small").stat().st_size < 100_000
    pd.testing.assert_series_equal(type(res).load(tmp_path / "small").predict(table_t()), scores)


def test_rows_score_alike_alone_and_in_any_batch():
    table = patterns(a=3, b=3, c=3)
    res = fit("1", table.assign(count=3.0 ** table.sum(axis=1) + 5.0 ** (6 - table.sum(axis=1))))
    new = table[(table != 1).all(axis=1)][["c", "a", "b"]]
    batch = res.predict(new, which="score")
    for label, row in new.iterrows():
        assert res.predict(row, which="score").item() == pytest.approx(batch[label])
        assert res.predict(which="score")[label] == pytest.approx(batch[label])
    with pytest.raises(lcf.DataError, match="Field 'b' has 3"):
        res.predict(new.assign(b=3))
    assert res.predict(new.iloc[:0]).empty


def test_scores_and_their_parts(t_fit, ssn_fit):
    agreements = table_t().iloc[:, :4].sum(axis=1)
    np.testing.assert_allclose(
        t_fit.predict(which="score"), (2 * agreements - 4) * np.log2(9), atol=1e-6
    )
    intervals = t_fit.get_prediction()
    assert ((intervals["lower"] < t_fit.predict()) & (t_fit.predict() < intervals["upper"])).all()
    pair = {"zip": 1, "tel": 1, "middle_initial": None, "last_name": 0, "sex": 1}
    parts = ssn_fit.explain(pair)
    assert parts.sum() == pytest.approx(ssn_fit.predict(pair, which="score").item())
    assert parts["zip = 1"] == pytest.approx(np.log2(ssn_fit.m["zip"] / ssn_fit.u["zip"]))


def test_scores_need_two_classes():
    res = fit("1", "hospital_ssn", classes=3)
    for call in (
        lambda: res.predict(which="score"),
        res.decision_rule,
        res.accuracy,
        lambda: res.m,
    ):
        with pytest.raises(lcf.DataError, match="needs two classes"):
            call()
    assert "Share of M==2" in str(res.summary())


def test_remove_data_leaves_no_rows_in_caches_or_options():
    rows = one_row_each(table_t()).rename(index="patient {}".format)
    wards = pd.Series(np.arange(len(rows)) % 50, rows.index)
    res = lcf.lca("1", rows).fit(cov_type="cluster", cov_kwds={"groups": wards})
    before = res.dependence()
    res.remove_data()
    assert b"patient" not in pickle.dumps(res)
    pd.testing.assert_frame_equal(res.dependence(), before)


@pytest.mark.parametrize("classes", [0, -1, 2.5, "3", 51])
def test_with_formula_checks_the_number_of_classes(t_fit, classes):
    with pytest.raises(lcf.LcformulaError, match="whole number|past the limit"):
        t_fit.model.with_formula("1", classes=classes)


def test_a_numpy_number_of_classes_can_be_saved(t_fit):
    res = t_fit.model.with_formula("1", classes=np.int64(2)).fit()
    assert lcf.read_json(res.to_json()).model.classes == 2


def test_naming_the_clusters_changes_no_other_field():
    rows = one_row_each(table_t()).assign(site=lambda frame: frame.index % 4)
    model = lcf.lca("1", rows).with_formula("a + b + c")
    res = model.fit(cov_type="cluster", cov_kwds={"groups": "site"})
    assert list(res.m.index) == ["a", "b", "c", "d"]


def test_a_field_is_no_distal_outcome_in_any_letter_case(t_fit):
    with pytest.raises(lcf.DataError, match="is a field"):
        t_fit.distal("A")


def test_the_patterns_parts_add_up_to_the_likelihood_under_groups():
    table = pd.concat([table_t().assign(site=site) for site in ("east", "west", "west", None)])
    res = fit("1", table, groups="site")
    assert res.model.loglikeobs(res.params).sum() == pytest.approx(res.llf)


@pytest.mark.parametrize("method", ["gof_test", "bootstrap"])
def test_clustered_rows_are_not_resampled_one_by_one(method):
    rows = lcf.Scenario(0.3, [0.9] * 4, [0.1] * 4).simulate(400)
    res = lcf.lca("1", rows).fit(cov_type="cluster", cov_kwds={"groups": rows.index // 10})
    with pytest.raises(lcf.DataError, match="clustered"):
        getattr(res, method)()
