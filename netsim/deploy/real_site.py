"""One life of a real site: from waiting for the others until it has finished with them."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from netsim.deploy.checkpoint import SiteCheckpoint
from netsim.deploy.ending import Ending
from netsim.deploy.frames import Stage
from netsim.deploy.neighbours import GLANCE, Neighbours
from netsim.deploy.port import DeployedPort
from netsim.deploy.prior import DeployedPrior
from netsim.deploy.roster import Roster
from netsim.deploy.sent_log import SentLog
from netsim.deploy.switchboard import Switchboard
from netsim.deploy.values import Values
from netsim.emulator.conditions import Conditions
from netsim.emulator.emulation import link_specs
from netsim.layers.codecs import Codec
from netsim.site.port import Port, View, Wrap
from netsim.site.site import Site

Program = Callable[[Site], Awaitable[Any]]


@dataclass(kw_only=True)
class RealSite:
    roster: Roster
    conditions: Conditions  # of which the seed and the link settings count
    checkpoint: SiteCheckpoint
    codec: Codec | None = None  # that its layers compress with
    layers: Sequence[Wrap] = ()
    ends_alike: bool = False
    scale: float = 0  # of its samples, if the others may know it
    listen: str | None = None  # if not on its own address
    wait: float | None = None  # seconds, for the others, at the start or in any pause
    tell: Callable[[str], None] = lambda news: None
    on_scales: Callable[[dict[Hashable, float]], None] = lambda scales: None  # before it begins
    on_begin: Callable[[], None] = lambda: None  # before anything of the program's is sent
    on_record: Callable[[int, dict[str, Any], int], None] = lambda step, values, now: None
    on_glance: Callable[[Neighbours], None] = lambda neighbours: None  # each second, and at the end

    async def run(self, program: Program, data: Any) -> Any:
        """What `program` returns, or None if the others ended first.

        It takes the event loop's handler of exceptions for itself.
        """
        async with self._connected() as (neighbours, ending):
            return await _watched(self._live(program, data, neighbours, ending))

    async def stay(self, seconds: float) -> None:
        """Having finished, wait for the neighbours that have not, to give them the model."""
        async with self._connected() as (_, ending):
            await _watched(ending.serve(seconds))

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[tuple[Neighbours, Ending]]:
        roster, checkpoint = self.roster, self.checkpoint
        values = Values(roster.message_limit, self.codec)

        async def glance() -> None:
            while True:
                self.on_glance(neighbours)
                await asyncio.sleep(GLANCE)

        with closing(SentLog(checkpoint.folder, checkpoint.afresh)) as log:
            neighbours = Neighbours(
                roster, checkpoint, values, log, self.tell, self.wait, float(self.scale)
            )
            links = neighbours.links.values()
            switchboard = Switchboard(roster, {link.index: link for link in links}, self.listen)
            switchboard.open()
            glancing = asyncio.create_task(glance())
            record = functools.partial(self._record, neighbours)
            try:
                yield neighbours, Ending(neighbours, checkpoint, self.ends_alike, record)
            finally:
                glancing.cancel()
                try:
                    self.on_glance(neighbours)
                    if checkpoint.kept.lives or checkpoint.kept.votes:
                        checkpoint.save()
                finally:
                    for link in links:
                        link.close()
                    await asyncio.to_thread(switchboard.close)

    async def _live(
        self, program: Program, data: Any, neighbours: Neighbours, ending: Ending
    ) -> Any:
        kept, value = self.checkpoint.kept, None
        await neighbours.wait(
            lambda: ending.is_due() or self._may_begin(neighbours), neighbours.shortfall
        )
        if not ending.is_due():
            site = Site(self._port(neighbours), data)
            self.on_begin()
            kept.lives += 1
            self.checkpoint.save()
            neighbours.begin(kept.elapsed)
            try:
                value = await _first_of(program(site), ending.overtaken(), neighbours.watch())
            finally:
                kept.elapsed = neighbours.now()
            neighbours.end()
        await ending.conclude()
        await ending.serve()
        return value

    def _may_begin(self, neighbours: Neighbours) -> bool:
        """All sites begin together. To join a run that is under way, a quorum will do."""
        self.on_scales(neighbours.scales())
        if neighbours.stage is Stage.GATHERING:
            return len(neighbours.routes) == self.roster.topology.sites
        return not neighbours.paused

    def _port(self, neighbours: Neighbours) -> Port:
        roster, kept, conditions = self.roster, self.checkpoint.kept, self.conditions
        prior = DeployedPrior(roster.topology, link_specs(roster.topology, conditions))
        prior.used = kept.prior_used
        view = View.of(roster.topology, roster.index, kept.lives, conditions.seed, prior)
        record, deadline = functools.partial(self._record, neighbours), conditions.links.deadline
        port: Port = DeployedPort(view, neighbours, self.checkpoint, deadline, record)
        for wrap in self.layers:
            port = wrap(port)
        return port

    def _record(self, neighbours: Neighbours, step: int, values: dict[str, Any]) -> None:
        kept = self.checkpoint.kept
        kept.step = int(step)
        kept.recorded |= numeric(values)
        self.on_record(step, kept.recorded.copy(), max(kept.elapsed, neighbours.now()))


def numeric(values: dict[str, Any]) -> dict[str, Any]:
    """What a checkpoint keeps of a record."""
    return {
        name: it
        for name, it in values.items()
        if isinstance(it, Real) or (isinstance(it, np.ndarray) and it.dtype.kind in "biufc")
    }


async def _first_of(*works: Awaitable[Any]) -> Any:
    """The outcome of whichever ends first. The rest are cancelled."""
    tasks = [asyncio.ensure_future(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    return next(task for task in tasks if task in done).result()


async def _watched(work: Awaitable[Any]) -> Any:
    """Fail with any callback or task that fails unseen, or the site might wait for it for ever."""
    loop, main = asyncio.get_running_loop(), asyncio.ensure_future(work)
    failures: list[BaseException] = []

    def fail(error: BaseException | None) -> None:
        if error and not main.done():
            failures.append(error)
            main.cancel()

    def check(task: asyncio.Task) -> None:
        if getattr(task, "_log_traceback", False):  # asyncio's mark of an exception left unread
            fail(task.exception())

    def make_task(loop: Any, coroutine: Any, **options: Any) -> asyncio.Task:
        task = asyncio.Task(coroutine, loop=loop, **options)
        task.add_done_callback(lambda task: loop.call_later(1, check, task))
        return task

    loop.set_exception_handler(lambda _, context: fail(context.get("exception")))
    loop.set_task_factory(make_task)
    try:
        return await main
    except asyncio.CancelledError:
        if failures:
            raise failures[0] from None
        raise
