import os
import shlex
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import lcformula as lcf
from lcformula.cli import main
from lcformula.cli.arguments import build_parser
from tests.support import entities, table_t


class Outcome(NamedTuple):
    status: int
    out: str
    error: str


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder, and gives its status, its output and its errors."""
    monkeypatch.chdir(tmp_path)

    def run(command):
        try:
            status = main(shlex.split(command))
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


def test_fit(run, tmp_path):
    lcf.datasets.load("hospital_ssn").data.to_csv("t.csv", index=False)
    status, out, _ = run(
        "fit t.csv 'zip:tel | M==1' --counts count --false-match .001 --save m.json --report r.html"
    )
    assert status == 0 and "2,956.77" in out and "False match" in out
    assert lcf.read_json("m.json").prevalence == pytest.approx(0.8588, abs=1e-4)
    assert "Methods" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_fit_options(run):
    assert "1,615.24" in run("fit inventors_2 --blocked-on first_name --blocked-on last_name").out
    assert "first_name:sex | M==0" in run("fit cancer_dob --select").out
    assert r"\toprule" in run("fit cancer_dob --fixed u(sex)=0.5 --accuracy --format latex").out
    assert run("fit inventors_2").error.startswith("lcformula: warning: The maximum merely splits")


def test_a_search_for_terms_allows_for_clusters(run):
    answers = lcf.Scenario(0.4, [0.8] * 5, [0.15] * 5).simulate(300)
    answers.loc[answers.index.repeat(8)].to_csv("answers.csv", index_label="family")
    assert "+ (" in run("fit answers.csv y1+y2+y3+y4+y5 --select").out
    status, out, _ = run("fit answers.csv --select --cluster family")
    assert status == 0 and "cluster" in out and "+ (" not in out


def test_from_records_to_reviewed_links(run, people, deduped, tmp_path):
    people.to_csv("people.csv", index=False)
    assert run("dedupe people.csv --id id --out out --sample 100").status == 0
    written = {path.name for path in (tmp_path / "out").iterdir()}
    assert {"links.csv", "clusters.csv", "model.json", "report.html"} < written
    np.testing.assert_allclose(
        np.sort(pd.read_csv("out/links.csv")["score"]), np.sort(deduped.links["score"])
    )

    sample, truth = pd.read_csv("out/sample.csv"), entities(people)
    is_match = truth[sample["left_id"]].to_numpy() == truth[sample["right_id"]].to_numpy()
    sample.assign(match=is_match).to_csv("done.csv", index=False)
    status, out, _ = run("dedupe people.csv --id id --out out --reviewed done.csv --refit")
    assert status == 0 and "precision" in out

    assert run("dedupe people.csv --id id --out again --model out/model.json").status == 0
    pd.testing.assert_frame_equal(
        pd.read_csv("again/links.csv"), pd.read_csv("out/links.csv"), atol=0.1
    )


def test_link(run, two_files):
    two_files[0].assign(note="é").to_csv("a.csv", index=False, encoding="utf-16")
    two_files[1].rename(columns={"id": "key", "last": "nom"}).to_csv("b.csv", index=False, sep=";")
    status, out, _ = run(
        "link a.csv b.csv --id id/key --out out --one-to-one --encoding=utf-16,utf-8 "
        "--compare first=given_name,last/nom=surname,dob=date,zip=postcode "
        "--block dob --block last:3,zip"
    )
    assert status == 0 and "last:3 + zip" in out
    assert pd.read_csv("out/links.csv")["right_id"].is_unique


@pytest.mark.parametrize(
    ("options", "fields"),
    [
        ("--cluster School_ID --distal M --prevalence-formula site", ["y1", "y2", "y3", "y4"]),
        ("--distal school_id --labels M --prevalence-formula site", ["y1", "y2", "y3", "y4"]),
        ("y1+y2+y3 --cluster school_id", ["y1", "y2", "y3"]),
    ],
)
def test_columns_that_other_options_name_are_no_fields(run, options, fields):
    rows = lcf.Scenario(0.3, m=[0.9] * 4, u=0.1).simulate(600, truth=True)
    rows = rows.assign(school_id=rows.index // 20, site=rows.index % 2)
    rows.assign(M=rows["M"].where(rows.index < 60)).to_csv("t.csv", index=False)
    assert run(f"fit t.csv {options} --save m.json").status == 0
    assert list(lcf.read_json("m.json").m.index) == fields


def test_a_named_input_is_never_overwritten(run, two_files):
    two_files[0].to_csv("a.csv", index=False)
    assert run("dedupe a.csv --id id --out out").status == 0
    assert "is an input" in run("resolve old=out/clusters.csv a.csv --id id --out out").error


def test_a_profile_names_two_files(run, two_files):
    two_files[0].to_csv("a.csv", index=False)
    two_files[1].to_csv("b.csv", index=False)
    status, out, _ = run("profile cohort=a.csv deaths=b.csv --id id")
    assert status == 0 and "cohort" in out and "deaths" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit nowhere.csv", "no file"),
        ("fit t.csv", "--counts"),
        ("fit t.csv --counts cuont", "Did you mean 'count'"),
        ("fit t.csv --counts count --save t.csv", "is an input"),
        ("fit t.csv --counts count --report no/r.html", "no folder"),
        ("fit t.csv --counts count --fixed a", "NAME=VALUE"),
        ("fit t.csv --counts count --encoding klingon", "klingon"),
        ("fit . --counts count", "directory"),
        ("dedupe t.csv --id a --out o", "--compare"),
        ("dedupe t.csv --out o", "--id"),
        ("dedupe t.csv --id a --out o --explain 1 2 3", "--explain"),
        ("resolve a=t.csv b=t.csv --id a --out o --glm y~x --glm-files a,c", "--glm-files"),
        ("dedupe t.csv --id a --out o --model t.csv", "damaged"),
    ],
)
def test_mistakes_get_one_line(run, arguments, message):
    table_t().to_csv("t.csv", index=False)
    status, out, error = run(arguments)
    assert status and not out
    assert error.startswith("lcformula: error:") and error.count("\n") == 1 and message in error


@pytest.mark.parametrize("command", ["fit", "dedupe", "link", "resolve", "profile"])
def test_the_example_in_the_help_is_a_valid_command(run, command):
    status, out, _ = run(f"{command} --help")
    program, *arguments = shlex.split(out.splitlines()[-1])
    assert (status, program) == (0, "lcformula")
    assert build_parser().parse_args(arguments).command == command


def test_help_and_import_load_nothing_heavy():
    script = (
        "import sys; from lcformula.cli.arguments import build_parser;"
        "build_parser(); print('numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_any_field_name_prints_on_any_console(tmp_path):
    table_t().rename(columns={"a": "姓"}).to_csv(tmp_path / "t.csv", index=False)
    command = [sys.executable, "-m", "lcformula", "fit", tmp_path / "t.csv", "--counts", "count"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert rb"\u59d3" in printed
