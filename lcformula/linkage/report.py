"""The report of a linkage. It holds counts and column names, and no value from any record."""

from lcformula.linkage.model.linkage_model import LinkageModel
from lcformula.linkage.resolve.decision import Decision
from lcformula.reporting import fit_report, plots
from lcformula.reporting.page import Part, picture, render
from lcformula.tables.document import Summarised, Summary


def linkage_report(
    model: LinkageModel,
    decision: Decision,
    summary: Summary,
    profile: Summarised,
    evaluation: Summarised | None,
) -> str:
    fit, assumed = model.fit, [remark.text for remark in model.remarks if remark.category is None]
    alerts = [note for note in model.notes if note not in assumed]
    summary.notes = [note for note in summary.notes if note not in fit.notes]
    sections: dict[str, list[Part]] = {"Result": [summary]}
    if fit.has_second_class:
        bits, masses = decision.histogram
        sections["Result"].append(
            picture(
                "Pairs by score, given their records' other pairs",
                lambda ax: plots.score_histogram(bits, masses, decision.thresholds, ax),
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
        "Coefficients": [*coefficients, *on_boundaries],
        "Methods": [_linking(model), fit_report.methods_paragraph(fit)],
    }
    return render("Record linkage", alerts, sections)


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
