"""A thread pool whose results do not depend on the number of threads."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

from joblib import effective_n_jobs
from threadpoolctl import ThreadpoolController

ParallelMap = Callable[..., Iterator[Any]]
"""The builtin `map`, or the `map` method of a thread pool."""

_get_threadpool_controller = cache(ThreadpoolController)


@contextmanager
def open_thread_map(n_jobs: int | None) -> Iterator[ParallelMap]:
    """Yield a `map` that runs on `n_jobs` threads, and limit BLAS to one thread meanwhile."""
    n_threads = effective_n_jobs(n_jobs)
    pool = ThreadPoolExecutor(n_threads)
    try:
        # BLAS rounding depends on its thread count, and rounding decides between near-equal costs.
        with _get_threadpool_controller().limit(limits=1, user_api="blas"):
            yield pool.map if n_threads > 1 else map
    finally:
        pool.shutdown(cancel_futures=True)
