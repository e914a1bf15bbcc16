"""The examples in the README, the docs and examples/ run as written."""

import re
import runpy
import shlex
import shutil

import matplotlib.pyplot as plt
import pytest

from lcformula.cli import main
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def commands(page):
    script = "".join(blocks(page, "sh")).replace("\\\n", " ")
    return re.findall(r"(?:^|\.venv/bin/)lcformula (.*)", script, re.M)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "python")], ids=lambda page: page.name
)
def test_python(page, tmp_path, monkeypatch, request):
    if page.name == "spark.md":
        request.getfixturevalue("spark")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), names)
    plt.close("all")
    assert "lcf" in names


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda page: page.name)
def test_commands(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    for command in commands(page):
        assert main(shlex.split(command)) == 0, command


def test_table_1(capsys):
    runpy.run_path(str(ROOT / "examples" / "table_1.py"))
    prevalences = re.findall(r"^Prevalence +(0.*)", capsys.readouterr().out, re.M)
    assert prevalences[0].split() == ["0.4415", "0.4364", "0.9548", "0.7151", "0.9258", "0.7768"]
    assert len(prevalences) == 2
