"""The report of a fit: model, estimates, diagnosis, decision rule and methods."""

import pandas as pd

from lcformula.decision.rule import DecisionRule
from lcformula.diagnostics.evaluation import Evaluation
from lcformula.patterns.spellings import unknown_positive_error
from lcformula.reporting import plots
from lcformula.reporting.methods import methods_paragraph, rule_sentence
from lcformula.reporting.page import PagePart, embed_plot, render_page
from lcformula.results.fitted import FittedResults
from lcformula.results.summary import summarise
from lcformula.summaries.document import Summary, format_number
from lcformula.summaries.estimate_tables import format_intervals

# The tables of residuals show only their worst rows, as many as a reader takes in at a glance.
_MOST_ROWS = 10
# The accuracy table has room for sensitivity, specificity and the predictive values, which precede
# the likelihood ratios.
_ACCURACY_MEASURES = 4


def fit_report(
    fit: FittedResults, rule: DecisionRule | None, evaluation: Evaluation | None, title: str
) -> str:
    """The HTML page of a fit. Without a rule, a table of pairs gets the default one."""
    estimate_parts, coefficient_parts = estimate_sections(fit)
    sections = {"Model and estimates": estimate_parts, "Diagnosis": diagnosis_section(fit)}
    methods = methods_paragraph(fit)
    is_of_pairs, has_two_classes = fit.model.table.about == "pairs", fit.model.classes == 2
    if has_two_classes and fit.has_second_class and (is_of_pairs or rule is not None):
        rule = rule or fit.decision_rule()
        plot = embed_plot("Pairs by score", lambda ax: plots.scores(fit, rule, ax))
        sections["Decision rule"] = [rule.summary(), plot]
        methods += " " + rule_sentence(rule)
    if has_two_classes and len(fit.m) and not unknown_positive_error(fit.model.table.fields):
        sections[f"Accuracy of each {'field' if is_of_pairs else 'test'}"] = [_accuracy(fit)]
    if evaluation is not None:
        plot = embed_plot("ROC", lambda ax: plots.roc(evaluation, ax))
        sections["Evaluation"] = [evaluation.summary(), plot]
    sections["Coefficients"] = coefficient_parts
    sections["Methods"] = [methods]
    return render_page(title, fit.notes, {name: parts for name, parts in sections.items() if parts})


def estimate_sections(fit: FittedResults) -> tuple[list[PagePart], list[PagePart]]:
    """A fit's summary as two sections: the estimates that people report, and the coefficients."""
    summary = summarise(fit)
    coefficients = Summary("", {"": summary.tables.pop("Coefficients")})
    # The fit's warnings stand at the top of the page.
    summary.notes = [note for note in summary.notes if note not in fit.notes]
    parts: list[PagePart] = [summary]
    if fit.model.table.about == "tests":
        rows = plots.profile_height(fit)
        parts.append(
            embed_plot("The profile of each class", lambda ax: plots.profiles(fit, ax), rows)
        )
    elif fit.model.classes == 2 and fit.has_second_class:
        rows = sum(field.size for field in fit.model.table.fields)
        parts.append(embed_plot("Field weights", lambda ax: plots.weights(fit, ax), rows))
    return parts, [coefficients]


def diagnosis_section(fit: FittedResults) -> list[PagePart]:
    """The section on a fit's residuals, other optima and search. It is empty for a single field."""
    if len(fit.model.table.fields) < 2:
        return []
    dependence = fit.dependence()
    tables = {"The largest correlation residuals": _largest_residuals(dependence)}
    if not fit.model.table.singles_out_people:
        tables["The worst fitted patterns"] = _worst_patterns(fit.residuals())
    if len(fit.modes) > 1:
        tables["Optima"] = _with_decimals(fit.modes, ["deviance"], 2)
    if fit.path is not None:
        path = fit.path.drop(columns="formula")
        tables["Search for terms"] = _with_decimals(path, ["deviance", "bic"], 1)
    rows = min(len(dependence), plots.MOST_FIELD_PAIRS)
    return [
        "A correlation residual is the observed correlation of two fields less what the model "
        "expects. A bivariate residual above about 4 is more than chance; with many observations "
        "even harmless ones are, so judge by the correlations.",
        embed_plot("Correlation residuals", lambda ax: plots.dependence(dependence, ax), rows),
        Summary("", tables),
    ]


def _with_decimals(frame: pd.DataFrame, columns: list[str], digits: int) -> pd.DataFrame:
    """The table with some of its columns formatted as text."""
    return frame.assign(**frame[columns].map(format_number, digits=digits))


def _largest_residuals(dependence: pd.DataFrame) -> pd.DataFrame:
    largest = _with_decimals(dependence.head(_MOST_ROWS), ["bivariate_residual"], 1)
    return largest.rename(columns={"bivariate_residual": "bivariate residual"})


def _worst_patterns(residuals: pd.DataFrame) -> pd.DataFrame:
    worst = residuals.head(_MOST_ROWS).reset_index(drop=True)
    # The last three columns go by position, since a field too may be named "observed".
    levels, counts = worst.iloc[:, :-3], worst.iloc[:, -3:]
    return pd.concat(
        [levels.astype(object).map(_level_text), counts.map(format_number, digits=1)], axis=1
    )


def _level_text(level: object) -> object:
    """A column with blanks holds its levels as floats, which should not show decimals."""
    if pd.isna(level):
        return ""
    return f"{level:g}" if isinstance(level, float) else level


def _accuracy(fit: FittedResults) -> Summary:
    accuracy = fit.accuracy()
    cells = [
        f"{format_number(estimate, 3)} {interval}"
        for estimate, interval in zip(
            accuracy["estimate"], format_intervals(accuracy, 3), strict=True
        )
    ]
    by_field = pd.Series(cells, accuracy.index).unstack(sort=False).rename_axis(None)
    return Summary(
        "", {"Each taken alone, with 95% intervals": by_field.iloc[:, :_ACCURACY_MEASURES]}
    )
