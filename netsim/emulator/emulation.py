"""One network of sites, from its start to its end."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import logging
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

from netsim.base.errors import InputError, RunError, SiteFailed, Stalled
from netsim.base.garbage import collecting_seldom
from netsim.base.log import LOGGER, event_logger
from netsim.base.torch_seeds import seeded_torch
from netsim.base.units import SECOND, SPEED, nanoseconds
from netsim.emulator.beyond_wires import beyond_wires, check_medium, medium
from netsim.emulator.conditions import Conditions
from netsim.emulator.diagnosis import NanWatch, SpinWatch, describe_stall, waits
from netsim.emulator.engine import Engine, MessageEngine
from netsim.emulator.fast.engine import FastEngine
from netsim.emulator.fast.forecast import why_message_by_message
from netsim.emulator.frames import describe_error, trimmed
from netsim.emulator.host import Host
from netsim.emulator.inbox import Inbox
from netsim.emulator.injector import Injector
from netsim.emulator.interrupts import drive
from netsim.emulator.loop import FOREVER, VirtualLoop
from netsim.emulator.medium import Medium
from netsim.emulator.moving import MovingEngine
from netsim.emulator.outcome import EngineUse, Outcome, Record, SiteTimes, Status, run_warnings
from netsim.emulator.overlay import OverlayPrior, OverlayTransport, UsedLinks
from netsim.emulator.overlay_rounds import OverlayEngine
from netsim.emulator.port import EmulatedPort
from netsim.emulator.process import Process
from netsim.emulator.trace import Trace, TraceWindow
from netsim.emulator.transport import Transport
from netsim.graphs.overlay import Overlay
from netsim.graphs.topology import Topology
from netsim.layers.lying import Lying
from netsim.layers.tap import Tap, TapLog
from netsim.network.faults import Lie
from netsim.network.ledger import Ledger
from netsim.network.link_specs import LinkSpecs
from netsim.network.prior import Prior
from netsim.network.radio_prior import RadioPrior
from netsim.network.uneven import by_site
from netsim.site.payload import copied
from netsim.site.port import Port, View, Wrap
from netsim.site.site import Site

Program = Callable[[Site], Awaitable[Any]]


def link_specs(topology: Topology, conditions: Conditions) -> LinkSpecs:
    check_medium(conditions.links, topology)
    try:
        return LinkSpecs(topology, conditions.links, conditions.seed)
    except InputError as error:
        raise error.under("links") from None


def speeds(topology: Topology, conditions: Conditions) -> list[float]:
    try:
        own = by_site(conditions.compute.speed, topology.ids, "speed", SPEED, conditions.seed)
    except InputError as error:
        raise error.under("compute") from None
    for site, speed in conditions.compute.sites.items():
        try:
            own[topology.index(site)] = speed
        except InputError as error:
            raise error.under("compute", "sites") from None
    return own.tolist()


def tapped(topology: Topology, sites: Iterable[Hashable]) -> set[int]:
    try:
        return set(map(topology.index, [sites] if isinstance(sites, str | int) else sites))
    except InputError as error:
        raise InputError(f"tap: {error}") from None


class Watcher(Protocol):
    """Looks at the network when all that happens up to `due`, in nanoseconds, has happened."""

    due: int

    def look(self) -> None: ...


class Emulation:
    """`data(index)` gives a site its data. `observer(index, record)` takes what sites record.

    Each site's port is wrapped in the `layers`, the first innermost. Only the `hosted` sites run
    here, by default all.
    """

    loop_type: type[VirtualLoop] = VirtualLoop
    transport_type: type[Transport] = Transport
    watcher: Watcher | None = None

    @collecting_seldom()
    def __init__(
        self,
        program: Program,
        topology: Topology,
        conditions: Conditions,
        *,
        data: Callable[[int], Any] = lambda index: None,
        observer: Callable[[int, Record], None] | None = None,
        layers: Sequence[Wrap] = (),
        trace: TraceWindow | None = None,
        tap: Iterable[Hashable] = (),
        hosted: Iterable[int] | None = None,
    ) -> None:
        if isinstance(topology, Overlay):
            by_use = self.transport_type is Transport and not beyond_wires(
                conditions.links, topology
            )
            topology = UsedLinks(topology) if by_use else topology.whole
        self.topology = topology
        self.conditions, self.seed = conditions, conditions.seed
        self._stop = conditions.stop
        self.status: Status = "running"
        self.error: RunError | None = None
        self.warnings: dict[str, set[int]] = {}
        self.loop = self.loop_type(self._fail, self._spins)
        self._watch = SpinWatch(topology.sites, ends_by_bytes=bool(conditions.stop.bytes))
        self._nans = NanWatch()
        specs = link_specs(topology, conditions)
        self.hosts = [
            Host(index, topology.links_from(index), speed)
            for index, speed in enumerate(speeds(topology, conditions))
        ]
        make: Callable[..., Transport] = (
            OverlayTransport if topology.overlay else self.transport_type
        )
        if beyond_wires(specs.links, topology):
            make = functools.partial(medium, specs.links, self.seed, self._end_site)
        self.transport = make(self.loop, topology, specs, self.hosts)
        self.prior = (RadioPrior if specs.links.radio else Prior)(topology, specs)
        if isinstance(self.transport, OverlayTransport):
            self.prior = OverlayPrior(self.transport)
        self.engine = self._choose_engine()
        self.may_lie = any(isinstance(fault, Lie) for fault in conditions.faults)
        self._tapped, self._tap_log = tapped(topology, tap), TapLog()
        self.injector = Injector(self)
        self._program, self._data, self._layers = program, data, layers
        self._records: dict[int, list[Record]] = {}
        self._observer = observer or self._keep
        self._values: dict[int, Any] = {}
        self._unfinished = set(hosted or range(topology.sites))  # running, or due to restart
        self._trace = Trace(topology, trace) if trace else None

        if conditions.stop.bytes:
            self.transport.meter = self._spend
        if trace:
            self.injector.later(trace.at, self._start_tracing, idle=True)
        for fault in conditions.faults:
            self.injector.add(fault)
        for host in self.hosts:
            if host.index in self._unfinished:
                self._boot(host)
            else:
                host.state = "finished"  # which faults leave alone

    def _choose_engine(self) -> Engine:
        topology, transport = self.topology, self.transport
        views = [View.of(topology, host.index, 0, self.seed, self.prior) for host in self.hosts]
        reason = why_message_by_message(self.conditions, topology, transport.specs)
        if reason and topology.moves and isinstance(transport, Medium):
            return MovingEngine(transport, views, reason)
        if reason and isinstance(transport, OverlayTransport):
            return OverlayEngine(transport, views, reason)
        if reason or type(transport) is not Transport:
            return MessageEngine(transport, views, reason or "the links are no wires")
        return FastEngine(transport, views, self._stop.bytes)

    @cached_property
    def log(self) -> Any:
        return event_logger(self.loop.time)

    # Running.

    def run(self) -> Outcome:
        """Run to the end, however it comes. `error` then holds a stall or a failure."""
        budget = self._stop.virtual_time
        try:
            with collecting_seldom(self.topology.sites), seeded_torch(self.seed, "sites"):
                self.advance(FOREVER if budget is None else nanoseconds(budget))
                self.stop()
                return self.outcome()
        finally:
            self.close()

    def advance(self, until: int, *, past_stalls: bool = False) -> None:
        def go() -> None:
            while self.status == "running":
                due = self.watcher.due if self.watcher else FOREVER + 1
                self.loop.run(min(until, due), past_stalls=past_stalls)
                if self.loop.interrupted:
                    self._end("interrupted")
                if self.status == "running" and self.loop.now >= due:
                    self._look()
                    continue
                if past_stalls or self.status != "running" or not self.loop.stalled:
                    return
                self.engine.unstall()
                if self.loop.stalled:
                    self._stall()

        drive(self.loop, go)

    def _look(self) -> None:
        try:
            if self.watcher and self.watcher.due <= self.loop.now:  # a checkpoint may have moved it
                self.watcher.look()
        except Exception as error:
            self._fail_with(f"scoring failed at {self.loop.time():g} s", error)

    def stop(self) -> None:
        """End the run here, as a budget does."""
        self._end("budget")

    def close(self) -> None:
        """Unwind the tasks that are left."""

        def unwind() -> None:
            self.loop.halted = True
            for host in self.hosts:
                host.process.kill()
                self.loop.release(host.index)
            self.loop.run()
            for task in [task for host in self.hosts for task in host.process.tasks]:
                with contextlib.suppress(Exception, asyncio.CancelledError):
                    task.get_coro().close()

        self._end("interrupted")
        drive(self.loop, unwind)

    def _end(self, status: Status, error: RunError | None = None) -> None:
        if self.status == "running":
            self.status, self.error = status, error
            self.loop.halted = True

    def _stall(self) -> None:
        if stuck := waits(self.engine):
            self._end("stalled", Stalled(describe_stall(stuck, self.loop.time())))
        self._conclude()

    def _spins(self, process: Process | None) -> bool:
        if process and (problem := self._watch.diagnose(self.loop, self.injector.step)):
            stuck = [f"site {self.topology.ids[process.site]!r} {problem}"]
            self._end("stalled", Stalled(describe_stall(stuck, self.loop.time())))
            return True
        return False

    def _conclude(self) -> None:
        self._end("completed" if self._values else "all_crashed")

    def _fail(self, process: Process | None, error: BaseException) -> None:
        if process is None:
            raise error
        cut_short = process.dead and isinstance(error, asyncio.CancelledError)
        if self.status == "running" and not cut_short:
            site = self.topology.ids[process.site]
            self._fail_with(f"site {site!r} failed at {self.loop.time():g} s", error)

    def _fail_with(self, what: str, error: BaseException) -> None:
        failure = SiteFailed(describe_error(what, error))
        failure.__cause__ = trimmed(error)
        self._end("failed", failure)

    def _spend(self, wire_bytes: int) -> None:
        self.engine.spent[0] += min(wire_bytes, FOREVER)
        if self.engine.spent.item() >= (self._stop.bytes or 0):
            self.loop.call_soon(self._check_budget, context=contextvars.Context())

    def _check_budget(self) -> None:
        self.engine.settle()  # what was only reserved comes back
        if self.engine.spent.item() >= (self._stop.bytes or 0):
            self._end("budget")

    # The lives of sites.

    def _boot(self, host: Host) -> None:
        process = host.process
        self.loop.timer(self.loop.now, self._spawn, (host, process), process.context)

    def _spawn(self, host: Host, process: Process) -> None:
        if not process.dead:  # it may have crashed while paused
            self.loop.create_task(self._live(host, process))

    def _port(self, host: Host) -> Port:
        view = self.engine.views[host.index]
        view = replace(view, incarnation=host.incarnation) if host.incarnation else view
        own = EmulatedPort(view, host, self.engine, self.record, self.warnings, self._end_site)
        port = self._attach(own)
        if host.index in self._tapped:
            port = Tap(self._tap_log, port)
        if self.may_lie:
            port = Lying(host.attacks, port)
        for wrap in self._layers:
            port = wrap(port)
        return port

    def _attach(self, port: Port) -> Port:
        """For a subclass to prepare a port, before any layer is on it."""
        return port

    async def _live(self, host: Host, process: Process) -> None:
        try:
            value = await self._program(Site(self._port(host), copied(self._data(host.index))))
            while process.closers:
                await process.closers.pop()
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if not process.dead:
                self._fail(process, error)
            return
        if not process.dead:
            self._values[host.index] = value
            host.ended_at = self.loop.now
            self._stop_site(host, "finished", for_good=True)

    def crash(self, host: Host, for_good: bool) -> None:
        host.stop_clock(self.loop.now)
        host.storage = copied(host.storage)  # beyond the reach of its `finally` blocks
        self._stop_site(host, "crashed", for_good)
        self.loop.release(host.index)
        if host.pauses:
            self.loop.hold(host.index)

    def _end_site(self, index: int) -> None:
        self.injector.end_site(index)

    def _stop_site(self, host: Host, state: Any, for_good: bool) -> None:
        if host.state == "running":
            host.state = state
            self.transport.trace_event(host, state, self._values.get(host.index))
            host.process.kill()
            host.abandon_work(self.loop.now)
            host.inbox = Inbox()
            self.engine.stop(host)
            self.transport.note(host)
            if LOGGER.isEnabledFor(logging.INFO):
                self.log.info(f"site {state}", site=self.topology.ids[host.index])
        if for_good:
            self._unfinished.discard(host.index)
            if not self._unfinished:
                self._conclude()

    def restart(self, host: Host) -> None:
        host.state, host.process = "running", Process(host.index)
        host.incarnation += 1
        self.transport.trace_event(host, "restarted")
        self.engine.restart(host)
        self.transport.note(host)
        host.start_clock(self.loop.now)
        self.log.info("site restarted", site=self.topology.ids[host.index])
        self._boot(host)

    # Watching.

    def record(self, host: Host, step: int, values: dict[str, Any]) -> None:
        self.engine.settle(host)
        if LOGGER.isEnabledFor(logging.DEBUG):
            self.log.debug("recorded", site=self.topology.ids[host.index], step=step)
        record = Record(step, values, self.loop.time(), *self.sent_by(host.index))
        self.injector.reach(step)
        self._nans.see(site := self.topology.ids[host.index], step, values)
        try:
            self._observer(host.index, record)
        except Exception as error:  # no fault of the site's, nor for it to catch
            self._fail_with(f"scoring failed when site {site!r} recorded step {step}", error)
            raise asyncio.CancelledError from None

    def sent_by(self, index: int) -> tuple[int, int, int]:
        """A site's messages, payload and bytes on the wire so far. A `mix` may count whole."""
        return self.transport.sent_on(self.topology.used_from(index))

    def sent(self) -> tuple[int, int, int]:
        """The same of all sites, exactly as of now."""
        self.engine.settle()
        return self.transport.sent_on(slice(None))

    def _keep(self, index: int, record: Record) -> None:
        self._records.setdefault(index, []).append(record)

    def _start_tracing(self) -> None:
        assert self._trace
        self.transport.set_trace(self._trace)
        if (until := self._trace.window.until) is not None:
            stop = functools.partial(self.transport.set_trace, None)
            self.injector.later(until - self.loop.time(), stop, idle=True)

    def ledger(self) -> Ledger:
        self.engine.settle()
        return self.transport.ledger()

    def outcome(self) -> Outcome:
        ledger, ids, now = self.ledger(), self.topology.ids, self.loop.now
        fallbacks = dict(self.engine.fallbacks.most_common())
        outcome = Outcome(
            status=self.status,
            virtual_time_s=now / SECOND,
            ledger=ledger,
            engine=EngineUse(self.engine.fused_messages / (ledger.messages.sent or 1), fallbacks),
            warnings=self._nans.warnings()
            + run_warnings(self.warnings, len(ids), ledger, self.status),
            values={ids[index]: value for index, value in sorted(self._values.items())},
            records={ids[index]: records for index, records in sorted(self._records.items())},
            alive={ids[host.index]: host.state != "crashed" for host in self.hosts},
            times={
                ids[h.index]: SiteTimes(*(t / SECOND for t in h.times(now))) for h in self.hosts
            },
            faults=self.injector.spans,
            prior_knowledge=sorted(self.prior.used),
            trace=self._trace,
            overheard=self._tap_log.messages,
            energy=self.transport.batteries.use() if self.transport.batteries else None,
            cause=str(self.error) if self.error else None,
        )
        if self.error:
            self.error.result = outcome
        return outcome
