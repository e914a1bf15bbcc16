import ast
import graphlib
import subprocess
import sys
from collections import Counter

from tests.support import ROOT

# From the top down. A module may import from its own row and those below.
LAYERS = [
    {"cli", "__main__"},
    {"linkage"},
    {"selection", "simulation", "loading", "migrations", "portable"},
    {"model", "model_results"},
    {"reporting", "saving"},
    {"results"},
    {"inference", "diagnostics", "decision", "summaries"},
    {"estimation"},
    {"components"},
    {"formula", "patterns", "datasets"},
    {"files", "exceptions", "limits", "_typing", "__version__"},
]
# The folders of linkage, from the bottom up. Its other modules stand above them all.
FLOORS = [
    "schema",
    "records",
    "compare",
    "inspection",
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
    assert not upward


def test_imports_point_downward_within_linkage():
    def floor(name):
        return FLOORS.index(name) if name in FLOORS else len(FLOORS)

    found = list(imports("lcformula/linkage"))
    assert {path.parts[0] for path, _ in found if len(path.parts) > 1} == set(FLOORS)
    assert not [(path, to) for path, to in found if floor(to[0]) > floor(path.parts[0])]


def test_no_modules_import_each_other_in_a_circle():
    needs = {}
    for path, target in imports("lcformula"):
        # The last part is a module in `from package import module`, and otherwise a name in one.
        needs.setdefault(path.with_suffix("").parts, set()).update([(*target,), (*target[:-1],)])
    order = list(graphlib.TopologicalSorter(needs).static_order())
    assert order.index(("results", "fitted")) < order.index(("model",))


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name
        for path in (ROOT / "lcformula").rglob("*.py")
        for node in ast.parse(path.read_text(encoding="utf-8")).body
        if isinstance(node, ast.ClassDef)
    )
    assert not [name for name, count in names.items() if count > 1]


def test_a_fit_loads_no_record_or_plotting_library():
    script = (
        "import sys, lcformula as lcf;"
        "lcf.lca('1', lcf.datasets.load('cancer_dob').data, freq_weights='count').fit().summary();"
        "print([m for m in ('rapidfuzz', 'matplotlib', 'pyspark') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
