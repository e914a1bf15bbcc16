"""The commands that read records: ``dedupe``, ``link``, ``resolve`` and ``profile``."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from lcformula.cli.shared_options import read_input, rule_targets
from lcformula.exceptions import DataError, quoted_list
from lcformula.files.ownership import refuse_overwriting
from lcformula.files.writing import as_csv
from lcformula.linkage.compare.conditions import Conditions
from lcformula.linkage.outputs import DRAWS, OUTPUTS
from lcformula.linkage.pipeline import Linker
from lcformula.linkage.results import LinkageResults
from lcformula.summaries.document import Summary

_SAMPLE, _REVIEW_PAGE = "sample.csv", "review.html"


class _InputFiles(NamedTuple):
    """The files of records as they were read. One or two files need no names."""

    names: list[str]
    frames: list[pd.DataFrame]

    def column(self, name: str) -> Any:
        """Turn A/B into a name for each file, unless the first file has a column of that name."""
        names = tuple(name.split("/"))
        is_by_file = len(names) == len(self.frames) > 1 and name not in self.frames[0].columns
        return names if is_by_file else name


def run_profile(options: Namespace) -> str:
    """Return the text that says how the files are read."""
    return str(_build_linker(_read_files(options), options).profile)


def run_linkage(options: Namespace) -> str:
    """Link the files, write the results to their folder, and return the text to print."""
    _check_options(options)
    files = _read_files(options)
    rules = options.block and [list(map(files.column, rule)) for rule in options.block]
    results = _build_linker(files, options).run(
        rules, options.max_pairs, options.formula, rule_targets(options)
    )
    evaluation, paragraphs = None, []
    if options.reviewed:
        evaluation = results.evaluate(options.reviewed)
        paragraphs.append(str(evaluation))
        if options.refit:
            paragraphs.append("That evaluation describes the links before the refit.")
            results, evaluation = results.refit(options.reviewed), None
    paragraphs += map(str, _inspections(results, options))
    if options.glm:
        paragraphs.append(str(_regression(results, files, options)))
    optional_outputs = _optional_outputs(results, options)
    results._save(options.out, evaluation, optional_outputs)
    names = dict.fromkeys([*OUTPUTS, *optional_outputs])
    written = ", ".join(name for name in names if Path(options.out, name).exists())
    return "\n\n".join([str(results), *paragraphs, f"Wrote {written} to {options.out}"])


def _check_options(options: Namespace) -> None:
    """Refuse what is bound to fail, before the time is spent on linking."""
    other_inputs = [options.reviewed, options.model, options.nicknames, *(options.rulings or ())]
    names, paths = _names_and_paths(options)
    inputs = [*paths, *filter(None, other_inputs)]
    refuse_overwriting([Path(options.out, name) for name in OUTPUTS], inputs)
    if options.sample and (sample := Path(options.out, _SAMPLE)).exists():
        raise DataError(f"{sample} exists and may hold decisions. Move it, or leave out --sample.")
    if options.refit and not options.reviewed:
        raise DataError("--refit needs --reviewed.")
    if any(len(ids) > 2 for ids in options.explain):
        raise DataError("--explain takes two ids, or a cluster's name.")
    # linked_glm checks this too, but only after the linkage, and once it has been given the files.
    if options.glm and names:
        chosen = options.glm_files or names
        if len(chosen) != 2 or chosen[0] == chosen[1] or not set(chosen) <= set(names):
            raise DataError(f"--glm-files takes two of {quoted_list(names)}.")


def _names_and_paths(options: Namespace) -> tuple[list[str], list[str]]:
    """The files' names and paths. There are no names where the command needs none."""
    is_named = options.command == "resolve"
    if options.command == "profile":
        is_named = len(options.files) > 2 or any(map(_has_name, options.files))
    if not is_named:
        return [], options.files
    paths = _paths_by_name(options.files)
    return list(paths), list(paths.values())


def _has_name(argument: str) -> bool:
    """Whether an argument is NAME=FILE, and not a path that happens to hold the sign."""
    return bool(argument.partition("=")[2]) and not Path(argument).exists()


def _paths_by_name(arguments: Sequence[str]) -> dict[str, str]:
    """Each argument is NAME=FILE, or a file that goes by its own name up to the first dot."""
    paths = {}
    for argument in arguments:
        if _has_name(argument):
            name, path = argument.split("=", 1)
        else:
            name, path = Path(argument).name.partition(".")[0], argument
        if name in paths:
            raise DataError(f"Two files go by the name {name!r}. Write NAME=FILE.")
        paths[name] = path
    return paths


def _read_files(options: Namespace) -> _InputFiles:
    names, paths = _names_and_paths(options)
    id_columns = [options.id, *options.id.split("/")]
    frames = [read_input(path, options, id_columns, number) for number, path in enumerate(paths)]
    return _InputFiles(names, frames)


def _build_linker(files: _InputFiles, options: Namespace) -> Linker:
    compare = {files.column(name): kind for name, kind in options.compare or ()}
    for name, role, conditions in options.conditions or ():
        compare[name] = Conditions(*conditions, role=role)
    date_orders = options.date_order or [None]
    tables = [dict(zip(files.names, files.frames, strict=True))] if files.names else files.frames
    return Linker(
        *tables,
        id=files.column(options.id),
        compare=compare or None,
        one_to_one=options.one_to_one,
        unique=options.unique,
        previous=options.previous,
        rulings=options.rulings,
        term_frequency=not options.no_term_frequency,
        model=options.model,
        date_order=date_orders[0] if len(date_orders) == 1 else date_orders,
        nicknames=options.nicknames,
        placeholders=False if options.no_placeholders else options.placeholders,
        threads=options.threads,
        seed=options.seed,
    )


def _inspections(results: LinkageResults, options: Namespace) -> Iterator[object]:
    """Yield the explanations and tables that were asked for."""
    for ids in options.explain:
        if len(ids) == 1:
            yield results.explain(cluster=ids[0])
        elif options.command == "resolve":
            yield results.explain(*(tuple(record.split(":", 1)) for record in ids))
        else:
            yield results.explain(*ids)
    if options.doubtful is not None:
        yield Summary("The most doubtful clusters", {"": results.doubtful(options.doubtful)})
    if options.quality_by:
        yield Summary("Quality by subgroup", {"": results.quality(options.quality_by)})


def _regression(results: LinkageResults, files: _InputFiles, options: Namespace) -> object:
    """The summary of the regression."""
    # This loads statsmodels' GLM, which a run without a regression should not wait for.
    from lcformula.linkage.regression import linked_glm

    names, frames = None, files.frames
    if files.names:
        names = options.glm_files or files.names
        frames = [files.frames[files.names.index(name)] for name in names]
    left, right = frames
    return linked_glm(
        options.glm, results, left, right, options.family, files=names, exposure=options.exposure
    ).summary()


def _optional_outputs(results: LinkageResults, options: Namespace) -> dict[str, bytes]:
    """The contents of the files that are written only on request, by their names."""
    outputs, sample = {}, None
    if options.sample:
        sample = results.review_sample(options.sample, seed=options.seed)
        # Reviewers open it in a spreadsheet, which needs the mark to recognise UTF-8.
        outputs[_SAMPLE] = as_csv(sample, byte_order_mark=True)
    if options.review_page is not None:
        pairs = options.review_page if sample is None else sample
        outputs[_REVIEW_PAGE] = results._review_page_html(pairs, options.show).encode()
    if options.draws is not None:
        draws = dict(enumerate(results.draws(options.draws, seed=options.seed), start=1))
        outputs[DRAWS] = as_csv(pd.concat(draws, names=["draw"]).reset_index("draw"))
    return outputs
