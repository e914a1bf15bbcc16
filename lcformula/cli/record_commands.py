"""What each command does. Each returns the text to print."""

from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import lcformula as lcf
from lcformula.exceptions import DataError, listing
from lcformula.files.ownership import refuse_overwriting
from lcformula.files.writing import as_csv, write_files


def _read(path: str, options: Namespace, expect: Sequence[str | None], file: int = 0) -> Any:
    return lcf.read_table(
        path,
        encoding=options.encoding[min(file, len(options.encoding) - 1)],
        separator={"\\t": "\t", "tab": "\t"}.get(options.separator, options.separator),
        header_row=options.header_row,
        sheet=options.sheet,
        expect=[name for name in expect if name],
    )


def _targets(options: Namespace) -> dict[str, float]:
    names = ("false_match", "false_nonmatch", "false_discovery", "probability")
    return {name: getattr(options, name) for name in names if getattr(options, name) is not None}


def fit(options: Namespace) -> str:
    refuse_overwriting([options.report, options.save], [options.table])
    if options.report and options.save and Path(options.report) == Path(options.save):
        raise DataError("--report and --save name the same file.")
    counts = options.counts
    if options.table in lcf.datasets.NAMES and not Path(options.table).exists():
        table, counts = lcf.datasets.load(options.table).data, counts or "count"
    else:
        table = _read(options.table, options, [counts, *(options.fields or ())])
    fields, others = options.fields, {options.cluster, options.strata, options.distal} - {None}
    if others and fields is None:
        taken = {counts, options.weights, options.groups, *others}
        fields = [name for name in table.columns if name not in taken]
    model = lcf.lca(
        options.formula,
        table,
        freq_weights=counts,
        fields=fields,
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
    settings = {"starts": options.starts, "mode": options.mode, "cov_type": options.cov_type}
    if options.cluster or options.strata:
        design = {"groups": options.cluster, "strata": options.strata}
        settings |= {"cov_type": "cluster", "cov_kwds": {k: v for k, v in design.items() if v}}
    results = (lcf.select if options.select else type(model).fit)(
        model, seed=options.seed, **settings
    )
    summary = results.summary()
    if results.path is not None:
        summary.tables["Search for terms"] = results.path.drop(columns="formula")
    if options.accuracy:
        summary.tables["Accuracy"] = results.accuracy().drop(columns="boundary")
    if options.gof_test:
        summary.tables["Bootstrap test of fit"] = results.gof_test(seed=options.seed)
    if options.distal:
        summary.tables[f"{options.distal} by class"] = results.distal(options.distal)
    rule = results.decision_rule(**_targets(options)) if _targets(options) else None
    outputs = {options.report: results.report(rule=rule)} if options.report else {}
    outputs |= {options.save: results.to_json()} if options.save else {}
    write_files({path: text.encode() for path, text in outputs.items()})
    summaries = [summary, *([rule.summary()] if rule else [])]
    summaries += [results.posterior(seed=options.seed).summary()] if options.posterior else []
    return "\n\n".join(getattr(each, f"as_{options.format}")() for each in summaries)


def _named_paths(files: Sequence[str]) -> dict[str, str]:
    """From NAME=FILE, or from a file that goes by its own name."""
    named = {}
    for given in files:
        name, _, path = given.partition("=")
        if not path or Path(given).exists():
            name, path = Path(given).name.partition(".")[0], given
        if name in named:
            raise DataError(f"Two files go by the name {name!r}. Write NAME=FILE.")
        named[name] = path
    return named


def _linker(options: Namespace) -> tuple[Any, Callable[[str], Any], list[Any]]:
    """The cleaned files, what turns A/B into a name for each file, and the files as read."""
    names = []
    if options.command == "resolve" or len(options.files) > 2:
        named = _named_paths(options.files)
        names, options.files = list(named), list(named.values())
    ids = [options.id, *options.id.split("/")]
    frames = [_read(path, options, ids, file) for file, path in enumerate(options.files)]

    def column(name: str) -> Any:
        is_by_file = name.count("/") == len(frames) - 1 > 0 and name not in frames[0].columns
        return tuple(name.split("/")) if is_by_file else name

    compare = {column(name): kind for name, kind in options.compare or ()}
    for name, role, conditions in options.conditions or ():
        compare[name] = lcf.Conditions(*conditions, role=role)
    orders = options.date_order or [None]
    linker = lcf.Linker(
        *([dict(zip(names, frames, strict=True))] if names else frames),
        id=column(options.id),
        compare=compare or None,
        one_to_one=getattr(options, "one_to_one", False),
        unique=getattr(options, "unique", None),
        previous=getattr(options, "previous", None),
        rulings=getattr(options, "rulings", None),
        term_frequency=not getattr(options, "no_term_frequency", False),
        model=options.model,
        date_order=orders[0] if len(orders) == 1 else orders,
        nicknames=options.nicknames,
        placeholders=False if options.no_placeholders else options.placeholders,
        threads=options.threads,
        seed=options.seed,
    )
    return linker, column, frames


def profile(options: Namespace) -> str:
    return str(_linker(options)[0].profile)


def link(options: Namespace) -> str:
    from lcformula.linkage.outputs import DRAWS, OUTPUTS

    sample = Path(options.out, "sample.csv")
    inputs = [*options.files, *filter(None, [options.reviewed, options.model, options.nicknames])]
    inputs += options.rulings or []
    refuse_overwriting([Path(options.out, name) for name in OUTPUTS], inputs)
    if options.sample and sample.exists():
        raise DataError(f"{sample} exists and may hold decisions. Move it, or leave out --sample.")
    if options.refit and not options.reviewed:
        raise DataError("--refit needs --reviewed.")
    linker, column, frames = _linker(options)
    out = linker.run(
        options.block and [list(map(column, rule)) for rule in options.block],
        options.max_pairs,
        options.formula,
        _targets(options),
    )
    evaluation, texts = None, []
    if options.reviewed:
        evaluation = out.evaluate(options.reviewed)
        texts.append(str(evaluation))
        if options.refit:
            texts.append("That evaluation describes the links before the refit.")
            out, evaluation = out.refit(options.reviewed), None
    texts += map(str, _looks(out, options, frames))
    further, to_review = {}, options.review_page
    if options.sample:
        to_review = out.review_sample(options.sample, seed=options.seed)
        further[sample.name] = as_csv(to_review, byte_order_mark=True)
    if options.review_page is not None:
        further["review.html"] = out._review_page(to_review, options.show).encode()
    if options.draws is not None:
        drawn = dict(enumerate(out.draws(options.draws, seed=options.seed), 1))
        further[DRAWS] = as_csv(pd.concat(drawn, names=["draw"]).reset_index("draw"))
    out._save(options.out, evaluation, further)
    written = ", ".join(
        name for name in dict.fromkeys([*OUTPUTS, *further]) if Path(options.out, name).exists()
    )
    return "\n\n".join([str(out), *texts, f"Wrote {written} to {options.out}"])


def _looks(out: Any, options: Namespace, frames: Sequence[Any]) -> Iterator[Any]:
    """The explanations, tables and regression that were asked for."""
    names = out._engine.schema.file_names
    for ids in options.explain:
        if len(ids) > 2:
            raise DataError("--explain takes two ids, or a cluster's name.")
        records = [tuple(id.split(":", 1)) if options.command == "resolve" else id for id in ids]
        yield out.explain(*records) if len(ids) == 2 else out.explain(cluster=ids[0])
    if options.doubtful is not None:
        yield lcf.Summary("The most doubtful clusters", {"": out.doubtful(options.doubtful)})
    if options.quality_by:
        yield lcf.Summary("Quality by subgroup", {"": out.quality(options.quality_by)})
    if getattr(options, "glm", None):
        files = getattr(options, "glm_files", None) or names
        if len(files) != 2 or not set(files) <= set(names):
            raise DataError(f"--glm-files takes two of {listing(names)}.")
        left, right = (frames[names.index(name)] for name in files)
        yield lcf.linked_glm(
            options.glm, out, left, right, options.family, files=files, exposure=options.exposure
        ).summary()


dedupe = resolve = link
