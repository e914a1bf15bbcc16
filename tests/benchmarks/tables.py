"""Fits of pattern tables, by lcformula and by its peers.

Each job prepares its data and returns the work to time, which in turn returns its quality.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import lcformula as lcf

LOG_LINEAR = "(zip + tel + middle_initial + last_name)**2 | M"
RANDOM_EFFECT = "re(zip, tel, middle_initial, last_name) | M"


def _scenario(fields):
    rng = np.random.default_rng(fields)
    return lcf.Scenario(0.2, rng.uniform(0.6, 0.95, fields), rng.uniform(0.05, 0.4, fields))


def _survey(classes, fields, rows, blanks, covariates):
    """Binary answers from several classes, whose sizes may depend on two covariates."""
    rng = np.random.default_rng(classes + fields)
    x = np.column_stack([rng.normal(size=rows), rng.integers(0, 2, rows)])
    utility = covariates * x @ rng.normal(0, 0.7, (2, classes)) + rng.gumbel(size=(rows, classes))
    chances = rng.beta(1.2, 1.2, (classes, fields)).clip(0.05, 0.95)[utility.argmax(axis=1)]
    answers = pd.DataFrame(rng.random(chances.shape) < chances, dtype=float).add_prefix("y")
    answers = answers.mask(rng.random(chances.shape) < blanks)
    return (
        answers.assign(x1=x[:, 0], x2=x[:, 1], count=1) if covariates else answers.assign(count=1)
    )


def table(name):
    if name == "ssn":
        return lcf.datasets.load("hospital_ssn").data
    if name == "ssn rows":
        ssn = table("ssn")
        return (
            ssn.loc[ssn.index.repeat(ssn["count"])].sample(frac=1, random_state=0).assign(count=1)
        )
    if name == "12 fields":
        expected = _scenario(12).expected(1e6).iloc[:, :13]
        return expected.assign(count=np.random.default_rng(0).poisson(expected["count"]) + 1)
    if name == "30 fields":
        return _scenario(30).simulate(50_000, counts=True)
    if name == "12 fields, blanks":
        rows = _scenario(12).simulate(50_000).astype(float)
        rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.1)
        return rows.value_counts(dropna=False).reset_index()
    return {
        "3 classes": lambda: _survey(3, 8, 3000, 0, False),
        "5 classes, blanks": lambda: _survey(5, 12, 5000, 0.1, False),
        "4 classes, blanks, covariates": lambda: _survey(4, 10, 4000, 0.1, True),
    }[name]()


def _fields(data):
    return data.drop(columns=["count", "x1", "x2"], errors="ignore")


def _model(data, formula="1", classes=2):
    counts = None if (data["count"] == 1).all() else "count"
    options = {"prevalence_formula": "x1 + x2" if "x1" in data else None, "classes": classes}
    fields = list(_fields(data))
    return lambda: lcf.lca(formula, data, freq_weights=counts, fields=fields, **options)


def our_fit(name, formula="1", classes=2):
    model = _model(table(name), formula, classes)

    def work():
        res = model().fit()
        return f"llf {res.llf:,.2f}, {res.bse.count()} SEs"

    return work


def _stepmix(data, classes=2, starts=1):
    from stepmix import StepMix

    answers = _fields(data).to_numpy(dtype=float)
    options = {"measurement": "binary_nan" if np.isnan(answers).any() else "binary"}
    arguments = {"X": answers, "sample_weight": data["count"].to_numpy()}
    if "x1" in data:
        options |= {"structural": "covariate", "structural_params": {"method": "newton-raphson"}}
        arguments["Y"] = data[["x1", "x2"]].to_numpy()
    return StepMix(
        classes, n_init=starts, random_state=0, verbose=0, progress_bar=0, **options
    ), arguments


def stepmix_fit(name, classes=2, starts=1):
    data = table(name)
    if "x1" not in data:
        data = data.groupby(list(_fields(data)), dropna=False, as_index=False).sum()
    model, arguments = _stepmix(data, classes, starts)
    return lambda: f"llf {model.fit(**arguments).lower_bound_ * data['count'].sum():,.2f}"


def polca_fit(name, classes, starts):
    """Timed inside R, so the work returns its own time too."""
    data = table(name)
    answers = _fields(data)
    script = f"""
        suppressMessages(library(poLCA)); set.seed(1); d <- read.csv(commandArgs(TRUE)[1])
        f <- cbind({", ".join(answers)}) ~ {"x1 + x2" if "x1" in data else "1"}
        t <- system.time(r <- poLCA(f, d, nclass={classes},
            nrep={starts}, na.rm=FALSE, verbose=FALSE))
        cat(t[["elapsed"]], sprintf("%.2f", r$llik))"""

    def work():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "answers.csv")
            data.assign(**(answers + 1)).to_csv(path, index=False)
            seconds, llf = subprocess.check_output(
                ["Rscript", "-e", script, path], text=True
            ).split()
        return f"llf {float(llf):,.2f}", float(seconds)

    return work


def our_prevalence(name):
    rows = _fields(table(name))
    return lambda: f"prevalence {lcf.lca('1', rows).fit().prevalence:.4f}"


def ecm_prevalence(name):
    from recordlinkage import ECMClassifier

    rows = _fields(table(name))

    def work():
        model = ECMClassifier(max_iter=1000, atol=1e-6)
        model.fit(rows)
        return f"prevalence {model.p:.4f}"

    return work


def our_bootstrap(name, replicates, classes):
    res = _model(table(name), classes=classes)().fit()
    return lambda: f"{len(res.bootstrap(replicates)[2])} refits"


def stepmix_bootstrap(name, replicates, classes):
    model, arguments = _stepmix(table(name), classes)
    model.fit(**arguments)
    arguments |= {"n_repetitions": replicates, "progress_bar": False}
    return lambda: f"{len(model.bootstrap(**arguments)[1])} refits"


def our_predict(name):
    res, rows = _model(table("ssn"))().fit(), _fields(table(name))
    return lambda: f"mean {res.predict(rows).mean():.3f}"


def stepmix_predict(name):
    model, arguments = _stepmix(table("ssn"))
    model.fit(**arguments)
    rows = _fields(table(name)).to_numpy()
    return lambda: f"mean {model.predict_proba(rows)[:, model.weights_.argmin()].mean():.3f}"


def our_select(name):
    model = _model(table(name))
    return lambda: f"{len(lcf.select(model()).path) - 1} steps"


def our_report(name):
    res = _model(table(name))().fit()
    return lambda: f"{len(res.report()) // 1000} kB"
