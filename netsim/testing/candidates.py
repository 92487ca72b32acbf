"""The faults worth adding to a run, read off what its sites sent and waited for."""

from __future__ import annotations

import bisect
import itertools
import random
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeVar

from netsim.base.units import SECOND, TIME
from netsim.emulator.trace import Trace, TracedMessage

T = TypeVar("T")
Fault = dict[str, Any]  # an entry of `faults:`
# Mildest first, which is the order in which they are tried.
KINDS = (
    *("drop", "delay", "duplicate", "link_down", "partition", "pause", "slow"),
    *("crash", "restart", "flap", "churn"),
)
TURNS = {"drop": 4, "delay": 6, "duplicate": 3, "restart": 3}  # the most exact kinds get more
ENDS = 2  # that are tried for each start of a fault which hits many messages at once
SHORTEST_SPELL = 1000  # nanoseconds


@dataclass(frozen=True)
class Reach:
    """What the search may try. A fault starts within `horizon` nanoseconds, and lasts no longer."""

    kinds: Sequence[str]
    permanent: bool
    horizon: int
    is_given: bool  # whether the user chose the horizon, and so wants faults that long


def in_turn(sources: Iterable[Iterator[T]]) -> Iterator[T]:
    """The first item of each, then the second of each, and so on."""
    waiting = deque(sources)
    while waiting:
        source = waiting.popleft()
        for item in itertools.islice(source, 1):
            yield item
            waiting.append(source)


class Candidates:
    """Every fault that could make the traced run go otherwise.

    How long a fault lasts matters only in what it outlasts, so there is one candidate for each
    timer or arrival that it could end just after.
    """

    def __init__(self, trace: Trace, reach: Reach, rng: random.Random) -> None:
        self._reach, self._rng = reach, rng
        self._names = [_written(site) for site in trace.ids]
        self._messages: list[tuple[TracedMessage, int]] = []  # with its number on its link
        self._posts: list[tuple[TracedMessage, int]] = []  # outside rounds; among its sender's
        arrivals: dict[int, set[int]] = defaultdict(set)
        self._timers: set[int] = set()
        self._wakings: set[tuple[int, int]] = set()  # each site, with each time at which it acted
        counts: Counter[object] = Counter()
        for time, site, kind, value in trace.events:
            if kind == "timer":
                self._timers.add(value)
            elif kind == "sent":
                message = trace.messages[value]
                counts[link := message[:2]] += 1
                counts[site] += not message.in_round
                if not message.dropped:
                    arrivals[message.receiver].add(message.arrival)
                if time <= reach.horizon:
                    self._messages.append((message, counts[link]))
                    self._posts += [(message, counts[site])] * (not message.in_round)
            elif kind == "restarted":
                arrivals[site].add(time)
            if time <= reach.horizon and kind not in ("crashed", "finished"):
                self._wakings.add((site, time))
        self._of_site = {site: sorted(times | self._timers) for site, times in arrivals.items()}
        self._of_all = sorted(self._timers.union(*arrivals.values()))

    def __iter__(self) -> Iterator[Fault]:
        """Kinds take turns, and within a kind so do the messages or sites that it could hit."""
        turns: list[Iterator[Fault]] = []
        for kind in self._reach.kinds:
            self._rng.shuffle(targets := list(getattr(self, f"_{kind}")()))
            turns += [in_turn(targets)] * TURNS.get(kind, 1)
        return in_turn(turns)

    # Each of these gives, for each thing that its kind could hit, the faults that hit it.

    def _drop(self) -> Iterator[Iterator[Fault]]:
        for message, nth in self._messages:
            if not message.dropped:
                rule = {"kind": "drop", **self._ends(message)}
                lasting = [rule | {"at": _time(message.sent_at)}] * self._reach.permanent
                yield iter([rule | {"nth": nth}, *lasting])

    def _delay(self, kind: str = "delay") -> Iterator[Iterator[Fault]]:
        def delays(message: TracedMessage, nth: int) -> Iterator[Fault]:
            moments = self._of_site.get(message.receiver, [])
            for by in self._past(moments, message.arrival):
                yield {"kind": kind, **self._ends(message), "nth": nth, "by": _time(by)}

        return (delays(*numbered) for numbered in self._messages if not numbered[0].dropped)

    def _duplicate(self) -> Iterator[Iterator[Fault]]:
        return self._delay("duplicate")

    def _crash(self) -> Iterator[Iterator[Fault]]:
        return (iter([crash]) for crash, _ in self._crashes())

    def _restart(self) -> Iterator[Iterator[Fault]]:
        return (self._ending(crash, time) for crash, time in self._crashes())

    def _pause(self) -> Iterator[Iterator[Fault]]:
        return (self._ending(*pause) for pause in self._on_sites("pause"))

    def _slow(self) -> Iterator[Iterator[Fault]]:
        return (self._some(*slow, lasting=True) for slow in self._on_sites("slow"))

    def _churn(self) -> Iterator[Iterator[Fault]]:
        return (self._alternating(*churn, lasting=False) for churn in self._on_sites("churn"))

    def _link_down(self) -> Iterator[Iterator[Fault]]:
        return (self._some(*cut, lasting=True) for cut in self._on_links("link_down"))

    def _flap(self) -> Iterator[Iterator[Fault]]:
        return (self._alternating(*flap, lasting=True) for flap in self._on_links("flap"))

    def _partition(self) -> Iterator[Iterator[Fault]]:
        for site, time in sorted(self._wakings) if self._messages else ():
            others = [name for name in self._names if name != self._names[site]]
            companions = self._rng.sample(others, self._rng.randrange(len(self._names) // 2))
            cut = {"kind": "partition", "groups": [[self._names[site], *companions]]}
            yield self._some(cut | {"at": _time(time)}, time, lasting=True)

    # Faults without their ends, each with its start.

    def _crashes(self) -> Iterator[tuple[Fault, int]]:
        for message, count in self._posts:
            sites = [self._names[message.sender]]
            yield {"kind": "crash", "sites": sites, "after_sending": count}, message.sent_at
        yield from self._on_sites("crash")

    def _on_sites(self, kind: str) -> Iterator[tuple[Fault, int]]:
        for site, time in sorted(self._wakings):
            yield {"kind": kind, "sites": [self._names[site]], "at": _time(time)}, time

    def _on_links(self, kind: str) -> Iterator[tuple[Fault, int]]:
        for message, _ in self._messages:
            cut = {"kind": kind, "links": [list(self._ends(message).values())]}
            for way in ({}, {"one_way": True}):
                yield cut | way | {"at": _time(message.sent_at)}, message.sent_at

    def _ends(self, message: TracedMessage) -> Fault:
        return {"sender": self._names[message.sender], "receiver": self._names[message.receiver]}

    # Their ends.

    def _ending(self, fault: Fault, start: int) -> Iterator[Fault]:
        for length in self._past(self._of_all, start):
            yield fault | {"until": _time(start + length)}

    def _some(self, fault: Fault, start: int, lasting: bool) -> Iterator[Fault]:
        yield from itertools.islice(self._ending(fault, start), ENDS)
        if lasting and self._reach.permanent:
            yield fault

    def _alternating(self, fault: Fault, start: int, lasting: bool) -> Iterator[Fault]:
        """With a few spells in all, however long it is."""
        for length in itertools.islice(self._past(self._of_all, start), ENDS):
            spells = {
                way: _time(max(SHORTEST_SPELL, length // self._rng.choice((2, 5, 10))))
                for way in ("down", "up")
            }
            yield fault | spells | {"until": _time(start + length)}
            if lasting and self._reach.permanent:
                yield fault | spells

    def _past(self, moments: list[int], start: int) -> Iterator[int]:
        """For `start` and each later moment, a length that ends just after it; near ones sooner."""
        horizon, first = self._reach.horizon, bisect.bisect_right(moments, start)
        gaps = [0, *(moment - start for moment in moments[first:] if moment - start < horizon)]
        spans = list(itertools.pairwise([*gaps, horizon]))
        order = sorted(range(len(spans)), key=lambda place: (place + 1) * self._rng.random())
        if self._reach.is_given:
            order.insert(self._rng.randrange(3), len(spans))
        for place in order:
            yield _round_number(*spans[place]) if place < len(spans) else horizon


def _round_number(low: int, high: int) -> int:
    """Strictly between the two if there is room, and near the first."""
    high = min(high, low + max(low // 4, high // 4 if not low else 0, 1), low + SECOND)
    for step in (10**power for power in range(len(str(high)), 0, -1)):
        if (number := (low // step + 1) * step) < high:
            return number
    return low + 1


def _time(nanoseconds: int) -> str:
    return TIME.exact(nanoseconds / SECOND)


def _written(site: object) -> int | str:
    """A name that YAML can hold. Names match as text, so a grid's (0, 1) is "(0, 1)"."""
    return int(str(site)) if isinstance(site, Integral) else str(site)
