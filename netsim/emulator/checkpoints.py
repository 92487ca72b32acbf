"""An emulation that can be saved between iterations, and taken up again by another process.

Sites finish an iteration at different moments, and stopping them for a picture would change the
run. So each is saved as it calls `site.checkpoint`, and what they share as the last one does. To
resume, the clock runs from zero with the faults but without the sites. Each site starts at the
moment at which it was saved, and when the last has started, the shared part is put back.

That is exact if nothing of the old iteration can still touch a site that has been saved.
Otherwise only the sites' storage is kept, and they restart from it, as after a power cut.
"""

from __future__ import annotations

import contextvars
import functools
import pickle
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import numpy as np

from netsim.emulator.emulation import Emulation
from netsim.emulator.host import Host
from netsim.emulator.loop import FAULT
from netsim.network.ledger import CRASH, DELIVERED, IN_FLIGHT, LATE
from netsim.site.port import Port

LEAST_INTERVAL = 1.0  # seconds between checkpoints
SHARE = 0.02  # of the run's real time, at most, goes on them
ATTEMPTS = 5  # at an exact checkpoint, before an inexact one may take the place of the last
OVERDUE = 20  # steps past an attempt, after which the sites that it waits for are given up on
HOST_STATE = ("storage", "busy_until", "postponed", "computing", "down")


@dataclass
class Checkpoint:
    step: int  # the furthest that any site had recorded
    now: int
    sites: dict[int, tuple[int, bytes]]  # when each was saved, and its state; none if inexact
    others: dict[int, tuple]  # the state of the other sites' hosts, rounds and links
    reached: list[tuple[int, int]]  # the time of each step's first record, and the step
    counts: dict[str, np.ndarray]  # by phase
    totals: dict[str, Any]
    observed: Any  # the observer's own state


@dataclass
class _Attempt:
    step: int
    conditions: Any  # which must hold until the last site is saved
    sites: dict[int, tuple[int, bytes]] = field(default_factory=dict)
    cost: float = 0


class CheckpointedEmulation(Emulation):
    """`observed` is the observer's state, as a dict that is saved and put back in place."""

    def __init__(
        self,
        *arguments: Any,
        save: Callable[[Checkpoint], None],
        saved: Checkpoint | None,
        observed: dict[str, Any],
        **options: Any,
    ) -> None:
        self._save, self._saved, self._observed = save, saved, observed
        self._held = saved is not None  # sites that are not saved one by one wait for the end
        self._starting = dict(saved.sites) if saved else {}
        self._memories: dict[int, dict] = {}  # of sites that are about to resume
        self._steps: dict[int, int] = {}  # the latest that each site has recorded
        self._reached: list[tuple[int, int]] = []
        self._front: tuple[int, Host] | None = None  # the furthest step, and who got there first
        self._attempt: _Attempt | None = None
        self._failures = 0  # since the last exact checkpoint
        self._due = time.monotonic() + LEAST_INTERVAL
        super().__init__(*arguments, **options)
        # State that no one site's moment of saving can fix: a count of matches, or a downlink.
        keys = "nth", "after_sending"
        counts = any(getattr(it, key, None) for it in self.conditions.faults for key in keys)
        self._shares_state = counts or bool(self.transport.specs.downlink.any())
        self._offered = False  # whether the program calls `site.checkpoint`
        if saved:
            self._replay(saved)

    def _attach(self, port: Port) -> Port:
        index = port.view.index
        port.memory = self._memories.pop(index, port.memory)
        port.steps = port.memory.setdefault("netsim.steps", port.steps)
        port.checkpoint = functools.partial(self._offer, self.hosts[index], port.memory)
        return port

    # Saving.

    def record(self, host: Host, step: int, values: dict[str, Any]) -> None:
        self._steps[host.index] = step
        if not self._held and (not self._reached or step > self._reached[-1][1]):
            self._reached.append((self.loop.now, step))
        if self._front and self._front[1].state == "finished":  # alone, it may have raced ahead
            self._front = step, host
        elif not self._held and (not self._front or step > self._front[0]):
            self._front = step, host
            if not self._attempt and time.monotonic() >= self._due:
                self._attempt = _Attempt(step, self._conditions())
            elif self._attempt and (not self._offered or step > self._attempt.step + OVERDUE):
                self._give_up(lasting=not self._offered)
        super().record(host, step, values)

    def _offer(self, host: Host, memory: dict) -> None:
        self.engine.collect(host)
        attempt, self._offered = self._attempt, True
        step = self._steps.get(host.index, -1)
        if not attempt or host.index in attempt.sites or step < attempt.step:
            return
        if len(host.process.tasks) > 1 or self._shares_state:
            return self._give_up(lasting=True)
        if step > attempt.step or host.inbox:
            return self._give_up()
        began = time.monotonic()
        state = memory, *self._state_of(host)
        try:
            attempt.sites[host.index] = self.loop.now, cloudpickle.dumps(state)
        except (TypeError, pickle.PicklingError):
            return self._give_up(lasting=True)
        attempt.cost += time.monotonic() - began
        if all(h.index in attempt.sites for h in self.hosts if h.state == "running"):
            if attempt.conditions != self._conditions() or self._unsettled(attempt):
                return self._give_up()
            self._failures = 0
            self._write(attempt.sites, attempt.cost)

    def _state_of(self, host: Host) -> tuple:
        machine = {name: getattr(host, name) for name in HOST_STATE}
        return machine, self.engine.save_site(host), self.transport.wires.save(host.index)

    def _conditions(self) -> Any:
        lives = [(host.state, host.incarnation, host.pauses) for host in self.hosts]
        # Under a deadline, a late message clears its sender of suspicion.
        self.engine.deliver_due()
        accounts = () if self.transport.detector else self.transport.accounts.values()
        return lives, self.injector.awaited, sum(int(a.counts[LATE].sum()) for a in accounts)

    def _unsettled(self, attempt: _Attempt) -> bool:
        """Whether something from before the checkpoint could still reach a site."""
        if any(h.inbox or h.state == "finished" for h in self.hosts):
            return True
        return any(
            not envelope.round_id
            or (
                not self.transport.detector
                and envelope.sent_at < attempt.sites.get(envelope.sender, (self.loop.now,))[0]
            )
            for _, envelope in self.transport.in_flight()
        )

    def _give_up(self, lasting: bool = False) -> None:
        """`lasting`: whether the cause is one that the next attempt would meet too."""
        self._attempt = None
        self._failures += 1
        lasting |= not (self.engine.fused_messages or self.engine.fallbacks)  # it makes no rounds
        if (lasting or self._failures > ATTEMPTS) and any(host.storage for host in self.hosts):
            self._due = float("inf")
            self.loop.call_soon(self._write, {}, 0, context=contextvars.Context())

    def _write(self, sites: dict[int, tuple[int, bytes]], cost: float) -> None:
        began, self._attempt = time.monotonic(), None
        others = [host for host in self.hosts if host.index not in sites]
        totals = {"warnings": self.warnings, "prior": self.prior.used, "engine": self.engine.save()}
        totals["links_hit"] = {span.place: span.links for span in self.injector.spans}
        self._save(
            Checkpoint(
                step=self._reached[-1][1],
                now=self.loop.now,
                sites=sites,
                others={host.index: self._state_of(host) for host in others},
                reached=self._reached,
                counts=self.transport.by_phase(),
                totals=totals,
                observed={name: it for name, it in self._observed.items() if not callable(it)},
            )
        )
        cost += time.monotonic() - began
        self._due = time.monotonic() + max(LEAST_INTERVAL, cost / SHARE if SHARE else 0)

    # Resuming.

    def _replay(self, saved: Checkpoint) -> None:
        for moment, step in saved.reached:  # for faults that are timed by iteration
            self.loop.timer(moment, self.injector.reach, (step,), contextvars.Context(), rank=FAULT)
        for index, (moment, state) in sorted(saved.sites.items()):
            self.loop.timer(moment, self._start, (index, state), contextvars.Context())
        if not saved.sites:
            self.loop.timer(saved.now, self._cut_power, (), contextvars.Context())

    def _boot(self, host: Host) -> None:
        if not self._held or (self._saved and host.index in self._memories):
            super()._boot(host)

    def _start(self, index: int, state: bytes) -> None:
        host = self.hosts[index]
        self._memories[index], machine, rounds, links = pickle.loads(state)
        vars(host).update(machine)
        self.transport.wires.restore(host.index, links)
        self.engine.restore_site(host, rounds)
        del self._starting[index]
        if not self._starting:
            self._restore(DELIVERED, LATE)
        host.process.context.run(self._spawn, host, host.process)

    def _cut_power(self) -> None:
        self._restore(CRASH)
        for host in self.hosts:
            if host.state == "running":
                self.crash(host, for_good=False)
                self.restart(host)

    def _restore(self, *fates: int) -> None:
        """Messages that were in flight and have not been sent again meet `fates`, or a fault."""
        saved, self._held = self._saved, False
        assert saved
        resent = self.transport.by_phase()
        for phase, counts in saved.counts.items():
            left = counts[IN_FLIGHT] - (resent[phase][IN_FLIGHT] if phase in resent else 0)
            for link in np.flatnonzero(left).tolist():
                counts[self.transport.fault_on(link) or list(fates), link] += left[link]
            counts[IN_FLIGHT] = 0
            self.transport.account(phase).counts[:] = counts
        for index, (machine, rounds, links) in saved.others.items():
            host = self.hosts[index]
            vars(host).update(machine if saved.sites else {"storage": machine["storage"]})
            self.transport.wires.restore(index, links)
            if saved.sites:
                self.engine.restore_site(host, rounds)
        self.warnings.update(saved.totals["warnings"])
        self.prior.used |= saved.totals["prior"]
        for span in self.injector.spans:
            span.links = saved.totals["links_hit"].get(span.place, span.links)
        self.engine.restore(saved.totals["engine"])
        self._observed.update(saved.observed)
        self._reached = saved.reached
        self._failures = 0 if saved.sites else ATTEMPTS
