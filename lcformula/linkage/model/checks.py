"""What can be known of a fit without labels.

A *fault* proves a fit wrong. It is a clause for an error message, and None where all is well.
"""

import numpy as np

from lcformula._typing import Array
from lcformula.exceptions import quoted_list
from lcformula.linkage.model.evidence import PlanPairs
from lcformula.linkage.model.likeness import CHANCE_LIFT, TELLING_AGREEMENT, lift, upper_half_lift
from lcformula.linkage.model.scoring import Margins, PairScorer
from lcformula.linkage.model.training import TrainingState
from lcformula.linkage.resolve.merging import COMPARED_IN_FULL
from lcformula.linkage.resolve.people import People
from lcformula.linkage.schema.comparisons import Role
from lcformula.linkage.schema.roles import naming_fields
from lcformula.linkage.schema.schema import Schema

# If the files write a field in the same way, at least this share of strangers are somewhat alike.
_LEAST_STRANGER_LIKENESS = 1e-3
# A field on which strangers agree more often than this hardly varies.
_MOST_STRANGER_AGREEMENT = 0.9
# Each link that is checked must be compared afresh, and this many are plenty for a median.
_LINKS_CHECKED = 1000


def has_matches(state: TrainingState) -> bool:
    """Whether any pair is more likely a match than not, before records compete."""
    return bool((state.beliefs.pairwise_log_odds > 0).any())


def decisiveness(state: TrainingState) -> float:
    """The F1 that the fit expects of itself, with each person's pairs weighted as in the fit.

    A class that is really there stands apart from the rest. One that is only the tail of some
    dependence fades into it, and leaves many pairs in doubt.
    """
    probability = state.beliefs.probability
    weights = state.beliefs.weights * state.graph.pair_counts
    link_weights = weights * (probability > 0.5)
    if not link_weights.any():
        return 0.0
    return float(2 * link_weights @ probability / (link_weights.sum() + weights @ probability))


def match_lifts(margins: Margins) -> Array:
    """For each field, the lift of the matches over the strangers."""
    return np.array([lift(m, u) for u, m in zip(*margins, strict=True)])


def seldom_agreeing_fields(margins: Margins) -> list[int]:
    """The telling fields on which the matches hardly ever reach the upper half of the levels."""
    return [
        j
        for j, (u, m) in enumerate(zip(*margins, strict=True))
        if u[-1] < TELLING_AGREEMENT and upper_half_lift(m, u) < CHANCE_LIFT
    ]


def chance_agreement_fault(schema: Schema, margins: Margins) -> str | None:
    """The fault of matches that agree on most personal fields only as strangers do."""
    is_at_chance = match_lifts(margins) < CHANCE_LIFT
    # A field that the files never write alike, or that never varies, cannot count against a fit.
    is_comparable = [
        1 - u[0] > _LEAST_STRANGER_LIKENESS and u[-1] < _MOST_STRANGER_AGREEMENT
        for u in margins.strangers
    ]
    is_judged = np.array(is_comparable) | ~is_at_chance
    name_fields = [j for j in naming_fields(schema) if is_judged[j]]
    personal_fields = name_fields + [
        j for j in schema.places_with_role(Role.NOBODY) if is_judged[j]
    ]
    failed = [schema.names[j] for j in personal_fields if is_at_chance[j]]
    # Where exactly half of the fields fail, the fit is faulty if all the names are among them.
    all_names_fail = bool(name_fields) and is_at_chance[name_fields].all()
    if 2 * len(failed) + all_names_fail <= len(personal_fields):
        return None
    shared = [name for j, name in enumerate(schema.names) if not is_at_chance[j]]
    return (
        f"the pairs that it takes for matches agree on {quoted_list(failed)} "
        f"hardly more than strangers do, and share only {quoted_list(shared) or 'chance'}"
    )


def chaining_fault(people: People, compared: PlanPairs, scorer: PairScorer) -> str | None:
    """The fault of large clusters whose records are alike only by way of others."""
    if people.cluster_sizes.max(initial=0) <= COMPARED_IN_FULL:
        return None
    links = people.evenly_spaced_links(_LINKS_CHECKED)
    if np.median(np.concatenate(compared.map_listed(scorer.score, *links))) > 0:
        return None
    return (
        "its links are not transitive: they chain up to "
        f"{people.cluster_sizes.max():,} records, most of which are no more alike than strangers"
    )
