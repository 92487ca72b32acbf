"""A real site's links together: who is in reach, and whether they are enough to go on."""

from __future__ import annotations

import asyncio
import math
import os
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from typing import Any

from netsim.base.errors import RunError
from netsim.base.units import SECOND
from netsim.deploy.checkpoint import SiteCheckpoint
from netsim.deploy.frames import Kind, Life, Received, Stage, Standing
from netsim.deploy.link import Link
from netsim.deploy.mail import NEVER, Mail
from netsim.deploy.roster import Roster
from netsim.deploy.sent_log import SentLog
from netsim.deploy.values import Values

GLANCE = 1.0  # seconds between looks at why a site is still waiting


class GaveUp(RunError):
    """The site has waited as long as its owner allows. It has lost nothing, and can go on later."""


class Neighbours:
    """Each site tells its neighbours its `Standing`, and so all learn who is in reach.

    A site is paused while it reaches fewer than a quorum, which is over half of all sites, so that
    two parts of a network never both go on. `tell` gets a line for the site's owner whenever
    something happens, and `wait` is the seconds after which that owner gives up.
    """

    def __init__(
        self,
        roster: Roster,
        checkpoint: SiteCheckpoint,
        values: Values,
        log: SentLog,
        tell: Callable[[str], None],
        wait: float | None,
        scale: float,
    ) -> None:
        kept = checkpoint.kept
        self.roster, self.values, self.mail = roster, values, Mail()
        self.begun, self.votes = kept.begun, kept.votes
        self.stage = Stage.RUNNING if kept.lives else Stage.GATHERING
        self.routes = {roster.index: (0, scale)}
        self._passed_by = self.routes  # with those that have come and gone since `scales`
        self.quorum = roster.topology.sites // 2 + 1
        self.paused, self.pauses = self.quorum > 1, 0
        self.waiting = ""  # for what, in words
        self.missed_an_ending = False  # a neighbour's, by being away at the time
        self.standings: dict[Link, Standing] = {}  # as heard on the present connections
        self.offers: dict[Link, tuple[Any, ...]] = {}  # of the final model
        life = Life(os.urandom(16), kept.lives)
        self.links = {
            link.name: link
            for link in (Link(peer, roster, life, values, log, self) for peer in roster.peers)
        }
        self._checkpoint, self.tell, self._wait = checkpoint, tell, wait
        self._told: dict[Link, Standing] = {}
        self._ended: set[Link] = set()
        self._waiters: set[asyncio.Future[None]] = set()
        self._zero = time.monotonic_ns()
        self._shaken_at = -math.inf  # when a site last went out of reach, or a pause ended

    def now(self) -> int:
        return time.monotonic_ns() - self._zero

    @property
    def is_regrouping(self) -> bool:
        """Whether sites that have just gone out of reach are surely still awaited.

        Their neighbours wait a whole timeout. Half of it is left for the news to have travelled.
        """
        return self.paused or time.monotonic() < self._shaken_at + self.roster.timeout / 2

    @property
    def decided(self) -> str | None:
        """The digest of the final model, once the votes still to come can't change it."""
        counts = [0, 0, *sorted(Counter(self.votes.values()).values())]
        unknown = self.roster.topology.sites - len(self.votes)
        return self.leading if not unknown or counts[-1] > counts[-2] + unknown else None

    @property
    def leading(self) -> str:
        counts = Counter(self.votes.values())
        return max(sorted(counts), key=counts.__getitem__)

    def scales(self) -> dict[Hashable, float]:
        """Of all that were in reach since the last call: one that objects leaves at once."""
        routes, self._passed_by, ids = self._passed_by, self.routes, self.roster.topology.ids
        return {ids[site]: scale for site, (_, scale) in routes.items() if scale}

    # Waiting.

    async def until(self, condition: Callable[[], Any], seconds: float | None = None) -> Any:
        """What `condition` gives as soon as that is true, or else when the time is up."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not (found := condition()):
                    self._waiters.add(waiter := asyncio.get_running_loop().create_future())
                    try:
                        await waiter
                    finally:
                        self._waiters.discard(waiter)
                return found
        return condition()

    async def wait(self, condition: Callable[[], Any], what: Callable[[], str]) -> Any:
        """As `until`, but it tells the owner `what` it is waiting for, and may raise `GaveUp`."""
        left = self._wait
        try:
            while not (found := await self.until(condition, min(GLANCE, left or GLANCE))):
                if (reason := what()) != self.waiting:
                    self.waiting = reason
                    self.tell(f"waiting for {reason}")
                if left is not None and (left := left - GLANCE) <= 0:
                    raise GaveUp(f"gave up waiting for {reason}")
            return found
        finally:
            self.waiting = ""

    async def unpaused(self) -> None:
        if self.paused:
            await self.until(lambda: not self.paused)

    async def watch(self) -> None:
        """Tell the owner of each pause that is more than a moment. It ends only with `GaveUp`."""
        while True:
            await self.until(lambda: self.paused)
            began = time.monotonic()
            await self.wait(lambda: not self.paused, self.shortfall)
            if time.monotonic() > began + GLANCE:
                self.tell(f"going on, with {len(self.routes)} sites in reach")

    def shortfall(self) -> str:
        """Who is out of reach, and what follows from that."""
        missing = self.named(set(range(self.roster.topology.sites)).difference(self.routes))
        if self.stage is Stage.GATHERING:
            return missing
        return (
            f"{missing}: paused with no final model, since it takes {self.quorum} sites to go on "
            f"and it reaches {len(self.routes)}"
        )

    def named(self, indexes: Iterable[int]) -> str:
        """These sites, each neighbour with the reason why it is not connected."""
        names = []
        for name in (self.roster.topology.ids[index] for index in sorted(indexes)):
            link = self.links.get(name)
            why = "" if not link or link.connection else link.objection or link.trouble
            names.append(f"{name} ({why})" if why else str(name))
        return ", ".join(names[:12]) + f" and {len(names) - 12} more" * (len(names) > 12)

    # What the site does.

    def begin(self, elapsed: int) -> None:
        """The program starts, after `elapsed` nanoseconds in earlier lives."""
        self._zero = time.monotonic_ns() - elapsed
        self.review(Stage.RUNNING)
        for link in self.links.values():
            link.begin()

    def require(self, quorum: int) -> None:
        self.quorum = max(self.quorum, quorum)
        self.review()

    def end(self) -> None:
        """The program is over."""
        for link in self.links.values():
            link.send_receipt()
            link.send(Kind.DONE, self.values.encode(()), {}, self.now())

    def skip(self, peer: Hashable) -> None:
        """Tell a neighbour not to wait for rounds up to this site's latest."""
        if self.mail.round != NEVER:
            self.links[peer].send(Kind.SKIP, self.values.encode(self.mail.round), {}, self.now())

    def review(self, stage: Stage | None = None) -> None:
        """After any news: work out who is in reach, and pass on what has changed."""
        self.stage = self.stage if stage is None else stage
        reached, was_paused = len(self.routes), self.paused
        self.routes = self._routes()
        self._passed_by = self._passed_by | self.routes
        self.paused = len(self.routes) < self.quorum and self.decided is None
        self.pauses += self.paused and not was_paused
        if was_paused or len(self.routes) < reached:
            self._shaken_at = time.monotonic()
        for link in self.links.values():
            if was_paused and not self.paused:  # the rest may be just about to return too
                link.be_patient()
            if link.connection:
                standing = Standing(int(self.stage), self._routes(link), self.votes.copy())
                if self._told.get(link) != standing:
                    self._told[link] = standing
                    link.say(Kind.STANDING, standing)
        self._wake()

    def _routes(self, without: Link | None = None) -> dict[int, tuple[int, float]]:
        """The shortest, by way of any neighbour but one, which is not to hear its own news back.

        Stale word of a lost site goes round a cycle, a hop longer each time, until it is too long.
        """
        own, sites = self.roster.index, self.roster.topology.sites
        routes = {own: self.routes[own]}
        for link, standing in self.standings.items():
            for site, (hops, scale) in standing.routes.items() if link is not without else ():
                if 0 <= site < sites and hops + 1 < routes.get(site, (sites,))[0]:
                    routes[site] = hops + 1, scale
        return routes

    def _hear(self, link: Link, standing: Standing) -> None:
        kept = self._checkpoint.kept
        self.standings[link] = standing
        sites = range(self.roster.topology.sites)
        votes = {n: it for n, it in standing.votes.items() if n in sites and n not in self.votes}
        if link.index in standing.votes and not link.finished:
            self.missed_an_ending |= link not in self._ended
            link.end()
        if standing.stage == Stage.FINISHED:
            kept.served.add(link.index)
        if votes:
            self.votes |= votes
            self._checkpoint.save()  # those who cast them may leave
        is_under_way = self.stage is Stage.GATHERING and standing.stage != Stage.GATHERING
        self.review(Stage.RUNNING if is_under_way else None)

    def _wake(self) -> None:
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)

    # What links call.

    def on_frame(self, link: Link, frame: Received) -> None:
        if frame.kind is Kind.STANDING:
            link.release(frame.cost)
            self._hear(link, frame.fields[0])
        elif frame.kind is Kind.MODEL:
            link.release(frame.cost)
            self.offers[link] = frame.fields
        else:
            self.mail.put(link, frame, self.now() / SECOND)
        self._wake()

    def on_connection(self, link: Link, after_gap: bool) -> None:
        if after_gap:
            self.skip(link.name)
        self.on_break(link)

    def on_break(self, link: Link) -> None:
        self.standings.pop(link, None)
        self._told.pop(link, None)
        self.review()

    def on_absence(self, link: Link) -> None:
        if link.finished:
            self._ended.add(link)
        self.mail.note_absence(link.name)
        self._wake()

    def on_receipt(self, link: Link, notes: dict[str, Any]) -> None:
        if "phase" in notes:
            confirmed, key = self._checkpoint.kept.confirmed, (str(link.name), notes["phase"])
            confirmed[key] = confirmed.get(key, 0) + 1
        self._wake()
