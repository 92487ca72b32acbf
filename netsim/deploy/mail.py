"""What has reached a real site and waits to be used: messages, and its neighbours' rounds."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable
from typing import Any

from netsim.deploy.frames import Kind, Received
from netsim.deploy.link import Link
from netsim.site.port import Message
from netsim.site.steps import Step

RoundId = tuple[Step, int]  # a step, and a round's number within it
NEVER: RoundId = ((), -1)


class Mail:
    """Links keep order, so a neighbour's later round shows that an earlier one will not come."""

    def __init__(self) -> None:
        self.round = NEVER  # the latest that this site has sent
        # Neighbours that have been absent. Rounds wait for one again once it has caught up.
        self.down: set[Hashable] = set()
        self._messages: deque[tuple[Message, Link, int]] = deque()
        self._rounds: dict[Link, deque[Received]] = defaultdict(deque)
        self._reached: dict[Hashable, RoundId] = {}

    def put(self, link: Link, frame: Received, now: float) -> None:
        if frame.kind is Kind.MESSAGE:
            self._messages.append((Message(link.name, *frame.fields, now), link, frame.cost))  # type: ignore[call-arg]
            return
        round_id = _round_of(frame)
        self._reached[link.name] = round_id
        if round_id[0] >= self.round[0]:
            self.down.discard(link.name)
        if frame.kind is Kind.ROUND and round_id >= self.round:
            self._rounds[link].append(frame)
        else:
            link.release(frame.cost)

    def note_absence(self, peer: Hashable) -> None:
        self.down.add(peer)
        self._reached.pop(peer, None)

    def take(self, tag: Hashable) -> Message | None:
        for place, (message, link, cost) in enumerate(self._messages):
            if message.tag == tag if tag is not None else not _is_a_protocols(message.tag):
                del self._messages[place]
                link.release(cost)
                return message
        return None

    def awaits(self, peer: Hashable) -> bool:
        """Whether the present round should wait for this neighbour."""
        return peer not in self.down and self._reached.get(peer, NEVER) < self.round

    def close_round(self) -> dict[Hashable, Any]:
        """What came for the present round, by sender."""
        received = {}
        for link, frames in self._rounds.items():
            while frames and _round_of(frames[0]) <= self.round:
                frame = frames.popleft()
                link.release(frame.cost)
                if _round_of(frame) == self.round:
                    received[link.name] = frame.fields[2]
        return received


def _round_of(frame: Received) -> RoundId:
    return frame.fields[0], frame.fields[1]


def _is_a_protocols(tag: Hashable) -> bool:
    return isinstance(tag, str) and tag.startswith("netsim.")
