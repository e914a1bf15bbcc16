"""Limit BLAS to one thread.

NumPy and SciPy each bring a pool of threads, and on small matrices the two compete for the cores.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Run a block or a function with one thread in each BLAS library.

    ``threadpool_limits`` would do the same, but it looks for the libraries on every call, and
    that costs as much as a Newton step.
    """
    thread_counts = [(library, library.num_threads) for library in _libraries()]
    for library, _ in thread_counts:
        library.set_num_threads(1)
    try:
        yield
    finally:
        for library, threads in thread_counts:
            library.set_num_threads(threads)
