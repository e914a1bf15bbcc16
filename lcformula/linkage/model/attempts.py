"""A fit on its way, and what can be said of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from lcformula._typing import Array
from lcformula.linkage.blocking.plan import RestingRecords
from lcformula.linkage.model import checks
from lcformula.linkage.model.evidence import Evidence
from lcformula.linkage.model.expectation import LEAST_LOG_ODDS, own_log_odds
from lcformula.linkage.model.fitted_mixture import CarriedMixture
from lcformula.linkage.model.graph import Graph, LikelyPairs
from lcformula.linkage.model.scoring import Margins, PairScorer, PatternScorer
from lcformula.linkage.model.training import GRAPH_MARGIN, MOST_ITERATIONS, Training, TrainingState
from lcformula.linkage.resolve.clustering import FieldPresence
from lcformula.linkage.resolve.competition import Overlap
from lcformula.linkage.resolve.decision import ScoredPairs
from lcformula.linkage.resolve.parts import take_rows
from lcformula.linkage.resolve.people import People
from lcformula.linkage.schema.comparisons import Role
from lcformula.linkage.schema.roles import has_households
from lcformula.linkage.schema.schema import Schema

# Editions, branches and series are as alike in text as matches are, and no label-free fit can count
# them. On public files of text, false links fall off about this much more slowly than the odds say.
_CAUTION_OF_TEXT = 2.0


@dataclass(frozen=True, eq=False)
class Attempt:
    """A training, and where it stands on some evidence."""

    evidence: Evidence
    training: Training
    outcome: TrainingState

    @classmethod
    def run(cls, evidence: Evidence, training: Training, most: int = MOST_ITERATIONS) -> "Attempt":
        return cls(evidence, training, training.run(evidence, most))

    @property
    def has_matches(self) -> bool:
        return checks.has_matches(self.outcome)

    @property
    def schema(self) -> Schema:
        return self.evidence.table.schema

    @cached_property
    def fault(self) -> str | None:
        """What proves the fit wrong, if anything does."""
        if not self.training.converged:
            return f"the fit had not settled after {MOST_ITERATIONS:,} iterations"
        if not self.has_matches or not self.learns_m:
            return None
        return checks.agreement_by_chance(self.schema, self.margins) or checks.chains(
            self.people, self.evidence.compared, self.weigher
        )

    @cached_property
    def people(self) -> People:
        """The clusters of the graph, at even odds."""
        return self.odds.of_graph(self.outcome.likely.graph).resolve(0)[0].cut(0)

    @property
    def stands_for(self) -> Array:
        """How many records each of those people's stands for, where the graph is a sample."""
        graph = self.outcome.graph
        return graph.stands_for[graph.keys.searchsorted(self.people.keys)]

    @property
    def link_count(self) -> int:
        """The links among all records, as far as the graph shows."""
        return round(self.people.link_count * self.stands_for.sum() / max(len(self.people.keys), 1))

    @property
    def weigher(self) -> PairScorer:
        return PairScorer(
            self.schema,
            self.training.mixture,
            self.evidence.table.is_idle,
            self.evidence.frequencies,
            self.training.overlap.leads,
        )

    @cached_property
    def decisiveness(self) -> float:
        return checks.decisiveness(self.outcome)

    @cached_property
    def margins(self) -> Margins:
        return Margins.of(self.training.mixture, self.schema)

    @property
    def learns_m(self) -> bool:
        return type(self.training.mixture) is not CarriedMixture

    @cached_property
    def caution(self) -> float:
        """How much to soften the log odds of links, by the share of their evidence that is text."""
        evidence = np.array([rel_entr(m, u).sum() for u, m in zip(*self.margins, strict=True)])
        # Those who share an address are no unseen look-alikes where households are modelled.
        modelled = [Role.HOME] if has_households(self.schema) else []
        is_text = [c.uses("cosine") and c.role not in modelled for c in self.schema.comparisons]
        return 1 + _CAUTION_OF_TEXT * float(evidence[is_text].sum() / max(evidence.sum(), 1e-9))

    @property
    def unlikely_candidates(self) -> tuple[Array, Array]:
        """By pattern, the log odds and the number of candidates that the graph leaves out."""
        counts = self.evidence.table.candidates - self.outcome.likely.candidates
        log_odds = self.outcome.scorer.log_ratios() + self.training.overlap.log_odds
        return np.minimum(log_odds, LEAST_LOG_ODDS - GRAPH_MARGIN)[counts > 0], counts[counts > 0]

    @cached_property
    def odds(self) -> "PairOdds":
        scorer, overlap = self.outcome.scorer, self.training.overlap
        return PairOdds(scorer, overlap, self.margins.disagreement, self.caution)


class PairOdds(NamedTuple):
    """What gives likely pairs their odds. It can travel to other machines."""

    scorer: PatternScorer
    overlap: Overlap
    disagreement: Array
    caution: float

    def of_graph(self, graph: Graph) -> ScoredPairs:
        return ScoredPairs(
            self.scorer.schema.pairing,
            graph.keys,
            graph.sources,
            FieldPresence(graph.present, self.disagreement),
            graph.left,
            graph.right,
            graph.places,
            own_log_odds(graph, self.scorer, self.overlap),
            self.overlap,
            self.caution,
        )

    def of_candidates(self, pairs: LikelyPairs) -> ScoredPairs:
        if not pairs.is_candidate.all():
            pairs = take_rows(pairs, np.flatnonzero(pairs.is_candidate))
        return self.of_graph(Graph.of(pairs, self.scorer.schema.pairing, RestingRecords()))
