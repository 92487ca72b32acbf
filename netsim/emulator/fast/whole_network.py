"""Takes rounds of the whole network over its links. This is the Python side of `passes`."""

from __future__ import annotations

import functools

import numpy as np

from netsim.base.compiling import unchecked
from netsim.base.units import nanoseconds
from netsim.emulator.fast import passes
from netsim.emulator.transport import Transport
from netsim.site.port import View

DENSE_UP_TO, FEW = 1000, 128  # sites


class WholeNetwork:
    """What every whole call on one network shares."""

    def __init__(self, transport: Transport, views: list[View]) -> None:
        self.transport, self.views = transport, views
        topology, specs = transport.topology, transport.specs
        incoming, dense = topology.incoming, np.zeros((0, 0))
        if topology.sites <= DENSE_UP_TO and 8 * topology.links >= topology.sites**2:
            dense = np.diag(topology.own_weight)
            dense[topology.receiver, topology.sender] = topology.weight
        self.graph = passes.Graph(
            starts=topology.starts.astype(np.uint32),
            receiver=topology.receiver.astype(np.uint32),
            in_link=incoming.astype(np.uint32),
            in_sender=topology.sender[incoming].astype(np.uint32),
            in_weight=topology.weight[incoming],
            in_key=specs.key[incoming],
            in_low=specs.low[incoming],
            own_weight=topology.own_weight,
            dense=dense,
        )
        self.header_bytes = int(specs.header.sum())
        laws = specs.laws[np.unique(specs.profile)]
        shared = {*laws[["span", "loss", "header", "per_byte"]].tolist()}
        self._span, self._loss, self._header, self._per_byte = shared.pop()
        deadline = specs.links.deadline
        self._patience = 0 if deadline is None else nanoseconds(deadline)
        self._stateful = bool(specs.uses("queue", "ordered") or specs.uplink.any())
        special = specs.uses("law", "to_good", "duplicate", "reorder") or specs.low.min() < 0
        self._plain = not (shared or special or self._stateful or self._patience)
        self._uneventful = np.zeros((0, topology.links), np.int64)
        self._none_missing = np.zeros(topology.links, bool)
        self.no_values = np.empty((topology.sites, 0))
        self._power = functools.lru_cache(8)(functools.partial(np.linalg.matrix_power, dense))
        empty = self._uneventful
        self.count = unchecked(passes.count, empty, self.graph.starts, 0, 0, empty)

    def link_state(self) -> list[np.ndarray]:
        """The arrays that a pass changes."""
        wires = self.transport.wires.arrays
        more = [wires.uplink_free_at, wires.last_arrival, wires.departures, wires.departed]
        return [wires.number, wires.free_at, *([*more, wires.crowded] if self._stateful else ())]

    def make_pass(
        self, times: np.ndarray, values: np.ndarray, rounds: int, size: int, single: bool
    ) -> tuple[int, np.ndarray] | None:
        """Turn entries into exits, and average the values. Returns its end, and its mishaps."""
        graph, wires, links = self.graph, self.transport.wires.arrays, len(self.graph.in_key)
        if self._plain and not single:
            at_once = self.at_once(rounds) if values.size and np.isfinite(values).all() else None
            mishaps = np.empty((1, links), np.int64) if self._loss else self._uneventful
            link = self._span, self._loss, round((size + self._header) * self._per_byte)
            work = times, values if at_once is None else self.no_values, rounds, mishaps
            over_at = passes.over_plain_links(graph, wires.number, wires.free_at, *link, *work)
            if over_at != passes.GAVE_UP:
                if at_once is not None:
                    values[:] = at_once @ values
                return over_at, mishaps
        mishaps = np.zeros((4, links), np.int64)
        work = times, values, rounds, mishaps
        over_at = passes.over_any_links(graph, wires, size, self._patience, single, *work)
        return None if over_at == passes.GAVE_UP else (over_at, mishaps)

    def at_once(self, rounds: int) -> np.ndarray | None:
        """The weights of so many rounds in one matrix, where nothing is lost and that is cheap."""
        if not self._plain or self._loss or rounds < 2 or not 0 < len(self.graph.dense) <= FEW:
            return None
        return self._power(rounds)

    def missing(self, mishaps: np.ndarray) -> np.ndarray:
        """Which links, in order of their receivers, dropped the message of one round."""
        if not len(mishaps):
            return self._none_missing
        return mishaps[: passes.DOUBLED].any(axis=0).take(self.transport.topology.incoming)

    def take_sums(self, *arrays: np.ndarray) -> None:
        passes.take_sums(self.graph, *arrays)
