"""The report of a linkage. It holds counts and column names, and no value from any record."""

from typing import TYPE_CHECKING

from lcformula._typing import FilePath
from lcformula.reporting import fit_report, plots
from lcformula.reporting.page import Part, picture, render
from lcformula.tables.document import Summarised

if TYPE_CHECKING:
    from lcformula.linkage.results import LinkageResults


def linkage_report(
    out: "LinkageResults", path: FilePath | None, evaluation: Summarised | None
) -> str:
    summary = out.summary()
    summary.notes = [note for note in summary.notes if note not in out.fit.notes]
    sections: dict[str, list[Part]] = {"Result": [summary]}
    if out.fit.has_second_class:
        bits, masses = out.histogram
        sections["Result"].append(
            picture(
                "Pairs by score", lambda ax: plots.score_histogram(bits, masses, out.thresholds, ax)
            )
        )
    if evaluation is not None:
        sections["Evaluation"] = [evaluation.summary()]
    linking = (
        "Values were compared without case, accents and spacing. The model was fitted to all pairs "
        "that agreed exactly on a blocking rule, and to a random sample of the rest."
        if out.fit.model.table.blocking
        else "Values were compared without case, accents and spacing, for all pairs of records."
    )
    if out._scorer.frequencies:
        linking += " Scores were adjusted for the frequency of the values on which a pair agreed."
    if out.one_to_one:
        linking += " Links were assigned one to one, so as to maximise their summed log odds."
    reported, coefficients = fit_report.estimates(out.fit)
    sections |= {
        "Model and estimates": reported,
        "Diagnosis": fit_report.diagnosis(out.fit),
        "Coefficients": coefficients,
        "Methods": [linking, fit_report.methods_paragraph(out.fit)],
    }
    return render("Record linkage", out.fit.notes, sections, path)
