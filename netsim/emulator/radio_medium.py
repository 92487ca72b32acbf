"""The radio as the emulator's transport: it gives stations their world, and keeps the books."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from netsim.base import seeds
from netsim.base.units import SECOND
from netsim.emulator.envelope import Envelope
from netsim.emulator.host import Host
from netsim.emulator.loop import DELIVERY
from netsim.emulator.medium import FIRST, Medium
from netsim.emulator.transport import Transport
from netsim.network.air import Air, Frame
from netsim.network.ledger import CRASH, FRAMING, LINK_DOWN, PAYLOAD, SENT, TRANSMISSIONS
from netsim.network.radio_prior import LIGHT_LOAD, rivals
from netsim.network.station import Outgoing, Station


class RadioMedium(Medium):
    """A message that has come over the air then meets its link's latency, loss and faults.

    Messages are counted by link as on wires. Bytes are counted once, as they go on the air, and a
    broadcast's frames are booked to its links in turn.
    """

    def __init__(self, *parts: Any, crash: Callable[[int], object], seed: int) -> None:
        super().__init__(*parts, crash=crash)
        radio, ids = self.specs.links.radio, self.topology.ids
        assert radio
        self._radio = radio
        self.header = np.zeros_like(self.header)  # they are counted with the frames
        self.air = Air(len(ids))
        self.stations = [
            Station(site, radio, self, seeds.key(seed, "radio", name))
            for site, name in enumerate(ids)
        ]
        self._off: set[int] = set()
        self._hearers: dict[int, set[int]] = {}  # by sender, while nothing changes
        self._turns = [itertools.count() for _ in ids]

    def note(self, host: Host) -> None:
        super().note(host)
        self._hearers.clear()
        is_flat = self.batteries and not self.batteries.meters[host.index].is_on
        if host.state == "crashed" or is_flat:
            self._off.add(host.index)
            self.stations[host.index].switch_off()
        else:
            self._off.discard(host.index)

    def set_cuts(self, cuts: list[tuple[Sequence[int], int]]) -> None:
        super().set_cuts(cuts)
        self._hearers.clear()

    def holds(self, link: int, posted: int) -> bool:
        """Or it hears the receiver in the middle of a message, behind which an answer must wait."""
        sender, receiver = self.topology.sender.item(link), self._ends[link]
        own, theirs = self.stations[sender].queue, self.stations[receiver].queue
        if theirs and theirs[0].aired and sender in self.hearers(receiver):
            return True
        return any(receiver in m.receivers and m.content.sent_at <= posted for m in own)

    def in_flight(self) -> Iterator[tuple[int, Envelope]]:
        yield from super().in_flight()
        for links, station in zip(self._links, self.stations, strict=True):
            for message in station.queue:
                if not message.settled:
                    yield from ((links[site], message.content) for site in message.receivers)

    def _carry(self, links: Sequence[int], envelope: Envelope, unicast: bool) -> None:
        rows = envelope.account.rows
        rows[TRANSMISSIONS][links[0]] += 1
        for link in links:
            rows[SENT][link] += 1
        receivers = [self._ends[link] for link in links]
        size = envelope.size + max(map(self.specs.header.item, links))
        message = Outgoing(receivers, size, unicast, envelope, self._stagger(envelope, size))
        self.stations[envelope.sender].send(message)

    def _stagger(self, envelope: Envelope, size: int) -> float:
        """All sites send a round at once, so unless they spread out, most of it collides."""
        radio = self._radio
        if radio.stagger is not None or radio.access == "ideal" or not envelope.round_id:
            return radio.stagger or 0
        return radio.turns(size) * self._rivals[envelope.sender] / LIGHT_LOAD / SECOND

    @cached_property
    def _rivals(self) -> list[int]:
        return rivals(self.topology).tolist()

    def _count_sent(self, links: Sequence[int], envelope: Envelope) -> None:
        """That was done when the message joined the radio's queue."""

    def _send_one(self, link: int, envelope: Envelope) -> None:
        """Without the short cut, which would count it again."""
        self._dispatch_all([link], self.route([link], envelope), envelope)

    # The stations' `Surroundings`.

    def now(self) -> int:
        return self.loop.now

    def at(self, time: int, action: Callable[[Any], None], argument: Any) -> None:
        self.loop.schedule(time, DELIVERY, action, argument, FIRST)

    def hearers(self, site: int) -> Collection[int]:
        if self.tracker or site not in self._hearers:
            near = self.in_range(site).items()
            self._hearers[site] = {peer for peer, link in near if not self._cuts[link]} - self._off
        return self._hearers[site]

    def obstacle(self, sender: int, receiver: int) -> int:
        if cut := self._cuts[self._links[sender][receiver]]:
            return cut
        return CRASH if receiver in self._off or not self.tracker else LINK_DOWN

    def on_frame(self, frame: Frame, message: Outgoing, length: int, fresh: int) -> None:
        sender, account = frame.sender, message.content.account
        peers = message.receivers if sender == message.content.sender else [message.content.sender]
        link = self._links[sender][peers[next(self._turns[sender]) % len(peers)]]
        fresh = min(fresh, max(0, message.content.size - message.aired))  # less the link's header
        account.rows[PAYLOAD][link] += fresh
        account.rows[FRAMING][link] += length - fresh
        if self.meter:
            self.meter(length)
        if self.batteries:
            self.batteries.send(sender, frame.end, account.phase)
            self.batteries.hear(frame.hearers, frame.end, account.phase)

    def on_listening(self, site: int, message: Outgoing, until: int) -> None:
        if self.batteries:
            self.batteries.hear((site,), until, message.content.account.phase)

    def on_settled(self, message: Outgoing) -> None:
        envelope, links = message.content, self._links[message.content.sender]
        for site, cause in message.lost.items():
            self._lose(links[site], envelope, cause)
        reached = [links[site] for site in message.receivers if site not in message.lost]
        Transport.send(self, reached, envelope)
