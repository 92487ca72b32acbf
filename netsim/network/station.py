"""One site's radio: its queue, and the protocols by which its frames get on the air."""

from __future__ import annotations

import random
from collections import deque
from collections.abc import Callable, Collection, Generator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from netsim.base.units import nanoseconds
from netsim.network.air import Air, Frame
from netsim.network.ledger import BUSY, COLLISION, CRASH, LOSS, QUEUE
from netsim.network.radio import ACK_BYTES, LEAST_EXPONENT, MOST_EXPONENT, SHORT_FRAME, Radio

T = TypeVar("T")
Steps = Generator[int, None, T]  # yields each time that it waits for, in nanoseconds


@dataclass(slots=True)
class Outgoing:
    """A message in a radio's queue."""

    receivers: Sequence[int]
    size: int
    unicast: bool
    content: Any  # which the radio never looks into
    stagger: float  # the most seconds that it first waits
    lost: dict[int, int] = field(default_factory=dict)  # the cause, by receiver
    aired: int = 0  # bytes that have been on the air at least once
    settled: bool = False  # its sender may still be waiting for the last acknowledgement


class Surroundings(Protocol):
    """What a station needs of the world. Causes of loss are rows of the ledger."""

    air: Air
    stations: list[Station]

    def now(self) -> int: ...

    def at(self, time: int, action: Callable[[Any], None], argument: Any) -> None: ...

    def hearers(self, site: int) -> Collection[int]:
        """The working radios that a frame from this site reaches now."""

    def obstacle(self, sender: int, receiver: int) -> int:
        """Why the receiver was not among them."""

    def on_frame(self, frame: Frame, message: Outgoing, length: int, fresh: int) -> None:
        """A frame of `length` bytes begins, `fresh` of them being the message's and not a retry."""

    def on_listening(self, site: int, message: Outgoing, until: int) -> None: ...

    def on_settled(self, message: Outgoing) -> None:
        """It has now reached each of its receivers, but for those that it has `lost`."""


class Station:
    """Sends its messages in turn, frame by frame."""

    def __init__(self, site: int, radio: Radio, world: Surroundings, seed: int) -> None:
        self.queue: deque[Outgoing] = deque()
        self._site, self._radio, self._world = site, radio, world
        self._times, self._attempts, self._capture = radio.timings, radio.attempts, radio.capture
        self._random = random.Random(seed).random
        self._access = {"ideal": self._ideal, "aloha": self._aloha, "csma": self._csma}[
            radio.access
        ]
        self._work: Steps[None] | None = None
        self._sending_until = 0
        self._resting_until = 0  # under the duty cycle
        self._gap_until = 0  # between two of its frames, in which it may still acknowledge
        self._answering_until = 0  # it owes an acknowledgement

    def send(self, message: Outgoing) -> None:
        limit = self._radio.queue
        if limit and sum(not held.settled for held in self.queue) >= limit:
            return self._settle(message, QUEUE)
        self.queue.append(message)
        if not self._work:
            self._work = self._empty_queue()
            self._world.at(self._world.now(), self._go_on, self._work)

    def switch_off(self) -> None:
        """All that it holds is lost, even a frame that is on the air."""
        self._work = None
        while self.queue:
            self._settle(self.queue.popleft(), CRASH)

    def _go_on(self, work: Steps[None]) -> None:
        if work is self._work:
            now = self._world.now()
            for time in work:
                if time > now:
                    return self._world.at(time, self._go_on, work)
            self._work = None

    def _empty_queue(self) -> Steps[None]:
        while self.queue:
            message = self.queue[0]
            if message.stagger:
                yield self._ready() + nanoseconds(self._random() * message.stagger)
            asks = message.unicast and self._attempts
            cause = yield from (self._send_until_answered if asks else self._send_once)(message)
            self._settle(message, cause)
            self.queue.popleft()

    def _ready(self) -> int:
        """The earliest time for a frame of its own."""
        return max(self._world.now(), self._resting_until, self._gap_until)

    def _settle(self, message: Outgoing, cause: int) -> None:
        if not message.settled:
            message.settled = True
            if cause:
                message.lost = dict.fromkeys(message.receivers, cause) | message.lost
            self._world.on_settled(message)

    # A message. Each of these returns the cause for which it gave up, or 0.

    def _send_once(self, message: Outgoing) -> Steps[int]:
        for carried, _ in self._radio.cut(message.size):
            length = self._radio.header_bytes + carried
            if not (yield from self._access(message, length, 0)):
                return BUSY
            frame = self._begin(message, length, carried)
            yield frame.end
            hearers = self._world.hearers(self._site)
            for site in message.receivers:
                if site not in message.lost and (cause := self._fate(frame, site, hearers)):
                    message.lost[site] = cause
            self._leave_gap(length)
        return 0

    def _send_until_answered(self, message: Outgoing) -> Steps[int]:
        [peer], world = message.receivers, self._world
        for carried, is_last in self._radio.cut(message.size):
            length = self._radio.header_bytes + carried
            for attempt in range(self._attempts):
                if not (yield from self._access(message, length, attempt)):
                    return BUSY
                frame = self._begin(message, length, 0 if attempt else carried)
                yield frame.end
                cause = self._fate(frame, peer, world.hearers(self._site))
                if is_last and not cause:
                    self._settle(message, 0)
                cause = yield from self._await_answer(message, world.stations[peer], cause)
                if not cause:
                    break
            else:
                return cause
            self._leave_gap(length)
        return 0

    def _await_answer(self, message: Outgoing, peer: Station, cause: int) -> Steps[int]:
        """Given what became of the frame, what became of it and its acknowledgement."""
        world = self._world
        start = world.now() + self._times.turnaround
        end = start + self._radio.airtime(ACK_BYTES)
        world.on_listening(self._site, message, end)
        if not cause:
            cause = yield from peer.answer(message, self._site, start, end)
        if cause:
            world.on_listening(self._site, message, end + self._times.backoff)
            yield end + self._times.backoff
        return cause

    def answer(self, message: Outgoing, asker: int, start: int, end: int) -> Steps[int]:
        """Acknowledge a frame, without sensing the channel, if the duty cycle allows."""
        world, self._answering_until = self._world, end
        yield start
        if self._site not in world.hearers(asker):
            return world.obstacle(asker, self._site)
        if self._sending_until > start:
            return COLLISION
        if self._resting_until > start:
            return BUSY
        frame = self._begin(message, ACK_BYTES, 0)
        yield end
        if self._site not in world.hearers(asker):
            return world.obstacle(asker, self._site)
        return self._fate(frame, asker, world.hearers(self._site))

    # A frame.

    def _begin(self, message: Outgoing, length: int, fresh: int) -> Frame:
        world, radio = self._world, self._radio
        now, span, hearers = world.now(), radio.airtime(length), world.hearers(self._site)
        if radio.access == "ideal":  # the schedule tells the others to sleep
            frame = Frame(self._site, [s for s in message.receivers if s in hearers], now + span)
        else:
            frame = world.air.begin(self._site, hearers, now, now + span)
        self._sending_until = frame.end
        self._resting_until = now + round(span / radio.duty_cycle)
        world.on_frame(frame, message, radio.preamble_bytes + length, fresh)
        message.aired += fresh
        return frame

    def _fate(self, frame: Frame, site: int, hearers_now: Collection[int]) -> int:
        if site not in frame.hearers or site not in hearers_now:
            return self._world.obstacle(frame.sender, site)
        if site in frame.spoiled:
            return COLLISION
        if site in frame.contested and not (self._capture and self._random() < self._capture):
            return COLLISION
        return LOSS if (noise := self._radio.frame_loss) and self._random() < noise else 0

    def _leave_gap(self, length: int) -> None:
        if self._radio.access == "csma":
            gap = self._times.long_gap if length > SHORT_FRAME else self._times.short_gap
            self._gap_until = self._world.now() + gap

    # Access. Each of these waits until the frame may begin, and returns whether it may at all.

    def _ideal(self, message: Outgoing, length: int, attempt: int) -> Steps[bool]:
        yield self._resting_until
        world, span = self._world, self._radio.airtime(length)
        hearers = world.hearers(self._site)
        receivers = [site for site in message.receivers if site in hearers]
        yield world.air.book(self._site, receivers, hearers, world.now(), span)
        return True

    def _aloha(self, message: Outgoing, length: int, attempt: int) -> Steps[bool]:
        if attempt:  # or else the frames that collided would meet again
            spread = self._radio.airtime(length) << min(attempt + 1, MOST_EXPONENT)
            yield self._ready() + int(self._random() * spread)
        while (ready := max(self._resting_until, self._answering_until)) > self._world.now():
            yield ready
        return True

    def _csma(self, message: Outgoing, length: int, attempt: int) -> Steps[bool]:
        """IEEE 802.15.4's unslotted CSMA-CA."""
        world, times = self._world, self._times
        for tries in range(1 + self._radio.backoffs):
            periods = int(self._random() * 2 ** min(LEAST_EXPONENT + tries, MOST_EXPONENT))
            start = self._ready() + periods * times.backoff
            yield start
            while self._resting_until > max(start, self._sending_until):  # from an ack meanwhile
                yield (start := self._resting_until + periods * times.backoff)
            world.on_listening(self._site, message, start + times.sensing)
            yield start + times.sensing
            if max(world.air.quiet_from[self._site], self._answering_until) <= start:
                yield start + times.sensing + times.turnaround
                return True
        return False
