"""The number of pairs that blocking rules make, counted before any pair is built."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from lcformula._typing import Array
from lcformula.exceptions import DataError, LimitError, warn
from lcformula.linkage.blocking.blocks import Blocks
from lcformula.linkage.blocking.keys import BlockingRule, rule_name
from lcformula.linkage.blocking.plan import Step
from lcformula.summaries.document import Summary, SummaryDisplay

# One block earns a warning if it has more than this number of pairs, and more than this share of
# all pairs. A smaller one costs too little time to be worth the user's attention.
_WASTEFUL_BLOCK_PAIRS = 20_000_000
_WASTEFUL_BLOCK_SHARE = 0.5


class RuleCount(NamedTuple):
    """The size of a rule, and of its block with most pairs.

    Attributes
    ----------
    pairs : int
        All of the rule's pairs, including those that earlier rules make too.
    largest_pairs, largest_records : int
        The pairs and the records of that block.
    example_key : int
        The key of one record in that block.
    placeholder : str
        The value that the block's records share, if it stands for a blank, and otherwise "".
    """

    pairs: int
    largest_pairs: int = 0
    largest_records: int = 0
    example_key: int = 0
    placeholder: str = ""

    @classmethod
    def from_blocks(cls, blocks: Blocks, record_keys: Array) -> "RuleCount":
        """Count the blocks of the records that have these keys."""
        if not blocks.pairs:
            return cls(0)
        block = blocks.block_pairs.argmax()
        return cls(
            pairs=blocks.pairs,
            largest_pairs=int(blocks.block_pairs[block]),
            largest_records=int(blocks.sizes[block]),
            example_key=int(record_keys[blocks.order[blocks.starts[block]]]),
        )

    @classmethod
    def total(cls, counts: Sequence["RuleCount"]) -> "RuleCount":
        """Combine one rule's counts from partitions that share no block."""
        with_largest_block = max(counts, key=lambda count: count.largest_pairs)
        return with_largest_block._replace(pairs=sum(count.pairs for count in counts))


@dataclass(frozen=True, repr=False)
class BlockingReport(SummaryDisplay):
    """The blocking rules of a linkage, and the number of pairs that each makes.

    :meth:`Linker.block` returns one, to be passed to :meth:`Linker.compare`. The results of
    :func:`link`, :func:`dedupe` and :func:`resolve` have one as ``blocking``. It prints as its
    summary.

    Attributes
    ----------
    table : DataFrame
        Each rule's number of pairs and largest block.
    rules : tuple of tuple
        Each rule's keys.
    pairs : int
        The sum of the rules' pairs.
    unreachable : int
        The number of records that have a blank key in every rule, and so are in no candidate pair.
    automatic : bool
        Whether the rules were chosen from the data, and not given by you.

    See Also
    --------
    Prefix, Phonetic : Keys that tolerate some errors.

    Examples
    --------
    >>> import lcformula as lcf
    >>> linker = lcf.Linker(lcf.datasets.people(1000), id="id")
    >>> blocking = linker.block([["last", "zip"]])
    >>> blocking.pairs, blocking.unreachable
    (1192, 23)

    A second rule reaches the records that lack a surname or a postcode.

    >>> linker.block([["last", "zip"], ["dob"]]).unreachable
    0
    """

    steps: tuple[Step, ...]
    counts: tuple[RuleCount, ...]
    unreachable: int
    automatic: bool

    @property
    def rules(self) -> tuple[BlockingRule, ...]:
        """The rules in the order of `table`, each as a tuple of keys.

        A key has the name of its column as ``column``, and prints as it does in `table`. An empty
        rule makes all pairs.

        Examples
        --------
        >>> import lcformula as lcf
        >>> linker = lcf.Linker(lcf.datasets.people(1000), id="id")
        >>> blocking = linker.block([["dob"], [lcf.Prefix("last", 2), "zip"]])
        >>> [[str(key) for key in rule] for rule in blocking.rules]
        [['dob'], ['last:2', 'zip']]
        """
        return tuple(step.rule for step in self.steps)

    @property
    def given_rules(self) -> tuple[BlockingRule, ...] | None:
        """The rules if the user gave them, and otherwise None.

        :meta private:
        """
        return None if self.automatic else self.rules

    @property
    def pairs(self) -> int:
        """The sum of the rules' pairs, which is the number that ``max_pairs`` limits.

        A pair that meets several rules counts for each, although it is compared only once. So
        this is an upper bound on the number of candidates.

        Examples
        --------
        >>> import lcformula as lcf
        >>> linker = lcf.Linker(lcf.datasets.people(1000), id="id")
        >>> blocking = linker.block([["dob"], ["last", "zip"]])
        >>> blocking.pairs, len(linker.compare(blocking))
        (1412, 1273)
        """
        return sum(count.pairs for count in self.counts)

    @property
    def table(self) -> pd.DataFrame:
        """The size of each rule, as a DataFrame.

        The index, ``rule``, has the rules' names. The column ``pairs`` counts all pairs that agree
        on the rule, including those that other rules make too. The column ``largest block`` is the
        number of records in the rule's block with most pairs.

        An automatic rule is marked "(large blocks split)" if its large blocks were divided at
        random to save pairs. The figures are then those of the divided blocks. Surplus records
        of one person, such as exact copies past the fourth, may be left out of the counts.

        Examples
        --------
        >>> import lcformula as lcf
        >>> linker = lcf.Linker(lcf.datasets.people(1000), id="id")
        >>> linker.block([["dob"], ["last", "zip"]]).table
                    pairs  largest block
        rule
        dob           220              5
        last + zip   1192             13
        """
        rows = [(count.pairs, count.largest_records) for count in self.counts]
        index = pd.Index(map(_step_name, self.steps), name="rule")
        return pd.DataFrame(rows, index=index, columns=["pairs", "largest block"])

    def summary(self) -> Summary:
        """Summarise the rules for printing or export.

        Returns
        -------
        Summary
            The figures of `table`, with a note if any records are unreachable.

        Examples
        --------
        >>> import lcformula as lcf
        >>> linker = lcf.Linker(lcf.datasets.people(1000), id="id")
        >>> print(linker.block([["last"]]).summary())
        Blocking
        ========
        Blocking rules
        rule  pairs  largest block
        --------------------------
        last  2,153             21
        <BLANKLINE>
        Note: 5 records could be reached by no rule, for lack of a key.
        """
        caption = "Blocking rules, chosen from the data" if self.automatic else "Blocking rules"
        note = f"{self.unreachable:,} records could be reached by no rule, for lack of a key."
        notes = [note] if self.unreachable else []
        return Summary("Blocking", {caption: self.table.map("{:,}".format)}, notes)

    def check(self, max_pairs: int) -> None:
        """Refuse rules that make no pairs or too many, and warn of idle or wasteful ones.

        :meta private:
        """
        rule_counts = list(zip(self.rules, self.counts, strict=True))
        idle_rules = [rule_name(rule) for rule, count in rule_counts if not count.pairs]
        if len(idle_rules) == len(self.rules):
            raise DataError(
                f"Blocking on {', or '.join(idle_rules)} makes no pairs: no two records that could "
                "be linked agree on all of a rule's keys. Check whether the values are blank, or "
                "written in different ways."
            )
        for name in idle_rules:
            warn(f"The blocking rule {name} makes no pairs.")
        rule, count = max(rule_counts, key=lambda rule_count: rule_count[1].pairs)
        advice = _advice_on_costly_rule(rule, count)
        if self.pairs > max_pairs:
            raise LimitError(
                f"{self.pairs:,} candidate pairs are past max_pairs={max_pairs:,}. {advice}"
            )
        wasteful_pairs = max(_WASTEFUL_BLOCK_PAIRS, _WASTEFUL_BLOCK_SHARE * self.pairs)
        # The empty rule is one block by the user's wish.
        if rule and count.largest_pairs > wasteful_pairs:
            warn(advice)


def _step_name(step: Step) -> str:
    name = rule_name(step.rule)
    return f"{name} (large blocks split)" if step.split_size else name


def _advice_on_costly_rule(rule: BlockingRule, count: RuleCount) -> str:
    block = f"with the placeholder {count.placeholder!r}" if count.placeholder else "of one block"
    return (
        f"The rule {rule_name(rule)} makes {count.pairs:,} pairs, {count.largest_pairs:,} of "
        f"them among the {count.largest_records:,} records {block}. Narrow "
        "the rule, list such values in placeholders=, or leave out block= to have rules chosen."
    )
