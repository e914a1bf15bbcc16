"""What a reader of a linkage must be told of its fit: all that was fixed, dropped or assumed."""

from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from lcformula.exceptions import DataWarning, IdentificationWarning, LcformulaWarning, quoted_list
from lcformula.linkage.model import checks
from lcformula.linkage.model.attempts import Attempt
from lcformula.linkage.model.learned_mixture import FEW_MATCHES, POOLED_MATCHES, LearnedMixture
from lcformula.linkage.model.routes import DOUBTFUL
from lcformula.linkage.model.safeguards import TINY_COUNT
from lcformula.linkage.model.subclasses import LOOK_ALIKES, PRIOR_PAIRS
from lcformula.linkage.schema.roles import naming_fields

# These bounds decide only what is said of a fit, and change no link.
# If matches agree exactly on a field less often than this, the files write it differently.
_SELDOM_EXACT = 0.1
# A field on which the lift of the matches is below this carries next to no weight.
_USELESS_LIFT = 0.05
# A file has hardly any duplicates if they give less than this share of its matches.
_FEW_DUPLICATES = 0.01


class Remark(NamedTuple):
    """A note, which is also a warning if it has a category."""

    text: str
    category: type[LcformulaWarning] | None = None


def remarks_on_fit(attempt: Attempt, declared_unique: tuple[bool, ...]) -> list[Remark]:
    """All notes and warnings on a fit, given which files the user declared free of duplicates."""
    remarks = [
        Remark(
            f"Less is compared of {comparison.name!r}, which the files seem to write differently. "
            f"{comparison.note}",
            DataWarning,
        )
        for comparison in attempt.schema.comparisons
        if comparison.note
    ]
    if isinstance(attempt.training.mixture, LearnedMixture):
        remarks += _on_assumptions(attempt.training.mixture)
    if attempt.has_matches:
        remarks += [*_on_certainty(attempt), *_on_fields(attempt)]
        if attempt.schema.pairing.file_count > 1:
            remarks += _on_duplicates(attempt, declared_unique)
    if resting_count := len(attempt.evidence.compared.plan.resting):
        remarks.append(
            Remark(
                f"{resting_count:,} surplus records of people who have many were left out of the "
                "fit and of some comparisons. Other records of the same person stood in for them."
            )
        )
    return remarks


def _on_assumptions(mixture: LearnedMixture) -> Iterator[Remark]:
    names = mixture.schema.names
    for subclass in mixture.subclasses:
        if tied := [names[j] for j in sorted(subclass.tied_fields)]:
            yield Remark(
                f"The subclass of {subclass.title} is assumed to agree on {quoted_list(tied)} "
                "only as strangers do."
            )
        if subclass.title == LOOK_ALIKES:
            assert mixture.route.narrow_field is not None
            yield Remark(
                "The usual fit left doubt, so a subclass of look-alikes was added. It is fixed to "
                f"the lower half of the levels of {names[mixture.route.narrow_field]!r}."
            )
    if mixture.has_fixed_matches:
        yield Remark(
            "m was estimated from the surest matches alone, so that it could not drift to "
            "look-alikes. It understates the errors in other matches."
        )
    if mixture.route.is_broad:
        named = quoted_list(names[j] for j in naming_fields(mixture.schema))
        yield Remark(
            f"The usual fit left doubt, so strangers are assumed to share {named} by chance alone. "
            "Records can then be linked on little else."
        )


def _on_certainty(attempt: Attempt) -> Iterator[Remark]:
    matches = attempt.final_state.weighted_matches
    if matches < FEW_MATCHES and attempt.learns_m:
        is_default = isinstance(attempt.training.mixture, LearnedMixture)
        prior = f"a prior worth {PRIOR_PAIRS:.0f}" if is_default else "weak priors"
        yield Remark(
            f"m rests on about {matches:.0f} matches and {prior}, so it is partly assumed."
        )
    if attempt.decisiveness < DOUBTFUL:
        yield Remark(
            "These fields leave many pairs in doubt: the fit expects an F1 of only "
            f"{attempt.decisiveness:.2f}. Compare more fields, or review a sample.",
            IdentificationWarning,
        )
    if attempt.caution > 1:
        yield Remark(
            "Look-alikes can resemble matches in text more than any fit can see. The log odds of "
            f"links were therefore divided by {attempt.caution:.2f}, which is assumed, not "
            "estimated."
        )


def _on_fields(attempt: Attempt) -> Iterator[Remark]:
    schema, is_used = attempt.schema, ~attempt.evidence.table.is_idle
    names = np.array(schema.names, dtype=object)
    is_inexact = np.array([m[-1] < _SELDOM_EXACT for m in attempt.margins.matches])
    is_inexact &= is_used & (schema.pairing.file_count > 1)
    is_useless = (checks.match_lifts(attempt.margins) < _USELESS_LIFT) & is_used & ~is_inexact
    if is_inexact.any():
        yield Remark(
            f"Matches seldom agree exactly on {quoted_list(names[is_inexact])}, which the files "
            "seem to write differently. The weights allow for that.",
            DataWarning,
        )
    if is_useless.any():
        yield Remark(
            f"Matches agree on {quoted_list(names[is_useless])} no more than strangers do, so this "
            "carries next to no weight."
        )


def _on_duplicates(attempt: Attempt, declared_unique: tuple[bool, ...]) -> Iterator[Remark]:
    sources = attempt.schema.sources
    files = "Both files" if len(sources) == 2 else "All files"
    if all(declared_unique):
        yield Remark(f"{files} were declared free of duplicates, so records competed for partners.")
        return
    if all(attempt.training.unique):
        yield Remark(
            f"{files} are assumed to be free of duplicates: look-alikes could not be told from "
            "duplicates, and the fit was no clearer for allowing any."
        )
        return
    if any(declared_unique):
        names = [source.name for source in compress(sources, declared_unique)]
        yield Remark(f"Declared free of duplicates: {quoted_list(names, len(sources))}.")
    clauses = []
    for file, source in enumerate(sources):
        if not declared_unique[file]:
            share = _share_from_duplicates(attempt, file)
            amount = "hardly any" if share < _FEW_DUPLICATES else f"about {share:.0%}"
            clauses.append(f"in {source.title} give {amount} of its matches")
    yield Remark(
        f"Duplicates {', and those '.join(clauses)}. Records competed for partners accordingly."
    )


def _share_from_duplicates(attempt: Attempt, file: int) -> float:
    """The share of a file's matches with other files that are some record's further partners."""
    graph, probability = attempt.final_state.graph, attempt.final_state.beliefs.probability
    pairs, seekers = graph.pairs_into(file)
    partners = np.bincount(seekers, probability[pairs], len(graph.keys))
    matches = max(partners @ graph.record_weights, TINY_COUNT)
    return np.maximum(partners - 1, 0) @ graph.record_weights / matches


def describe_method(attempt: Attempt) -> str:
    """A paragraph on how the fit was made, for the methods of a report."""
    table, graph = attempt.evidence.table, attempt.final_state.graph
    counts = f"The counts are those of {table.counted.sum():,.0f} compared pairs"
    if table.sampled.any():
        counts += (
            f" and of a random sample of {table.sampled.sum():,.0f} others, weighted to stand "
            "for all"
        )
    subject = "The model was" if attempt.learns_m else "The shares of the classes were"
    sentences = [
        f"{counts}.",
        f"{subject} fitted by EM, in which records competed for partners, and a person with k "
        "records counted as k - 1 pairs.",
    ]
    if graph.record_weights.max(initial=1) > 1:
        sentences.append(
            "Of the pairs that could be matches, EM used a weighted sample of "
            f"{len(graph.left):,}, drawn by connected component. The intervals do not allow "
            "for that."
        )
    if isinstance(attempt.training.mixture, LearnedMixture):
        sentences.append(
            "The interactions were chosen from the data as a forest, for which the intervals "
            "do not allow. The matches and each subclass had a prior worth "
            f"{PRIOR_PAIRS:.0f} pairs."
        )
        if len(table.stratum_sizes) > 1:
            sentences.append(
                "Each pair of files had its own share of matches, m and u. Its m was drawn "
                f"toward the pooled one, which is reported, as by {POOLED_MATCHES} matches."
            )
    elif attempt.learns_m:
        sentences.append("The coefficients had weak normal priors.")
    return " ".join(sentences)
