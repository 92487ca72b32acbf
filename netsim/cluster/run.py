"""One live run, as the client sees it: start the workers, follow them, and tell when it is over."""

from __future__ import annotations

import itertools
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from netsim.base.errors import RunError, Stalled
from netsim.base.units import SECOND
from netsim.cluster.merge import merge
from netsim.cluster.worker_emulation import WorkerEmulation, WorkerOutcome, WorkerState
from netsim.cluster.worker_service import WorkerService
from netsim.cluster.workers import Cluster, client_of
from netsim.emulator.beyond_wires import require_wires
from netsim.emulator.conditions import Conditions
from netsim.emulator.diagnosis import describe_stall
from netsim.emulator.emulation import Program, link_specs
from netsim.emulator.outcome import Outcome, Record, Status
from netsim.graphs.overlay import Overlay
from netsim.graphs.topology import Topology


@contextmanager
def cluster_run(
    scheduler: Any,
    program: Program,
    topology: Topology,
    conditions: Conditions,
    data: dict[int, Any],
    options: dict[str, Any],
) -> Iterator[ClusterRun]:
    """For data that the client holds: each worker is sent that of its own sites."""
    require_wires(conditions.links, topology, "the dask backend")
    with client_of(scheduler) as client:
        cluster = Cluster(client, topology, conditions.cluster)
        with cluster.opened():
            for worker in cluster.live:
                own = {index: data.get(index) for index in cluster.hosted(worker)}
                cluster.call(setattr, "kept", SimpleNamespace(site_data=own.get), on=[worker])
            yield ClusterRun(cluster, program, topology, conditions, **options)


class ClusterRun:
    """As `Emulation`. Each worker's `service.kept.site_data(index)` gives its sites their data."""

    def __init__(
        self,
        cluster: Cluster,
        program: Program,
        topology: Topology,
        conditions: Conditions,
        *,
        observer: Callable[[int, Record], None] | None = None,
        **options: Any,
    ) -> None:
        self.error: RunError | None = None
        topology = topology.whole if isinstance(topology, Overlay) else topology
        self._cluster, self._topology, self._conditions = cluster, topology, conditions
        self._records: dict[int, list[Record]] = defaultdict(list)
        self._observer = observer or (lambda index, record: self._records[index].append(record))
        self._states = dict.fromkeys(
            cluster.live, WorkerState()
        )  # of the workers that are not lost
        cluster.call(_build, program, topology, conditions, cluster.owners, options)
        self._parts: dict[int, bytes] = {}
        self._stopped = False

    def stop(self) -> None:
        self._stopped = True

    def is_alive(self, index: int) -> bool:
        state = self._states.get(self._cluster.owners[index])
        return state is not None and index not in state.crashed

    def run(self, *, interrupted: bool = False) -> Outcome:
        cluster = self._cluster
        status: Status = "interrupted" if interrupted else "running"
        if interrupted:
            self._request("halt")
        try:
            self._request("start")
            while status == "running":
                self._follow()
                status = self._verdict()
        except KeyboardInterrupt:
            status = "interrupted"
        self._request("halt")
        while not all(state.halted for state in self._states.values()):
            self._follow()
        parts: dict[int, WorkerOutcome] = {
            n: pickle.loads(part) for n, part in sorted(self._parts.items())
        }
        lost = {n: name for n, name in enumerate(cluster.names) if n not in self._states}
        status = self._diagnose(status, [part for n, part in parts.items() if n not in lost])
        header = link_specs(self._topology, self._conditions).header
        outcome = merge(self._topology, header, cluster.owners, parts, lost, status, self.error)
        for index, records in sorted(self._records.items()):
            outcome.records[self._topology.ids[index]] = records
        if self.error:
            self.error.result = outcome
        return outcome

    def _request(self, request: str) -> None:
        self._cluster.request(request, dict.fromkeys(self._cluster.live, b""))

    def _follow(self) -> None:
        worker, report = self._cluster.reports.get()
        if report is None:
            self._states.pop(worker, None)
        elif report.failure:
            self.error = self.error or RunError(report.failure)
            self._states.pop(worker, None)
        elif worker in self._states:
            self._states[worker] = report.state
            if report.part:
                self._parts[worker] = report.part
            for index, record in report.records:
                self._observer(index, record)

    def _verdict(self) -> Status:
        states, budget = self._states.values(), self._conditions.stop.bytes
        if self.error:
            return "failed"
        if ended := next((p.status for p in states if p.status != "running"), None):
            return ended
        if all(state.done for state in states):
            return "completed"
        if self._stopped or (budget and sum(state.wire_bytes for state in states) >= budget):
            return "budget"
        return "stalled" if self._quiet() else "running"

    def _quiet(self) -> bool:
        """All are idle, and each has had every batch sent to it: Mattern's channel counting."""
        states, lost = self._states, self._cluster.lost
        return all(state.idle and state.lost == lost for state in states.values()) and all(
            states[a].shipped[b] == states[b].received[a]
            for a, b in itertools.permutations(states, 2)
        )

    def _diagnose(self, status: Status, parts: list[WorkerOutcome]) -> Status:
        self.error = next((part.error for part in parts if part.error), self.error)
        if self.error:
            return "failed"
        waits = [line for part in parts for line in part.waits]
        if status == "stalled" and waits:
            self.error = Stalled(describe_stall(waits, max(part.now for part in parts) / SECOND))
        elif status in ("completed", "stalled"):
            return "completed" if any(part.values for part in parts) else "all_crashed"
        return status


def _build(
    service: WorkerService,
    program: Program,
    topology: Topology,
    conditions: Conditions,
    owners: list[int],
    options: dict[str, Any],
) -> None:
    options |= {"owners": owners, "number": service.number, "data": service.kept.site_data}
    service.emulation = WorkerEmulation(program, topology, conditions, **options)
