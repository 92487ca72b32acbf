"""An asyncio event loop on a virtual clock of integer nanoseconds, with no unordered ties."""

from __future__ import annotations

import asyncio
import contextvars
import heapq
import itertools
import math
import sys
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from netsim.base.garbage import collecting_seldom
from netsim.base.units import SECOND
from netsim.emulator.process import PROCESS, Process, SiteFuture, SiteTask

# What happens first at one instant. After each event, every task that it woke runs until it waits.
FAULT, DELIVERY, EXIT, TIMER = range(4)
FOREVER = 2**62
WATCH_EVERY = 50_000  # wake-ups
Mark = tuple[int, int, tuple]


class Handle(list):
    """[context, callback, args]. Every wake-up makes one, and a list is the quickest to make."""

    __slots__ = ()

    def cancel(self) -> None:
        self[1:] = _nothing, ()

    def cancelled(self) -> bool:
        return self[1] is _nothing


def _nothing() -> None:
    pass


class Timer(Handle):
    __slots__ = ("idle", "loop", "time")
    idle: bool
    loop: VirtualLoop | None  # until it leaves the agenda
    time: int

    def when(self) -> float:
        return self.time / SECOND

    def cancel(self) -> None:
        if self[1] is not _nothing:
            self[1:] = _nothing, ()
            if self.loop:
                self.loop.discard(self)


class _Interrupt(BaseException):
    pass


# Untyped, since its stubs demand sockets and subprocesses, which virtual time does not have.
_EventLoop: Any = asyncio.AbstractEventLoop


class VirtualLoop(_EventLoop):  # type: ignore[misc]
    """Runs an agenda of (time, rank, site, serial, action, argument), earliest first."""

    def __init__(
        self,
        on_error: Callable[[Process | None, BaseException], None],
        spins: Callable[[Process | None], bool],
    ) -> None:
        """`spins` is asked now and then, with whoever just woke, whether to give up."""
        self.now = 0
        self.halted = False
        self.interrupted = False
        self.epoch = 0  # counts the moments at which nothing due was left undelivered
        self.served = 0  # messages handed to readers, each of which looks like a wake-up
        self.furthest: tuple = (-1, FAULT, 0)  # the (time, rank, site) of the last event in order
        # Fused rounds keep an agenda of their own. This is the (time, rank, site) of its first
        # event, and `run_fused` goes through those that come before a given one.
        self.fused_event: tuple[int, int, float] | None = None
        self.run_fused: Callable[[int, int, int], None]
        self.on_timer: Callable[[int, int, str, int], None] | None = None  # a `Trace.event`
        self._delivered_through = -1
        self._agenda: list[tuple] = []
        self._ready: deque[Handle] = deque()
        self._held: dict[int, list[Handle]] = {}  # by paused site
        self._serial = itertools.count()
        self._idle = 0
        self._cancelled = 0
        self._on_error, self._spins = on_error, spins
        self._generators: dict[int, contextvars.Context] = {}  # where each began, by its id

    # The emulator's side.

    @property
    def horizon(self) -> int:
        """The time through which all is delivered. A fault comes before its instant's mail."""
        return self.now if self._delivered_through == self.now else self.now - 1

    def moment(self) -> tuple[int, int]:
        """The time and the epoch, which is -1 until this instant's mail is delivered."""
        return self.now, self.epoch if self._delivered_through == self.now else -1

    def mark(self) -> Mark:
        """The present, so exactly that what happens now can be done again in the same order."""
        return self.now, self.epoch, self.furthest

    def schedule(self, time: int, rank: int, action: Any, argument: Any, site: float = 0) -> None:
        """Call `action(argument)`; for an EXIT, `action` is a future and `argument` its result."""
        heapq.heappush(self._agenda, (time, rank, site, next(self._serial), action, argument))

    def schedule_exits(
        self, times: Iterable[int], sites: Iterable[int], futures: Iterable, results: Iterable
    ) -> None:
        agenda, push = self._agenda, heapq.heappush
        ranks = itertools.repeat(EXIT)
        for event in zip(times, ranks, sites, self._serial, futures, results, strict=False):
            push(agenda, event)

    def future(self) -> asyncio.Future:
        """For the emulator's own waits: quicker than `create_future`, and never put in a set."""
        return asyncio.Future(loop=self)

    def withdraw(self, unwanted: Callable[[int, Any], bool]) -> None:
        """Take off the agenda each event for which `unwanted(rank, action)` holds."""
        self._agenda[:] = [event for event in self._agenda if not unwanted(event[1], event[4])]
        heapq.heapify(self._agenda)

    def timer(
        self,
        time: int,
        callback: Callable[..., object],
        args: tuple = (),
        context: contextvars.Context | None = None,
        *,
        rank: int = TIMER,
        idle: bool = False,
        last: bool = False,
    ) -> Timer:
        """An `idle` timer can't end a stall. A `last` one follows its site's others at one time."""
        context = contextvars.copy_context() if context is None else context
        timer = Timer((context, callback, args))
        timer.time, timer.idle, timer.loop = time, idle, None
        if time < FOREVER:
            timer.loop = self
            self._idle += idle
            process = context.get(PROCESS)
            site = process.site if process and rank == TIMER else 0
            if self.on_timer and process and rank == TIMER:
                self.on_timer(self.now, site, "timer", time)
            when, place = time if time > self.now else self.now, site + 0.5 if last else site
            heapq.heappush(self._agenda, (when, rank, place, next(self._serial), timer, process))
        return timer

    def discard(self, timer: Timer) -> None:
        """Account for a cancelled timer, so that timeouts that never fire don't pile up."""
        self._idle -= timer.idle
        self._cancelled += 1
        if self._cancelled > 256 and 2 * self._cancelled > len(self._agenda):
            self.withdraw(lambda _, action: isinstance(action, Timer) and action.cancelled())
            self._cancelled = 0

    def enqueue(self, handle: Any) -> None:
        """Have a (context, callback, args) called in this instant, or once its site goes on."""
        (self._queue_for(handle[0].get(PROCESS)) if self._held else self._ready).append(handle)

    def hold(self, site: int) -> None:
        self._held.setdefault(site, [])

    def release(self, site: int) -> None:
        self._ready.extend(self._held.pop(site, ()))

    def interrupt(self) -> None:
        """Stop after the running callback. Safe in a signal handler, and from another thread."""
        self.interrupted = True
        self._ready.append(Handle((contextvars.Context(), _raise_interrupt, ())))

    @property
    def stalled(self) -> bool:
        busy = self._ready or self.fused_event
        return not busy and len(self._agenda) <= self._idle + self._cancelled

    @collecting_seldom()
    def run(self, until: int = FOREVER, *, past_stalls: bool = False) -> None:
        """Go on until halted, interrupted, stalled, or every event through `until` is done."""
        asyncio._set_running_loop(self)
        hooks = sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(self._note_generator, self._close_generator)
        try:
            self._run(until, past_stalls)
        except _Interrupt:
            self.halted = True
        finally:
            asyncio._set_running_loop(None)
            sys.set_asyncgen_hooks(*hooks)

    def _run(self, until: int, past_stalls: bool) -> None:
        agenda, ready, pop = self._agenda, self._ready, heapq.heappop
        unwatched = WATCH_EVERY
        while True:
            while ready:
                context, callback, args = ready.popleft()
                try:
                    context.run(callback, *args)
                except (Exception, SystemExit, asyncio.CancelledError) as error:
                    self._on_error(context.get(PROCESS), error)
                if not (unwatched := unwatched - 1):
                    unwatched = WATCH_EVERY
                    if self._spins(context.get(PROCESS)):
                        raise _Interrupt
            if self.halted:
                return
            if fused := self.fused_event:
                head = agenda[0] if agenda and agenda[0][0] <= until else (until + 1, FAULT, 0)
                if fused < head:
                    self.run_fused(*head[:3])
                    self._delivered_through = self.now
                    self.epoch += 1
                    continue
            elif len(agenda) <= self._idle + self._cancelled and not past_stalls:
                return
            if not agenda or agenda[0][0] > until:
                self.now = self._delivered_through = max(until, self.now)
                self.furthest = self.now, TIMER + 1, 0
                self.epoch += 1
                return
            time, rank, _, _, action, argument = event = pop(agenda)
            if rank == EXIT:
                self.now = time
                if not action.done():
                    action.set_result(argument)
            elif rank == DELIVERY:
                self.now = self._delivered_through = time
                action(argument)
            elif not self._fire(action, argument, time) or rank == FAULT:
                continue
            if event > self.furthest:
                self.furthest = event
            self._delivered_through = self.now
            self.epoch += 1

    def _fire(self, timer: Timer, process: Process | None, time: int) -> bool:
        timer.loop = None
        if timer[1] is _nothing:
            self._cancelled -= 1
            return False
        self._idle -= timer.idle
        if process and process.dead:
            return False
        self.now = time
        (self._queue_for(process) if self._held else self._ready).append(timer)
        return True

    def _queue_for(self, process: Process | None) -> deque[Handle] | list[Handle]:
        if process and not process.dead:
            return self._held.get(process.site, self._ready)
        return self._ready

    # asyncio's side.

    def time(self) -> float:
        return self.now / SECOND

    def call_soon(self, callback: Any, *args: Any, context: Any = None) -> Any:
        if context is None:
            context = contextvars.copy_context()
        handle = Handle((context, callback, args))
        (self._queue_for(context.get(PROCESS)) if self._held else self._ready).append(handle)
        return handle

    def call_later(self, delay: float, callback: Any, *args: Any, context: Any = None) -> Any:
        ticks = FOREVER if delay == math.inf else round(float(delay) * SECOND)
        return self.timer(self.now + ticks, callback, args, context)

    def call_at(self, when: float, callback: Any, *args: Any, context: Any = None) -> Any:
        return self.call_later(when - self.time(), callback, *args, context=context)

    def create_future(self) -> asyncio.Future:
        return SiteFuture(loop=self)

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task:
        options.pop("eager_start", None)
        task = SiteTask(coro, loop=self, **options)
        if process := task.process:
            process.tasks[task] = None
            task.add_done_callback(process.tasks.pop)
            if process.dead:
                task.cancel()
        return task

    def _note_generator(self, generator: Any) -> None:
        self._generators[id(generator)] = contextvars.copy_context()

    def _close_generator(self, generator: Any) -> None:
        """Nobody holds it any more, and its `finally` blocks may need to wait."""
        context = self._generators.pop(id(generator))
        if (process := context.get(PROCESS)) and not process.dead:
            process.closers = [task for task in process.closers if not task.done()]
            process.closers.append(self.create_task(generator.aclose(), context=context))

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """asyncio calls this for a task that raised with nobody awaiting it."""
        process = getattr(context.get("future"), "process", None)
        if process and "exception" in context:
            self._on_error(process, context["exception"])

    get_debug = bool  # every future asks, and this says False without running any Python

    def is_running(self) -> bool:
        return asyncio._get_running_loop() is self

    def is_closed(self) -> bool:
        return False

    def run_in_executor(self, *args: Any) -> NoReturn:
        raise RuntimeError(
            "threads don't follow virtual time; call the function, then site.compute"
        )


def _raise_interrupt() -> NoReturn:
    raise _Interrupt
