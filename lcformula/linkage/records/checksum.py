"""One checksum of many records, by which a later run can tell that none of them has changed."""

from collections.abc import Iterable, Sequence

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.records.coded import Records
from lcformula.linkage.records.text import extend_hashes, mix


def sum_of_hashes(columns: Sequence[str], keys: Array | None, records: Records) -> int:
    """The sum of a hash of each record's id and cleaned values. ``keys`` selects some records.

    A sum depends neither on the order of the records nor on how they are sharded, and it tells
    nothing of any one of them.
    """
    hashes = records.hashes
    for name in sorted(columns):
        codes, values = records.columns[name]
        hashes = extend_hashes(hashes, values.text, codes)
    selected = slice(None) if keys is None else records.key_mask(keys)
    return int(mix(hashes[selected]).sum(dtype=np.uint64))


def combine_sums(sums: Iterable[int]) -> str:
    """The checksum of all records from the sums of their shards, in hexadecimal."""
    return f"{sum(sums) % 2**64:016x}"
