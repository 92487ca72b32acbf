"""Where jobs run on this machine: in this process, or in one process a core."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from typing import Any

Job = Callable[..., Any]
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


class Pool:
    """This one runs each job at once, in this process, where a debugger can reach it."""

    def capacity(self) -> int:
        """How many jobs to have under way."""
        return 1

    def notes(self) -> list[str]:
        """What its user should know before the wait."""
        return []

    def submit(self, job: Job) -> Future:
        future: Future = Future()
        try:
            future.set_result(job())
        except Exception as error:
            future.set_exception(error)
        return future

    def should_retry(self, error: BaseException) -> bool:
        """Whether a job that ended so lost its worker, and deserves another."""
        return False

    def close(self) -> None:
        """Stop what is under way."""


class ProcessPool(Pool):
    """An executor for each worker, since a death breaks its executor and all the jobs on it."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._executors: dict[Future, Any] = {}  # by the latest job of each

    def capacity(self) -> int:
        return self._size

    def submit(self, job: Job) -> Future:
        idle = next((future for future in self._executors if future.done()), None)
        executor = self._executors.pop(idle) if idle else _start_worker()
        try:
            future = executor.submit(job)
        except BrokenExecutor:
            executor.shutdown()
            return self.submit(job)
        self._executors[future] = executor
        return future

    def should_retry(self, error: BaseException) -> bool:
        return isinstance(error, BrokenExecutor)

    def close(self) -> None:
        for executor in self._executors.values():
            executor.shutdown(kill_workers=True)


def local_pool(jobs: int | None) -> Pool:
    from loky import cpu_count

    return Pool() if jobs == 1 else ProcessPool(jobs or cpu_count())


def _start_worker() -> Any:
    from loky import ProcessPoolExecutor

    return ProcessPoolExecutor(1, initializer=_follow, initargs=(os.getpid(),), env=ONE_THREAD)


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the process that started this one, and end with it if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
