"""How alike pairs are on one field, given the chance of each of its levels."""

import numpy as np

from lcformula._typing import Array

# A field on which strangers agree more often than this, such as sex, cannot tell two people apart.
TELLING = 0.05
# Pairs with a lift below this agree on a field hardly more than by chance.
AT_CHANCE = 0.25


def typical_match(size: int) -> Array:
    """Mostly exact, and otherwise the nearer the likelier."""
    partial = np.arange(size - 1.0)
    return np.append(0.15 * partial / max(partial.sum(), 1), 0.85 if size > 2 else 1)


def upper_half(chances: Array) -> float:
    return float(chances[(len(chances) + 1) // 2 :].sum())


def lift(chances: Array, by_chance: Array, lowest: int = 1) -> float:
    """How often pairs reach a level from ``lowest`` up, beyond chance: 0 is never, 1 always."""
    short, short_by_chance = (
        np.cumsum(chances)[lowest - 1 : -1],
        np.cumsum(by_chance)[lowest - 1 : -1],
    )
    # A level that nearly all strangers reach says nothing.
    return float((1 - short / short_by_chance)[short_by_chance > 0.1].max(initial=0))
