"""Which fields the records have, and how that tells groups of records apart.

A record with only a name can resemble two different people. If both of those have a birth date and
are alike only through that record, their birth dates must differ. Clustering therefore charges two
groups a disagreement for each field that both have, but that the pair between them did not compare.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from lcformula._typing import Array

# No odds survive this log factor. It is finite, since it is multiplied by 0 where it does not hold.
_IMPOSSIBLE = -300.0
# Few distinct sets of fields occur, so a small hash table is enough however many pairs there are.
_EXPECTED_FIELD_SETS = 256


class FieldPresence(NamedTuple):
    """Which fields the records have, and what it costs to disagree on them.

    Attributes
    ----------
    present : (records,) array
        For each record, an integer with a bit set for each field that is not blank.
    disagreement : (fields,) array
        The log of the factor by which a disagreement on each field lowers the odds of a match.
    """

    present: Array
    disagreement: Array

    def with_files(self, sources: Array, is_unique: Array) -> "FieldPresence":
        """With a further field for each file, which only that file's records have.

        If a file ``is_unique``, disagreeing on its field is fatal. That keeps any two of its
        records out of one cluster.
        """
        file_count = len(is_unique)
        if file_count == 1:
            return self
        present = (self.present.astype(int) << file_count) | (1 << sources.astype(int))
        return FieldPresence(present, np.append(_IMPOSSIBLE * is_unique, self.disagreement))

    def discount(self, field_sets: Array) -> Array:
        """The factor on the odds for disagreeing on each set of fields, which is given as bits."""
        factors, nonempty = np.ones(len(field_sets)), np.flatnonzero(field_sets)
        places, distinct_sets = pd.factorize(field_sets[nonempty], size_hint=_EXPECTED_FIELD_SETS)
        has_field = (distinct_sets[:, None] >> np.arange(len(self.disagreement))) & 1
        factors[nonempty] = np.exp(has_field @ self.disagreement)[places]
        return factors
