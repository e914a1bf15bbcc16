"""Learn the model of a linkage, from the first blocking rules to a fit that passes its checks.

This is the outermost loop of fitting. It has pairs blocked and compared, runs EM on them
(``model.training``), blocks again for the matches that the result (``model.attempts``) shows to be
missing, and tries other assumptions where that result is in doubt (``model.routes``). Which pairs
are then linked is a matter for ``deciding``.
"""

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
from lcformula.linkage.engines.interface import Engine, record_sources, records_checksum
from lcformula.linkage.model import routes
from lcformula.linkage.model.attempts import Attempt
from lcformula.linkage.model.evidence import Evidence, PlanPairs
from lcformula.linkage.model.fitted_mixture import CarriedMixture, FormulaMixture
from lcformula.linkage.model.frequencies import read_frequencies
from lcformula.linkage.model.learned_mixture import FEW_MATCHES, LearnedMixture, Route
from lcformula.linkage.model.linkage_model import LinkageModel
from lcformula.linkage.model.near_copies import near_copies
from lcformula.linkage.model.pair_mixture import PairMixture
from lcformula.linkage.model.pair_table import PairTable
from lcformula.linkage.model.remarks import Remark, remarks_on_fit
from lcformula.linkage.model.saved import fitted_records
from lcformula.linkage.model.training import MOST_ITERATIONS, Training
from lcformula.linkage.planning import Planner
from lcformula.linkage.schema.roles import whole_name_fields
from lcformula.model_results import LatentClassResults
from lcformula.patterns.building import warn_of_ignored
from lcformula.patterns.distinct import find_sorted

# This many iterations on the first rules' pairs are enough to choose the next rules by.
_PILOT_ITERATIONS = 4
# Each round of blocking costs a comparison and a fit, so there are at most this many.
_MOST_ROUNDS = 3
# After a full fit, another round must recover this share of the errors that the fit expects, and at
# least the second share of all matches. Less would be lost among the errors that remain.
_WORTHWHILE_SHARE_OF_ERRORS = 0.2
_WORTHWHILE_SHARE_OF_MATCHES = 0.002
# If a formula finds over this many times the default model's matches, most of its matches are pairs
# that the default explains without them.
_MOST_GROWTH_OF_MATCHES = 2


class LearnedLinkage(NamedTuple):
    """A fit that has yet to be accepted by ``Learner.finish``.

    Attributes
    ----------
    attempt : Attempt
        The best run of EM so far.
    share_missed : float
        The share of the matches that its pairs are expected to miss.
    remarks : tuple of Remark
        What must be said of the way in which it was reached.
    """

    attempt: Attempt
    share_missed: float
    remarks: tuple[Remark, ...] = ()


@dataclass(frozen=True)
class Learner:
    """Fits models to the records of an engine, under one set of options.

    Attributes
    ----------
    engine : Engine
        It holds the records, and compares their pairs.
    is_unique : bool
        Whether the files without pairs of their own are declared to have no duplicates.
    term_frequency : bool, list or dict
        The user's ``term_frequency=``.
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
        if self.is_unique and not (schema.pairing.is_between_two_files or schema.has_file_names):
            raise DataError("one_to_one needs two files.")

    @property
    def declared_unique_files(self) -> tuple[bool, ...]:
        """Which files are declared to have no duplicates."""
        return tuple(
            self.is_unique and not within for within in self.engine.schema.pairing.pairs_within_file
        )

    @property
    def _carried_fit(self) -> LatentClassResults | None:
        """The saved fit, unless it found no matches and so has no m to carry over."""
        return self.saved if self.saved is not None and self.saved.has_second_class else None

    @one_blas_thread()
    def learn(self, plan: Plan, most_pairs: int) -> LearnedLinkage:
        """Extend a plan that has the user's rules, or none, and fit a model by the best route."""
        best = self._block_and_fit(Planner(self.engine, plan, most_pairs), Route())
        if self._carried_fit is None:
            best = self._try_other_routes(best, Planner(self.engine, plan, most_pairs))
        return best._replace(attempt=routes.try_without_duplicates(best.attempt))

    def learn_batch(self, plan: Plan, share_missed: float) -> LearnedLinkage:
        """Learn the shares of a batch of newcomers, under the steps and the fit of its register."""
        planner, compared = Planner(self.engine, plan, 0), self.engine.compare(plan)
        if self._rest_near_copies(planner, compared):
            compared = self.engine.compare(planner.plan)
        return LearnedLinkage(self._fit(compared, Route()), share_missed)

    def fit_again(self, learned: LearnedLinkage) -> LearnedLinkage:
        """Fit afresh, under this learner's options, to the pairs that another has compared."""
        attempt = self._fit(learned.attempt.evidence.compared, Route())
        return LearnedLinkage(routes.try_without_duplicates(attempt), learned.share_missed)

    def _block_and_fit(self, planner: Planner, route: Route) -> LearnedLinkage:
        """Alternate between fitting and adding rules for the matches that the fit misses."""
        planner.add_first_steps()
        compared = self.engine.compare(planner.sampled_plan)
        name_fields = whole_name_fields(self.engine.schema) if route.is_broad else []
        if self._rest_near_copies(planner, compared, name_fields):
            planner.add_first_steps()
            compared = self.engine.compare(planner.sampled_plan)
        attempt = self._fit(compared, route, _PILOT_ITERATIONS)
        evidence = attempt.evidence
        for round_number in range(_MOST_ROUNDS):
            # The pilot has not converged, so the first round fits again even without new rules.
            is_first = round_number == 0
            if planner.revise(attempt, 0 if is_first else _worthwhile_share(attempt)):
                evidence = self._evidence(self.engine.compare(planner.sampled_plan))
            elif not is_first:
                break
            attempt = Attempt.run(evidence, attempt.training)
            if attempt.fault:
                break
        return LearnedLinkage(attempt, planner.share_missed)

    def _try_other_routes(self, usual: LearnedLinkage, planner: Planner) -> LearnedLinkage:
        """The best of the usual fit and the others. Only the broad route blocks for itself."""
        if routes.may_be_too_narrow(usual.attempt):
            broad = self._block_and_fit(planner, Route(is_broad=True))
            if routes.is_broad_better(usual.attempt, broad.attempt):
                return broad
        attempt = routes.try_second_start(usual.attempt)
        return usual._replace(attempt=routes.try_narrow_routes(attempt))

    def _rest_near_copies(
        self, planner: Planner, compared: PlanPairs, name_fields: Sequence[int] = ()
    ) -> bool:
        """Let the surplus of near copies rest, and return whether that changed the plan."""
        return not all(self.declared_unique_files) and planner.rest_records(
            near_copies(compared, name_fields)
        )

    def _evidence(self, compared: PlanPairs) -> Evidence:
        frequencies = read_frequencies(
            self.term_frequency, self.engine.schema, compared.frequencies
        )
        return Evidence(compared, frequencies)

    def _fit(
        self, compared: PlanPairs, route: Route, most_iterations: int = MOST_ITERATIONS
    ) -> Attempt:
        """Run EM from its start: the carried fit if there is one, or else the default model."""
        evidence, table = self._evidence(compared), compared.table
        mixture: PairMixture
        if self._carried_fit is not None:
            mixture = CarriedMixture(self._carried_fit, table)
        else:
            _refuse_unidentified(table)
            mixture = LearnedMixture(table, route)
        return Attempt.run(
            evidence, Training.start(mixture, table, self.declared_unique_files), most_iterations
        )

    def with_formula(self, default: LearnedLinkage, formula: str) -> LearnedLinkage:
        """Fit a formula, starting from the matches that the default model found.

        If EM then goes wrong, the formula is left as it fits those matches, with a warning.
        """
        evidence, training = default.attempt.evidence, default.attempt.training
        if self._carried_fit is not None and self._carried_fit.model.formula == formula:
            return default
        if not isinstance(training.mixture, LearnedMixture):
            raise DataError(
                "An earlier model is not refitted, so formula= cannot change it. Leave out model=, "
                "and give only a table of clusters as previous=."
            )
        mixture = FormulaMixture(
            formula, training.mixture, evidence.table, default.attempt.final_state.expected
        )
        start = replace(training, mixture=mixture)
        attempt = Attempt.run(evidence, deepcopy(start))
        fault = attempt.fault or _overgrowth_fault(attempt, default.attempt)
        if not fault or default.attempt.fault:
            return default._replace(attempt=attempt)
        two_step = Attempt(evidence, start, start.current_state(evidence))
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
        """Fit again, knowing whether the pairs with these left and right keys are matches."""
        attempt, evidence = learned.attempt, learned.attempt.evidence
        if not len(left) or not attempt.learns_m:
            return learned
        # Two records that could never be paired are not among the non-matches that the fit counts.
        left_sources = record_sources(self.engine, left)
        is_paired = left_sources != record_sources(self.engine, right)
        is_paired |= np.take(attempt.schema.pairing.pairs_within_file, left_sources)
        reviewed = [
            _count_by_pattern(evidence.compared, left[selected], right[selected])
            for selected in (~is_match & is_paired, is_match)
        ]
        training = replace(deepcopy(attempt.training), reviewed=np.array(reviewed, dtype=float))
        remark = Remark(f"The decisions on {len(left):,} reviewed pairs were part of the fit.")
        return LearnedLinkage(
            Attempt.run(evidence, training), learned.share_missed, (*learned.remarks, remark)
        )

    def finish(self, learned: LearnedLinkage, rules: Sequence[BlockingRule] | None) -> LinkageModel:
        """Accept a fit and issue its warnings, or raise EstimationError if it has a fault.

        ``rules`` are the blocking rules that the user gave, which are saved with the model.
        """
        attempt, table = learned.attempt, learned.attempt.evidence.table
        if attempt.fault:
            raise EstimationError(
                f"No sound fit was found: {attempt.fault}. Check that each column holds what its "
                "kind says, leave out any that are useless, or compare more that tell people apart."
            )
        idle_names = [name for j, name in enumerate(attempt.schema.names) if table.is_idle[j]]
        warn_of_ignored(idle_names, remaining=len(table.used_fields))
        remarks = [
            *self._remarks_on_saved_fit(),
            *learned.remarks,
            *remarks_on_fit(attempt, self.declared_unique_files),
        ]
        for text, category in remarks:
            if category is not None:
                warn(text, category)
        if not attempt.has_matches and not table.is_batch:
            warn(
                "No pair of records is likely to be a match, so there are no links.",
                NoSecondClassWarning,
            )
        register_fit = self.saved if table.is_batch else None
        return LinkageModel(
            attempt,
            rules,
            remarks,
            learned.share_missed,
            self.source_files,
            self._describe_records,
            register_fit,
        )

    def _describe_records(self) -> dict[str, Any]:
        """The entry of the model file that :func:`fitted_records` reads."""
        description: dict[str, Any] = {"checksum": records_checksum(self.engine)}
        if self._carried_fit is None:
            return description | {"learned_from": sum(self.engine.sizes)}
        return {**fitted_records(self._carried_fit), **description}

    def _remarks_on_saved_fit(self) -> list[Remark]:
        if self.saved is None:
            return []
        if self._carried_fit is None:
            return [Remark("The earlier fit had found no matches, so m and u were learned afresh.")]
        return [Remark("m and u are fixed at those of an earlier fit. Only shares were learned.")]


def _worthwhile_share(attempt: Attempt) -> float:
    """The share of the matches that further rules must recover to be worth another round."""
    # False and missed links together come to about this share of the matches.
    error_share = 2 * (1 - attempt.decisiveness)
    return max(_WORTHWHILE_SHARE_OF_ERRORS * error_share, _WORTHWHILE_SHARE_OF_MATCHES)


def _count_by_pattern(compared: PlanPairs, left: Array, right: Array) -> Array:
    """How many of the pairs with these keys have each of the table's patterns."""
    numbers = compared.table.numbers
    pair_patterns = np.concatenate([numbers[:0], *compared.map_listed(_pair_patterns, left, right)])
    # A link that only other links imply may have a pattern that the fit does not count.
    places = find_sorted(numbers, pair_patterns)
    return np.bincount(places[places >= 0], minlength=len(numbers))


def _pair_patterns(batch: Batch) -> Array:
    return batch.patterns[batch.places]


def _overgrowth_fault(attempt: Attempt, default: Attempt) -> str | None:
    """The fault of a class of matches that consists mostly of the default model's non-matches."""
    most_matches = _MOST_GROWTH_OF_MATCHES * default.final_state.weighted_matches + FEW_MATCHES
    if attempt.final_state.weighted_matches <= most_matches:
        return None
    return "most of the pairs that it takes for matches are explained by dependence among others"


def _refuse_unidentified(table: PairTable) -> None:
    """Raise an error if even two classes with independent fields have too many parameters."""
    sizes = [table.patterns.sizes[j] for j in table.used_fields]
    if not sizes:
        # With no field remaining, this raises the error that says so.
        warn_of_ignored([], remaining=0)
    parameters, free_cells = 2 * (sum(sizes) - len(sizes)) + 1, math.prod(sizes) - 1
    if parameters > free_cells:
        raise IdentificationError(
            f"The model has at least {parameters} parameters, but a table of these {len(sizes)} "
            f"fields can identify at most {free_cells}. Compare more fields."
        )
