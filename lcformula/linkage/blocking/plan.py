"""The pairs that an engine is to compare."""

from typing import NamedTuple

from lcformula.linkage.blocking.keys import Rule


class Plan(NamedTuple):
    """The pairs to compare: candidates, more for training alone, and a random sample.

    The sample is the pairs within ``buckets`` random buckets; with 0 there is none.
    """

    rules: tuple[Rule, ...]
    training_only: tuple[Rule, ...] = ()
    buckets: int = 0
    seed: int = 0

    def use(self, step: int) -> int:
        """0 for a rule that makes candidates, 1 for a training rule, 2 for the sample."""
        return (step >= len(self.rules)) + (step >= len(self.rules) + len(self.training_only))
