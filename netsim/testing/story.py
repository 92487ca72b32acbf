"""A failing run in words: what happened in what order, and a test that repeats it."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import networkx as nx

from netsim.base.units import SECOND, TIME
from netsim.emulator.trace import in_brief
from netsim.report.text import printable, shorten
from netsim.testing.candidates import Fault
from netsim.testing.trials import Trial

BEFORE, AFTER, LAST = 3, 8, 8  # lines that are told around each fault, and at the end
IN_MESSAGES = ("drop", "delay", "duplicate")  # faults that show on the lines of what they hit


class _Line(NamedTuple):
    time: int
    text: str
    is_fault: bool = False


def story(trial: Trial, faults: list[Fault]) -> str:
    """A timeline of who sent what, up to the failure. The lines of `faults` are marked."""
    lines = sorted([*_spans(trial), *_events(trial, faults)], key=lambda line: line.time)
    if trial.events < len(trial.trace.events):
        lines = [it for it in lines if it.time <= trial.trace.events[trial.events - 1].time]
    marked = [place for place, line in enumerate(lines) if line.is_fault][: 2 * len(faults)]
    near = (range(place - BEFORE, place + AFTER + 1) for place in marked)
    told = {*range(len(lines) - LAST, len(lines)), *itertools.chain(*near)}
    parts = []
    for is_told, group in itertools.groupby(enumerate(lines), lambda pair: pair[0] in told):
        stretch = [line for _, line in group]
        if not is_told and len(stretch) > 2:
            parts.append(f"{'':13}({len(stretch):,} more)")
            continue
        for time, text, is_fault in stretch:
            parts.append(f"{' !'[is_fault]} {_when(time):>9}  {printable(text)}")
    return "\n".join(parts)


def _spans(trial: Trial) -> Iterator[_Line]:
    for span in trial.result.faults:
        if span.kind not in (*IN_MESSAGES, "crash"):
            sites = ", ".join(str(trial.trace.ids[site]) for site in span.sites)
            name = f"{span.kind} of site {sites}" if sites else span.kind
            yield _Line(round(span.start_s * SECOND), f"{name} begins", True)
            if span.end_s is not None:
                yield _Line(round(span.end_s * SECOND), f"{name} ends", True)


def _events(trial: Trial, faults: list[Fault]) -> Iterator[_Line]:
    trace, counts = trial.trace, Counter[tuple[str, str]]()
    rules = {
        (str(it.get("sender")), str(it.get("receiver")), it.get("nth")): it["kind"]
        for it in faults
        if it["kind"] in IN_MESSAGES
    }
    for time, index, kind, value in trace.events[: trial.events]:
        site = str(trace.ids[index])
        if kind == "sent":
            sent = trace.messages[value]
            counts[link := (site, str(trace.ids[sent.receiver]))] += 1
            rule = rules.get((*link, counts[link]))
            label = "" if sent.label == "message" else f" as {sent.label}"
            fate = f"{'delayed until' if rule == 'delay' else 'arrives at'} {_when(sent.arrival)}"
            fate += ", and again later" * (rule == "duplicate")
            fate = f"dropped ({sent.dropped})" if sent.dropped else fate
            text = f"{site} -> {link[1]}: {shorten(sent.content, 50)}{label}, {fate}"
            yield _Line(time, text, bool(rule))
        elif kind != "timer":
            what = "" if value is None else f" {shorten(in_brief(value), 60)}"
            yield _Line(time, f"{site} {kind}{what}", kind in ("crashed", "restarted"))


def _when(nanoseconds: int) -> str:
    return TIME.show(nanoseconds / SECOND)


def as_test(subject: tuple[Any, ...], arguments: Mapping[str, Any], faults: list[Fault]) -> str:
    """Python that fails as the run did. What has no short spelling is left for its user to name."""
    entries = "".join(f"        {fault!r},\n" for fault in faults)
    words = [
        _spelled(value, name) for name, value in zip(("program", "graph"), subject, strict=False)
    ]
    words += [f"{name}={_spelled(value, name)}" for name, value in arguments.items()]
    return (
        f"def test_the_faults_that_were_found():\n    faults = [\n{entries}    ]\n"
        f"    netsim.testing.replay({', '.join(words)}, faults=faults)\n"
    )


def _spelled(value: Any, otherwise: str) -> str:
    text = repr(value)
    if callable(value):
        text = getattr(value, "__name__", otherwise)
    elif type(value) is nx.Graph and not any(data for *_, data in value.edges(data=True)):
        text = f"nx.Graph({nx.to_dict_of_lists(value)})"
    return text if len(text) <= 120 and "<" not in text else otherwise
