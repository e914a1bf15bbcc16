"""The state of a linkage whose links are decided, and the tables that are built from it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from lcformula import limits
from lcformula.decision.thresholds import Targets
from lcformula.exceptions import DataError
from lcformula.linkage.blocking.sizes import BlockingReport
from lcformula.linkage.deciding import decide_links
from lcformula.linkage.engines.interface import CollectedTable, Engine
from lcformula.linkage.expected_totals import LinkageTotals, expected_errors, sum_totals
from lcformula.linkage.inspection.profile import Profile
from lcformula.linkage.learning import LearnedLinkage, Learner
from lcformula.linkage.model.evidence import PlanPairs
from lcformula.linkage.model.judge import Judge, listed_pairs_as_arrow
from lcformula.linkage.model.linkage_model import LinkageModel
from lcformula.linkage.model.variation import OddsVariation
from lcformula.linkage.past import PastDecisions
from lcformula.linkage.preparation import profile_files
from lcformula.linkage.resolve.cutoffs import DecidedParts
from lcformula.linkage.resolve.decision import Decision, KeyedPairs
from lcformula.linkage.resolve.doubts import Doubts
from lcformula.linkage.resolve.known import KnownLinks
from lcformula.linkage.resolve.parts import SinglePart, itself
from lcformula.linkage.resolve.people import CopySets, Members, People
from lcformula.linkage.review.labels import PairLabels, as_label_table, read_decisions
from lcformula.linkage.review.stable_names import RenamedClusters, keep_old_names


@dataclass(frozen=True, eq=False, repr=False)
class FinishedLinkage:
    """What lies behind a ``LinkageResults``, whose docstrings describe the tables of the same name.

    Everything is worked out on first use and kept. A table of type ``Any`` is a pandas or a Spark
    DataFrame, as the engine has it.

    Attributes
    ----------
    copies : CopySets
        The identical records that were not compared, and that follow others into their clusters.
    targets : Targets
        What the thresholds have to meet.
    """

    learner: Learner
    blocking: BlockingReport
    copies: CopySets
    model: LinkageModel
    targets: Targets
    past: PastDecisions

    @property
    def engine(self) -> Engine:
        return self.learner.engine

    @property
    def compared(self) -> PlanPairs:
        return self.model.attempt.evidence.compared

    @property
    def record_count(self) -> int:
        return sum(self.engine.sizes)

    @cached_property
    def decided(self) -> DecidedParts:
        """The decision on each part of the likely pairs, made where that part lies."""
        return self._decide(self.past.rulings.known, in_one_part=False)

    @cached_property
    def judge(self) -> Judge:
        """The judge of any pair.

        It brings all likely pairs into this process, so only what cannot be done in parts uses it.
        """
        if isinstance(self.decided.parts, SinglePart):
            return self._make_judge(self.decided)
        return self._make_judge(self._decide(self.past.rulings.known, in_one_part=True))

    def judge_without_rulings(self) -> Judge:
        """The judge that the same model would give if no ruling had to be obeyed."""
        return self._make_judge(self._decide(KnownLinks.nothing(), in_one_part=True))

    def _decide(self, ruled_links: KnownLinks, in_one_part: bool) -> DecidedParts:
        attempt = self.model.attempt
        known = self.past.settled_links(attempt.caution).combined_with(ruled_links)
        return decide_links(self.engine, attempt, self.copies, known, self.targets, in_one_part)

    def _make_judge(self, decided: DecidedParts) -> Judge:
        (decision,) = decided.parts.gather(itself)
        return Judge(self.model.attempt.pair_scorer, decision)

    @property
    def people(self) -> People:
        """The clusters of all records that have a link, from the ``judge``."""
        return self.judge.decision.people

    @cached_property
    def doubts(self) -> Doubts:
        """The joints that could go either way, from the ``judge``."""
        return Doubts(self.judge.decision)

    @cached_property
    def totals(self) -> LinkageTotals:
        return sum_totals(self.model, self.decided)

    @cached_property
    def errors(self) -> pd.Series:
        return expected_errors(self.model, self.totals, self.decided.merged.histogram)

    @cached_property
    def profile(self) -> Profile:
        return profile_files(self.engine)

    @cached_property
    def rulings(self) -> pd.DataFrame:
        return self.past.rulings.table(self.engine)

    @cached_property
    def clusters(self) -> Any:
        if self.past.register is None:
            return self._clusters_with_new_names
        return self.engine.distribute(self._clusters_with_old_names.clusters)

    @cached_property
    def collected_clusters(self) -> CollectedTable:
        """The ``clusters`` in this process, with the records' keys."""
        return self.engine.collect(self.clusters)

    @property
    def changes(self) -> pd.DataFrame | None:
        """The old records whose cluster was renamed, or None without ``previous=``."""
        return None if self.past.register is None else self._clusters_with_old_names.changes

    @cached_property
    def _clusters_with_new_names(self) -> Any:
        # The function may travel to Spark's executors, so it must not refer to self.
        copies = self.copies
        members = self.decided.parts.map(lambda part: Doubts(part).members_with_copies(copies))
        return self.engine.clusters(members)

    @cached_property
    def _clusters_with_old_names(self) -> RenamedClusters:
        return self._keep_old_names(self._clusters_with_new_names)

    def _keep_old_names(self, clusters: Any) -> RenamedClusters:
        collected, register = self.engine.collect(clusters), self.past.register
        assert register is not None
        register_rows = collected.rows_of(register.keys)
        ruled_rows = collected.rows_of(self.past.rulings.known.keys)
        return keep_old_names(collected.table, register, register_rows, ruled_rows)

    @cached_property
    def links(self) -> Any:
        limit = self.engine.table_row_limit
        limits.enforce(self.totals.links, limit, "Links in one table", "Use clusters.")
        return self._pair_table(Decision.listed_links)

    @cached_property
    def review(self) -> Any:
        return self._pair_table(Decision.listed_review)

    def _pair_table(self, select_pairs: Callable[[Decision], KeyedPairs]) -> Any:
        make_rows = partial(listed_pairs_as_arrow, self.model.attempt.pair_scorer)
        return self.compared.listed_table(make_rows, self.decided.parts.map(select_pairs))

    def pairs_above(self, probability: float) -> Any:
        # The histogram tells the size of the table before any memory is taken for it.
        masses = self.decided.merged.histogram.masses
        is_above = masses[1] >= probability * masses.sum(axis=0)
        size = min(masses[:, is_above].sum(), self.blocking.pairs)
        advice = "Use pairs_above(), with a probability."
        limits.enforce(size, self.engine.table_row_limit, "Pairs in one table", advice)
        return self.compared.candidate_table(
            partial(self.judge.pairs_as_arrow, least_probability=probability)
        )

    def draws(self, n: int, seed: int) -> Iterator[Any]:
        variation = OddsVariation(
            self.model, self.doubts.joint_patterns, self.doubts.slot_probability > 0.5
        )
        clusterings = self.doubts.draws(self.copies, variation.draw, np.random.default_rng(seed))
        return map(self._draw_table, islice(clusterings, n))

    def _draw_table(self, people: People) -> Any:
        """A drawn clustering as a table like ``clusters``, without the probability."""
        labels = people.clustering.cluster.astype(np.uint64)
        members = Members(people.keys, labels, np.ones(len(people.keys)))
        clusters = self.engine.clusters(SinglePart(members))
        if self.past.register is not None:
            clusters = self.engine.distribute(self._keep_old_names(clusters).clusters)
        return clusters[[name for name in clusters.columns if name != "probability"]]

    def refit(self, review: Any) -> "FinishedLinkage":
        """Fit again with the rulings and these reviewed pairs as labels. Rulings take priority."""
        if not self.model.attempt.learns_m:
            raise DataError(
                "A saved model is not refitted, and these links use one from model= or previous=. "
                "To use these labels, leave out model=, and give previous= only the clusters."
            )
        rows, ruled = read_decisions(as_label_table(review), self.engine), self.past.rulings.pairs
        reviewed = PairLabels.from_rows(rows[~rows["pair"].isin(ruled.numbers)])
        learned = self.learner.with_labels(
            LearnedLinkage(self.model.attempt, self.model.share_missed),
            *PairLabels.concatenate(ruled, reviewed),
        )
        return replace(self, model=self.learner.finish(learned, self.model.rules))
