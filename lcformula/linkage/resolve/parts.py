"""Work in parts, which may lie on other machines."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from lcformula._typing import Array

T = TypeVar("T")
U = TypeVar("U")
RowsT = TypeVar("RowsT", bound=Any)
T_co = TypeVar("T_co", covariant=True)


class Parts(ABC, Generic[T_co]):
    """Objects that stay where they were made, until something of them is gathered."""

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
    return part


def joined(parts: Sequence[RowsT]) -> RowsT:
    """Named tuples of arrays with a row for each item, as one."""
    if len(parts) == 1:
        return parts[0]
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))


def take_rows(rows: RowsT, chosen: Array) -> RowsT:
    """Some items of such a tuple."""
    return type(rows)(*(column.take(chosen, axis=0) for column in rows))


def by_owner(hashes: Array, owners: int) -> Iterator[tuple[int, Array]]:
    """Each owner with the places of its hashes. The first comes even if it has none."""
    of_place = (hashes % owners).astype(np.min_scalar_type(owners))
    ends = np.cumsum(np.bincount(of_place, minlength=owners))[:-1]
    for owner, places in enumerate(np.split(np.argsort(of_place, kind="stable"), ends)):
        if len(places) or not owner:
            yield owner, places
