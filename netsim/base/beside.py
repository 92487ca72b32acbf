"""Work done on a spare core, by a fork of this process. It saves time, and changes no result."""

from __future__ import annotations

import contextlib
import gc
import os
import signal
import stat
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

T = TypeVar("T")
MOST_CORES = 4  # since each takes memory of its own
SET_DEATH_SIGNAL = 1  # of `prctl`: the signal that a process gets when its parent ends
_CORES = ContextVar("cores", default=1)


@contextlib.contextmanager
def on_spare_cores() -> Iterator[None]:
    """Allow forks in the block. Only a command may, since a library's host may not bear them."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1
    before = _CORES.set(min(cores, MOST_CORES))
    try:
        yield
    finally:
        _CORES.reset(before)


def has_spare_core() -> bool:
    return _CORES.get() > 1 and threading.active_count() == 1


class Beside(Generic[T]):
    """Does the `works` in turn in a fork, if there is a core for it, until its `with` block ends.

    Whatever goes wrong there, `answer` gives None, and the caller does the work itself. So errors
    are met in this process, just as they are on one core.
    """

    def __init__(self, *works: Callable[[], T]) -> None:
        self._fork: Any = None
        self._left = len(works)
        if not (works and has_spare_core()) or (files := _files_read()) is None:
            return
        import multiprocessing

        forking = multiprocessing.get_context("fork")
        self._answers, writing = forking.Pipe(duplex=False)
        fork = forking.Process(target=_answer, args=(works, writing, os.getpid(), files))
        gc.freeze()  # or the fork's collector would touch, and so copy, every page
        with contextlib.suppress(OSError), writing:
            fork.start()
            self._fork = fork
        gc.unfreeze()
        # BLAS has ended its threads for the fork. Any other may have left a lock held in there.
        if len(os.listdir("/proc/self/task")) > 1:
            self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_started(self) -> bool:
        """Whether there is a fork that owes an answer."""
        return self._fork is not None

    @property
    def is_ready(self) -> bool:
        return self.is_started and self._answers.poll()

    def answer(self) -> T | None:
        """Wait for that of the next work."""
        answer, self._left = None, self._left - 1
        try:
            with contextlib.suppress(Exception):  # the fork has ended, or unpickling failed
                answer = self._answers.recv() if self.is_started else None
            return answer
        finally:
            if answer is None or not self._left:
                self.close()

    def close(self) -> None:
        if fork := self._fork:
            self._fork = None
            fork.kill()
            fork.join()
            self._answers.close()


class Standby(Beside[T]):
    """A fork that gets ready for `work` by `warm_up`, and is told its arguments later."""

    def __init__(self, warm_up: Callable[[], object], work: Callable[..., T]) -> None:
        import multiprocessing

        def when_told() -> T:
            warm_up()
            return work(*reading.recv())

        reading, self._orders = multiprocessing.Pipe(duplex=False)
        with reading:
            super().__init__(when_told)

    def answer_to(self, *arguments: object) -> T | None:
        try:
            if self.is_started:
                self._orders.send(arguments)
        except Exception:  # the fork has ended, or pickling failed
            self.close()
        return self.answer()

    def close(self) -> None:
        super().close()
        self._orders.close()


def shared_out(jobs: Sequence[Callable[[], T]]) -> Iterator[T]:
    """What each job returns, in order. None may change anything that another, or this, reads."""
    cores = max(1, min(_CORES.get(), len(jobs)))

    def share(first: int) -> Beside[list[T]]:
        return Beside(lambda: [job() for job in jobs[first::cores]])

    with contextlib.ExitStack() as stack:
        others = {first: stack.enter_context(share(first)) for first in range(1, cores)}
        if not any(other.is_started for other in others.values()):
            yield from (job() for job in jobs)
            return
        answers = {0: [job() for job in jobs[::cores]]}
        for first, other in others.items():
            answers[first] = other.answer() or [job() for job in jobs[first::cores]]
    yield from (answers[place % cores][place // cores] for place in range(len(jobs)))


def _files_read() -> dict[int, int] | None:
    """The position in each, by descriptor. None if a socket is open, which two can't share."""
    import fcntl

    files = {}
    for number in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):  # the listing's own is closed by now
            mode, flags = os.fstat(number).st_mode, fcntl.fcntl(number, fcntl.F_GETFL)
            if stat.S_ISSOCK(mode) and number > 2:
                return None
            if stat.S_ISREG(mode) and flags & os.O_ACCMODE == os.O_RDONLY:
                files[number] = os.lseek(number, 0, os.SEEK_CUR)
    return files


def _answer(works: Sequence[Callable], writing: Any, parent: int, files: dict[int, int]) -> None:
    import ctypes

    ctypes.CDLL(None).prctl(SET_DEATH_SIGNAL, signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # which is for the parent to deal with
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with contextlib.suppress(OSError):  # if memory runs out, this one should go, and not the parent
        Path("/proc/self/oom_score_adj").write_text("1000")
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__  # past the parent's progress bar
    with contextlib.suppress(Exception):
        # Each process would move the other's position. Some, like fonts, are closed by a fork.
        for number in files.keys() & (_files_read() or {}).keys():
            with open(f"/proc/self/fd/{number}", "rb", buffering=0) as own:
                own.seek(files[number])
                os.dup2(own.fileno(), number)
        for work in works if os.getppid() == parent else ():
            writing.send(work())
