"""Work that is divided into parts, which may lie on other machines."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from lcformula._typing import Array

T = TypeVar("T")
U = TypeVar("U")
T_co = TypeVar("T_co", covariant=True)
# This stands for a named tuple of arrays that all have one row for each item.
RowsT = TypeVar("RowsT", bound=Any)


class Parts(ABC, Generic[T_co]):
    """Objects that stay on the thread or machine that made them, until a result is gathered."""

    @abstractmethod
    def map(self, function: Callable[[T_co], U]) -> "Parts[U]":
        """Apply ``function`` to each part, and leave the results in its place."""

    @abstractmethod
    def gather(self, function: Callable[[T_co], U]) -> list[U]:
        """Apply ``function`` to each part, and bring the results to this process."""


@dataclass(frozen=True, eq=False)
class SinglePart(Parts[T]):
    """A single part, in this process."""

    part: T

    def map(self, function: Callable[[T], U]) -> "SinglePart[U]":
        return SinglePart(function(self.part))

    def gather(self, function: Callable[[T], U]) -> list[U]:
        return [function(self.part)]


def itself(part: T) -> T:
    """The part unchanged, for gathering parts whole."""
    return part


def concatenate_rows(parts: Sequence[RowsT]) -> RowsT:
    """Concatenate named tuples of arrays, field by field."""
    if len(parts) == 1:
        return parts[0]
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))


def take_rows(rows: RowsT, places: Array) -> RowsT:
    """The rows at these places, from each array of a named tuple."""
    return type(rows)(*(column.take(places, axis=0) for column in rows))


def split_by_partition(hashes: Array, owner_count: int) -> Iterator[tuple[int, Array]]:
    """Deal hashes to owners by their remainder, and yield each owner with the places of its hashes.

    Owners without any are skipped, except for owner 0, so that there is always one result.
    """
    owners = (hashes % owner_count).astype(np.min_scalar_type(owner_count))
    boundaries = np.cumsum(np.bincount(owners, minlength=owner_count))[:-1]
    for owner, places in enumerate(np.split(np.argsort(owners, kind="stable"), boundaries)):
        if len(places) or owner == 0:
            yield owner, places
