"""The M-step for the prior: how many matches the files have, and how many duplicates."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from lcformula._typing import Array
from lcformula.linkage.model.expectation import MOST_LOG_ODDS, STRONG, PairBeliefs
from lcformula.linkage.model.graph import Graph
from lcformula.linkage.model.pair_table import PairTable
from lcformula.linkage.resolve.competition import UNIQUE, Overlap, mean_availability, repeat_weight

# The prior share of matches never falls to nothing, so a lone duplicate can still be found.
_LEAST_MATCHES = 0.05


class _Crossing(NamedTuple):
    """The pairs between one file and others: their records there, and the matches they count."""

    seekers: Array
    own_log_odds: Array
    counted: Array


def learn_overlap(
    table: PairTable,
    graph: Graph,
    beliefs: PairBeliefs,
    expected: Array,
    overlap: Overlap,
    unique: tuple[bool, ...],
) -> Overlap:
    """The prior that these beliefs bear out. ``unique`` says which files have no duplicates."""
    strata, sizes = table.schema.pairing.strata, table.sizes
    matches, pairs = table.by_stratum(expected[-1]) + _LEAST_MATCHES, np.maximum(table.pairs, 1)
    repeats = [UNIQUE if is_unique else 1.0 for is_unique in unique]
    for file in range(len(sizes)):
        with_others = float(matches @ [both.count(file) == 1 for both in strata])
        if with_others and not unique[file]:
            others = sum(sizes) - sizes[file]
            repeats[file], further = _repeat(graph, beliefs, file, others, with_others, overlap)
            # A file's duplicates show as second partners too, and its look-alikes do not.
            if (file, file) in strata:
                own = strata.index((file, file))
                matches[own] = min(matches[own], further * sizes[file])

    log_odds = np.log(matches / pairs)
    for stratum, both in enumerate(strata):
        if both[0] == both[1]:
            log_odds[stratum] -= 2 * MOST_LOG_ODDS * unique[both[0]]
            continue
        for file, other in (both, both[::-1]):
            partners = matches[stratum] / (sizes[file] + 1)
            if unique[other]:
                partners = min(partners, 1 - 0.5 / (sizes[file] + 1))
            log_odds[stratum] -= math.log(mean_availability(partners, repeats[other]))
    overall = float(logsumexp(log_odds, b=pairs / pairs.sum()))
    return Overlap(overall, tuple(repeats), log_odds - overall)


def _repeat(
    graph: Graph, beliefs: PairBeliefs, file: int, others: int, matches: float, overlap: Overlap
) -> tuple[float, float]:
    """The weight of a second partner in a file, and the further partners of a record with one.

    The file has ``matches`` with so many ``others``.
    """
    crossing, seekers = graph.partners_in(file)
    crossing, seekers = (places[graph.is_fitted[crossing]] for places in (crossing, seekers))
    probability, stands_for = beliefs.probability[crossing], graph.stands_for
    counted = probability * beliefs.weights[crossing] * graph.counts[crossing]
    pairs = _Crossing(seekers, beliefs.own_log_odds[crossing], counted)
    further = _further_partners(pairs, stands_for, others, matches)
    believed = np.minimum(np.bincount(seekers, probability, len(stands_for)), 3)
    first_partners = np.minimum(believed, 1) @ stands_for
    surplus = (believed @ stands_for - first_partners + 0.5) / (first_partners + 1)
    weight = repeat_weight(matches / (others + 1), further)
    return min(weight, overlap.repeats[file] * further / surplus), further


def _further_partners(pairs: _Crossing, stands_for: Array, size: int, matches: float) -> float:
    """How many more partners a record with one has, judged by the strong pairs alone.

    Duplicates are as strong as other matches, whereas look-alikes crowd the weak end.
    """
    seekers, log_odds, counted = pairs
    likely = np.flatnonzero(counted > 0.01)
    likely = likely[np.argsort(log_odds[likely])]
    running, least = np.cumsum(counted[likely]), STRONG
    if len(likely):
        least = max(log_odds[likely[running.searchsorted(running[-1] / 2)]], STRONG)
    strong = np.flatnonzero(log_odds >= least)
    # A person with many records shows no more about the file than one with three.
    partners = np.minimum(np.bincount(seekers[strong], minlength=len(stands_for)), 3)
    linked = (partners > 0) @ stands_for
    by_chance = expit(-log_odds[strong]) @ stands_for[seekers[strong]] * linked / size
    strong_share = counted[strong].sum() / matches
    further = max(partners @ stands_for - linked - by_chance, 0) + 0.5
    return float(further / (linked + 1) / np.clip(strong_share, 0.2, 1))
