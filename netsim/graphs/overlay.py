"""A network in which any site may send to any other, without a table of all those links."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, overload

import networkx as nx
import numpy as np

from netsim.base import limits, seeds
from netsim.base.errors import InputError
from netsim.graphs.mixing import Mixing
from netsim.graphs.topology import PairTest, Schedule, SiteId, Topology, WeightRule

KEPT_ROUNDS = 32  # whose graphs are not drawn again for a site that is behind
SAMPLED_ROUNDS = 4  # whose graphs stand for all in checks and forecasts
_BY_LINK = "graph", "sender", "receiver", "starts", "incoming", "in_starts", "weight"


class Others(Sequence[int]):
    """All sites but one, in order. It stands for a tuple that would be too large to give each."""

    def __init__(self, sites: int, own: int) -> None:
        self._sites, self._own = sites, own

    def __len__(self) -> int:
        return self._sites - 1

    @overload
    def __getitem__(self, place: int) -> int: ...
    @overload
    def __getitem__(self, place: slice) -> tuple[int, ...]: ...
    def __getitem__(self, place: Any) -> Any:
        found = range(len(self))[place]
        if isinstance(found, range):
            return tuple(site + (site >= self._own) for site in found)
        return found + (found >= self._own)

    def __iter__(self) -> Iterator[int]:
        return itertools.chain(range(self._own), range(self._own + 1, self._sites))

    def __contains__(self, site: object) -> bool:
        number = int(site) if isinstance(site, int | np.integer) else -1
        return 0 <= number < self._sites and number != self._own

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.concatenate(
            [(every := _numbers(self._sites))[: self._own], every[self._own + 1 :]]
        )

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, Others | tuple) and tuple(self) == tuple(other))

    def __repr__(self) -> str:
        return f"<all {self._sites:,} sites but {self._own}>"


_numbers = functools.lru_cache(1)(np.arange)


class Overlay(Topology):
    """Its sites are numbered from 0, and `links` counts those that could be used.

    The emulator keeps only the links that are. Whatever asks for a table of them all gets that of
    the complete graph, or a refusal if that is too large. With `draw`, each round has a new graph.
    """

    overlay = True

    def __init__(
        self,
        sites: int,
        rule: WeightRule = "metropolis",
        draw: Callable[[int], nx.Graph] | None = None,
        seed: int = 0,
    ) -> None:
        limits.at_most(limits.SITES, sites, "sites")
        self.sites, self.ids, self.notes = sites, tuple(range(sites)), []
        self._by_name = {str(site): site for site in range(sites)}
        self.rule, self._draw, self._seed = rule, draw, seed
        self._drawn: dict[int, Topology] = {}
        self.stages = [self._stage_of(turn) for turn in range(SAMPLED_ROUNDS)] if draw else []
        self.directed = any(stage.directed for stage in self.stages)
        self.links = sites * (sites - 1)
        self.edges = self.links if self.directed else self.links // 2
        self.degree = np.full(sites, sites - 1)
        self.each_weight = 1 / max(1, sites - (rule != "metropolis"))
        self.own_weight = np.full(sites, max(0.0, 1 - (sites - 1) * self.each_weight))

    def __getattr__(self, name: str) -> Any:
        if name not in _BY_LINK:
            raise AttributeError(name)
        return getattr(self.whole, name)

    @cached_property
    def whole(self) -> Topology:
        """The same as an ordinary topology."""
        if (links := self.sites * (self.sites - 1)) > limits.LINKS:
            raise InputError(
                f"this setting or method needs all {links:,} links of the overlay at once, which "
                f"is past the limit of {limits.LINKS:,}; use fewer sites, or a sparse graph"
            )
        kind = nx.DiGraph if self.directed else nx.Graph
        whole = Topology(nx.complete_graph(self.sites, kind), self.rule)
        whole.stages, whole.schedule = self.stages, self.schedule
        return whole

    @cached_property
    def schedule(self) -> Schedule | None:
        return Schedule(0, self._stage_of) if self._draw else None

    @property
    def first(self) -> Topology:
        return self.stages[0] if self.stages else self

    @property
    def attributes(self) -> list[dict[str, Any]]:
        return [{}] * self.sites

    @cached_property
    def mixing(self) -> Mixing:
        if self.stages and self.first.connected:
            return self.first.mixing
        return Mixing.of_equals(self.own_weight.item(0) - self.each_weight, self.sites)

    @cached_property
    def connected(self) -> bool:
        return True

    @cached_property
    def diameter(self) -> int:
        if not self.stages:
            return min(1, self.sites - 1)
        return 2 * self.first.diameter if self.first.connected else 2 * (self.sites - 1)

    def link(self, sender: SiteId, receiver: SiteId) -> int:
        if (a := self.index(sender)) == (b := self.index(receiver)):
            raise InputError(f"there is no link from {sender!r} to {receiver!r}")
        return self.link_between(a, b)

    def link_between(self, sender: int, receiver: int) -> int:
        return sender * (self.sites - 1) + receiver - (receiver > sender)

    def both_ways(self, a: SiteId, b: SiteId) -> list[int]:
        return [self.link(a, b), self.link(b, a)]

    def links_where(self, test: PairTest) -> list[int]:
        """None has been used yet."""
        return []

    def _stage_of(self, turn: int) -> Topology:
        assert self._draw
        if turn not in self._drawn:
            if len(self._drawn) >= KEPT_ROUNDS:
                del self._drawn[next(iter(self._drawn))]
            self._drawn[turn] = Topology(
                self._draw(seeds.key(self._seed, "round", turn)), self.rule
            )
        return self._drawn[turn]
