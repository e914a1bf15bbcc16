"""The growth of a plan: a few pilot rules for a first fit, then rules for what each fit misses."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from lcformula import limits
from lcformula._typing import Array
from lcformula.exceptions import DataError, quoted_list
from lcformula.linkage.blocking.agreement import DRAWS, DRAWS_PER_INTACT_MATCH, KeyAgreement
from lcformula.linkage.blocking.choice import LEAST_BUDGET, Coverage, PairBudget, pair_budget
from lcformula.linkage.blocking.costs import CostEstimator, RuleCost
from lcformula.linkage.blocking.plan import Plan, Step
from lcformula.linkage.engines.interface import Engine
from lcformula.linkage.model.attempts import Attempt
from lcformula.linkage.model.near_copies import SurplusRecords
from lcformula.linkage.records.coded import Records
from lcformula.linkage.records.hash_samples import is_sampled, sample_shares
from lcformula.linkage.schema.comparisons import Role
from lcformula.linkage.schema.roles import has_households
from lcformula.linkage.schema.schema import Schema

# Beside a user's rules, further ones only serve the fit, so their budget grows by only this much
# for each record. The running time then depends mostly on the user's rules.
_FIT_PAIRS_PER_RECORD = 3
# Rules are chosen by estimated costs, so they aim at only this share of the budget.
_PLANNED_SHARE = 0.95
# Pilot rules come from guessed error rates, so they take at most this share of the budget. The
# remainder is saved for the better informed rules that follow a fit.
_PILOT_SHARE = 0.3
# Up to this many pilot rules look for matches, and as many again for each text, whose keys each
# find few. The cap leaves room for later rules within the limit on all of them.
_PILOT_RULES = 4
_MAX_PILOT_RULES = limits.BLOCKING_RULES // 2
# A costly pilot rule has its blocks split down to this size, since a first fit needs only some of
# the matches. A larger size would keep more of them, and cost more pairs for each record.
_PILOT_BLOCK_SIZE = 24
# Splitting loses matches, so it is done only if it divides a rule's pairs by more than this.
_LEAST_SAVING_BY_SPLITTING = 2
# The fit must see look-alikes to tell them from matches, but does not need them all. A kind of
# look-alike gets pilot rules if the other rules miss more than this share of it.
_TOLERATED_LOOK_ALIKES_MISSED = 0.5
# Each kind then gets one rule, to spare the budget, except neighbours. They share only a home, and
# a second rule finds those who lack one of its fields.
_NEIGHBOUR_RULES = 2
# A resting record is compared no further, so only those may rest that belong to their cluster with
# odds of about 100 or more.
_RESTING_LOG_ODDS = 4.6
# A change in the resting records costs another round, which is not worth it for this share or less.
_LEAST_RESTING_SHARE = 0.02
# The random sample has this many pairs for each record, within bounds. More pairs describe the
# non-matches more precisely, and take longer to compare.
_SAMPLED_PAIRS_PER_RECORD = 10
_SAMPLED_PAIRS_BOUNDS = (100_000, 1_000_000)


class _RuleChooser(NamedTuple):
    """Chooses rules from a sample of the records, which holds these ``shares`` of the files.

    On Spark it is pickled and run on an executor, so it must not refer to the engine.
    """

    schema: Schema
    shares: Sequence[float]
    plan: Plan
    budget: PairBudget

    def pilot_steps(self, sample: Records) -> list[Step]:
        """Return steps that find some matches and some look-alikes, by guessed error rates."""
        agreement = KeyAgreement(sample, self.schema)
        estimator = self._estimator(sample, _PILOT_BLOCK_SIZE)
        max_rules = min(_PILOT_RULES * (1 + len(self.schema.text_names)), _MAX_PILOT_RULES)
        coverage = Coverage(agreement.from_guess(), estimator, self.plan.unsplit_rules)
        rules = coverage.choose(self.budget, max_rules)
        for roles, max_rules in self._look_alikes():
            earlier_rules = [*self.plan.unsplit_rules, *rules]
            coverage = Coverage(agreement.from_guess(roles), estimator, earlier_rules)
            is_neglected = coverage.share_missed > _TOLERATED_LOOK_ALIKES_MISSED
            if is_neglected and self.schema.places_with_role(roles[0]):
                rules += coverage.choose(self.budget, max_rules)
        return [Step(rule, split_size=self._max_block_size(estimator.cost(rule))) for rule in rules]

    def further_steps(
        self, match_keys: tuple[Array, Array], tolerated_share: float, sample: Records
    ) -> tuple[list[Step], float]:
        """Return steps for the matches that the plan misses, and the share that it misses so far.

        The sample must include the records of the given matches. No steps are returned unless
        together they recover more than the tolerated share of all matches.
        """
        left, right = map(sample.rows_of, match_keys)
        agreement = KeyAgreement(sample, self.schema).from_matches(left, right)
        coverage = Coverage(agreement, self._estimator(sample), self.plan.unsplit_rules)
        share_missed = coverage.share_missed
        if share_missed <= tolerated_share:
            return [], share_missed
        rules = coverage.choose(self.budget, limits.BLOCKING_RULES - len(self.plan.steps))
        share_recovered = share_missed - coverage.share_missed
        steps = [Step(rule) for rule in rules] if share_recovered > tolerated_share else []
        return steps, share_missed

    def _estimator(self, sample: Records, max_block_size: int = 0) -> CostEstimator:
        in_sample = is_sampled(sample, self.shares) & self.plan.resting.are_active(sample)
        return CostEstimator(sample, self.schema, in_sample, self.shares, max_block_size)

    def _look_alikes(self) -> list[tuple[list[Role], int]]:
        """Return the roles that each kind of look-alike shares, and the most rules that it gets."""
        neighbours = [Role.HOME], _NEIGHBOUR_RULES
        relatives = [Role.HOME, Role.FAMILY], 1
        namesakes = [Role.NAME, Role.FAMILY], 1
        same_title = [Role.TITLE], 1
        in_households = [neighbours, relatives] if has_households(self.schema) else []
        return [*in_households, namesakes, same_title]

    def _max_block_size(self, cost: RuleCost) -> int:
        """Return the size that a pilot rule's blocks are split down to, or 0 to keep them whole."""
        affordable_pairs = _LEAST_SAVING_BY_SPLITTING * cost.pairs + self.budget.overhead
        return _PILOT_BLOCK_SIZE if cost.unsplit_pairs > affordable_pairs else 0


class Planner:
    """Extends a plan, within a budget of pairs.

    Parameters
    ----------
    engine : Engine
    plan : Plan
        Its steps are the user's rules, if there are any. These do not count against the budget,
        and further steps then serve the fit without making candidates.
    max_pairs : int
        A cap on the budget, if the user gave no rules.

    Attributes
    ----------
    plan : Plan
        The plan so far, without the random sample.
    share_missed : float
        The estimated share of the matches that the plan missed when :meth:`revise` last began.
    """

    def __init__(self, engine: Engine, plan: Plan, max_pairs: int):
        self._engine, self.plan = engine, plan
        self._user_step_count = len(plan.steps)
        record_count = sum(engine.sizes)
        if self._user_step_count:
            self._budget = LEAST_BUDGET + _FIT_PAIRS_PER_RECORD * record_count
        else:
            self._budget = min(pair_budget(record_count), max_pairs)
        self.share_missed = 0.0

    @property
    def sampled_plan(self) -> Plan:
        """The plan with a random sample of the other pairs, if there are any."""
        if self._has_all_pairs:
            return self.plan
        sizes = self._engine.sizes
        active_share = 1 - len(self.plan.resting) / sum(sizes)
        active_sizes = [round(active_share * size) for size in sizes]
        sampled_pairs = _SAMPLED_PAIRS_PER_RECORD * sum(active_sizes)
        sampled_pairs = int(np.clip(sampled_pairs, *_SAMPLED_PAIRS_BOUNDS))
        # Two records share one of n buckets with a chance of 1 in n.
        buckets = self._engine.schema.pairing.count(active_sizes) // sampled_pairs
        return self.plan._replace(buckets=max(buckets, 1))

    def add_first_steps(self) -> None:
        """Add all pairs if the budget allows, and otherwise the pilot rules."""
        if self._has_all_pairs:
            return
        schema = self._engine.schema
        if schema.pairing.count(self._engine.sizes) <= self._budget:
            self._add_steps([Step(())])
            return
        chooser = self._chooser(_PILOT_SHARE * self._budget)
        no_keys = np.zeros(0, np.uint64)
        self._add_steps(self._engine.apply_to_sample(chooser.shares, no_keys, chooser.pilot_steps))
        if not self.plan.steps:
            place = "in both files" if schema.pairing.is_between_two_files else "twice"
            raise DataError(
                f"No blocking rule makes between 1 and {self._budget:,} pairs. Either no value of "
                f"{quoted_list(schema.names)} occurs {place}, as when they are written in "
                "different ways, or these fields are too coarse. Compare others, or give block=."
            )

    def rest_records(self, surplus: SurplusRecords) -> bool:
        """Leave these records out of later steps, unless they are few. Return whether it did."""
        if len(surplus.keys) <= _LEAST_RESTING_SHARE * surplus.linked_record_count:
            return False
        resting = self.plan.resting.extended_by(surplus.keys, len(self.plan.steps))
        self.plan = self.plan._replace(resting=resting)
        return True

    def revise(self, attempt: Attempt, tolerated_share: float) -> bool:
        """Learn from the people that a fit found, and return whether the plan has changed.

        Their surplus records are rested, and rules are added for the errors that their records
        show, if those rules recover more than the tolerated share of the matches.
        """
        has_rested = self.rest_records(self._surplus_records(attempt))
        if self._has_all_pairs:
            return has_rested
        chooser = self._chooser(self._budget)
        match_keys = attempt.people.sample_linked_pairs(DRAWS // DRAWS_PER_INTACT_MATCH)
        steps, self.share_missed = self._engine.apply_to_sample(
            chooser.shares,
            np.append(*match_keys),
            partial(chooser.further_steps, match_keys, tolerated_share),
        )
        return self._add_steps(steps) or has_rested

    @property
    def _has_all_pairs(self) -> bool:
        return any(not step.rule for step in self.plan.steps)

    def _surplus_records(self, attempt: Attempt) -> SurplusRecords:
        people = attempt.people
        is_sure = people.clustering.belonging > _RESTING_LOG_ODDS
        return SurplusRecords.from_persons(
            people.keys[is_sure],
            people.clustering.cluster[is_sure],
            people.sources[is_sure],
            self.plan.resting,
            attempt.people_weights[is_sure].sum(),
        )

    def _chooser(self, total_pairs: float) -> _RuleChooser:
        """Return a chooser for this budget, less the pairs of the steps that were added so far."""
        spent_pairs = 0
        if len(self.plan.steps) > self._user_step_count:
            counts = self._engine.count_step_pairs(self.plan)
            spent_pairs = sum(count.pairs for count in counts[self._user_step_count :])
        budget = PairBudget(total_pairs, _PLANNED_SHARE * total_pairs - spent_pairs)
        shares = sample_shares(self._engine.sizes)
        return _RuleChooser(self._engine.schema, shares, self.plan, budget)

    def _add_steps(self, steps: Sequence[Step]) -> bool:
        """Add the steps that, counted exactly, make pairs and fit the budget. Say if any did."""
        if not steps:
            return False
        steps = [step._replace(makes_candidates=not self._user_step_count) for step in steps]
        earlier_count = len(self.plan.steps)
        counts = self._engine.count_step_pairs(self.plan._replace(steps=(*self.plan.steps, *steps)))
        spent_pairs = sum(count.pairs for count in counts[self._user_step_count : earlier_count])
        for step, count in zip(steps, counts[earlier_count:], strict=True):
            if 0 < count.pairs <= self._budget - spent_pairs:
                self.plan = self.plan._replace(steps=(*self.plan.steps, step))
                spent_pairs += count.pairs
        return len(self.plan.steps) > earlier_count
