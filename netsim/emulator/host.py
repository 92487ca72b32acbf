"""The machine under a site: what lasts from one of its lives to the next."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from netsim.emulator.inbox import Inbox
from netsim.emulator.process import Process
from netsim.network.attacks import Attack


@dataclass
class LastSend:
    """A crash that waits for its site to send `left` more messages."""

    left: int
    crash: Callable[[], None]


class Host:
    def __init__(self, index: int, links: Sequence[int], speed: float) -> None:
        self.index = index
        self.links = links  # those it sends on
        self.state: Literal["running", "finished", "crashed"] = "running"
        self.process = Process(index)
        self.incarnation = 0
        self.inbox = Inbox()
        self.storage: dict[Any, Any] = {}
        self.pauses = 0
        self.speed = speed
        self.slowdowns: list[float] = []
        self.attacks: list[Attack] = []  # by which it lies; the last one counts
        self.last_sends: list[LastSend] = []
        # Nanoseconds.
        self.busy_until = 0
        self.postponed = 0  # how much pauses have delayed work in progress
        self.computing = 0
        self.down = 0
        self.down_since: int | None = None
        self.ended_at: int | None = None

    def stop_clock(self, now: int) -> None:
        if self.down_since is None:
            self.down_since = now

    def start_clock(self, now: int) -> None:
        """End a stretch of being crashed or paused, unless the other still holds."""
        if self.down_since is None or self.pauses or self.state == "crashed":
            return
        lost = now - self.down_since
        if self.busy_until > self.down_since:
            self.busy_until += lost
            self.postponed += lost
        self.down += lost
        self.down_since = None

    def abandon_work(self, now: int) -> None:
        now = now if self.down_since is None else self.down_since
        self.computing -= max(0, self.busy_until - now)
        self.busy_until = 0

    def times(self, now: int) -> tuple[int, int, int]:
        """Time spent computing, waiting (for anything, sleep included) and down."""
        end = now if self.ended_at is None else self.ended_at
        stopped = end if self.down_since is None else self.down_since
        computing = self.computing - max(0, self.busy_until - stopped)
        down = self.down + end - stopped
        return computing, end - computing - down, down
