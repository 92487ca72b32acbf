"""Many timeouts on one timer of the loop, for when most turn out not to be needed."""

from __future__ import annotations

import asyncio
import itertools
import math
from collections.abc import Callable
from heapq import heappop, heappush
from typing import Generic, Protocol, TypeVar

from netsim.base.units import SECOND


class Awaited(Protocol):
    is_awaited: bool


T = TypeVar("T", bound=Awaited)


class Alarm:
    """Rings once, at the earliest of the times that it is set for."""

    __slots__ = ("_now", "_ring", "_time", "_timer")

    def __init__(self, now: Callable[[], int], ring: Callable[[], None]) -> None:
        self._now, self._ring, self._time = now, ring, math.inf
        self._timer: asyncio.TimerHandle | None = None

    def set(self, time: float) -> None:
        if time < self._time:
            self.stop()
            self._time, seconds = time, (time - self._now()) / SECOND
            self._timer = asyncio.get_running_loop().call_later(seconds, self._run_out)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._time = None, math.inf

    def _run_out(self) -> None:
        self._timer, self._time = None, math.inf
        self._ring()


class Alarms(Generic[T]):
    """Calls `ring` with each item whose time has come, unless it is no longer awaited."""

    __slots__ = ("_alarm", "_due", "_now", "_order", "_ring")

    def __init__(self, now: Callable[[], int], ring: Callable[[T], None]) -> None:
        self._now, self._ring = now, ring
        self._due: list[tuple[int, int, T]] = []
        self._order = itertools.count()
        self._alarm = Alarm(now, self._ring_due)

    def set(self, time: int, item: T) -> None:
        heappush(self._due, (time, next(self._order), item))
        self._alarm.set(time)

    def stop(self) -> None:
        self._due.clear()
        self._alarm.stop()

    def _ring_due(self) -> None:
        due, now = self._due, self._now()
        while due and (due[0][0] <= now or not due[0][2].is_awaited):
            if (item := heappop(due)[2]).is_awaited:
                self._ring(item)
        if due:
            self._alarm.set(due[0][0])
