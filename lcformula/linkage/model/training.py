"""The EM algorithm, for one mixture on one set of compared pairs.

This module only iterates. Whether the result can be trusted is for ``attempts`` to say, and what to
compare and fit next is for ``linkage.learning``.

An iteration updates the prior (``overlap``) and the mixture, and then takes an E-step in which
records compete (``expectation``). That step sees only a graph of the likely pairs, which is fetched
from the engine again when the mixture has moved too far.
"""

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
from lcformula.linkage.model.safeguards import TINY_COUNT
from lcformula.linkage.model.scoring import Margins, PatternScorer
from lcformula.linkage.resolve.competition import UNIQUE, Overlap
from lcformula.linkage.schema.roles import has_households

# By default a fit starts from one match for so many records, and never from fewer matches than the
# second number, whose logarithm must be finite.
_RECORDS_PER_STARTING_MATCH = 20
_LEAST_STARTING_MATCHES = 0.5

# A fit that is still moving after so many iterations is given up, and counts as faulty.
MOST_ITERATIONS = 1000
# An iteration is calm if it moves less than this share of the expected matches, plus the second
# number of pairs, which lets a fit without matches end too.
_TOLERANCE = 1e-3
_ABSOLUTE_TOLERANCE = 0.01
# It takes this many calm iterations in a row to converge, since the terms are chosen again between.
_CALM_ITERATIONS = 2

# The terms are chosen at these iterations: often while the counts change fast, and then less so.
_TERM_ITERATIONS = (0, 1, 3, 6, 10, 15)
# They are also chosen after a calm iteration, but only before this one, or a term on the edge could
# come and go for ever.
_LAST_TERM_ITERATION = 60
# Before this iteration the subclasses' counts are too rough to choose terms by, or to drop one.
_SETTLED_ITERATION = 3

# The graph takes in pairs that are somewhat too weak to matter, since the mixture will change. A
# wider margin would mean fewer fetches, but more pairs in every iteration.
GRAPH_LOG_ODDS = LEAST_LOG_ODDS - 1.5
# A fetch is a pass over the compared pairs. It is worth that once the pairs outside the graph may
# hold this share of the matches, plus the second number.
_STALE_SHARE = 0.002
_STALE_MATCHES = 0.1

# A fit creeps if the cosine between two successive moves is above this. Its step then grows by the
# second number, up to the third. Bolder values would save iterations, but overshoot more often.
_CREEPING_COSINE = 0.8
_STEP_GROWTH = 1.5
_LONGEST_STEP = 4.0
# Each swing shortens the longest step by this factor, so that a cycle dies out.
_STEP_SHRINKAGE = 0.7
# A long step extrapolates the growth of a count within these bounds, since that of a small count
# can be wild.
_GROWTH_BOUNDS = (0.8, 1.25)


class TrainingState(NamedTuple):
    """The result of an E-step.

    Attributes
    ----------
    likely_pairs : LikelyParts
        The pairs that could be matches.
    scorer : PatternScorer
        The mixture's scores for the table's patterns.
    beliefs : PairBeliefs
        The beliefs about each pair of ``graph``.
    expected : (components, patterns) array
        The expected pairs, of which the matches carry the beliefs' weights.
    """

    likely_pairs: LikelyParts
    scorer: PatternScorer
    beliefs: PairBeliefs
    expected: Array

    @property
    def graph(self) -> Graph:
        """The graph that the E-step ran on."""
        return self.likely_pairs.iterated_graph

    @property
    def weighted_matches(self) -> float:
        """The expected matches as the fit counts them: k - 1 for a person with k records."""
        return float(self.expected[-1].sum())

    @property
    def matches(self) -> float:
        """The expected matches among the fitted records, with every pair counting once."""
        return max(float(self.beliefs.probability @ self.graph.pair_counts), self.weighted_matches)

    @property
    def pairs_per_weighted_match(self) -> float:
        """The factor, 1 or more, that scales the weighted matches up to all of them."""
        return max(self.matches / max(self.weighted_matches, TINY_COUNT), 1)


class _StepSize:
    """How far to go toward each E-step's counts. Plain EM has a step of 1.

    The step lengthens while the fit creeps one way. But clusters change by whole records, so a fit
    can also swing to and fro for ever, and each swing shortens the steps.
    """

    def __init__(self) -> None:
        self.length, self._longest, self._last_move = 1.0, _LONGEST_STEP, np.zeros(0)

    def adapt(self, move: Array, may_shorten: bool) -> None:
        """Set the length of the next step, given the latest change in the expected matches."""
        last_move, self._last_move = self._last_move, move
        alignment = move @ last_move if len(last_move) else 0.0
        if alignment < 0 and may_shorten:
            self._longest *= _STEP_SHRINKAGE
        least_alignment = _CREEPING_COSINE * np.linalg.norm(move) * np.linalg.norm(last_move)
        is_creeping = alignment > least_alignment
        self.length = min(_STEP_GROWTH * self.length if is_creeping else 1, self._longest)

    def advance(self, old_counts: Array, new_counts: Array) -> Array:
        """The counts after a step. Past the new ones they change by ratios, to stay positive."""
        if self.length <= 1:
            return old_counts + self.length * (new_counts - old_counts)
        growth = np.clip((new_counts + TINY_COUNT) / (old_counts + TINY_COUNT), *_GROWTH_BOUNDS)
        return new_counts * growth ** (self.length - 1)


@dataclass
class Training:
    """The parameters that EM changes in place. It can be run again, also on other pairs.

    Attributes
    ----------
    mixture : PairMixture
        The distributions of the patterns.
    overlap : Overlap
        The prior.
    unique : tuple of bool
        Which files are declared or assumed to have no duplicates.
    reviewed : (2, patterns) array, optional
        The counts of known non-matches and of known matches.
    iterations : int
        The iterations of all runs so far.
    converged : bool
        Whether the latest run converged.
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
        """Begin with this mixture, and with a prior that expects so many matches."""
        sizes = table.file_sizes
        if matches is None:
            # Between files, the largest can only supply partners for the records of the others.
            records = sum(sizes) - max(sizes) if len(sizes) > 1 else sizes[0]
            matches = records / _RECORDS_PER_STARTING_MATCH
        pairs = max(table.schema.pairing.count(sizes), 1)
        log_odds = math.log(max(matches, _LEAST_STARTING_MATCHES) / pairs)
        repeat_weights = tuple(UNIQUE if is_unique else 1.0 for is_unique in unique)
        return cls(mixture, Overlap(log_odds, repeat_weights), unique)

    @one_blas_thread()
    def run(self, evidence: Evidence, most_iterations: int = MOST_ITERATIONS) -> TrainingState:
        """Iterate until the expected matches and the terms stay as they are."""
        table, state = evidence.table, self.current_state(evidence)
        likely_pairs, expected = state.likely_pairs, state.expected
        log_odds_at_fetch = self.pattern_log_odds(state.scorer)
        step, calm_iterations = _StepSize(), 0
        for iteration in range(most_iterations):
            overlap = learn_overlap(
                table, state.graph, state.beliefs, expected, self.overlap, self.unique
            )
            self.overlap = self.overlap.step_toward(overlap, step.length)
            may_change_terms = iteration in _TERM_ITERATIONS or (
                calm_iterations > 0 and iteration < _LAST_TERM_ITERATION
            )
            expected, has_new_terms = self._update_mixture(table, expected, may_change_terms)

            scorer = evidence.pattern_scorer(self.mixture, self.overlap.stratum_offsets)
            if is_stale := self._is_graph_stale(table, state, scorer, log_odds_at_fetch):
                likely_pairs = self._fetch_likely_pairs(evidence, scorer)
                log_odds_at_fetch = self.pattern_log_odds(scorer)
            state = self._expectation_step(table, likely_pairs, scorer)
            self.iterations += 1

            move = state.expected[-1] - expected[-1]
            distance = min(step.length, 1) * np.abs(move).sum()
            is_small = distance < _TOLERANCE * expected[-1].sum() + _ABSOLUTE_TOLERANCE
            # While the terms still change, a swing is no sign of a cycle.
            step.adapt(move, may_shorten=iteration > _TERM_ITERATIONS[-1])
            expected = step.advance(expected, state.expected)
            is_calm = is_small and not has_new_terms and not is_stale
            calm_iterations = calm_iterations + 1 if is_calm else 0
            if calm_iterations == _CALM_ITERATIONS:
                break
        self.converged = calm_iterations == _CALM_ITERATIONS
        return state

    def current_state(self, evidence: Evidence) -> TrainingState:
        """The result of an E-step under the present parameters, which it leaves as they are."""
        scorer = evidence.pattern_scorer(self.mixture, self.overlap.stratum_offsets)
        likely_pairs = self._fetch_likely_pairs(evidence, scorer)
        return self._expectation_step(evidence.table, likely_pairs, scorer)

    def pattern_log_odds(self, scorer: PatternScorer) -> Array:
        """The log odds of a match for each pattern, from its score and the prior alone."""
        return scorer.pattern_log_ratios() + self.overlap.log_odds

    def _update_mixture(
        self, table: PairTable, expected: Array, may_change_terms: bool
    ) -> tuple[Array, bool]:
        """Take an M-step. Return the present components' counts, and whether terms changed."""
        new_expected = None
        if may_change_terms:
            is_settled = self.iterations >= _SETTLED_ITERATION
            new_expected = self.mixture.choose_terms(table, expected, is_settled)
        if new_expected is not None:
            expected = new_expected
        self.mixture.update(table, expected)
        return expected, new_expected is not None

    def _fetch_likely_pairs(self, evidence: Evidence, scorer: PatternScorer) -> LikelyParts:
        return evidence.fetch_likely_pairs(scorer, self.overlap.log_odds, GRAPH_LOG_ODDS)

    def _is_graph_stale(
        self,
        table: PairTable,
        state: TrainingState,
        scorer: PatternScorer,
        log_odds_at_fetch: Array,
    ) -> bool:
        """Whether pairs that the graph left out may by now hold a noticeable share of matches."""
        # Such a pair was below the graph's bound, and has since risen as much as its pattern has.
        highest_log_odds = np.minimum(
            GRAPH_LOG_ODDS + self.pattern_log_odds(scorer) - log_odds_at_fetch,
            scorer.highest_log_ratios() + self.overlap.log_odds,
        )
        chances = np.exp(np.minimum(highest_log_odds, 0)) * (highest_log_odds > LEAST_LOG_ODDS)
        hidden_matches = (table.counted - state.likely_pairs.counted) @ chances
        return bool(hidden_matches > _STALE_SHARE * state.weighted_matches + _STALE_MATCHES)

    def _expectation_step(
        self, table: PairTable, likely_pairs: LikelyParts, scorer: PatternScorer
    ) -> TrainingState:
        graph, overlap = likely_pairs.iterated_graph, self.overlap
        log_odds = expectation.score_graph(graph, scorer, overlap)
        if table.schema.pairing.is_between_two_files:
            beliefs = expectation.beliefs_by_competition(graph, log_odds, overlap)
        else:
            disagreement = Margins.for_mixture(self.mixture, table.schema).disagreement
            # With no subclass of relatives to hold them, look-alikes would loosen m step by step.
            is_wary = not has_households(table.schema)
            beliefs = expectation.beliefs_by_clustering(
                graph, log_odds, overlap, disagreement, is_wary
            )
        expected = expectation.expected_counts(table, graph, beliefs, scorer, overlap)
        if self.reviewed is not None:
            expected = expectation.with_reviewed_pairs(expected, self.reviewed)
        return TrainingState(likely_pairs, scorer, beliefs, expected)
