"""Matrix products on one thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Our products are small, and BLAS's threads would spend longer waiting than working."""
    with _controller().limit(limits=1, user_api="blas"):
        yield
