"""Delivery in order and once, by acknowledgement and retry, over any links."""

from __future__ import annotations

import asyncio
import math
import struct
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from netsim.base.units import SECOND, nanoseconds
from netsim.layers.alarms import Alarm, Alarms
from netsim.layers.layer import Layer
from netsim.site.channel import Channel
from netsim.site.heard import Heard
from netsim.site.payload import Frozen, frozen_size, size_of
from netsim.site.port import PHASE, Round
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
LEAST_PATIENCE, MOST_PATIENCE = 16, 1024  # timeouts of silence, of four hops each, before a probe
LOOK_AGAIN = 0.5  # seconds, at a message that a lossless port is holding


def channel(site: Site, *, reliable: bool) -> AbstractAsyncContextManager[Channel]:
    """`async with channel(site, reliable=...)` gives a `Reliable`, or else the site itself."""
    return Reliable(site) if reliable else nullcontext(site)


@dataclass(slots=True)
class _Unacked:
    name: Hashable  # of the neighbour that it is for
    kind: int
    number: int
    payload: Any
    size: int  # with the header
    is_frozen: bool  # so that no try needs a copy
    tries: list[int]  # when each was posted
    was_held: bool  # it had yet to leave when its timer last ran out, or a lossless port has it
    is_awaited: bool = True  # until it is acknowledged or given up
    is_timed: bool = True  # False once it has been held, which says nothing of the next round trip


@dataclass(slots=True)
class _Peer:
    next_out: int = 0
    unacked: dict[int, _Unacked] = field(default_factory=dict)
    given_up: dict[int, _Unacked] | None = None  # when it was last suspected
    round_trip: float = 0  # seconds, smoothed
    deviation: float = 0
    usual: float = 0  # the round trip that the links promise,
    usual_for: int = -1  # for frames of this size
    incarnation: int = 0
    has_gaps: bool = False  # it restarted, and may wait for frames that its last life acknowledged
    next_in: int = 0

    def measure(self, seconds: float) -> None:
        """Take in a round trip, with TCP's weights (RFC 6298)."""
        error = seconds - (self.round_trip or seconds)
        self.deviation += (abs(error) - self.deviation) / 4
        self.round_trip = seconds - error * 7 / 8

    def give_up(self) -> None:
        for message in self.unacked.values():
            message.is_awaited = False
        self.given_up, self.unacked = self.unacked, {}


class _Waiter(NamedTuple):
    is_over: Callable[[], object]
    since: int
    timeout: float  # nanoseconds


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
        # By neighbour: the frames that came out of turn, and what came for rounds not yet closed.
        self._early: dict[Hashable, dict[int, tuple[int, Any]]] = {}
        self._rounds: defaultdict[Hashable, dict[Step, Any]] = defaultdict(dict)
        self._mail: list[tuple[Hashable, Any]] = []
        self._waiters: dict[asyncio.Future, _Waiter] = {}
        self._news_at = 0  # when something last came, or changed
        self._round: tuple[Step, Any] | None = None  # this site's latest
        self._heard_in_round: Container[Hashable] = ()  # the neighbours that send in it
        self._behind: set[Hashable] = set()  # those of them that have yet to reach it
        self._largest = 0  # bytes in one frame so far, which an ack may have to queue behind
        self._random = self.shared_stream("reliable", site.id, site.incarnation).random
        self._life, self._loop = site.incarnation, asyncio.get_running_loop()
        self._now, self._post = self.inner.now, self.inner.post
        self._retries = Alarms(self._now, self._retry)
        # No later than any waiter's timeout. It is left standing, since most waits end long before.
        self._alarm = Alarm(self._now, self._ring)

    async def __aenter__(self) -> Self:
        self._stop_serving = self.inner.serve(TAG, self._read)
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
            self._stop_serving()
            self._retries.stop()
            self._alarm.stop()
            for peer in self._peers.values():
                peer.give_up()

    def send(self, peer: Hashable, payload: Any) -> None:
        """Send to a neighbour, again and again until that is acknowledged."""
        if (size := frozen_size(payload)) is None:
            payload = self.pack(payload, ("reliable", peer))
        self._start(peer, DATA, payload, size)

    async def recv(self) -> tuple[Hashable, Any]:
        """The next (sender, payload)."""
        while not self._mail:
            await self._listen(None, lambda: self._mail)
        return self._mail.pop(0)

    async def round(self, round: Round, payload: Any, size: int | None) -> Heard:
        if not round.step:
            now = following(self._round[0] if self._round else None)
        else:
            now = (*round.step, round.number) if round.call == "mix" else round.step
        sent = self.pack(payload, ("reliable", round.call, round.name))
        self._round = now, sent
        view = self.view.in_round(round)
        size = size_of(self._round)  # nobody changes it, since a `Heard` hands out copies
        for name in view.neighbors:
            self._start(name, ROUND, self._round, size)
        names, came = view.in_neighbors, self._rounds
        self._heard_in_round = names
        self._behind = {name for name in names if max(came[name], default=()) < now}
        await self.idle_if_alone(hops=2)
        await self.wait(lambda: self._behind)
        received = {name: came[name].pop(now) for name in names if now in came[name]}
        for name, rounds in came.items():
            if rounds:
                came[name] = {later: x for later, x in rounds.items() if later > now}
        return view.heard(sent, received)

    async def wait(self, awaited: Callable[[], Iterable[Hashable]], hops: int = 0) -> None:
        """Until `awaited()` names only suspected neighbours. Silent ones are probed.

        If the wait is expected to take many `hops`, the first probe comes after half of them.
        """
        patience, suspected = min(max(LEAST_PATIENCE, hops // 8), MOST_PATIENCE), self.suspected
        while peers := set(awaited()) - suspected:
            # In the order of `neighbors`: that of a set of names differs between processes.
            first = next(filter(peers.__contains__, self._peers))
            timeout = patience * self._timeout(first)
            if not await self._listen(timeout, lambda: suspected.issuperset(awaited())):
                await self.await_quorum(1)  # a paused site has no use for the answer
                for peer in filter((set(awaited()) - suspected).__contains__, self._peers):
                    self.probe(peer)
                patience = min(2 * patience, MOST_PATIENCE)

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
                self._start(peer, PROBE, None, 0)

    async def _listen(self, timeout: float | None, is_over: Callable[[], object] = object) -> bool:
        """Until news after which `is_over()`. False after `timeout` seconds without any news."""
        future: asyncio.Future[bool] = asyncio.Future(loop=self._loop)
        now, ticks = self._now(), math.inf if timeout is None else nanoseconds(timeout)
        self._waiters[future] = _Waiter(is_over, now, ticks)
        self._alarm.set(now + ticks)
        try:
            return await future
        finally:
            del self._waiters[future]

    def _ring(self) -> None:
        now = self._now()
        for future, (_, since, timeout) in self._waiters.items():
            due = max(since, self._news_at) + timeout
            if due <= now and not future.done():
                future.set_result(False)
            elif now < due:
                self._alarm.set(due)

    def _tell(self) -> None:
        """There is news. Only a task that it is enough for is woken."""
        self._news_at = self._now()
        for future, waiter in self._waiters.items():
            if not future.done() and waiter.is_over():
                future.set_result(True)

    def _timeout(self, name: Hashable) -> float:
        peer = self._peers[name]
        if peer.usual_for != self._largest:
            peer.usual_for = self._largest
            peer.usual = self.site.prior.round_trip(self.site.id, name, self._largest)
        least, measured = 2 * peer.usual, peer.round_trip + 4 * peer.deviation
        return (measured if measured > least else least) + 1e-6

    def _start(self, name: Hashable, kind: int, payload: Any, frozen: int | None = None) -> None:
        """`frozen` is the payload's size, if nothing in it will be changed."""
        peer = self._peers[name]
        size = HEADER.size + (size_of(payload) if frozen is None else frozen)
        number, peer.next_out = peer.next_out, peer.next_out + 1
        if size > self._largest:
            self._largest = size
        is_frozen = frozen is not None
        self._attempt(_Unacked(name, kind, number, payload, size, is_frozen, [], self.is_lossless))

    def _attempt(self, message: _Unacked) -> None:
        name, number = message.name, message.number
        unacked = self._peers[name].unacked
        kind = message.kind + len(message.tries) % TRIES_TOLD * KINDS
        lowest = next(iter(unacked)) if unacked else number
        frame = HEADER.pack(kind, self._life, number, lowest), message.payload
        self._post(name, Frozen(frame) if message.is_frozen else frame, TAG, message.size)
        if name not in self.suspected:
            message.tries.append(now := self._now())
            unacked[number] = message
            self._await_ack(message, now)

    def _await_ack(self, message: _Unacked, now: int) -> None:
        """Without the jitter, two sites whose messages collided would send again in step."""
        wait = self._timeout(message.name)
        if len(message.tries) > 1:
            wait *= min(GROWTH ** (len(message.tries) - 1), LONGEST_WAIT / JITTER)
        wait *= JITTER ** self._random()
        if message.was_held and self.is_lossless:
            wait = max(wait, LOOK_AGAIN)
        self._retries.set(now + round(wait * SECOND), message)

    def _retry(self, message: _Unacked) -> None:
        name, posted, now = message.name, message.tries[-1], self._now()
        too_soon = now - posted + 1 < self._timeout(name) * SECOND  # which has since grown
        was_held, message.was_held = message.was_held, self.is_under_way(name, posted)
        message.is_timed &= not message.was_held
        if too_soon or was_held or message.was_held:
            self._await_ack(message, now)
        elif len(message.tries) < self._attempts:
            with self.site.phase("reliable.retry"):
                self._attempt(message)
        else:
            self._peers[name].give_up()
            self.suspected.add(name)
            self.on_change(name)
            self._tell()

    def _read(self, name: Hashable, frame: tuple[bytes, Any]) -> None:
        header, payload = frame
        kind, incarnation, number, extra = HEADER.unpack(header)
        earlier, kind = kind // KINDS, kind % KINDS
        peer = self._peers[name]
        if incarnation < peer.incarnation:
            return
        back = incarnation > peer.incarnation
        if back:
            peer.incarnation, peer.next_in, peer.has_gaps = incarnation, 0, True
            self._early.pop(name, None)
            self._rounds.pop(name, None)
            if name in self._heard_in_round:
                self._behind.add(name)
        if kind == ACK and extra == self._life:
            self._take_ack(peer, number, earlier)
            if name in self.suspected:  # only an ack shows that both directions work
                self.suspected.remove(name)
                back = True
            if peer.has_gaps and not peer.unacked:
                peer.has_gaps = False
                self.probe(name)  # its header says that nothing earlier will come
        if back:
            if self._round:
                with self.site.phase("reliable.retry"):
                    self._start(name, ROUND, self._round)
            self.on_change(name)
        is_news = back or kind >= DATA
        if kind != ACK:
            ack = Frozen(
                (HEADER.pack(ACK + earlier * KINDS, self._life, number, incarnation), None)
            )
            outer = PHASE.set("reliable.ack")
            self._post(name, ack, TAG, HEADER.size)
            PHASE.reset(outer)
            if name in self.suspected:  # it may be waiting for what this site gave up on
                self.probe(name)
            is_news |= self._accept(name, number, extra, (kind, payload))
        if is_news:
            self._tell()

    def _take_ack(self, peer: _Peer, number: int, earlier: int) -> None:
        message = peer.unacked.pop(number, None)
        if not peer.unacked:
            peer.unacked.clear()  # which gives its table back; most links are used only once
        if message and 4 * len(message.tries) > self._attempts:
            self._attempts = max(self._attempts, min(4 * len(message.tries), MOST_ATTEMPTS))
        if message := message or (peer.given_up or {}).pop(number, None):
            message.is_awaited = False
            tries = message.tries[earlier::TRIES_TOLD]
            if tries and message.is_timed and not self.is_lossless:
                peer.measure((self._now() - tries[-1]) / SECOND)

    def _accept(self, name: Hashable, number: int, lowest: int, frame: tuple[int, Any]) -> bool:
        """Pass on what is now in order, and say whether there was any."""
        peer, passed = self._peers[name], False
        if number == peer.next_in and name not in self._early:
            return self._pass_on(name, number, *frame)
        early = self._early.setdefault(name, {})
        if number >= peer.next_in:
            early[number] = frame
        for due in sorted(early):
            if due > max(peer.next_in, lowest):
                break
            passed |= self._pass_on(name, due, *early.pop(due))
        if not early:
            del self._early[name]
        return passed

    def _pass_on(self, name: Hashable, number: int, kind: int, payload: Any) -> bool:
        self._peers[name].next_in = number + 1
        if kind == DATA:
            self.on_message(name, payload)
        elif kind == ROUND:
            self._rounds[name][payload[0]] = payload[1]
            if self._round and payload[0] >= self._round[0]:
                self._behind.discard(name)
        return kind != PROBE


class _OwnSteps(Steps):
    """Its rounds are apart from the site's. With no step, each round follows the last."""

    def begin(self, step: Step | int | None) -> Step:
        return () if step is None else as_step(step)
