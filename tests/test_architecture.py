import ast
import subprocess
import sys

from tests.support import ROOT

# From the top down. A module may import from its own row and those below.
LAYERS = [
    {"cli", "__main__"},
    {"linkage"},
    {"reporting"},
    {"selection", "simulation", "persistence", "migrations"},
    {"model", "results"},
    {"inference", "diagnostics", "decision", "tables"},
    {"estimation"},
    {"components"},
    {"formula", "patterns", "datasets"},
    {"files", "exceptions", "limits", "_typing", "__version__"},
]
# Two methods of the results hand over to a layer above, which they load on use.
HANDOVERS = {("results/fitted.py", "reporting"), ("results/fitted.py", "persistence")}
# The folders of linkage, from the bottom up. Its other modules stand above them all.
FLOORS = [
    "schema",
    "records",
    "compare",
    "survey",
    "blocking",
    "resolve",
    "model",
    "engines",
    "review",
    "analysis",
]


def imports(folder):
    """Each module's path in a folder, and the dotted parts of each name it imports from there."""
    package = folder.split("/")
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                for parts in (f"{node.module}.{alias.name}".split(".") for alias in node.names):
                    if parts[: len(package)] == package:
                        yield path.relative_to(ROOT / folder), parts[len(package) :]


def test_imports_point_downward():
    depth = {name: place for place, layer in enumerate(LAYERS) for name in layer}
    upward = {
        (path.as_posix(), target[0])
        for path, target in imports("lcformula")
        if depth[target[0]] < depth[path.parts[0].removesuffix(".py")]
    }
    assert upward == HANDOVERS


def test_imports_point_downward_within_linkage():
    def floor(name):
        return FLOORS.index(name) if name in FLOORS else len(FLOORS)

    found = list(imports("lcformula/linkage"))
    assert {path.parts[0] for path, _ in found if len(path.parts) > 1} == set(FLOORS)
    assert not [(path, to) for path, to in found if floor(to[0]) > floor(path.parts[0])]


def test_a_fit_loads_no_record_or_plotting_library():
    script = (
        "import sys, lcformula as lcf;"
        "lcf.lca('1', lcf.datasets.load('cancer_dob').data, freq_weights='count').fit().summary();"
        "print([m for m in ('rapidfuzz', 'matplotlib', 'pyspark') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
