"""The report of a linkage. It holds counts and column names, and no value from any record."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lcformula.linkage.expected_totals import LinkageTotals
from lcformula.linkage.model.linkage_model import LinkageModel
from lcformula.linkage.model.routes import DOUBTFUL
from lcformula.linkage.resolve.clustering import COMPARED_IN_FULL
from lcformula.linkage.resolve.cutoffs import DecidedParts
from lcformula.reporting import fit_report, plots
from lcformula.reporting.page import PagePart, picture, render
from lcformula.summaries.document import Summarised, Summary, facts

# From this expected F1 on, the errors of a linkage seldom change the result of an analysis.
_CLEAR = 0.97
# Each band of cluster sizes, with its largest.
_SIZE_BANDS = {"1": 1, "2": 2, "3": 3, "4": 4, "5 to 9": 9, "10 to 99": 99, "100 or more": np.inf}


def linkage_report(
    model: LinkageModel,
    decided: DecidedParts,
    totals: LinkageTotals,
    summary: Summary,
    errors: pd.Series,
    sizes: Sequence[int],
    profile: Summarised,
    evaluation: Summarised | None,
) -> str:
    fit, assumed = model.fit, [remark.text for remark in model.remarks if remark.category is None]
    alerts = [note for note in model.notes if note not in assumed]
    summary.notes = [note for note in summary.notes if note not in [*fit.notes, *model.notes]]
    overview = {
        "Match rates": _match_rates(model, totals, sizes),
        "Cluster sizes": _cluster_sizes(totals, sum(sizes)),
        "The fit's own checks": _checks(model),
    }
    sections: dict[str, list[PagePart]] = {"Overview": [Summary("", overview)], "Result": [summary]}
    if fit.has_second_class:
        bits, masses = decided.merged.histogram
        sections["Result"].append(
            picture(
                "Pairs by score, given their records' other pairs",
                lambda ax: plots.score_histogram(bits, masses, decided.thresholds, ax),
            )
        )
    if evaluation is not None:
        sections["Evaluation"] = [evaluation.summary()]
    reported, coefficients = fit_report.estimates(fit)
    on_boundaries = [note for note in fit.notes if note not in model.notes]
    sections |= {
        "Input": [profile.summary()],
        "Model and estimates": reported,
        "Diagnosis": fit_report.diagnosis(fit),
        "Methods": [_linking(model), fit_report.methods_paragraph(fit)],
        "Coefficients": [*coefficients, *on_boundaries],
    }
    verdict = _verdict(totals, errors, sum(sizes))
    return render("Record linkage", alerts, sections, verdict, folded=["Coefficients"])


def _verdict(totals: LinkageTotals, errors: pd.Series, records: int) -> str:
    links, (false, *missed) = totals.links, errors
    if not links:
        return f"No links were found among the {records:,} records."
    clusters = totals.clusters_among(records)
    matches = links - false + sum(missed)
    expected_f1 = 2 * (links - false) / (links + matches)
    judgement = "The linkage leaves much in doubt: compare more fields, or allow for its errors."
    if expected_f1 >= DOUBTFUL:
        judgement = (
            "The linkage is usable, but its errors are many enough to matter in an analysis."
        )
    if expected_f1 >= _CLEAR:
        judgement = "The matches stand clearly apart from other pairs."
    return (
        f"{judgement} {records:,} records form {clusters:,} clusters. The model expects "
        f"{false / links:.1%} of the {links:,} links to be false, and {sum(missed) / matches:.1%} "
        "of the true ones to be missed. Only a clerical review can confirm that."
    )


def _match_rates(model: LinkageModel, totals: LinkageTotals, sizes: Sequence[int]) -> pd.DataFrame:
    """For each file, how many of its records have a link to each file."""
    schema, files = model.schema, np.arange(len(sizes))
    table = {"records": [f"{size:,}" for size in sizes]}
    for other, name in enumerate(schema.file_names):
        linked = totals.linked_records[:, other]
        table[f"linked to {name or 'another record'}"] = [
            f"{n:,} ({n / size:.1%})" if file != other or schema.pairing.within[file] else ""
            for file, n, size in zip(files, linked, sizes, strict=True)
        ]
    return pd.DataFrame(
        table, pd.Index(schema.file_names, name="file") if schema.has_file_column else None
    )


def _cluster_sizes(totals: LinkageTotals, records: int) -> pd.DataFrame:
    linked = sum(size * count for size, count in totals.clusters_by_size.items())
    clusters = pd.Series({1: records - linked, **totals.clusters_by_size})
    bands = pd.cut(clusters.index, [0, *_SIZE_BANDS.values()], labels=list(_SIZE_BANDS))
    by_size = pd.DataFrame({"clusters": clusters, "records": clusters * clusters.index})
    table = by_size.groupby(bands, observed=False).sum()
    return table[table["clusters"] > 0].map("{:,}".format).rename_axis("size")


def _checks(model: LinkageModel) -> pd.DataFrame:
    """A fit that fails one of these raises an error, and so has no report."""
    attempt = model.attempt
    lines = {"The fit has settled": f"yes, after {attempt.training.iterations:,} iterations"}
    if attempt.has_matches:
        verdict = "yes" if attempt.learns_m else "not checked, since the model was given"
        is_large = attempt.people.cluster_sizes.max(initial=0) > COMPARED_IN_FULL
        lines["Matches agree on personal fields beyond chance"] = verdict
        lines["Large clusters are no chains of unlike records"] = (
            verdict if is_large else "none is large"
        )
        lines["The F1 that the fit expects of itself"] = f"{attempt.decisiveness:.3f}"
    return facts(lines)


def _linking(model: LinkageModel) -> str:
    evidence, schema = model.attempt.evidence, model.schema
    sentences = ["Values were compared without case, accents and spacing."]
    if blanked := [name for name in schema.names if schema.columns[name].has_placeholders]:
        sentences.append(f"Placeholder values in {', '.join(blanked)} were compared as blanks.")
    if () in evidence.compared.plan.rules:
        sentences.append("All pairs of records were candidates.")
    elif model.rules is None:
        sentences.append("Blocking rules were chosen to cover the errors that a first fit found.")
    if evidence.frequencies:
        sentences.append(
            "Scores were adjusted for the frequency of the values on which a pair agreed."
        )
    sentences.append(
        "Records were joined into clusters, the most probable first, and the links are the pairs "
        "within clusters."
    )
    return " ".join(sentences)
