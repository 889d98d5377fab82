"""Run a job's batches in this process, on local cores or on a Dask cluster."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ProcessPoolExecutor,
    as_completed,
    wait,
)
from typing import Any

import torch

from ..errors import InputError
from ..models.threads import set_thread_count
from .job import Batch, Job

logger = logging.getLogger(__name__)

_RESUME_HINT = "Run the command again to resume."
_BATCHES_PER_WORKER = 2

# Each batch with its chunk of output, in any order.
type Results = Generator[tuple[Batch, bytes]]


def run_in_process(job: Job, batches: Iterable[Batch]) -> Results:
    """Tag in this process."""
    for batch in batches:
        yield batch, job.tag_batch(batch)


def run_in_pool(job: Job, batches: Iterable[Batch], n_process: int) -> Results:
    """Tag in several processes, which share the threads that one would have had."""
    thread_count = max(1, torch.get_num_threads() // n_process)
    # Unlike a forked process, a spawned one can use a GPU, and exists on every system.
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(n_process, context, _start_worker, (thread_count,))
    try:
        yield from _submit_batches(pool, job, batches, lambda: n_process)
    except BrokenExecutor:
        raise InputError(
            f"A process was killed, perhaps for lack of memory. {_RESUME_HINT}"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def run_on_cluster(job: Job, batches: Iterable[Batch], scheduler: str) -> Results:
    """Tag on a Dask cluster, which gives the batches of a lost worker to another."""
    try:
        from distributed import Client, KilledWorker
        from distributed.client import ClosedClientError
        from distributed.comm import CommClosedError
        from distributed.utils import silence_logging_cmgr
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'spacy-pu-ner[dask]'") from None
    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler at {scheduler} ({error}). Check it.") from None
    # Dask would log tracebacks of the failures that are explained below.
    with silence_logging_cmgr(logging.CRITICAL), client:
        if not client.nthreads():
            logger.info("Waiting for the cluster's first worker.")
        try:
            executor = client.get_executor(pure=False)
            yield from _submit_batches(
                executor, job, batches, lambda: max(1, len(client.nthreads()))
            )
        except KilledWorker:
            raise InputError(
                f"Workers keep dying, perhaps for lack of memory. {_RESUME_HINT}"
            ) from None
        except CancelledError, ClosedClientError, CommClosedError:
            raise InputError(f"The scheduler at {scheduler} has gone. {_RESUME_HINT}") from None


def _submit_batches(
    executor: Executor, job: Job, batches: Iterable[Batch], count_workers: Callable[[], int]
) -> Results:
    """Read only as far ahead as keeps the workers busy."""
    pending: dict[Future, Batch] = {}
    for batch in batches:
        pending[executor.submit(job.tag_batch, batch)] = batch
        if len(pending) >= _BATCHES_PER_WORKER * count_workers():
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                yield pending.pop(future), future.result()
    for future in as_completed(pending):
        yield pending[future], future.result()


def _start_worker(thread_count: int) -> None:
    set_thread_count(thread_count)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it with no traceback.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A pool's workers would otherwise outlive a killed parent for ever."""
    parent: Any = multiprocessing.parent_process()
    parent.join()
    os._exit(1)
