"""The M-step for the prior: how many matches the files have, and how many duplicates.

A file's duplicates show in the records of other files, its *seekers*, which find several partners
in it. ``resolve.competition`` says how the prior is used.
"""

import math

import numpy as np
from scipy.special import expit, logsumexp

from lcformula._typing import Array
from lcformula.linkage.model.expectation import MOST_LOG_ODDS, STRONG_LOG_ODDS, PairBeliefs
from lcformula.linkage.model.graph import Graph
from lcformula.linkage.model.pair_table import PairTable
from lcformula.linkage.resolve.competition import (
    UNIQUE,
    Overlap,
    implied_repeat_weight,
    mean_availability,
)

# Every pair of files is given this many further matches, so that a lone duplicate can be found.
_LEAST_MATCHES = 0.05
# Within a file without duplicates, the log odds are lowered by so much that no score makes it up.
_NO_DUPLICATES_PENALTY = 2 * MOST_LOG_ODDS
# A seeker's partners are counted up to this number, so that one person with many records cannot
# make a whole file look full of duplicates.
_MOST_PARTNERS = 3
# Pairs that count for less of a match than this would hardly move a median, and are not sorted.
_NEGLIGIBLE_MATCHES = 0.01
# What the strong pairs show is scaled up to all matches, but as if they were at least this share.
# A lower value would magnify the noise of a few pairs.
_LEAST_STRONG_SHARE = 0.2


def learn_overlap(
    table: PairTable,
    graph: Graph,
    beliefs: PairBeliefs,
    expected: Array,
    previous: Overlap,
    unique: tuple[bool, ...],
) -> Overlap:
    """The prior that an E-step under the ``previous`` prior bears out.

    ``unique`` says which files are taken to have no duplicates.
    """
    strata, file_sizes = table.schema.pairing.strata, table.file_sizes
    matches = table.by_stratum(expected[-1]) + _LEAST_MATCHES
    repeat_weights = [UNIQUE if is_unique else 1.0 for is_unique in unique]
    for file, file_size in enumerate(file_sizes):
        crossing_matches = float(matches @ [files.count(file) == 1 for files in strata])
        if unique[file] or not crossing_matches:
            continue
        seekers = _Seekers(graph, beliefs, file, sum(file_sizes) - file_size, crossing_matches)
        further_partners = seekers.further_strong_partners()
        # The weight is lowered if the E-step gave more further partners than the strong pairs show.
        repeat_weights[file] = min(
            implied_repeat_weight(seekers.mean_partners, further_partners),
            previous.repeat_weights[file] * further_partners / seekers.further_believed_partners(),
        )
        # A file's duplicates show as further partners too, and its look-alikes do not.
        if (file, file) in strata:
            within = strata.index((file, file))
            matches[within] = min(matches[within], further_partners * file_size)

    stratum_sizes = np.maximum(table.stratum_sizes, 1)
    log_odds = np.log(matches / stratum_sizes)
    for stratum, (first, second) in enumerate(strata):
        if first == second:
            log_odds[stratum] -= _NO_DUPLICATES_PENALTY * unique[first]
            continue
        # The matches are those that competition left, and the prior is for records without rivals.
        for file, other_file in ((first, second), (second, first)):
            partners = matches[stratum] / (file_sizes[file] + 1)
            if unique[other_file]:
                # If every record had its one partner, the prior odds would be infinite.
                partners = min(partners, 1 - 0.5 / (file_sizes[file] + 1))
            log_odds[stratum] -= math.log(mean_availability(partners, repeat_weights[other_file]))
    overall = float(logsumexp(log_odds, b=stratum_sizes / stratum_sizes.sum()))
    return Overlap(overall, tuple(repeat_weights), log_odds - overall)


class _Seekers:
    """The counted pairs between one file and all others, seen from the records of the others.

    There are ``record_count`` of those records, and they have ``matches`` matches in the file. The
    estimates add half a partner and one seeker, so that they are never 0 or undefined.
    """

    def __init__(
        self, graph: Graph, beliefs: PairBeliefs, file: int, record_count: int, matches: float
    ):
        self._record_count, self._matches = record_count, matches
        self._record_weights = graph.record_weights
        pairs, seekers = graph.pairs_into(file)
        is_counted = graph.is_counted[pairs]
        pairs, self._seekers = pairs[is_counted], seekers[is_counted]
        self._log_odds = beliefs.pairwise_log_odds[pairs]
        self._probability = beliefs.probability[pairs]
        self._pair_matches = self._probability * beliefs.weights[pairs] * graph.pair_counts[pairs]

    @property
    def mean_partners(self) -> float:
        """The mean number of partners in the file, over all records of the others."""
        return self._matches / (self._record_count + 1)

    def further_believed_partners(self) -> float:
        """How many more partners a seeker with one has, by the E-step's probabilities."""
        weights = self._record_weights
        partners = np.bincount(self._seekers, self._probability, len(weights))
        partners = np.minimum(partners, _MOST_PARTNERS)
        first_partners = np.minimum(partners, 1) @ weights
        return (partners @ weights - first_partners + 0.5) / (first_partners + 1)

    def further_strong_partners(self) -> float:
        """How many more partners a seeker with one has, judged by the strong pairs alone.

        Duplicates are as strong as other matches, whereas look-alikes crowd the weak end.
        """
        strong = np.flatnonzero(self._log_odds >= self._least_strong_log_odds())
        seekers, weights = self._seekers[strong], self._record_weights
        partners = np.minimum(np.bincount(seekers, minlength=len(weights)), _MOST_PARTNERS)
        first_partners = (partners > 0) @ weights
        # A false pair passes for a further partner if its seeker happens to have a first.
        false_pairs = expit(-self._log_odds[strong]) @ weights[seekers]
        false_partners = false_pairs * first_partners / self._record_count
        further_partners = max(partners @ weights - first_partners - false_partners, 0) + 0.5
        strong_share = self._pair_matches[strong].sum() / self._matches
        strong_share = np.clip(strong_share, _LEAST_STRONG_SHARE, 1)
        return float(further_partners / (first_partners + 1) / strong_share)

    def _least_strong_log_odds(self) -> float:
        """The median log odds of the matches, unless those are not strong in themselves."""
        pairs = np.flatnonzero(self._pair_matches > _NEGLIGIBLE_MATCHES)
        if not len(pairs):
            return STRONG_LOG_ODDS
        pairs = pairs[np.argsort(self._log_odds[pairs])]
        cumulative_matches = np.cumsum(self._pair_matches[pairs])
        median_pair = pairs[cumulative_matches.searchsorted(cumulative_matches[-1] / 2)]
        return max(self._log_odds[median_pair], STRONG_LOG_ODDS)
