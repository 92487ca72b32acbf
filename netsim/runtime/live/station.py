"""What runs on a Dask worker: a shard in a thread of its own, and the calls that reach it."""

from __future__ import annotations

import asyncio
import functools
import pickle
import queue
import threading
import time
import traceback
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import cloudpickle

from netsim.base.errors import InputError, RunError
from netsim.base.threads import one_blas_thread
from netsim.base.units import SECOND
from netsim.runtime.live.shard import Pulse, Shard
from netsim.runtime.outcome import Record

BEAT = 0.1  # seconds between reports to the client
CHECKPOINT = 0.5  # seconds between copies of the counts, which is what a lost worker leaves
ORPHANED = 60  # seconds without word from the client, beyond its timeout, until a station closes


@dataclass(frozen=True)
class Report:
    pulse: Pulse
    records: list[tuple[int, Record]]
    part: bytes | None  # pickled, if there is a new one
    failure: str | None  # of the station itself


async def open_station(
    name: str, number: int, addresses: list[str], timeout: float, dask_worker: Any
) -> None:
    Station(dask_worker, name, number, addresses, timeout)


class Station:
    """Answers the worker's operation `name`, whose `request` is one of its `on_` methods."""

    def __init__(
        self, worker: Any, name: str, number: int, addresses: Sequence[str], timeout: float
    ) -> None:
        self.number = number
        self.shard: Shard | None = None
        self.kept: Any = None  # for the client's functions
        self._worker, self._name, self._addresses, self._timeout = worker, name, addresses, timeout
        self._loop = asyncio.get_running_loop()
        self._errands: queue.SimpleQueue[Callable[[Shard], None]] = queue.SimpleQueue()
        self._outgoing: dict[int, list[bytes]] = defaultdict(list)
        self._couriers: dict[int, asyncio.Task] = {}
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self._halting = False
        self._lost: frozenset[int] = frozenset()
        self._pulse = Pulse()
        self._failure: str | None = None
        self._parts: list[bytes] = []
        self._watchdog = self._loop.call_later(timeout + ORPHANED, self._close)
        worker.handlers[name] = self._handle

    async def _handle(self, request: str, body: bytes) -> bytes:
        try:
            return cloudpickle.dumps(await getattr(self, f"on_{request}")(body))
        except (InputError, RunError) as error:
            error.__dict__.pop("result", None)
            return cloudpickle.dumps(error)
        except Exception:
            return cloudpickle.dumps(RunError(self._describe_failure()))

    async def on_call(self, body: bytes) -> Any:
        def call() -> Any:
            function, arguments = pickle.loads(body)
            return function(self, *arguments)

        return await asyncio.to_thread(call)

    async def on_start(self, _: bytes) -> None:
        self._thread.start()

    async def on_mail(self, body: bytes) -> None:
        for batch in pickle.loads(body):
            self._errands.put(functools.partial(_receive, batch))

    async def on_report(self, body: bytes) -> Report:
        self._watchdog.cancel()
        self._watchdog = self._loop.call_later(self._timeout + ORPHANED, self._close)
        if (lost := pickle.loads(body)) != self._lost:
            self._lost = lost
            self._errands.put(lambda shard: shard.lose(lost))
        await asyncio.sleep(BEAT)
        pulse, records = self._pulse, self.shard.records if self.shard else deque()
        parts = [self._parts.pop(0) for _ in range(len(self._parts))]
        taken = [records.popleft() for _ in range(len(records))]
        return Report(pulse, taken, parts[-1] if parts else None, self._failure)

    async def on_halt(self, _: bytes) -> None:
        self._halt()

    async def on_close(self, _: bytes) -> None:
        self._close()

    def _halt(self) -> None:
        self._halting = True
        self._errands.put(lambda shard: None)

    def _close(self) -> None:
        self._halt()
        self._watchdog.cancel()
        # Calls that are on their way should still find it.
        self._loop.call_later(self._timeout, self._worker.handlers.pop, self._name, None)
        for courier in self._couriers.values():
            courier.cancel()

    # In the shard's thread.

    def _serve(self) -> None:
        shard = self.shard
        assert shard
        try:
            with one_blas_thread():
                self._take_turns(shard)
            shard.loop.stop_clock()
            self._parts.append(cloudpickle.dumps(shard.part()))
            self._pulse = replace(shard.pulse(), halted=True)
        except Exception:
            self._failure = self._describe_failure()
        finally:
            shard.close()

    def _take_turns(self, shard: Shard) -> None:
        shard.loop.catch_up(0)
        checkpoint = 0.0
        while not self._halting and shard.status == "running":
            for peer, batch in shard.turn().items():
                self._loop.call_soon_threadsafe(self._ship, peer, cloudpickle.dumps(batch))
            self._pulse = shard.pulse()
            if time.monotonic() >= checkpoint:
                self._parts.append(cloudpickle.dumps(replace(shard.part(), values={}, trace=None)))
                checkpoint = time.monotonic() + CHECKPOINT
            wait = min(BEAT, max(0, shard.loop.next_event() - shard.loop.now) / SECOND)
            with suppress(queue.Empty):
                self._errands.get(timeout=wait)(shard)
                for _ in range(self._errands.qsize()):
                    self._errands.get()(shard)

    def _describe_failure(self) -> str:
        return f"worker {self._worker.name} failed:\n{traceback.format_exc().rstrip()}"

    # In the worker's loop.

    def _ship(self, peer: int, batch: bytes) -> None:
        self._outgoing[peer].append(batch)
        if peer not in self._couriers:
            self._couriers[peer] = asyncio.create_task(self._carry(peer))

    async def _carry(self, peer: int) -> None:
        """One call at a time keeps batches in order, and those that wait go together."""
        address = self._addresses[peer]
        try:
            while batches := self._outgoing.pop(peer, None):
                call = getattr(self._worker.rpc(address), self._name)
                await call(request="mail", body=pickle.dumps(batches))
        except Exception as error:
            await asyncio.sleep(2 * self._timeout)  # the client may be about to find it lost
            if peer not in self._lost:
                self._failure = f"worker {self._worker.name} can't reach {address}: {error}"
        else:
            del self._couriers[peer]


def _receive(batch: bytes, shard: Shard) -> None:
    shard.receive(pickle.loads(batch))
