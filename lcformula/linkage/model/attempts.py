"""The result of one run of EM, with its checks.

``training`` does the iterating. An attempt is what that leaves: it says whether the fit is sound
and how decisive it is, so that ``routes`` and ``linkage.learning`` can choose among several.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from lcformula._typing import Array
from lcformula.linkage.blocking.plan import RestingRecords
from lcformula.linkage.model import checks
from lcformula.linkage.model.evidence import Evidence
from lcformula.linkage.model.expectation import score_graph
from lcformula.linkage.model.fitted_mixture import CarriedMixture
from lcformula.linkage.model.graph import Graph, LikelyPairs
from lcformula.linkage.model.safeguards import TINY_COUNT
from lcformula.linkage.model.scoring import Margins, PairScorer, PatternScorer
from lcformula.linkage.model.training import (
    GRAPH_LOG_ODDS,
    MOST_ITERATIONS,
    Training,
    TrainingState,
)
from lcformula.linkage.resolve.competition import Overlap
from lcformula.linkage.resolve.parts import take_rows
from lcformula.linkage.resolve.people import People
from lcformula.linkage.resolve.presence import FieldPresence
from lcformula.linkage.resolve.scored_pairs import ScoredPairs
from lcformula.linkage.schema.comparisons import Role
from lcformula.linkage.schema.roles import has_households
from lcformula.linkage.schema.schema import Schema

# Editions, branches and series are as alike in text as matches are, and no label-free fit can count
# them. On public files of text, false links fall off about this much more slowly than the odds say.
_CAUTION_OF_TEXT = 2.0


@dataclass(frozen=True, eq=False)
class Attempt:
    """One fit of one mixture, which may or may not be sound.

    Attributes
    ----------
    evidence : Evidence
        The pairs that it was fitted to.
    training : Training
        Its parameters. Running those again changes them, so they are copied first if this attempt
        is still needed.
    final_state : TrainingState
        Its last E-step.
    """

    evidence: Evidence
    training: Training
    final_state: TrainingState

    @classmethod
    def run(
        cls, evidence: Evidence, training: Training, most_iterations: int = MOST_ITERATIONS
    ) -> "Attempt":
        """Run EM, which changes ``training`` in place."""
        return cls(evidence, training, training.run(evidence, most_iterations))

    @property
    def schema(self) -> Schema:
        """The fields and files."""
        return self.evidence.table.schema

    @property
    def learns_m(self) -> bool:
        """Whether m and u were estimated here, and not carried over from a saved fit."""
        return not isinstance(self.training.mixture, CarriedMixture)

    @cached_property
    def margins(self) -> Margins:
        """The m and u of each field, pooled over the pairs of files."""
        return Margins.for_mixture(self.training.mixture, self.schema)

    @property
    def has_matches(self) -> bool:
        """Whether any pair is more likely a match than not."""
        return checks.has_matches(self.final_state)

    @cached_property
    def decisiveness(self) -> float:
        """The F1 that the fit expects of itself."""
        return checks.decisiveness(self.final_state)

    @cached_property
    def fault(self) -> str | None:
        """A clause that says what proves the fit wrong, or None if the fit is sound."""
        if not self.training.converged:
            return f"the fit had not settled after {MOST_ITERATIONS:,} iterations"
        if not self.has_matches or not self.learns_m:
            return None
        if fault := checks.chance_agreement_fault(self.schema, self.margins):
            return fault
        return checks.chaining_fault(self.people, self.evidence.compared, self.pair_scorer)

    @cached_property
    def people(self) -> People:
        """The clusters at even odds. If the graph is a sample, they are those of the sample."""
        people, _ = self.odds.score_graph(self.final_state.likely_pairs.graph).resolve(0)
        return people

    @property
    def people_weights(self) -> Array:
        """How many records each record of ``people`` stands for."""
        graph = self.final_state.graph
        return graph.record_weights[graph.keys.searchsorted(self.people.keys)]

    @property
    def link_count(self) -> int:
        """The number of links at even odds among all records, as far as the graph shows."""
        return round(
            self.people.link_count * self.people_weights.sum() / max(len(self.people.keys), 1)
        )

    @cached_property
    def caution(self) -> float:
        """The divisor of the log odds of links. It grows with the share of evidence from text."""
        divergences = np.array([rel_entr(m, u).sum() for u, m in zip(*self.margins, strict=True)])
        # Those who share an address are no unseen look-alikes where households are modelled.
        modelled_roles = [Role.HOME] if has_households(self.schema) else []
        is_text = [
            comparison.uses("cosine") and comparison.role not in modelled_roles
            for comparison in self.schema.comparisons
        ]
        text_share = float(divergences[is_text].sum() / max(divergences.sum(), TINY_COUNT))
        return 1 + _CAUTION_OF_TEXT * text_share

    @property
    def unlikely_candidates(self) -> tuple[Array, Array]:
        """By pattern, the log odds and the counts of the candidates that the graph leaves out."""
        counts = self.evidence.table.candidates - self.final_state.likely_pairs.candidates
        log_odds = np.minimum(
            self.training.pattern_log_odds(self.final_state.scorer), GRAPH_LOG_ODDS
        )
        return log_odds[counts > 0], counts[counts > 0]

    @property
    def pair_scorer(self) -> PairScorer:
        """The scorer for any compared pairs."""
        return PairScorer(
            self.schema,
            self.training.mixture,
            self.evidence.table.is_idle,
            self.evidence.frequencies,
            self.training.overlap.stratum_offsets,
        )

    @cached_property
    def odds(self) -> "PairOdds":
        """What prepares the likely pairs for a decision."""
        scorer, overlap = self.final_state.scorer, self.training.overlap
        return PairOdds(scorer, overlap, self.margins.disagreement, self.caution)


class PairOdds(NamedTuple):
    """The part of a fit that gives likely pairs their odds. It can be sent to workers."""

    scorer: PatternScorer
    overlap: Overlap
    disagreement: Array
    caution: float

    def score_graph(self, graph: Graph) -> ScoredPairs:
        """All pairs of a graph, ready to be resolved."""
        return ScoredPairs(
            pairing=self.scorer.schema.pairing,
            keys=graph.keys,
            sources=graph.sources,
            presence=FieldPresence(graph.present, self.disagreement),
            left=graph.left,
            right=graph.right,
            pattern_places=graph.pattern_places,
            pairwise_log_odds=score_graph(graph, self.scorer, self.overlap),
            overlap=self.overlap,
            caution=self.caution,
        )

    def score_candidates(self, pairs: LikelyPairs) -> ScoredPairs:
        """The candidates among some likely pairs, ready to be resolved."""
        if not pairs.is_candidate.all():
            pairs = take_rows(pairs, np.flatnonzero(pairs.is_candidate))
        graph = Graph.from_pairs(pairs, self.scorer.schema.pairing, RestingRecords())
        return self.score_graph(graph)
