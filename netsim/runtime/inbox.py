"""Messages that have reached a site and wait to be read."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Hashable

from netsim.runtime.envelope import Envelope


def _reserved(tag: Hashable) -> bool:
    """Protocols' own tags, which a `recv` for any tag leaves alone."""
    return isinstance(tag, str) and tag.startswith("netsim.")


class Inbox:
    """A queue for each tag. A message stays until it is taken, so a cancelled wait loses none."""

    def __init__(self) -> None:
        self.waiters: dict[asyncio.Future, Hashable] = {}
        self._queues: dict[Hashable, deque[tuple[int, Envelope]]] = {}
        self._arrivals = 0

    def put(self, envelope: Envelope) -> None:
        tag = envelope.tag
        queue = self._queues.get(tag)
        if queue is None:
            queue = self._queues[tag] = deque()
        self._arrivals += 1
        queue.append((self._arrivals, envelope))
        for waiter, wanted in self.waiters.items():
            if not waiter.done() and (not _reserved(tag) if wanted is None else wanted == tag):
                waiter.set_result(True)

    def take(self, tag: Hashable) -> Envelope | None:
        """The earliest message with this tag, or with any if it is None."""
        queues = self._queues
        if tag is None and not (len(queues) == 1 and None in queues):
            readable = (name for name in queues if not _reserved(name))
            tag = min(readable, key=lambda name: queues[name][0][0], default=None)
        queue = queues.get(tag)
        if queue is None:
            return None
        if len(queue) == 1:
            del queues[tag]
        return queue.popleft()[1]
