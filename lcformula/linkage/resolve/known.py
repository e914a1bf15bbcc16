"""What is settled before any pair is judged: rulings, and the clusters of a register."""

from typing import NamedTuple

import numpy as np

from lcformula._typing import Array
from lcformula.linkage.resolve.edges import pack_pairs

# These are the log odds of a ruling. No score and no threshold comes near them.
RULED_LOG_ODDS = 200.0


class KnownLinks(NamedTuple):
    """Groups of records that are one person, and pairs of records that are not.

    Attributes
    ----------
    keys, sources : (records,) arrays
        The records' keys, sorted, and their files.
    groups : (records,) array
        For each record, the place of the record that labels its group.
    belonging : (records,) array
        The log odds that each record belongs to its group, or minus infinity if it is alone.
    apart : (2, pairs) array
        The places of the pairs of records that must not be in one cluster.
    """

    keys: Array
    sources: Array
    groups: Array
    belonging: Array
    apart: Array

    @classmethod
    def nothing(cls) -> "KnownLinks":
        """The value for a linkage that has neither rulings nor a register."""
        return cls(
            keys=np.zeros(0, dtype=np.uint64),
            sources=np.zeros(0, dtype=np.int8),
            groups=np.zeros(0, dtype=int),
            belonging=np.zeros(0),
            apart=np.zeros((2, 0), dtype=int),
        )

    def with_records(self, keys: Array, sources: Array) -> "KnownLinks":
        """The same links, among these records too. Each record that is new stands alone."""
        all_keys, first_places = np.unique(np.append(keys, self.keys), return_index=True)
        all_sources = np.append(sources, self.sources)[first_places]
        new_places = all_keys.searchsorted(self.keys)
        groups, belonging = np.arange(len(all_keys)), np.full(len(all_keys), -np.inf)
        groups[new_places], belonging[new_places] = new_places[self.groups], self.belonging
        return KnownLinks(all_keys, all_sources, groups, belonging, new_places[self.apart])

    def combined_with(self, other: "KnownLinks") -> "KnownLinks":
        """The links of both together. No record may be in a group of each."""
        first = self.with_records(other.keys, other.sources)
        second = other.with_records(self.keys, self.sources)
        return first._replace(
            groups=np.where(np.isfinite(first.belonging), first.groups, second.groups),
            belonging=np.maximum(first.belonging, second.belonging),
            apart=np.hstack([first.apart, second.apart]),
        )

    def are_ruled_apart(
        self, left_labels: Array, right_labels: Array, left: Array, right: Array
    ) -> Array:
        """Whether a ruling parts the group of each ``left`` record from that of its ``right`` one.

        Both arrays of labels give a group for every record. They differ where the question is
        whether a small group on the left may join a whole cluster on the right.
        """
        if not self.apart.size:
            return np.zeros(len(left), dtype=bool)
        ruled_apart = pack_pairs(left_labels[self.apart], right_labels[self.apart[::-1]])
        return np.isin(pack_pairs(left_labels[left], right_labels[right]), ruled_apart)
