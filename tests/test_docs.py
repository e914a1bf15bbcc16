"""The examples in the README, the docs and examples/ run as written, and print what is shown."""

import re
import runpy
import shlex
import shutil
from decimal import Decimal

import pytest

from lcformula.cli import main
from tests.manual import run_examples
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e-\d+)?")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def assert_same_output(printed, shown):
    """Another machine's arithmetic may move a number by a thousandth, or in its last digit."""
    printed, shown = (text.replace(",", "") for text in (printed, shown))
    assert NUMBER.sub("0", printed).split() == NUMBER.sub("0", shown).split()
    for found, stated in zip(NUMBER.finditer(printed), NUMBER.finditer(shown), strict=True):
        last_digit = 10.0 ** Decimal(stated[0]).as_tuple().exponent
        assert float(found[0]) == pytest.approx(float(stated[0]), rel=1e-3, abs=1.01 * last_digit)


def commands(page):
    script = "".join(blocks(page, "sh")).replace("\\\n", " ")
    return re.findall(r"(?:^|\.venv/bin/)lcformula (.*)", script, re.M)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "python")], ids=lambda page: page.name
)
def test_python(page, tmp_path, monkeypatch, request):
    if page.name == "spark.md":
        request.getfixturevalue("spark")
    if page.name == "splink.md":
        pytest.importorskip("splink", reason="Splink is in the peers extra")
    monkeypatch.chdir(tmp_path)
    examples = list(run_examples(page.read_text(encoding="utf-8")))
    assert len(examples) == len(blocks(page, "python"))
    for example, printed, figure in examples:
        if example["printed"] is not None:
            assert_same_output(printed, example["printed"])
        if example["picture"]:
            assert figure is not None and (page.parent / example["picture"]).exists()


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
