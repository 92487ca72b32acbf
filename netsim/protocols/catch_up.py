"""Lets a restarted site take up its neighbours' work where they are."""

from __future__ import annotations

from contextlib import suppress
from typing import Generic, TypeVar

from netsim.runtime.payload import copied, size_of
from netsim.runtime.site import Site

T = TypeVar("T")
REQUEST, REPLY, SAVED = "netsim.catch_up.request", "netsim.catch_up.reply", "netsim.catch_up"
ATTEMPTS = 3


class CatchUp(Generic[T]):
    """Call `resume` once at the start, and `offer` between iterations.

    Neighbours answer between iterations, so the site starts the next one together with them.
    """

    def __init__(self, site: Site) -> None:
        self._site = site
        self._offered_at: float | None = None

    async def resume(self, state: T) -> tuple[int, T]:
        """Where to start and in what state: a neighbour's, else as saved, else (0, state)."""
        site = self._site
        iteration, state, longest = site.storage.get(SAVED, (0, state, 0.0))
        for _ in range(ATTEMPTS if site.incarnation and site.neighbors else 0):
            with site.phase("catch_up"):
                site.broadcast(None, REQUEST)
            with suppress(TimeoutError):
                patience = (2 * longest or 1.0) + 4 * site.prior.longest_delay()
                return (await site.recv(REPLY, timeout=patience)).payload
        return iteration, state

    def offer(self, iteration: int, state: T) -> None:
        """Save the state in which `iteration` begins, and send it to those who asked."""
        site = self._site
        longest = site.storage[SAVED][2] if SAVED in site.storage else 0.0
        if self._offered_at is not None:
            longest = max(longest, site.now - self._offered_at)
        self._offered_at = site.now
        site.storage[SAVED] = iteration, copied(state), longest
        for peer in dict.fromkeys(request.sender for request in site.poll(REQUEST)):
            if peer in site.neighbors:
                with site.phase("catch_up"):
                    site.send(peer, (iteration, state), REPLY, size=size_of((iteration, state)))
