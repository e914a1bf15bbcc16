"""The report of a linkage. It holds counts and column names, and no value from any record."""

import numpy as np
import pandas as pd

from lcformula.linkage.finished import FinishedLinkage
from lcformula.linkage.model.linkage_model import LinkageModel
from lcformula.linkage.model.routes import DOUBTFUL
from lcformula.linkage.resolve.merging import COMPARED_IN_FULL
from lcformula.linkage.summary import fields_with_placeholders, linkage_summary
from lcformula.reporting import fit_report, plots
from lcformula.reporting.page import PagePart, embed_plot, render_page
from lcformula.summaries.document import Summary, SummaryDisplay, fact_table

# From this expected F1 on, the errors of a linkage seldom change the result of an analysis.
_CLEAR_F1 = 0.97
# The bands in which cluster sizes are counted, each with its largest size.
_SIZE_BANDS = {"1": 1, "2": 2, "3": 3, "4": 4, "5 to 9": 9, "10 to 99": 99, "100 or more": np.inf}


def linkage_report(linkage: FinishedLinkage, evaluation: SummaryDisplay | None) -> str:
    """The HTML page of ``LinkageResults.report``."""
    model, fit = linkage.model, linkage.model.fit
    overview = {
        "Match rates": _match_rates(linkage),
        "Cluster sizes": _cluster_sizes(linkage),
        "The fit's own checks": _checks(model),
    }
    sections: dict[str, list[PagePart]] = {
        "Overview": [Summary("", overview)],
        "Result": _result_section(linkage),
    }
    if evaluation is not None:
        sections["Evaluation"] = [evaluation.summary()]
    estimates, coefficients = fit_report.estimate_sections(fit)
    coefficient_notes = [note for note in fit.notes if note not in model.notes]
    sections |= {
        "Input": [linkage.profile.summary()],
        "Model and estimates": estimates,
        "Diagnosis": fit_report.diagnosis_section(fit),
        "Methods": [_linking_methods(model), fit_report.methods_paragraph(fit)],
        "Coefficients": [*coefficients, *coefficient_notes],
    }
    # A remark that raised no warning is an assumption, and belongs with the methods.
    assumptions = [remark.text for remark in model.remarks if remark.category is None]
    alerts = [note for note in model.notes if note not in assumptions]
    return render_page(
        "Record linkage", alerts, sections, _verdict(linkage), folded=["Coefficients"]
    )


def _result_section(linkage: FinishedLinkage) -> list[PagePart]:
    """The summary, without the notes that other sections give, and the histogram of scores."""
    model, decided, summary = linkage.model, linkage.decided, linkage_summary(linkage)
    notes_elsewhere = [*model.fit.notes, *model.notes]
    summary.notes = [note for note in summary.notes if note not in notes_elsewhere]
    if not model.fit.has_second_class:
        return [summary]
    bits, masses = decided.merged.histogram
    histogram = embed_plot(
        "Pairs by score, given their records' other pairs",
        lambda ax: plots.score_histogram(bits, masses, decided.thresholds, ax),
    )
    return [summary, histogram]


def _verdict(linkage: FinishedLinkage) -> str:
    """The opening paragraph, which says how far the links can be trusted."""
    links, records = linkage.totals.links, linkage.record_count
    if not links:
        return f"No links were found among the {records:,} records."
    false_links, missed_among_candidates, lost_to_blocking = linkage.errors
    missed = missed_among_candidates + lost_to_blocking
    matches = links - false_links + missed
    expected_f1 = 2 * (links - false_links) / (links + matches)
    if expected_f1 >= _CLEAR_F1:
        judgement = "The matches stand clearly apart from other pairs."
    elif expected_f1 >= DOUBTFUL:
        judgement = (
            "The linkage is usable, but its errors are many enough to matter in an analysis."
        )
    else:
        judgement = (
            "The linkage leaves much in doubt: compare more fields, or allow for its errors."
        )
    return (
        f"{judgement} {records:,} records form {linkage.totals.cluster_count(records):,} clusters. "
        f"The model expects {false_links / links:.1%} of the {links:,} links to be false, and "
        f"{missed / matches:.1%} of the true ones to be missed. Only a clerical review can confirm "
        "that."
    )


def _match_rates(linkage: FinishedLinkage) -> pd.DataFrame:
    """For each file, how many of its records have a link to each file."""
    schema, sizes = linkage.model.schema, linkage.engine.sizes

    def cell(file: int, partner_file: int) -> str:
        if file == partner_file and not schema.pairing.pairs_within_file[file]:
            return ""
        count = linkage.totals.linked_records[file, partner_file]
        return f"{count:,} ({count / sizes[file]:.1%})"

    columns = {"records": [f"{size:,}" for size in sizes]}
    for partner_file, name in enumerate(schema.file_names):
        heading = f"linked to {name or 'another record'}"
        columns[heading] = [cell(file, partner_file) for file in range(len(sizes))]
    index = pd.Index(schema.file_names, name="file") if schema.has_file_column else None
    return pd.DataFrame(columns, index)


def _cluster_sizes(linkage: FinishedLinkage) -> pd.DataFrame:
    """The clusters and their records in each band of sizes that has any."""
    clusters_by_size = linkage.totals.clusters_by_size
    linked_records = sum(size * count for size, count in clusters_by_size.items())
    clusters = pd.Series({1: linkage.record_count - linked_records, **clusters_by_size})
    bands = pd.cut(clusters.index, [0, *_SIZE_BANDS.values()], labels=list(_SIZE_BANDS))
    by_size = pd.DataFrame({"clusters": clusters, "records": clusters * clusters.index})
    table = by_size.groupby(bands, observed=False).sum()
    return table[table["clusters"] > 0].map("{:,}".format).rename_axis("size")


def _checks(model: LinkageModel) -> pd.DataFrame:
    """The checks that the fit passed. One that fails any raises an error, and so has no report."""
    attempt = model.attempt
    lines = {"The fit has settled": f"yes, after {attempt.training.iterations:,} iterations"}
    if attempt.has_matches:
        answer = "yes" if attempt.learns_m else "not checked, since the model was given"
        has_large_cluster = attempt.people.cluster_sizes.max(initial=0) > COMPARED_IN_FULL
        lines["Matches agree on personal fields beyond chance"] = answer
        lines["Large clusters are no chains of unlike records"] = (
            answer if has_large_cluster else "none is large"
        )
        lines["The F1 that the fit expects of itself"] = f"{attempt.decisiveness:.3f}"
    return fact_table(lines)


def _linking_methods(model: LinkageModel) -> str:
    """A paragraph for a paper's methods, on the steps before and after the fit."""
    evidence = model.attempt.evidence
    sentences = ["Values were compared without case, accents and spacing."]
    if fields := fields_with_placeholders(model.schema):
        sentences.append(f"Placeholder values in {', '.join(fields)} were compared as blanks.")
    # A rule without keys makes every pair.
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
