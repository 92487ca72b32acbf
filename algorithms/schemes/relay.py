"""One model walks from site to site, and each improves it."""

from __future__ import annotations

import numpy as np
from pydantic import Field

from algorithms.coding.atoms import unit
from algorithms.common.learner import State
from algorithms.data.rows import Rows
from algorithms.models.sums import Parameters
from algorithms.models.visit import Cargo, on_the_way
from algorithms.schemes.visiting import Visiting, encoded, trial_rows
from algorithms.tasks.representation import Representation
from netsim import Count, Site, Topology
from netsim.protocols import Traffic, Walk

COARSER = 16  # the first stop's rounding error over the last's, which no later stop repairs
USUAL_ERROR = 0.1  # of the samples' energy, to estimate bytes by
LEAST_STOPS = 20  # of a lone site


class Relay(Visiting):
    """The fewest bytes where sites hold many samples. It rides out loss and crashes.

    The model walks from site to site, and each improves it on its own samples.
    """

    kind: str = "relay"
    iterations: Count = Field(2, description="Laps, in each of which it stops at every site.")

    def connect(self, site: Site) -> Walk:
        return Walk(site, self._stops(site.n_sites), self.model.size * self.sample_length(site))

    async def iterate(self, site: Site, walk: Walk, state: State, t: int) -> int:
        """The site's turn in lap t; in the last lap, it also waits for the result."""
        stops = self._stops(site.n_sites)
        while await walk.arrives():
            lap = walk.stop * self.iterations // stops
            walk.pass_on(await self.turn(site, state, walk.cargo, walk.stop, stops))
            if t <= lap < self.iterations - 1:
                break
        else:
            lap = self.iterations - 1
        if walk.cargo:
            self.receive(site, state, walk.cargo)
        return lap + 1

    async def turn(
        self, site: Site, state: State, came: bytes | None, stop: int, stops: int
    ) -> bytes | None:
        rows = Rows.of(site.data)
        if not len(rows):
            return came
        cargo = self.first_cargo(site, rows) if came is None else self.receive(site, state, came)
        cargo = await self.visit(site, rows, cargo, stop, stops)
        if site.n_sites == 1 and stop + 1 == stops:
            polished = self.model.polished(rows, Parameters(*cargo[:2]), site.rng)
            cargo = Cargo(*polished, cargo.error)
        return encoded(cargo, self._rounding((stop + 1) / stops))

    def _rounding(self, progress: float) -> float:
        return self.rounding * on_the_way((COARSER, 1), progress)

    def _stops(self, sites: int) -> int:
        return self.iterations * sites if sites > 1 else max(self.iterations, LEAST_STOPS)

    def traffic(self, topology: Topology, task: Representation) -> Traffic:
        """A message's size depends on the data. Sums of three samples stand in for directions."""
        model = self.model
        some = np.resize(unit(trial_rows(task, 3 * model.size)), (3, model.size, task.dim))
        usage = np.ones(model.size + model.tallies)
        cargo = Cargo(unit(some.sum(axis=0)), usage, USUAL_ERROR * model.size)
        size = len(encoded(cargo, self._rounding(0.5)))
        return Walk.traffic(topology, self._stops(topology.sites), size)
