"""Candidate pairs with their odds, ready to be resolved into people."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from lcformula._typing import Array
from lcformula.linkage.resolve.clustering import cluster
from lcformula.linkage.resolve.competition import Overlap
from lcformula.linkage.resolve.known import KnownLinks
from lcformula.linkage.resolve.people import People
from lcformula.linkage.resolve.presence import FieldPresence
from lcformula.linkage.schema.pairing import Pairing

# A pair is still a contender if its rivals leave it this probability. A lower value would send more
# hopeless pairs to review, and a higher one would hide ties among several rivals.
CONTENDER_LOG_ODDS = logit(0.1)
# A pair counts as tied only if its rivals cost it this much in log odds. Otherwise it is just weak.
_LEAST_LOSS_TO_RIVALS = 1
# These log odds settle a tie, and change no probability noticeably.
_TIE_BREAK = 0.01
# A pair that is already decided gets these log odds, so that it is no other pair's rival.
_DECIDED = -100.0


def tempered(log_odds: Array, caution: float) -> Array:
    """Log odds with those in favour of a match divided by the ``caution``, which is 1 or more."""
    return np.minimum(log_odds, log_odds / caution)


def probability_of_score(prior_log_odds: float, caution: float, bits: float) -> float:
    """The probability of a pair with this score, if its records are in no other pair."""
    return float(expit(tempered(np.array(bits * math.log(2) + prior_log_odds), caution)))


@dataclass(frozen=True, eq=False)
class ScoredPairs:
    """The candidates that could be matches, sorted by their left and then their right record.

    Attributes
    ----------
    pairing : Pairing
        Which records of the files are paired.
    keys, sources : (records,) arrays
        The records' keys, sorted, and their files.
    presence : FieldPresence
        The fields that the records have.
    left, right : (pairs,) arrays
        The places of each pair's records.
    pattern_places : (pairs,) array
        The place of each pair's pattern in the model's table.
    pairwise_log_odds : (pairs,) array
        The log odds from each pair's score and the prior alone, without regard to other pairs.
    overlap : Overlap
        The prior.
    caution : float
        Log odds in favour of a match are divided by this before they become a probability.
    known : KnownLinks, optional
        The links that are settled already, among the same records.
    """

    pairing: Pairing
    keys: Array
    sources: Array
    presence: FieldPresence
    left: Array
    right: Array
    pattern_places: Array
    pairwise_log_odds: Array
    overlap: Overlap
    caution: float
    known: KnownLinks | None = None

    def probability(self, log_odds: Array) -> Array:
        """The probabilities that are reported for these log odds."""
        return expit(tempered(log_odds, self.caution))

    def pair_keys(self, places: Array) -> tuple[Array, Array]:
        """The keys of the left and the right records of the pairs at these places."""
        return self.keys[self.left[places]], self.keys[self.right[places]]

    def with_known_links(self, known: KnownLinks) -> "ScoredPairs":
        """With rulings and a register's clusters, whose records need not be in any pair."""
        if not len(known.keys):
            return self
        known = known.with_records(self.keys, self.sources)
        new_places = known.keys.searchsorted(self.keys)
        left, right = new_places[self.left], new_places[self.right]
        present = np.zeros(len(known.keys), dtype=int)
        present[new_places] = self.presence.present
        return replace(
            self,
            keys=known.keys,
            sources=known.sources,
            presence=self.presence._replace(present=present),
            left=left,
            right=right,
            pairwise_log_odds=self._log_odds_given(known, left, right),
            known=known,
        )

    def _log_odds_given(self, known: KnownLinks, left: Array, right: Array) -> Array:
        """The pairwise log odds given what is known. The places are among the known records."""
        groups, sources, log_odds = known.groups, known.sources, self.pairwise_log_odds.copy()
        files_of_group = np.zeros(len(groups), dtype=int)
        np.bitwise_or.at(files_of_group, groups, 1 << sources.astype(int))
        # A group that has a record of some file is as slow to take a second as any record is.
        for record, partner in ((left, right), (right, left)):
            is_repeat = (files_of_group[groups[record]] >> sources[partner]) & 1
            is_repeat &= sources[record] != sources[partner]
            log_odds += is_repeat * np.log(self.overlap.repeat_weights)[sources[partner]]
        is_decided = groups[left] == groups[right]
        is_decided |= known.are_ruled_apart(groups, groups, left, right)
        return np.where(is_decided, _DECIDED, np.maximum(log_odds, _DECIDED))

    @cached_property
    def _after_competition(self) -> Array:
        return self.overlap.after_competition(
            self.left, self.right, self.sources, self.pairwise_log_odds
        )

    @cached_property
    def _tied_pairs(self) -> Array:
        """The places of the pairs that their rivals bring down to about even odds."""
        is_close = np.abs(self._after_competition) < -CONTENDER_LOG_ODDS
        has_rivals = self.pairwise_log_odds > self._after_competition + _LEAST_LOSS_TO_RIVALS
        return np.flatnonzero(is_close & has_rivals)

    def tied_records(self) -> tuple[Array, Array]:
        """The keys and the files of the records whose pairs tie with their rivals."""
        places = np.union1d(self.left[self._tied_pairs], self.right[self._tied_pairs])
        return self.keys[places], self.sources[places]

    def with_ties_broken(self, spellings: pd.Series) -> "ScoredPairs":
        """With a slight edge for each tied pair whose records were written exactly alike.

        ``spellings`` is indexed by key, and numbers the tied records by their raw values.
        """
        left, right = (spellings.loc[keys].to_numpy() for keys in self.pair_keys(self._tied_pairs))
        winners = self._tied_pairs[left == right]
        if not len(winners):
            return self
        log_odds = self.pairwise_log_odds.copy()
        log_odds[winners] += _TIE_BREAK
        return replace(self, pairwise_log_odds=log_odds)

    def resolve(self, threshold: float) -> tuple[People, Array]:
        """The people at this threshold on the log odds, and each pair's log odds given the rest."""
        log_odds = self._after_competition.copy()
        # Between two files, competition has already given the weaker pairs their probabilities.
        clustered = (
            np.flatnonzero(log_odds > threshold)
            if self.pairing.is_between_two_files
            else slice(None)
        )
        clustering, log_odds[clustered] = cluster(
            self.keys,
            self.left[clustered],
            self.right[clustered],
            log_odds[clustered],
            self.presence.with_files(self.sources, self.overlap.unique),
            threshold,
            known=self.known,
        )
        return People(self.keys, self.sources, clustering, self.pairing).cut(threshold), log_odds
