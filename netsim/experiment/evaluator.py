"""Where the data is: the place to evaluate, and to run a lone site for a baseline."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import networkx as nx
import numpy as np

from netsim.base import limits
from netsim.base.errors import InputError
from netsim.base.torch_seeds import seeded_torch
from netsim.emulator.conditions import Conditions
from netsim.emulator.emulation import Emulation
from netsim.emulator.outcome import Record
from netsim.experiment.hashes import named_files, sha256
from netsim.experiment.interfaces import Algorithm, Data, Mean, Recorded, Setting, Snapshot, Task
from netsim.experiment.raw_data import RawSize, raw_sizes
from netsim.experiment.scenario import Scenario
from netsim.graphs.topology import Topology

T = TypeVar("T")
BYTES_A_SITE, BYTES_A_LINK = 15_000, 1500  # of the emulator's own tables


def setting_of(scenario: Scenario, topology: Topology, hosted: Sequence[int]) -> Setting:
    try:
        servers = frozenset(map(topology.index, scenario.algorithm.sites_without_data))
    except InputError as error:
        raise InputError(f"in its `sites_without_data`, {error}", "algorithm") from None
    setting = Setting(topology.ids, scenario.seed, scenario.evaluation, hosted)
    return replace(setting, without_data=servers, private=bool(scenario.algorithm.guarantee()))


class Evaluator:
    """The data of the `hosted` sites, by default all of them, and the task over it."""

    def __init__(
        self,
        scenario: Scenario,
        topology: Topology,
        hosted: Sequence[int] | None = None,
        data: Data | None = None,
        secret_seed: int | None = None,
    ) -> None:
        self.scenario = scenario
        hosted = range(topology.sites) if hosted is None else hosted
        self.setting = replace(setting_of(scenario, topology, hosted), secret_seed=secret_seed)
        try:
            self.data = data or scenario.data.load(self.setting)
        except InputError as error:
            raise error.under("data") from error.__cause__
        with seeded_torch(scenario.seed, "task"):
            self.task = scenario.algorithm.task(self.data, scenario.algorithm, self.setting)

    def ask(self, question: Callable[[Task], T]) -> T:
        """Put a question to the task, which on a cluster is not in this process."""
        return question(self.task)

    def at(self, index: int, question: Callable[[Evaluator], T]) -> T:
        """Put a question to the evaluator that has this site's data."""
        return question(self)

    def site_errors(self, index: int, state: Recorded) -> list[dict[str, Mean]]:
        """The task's, from each machine that has data."""
        return [self.task.site_errors(index, state)]

    def site_data(self, index: int) -> Any:
        return None if index in self.setting.without_data else self.task.site_data(index)

    def check(self, topology: Topology) -> list[str]:
        """Raise `InputError` if the algorithm can't run here; return warnings."""
        algorithm, share = self.scenario.algorithm, len(self.setting.hosted) / topology.sites
        links = 0 if topology.overlay else topology.links
        of_sites = BYTES_A_SITE * topology.sites + algorithm.memory(topology, self.task)
        needed = BYTES_A_LINK * links + share * of_sites
        limits.fit_in_memory(needed, "this run", "algorithm")
        try:
            return [*self.data.notes, *algorithm.check(topology, self.task)]
        except InputError as error:
            raise error.under("algorithm") from error.__cause__

    def evaluate(self, snapshot: Snapshot) -> dict[str, float]:
        with seeded_torch(self.scenario.seed, "scoring"):  # which must not move the sites' draws
            return self.summarize([self.task.evaluate(snapshot)])

    def summarize(self, parts: Iterable[dict[str, Any]]) -> dict[str, float]:
        """Pool what `Task.evaluate` found on each machine."""
        pooled: dict[str, Any] = {}
        for part in parts:
            for name, value in part.items():
                if isinstance(value, Mean) and name in pooled:
                    value = Mean(pooled[name].total + value.total, pooled[name].count + value.count)
                pooled[name] = value
        with np.errstate(invalid="ignore"):
            means = {
                name: np.divide(*value) if isinstance(value, Mean) else value
                for name, value in pooled.items()
                if not isinstance(value, Mean) or np.any(value.count)
            }
        return {name: float(value) for name, value in self.task.summarize(means).items()}

    def alone(
        self, algorithm: Algorithm, index: int | None, on_record: Callable[[Record], None]
    ) -> None:
        """Run one site with no neighbours: on its own data, or for None on everybody's."""
        data = self.task.pooled_data() if index is None else self.task.site_data(index)
        compute = self.scenario.compute.model_copy(update={"sites": {}})
        emulation = Emulation(
            algorithm.run,
            Topology(nx.empty_graph([self.setting.sites[index or 0]])),
            Conditions(seed=self.scenario.seed, compute=compute, engine="messages"),
            data=lambda _: data,
            observer=lambda _, record: on_record(record),
        )
        if emulation.run().status == "interrupted":
            raise KeyboardInterrupt
        if emulation.error:
            raise emulation.error

    def raw_sizes(self) -> dict[int, RawSize]:
        stored = {index: self.task.raw_bytes(index) for index in self.setting.hosted}
        return raw_sizes(self.data, stored)

    def hashes(self) -> dict[str, str]:
        """Of the files that the data came from; with all sites here, also of any that it names."""
        whole = len(self.setting.hosted) == len(self.setting.sites)
        named = named_files(self.scenario.data) if whole else ()
        return {str(path): sha256(path) for path in dict.fromkeys([*named, *self.data.files])}
