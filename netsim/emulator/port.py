"""The emulator as one site's port."""

from __future__ import annotations

import asyncio
import contextvars
import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np

from netsim.base.units import SECOND, nanoseconds
from netsim.emulator.engine import Engine
from netsim.emulator.envelope import Envelope
from netsim.emulator.host import Host
from netsim.emulator.secrets import SeededSecrets
from netsim.site.heard import Heard
from netsim.site.payload import FLOAT, Frozen, copied, size_of
from netsim.site.port import PHASE, Encoding, Message, Port, Reader, Round, View
from netsim.site.recursion import Recursion, Repetition
from netsim.site.steps import Step

_new = tuple.__new__  # makes a named tuple in a third of the time


class EmulatedPort(Port):
    """Once its site has crashed, cleanup code sends and records nothing, and can't wait."""

    def __init__(
        self,
        view: View,
        host: Host,
        engine: Engine,
        on_record: Callable[[Host, int, dict[str, Any]], None],
        warnings: dict[str, set[int]],
        on_crash: Callable[[int], None],
    ) -> None:
        super().__init__(view, host.storage)
        self._engine, self._on_record = engine, on_record
        self._host, self._process = host, host.process
        self._transport, self._loop = engine.transport, engine.transport.loop
        self._warnings, self._on_crash = warnings, on_crash
        self._ids = engine.transport.topology.ids
        self._links: Mapping[Hashable, tuple[int]] | None = None  # found when first needed

    def now(self) -> int:
        return self._loop.now

    def post(self, peer: Hashable | None, payload: Any, tag: Hashable, size: int | None) -> None:
        host, transport = self._host, self._transport
        hash(tag)  # an inbox files by tag, and this is the place to fail
        if self._process.dead:
            return
        links = host.links if peer is None else (self._links or self._find_links())[peer]
        account = transport.accounts.get(phase := PHASE.get()) or transport.account(phase)
        envelope = Envelope(host.index, payload, size or 0, account, self._loop.now, tag)
        if size is not None and type(payload) is Frozen:
            envelope.private = True
        elif size is None and type(payload) is np.ndarray and payload.dtype is FLOAT:
            envelope.payload, envelope.size = payload.copy(), payload.nbytes
            envelope.private = len(links) == 1
        else:
            envelope.payload = copied(payload)
            envelope.size = size_of(payload) if size is None else size
        if host.last_sends:
            return self._send_until_crash(links, envelope)
        self._engine.send(links, envelope)

    def _send_until_crash(self, links: Sequence[int], envelope: Envelope) -> None:
        pending = [it for it in self._host.last_sends if it.left]
        count = min([len(links), *(it.left for it in pending)])
        for part in [links] if count == len(links) else [(link,) for link in links[:count]]:
            self._engine.send(part, envelope)
        for it in pending:
            it.left -= count
            if not it.left:
                it.crash()
        if self._process.dead:
            raise asyncio.CancelledError

    def take(self, tag: Hashable) -> Message | None:
        if self._process.dead:
            return None
        if (envelope := self._host.inbox.take(tag)) is None:
            self._engine.collect(self._host)
            envelope = self._host.inbox.take(tag)
            if envelope is None:
                return None
        payload = envelope.payload if envelope.private else copied(envelope.payload, True)
        sent_at = envelope.sent_at / SECOND
        return _new(Message, (self._ids[envelope.sender], envelope.tag, payload, sent_at))

    def take_all(self, tag: Hashable) -> list[Message]:
        if self._process.dead:
            return []
        self._engine.collect(self._host)
        ids, messages = self._ids, []
        for it in self._host.inbox.take_all(tag):
            payload = it.payload
            if not it.private:
                plain = type(payload) is np.ndarray and payload.dtype is FLOAT
                payload = payload.copy() if plain else copied(payload, True)
            messages.append(_new(Message, (ids[it.sender], it.tag, payload, it.sent_at / SECOND)))
        return messages

    def serve(self, tag: Hashable, reader: Reader) -> Callable[[], object]:
        """The reader is called in its turn, like a task, but at a fraction of the cost."""
        inbox, ids, process = self._host.inbox, self._ids, self._process
        context, loop = contextvars.copy_context(), self._loop

        def arrive(envelope: Envelope) -> None:
            loop.enqueue((context, read, (envelope,)))

        def read(it: Envelope) -> None:
            loop.served += 1
            if inbox.readers.get(tag) is not arrive:
                inbox.put(it)
            elif not process.dead:
                reader(ids[it.sender], it.payload if it.private else copied(it.payload, True))

        if not process.dead:
            self._engine.collect(self._host, to_wait=True)
            inbox.readers[tag] = arrive
            for envelope in inbox.take_all(tag):
                arrive(envelope)
        return partial(inbox.readers.pop, tag, None)

    async def next_message(self, tag: Hashable, deadline: int | None) -> Message | None:
        if self._process.dead:
            await self._process.refuse()
        self._engine.collect(self._host, to_wait=True)
        waiters, loop = self._host.inbox.waiters, self._loop
        started, in_time = loop.now, True
        while not (message := self.take(tag)) and in_time:
            waiter = loop.future()
            waiters[waiter] = tag
            timer = None if deadline is None else loop.timer(deadline, _expire, (waiter,))
            try:
                in_time = await waiter
            finally:
                waiters.pop(waiter, None)
                if timer:
                    timer.cancel()
        self._transport.trace_wait(self._host.index, "recv", started)
        return message

    async def round(self, round: Round, payload: Any, size: int | None) -> Heard:
        if self._process.dead:
            await self._process.refuse()
        started, future = self._loop.now, self._engine.round(self._host, round, payload, size)
        try:
            heard = await future
        except BaseException:
            self._abandon(future)
            raise
        if self._transport.trace:
            self._transport.trace_wait(self._host.index, round.call, started)
        return heard() if callable(heard) else heard

    async def average(self, mix: Round, x: np.ndarray, encoding: Encoding | None) -> np.ndarray:
        if self._process.dead:
            await self._process.refuse()
        started = self._loop.now
        if mix.total:
            future = self._engine.mix(self._host, mix, x, encoding)
            try:
                x = await future
            except BaseException:
                self._abandon(future)
                raise
        if self._transport.trace:
            self._transport.trace_wait(self._host.index, "mix", started)
        return x.copy() if x.ndim else x[()]

    def recurs(self, recursion: Recursion) -> bool:
        return not self._process.dead and self._engine.recurs(recursion)

    async def recur(self, recursion: Recursion, first: Step, x: Any) -> Any:
        x = await self._through_steps(self._engine.recur(self._host, recursion, first, x))
        return x if type(x) is float or x.ndim else x[()]

    async def repeat(self, it: Repetition, x: np.ndarray) -> tuple[int, np.ndarray]:
        future = self._engine.repeat(self._host, it, x)
        return await self._through_steps(future) if future else (0, x)

    async def _through_steps(self, future: asyncio.Future) -> Any:
        try:
            return await future
        except BaseException:
            self._abandon(future)
            raise
        finally:
            if not self._process.dead:
                self.steps.skip_to(self._engine.last_step(self._host))

    def _abandon(self, future: asyncio.Future) -> None:
        if not self._process.dead:
            self._engine.abandon(self._host, future)

    async def compute(self, flops: float, seconds: float) -> None:
        host, loop = self._host, self._loop
        if self._process.dead:
            await self._process.refuse()
        work = nanoseconds((seconds or flops / host.speed) * math.prod(host.slowdowns))
        started = max(loop.now, host.busy_until)
        host.busy_until = started + work
        host.computing += work
        if batteries := self._transport.batteries:
            with batteries.computing(host, flops or seconds * host.speed, work, PHASE.get()):
                return await self._finish_work(started)
        await self._finish_work(started)

    async def _finish_work(self, started: int) -> None:
        host, loop = self._host, self._loop
        end = host.busy_until - host.postponed
        while True:
            done = loop.future()
            timer = loop.timer(end + host.postponed, _expire, (done,), self._process.context)
            try:
                await done
            except asyncio.CancelledError:
                timer.cancel()
                if host.busy_until == end + host.postponed:
                    host.abandon_work(max(loop.now, started))
                raise
            if loop.now >= end + host.postponed:
                break
        self._transport.trace_wait(host.index, "compute", started)

    def record(self, step: int, values: dict[str, Any]) -> None:
        if not self._process.dead:
            values = copied(values)
            self._transport.trace_event(self._host, "recorded", values)
            self._on_record(self._host, step, values)

    def crash(self) -> NoReturn:
        if not self._process.dead:
            self._on_crash(self._host.index)
        raise asyncio.CancelledError

    def is_under_way(self, peer: Hashable, posted: int) -> bool:
        self._engine.settle()
        return self._transport.holds((self._links or self._find_links())[peer][0], posted)

    def warn(self, message: str) -> None:
        self._warnings.setdefault(message, set()).add(self._host.index)

    def down(self) -> Collection[Hashable]:
        return [self._ids[peer] for peer in self._engine.down(self._host)]

    @cached_property
    def secrets(self) -> SeededSecrets:
        return SeededSecrets(self.view.seed, self.view.index, self.view.incarnation)

    def _find_links(self) -> Mapping[Hashable, tuple[int]]:
        self._links = self._transport.links_to(self._host, self.view.neighbors)
        return self._links


def _expire(future: asyncio.Future) -> None:
    if not future.done():
        future.set_result(False)
