"""Meeting the neighbours only to compare terms. They may be running, or be checking too."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator

from netsim.deploy.frames import Kind, read_frame, write_frame
from netsim.deploy.roster import Roster, Terms
from netsim.deploy.switchboard import Connection, Switchboard
from netsim.deploy.values import Values


class Meeting:
    """With one neighbour. It sends this site's terms, and nothing else."""

    def __init__(self, roster: Roster) -> None:
        self.trouble = ""
        self.terms: Terms | None = None  # the neighbour's
        self.met = threading.Event()
        self._values = Values(roster.message_limit)
        self._frame = write_frame(Kind.CHECK, 0, self._values.encode((roster.terms,)))

    def read(self, connection: Connection, frames: Iterator[bytes]) -> None:
        connection.write(self._frame)
        for data in frames:
            if (frame := read_frame(data, self._values)).kind in (Kind.HELLO, Kind.CHECK):
                self.terms = frame.fields[0]
                self.met.set()
            connection.close()
        connection.close()


def meet(roster: Roster, listen: str | None, seconds: float) -> dict[int, Meeting]:
    """By neighbour, as soon as all have been met, or else when the time is up."""
    meetings = {peer: Meeting(roster) for peer in roster.peers}
    switchboard, deadline = Switchboard(roster, meetings, listen), time.monotonic() + seconds
    switchboard.open()
    try:
        for meeting in meetings.values():
            meeting.met.wait(deadline - time.monotonic())
    finally:
        switchboard.close()
    return meetings
