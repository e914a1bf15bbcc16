"""Run the Python examples of a page of the manual.

A ``text`` block right after an example is what it prints, and a picture right after either is the
figure that it draws. ``python -m tests.manual docs/PAGE.md`` writes both afresh.
"""

import contextlib
import io
import re
import sys
import tempfile
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import lcformula as lcf

EXAMPLE = re.compile(
    r"^```python\n(?P<code>.*?)^```\n"
    r"(?:\n```text\n(?P<printed>.*?)^```\n)?"
    r"(?:\n!\[[^\n]*\]\((?P<picture>[^)]+)\))?",
    re.MULTILINE | re.DOTALL,
)


def run_examples(text):
    """Yield each example's match, what it printed, and its figure or None. They share names."""
    names = {}
    for example in EXAMPLE.finditer(text):
        printed = io.StringIO()
        with (
            contextlib.redirect_stdout(printed),
            pd.option_context("display.width", 120, "display.max_columns", 20),
        ):
            exec(example["code"], names)
        lines = [f"{line.rstrip()}\n" for line in printed.getvalue().splitlines()]
        yield example, "".join(lines), plt.gcf() if plt.get_fignums() else None
        plt.close("all")


def refresh(page):
    text, pieces, end = page.read_text(encoding="utf-8"), [], 0
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for example, printed, figure in run_examples(text):
            if example["printed"] is not None:
                pieces += [text[end : example.start("printed")], printed]
                end = example.end("printed")
            if example["picture"]:
                figure.savefig(page.parent / example["picture"], dpi=100)
    page.write_text("".join(pieces) + text[end:], encoding="utf-8")


if __name__ == "__main__":
    plt.switch_backend("Agg")
    warnings.simplefilter("always", lcf.LcformulaWarning)
    for name in sys.argv[1:]:
        refresh(Path(name).resolve())
