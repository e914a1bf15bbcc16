import runpy

import pandas as pd
import pytest

import lcformula as lcf
from lcformula.simulation import study
from tests.support import ROOT

EXAMPLE = runpy.run_path(str(ROOT / "examples" / "simulation_study.py"))
SETTINGS = [
    lcf.Setting(lcf.Scenario(p, [0.9, 0.8, 0.85, 0.7], [0.1] * 4), 3000, {"FS": "1", "NA": "y1:y2"})
    for p in (0.2, 0.5)
]


def test_a_small_version_shows_the_papers_findings(tmp_path):
    arguments = [
        str(tmp_path),
        "--replicates",
        "3",
        "--sizes",
        "500000",
        "--jobs",
        "1",
        "--prevalences",
        ".02",
        ".5",
        ".98",
    ]
    auc = EXAMPLE["main"](arguments)["auc"].loc[500_000]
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
    alone = lcf.run_study(SETTINGS, 4, jobs=1)
    pd.testing.assert_frame_equal(lcf.run_study(SETTINGS, 4, jobs=2), alone)
    pd.testing.assert_frame_equal(
        lcf.run_study(SETTINGS, 4, jobs=1, optimum="maximum"), alone, atol=1e-4
    )
    assert alone["prevalence error"].abs().max() < 0.04


def test_it_resumes(tmp_path, monkeypatch):
    whole = lcf.run_study(SETTINGS, 3, jobs=1)
    lcf.run_study(SETTINGS[1:], 3, directory=tmp_path)
    fitted, original = [], study._fit_replicates
    monkeypatch.setattr(
        study, "_fit_replicates", lambda *a: fitted.append(a[1].prevalence) or original(*a)
    )
    pd.testing.assert_frame_equal(lcf.run_study(SETTINGS, 3, directory=tmp_path, jobs=1), whole)
    assert set(fitted) == {0.2}
