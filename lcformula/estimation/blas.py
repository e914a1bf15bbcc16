"""One BLAS thread. NumPy and SciPy each bring a pool, and on small matrices the two fight."""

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
    """As threadpoolctl's limit, whose survey of the libraries costs as much as a Newton step."""
    pools = [(library, library.num_threads) for library in _libraries()]
    for library, _ in pools:
        library.set_num_threads(1)
    try:
        yield
    finally:
        for library, threads in pools:
            library.set_num_threads(threads)
