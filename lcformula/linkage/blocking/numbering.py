"""Blocking keys as numbers, which are equal for the records that agree on a key or a rule."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.files.columns import Text
from lcformula.linkage.blocking.keys import BlockingRule, Key
from lcformula.linkage.records.coded import Records
from lcformula.linkage.records.text import extend_hashes
from lcformula.linkage.schema.schema import Schema

# Combined codes are renumbered once they could reach this limit when multiplied by the number of
# records. That leaves room in a signed 64-bit integer for the next key's code, or for a row number.
_CODE_LIMIT = 2**62


def key_codes(records: Records, schema: Schema, key: Key) -> tuple[Array, int]:
    """Return a code for each record's key, which is 0 for a blank, and the number of codes."""
    value_codes, values = records.columns[str(key.column)]
    if type(key) is Key:
        return value_codes, len(values)
    if key not in records.derived:
        encoded = _key_text(records, schema, key).dictionary_encode()
        codes = np.asarray(encoded.indices).take(value_codes)
        records.derived[key] = codes, len(encoded.dictionary)
    return records.derived[key]


def rule_codes(records: Records, schema: Schema, rule: BlockingRule) -> Array:
    """Return a code for each record's combination of keys, or -1 if any key is blank."""
    combined, combinations = np.zeros(len(records), dtype=np.int64), 1
    has_keys = np.ones(len(records), dtype=bool)
    for key in rule:
        codes, code_count = key_codes(records, schema, key)
        has_keys &= codes > 0
        combined = combined * code_count + codes
        combinations *= code_count
        if combinations * len(records) >= _CODE_LIMIT:
            combined, distinct = pd.factorize(combined)
            combinations = len(distinct)
    combined[~has_keys] = -1
    return combined


def rule_hashes(records: Records, schema: Schema, rule: BlockingRule) -> tuple[Array, Array]:
    """Return a hash of each record's combination of keys, and whether none of its keys is blank.

    Unlike the codes of :func:`rule_codes`, the hashes can be compared between shards.
    """
    hashes = np.zeros(len(records), dtype=np.uint64)
    has_keys = np.ones(len(records), dtype=bool)
    for key in rule:
        text = _key_text(records, schema, key)
        value_codes = records.columns[str(key.column)].codes
        has_keys &= np.asarray(pc.not_equal(text, "")).take(value_codes)
        hashes = extend_hashes(hashes, text, value_codes)
    return hashes, has_keys


def _key_text(records: Records, schema: Schema, key: Key) -> Text:
    """Return the key of each distinct value of its column."""
    name = str(key.column)
    return key.extract(records.columns[name].values, schema.columns[name])
