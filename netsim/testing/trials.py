"""Runs a program under a schedule of faults, and judges it."""

from __future__ import annotations

import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import pytest

from netsim.base.errors import InputError
from netsim.base.units import SECOND, TIME
from netsim.emulator.outcome import Outcome
from netsim.emulator.trace import MOST_EVENTS, Trace, in_brief
from netsim.experiment.result import Result
from netsim.testing.candidates import Fault
from netsim.testing.subject import Subject

Check = Callable[[Any], object]
Invariant = Callable[[dict[Hashable, dict[str, Any]]], object]


@dataclass(frozen=True)
class Trial:
    """`faults` are those that the search added. After `events` of the trace, it had gone wrong."""

    faults: list[Fault]
    result: Outcome | Result
    trace: Trace
    complaint: str | None
    events: int

    def behaviours(self) -> set[int]:
        """Each thing that a site did or met, with the one before it; and all that sites did.

        Times are left out, or every run would be new.
        """
        lives: dict[int, list[tuple[int, int, Hashable]]] = defaultdict(list)
        for time, site, kind, value in self.trace.events:
            if kind == "sent":
                sent = self.trace.messages[value]
                lives[site].append((time, 1, (kind, sent.receiver, sent.label, sent.content)))
                if not sent.dropped:
                    got = "got", site, sent.label, sent.content
                    lives[sent.receiver].append((sent.arrival, 0, got))
            elif kind != "timer":
                lives[site].append((time, 1, (kind, in_brief(value))))
        deeds = ((site, it) for site, life in lives.items() for _, is_own, it in life if is_own)
        found = {hash(frozenset(deeds))}
        for site, life in lives.items():
            before, counts = None, Counter[Hashable]()
            for _, _, event in sorted(life, key=lambda moment: moment[:2]):
                counts[event] += 1
                found.add(hash((site, before, event, counts[event].bit_length())))
                before = event
        return found


@dataclass
class Judge:
    """A run that lasts for `timeout` seconds counts as hung, unless its own `stop` ends it."""

    subject: Subject
    check: Check | None
    invariant: Invariant | None
    timeout: float | None

    def __call__(self, faults: list[Fault]) -> Trial:
        stop = self.subject.conditions.stop.model_dump()
        timeout = self.timeout if stop["virtual_time"] is None else None
        stop["virtual_time"] = timeout or stop["virtual_time"]
        result = self.subject.run(
            faults=[*self.subject.faults, *faults],
            stop=stop,
            engine="messages",  # which starts sooner, and gives the same results
            trace={"detail": True, "limit": MOST_EVENTS},
        )
        trace = result.trace
        assert trace
        if self.invariant and trace.full:
            raise InputError(f"an invariant is checked in runs of up to {MOST_EVENTS:,} events")
        for events, broken in self._breaches(trace):
            return Trial(faults, result, trace, broken, events)
        return Trial(faults, result, trace, self._complaint(result, timeout), len(trace.events))

    def _breaches(self, trace: Trace) -> Iterator[tuple[int, str]]:
        states: dict[Hashable, dict[str, Any]] = {}
        for count, (time, index, kind, values) in enumerate(trace.events, 1):
            site = trace.ids[index]
            if kind == "recorded":
                states[site] = states.get(site, {}) | values
            elif kind != "crashed" or states.pop(site, None) is None:
                continue
            if broken := _objection("invariant", self.invariant, dict(states)):
                yield count, f"{broken} at {TIME.show(time / SECOND)}"

    def _complaint(self, result: Outcome | Result, timeout: float | None) -> str | None:
        if result.cause:
            return result.cause
        if not (result.ledger if isinstance(result, Outcome) else result.messages).balanced:
            return f"the ledger does not balance: {result.messages}"
        if timeout and result.virtual_time_s >= timeout - 1e-9:
            return f"the run was still going after {TIME.show(timeout)}"
        return _objection("check", self.check, result)


def _objection(name: str, test: Callable[[Any], object] | None, given: Any) -> str | None:
    try:
        verdict = test(given) if test else None
    except (Exception, pytest.fail.Exception) as error:
        return f"`{name}` raised {''.join(traceback.format_exception_only(error)).strip()}"
    return None if verdict is None or verdict else f"`{name}` returned False"
