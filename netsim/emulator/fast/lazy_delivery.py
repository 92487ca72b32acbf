"""Messages outside rounds need no event to arrive, so long as their receiver only polls."""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Sequence

from netsim.emulator.envelope import Envelope
from netsim.emulator.host import Host
from netsim.emulator.loop import DELIVERY
from netsim.emulator.transport import Transport
from netsim.network.ledger import DELIVERED

Waiting = tuple[int, int, int, Envelope]  # its arrival, link and number, and the message


class LazyDelivery:
    """A site's messages stay `uncollected` until it looks for them. Links must have some delay.

    Once a site waits for a message, or stops, its list is closed, and the transport delivers.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport, self._loop = transport, transport.loop
        self.uncollected: list[list[Waiting] | None] = [[] for _ in transport.hosts]
        self.open = len(self.uncollected)  # lists
        self._latest = -1  # of the arrivals that are uncollected
        self._lingering = False
        self._receivers = transport.topology.receiver.data
        transport.also_in_flight.append(self._in_flight)

    def send(self, links: Sequence[int], envelope: Envelope) -> None:
        transport = self._transport
        if transport.trace:  # which notes a drop at the moment of arrival
            for host in transport.hosts if self.open else ():
                self.close(host)
        if not (self.open and links):
            return transport.send(links, envelope)
        uncollected, receivers, latest = self.uncollected, self._receivers, self._latest
        numbers = transport.wires.number.data
        for link, (arrival, cause, echo, _) in zip(
            links, transport.route(links, envelope), strict=True
        ):
            while not cause and arrival >= 0:
                if (own := uncollected[receivers[link]]) is None:
                    transport.dispatch(arrival, link, numbers[link] - 1, envelope)
                else:
                    own.append((arrival, link, numbers[link] - 1, envelope))
                    latest = arrival if arrival > latest else latest
                if echo >= 0:
                    envelope.private = False
                arrival, echo = echo, -1
        self._latest = latest
        if not self._lingering:
            self._linger(None)

    def collect(self, host: Host) -> None:
        """Deliver what has arrived. A site that has just stopped has lost it with its inbox."""
        if not (own := self.uncollected[host.index]):
            return
        own.sort()
        due, cuts, arrived = (
            bisect.bisect(own, (self._loop.horizon + 1,)),
            self._transport.cut.data,
            [],
        )
        for _, link, _, envelope in own[:due]:
            if cuts[link]:
                self._transport.count_drop(link, envelope, cuts[link])
            else:
                envelope.account.rows[DELIVERED][link] += 1
                arrived.append(envelope)
        del own[:due]
        if host.state == "running":
            host.inbox.extend(arrived)

    def close(self, host: Host) -> None:
        if (own := self.uncollected[host.index]) is not None:
            self.collect(host)
            self.uncollected[host.index] = None
            self.open -= 1
            for waiting in own:
                self._transport.dispatch(*waiting)

    def collect_all(self) -> None:
        for host in self._transport.hosts if self._latest >= 0 else ():
            self.collect(host)

    def _in_flight(self) -> Iterator[tuple[int, Envelope]]:
        self.collect_all()
        return ((link, envelope) for own in self.uncollected for _, link, _, envelope in own or ())

    def _linger(self, _: None) -> None:
        """Keep the run going until the last has arrived, as its own event would."""
        self._lingering = self._latest > self._loop.now
        if self._lingering:
            self._loop.schedule(self._latest, DELIVERY, self._linger, None)
