"""How many pairs a rule would make among all records, estimated from a sample of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.blocking.blocks import Blocks
from lcformula.linkage.blocking.keys import BlockingRule, Key
from lcformula.linkage.blocking.numbering import rule_codes
from lcformula.linkage.records.coded import Records
from lcformula.linkage.schema.schema import Schema


class RuleCost(NamedTuple):
    """The estimated cost of a rule.

    Attributes
    ----------
    unsplit_pairs : float
        The number of pairs if every block is compared in full.
    pairs : float
        The number of pairs once large blocks are split.
    share_kept : float
        The share of the rule's matches that splitting does not separate.
    """

    unsplit_pairs: float
    pairs: float
    share_kept: float


class CostEstimator:
    """Estimates the costs of rules, and remembers them.

    Parameters
    ----------
    records : Records
        The sample, and possibly other records too.
    schema : Schema
    in_sample : (records,) bool array
        Which of the records belong to the sample.
    shares : sequence of float
        The share of each file that was sampled.
    max_block_size : int
        Larger blocks are taken to be split at random down to this size. With 0 none is split.
    """

    def __init__(
        self,
        records: Records,
        schema: Schema,
        in_sample: Array,
        shares: Sequence[float],
        max_block_size: int,
    ):
        self._records, self._schema, self._rows = records, schema, np.flatnonzero(in_sample)
        self._least_share, self._max_block_size = min(shares), max_block_size or np.inf
        pairing, sources = schema.pairing, records.sources[in_sample]
        self._sides = pairing.side_labels(sources)
        # A sampled pair stands for `_scale` pairs: the mean of its inverse chance of being sampled,
        # over the pairs of files. Averaging the excess over 1 gives exactly 1 for whole files.
        scales = np.array([1 / (shares[left] * shares[right]) for left, right in pairing.strata])
        sampled_pairs = pairing.counts(np.bincount(sources, minlength=len(shares)))
        self._scale = 1 + float(np.average(scales - 1, weights=sampled_pairs + 1))
        self._costs: dict[frozenset[Key], RuleCost] = {}

    def cost(self, rule: BlockingRule) -> RuleCost:
        """Return the cost of a rule, whatever the order of its keys."""
        keys = frozenset(rule)
        if keys not in self._costs:
            self._costs[keys] = self._estimate(rule)
        return self._costs[keys]

    def _estimate(self, rule: BlockingRule) -> RuleCost:
        blocks = Blocks(rule_codes(self._records, self._schema, rule)[self._rows], self._sides)
        # A block is seen only if two of its records are sampled, so those two are not scaled up.
        full_sizes = 2 + (blocks.sizes - 2) / self._least_share
        shares_kept = np.minimum(self._max_block_size / full_sizes, 1)
        share_lost = (1 - shares_kept) @ blocks.sizes / max(blocks.keyed_records, 1)
        return RuleCost(
            unsplit_pairs=self._scale_up(blocks.pairs),
            pairs=self._scale_up(float(shares_kept @ blocks.block_pairs)),
            share_kept=1 - share_lost,
        )

    def _scale_up(self, sampled_pairs: float) -> float:
        # One pair is added, since a rule with none in a sample may have some among all records.
        unseen_pairs = self._scale if self._scale > 1 else 0
        return sampled_pairs * self._scale + unseen_pairs
