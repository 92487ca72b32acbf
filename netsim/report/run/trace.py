"""A trace in the Chrome trace format, which Perfetto opens."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from netsim.base.units import nanoseconds
from netsim.base.writing import write_text
from netsim.emulator.trace import Trace
from netsim.experiment.result import Result
from netsim.report.text import printable

Track = tuple[int, str]  # a site, and a row under it
NETWORK = -1  # in place of a site, for faults


def write_trace(result: Result, trace: Trace, path: Path) -> None:
    """Each site is a process, with rows for its work and waits, and for its messages."""
    threads: dict[Track, int] = {}
    events = []
    for track, event in (*_spans(result, trace), *_messages(result, trace)):
        thread = threads.setdefault(track, len(threads) + 1)
        events.append({"ph": "X", "pid": _process(track[0]), "tid": thread, **event})
    document = {"displayTimeUnit": "ms", "traceEvents": [*_names(result, threads), *events]}
    write_text(path, json.dumps(document))


def _process(site: int) -> int:
    return site - NETWORK + 1  # 0 is the idle process to a viewer


def _slice(name: str, category: str, start: int, end: int) -> dict[str, Any]:
    """In microseconds, and a nanosecond short, so that rounding never makes two slices overlap."""
    length = max(0, end - start - 1)
    return {"name": printable(name), "cat": category, "ts": start / 1e3, "dur": length / 1e3}


def _spans(result: Result, trace: Trace) -> Iterator[tuple[Track, dict[str, Any]]]:
    """A viewer discards slices that overlap in one row, so those get further rows."""
    ends: dict[int, list[int]] = defaultdict(list)  # by site, when each of its rows is free
    spans = [*trace.spans, *_faults(result, trace)]
    for site, name, start, end in sorted(spans, key=lambda span: span[2]):
        rows = ends[site]
        row = next((row for row, free in enumerate(rows) if free <= start), len(rows))
        rows[row : row + 1] = [end]
        category = "fault" if site == NETWORK else "compute" if name == "compute" else "wait"
        title = "faults" if site == NETWORK else "activity"
        yield (site, f"{title} {row + 1}" if row else title), _slice(name, category, start, end)


def _faults(result: Result, trace: Trace) -> Iterator[tuple[int, str, int, int]]:
    """Cut to the stretch that was traced."""
    times = [time for span in trace.spans for time in (span.start, span.end)]
    times += [time for message in trace.messages for time in (message.sent_at, message.arrival)]
    first, last = min(times, default=0), max(times, default=-1)
    for fault in result.faults:
        start = max(first, nanoseconds(fault.start_s))
        end = last if fault.end_s is None else min(last, nanoseconds(fault.end_s))
        if start <= end:
            yield NETWORK, fault.kind, start, end


def _messages(result: Result, trace: Trace) -> Iterator[tuple[Track, dict[str, Any]]]:
    """An arrow from each send to its arrival. One that never arrived has only its send."""
    ids, over = result.sites["id"], nanoseconds(result.virtual_time_s)
    for number, message in enumerate(trace.messages, 1):
        fate = "delivered" if message.arrival <= over else "in flight"
        if message.dropped:
            fate = f"dropped: {message.dropped}"
        details = {
            "from": ids[message.sender],
            "to": ids[message.receiver],
            "bytes": message.size,
            "phase": message.phase,
            "fate": fate,
        }
        sent = _slice(message.label, "message", message.sent_at, message.sent_at)
        if fate == "delivered":
            flow = {"args": details, "bind_id": hex(number)}
            arrived = _slice(message.label, "message", message.arrival, message.arrival)
            yield (message.sender, "sent"), sent | flow | {"flow_out": True}
            yield (message.receiver, "received"), arrived | flow | {"flow_in": True}
        else:
            yield (
                (message.sender, "dropped" if message.dropped else "sent"),
                sent | {"args": details},
            )


def _names(result: Result, threads: dict[Track, int]) -> Iterator[dict[str, Any]]:
    def named(what: str, site: int, name: str, **more: int) -> dict[str, Any]:
        return {"ph": "M", "name": what, "pid": _process(site), "args": {"name": name}, **more}

    for site in sorted({site for site, _ in threads}):
        name = "network" if site == NETWORK else f"site {printable(result.sites['id'][site])}"
        yield named("process_name", site, name)
    for (site, row), thread in threads.items():
        yield named("thread_name", site, row, tid=thread)
