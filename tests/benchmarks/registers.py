"""Many files, batches, intervals and regression: ``python -m tests.benchmarks.registers``."""

import itertools
import sys
import time
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import lcformula as lcf
from lcformula.linkage.records.ids import keys_of_ids
from tests.benchmarks.records import real
from tests.support import entities

SLOPES = {"gaussian": 1.0, "binomial": 1.0, "poisson": 0.5}


def three_files(n, seed=0, by_lot=False, **options):
    """Each person at most once a file: by lot, or with a person's first record in the first."""
    people = lcf.datasets.people(n, seed=seed, duplicates=0.5, **options)
    file = people.groupby("person").cumcount()
    if by_lot:
        file[:] = np.random.default_rng(seed).integers(0, 3, n)
    return {
        name: people[file == number].drop_duplicates("person") for number, name in enumerate("abc")
    }


def f1_of(links, files):
    truth = entities(pd.concat(files.values()))
    found = (truth[links["left_id"]].array == truth[links["right_id"]].array).sum()
    sizes = truth.value_counts()
    return 2 * found / (len(links) + (sizes * (sizes - 1) // 2).sum())


def _routes(seed, by_lot):
    files = three_files(30_000, seed, by_lot)
    pairs = itertools.combinations(files.values(), 2)
    links = {
        "declared unique": lcf.resolve(files, id="id", unique=True).links,
        "undeclared": lcf.resolve(files, id="id").links,
        "three one-to-one links": pd.concat(
            lcf.link(*two, id="id", one_to_one=True).links for two in pairs
        ),
        "stacked": lcf.dedupe(pd.concat(files.values()), id="id").links,
    }
    return {route: f1_of(found, files) for route, found in links.items()}


def files():
    for by_lot in (False, True):
        print(f"by lot: {by_lot}", repeated(_routes, 6, by_lot).mean().round(4).to_dict())


def _timed(*arguments, **options):
    start = time.perf_counter()
    out = lcf.dedupe(*arguments, id="id", **options)
    return out, out.clusters is not None and time.perf_counter() - start


def batches():
    people = lcf.datasets.people(110_000, seed=1)
    old = lcf.dedupe(people[:100_000], id="id")
    for name, previous in {"register": old, "names alone": old.clusters}.items():
        out = lcf.dedupe(people, id="id", previous=previous)
        f1 = out.evaluate(entities(people)).f1
        print(f"{name}: {len(out.changes) / 100_000:.3%} renamed, F1 {f1:.4f}")
    people = lcf.datasets.people(1_010_000, seed=1)
    old = _timed(people[:1_000_000])[0]
    old.fit  # noqa: B018
    times = [[_timed(people, previous=previous)[1] for previous in (None, old)] for _ in range(3)]
    print("seconds for a full run, and for 1% more:", np.median(times, axis=0).round(2))


def _estimates(seed, n):
    people = lcf.datasets.people(n, seed=seed)
    out = lcf.dedupe(people, id="id", threads=1)
    pairs = (
        people[["id", "person"]].merge(people[["id", "person"]], on="person").query("id_x < id_y")
    )
    keys = (keys_of_ids(pairs[side], 0) for side in ("id_x", "id_y"))
    patterns = out._compared.map_listed(lambda batch: batch.patterns[batch.places], *keys)
    codes = out._model.schema.levels_of(np.concatenate(patterns))
    count, row = out.count_people(), {}
    m = out.fit.accuracy().xs("sensitivity", level=1)
    for field, levels in zip(out._model.schema.fields, codes.T, strict=True):
        row[field.name, "true"] = np.mean(levels[levels >= 0] == field.top)
        row |= {(field.name, end): m.loc[field.name, end] for end in ("lower", "upper")}
    row["people", "true"] = people["person"].nunique()
    return row | {("people", end): count[end] for end in ("lower", "upper")}


def intervals():
    """The true m is the mean over all replicates of the share of true pairs that agree."""
    for n, replicates in {2000: 300, 5000: 200, 20_000: 100}.items():
        found = repeated(_estimates, replicates, n)
        true, lower, upper = (
            found.xs(part, axis=1, level=1) for part in ("true", "lower", "upper")
        )
        print(n, ((lower <= true.mean()) & (true.mean() <= upper)).mean().round(2).to_dict())


def coarse_files(seed, n=1500, shared=0.35):
    """Two files that few and coarse fields link, with outcomes on the left and x on the right."""
    rng, persons = np.random.default_rng(seed), round(n * (2 - shared))
    sizes = {"a": 16, "b": 10, "c": 8, "d": 5}
    values = {name: rng.integers(0, size, persons) for name, size in sizes.items()}

    def file(ids):
        wrong = {name: rng.integers(0, size, n) for name, size in sizes.items()}
        written = {k: np.where(rng.random(n) < 0.02, wrong[k], v[ids]) for k, v in values.items()}
        return pd.DataFrame({"id": ids, **written})

    left, right = file(np.arange(n)), file(np.arange(persons - n, persons))
    x = rng.normal(size=persons)
    left["gaussian"] = 1 + x[:n] + rng.normal(size=n)
    left["binomial"] = rng.random(n) < 1 / (1 + np.exp(0.3 - x[:n]))
    left["poisson"] = rng.poisson(np.exp(0.5 * x[:n]))
    right["x"] = x[-n:]
    out = lcf.link(
        left, right, id="id", compare=dict.fromkeys(sizes, "category"), one_to_one=True, threads=1
    )
    return out, left, right


def cohort_and_deaths(seed, n=6000):
    """Names, sex and birth year, with many errors. The log odds of dying rise by 1 with dose."""
    people = lcf.datasets.people(n, seed=seed, duplicates=0.25, noise=2, variations=["birth_year"])
    people = people.drop(columns=["street", "zip", "phone"])
    is_outside, turn = people["person"] % 3 == 0, people.groupby("person").cumcount()
    cohort, deaths = people[~is_outside & (turn == 0)], people[turn == 1 - is_outside]
    has_died = cohort["person"].isin(deaths["person"])
    cohort = cohort.assign(dose=np.random.default_rng(seed).normal(has_died))
    return lcf.link(cohort, deaths, id="id", one_to_one=True, threads=1), cohort, deaths


def _scored(fit, slope):
    lower, upper = fit.conf_int().iloc[1]
    return {
        "naive bias": fit.naive.params.iloc[1] - slope,
        "bias": fit.params.iloc[1] - slope,
        "coverage": lower < slope < upper,
    }


def _fits(seed):
    out, left, right = coarse_files(seed)
    rows = {"links": {"false": (out.links["left_id"] != out.links["right_id"]).mean()}}
    for family, slope in SLOPES.items():
        rows[family] = _scored(lcf.linked_glm(f"{family} ~ x", out, left, right, family), slope)
    rows["linked"] = _scored(lcf.linked_glm("linked ~ dose", *cohort_and_deaths(seed)), 1)
    return {(name, figure): value for name, row in rows.items() for figure, value in row.items()}


def regression(replicates=500):
    print(repeated(_fits, replicates).astype(float).mean().unstack().round(3))
    case, rows = real("shiw"), []
    (left, right), persons = case.files, pd.factorize(case.truth)[0]
    out = lcf.link(left, right, id="id", compare=case.compare)
    for seed in range(100):
        x, noise = np.random.default_rng(seed).normal(size=(2, persons.max() + 1))[:, persons]
        files = left.assign(y=(1 + x + noise)[left["id"]]), right.assign(x=x[right["id"]])
        rows.append(_scored(lcf.linked_glm("y ~ x", out, *files), 1))
    print("shiw", pd.DataFrame(rows).mean().round(3).to_dict())


def repeated(function, replicates, *arguments):
    def quiet(seed):
        warnings.simplefilter("ignore")
        return pd.Series(function(seed, *arguments))

    return pd.DataFrame(Parallel(-1)(map(delayed(quiet), range(replicates))))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in (files, batches, intervals, regression):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
