"""Says why a run could not finish."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from netsim.base.units import SECOND
from netsim.emulator.engine import Engine
from netsim.emulator.frames import waiting_place
from netsim.emulator.host import Host
from netsim.emulator.loop import WATCH_EVERY, VirtualLoop
from netsim.network.ledger import CAUSES, DROPPED

SHOWN = 12
# A run is taken to be endless after so many wake-ups at one instant, with no new step recorded.
SPIN_WAKEUPS, SPIN_WAKEUPS_A_SITE = 500_000, 10_000


def waits(engine: Engine) -> list[str]:
    """What each running site waits for."""
    running = (host for host in engine.transport.hosts if host.state == "running")
    return [
        "; ".join(
            [f"site {engine.views[host.index].id!r} {_wait(engine, host)}", *_clues(engine, host)]
        )
        for host in running
    ]


def describe_stall(stuck: list[str], seconds: float) -> str:
    lines = stuck[:SHOWN]
    if len(stuck) > SHOWN:
        lines.append(f"and {len(stuck) - SHOWN} more sites wait")
    return "\n  ".join([f"the run stalled at {seconds:g} s:", *lines])


def _wait(engine: Engine, host: Host) -> str:
    if host.pauses:
        return "is paused"
    if wait := engine.wait_of(host):
        peers = ", ".join(repr(engine.views[peer].id) for peer in wait.peers[:SHOWN])
        step, number = wait.round_id
        return f"waits for {peers} in `{wait.call}`, step {step}, round {number}"
    if tags := [*host.inbox.waiters.values(), *host.inbox.readers]:
        wanted = " or ".join("any message" if tag is None else f"tag {tag!r}" for tag in tags)
        return f"waits in `recv` for {wanted}"
    return "waits for something other than the network"


def _clues(engine: Engine, host: Host) -> Iterator[str]:
    if places := list(filter(None, map(waiting_place, host.process.tasks))):
        yield f"it is in {' and '.join(dict.fromkeys(places[:3]))}"
    engine.collect(host)
    if unread := host.inbox.unread().most_common(3):
        yield "it has not read " + ", ".join(f"{n:,} with tag {tag!r}" for tag, n in unread)
    if last := engine.transport.last_dropped.get(host.index):
        tag = "" if last.tag is None else f" with tag {last.tag!r}"
        yield (
            f"the last message dropped on its way there was sent by site "
            f"{engine.views[last.sender].id!r}{tag} at {last.sent_at / SECOND:g} s "
            f"(cause: {CAUSES[last.cause - DROPPED]})"
        )


class NanWatch:
    """Finds the earliest step at which NaN was recorded, which is near where it arose."""

    def __init__(self) -> None:
        self._step: float = math.inf
        self._found: dict[Hashable, str] = {}  # the name of the value, by site

    def see(self, site: Hashable, step: int, values: dict[str, Any]) -> None:
        for name, value in values.items() if step <= self._step else ():
            if _has_nan(value):
                if step < self._step:
                    self._step, self._found = step, {}
                self._found.setdefault(site, name)

    def warnings(self) -> list[str]:
        sites, names = list(map(repr, self._found)), dict.fromkeys(self._found.values())
        more = f" and {len(sites) - SHOWN} more" * (len(sites) > SHOWN)
        return [
            f"NaN was first recorded at step {self._step}, in `{'`, `'.join(names)}`, "
            f"by site{'s' * (len(sites) > 1)} {', '.join(sites[:SHOWN])}{more}"
        ] * bool(sites)


def _has_nan(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind == "f" and math.isnan(np.vdot(value, value))  # squares can't cancel
    if isinstance(value, list | tuple | dict):
        return any(map(_has_nan, value.values() if isinstance(value, dict) else value))
    return isinstance(value, float | np.floating) and math.isnan(value)


class SpinWatch:
    """Tells when sites keep waking although the clock can never move. Ask it at even intervals."""

    def __init__(self, sites: int, ends_by_bytes: bool) -> None:
        self._wakeups = max(SPIN_WAKEUPS, SPIN_WAKEUPS_A_SITE * sites)
        self._ends_by_bytes = ends_by_bytes
        self._seen: dict[str, tuple[object, int]] = {}  # a reading, and the wake-ups it has held
        self._served = 0

    def diagnose(self, loop: VirtualLoop, step: int | None) -> str | None:
        woken, self._served = WATCH_EVERY - (loop.served - self._served), loop.served
        if self._held("events", (loop.epoch, step), woken) >= SPIN_WAKEUPS:
            return (
                "keeps running without waiting for anything, as in a loop over "
                "`asyncio.sleep(0)`, so no message can arrive; await `site.recv`, or sleep longer"
            )
        if (
            self._held("clock", (loop.now, step), woken) >= self._wakeups
            and not self._ends_by_bytes
        ):
            return (
                "and its neighbours keep answering each other while the clock stands still; give "
                "links a latency or end the loop, and if it is only long, call `site.record` in it"
            )
        return None

    def _held(self, name: str, reading: object, woken: int) -> int:
        before, wakeups = self._seen.get(name, (None, 0))
        self._seen[name] = reading, wakeups + woken if reading == before else 0
        return self._seen[name][1]
