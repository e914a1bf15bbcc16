import runpy

import pandas as pd
import pytest

import lcformula as lcf
from lcformula.simulation import study
from tests.support import ROOT

EXAMPLE = runpy.run_path(str(ROOT / "examples" / "simulation_study.py"))
# pandas would read the name "NA" back from a saved setting as a blank.
FORMULAS = {"FS": "1", "NA": "y1:y2"}
SETTINGS = [
    lcf.Setting(lcf.Scenario(prevalence, [0.9, 0.8, 0.85, 0.7], [0.1] * 4), 3000, FORMULAS)
    for prevalence in (0.2, 0.5)
]


def test_a_small_version_shows_the_papers_findings(tmp_path):
    options = "--replicates 3 --sizes 500000 --jobs 1 --prevalences .02 .5 .98"
    auc = EXAMPLE["main"]([str(tmp_path), *options.split()])["auc"].loc[500_000]
    assert auc["I", "FS"].tolist() == pytest.approx([0.95, 0.998, 0.94], abs=0.01)
    assert auc["I", "LL"].min() > 0.9975
    # Dependence matters in the dominating class only, and less with discriminating fields.
    assert auc["II", "FS", 0.98] < 0.98 < 0.998 < auc["II", "FS", 0.02]
    assert auc["III", "FS", 0.02] < 0.98 < 0.998 < auc["III", "FS", 0.98]
    assert auc["IV", "FS"].min() > auc["I", "FS"].min() + 0.03
    # A wrong model of dependence can be worse than none.
    assert auc["I", "FSFM", 0.02] < auc["I", "FS", 0.02]
    assert (tmp_path / "bias-500000.png").exists()


def test_processes_and_optima_agree():
    serial = lcf.run_study(SETTINGS, 4, jobs=1)
    pd.testing.assert_frame_equal(lcf.run_study(SETTINGS, 4, jobs=2), serial)
    pd.testing.assert_frame_equal(
        lcf.run_study(SETTINGS, 4, jobs=1, optimum="maximum"), serial, atol=1e-4
    )
    assert serial["prevalence error"].abs().max() < 0.04


def test_it_resumes(tmp_path, monkeypatch):
    uninterrupted = lcf.run_study(SETTINGS, 3, jobs=1)
    lcf.run_study(SETTINGS[1:], 3, directory=tmp_path)
    fitted_prevalences, fit_replicates = set(), study.fit_replicates

    def recording_fit(model, scenario, *arguments):
        fitted_prevalences.add(scenario.prevalence)
        return fit_replicates(model, scenario, *arguments)

    monkeypatch.setattr(study, "fit_replicates", recording_fit)
    resumed = lcf.run_study(SETTINGS, 3, directory=tmp_path, jobs=1)
    pd.testing.assert_frame_equal(resumed, uninterrupted)
    assert fitted_prevalences == {0.2}
