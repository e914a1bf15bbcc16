"""Links where one file is written in another way: ``python -m tests.benchmarks.variations``.

The ceiling is that of boosted trees, which are given the truth, the same comparisons and the names'
frequencies. They are cross-validated, and cut at their best threshold.
"""

import warnings

import numpy as np
import pandas as pd

import lcformula as lcf
from tests.support import entities

RECORDS, SEEDS = 20_000, range(5)
OF_HOMES = ("flats", "zip_plus_4", "lost_zeros", "phone_extensions", "coordinates")
LOSSY = ("initials", "birth_month", "masked_days", "birth_year", "ages")


def halves(variations=(), homes=False, n=RECORDS, seed=0):
    """Two files, of which the right one has the variations."""
    left = lcf.datasets.people(n, seed=seed, english_names=True)[: n // 2]
    right = lcf.datasets.people(n, seed=seed, english_names=True, variations=variations)[n // 2 :]
    return [f if homes else f.drop(columns=["street", "zip", "phone"]) for f in (left, right)]


def f1(files, **options):
    return lcf.link(*files, id="id", **options).evaluate(list(map(entities, files))).f1


def ceiling(files):
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import cross_val_predict

    left, right = (file.set_index("id") for file in files)
    out = lcf.link(*files, id="id", block=[["last"], ["first:1", "sex", "dob:4"]])
    pairs = out.pairs.query("score > -6")
    is_true = np.equal(
        left["person"][pairs["left_id"]].to_numpy(), right["person"][pairs["right_id"]].to_numpy()
    )
    features = pd.DataFrame({name: pairs[name].cat.codes for name in pairs.columns[4:]})
    for name in ("first", "last"):
        features[f"{name} count"] = (
            left[name].map(left[name].value_counts())[pairs["left_id"]].array
        )
    trees = HistGradientBoostingClassifier(
        max_iter=150, learning_rate=0.05, max_depth=4, random_state=0
    )
    features = features.join(pairs[["score", "probability"]])
    chances = cross_val_predict(trees, features, is_true, method="predict_proba")[:, 1]
    found = is_true[np.argsort(-chances)].cumsum()
    return (2 * found / (np.arange(len(found)) + 1 + len(left.merge(right, on="person")))).max()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| variation | F1 | ceiling |\n|---|---|---|")
    for name in ("", "homes", *lcf.datasets.VARIATIONS):
        variations, homes = {name} & set(lcf.datasets.VARIATIONS), name in ("homes", *OF_HOMES)
        cases = [halves(variations, homes, seed=seed) for seed in SEEDS]
        best = f"{np.mean(list(map(ceiling, cases))):.4f}" if name in LOSSY else ""
        print(f"| {name} | {np.mean(list(map(f1, cases))):.4f} | {best} |", flush=True)
