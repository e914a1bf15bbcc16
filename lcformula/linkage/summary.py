"""What a linkage's summary says."""

import numpy as np
import pandas as pd

from lcformula.decision.rule import describe_thresholds
from lcformula.exceptions import quoted_list
from lcformula.linkage.expected_totals import file_pair_table
from lcformula.linkage.finished import FinishedLinkage
from lcformula.linkage.model.linkage_model import LinkageModel
from lcformula.linkage.schema.schema import Schema
from lcformula.summaries.document import Summary, fact_table, format_number

# The note on unused columns is how a user finds an unrecognised one, so its list is cut late.
_MOST_LISTED_COLUMNS = 30
# An expected count below this keeps a decimal, so that it has two digits.
_LEAST_WHOLE_COUNT = 10


def linkage_summary(linkage: FinishedLinkage) -> Summary:
    """The summary of ``LinkageResults``. It holds no value from any record."""
    model, blocking = linkage.model, linkage.blocking.summary()
    tables = {
        "": _overview(linkage),
        "Estimated errors": _estimated_errors(linkage),
        "Fields": _fields(model),
    }
    if len(model.schema.pairing.strata) > 1:
        files = file_pair_table(model, linkage.totals)
        tables["Pairs of files"] = files.assign(links=files["links"].map("{:,}".format))
    notes = [
        *_notes_on_past(linkage),
        *_notes_on_no_links(linkage),
        *model.notes,
        *blocking.notes,
        *_notes_on_columns(model),
        "Errors are what the model expects. Check them by clerical review.",
    ]
    return Summary("Record linkage", tables | blocking.tables, notes)


def fields_with_placeholders(schema: Schema) -> list[str]:
    """The names of the fields in which some value was compared as a blank."""
    return [name for name in schema.names if schema.columns[name].has_placeholders]


def _overview(linkage: FinishedLinkage) -> pd.DataFrame:
    attempt, totals, decided = linkage.model.attempt, linkage.totals, linkage.decided
    sizes = [f"{size:,}" for size in linkage.engine.sizes]
    lines = {
        "Records": (" and " if len(sizes) == 2 else ", ").join(sizes),
        "Candidate pairs": f"{attempt.evidence.table.candidates.sum():,.0f}",
        "Links": f"{totals.links:,}{' (one to one)' if all(attempt.training.unique) else ''}",
        "To review": f"{totals.pairs_in_review:,}",
        "Clusters of two or more": f"{totals.clusters_by_size.total():,}",
        "Largest cluster": f"{max(totals.clusters_by_size, default=1):,}",
        **describe_thresholds(decided.thresholds, decided.merged.probability_of_score),
        "Formula": linkage.model.fit.model.formula,
    }
    return fact_table(lines)


def _estimated_errors(linkage: FinishedLinkage) -> pd.DataFrame:
    false_links, missed, lost = linkage.errors
    matches = linkage.decided.merged.histogram.masses[1].sum()
    lines = {
        "False links": _count_out_of(false_links, linkage.totals.links, "links"),
        "Missed links": _count_out_of(missed, matches, "matches among the candidates"),
        "Lost to blocking": _count_out_of(lost, matches + lost, "matches") + ", by extrapolation",
    }
    return fact_table(lines)


def _count_out_of(count: float, total: float, unit: str) -> str:
    """Text such as "0.3 of 215 links (0.15%)". A total that rounds to 0 gets no share."""
    digits = 0 if count >= _LEAST_WHOLE_COUNT else 1
    share = f" ({count / total:.2%})" if total >= 0.5 else ""
    return f"{format_number(count, digits)} of {format_number(np.round(total), 0)} {unit}{share}"


def _fields(model: LinkageModel) -> pd.DataFrame:
    schema, fit = model.schema, model.fit
    columns = {
        "comparison": [
            "conditions" if comparison.user_conditions else comparison.label
            for comparison in schema.comparisons
        ],
        "role": [comparison.role.value for comparison in schema.comparisons],
    }
    # Without matches, m would be no more than its prior.
    for chances in (fit.m, fit.u) if fit.has_second_class else (fit.u,):
        heading = chances.name if model.attempt.learns_m else f"{chances.name} (fixed)"
        columns[heading] = chances.reindex(schema.names).tolist()
    labels = [_field_label(name, schema) for name in schema.names]
    return pd.DataFrame(columns, pd.Index(labels, name="field"))


def _field_label(name: str, schema: Schema) -> str:
    """A field that is named after a header also shows the other files', as in "last / surname"."""
    headers = schema.columns[name].headers
    return " / ".join(filter(None, dict.fromkeys(headers))) if headers[0] == name else name


def _notes_on_past(linkage: FinishedLinkage) -> list[str]:
    rulings, register, why_relinked = linkage.past
    notes = [f"{rulings.pair_count:,} rulings were obeyed."] if rulings.pair_count else []
    if register is None or linkage.changes is None:
        return notes
    notes.append(
        f"Of {len(register.keys):,} earlier records, {len(linkage.changes):,} changed their "
        "cluster's name."
    )
    if why_relinked:
        notes.append(why_relinked)
    if settled_count := register.is_settled.sum():
        notes.append(
            f"{settled_count:,} earlier records were not compared with each other again, so the "
            "candidates and the missed links are those of the other records."
        )
    return notes


def _notes_on_no_links(linkage: FinishedLinkage) -> list[str]:
    if linkage.totals.links or linkage.totals.pairs_in_review:
        return []
    if linkage.model.schema.pairing.file_count > 1:
        return ["No links were found: the files show no matches."]
    return ["No links were found: the file shows no duplicates."]


def _notes_on_columns(model: LinkageModel) -> list[str]:
    notes = []
    if ignored := model.fit.model.table.ignored:
        notes.append(f"Given no weight: {quoted_list(ignored)}.")
    if fields := fields_with_placeholders(model.schema):
        notes.append(f"Placeholder values were compared as blanks in {quoted_list(fields)}.")
    if unused := model.schema.unused_headers:
        notes.append(f"Columns not compared: {quoted_list(unused, _MOST_LISTED_COLUMNS)}.")
    return notes
