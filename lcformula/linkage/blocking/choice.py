"""Choose the rules that keep most matches within a budget of pairs."""

import math
from itertools import combinations

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.blocking.blocks import Blocks
from lcformula.linkage.blocking.keys import Key, Phonetic, Prefix, Rule, key_codes, rule_codes
from lcformula.linkage.records.placeholders import compared_codes
from lcformula.linkage.records.table import Records
from lcformula.linkage.schema.schema import Schema

_HOME_KINDS = ("address", "postcode", "place", "phone")
SAMPLE_RECORDS = 20_000
_IMAGINED_MATCHES = 8192
_MOST_RULES = 16
_MOST_COUNTED = 150
_LEAST_GAIN = 0.0005
_ERROR_RATES = {"sex": 0.03, "category": 0.1}
_USUAL_ERROR_RATE = 0.2
_MOVERS = 0.15


def pair_budget(records: int) -> int:
    return max(500_000, min(100 * records, 4_000_000 + 20 * records))


def _rough_keys(name: str, kind: str) -> list[tuple[Key, float]]:
    """Keys that survive some errors, each with the share of errors that it survives."""
    if kind in ("given_name", "surname"):
        return [(Phonetic(name), 0.4), (Prefix(name, 2), 0.55), (Prefix(name, 1), 0.7)]
    if kind == "date":
        return [(Prefix(name, 4), 0.55)]
    if kind in ("postcode", "text"):
        return [(Prefix(name, 3), 0.4)]
    return []


def _imagined_agreement(records: Records, schema: Schema, exact_only: bool) -> dict[Key, Array]:
    """On which keys imagined matches agree: they have the records' blanks, and typical errors."""
    rng = np.random.default_rng(0)
    by_hash = np.argsort(records.hashes, kind="stable")
    blanks = {
        own.name: compared_codes(records, schema, own.name)[by_hash] == 0
        for own in schema.comparisons
    }
    sides = [
        np.flatnonzero(records.sources[by_hash] == 0),
        np.flatnonzero(records.sources[by_hash] == len(records.ids) - 1),
    ]
    # The draws follow neither the order of the files nor the order of the fields.
    sides.sort(key=lambda side: (len(side), [int(blank[side].sum()) for blank in blanks.values()]))
    left, right = (side[rng.integers(0, len(side), _IMAGINED_MATCHES)] for side in sides)
    moved, agreement = rng.random(_IMAGINED_MATCHES) < _MOVERS, {}
    # Errors come together: some records are far dirtier than others.
    severity = rng.choice([0.5, 1, 3], _IMAGINED_MATCHES)
    for own in sorted(schema.comparisons, key=lambda own: schema.columns[own.name].kind):
        kind, blank = schema.columns[own.name].kind, blanks[own.name]
        usable = ~(blank[left] | blank[right] | (moved & (kind in _HOME_KINDS)))
        damage = (
            rng.random(_IMAGINED_MATCHES) / severity / _ERROR_RATES.get(kind, _USUAL_ERROR_RATE)
        )
        for key, survives in [
            (Key(own.name), 0.0),
            *([] if exact_only else _rough_keys(own.name, kind)),
        ]:
            agreement[key] = np.packbits(usable & (damage > 1 - survives))
    return agreement


def _affordable(
    records: Records, schema: Schema, keys: list[Key], scale: float, budget: float
) -> dict[Rule, float]:
    """Rules within the budget, and their pairs. A rule is narrowed only while it is costly."""

    def pairs(rule: Rule) -> float:
        return (
            Blocks(rule_codes(records, rule), schema.pairing.sides(records.sources)).pairs
            + (scale > 1)
        ) * scale

    total = scale * schema.pairing.count(records.sizes)
    costs: dict[Rule, float] = {(key,): pairs((key,)) for key in keys}
    chance = {key: costs[key,] / total for key in keys}
    for size in (2, 3, 4):
        wider = [
            rule
            for rule in combinations(keys, size)
            if len({key.column for key in rule}) == size
            and all(costs.get(part, 0) > budget / 12 for part in combinations(rule, size - 1))
        ]
        # Fields seldom agree less often than independence says, so some rules need no count.
        least = {rule: total * math.prod(chance[key] for key in rule) for rule in wider}
        costs |= {rule: cost for rule, cost in least.items() if cost > budget}
        hopeful = [rule for rule in wider if least[rule] <= budget]
        hopeful.sort(key=lambda rule: sum(type(key) is not Key for key in rule))
        costs |= {rule: pairs(rule) for rule in hopeful[:_MOST_COUNTED]}
    return {rule: cost for rule, cost in costs.items() if 0 < cost <= budget}


def choose_rules(
    records: Records, schema: Schema, scale: float, budget: float, exact_only: bool = False
) -> list[Rule]:
    """Greedy coverage: each rule is the one that adds most imagined matches for its pairs.

    Parameters
    ----------
    records : Records
        A sample, whose pairs are ``scale`` times fewer than those of the whole.
    exact_only : bool
        Use whole values only, as rules for training must.
    """
    agreement = _imagined_agreement(records, schema, exact_only)
    keys = [key for key in agreement if key_codes(records, key)[1] > 2]
    costs = _affordable(records, schema, keys, scale, budget)
    if not costs:
        return []
    rules, prices = list(costs), np.array(list(costs.values()))
    covers = np.array([np.bitwise_and.reduce([agreement[key] for key in rule]) for rule in rules])
    is_exact = np.array([all(type(key) is Key for key in rule) for rule in rules])
    chosen: list[Rule] = []
    remaining = budget
    while len(chosen) < _MOST_RULES:
        gains = np.bitwise_count(covers).sum(axis=1) / _IMAGINED_MATCHES
        # Every rule has a fixed cost too, or the choice would fill up with narrow ones.
        merit = np.where(prices <= remaining, gains / (prices + budget / _MOST_RULES), 0)
        merit[gains < _LEAST_GAIN * (1 + 10 * prices / budget)] = 0
        best = int((merit * np.where(is_exact, 1.3, 1)).argmax())
        if not merit[best]:
            break
        chosen.append(rules[best])
        remaining -= prices[best]
        covers = covers & ~covers[best]
    return chosen
