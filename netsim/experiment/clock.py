"""Curves by the clock: each point has every site's newest state at one instant."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from netsim.base.units import SECOND, nanoseconds
from netsim.emulator.loop import FOREVER
from netsim.emulator.outcome import Record
from netsim.experiment.observer import AXES, JOULES, WAITING, Costs, CurvePoint, Observer

A_DECADE = 40  # points, where no interval is given, which puts them 6% apart
EARLIEST = 1000  # nanoseconds
MANY_POINTS = 10_000  # after each so many, the interval doubles


class ClockObserver(Observer):
    """The emulator calls `look` when the clock is at `due`. Elsewhere a later record does that.

    If `evaluation.every` is a number of steps, a point is due when the first site has made them.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._interval = nanoseconds(self._evaluation.interval or 0)
        self._by_steps = isinstance(self._evaluation.every, int)
        self.due = FOREVER if self._by_steps else self._interval or EARLIEST
        self._now = 0.0  # of the latest record
        self._scored: tuple[Any, dict[str, float]] = None, {}  # what the last point saw, and made
        self._records = 0

    def __call__(self, index: int, record: Record) -> None:
        while self.due < nanoseconds(record.time_s):
            self.look()
        front = self.front
        self._take(index, record)
        self._counted[index] = record.messages, record.payload_bytes, record.wire_bytes
        self._now, self._records = max(self._now, record.time_s), self._records + 1
        if self._by_steps and self.front > front and self.front % self._evaluation.steps == 0:
            self._plot(self._now)

    def look(self) -> None:
        now = self.due
        self._plot(now / SECOND)
        if self._interval:
            self.due += self._interval << len(self.points) // MANY_POINTS
        else:
            self.due = round(10 ** ((round(A_DECADE * math.log10(now)) + 1) / A_DECADE))

    def finish(self, totals: Costs | None, seconds: float | None) -> None:
        seconds = self._now if seconds is None else max(seconds, self._now)
        if self.points and self.points[-1].place["time_s"] >= seconds:
            self.points.pop()
        self._plot(seconds, totals)
        counts = [len(point.waiting & self.latest.keys()) for point in self.points]
        for point, count in zip(self.points, counts if any(counts) else (), strict=False):
            point.place[WAITING] = count

    def _plot(self, seconds: float, costs: Costs | None = None) -> None:
        shown = {index: self.latest[index] for index in self._followed if index in self.latest}
        live = list(filter(self.is_alive, shown))
        if not live:
            return
        if self._scored[0] != (seen := (self._records, live)):
            self._scored = seen, self._score(shown, live, self.front)
        costs = costs or (self.sent() if self.sent else np.sum(self._counted, axis=0).tolist())
        place = dict(zip(AXES, (self.front, seconds, *costs), strict=True))
        if self.joules:
            place[JOULES] = self.joules()
        self._add(CurvePoint(self._scored[1], place, self._waiting(shown)))
