"""All that passes between this site and one neighbour, over however many connections.

Frames are numbered and kept until the neighbour's receipt, so a break loses nothing, unless the
neighbour restarts or is given up. A paused site gives nobody up, so its program simply waits.
"""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from netsim.deploy.frames import NO_LIFE, Kind, Life, Received, read_frame, write_frame
from netsim.deploy.roster import Roster, differences
from netsim.deploy.sent_log import SentLog
from netsim.deploy.switchboard import Connection
from netsim.deploy.values import Values

BACKLOG = 4  # times `message_limit`: what may wait for a neighbour, and from it
# Seconds. A receipt covers many frames, and follows whatever the site says at once in reply.
RECEIPT_DELAY = 0.2


class Listener(Protocol):
    """What a link tells its site, always on the site's loop."""

    paused: bool
    begun: dict[int, Life]  # the latest life of each neighbour that has shown that it runs
    tell: Callable[[str], None]

    def on_frame(self, link: Link, frame: Received) -> None:
        """It must `release` the frame's cost once the frame is used."""

    def on_connection(self, link: Link, after_gap: bool) -> None: ...
    def on_break(self, link: Link) -> None: ...
    def on_absence(self, link: Link) -> None:
        """The neighbour has finished, restarted or been away too long."""

    def on_receipt(self, link: Link, notes: dict[str, Any]) -> None: ...


@dataclass(slots=True)
class _Unconfirmed:
    number: int
    frame: bytes
    notes: dict[str, Any]  # for the log
    time: int
    has_left: bool = False


class Link:
    """Only `read` runs outside the site's loop."""

    def __init__(
        self, peer: int, roster: Roster, life: Life, values: Values, log: SentLog, site: Listener
    ) -> None:
        self.index, self.name = peer, roster.topology.ids[peer]
        self.connection: Connection | None = None  # once the neighbour has greeted on it
        self.trouble = self.objection = ""  # why it can't be dialled, or was refused
        self.finished = self.given_up = False
        self._roster, self._own_life = roster, life
        self._values, self._log, self._site = values, log, site
        self._loop = asyncio.get_running_loop()
        self._caller: Connection | None = None  # which has yet to greet
        self._life = NO_LIFE  # the neighbour's
        self._running = False  # whether this site's program runs
        self._closed = False
        self._patience: asyncio.TimerHandle | None = None
        self._outbox: deque[_Unconfirmed] = deque()
        self._sent = self._outbox_bytes = 0
        self._has_gap = False  # whether frames were dropped since the last connection
        self._seen = self._receipted = 0  # numbers of the neighbour's frames
        self._receipt: asyncio.TimerHandle | None = None
        self._unread = 0  # bytes
        self._room = threading.Condition()

    @property
    def is_awaited(self) -> bool:
        """Whether the neighbour is here, or has been away for less than the timeout."""
        return bool(self.connection or self._patience)

    # Sending.

    def send(self, kind: Kind, content: bytes, notes: dict[str, Any], now: int) -> None:
        """Numbered, and sent once the neighbour can be reached."""
        if self.finished or self.given_up:
            self._has_gap = True
            return
        if self._outbox_bytes > BACKLOG * self._values.limit and kind is not Kind.DONE:
            self._site.tell(f"dropped messages for {self.name}, which has too many waiting")
            return
        self._sent += 1
        waiting = _Unconfirmed(self._sent, write_frame(kind, self._sent, content), notes, now)
        self._outbox.append(waiting)
        self._outbox_bytes += len(waiting.frame)
        if self.connection:
            self._transmit(self.connection, waiting)

    def say(self, kind: Kind, *fields: Any, number: int = 0, on: Connection | None = None) -> None:
        """A frame that matters only on the present connection."""
        if connection := on or self.connection:
            self._write(connection, write_frame(kind, number, self._values.encode(fields)), {})

    @property
    def oldest_unconfirmed(self) -> int | None:
        """When the earliest frame was sent that the neighbour has not seen."""
        return self._outbox[0].time if self._outbox else None

    def _transmit(self, connection: Connection, waiting: _Unconfirmed) -> None:
        self._write(connection, waiting.frame, {**waiting.notes, "again": waiting.has_left})
        waiting.has_left = True

    def _write(self, connection: Connection, frame: bytes, notes: dict[str, Any]) -> None:
        self._log.write(self.name, frame, notes)
        connection.write(frame)

    def _drop_outbox(self) -> None:
        self._outbox.clear()
        self._outbox_bytes, self._has_gap = 0, True

    # Receiving.

    def read(self, connection: Connection, frames: Iterator[bytes]) -> None:
        """Decode frames for the loop. While too much is unread, read no more."""
        if not self._roster.dials(self.index):
            self._on_loop(self._await_greeting, connection)
        else:  # nothing leaves, or is logged, until the other end has proved who it is
            frames = self._once_answered(connection, frames)
        for data in frames:
            frame = read_frame(data, self._values)
            with self._room:
                while self._unread > BACKLOG * self._values.limit and not connection.closed:
                    self._on_loop(self._site.tell, f"{self.name} sends more than this site reads")
                    self._room.wait(1)
                self._unread += frame.cost
            self._on_loop(self._receive, connection, frame)
        self._on_loop(self._lose, connection)

    def release(self, cost: int) -> None:
        with self._room:
            self._unread -= cost
            self._room.notify_all()

    def _once_answered(self, connection: Connection, frames: Iterator[bytes]) -> Iterator[bytes]:
        if (first := next(frames, None)) is not None:
            self._on_loop(self._await_greeting, connection)
            yield first
            yield from frames

    def _on_loop(self, call: Callable[..., None], *arguments: Any) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(call, *arguments)

    def _receive(self, connection: Connection, frame: Received) -> None:
        if connection is not self.connection:
            if not connection.closed:
                self._admit(connection, frame)
        elif frame.kind is Kind.RECEIPT:
            self._confirm(frame.number)
        elif self._is_old(frame):
            pass
        elif frame.kind in (None, Kind.HELLO, Kind.CHECK):
            reason = frame.fields[0] if frame.kind is None else "it is a second greeting"
            self._site.tell(f"refused a frame from {self.name}: {reason}")
        elif frame.kind is Kind.DONE:
            self.send_receipt(self._seen)
            self.end()
        else:
            return self._site.on_frame(self, frame)
        self.release(frame.cost)

    def _is_old(self, frame: Received) -> bool:
        """Whether it came before, on another connection. If not, a receipt is now due."""
        if frame.number > self._seen:
            self._seen, self._site.begun[self.index] = frame.number, self._life
            self._plan_receipt()
            return False
        return bool(frame.number)

    def _plan_receipt(self) -> None:
        if self._running and not self._receipt and self._seen > self._receipted:
            self._receipt = self._loop.call_later(RECEIPT_DELAY, self.send_receipt, self._seen)

    def send_receipt(self, number: int | None = None) -> None:
        """For frames up to `number`, by default all. A receipt shows that this site runs."""
        if self._running:
            self._plan_receipt_after(min(self._seen, number or self._seen))
            self.say(Kind.RECEIPT, number=self._receipted)

    def _plan_receipt_after(self, receipted: int) -> None:
        if self._receipt:
            self._receipt.cancel()
        self._receipt, self._receipted = None, receipted
        self._plan_receipt()

    def _confirm(self, number: int) -> None:
        self._site.begun[self.index] = self._life
        while self._outbox and self._outbox[0].number <= number:
            confirmed = self._outbox.popleft()
            self._outbox_bytes -= len(confirmed.frame)
            self._site.on_receipt(self, confirmed.notes)

    # Connections.

    def begin(self) -> None:
        """This site's program starts."""
        self._running = True
        self._plan_receipt()
        self.be_patient()

    def be_patient(self) -> None:
        """If the neighbour is away, allow it a whole timeout from now."""
        if self._patience:
            self._patience.cancel()
        if self._running and not (self.connection or self.given_up):
            self._patience = self._loop.call_later(self._roster.timeout, self._give_up)

    def end(self) -> None:
        """The neighbour's program has returned."""
        self.finished = True
        self._absent()

    def close(self) -> None:
        self.finished = self._closed = True
        self._running = False
        for timer in filter(None, (self._patience, self._receipt)):
            timer.cancel()
        for connection in filter(None, (self._caller, self.connection)):
            self._lose(connection)

    def _await_greeting(self, connection: Connection) -> None:
        if self._caller:
            self._caller.close()
        self._caller = connection
        if self._closed:
            return connection.close()
        self.say(Kind.HELLO, self._roster.terms, self._own_life, self._begun, on=connection)

    @property
    def _begun(self) -> Life:
        return self._site.begun.get(self.index, NO_LIFE)

    def _admit(self, connection: Connection, frame: Received) -> None:
        self._caller = None
        if frame.kind is Kind.CHECK:
            self._site.tell(f"{self.name} has checked its connection to this site")
            return connection.close()
        if objection := self._objection(frame):
            self.objection = objection
            self._site.tell(f"refused {self.name}: {objection}")
            return connection.close()
        life, before = frame.fields[1], self._life
        if self.connection:
            self.connection.close()
        if self._patience:
            self._patience.cancel()
        self.connection, self._patience, self.given_up = connection, None, False
        self.trouble, self.objection, connection.was_admitted = "", "", True
        if life != before:
            self._life, self.finished = life, False
            self._seen = 0
        if before == NO_LIFE:
            self._site.tell(f"{self.name} is connected")
        elif life.incarnation > before.incarnation:
            self._site.tell(f"{self.name} has restarted")
            self._absent()
        else:
            self._site.tell(f"{self.name} is back")
        for waiting in self._outbox:
            self._transmit(connection, waiting)
        self._plan_receipt_after(0)  # the last receipt may have been lost
        had_gap, self._has_gap = self._has_gap, False
        self._site.on_connection(self, had_gap)

    def _objection(self, frame: Received) -> str | None:
        """Each end has both greetings, so the neighbour comes to the same verdict by itself."""
        if frame.kind is None:
            return f"its first frame is no greeting: {frame.fields[0]}"
        if frame.kind is not Kind.HELLO:
            return "its first frame is no greeting"
        terms, life, own_begun = frame.fields
        if differing := differences(self._roster.terms, terms, "there"):
            return f"it runs another scenario: {differing}"
        if life.forgets(self._begun):
            return "it has started afresh in the middle of this run, without its checkpoint"
        if self._own_life.forgets(own_begun):
            return (
                "it is in the middle of a run with this site; give the --out folder of that run, "
                "or wait until it has ended"
            )
        return None

    def _lose(self, connection: Connection) -> None:
        if connection is self._caller and not (connection.closed or self._closed):
            self._site.tell(
                f"refused {self.name}: it hung up without a greeting, or sent a frame far over "
                f"the limit of {self._values.limit:,} bytes"
            )
        connection.close()
        if connection is self.connection:
            self.connection = None
            if not self.finished:
                self._site.tell(f"lost the connection to {self.name}, and waiting for it")
            self.be_patient()
            if not self._closed:
                self._site.on_break(self)

    def _give_up(self) -> None:
        self._patience = None
        if self._site.paused:
            return
        self.given_up = True
        if not self.finished:
            self._site.tell(f"going on without {self.name}, which is away past deploy.timeout")
        self._absent()

    def _absent(self) -> None:
        self._drop_outbox()
        self._site.on_absence(self)
