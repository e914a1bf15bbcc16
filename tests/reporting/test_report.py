import re

import matplotlib.pyplot as plt
import numpy as np
import pytest

import lcformula as lcf
from tests.support import fit


def test_the_report_is_whole_and_self_contained(ssn_fit, tmp_path):
    evaluation = ssn_fit.evaluate(ssn_fit.simulate(500, truth=True))
    page = ssn_fit.report(
        tmp_path / "fit.html", rule=ssn_fit.decision_rule(0.001, 0.01), evaluation=evaluation
    )
    assert (tmp_path / "fit.html").read_text(encoding="utf-8") == page
    for part in (
        "zip:tel | M==1",
        "0.8588",
        "Diagnosis",
        "Decision rule",
        "Evaluation",
        "We fitted",
    ):
        assert part in page
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page)
    )


@pytest.mark.parametrize(
    "options", [{"classes": 1}, {"classes": 3}, {"blocked_on": [["first_name"], ["last_name"]]}]
)
def test_other_models_report(options):
    assert "Methods" in fit("1", "inventors_1", **options).report()


def test_plots_draw_the_numbers_on_the_given_axes(ssn_fit):
    figure, axes = plt.subplots(5)
    pair = lcf.datasets.load("hospital_ssn").data.iloc[-1]
    evaluation = ssn_fit.evaluate(ssn_fit.simulate(500, truth=True))
    residuals = lcf.plots.dependence(ssn_fit, ax=axes[0]).lines[0].get_xdata()
    np.testing.assert_allclose(residuals, ssn_fit.dependence()["residual"])
    x, y = lcf.plots.roc(evaluation, ax=axes[1]).lines[1].get_data()
    assert np.trapezoid(y, x) == pytest.approx(evaluation.auc)
    points = lcf.plots.weights(ssn_fit, ax=axes[2]).collections[1].get_offsets()[:, 0]
    np.testing.assert_allclose(points, ssn_fit.weights()["estimate"])
    heights = [
        patch.get_data().values.sum() for patch in lcf.plots.scores(ssn_fit, ax=axes[3]).patches
    ]
    assert sum(heights) == pytest.approx(ssn_fit.nobs)
    total = lcf.plots.explain(ssn_fit, pair, ax=axes[4]).patches[-1].get_width()
    assert total == pytest.approx(ssn_fit.predict(pair, which="score").item())
    plt.close(figure)
