"""Exact reduction over a spanning tree that the sites build, and build again when it breaks."""

from __future__ import annotations

import asyncio
import struct
from collections.abc import Callable, Hashable
from typing import Any, Self, TypeVar

from netsim.base import seeds
from netsim.layers.reliable import Reliable
from netsim.protocols.traffic import Traffic
from netsim.site.site import Site

T = TypeVar("T")
Name = tuple[int, int]  # of a tree: how many rebuilds came before it, and its root's rank
ANNOUNCEMENT = struct.Struct("<IQ?")  # a name, and whether the receiver is the sender's parent
FIRST: Name = (0, 2**63)  # of site 0's first tree
HEAD_START = 64  # hops of site 0's announcement that others wait for, to spare an election


class Tree:
    """Use as `async with Tree(site) as tree`, at every site.

    A site joins any tree with a greater name than its own that a neighbour announces, so the
    greatest spans the network. Site 0 starts the first, and any other site only if that is slow to
    reach it. A site that loses its parent or a child, or sees a neighbour come back, starts a tree
    with a greater name than any it knows.

    Sites may then be at different points of their work, so on each new tree they first `agree`:

        while not done:
            if tree.is_new:
                state = await tree.agree(state, key=progress)
            if (total := await tree.reduce(share(state), sum)) is not None:
                state = advance(state, total)

    `size`, about the bytes of the largest value, lengthens timeouts on slow links.

    Attributes:
        is_new: Whether the tree has changed, so that `agree` must come before the next `reduce`.
        parent: This site's parent, or None at the root.
        children: This site's children.
    """

    def __init__(self, site: Site, size: int = 0) -> None:
        self.is_new = True
        self.parent: Hashable | None = None
        self._site = site
        self._link = Reliable(site)
        self._link.expect(size)
        self._link.on_message, self._link.on_change = self._on_message, self._on_change
        # Scrambled ranks keep the election short on a line of rising numbers.
        self._rank = seeds.key("rank", site.index) >> 1 if site.index else FIRST[1]
        self._name: Name = (0, self._rank)
        # Real messages race. Waiting for this parent makes the first tree that of the emulator.
        self._guide = site.prior.first_to_bring(site.id, ANNOUNCEMENT.size)
        self._heard: dict[Hashable, tuple[Name, bool]] = {}  # each neighbour's announcement
        self._greeting = b""  # what a subclass adds to its announcements
        self._undeclared: set[Hashable] = set()  # neighbours whose last word was of another tree
        self._children: set[Hashable] = set()
        self._values: dict[Hashable, Any] = {}  # from children and the parent, on this tree
        self._joined = asyncio.get_running_loop().create_future()

    async def __aenter__(self) -> Self:
        await self._link.__aenter__()
        site = self._site
        if site.index and site.port.view.neighbors and not site.incarnation:
            hop = site.prior.longest_delay(2 * ANNOUNCEMENT.size)
            try:
                await asyncio.wait([self._joined], timeout=HEAD_START * hop)
            except asyncio.CancelledError:  # `async with` calls no exit for an entry that fails
                await self.__aexit__(asyncio.CancelledError)
                raise
        if not self._joined.done():
            self._join(self._name, None)
        return self

    async def __aexit__(self, *failure: Any) -> None:
        self._link.on_message = lambda peer, payload: None
        await self._link.__aexit__(*failure)

    @property
    def children(self) -> list[Hashable]:
        live = self._children - self._link.suspected
        return list(filter(live.__contains__, self._site.port.view.neighbors))

    async def agree(self, value: T, key: Callable[[T], Any]) -> T:
        """The value, of all sites', with the greatest `key`."""
        while True:
            self.is_new = False
            best = await self.reduce((value,), lambda offers: max(offers, key=lambda o: key(o[0])))
            if best is not None:
                return best[0]

    async def reduce(
        self,
        value: Any,
        merge: Callable[[list[Any]], Any],
        conclude: Callable[[Any], Any] = lambda total: total,
        relay: Callable[[Any], Any] = lambda total: total,
        hand_down: Callable[[Any, Any], Any] = lambda verdict, from_child: verdict,
    ) -> Any:
        """What the root makes of all values, or None if the tree has changed since `agree`.

        Each site merges its value, which comes first, with its children's, and sends its parent
        `relay` of that. The root sends `conclude` of its own down to everybody. On the way, each
        child gets `hand_down` of that and of what the child had sent.
        """
        link = self._link
        await self._look_for_lost()
        await link.wait(lambda: () if self.is_new else self._awaited())
        if self.is_new:
            return None
        parts = {child: self._values.pop(child) for child in self.children}
        total = merge([value, *parts.values()])
        if (parent := self.parent) is None:
            verdict = conclude(total)
        else:
            link.send(parent, (relay(total),))
            del value, total  # most sites of a large network are waiting here
            await link.wait(lambda: () if self.is_new or parent in self._values else [parent])
            if self.is_new:
                return None
            verdict = self._values.pop(parent)
        for child, part in parts.items():
            link.send(child, (hand_down(verdict, part),))
        return verdict

    @staticmethod
    def set_up(links: int) -> Traffic:
        """What building the first tree sends over so many directed links."""
        return (links * Traffic(1, ANNOUNCEMENT.size)).acknowledged()

    async def _look_for_lost(self) -> None:
        if (link := self._link).suspected:
            for peer in filter(link.suspected.__contains__, self._site.port.view.neighbors):
                link.probe(peer)
            await link.idle_if_alone(hops=3 * self._site.prior.diameter)

    def _awaited(self) -> set[Hashable]:
        """Neighbours yet to say where they stand in this tree, and children yet to report."""
        return self._undeclared | (self._children - self._values.keys())

    def _join(self, name: Name, parent: Hashable | None) -> None:
        self._name, self.parent, self._values, self.is_new = name, parent, {}, True
        if not self._joined.done():
            self._joined.set_result(None)
        self._undeclared, self._children = set(self._site.port.view.neighbors), set()
        for peer in self._heard:
            self._place(peer)
        with self._site.phase("tree.build"):
            for peer in self._site.port.view.neighbors:
                self._link.send(peer, ANNOUNCEMENT.pack(*name, peer == parent) + self._greeting)

    def _place(self, peer: Hashable) -> None:
        name, is_child = self._heard[peer]
        (self._undeclared.discard if name == self._name else self._undeclared.add)(peer)
        (self._children.add if name == self._name and is_child else self._children.discard)(peer)
        if not self._undeclared:
            self._undeclared.clear()  # which gives its table back

    def _on_message(self, peer: Hashable, payload: Any) -> None:
        if isinstance(payload, bytes):
            rebuilds, rank, is_child = ANNOUNCEMENT.unpack_from(payload)
            name = FIRST if (rebuilds, rank) == FIRST else (rebuilds, rank)  # one object, for most
            self._heard[peer] = name, is_child
            self._place(peer)
            early = name == FIRST and self._guide not in (None, peer)
            if name > self._name and peer not in self._link.suspected and not early:
                self._join(name, peer)
        elif self._on_same_tree(peer):
            self._values[peer] = payload[0]

    def _on_same_tree(self, peer: Hashable) -> bool:
        return peer in self._heard and self._heard[peer][0] == self._name  # links keep order

    def _on_change(self, peer: Hashable) -> None:
        lost = peer in self._link.suspected
        awaited = peer == self._guide and self._name < FIRST
        if not lost or awaited or peer == self.parent or peer in self._children:
            self._rebuild()

    def _rebuild(self) -> None:
        latest = max([self._name, *(name for name, _ in self._heard.values())])
        self._join((latest[0] + 1, self._rank), None)
