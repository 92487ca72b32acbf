"""Sites with places and a range, which may move."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Annotated, Self

import networkx as nx
import numpy as np
from pydantic import Field, model_validator

from netsim.base import limits, seeds
from netsim.base.config import ScenarioPath
from netsim.base.errors import InputError
from netsim.base.units import LENGTH, TIME, Count, Duration, Length, Velocity
from netsim.files.tables import Table, TableFormat
from netsim.graphs.building import DRAWS, NOTES, GraphKind, components, cut_off
from netsim.graphs.motion import Fix, MovingTopology, Route, Tracker, Waypoints, in_range
from netsim.graphs.names import as_sites
from netsim.graphs.topology import SiteId, Topology

MOST_MOVING = 1000  # sites, since each pair of them needs its links
MOST_ADVISED = 2000  # sites, up to which an error works out the range that would do
Extent = Annotated[Length, Field(gt=0)]


class SensorField(TableFormat, GraphKind):
    """Sites in a field, joined while they are within `range` of each other."""

    kind: str = "field"
    range: Extent = Field(description="The greatest distance at which two sites are neighbours.")
    sites: Count | None = Field(None, description="How many to scatter at random.")
    width: Extent = Field(100.0, description="Of the field in which they are scattered and roam.")
    height: Extent | None = Field(None, description="By default the same as the width.")
    path: ScenarioPath | None = Field(
        None,
        description="In place of `sites`, a table with the headings site, x and y, in metres. "
        "With a column time, in seconds, each site moves in straight lines through its rows.",
    )
    speed: Velocity = Field(0.0, description="At which sites go from one random place to the next.")
    pause: Duration = Field(0.0, description="How long they stay at each.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.sites is None) == (self.path is None):
            raise InputError("give either `sites`, to scatter them, or `path`, a table of places")
        if self.pause and not self.speed:
            raise InputError("sites pause only if they have a `speed`", "pause")
        return self

    def size(self) -> tuple[float, float]:
        sites = self.sites or 0
        return sites, sites**2 * min(1, math.pi * self.range**2 / math.prod(self._extent))

    def build(self, seed: int) -> Topology:
        if not (self.speed or self.path):
            return super().build(seed)
        limits.at_most(MOST_MOVING, self.sites or 0, "moving sites")
        ids, routes, notes = self._routes(seed)
        if not self.speed and all(len({fix[1:] for fix in route}) == 1 for route in routes):
            return super().build(seed)
        limits.at_most(MOST_MOVING, len(ids), "moving sites")
        if self.schedule:
            raise InputError("moving sites decide their own links; take this out", "schedule")
        if self.weights != "metropolis" and self.weights != "local_degree":
            raise InputError("moving sites need metropolis or local_degree", "weights")
        if self.speed:
            routes = self._roaming(ids, routes, seed)
        return MovingTopology(ids, routes, self.range, self.weights, notes)

    def _connected(self, seed: int) -> nx.Graph:
        ids, routes, notes = self._routes(seed)
        places = Tracker(routes, self.range).places(0)
        graph = in_range(ids, places, self.range)
        if len(parts := components(graph)) > 1:
            drawn = "" if self.path else f" in each of {DRAWS} draws. In the last"
            raise InputError(
                f"at {LENGTH.show(self.range)} the field falls apart{drawn}: {cut_off(parts)}; "
                + _advice(places),
                "range",
            )
        graph.graph[NOTES] = notes
        return graph

    @property
    def _extent(self) -> tuple[float, float]:
        return self.width, self.height or self.width

    def _routes(self, seed: int) -> tuple[Sequence[SiteId], Sequence[Route], list[str]]:
        """The sites, their fixes, and notes on the file. A draw is connected if one can be."""
        if self.path:
            try:
                table = self.read_table(self.path)
                by_site = _fixes(table)
            except InputError as error:
                raise error.under("path") from None
            return list(by_site), list(by_site.values()), table.notes
        ids = range(self.sites or 0)
        for attempt in range(DRAWS):
            places = seeds.stream(seed, "topology", attempt).uniform(0, self._extent, (len(ids), 2))
            if nx.is_connected(in_range(ids, places, self.range)):
                break
        return ids, [[(0, x, y)] for x, y in places.tolist()], []

    def _roaming(self, ids: Sequence[SiteId], routes: Sequence[Route], seed: int) -> list[Route]:
        roaming: list[Route] = []
        for site, route in zip(ids, routes, strict=True):
            first, *more = route
            if more:
                raise InputError(f"{self.path} already says how sites move; take it out", "speed")
            key = seeds.key(seed, "waypoints", site)
            roaming.append(Waypoints(first[1:], self._extent, self.speed, self.pause, key))
        return roaming


def _fixes(table: Table) -> dict[SiteId, list[Fix]]:
    if not len(table):
        raise InputError(f"{table.path} holds no sites")
    if not table.headings:
        raise InputError(f"{table.path} needs the headings site, x and y, and for a trace time")
    names = as_sites(table.names("site"))
    places = table.numbers([table.find("x"), table.find("y")], units=LENGTH.units)
    times = np.zeros(len(table))
    if timed := "time" in map(str.casefold, table.headings):
        times = table.numbers([table.find("time")], units=TIME.units | TIME.synonyms)[:, 0]
    by_site: dict[SiteId, dict[float, Fix]] = {}
    for row, (name, time, (x, y)) in enumerate(zip(names, times.tolist(), places, strict=True)):
        if by_site.setdefault(name, {}).setdefault(time, (time, x, y)) != (time, x, y):
            hint = f" at {time:g} s" if timed else "; a trace needs a column with the heading time"
            where = table.place(row, table.find("site"))
            raise InputError(f"{where}: site {name!r} is in two places{hint}")
    if times.min() > 1e8:
        raise InputError(f"{table.path}: times should count seconds from the start of the run")
    return {name: sorted(fixes.values()) for name, fixes in by_site.items()}


def _advice(places: np.ndarray) -> str:
    from scipy.cluster.hierarchy import linkage

    if len(places) > MOST_ADVISED:
        return "raise the range"
    return f"a range of {LENGTH.show(1.005 * linkage(places, 'single')[-1, 2])} would join it"
