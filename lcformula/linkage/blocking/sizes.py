"""What a set of rules will make, counted before any pair is built."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from lcformula._typing import Array
from lcformula.exceptions import DataError, LimitError, warn
from lcformula.linkage.blocking.blocks import Blocks
from lcformula.linkage.blocking.keys import BlockingRule, rule_name
from lcformula.linkage.blocking.plan import Step
from lcformula.summaries.document import Summarised, Summary

_WASTEFUL_BLOCK = 20_000_000


class RuleCount(NamedTuple):
    """A rule's pairs, and those of its largest block, with its records and the key of one.

    The block's ``placeholder`` is its value, if that stands for a blank.
    """

    pairs: int
    largest_pairs: int = 0
    largest_records: int = 0
    example: int = 0
    placeholder: str = ""

    @classmethod
    def of(cls, blocks: Blocks, keys: Array) -> "RuleCount":
        if not blocks.pairs:
            return cls(0)
        block = blocks.block_pairs.argmax()
        example = keys[blocks.order[blocks.starts[block]]]
        return cls(
            blocks.pairs, int(blocks.block_pairs[block]), int(blocks.sizes[block]), int(example)
        )

    @classmethod
    def total(cls, parts: Sequence["RuleCount"]) -> "RuleCount":
        """From the counts of parts that share no block."""
        largest = max(parts, key=lambda part: part.largest_pairs)
        return largest._replace(pairs=sum(part.pairs for part in parts))


@dataclass(frozen=True, repr=False)
class BlockingReport(Summarised):
    """Blocking rules and their sizes.

    Attributes
    ----------
    table : DataFrame
        For each rule, its pairs (before those of earlier rules are taken out) and largest block.
    unreachable : int
        Records with a blank key in every rule, which can be in no pair.
    """

    steps: tuple[Step, ...]
    counts: tuple[RuleCount, ...]
    unreachable: int
    automatic: bool

    @property
    def rules(self) -> tuple[BlockingRule, ...]:
        return tuple(step.rule for step in self.steps)

    @property
    def given_rules(self) -> tuple[BlockingRule, ...] | None:
        """The rules, if they are the user's."""
        return None if self.automatic else self.rules

    @property
    def pairs(self) -> int:
        return sum(count.pairs for count in self.counts)

    @property
    def table(self) -> pd.DataFrame:
        rows = [(count.pairs, count.largest_records) for count in self.counts]
        names = (
            rule_name(step.rule) + " (large blocks split)" * bool(step.largest)
            for step in self.steps
        )
        index = pd.Index(names, name="rule")
        return pd.DataFrame(rows, index=index, columns=["pairs", "largest block"])

    def summary(self) -> Summary:
        caption = "Blocking rules, chosen from the data" if self.automatic else "Blocking rules"
        note = f"{self.unreachable:,} records could be reached by no rule, for lack of a key."
        return Summary(
            "Blocking", {caption: self.table.map("{:,}".format)}, [note] if self.unreachable else []
        )

    def check(self, most_pairs: int) -> None:
        """Refuse rules that make no pairs or too many."""
        empty = [
            rule_name(rule)
            for rule, count in zip(self.rules, self.counts, strict=True)
            if not count.pairs
        ]
        if len(empty) == len(self.rules):
            raise DataError(f"Blocking on {', or '.join(empty)} makes no pairs.")
        for name in empty:
            warn(f"The blocking rule {name} makes no pairs.")
        rule, worst = max(zip(self.rules, self.counts, strict=True), key=lambda both: both[1].pairs)
        key = f" with the placeholder {worst.placeholder!r}" if worst.placeholder else ""
        cause = (
            f"The rule {rule_name(rule)} makes {worst.pairs:,} pairs, {worst.largest_pairs:,} of "
            f"them among the {worst.largest_records:,} records{key or ' of one block'}. Narrow "
            "the rule, make placeholder values blank, or leave out block= to have rules chosen."
        )
        if self.pairs > most_pairs:
            raise LimitError(
                f"{self.pairs:,} candidate pairs are past max_pairs={most_pairs:,}. {cause}"
            )
        if rule and worst.largest_pairs > max(_WASTEFUL_BLOCK, self.pairs / 2):
            warn(cause)
