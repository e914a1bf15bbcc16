import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import lcformula as lcf

NAMES = [f"f{i}" for i in range(1, 41)]
TABLE = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (200, 40)), columns=NAMES)
ALL_FIELDS = f"({' + '.join(NAMES)})"


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("f1:f2 + " * 3000 + "1", "Characters"),
        ("(" * 50 + "f1" + ")" * 50, "Nested"),
        (f"{ALL_FIELDS}**999999999", "Terms"),
        ("*".join(NAMES), "Terms"),
        (":".join(NAMES), "Lower-order"),
        (f"{ALL_FIELDS}**2", "Patterns of one dependent group"),
        (f"({' + '.join(NAMES[:16])})**3", "Entries"),
    ],
    ids=range(7),
)
def test_formulas(formula, message):
    with pytest.raises(lcf.LimitError, match=message):
        lcf.lca(formula, TABLE)


def test_a_long_sum_within_the_limits_works():
    terms = " + ".join(["f1:f2", "f2:f3", "f4:f5"] * 500)
    assert lcf.lca(terms, TABLE).nparams == 81 + 3


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on address space is Linux's")
def test_refusal_comes_before_the_memory_is_taken():
    script = f"""
import resource, pandas as pd, lcformula as lcf
lca, used = lcf.lca, int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()
table = pd.DataFrame([[0] * 40, [1] * 40], columns={NAMES})
resource.setrlimit(resource.RLIMIT_AS, (used + 2**28, -1))
lca('{ALL_FIELDS}**20', table)
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "LimitError" in process.stderr


def test_tables_and_records(people):
    with pytest.raises(lcf.LimitError, match="Levels of field 'f1'"):
        lcf.lca("f1 + f2 + f3", TABLE.assign(f1=range(200)))
    with pytest.raises(lcf.LimitError, match="Classes"):
        lcf.lca("1", TABLE, classes=1000)
    with pytest.raises(lcf.LimitError, match="a value of 'last'"):
        lcf.dedupe(people.assign(last="x" * 20_000), id="id")
    with pytest.raises(lcf.LimitError, match="past max_pairs=1,000"):
        lcf.dedupe(people, id="id", block="all", max_pairs=1000)
