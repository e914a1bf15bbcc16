"""Intervals, surveys, the posterior and the search: ``python -m tests.benchmarks.studies``."""

import sys
import time
import warnings

import numpy as np
import pandas as pd

import lcformula as lcf
from lcformula.inference.hamiltonian import chain_diagnostics
from tests.benchmarks.registers import repeated

# The prevalence, sensitivities and specificities of two studies.
STUDIES = {
    3: (0.3, [0.9, 0.8, 0.99], [0.95, 0.99, 0.85]),
    5: (0.2, [0.9, 0.7, 0.8, 0.95, 0.99], [0.9, 0.99, 0.95, 0.8, 0.97]),
}
STRONGYLOIDES = pd.DataFrame(
    {"stool": [1, 1, 0, 0], "serology": [1, 0, 1, 0], "count": [38, 2, 87, 35]}
)
PRIORS = {
    "sensitivity(stool)": (4.44, 13.31),
    "sensitivity(serology)": (21.96, 5.49),
    "specificity(stool)": (71.25, 3.75),
    "specificity(serology)": (4.1, 1.76),
}


def results(rng, is_ill, tests=5):
    _, sensitivity, specificity = STUDIES[tests]
    chances = np.where(is_ill[:, None], sensitivity, 1 - np.array(specificity))
    return pd.DataFrame(rng.random(chances.shape) < chances, columns=list("abcde"[:tests])) * 1


def _interval(seed, tests, n):
    rng, (prevalence, *rates) = np.random.default_rng(seed), STUDIES[tests]
    fit = lcf.lca("1", results(rng, rng.random(n) < prevalence, tests)).fit()
    found, true = fit.estimates(), np.concatenate([[prevalence], *rates])
    rows = {"coverage": (found["lower"] <= true) & (true <= found["upper"])}
    # The exact profile is slow, and a median needs fewer replicates than a coverage does.
    if seed % 20 == 0:
        exact = fit.estimates(method="profile")
        rows["width"] = (found["upper"] - found["lower"]) / (exact["upper"] - exact["lower"])
    return pd.concat(rows).astype(float)


def intervals(replicates=2000):
    for tests in STUDIES:
        for n in (100, 200, 1000):
            found = repeated(_interval, replicates, tests, n)
            coverage, width = found["coverage"].mean(), found["width"].median().max()
            print(
                f"{tests} tests, n = {n}: {coverage.round(3).tolist()}; widths up to {width:.2f}",
                flush=True,
            )


def survey_sample(seed, schools=60, pupils=20):
    """Schools differ in prevalence. Those of the second region are oversampled and iller."""
    rng, school = np.random.default_rng(seed), np.repeat(np.arange(schools), pupils)
    region = school % 2
    risk = rng.beta(2 + 2 * (np.arange(schools) % 2), 6)[school]
    weights = np.where(region, 1, 3) * rng.uniform(0.5, 1.5, len(school))
    return results(rng, rng.random(len(school)) < risk).assign(
        school=school, region=region, w=weights
    )


def _survey(seed):
    sample = survey_sample(seed)
    design = {"groups": "school", "strata": "region"}
    clustered = lcf.lca("1", sample, weights="w").fit(cov_type="cluster", cov_kwds=design)
    weighted = lcf.lca("a + b + c + d + e", survey_sample(seed, 1200, 1), weights="w").fit()
    names = ["prevalence", "sensitivity(b)", "specificity(d)"]
    fits = {"clustered": clustered, "weighted": weighted}
    return pd.concat({k: fit.estimates(names, method="wald") for k, fit in fits.items()})[
        ["estimate", "std_err"]
    ].stack()


def surveys(replicates=1000):
    found = repeated(_survey, replicates)
    ratios = (
        found.xs("std_err", axis=1, level=2).mean() / found.xs("estimate", axis=1, level=2).std()
    )
    print("standard error over spread:", ratios.round(3).to_dict())
    return ratios


def gibbs(iterations, seed=0):
    """Joseph, Gyorkos and Coupal's sampler: the prevalence, sensitivities and specificities."""
    rng, draws = np.random.default_rng(seed), np.empty((iterations, 5))
    counts, tests = STRONGYLOIDES["count"].to_numpy(), STRONGYLOIDES.to_numpy()[:, :2]
    a, b = np.array([(1, 1), *PRIORS.values()]).T
    state = np.array([0.5, 0.3, 0.8, 0.9, 0.7])
    for draw in draws:
        ill = state[0] * np.where(tests, state[1:3], 1 - state[1:3]).prod(axis=1)
        well = (1 - state[0]) * np.where(tests, 1 - state[3:], state[3:]).prod(axis=1)
        ill = rng.binomial(counts, ill / (ill + well))
        right = np.concatenate([[ill.sum()], ill @ tests, (counts - ill) @ (1 - tests)])
        cases = np.array([counts.sum(), *[ill.sum()] * 2, *[counts.sum() - ill.sum()] * 2])
        draw[:] = state = rng.beta(a + right, b + cases - right)
    return draws[iterations // 50 :]


def posterior():
    lcf.lca("1", STRONGYLOIDES, freq_weights="count", priors=PRIORS).fit().posterior()
    start = time.perf_counter()
    drawn = lcf.lca("1", STRONGYLOIDES, freq_weights="count", priors=PRIORS).fit().posterior()
    middle, plain, end = time.perf_counter(), gibbs(50_000), time.perf_counter()
    print(drawn.summary_frame().round(3))
    ours, theirs = (
        drawn.table["effective_size"].min() / (middle - start),
        chain_diagnostics(plain[:, None])[0].min() / (end - middle),
    )
    print(f"effective draws a second: {ours:,.0f}, against {theirs:,.0f} by Gibbs")


def hard_table(seed):
    """Two to seven classes that overlap, on few observations."""
    rng, classes = np.random.default_rng(seed), 2 + seed % 6
    fields, n = rng.integers(7, 13), rng.choice([200, 500, 1500])
    chances = rng.beta(1.2, 1.2, (classes, fields))[
        rng.choice(classes, n, p=rng.dirichlet([3] * classes))
    ]
    return lcf.lca("1", pd.DataFrame(rng.random(chances.shape) < chances) * 1, classes=classes)


def _search(seed):
    model, start = hard_table(seed), time.perf_counter()
    fit, seconds = model.fit(), time.perf_counter() - start
    best = model.fit(starts=200, seed=1).llf
    return {
        "missed": fit.llf < best - 0.01,
        "starts": fit.mle_settings["starts"],
        "seconds": seconds,
    }


def search():
    found = repeated(_search, 60).astype(float)
    print(f"missed {found['missed'].sum():.0f} of 60; mean", found.mean().round(2).to_dict())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in (posterior, surveys, search, intervals):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
