"""Linkages by lcformula and by Splink. Jobs are as in ``tables``."""

import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import lcformula as lcf
from tests.benchmarks import tables
from tests.benchmarks.records import DATASETS, REAL, households


def stored(name):
    return Path(os.environ["BENCHMARK_FOLDER"], name)


def store(name):
    """Made in a process of its own, so that making the data counts in no one's memory."""
    if not stored(name).exists():
        case = households(10_000_000) if name == "households_10m" else DATASETS[name]()
        if name not in (*REAL, "households_10m"):
            for path, frame in zip(
                _files(name, False) + _files(name, True),
                [case.records, *case.halved().files],
                strict=True,
            ):
                frame.to_csv(path, index=False)
        stored(name).write_bytes(pickle.dumps(case))
    return lambda: ""


def _files(name, two_files):
    return [
        str(stored(f"{name}{part}.csv")) for part in (["-left", "-right"] if two_files else [""])
    ]


def load(name, halved=False):
    with stored(name).open("rb") as file:
        case = pickle.load(file)
    return case.halved() if halved else case


def _pairs(case, *groups):
    """The pairs, between the files if there are two, that are alike in all these groupings."""
    if "file" in case.records:
        sizes = case.records.groupby([*groups, "file"]).size().unstack(fill_value=0)
        return sizes.prod(axis=1).sum()
    sizes = case.records.groupby(list(groups)).size()
    return (sizes * (sizes - 1) // 2).sum()


def clusters_f1(case, clusters):
    cluster = clusters.set_index(clusters["id"].astype(int))["cluster"].sort_index()
    links, true_links = _pairs(case, cluster), _pairs(case, cluster, case.truth)
    f1 = 2 * true_links / (links + _pairs(case, case.truth))
    return f"clusters' F1 {f1:.4f}, {links - true_links:,} false"


def _of_links(case, links):
    entity = case.truth.to_numpy()
    links = links.sort_values("score", ascending=False)
    found = (entity[links["left_id"].astype(int)] == entity[links["right_id"].astype(int)]).cumsum()
    f1 = 2 * found / (np.arange(len(found)) + 1 + _pairs(case, case.truth))
    best = f1[~links["score"].duplicated(keep="last")].max()
    return f"links' F1 {f1[-1]:.4f}, or {best:.4f} at the best higher threshold"


def ours(name, own_blocking, halved=False, one_to_one=False):
    case = load(name, halved)
    left, right = [*case.files, None][:2]
    options = {"block": None if own_blocking else case.block, "one_to_one": one_to_one}
    lcf.dedupe(lcf.datasets.people(400), id="id")

    def work():
        start = time.perf_counter()
        out = lcf.link(left, right, id="id", compare=case.compare, **options)
        clusters, seconds = out.clusters, time.perf_counter() - start
        false, pairs = out.errors["false_links"], out.fit.model.table.blocking.candidates.sum()
        return f"{clusters_f1(case, clusters)}, {false:,.0f} expected; {pairs:,.0f} pairs", seconds

    return work


def splink(name, setup, halved=False):
    from tests.benchmarks import splink_peer

    case = load(name, halved)
    case = splink_peer.cleaned(case) if name in REAL else case

    def work():
        start = time.perf_counter()
        links, clusters = splink_peer.linkage(case, setup)
        seconds = time.perf_counter() - start
        return f"{clusters_f1(case, clusters)}; {_of_links(case, links)}", seconds

    return work


def process(*arguments):
    """A whole Python process, start-up included."""
    return lambda: (
        "" * len(subprocess.check_output([sys.executable, *arguments], stderr=subprocess.DEVNULL))
    )


def our_command(name, two_files=False):
    case, out = load(name, two_files), stored("out")
    options = [
        "--id",
        "id",
        "--out",
        out,
        "--compare",
        ",".join(map("=".join, case.compare.items())),
    ]
    options += [part for rule in case.block for part in ("--block", ",".join(rule))]
    run = process(
        "-m", "lcformula", "link" if two_files else "dedupe", *_files(name, two_files), *options
    )
    return _scored(case, out / "clusters.csv", run)


def splink_script(name, two_files=False):
    case, out = load(name, two_files), stored("splink.csv")
    script = f"""
from types import SimpleNamespace
import pandas as pd
from tests.benchmarks import splink_peer
frames = [pd.read_csv(path, dtype=str) for path in {_files(name, two_files)}]
case = SimpleNamespace(records=frames[0], files=frames, compare={case.compare},
    block={case.block}, training={case.training}, sure={case.sure}, recall={case.recall})
links, clusters = splink_peer.linkage(case, "fast")
links.to_csv({str(stored("splink-links.csv"))!r})
clusters.to_csv({str(out)!r})"""
    return _scored(case, out, process("-c", script))


def fit_command(name, *options):
    tables.table(name).to_csv(stored("table.csv"), index=False)
    options = [option.format(stored("output")) for option in options]
    return process("-m", "lcformula", "fit", stored("table.csv"), "--counts", "count", *options)


def _scored(case, clusters, run):
    def work():
        start = time.perf_counter()
        run()
        seconds = time.perf_counter() - start
        return clusters_f1(case, pd.read_csv(clusters)), seconds

    return work


FEATURES = {
    "links": lambda out, records: out.links,
    "summary": lambda out, records: out.summary(),
    "report": lambda out, records: out.report(),
    "pairs_above": lambda out, records: out.pairs_above(0.01),
    "explain": lambda out, records: out.explain(0, 1),
    "quality": lambda out, records: out.quality("sex"),
    "count_people": lambda out, records: out.count_people(),
    "draws": lambda out, records: list(out.draws(5)),
    "review_sample": lambda out, records: out.review_sample(300),
    "previous": lambda out, records: lcf.dedupe(records, id="id", previous=out).clusters,
}


def feature(name, what):
    """The first use of a feature, after a linkage of all but a hundredth of the records."""
    records = load(name).records
    FEATURES["report"](lcf.dedupe(records[:400], id="id"), records)

    def work():
        out = lcf.dedupe(records[: len(records) * 99 // 100], id="id")
        len(out.clusters)
        start = time.perf_counter()
        FEATURES[what](out, records)
        return "", time.perf_counter() - start

    return work
