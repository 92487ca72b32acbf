"""Applies faults to a running emulation."""

from __future__ import annotations

import bisect
import contextvars
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from netsim.base import seeds
from netsim.base.errors import InputError
from netsim.base.units import nanoseconds
from netsim.emulator.engine import Engine
from netsim.emulator.host import Host, LastSend
from netsim.emulator.loop import FAULT
from netsim.emulator.transport import Transport
from netsim.graphs.topology import Topology
from netsim.network.attacks import Attack
from netsim.network.faults import Drop, Effect, Fault, Match, Moment, Rule, Undo


@dataclass
class FaultSpan:
    """When a fault held, and what it hit.

    Attributes:
        kind: The fault's kind.
        start_s: When it began.
        start_step: The latest iteration that any site had then recorded, if any.
        end_s: When it ended, if it did.
        end_step: The latest iteration at that time.
        place: Its place in the list of faults.
        sites: The numbers of the running sites that it hit.
        links: The numbers of the links that it cut, or found a matching message on.
    """

    kind: str
    start_s: float
    start_step: int | None
    end_s: float | None = None
    end_step: int | None = None
    place: int | None = None
    sites: list[int] = field(default_factory=list)
    links: list[int] = field(default_factory=list)


def aim(
    fault: Fault, place: int, topology: Topology, seed: int
) -> tuple[list[int], np.random.Generator]:
    """The targets of the fault at this place in the list, and the rest of its randomness."""
    rng = seeds.stream(seed, "fault", place)
    try:
        return fault.targets(topology, rng), rng
    except InputError as error:
        raise error.under("faults", place) from None


class Running(Protocol):
    """What faults need of an emulation."""

    seed: int
    may_lie: bool
    transport: Transport
    engine: Engine

    @property
    def log(self) -> Any: ...
    def crash(self, host: Host, for_good: bool) -> None: ...
    def restart(self, host: Host) -> None: ...


class Injector:
    """The `Controls` that faults act through."""

    def __init__(self, emulation: Running) -> None:
        self.spans: list[FaultSpan] = []
        self._emulation = emulation
        self._loop = emulation.transport.loop
        self._transport = emulation.transport
        self._engine = emulation.engine
        self._added = 0
        self._crashes = [0] * self._transport.topology.sites
        self._cuts: list[tuple[Sequence[int], int]] = []
        self.step: int | None = None  # the furthest that any site has recorded
        self._awaited: list[tuple[int, Undo]] = []  # (iteration, what to do then)

    def add(self, fault: Fault, *, at_once: bool = False) -> Undo:
        """Schedule a fault, or begin it `at_once`; returns a way to end it early."""
        emulation = self._emulation
        place = self._added
        targets, rng = aim(fault, place, self._transport.topology, emulation.seed)
        self._added += 1
        undos: list[Undo] = []
        span, over = None, False

        def begin() -> None:
            nonlocal span
            if not over:
                span = FaultSpan(fault.kind, self._loop.time(), self.step, place=place)
                if fault.hits_sites:
                    hosts = self._transport.hosts
                    span.sites = [site for site in targets if hosts[site].state != "finished"]
                elif not isinstance(fault, Drop):  # whose links `intercept` adds as it finds them
                    span.links = targets
                self.spans.append(span)
                emulation.log.info("fault began", kind=fault.kind)
                undos.extend(fault.begin(self, targets, rng))

        def end() -> None:
            nonlocal over
            if span and not over:
                span.end_s, span.end_step = self._loop.time(), self.step
                emulation.log.info("fault ended", kind=fault.kind)
                for undo in undos:
                    undo()
            over = True

        if at_once:
            self._act(begin)
        else:
            self._at(fault.at, begin, rng)
        if fault.until:
            self._at(fault.until, end, rng)
        return functools.partial(self._act, end)

    @property
    def awaited(self) -> int:
        """How many beginnings and ends of faults wait for an iteration."""
        return len(self._awaited)

    def reach(self, step: int) -> None:
        """A site has recorded `step`."""
        if self.step is None or step > self.step:
            self.step = step
            for iteration, action in self._awaited:
                if iteration <= step:
                    self.later(0, action)
            self._awaited = [pair for pair in self._awaited if pair[0] > step]

    def _at(self, moment: Moment, action: Undo, rng: np.random.Generator) -> None:
        unit, earliest, latest = moment.span()
        if unit == "time":
            self.later(rng.uniform(earliest, latest) - self._loop.time(), action)
        elif self.step is not None and earliest <= self.step:
            self.later(0, action)
        else:
            self._awaited.append((int(earliest), action))

    def later(self, seconds: float, action: Undo, *, idle: bool = False) -> Undo:
        time = self._loop.now + nanoseconds(seconds)
        act = functools.partial(self._act, action)
        return self._loop.timer(time, act, (), contextvars.Context(), rank=FAULT, idle=idle).cancel

    def _act(self, action: Callable[[], object]) -> None:
        self._engine.settle()
        action()
        self._engine.refresh()

    def crash(self, site: int, *, for_good: bool) -> Undo:
        host = self._transport.hosts[site]
        if host.state == "finished":
            return lambda: None
        self._crashes[site] += 1
        self._emulation.crash(host, for_good)

        def restart() -> None:
            self._crashes[site] -= 1
            if not self._crashes[site]:
                self._emulation.restart(host)

        return restart

    def crash_after(self, site: int, messages: int, *, for_good: bool) -> Undo:
        host, span, restarts = self._transport.hosts[site], self.spans[-1], []
        span.sites = []

        def crash() -> None:
            if not span.sites:
                span.start_s, span.start_step = self._loop.time(), self.step
            span.sites.append(site)
            self._act(lambda: restarts.append(self.crash(site, for_good=for_good)))

        def end() -> None:
            host.last_sends[:] = [it for it in host.last_sends if it is not last_send]
            for restart in restarts:
                restart()

        host.last_sends.append(last_send := LastSend(messages, crash))
        return end

    def end_site(self, site: int) -> None:
        """Crash it now, so that no fault's end restarts it."""
        self._act(functools.partial(self.crash, site, for_good=True))

    def pause(self, site: int) -> Undo:
        host, loop = self._transport.hosts[site], self._loop
        if host.state == "finished":
            return lambda: None
        host.pauses += 1
        host.stop_clock(loop.now)
        loop.hold(site)
        self._engine.note_pause(host)
        self._transport.note(host)

        def resume() -> None:
            host.pauses -= 1
            if not host.pauses:
                host.start_clock(loop.now)
                loop.release(site)
                self._engine.note_pause(host)
                self._transport.note(host)

        return resume

    def slow(self, site: int, factor: float) -> Undo:
        slowdowns = self._transport.hosts[site].slowdowns
        slowdowns.append(factor)
        return lambda: slowdowns.remove(factor)

    def lie(self, site: int, attack: Attack) -> Undo:
        if not self._emulation.may_lie:
            raise InputError("a lie can't be added once sites run; list it in `faults`, with `at`")
        attacks = self._transport.hosts[site].attacks
        attacks.append(attack)
        return lambda: attacks.remove(attack)

    def cut(self, links: Sequence[int], cause: int) -> Undo:
        def change(cuts: list[tuple[Sequence[int], int]]) -> None:
            self._cuts = cuts
            self._engine.deliver_due()
            self._transport.set_cuts(cuts)

        cut = links, cause
        change([*self._cuts, cut])
        return lambda: change([other for other in self._cuts if other is not cut])

    def intercept(self, rule: Rule, match: Match | None = None) -> Undo:
        span = self.spans[-1]  # of the fault that is beginning

        def noting(link: int, tag: Any, phase: str) -> Effect:
            effect = rule(link, tag, phase)
            if effect != 0:
                place = bisect.bisect_left(span.links, link)
                if span.links[place : place + 1] != [link]:
                    span.links.insert(place, link)
            return effect

        return self._transport.rules.add(noting, match or Match())
