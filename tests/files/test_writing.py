import os
import signal
import subprocess
import sys

import pytest

import lcformula as lcf
from lcformula.cli import main
from tests.support import table_t

OUTPUTS = ("links.csv", "review.csv", "clusters.csv", "model.json", "report.html")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_save_leaves_earlier_results_whole(people, deduped, tmp_path, monkeypatch, fault):
    lcf.dedupe(people[:300], id="id").save(tmp_path)
    before = contents(tmp_path)

    def fail(path, content):
        path.write_text(content[:10].decode())
        raise fault

    monkeypatch.setattr("pathlib.Path.write_bytes", fail)
    with pytest.raises(type(fault)):
        deduped.save(tmp_path)
    assert contents(tmp_path) == before


def test_inputs_are_never_overwritten(people, tmp_path):
    people[:300].to_csv(tmp_path / "links.csv", index=False)
    table_t().to_csv(tmp_path / "t.csv", index=False)
    before = contents(tmp_path)
    out = lcf.dedupe(tmp_path / "links.csv", id="id")
    res = lcf.lca("1", tmp_path / "t.csv", freq_weights="count").fit()
    for write, path in [
        (out.save, ""),
        (out.fit.to_json, "links.csv"),
        (res.report, "t.csv"),
        (res.to_json, "t.csv"),
    ]:
        with pytest.raises(lcf.DataError, match="is an input"):
            write(tmp_path / path)
    assert contents(tmp_path) == before


@pytest.fixture
def saved(people, tmp_path):
    lcf.dedupe(people[:300], id="id").save(tmp_path)
    return tmp_path


@pytest.mark.parametrize("locked", OUTPUTS)
def test_a_locked_file_leaves_the_whole_set_as_it_was(deduped, saved, monkeypatch, locked):
    (saved / "review.csv").unlink()
    before, replace = contents(saved), os.replace

    def replace_unless_locked(source, target):
        if target.name == locked:
            raise PermissionError(13, "In use", str(target))
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_unless_locked)
    with pytest.raises(PermissionError):
        deduped.save(saved)
    assert contents(saved) == before


def test_a_terminated_run_leaves_no_partial_files(saved):
    before = contents(saved)
    script = """
import os, signal, sys
from lcformula.files.writing import write_files
replace = os.replace
os.replace = lambda *paths: (replace(*paths), os.kill(os.getpid(), signal.SIGTERM))
write_files({f"{sys.argv[1]}/{name}": b"new" for name in ("links.csv", "clusters.csv")})
"""
    assert subprocess.run([sys.executable, "-c", script, saved]).returncode == -signal.SIGTERM
    assert contents(saved) == before


@pytest.mark.parametrize("has_report", [True, False])
def test_untouched_results_are_replaced(deduped, saved, has_report):
    if not has_report:
        (saved / "report.html").unlink()
    deduped.save(saved)
    assert len(lcf.read_output(saved / "clusters.csv")) == 4000
    assert sorted(contents(saved)) == sorted(OUTPUTS)


EDITS = {
    "a column of decisions": ("review.csv", lambda text: text.replace("\n", ",match\n", 1)),
    "a false link removed": ("links.csv", lambda text: text[: text.rstrip().rindex("\n") + 1]),
    "a cluster changed": ("clusters.csv", lambda text: text + "1,2\n"),
    "a sentence added": ("report.html", lambda text: text.replace("</h1>", "</h1>Checked.")),
    "a formula changed": (
        "model.json",
        lambda text: text.replace('"formula": "', '"formula": "1+'),
    ),
}


@pytest.mark.parametrize("edit", EDITS)
def test_edited_results_are_kept(edit, deduped, people, saved, tmp_path_factory, capsys):
    name, change = EDITS[edit]
    (saved / name).write_text(change((saved / name).read_text()))
    before, source = contents(saved), tmp_path_factory.mktemp("input") / "people.csv"
    with pytest.raises(lcf.DataError, match=f"{name} .* may hold decisions"):
        deduped.save(saved)
    people[:300].to_csv(source, index=False)
    assert main(["dedupe", str(source), "--id", "id", "--out", str(saved)]) == 1
    assert "may hold decisions" in capsys.readouterr().err
    assert contents(saved) == before


def test_no_method_writes_over_a_sample_or_a_table_that_was_read(people, tmp_path):
    people[:300].to_csv(tmp_path / "clusters.csv", index=False)
    out = lcf.dedupe(lcf.read_table(tmp_path / "clusters.csv"), id="id")
    out.review_sample(20, tmp_path / "sample.csv")
    before = contents(tmp_path)
    with pytest.raises(lcf.DataError, match="will not be overwritten"):
        out.save(tmp_path)
    for write in (out.report, out.fit.report, out.fit.to_json):
        for name in before:
            with pytest.raises(lcf.DataError, match="will not be overwritten"):
                write(tmp_path / name)
    assert contents(tmp_path) == before


def test_a_fit_writes_its_report_and_model_together(tmp_path):
    files = ["--report", str(tmp_path / "r.html"), "--save", str(tmp_path / "no" / "m.json")]
    assert main(["fit", "hospital_ssn", *files]) == 1
    assert not contents(tmp_path)
