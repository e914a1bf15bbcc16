"""How alike pairs are on one field, given the chance of each of its levels.

Levels run from plain disagreement at 0 up to the closest agreement.
"""

import numpy as np

from lcformula._typing import Array

# A field is "telling" if strangers agree on it less often than this. One such as sex, on which they
# agree more often, cannot tell two people apart.
TELLING_AGREEMENT = 0.05
# Pairs with a lift below this agree on a field hardly more than by chance.
CHANCE_LIFT = 0.25
# Before any data are seen, matches are taken to agree exactly and partly in these shares. They only
# give starting values and weak priors.
_EXACT_SHARE, _PARTIAL_SHARE = 0.85, 0.15
# A level says nothing unless this share of strangers fall short of it, or the lift would be noise.
_LEAST_SHORTFALL = 0.1


def typical_match(level_count: int) -> Array:
    """The chance of each level for a typical match: mostly exact, and the nearer the likelier."""
    closeness = np.arange(level_count - 1.0)
    partial = _PARTIAL_SHARE * closeness / max(closeness.sum(), 1)
    return np.append(partial, _EXACT_SHARE if level_count > 2 else 1)


def upper_half_start(level_count: int) -> int:
    """The lowest level of the upper half. The middle one of an odd number is in neither half."""
    return (level_count + 1) // 2


def upper_half_chance(chances: Array) -> float:
    """The chance of reaching the upper half of the levels."""
    return float(chances[upper_half_start(len(chances)) :].sum())


def lift(chances: Array, stranger_chances: Array, lowest_level: int = 1) -> float:
    """How much more often some pairs reach a level than strangers do: 0 is no more, 1 is always.

    It is the share of the strangers' shortfall that these pairs make up, at whichever level from
    ``lowest_level`` up that share is largest.
    """
    shortfall = np.cumsum(chances)[lowest_level - 1 : -1]
    stranger_shortfall = np.cumsum(stranger_chances)[lowest_level - 1 : -1]
    lifts = 1 - shortfall / stranger_shortfall
    return float(lifts[stranger_shortfall > _LEAST_SHORTFALL].max(initial=0))


def upper_half_lift(chances: Array, stranger_chances: Array) -> float:
    """The :func:`lift` at the upper half of the levels, so that a faint likeness does not count."""
    return lift(chances, stranger_chances, upper_half_start(len(chances)))
