"""The message engine: `mix` and `exchange`, one envelope at a time. It defines their meaning."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from netsim.base.units import nanoseconds
from netsim.network.ledger import LATE, Account
from netsim.network.topology import Topology
from netsim.runtime.detector import Detector
from netsim.runtime.envelope import GONE, LOST, NEVER, Envelope, Key, Step
from netsim.runtime.host import Host
from netsim.runtime.loop import EXIT, Timer
from netsim.runtime.payload import FLOAT, copied, size_of
from netsim.runtime.transport import Transport


@dataclass(slots=True)
class Call:
    """A site's `mix` or `exchange` in progress: rounds `round` to `end`, of `total`."""

    future: asyncio.Future
    account: Account
    step: Step
    value: Any
    round: int = 0
    end: int = 1
    total: int = 1
    mixing: bool = False
    size: int | None = None


class Plan(NamedTuple):
    """Whom a site talks to in one round."""

    links: list[int]
    silent: list[int]  # its links that a schedule leaves out
    weights: dict[int, float]  # of the sites it hears, in order
    own_weight: float


class Rounds:
    """One site's part in every round."""

    def __init__(self, host: Host, transport: Transport) -> None:
        self.last: Key = NEVER  # the latest round that it has sent
        self.call: Call | None = None
        self.waiting: set[int] = set()
        self.detector = Detector()
        self.arrived: dict[Key, dict[int, Envelope]] = {}
        self._heard: dict[int, Envelope] = {}  # the entry of `arrived` for its open round
        self._host = host
        self._transport = transport
        self._loop = transport.loop
        self._shown: Any = None  # its value as its neighbours got it
        self._deadline: Timer | None = None
        self._patience = nanoseconds(transport.table.links.deadline or 0)

    def begin(self, call: Call) -> None:
        key = call.step, call.round
        for skipped in [old for old in self.arrived if old < key]:
            del self.arrived[skipped]
        self.call = call
        self._send(call)
        self.advance()

    def resume(self, call: Call) -> None:
        """Take over from the fused engine a call whose current round is already sent."""
        self.call, self.last, self._shown = call, (call.step, call.round), call.value
        self._open(call)
        self.advance()

    def abandon(self) -> None:
        self.call = None
        self.waiting = set()
        if self._deadline:
            self._deadline.cancel()

    def stop(self) -> None:
        """The site has crashed or returned."""
        self.abandon()
        host, transport = self._host, self._transport
        for peer in self._plans[0].weights:
            self.detector.lose(peer, self.last)
        for key, heard in self.arrived.items():
            for peer in heard:
                self.detector.lose(peer, key)
        self.arrived.clear()
        if transport.detector:
            notice = Envelope(host.index, GONE, 0, transport.account("main"), 0, key=NEVER)
            notice.previous, notice.incarnation = self.last, host.incarnation
            transport.notify(host.links, notice)

    def arrive(self, link: int, envelope: Envelope) -> None:
        peer, key, last, waiting = envelope.sender, envelope.key, self.last, self.waiting
        if (
            key == last
            and peer in waiting
            and self._transport.detector
            and not envelope.incarnation
        ):
            # Nearly every message: the first from a neighbour that this round awaits.
            self._heard[peer] = envelope
            waiting.remove(peer)
            if not waiting:
                self.advance()
            return
        assert key
        detector = self.detector
        if envelope.incarnation or envelope.payload is GONE or detector.misses:
            detector.learn(envelope, last[0])
            if detector.excuses(peer, last):
                self.waiting.discard(peer)
        if envelope.payload is GONE:
            pass
        elif self._host.state == "crashed":
            detector.lose(peer, key)
        elif key == last and self.call:
            self._keep(key, envelope)
            self.waiting.discard(peer)
            if self._deadline:  # timed from the latest known send, or one slow site would cascade
                self._close_by(envelope.sent_at + self._patience)
        elif key > last:
            if self._host.state == "running":
                self._keep(key, envelope)
            if envelope.previous < last:
                self.waiting.discard(peer)
        elif envelope.payload is not LOST:
            envelope.account.rows[LATE][link] += 1
        if not self.waiting:
            self.advance()

    def advance(self) -> None:
        """Close each round that waits for nobody, and send the next."""
        while (call := self.call) and not self.waiting and not self._host.pauses:
            try:
                self._close(call)
                if call.round < call.end:
                    self._send(call)
                    continue
                self._loop.schedule(self._loop.now, EXIT, call.future, call.value, self._host.index)
            except Exception as error:
                if not call.future.done():
                    call.future.set_exception(error)
            self.abandon()

    def _keep(self, key: Key, envelope: Envelope) -> None:
        heard = self.arrived.get(key)
        if heard is None:
            heard = self.arrived[key] = {}
        if heard.setdefault(envelope.sender, envelope).incarnation < envelope.incarnation:
            heard[envelope.sender] = envelope

    def _send(self, call: Call) -> None:
        host, plan, payload = self._host, self._plan(call), call.value
        if host.encoder and call.size is None:
            payload = host.encoder.encode(payload, (call.account.phase, call.mixing))
            self._shown = copied(payload, unpack=True)
        else:
            self._shown = payload
        size = size_of(payload) if call.size is None else call.size
        key = call.step, call.round
        envelope = Envelope(host.index, payload, size, call.account, self._loop.now, None, key)
        envelope.previous, envelope.incarnation, self.last = self.last, host.incarnation, key
        self._transport.send(plan.links, envelope)
        if plan.silent and self._transport.detector:  # they may need to know of a skipped step
            self._transport.notify(plan.silent, replace(envelope, payload=LOST))
        self._open(call)

    def _open(self, call: Call) -> None:
        key = self.last
        heard = self._heard = self.arrived.setdefault(key, {})
        peers = self._plan(call).weights.keys()
        waiting = peers - heard.keys()
        waiting -= self.detector.excused(key)
        for later, envelopes in self.arrived.items():
            if waiting and later > key:
                waiting -= {peer for peer, sent in envelopes.items() if sent.previous < key}
        self.waiting = waiting
        if self._transport.detector:
            return
        if waiting:
            self._close_by(self._loop.now + self._patience)
        elif peers and all(map(self.detector.suspects, peers)):
            # With nobody to wait for, it would spend all its rounds before word could reach it.
            self.waiting = set(peers)
            usual = int(self._transport.table.nominal.max())
            self._close_by(self._loop.now + min(usual, self._patience))

    def _close_by(self, time: int) -> None:
        if self._deadline:
            if time <= self._deadline.time:
                return
            self._deadline.cancel()
        self._deadline = self._loop.timer(time, self._time_out, (), self._host.process.context)

    def _time_out(self) -> None:
        self.detector.miss(self.waiting)
        self.waiting = set()
        self.advance()

    def _close(self, call: Call) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None
        plan, heard = self._plan(call), self.arrived.pop(self.last, {})
        if call.mixing:
            payloads = {
                p: x for p in plan.weights if p in heard and (x := heard[p].payload) is not LOST
            }
            call.value = self._average(call, plan, payloads)
        else:
            ids, array = self._transport.topology.ids, np.ndarray
            call.value = {
                ids[p]: x.copy() if type(x) is array and x.dtype is FLOAT else copied(x, True)
                for p in plan.weights
                if p in heard and (x := heard[p].payload) is not LOST
            }
        call.round += 1

    def _average(self, call: Call, plan: Plan, payloads: dict[int, Any]) -> np.ndarray:
        own, encoder = call.value, self._host.encoder
        if not payloads:
            return own
        values = [copied(x, True) for x in payloads.values()] if encoder else payloads.values()
        for peer, value in zip(payloads, values, strict=True):
            if getattr(value, "shape", None) != own.shape:
                raise ValueError(
                    f"at step {call.step} this site mixes an array of shape {own.shape}, but site "
                    f"{self._transport.topology.ids[peer]!r} sent one of {np.shape(value)}"
                )
        weights = np.array([plan.weights[peer] for peer in payloads])
        others = (weights @ np.array(list(values)).reshape(len(weights), -1)).reshape(own.shape)
        if encoder:  # in differences of decoded values, so that the network's mean is kept
            mixed = own + encoder.damping * (others - weights.sum() * self._shown)
        else:
            missing = (weight for peer, weight in plan.weights.items() if peer not in payloads)
            mixed = (plan.own_weight + sum(missing)) * own + others
        return np.asarray(mixed, own.dtype)

    def _plan(self, call: Call) -> Plan:
        plans = self._plans
        if len(plans) == 1:
            return plans[0]
        return plans[1 + (sum(call.step) * call.total + call.round) % (len(plans) - 1)]

    @cached_property
    def _plans(self) -> list[Plan]:
        """For the whole graph, then for each stage of its schedule."""
        topology = self._transport.topology
        return [_plan(topology, stage, self._host) for stage in (topology, *topology.stages)]


def _plan(topology: Topology, stage: Topology, host: Host) -> Plan:
    site = host.index
    active = set(stage.receiver[stage.starts[site] : stage.starts[site + 1]].tolist())
    links = [link for link in host.links if topology.receiver.item(link) in active]
    incoming = stage.incoming[stage.in_starts[site] : stage.in_starts[site + 1]]
    weights = zip(stage.sender[incoming].tolist(), stage.weight[incoming].tolist(), strict=True)
    silent = sorted(set(host.links) - set(links))
    return Plan(links, silent, dict(weights), stage.own_weight.item(site))
