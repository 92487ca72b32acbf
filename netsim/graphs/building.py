"""How a `topology:` block and a seed become a `Topology`."""

from __future__ import annotations

import pathlib
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, ClassVar, get_args

import networkx as nx
import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator, TypeAdapter

from netsim.base import limits, seeds
from netsim.base.config import ScenarioPath
from netsim.base.errors import InputError, suggest
from netsim.base.plugins import Plugin
from netsim.graphs.names import Pair
from netsim.graphs.topology import Topology, WeightRule
from netsim.graphs.weights import in_site_order, read_matrix

DRAWS = 100  # of a random graph, before giving up on a connected one
BYTES_A_LINK = 300  # while networkx holds it
NOTES = "netsim_notes"  # the graph attribute in which `draw` leaves notes for the user

_Matrix = tuple[tuple[float, ...], ...]


def _weights(value: Any) -> Any:
    """A rule, a file or a matrix, with the errors of whichever the user meant."""
    if isinstance(value, list | tuple | np.ndarray):
        return TypeAdapter(_Matrix).validate_python(value)
    if value in get_args(WeightRule):
        return value
    if isinstance(value, str | pathlib.Path) and pathlib.Path(value).suffix:
        return TypeAdapter(ScenarioPath).validate_python(value)
    hint = suggest(value, [*get_args(WeightRule), "a file", "a list of rows"])
    raise ValueError(f"unknown weights {value!r}; {hint}")


Weights = Annotated[
    WeightRule | pathlib.Path | _Matrix,
    PlainValidator(_weights, json_schema_input_type=WeightRule | pathlib.Path | _Matrix),
    PlainSerializer(lambda value: value if isinstance(value, tuple) else str(value)),
]


class GraphKind(Plugin):
    """The sites, and which of them are joined.

    Random graphs follow the seed, and are drawn again, up to 100 times, until they are connected.
    """

    family: ClassVar[str] = "topologies"
    advice: ClassVar[str | None] = None  # set by random kinds: what makes them connected

    weights: Weights = Field(
        "metropolis",
        description="The weight that a site gives each neighbour in `mix`; it keeps the rest of 1 "
        "for itself. With d the larger degree of the two, `metropolis` gives 1 / (1 + d), and "
        "`local_degree` 1 / d, which never converges on an even ring. You may also give a matrix, "
        "as a list of rows or a file. It must be symmetric and zero off the links, with rows that "
        "add up to 1 within 0.005 and no eigenvalue beyond 1 in size. Rows follow the sites' "
        "order, unless a CSV file has their names as headings.",
    )
    schedule: tuple[tuple[Pair, ...], ...] = Field(
        (),
        description="For a graph that changes: lists of its edges, of which each round uses the "
        "next. Together they must connect the graph. The spectral gap shown is that of the whole "
        "graph.",
    )

    def draw(self, seed: int) -> nx.Graph:
        raise NotImplementedError

    def size(self) -> tuple[float, float]:
        """Sites and directed links, roughly, where they are known before drawing."""
        return 0, 0

    def rounds(self) -> Sequence[Iterable[Pair]]:
        """The edges of each round, if they change by round."""
        return self.schedule

    def build(self, seed: int) -> Topology:
        sites, links = self.size()
        limits.at_most(limits.SITES, sites, "sites")
        limits.at_most(limits.LINKS, links, "links")
        limits.fit_in_memory(BYTES_A_LINK * links, "this graph")
        graph = self._connected(seed)
        weights, notes = self._weights_for(graph)
        topology = Topology(graph, weights, self.rounds(), [*graph.graph.get(NOTES, ()), *notes])
        stages = [stage.graph for stage in topology.stages]
        if stages and len(parts := components(nx.compose_all(stages))) > 1:
            raise InputError(f"over all of its rounds, {cut_off(parts)}", "schedule")
        if isinstance(weights, np.ndarray) and not topology.directed:
            with np.errstate(over="ignore", invalid="ignore"):  # of a diverging matrix's powers
                radius = topology.mixing.radius
            if radius > 1 + 1e-9:
                found = f"the matrix has an eigenvalue of size {radius:.4g}"
                raise InputError(f"averaging would diverge: {found}", "weights")
        return topology

    def _weights_for(self, graph: nx.Graph) -> tuple[WeightRule | np.ndarray, list[str]]:
        try:
            if isinstance(self.weights, pathlib.Path):
                return read_matrix(self.weights, list(graph))
            if isinstance(self.weights, tuple):
                return in_site_order(self.weights, list(graph)), []
        except InputError as error:
            raise error.under("weights") from None
        return self.weights, []

    def _connected(self, seed: int) -> nx.Graph:
        for attempt in range(DRAWS if self.advice else 1):
            graph = self.draw(seeds.key(seed, "topology", attempt))
            if len(parts := components(graph)) <= 1:
                return graph
        if self.advice:
            raise InputError(f"{DRAWS} draws gave no connected graph; {self.advice}")
        raise InputError(f"the graph is disconnected: {cut_off(parts)}")


def components(graph: nx.Graph) -> list[set[Any]]:
    """The sets of sites that can all reach each other, the largest first."""
    find: Any = nx.strongly_connected_components if graph.is_directed() else nx.connected_components
    return sorted(find(graph), key=len, reverse=True)


def cut_off(parts: list[set[Any]]) -> str:
    lone, main = min(parts[-1], key=str), min(parts[0], key=str)
    return f"it has {len(parts)} parts, and site {lone!r} is cut off from site {main!r}"
