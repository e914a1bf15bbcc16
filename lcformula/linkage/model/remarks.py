"""What a reader of a linkage must be told of its fit: all that was fixed, dropped or assumed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lcformula.exceptions import DataWarning, IdentificationWarning, LcformulaWarning, listing
from lcformula.linkage.model import checks
from lcformula.linkage.model.attempts import Attempt
from lcformula.linkage.model.learned_mixture import FEW_MATCHES, PRIOR_PAIRS, LearnedMixture
from lcformula.linkage.model.routes import DOUBTFUL
from lcformula.linkage.schema.roles import naming_fields

# Matches that agree exactly on a field less often than this are written differently.
_SELDOM = 0.1
# A file counts as free of duplicates if they give fewer than this share of the matches.
_HARDLY_ANY = 0.01


class Remark(NamedTuple):
    """A note, which is also a warning if it has a category."""

    text: str
    category: type[LcformulaWarning] | None = None


def remarks(attempt: Attempt, declared_unique: tuple[bool, ...]) -> list[Remark]:
    found = [
        Remark(
            f"Less is compared of {comparison.name!r}, which the files seem to write differently. "
            f"{comparison.note}",
            DataWarning,
        )
        for comparison in attempt.schema.comparisons
        if comparison.note
    ]
    found += _on_assumptions(attempt.training.mixture)
    if attempt.has_matches:
        found += [*_on_certainty(attempt), *_on_fields(attempt)]
        if attempt.schema.pairing.files > 1:
            found += _on_duplicates(attempt, declared_unique)
    if resting := len(attempt.evidence.compared.plan.resting):
        found.append(
            Remark(
                f"{resting:,} surplus records of people who have many were left out of the fit and "
                "of some comparisons. Other records of the same person stood in for them."
            )
        )
    return found


def _on_assumptions(mixture: object) -> Iterator[Remark]:
    if not isinstance(mixture, LearnedMixture):
        return
    names = mixture.schema.names
    for subclass in mixture.subclasses:
        if tied := [names[j] for j in sorted(subclass.tied)]:
            yield Remark(
                f"The subclass of {subclass.title} is assumed to agree on {listing(tied)} only as "
                "strangers do."
            )
        if subclass.title == "look-alikes":
            yield Remark(
                "The usual fit left doubt, so a subclass of look-alikes was added. It is fixed to "
                f"the lower half of the levels of {names[mixture.route.narrow or 0]!r}."
            )
    if mixture.is_anchored:
        yield Remark(
            "m was estimated from the surest matches alone, so that it could not drift to "
            "look-alikes. It understates the errors in other matches."
        )
    if mixture.route.broad:
        named = listing(names[j] for j in naming_fields(mixture.schema))
        yield Remark(
            f"The usual fit left doubt, so strangers are assumed to share {named} by chance alone. "
            "Records can then be linked on little else."
        )


def _on_certainty(attempt: Attempt) -> Iterator[Remark]:
    matches = attempt.outcome.expected[-1].sum()
    if matches < FEW_MATCHES and attempt.learns_m:
        yield Remark(
            f"m rests on about {matches:.0f} matches and a prior worth {PRIOR_PAIRS:.0f}, so it is "
            "partly assumed."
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
    names, is_useless = np.array(schema.names, dtype=object), checks.lifts(attempt.margins) < 0.05
    is_inexact = np.array([m[-1] < _SELDOM for m in attempt.margins.matches]) & is_used
    is_inexact &= schema.pairing.files > 1
    if is_inexact.any():
        yield Remark(
            f"Matches seldom agree exactly on {listing(names[is_inexact])}, which the files seem "
            "to write differently. The weights allow for that.",
            DataWarning,
        )
    if (is_useless := is_useless & is_used & ~is_inexact).any():
        yield Remark(
            f"Matches agree on {listing(names[is_useless])} no more than strangers do, so this "
            "carries next to no weight."
        )


def _on_duplicates(attempt: Attempt, declared_unique: tuple[bool, ...]) -> Iterator[Remark]:
    sources = attempt.schema.sources
    every = "Both files" if len(sources) == 2 else "All files"
    if all(declared_unique):
        yield Remark(f"{every} were declared free of duplicates, so records competed for partners.")
        return
    if all(attempt.training.unique):
        yield Remark(
            f"{every} are assumed to be free of duplicates: look-alikes could not be told from "
            "duplicates, and the fit was no clearer for allowing any."
        )
        return
    if any(declared_unique):
        names = (s.name for s, is_unique in zip(sources, declared_unique, strict=True) if is_unique)
        yield Remark(f"Declared free of duplicates: {listing(names, len(sources))}.")
    graph, probability = attempt.outcome.graph, attempt.outcome.beliefs.probability
    found = []
    for file in np.flatnonzero(np.logical_not(declared_unique)).tolist():
        crossing, seekers = graph.partners_in(file)
        partners = np.bincount(seekers, probability[crossing], len(graph.keys))
        matches = max(partners @ graph.stands_for, 1e-9)
        share = np.maximum(partners - 1, 0) @ graph.stands_for / matches
        amount = "hardly any" if share < _HARDLY_ANY else f"about {share:.0%}"
        found.append(f"in {sources[file].title} give {amount} of its matches")
    yield Remark(
        f"Duplicates {', and those '.join(found)}. Records competed for partners accordingly."
    )
