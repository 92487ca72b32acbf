"""Real networks: from a file's records to a simple graph whose sites have names."""

from __future__ import annotations

import importlib.resources
import math
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import networkx as nx
from pydantic import Field, model_validator

from netsim.base import limits
from netsim.base.config import ScenarioPath
from netsim.base.errors import InputError, require, suggest
from netsim.files import delimited
from netsim.files.reading import MARK, read_bytes, reading, suffix
from netsim.files.tables import TableFormat
from netsim.graphs import edge_lists, graph_files, layouts
from netsim.graphs.building import NOTES, GraphKind, components, cut_off
from netsim.graphs.graph_files import Records
from netsim.graphs.latencies import AXES, coordinates, geographic_latencies, stated_latencies
from netsim.graphs.names import as_sites
from netsim.graphs.topology import LATENCY


class _Imported(GraphKind):
    """A real network, which may have parallel links, loops and parts that are cut off."""

    names: str | None = Field(
        None,
        description="`id`, or the node attribute that names sites. By default ids, or labels if "
        "the ids are only serial numbers. Sites that share a label get their id appended, as in "
        "UiO#0.",
    )
    latency: str | int | None = Field(
        None,
        description="The link attribute or column that gives each link's delay. Or `geographic`: "
        "the great-circle distance, and at least 1 km, at 200,000 km/s, from the attributes "
        "longitude and latitude (or lon, lng, long and lat). Links that have none use "
        "`links.latency`.",
    )
    latency_unit: Literal["ns", "us", "ms", "s", "km"] = Field(
        "ms", description="The unit of that attribute's bare numbers. `km` means a length of fibre."
    )
    directed: bool | None = Field(
        None,
        description="Whether each link goes one way only; by default as the file says, or else "
        "not.",
    )
    largest_component: bool = Field(
        False,
        description="Of a disconnected graph, keep the largest part. Otherwise it is refused.",
    )

    def records(self) -> tuple[str, Records]:
        """A name for messages, and the network as it is stored."""
        raise NotImplementedError

    def draw(self, seed: int) -> nx.Graph:
        origin, records = self.records()
        if not records.nodes:
            raise InputError(f"{origin} holds no sites")
        directed = records.directed if self.directed is None else self.directed
        limits.at_most(limits.SITES, len(records.nodes), f"sites in {origin}")
        names, notes = site_names(records, self.names)
        latencies = self._latencies(records)
        graph, merged = simple_graph(records, names, latencies, directed)
        notes += merged + self._keep_connected(graph, origin) + self._latency_notes(graph, records)
        graph.graph[NOTES] = records.notes + [f"{origin}: {note}" for note in notes]
        return graph

    def _latencies(self, records: Records) -> list[float | None]:
        if self.latency is None:
            return [None] * len(records.links)
        if self.latency == "geographic":
            return geographic_latencies(records)
        try:
            return stated_latencies(records, self.latency, self.latency_unit)
        except InputError as error:
            raise InputError(error.message, "latency") from None

    def _keep_connected(self, graph: nx.Graph, origin: str) -> list[str]:
        parts, before = components(graph), len(graph)
        if len(parts) == 1:
            return []
        if not self.largest_component:
            raise InputError(
                f"{origin} is disconnected: {cut_off(parts)}; to keep the largest part, "
                f"of {counted(len(parts[0]), 'site')}, set largest_component: true"
            )
        left_out = [site for site in graph if site not in parts[0]]
        graph.remove_nodes_from(left_out)
        return [
            f"kept the largest of {len(parts):,} components, with {len(graph):,} of {before:,} "
            f"sites; left out {few(left_out)}"
        ]

    def _latency_notes(self, graph: nx.Graph, records: Records) -> list[str]:
        if self.latency is None:
            stored = [key for *_, link in records.links[:100] for key in link]
            stored += records.table.headings if records.table else []
            unused = [key for key in stored if str(key).lower().startswith(("latency", "delay"))]
            return [f"to use the links' {key!r}, set topology.latency to it" for key in unused[:1]]
        missing = sum(seconds is None for *_, seconds in graph.edges(data=LATENCY))
        if not missing:
            return []
        cause = f"have no {self.latency!r}"
        if self.latency == "geographic":
            unplaced = [site for site, place in graph.nodes(data=True) if not place]
            cause = f"touch a site without coordinates ({few(unplaced)})"
        share = f"{missing:,} of {graph.number_of_edges():,} links"
        return [f"{share} {cause}, and fall back on links.latency"]


class File(TableFormat, _Imported):
    """GraphML, GML, node-link JSON, or a table of edges, a matrix or an adjacency list.

    Parallel links become one, with the least of their latencies, and loops are dropped. A matrix
    may also be .npy, .npz or .mat; each entry that is not 0 is a link, with the attribute `weight`.
    """

    kind: str = "file"
    path: ScenarioPath = Field(description="The file, which may end in .gz.")
    format: Literal["graphml", "gml", "json", "edges"] | None = Field(
        None, description="By default from the file's suffix."
    )
    layout: Literal["edges", "matrix", "adjacency"] | None = Field(
        None,
        description="What a table's row is: a link, a row of the adjacency matrix, or a site and "
        "its neighbours. By default a link, and a file that may be otherwise is refused.",
    )
    ends: tuple[str | int, str | int] | None = Field(
        None,
        description="An edge list's two columns of sites, by heading or by number from 1. By "
        "default source and target (or from and to, src and dst, node1 and node2), or else the "
        "first two.",
    )

    @model_validator(mode="after")
    def _keys_fit_the_layout(self) -> Self:
        if self.layout and self._format in ("graphml", "xml", "gml", "json"):
            raise InputError(f"this is for tables, and the file is {self._format}", "layout")
        if self.ends and self.layout not in (None, "edges"):
            raise InputError(f"this is for an edge list, not for layout: {self.layout}", "ends")
        return self

    @property
    def _format(self) -> str:
        return self.format or suffix(self.path)[1:]

    def records(self) -> tuple[str, Records]:
        try:
            with reading(self.path):
                return str(self.path), self._read()
        except InputError as error:
            raise error.under("path") from None

    def _read(self) -> Records:
        if (form := self._format) in ("npy", "npz", "mat"):
            if self.layout != "matrix":
                raise InputError(
                    f"{self.path} is an array; if it is the adjacency matrix, set layout: matrix"
                )
            return layouts.matrix(self.read_table(self.path), self.header, self.directed)
        content = read_bytes(self.path, graph_files.GROWTH)
        if form in ("graphml", "xml"):
            return graph_files.graphml(content, self.path)
        text = content.decode(self.encoding).removeprefix(MARK)
        if form == "gml":
            return graph_files.gml(text, self.path)
        if form == "json":
            return graph_files.node_link(text, self.path)
        if self.layout == "matrix":
            return layouts.matrix(
                delimited.parse(text, self.path, self), self.header, self.directed
            )
        if self.layout == "adjacency":
            return layouts.adjacency(text, self.path, self, self.directed)
        if not self.layout and form not in ("", "csv", "tsv", "txt", "dat", "edges", "edgelist"):
            raise InputError(
                f"the suffix of {self.path} is of no known format; set `format` to graphml, gml "
                "or json, or `layout` to edges, matrix or adjacency"
            )
        return edge_lists.read(text, self.path, self, self.ends, self.latency, not self.layout)


class Topohub(_Imported):
    """A named network from the `topohub` extra: Topology Zoo, SNDlib, CAIDA and others.

    Some have no coordinates, but all give lengths: write `latency: dist, latency_unit: km`.
    """

    kind: str = "topohub"
    name: str = Field(description="Such as topozoo/Abilene or sndlib/germany50.")

    def records(self) -> tuple[str, Records]:
        topohub = require("topohub", "topohub")
        folder = Path(str(importlib.resources.files(topohub)), "data")
        known = [p.relative_to(folder).with_suffix("").as_posix() for p in folder.rglob("*.json")]
        if self.name not in known:
            alike = [key for key in known if key.lower().endswith(f"/{self.name.lower()}")]
            hint = suggest(self.name, sorted(alike or known))
            raise InputError(f"topohub has no network {self.name!r}; {hint}", "name")
        text = (folder / f"{self.name}.json").read_text(encoding="utf-8")
        records = graph_files.node_link(text, self.name)
        # Some networks are drawn on a plane, where a position is not in degrees.
        places = [dict(zip(AXES, n.get("pos", ()), strict=False)) for n in records.nodes.values()]
        if all(map(coordinates, places)) and not self.name.startswith("gabriel/"):
            for node, place in zip(records.nodes.values(), places, strict=True):
                node.update(place)
        return self.name, records


def site_names(records: Records, attribute: str | None) -> tuple[dict[Hashable, Any], list[str]]:
    """By default ids; but labels where the ids are only serial numbers."""
    nodes, notes = records.nodes, []
    present = {key for node in nodes.values() for key in node}
    if attribute is None and all(re.fullmatch(r"n?\d+", str(node)) for node in nodes):
        attribute = next(
            (key for key in ("label", "name", "Label", "Name") if key in present), None
        )
    if attribute in (None, "id"):
        names = {node: str(node) for node in nodes}
    elif attribute in present:
        labels = {node: values.get(attribute) for node, values in nodes.items()}
        names = {
            node: str(node if label in (None, "") else label) for node, label in labels.items()
        }
    else:
        hint = suggest(attribute, ["id", *sorted(present)])
        raise InputError(f"no node has an attribute {attribute!r}; {hint}", "names")
    counts = Counter(names.values())
    if repeated := {node: f"{name}#{node}" for node, name in names.items() if counts[name] > 1}:
        names |= repeated
        notes.append(
            f"{len(repeated)} sites share their {attribute} with another, so their ids are "
            f"appended: {few(list(repeated.values()))}"
        )
    return dict(zip(names, as_sites(names.values()), strict=True)), notes


def simple_graph(
    records: Records,
    names: dict[Hashable, Any],
    latencies: Sequence[float | None],
    directed: bool,
) -> tuple[nx.Graph, list[str]]:
    """Without loops, and with parallel links as one that has the least of their latencies."""
    graph: nx.Graph[Any] = nx.DiGraph() if directed else nx.Graph()
    graph.add_nodes_from((names[node], coordinates(at)) for node, at in records.nodes.items())
    loops, parallel = [], []
    for (source, target, _), latency in zip(records.links, latencies, strict=True):
        a, b = names[source], names[target]
        if a == b:
            loops.append(a)
            continue
        if graph.has_edge(a, b):
            parallel.append(f"{a} - {b}")
        graph.add_edge(a, b)
        if latency is not None:
            graph[a][b][LATENCY] = min(latency, graph[a][b].get(LATENCY, math.inf))
    notes = []
    if parallel:
        notes.append(f"merged {counted(len(parallel), 'parallel link')}: {few(parallel)}")
    if loops:
        notes.append(f"dropped {counted(len(loops), 'loop')}, at {few(loops)}")
    return graph, notes


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def few(names: Sequence[object]) -> str:
    distinct = list(dict.fromkeys(map(str, names)))
    return ", ".join(distinct[:4]) + (", ..." if len(distinct) > 4 else "")
