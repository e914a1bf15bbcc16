"""EM for one mixture, in which records compete for partners."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.estimation.blas import one_blas_thread
from lcformula.linkage.model import expectation
from lcformula.linkage.model.evidence import Evidence
from lcformula.linkage.model.expectation import LEAST_LOG_ODDS, PairBeliefs
from lcformula.linkage.model.graph import Graph, LikelyParts
from lcformula.linkage.model.overlap import learn_overlap
from lcformula.linkage.model.pair_mixture import PairMixture
from lcformula.linkage.model.pair_table import PairTable
from lcformula.linkage.model.scoring import Margins, PatternScorer
from lcformula.linkage.resolve.competition import UNIQUE, Overlap
from lcformula.linkage.schema.roles import has_households

MOST_ITERATIONS = 1000
# Before this iteration only the strangers' terms are chosen, since the other counts are too rough.
_SETTLED = 3
# The terms are chosen afresh at these iterations, and again whenever the fit seems to be done.
_RETHINKS = (0, 1, 3, 6, 10, 15)
_LAST_RETHINK = 60
_LONGEST_STEP = 4.0
# The fit has converged when an iteration moves less than this share of the expected matches.
_TOLERANCE = 1e-3
# The graph takes in pairs that are this much too weak, since the mixture will change.
GRAPH_MARGIN = 1.5


class TrainingState(NamedTuple):
    """Where a fit stands. The beliefs and counts follow from the scorer and the overlap."""

    likely: LikelyParts
    scorer: PatternScorer
    beliefs: PairBeliefs
    expected: Array

    @property
    def graph(self) -> Graph:
        return self.likely.iterated

    @property
    def matches(self) -> float:
        """The expected matches among the fitted records, with every pair counting once."""
        return float(max(self.beliefs.probability @ self.graph.counts, self.expected[-1].sum()))


class _Pace:
    """How far to go toward each E-step's counts: further while the fit creeps one way.

    Clusters change by whole records, so a fit can swing for ever. Each swing shortens the steps.
    """

    def __init__(self) -> None:
        self.step, self._longest, self._last_move = 1.0, _LONGEST_STEP, np.zeros(0)

    def adapt(self, move: Array, may_slow: bool) -> None:
        last, self._last_move = self._last_move, move
        agreement = move @ last if len(last) else 0.0
        if agreement < 0 and may_slow:
            self._longest *= 0.7
        is_creeping = agreement > 0.8 * np.linalg.norm(move) * np.linalg.norm(last)
        self.step = min(1.5 * self.step if is_creeping else 1, self._longest)

    def stepped(self, old: Array, new: Array) -> Array:
        """Beyond the new counts they change in proportion, and so stay above zero."""
        if self.step <= 1:
            return old + self.step * (new - old)
        return new * np.clip((new + 1e-9) / (old + 1e-9), 0.8, 1.25) ** (self.step - 1)


@dataclass
class Training:
    """A mixture and a prior on their way to a fit.

    Attributes
    ----------
    unique : tuple of bool
        Which files are declared to have no duplicates.
    reviewed : (2, patterns) array, optional
        Known non-matches, and known matches.
    """

    mixture: PairMixture
    overlap: Overlap
    unique: tuple[bool, ...]
    reviewed: Array | None = None
    iterations: int = 0
    converged: bool = False

    @classmethod
    def start(
        cls,
        mixture: PairMixture,
        table: PairTable,
        unique: tuple[bool, ...],
        matches: float | None = None,
    ) -> "Training":
        """With so many matches, or by default a partner for one record in twenty."""
        records = sum(table.sizes) - max(table.sizes) * (len(table.sizes) > 1)
        matches = max(records / 20 if matches is None else matches, 0.5)
        log_odds = math.log(matches / max(table.schema.pairing.count(table.sizes), 1))
        repeats = tuple(UNIQUE if is_unique else 1.0 for is_unique in unique)
        return cls(mixture, Overlap(log_odds, repeats), unique)

    @one_blas_thread()
    def run(self, evidence: Evidence, most: int = MOST_ITERATIONS) -> TrainingState:
        """Iterate until the expected matches and the terms stay as they are."""
        table, outcome, calm, pace = evidence.table, self.outcome(evidence), 0, _Pace()
        likely, expected = outcome.likely, outcome.expected
        fetched_at = self._pattern_odds(outcome.scorer)
        for iteration in range(most):
            learned = learn_overlap(
                table, outcome.graph, outcome.beliefs, expected, self.overlap, self.unique
            )
            self.overlap = self.overlap.toward(learned, pace.step)
            changed = None
            if iteration in _RETHINKS or (calm and iteration < _LAST_RETHINK):
                changed = self.mixture.rethink(table, expected, self.iterations >= _SETTLED)
            expected = expected if changed is None else changed
            self.mixture.update(table, expected)
            scorer = evidence.scorer(self.mixture, self.overlap.leads)
            if is_stale := self._is_stale(outcome, scorer, fetched_at, table):
                likely, fetched_at = self._likely(evidence, scorer), self._pattern_odds(scorer)
            outcome = self._expect(table, likely, scorer)
            self.iterations += 1

            move = outcome.expected[-1] - expected[-1]
            is_small = (
                min(pace.step, 1) * np.abs(move).sum() < _TOLERANCE * expected[-1].sum() + 0.01
            )
            pace.adapt(move, may_slow=iteration > _RETHINKS[-1])
            expected = pace.stepped(expected, outcome.expected)
            calm = calm + 1 if is_small and changed is None and not is_stale else 0
            if calm == 2:
                break
        self.converged = calm == 2
        return outcome

    def outcome(self, evidence: Evidence) -> TrainingState:
        """Where the fit stands, without any iteration."""
        scorer = evidence.scorer(self.mixture, self.overlap.leads)
        return self._expect(evidence.table, self._likely(evidence, scorer), scorer)

    def _pattern_odds(self, scorer: PatternScorer) -> Array:
        return scorer.log_ratios() + self.overlap.log_odds

    def _likely(self, evidence: Evidence, scorer: PatternScorer) -> LikelyParts:
        return evidence.likely(scorer, self.overlap.log_odds, LEAST_LOG_ODDS - GRAPH_MARGIN)

    def _is_stale(
        self, outcome: TrainingState, scorer: PatternScorer, fetched_at: Array, table: PairTable
    ) -> bool:
        """Whether pairs that the graph left out may by now hold a noticeable share of matches."""
        now, left_out = self._pattern_odds(scorer), table.counted - outcome.likely.counted
        highest = np.minimum(
            LEAST_LOG_ODDS - GRAPH_MARGIN + now - fetched_at,
            scorer.highest() + self.overlap.log_odds,
        )
        hidden = left_out @ (np.exp(np.minimum(highest, 0)) * (highest > LEAST_LOG_ODDS))
        return bool(hidden > 0.002 * outcome.expected[-1].sum() + 0.1)

    def _expect(
        self, table: PairTable, likely: LikelyParts, scorer: PatternScorer
    ) -> TrainingState:
        graph = likely.iterated
        own = expectation.own_log_odds(graph, scorer, self.overlap)
        if table.schema.pairing.between:
            beliefs = expectation.between_files(graph, own, self.overlap)
        else:
            disagreement = Margins.of(self.mixture, table.schema).disagreement
            # With no subclass of relatives to hold them, look-alikes would loosen m step by step.
            is_wary = not has_households(table.schema)
            beliefs = expectation.in_clusters(graph, own, self.overlap, disagreement, is_wary)
        expected = expectation.expected_counts(table, graph, beliefs, scorer, self.overlap)
        if self.reviewed is not None:
            expected = expectation.with_labels(expected, self.reviewed)
        return TrainingState(likely, scorer, beliefs, expected)
