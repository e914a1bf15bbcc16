"""The rounds of a linkage: block, compare and fit, then block again for what the fit misses."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from lcformula import limits
from lcformula._typing import Array
from lcformula.exceptions import DataError, listing
from lcformula.linkage.blocking.agreement import DRAWS, KeyAgreement
from lcformula.linkage.blocking.choice import CostEstimator, Coverage, pair_budget
from lcformula.linkage.blocking.keys import BlockingRule
from lcformula.linkage.blocking.plan import Plan, Step
from lcformula.linkage.engines.interface import Engine
from lcformula.linkage.model.attempts import Attempt
from lcformula.linkage.model.near_copies import SurplusRecords
from lcformula.linkage.records.coded import Records
from lcformula.linkage.records.hash_samples import is_sampled, sample_shares
from lcformula.linkage.schema.comparisons import Role
from lcformula.linkage.schema.roles import has_households
from lcformula.linkage.schema.schema import Schema

# The first rules take this share of the budget at most, and are this many at most.
_PILOT_SHARE = 0.3
_PILOT_RULES = 4
# A first rule that is too costly whole has its blocks split down to this many records.
_PILOT_BLOCK = 24
# Only records that belong to their cluster with odds of about 100 or more may rest.
_RESTING_LOG_ODDS = 4.6
# The random sample has ten pairs for each record, within these bounds.
_SAMPLED_PAIRS = (100_000, 1_000_000)


class _Request(NamedTuple):
    """What is asked of a sample of the records. It can travel to another machine."""

    schema: Schema
    shares: Sequence[float]
    plan: Plan
    budget: float
    remaining: float

    def costs(self, records: Records, largest: int = 0) -> CostEstimator:
        is_active = self.plan.resting.are_active(records)
        return CostEstimator(
            records, self.schema, is_sampled(records, self.shares) & is_active, self.shares, largest
        )

    @property
    def whole_rules(self) -> list[BlockingRule]:
        return [step.rule for step in self.plan.steps if not step.largest]

    def pilot(self, records: Records) -> list[tuple[BlockingRule, bool]]:
        """Rules that find some matches and households, each with whether it must be split."""
        agreement, costs = KeyAgreement(records, self.schema), self.costs(records, _PILOT_BLOCK)
        most = _PILOT_RULES * (1 + len(self.schema.texts))
        coverage = Coverage(agreement.guessed(), costs, self.whole_rules)
        rules = coverage.choose(self.budget, self.remaining, min(most, limits.BLOCKING_RULES // 2))
        groups = [[Role.HOME], [Role.HOME, Role.FAMILY]] if has_households(self.schema) else []
        for roles in [*groups, [Role.NAME, Role.FAMILY], [Role.TITLE]]:
            coverage = Coverage(agreement.guessed(roles), costs, [*self.whole_rules, *rules])
            if coverage.share_missed > 0.5 and self.schema.with_role(roles[0]):
                rules += coverage.choose(self.budget, self.remaining, 1 + (roles == [Role.HOME]))
        return [
            (rule, costs.of(rule).whole > 2 * costs.of(rule).pairs + self.budget / 24)
            for rule in rules
        ]

    def further(
        self, matches: tuple[Array, Array], tolerated: float, records: Records
    ) -> tuple[list[BlockingRule], float]:
        """Rules for the matches that the plan misses, and the share that it misses so far."""
        agreement = KeyAgreement(records, self.schema).found(*map(records.rows_of, matches))
        coverage = Coverage(agreement, self.costs(records), self.whole_rules)
        missed, most = coverage.share_missed, limits.BLOCKING_RULES - len(self.plan.steps)
        rules = coverage.choose(self.budget, self.remaining, most if missed > tolerated else 0)
        return (rules if missed - coverage.share_missed > tolerated else []), missed


class Planner:
    """Extends a plan, within a budget of pairs.

    Parameters
    ----------
    plan : Plan
        With the user's rules if there are any. Further rules then serve the fit alone.
    """

    def __init__(self, engine: Engine, plan: Plan, most_pairs: int):
        self.engine, self.plan, self._given = engine, plan, len(plan.steps)
        records = sum(engine.sizes)
        self.budget = (
            500_000 + 3 * records if self._given else min(pair_budget(records), most_pairs)
        )
        self.share_missed = 0.0

    @property
    def is_exhaustive(self) -> bool:
        return () in [step.rule for step in self.plan.steps]

    def _request(self, budget: float) -> _Request:
        counts = self.engine.count(self.plan) if len(self.plan.steps) > self._given else []
        spent = sum(count.pairs for count in counts[self._given :])
        shares = sample_shares(self.engine.sizes)
        return _Request(self.engine.schema, shares, self.plan, budget, 0.95 * budget - spent)

    def _add(self, steps: list[Step]) -> bool:
        """Add those of these steps that make pairs, as far as the budget really allows."""
        known = self.plan.steps
        counts = self.engine.count(self.plan._replace(steps=(*known, *steps))) if steps else []
        spent = sum(count.pairs for count in counts[self._given : len(known)])
        for step, count in zip(steps, counts[len(known) :], strict=True):
            if 0 < count.pairs <= self.budget - spent:
                self.plan = self.plan._replace(steps=(*self.plan.steps, step))
                spent += count.pairs
        return len(self.plan.steps) > len(known)

    def start(self) -> None:
        """Add all pairs if they are few, and otherwise a first few rules."""
        if self.is_exhaustive:
            return
        if self.engine.schema.pairing.count(self.engine.sizes) <= self.budget:
            self._add([Step((), not self._given)])
            return
        request = self._request(_PILOT_SHARE * self.budget)
        rules = self.engine.on_sample(request.shares, np.zeros(0, np.uint64), request.pilot)
        self._add([Step(rule, not self._given, split * _PILOT_BLOCK) for rule, split in rules])
        if not self.plan.steps:
            place = "in both files" if self.engine.schema.pairing.between else "twice"
            raise DataError(
                f"No blocking rule makes between 1 and {self.budget:,} pairs. Either no value of "
                f"{listing(self.engine.schema.names)} occurs {place}, as when they are written in "
                "different ways, or these fields are too coarse. Compare others, or give block=."
            )

    @property
    def sampled_plan(self) -> Plan:
        """The plan with a random sample of the other pairs, if there are any."""
        if self.is_exhaustive:
            return self.plan
        share = 1 - len(self.plan.resting) / sum(self.engine.sizes)
        active = [round(share * size) for size in self.engine.sizes]
        wanted = int(np.clip(10 * sum(active), *_SAMPLED_PAIRS))
        return self.plan._replace(
            buckets=max(self.engine.schema.pairing.count(active) // wanted, 1)
        )

    def rest(self, surplus: SurplusRecords) -> bool:
        """Let these records rest, and return whether they do."""
        # A few more resting records are not worth another round.
        if len(surplus.keys) <= 0.02 * surplus.among:
            return False
        resting = self.plan.resting.including(surplus.keys, len(self.plan.steps))
        self.plan = self.plan._replace(resting=resting)
        return True

    def revise(self, attempt: Attempt, tolerated: float) -> bool:
        """Learn from the people found so far, and return whether the plan has changed.

        No rules are added unless they recover more than the ``tolerated`` share of the matches.
        """
        people = attempt.people
        is_sure = people.clustering.belonging > _RESTING_LOG_ODDS
        keys, persons, sources = (
            part[is_sure] for part in (people.keys, people.clustering.cluster, people.sources)
        )
        among = attempt.stands_for[is_sure].sum()
        has_changed = self.rest(SurplusRecords.of(keys, persons, sources, self.plan.resting, among))
        if self.is_exhaustive:
            return has_changed
        request, matches = self._request(self.budget), people.some_matches(DRAWS // 4)
        choose = partial(request.further, matches, tolerated)
        rules, self.share_missed = self.engine.on_sample(
            request.shares, np.append(*matches), choose
        )
        return self._add([Step(rule, not self._given) for rule in rules]) or has_changed
