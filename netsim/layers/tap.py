"""The layer that notes what a site sends."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from netsim.base.units import SECOND
from netsim.layers.layer import Layer
from netsim.layers.lying import Versions, meant_for
from netsim.site.heard import Heard
from netsim.site.payload import decoded, size_of
from netsim.site.port import PHASE, Port, Round

MOST_MESSAGES, MOST_BYTES = 1_000_000, 250_000_000  # a broadcast's bytes count once
FULL = (
    f"the tap was full, at {MOST_MESSAGES:,} messages or {MOST_BYTES // 10**6} MB, "
    "and noted no more"
)


class Overheard(NamedTuple):
    """A message that a tapped site sent, whether or not it arrived.

    Attributes:
        sender: The tapped site's id.
        receiver: The id of the site that it was for.
        time: When it was sent, in seconds.
        phase: The `site.phase` in which it was sent.
        tag: Its tag; or for a round, the call, step and round, such as ("mix", (3,), 0).
        payload: As the receiver decodes it. One object serves all of a broadcast.
    """

    sender: Hashable
    receiver: Hashable
    time: float
    phase: str
    tag: Hashable
    payload: Any


class TapLog:
    """What all the taps of a run have noted."""

    def __init__(self) -> None:
        self.messages: list[Overheard] = []
        self.bytes = 0

    @property
    def full(self) -> bool:
        return len(self.messages) >= MOST_MESSAGES or self.bytes >= MOST_BYTES


class Tap(Layer):
    def __init__(self, log: TapLog, inner: Port) -> None:
        super().__init__(inner)
        self._tap_log = log

    def post(self, peer: Hashable | None, payload: Any, tag: Hashable, size: int | None) -> None:
        self.inner.post(peer, payload, tag, size)
        self._note(self.view.neighbors if peer is None else (peer,), payload, tag, size)

    async def round(self, round: Round, payload: Any, size: int | None) -> Heard:
        tag = round.call, round.step, round.number
        self._note(self.view.in_round(round).neighbors, payload, tag, size)
        return await self.inner.round(round, payload, size)

    def _note(
        self, peers: Sequence[Hashable], payload: Any, tag: Hashable, size: int | None
    ) -> None:
        log, time = self._tap_log, self.now() / SECOND
        if log.full:
            return self.warn(FULL)
        log.bytes += size_of(payload) if size is None else size
        shared = decoded(payload)
        for peer in peers:
            own = decoded(meant_for(peer, payload)) if isinstance(payload, Versions) else shared
            log.messages.append(Overheard(self.view.id, peer, time, PHASE.get(), tag, own))
