"""The fault that follows a trace of when each site is available."""

from __future__ import annotations

import math
from functools import cached_property, partial
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from netsim.base.config import ScenarioPath
from netsim.base.errors import InputError
from netsim.base.units import TIME
from netsim.files.cells import Table
from netsim.files.tables import TableFormat
from netsim.graphs.names import as_sites
from netsim.graphs.topology import SiteId, Topology
from netsim.network.faults import Controls, Fault, Undo

LATEST = 1e8  # seconds; a later time is surely a date


class Availability(TableFormat, Fault):
    """Sites are up only at the times that a table lists for them. Others are always up.

    Its columns are `site`, `start` and `end`, in seconds from `at`. An empty `end` is for good.
    """

    kind: str = "availability"
    hits_sites: ClassVar[bool] = True
    path: ScenarioPath = Field(description="The table's file.")
    away: Literal["crash", "pause"] = Field(
        "crash", description="Whether a site that is away loses its memory, or only sleeps."
    )

    def targets(self, topology: Topology, rng: np.random.Generator) -> list[int]:
        table, sites = self._table, []
        for (site, (row, *_)), _ in zip(self._rows.items(), self._spells, strict=True):
            try:
                sites.append(topology.index(site))
            except InputError as error:
                raise InputError(f"{table.place(row, table.find('site'))}: {error}") from None
        return sites

    def begin(self, controls: Controls, targets: list[int], rng: np.random.Generator) -> list[Undo]:
        pairs = zip(targets, self._spells, strict=True)
        return [self._follow(controls, site, spells) for site, spells in pairs]

    def _follow(self, controls: Controls, site: int, spells: list[list[float]]) -> Undo:
        returns: list[Undo] = []

        def leave(for_good: bool) -> None:
            # A site that never wakes would hold up its neighbours for ever.
            if self.away == "crash" or for_good:
                returns.append(controls.crash(site, for_good=for_good and self.until is None))
            else:
                returns.append(controls.pause(site))

        def come_back() -> None:
            while returns:
                returns.pop()()

        def stop() -> None:
            for cancel in timers:
                cancel()
            come_back()

        if spells[0][0]:
            leave(False)
        timers = [controls.later(start, come_back) for start, _ in spells if start]
        for _, end in spells:
            if end < math.inf:
                timers.append(controls.later(end, partial(leave, end == spells[-1][1])))
        return stop

    @cached_property
    def _table(self) -> Table:
        if not len(table := self.read_table(self.path)):
            raise InputError(f"{self.path} holds no rows")
        return table

    @cached_property
    def _rows(self) -> dict[SiteId, list[int]]:
        rows: dict[SiteId, list[int]] = {}
        for row, site in enumerate(as_sites(self._table.names("site"))):
            rows.setdefault(site, []).append(row)
        return rows

    @cached_property
    def _spells(self) -> list[list[list[float]]]:
        """For each site, the starts and ends of its times up, in order and with none touching."""
        table, units = self._table, TIME.units | TIME.synonyms
        columns = table.find("start"), table.find("end")
        starts = table.numbers(columns[:1], units=units)[:, 0]
        ends = table.numbers(columns[1:], units=units, blanks=True)[:, 0]
        for row in np.flatnonzero((starts < 0) | (starts > LATEST))[:1]:
            problem = "times should count seconds from the start of the run"
            raise InputError(f"{table.place(row, columns[0])}: {problem}")
        for row in np.flatnonzero(ends <= starts)[:1]:
            raise InputError(f"{table.place(row, columns[1])}: the end should follow the start")
        times = np.column_stack([starts, np.where(ends <= LATEST, ends, math.inf)])
        return [_joined(sorted(times[rows].tolist())) for rows in self._rows.values()]


def _joined(spells: list[list[float]]) -> list[list[float]]:
    joined = spells[:1]
    for start, end in spells[1:]:
        if start <= joined[-1][1]:
            joined[-1][1] = max(end, joined[-1][1])
        else:
            joined.append([start, end])
    return joined
