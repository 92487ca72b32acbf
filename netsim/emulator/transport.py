"""Moves envelopes from sender to receiver, and counts every one."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from operator import itemgetter, mul
from typing import Any, NamedTuple

import numpy as np

from netsim.base.units import SECOND, nanoseconds
from netsim.emulator.batteries import Batteries
from netsim.emulator.envelope import GONE, LOST, Envelope
from netsim.emulator.host import Host
from netsim.emulator.loop import DELIVERY, VirtualLoop
from netsim.emulator.rules import Rules
from netsim.emulator.trace import Trace
from netsim.graphs.topology import Topology
from netsim.network import ledger
from netsim.network.faults import Again
from netsim.network.ledger import (
    CRASH,
    DELIVERED,
    FRAMING,
    PAYLOAD,
    SENT,
    TRANSMISSIONS,
    Account,
    Ledger,
)
from netsim.network.link_specs import LinkSpecs
from netsim.network.wires import Crossing, Wires

NUMBER_BITS = 40
FEW_LINKS = 100
_first = itemgetter(0)


class Dropped(NamedTuple):
    sent_at: int
    sender: int
    tag: Hashable
    cause: int


class Transport:
    wide: float = 16  # links, from which a broadcast is quicker as array operations
    batteries: Batteries | None = None

    def __init__(
        self, loop: VirtualLoop, topology: Topology, specs: LinkSpecs, hosts: list[Host]
    ) -> None:
        self.loop = loop
        self.topology = topology
        self.specs = specs
        self.hosts = hosts
        self.header = specs.header  # by link: the bytes that are counted with each message sent
        self.wires = Wires(topology, specs)
        self.accounts: dict[str, Account] = {}
        self.detector = specs.links.deadline is None
        self.cut = np.zeros(topology.links, np.int64)  # each link's cause of drops, if it has one
        self.any_cut = False
        self._cut_links: list[tuple[Sequence[int], int]] = []
        self.rules = Rules(topology)
        self.trace: Trace | None = None
        self.meter: Callable[[int], None] | None = None  # told of wire bytes as they are sent
        self.on_round: list[Callable[[int, Envelope], None]] = []  # by site: takes a round's mail
        self.also_in_flight: list[Callable[[], Iterable[tuple[int, Envelope]]]] = []  # by an engine
        self.last_dropped: dict[int, Dropped] = {}  # by receiver
        self._downlink: list[float] = specs.downlink.tolist() if specs.downlink.any() else []
        self._downlink_free_at = [0] * len(self._downlink)
        self._calendar: dict[int, list[tuple[int, int, Envelope]]] = {}
        self._numbers = self.wires.number.data
        self._cuts = self.cut.data
        self._constant = self.wires.constant_delays()

    def links_to(self, host: Host, peers: Sequence[Hashable]) -> Mapping[Hashable, tuple[int]]:
        """The link to each of a site's neighbours, as `send` takes it."""
        return {peer: (link,) for peer, link in zip(peers, host.links, strict=True)}

    def set_cuts(self, cuts: list[tuple[Sequence[int], int]]) -> None:
        """Links that carry nothing, each list with its cause. The greater cause counts."""
        self._cut_links, self.cut[:] = sorted(cuts, key=itemgetter(1)), 0
        for links, cause in self._cut_links:
            self.cut[list(links)] = cause
        self.any_cut = bool(self.cut.any())

    def set_trace(self, trace: Trace | None) -> None:
        self.trace = trace
        self.loop.on_timer = trace.event if trace else None

    def note(self, host: Host) -> None:
        """The site has just crashed, restarted, been paused or been let go on."""

    def holds(self, link: int, posted: int) -> bool:
        """Whether its sender can see that a message posted by that time has yet to leave."""
        return bool(self.wires.arrays.free_at.item(link) > self.loop.now)

    def count_drop(self, link: int, envelope: Envelope, cause: int) -> None:
        """The latest one outside rounds is remembered, since it may explain a stall."""
        envelope.account.rows[cause][link] += 1
        if not envelope.round_id:
            receiver = self.topology.receiver.item(link)
            dropped = Dropped(envelope.sent_at, envelope.sender, envelope.tag, cause)
            if dropped[:2] >= self.last_dropped.get(receiver, dropped)[:2]:
                self.last_dropped[receiver] = dropped

    def trace_arrival(self, link: int, envelope: Envelope) -> None:
        cause = self._cuts[link] or CRASH * (self._receivers[link].state == "crashed")
        if self.trace and cause:
            self.trace.dropped_on_arrival(link, envelope, cause)

    def trace_event(self, host: Host, kind: str, value: object = None) -> None:
        if self.trace:
            self.trace.event(self.loop.now, host.index, kind, value)

    def trace_wait(self, site: int, call: str, started: int) -> None:
        if self.trace:
            self.trace.span(site, call, started, self.loop.now)
            if self.trace.full:
                self.set_trace(None)

    def account(self, phase: str) -> Account:
        account = self.accounts.get(phase)
        if account is None:
            account = self.accounts[phase] = Account(phase, self.topology.links)
        return account

    def send(self, links: Sequence[int], envelope: Envelope) -> None:
        """Send on some of one site's links, which are in rising order."""
        if not (self.any_cut or self.trace or self.rules.any):
            if len(links) == 1:
                return self._send_one(links[0], envelope)
            if links and self._constant:
                return self._send_plainly(links, envelope, self._constant)
        if links:
            self._dispatch_all(links, self.route(links, envelope), envelope)

    def _dispatch_all(
        self, links: Sequence[int], crossings: list[Crossing], envelope: Envelope
    ) -> None:
        numbers, dispatch = self._numbers, self.dispatch
        for link, (arrival, cause, echo, _) in zip(links, crossings, strict=True):
            if not cause:
                dispatch(arrival, link, numbers[link] - 1, envelope)
                if echo >= 0:
                    envelope.private = False
                    dispatch(echo, link, numbers[link] - 1, envelope)
            elif envelope.round_id and self.detector:
                dispatch(arrival, link, numbers[link] - 1, replace(envelope, payload=LOST))

    def _send_one(self, link: int, envelope: Envelope) -> None:
        """`send` in the fewest steps, for one link while no fault and no trace has a say."""
        rows, size, number = envelope.account.rows, envelope.size, self._numbers[link]
        if self._constant:
            self._numbers[link] = number + 1
            crossing = self.loop.now + self._constant[link], 0, -1, False
        else:
            crossing = self.wires.cross_one(envelope.sender, link, size, self.loop.now)
        rows[TRANSMISSIONS][link] += 1
        rows[SENT][link] += 1
        rows[PAYLOAD][link] += size
        if self.meter:
            self.meter(size + self.specs.header.item(link))
        arrival, cause, echo, _ = crossing
        if cause or echo >= 0:
            self._count_mishaps([link], [crossing], envelope)
            self._dispatch_all([link], [crossing], envelope)
        else:
            self.dispatch(arrival, link, number, envelope)

    def route(self, links: Sequence[int], envelope: Envelope) -> list[Crossing]:
        """Count a message as sent on these links, and work out what becomes of it on each."""
        crossings = self.wires.cross(envelope.sender, links, envelope.size, self.loop.now)
        if self.any_cut or self.trace or self.rules.any:
            crossings = [
                self._overrule(*both, envelope) for both in zip(links, crossings, strict=True)
            ]
        self._count_sent(links, envelope)
        self._count_mishaps(links, crossings, envelope)
        return crossings

    def _count_mishaps(
        self, links: Sequence[int], crossings: list[Crossing], envelope: Envelope
    ) -> None:
        for link, (_, cause, echo, _) in zip(links, crossings, strict=True):
            if cause:
                self.count_drop(link, envelope, cause)
            elif echo >= 0:
                envelope.account.rows[ledger.DUPLICATED][link] += 1

    def _overrule(self, link: int, crossing: Crossing, envelope: Envelope) -> Crossing:
        """Let faults have their say, and the trace see the result."""
        arrival, cause, echo, _ = crossing
        cause = self._cuts[link] or cause
        for effect in self.rules.effects(link, envelope.tag, envelope.account.phase):
            if effect is None:
                cause = cause or ledger.RULE
            elif isinstance(effect, Again):
                echo = arrival + nanoseconds(effect.after)
            else:
                arrival += nanoseconds(effect)
                echo += nanoseconds(effect) if echo >= 0 else 0
        if self.trace:
            self.trace.message(link, envelope, arrival, cause)
        return arrival, cause, echo, False

    def _count_sent(self, links: Sequence[int], envelope: Envelope) -> None:
        rows, size = envelope.account.rows, envelope.size
        rows[TRANSMISSIONS][links[0]] += 1
        if len(links) >= self.wide and type(links) is range:
            envelope.account.counts[SENT, links.start : links.stop] += 1
            envelope.account.counts[PAYLOAD, links.start : links.stop] += size
        else:
            for link in links:
                rows[SENT][link] += 1
                rows[PAYLOAD][link] += size
        if self.meter:
            self.meter(sum(size + self.specs.header.item(link) for link in links))

    def _send_plainly(self, links: Sequence[int], envelope: Envelope, delays: list[int]) -> None:
        """On links where a message can meet nothing but a fixed delay."""
        now, numbers = self.loop.now, self._numbers
        self._count_sent(links, envelope)
        if len(links) >= self.wide and type(links) is range:
            span = slice(links.start, links.stop)
            if delays[span].count(delay := delays[links.start]) == len(links):
                places = (self._orders[span] + self.wires.number[span]).tolist()
                self.wires.number[span] += 1
                return self._bucket(now + delay).extend(zip(places, links, repeat(envelope)))
        for link in links:
            self.dispatch(now + delays[link], link, numbers[link], envelope)
            numbers[link] += 1

    def notify(self, links: Sequence[int], notice: Envelope) -> None:
        """Pass on the detector's word: a loss takes a link's delay, and a stop takes longer."""
        given = self.specs.links.detection_delay
        for link in links:
            delay = self.specs.nominal.item(link)
            if notice.payload is GONE:
                delay = 2 * delay if given is None else nanoseconds(given)
            self.dispatch(self.loop.now + delay, link, 2**NUMBER_BITS - 1, notice)

    def dispatch(self, arrival: int, link: int, number: int, envelope: Envelope) -> None:
        entry = self._order[link] + number, link, envelope
        if arrival in self._calendar:
            self._calendar[arrival].append(entry)
        else:
            self._calendar[arrival] = [entry]
            self.loop.schedule(arrival, DELIVERY, self.deliver, arrival)

    def _bucket(self, arrival: int) -> list[tuple[int, int, Envelope]]:
        if arrival not in self._calendar:
            self._calendar[arrival] = []
            self.loop.schedule(arrival, DELIVERY, self.deliver, arrival)
        return self._calendar[arrival]

    def deliver(self, time: int) -> None:
        receivers, cuts = self._receivers, self._cuts
        while bucket := self._calendar.pop(time, None):  # links without delay refill it
            if len(bucket) > 1:
                bucket.sort(key=_first)
            for order, link, envelope in bucket:
                host, payload = receivers[link], envelope.payload
                if payload is LOST or payload is GONE:
                    pass
                elif cuts[link] or host.state == "crashed":
                    self.count_drop(link, envelope, cuts[link] or CRASH)
                    self.trace_arrival(link, envelope)
                    if not (envelope.round_id and (self.detector or host.state == "crashed")):
                        continue
                    envelope = replace(envelope, payload=LOST)
                elif self._downlink and self._downlink[host.index] and not envelope.landed:
                    self._land(time, order, link, envelope)
                    continue
                else:
                    envelope.account.rows[DELIVERED][link] += 1
                if envelope.round_id:
                    self.on_round[host.index](link, envelope)
                elif host.state == "running":
                    host.inbox.put(envelope)

    def fault_on(self, link: int) -> int:
        """The cause for which a message that came over this link now would be dropped, or 0."""
        return self._cuts[link] or CRASH * (self._receivers[link].state == "crashed")

    def _land(self, time: int, order: int, link: int, envelope: Envelope) -> None:
        """A message has crossed its link, and now waits its turn on its receiver's downlink."""
        site, bits = self._receivers[link].index, 8 * (envelope.size + self.specs.header.item(link))
        done = max(time, self._downlink_free_at[site]) + round(SECOND * bits / self._downlink[site])
        self._downlink_free_at[site] = done
        self._bucket(done).append((order, link, replace(envelope, landed=True)))
        if self.trace:
            self.trace.held_up(link, envelope, done)

    # These take much memory on a large network, which fused rounds can do without.

    @cached_property
    def _receivers(self) -> list[Host]:
        return [self.hosts[index] for index in self.topology.receiver.tolist()]

    @cached_property
    def _orders(self) -> np.ndarray:
        """Each link's place in the order of delivery, with room for a message's number."""
        return np.argsort(self.topology.incoming) << NUMBER_BITS

    @cached_property
    def _order(self) -> Sequence[int]:
        return self._orders.data

    def sent_on(self, links: Any) -> tuple[int, int, int]:
        """The messages, payload and bytes on the wire so far, on the links of this index."""
        messages = payload = headers = 0
        header, radio = self.header[links], self.specs.links.radio
        if type(links) is slice and len(header) < FEW_LINKS and not radio:  # without numpy
            sizes = header.tolist()
            for account in self.accounts.values():
                sent = account.rows[SENT][links].tolist()
                messages += sum(sent)
                headers += sum(map(mul, sent, sizes))
                payload += sum(account.rows[PAYLOAD][links])
        else:
            for counts in (account.counts for account in self.accounts.values()):
                messages += int(counts[SENT, links].sum())
                headers += int(counts[SENT, links] @ header + counts[FRAMING, links].sum())
                payload += int(counts[PAYLOAD, links].sum())
        return messages, payload, payload + headers

    def ledger(self) -> Ledger:
        return Ledger(self.topology, self.header, self.by_phase())

    def by_phase(self) -> dict[str, np.ndarray]:
        """What is in flight is counted from the calendar, so the balance is a real check."""
        flying = list(self.in_flight())
        by_phase = {
            phase: ledger.added(np.zeros(account.counts.shape, np.int64), account.counts)
            for phase, account in self.accounts.items()
        }
        for link, envelope in flying:
            by_phase[envelope.account.phase][ledger.IN_FLIGHT, link] += 1
        return by_phase

    def in_flight(self) -> Iterator[tuple[int, Envelope]]:
        for elsewhere in self.also_in_flight:
            yield from elsewhere()
        for bucket in self._calendar.values():
            for _, link, envelope in bucket:
                if envelope.payload is not LOST and envelope.payload is not GONE:
                    yield link, envelope
