"""CPU parallelism that stays fast while other programs are busy.

The threads of OpenMP and BLAS spin at a barrier after every operation, so one descheduled thread
stalls them all. Their wait policy cannot be changed once they are loaded. Independent tasks on
single-threaded workers have no barrier, and their results do not depend on the core count.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module

import torch
from threadpoolctl import threadpool_limits

_WORKER_COUNT: ContextVar[int] = ContextVar("worker_count")


def get_worker_count() -> int:
    """Return torch's thread count outside of `limit_torch_threads`, which OMP_NUM_THREADS sets."""
    return _WORKER_COUNT.get(torch.get_num_threads())


@contextmanager
def limit_torch_threads() -> Iterator[None]:
    """Run each torch operation on one thread. `map_in_threads` still uses all the cores."""
    thread_count = torch.get_num_threads()
    with _WORKER_COUNT.set(get_worker_count()):
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(thread_count)


@contextmanager
def limit_threads() -> Iterator[None]:
    """Like `limit_torch_threads`, and also limit the BLAS of NumPy and SciPy, process-wide."""
    # Only a loaded library can be limited. At module level, the import would slow `spacy.load`.
    import_module("scipy.linalg")
    with limit_torch_threads(), threadpool_limits(1, user_api="blas"):
        yield


def map_in_threads[T, R](function: Callable[[T], R], tasks: Sequence[T]) -> list[R]:
    """Apply `function` to each of `tasks` on single-threaded workers, unless there is only one."""
    worker_count = min(get_worker_count(), len(tasks))
    if worker_count <= 1:
        return list(map(function, tasks))
    with (
        limit_torch_threads(),
        ThreadPoolExecutor(worker_count, initializer=torch.set_num_threads, initargs=(1,)) as pool,
    ):
        return list(pool.map(function, tasks))


def set_thread_count(thread_count: int) -> None:
    """Limit torch, and the BLAS with which the fast preset predicts, for the whole process."""
    torch.set_num_threads(thread_count)
    threadpool_limits(thread_count, user_api="blas")


@cache
def register_fork_hook() -> None:
    """Limit forked children to one thread. Call it when a tagger is built, not on import.

    A child of `nlp.pipe(n_process=...)` would otherwise deadlock on its parent's thread pool.
    """
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: set_thread_count(1))
