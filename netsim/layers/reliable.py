"""Delivery in order and once, by acknowledgement and retry, over any links."""

from __future__ import annotations

import asyncio
import struct
from collections.abc import Callable, Hashable, Iterable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any, Self

from netsim.base.units import SECOND
from netsim.layers.layer import Layer
from netsim.site.channel import Channel
from netsim.site.heard import Heard
from netsim.site.payload import size_of
from netsim.site.port import Round
from netsim.site.site import Site
from netsim.site.steps import Step, Steps, as_step, following

TAG = "netsim.reliable"
# Kind, the sender's incarnation, a number, and: in an ack, the incarnation that it answers; in the
# rest, the lowest number that the sender has not given up on. Above the kind's two bits stands the
# count of earlier tries. An ack repeats it, so that even a late one measures a round trip.
HEADER = struct.Struct("<BHII")
ACK, PROBE, DATA, ROUND = range(4)
KINDS, TRIES_TOLD = 4, 64
MOST_ATTEMPTS = 2000
GROWTH, JITTER, LONGEST_WAIT = 1.25, 1.25, 4  # the last in timeouts, with the jitter
LOOK_AGAIN = 0.5  # seconds, at a message that a lossless port is holding


def channel(site: Site, *, reliable: bool) -> AbstractAsyncContextManager[Channel]:
    """`async with channel(site, reliable=...)` gives a `Reliable`, or else the site itself."""
    return Reliable(site) if reliable else nullcontext(site)


@dataclass(slots=True)
class _Unacked:
    kind: int
    number: int
    payload: Any
    tries: list[int]  # when each was posted
    timer: asyncio.TimerHandle | None = None
    was_held: bool = False  # it had yet to leave when its timer last ran out
    is_timed: bool = True  # False once it has been held, which says nothing of the next round trip


@dataclass
class _Peer:
    next_out: int = 0
    unacked: dict[int, _Unacked] = field(default_factory=dict)
    given_up: dict[int, _Unacked] = field(default_factory=dict)  # when it was last suspected
    round_trip: float = 0  # seconds, smoothed
    deviation: float = 0
    incarnation: int = 0
    has_gaps: bool = False  # it restarted, and may wait for frames that its last life acknowledged
    next_in: int = 0
    early: dict[int, tuple[int, Any]] = field(default_factory=dict)
    rounds: dict[Step, Any] = field(default_factory=dict)

    def measure(self, seconds: float) -> None:
        """Take in a round trip, with TCP's weights (RFC 6298)."""
        error = seconds - (self.round_trip or seconds)
        self.deviation += (abs(error) - self.deviation) / 4
        self.round_trip = seconds - error * 7 / 8

    def give_up(self) -> None:
        for message in self.unacked.values():
            if message.timer:
                message.timer.cancel()
        self.given_up, self.unacked = self.unacked, {}


class Reliable(Channel, Layer):
    """Delivers each message once and in order, by acknowledging and resending.

    Use it as `async with Reliable(site) as link`, at every site. `link` has a site's `mix`,
    `gather` and `exchange`. Each message grows by 11 bytes, and the ledger counts the further
    messages in the phases reliable.ack, reliable.retry and reliable.probe.

    The timeout is twice the link's usual round trip, or longer if acks have been taking longer. The
    waits between tries grow from one timeout to four, and vary at random. A message that has yet to
    leave the site is not sent again.

    After `attempts` tries a neighbour is suspected, and nothing waits for it until it answers
    again. `attempts` grows to four times the most that a message has needed, which keeps a network
    together at 80% loss. At 90% it falls apart, with a warning.

    Attributes:
        suspected: The neighbours that it has stopped waiting for.
    """

    def __init__(self, site: Site, attempts: int = 20) -> None:
        if site.port.view.present:
            raise ValueError("reliable delivery needs neighbours that stay, and these sites move")
        if site.port.view.neighbors != site.port.view.in_neighbors:
            raise ValueError("reliable delivery needs links in both directions")
        super().__init__(site.port)
        self.site, self.port, self.steps = site, self, _OwnSteps()
        self.suspected: set[Hashable] = set()
        self.on_message: Callable[[Hashable, Any], None] = lambda *mail: self._mail.append(mail)
        self.on_change: Callable[[Hashable], None] = lambda peer: None  # lost, back or restarted
        self._attempts = attempts
        self._peers = {peer: _Peer() for peer in self.view.neighbors}
        self._mail: list[tuple[Hashable, Any]] = []
        self._news = asyncio.Event()
        self._round: tuple[Step, Any] | None = None  # this site's latest
        self._largest = 0  # bytes in one frame so far, which an ack may have to queue behind
        self._random = self.shared_stream("reliable", site.id, site.incarnation).random

    async def __aenter__(self) -> Self:
        self._server = asyncio.create_task(self._serve())
        return self

    async def __aexit__(self, failure: type | None, *_: object) -> None:
        """Stay until all that was sent is settled, and neighbours have stopped asking for acks."""
        self.on_change = lambda peer: None
        if not failure and self._peers and len(self.suspected) == len(self._peers):
            self.site.warn("a site had lost touch with all its neighbours, and ended alone")
        try:
            while not failure and self._peers:
                heard = await self._listen(LONGEST_WAIT * max(map(self._timeout, self._peers)))
                if not (heard or any(peer.unacked for peer in self._peers.values())):
                    break
        finally:
            self._server.cancel()
            for peer in self._peers.values():
                peer.give_up()

    def send(self, peer: Hashable, payload: Any) -> None:
        """Send to a neighbour, again and again until that is acknowledged."""
        self._start(peer, DATA, self.pack(payload, ("reliable", peer)))

    async def recv(self) -> tuple[Hashable, Any]:
        """The next (sender, payload)."""
        while not self._mail:
            await self._listen(None)
        return self._mail.pop(0)

    async def round(self, round: Round, payload: Any, size: int | None) -> Heard:
        if not round.step:
            now = following(self._round[0] if self._round else None)
        else:
            now = (*round.step, round.number) if round.call == "mix" else round.step
        sent = self.pack(payload, ("reliable", round.call, round.name))
        self._round = now, sent
        view = self.view.in_round(round)
        for name in view.neighbors:
            self._start(name, ROUND, self._round)
        peers = [(name, self._peers[name]) for name in view.in_neighbors]
        await self.idle_if_alone(hops=2)
        await self.wait(lambda: [n for n, p in peers if not any(s >= now for s in p.rounds)])
        received = {name: peer.rounds[now] for name, peer in peers if now in peer.rounds}
        for peer in self._peers.values():
            peer.rounds = {later: x for later, x in peer.rounds.items() if later > now}
        return view.heard(sent, received)

    async def wait(self, awaited: Callable[[], Iterable[Hashable]]) -> None:
        """Until `awaited()` names only suspected neighbours. Silent ones are probed."""
        patience = 16
        while peers := set(awaited()) - self.suspected:
            # In the order of `neighbors`: that of a set of names differs between processes.
            first = next(peer for peer in self._peers if peer in peers)
            if not await self._listen(patience * self._timeout(first)):
                await self.await_quorum(1)  # a paused site has no use for the answer
                for peer in filter(peers.__contains__, self._peers):
                    self.probe(peer)
                patience = min(2 * patience, 1024)

    async def idle_if_alone(self, hops: int) -> None:
        """Cut off from everyone, a site would spend all its steps before word could reach it."""
        if self._peers and len(self.suspected) == len(self._peers):
            await self._listen(hops * self.site.prior.longest_delay(self._largest))

    def expect(self, size: int) -> None:
        """Allow time for a neighbour to send so many bytes before it answers."""
        self._largest = max(self._largest, size)

    def probe(self, peer: Hashable) -> None:
        """Ask for an ack, to learn whether the neighbour is there."""
        if not self._peers[peer].unacked:
            with self.site.phase("reliable.probe"):
                self._start(peer, PROBE, None)

    async def _listen(self, timeout: float | None) -> bool:
        self._news.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                return await self._news.wait()
        return False

    def _timeout(self, name: Hashable) -> float:
        peer, usual = (
            self._peers[name],
            self.site.prior.round_trip(self.site.id, name, self._largest),
        )
        return max(2 * usual, peer.round_trip + 4 * peer.deviation) + 1e-6

    def _start(self, name: Hashable, kind: int, payload: Any) -> None:
        peer = self._peers[name]
        number, peer.next_out = peer.next_out, peer.next_out + 1
        self._largest = max(self._largest, HEADER.size + size_of(payload))
        self._attempt(name, _Unacked(kind, number, payload, []))

    def _attempt(self, name: Hashable, message: _Unacked) -> None:
        unacked, number = self._peers[name].unacked, message.number
        kind = message.kind + len(message.tries) % TRIES_TOLD * KINDS
        header = HEADER.pack(kind, self.site.incarnation, number, next(iter(unacked), number))
        self.site.send(name, (header, message.payload), TAG)
        if name not in self.suspected:
            message.tries.append(self.now())
            unacked[number] = message
            self._await_ack(name, message)

    def _await_ack(self, name: Hashable, message: _Unacked) -> None:
        """Without the jitter, two sites whose messages collided would send again in step."""
        wait = self._timeout(name) * min(GROWTH ** (len(message.tries) - 1), LONGEST_WAIT / JITTER)
        wait *= JITTER ** self._random()
        if self.is_lossless and message.was_held:
            wait = max(wait, LOOK_AGAIN)
        message.timer = asyncio.get_running_loop().call_later(wait, self._retry, name, message)

    def _retry(self, name: Hashable, message: _Unacked) -> None:
        posted = message.tries[-1]
        too_soon = self.now() - posted + 1 < self._timeout(name) * SECOND  # which has since grown
        was_held, message.was_held = message.was_held, self.is_under_way(name, posted)
        message.is_timed &= not message.was_held
        if too_soon or was_held or message.was_held:
            self._await_ack(name, message)
        elif len(message.tries) < self._attempts:
            with self.site.phase("reliable.retry"):
                self._attempt(name, message)
        else:
            self._peers[name].give_up()
            self.suspected.add(name)
            self.on_change(name)
            self._news.set()

    async def _serve(self) -> None:
        life = self.site.incarnation
        while True:
            name, _, (header, payload), _ = await self.site.recv(TAG)
            kind, incarnation, number, extra = HEADER.unpack(header)
            earlier, kind = divmod(kind, KINDS)
            peer = self._peers[name]
            if incarnation < peer.incarnation:
                continue
            back = incarnation > peer.incarnation
            if back:
                peer.incarnation, peer.next_in, peer.early, peer.rounds = incarnation, 0, {}, {}
                peer.has_gaps = True
            if kind == ACK and extra == life:
                self._take_ack(peer, number, earlier)
                back |= name in self.suspected
                self.suspected.discard(name)  # only an ack shows that both directions work
                if peer.has_gaps and not peer.unacked:
                    peer.has_gaps = False
                    self.probe(name)  # its header says that nothing earlier will come
            if back:
                if self._round:
                    with self.site.phase("reliable.retry"):
                        self._start(name, ROUND, self._round)
                self.on_change(name)
            if kind != ACK:
                with self.site.phase("reliable.ack"):
                    ack = HEADER.pack(ACK + earlier * KINDS, life, number, incarnation)
                    self.site.send(name, (ack, None), TAG)
                if name in self.suspected:  # it may be waiting for what this site gave up on
                    self.probe(name)
                self._accept(name, number, extra, (kind, payload))
            if kind in (DATA, ROUND) or back:
                self._news.set()

    def _take_ack(self, peer: _Peer, number: int, earlier: int) -> None:
        if message := peer.unacked.pop(number, None):
            self._attempts = max(self._attempts, min(4 * len(message.tries), MOST_ATTEMPTS))
        if message := message or peer.given_up.pop(number, None):
            if message.timer:
                message.timer.cancel()
            tries = message.tries[earlier::TRIES_TOLD]
            if tries and message.is_timed and not self.is_lossless:
                peer.measure((self.now() - tries[-1]) / SECOND)

    def _accept(self, name: Hashable, number: int, lowest: int, frame: tuple[int, Any]) -> None:
        peer = self._peers[name]
        if number >= peer.next_in:
            peer.early[number] = frame
        for due in sorted(peer.early):
            if due > max(peer.next_in, lowest):
                break
            peer.next_in = due + 1
            kind, payload = peer.early.pop(due)
            if kind == DATA:
                self.on_message(name, payload)
            elif kind == ROUND:
                peer.rounds[payload[0]] = payload[1]
            if kind != PROBE:
                self._news.set()


class _OwnSteps(Steps):
    """Its rounds are apart from the site's. With no step, each round follows the last."""

    def begin(self, step: Step | int | None) -> Step:
        return () if step is None else as_step(step)
