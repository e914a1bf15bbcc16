"""lcformula beside its peers: ``python -m tests.benchmarks [GROUP ...]``.

Needs the ``peers`` extra, and for poLCA an ``Rscript`` that has it. Each job runs in a process of
its own. Short jobs are warmed up once and then timed several times, for the median.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from importlib import import_module

from tests.benchmarks import linkages, on_spark, tables
from tests.benchmarks.records import DATASETS, REAL, TWO_FILES

STEPMIX_ONCE = ("StepMix, 1 start", tables.stepmix_fit, "ssn")
STEPMIX_SCRIPT = (
    "import pandas as pd; from stepmix import StepMix;"
    "d = pd.read_csv('lcformula/datasets/hospital_ssn.csv');"
    "StepMix(2, measurement='binary').fit(d.iloc[:, :5], sample_weight=d['count'])"
)


def _classes(name, classes):
    peers = [
        ("StepMix, 10 starts", tables.stepmix_fit, name, classes, 10),
        ("poLCA, 10 starts", tables.polca_fit, name, classes, 10),
    ]
    return name, (tables.our_fit, name, "1", classes), *peers


def _records(name, halved=False):
    """Times are set against the fast Splink, and accuracy against the better of the two."""
    peers = [(f"Splink, {s}", linkages.splink, name, s, halved) for s in ("fast", "thorough")]
    title = f"link, halves of {name}" if halved else name
    return [
        (f"{title}, Splink's blocking", (linkages.ours, name, False, halved), *peers),
        (f"{title}, own blocking", (linkages.ours, name, True, halved), peers[0]),
    ]


# Each row is a title, our job, and the peers' named jobs. A job is a function and its arguments.
GROUPS = {
    "fits": [
        ("hospital_ssn, FS", (tables.our_fit, "ssn"), STEPMIX_ONCE),
        ("hospital_ssn, FSFM", (tables.our_fit, "ssn", "fm()"), STEPMIX_ONCE),
        ("hospital_ssn, LL", (tables.our_fit, "ssn", tables.LOG_LINEAR), STEPMIX_ONCE),
        ("hospital_ssn, GRE", (tables.our_fit, "ssn", tables.RANDOM_EFFECT), STEPMIX_ONCE),
        (
            "hospital_ssn, subclass",
            (tables.our_fit, "ssn", "subclass(zip, tel, last_name) | M==1"),
            STEPMIX_ONCE,
        ),
        (
            "590,128 raw rows",
            (tables.our_prevalence, "ssn rows"),
            ("recordlinkage ECM", tables.ecm_prevalence, "ssn rows"),
        ),
        *(
            (name, (tables.our_fit, name), ("StepMix, 12 starts", tables.stepmix_fit, name, 2, 12))
            for name in ("12 fields", "12 fields, blanks", "30 fields")
        ),
    ],
    "classes": [
        _classes("3 classes", 3),
        _classes("5 classes, blanks", 5),
        _classes("4 classes, blanks, covariates", 4),
    ],
    "features": [
        (
            "bootstrap, 3 classes",
            (tables.our_bootstrap, "3 classes", 100, 3),
            ("StepMix", tables.stepmix_bootstrap, "3 classes", 100, 3),
        ),
        (
            "predict, 32 rows",
            (tables.our_predict, "ssn"),
            ("StepMix", tables.stepmix_predict, "ssn"),
        ),
        (
            "predict, 590,128 rows",
            (tables.our_predict, "ssn rows"),
            ("StepMix", tables.stepmix_predict, "ssn rows"),
        ),
        *(
            (f"select, {name}", (tables.our_select, name))
            for name in ("ssn", "12 fields", "30 fields")
        ),
        *((f"report, {name}", (tables.our_report, name)) for name in ("ssn", "30 fields")),
    ],
    "real": [
        *(
            (name, (linkages.ours, name, True), ("Splink", linkages.splink, name, "given"))
            for name in REAL
        ),
        *((f"{name}, one to one", (linkages.ours, name, True, False, True)) for name in TWO_FILES),
    ],
    "records": [
        *(row for name in DATASETS if name not in REAL for row in _records(name)),
        *_records("households_20k", halved=True),
        *_records("households_1m", halved=True),
    ],
    "results": [
        (f"{what}, {name}", (linkages.feature, name, what))
        for what in linkages.FEATURES
        for name in ("households_20k", "households_1m")
    ],
    "commands": [
        (
            "lcformula fit",
            (linkages.process, "-m", "lcformula", "fit", "hospital_ssn"),
            ("StepMix script", linkages.process, "-c", STEPMIX_SCRIPT),
        ),
        *(
            (
                f"lcformula fit, {name} {' '.join(options[:2])}",
                (linkages.fit_command, name, *options),
            )
            for name in ("ssn", "ssn rows", "30 fields")
            for options in ([], ["--select"], ["--cov-type", "bootstrap"], ["--report", "{}"])
        ),
        *(
            (
                f"lcformula {command}, {name}",
                (linkages.our_command, name, command == "link"),
                ("Splink script", linkages.splink_script, name, command == "link"),
            )
            for command in ("dedupe", "link")
            for name in ("febrl3", "households_1m")
        ),
    ],
    "scale": [(name, (linkages.ours, name, True)) for name in ("households_1m", "households_10m")],
    "spark": [
        (
            "households_1m on Spark, own blocking",
            (on_spark.ours, "households_1m", True),
            ("Splink on Spark", on_spark.splink, "households_1m"),
        ),
        ("households_1m on Spark, Splink's blocking", (on_spark.ours, "households_1m", False)),
    ],
}


def measure(module, function, *arguments):
    """In the job's own process."""
    warnings.simplefilter("ignore")
    work, times = (
        getattr(import_module(f"{__package__}.{module}"), function)(*arguments),
        [],
    )
    began = time.perf_counter()
    while len(times) < 16 and time.perf_counter() - began < 8:
        start = time.perf_counter()
        result = work()
        quality, seconds = (
            result if isinstance(result, tuple) else (result, time.perf_counter() - start)
        )
        times.append(seconds)
        if len(times) == 1:
            peaks = [
                resource.getrusage(who).ru_maxrss
                for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
            ]
    print(json.dumps([statistics.median(times[1:] or times), max(peaks) / 2**20, quality]))


def run(function, *arguments):
    job = json.dumps([function.__module__.rpartition(".")[2], function.__name__, *arguments])
    done = subprocess.run(
        [sys.executable, "-m", __package__, "--job", job], capture_output=True, text=True
    )
    if done.returncode:
        return None, None, f"not run: {done.stderr.strip().splitlines()[-1]}"
    return json.loads(done.stdout.splitlines()[-1])


def describe(seconds, gigabytes, quality):
    return (
        quality
        if seconds is None
        else f"{seconds:.3g} s, {gigabytes:.2f} GB" + f"; {quality}" * bool(quality)
    )


def main(groups):
    print("| work | lcformula | peer | times as fast |\n|---|---|---|---|")
    for title, job, *peers in (row for group in groups for row in GROUPS[group]):
        if job[0] in (linkages.ours, linkages.feature, linkages.our_command, on_spark.ours):
            run(linkages.store, job[1])
        ours = run(*job)
        for name, *theirs in peers or [[None]]:
            peer = run(*theirs) if name else (None, None, "none")
            label = f"{name}: " if name else ""
            ratio = f"{peer[0] / ours[0]:.1f}" if peer[0] and ours[0] else ""
            print(
                f"| {title} | {describe(*ours)} | {label}{describe(*peer)} | {ratio} |",
                flush=True,
            )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--job"]:
        measure(*json.loads(sys.argv[2]))
    else:
        with tempfile.TemporaryDirectory() as os.environ["BENCHMARK_FOLDER"]:
            main(sys.argv[1:] or GROUPS)
