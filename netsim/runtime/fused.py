"""Chooses the engine for each round call: fused where that changes nothing, or else messages."""

from __future__ import annotations

import asyncio
from collections import Counter
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from netsim.network.ledger import Account
from netsim.runtime.envelope import NEVER, Key, Step
from netsim.runtime.host import Host
from netsim.runtime.loop import EXIT, FORESIGHT
from netsim.runtime.rounds import Call
from netsim.runtime.transport import Transport

if TYPE_CHECKING:
    from netsim.runtime.session import Arrays, Session


class Engines:
    """A `mix` is fused from the first site's entry until something disturbs it."""

    def __init__(self, transport: Transport, byte_budget: float | None) -> None:
        self.obstacles: Counter[str] = Counter()  # reasons not to fuse that hold now
        self.fallbacks: Counter[str] = Counter()  # calls that went by messages, by reason
        self.fused_messages = 0
        self.wire_bytes = 0  # sent, or reserved by a session; kept only under a budget
        self.newest: Session | None = None
        self._budget = byte_budget
        self._transport = transport
        self._loop = transport.loop
        self._sessions: dict[Key, Session] = {}  # by first round
        self._frontier: Key = NEVER  # the latest round that any site has entered a call for
        self._reason = ""  # why the frontier is not fused
        self._regrouping = False  # sites have stopped or restarted, and some may not know yet

    def mix(
        self, host: Host, x: np.ndarray, account: Account, step: Step, rounds: range, total: int
    ) -> asyncio.Future:
        session = self._sessions.get((step, rounds.start))
        if not (
            session
            and session.previous == host.rounds.last
            and session.rounds == len(rounds)
            and session.shape == x.shape
            and session.account is account
            and x.dtype == np.float64
        ):
            future = self._loop.create_future()
            call = Call(future, account, step, x.copy(), rounds.start, rounds.stop, total, True)
            session = self._open(host, call)
            if session is None:
                self.by_messages(host, call)
                return future
        return self.join(session, host, x)

    def join(self, session: Session, host: Host, x: np.ndarray) -> asyncio.Future:
        loop, site = self._loop, host.index
        host.session, host.rounds.last = session, session.last
        session.inputs[site] = x
        future = session.futures[site] = asyncio.Future(loop=loop)
        session.entrants.append((site, loop.now, loop.epoch))
        session.unentered -= 1
        if len(session.entrants) == 1 or not session.unentered:
            self._plan_ahead(session)
        return future

    def _plan_ahead(self, session: Session) -> None:
        """Look ahead as late as is safe, so that one pass serves as many entries as it can."""
        now = self._loop.now
        if not session.unentered:
            self._loop.schedule(now, FORESIGHT, session.look_ahead, None)
        elif session.rounds < self._reach or self._arrays.present < len(session.futures):
            # An exit is a hop for each round after the first entry, and this entry's effect takes
            # all but one of those hops.
            hop = self._arrays.least_delay
            earliest = max(now, session.opened_at + hop) + (session.rounds - 1) * hop
            self._loop.schedule(earliest, FORESIGHT, session.look_ahead, None)

    def by_messages(self, host: Host, call: Call) -> None:
        last = call.step, call.end - 1
        if any(s.last > host.rounds.last and last > s.previous for s in self._sessions.values()):
            self.settle("sites made different calls")
        self._frontier = max(self._frontier, last)
        reason = self._reason or "a site was behind the others"
        self.fallbacks[reason if call.mixing else "`exchange` is never fused"] += 1
        host.rounds.begin(call)

    def _open(self, host: Host, call: Call) -> Session | None:
        if (call.step, call.round) <= self._frontier:
            return None
        self._reason = self._why_not(host, call)
        if self._reason:
            return None
        from netsim.runtime.session import Session  # compiled, so slow to import

        for first, old in list(self._sessions.items()):
            if old.over_at < self._loop.now:
                self.fused_messages += self._sessions.pop(first).retire()
        session = Session(self._arrays, call, self._frontier)
        if self._budget:
            if self.wire_bytes + session.wire_bytes >= self._budget:
                self._reason = "the byte budget is near"
                return None
            self.wire_bytes += session.wire_bytes
        self._sessions[call.step, call.round] = self.newest = session
        self._frontier = session.last
        return session

    def _why_not(self, host: Host, call: Call) -> str:
        if reason := next((reason for reason, count in self.obstacles.items() if count), None):
            return reason
        if call.value.dtype != np.float64 or not call.value.size:
            return "the values are not float64"
        if host.rounds.last != self._frontier:
            return "sites made different calls"
        if self._regrouping:
            if not self._all_know_who_runs():
                return "a site had just stopped or restarted"
            self._regrouping = False
            self._arrays.take_attendance()
        return ""

    def _all_know_who_runs(self) -> bool:
        hosts, receiver = self._transport.hosts, self._transport.topology.receiver
        for host in hosts:
            if host.state == "running":
                peers = receiver[host.links.start : host.links.stop].tolist()
                stopped = {peer for peer in peers if hosts[peer].state != "running"}
                if stopped != host.rounds.detector.down.keys():
                    return False
                # Word of an earlier crash may still be on its way from a site that is back.
                known = host.rounds.detector.lives_ended
                if any(known(p) != hosts[p].incarnation + (p in stopped) for p in peers):
                    return False
        return True

    def regroup(self, host: Host) -> None:
        """Call before a site stops or restarts."""
        self._regrouping = True
        if host.session or any(s.last > host.rounds.last for s in self._sessions.values()):
            self.settle("a site stopped")

    def abandon(self, host: Host, future: asyncio.Future) -> None:
        """The task that awaited this call was cancelled."""
        if host.session:
            self.settle("a `mix` was cancelled")
        if host.rounds.call and host.rounds.call.future is future:
            host.rounds.abandon()

    def settle(self, reason: str) -> None:
        """Commit what the clock has reached. Every unfinished `mix` goes on by messages."""
        if not self._sessions:
            return
        loop, hosts = self._loop, self._transport.hosts
        sessions, self._sessions, self._reason = self._sessions, {}, reason
        self.newest = None
        unfinished: list[tuple[Host, Call]] = []
        unstarted: list[tuple[Host, Call]] = []
        for session in sessions.values():
            # Since these entered, not even a link without delay has had its turn to deliver.
            while session.entrants and session.entrants[-1][1:] == (loop.now, loop.epoch):
                site = session.entrants.pop()[0]
                hosts[site].rounds.last = session.previous
                unstarted.append((hosts[site], session.call_of(site, 0)))
            session.look_ahead()
            sent, calls = session.hand_back(loop.horizon)
            unfinished += calls
            self._count(session, sent)
        futures = {call.future for _, call in unfinished}
        loop.withdraw(lambda rank, what: rank == FORESIGHT or (rank == EXIT and what in futures))
        for host in hosts:
            host.session = None
        for host, call in unfinished:
            host.rounds.resume(call)
        for host, call in unstarted:
            host.rounds.begin(call)
        if unfinished or unstarted:
            self.fallbacks[reason] += len(unfinished) + len(unstarted)

    def _count(self, session: Session, sent: np.ndarray) -> None:
        by_link = sent[self._transport.topology.sender]
        self.fused_messages += int(by_link.sum())
        if self._budget:
            really = int(by_link @ (session.size + self._transport.table.header))
            self.wire_bytes += really - session.wire_bytes

    def uncounted(self, host: Host) -> tuple[int, int]:
        """Messages and payload bytes that a site has sent in open sessions that it has left."""
        left = [s for s in self._sessions.values() if s.futures[host.index]]
        links = len(host.links)
        return links * sum(s.rounds for s in left), links * sum(s.rounds * s.size for s in left)

    @cached_property
    def _arrays(self) -> Arrays:
        from netsim.runtime.session import Arrays

        return Arrays(self._transport)

    @cached_property
    def _reach(self) -> float:
        """With this many rounds, nobody can leave a `mix` before everybody has entered it."""
        topology = self._transport.topology
        return topology.diameter if topology.connected else np.inf
