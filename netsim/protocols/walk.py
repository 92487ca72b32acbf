"""One message that calls at every site in turn, and outlives the site that holds it."""

from __future__ import annotations

import struct
from collections.abc import Hashable
from typing import Any, NamedTuple

import networkx as nx

from netsim.graphs.topology import Topology
from netsim.protocols.traffic import Traffic
from netsim.protocols.tree import ANNOUNCEMENT, Tree
from netsim.site.site import Site

SAVED = "netsim.walk"
INDEX = struct.Struct("<I")
PROGRESS = struct.Struct("<IQ")


class _Token(NamedTuple):
    stops: int  # made so far
    reach: int  # the sites that were connected, summed over those stops
    cargo: Any


class Walk(Tree):
    """Carries a cargo from site to site for so many `stops`, and then gives it to all of them.

        async with Walk(site, stops=2 * site.n_sites) as walk:
            while await walk.arrives():
                walk.pass_on(improved(walk.cargo))  # None at the first stop
            return walk.cargo

    The message lists the sites that it has called at in this lap. It goes on to a neighbour that
    is not listed or, if there is none, back the way it came, so a lap takes between one and two
    hops a site on any connected graph.

    Each site keeps the last cargo that it held, and watches its neighbours on a spanning tree.
    When one falls silent or comes back, the sites build a new tree, and the walk goes on from the
    cargo that has come furthest. `size` is about the cargo's bytes.
    """

    def __init__(self, site: Site, stops: int, size: int = 0) -> None:
        super().__init__(site, size)
        self._greeting = INDEX.pack(site.index)
        self._indexes: dict[Hashable, int] = {}  # of neighbours, from their greetings
        self._stops = stops
        self._token: _Token = _Token(*site.storage.get(SAVED, (0, 0, None)))
        self._members = 1  # of the present tree
        self._called: int | None = None  # a bit for each site; None unless the message is here
        self._sender: Hashable | None = None  # of the message
        self._way_back: Hashable | None = None  # the sender that first brought it in this lap
        self._receiver: Hashable | None = None  # to which it last went

    @property
    def cargo(self) -> Any:
        """The latest that this site has seen."""
        return self._token.cargo

    @property
    def stop(self) -> int:
        """How many stops the cargo has made."""
        return self._token.stops

    async def arrives(self) -> bool:
        """Wait for this site's next turn. False once the walk is over and `cargo` is its result."""
        while True:
            if self.is_new:
                await self._regroup()
            elif self._called is None:
                await self._link.wait(self._watched, hops=self._members)
            elif self.stop >= self._stops:
                if await self._spread():
                    return False
            elif not self._called >> self._site.index & 1:
                self._way_back = self._sender
                await self._look_for_lost()
                return True
            else:
                self._move_on()

    def pass_on(self, cargo: Any) -> None:
        """End this site's turn."""
        self._keep(_Token(self.stop + 1, self._token.reach + self._members, cargo))
        self._sender = None
        if self._called is not None:  # or else the tree changed during the turn
            self._called |= 1 << self._site.index
            if self.stop < self._stops:
                self._move_on()

    async def _spread(self) -> bool:
        """Pass the result on, and stay until all have it: a crash may yet leave some to be told."""
        for peer in self._on_tree():
            if peer != self._sender:
                self._send(peer, "walk.result")
        with self._site.phase("walk.end"):
            return await self.reduce(True, all) is not None

    def _move_on(self) -> None:
        called = self._called or 0
        if called.bit_count() >= self._members:
            called = self._called = 0
        waiting = [
            peer
            for peer in self._link.view.neighbors  # a fixed order, so that timing changes no route
            if peer not in self._link.suspected
            and peer in self._indexes
            and not called >> self._indexes[peer] & 1
        ]
        if self._members > 1:  # a lone site keeps the message
            peer = waiting[self._site.rng.integers(len(waiting))] if waiting else self._way_back
            if peer is None or peer in self._link.suspected:
                self._rebuild()
            else:
                self._send(peer, "walk")
                self._called, self._receiver = None, peer

    def _send(self, peer: Hashable, phase: str) -> None:
        stops, reach, cargo = self._token
        called = (self._called or 0).to_bytes(_bytes_for(self._site.n_sites), "little")
        with self._site.phase(phase):
            self._link.send(peer, (PROGRESS.pack(stops, reach) + called, cargo))

    async def _regroup(self) -> None:
        """Count the sites of a new tree, and find the one that the walk goes on from."""
        self.is_new = False
        own = self._token.reach, -self._site.index, 1
        with self._site.phase("tree.build"):
            census = await self.reduce(own, _furthest_and_count)
        if census is not None:
            self._members = census[2]
            if census[:2] == own[:2]:
                self._called, self._sender = 0, None

    def _on_tree(self) -> list[Hashable]:
        return self.children if self.parent is None else [self.parent, *self.children]

    def _watched(self) -> list[Hashable]:
        return [] if self.is_new or self._called is not None else self._on_tree()

    def _keep(self, token: _Token) -> None:
        self._token, self._site.storage[SAVED] = token, tuple(token)

    def _join(self, *tree: Any) -> None:
        self._called = self._receiver = None
        super()._join(*tree)

    def _on_message(self, peer: Hashable, payload: Any) -> None:
        if isinstance(payload, bytes):
            (self._indexes[peer],) = INDEX.unpack_from(payload, ANNOUNCEMENT.size)
        if isinstance(payload, bytes) or len(payload) == 1:
            super()._on_message(peer, payload)
        elif self._on_same_tree(peer):
            header, cargo = payload
            stops, reach = PROGRESS.unpack_from(header)
            self._keep(_Token(stops, reach, cargo))
            self._called, self._sender = int.from_bytes(header[PROGRESS.size :], "little"), peer

    def _on_change(self, peer: Hashable) -> None:
        if peer == self._receiver:  # the message may have been lost with it
            self._rebuild()
        else:
            super()._on_change(peer)

    @staticmethod
    def traffic(topology: Topology, stops: int, size: int) -> Traffic:
        """An estimate for a cargo of `size` bytes, with the tree's set-up."""
        sites = topology.sites
        moves = [move for *_, move in nx.dfs_labeled_edges(topology.graph) if move != "nontree"]
        last = max(place for place, move in enumerate(moves) if move == "forward")
        hops = (stops - 1) * last // max(1, sites - 1) + sites - 1
        carried = Traffic(hops, hops * (size + PROGRESS.size + _bytes_for(sites)))
        census = 2 * (sites - 1) * Traffic(2, 25)  # and the word at the end that all may leave
        greetings = Traffic(0, topology.links * INDEX.size)
        return Tree.set_up(topology.links) + (carried + census + greetings).acknowledged()


def _furthest_and_count(parts: list[tuple[int, int, int]]) -> tuple[int, int, int]:
    reach, index, _ = max(parts)
    return reach, index, sum(part[2] for part in parts)


def _bytes_for(bits: int) -> int:
    return (bits + 7) // 8
