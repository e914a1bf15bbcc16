"""What can be known of a fit without labels."""

import numpy as np

from lcformula._typing import Array
from lcformula.exceptions import listing
from lcformula.linkage.model.evidence import PlanPairs
from lcformula.linkage.model.likeness import AT_CHANCE, TELLING, lift
from lcformula.linkage.model.scoring import Margins, PairScorer
from lcformula.linkage.model.training import TrainingState
from lcformula.linkage.resolve.clustering import COMPARED_IN_FULL
from lcformula.linkage.resolve.people import People
from lcformula.linkage.schema.comparisons import Role
from lcformula.linkage.schema.roles import naming_fields
from lcformula.linkage.schema.schema import Schema

# Strangers are at least this often somewhat alike on a field that the files write in one way.
_RARELY = 1e-3
_LINKS_CHECKED = 1000


def has_matches(outcome: TrainingState) -> bool:
    return bool((outcome.beliefs.own_log_odds > 0).any())


def decisiveness(outcome: TrainingState) -> float:
    """The F1 that the fit expects of itself, with each person's pairs weighted as in the fit.

    A class that is really there stands apart from the rest. One that is only the tail of some
    dependence fades into it, and leaves many pairs in doubt.
    """
    probability, weights = (
        outcome.beliefs.probability,
        outcome.beliefs.weights * outcome.graph.counts,
    )
    links = weights * (probability > 0.5)
    return (
        float(2 * links @ probability / (links.sum() + weights @ probability))
        if links.any()
        else 0.0
    )


def lifts(margins: Margins) -> Array:
    return np.array(list(map(lift, margins.matches, margins.strangers)))


def seldom_agreeing(margins: Margins) -> list[int]:
    """The telling fields on which the matches hardly ever reach the upper half of the levels."""
    return [
        j
        for j, (u, m) in enumerate(zip(*margins, strict=True))
        if u[-1] < TELLING and lift(m, u, (len(u) + 1) // 2) < AT_CHANCE
    ]


def agreement_by_chance(schema: Schema, margins: Margins) -> str | None:
    """The fault of matches that agree on most personal fields only as strangers do."""
    is_at_chance = lifts(margins) < AT_CHANCE
    # A field that the files never write alike, or that never varies, says nothing either way.
    is_comparable = np.array([1 - u[0] > _RARELY and u[-1] < 0.9 for u in margins.strangers])
    is_judged = is_comparable | ~is_at_chance
    names = [j for j in naming_fields(schema) if is_judged[j]]
    personal = names + [j for j in schema.with_role(Role.NOBODY) if is_judged[j]]
    failed = [j for j in personal if is_at_chance[j]]
    lacks_a_name = bool(names) and is_at_chance[names].all()
    if 2 * len(failed) + lacks_a_name <= len(personal):
        return None
    shared = [name for j, name in enumerate(schema.names) if not is_at_chance[j]]
    return (
        f"the pairs that it takes for matches agree on {listing(schema.names[j] for j in failed)} "
        f"hardly more than strangers do, and share only {listing(shared) or 'chance'}"
    )


def chains(people: People, compared: PlanPairs, weigher: PairScorer) -> str | None:
    """The fault of clusters whose records are alike only by way of others."""
    if people.cluster_sizes.max(initial=0) <= COMPARED_IN_FULL:
        return None
    scores = np.concatenate(
        compared.map_listed(weigher.score, *people.spaced_links(_LINKS_CHECKED))
    )
    if np.median(scores) > 0:
        return None
    return (
        "its links are not transitive: they chain up to "
        f"{people.cluster_sizes.max():,} records, most of which are no more alike than strangers"
    )
