import pytest

import lcformula as lcf
from tests.support import fit


def test_the_papers_tables_1_and_2(ssn_fit):
    table = lcf.datasets.load("hospital_ssn").data
    independent = fit("1", table.iloc[::-1, ::-1])
    comparison = lcf.compare({"LL": ssn_fit, "FS": independent})
    assert comparison.prevalence_range == pytest.approx((0.4415, 0.8588), abs=1e-4)
    assert comparison.estimates.loc["m: zip", "FS"] == pytest.approx(0.8477, abs=1e-4)
    assert comparison.expected["FS"].tolist() == pytest.approx(
        independent.fittedvalues.sort_index().tolist()
    )
    differs = (ssn_fit.predict(table) >= 0.5) != (independent.predict(table) >= 0.5)
    changed_pairs = table["count"][differs].sum()
    assert comparison.estimates.loc["Changed decisions"].tolist() == [0, changed_pairs]
    assert "Prevalence runs from 0.4415 to 0.8588" in str(comparison)


def test_other_tables_are_refused(ssn_fit):
    table = lcf.datasets.load("hospital_ssn").data
    with pytest.raises(lcf.DataError, match="different counts"):
        lcf.compare({"a": ssn_fit, "b": fit("1", table.assign(count=table["count"] + 1))})
    with pytest.raises(lcf.DataError, match="different fields"):
        lcf.compare({"a": ssn_fit, "b": fit("1", "cancer_dob")})
