"""Turns what sites record into curves and final metrics, holding few states at a time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from netsim.base import seeds
from netsim.emulator.outcome import Record
from netsim.experiment.interfaces import Recorded, Setting, Snapshot

FINAL_SITES = 100
AXES = ("step", "time_s", "messages", "payload_bytes", "wire_bytes")  # of a curve
JOULES = "energy_j"  # one more, under `links.energy`
WAITING = "waiting_sites"  # and one more, by the clock, if some had yet to record at a point
NOT_METRICS = (*AXES, JOULES, WAITING)
Row = dict[str, float]  # of a curve
Curve = dict[str, list[float | None]]
Costs = tuple[int, int, int]  # the last three of the axes
NO_COSTS: Costs = 0, 0, 0
Evaluate = Callable[[Snapshot], dict[str, float]]
# Gives the centralized baseline's states by step, or None for now. It is told whether to wait.
Reference = Callable[[bool], Mapping[int, Recorded] | None]
MOST_UNSCORED = 12  # points, each with its sites' states, that are held for want of the reference


class Target(NamedTuple):
    """A value of the main metric to reach. `headline` and `higher_is_better` are the task's."""

    value: float
    headline: str
    higher_is_better: frozenset[str]

    def is_met(self, row: Row) -> bool:
        name = self.headline if self.headline in row else next(iter(row))
        ahead = (row[name] - self.value) * (1 if name in self.higher_is_better else -1)
        return name not in AXES and ahead >= 0


class CurvePoint(NamedTuple):
    scores: Row  # empty while the reference is awaited
    place: Row
    # The live sites that had recorded nothing by then. One quick site is not the network, so such
    # a point meets no target.
    waiting: frozenset[int]

    @property
    def row(self) -> Row:
        return self.scores | self.place


def watching_order(setting: Setting) -> list[int]:
    """Every site, in the seeded order in which evaluation picks them."""
    return seeds.stream(setting.seed, "evaluation").permutation(len(setting.sites)).tolist()


class Observer(ABC):
    """A subclass decides when there is a point. None may show a state from after its time."""

    def __init__(
        self,
        evaluate: Evaluate,
        setting: Setting,
        *,
        watched: int | None = FINAL_SITES,
        reference: Reference = lambda wait: {},
        baseline: str | None = None,
        left_out: Collection[int] = (),
        target: Target | None = None,
    ) -> None:
        self.latest: dict[int, Recorded] = {}
        self.points: list[CurvePoint] = []
        self.front = -1  # the furthest step that any site has recorded
        # What the backend can tell of this moment, and what it does when the target is met.
        self.is_alive: Callable[[int], bool] = lambda index: True
        self.sent_by: Callable[[int], Costs] | None = None
        self.sent: Callable[[], Costs] | None = None
        self.joules: Callable[[], float] | None = None
        self.on_target: Callable[[], None] = lambda: None
        self._evaluate, self._evaluation, self._target = evaluate, setting.evaluation, target
        self._reference, self._baseline = reference, baseline
        self._unscored: deque[tuple[Row, Snapshot, int]] = deque()
        self._order = [index for index in watching_order(setting) if index not in left_out]
        self._watched, self._servers = watched, setting.without_data
        self._followed = self._order[: watched and max(watched, setting.evaluation.sites)]
        self._seen: dict[
            tuple[str, int], tuple[Any, np.ndarray]
        ] = {}  # by name, and odd or even step
        self._counted = [NO_COSTS] * len(setting.sites)  # each site's costs so far

    @abstractmethod
    def __call__(self, index: int, record: Record) -> None: ...

    @abstractmethod
    def finish(self, totals: Costs | None, seconds: float | None) -> None:
        """Add the last points, given all that the run sent and its length, if those are known."""

    def _take(self, index: int, record: Record) -> Recorded:
        self.front = max(self.front, record.step)
        state = self.latest[index] = {**self.latest.get(index, {}), **record.values}
        for name, value in record.values.items():
            if type(value) is np.ndarray and value.dtype == float:
                state[name] = self._shared(value, (name, record.step % 2))
        return state

    def _shared(self, array: np.ndarray, place: tuple[str, int]) -> np.ndarray:
        """Where sites agree to the last bit, one array serves all, and a task can score it once."""
        form = array.shape, array.tobytes()
        if place not in self._seen or self._seen[place][0] != form:
            self._seen[place] = form, array
        return self._seen[place][1]

    def _score(self, shown: dict[int, Recorded], live: list[int], step: int) -> dict[str, float]:
        states = {index: shown[index] for index in live}
        down = {index: state for index, state in shown.items() if index not in states}
        scores: Row = {}
        snapshot = Snapshot(states, live[: self._evaluation.sites], False, down)
        self._unscored.append((scores, snapshot, step))
        self._catch_up()
        return scores

    def _catch_up(self) -> None:
        unscored = self._unscored
        while unscored and self._reference(len(unscored) > MOST_UNSCORED) is not None:
            scores, snapshot, step = unscored.popleft()
            scores |= self._judge(snapshot, step)

    def _judge(self, snapshot: Snapshot, step: int | None) -> dict[str, float]:
        states = self._reference(True) or {}
        reference = states.get(max(states, default=0) if step is None else step)
        return self._evaluate(replace(snapshot, centralized=reference, baseline=self._baseline))

    def _waiting(self, shown: Collection[int]) -> frozenset[int]:
        """Where a server records, its clients need not."""
        if not self._servers.isdisjoint(shown):
            return frozenset()
        silent = (i for i in self._followed if i not in shown and i not in self._servers)
        return frozenset(filter(self.is_alive, silent))

    def _add(self, point: CurvePoint) -> None:
        self.points.append(point)
        if self._target and self._target.is_met(point.row) and not point.waiting:
            self.on_target()

    def final_sites(self) -> list[int]:
        """Those that the final metrics are of."""
        live = [index for index in self._order if index in self.latest and self.is_alive(index)]
        return live[: self._watched]

    def metrics(self) -> dict[str, float]:
        """Of the last states of live sites."""
        states = {index: self.latest[index] for index in self.final_sites()}
        scored = list(states)[:FINAL_SITES]
        return self._judge(Snapshot(states, scored, True), None) if states else {}

    def curve(self, totals: Costs | None = None, seconds: float | None = None) -> Curve:
        """Columns with a row for each point. The last has the run's `totals`."""
        self._catch_up()
        self.finish(totals, seconds)
        rows = [point.row for point in self.points]
        names = dict.fromkeys(name for row in rows for name in row)
        return {name: [row.get(name) for row in rows] for name in names}

    def at_target(self, completed: bool) -> Row | None:
        """The first row that met the target. In a `completed` run, some sites never record."""
        for point in self.points if self._target else ():
            is_whole = point.waiting.isdisjoint(self.latest) if completed else not point.waiting
            if is_whole and self._target and self._target.is_met(point.row):
                return point.row
        return None


class StepObserver(Observer):
    """A point shows each site as it finished that step, and what it had sent by then.

    Its time is that of the last of them. Sites that are down, or have recorded nothing, count with
    what `sent_by` says that they had sent when the first site finished the step.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._unseen: dict[int, deque[tuple[int, Recorded]]] = {i: deque() for i in self._followed}
        self._shown: dict[int, Recorded] = {}  # as of the latest point
        self._due: set[int] = set()
        self._plotted = -1
        self._reached: dict[int, int] = {}  # each site's furthest step
        # What the steps that are not yet plotted add to the costs, and their time and joules.
        self._costs: dict[int, list[int]] = defaultdict(lambda: [0, 0, 0])
        self._ends: dict[int, tuple[float, float]] = {}
        self._spent, self._end = np.zeros(3, np.int64), (0.0, 0.0)

    def __call__(self, index: int, record: Record) -> None:
        front, state = self.front, self._take(index, record)
        # A restarted site may do its work again.
        step = self._reached[index] = max(record.step, self._reached.get(index, record.step))
        if step > front:
            self._count_silent_sites()
            if step % self._evaluation.steps == 0:
                self._due.add(step)
        self._count(index, step, (record.messages, record.payload_bytes, record.wire_bytes))
        end = record.time_s, self.joules() if self.joules else 0
        self._ends[step] = max(end, self._ends.get(step, end))
        if index in self._unseen:
            unseen = self._unseen[index]
            if unseen and all(due < unseen[-1][0] or due >= step for due in self._due):
                unseen.pop()  # no point will show it
            unseen.append((step, state))
            while self._due and self._is_past(min(self._due)):
                self._plot(min(self._due))

    def finish(self, totals: Costs | None, seconds: float | None) -> None:
        """Of steps that a slow site never finished, only those that are later in time are kept."""
        slowest = min((s for i, s in self._reached.items() if self.is_alive(i)), default=self.front)
        for step in sorted(self._due | ({self.front} - {self._plotted})):
            before = len(self.points)
            self._plot(step)
            if step > slowest and len(self.points) > before > 0:
                earlier, later = (point.place["time_s"] for point in self.points[-2:])
                if earlier == later > 0:
                    del self.points[-2]
        for last in self.points[-1:]:
            last.place.update(zip(AXES[2:], totals or (), strict=False))
            last.place.update({JOULES: self.joules()} if self.joules else {})

    def _count(self, index: int, step: int, costs: Costs) -> None:
        total, before = self._costs[step], self._counted[index]
        for axis, cost in enumerate(costs):
            total[axis] += cost - before[axis]
        self._counted[index] = costs

    def _count_silent_sites(self) -> None:
        if self.sent_by:
            for index in self._order:
                if index not in self._reached or not self.is_alive(index):
                    self._count(index, self.front, self.sent_by(index))

    def _is_past(self, step: int) -> bool:
        return self.front > step and all(
            not self.is_alive(index) or (unseen and unseen[-1][0] >= step)
            for index, unseen in self._unseen.items()
        )

    def _plot(self, step: int) -> None:
        self._due.discard(step)
        self._plotted = step
        for done in [done for done in self._costs if done <= step]:
            self._spent += self._costs.pop(done)
            self._end = max(self._end, self._ends.pop(done, self._end))
        reached = set()
        for index, unseen in self._unseen.items():
            while unseen and unseen[0][0] <= step:
                reached_step, self._shown[index] = unseen.popleft()
                if reached_step == step:
                    reached.add(index)
        shown = {index: self._shown[index] for index in self._unseen if index in self._shown}
        if live := [index for index in shown if index in reached or self.is_alive(index)]:
            place = dict(zip(AXES, (step, self._end[0], *self._spent.tolist()), strict=True))
            place |= {JOULES: self._end[1]} if self.joules else {}
            self._add(CurvePoint(self._score(shown, live, step), place, self._waiting(shown)))
