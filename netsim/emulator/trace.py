"""A bounded record of single messages and waits, for looking at one stretch of a run."""

from __future__ import annotations

import zlib
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from pydantic import Field

from netsim.base import display
from netsim.base.config import Block, Config
from netsim.base.display import Displayed
from netsim.base.units import SECOND, Duration
from netsim.emulator.envelope import Envelope
from netsim.graphs.topology import Topology
from netsim.network.ledger import CAUSES, DROPPED

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


MOST_EVENTS = 1_000_000


class TraceWindow(Config):
    """From `at` to `until`, or until `limit` events are held. `detail` is for the fault search."""

    at: Duration = 0.0
    until: Duration | None = None
    limit: int = Field(20_000, ge=1, le=MOST_EVENTS)
    detail: bool = False

    @classmethod
    def of(cls, trace: bool | Block) -> TraceWindow | None:
        """From the argument `trace`."""
        return cls.parse({} if trace is True else trace) if trace else None


class TracedMessage(NamedTuple):
    sender: int
    receiver: int
    sent_at: int  # nanoseconds
    arrival: int  # or when it would have arrived
    size: int
    phase: str
    label: str  # its tag, or its step and round
    dropped: str | None  # the cause
    in_round: bool = False
    content: str = ""  # with `detail`


class TracedEvent(NamedTuple):
    """With `detail`, what a site did or met. `value` depends on `kind`.

    It is a message's place for "sent", when it is due for "timer", the values for "recorded", and
    what was returned for "finished". For "crashed" and "restarted" it is None.
    """

    time: int
    site: int
    kind: str
    value: Any


class TracedSpan(NamedTuple):
    site: int
    name: str  # mix, exchange, recv or compute
    start: int
    end: int


class Trace(Displayed):
    """Single messages and waits, from `trace=True`. In Jupyter it shows itself as a timeline."""

    def __init__(self, topology: Topology, window: TraceWindow) -> None:
        self.window, self.ids = window, topology.ids
        self.messages: list[TracedMessage] = []
        self.spans: list[TracedSpan] = []
        self.events: list[TracedEvent] = []
        self._topology = topology
        self._places: dict[tuple[int, int, str], int] = {}

    def table(self) -> DataFrame:
        """A row for each message, with times in seconds. `dropped` is the cause, if it was."""
        import pandas as pd

        ids, columns = self.ids, ["sent_s", "arrival_s", "sender", "receiver", "bytes"]
        rows = [
            (m.sent_at / SECOND, m.arrival / SECOND, ids[m.sender], ids[m.receiver], *m[4:8])
            for m in self.messages
        ]
        return pd.DataFrame(rows, columns=[*columns, "phase", "label", "dropped"])

    def timeline(self) -> Figure:
        """A matplotlib figure, with a line for each site and a stroke for each message."""
        return display.views().figure(self)

    @property
    def full(self) -> bool:
        """Whether it has reached its `limit`, so that later events are missing."""
        return len(self.messages) + len(self.spans) >= self.window.limit

    def message(self, link: int, envelope: Envelope, arrival: int, cause: int) -> None:
        if not self.full:
            sender, receiver = self._topology.sender.item(link), self._topology.receiver.item(link)
            label = _label(envelope)
            self._places[link, envelope.sent_at, label] = len(self.messages)
            dropped = CAUSES[cause - DROPPED] if cause else None
            route = sender, receiver, envelope.sent_at, arrival
            content = in_brief(envelope.payload) if self.window.detail else ""
            what = envelope.size, envelope.account.phase, label, dropped, bool(envelope.round_id)
            self.event(envelope.sent_at, sender, "sent", len(self.messages))
            self.messages.append(TracedMessage._make((*route, *what, content)))

    def event(self, time: int, site: int, kind: str, value: Any = None) -> None:
        if self.window.detail:
            self.events.append(TracedEvent(time, site, kind, value))

    def dropped_on_arrival(self, link: int, envelope: Envelope, cause: int) -> None:
        place = self._places.get((link, envelope.sent_at, _label(envelope)))
        if place is not None:
            self.messages[place] = self.messages[place]._replace(dropped=CAUSES[cause - DROPPED])

    def held_up(self, link: int, envelope: Envelope, arrival: int) -> None:
        place = self._places.get((link, envelope.sent_at, _label(envelope)))
        if place is not None:
            self.messages[place] = self.messages[place]._replace(arrival=arrival)

    def span(self, site: int, name: str, start: int, end: int) -> None:
        if not self.full:
            self.spans.append(TracedSpan(site, name, start, end))


def _label(envelope: Envelope) -> str:
    if envelope.round_id:
        step, number = envelope.round_id
        return f"step {'.'.join(map(str, step))} round {number}"
    return "message" if envelope.tag is None else str(envelope.tag)


def in_brief(value: Any) -> str:
    """Short text that differs where values do. Long arrays and bytes stand as their checksums."""
    if isinstance(value, np.ndarray | np.generic) and value.size <= 3:
        return repr(value.tolist())
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}#{zlib.crc32(value.tobytes()):x}"
    if isinstance(value, bytes):
        return f"{len(value)} bytes#{zlib.crc32(value):x}"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {in_brief(it)}' for key, it in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"({', '.join(map(in_brief, value))})"
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(in_brief, value)))}}}"
    return repr(value) if isinstance(value, int | float | str | None) else type(value).__name__
