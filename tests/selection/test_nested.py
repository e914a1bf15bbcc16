import numpy as np
import pytest
from scipy.stats import chi2, kstest

import lcformula as lcf
from tests.support import fit

TABLE = lcf.Scenario(0.3, [0.9, 0.8, 0.85, 0.7, 0.8], [0.1, 0.2, 0.15, 0.1, 0.2]).simulate(
    5000, counts=True
)


def test_the_bootstrap_reproduces_chi_square_where_that_applies():
    restricted, full = fit("1", TABLE), fit("y1:y2 | M", TABLE)
    test = lcf.lr_test(restricted, full)
    assert (test.method, test.df) == ("chi2", 2)
    assert test.pvalue == pytest.approx(chi2.sf(restricted.deviance - full.deviance, 2))
    replicates = lcf.lr_test(restricted, full, method="bootstrap", nrep=100).replicates
    assert kstest(replicates, chi2(2).cdf).pvalue > 0.01


@pytest.mark.parametrize("formula", ["fm()", "re(y1, y2, y3) | M==1"])
def test_a_null_on_the_boundary_is_bootstrapped(formula):
    test = lcf.lr_test(fit("1", TABLE), fit(formula, TABLE), nrep=19)
    assert test.method == "bootstrap"
    assert test.pvalue > 0.05


def test_covariates_and_labels_can_be_bootstrapped():
    rows = fit("1", TABLE).simulate(1000, truth=True)
    rows = rows.assign(
        site=np.where(rows["M"], rows.index % 4 > 0, rows.index % 2),
        M=rows["M"].where(rows.index < 99),
    )
    fits = [
        lcf.lca("y1 + y2 + y3", rows, labels="M", prevalence_formula=covariates).fit()
        for covariates in (None, "site")
    ]
    test = lcf.lr_test(*fits, method="bootstrap", nrep=39)
    assert test.pvalue == 1 / 40
    assert test.replicates.mean() == pytest.approx(1, abs=0.7)


def test_unnested_fits_are_refused():
    with pytest.raises(lcf.DataError, match="it lacks y1:y2"):
        lcf.lr_test(fit("y1:y2 | M==1", TABLE), fit("y3:y4 | M", TABLE))
    with pytest.raises(lcf.DataError, match="comes first"):
        lcf.lr_test(fit("y1:y2 | M==1", TABLE), fit("1", TABLE))


def test_the_number_of_classes():
    expected = TABLE.assign(count=fit("1", TABLE).fittedvalues.round())
    table = lcf.compare_classes(lcf.lca("1", expected, freq_weights="count"), nrep=29)
    assert table["bic"].idxmin() == 2
    assert table.loc[2, "pvalue"] < 0.05 < table.loc[3, "pvalue"]


def test_the_statistic_compares_maxima_whichever_optimum_a_fit_reports():
    table = lcf.datasets.load("inventors_1").data
    models = [lcf.lca(f, table, freq_weights="count") for f in ("1", "state:country | M==1")]
    reported = [model.fit() for model in models]
    smaller, larger = (model.fit(mode="maximum").llf for model in models)
    assert [res.llf for res in reported] != pytest.approx([smaller, larger])
    test = lcf.lr_test(*reported, method="chi2")
    assert test.statistic == pytest.approx(2 * (larger - smaller), abs=0.01)
