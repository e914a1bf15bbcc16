"""What a linkage's summary says."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lcformula.decision.rule import describe_thresholds
from lcformula.exceptions import listing
from lcformula.linkage.blocking.sizes import BlockingReport
from lcformula.linkage.expected_totals import LinkageTotals, by_files
from lcformula.linkage.model.linkage_model import LinkageModel
from lcformula.linkage.past import PastDecisions
from lcformula.linkage.resolve.cutoffs import DecidedParts
from lcformula.summaries.document import Summary, facts, number


def summarise(
    model: LinkageModel,
    decided: DecidedParts,
    totals: LinkageTotals,
    blocking: BlockingReport,
    errors: pd.Series,
    sizes: Sequence[int],
) -> Summary:
    schema, rules = model.schema, blocking.summary()
    overview = {
        "Records": (" and " if len(sizes) == 2 else ", ").join(f"{size:,}" for size in sizes),
        "Candidate pairs": f"{model.attempt.evidence.table.candidates.sum():,.0f}",
        "Links": f"{totals.links:,}" + " (one to one)" * all(model.attempt.training.unique),
        "To review": f"{totals.in_review:,}",
        "Clusters of two or more": f"{totals.clusters_by_size.total():,}",
        "Largest cluster": f"{max(totals.clusters_by_size, default=1):,}",
        **describe_thresholds(decided.thresholds, decided.merged.probability_of_score),
        "Formula": model.fit.model.formula,
    }
    false, missed, lost = errors
    matches = decided.merged.histogram.masses[1].sum()
    expected = {
        "False links": _of(false, totals.links, "links"),
        "Missed links": _of(missed, matches, "matches among the candidates"),
        "Lost to blocking": _of(lost, matches + lost, "matches") + ", by extrapolation",
    }
    tables = {"": facts(overview), "Estimated errors": facts(expected), "Fields": _fields(model)}
    if len(schema.pairing.strata) > 1:
        files = by_files(model, totals)
        tables["Pairs of files"] = files.assign(links=files["links"].map("{:,}".format))
    notes = [*model.notes, *rules.notes]
    if not totals.links and not totals.in_review:
        shown = (
            "the files show no matches"
            if schema.pairing.files > 1
            else "the file shows no duplicates"
        )
        notes.insert(0, f"No links were found: {shown}.")
    if ignored := model.fit.model.table.ignored:
        notes.append(f"Given no weight: {listing(ignored)}.")
    if blanked := [name for name in schema.names if schema.columns[name].has_placeholders]:
        notes.append(f"Placeholder values were compared as blanks in {listing(blanked)}.")
    if schema.not_compared:
        notes.append(f"Columns not compared: {listing(schema.not_compared, 30)}.")
    notes.append("Errors are what the model expects. Check them by clerical review.")
    return Summary("Record linkage", tables | rules.tables, notes)


def notes_on_past(past: PastDecisions, changes: pd.DataFrame | None) -> list[str]:
    notes = [f"{count:,} rulings were obeyed."] if (count := len(past.rulings.left)) else []
    if past.register is not None and changes is not None:
        notes.append(
            f"Of {len(past.register.keys):,} earlier records, {len(changes):,} changed their "
            "cluster's name."
        )
        if settled := past.register.is_settled.sum():
            notes.append(
                f"{settled:,} earlier records were not compared with each other again, so the "
                "candidates and the missed links are those of the other records."
            )
    return notes


def _fields(model: LinkageModel) -> pd.DataFrame:
    schema, fit = model.schema, model.fit
    headers = [
        " / ".join(filter(None, dict.fromkeys(found)))
        if (found := schema.columns[name].headers)[0] == name
        else name
        for name in schema.names
    ]
    columns = {
        "comparison": ["conditions" if c.tests else c.label for c in schema.comparisons],
        "role": [comparison.role.value for comparison in schema.comparisons],
    }
    # Without matches, m would be no more than its prior.
    for chances in (fit.m, fit.u) if fit.has_second_class else (fit.u,):
        heading = chances.name if model.attempt.learns_m else f"{chances.name} (fixed)"
        columns[heading] = chances.reindex(schema.names).tolist()
    return pd.DataFrame(columns, pd.Index(headers, name="field"))


def _of(part: float, whole: float, what: str) -> str:
    share = f" ({part / whole:.2%})" if whole >= 0.5 else ""
    return f"{number(part, 0 if part >= 10 else 1)} of {number(np.round(whole), 0)} {what}{share}"
