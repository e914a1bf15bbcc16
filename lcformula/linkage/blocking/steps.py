"""The blocks of a plan's steps, and the records that none of them can reach."""

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.linkage.blocking.blocks import Blocks
from lcformula.linkage.blocking.numbering import key_codes
from lcformula.linkage.blocking.plan import Plan, random_buckets
from lcformula.linkage.records.coded import Records
from lcformula.linkage.schema.pairing import Pairing
from lcformula.linkage.schema.schema import Schema
from lcformula.patterns.distinct import find_hashes


def step_blocks(
    codes: Array, record_keys: Array, sources: Array, pairing: Pairing, plan: Plan, number: int
) -> Blocks:
    """Return the blocks of a plan's step, with large ones split if the step says so.

    The three arrays have an entry for each record, in the order of the files. ``codes`` are the
    records' codes under the step's rule, with -1 for none, and are overwritten.
    """
    if plan.newcomers is not None:
        # A block without a newcomer has no pair to compare.
        is_new = find_hashes(plan.newcomers.keys, record_keys) >= 0
        codes[~pd.Index(codes).isin(codes[is_new])] = -1
    if max_block_size := plan.steps[number].split_size:
        rows = np.flatnonzero(codes >= 0)
        block_numbers = pd.factorize(codes[rows])[0]
        bucket_counts = -(-np.bincount(block_numbers)[block_numbers] // max_block_size)
        # Without the file's number in them, the draws cannot depend on the order of the files.
        id_hashes = record_keys[rows] - sources[rows].astype(np.uint64)
        # The plan's seed itself is taken by the random sample.
        buckets = random_buckets(id_hashes, bucket_counts, plan.seed + 1 + number)
        codes[rows] = block_numbers * (buckets.max(initial=0) + 1) + buckets
    return Blocks(codes, pairing.side_labels(sources))


def count_unreachable(schema: Schema, plan: Plan, records: Records) -> int:
    """Count the records that have a blank key in every step that they take part in.

    Records that rest from the start are not counted, since others stand in for them.
    """
    first_steps = plan.resting.first_steps_by_row(records)
    is_reached = first_steps == 0
    for number, step in enumerate(plan.steps):
        has_keys = first_steps > number
        for key in step.rule:
            has_keys &= key_codes(records, schema, key)[0] > 0
        is_reached |= has_keys
    return int((~is_reached).sum())
