"""The command ``fit``: a latent class model of a table."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

from lcformula import datasets, limits
from lcformula.cli.shared_options import read_input, rule_targets
from lcformula.exceptions import DataError
from lcformula.files.ownership import refuse_overwriting
from lcformula.files.writing import write_files
from lcformula.formula.covariates import covariate_terms
from lcformula.formula.description import parse_dependence
from lcformula.model import LatentClassModel, lca
from lcformula.model_results import LatentClassResults
from lcformula.patterns.table import column_name
from lcformula.selection.forward import select
from lcformula.summaries.document import Summary


def run_fit(options: Namespace) -> str:
    """Fit the model, write any report and model file, and return the text to print."""
    refuse_overwriting([options.report, options.save], [options.table])
    if options.report and options.save and Path(options.report) == Path(options.save):
        raise DataError("--report and --save name the same file.")
    results = _fit(_build_model(options), options)
    summaries = [_summary(results, options)]
    rule = None
    if targets := rule_targets(options):
        rule = results.decision_rule(**targets)
        summaries.append(rule.summary())
    outputs = {}
    if options.report:
        outputs[options.report] = results.report(rule=rule).encode()
    if options.save:
        outputs[options.save] = results.to_json(data=options.save_data).encode()
    write_files(outputs)
    if options.posterior:
        summaries.append(results.posterior(seed=options.seed).summary())
    return "\n\n".join(getattr(summary, f"as_{options.format}")() for summary in summaries)


def _read_table(options: Namespace) -> tuple[pd.DataFrame, str | None]:
    """The table, and its column of counts. A file comes before a built-in table of its name."""
    if options.table in datasets.NAMES and not Path(options.table).exists():
        return datasets.load(options.table).data, options.counts or "count"
    expected_columns = [options.counts, *(options.fields or ())]
    return read_input(options.table, options, expected_columns), options.counts


def _fields(table: pd.DataFrame, counts: str | None, options: Namespace) -> list[str] | None:
    """The fields for ``lca``, or None where it can find them itself.

    It cannot know of the columns that are used only later: the clusters, the strata and the distal
    outcome. A fit drops the first two, but by then ``lca`` may have refused them as ids.
    """
    later_columns = [options.cluster, options.strata, options.distal]
    if options.fields is not None or not any(later_columns):
        return options.fields
    columns = [str(label) for label in table.columns]
    # lca has yet to refuse an absurd number of classes, for each of which terms are expanded.
    if parse_dependence(
        options.formula, columns, min(options.classes, limits.CLASSES)
    ).lists_fields:
        return None
    other_columns = [*later_columns, counts, options.weights, options.groups, options.label_weights]
    other_columns += options.labels or []
    if options.prevalence_formula is not None:
        other_columns += covariate_terms(options.prevalence_formula, columns)[0]
    reserved = {column_name(columns, name) for name in other_columns if name}
    return [name for name in columns if name not in reserved]


def _build_model(options: Namespace) -> LatentClassModel:
    table, counts = _read_table(options)
    return lca(
        options.formula,
        table,
        freq_weights=counts,
        fields=_fields(table, counts, options),
        missing=options.missing,
        blocked_on=options.blocked_on,
        labels=options.labels,
        label_weights=options.label_weights,
        classes=options.classes,
        prevalence_formula=options.prevalence_formula,
        groups=options.groups,
        weights=options.weights,
        positive=options.positive,
        na_values=options.na_values,
        fixed=dict(options.fixed or ()),
        equal=options.equal,
        priors=dict(options.prior or ()),
        about=options.about,
    )


def _fit(model: LatentClassModel, options: Namespace) -> LatentClassResults:
    settings: dict[str, Any] = {
        "seed": options.seed,
        "starts": options.starts,
        "mode": options.mode,
        "cov_type": options.cov_type,
    }
    if options.cluster or options.strata:
        design = {"groups": options.cluster, "strata": options.strata}
        settings["cov_type"] = "cluster"
        settings["cov_kwds"] = {role: column for role, column in design.items() if column}
    return select(model, **settings) if options.select else model.fit(**settings)


def _summary(results: LatentClassResults, options: Namespace) -> Summary:
    """The fit's summary, with the further tables that were asked for."""
    summary = results.summary()
    if results.path is not None:
        summary.tables["Search for terms"] = results.path.drop(columns="formula")
    if options.accuracy:
        summary.tables["Accuracy"] = results.accuracy().drop(columns="boundary")
    if options.gof_test:
        summary.tables["Bootstrap test of fit"] = results.gof_test(seed=options.seed)
    if options.distal:
        summary.tables[f"{options.distal} by class"] = results.distal(options.distal)
    return summary
