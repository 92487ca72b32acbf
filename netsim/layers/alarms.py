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


class Alarms(Generic[T]):
    """Calls `ring` with each item whose time has come, unless it is no longer awaited."""

    __slots__ = ("_due", "_next", "_now", "_order", "_ring", "_timer")

    def __init__(self, now: Callable[[], int], ring: Callable[[T], None]) -> None:
        self._now, self._ring = now, ring
        self._due: list[tuple[int, int, T]] = []
        self._order = itertools.count()
        self._timer: asyncio.TimerHandle | None = None
        self._next = math.inf  # when the timer runs out

    def set(self, time: int, item: T) -> None:
        heappush(self._due, (time, next(self._order), item))
        if time < self._next:
            self._wind(time)

    def stop(self) -> None:
        self._due.clear()
        self._wind(math.inf)

    def _wind(self, time: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._next = None, time
        if time < math.inf:
            seconds = (time - self._now()) / SECOND
            self._timer = asyncio.get_running_loop().call_later(seconds, self._run_out)

    def _run_out(self) -> None:
        due, now, self._timer = self._due, self._now(), None
        while due and (due[0][0] <= now or not due[0][2].is_awaited):
            if (item := heappop(due)[2]).is_awaited:
                self._ring(item)
        self._wind(due[0][0] if due else math.inf)
