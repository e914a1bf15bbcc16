"""Work shared among the cores of one machine."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import joblib
from tqdm.auto import tqdm

from lcformula.estimation.blas import one_blas_thread
from lcformula.exceptions import check_count
from lcformula.linkage.resolve.parts import Parts

T = TypeVar("T")
U = TypeVar("U")


class Threads:
    """A number of threads: by default one for each core."""

    def __init__(self, count: int | None):
        if count is not None:
            check_count("threads", count, least=1)
        self.count = count or joblib.cpu_count()

    def map(self, function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
        """Few items are in hand at once, so that an interrupt acts quickly."""
        items = iter(items)
        with one_blas_thread(), ThreadPoolExecutor(self.count) as pool:
            while batch := list(islice(items, 32 * self.count)):
                yield from pool.map(function, batch)

    def with_progress(
        self, function: Callable[[Any], T], items: Sequence[Any], what: str
    ) -> Iterable[T]:
        """As :meth:`map`, with a progress bar on a terminal if it takes long."""
        shape = "{l_bar}{bar}| {elapsed}<{remaining}"
        results = self.map(function, items)
        return tqdm(results, what, len(items), delay=2, disable=None, leave=False, bar_format=shape)


@dataclass(frozen=True, eq=False)
class ThreadParts(Parts[T]):
    """Parts in this process, on which threads work side by side."""

    parts: list[T]
    threads: Threads

    def map(self, function: Callable[[T], U]) -> "ThreadParts[U]":
        return ThreadParts(self.gather(function), self.threads)

    def gather(self, function: Callable[[T], U]) -> list[U]:
        return list(self.threads.map(function, self.parts))
