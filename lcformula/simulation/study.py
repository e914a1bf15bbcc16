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
from scipy.special import xlogy
from tqdm.auto import tqdm

from lcformula._typing import Array, FilePath
from lcformula.diagnostics.evaluation import area_under_roc
from lcformula.estimation.estimate import class_log_joint
from lcformula.estimation.likelihood import Likelihood
from lcformula.estimation.objective import Objective
from lcformula.estimation.ordering import Ordering
from lcformula.estimation.search import Search, default_starts
from lcformula.estimation.stated import stated_params
from lcformula.exceptions import DataError, check_choice, check_count
from lcformula.files.writing import write_text
from lcformula.inference.bootstrap import refit_replicates
from lcformula.model import LatentClassModel, lca
from lcformula.simulation.scenario import Scenario

_LARGEST_START = 6


@dataclass(frozen=True)
class Setting:
    """One cell of a study: a population, a sample size, and the formulas to fit, by name.

    ``labels`` become columns of the results, such as ``{"scenario": "I"}``.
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
    """Simulate tables in each setting, and fit every formula to each table.

    Parameters
    ----------
    optimum : {"near_truth", "maximum"}
        The optimum reached from the true values, or the best of many starts. They can differ
        greatly where a formula is wrong, and the first is much the faster.
    directory : path, optional
        Each finished setting is kept here, and a later call takes up only the others.
    jobs : int
        Processes; by default one for each core. The results do not depend on it.

    Returns
    -------
    DataFrame
        A row for each setting, model and replicate: whether it converged, its AUC and deviance,
        and each estimate with its error, such as ``"m(y1)"`` and ``"m(y1) error"``.
    """
    check_choice("optimum", optimum, ("near_truth", "maximum"))
    check_count("replicates", replicates, least=1)
    if not settings:
        raise DataError("A study needs at least one setting.")
    paths: list[Path | None] = [None] * len(settings)
    if directory is not None:
        Path(directory).mkdir(parents=True, exist_ok=True)
        keys = (
            _digest(
                s.scenario.values,
                s.scenario.named_params,
                s.n,
                dict(s.formulas),
                replicates,
                seed,
                optimum,
            )
            for s in settings
        )
        paths = [Path(directory, f"setting-{key:016x}.csv") for key in keys]
    tasks = (
        joblib.delayed(_results)(s, replicates, seed, optimum, p)
        for s, p in zip(settings, paths, strict=True)
    )
    texts = joblib.Parallel(jobs if len(settings) > 1 else 1, return_as="generator")(tasks)
    frames = []
    for setting, text in zip(tqdm(settings, "Settings", disable=None, delay=1), texts, strict=True):
        frame = pd.read_csv(io.StringIO(text))
        frame["model"] = np.array(list(setting.formulas), dtype=object)[frame["model"]]
        labels = {**setting.labels, "true prevalence": setting.scenario.prevalence, "n": setting.n}
        frames.append(pd.concat([pd.DataFrame(labels, index=frame.index), frame], axis=1))
    return pd.concat(frames, ignore_index=True)


def _digest(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8])


def _results(setting: Setting, replicates: int, seed: int, optimum: str, path: Path | None) -> str:
    """One setting's results as CSV text, kept or fresh."""
    if path is not None and path.exists():
        return path.read_text(encoding="utf-8")
    scenario = setting.scenario
    # Seeded by what is simulated, so that adding or reordering settings changes no other.
    rng = np.random.default_rng([seed, _digest(scenario.values, scenario.named_params, setting.n)])
    expected = scenario.expected(setting.n)
    chances = expected[["nonmatches", "matches"]].to_numpy().T / setting.n
    drawn = rng.multinomial(setting.n, chances.ravel() / chances.sum(), replicates).reshape(
        -1, *chances.shape
    )
    frames = []
    for number, formula in enumerate(setting.formulas.values()):
        model = lca(formula, expected, freq_weights="count", fields=scenario.fields)
        frames.append(_fit_replicates(model, scenario, drawn, optimum, seed).assign(model=number))
    frame = pd.concat(frames).rename_axis("replicate").reset_index()
    text = frame[["model", *frame.columns[:-1]]].to_csv(index=False)
    if path is not None:
        write_text(path, text)
    return text


def _fit_replicates(
    model: LatentClassModel, scenario: Scenario, drawn: Array, optimum: str, seed: int
) -> pd.DataFrame:
    """``drawn`` is (replicates, classes, patterns). All replicates are fitted as one batch."""
    likelihood = Likelihood(model.structure, model.table, keep_empty=True)
    objective, counts = model.objective.on(likelihood), drawn.sum(axis=1).astype(float)
    known = {name: v for name, v in scenario.named_params.items() if name in model.exog_names}
    start = stated_params(model.structure, scenario.prevalence, scenario.m, scenario.u, known)
    if optimum == "near_truth":
        # The fit to the expected counts is where the replicates' optima gather.
        centre = objective.maximise(start[None], damping=3.0).params[0]
        params, converged = refit_replicates(
            objective, counts, np.clip(centre, -_LARGEST_START, _LARGEST_START)
        )
    else:
        params, converged = _maxima(objective, counts, start, seed)

    joint = class_log_joint(model.structure, likelihood.mixture.evaluate(params).log_joint)
    margins = Ordering(objective).margins(params)[:, ::-1, 1::2]
    estimates = np.column_stack([np.exp(joint[:, 1]).sum(axis=1), margins.reshape(len(params), -1)])
    truth = scenario.values
    saturated = xlogy(counts, counts / counts.sum(axis=1, keepdims=True)).sum(axis=1)
    columns = {
        "converged": converged,
        "auc": [
            area_under_roc(own[1] - own[0], pairs.T)
            for own, pairs in zip(joint, drawn, strict=True)
        ],
        "deviance": 2 * (saturated - likelihood.with_counts(counts).value(params)),
    }
    columns |= dict(zip(truth, estimates.T, strict=True))
    return pd.DataFrame(columns | {f"{name} error": columns[name] - truth[name] for name in truth})


def _maxima(objective: Objective, counts: Array, start: Array, seed: int) -> tuple[Array, Array]:
    best, rng = [], np.random.default_rng(seed)
    for own in counts:
        search = Search(objective.on(objective.likelihood.with_counts(own[None])), tolerance=1e-6)
        best.append(search.run(default_starts(objective), rng, start[None])[0])
    return np.array([o.params for o in best]), np.array([o.converged and o.in_order for o in best])
