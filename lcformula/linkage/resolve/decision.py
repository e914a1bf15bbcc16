"""From scored pairs to people, and a queue for review."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from lcformula import limits
from lcformula._typing import Array
from lcformula.linkage.resolve.clustering import FieldPresence, cluster
from lcformula.linkage.resolve.competition import Overlap
from lcformula.linkage.resolve.known import RULED, KnownLinks
from lcformula.linkage.resolve.people import CopySets, People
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
    patterns : array
        The place of each pair's pattern in the model's table.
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
    blanks: FieldPresence
    left: Array
    right: Array
    patterns: Array
    own_log_odds: Array
    overlap: Overlap
    caution: float
    known: KnownLinks | None = None

    def tempered(self, log_odds: Array) -> Array:
        return tempered(log_odds, self.caution)

    def probability(self, log_odds: Array) -> Array:
        return expit(self.tempered(log_odds))

    @cached_property
    def _after_competition(self) -> Array:
        return self.overlap.among_rivals(self.left, self.right, self.sources, self.own_log_odds)

    def knowing(self, known: KnownLinks) -> "ScoredPairs":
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

    @cached_property
    def _tied(self) -> Array:
        """The places of the pairs that their rivals bring to about even odds."""
        is_close = np.abs(self._after_competition) < -_CONTENDER
        return np.flatnonzero(is_close & (self.own_log_odds > self._after_competition + 1))

    def tied_records(self) -> tuple[Array, Array]:
        """The keys and the files of those pairs' records."""
        places = np.union1d(self.left[self._tied], self.right[self._tied])
        return self.keys[places], self.sources[places]

    def with_ties_broken(self, spellings: pd.Series) -> "ScoredPairs":
        """Of rivals that tie, a record that was written exactly like its partner wins.

        ``spellings`` numbers the tied records by their values before cleaning, by key.
        """
        left, right = (
            spellings.loc[self.keys[side[self._tied]]] for side in (self.left, self.right)
        )
        if not len(alike := self._tied[left.to_numpy() == right.to_numpy()]):
            return self
        log_odds = self.own_log_odds.copy()
        log_odds[alike] += _TIE_BREAK
        return replace(self, own_log_odds=log_odds)

    def resolve(self, least: float) -> tuple[People, Array]:
        """Groups merged at these log odds, and each pair's log odds given all the others."""
        log_odds = self._after_competition.copy()
        # Between two files, competition has already given the other pairs their probabilities.
        used = np.flatnonzero(log_odds > least) if self.pairing.between else slice(None)
        blanks = self.blanks.with_files(self.sources, self.overlap.unique)
        clustering, log_odds[used] = cluster(
            self.keys,
            self.left[used],
            self.right[used],
            log_odds[used],
            blanks,
            least,
            known=self.known,
        )
        return People(self.keys, self.sources, clustering, self.pairing), log_odds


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
    log_odds : array
        Of each of the scored pairs, given all the others.
    lower, upper : float
        The log odds from which a pair is reviewed, and from which it is linked.
    """

    pairs: ScoredPairs
    log_odds: Array
    people: People
    lower: float
    upper: float

    @classmethod
    def merged_at(cls, least: float, copies: CopySets, pairs: ScoredPairs) -> "Decision":
        groups, log_odds = pairs.resolve(least)
        return cls(pairs, log_odds, groups.cut(least).with_copies(copies), least, least)

    def between(self, lower: float, upper: float) -> "Decision":
        """With these thresholds, of which the upper is no lower than it was."""
        people = self.people.cut(upper) if upper > self.upper else self.people
        return replace(self, people=people, lower=lower, upper=upper)

    @cached_property
    def _ends(self) -> tuple[Array, Array]:
        """The places of the pairs' records among the people's, or -1."""
        places = places_in(self.people.keys, self.pairs.keys)
        return places[self.pairs.left], places[self.pairs.right]

    @cached_property
    def review(self) -> Array:
        """The places of the scored pairs that are left to a person."""
        is_undecided = (self.pairs.own_log_odds > self.upper) & (self.log_odds > _CONTENDER)
        is_undecided &= np.minimum(*self._ends) < 0
        is_doubtful = (self.log_odds > self.lower) | is_undecided
        return np.flatnonzero(is_doubtful & ~self.people.are_together(*self._ends))

    def listed_review(self) -> KeyedPairs:
        left, right = (
            self.pairs.keys[side[self.review]] for side in (self.pairs.left, self.pairs.right)
        )
        return KeyedPairs(left, right, self.probability(left, right, np.zeros(len(left))))

    def listed_links(self) -> KeyedPairs:
        none, people = np.zeros(0, dtype=int), self.people
        limit = limits.PAIRS_IN_ONE_FRAME
        limits.enforce(people.link_count, limit, "Links of one part", "Use clusters.")
        left, right = map(np.concatenate, zip((none, none), *people.links(), strict=True))
        probability = self.pairs.probability(people.clustering.log_odds(left, right))
        return KeyedPairs(people.keys[left], people.keys[right], probability)

    def tally(self) -> tuple[Array, Array]:
        """The log odds of the links and of the other scored pairs, and how many have each."""
        log_odds, counts = self.people.link_tally
        apart = self.log_odds[~self.people.are_together(*self._ends)]
        return np.append(log_odds, apart), np.append(counts, np.ones(len(apart)))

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
        return probability_of_score(self.pairs.overlap.log_odds, self.pairs.caution, bits)

    @property
    def false_links(self) -> float:
        log_odds, counts = self.people.link_tally
        return float(counts @ expit(-self.pairs.tempered(log_odds)))


def tempered(log_odds: Array, caution: float) -> Array:
    """Log odds in favour of a match, divided by the ``caution``."""
    return np.minimum(log_odds, log_odds / caution)


def probability_of_score(prior: float, caution: float, bits: float) -> float:
    """For a pair whose records have no others."""
    return float(expit(tempered(np.array(bits * math.log(2) + prior), caution)))
