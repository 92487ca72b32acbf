"""Relay K-SVD: one dictionary walks from site to site, and each improves it."""

from __future__ import annotations

import numpy as np
from pydantic import Field

from algorithms.coding.atoms import unit
from algorithms.common.dictionary import State
from algorithms.data.rows import Rows
from algorithms.schemes.visit import Cargo, Visiting, on_the_way, trial_rows
from algorithms.tasks.representation import Representation
from netsim import Count, Site, Topology
from netsim.protocols import Traffic, Walk

COARSER = 16  # the first stop's rounding error over the last's, which later stops can't repair
USUAL_ERROR = 0.1  # of the samples' energy, to estimate bytes by
LEAST_STOPS = 20  # of a lone site


class RelayKSVD(Visiting):
    """The fewest bytes where sites hold many samples. It rides out loss and crashes."""

    kind: str = "relay_ksvd"
    iterations: Count = Field(2, description="Laps, in each of which it stops at every site.")

    def connect(self, site: Site) -> Walk:
        return Walk(site, self._stops(site.n_sites), self.atoms * self.sample_length(site))

    async def iterate(self, site: Site, walk: Walk, state: State, t: int) -> int:
        """The site's turn in lap t; in the last lap, it also waits for the result."""
        stops, dim = self._stops(site.n_sites), self.sample_length(site)
        while await walk.arrives():
            lap = walk.stop * self.iterations // stops
            walk.pass_on(await self.turn(site, walk.cargo, walk.stop, stops))
            if t <= lap < self.iterations - 1:
                break
        else:
            lap = self.iterations - 1
        if walk.cargo:
            state.dictionary = Cargo.decode(walk.cargo, self.atoms, dim).atoms
        return lap + 1

    async def turn(self, site: Site, came: bytes | None, stop: int, stops: int) -> bytes | None:
        rows = Rows.of(site.data)
        if not len(rows):
            return came
        if came is None:
            cargo = self.first_cargo(site, rows)
        else:
            cargo = Cargo.decode(came, self.atoms, rows.shape[1])
        cargo = await self.visit(site, rows, cargo, stop, stops)
        return cargo.encode(self.rounding * on_the_way((COARSER, 1), (stop + 1) / stops))

    def _stops(self, sites: int) -> int:
        return self.iterations * sites if sites > 1 else max(self.iterations, LEAST_STOPS)

    def traffic(self, topology: Topology, task: Representation) -> Traffic:
        """A message's size depends on the data. Sums of three samples stand in for the atoms."""
        some = trial_rows(task, 3 * self.atoms)
        sums = np.resize(unit(some), (3, self.atoms, task.dim)).sum(axis=0)
        cargo = Cargo(unit(sums), np.ones(self.atoms), USUAL_ERROR * self.atoms)
        size = len(cargo.encode(self.rounding * on_the_way((COARSER, 1), 0.5)))
        return Walk.traffic(topology, self._stops(topology.sites), size)
