"""Work shared among the cores of one machine."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import joblib

from lcformula.estimation.blas import one_blas_thread
from lcformula.estimation.progress import progress_bar
from lcformula.exceptions import check_count
from lcformula.linkage.resolve.parts import Parts

T = TypeVar("T")
U = TypeVar("U")

# Work is queued in rounds of this many items for each thread. Shorter rounds hold fewer results in
# memory and let an interrupt act sooner, but leave threads idle at their ends more often.
_ITEMS_PER_THREAD = 32
# A progress bar appears only after this many seconds, so that quick work prints nothing.
_PROGRESS_DELAY = 2
# The bar omits the count of items, which would mean nothing to a user.
_PROGRESS_FORMAT = "{l_bar}{bar}| {elapsed}<{remaining}"


class Threads:
    """Runs work on ``count`` threads, or with None on one for each core."""

    def __init__(self, count: int | None):
        if count is not None:
            check_count("threads", count, least=1)
        self.count = count or joblib.cpu_count()

    def map(self, function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
        """Yield ``function`` of each item, in order. Nothing runs until results are asked for."""
        items = iter(items)
        with one_blas_thread(), ThreadPoolExecutor(self.count) as pool:
            while queue := list(islice(items, _ITEMS_PER_THREAD * self.count)):
                yield from pool.map(function, queue)

    def run(self, jobs: Iterable[Callable[[], Any]]) -> list[Any]:
        """Call each job, and return the results in order."""
        return list(self.map(lambda job: job(), jobs))

    def map_with_progress(
        self, function: Callable[[Any], T], items: Sequence[Any], description: str
    ) -> list[T]:
        """Return ``function`` of each item, with a progress bar on a terminal if it takes long."""
        results = self.map(function, items)
        progress = progress_bar(
            description, results, _PROGRESS_DELAY, total=len(items), bar_format=_PROGRESS_FORMAT
        )
        return list(progress)


@dataclass(frozen=True, eq=False)
class ThreadParts(Parts[T]):
    """Parts in this process, on which threads work side by side."""

    parts: list[T]
    threads: Threads

    def map(self, function: Callable[[T], U]) -> "ThreadParts[U]":
        return ThreadParts(self.gather(function), self.threads)

    def gather(self, function: Callable[[T], U]) -> list[U]:
        return list(self.threads.map(function, self.parts))
