"""What is under test: a program on a graph, or a scenario."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import networkx as nx

from netsim import api
from netsim.base.config import Block
from netsim.base.errors import RunError
from netsim.emulator.conditions import Conditions
from netsim.emulator.emulation import Program
from netsim.emulator.outcome import Outcome
from netsim.experiment.result import Result
from netsim.experiment.source import Source
from netsim.graphs.topology import Topology

Runnable = Program | str | os.PathLike | Mapping[str, Any]


class Subject:
    """The arguments of `netsim.simulate` or of `netsim.run`, to be run again and again.

    `given` holds the positional ones, and `faults` those that it has of its own.
    """

    def __init__(
        self, runnable: Runnable, graph: nx.Graph | Topology | None, arguments: dict[str, Any]
    ) -> None:
        if "faults" in arguments:  # any iterable will do for one run, but not for two
            arguments = arguments | {"faults": list(arguments["faults"])}
        self._runnable, self.arguments = runnable, arguments
        self.given = (runnable,) if graph is None else (runnable, graph)
        if callable(runnable):
            if graph is None:
                raise TypeError("a program needs a graph to run on")
            weights = arguments.get("weights", "metropolis")
            self.topology = graph if isinstance(graph, Topology) else Topology(graph, weights)
            blocks = {k: v for k, v in arguments.items() if k in Conditions.model_fields and v}
            self.conditions, self.faults = Conditions.parse(blocks), arguments.get("faults", [])
            return
        if graph is not None or arguments.keys() - {"set"}:
            raise TypeError("a scenario holds its own graph and settings; change them with `set`")
        source = Source.of(runnable).with_values(arguments.get("set") or {})
        with source.locating():
            self.conditions = scenario = source.parse()
            self.topology = scenario.topology.build(scenario.seed)
        self.faults = source.values.get("faults") or []

    def run(self, trace: Block | None = None, **blocks: Any) -> Outcome | Result:
        """Run it with these blocks in place of its own. A stall or a failure is a `status`."""
        try:
            if callable(self._runnable):
                changes = blocks | {"trace": trace} if trace else blocks
                return api.simulate(self._runnable, self.topology, **self.arguments | changes)
            changes = {"baselines": [], **(self.arguments.get("set") or {}), **blocks}
            return api.run(self._runnable, set=changes, trace=trace or False)
        except RunError as error:
            return error.result
