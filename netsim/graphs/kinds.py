"""The built-in kinds of graph: the generated ones and, by importing them, the real ones."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, Self

import networkx as nx
import numpy as np
from pydantic import Field, model_validator

from netsim.base import limits
from netsim.base.errors import InputError
from netsim.base.units import Count, Probability
from netsim.graphs import field, imported  # noqa: F401
from netsim.graphs.building import GraphKind as GraphKind
from netsim.graphs.names import Pair, SiteName, as_sites
from netsim.graphs.overlay import KEPT_ROUNDS, Overlay
from netsim.graphs.topology import Topology


class _Sized(GraphKind):
    sites: Count = Field(description="How many. They are numbered from 0.")

    def size(self) -> tuple[float, float]:
        return self.sites, self.sites * self.mean_degree()

    def mean_degree(self) -> float:
        return 2


class _AnyToAny(_Sized):
    def overlay(self, draw: Callable[[int], nx.Graph] | None, seed: int) -> Topology:
        if self.schedule:
            raise InputError("its links are not fixed, so there are none to schedule", "schedule")
        if not isinstance(self.weights, str):
            raise InputError("its links are not fixed; use metropolis or local_degree", "weights")
        return Overlay(self.sites, self.weights, draw, seed)


class OverlayKind(_AnyToAny):
    """Any site may send to any other. Only the links that are used take any memory."""

    kind: str = "overlay"

    def build(self, seed: int) -> Topology:
        return self.overlay(None, seed)


class _Random(_AnyToAny):
    redraw: bool = Field(False, description="Draw a new graph for each round, connected or not.")

    def build(self, seed: int) -> Topology:
        if not self.redraw:
            return super().build(seed)
        limits.at_most(limits.LINKS // KEPT_ROUNDS * 4, self.size()[1], "links in each round")
        return self.overlay(self.draw, seed)


class ErdosRenyi(_Random):
    """Each pair of sites is joined with probability `p`."""

    kind: str = "erdos_renyi"
    advice: ClassVar[str] = "raise p"
    p: Probability = Field(0.5, description="The chance that a pair is joined.")
    directed: bool = Field(False, description="Whether each link goes one way only.")

    def mean_degree(self) -> float:
        return self.p * (self.sites - 1)

    def draw(self, seed: int) -> nx.Graph:
        return nx.fast_gnp_random_graph(self.sites, self.p, seed, self.directed)


class _Named(_Sized):
    names: tuple[SiteName, ...] = Field((), description="The sites' names, in place of numbers.")

    @model_validator(mode="after")
    def _one_name_each(self) -> Self:
        if self.names and not len(self.names) == len(set(map(str, self.names))) == self.sites:
            raise InputError(
                f"should be {self.sites:,} different names, one for each site", "names"
            )
        return self

    @property
    def _ids(self) -> list[SiteName]:
        return as_sites(list(map(str, self.names))) if self.names else list(range(self.sites))


class Ring(_Named):
    """A cycle."""

    kind: str = "ring"
    directed: bool = Field(False, description="Whether each link goes one way only.")

    def draw(self, seed: int) -> nx.Graph:
        return nx.cycle_graph(self._ids, nx.DiGraph if self.directed else nx.Graph)


class Path(_Named):
    """A line."""

    kind: str = "path"

    def draw(self, seed: int) -> nx.Graph:
        return nx.path_graph(self._ids)


class Star(_Named):
    """Site 0 joined to every other."""

    kind: str = "star"

    def draw(self, seed: int) -> nx.Graph:
        return nx.star_graph(self._ids)


class Complete(_Named):
    """Every pair joined."""

    kind: str = "complete"

    def mean_degree(self) -> float:
        return self.sites - 1

    def draw(self, seed: int) -> nx.Graph:
        return nx.complete_graph(self._ids)


class Exponential(_Sized):
    """Each site sends to those that are 1, 2, 4, 8 and so on places further round a ring."""

    kind: str = "exponential"
    one_peer: bool = Field(
        False,
        description="Use one of those distances in each round, in turn. With 2^k sites, k rounds "
        "then give the exact mean.",
    )

    @model_validator(mode="after")
    def _one_schedule(self) -> Self:
        if self.one_peer and self.schedule:
            raise InputError("`one_peer` is a schedule; give one of them", "schedule")
        return self

    def mean_degree(self) -> float:
        return (self.sites - 1).bit_length()

    def draw(self, seed: int) -> nx.Graph:
        graph = nx.empty_graph(self.sites, nx.DiGraph)
        graph.add_edges_from(itertools.chain(*self._by_distance()))
        return graph

    def rounds(self) -> Sequence[Iterable[Pair]]:
        return self._by_distance() if self.one_peer else self.schedule

    def _by_distance(self) -> list[list[Pair]]:
        sites, powers = range(self.sites), range(int(self.mean_degree()))
        return [[(site, (site + 2**power) % self.sites) for site in sites] for power in powers]


class Grid(GraphKind):
    """A rectangular lattice, numbered row by row."""

    kind: str = "grid"
    rows: Count = Field(description="Sites from top to bottom.")
    columns: Count = Field(description="Sites from left to right.")

    def size(self) -> tuple[float, float]:
        return self.rows * self.columns, 4 * self.rows * self.columns

    def draw(self, seed: int) -> nx.Graph:
        graph = nx.grid_2d_graph(self.rows, self.columns, periodic=isinstance(self, Torus))
        return nx.convert_node_labels_to_integers(graph, ordering="sorted")


class Torus(Grid):
    """A grid whose rows and columns wrap around."""

    kind: str = "torus"


class Geometric(_Random):
    """Random points in the unit square, joined when within `radius`."""

    kind: str = "geometric"
    advice: ClassVar[str] = "raise radius"
    radius: float = Field(gt=0, description="The longest link.")

    def mean_degree(self) -> float:
        return self.sites * min(1, math.pi * self.radius**2)

    def draw(self, seed: int) -> nx.Graph:
        return nx.random_geometric_graph(self.sites, self.radius, seed=seed)


class _WithDegree(_Random):
    degree: Count = Field(4, description="A site's neighbours, on average.")

    def mean_degree(self) -> float:
        return self.degree

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.degree >= self.sites:
            raise InputError(f"should be below the number of sites, {self.sites}", "degree")
        if isinstance(self, RandomRegular):
            if self.degree * self.sites % 2:
                raise InputError("sites and degree can't both be odd", "degree")
        elif self.degree % 2:
            raise InputError(f"should be even, not {self.degree}", "degree")
        return self


class SmallWorld(_WithDegree):
    """Watts-Strogatz: a ring lattice whose edges are rewired with probability `p`."""

    kind: str = "small_world"
    advice: ClassVar[str] = "raise degree"
    p: Probability = Field(0.1, description="The chance that an edge is rewired.")

    def draw(self, seed: int) -> nx.Graph:
        return nx.watts_strogatz_graph(self.sites, self.degree, self.p, seed)


class ScaleFree(_WithDegree):
    """Barabasi-Albert preferential attachment, with about this mean degree."""

    kind: str = "scale_free"

    def draw(self, seed: int) -> nx.Graph:
        return nx.barabasi_albert_graph(self.sites, self.degree // 2, seed)


class RandomRegular(_WithDegree):
    """A random graph in which every site has the same degree."""

    kind: str = "random_regular"
    advice: ClassVar[str] = "raise degree"

    def draw(self, seed: int) -> nx.Graph:
        graph = nx.empty_graph(self.sites)
        drawn = nx.random_regular_graph(self.degree, self.sites, np.random.default_rng(seed))
        graph.add_edges_from(drawn.edges)
        return graph


class Edges(GraphKind):
    """A list of pairs. Sites are numbered as they first appear."""

    kind: str = "edges"
    edges: tuple[Pair, ...] = Field(min_length=1, description="Pairs of sites' names or numbers.")
    directed: bool = Field(False, description="Whether each link goes one way only.")

    def draw(self, seed: int) -> nx.Graph:
        graph: nx.Graph[SiteName] = nx.DiGraph() if self.directed else nx.Graph()
        for place, (a, b) in enumerate(self.edges):
            if a == b:
                raise InputError(f"site {a!r} is joined to itself", "edges", place)
            graph.add_edge(a, b)
        return graph
