"""What each command does. Each returns the text to print."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import lcformula as lcf
from lcformula.files.writing import refuse_overwriting


def _read(path: str, options: Namespace, expect: Sequence[str | None]) -> Any:
    return lcf.read_table(
        path,
        encoding=options.encoding,
        separator={"\\t": "\t", "tab": "\t"}.get(options.separator, options.separator),
        header_row=options.header_row,
        sheet=options.sheet,
        expect=[name for name in expect if name],
    )


def _targets(options: Namespace) -> dict[str, float]:
    names = ("false_match", "false_nonmatch", "false_discovery", "probability")
    return {name: getattr(options, name) for name in names if getattr(options, name) is not None}


def fit(options: Namespace) -> str:
    refuse_overwriting(filter(None, [options.report, options.save]), [options.table])
    counts = options.counts
    if options.table in lcf.datasets.NAMES and not Path(options.table).exists():
        table, counts = lcf.datasets.load(options.table).data, counts or "count"
    else:
        table = _read(options.table, options, [counts, *(options.fields or ())])
    model = lcf.lca(
        options.formula,
        table,
        freq_weights=counts,
        fields=options.fields,
        missing=options.missing,
        blocked_on=options.blocked_on,
        labels=options.labels,
        label_weights=options.label_weights,
        classes=options.classes,
        prevalence_formula=options.prevalence_formula,
        fixed=dict(options.fixed or ()),
    )
    settings = {"starts": options.starts, "mode": options.mode, "cov_type": options.cov_type}
    results = (lcf.select if options.select else type(model).fit)(
        model, seed=options.seed, **settings
    )
    summary = results.summary()
    if results.path is not None:
        summary.tables["Search for terms"] = results.path.drop(columns="formula")
    if options.accuracy:
        summary.tables["Accuracy"] = results.accuracy().drop(columns="boundary")
    rule = results.decision_rule(**_targets(options)) if _targets(options) else None
    if options.report:
        results.report(options.report, rule=rule)
    if options.save:
        results.to_json(options.save)
    summaries = [summary, *([rule.summary()] if rule else [])]
    return "\n\n".join(getattr(each, f"as_{options.format}")() for each in summaries)
