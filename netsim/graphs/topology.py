"""A graph as the emulator holds it: numbered sites, and directed links in flat arrays."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import nullcontext
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import networkx as nx
import numpy as np

from netsim.base import limits
from netsim.base.errors import InputError, suggest
from netsim.base.garbage import collecting_seldom
from netsim.base.threads import one_blas_thread
from netsim.graphs.mixing import Mixing
from netsim.graphs.weights import check_matrix

if TYPE_CHECKING:
    from scipy.sparse import csr_array

SiteId = Hashable
WeightRule = Literal["metropolis", "local_degree"]
PairTest = Callable[[Any, Any], Any]  # of senders and receivers: numbers, or arrays of them
LATENCY = "latency_s"  # the edge attribute that gives a link its own latency


class Schedule(NamedTuple):
    """The graphs of a topology that changes by round."""

    period: int  # the turns after which they repeat, or 0 if they never do
    stage: Callable[[int], Topology]  # the graph of a turn


class Topology:
    """The graph of a run. Sites and directed links are numbered from 0.

    Links are ordered by sender, and then by receiver.

    Attributes:
        graph: The networkx graph that it was made from.
        ids: Each site's id, by its number.
        sites: How many sites there are.
        links: How many directed links there are.
        edges: How many edges. An undirected edge is two links.
        directed: Whether links may go one way only.
        degree: How many links each site sends on.
        sender: The number of each link's sender.
        receiver: The number of each link's receiver.
        weight: For each link, the weight that the receiver gives the sender in `mix`.
        moves: Whether sites move, so that links come and go.
        overlay: Whether any site may send to any other, with links kept only once they are used.
        notes: What was assumed in reading the graph.
    """

    moves = overlay = False

    @collecting_seldom()
    def __init__(
        self,
        graph: nx.Graph,
        weights: WeightRule | np.ndarray = "metropolis",
        schedule: Sequence[Iterable[tuple[SiteId, SiteId]]] = (),
        notes: Sequence[str] = (),
    ) -> None:
        if not len(graph):
            raise InputError("the graph has no sites")
        self.directed: bool = graph.is_directed()
        limits.at_most(limits.SITES, len(graph), "sites")
        limits.at_most(limits.LINKS, (2 - self.directed) * graph.number_of_edges(), "links")
        self.graph = graph
        self.notes = list(notes)
        self.ids: tuple[SiteId, ...] = tuple(graph)
        self.sites = len(self.ids)
        self._by_name = {str(site): index for index, site in enumerate(self.ids)}
        if len(self._by_name) < self.sites:
            raise InputError("two sites have names that read the same, such as 1 and '1'")

        number = {site: index for index, site in enumerate(self.ids)}
        peers = dict(graph.adjacency())
        rows = [peers[site] for site in self.ids]
        sender = np.repeat(np.arange(self.sites), [len(row) for row in rows])
        receiver = np.fromiter(map(number.__getitem__, chain.from_iterable(rows)), np.int64)
        in_order = np.sort((sender * self.sites + receiver)[sender != receiver])
        self.sender, self.receiver = np.divmod(in_order, self.sites)
        self.degree = np.bincount(self.sender, minlength=self.sites)
        self.starts = np.concatenate([[0], np.cumsum(self.degree)])
        self.links = len(self.sender)
        self.edges = self.links if self.directed else self.links // 2
        self.incoming = np.argsort(self.receiver, kind="stable")
        self.in_starts = np.searchsorted(self.receiver[self.incoming], np.arange(self.sites + 1))

        self.weight, self.own_weight = self._weigh(weights)
        try:
            limits.at_most(limits.LINKS, len(schedule) * self.sites, "sites times rounds")
            self.stages = [self._stage(edges, weights) for edges in schedule]
        except InputError as error:
            raise error.under("schedule") from None

    @property
    def changes(self) -> bool:
        """Whether a site's neighbours differ from round to round."""
        return self.moves or bool(self.schedule)

    @cached_property
    def schedule(self) -> Schedule | None:
        """The graph of each round, if that changes by round."""
        return Schedule(len(self.stages), self._stage_of) if self.stages else None

    @cached_property
    def averages(self) -> bool:
        """Whether every round keeps the network's mean: its weights are doubly stochastic."""
        if not self.directed:
            return True
        if self.stages:
            return all(stage.averages for stage in self.stages)
        given = self.own_weight + np.bincount(self.sender, self.weight, self.sites)
        return bool(np.allclose(given, 1, rtol=0, atol=1e-9))

    @property
    def first(self) -> Topology:
        """The graph as a run begins."""
        return self

    @property
    def attributes(self) -> list[dict[str, Any]]:
        """What the graph holds for each site, such as its coordinates."""
        return [attributes for _, attributes in self.graph.nodes(data=True)]

    def index(self, site: SiteId) -> int:
        """A site's number. Names match as text, so that YAML's 3 finds GraphML's '3'."""
        try:
            return self._by_name[str(site)]
        except KeyError:
            raise InputError(f"there is no site {site!r}; {suggest(site, self.ids)}") from None

    def link(self, sender: SiteId, receiver: SiteId) -> int:
        """The number of the link from one site to another."""
        a, b = self.index(sender), self.index(receiver)
        receivers, end = self.receiver.data, self.starts.item(a + 1)
        link = bisect.bisect_left(receivers, b, self.starts.item(a), end)
        if link == end or receivers[link] != b:
            raise InputError(f"there is no link from {sender!r} to {receiver!r}")
        return link

    def both_ways(self, a: SiteId, b: SiteId) -> list[int]:
        """The links that join two sites: two, or on a directed graph maybe one."""
        i, j = self.ids[self.index(a)], self.ids[self.index(b)]
        pairs = [pair for pair in ((i, j), (j, i)) if self.graph.has_edge(*pair)]
        return [self.link(*pair) for pair in pairs or [(a, b)]]

    def links_of(self, sender: SiteId | None, receiver: SiteId | None) -> np.ndarray:
        """The links from `sender` to `receiver`, where None stands for any site."""
        if sender is not None and receiver is not None and not self.overlay:
            return np.array([self.link(sender, receiver)])
        return np.flatnonzero(self.joining(sender, receiver)(self.sender, self.receiver))

    def joining(self, sender: SiteId | None, receiver: SiteId | None) -> PairTest:
        """The test for `links_where` that those links pass."""
        a, b = (-1 if site is None else self.index(site) for site in (sender, receiver))
        return lambda senders, receivers: ((senders == a) | (a < 0)) & ((receivers == b) | (b < 0))

    def links_where(self, test: PairTest) -> list[int]:
        """The links whose ends pass `test(senders, receivers)`."""
        return np.flatnonzero(test(self.sender, self.receiver)).tolist()

    def links_from(self, site: int) -> Sequence[int]:
        """The links on which the site of this number sends."""
        return range(self.starts.item(site), self.starts.item(site + 1))

    def used_from(self, site: int) -> Any:
        """An index into a table by link, for those of them that may have been used."""
        return slice(self.starts.item(site), self.starts.item(site + 1))

    def mask(self, links: Sequence[int] | None) -> Any:
        """Whether each link is among these, which rise. None stands for all."""
        mask = np.zeros(self.links, bool)
        mask[slice(None) if links is None else list(links)] = True
        return mask

    def matrix(self, values: np.ndarray) -> csr_array:
        """One value a link, as a sparse matrix with a row for each sender."""
        from scipy.sparse import csr_array

        places = self.receiver.astype(np.int32), self.starts.astype(np.int32)  # for scipy < 1.15
        return csr_array((values, *places), shape=(self.sites, self.sites))

    @cached_property
    def mixing(self) -> Mixing:
        """How quickly averaging spreads, from the eigenvalues of the weight matrix."""
        if self.directed:
            raise InputError("a directed graph has no mixing weights")
        with one_blas_thread() if self.sites > 64 else nullcontext():  # fewer never get threads
            return Mixing(self.own_weight, self.weight, (self.receiver, self.sender))

    @cached_property
    def connected(self) -> bool:
        """Whether every site can reach every other."""
        return (nx.is_strongly_connected if self.directed else nx.is_connected)(self.graph)

    @cached_property
    def diameter(self) -> int:
        """The most hops between two sites; above 2,000 sites, a bound within a factor of two.

        On a schedule, each hop counts as one pass through it.
        """
        return self._most_hops() * max(1, len(self.stages))

    def _most_hops(self) -> int:
        from scipy.sparse.csgraph import shortest_path

        graph = self.matrix(np.ones(self.links))
        if self.sites <= 2000:
            hops = shortest_path(graph, unweighted=True)
            return int(hops[np.isfinite(hops)].max())
        ways = (shortest_path(way, unweighted=True, indices=0) for way in (graph, graph.T))
        return min(self.sites - 1, int(sum(min(hops.max(), self.sites) for hops in ways)))

    def _weigh(self, weights: WeightRule | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(weights, np.ndarray):
            check_matrix(weights, self.graph)
            weight = weights[self.receiver, self.sender].astype(float)
            return weight, 1 - np.bincount(self.receiver, weight, self.sites)
        if weights not in ("metropolis", "local_degree"):
            raise InputError(f"{weights!r} is neither metropolis nor local_degree", "weights")
        larger = np.maximum(self.degree[self.sender], self.degree[self.receiver])
        weight = 1 / (larger + (weights == "metropolis"))
        own = 1 - np.bincount(self.receiver, weight, self.sites)
        return weight, np.where(own < 1e-12, 0.0, own)

    def _stage_of(self, turn: int) -> Topology:
        return self.stages[turn % len(self.stages)]

    def _stage(
        self, edges: Iterable[tuple[SiteId, SiteId]], weights: WeightRule | np.ndarray
    ) -> Topology:
        """The graph of one round of a schedule."""
        graph = nx.create_empty_copy(self.graph)
        for a, b in edges:
            self.link(a, b)
            graph.add_edge(self.ids[self.index(a)], self.ids[self.index(b)])
        if isinstance(weights, np.ndarray):  # an idle link's weight stays with the site
            used = weights * nx.to_numpy_array(graph, weight=None).T
            return Topology(graph, used + np.diag(1 - used.sum(axis=1)))
        return Topology(graph, weights)
