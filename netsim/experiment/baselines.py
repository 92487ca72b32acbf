"""What pooling all data would achieve, and what each site achieves alone."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from netsim.base.beside import Beside, has_spare_core
from netsim.base.errors import RunError
from netsim.emulator.outcome import Record
from netsim.experiment.evaluator import Evaluator
from netsim.experiment.interfaces import Algorithm, Recorded
from netsim.experiment.observer import FINAL_SITES, Curve, StepObserver, watching_order


@dataclass(frozen=True)
class Baseline:
    metrics: dict[str, float]
    curve: Curve
    virtual_time_s: float  # of computing; moving the data is not in it
    states: dict[int, Recorded]  # of the centralized run, by step
    last: dict[int, Recorded] | None = None  # of each site that learned alone, by index


class LoneBaselines:
    """Those of one run, which go on beside it if a core is spare.

    `run(name, centralized)` makes one. `done` has those that are known, and gets the others.
    """

    def __init__(
        self, run: Callable[[str, Baseline | None], Baseline], done: dict[str, Baseline]
    ) -> None:
        self.done, self.warnings, self._run = done, list[str](), run
        self._awaited: list[str] = []
        self._beside = Beside[Baseline]()

    def start(self, names: Iterable[str]) -> Iterator[str]:
        """If they can't go on beside the run, make them now, and yield the name of each."""
        self._awaited = [name for name in names if name not in self.done]
        if self._awaited and has_spare_core():
            from netsim.base import compiling

            compiling.load()
        self._beside = Beside(*(functools.partial(self._make, name) for name in self._awaited))
        while self._awaited and not self._beside.is_started:
            yield self._next()

    def collect(self) -> None:
        """Take those that are ready."""
        while self._beside.is_ready:
            self._receive()

    def finish(self) -> None:
        """Wait for the rest, or make them here."""
        while self._awaited:
            self._next()

    def reference(self, wait: bool) -> Mapping[int, Recorded] | None:
        """As `observer.Reference`. If the fork has failed, it is awaited until `finish`."""
        if "centralized" in self._awaited and (wait or self._beside.is_ready):
            self._receive()
        if "centralized" in self._awaited:
            return None
        return self.done["centralized"].states if "centralized" in self.done else {}

    def close(self) -> None:
        """Give up those that are not done."""
        self._awaited = []
        self._beside.close()

    def _next(self) -> str:
        name = self._awaited[0]
        if not self._receive():
            try:
                self._make(self._awaited.pop(0))
            except RunError as error:
                self.warnings.append(f"the {name} baseline failed: {str(error).splitlines()[-1]}")
        return name

    def _receive(self) -> bool:
        if answer := self._beside.answer():
            self.done[self._awaited.pop(0)] = answer
        return bool(answer)

    def _make(self, name: str) -> Baseline:
        self.done[name] = self._run(name, self.done.get("centralized"))
        return self.done[name]


def run_baseline(
    name: str,
    algorithm: Algorithm,
    evaluator: Evaluator,
    centralized: Baseline | None,
    progress: Callable[[float, float | None], None],
) -> Baseline:
    evaluation, steps = evaluator.setting.evaluation, evaluator.ask(algorithm.steps)
    order = watching_order(evaluator.setting)
    sites = [index for index in order if index not in evaluator.setting.without_data][:FINAL_SITES]
    runners = [None] if name == "centralized" else sites
    kept: list[list[Record]] = [[] for _ in runners]

    def keep(place: int, record: Record) -> None:
        """Hold what curves will show, and the last."""
        records = kept[place]
        values = {**records[-1].values, **record.values} if records else record.values
        if records and (place >= evaluation.sites or records[-1].step % evaluation.steps):
            records.pop()
        records.append(record._replace(values=values))
        if steps:
            progress(place + min(1, (record.step + 1) / steps), len(runners))

    for place, index in enumerate(runners):
        evaluator.alone(algorithm, index, functools.partial(keep, place))

    reference = centralized.states if centralized else {}
    states = {}
    if name == "centralized":
        reference = states = {record.step: record.values for record in kept[0]}
        kept *= len(sites)
    observer = StepObserver(
        evaluator.evaluate, evaluator.setting, reference=lambda _: reference, baseline=name
    )
    records = [(index, record) for index, own in zip(sites, kept, strict=True) for record in own]
    for index, record in sorted(records, key=lambda pair: pair[1].step):
        observer(index, record)
    time = max((record.time_s for _, record in records), default=0)
    last = observer.latest if name == "local" else None
    return Baseline(observer.metrics(), observer.curve(), time, states, last)
