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
from tests.benchmarks.records import DATASETS, households


def _path(name):
    return Path(os.environ["BENCHMARK_FOLDER"], name)


def store(name):
    """Made in a process of its own, so that making the data counts in no one's memory."""
    if not _path(name).exists():
        case = households(10_000_000) if name == "households_10m" else DATASETS[name]()
        if name == "households_10m":
            case = case._replace(
                block=[
                    ["first", "last", "sex"],
                    ["dob", "last:1", "sex"],
                    ["street", "zip"],
                    ["phone"],
                ]
            )
        else:
            for path, frame in zip(
                _files(name, False) + _files(name, True),
                [case.records, *_halves(case)],
                strict=True,
            ):
                frame.to_csv(path, index=False)
        _path(name).write_bytes(pickle.dumps(case))
    return lambda: ""


def _files(name, two_files):
    return [
        str(_path(f"{name}{part}.csv")) for part in (["-left", "-right"] if two_files else [""])
    ]


def _load(name):
    with _path(name).open("rb") as file:
        return pickle.load(file)


def _halves(case):
    return [case.records[case.records["id"] % 2 == side] for side in (0, 1)]


def _quality(case, links, two_files=False, estimate=None):
    entity = case.truth.to_numpy()
    links = links.sort_values("score", ascending=False)
    found = (entity[links["left_id"].astype(int)] == entity[links["right_id"].astype(int)]).cumsum()
    if two_files:
        pairs = case.truth[::2].value_counts().mul(case.truth[1::2].value_counts()).sum()
    else:
        pairs = case.truth.value_counts().pipe(lambda sizes: sizes * (sizes - 1) // 2).sum()
    f1 = 2 * found / (np.arange(len(found)) + 1 + pairs)
    best = f1[~links["score"].duplicated(keep="last")].max()
    aside = (
        f"{best:.4f} at its best higher threshold"
        if estimate is None
        else f"{estimate:,.0f} estimated"
    )
    return f"F1 {f1[-1]:.4f}, {len(links) - found[-1]:,} false ({aside})"


def ours(name, own_blocking, two_files=False):
    case = _load(name)
    frames = _halves(case) if two_files else [case.records, None]
    block = None if own_blocking else case.block
    lcf.dedupe(case.records[:400], id="id", compare=case.compare)

    def work():
        start = time.perf_counter()
        out = lcf.link(*frames, id="id", compare=case.compare, block=block)
        assert len(out.clusters) == len(case.records)
        seconds, pairs = time.perf_counter() - start, out._comparisons.candidates.sum()
        return (
            f"{_quality(case, out.links, two_files, out.errors['false_links'])}, {pairs:,} pairs",
            seconds,
        )

    return work


def splink(name, two_files=False):
    from tests.benchmarks import splink_peer

    case = _load(name)
    frames = _halves(case) if two_files else None

    def work():
        start = time.perf_counter()
        links = splink_peer.links(case, frames)
        seconds = time.perf_counter() - start
        return _quality(case, links, two_files), seconds

    return work


def process(*arguments):
    """A whole Python process, start-up included."""
    return lambda: (
        "" * len(subprocess.check_output([sys.executable, *arguments], stderr=subprocess.DEVNULL))
    )


def our_command(name, two_files=False):
    case, out = _load(name), _path("out")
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
    return _scored(case, out / "links.csv", run, two_files)


def splink_script(name, two_files=False):
    case, out = _load(name), _path("splink.csv")
    script = f"""
from types import SimpleNamespace
import pandas as pd
from tests.benchmarks import splink_peer
frames = [pd.read_csv(path, dtype=str) for path in {_files(name, two_files)}]
case = SimpleNamespace(records=frames[0], compare={case.compare},
    block={case.block}, training={case.training})
splink_peer.links(case, frames).to_csv({str(out)!r})"""
    return _scored(case, out, process("-c", script), two_files)


def fit_command(name, *options):
    tables.table(name).to_csv(_path("table.csv"), index=False)
    options = [option.format(_path("output")) for option in options]
    return process("-m", "lcformula", "fit", _path("table.csv"), "--counts", "count", *options)


def _scored(case, links, run, two_files):
    def work():
        start = time.perf_counter()
        run()
        seconds = time.perf_counter() - start
        return _quality(case, pd.read_csv(links), two_files), seconds

    return work
