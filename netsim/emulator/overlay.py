"""The links of an overlay, which come into being as they are first used."""

from __future__ import annotations

import bisect
import copy
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from netsim.base import limits
from netsim.emulator.envelope import Envelope
from netsim.emulator.host import Host
from netsim.emulator.loop import VirtualLoop
from netsim.emulator.transport import NUMBER_BITS, Transport
from netsim.graphs.overlay import Others, Overlay
from netsim.graphs.topology import PairTest
from netsim.network.ledger import ROWS, Ledger
from netsim.network.link_specs import BY_LINK, LinkSpecs, pair_key
from netsim.network.prior import Prior
from netsim.network.wires import Crossing, Wires

FIRST_ROOM = 1024  # links
MOST_LINKS = 20_000_000  # each takes a fraction of what one of a graph does


class Lookup:
    """Stands in for a table whose entries are worked out when they are asked for."""

    def __init__(self, find: Callable[[Any], Any]) -> None:
        self._find = find

    def __getitem__(self, key: Any) -> Any:
        return self._find(key)


class UsedLinks(Overlay):
    """An overlay in one run. Links are numbered in the order of their first use.

    Tables by link have room for `links` of them, of which the first `used` exist.
    """

    def __init__(self, overlay: Overlay) -> None:
        vars(self).update(vars(overlay))
        self.links, self.used = FIRST_ROOM, 0
        self.sender, self.receiver = np.zeros((2, FIRST_ROOM), np.int64)
        self.on_growth: Callable[[], None] = lambda: None
        self.on_link: Callable[[int, int, int], None] = lambda link, sender, receiver: None
        self._numbers: list[dict[Hashable, int]] = [{} for _ in self.ids]  # by sender and receiver
        self._chosen: list[tuple[PairTest, list[int]]] = []

    def link_between(self, sender: int, receiver: int) -> int:
        link = self._numbers[sender].get(receiver)
        if link is None:
            if self.used == self.links:
                limits.at_most(MOST_LINKS, self.used + 1, "links in use")
                self.links = min(2 * self.links, MOST_LINKS)
                self.sender, self.receiver = (
                    _grown(it, self) for it in (self.sender, self.receiver)
                )
                self.on_growth()
            link = self._numbers[sender][self.ids[receiver]] = self.used
            self.sender[link], self.receiver[link], self.used = sender, receiver, link + 1
            for test, links in self._chosen:
                links += [link] * bool(test(sender, receiver))
            self.on_link(link, sender, receiver)
        return link

    def links_where(self, test: PairTest) -> list[int]:
        """The list gains such links as they come into use."""
        ends = self.sender[: self.used], self.receiver[: self.used]
        self._chosen.append((test, np.flatnonzero(test(*ends)).tolist()))
        return self._chosen[-1][1]

    def links_from(self, site: int) -> Sequence[int]:
        return _AllLinks(self, site)

    def used_from(self, site: int) -> Any:
        return np.fromiter(self._numbers[site].values(), np.int64)

    def mask(self, links: Sequence[int] | None) -> Any:
        return Lookup(lambda link: links is None or _holds(links, link))

    def so_far(self) -> UsedLinks:
        """With just the links that have been used."""
        now = copy.copy(self)
        now.links, now.sender, now.receiver = (
            self.used,
            *(ends[: self.used] for ends in (self.sender, self.receiver)),
        )
        return now


class _AllLinks(Sequence[int]):
    """Those of one site, for a broadcast."""

    def __init__(self, topology: UsedLinks, site: int) -> None:
        self._link, self._site = topology.link_between, site
        self._others = Others(topology.sites, site)

    def __len__(self) -> int:
        return len(self._others)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return [self._link(self._site, peer) for peer in self._others[place]]
        return self._link(self._site, self._others[place])


class OverlayTransport(Transport):
    """`specs` are those of a small sample of the overlay, and a new link copies its like there."""

    topology: UsedLinks
    wide = math.inf

    def __init__(
        self, loop: VirtualLoop, topology: UsedLinks, specs: LinkSpecs, hosts: list[Host]
    ) -> None:
        self.sample, own = specs, copy.copy(specs)
        for name in BY_LINK:  # as most links have them
            setattr(own, name, np.full(topology.links, specs.usual(name)))
        super().__init__(loop, topology, own, hosts)
        self.wires = _UnorderedWires(topology, own)
        self._constant, self._numbers = None, self.wires.number.data
        self._cuts: Any = []
        self._receivers = []
        self._order = Lookup(self._place_in_order)  # type: ignore[assignment]
        self._keys = specs.site_keys.tolist()
        topology.on_growth, topology.on_link = self._grow, self._add

    def links_to(self, host: Host, peers: Sequence[Hashable]) -> Mapping[Hashable, tuple[int]]:
        link, site = self.topology.link_between, host.index
        return Lookup(lambda peer: (link(site, int(peer)),))  # type: ignore[return-value]

    def send(self, links: Sequence[int], envelope: Envelope) -> None:
        super().send(tuple(links), envelope)  # making links may move the tables

    def set_cuts(self, cuts: list[tuple[Sequence[int], int]]) -> None:
        super().set_cuts(cuts)
        self._cuts[:], self.any_cut = self.cut[: self.topology.used].tolist(), bool(cuts)

    def ledger(self) -> Ledger:
        used = self.topology.used
        counts = {phase: counts[:, :used] for phase, counts in self.by_phase().items()}
        return Ledger(self.topology.so_far(), self.header[:used], counts)

    def _add(self, link: int, sender: int, receiver: int) -> None:
        specs, sample, cause = self.specs, self.sample, 0
        if (like := sample.like(sender, receiver)) is not None:
            for name in BY_LINK:
                getattr(specs, name)[link] = getattr(sample, name)[like]
            self.wires.arrays.profile[link] = sample.profile[like]
        specs.key[link] = pair_key(self._keys[sender], self._keys[receiver])
        for links, why in self._cut_links:
            cause = why if _holds(links, link) else cause
        self._cuts.append(cause)
        self._receivers.append(self.hosts[receiver])

    def _grow(self) -> None:
        topology, specs = self.topology, self.specs
        for name in BY_LINK:
            setattr(specs, name, _grown(getattr(specs, name), topology, self.sample.usual(name)))
        old, self.wires = self.wires, _UnorderedWires(topology, specs)
        self.wires.take_over(old)
        self.header, self._numbers = specs.header, self.wires.number.data
        self.cut = np.zeros(topology.links, np.int64)
        for account in self.accounts.values():
            account.move_to(np.zeros((ROWS, topology.links), np.int64))

    def _place_in_order(self, link: int) -> int:
        topology = self.topology
        return (
            topology.receiver.item(link) * topology.sites + topology.sender.item(link)
            << NUMBER_BITS
        )


class _UnorderedWires(Wires):
    """A site's links are not side by side in the tables."""

    def cross(self, site: int, links: Sequence[int], size: int, now: int) -> list[Crossing]:
        return [self.cross_one(site, link, size, now) for link in links]


class OverlayPrior(Prior):
    """What holds for all links comes from the sample, since most of them don't exist yet."""

    def __init__(self, transport: OverlayTransport) -> None:
        super().__init__(transport.topology, transport.specs)
        self._sample = transport.sample

    @property
    def header_bytes(self) -> int:
        return max(super().header_bytes, int(self._sample.header.max()))

    def _line(self, link: int) -> tuple[float, float]:
        empty = float(self._delays(0, link))
        return empty, float(self._delays(1, link)) - empty

    def _delays(self, size: int, links: int | slice = slice(None)) -> Any:
        if isinstance(links, int):
            return super()._delays(size, links)
        specs = self._sample
        slowest = (rates[rates > 0].min(initial=np.inf) for rates in (specs.uplink, specs.downlink))
        return self._over(specs, links, slowest, size)


def _grown(table: np.ndarray, topology: UsedLinks, fill: Any = 0) -> np.ndarray:
    return np.pad(table, (0, topology.links - len(table)), constant_values=fill)


def _holds(rising: Sequence[int], link: int) -> bool:
    place = bisect.bisect_left(rising, link)
    return place < len(rising) and rising[place] == link
