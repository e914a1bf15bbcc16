"""Learn a linkage: fit, check, block again, and take another route where that is needed."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.estimation.blas import one_blas_thread
from lcformula.exceptions import (
    DataError,
    EstimationError,
    IdentificationError,
    IdentificationWarning,
    NoSecondClassWarning,
    warn,
)
from lcformula.linkage.blocking.chunks import Batch
from lcformula.linkage.blocking.keys import BlockingRule
from lcformula.linkage.blocking.plan import Plan
from lcformula.linkage.engines.interface import Engine, sources_of
from lcformula.linkage.model import routes
from lcformula.linkage.model.attempts import Attempt
from lcformula.linkage.model.evidence import Evidence, PlanPairs
from lcformula.linkage.model.fitted_mixture import CarriedMixture, FormulaMixture
from lcformula.linkage.model.frequencies import read_frequencies
from lcformula.linkage.model.learned_mixture import FEW_MATCHES, LearnedMixture, Route
from lcformula.linkage.model.linkage_model import LinkageModel
from lcformula.linkage.model.near_copies import near_copies
from lcformula.linkage.model.pair_table import PairTable
from lcformula.linkage.model.remarks import Remark, remarks
from lcformula.linkage.model.training import Training
from lcformula.linkage.planning import Planner
from lcformula.linkage.schema.roles import whole_name
from lcformula.model_results import LatentClassResults
from lcformula.patterns.building import warn_of_ignored
from lcformula.patterns.distinct import places_in

# So many iterations on the first rules' pairs are enough to choose the next rules by.
_SKETCH_ITERATIONS = 4
# After a full fit, blocking goes on for a few rounds while it removes this share of the errors that
# the fit expects, and at least the second share of the matches.
_WORTHWHILE, _LEAST_RECOVERED = 0.2, 0.002
_MOST_ROUNDS = 3


class LearnedLinkage(NamedTuple):
    """A fit, the share of the matches that its pairs are expected to miss, and what else to say."""

    attempt: Attempt
    share_missed: float
    remarks: tuple[Remark, ...] = ()


@dataclass(frozen=True)
class Learner:
    """An engine, and the options of a fit.

    Attributes
    ----------
    is_unique : bool
        Whether the files without pairs of their own are declared to have no duplicates.
    saved : LatentClassResults, optional
        A fit whose m and u are carried over.
    source_files : tuple of Path
        The inputs, which no output may replace.
    """

    engine: Engine
    is_unique: bool
    term_frequency: Any
    saved: LatentClassResults | None
    source_files: tuple[Path, ...]

    def __post_init__(self) -> None:
        schema = self.engine.schema
        if self.is_unique and not (schema.pairing.between or schema.has_file_names):
            raise DataError("one_to_one needs two files.")

    @property
    def unique(self) -> tuple[bool, ...]:
        """Which files are declared to have no duplicates."""
        return tuple(self.is_unique and not within for within in self.engine.schema.pairing.within)

    @property
    def _carried(self) -> LatentClassResults | None:
        """A fit that found no matches has no m to carry over."""
        return self.saved if self.saved is not None and self.saved.has_second_class else None

    @one_blas_thread()
    def learn(self, plan: Plan, most_pairs: int) -> LearnedLinkage:
        """Extend a plan that has the user's rules, or none, and fit a model to it."""
        best = self._follow(Planner(self.engine, plan, most_pairs), Route())
        if self._carried is None:
            best = self._by_best_route(best, Planner(self.engine, plan, most_pairs))
        return best._replace(attempt=routes.without_doubtful_duplicates(best.attempt))

    def extend(self, plan: Plan, share_missed: float) -> LearnedLinkage:
        """Learn the shares of a batch, under the steps and the fit of its register."""
        planner, compared = Planner(self.engine, plan, 0), self.engine.compare(plan)
        if not all(self.unique) and planner.rest(near_copies(compared)):
            compared = self.engine.compare(planner.plan)
        return LearnedLinkage(
            Attempt.run(self._evidence(compared), self._start(compared.table, Route())),
            share_missed,
        )

    def _by_best_route(self, usual: LearnedLinkage, planner: Planner) -> LearnedLinkage:
        if routes.may_be_too_narrow(usual.attempt):
            broad = self._follow(planner, Route(broad=True))
            if routes.is_broad_better(usual.attempt, broad.attempt):
                return broad
        return usual._replace(attempt=routes.narrowed(routes.without_twins(usual.attempt)))

    def _evidence(self, compared: PlanPairs) -> Evidence:
        frequencies = read_frequencies(
            self.term_frequency, self.engine.schema, compared.frequencies
        )
        return Evidence(compared, frequencies)

    def _start(self, table: PairTable, route: Route) -> Training:
        if self._carried is not None:
            return Training.start(CarriedMixture(self._carried, table), table, self.unique)
        _refuse_unidentified(table)
        return Training.start(LearnedMixture(table, route), table, self.unique)

    def _follow(self, planner: Planner, route: Route) -> LearnedLinkage:
        planner.start()
        compared = self.engine.compare(planner.sampled_plan)
        names = whole_name(self.engine.schema) if route.broad else []
        if not all(self.unique) and planner.rest(near_copies(compared, names)):
            planner.start()
            compared = self.engine.compare(planner.sampled_plan)
        evidence = self._evidence(compared)
        attempt = Attempt.run(evidence, self._start(evidence.table, route), _SKETCH_ITERATIONS)
        for round_number in range(_MOST_ROUNDS):
            tolerated = max(_WORTHWHILE * 2 * (1 - attempt.decisiveness), _LEAST_RECOVERED)
            if planner.revise(attempt, tolerated if round_number else 0):
                evidence = self._evidence(self.engine.compare(planner.sampled_plan))
            elif round_number:
                break
            attempt = Attempt.run(evidence, attempt.training)
            if attempt.fault:
                break
        return LearnedLinkage(attempt, planner.share_missed)

    def again(self, learned: LearnedLinkage) -> LearnedLinkage:
        """A fit with these options to pairs that were compared for another."""
        evidence = self._evidence(learned.attempt.evidence.compared)
        attempt = Attempt.run(evidence, self._start(evidence.table, Route()))
        return LearnedLinkage(routes.without_doubtful_duplicates(attempt), learned.share_missed)

    def with_formula(self, default: LearnedLinkage, formula: str) -> LearnedLinkage:
        """Fit a formula, starting from the matches that the default model found."""
        evidence, training = default.attempt.evidence, default.attempt.training
        if not isinstance(training.mixture, LearnedMixture):
            raise DataError("A saved model is not refitted, so formula= cannot go with model=.")
        mixture = FormulaMixture(
            formula, training.mixture, evidence.table, default.attempt.outcome.expected
        )
        start = replace(training, mixture=mixture)
        attempt = Attempt.run(evidence, deepcopy(start))
        fault = attempt.fault or _outgrowth(attempt, default.attempt)
        if not fault or default.attempt.fault:
            return default._replace(attempt=attempt)
        two_step = Attempt(evidence, start, start.outcome(evidence))
        remark = Remark(
            f"Under this formula {fault}. It was fitted instead to the default model's matches, "
            f"and {two_step.link_count:,} pairs are linked where that model links "
            f"{default.attempt.link_count:,}. The formula lacks dependence that the records "
            "have, so its links are less sure than it says.",
            IdentificationWarning,
        )
        return LearnedLinkage(two_step, default.share_missed, (remark,))

    def with_labels(
        self, learned: LearnedLinkage, left: Array, right: Array, is_match: Array
    ) -> LearnedLinkage:
        """Fit again, knowing whether the pairs with these keys are matches."""
        attempt, evidence = learned.attempt, learned.attempt.evidence
        if not len(left) or not attempt.learns_m:
            return learned
        numbers, reviewed = evidence.table.numbers, []
        left_sources = sources_of(self.engine, left)
        is_paired = left_sources != sources_of(self.engine, right)
        is_paired |= np.take(attempt.schema.pairing.within, left_sources)
        for chosen in (~is_match & is_paired, is_match):
            patterns = evidence.compared.map_listed(_patterns, left[chosen], right[chosen])
            # A link that only other links imply may have a pattern that the fit does not count.
            places = places_in(numbers, np.concatenate([numbers[:0], *patterns]))
            reviewed.append(np.bincount(places[places >= 0], minlength=len(numbers)))
        training = replace(deepcopy(attempt.training), reviewed=np.array(reviewed, dtype=float))
        remark = Remark(f"The decisions on {len(left):,} reviewed pairs were part of the fit.")
        return LearnedLinkage(
            Attempt.run(evidence, training), learned.share_missed, (*learned.remarks, remark)
        )

    def finish(self, learned: LearnedLinkage, rules: Sequence[BlockingRule] | None) -> LinkageModel:
        """The model of a fit that passes its checks, with a warning for whatever deserves one."""
        attempt, table = learned.attempt, learned.attempt.evidence.table
        if attempt.fault:
            raise EstimationError(
                f"No sound fit was found: {attempt.fault}. Check that each column holds what its "
                "kind says, leave out any that are useless, or compare more that tell people apart."
            )
        idle = [name for j, name in enumerate(attempt.schema.names) if j not in table.used]
        warn_of_ignored(idle, remaining=len(table.used))
        found = [*self._on_saved_fit(), *learned.remarks, *remarks(attempt, self.unique)]
        for text, category in found:
            if category is not None:
                warn(text, category)
        if not attempt.has_matches and not table.is_batch:
            warn(
                "No pair of records is likely to be a match, so there are no links.",
                NoSecondClassWarning,
            )
        return LinkageModel(
            attempt,
            rules,
            found,
            learned.share_missed,
            self.source_files,
            self.saved if table.is_batch else None,
        )

    def _on_saved_fit(self) -> list[Remark]:
        if self.saved is None:
            return []
        if self._carried is None:
            return [Remark("The earlier fit had found no matches, so m and u were learned afresh.")]
        return [Remark("m and u are fixed at those of an earlier fit. Only shares were learned.")]


def _patterns(batch: Batch) -> Array:
    return batch.patterns[batch.places]


def _outgrowth(attempt: Attempt, default: Attempt) -> str | None:
    """The fault of a class of matches that is mostly the default model's non-matches."""
    found, usual = (fit.outcome.expected[-1].sum() for fit in (attempt, default))
    if found <= 2 * usual + FEW_MATCHES:
        return None
    return "most of the pairs that it takes for matches are explained by dependence among others"


def _refuse_unidentified(table: PairTable) -> None:
    sizes = [table.patterns.sizes[j] for j in table.used]
    if not sizes:
        warn_of_ignored([], remaining=0)
    parameters, cells = 2 * (sum(sizes) - len(sizes)) + 1, math.prod(sizes) - 1
    if parameters > cells:
        raise IdentificationError(
            f"The model has at least {parameters} parameters, but a table of these {len(sizes)} "
            f"fields can identify at most {cells}. Compare more fields."
        )
