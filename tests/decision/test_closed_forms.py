import numpy as np
import pytest

import lcformula as lcf
from tests.support import fit, table_t


def test_frequency_weights():
    weights = lcf.frequency_weights({"smith": 2, "jones": 1, "brown": 1}, (0.01, 0.02))
    assert weights.values["adjustment"].tolist() == pytest.approx([-0.415, 0.585, 0.585], abs=5e-4)
    assert weights.values["weight"].tolist() == pytest.approx(np.log2(0.97) + np.array([1, 2, 2]))
    assert weights.disagreement == pytest.approx(np.log2(0.03 / 0.625))


@pytest.mark.parametrize(
    "fields", [["zip", "tel", "last_name"], ["sex", "middle_initial", "last_name"]]
)
def test_three_fields_in_closed_form_are_the_maximum(fields):
    table = lcf.datasets.load("hospital_ssn").data
    estimate = lcf.three_field_estimate(table, freq_weights="count", fields=fields)
    res = fit("1", table, fields=fields)
    assert [estimate.prevalence, *estimate.m, *estimate.u] == pytest.approx(
        [res.prevalence, *res.m, *res.u], abs=1e-6
    )


def test_three_fields_are_read_from_a_file(tmp_path):
    table_t().to_csv(tmp_path / "t.csv", index=False)
    estimate = lcf.three_field_estimate(
        tmp_path / "t.csv", freq_weights="count", fields=list("abc")
    )
    assert estimate.prevalence == pytest.approx(0.1)
