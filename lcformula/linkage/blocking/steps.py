"""The blocks of a plan's steps, and the records that none of them can reach."""

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.linkage.blocking.blocks import Blocks
from lcformula.linkage.blocking.keys import key_codes
from lcformula.linkage.blocking.plan import Plan, deal
from lcformula.linkage.records.coded import Records
from lcformula.linkage.schema.pairing import Pairing
from lcformula.linkage.schema.schema import Schema
from lcformula.patterns.distinct import places_of_hashes


def step_blocks(
    codes: Array, keys: Array, sources: Array, pairing: Pairing, plan: Plan, number: int
) -> Blocks:
    """From the records' codes under a step's rule, with -1 for none. The codes are overwritten."""
    if plan.newcomers is not None:
        is_new = places_of_hashes(plan.newcomers.keys, keys) >= 0
        codes[~pd.Index(codes).isin(codes[is_new])] = -1
    if largest := plan.steps[number].largest:
        rows = np.flatnonzero(codes >= 0)
        blocks, hashes = pd.factorize(codes[rows])[0], keys[rows] - sources[rows].astype(np.uint64)
        parts = deal(hashes, -(-np.bincount(blocks)[blocks] // largest), plan.seed + 1 + number)
        codes[rows] = blocks * (parts.max(initial=0) + 1) + parts
    return Blocks(codes, pairing.sides(sources))


def count_unreachable(schema: Schema, plan: Plan, records: Records) -> int:
    """The records with a blank key in every step. Those that rest from the start need none."""
    first_steps = plan.resting.of_records(records)
    is_reached = first_steps == 0
    for number, step in enumerate(plan.steps):
        has_key = first_steps > number
        for key in step.rule:
            has_key &= key_codes(records, schema, key)[0] > 0
        is_reached |= has_key
    return int((~is_reached).sum())
