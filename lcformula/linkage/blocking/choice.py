"""The choice of the rules that find most matches within a budget of pairs.

A rule's gain is the share of the simulated matches that it finds and the earlier rules miss.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.blocking.agreement import DRAWS
from lcformula.linkage.blocking.costs import CostEstimator
from lcformula.linkage.blocking.keys import BlockingRule, Key

# The budget trades lost matches against time. Its least value allows all pairs of 1,000 records.
# It grows by 100 pairs a record up to 50,000 records, and more slowly in the large files whose
# running time matters most.
LEAST_BUDGET = 500_000
_PAIRS_PER_RECORD = 100
_LARGE_FILE_BASE_PAIRS = 4_000_000
_LARGE_FILE_PAIRS_PER_RECORD = 20
# Each rule is charged the budget divided by this number, on top of its pairs. Without such an
# overhead the choice would fill up with narrow rules that add few matches each.
_OVERHEADS_PER_BUDGET = 24
# A rule is not narrowed once its pairs are below its overhead divided by this number, since a
# further key would lose matches and save next to nothing.
_NEGLIGIBLE_COSTS_PER_OVERHEAD = 4
# The least gain that is worth a rule, which is about three of the simulated matches. A rule needs
# more in proportion to its pairs, up to the second figure more if it takes the whole budget.
_LEAST_GAIN = 0.0002
_GAIN_FOR_WHOLE_BUDGET = 0.004
# The width of the search, which trades its time against the chance of missing a good rule. Of the
# rules of each length, the first number have their pairs counted in the sample, and the second
# number get a further key, for each of the exponents below.
_RULES_COUNTED = 5
_RULES_NARROWED = 2
# As keys are added, a rule's gain is taken to fall as a power of its pairs: slowly if the keys are
# names, and faster if they are categories. The search follows the best rules under each power.
_LOSS_EXPONENTS = (0.04, 0.25)


def pair_budget(record_count: int) -> int:
    """Return the number of pairs that automatic rules may make among this many records."""
    for_small_files = _PAIRS_PER_RECORD * record_count
    for_large_files = _LARGE_FILE_BASE_PAIRS + _LARGE_FILE_PAIRS_PER_RECORD * record_count
    return max(LEAST_BUDGET, min(for_small_files, for_large_files))


class PairBudget(NamedTuple):
    """The ``total`` number of pairs that rules may make, and the number still ``remaining``."""

    total: float
    remaining: float

    @property
    def overhead(self) -> float:
        """The pairs that each rule is charged in addition to those that it makes."""
        return self.total / _OVERHEADS_PER_BUDGET

    def merit(self, gains: Array, pairs: Array) -> Array:
        """Return each rule's gain per pair, or 0 if it gains too little or does not fit."""
        gains_enough = gains >= _LEAST_GAIN + _GAIN_FOR_WHOLE_BUDGET * pairs / self.total
        is_eligible = gains_enough & (pairs <= self.remaining) & (pairs > 0)
        return gains / (pairs + self.overhead) * is_eligible


class Coverage:
    """The simulated matches that some rules miss, and the greedy choice of rules to find them.

    Parameters
    ----------
    agreement : mapping of Key to (DRAWS,) bool array
        Which simulated matches agree on each key. They are held as bits, 64 to a word.
    estimator : CostEstimator
    earlier_rules : sequence of rules
        The rules that are chosen already.
    """

    def __init__(
        self,
        agreement: Mapping[Key, Array],
        estimator: CostEstimator,
        earlier_rules: Sequence[BlockingRule],
    ):
        self._cost = estimator.cost
        self._keys = [key for key, agrees in agreement.items() if agrees.any()]
        self._agreement = {key: _as_bits(agrees) for key, agrees in agreement.items()}
        self._missed = _as_bits(np.ones(DRAWS, dtype=bool))
        for rule in earlier_rules:
            self._cover(rule)

    @property
    def share_missed(self) -> float:
        """The share of the simulated matches that no rule so far finds."""
        return float(np.bitwise_count(self._missed).sum() / DRAWS)

    def choose(self, budget: PairBudget, max_rules: int) -> list[BlockingRule]:
        """Add the rule of most merit, again and again while any has some, and return the rules."""
        rules: list[BlockingRule] = []
        while self._keys and len(rules) < max_rules and (rule := self._best_rule(budget)):
            rules.append(rule)
            budget = budget._replace(remaining=budget.remaining - self._cost(rule).pairs)
            self._cover(rule)
        return rules

    def _new_matches(self, rule: BlockingRule) -> Array:
        """Return the bits of the missed matches that a rule finds.

        A user's rule may have a key that was not simulated. It is then credited with none.
        """
        no_matches = np.zeros_like(self._missed)
        by_key = [self._agreement.get(key, no_matches) for key in rule]
        return np.bitwise_and.reduce([self._missed, *by_key])

    def _cover(self, rule: BlockingRule) -> None:
        self._missed &= ~self._new_matches(rule)

    def _best_rule(self, budget: PairBudget) -> BlockingRule:
        """Return the rule of most merit that a beam search finds, or () if none has any.

        Each round adds every key to each of a few parents: rules that are promising but costly.
        """
        best_rule: BlockingRule = ()
        best_merit = 0.0
        parents: list[BlockingRule] = [()]
        while parents:
            rules = [(*parent, key) for parent in parents for key in self._keys]
            gains = np.concatenate(list(map(self._child_gains, parents))) * _are_sensible(rules)
            pairs = np.concatenate(list(map(self._optimistic_child_pairs, parents)))
            optimistic_merits = budget.merit(gains, pairs)
            for place in _highest(optimistic_merits, _RULES_COUNTED):
                if optimistic_merits[place] > best_merit:
                    cost = self._cost(rules[place])
                    pairs[place] = cost.pairs
                    merit = budget.merit(gains[place], np.array(cost.pairs)) * cost.share_kept
                    if merit > best_merit:
                        best_rule, best_merit = rules[place], float(merit)
            parents = [rules[place] for place in _worth_narrowing(gains, pairs, budget, best_merit)]
        return best_rule

    def _child_gains(self, parent: BlockingRule) -> Array:
        """Return the gain of a rule with each of the keys added to it."""
        by_key = np.array([self._agreement[key] for key in self._keys])
        return np.bitwise_count(by_key & self._new_matches(parent)).sum(axis=1) / DRAWS

    def _optimistic_child_pairs(self, parent: BlockingRule) -> Array:
        """Return the pairs of a rule with each of the keys added, if keys are independent.

        Fields seldom agree together less often than independence says, so the true numbers are
        seldom lower.
        """
        key_costs = [self._cost((key,)) for key in self._keys]
        if not parent:
            return np.array([cost.pairs for cost in key_costs])
        all_pairs = self._cost(()).unsplit_pairs
        chances_of_agreeing = np.array([cost.unsplit_pairs for cost in key_costs]) / all_pairs
        return self._cost(parent).pairs * chances_of_agreeing


def _as_bits(flags: Array) -> Array:
    return np.packbits(flags).view(np.uint64)


def _highest(scores: Array, count: int) -> Array:
    """Return the places of the highest scores, best first."""
    return np.argsort(-scores, kind="stable")[:count]


def _are_sensible(rules: Sequence[BlockingRule]) -> Array:
    """Mark the rules that neither reorder an earlier one nor end with a column they already use."""
    are_sensible = np.zeros(len(rules), dtype=bool)
    key_sets: set[frozenset[Key]] = set()
    for place, rule in enumerate(rules):
        repeats_column = any(key.column == rule[-1].column for key in rule[:-1])
        are_sensible[place] = frozenset(rule) not in key_sets and not repeats_column
        key_sets.add(frozenset(rule))
    return are_sensible


def _worth_narrowing(
    gains: Array, pairs: Array, budget: PairBudget, best_merit: float
) -> list[int]:
    """Return the places of the rules that are most likely to beat the best with further keys."""
    negligible_pairs = budget.overhead / _NEGLIGIBLE_COSTS_PER_OVERHEAD
    is_costly = pairs > min(negligible_pairs, budget.remaining)
    # Further keys cannot raise a rule's gain, nor bring its cost below the overhead.
    could_win = gains > max(best_merit * budget.overhead, _LEAST_GAIN)
    is_promising = is_costly & could_win
    places: set[int] = set()
    for exponent in _LOSS_EXPONENTS:
        prospects = is_promising * gains / (pairs + budget.overhead) ** exponent
        places.update(_highest(prospects, _RULES_NARROWED))
    return [place for place in sorted(places) if is_promising[place]]
