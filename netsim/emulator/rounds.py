"""The message engine: rounds, one envelope at a time. It defines their meaning."""

from __future__ import annotations

import asyncio
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from netsim.base.units import nanoseconds
from netsim.emulator.detector import Detector
from netsim.emulator.envelope import GONE, LOST, NEVER, Envelope, RoundId
from netsim.emulator.host import Host
from netsim.emulator.loop import EXIT, Timer
from netsim.emulator.transport import Transport
from netsim.graphs.topology import Topology
from netsim.network.ledger import LATE, Account
from netsim.site.averaging import averaged, weighted_mean
from netsim.site.payload import size_of
from netsim.site.port import Encoding, Round, View


@dataclass(slots=True)
class Call:
    """A site's round call in progress, which is at `round`, and ends before `end`."""

    future: asyncio.Future
    account: Account
    first: Round
    value: Any
    round: int
    end: int
    averages: bool  # if not, it is one round, whose result is a `Heard`
    size: int | None
    encoding: Encoding | None


class Partners(NamedTuple):
    """Whom a site talks to in one round."""

    links: Sequence[int]
    silent: list[int]  # its links that a schedule leaves out
    peers: dict[int, Hashable]  # the ids of the sites that it hears, by index
    view: View  # with this round's weights


class Rounds:
    """One site's part in every round."""

    def __init__(self, host: Host, transport: Transport, view: View) -> None:
        self.host, self.transport, self.view = host, transport, view
        self.last: RoundId = NEVER  # the latest round that it has sent
        self.call: Call | None = None
        self.waiting: set[int] = set()
        self.detector = Detector()
        self.arrived: dict[RoundId, dict[int, Envelope]] = {}
        self._heard: dict[int, Envelope] = {}  # the entry of `arrived` for its open round
        self._loop = transport.loop
        self._sent: Any = None  # in its open round
        self._deadline: Timer | None = None
        self._patience = nanoseconds(transport.specs.links.deadline or 0)
        self._stages: dict[Topology, Partners] = {}

    def begin(self, call: Call) -> None:
        round_id = call.first.step, call.round
        for skipped in [old for old in self.arrived if old < round_id]:
            del self.arrived[skipped]
        self.call = call
        self._send(call)
        self.advance()

    def abandon(self) -> None:
        self.call = None
        self.waiting = set()
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None

    def stop(self) -> None:
        """The site has crashed or returned."""
        self.abandon()
        host, transport = self.host, self.transport
        for peer in self._in_whole_graph.peers:
            self.detector.lose(peer, self.last)
        self._forget_arrivals()
        if transport.detector:
            notice = Envelope(host.index, GONE, 0, transport.account("main"), 0, round_id=NEVER)
            notice.previous, notice.incarnation = self.last, host.incarnation
            transport.notify(host.links, notice)

    def arrive(self, link: int, envelope: Envelope) -> None:
        peer, round_id, last, waiting = envelope.sender, envelope.round_id, self.last, self.waiting
        if (
            round_id == last
            and peer in waiting
            and self.transport.detector
            and not envelope.incarnation
        ):
            # Nearly every message: the first from a neighbour that this round awaits.
            self._heard[peer] = envelope
            waiting.remove(peer)
            if not waiting:
                self.advance()
            return
        assert round_id
        detector = self.detector
        if envelope.incarnation or envelope.payload is GONE or detector.misses:
            detector.learn(envelope, last[0])
            if detector.excuses(peer, last):
                self.waiting.discard(peer)
        if envelope.payload is GONE:
            pass
        elif self.host.state == "crashed":
            detector.lose(peer, round_id)
        elif round_id == last and self.call:
            self._keep(round_id, envelope)
            self.waiting.discard(peer)
            if self._deadline:  # timed from the latest known send, or one slow site would cascade
                self._close_by(envelope.sent_at + self._patience)
        elif round_id > last:
            if self.host.state == "running":
                self._keep(round_id, envelope)
            if envelope.previous < last:
                self.waiting.discard(peer)
        elif envelope.payload is not LOST:
            envelope.account.rows[LATE][link] += 1
        if not self.waiting:
            self.advance()

    def advance(self) -> None:
        """Close each round that waits for nobody, and send the next."""
        while (call := self.call) and not self.waiting and not self.host.pauses:
            try:
                self._close(call)
                if call.round < call.end:
                    self._send(call)
                    continue
                self._loop.schedule(self._loop.now, EXIT, call.future, call.value, self.host.index)
            except Exception as error:
                if not call.future.done():
                    call.future.set_exception(error)
            self.abandon()

    def _forget_arrivals(self) -> None:
        for round_id, heard in self.arrived.items():
            for peer in heard:
                self.detector.lose(peer, round_id)
        self.arrived.clear()

    def _keep(self, round_id: RoundId, envelope: Envelope) -> None:
        heard = self.arrived.get(round_id)
        if heard is None:
            heard = self.arrived[round_id] = {}
        if heard.setdefault(envelope.sender, envelope).incarnation < envelope.incarnation:
            heard[envelope.sender] = envelope

    def _send(self, call: Call) -> None:
        host, partners, payload = self.host, self._partners(call), call.value
        if call.encoding:
            payload = call.encoding.encode(payload, call.round)
        self._sent = payload
        size = size_of(payload) if call.size is None else call.size
        round_id = call.first.step, call.round
        envelope = Envelope(host.index, payload, size, call.account, self._loop.now, None, round_id)
        envelope.previous, envelope.incarnation, self.last = self.last, host.incarnation, round_id
        self.transport.send(partners.links, envelope)
        if partners.silent and self.transport.detector:  # they may need to know of a skipped step
            self.transport.notify(partners.silent, replace(envelope, payload=LOST))
        self._open(call)

    def _open(self, call: Call) -> None:
        round_id = self.last
        heard = self._heard = self.arrived.setdefault(round_id, {})
        peers = self._partners(call).peers.keys()
        waiting = peers - heard.keys()
        waiting -= self.detector.excused(round_id)
        for later, envelopes in self.arrived.items():
            if waiting and later > round_id:
                waiting -= {peer for peer, sent in envelopes.items() if sent.previous < round_id}
        self.waiting = waiting
        if self.transport.detector:
            return
        if waiting:
            self._close_by(self._loop.now + self._patience)
        elif peers and all(map(self.detector.suspects, peers)):
            # With nobody to wait for, it would spend all its rounds before word could reach it.
            self.waiting = set(peers)
            usual = int(self.transport.specs.nominal.max())
            self._close_by(self._loop.now + min(usual, self._patience))

    def _close_by(self, time: int) -> None:
        if self._deadline:
            if time <= self._deadline.time:
                return
            self._deadline.cancel()
        context = self.host.process.context
        self._deadline = self._loop.timer(time, self._time_out, (), context, last=True)

    def _time_out(self) -> None:
        self.detector.miss(self.waiting)
        self.waiting = set()
        self.advance()

    def _close(self, call: Call) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None
        partners, arrived = self._partners(call), self.arrived.pop(self.last, {})
        received = {
            partners.peers[peer]: envelope.payload
            for peer, envelope in arrived.items()
            if envelope.payload is not LOST and peer in partners.peers
        }
        heard = partners.view.heard(self._sent, received)
        if call.encoding:
            call.value = averaged(call.value, heard, call.encoding.damping)
        else:
            call.value = weighted_mean(heard) if call.averages else heard
        call.round += 1

    def _partners(self, call: Call) -> Partners:
        if not self.view.schedule:
            return self._in_whole_graph
        stage = self.view.schedule.stage(call.first.turn + call.round)
        if stage not in self._stages:
            if not self.view.schedule.period:
                self._stages.clear()
            self._stages[stage] = self._partners_in(stage)
        return self._stages[stage]

    @cached_property
    def _in_whole_graph(self) -> Partners:
        return self._partners_in(self.transport.topology)

    def _partners_in(self, stage: Topology) -> Partners:
        view, own = self.view, self.host.links
        if stage is not self.transport.topology:
            view = View.of(stage, view.index, view.incarnation, view.seed, view.prior)
        active = set(view.neighbors)
        links = [n for n, peer in zip(own, self.view.neighbors, strict=True) if peer in active]
        peers = {stage.index(peer): peer for peer in view.in_neighbors}
        silent = sorted(set(own) - set(links))
        return Partners(links if silent else own, silent, peers, view)
