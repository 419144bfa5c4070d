from contextlib import nullcontext

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from dlmdist.engine.runner import Runner


def blas_threads():
    return next(pool["num_threads"] for pool in threadpool_info() if "numpy" in pool["filepath"])


@pytest.mark.parametrize("callers_limit", [nullcontext, lambda: threadpool_limits(3)], ids=["none", "three"])
def test_tasks_get_one_blas_thread_and_the_caller_keeps_its_own(callers_limit):
    runner = Runner(threads=2, local=True)
    with callers_limit():
        before = blas_threads()
        for jobs in (1, 4, 1, 4):
            assert runner.map(blas_threads, [()] * jobs) == [1] * jobs
            assert blas_threads() == before
