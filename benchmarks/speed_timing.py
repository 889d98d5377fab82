"""CPU time and peak memory, of a function or of a whole process."""

import gc
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple


class Usage(NamedTuple):
    """What a process used."""

    seconds: float
    gigabytes: float


def measure_seconds(function: Callable[[], Any]) -> float:
    """The CPU time of one call."""
    gc.collect()
    start = time.process_time()
    function()
    return time.process_time() - start


def get_peak_gigabytes() -> float:
    """The peak memory of this process so far."""
    return _convert_usage(resource.getrusage(resource.RUSAGE_SELF)).gigabytes


def measure_python(*arguments: str | Path, expected_status: int = 0) -> Usage:
    """Run Python with `arguments` on one thread, and discard its output."""
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    null = subprocess.DEVNULL
    with subprocess.Popen(command, env=environment, stdout=null, stderr=null) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if (exit_status := os.waitstatus_to_exitcode(status)) != expected_status:
        raise subprocess.CalledProcessError(exit_status, command)
    return _convert_usage(usage)


def call_in_new_process[T](function: Callable[..., T], *arguments: Any) -> T:
    """Call `function` in a process that has none of this one's caches or peak memory."""
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


def _convert_usage(usage: resource.struct_rusage) -> Usage:
    unit = 1 if sys.platform == "darwin" else 1024
    return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e9)
