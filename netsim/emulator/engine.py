"""What an emulation needs of whatever moves its rounds, and the engine that defines them."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from netsim.emulator.envelope import NEVER, Envelope, RoundId
from netsim.emulator.host import Host
from netsim.emulator.rounds import Call, Rounds
from netsim.emulator.transport import Transport
from netsim.site.payload import copied
from netsim.site.port import PHASE, Encoding, Round, View
from netsim.site.recursion import Recursion, Repetition
from netsim.site.steps import Step


class Wait(NamedTuple):
    """A round that a site has sent, and that is still open."""

    call: str
    round_id: RoundId
    peers: list[int]


class Engine(ABC):
    """`views` are by site. A call's future gives its result; cancel it only with `abandon`."""

    def __init__(self, transport: Transport, views: list[View]) -> None:
        self.transport, self.views = transport, views
        self.fallbacks: Counter[str] = Counter()  # calls that went by messages, by reason
        self.spent = np.zeros(1, np.int64)  # bytes on the wire; kept only under a budget

    @abstractmethod
    def round(self, host: Host, round: Round, payload: Any, size: int | None) -> asyncio.Future:
        """Its result is a `Heard`, or a function that makes one."""

    @abstractmethod
    def mix(
        self, host: Host, first: Round, x: np.ndarray, encoding: Encoding | None
    ) -> asyncio.Future: ...

    @abstractmethod
    def abandon(self, host: Host, future: asyncio.Future) -> None:
        """The task that awaited this call was cancelled."""

    @abstractmethod
    def stop(self, host: Host) -> None:
        """The site has just crashed or returned."""

    @abstractmethod
    def restart(self, host: Host) -> None: ...

    @abstractmethod
    def note_pause(self, host: Host) -> None:
        """The site has just been paused, or let go on."""

    @abstractmethod
    def down(self, host: Host) -> Iterable[int]:
        """The neighbours that it knows to have stopped."""

    @abstractmethod
    def wait_of(self, host: Host) -> Wait | None: ...

    @abstractmethod
    def save_site(self, host: Host) -> Any:
        """What a checkpoint needs of a site that is between two calls."""

    @abstractmethod
    def restore_site(self, host: Host, saved: Any) -> None: ...

    # The rest is for an engine that is not always level with the clock.

    fused_messages = 0

    def send(self, links: Sequence[int], envelope: Envelope) -> None:
        """A message that is no part of a round."""
        self.transport.send(links, envelope)

    def collect(self, host: Host, *, to_wait: bool = False) -> None:  # noqa: B027
        """Bring a site's inbox up to date. If it is `to_wait` for a message, keep it so."""

    def recurs(self, recursion: Recursion) -> bool:
        return False

    def recur(self, host: Host, recursion: Recursion, first: Step, x: Any) -> asyncio.Future:
        raise NotImplementedError

    def repeat(self, host: Host, it: Repetition, x: np.ndarray) -> asyncio.Future | None:
        """Its result is as that of `Port.repeat`. None leaves it all to the site."""
        return None

    def last_step(self, host: Host) -> Step:
        """The step that a recursion has reached."""
        raise NotImplementedError

    def settle(self, host: Host | None = None) -> None:  # noqa: B027
        """Take back what was worked out ahead of the clock; with `host`, if that is part of it."""

    def deliver_due(self) -> None:  # noqa: B027
        """Count all that has arrived by now."""

    def unstall(self) -> None:  # noqa: B027
        """Put on the agenda all that was put off."""

    def refresh(self) -> None:  # noqa: B027
        """The transport's cuts, rules or trace may have changed."""

    def save(self) -> Any:
        """Its totals, for a checkpoint."""
        return self.fallbacks, self.fused_messages, self.spent.item()

    def restore(self, saved: Any) -> None:
        self.fallbacks, self.fused_messages, self.spent[0] = saved


class MessageEngine(Engine):
    """Each site has its `Rounds`. `reason` says why the run can't have the fast engine."""

    def __init__(self, transport: Transport, views: list[View], reason: str) -> None:
        super().__init__(transport, views)
        self.rounds = [Rounds(host, transport, views[host.index]) for host in transport.hosts]
        self._reason = reason
        transport.on_round = [own.arrive for own in self.rounds]

    def round(self, host: Host, round: Round, payload: Any, size: int | None) -> asyncio.Future:
        return self._begin(host, round, copied(payload), round.number + 1, False, size, None)

    def mix(
        self, host: Host, first: Round, x: np.ndarray, encoding: Encoding | None
    ) -> asyncio.Future:
        return self._begin(host, first, x.copy(), first.total, True, None, encoding)

    def _begin(self, host: Host, first: Round, value: Any, end: int, *how: Any) -> asyncio.Future:
        if not first.number:
            self.fallbacks[self._reason] += 1
        future, account = self.transport.loop.future(), self.transport.account(PHASE.get())
        call = Call(future, account, first, value, first.number, end, *how)
        try:
            self.rounds[host.index].begin(call)
        except BaseException:
            self.abandon(host, future)
            raise
        return future

    def abandon(self, host: Host, future: asyncio.Future) -> None:
        own = self.rounds[host.index]
        if own.call and own.call.future is future:
            own.abandon()

    def stop(self, host: Host) -> None:
        self.rounds[host.index].stop()

    def restart(self, host: Host) -> None:
        self.rounds[host.index].last = NEVER

    def note_pause(self, host: Host) -> None:
        self.rounds[host.index].advance()

    def down(self, host: Host) -> Iterable[int]:
        return self.rounds[host.index].detector.down

    def wait_of(self, host: Host) -> Wait | None:
        own = self.rounds[host.index]
        return Wait(own.call.first.call, own.last, sorted(own.waiting)) if own.call else None

    def save_site(self, host: Host) -> Any:
        own = self.rounds[host.index]
        return own.last, own.detector

    def restore_site(self, host: Host, saved: Any) -> None:
        own = self.rounds[host.index]
        own.last, own.detector = saved
