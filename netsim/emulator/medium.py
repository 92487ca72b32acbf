"""Wires between sites that pay for what they do, or that move. The radio builds on them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from netsim.base.units import SECOND
from netsim.emulator.batteries import Batteries
from netsim.emulator.envelope import GONE, LOST, Envelope
from netsim.emulator.host import Host
from netsim.emulator.loop import DELIVERY, VirtualLoop
from netsim.emulator.transport import Transport
from netsim.graphs.motion import MovingTopology
from netsim.graphs.topology import Topology
from netsim.network.energy import RECEIVE, TRANSMIT
from netsim.network.ledger import CRASH, LINK_DOWN, SENT
from netsim.network.link_specs import LinkSpecs

FIRST = -1  # in place of a site on the agenda: before the deliveries of the same instant


class Medium(Transport):
    """`crash(site)` is called when a battery is empty."""

    wide = math.inf  # so that every message passes through `dispatch`

    def __init__(
        self,
        loop: VirtualLoop,
        topology: Topology,
        specs: LinkSpecs,
        hosts: list[Host],
        *,
        crash: Callable[[int], object],
    ) -> None:
        super().__init__(loop, topology, specs, hosts)
        self.tracker = topology.tracker() if isinstance(topology, MovingTopology) else None
        self._crash = crash
        self._ends: list[int] = topology.receiver.tolist()
        self._links = [{self._ends[link]: link for link in host.links} for host in hosts]
        if energy := specs.links.energy:
            self.batteries = Batteries(loop, topology, energy, self._run_flat)

    def in_range(self, site: int) -> Mapping[int, int]:
        """Its present neighbours, each with the link to it."""
        links = self._links[site]
        if not self.tracker:
            return links
        return {peer: links[peer] for peer in self.tracker.around(site, self.loop.time())}

    def note(self, host: Host) -> None:
        if self.batteries:
            self.batteries.note(host)

    def send(self, links: Sequence[int], envelope: Envelope) -> None:
        """A broadcast is for those in range. A message for another site is dropped, at no cost."""
        unicast = isinstance(links, tuple)  # as a port gives the link to one neighbour
        if self.tracker:
            near = self.in_range(envelope.sender)
            if unicast and self._ends[links[0]] not in near:
                envelope.account.rows[SENT][links[0]] += 1
                return self._lose(links[0], envelope, LINK_DOWN)
            links = [link for link in links if self._ends[link] in near]
        if links:
            self._carry(links, envelope, unicast)

    def _carry(self, links: Sequence[int], envelope: Envelope, unicast: bool) -> None:
        if self._pay(envelope.sender, TRANSMIT, links, envelope):
            return super().send(links, envelope)
        for link in links:
            envelope.account.rows[SENT][link] += 1
            self._lose(link, envelope, CRASH)

    def _lose(self, link: int, envelope: Envelope, cause: int) -> None:
        self.count_drop(link, envelope, cause)
        if self.trace:
            self.trace.message(link, envelope, self.loop.now, cause)
        if envelope.round_id and self.detector:
            self.notify([link], replace(envelope, payload=LOST))

    def dispatch(self, arrival: int, link: int, number: int, envelope: Envelope) -> None:
        super().dispatch(arrival, link, number, envelope)
        is_message = envelope.payload is not LOST and envelope.payload is not GONE
        if self.batteries and is_message and not self.specs.links.radio:
            self.loop.schedule(arrival, DELIVERY, self._receive, (link, envelope), FIRST)

    def _receive(self, arrival: tuple[int, Envelope]) -> None:
        link, envelope = arrival
        if not self.cut[link] and self.hosts[self._ends[link]].state != "crashed":
            self._pay(self._ends[link], RECEIVE, [link], envelope)

    def _pay(self, site: int, cause: str, links: Sequence[int], envelope: Envelope) -> bool:
        """For the time that the message's bits take on each link. False if the site can't."""
        specs = self.specs
        if not self.batteries:
            return True
        shared = (specs.uplink if cause == TRANSMIT else specs.downlink).item(site)
        seconds = sum(
            (envelope.size + specs.header.item(link))
            * max(specs.per_byte.item(link) / SECOND, 8 / (shared or math.inf))
            for link in links
        )
        joules = seconds * getattr(specs.links.energy, cause)
        return self.batteries.pay(site, cause, envelope.account.phase, joules)

    def _run_flat(self, site: int) -> None:
        self._crash(site)
        self.note(self.hosts[site])  # one that has finished keeps its result, but falls silent
