"""A scenario on a Dask cluster. Samples stay with the worker that read them."""

from __future__ import annotations

import copy
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from netsim.base.errors import InputError, RunError
from netsim.cluster.run import ClusterRun
from netsim.cluster.worker_service import WorkerService
from netsim.cluster.workers import Cluster, client_of
from netsim.emulator.beyond_wires import require_wires
from netsim.emulator.outcome import Outcome, Record
from netsim.experiment.checkpoint_file import CheckpointFile
from netsim.experiment.evaluator import Evaluator, setting_of
from netsim.experiment.experiment import Experiment
from netsim.experiment.interfaces import (
    Algorithm,
    Data,
    Mean,
    Recorded,
    Snapshot,
    Task,
    site_layers,
)
from netsim.experiment.observer import Observer
from netsim.experiment.raw_data import RawSize
from netsim.experiment.result import Result
from netsim.experiment.scenario import Scenario
from netsim.graphs.topology import Topology

T = TypeVar("T")


@contextmanager
def cluster_experiment(scenario: Scenario, scheduler: Any) -> Iterator[Experiment]:
    notes = []
    if "centralized" in scenario.baselines and not scenario.cluster.pool_data:
        advice = "the centralized baseline would send every site's samples to this machine"
        if "baselines" in scenario.model_fields_set:
            raise InputError(f"{advice}; allow that with --pool-data, or remove it", "baselines")
        notes.append(f"{advice}, so it was left out; --pool-data allows it")
        scenario = scenario.model_copy(update={"baselines": ("local",)})
        if scenario.data.belongs_to_sites():
            notes.append(
                "the local baseline would send each site's own dictionary to the other workers, "
                "so it was left out; `baselines: [local]` allows it"
            )
            scenario = scenario.model_copy(update={"baselines": ()})
    with ExitStack() as stack:
        experiment = ClusterExperiment(scenario, scheduler, stack)
        experiment.warnings += notes
        yield experiment


class ClusterExperiment(Experiment):
    evaluator: RemoteEvaluator

    def __init__(self, scenario: Scenario, scheduler: Any, stack: ExitStack) -> None:
        self._scheduler, self._stack = scheduler, stack
        super().__init__(scenario)

    def _load(self) -> RemoteEvaluator:
        require_wires(self.scenario.links, self.topology, "the dask backend")
        client = self._stack.enter_context(client_of(self._scheduler))
        own_files = self.scenario.data.belongs_to_sites()
        cluster = Cluster(client, self.topology, self.scenario.cluster, own_files)
        return RemoteEvaluator(
            self.scenario, self.topology, self._stack.enter_context(cluster.opened())
        )

    def _execute(
        self,
        observer: Observer,
        interrupted: bool,
        checkpoints: CheckpointFile | None,
        watching: dict[str, Any],
    ) -> Outcome:
        def count_and_observe(index: int, record: Record) -> None:
            self.evaluator.moved_bytes += _array_bytes(record.values)
            watching["observer"](index, record)

        if checkpoints and checkpoints.checkpoint:
            raise InputError("a checkpoint of the emulator can't be resumed on Dask")
        algorithm = self.scenario.algorithm
        run = ClusterRun(
            self.evaluator.cluster,
            algorithm.run,
            self.topology,
            self.scenario,
            observer=count_and_observe,
            layers=site_layers(algorithm),
            trace=watching["trace"],
        )
        observer.is_alive = run.is_alive
        if self.scenario.stop.target:
            observer.on_target = run.stop
        outcome = run.run(interrupted=interrupted)
        self.error = run.error
        return outcome

    def _result(self, *parts: Any) -> Result:
        result = super()._result(*parts)
        result.backend, result.evaluation_bytes = "dask", self.evaluator.moved_bytes
        return result


class RemoteEvaluator(Evaluator):
    """Stands for all the workers' evaluators. `moved_bytes` went to and fro outside the ledger."""

    def __init__(self, scenario: Scenario, topology: Topology, cluster: Cluster) -> None:
        self.scenario, self.cluster, self.moved_bytes = scenario, cluster, 0
        self.setting = setting_of(scenario, topology, ())
        self._topology = topology
        cluster.call(_load, scenario, topology, cluster.owners)
        self._raw_sizes = dict(ChainMap(*self._on_each(Evaluator.raw_sizes)))
        self._hashes = dict(ChainMap(*self._on_each(Evaluator.hashes)))

    def ask(self, question: Callable[[Task], T]) -> T:
        return self._on_any(Evaluator.ask, question)

    def at(self, index: int, question: Callable[[Evaluator], T]) -> T:
        owner = self.cluster.owners[index]
        if found := self.cluster.call(_on_evaluator, question, on=[owner]):
            return found[owner]
        raise RunError(f"worker {self.cluster.names[owner]} was lost")

    def site_errors(self, index: int, state: Recorded) -> list[dict[str, Mean]]:
        parts = self._on_each(lambda evaluator: evaluator.task.site_errors(index, state))
        self.moved_bytes += len(parts) * _array_bytes(state)
        return parts

    def check(self, topology: Topology) -> list[str]:
        found = self._on_each(Evaluator.check, topology)
        return list(dict.fromkeys(warning for warnings in found for warning in warnings))

    def evaluate(self, snapshot: Snapshot) -> dict[str, float]:
        parts = self._on_each(lambda evaluator: evaluator.task.evaluate(snapshot))
        self.moved_bytes += len(parts) * _array_bytes(vars(snapshot))
        return self._on_any(Evaluator.summarize, parts)

    def alone(
        self, algorithm: Algorithm, index: int | None, on_record: Callable[[Record], None]
    ) -> None:
        if index is None:
            return self._pooled.alone(algorithm, None, on_record)
        for record in self.at(index, partial(_alone, algorithm, index)):
            self.moved_bytes += _array_bytes(record.values)
            on_record(record)

    def raw_sizes(self) -> dict[int, RawSize]:
        return self._raw_sizes

    def hashes(self) -> dict[str, str]:
        return self._hashes

    @cached_property
    def _pooled(self) -> Evaluator:
        shares: list[Data] = self._on_each(lambda evaluator: evaluator.data)
        if self.cluster.lost:
            raise RunError("a worker was lost, and its data with it")
        self.moved_bytes += sum(_array_bytes(vars(share)) for share in shares)
        data = copy.copy(shares[0])
        for name, value in vars(shares[0]).items():
            if isinstance(value, Mapping):
                setattr(data, name, dict(ChainMap(*(getattr(share, name) for share in shares))))
        return Evaluator(self.scenario, self._topology, data=data)

    def _on_each(self, method: Callable[..., T], *arguments: Any) -> list[T]:
        return list(self.cluster.call(_on_evaluator, method, *arguments).values())

    def _on_any(self, method: Callable[..., T], *arguments: Any) -> T:
        for worker in self.cluster.live:
            if replies := self.cluster.call(_on_evaluator, method, *arguments, on=[worker]):
                return replies[worker]
        raise RunError("every worker was lost")


def _array_bytes(value: Any) -> int:
    if isinstance(value, Mapping):
        return sum(map(_array_bytes, value.values()))
    return value.nbytes if isinstance(value, np.ndarray) else 0


# These run on workers.


def _load(
    service: WorkerService, scenario: Scenario, topology: Topology, owners: list[int]
) -> None:
    hosted = [site for site, owner in enumerate(owners) if owner == service.number]
    service.kept = Evaluator(scenario, topology, hosted)


def _on_evaluator(service: WorkerService, method: Callable[..., Any], *arguments: Any) -> Any:
    return method(service.kept, *arguments)


def _alone(algorithm: Algorithm, index: int, evaluator: Evaluator) -> list[Record]:
    records: list[Record] = []
    evaluator.alone(algorithm, index, records.append)
    return records
