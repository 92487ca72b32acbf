"""Lets a restarted site take up its neighbours' work where they are."""

from __future__ import annotations

import asyncio
import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from netsim.site.payload import copied, size_of
from netsim.site.site import Site

T = TypeVar("T")
REQUEST, REPLY, SAVED = "netsim.catch_up.request", "netsim.catch_up.reply", "netsim.catch_up"
ATTEMPTS = 3
MEETING = (-(2**31),)  # a step before any that an algorithm uses


@dataclass
class _Pace:
    began: float  # the present iteration
    quickest: float = math.inf  # of its iterations in company
    lead: float = 0.0  # by which the last one, done alone, was quicker than that


class CatchUp(Generic[T]):
    """Lets a restarted site take up its neighbours' work.

    Call `resume` once at the start, `keep_pace` before each iteration and `offer` after it. Give
    each round a `step` made from the iteration, since a restarted site has made fewer calls.

    Neighbours answer between iterations, in the phase catch_up. With no answer to three requests,
    the site goes on from what it had saved, and the result has a warning.
    """

    def __init__(self, site: Site) -> None:
        self._site = site
        self._pace = site.memory.setdefault(SAVED, _Pace(site.now))

    async def resume(self, state: T) -> tuple[int, T]:
        """Where to start and in what state: a neighbour's, else as saved, else (0, state)."""
        site = self._site
        self._pace = site.memory[SAVED] = _Pace(site.now)
        iteration, state, longest = site.storage.get(SAVED, (0, state, 0.0))
        if not site.incarnation or set(site.neighbors).isdisjoint(site.in_neighbors):
            return iteration, state
        with site.phase("catch_up"):
            reply = await self._ask(patience=(2 * longest or 1.0) + 4 * site.prior.longest_delay())
            if reply is None:
                site.warn("a restarted site got no answer, and went on from what it had saved")
            iteration, state, at_work = reply or (iteration, state, False)
            if not at_work:
                await self._start_together(iteration, state)
        self._pace.began = site.now
        return iteration, state

    async def keep_pace(self) -> None:
        """While every neighbour is down, wait out the time that an iteration with them takes.

        Rounds then wait for nobody, so the site would finish alone before any of them came back.
        """
        if self._pace.lead > 0:
            await asyncio.sleep(self._pace.lead)
            self._pace.began, self._pace.lead = self._site.now, 0.0

    def offer(self, iteration: int, state: T) -> None:
        """Save the state in which `iteration` begins, and send it to those who asked."""
        site = self._site
        took, self._pace.began = site.now - self._pace.began, site.now
        if len(site.port.down()) < len(site.port.view.now().in_neighbors):
            self._pace.quickest = min(self._pace.quickest, took)
        elif self._pace.quickest < math.inf:
            self._pace.lead = self._pace.quickest - took
        longest = site.storage[SAVED][2] if SAVED in site.storage else 0.0
        site.storage[SAVED] = iteration, copied(state), max(longest, took)
        self._answer(iteration, state, at_work=True)
        if site.incarnation:
            site.poll(REPLY)  # only the first was needed

    async def _ask(self, patience: float) -> tuple[int, T, bool] | None:
        for _ in range(ATTEMPTS):
            self._site.broadcast(None, REQUEST)
            with suppress(TimeoutError):
                return (await self._site.recv(REPLY, timeout=patience)).payload
        return None

    def _answer(self, iteration: int, state: T, *, at_work: bool) -> None:
        site, reply = self._site, (iteration, state, at_work)
        for peer in dict.fromkeys(request.sender for request in site.poll(REQUEST)):
            if peer in site.port.view.now().neighbors:
                with site.phase("catch_up"):
                    site.send(peer, reply, REPLY, size=size_of(reply))

    async def _start_together(self, iteration: int, state: T) -> None:
        """Nobody is at work, as after a power cut: pass this state on to those who wait too.

        Restarted sites count each other as down, so each would run through its rounds alone. They
        meet in one round, and stay at it long enough to hear that the others have reached it.
        """
        site = self._site
        self._answer(iteration, state, at_work=False)
        with suppress(TimeoutError):
            async with asyncio.timeout(4 * site.prior.longest_delay(size_of(state))):
                await site.exchange(None, step=MEETING)
                await asyncio.Event().wait()
