import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from lcformula.estimation.blas import one_blas_thread


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_the_threads_come_back_after_an_error():
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with pytest.raises(KeyError), one_blas_thread():
            inside_block = blas_threads()
            raise KeyError
        assert (inside_block, blas_threads()) == ({1}, before)
