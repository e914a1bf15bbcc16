"""Coverage of the 95% intervals: ``python -m tests.benchmarks.coverage``."""

import numpy as np
import pandas as pd

import lcformula as lcf

M, U = [0.85, 0.8, 0.9, 0.75, 0.9, 0.85], [0.2, 0.15, 0.1, 0.25, 0.1, 0.15]
CASES = {"LL": "(y1:y2 | M==1) + (y3:y4 | M==0)", "GRE": "re(y1, y2, y3) | M"}
PAIRS = 20_000


def expected_counts(case):
    if case == "GRE":
        loadings = {1: {"y1": 0.8, "y2": 1.0, "y3": 0.6}, 0: {"y1": 0.7, "y2": 0.5, "y3": 0.9}}
        return lcf.Scenario(0.3, M, U, loadings).expected(1)
    table = lcf.Scenario(0.3, M, U).expected(1)
    table["matches"] *= np.exp(1.2 * (table["y1"] == table["y2"]))
    table["nonmatches"] *= np.exp(0.7 * (table["y3"] == table["y4"]))
    return table


def coverage(case, replicates):
    """The share of intervals that hold the true prevalence, each m and each u."""
    table = expected_counts(case)
    fields, masses = table.iloc[:, :6], table[["nonmatches", "matches"]]
    masses = masses / masses.to_numpy().sum()
    truth = np.concatenate(
        [[masses["matches"].sum()], *(masses.T @ fields).div(masses.sum(), axis=0).to_numpy()]
    )
    covered = []
    for counts in np.random.default_rng(0).multinomial(PAIRS, masses.sum(axis=1), replicates):
        found = lcf.lca(CASES[case], fields, freq_weights=counts).fit().probabilities().iloc[1::2]
        covered.append((found["lower"].to_numpy() <= truth) & (truth <= found["upper"].to_numpy()))
    return pd.Series(
        np.mean(covered, axis=0), ["prevalence", *(f"{p}({f})" for p in "um" for f in fields)]
    )


if __name__ == "__main__":
    print(pd.DataFrame({case: coverage(case, 2000) for case in CASES}))
