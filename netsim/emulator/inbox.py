"""Messages that have reached a site and wait to be read."""

from __future__ import annotations

import asyncio
import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable

from netsim.emulator.envelope import Envelope


def _matches(tag: Hashable, wanted: Hashable) -> bool:
    """A `recv` for any tag leaves alone those of protocols."""
    if wanted is None:
        return not (isinstance(tag, str) and tag.startswith("netsim."))
    return tag == wanted


class Inbox:
    """A message stays until it is taken, so a cancelled wait loses none.

    Messages are filed by tag only once somebody asks for one out of turn.
    """

    def __init__(self) -> None:
        self.waiters: dict[asyncio.Future, Hashable] = {}
        self.readers: dict[Hashable, Callable[[Envelope], None]] = {}  # each takes all of its tag
        self._unfiled: deque[Envelope] = deque()
        self._queues: dict[Hashable, deque[tuple[int, Envelope]]] = defaultdict(deque)
        self._arrivals = itertools.count()

    def __len__(self) -> int:
        return len(self._unfiled) + sum(map(len, self._queues.values()))

    def unread(self) -> Counter[Hashable]:
        """How many messages have each tag."""
        filed = Counter({tag: len(queue) for tag, queue in self._queues.items()})
        return filed + Counter(envelope.tag for envelope in self._unfiled)

    def put(self, envelope: Envelope) -> None:
        if self.readers and (reader := self.readers.get(envelope.tag)):
            return reader(envelope)
        self._unfiled.append(envelope)
        if self.waiters:
            for waiter, wanted in list(self.waiters.items()):
                if not waiter.done() and _matches(envelope.tag, wanted):
                    waiter.set_result(True)
                    del self.waiters[waiter]

    def extend(self, envelopes: list[Envelope]) -> None:
        """As `put`, while nobody waits."""
        self._unfiled.extend(envelopes)

    def take_all(self, tag: Hashable) -> list[Envelope]:
        unfiled = self._unfiled
        if self._queues or not all(_matches(it, tag) for it in {mail.tag for mail in unfiled}):
            return list(iter(lambda: self.take(tag), None))
        envelopes = list(unfiled)
        unfiled.clear()
        return envelopes

    def take(self, tag: Hashable) -> Envelope | None:
        """The earliest message with this tag, or with any if it is None."""
        unfiled, queues = self._unfiled, self._queues
        if not queues:
            if not unfiled:
                return None
            first = unfiled[0].tag
            if (tag is None and not isinstance(first, str)) or _matches(first, tag):
                return unfiled.popleft()
        while unfiled:
            queues[unfiled[0].tag].append((next(self._arrivals), unfiled.popleft()))
        if tag is None:
            readable = (name for name in queues if _matches(name, None))
            tag = min(readable, key=lambda name: queues[name][0][0], default=None)
        queue = queues.get(tag)
        if queue is None:
            return None
        if len(queue) == 1:
            del queues[tag]
        return queue.popleft()[1]
