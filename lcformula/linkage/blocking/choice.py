"""Choose the rules that keep most matches within a budget of pairs."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.blocking.agreement import DRAWS
from lcformula.linkage.blocking.blocks import Blocks
from lcformula.linkage.blocking.keys import BlockingRule, Key, rule_codes
from lcformula.linkage.records.coded import Records
from lcformula.linkage.schema.schema import Schema

# So many promising rules of each length are counted, and so many are narrowed further.
_COUNTED = 5
_NARROWED = 2
# How much of its matches a rule loses as it is narrowed: little with names, more with categories.
_LOSS_EXPONENTS = (0.04, 0.25)
# A rule must add this share of the matches, and more if it takes much of the budget.
_LEAST_GAIN = 0.0002
_GAIN_FOR_ALL_THE_BUDGET = 0.004


def pair_budget(records: int) -> int:
    return max(500_000, min(100 * records, 4_000_000 + 20 * records))


class RuleCost(NamedTuple):
    """A rule's pairs; and with its large blocks split, the pairs and the matches that are left."""

    whole: float
    pairs: float
    share_kept: float


class CostEstimator:
    """Estimates of the rules' pairs, from the records that are ``sampled`` with these ``shares``.

    Blocks are split down to ``largest`` records, unless that is 0.
    """

    def __init__(
        self,
        records: Records,
        schema: Schema,
        sampled: Array,
        shares: Sequence[float],
        largest: int,
    ):
        self._records, self._schema, self._sampled = records, schema, np.flatnonzero(sampled)
        self._share, self._largest = min(shares), largest
        of_strata = np.array([1 / (shares[a] * shares[b]) for a, b in schema.pairing.strata])
        pairs = schema.pairing.counts(np.bincount(records.sources[sampled], minlength=len(shares)))
        self._scale = 1 + float(np.average(of_strata - 1, weights=pairs + 1))
        self._sides = schema.pairing.sides(records.sources[sampled])
        self._known: dict[frozenset[Key], RuleCost] = {}

    def of(self, rule: BlockingRule) -> RuleCost:
        if frozenset(rule) not in self._known:
            codes = rule_codes(self._records, self._schema, rule)[self._sampled]
            blocks = Blocks(codes, self._sides)
            # A rule that makes no pair in a sample may still make some among all the records.
            unseen = (self._scale > 1) * self._scale
            sizes = 2 + (blocks.sizes - 2) / self._share
            kept = np.minimum((self._largest or np.inf) / sizes, 1)
            lost = (1 - kept) @ blocks.sizes / max(blocks.keyed_records, 1)
            whole, pairs = (
                n * self._scale + unseen for n in (blocks.pairs, kept @ blocks.block_pairs)
            )
            self._known[frozenset(rule)] = RuleCost(whole, pairs, 1 - lost)
        return self._known[frozenset(rule)]


class Coverage:
    """Greedy coverage: each rule is the one that adds most matches for its pairs."""

    def __init__(
        self, agreement: Mapping[Key, Array], costs: CostEstimator, earlier: Sequence[BlockingRule]
    ):
        self._costs, self._keys = costs, [key for key in agreement if agreement[key].any()]
        self._agreement = {
            key: np.packbits(draws).view(np.uint64) for key, draws in agreement.items()
        }
        self._missed = ~np.zeros(DRAWS // 64, dtype=np.uint64)
        for rule in earlier:
            self._cover(rule)

    @property
    def share_missed(self) -> float:
        return float(np.bitwise_count(self._missed).sum() / DRAWS)

    def _added(self, rule: BlockingRule) -> Array:
        """The draws that a rule would add. Nothing is known of keys that are not compared."""
        none = np.zeros_like(self._missed)
        return np.bitwise_and.reduce([self._missed, *(self._agreement.get(k, none) for k in rule)])

    def _cover(self, rule: BlockingRule) -> None:
        self._missed &= ~self._added(rule)

    def choose(self, budget: float, remaining: float, most: int) -> list[BlockingRule]:
        """Up to ``most`` rules, whose pairs stay within what is ``remaining`` of the budget."""
        chosen: list[BlockingRule] = []
        while self._keys and len(chosen) < most and (rule := self._best(budget, remaining)):
            chosen.append(rule)
            remaining -= self._costs.of(rule).pairs
            self._cover(rule)
        return chosen

    def _best(self, budget: float, remaining: float) -> BlockingRule:
        """A beam search, which adds one key at a time to rules that are still too costly."""
        # Every rule has a fixed cost too, or the choice would fill up with narrow ones.
        fixed = budget / 24

        def merit(gain: Array, pairs: Array) -> Array:
            is_worth = gain >= _LEAST_GAIN + _GAIN_FOR_ALL_THE_BUDGET * pairs / budget
            return gain / (pairs + fixed) * (is_worth & (pairs <= remaining) & (pairs > 0))

        draws = np.array([self._agreement[key] for key in self._keys])
        chances = (
            np.array([self._costs.of((key,)).whole for key in self._keys])
            / self._costs.of(()).whole
        )
        best: BlockingRule = ()
        best_merit, parents = 0.0, [best]
        while parents:
            rules = [(*parent, key) for parent in parents for key in self._keys]
            gains = (
                np.concatenate(
                    [np.bitwise_count(draws & self._added(p)).sum(axis=1) for p in parents]
                )
                / DRAWS
            )
            seen: set[frozenset[Key]] = set()
            for place, rule in enumerate(rules):
                is_new = frozenset(rule) not in seen
                gains[place] *= is_new and all(key.column != rule[-1].column for key in rule[:-1])
                seen.add(frozenset(rule))
            # Fields seldom agree less often than independence says, so these costs are hopeful.
            hoped = np.outer([self._costs.of(parent).pairs for parent in parents], chances).ravel()
            if not parents[0]:
                hoped = np.array([self._costs.of(rule).pairs for rule in rules])
            hopes = merit(gains, hoped)
            for place in np.argsort(-hopes, kind="stable")[:_COUNTED]:
                if hopes[place] > best_merit:
                    cost = self._costs.of(rules[place])
                    hoped[place] = cost.pairs
                    if (
                        found := merit(gains[place], np.array(cost.pairs)) * cost.share_kept
                    ) > best_merit:
                        best, best_merit = rules[place], float(found)
            is_open = (hoped > min(fixed / 4, remaining)) & (
                gains > max(best_merit * fixed, _LEAST_GAIN)
            )
            outlooks = (is_open * gains / (hoped + fixed) ** loss for loss in _LOSS_EXPONENTS)
            places = {
                p for outlook in outlooks for p in np.argsort(-outlook, kind="stable")[:_NARROWED]
            }
            parents = [rules[place] for place in sorted(places) if is_open[place]]
        return best
