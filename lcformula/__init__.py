"""Record linkage and latent class models, with dependence written as a formula.

Find your job below, and call ``help()`` on the names beside it.

Deduplicate a list
    ``dedupe``, which returns a ``LinkageResults``.
Link a cohort to a registry
    ``link``, and then ``linked_glm`` for a regression that allows for wrong links.
Keep a register from year to year
    ``resolve``, with ``previous=`` and ``rulings=``.
Rate diagnostic tests without a gold standard
    ``lca(...).fit()``, which returns a ``LatentClassResults``, and then its ``accuracy``.
Find classes in a survey
    ``lca`` with ``classes=`` and ``weights=``, and ``compare_classes``.
Check a Splink model
    ``from_splink``, then ``lca`` and its results' ``dependence``.

``plots`` has the pictures, and ``datasets`` has data to try things on. In a terminal,
``lcformula --help`` lists the commands.

Examples
--------
>>> import lcformula as lcf
>>> records = lcf.datasets.people(1000)
>>> out = lcf.dedupe(records, id="id")
>>> out.clusters.columns.tolist()
['id', 'cluster', 'probability']

Among matches, agreement on the zip code and on the telephone go together:

>>> table = lcf.datasets.load("hospital_ssn").data
>>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
>>> round(res.prevalence, 2)
0.86
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, because statsmodels alone takes a second to import.
_HOMES = {
    "model": ["LatentClassModel", "lca"],
    "model_results": ["LatentClassResults"],
    "estimation.priors": ["beta_prior"],
    "selection.comparison": ["compare", "Comparison"],
    "selection.forward": ["select"],
    "selection.nested": ["lr_test", "compare_classes", "LikelihoodRatioTest"],
    "simulation.scenario": ["Scenario"],
    "simulation.study": ["Setting", "run_study"],
    "linkage.api": ["dedupe", "link", "resolve"],
    "linkage.regression": ["linked_glm"],
    "linkage.pipeline": ["Linker", "ComparedPairs"],
    "linkage.results": ["LinkageResults"],
    "linkage.blocking.keys": ["Prefix", "Phonetic"],
    "linkage.compare.comparators": [
        "Exact",
        "JaroWinkler",
        "EditDistance",
        "NumericDifference",
        "DateDifference",
        "Distance",
        "Custom",
    ],
    "linkage.compare.conditions": ["Conditions"],
    "loading": ["read_json"],
    "patterns.adapters": ["from_splink", "from_recordlinkage"],
    "decision.closed_forms": [
        "frequency_weights",
        "three_field_estimate",
        "FrequencyWeights",
        "ThreeFieldEstimate",
    ],
    "summaries.document": ["Summary"],
    "files.reading": ["read_table", "read_output"],
    "portable": ["PortableResults"],
    "results.posterior": ["Posterior"],
    "results.frames": ["Estimates"],
    "decision.rule": ["DecisionRule"],
    "diagnostics.evaluation": ["Evaluation"],
    "linkage.analysis.fitted": ["LinkedGLMResults"],
    "linkage.review.explanations": ["PairExplanation", "ClusterExplanation"],
    "linkage.review.truth": ["TruthEvaluation"],
    "linkage.inspection.profile": ["Profile"],
    "linkage.blocking.sizes": ["BlockingReport"],
    "exceptions": [
        "LcformulaError",
        "FormulaError",
        "DataError",
        "IdentificationError",
        "EstimationError",
        "DecisionError",
        "ModelFileError",
        "LimitError",
        "LcformulaWarning",
        "DataWarning",
        "ConvergenceWarning",
        "IdentificationWarning",
        "RivalOptimumWarning",
        "BoundaryWarning",
        "NoSecondClassWarning",
        "SplitOnFieldWarning",
    ],
}
_MODULES = {"datasets": "datasets", "exceptions": "exceptions", "plots": "reporting.plots"}
_NAMES = {name: home for home, names in _HOMES.items() for name in names}
__all__ = sorted([*_NAMES, *_MODULES])


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{_MODULES[name]}")
    if name in _NAMES:
        return getattr(import_module(f"{__name__}.{_NAMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
