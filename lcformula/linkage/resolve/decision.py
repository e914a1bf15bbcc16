"""The decision on a set of scored pairs: who is linked, and which pairs are left for review."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from lcformula import limits
from lcformula._typing import Array
from lcformula.linkage.resolve.edges import pack_pairs
from lcformula.linkage.resolve.known import RULED_LOG_ODDS
from lcformula.linkage.resolve.people import CopySets, People
from lcformula.linkage.resolve.scored_pairs import (
    CONTENDER_LOG_ODDS,
    ScoredPairs,
    probability_of_score,
    tempered,
)
from lcformula.patterns.distinct import find_sorted


class KeyedPairs(NamedTuple):
    """Pairs by the keys of their records, with their probabilities."""

    left: Array
    right: Array
    probability: Array


@dataclass(frozen=True, eq=False)
class Decision:
    """Who is linked, and how probable any pair is.

    Attributes
    ----------
    pairs : ScoredPairs
        The candidates that could be matches.
    log_odds : (pairs,) array
        The log odds of each of those, given all the others.
    people : People
        The records that are linked, in their clusters.
    lower, upper : float
        The log odds above which a pair is reviewed, and above which it is linked.
    """

    pairs: ScoredPairs
    log_odds: Array
    people: People
    lower: float
    upper: float

    @classmethod
    def at_threshold(cls, threshold: float, copies: CopySets, pairs: ScoredPairs) -> "Decision":
        """Cluster the pairs, with one threshold on the log odds for both review and links."""
        people, log_odds = pairs.resolve(threshold)
        return cls(pairs, log_odds, people.with_copies(copies), threshold, threshold)

    def with_thresholds(self, lower: float, upper: float) -> "Decision":
        """With other thresholds. Clusters are only cut, so ``upper`` must not be lowered."""
        people = self.people.cut(upper) if upper > self.upper else self.people
        return replace(self, people=people, lower=lower, upper=upper)

    @cached_property
    def _ends(self) -> tuple[Array, Array]:
        """The places of the pairs' left and right records among the people's, or -1 if alone."""
        places = find_sorted(self.people.keys, self.pairs.keys)
        return places[self.pairs.left], places[self.pairs.right]

    @cached_property
    def review(self) -> Array:
        """The places of the scored pairs that are left for clerical review.

        They lie between the thresholds, or else would be linked but for rivals that leave one of
        their records alone.
        """
        is_torn = (self.pairs.pairwise_log_odds > self.upper) & (self.log_odds > CONTENDER_LOG_ODDS)
        is_torn &= np.minimum(*self._ends) < 0
        is_doubtful = (self.log_odds > self.lower) | is_torn
        return np.flatnonzero(is_doubtful & ~self.people.are_together(*self._ends))

    def listed_review(self) -> KeyedPairs:
        """The pairs that are left for review."""
        left, right = self.pairs.pair_keys(self.review)
        # All of these are among the scored pairs, so their likelihood ratios are not needed.
        return KeyedPairs(left, right, self.probability(left, right, np.zeros(len(left))))

    def listed_links(self) -> KeyedPairs:
        """All the links, whether or not they were candidates."""
        people, empty = self.people, np.zeros(0, dtype=int)
        limits.enforce(
            people.link_count, limits.PAIRS_IN_ONE_FRAME, "Links of one part", "Use clusters."
        )
        left, right = map(np.concatenate, zip((empty, empty), *people.links(), strict=True))
        probability = self.pairs.probability(people.clustering.log_odds(left, right))
        return KeyedPairs(people.keys[left], people.keys[right], probability)

    def log_odds_tally(self) -> tuple[Array, Array]:
        """The log odds of the links and of the other scored pairs, and how many have each."""
        link_log_odds, link_counts = self.people.link_tally
        unlinked = self.log_odds[~self.people.are_together(*self._ends)]
        return np.append(link_log_odds, unlinked), np.append(link_counts, np.ones(len(unlinked)))

    @cached_property
    def _packed_pairs(self) -> Array:
        return pack_pairs(self.pairs.left, self.pairs.right)

    def probability(self, left_keys: Array, right_keys: Array, log_ratios: Array) -> Array:
        """The probability that each of any pairs is a match.

        A link has the probability that its cluster gives it, and a pair that is ruled apart has 0.
        Any other scored pair has its probability given the rest. Only the remaining pairs are
        judged by their log likelihood ratios.
        """
        pairs, people = self.pairs, self.people
        log_odds = log_ratios + pairs.overlap.log_odds

        left, right = find_sorted(pairs.keys, left_keys), find_sorted(pairs.keys, right_keys)
        packed = pack_pairs(*pairs.pairing.oriented_pairs(left, right, pairs.sources))
        places = find_sorted(self._packed_pairs, packed)
        is_scored = places >= 0
        log_odds[is_scored] = self.log_odds[places[is_scored]]

        # The pairs that are ruled to be matches are links, and so are overwritten below.
        log_odds[self.is_ruled(left_keys, right_keys)] = -np.inf

        left, right = find_sorted(people.keys, left_keys), find_sorted(people.keys, right_keys)
        is_linked = people.are_together(left, right)
        log_odds[is_linked] = people.clustering.log_odds(left[is_linked], right[is_linked])
        return pairs.probability(log_odds)

    def is_ruled(self, left_keys: Array, right_keys: Array) -> Array:
        """Whether rulings, or what follows from them, decide each of these pairs."""
        if (known := self.pairs.known) is None:
            return np.zeros(len(left_keys), dtype=bool)
        left, right = find_sorted(known.keys, left_keys), find_sorted(known.keys, right_keys)
        is_match = (known.groups[left] == known.groups[right]) & (
            known.belonging[left] == RULED_LOG_ODDS
        )
        is_non_match = known.are_ruled_apart(known.groups, known.groups, left, right)
        return (is_match | is_non_match) & (np.minimum(left, right) >= 0)

    def probability_of_score(self, bits: float) -> float:
        """The probability of a pair with this score, if its records are in no other pair."""
        return probability_of_score(self.pairs.overlap.log_odds, self.pairs.caution, bits)

    @property
    def false_links(self) -> float:
        """The expected number of links that are no matches."""
        log_odds, counts = self.people.link_tally
        return float(counts @ expit(-tempered(log_odds, self.pairs.caution)))
