"""One life of one site, as the loop sees it: the tasks that end together."""

from __future__ import annotations

import asyncio
import contextvars
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

REFUSALS = 1000  # of a stopped site's waits, from which it is taken to ignore them
IGNORES_CANCELLATION = (
    "the site has stopped, but one of its tasks keeps catching CancelledError and waiting again; "
    "let CancelledError pass, or raise it again after cleaning up"
)


class Process:
    def __init__(self, site: int) -> None:
        self.site = site
        self.tasks: dict[asyncio.Task, None] = {}
        self.closers: list[asyncio.Task] = []  # those that finish abandoned async generators
        # These are hashes, and asyncio keeps every site's tasks in one set: no two may be equal.
        self.serials = itertools.count(site << 32)
        self.dead = False
        self.context = contextvars.copy_context()
        self.context.run(PROCESS.set, self)
        self._refusals = 0

    def kill(self) -> None:
        self.dead = True
        for task in list(self.tasks):
            task.cancel()  # a task that is just returning ends as cancelled, which nobody sees

    async def refuse(self) -> None:
        """What a wait comes to once the site has stopped. It never returns."""
        self._refusals += 1
        if self._refusals < REFUSALS:
            raise asyncio.CancelledError
        loop = asyncio.get_running_loop()
        problem = RuntimeError(IGNORES_CANCELLATION)
        loop.call_exception_handler({"future": asyncio.current_task(), "exception": problem})
        await loop.create_future()


PROCESS: contextvars.ContextVar[Process | None] = contextvars.ContextVar("process", default=None)


class _Numbered:
    """`asyncio.wait` returns sets, whose order must not follow from addresses in memory."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self.process = (options.get("context") or contextvars.copy_context()).get(PROCESS)
        self._serial = next(self.process.serials) if self.process else 0
        super().__init__(*arguments, **options)

    def __hash__(self) -> int:
        return self._serial


class SiteFuture(_Numbered, asyncio.Future):
    pass


class SiteTask(_Numbered, asyncio.Task):
    def get_loop(self) -> Any:
        """To another site it is on no loop of theirs, so `asyncio.all_tasks` leaves it out."""
        asker = PROCESS.get()
        return super().get_loop() if asker is None or asker is self.process else None


class _SetInOrder(set):
    """A set that goes through what it was made from in the order given."""

    def __init__(self, items: Iterable[Any]) -> None:
        self._order = dict.fromkeys(items)
        super().__init__(self._order)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._order)


def _set(items: Iterable[Any] | None = None) -> set:
    if items is None:
        return set()
    return _SetInOrder(items) if PROCESS.get() else set(items)


# `asyncio.as_completed` starts its coroutines in the order of a set, which follows from their
# addresses, and gives a loop no say in that. So its module gets a `set` that keeps a site's order.
vars(asyncio.tasks)["set"] = _set
