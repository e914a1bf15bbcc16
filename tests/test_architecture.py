import ast
import subprocess
import sys

from tests.support import ROOT

# From the top down. A module may import from its own row and those below.
LAYERS = [
    {"cli", "__main__"},
    {"linkage"},
    {"reporting"},
    {"selection", "simulation", "persistence"},
    {"model", "results"},
    {"inference", "diagnostics", "decision", "tables"},
    {"estimation"},
    {"components"},
    {"formula", "patterns", "datasets"},
    {"files", "exceptions", "limits", "_typing", "__version__"},
]
# Two methods of the results hand over to a layer above, which they load on use.
HANDOVERS = {("results/fitted.py", "reporting"), ("results/fitted.py", "persistence")}


def test_imports_point_downward():
    depth = {name: place for place, layer in enumerate(LAYERS) for name in layer}
    upward = set()
    for path in (ROOT / "lcformula").rglob("*.py"):
        relative = path.relative_to(ROOT / "lcformula")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("lcformula"):
                for target in node.module.split(".")[1:2] or [alias.name for alias in node.names]:
                    if depth[target] < depth[relative.parts[0].removesuffix(".py")]:
                        upward.add((relative.as_posix(), target))
    assert upward == HANDOVERS


def test_a_fit_loads_no_record_or_plotting_library():
    script = (
        "import sys, lcformula as lcf;"
        "lcf.lca('1', lcf.datasets.load('cancer_dob').data, freq_weights='count').fit().summary();"
        "print([m for m in ('rapidfuzz', 'matplotlib', 'pyspark') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
