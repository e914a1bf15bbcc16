"""Run a simulation study: parallel, seeded, and able to resume."""

import hashlib
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from lcformula._typing import FilePath
from lcformula.estimation.progress import progress_bar
from lcformula.exceptions import DataError, check_choice, check_count
from lcformula.files.writing import write_text
from lcformula.model import lca
from lcformula.simulation.replicates import fit_replicates
from lcformula.simulation.scenario import Scenario


@dataclass(frozen=True)
class Setting:
    """One cell of a simulation study, for :func:`run_study`.

    Parameters
    ----------
    scenario : Scenario
        The population to draw from.
    n : int
        The number of pairs in each simulated table.
    formulas : dict of str to str
        The formulas to fit to each table, by the names that the results are to give them.
    labels : dict, optional
        Further columns for this setting's rows of the results, such as ``{"scenario": "I"}``.

    Examples
    --------
    >>> import lcformula as lcf
    >>> scenario = lcf.Scenario(0.2, m=[0.9, 0.8, 0.85, 0.7], u=0.1)
    >>> setting = lcf.Setting(scenario, 5000, {"FS": "1"}, labels={"fields": "good"})
    >>> lcf.run_study([setting], replicates=2).iloc[:, :6]
      fields  true prevalence     n model  replicate  converged
    0   good              0.2  5000    FS          0       True
    1   good              0.2  5000    FS          1       True
    """

    scenario: Scenario
    n: int
    formulas: Mapping[str, str]
    labels: Mapping[str, Any] = field(default_factory=dict)


def run_study(
    settings: Sequence[Setting],
    replicates: int = 500,
    *,
    seed: int = 0,
    optimum: str = "near_truth",
    directory: FilePath | None = None,
    jobs: int = -1,
) -> pd.DataFrame:
    """Simulate tables in each setting, and fit each of its formulas to every table.

    Parameters
    ----------
    settings : list of Setting
        The populations, sample sizes and formulas.
    replicates : int, default 500
        The number of tables in each setting.
    seed : int, default 0
        A setting's tables depend on this, its scenario and its ``n``, but not on other settings.
    optimum : {"near_truth", "maximum"}, default "near_truth"
        Whether a fit is the optimum reached from the true values, or the best of many starts. They
        can differ greatly where a formula is wrong, and the first is much the faster.
    directory : str or path, optional
        Each finished setting is kept in this folder, so that the same call resumes after an
        interruption.
    jobs : int, default -1
        The number of processes, or -1 for one on each core. The results do not depend on it.

    Returns
    -------
    DataFrame
        A row for each setting, model and replicate, with these columns:

        - the setting's ``labels``, its "true prevalence" and "n";
        - "model", the name of the formula, and "replicate", counted from 0;
        - "converged": fits that did not converge stay in the results;
        - "auc", of the fit's scores against the table's true classes, and "deviance";
        - the estimates "prevalence", "m(<field>)" and "u(<field>)";
        - each estimate less its true value, such as "prevalence error".

    Examples
    --------
    To ignore dependence among the non-matches is to overestimate the prevalence.

    >>> import lcformula as lcf
    >>> scenario = lcf.Scenario(0.1, [0.9] * 5, 0.1, loadings={0: {"y1": 2.0, "y2": 2.0}})
    >>> setting = lcf.Setting(scenario, 10_000, {"FS": "1", "LL": "y1:y2 | M==0"})
    >>> results = lcf.run_study([setting], replicates=20)
    >>> results.groupby("model")[["prevalence", "auc"]].mean().round(2)
           prevalence  auc
    model
    FS           0.12  1.0
    LL           0.10  1.0
    """
    check_choice("optimum", optimum, ("near_truth", "maximum"))
    check_count("replicates", replicates, least=1)
    if not settings:
        raise DataError("A study needs at least one setting.")
    if directory is not None:
        Path(directory).mkdir(parents=True, exist_ok=True)
    tasks = (
        joblib.delayed(_load_or_run)(setting, replicates, seed, optimum, directory)
        for setting in settings
    )
    csv_texts = joblib.Parallel(jobs if len(settings) > 1 else 1, return_as="generator")(tasks)
    progress = progress_bar("Settings", settings)
    frames = [_read_results(*finished) for finished in zip(progress, csv_texts, strict=True)]
    return pd.concat(frames, ignore_index=True)


def _digest(*parts: object) -> int:
    """A 64-bit hash that, unlike Python's, is the same in every process."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8])


def _sampling_key(setting: Setting) -> tuple[object, ...]:
    """All that decides the distribution of a setting's tables."""
    return setting.scenario.values, setting.scenario.dependence_params, setting.n


def _load_or_run(
    setting: Setting, replicates: int, seed: int, optimum: str, directory: FilePath | None
) -> str:
    """One setting's results as CSV text, from the directory if an earlier call left them there.

    New results pass through CSV too, so that a resumed study has the very same numbers.
    """
    path = None
    if directory is not None:
        key = _digest(*_sampling_key(setting), dict(setting.formulas), replicates, seed, optimum)
        path = Path(directory, f"setting-{key:016x}.csv")
        if path.exists():
            return path.read_text(encoding="utf-8")
    text = _run_setting(setting, replicates, seed, optimum).to_csv(index=False)
    if path is not None:
        write_text(path, text)
    return text


def _run_setting(setting: Setting, replicates: int, seed: int, optimum: str) -> pd.DataFrame:
    """Simulate and fit. A model goes by its number, since CSV would garble a name such as "NA"."""
    scenario = setting.scenario
    # The seed comes from what is simulated, so that adding or reordering settings changes no other.
    rng = np.random.default_rng([seed, _digest(*_sampling_key(setting))])
    expected = scenario.expected(setting.n)
    probabilities = expected[["nonmatches", "matches"]].to_numpy().T / setting.n
    draws = rng.multinomial(setting.n, probabilities.ravel() / probabilities.sum(), replicates)
    class_counts = draws.reshape(replicates, *probabilities.shape)
    frames = {}
    for number, formula in enumerate(setting.formulas.values()):
        model = lca(formula, expected, freq_weights="count", fields=scenario.fields)
        frames[number] = fit_replicates(model, scenario, class_counts, optimum, seed)
    return pd.concat(frames, names=["model", "replicate"]).reset_index()


def _read_results(setting: Setting, csv_text: str) -> pd.DataFrame:
    """A setting's rows of the results, with its labels and the names of its models."""
    frame = pd.read_csv(io.StringIO(csv_text))
    frame["model"] = np.array(list(setting.formulas), dtype=object)[frame["model"]]
    labels = {**setting.labels, "true prevalence": setting.scenario.prevalence, "n": setting.n}
    return pd.concat([pd.DataFrame(labels, index=frame.index), frame], axis=1)
