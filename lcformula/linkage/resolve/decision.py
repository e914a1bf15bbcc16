"""From scored pairs to people, a queue for review, and the errors to expect."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from lcformula._typing import Array
from lcformula.decision.thresholds import (
    TIE,
    Targets,
    Thresholds,
    choose_thresholds,
    stated_thresholds,
)
from lcformula.exceptions import DecisionError
from lcformula.linkage.resolve.clustering import Blanks, cluster
from lcformula.linkage.resolve.competition import Overlap
from lcformula.linkage.resolve.known import RULED, Known
from lcformula.linkage.resolve.people import Copies, People
from lcformula.linkage.schema.pairing import Pairing
from lcformula.patterns.distinct import places_in

# A pair that would be linked but for its rivals goes to review if it keeps this probability.
_CONTENDER = logit(0.1)
# A pair that is already decided keeps these log odds, so that it is nobody's rival.
_DECIDED = -100.0
# These log odds settle a tie, and change no probability noticeably.
_TIE_BREAK = 0.01


@dataclass(frozen=True, eq=False)
class ScoredPairs:
    """The candidates that could be matches, in order, among records in the order of their keys.

    Attributes
    ----------
    left, right : arrays
        The places of each pair's records.
    own_log_odds : array
        From each pair's score and the prior alone.
    caution : float
        Log odds in favour of a match are divided by this to give a probability.
    known : Known, optional
        Of the same records.
    """

    pairing: Pairing
    keys: Array
    sources: Array
    blanks: Blanks
    left: Array
    right: Array
    own_log_odds: Array
    overlap: Overlap
    caution: float
    known: Known | None = None

    def tempered(self, log_odds: Array) -> Array:
        return np.minimum(log_odds, log_odds / self.caution)

    def probability(self, log_odds: Array) -> Array:
        return expit(self.tempered(log_odds))

    @cached_property
    def _after_competition(self) -> Array:
        return self.overlap.among_rivals(self.left, self.right, self.sources, self.own_log_odds)

    def knowing(self, known: Known) -> "ScoredPairs":
        """With rulings and a register's clusters, whose records may be in no pair."""
        if not len(known.keys):
            return self
        keys, first = np.unique(np.append(self.keys, known.keys), return_index=True)
        sources, places = (
            np.append(self.sources, known.sources)[first],
            keys.searchsorted(self.keys),
        )
        known, present = known.among(keys, sources), np.zeros(len(keys), dtype=int)
        present[places], left, right = self.blanks.present, places[self.left], places[self.right]
        # A group that has a record of some file is as slow to take a second as any record is.
        files, log_odds = np.zeros(len(keys), dtype=int), self.own_log_odds.copy()
        np.bitwise_or.at(files, known.groups, 1 << sources.astype(int))
        for seeker, partner in ((left, right), (right, left)):
            is_taken = files[known.groups[seeker]] >> sources[partner] & 1
            is_taken &= sources[seeker] != sources[partner]
            log_odds += is_taken * np.log(self.overlap.repeats)[sources[partner]]
        is_decided = known.groups[left] == known.groups[right]
        is_decided |= known.are_barred(known.groups, known.groups, left, right)
        return replace(
            self,
            keys=keys,
            sources=sources,
            blanks=self.blanks._replace(present=present),
            left=left,
            right=right,
            own_log_odds=np.where(is_decided, _DECIDED, np.maximum(log_odds, _DECIDED)),
            known=known,
        )

    def with_ties_broken(self, spellings: Callable[[int, Array], Array]) -> "ScoredPairs":
        """Of rivals that tie, a record that was written exactly like its partner wins.

        ``spellings`` numbers records of a file by their values before cleaning, given their keys.
        """
        if not self.overlap.unique.any():
            return self
        is_close = np.abs(self._after_competition) < -_CONTENDER
        tied = np.flatnonzero(is_close & (self.own_log_odds > self._after_competition + 1))
        if not len(tied):
            return self
        ends = np.array([self.left[tied], self.right[tied]])
        written = np.zeros(ends.shape, dtype=np.uint64)
        for source in np.unique(self.sources[ends]).tolist():
            is_its = self.sources[ends] == source
            written[is_its] = spellings(source, self.keys[ends[is_its]])
        log_odds = self.own_log_odds.copy()
        log_odds[tied[written[0] == written[1]]] += _TIE_BREAK
        return replace(self, own_log_odds=log_odds)

    def resolve(self, least: float) -> tuple[People, Array]:
        """Groups merged at these log odds, and each pair's log odds given all the others."""
        log_odds = self._after_competition.copy()
        # Between two files, competition has already given the other pairs their probabilities.
        used = np.flatnonzero(log_odds > least) if self.pairing.between else slice(None)
        blanks = self.blanks.with_files(self.sources, self.overlap.unique)
        clustering, log_odds[used] = cluster(
            self.left[used], self.right[used], log_odds[used], blanks, least, known=self.known
        )
        return People(self.keys, self.sources, clustering, self.pairing), log_odds


class Histogram(NamedTuple):
    """Scores in bits after competition, and the (2, scores) non-matches and matches expected."""

    bits: Array
    masses: Array


@dataclass(frozen=True, eq=False)
class Decision:
    """Who is linked, and how probable any pair is.

    Attributes
    ----------
    log_odds : array
        Of each of the scored pairs, given all the others.
    review : array
        The places of the scored pairs that are left to a person.
    """

    pairs: ScoredPairs
    log_odds: Array
    people: People
    review: Array
    thresholds: Thresholds
    histogram: Histogram

    @cached_property
    def _numbers(self) -> Array:
        return self.pairs.left.astype(np.int64) << 32 | self.pairs.right

    def probability(self, left_keys: Array, right_keys: Array, log_ratios: Array) -> Array:
        """That any pairs are matches, given their log likelihood ratios."""
        log_odds = log_ratios + self.pairs.overlap.log_odds
        left, right = (places_in(self.pairs.keys, keys) for keys in (left_keys, right_keys))
        left, right = self.pairs.pairing.in_order(left, right, self.pairs.sources)
        scored = places_in(self._numbers, left << 32 | right)
        log_odds[scored >= 0] = self.log_odds[scored[scored >= 0]]
        log_odds[self.is_ruled(left_keys, right_keys)] = -np.inf
        left, right = (places_in(self.people.keys, keys) for keys in (left_keys, right_keys))
        linked = self.people.are_together(left, right)
        log_odds[linked] = self.people.clustering.log_odds(left[linked], right[linked])
        return self.pairs.probability(log_odds)

    def is_ruled(self, left_keys: Array, right_keys: Array) -> Array:
        """Whether rulings, or what follows from them, decide these pairs."""
        if (known := self.pairs.known) is None:
            return np.zeros(len(left_keys), dtype=bool)
        left, right = (places_in(self.pairs.keys, keys) for keys in (left_keys, right_keys))
        is_match = (known.groups[left] == known.groups[right]) & (known.belonging[left] == RULED)
        is_barred = known.are_barred(known.groups, known.groups, left, right)
        return (is_match | is_barred) & (np.minimum(left, right) >= 0)

    def probability_of_score(self, bits: float) -> float:
        """For a pair whose records have no others."""
        return float(
            self.pairs.probability(np.array(bits * math.log(2) + self.pairs.overlap.log_odds))
        )

    @cached_property
    def false_links(self) -> float:
        log_odds, counts = self.people.link_tally()
        return float(counts @ expit(-self.pairs.tempered(log_odds)))

    @property
    def missed(self) -> float:
        """The matches expected among the candidates that are neither linked nor up for review."""
        found = (
            self.people.link_count
            - self.false_links
            + self.pairs.probability(self.log_odds[self.review]).sum()
        )
        return max(float(self.histogram.masses[1].sum() - found), 0.0)


def decide(
    pairs: ScoredPairs, others: tuple[Array, Array], copies: Copies, targets: Targets | None
) -> Decision:
    """Link by these targets, or with None link nothing.

    ``others`` has the log odds of the candidates that are not among the pairs, and their counts.
    """
    if targets is not None and targets.randomize:
        raise DecisionError("Records are not linked by lot. Leave out randomize.")
    prior_bits = pairs.overlap.log_odds / math.log(2)

    def least(bits: float) -> float:
        """A threshold is met on reaching it, but the two sides of a tie are no links."""
        log_odds = (bits + prior_bits) * math.log(2)
        return TIE if abs(log_odds) < 10 * TIE else min(log_odds - TIE, RULED / 2)

    def merged_at(log_odds: float) -> tuple[People, Array, Histogram]:
        groups, posterior = pairs.resolve(log_odds)
        people = groups.cut(log_odds).with_copies(copies)
        apart = ~people.are_together(*_places(pairs, people))
        tallies = people.link_tally(), (posterior[apart], np.ones(apart.sum())), others
        values, counts = map(np.concatenate, zip(*tallies, strict=True))
        masses = counts * expit(np.outer([-1, 1], pairs.tempered(values)))
        return people, posterior, Histogram(values / math.log(2) - prior_bits, masses)

    people, log_odds, histogram = merged_at(TIE)
    thresholds = Thresholds(np.inf, np.inf)
    if targets is not None:
        chosen = stated_thresholds(targets, prior_bits) or choose_thresholds(
            *histogram, targets, prior_bits
        )
        ends = np.array(chosen[:2])
        if targets.probability is not None:
            ends = np.maximum(ends, (ends + prior_bits) * pairs.caution - prior_bits)
        thresholds = Thresholds(*ends.tolist())
    lower, upper = least(thresholds.lower), least(thresholds.upper)
    if upper < TIE:
        people, log_odds, histogram = merged_at(upper)
    elif upper > TIE:
        people = people.cut(upper)

    left, right = _places(pairs, people)
    is_undecided = (
        (pairs.own_log_odds > upper) & (log_odds > _CONTENDER) & (np.minimum(left, right) < 0)
    )
    review = np.flatnonzero(((log_odds > lower) | is_undecided) & ~people.are_together(left, right))
    return Decision(pairs, log_odds, people, review, thresholds, histogram)


def _places(pairs: ScoredPairs, people: People) -> tuple[Array, Array]:
    """The places of the pairs' records among the people's, or -1."""
    places = places_in(people.keys, pairs.keys)
    return places[pairs.left], places[pairs.right]
