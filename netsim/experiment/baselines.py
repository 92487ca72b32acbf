"""What pooling all data would achieve, and what each site achieves alone."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from netsim.base.beside import Beside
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
    """Those of one run. `local` takes the longest, and goes on beside the run if a core is spare.

    `run(name, centralized)` makes one. `done` has those that are known, and gets the others.
    """

    def __init__(
        self, run: Callable[[str, Baseline | None], Baseline], done: dict[str, Baseline]
    ) -> None:
        self.done, self.warnings, self._run = done, list[str](), run
        self._local: Beside[Baseline] | None = None

    def start(self, names: Iterable[str]) -> Iterator[str]:
        """Make those that can't go on beside the run, and yield the name of each."""
        for name in [name for name in names if name not in self.done]:
            beside = Beside(functools.partial(self._make, name)) if name == "local" else None
            if beside and beside.is_started:
                self._local = beside
            else:
                self._take(name, None)
                yield name

    def collect(self, wait: bool) -> None:
        """Take the one that went on beside the run, if it is ready or is to be waited for."""
        if self._local and (wait or self._local.is_ready):
            answer = self._local.answer()
            if answer or wait:  # if the fork has failed, making it here must wait for the run's end
                self._local = None
                self._take("local", answer)

    def close(self) -> None:
        if self._local:
            self._local.close()

    def _make(self, name: str) -> Baseline:
        return self._run(name, self.done.get("centralized"))

    def _take(self, name: str, made: Baseline | None) -> None:
        try:
            self.done[name] = made or self._make(name)
        except RunError as error:
            self.warnings.append(f"the {name} baseline failed: {str(error).splitlines()[-1]}")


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

    reference = centralized.states if centralized else None
    states = {}
    if name == "centralized":
        reference = states = {record.step: record.values for record in kept[0]}
        kept *= len(sites)
    observer = StepObserver(
        evaluator.evaluate, evaluator.setting, centralized=reference, baseline=name
    )
    records = [(index, record) for index, own in zip(sites, kept, strict=True) for record in own]
    for index, record in sorted(records, key=lambda pair: pair[1].step):
        observer(index, record)
    time = max((record.time_s for _, record in records), default=0)
    last = observer.latest if name == "local" else None
    return Baseline(observer.metrics(), observer.curve(), time, states, last)
