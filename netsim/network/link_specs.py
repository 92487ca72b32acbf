"""Link settings, resolved for every directed link into the arrays that both engines read."""

from __future__ import annotations

import math
from typing import Any

import networkx as nx
import numpy as np

from netsim.base import limits, seeds
from netsim.base.errors import InputError
from netsim.base.units import RATE, SECOND, nanoseconds
from netsim.graphs.topology import LATENCY, Topology
from netsim.network.delays import FLAT, NORMAL, Distribution, Shape
from netsim.network.links import NO_QUEUE, SITE_RATES, Bursty, Links, LinkSettings, Override
from netsim.network.uneven import by_site

# A profile as compiled code reads it. A chance of loss is a count of the 2^32 possible draws.
LAW = np.dtype(
    [
        ("span", "i8"),
        ("loss", "i8"),  # with bursts, in the good state
        ("header", "i8"),
        ("per_byte", "f8"),
        ("law", "i8"),  # of the delay, with its parameters: see `Shape`
        ("a", "f8"),
        ("b", "f8"),
        ("to_bad", "f8"),  # the chance, at each message, that a burst begins
        ("to_good", "f8"),
        ("bad_loss", "i8"),
        ("queue", "i8"),
        ("duplicate", "f8"),
        ("reorder", "f8"),
        ("reorder_delay", "i8"),  # or -1, for twice the link's nominal delay
        ("ordered", "?"),
        ("modelled", "?"),
    ],
    align=True,
)
BY_LINK = "profile", "low", "nominal", "header", "per_byte", "key"
UNNAMED = -2, -1  # in the sample of an overlay, these stand for all sites that no override names


class LinkSpecs:
    """Links with equal settings share a profile. Times are in nanoseconds.

    A message's delay is `low + uniform * span`, plus a draw from its profile's law. `uplink` and
    `downlink` are by site, with 0 for no limit. Of an overlay, only a sample's links are here.
    """

    def __init__(self, topology: Topology, links: Links, seed: int) -> None:
        self.links = links
        self.uplink, self.downlink = (_site_rates(topology, links, key, seed) for key in SITE_RATES)
        self.site_keys = np.array([seeds.key(seed, "site", id) for id in topology.ids], np.uint64)
        if is_overlay := topology.overlay:
            topology = self._sample = _sample_of(topology, links)
        self.profiles, self.profile, own_latency = _assign_profiles(topology, links)
        shapes = [_shape(settings) for settings in self.profiles]

        def by_link(values: list[float]) -> np.ndarray:
            return np.array(values, float)[self.profile]

        measured = np.where(own_latency, np.nan, _graph_latencies(topology))
        known = ~np.isnan(measured)
        base = np.where(known, measured, by_link([shape.base for shape in shapes]))
        nominal = np.where(known, measured, by_link([shape.nominal for shape in shapes]))
        if any(shapes[p].law != FLAT for p in np.unique(self.profile[known])):
            raise InputError("the topology gives latencies; add `jitter` to vary them", "latency")
        spread = by_link([shape.spread for shape in shapes])
        self.low = np.rint(base - spread).astype(np.int64)
        self.nominal = np.rint(nominal).astype(np.int64)
        self.samples = np.array([delay for shape in shapes for delay in shape.samples], float)
        self.laws = _laws(self.profiles, shapes)
        self.header = self.laws["header"][self.profile]
        self.per_byte = self.laws["per_byte"][self.profile]
        unbounded = self.laws["law"][self.profile] == NORMAL
        self.least_delay = max(0, int(np.where(unbounded, 0, self.low).min(initial=2**62)))
        self.key = np.zeros(topology.links, np.int64)
        if not is_overlay:
            ends = self.site_keys[topology.sender], self.site_keys[topology.receiver]
            self.key[:] = pair_key(*ends)

    def usual(self, name: str) -> Any:
        """One of `BY_LINK`, between two sites of an overlay that no override names."""
        return getattr(self, name)[0]

    def like(self, sender: int, receiver: int) -> int | None:
        """The link of the sample that has the settings of an overlay's, unless they are `usual`."""
        named = self._sample.graph
        if sender not in named and receiver not in named:
            return None
        ends = zip((sender, receiver), UNNAMED, strict=True)
        return self._sample.link(*(site if site in named else other for site, other in ends))

    def uses(self, *fields: str) -> bool:
        """Whether any profile has one of these fields of `LAW` set."""
        return any(self.laws[field].any() for field in fields)

    def notice_delays(self) -> np.ndarray:
        """How long word that its sender has stopped takes over each link."""
        given = self.links.detection_delay
        return 2 * self.nominal if given is None else np.full_like(self.low, nanoseconds(given))


def _sample_of(overlay: Topology, links: Links) -> Topology:
    """A complete graph with a link of each sort that the overrides make."""
    named = dict.fromkeys(UNNAMED)
    for place, it in enumerate(links.overrides):
        sites = () if it.is_of_rates else (*(it.between or ()), it.site, it.sender, it.receiver)
        try:
            named |= dict.fromkeys(overlay.index(site) for site in sites if site is not None)
        except InputError as error:
            raise error.under("overrides", place) from None
    limits.at_most(limits.LINKS, len(named) ** 2, "pairs of sites with overrides", "overrides")
    return Topology(nx.complete_graph(named))


def _site_rates(topology: Topology, links: Links, key: str, seed: int) -> np.ndarray:
    rates = by_site(getattr(links, key), topology.ids, key, RATE, seed)
    for place, override in enumerate(links.overrides):
        if key in override.model_fields_set:
            try:
                rates[topology.index(override.site)] = getattr(override, key) or 0
            except InputError as error:
                raise error.under("overrides", place, "site") from None
    return rates


def _assign_profiles(
    topology: Topology, links: Links
) -> tuple[list[LinkSettings], np.ndarray, np.ndarray]:
    """The distinct settings, each link's, and whether an override gave the link its latency."""
    profiles: list[LinkSettings] = [links]
    profile = np.zeros(topology.links, np.int64)
    own_latency = np.zeros(topology.links, bool)
    for place, override in enumerate(links.overrides):
        if override.is_of_rates:
            continue
        try:
            chosen = _chosen_links(topology, override)
            for old in np.unique(profile[chosen]):
                profile[chosen[profile[chosen] == old]] = len(profiles)
                profiles.append(_overridden(profiles[old], override, links))
        except InputError as error:
            raise error.under("overrides", place) from None
        own_latency[chosen] |= "latency" in override.model_fields_set
    return profiles, profile, own_latency


def _overridden(settings: LinkSettings, override: Override, links: Links) -> LinkSettings:
    given = override.model_fields_set & LinkSettings.model_fields.keys()
    merged = settings.model_copy(update={name: getattr(override, name) for name in given})
    merged.check_order()
    if override.queue and not (merged.bandwidth or links.has_uplinks):
        raise InputError(NO_QUEUE, "queue")
    if isinstance(override.latency, Distribution):
        _shape(override)  # so that a bad file is reported under this override
    return merged


def _chosen_links(topology: Topology, override: Override) -> np.ndarray:
    if override.between:
        return np.array(topology.both_ways(*override.between))
    if (site := override.site) is not None:
        return np.union1d(topology.links_of(site, None), topology.links_of(None, site))
    return topology.links_of(override.sender, override.receiver)


def _graph_latencies(topology: Topology) -> np.ndarray:
    latencies = np.full(topology.links, np.nan)
    for a, b, seconds in topology.graph.edges(data=LATENCY):
        if seconds is not None and a != b:
            chosen = [topology.link(a, b)] if topology.directed else topology.both_ways(a, b)
            latencies[chosen] = seconds * SECOND
    return latencies


def _shape(settings: LinkSettings) -> Shape:
    if isinstance(settings.latency, Distribution):
        try:
            shape = settings.latency.form()
        except InputError as error:
            raise error.under("latency") from None
    else:
        shape = Shape(settings.latency * SECOND, base=settings.latency * SECOND)
    return shape._replace(spread=shape.spread + settings.jitter * SECOND)


def _laws(profiles: list[LinkSettings], shapes: list[Shape]) -> np.ndarray:
    laws = np.zeros(len(profiles), LAW)
    offset = 0
    for row, settings, shape in zip(laws.view(np.recarray), profiles, shapes, strict=True):
        row.span, row.header = round(2 * shape.spread), settings.header_bytes
        row.per_byte = 8 * SECOND / (settings.bandwidth or math.inf)
        row.law, row.a, row.b = shape.law, shape.a, shape.b
        if shape.samples:
            row.a, row.b = offset, len(shape.samples)
            offset += len(shape.samples)
        if isinstance(loss := settings.loss, Bursty):
            row.to_bad, row.to_good = loss.rate / (1 - loss.rate) / loss.burst, 1 / loss.burst
            row.loss, row.bad_loss = _draws(loss.good_loss), _draws(loss.bad_loss)
        else:
            row.loss = _draws(loss)
        row.queue, row.ordered = min(settings.queue or 0, 2**62), settings.ordered
        row.duplicate, row.reorder = settings.duplicate, settings.reorder
        held = settings.reorder_delay
        row.reorder_delay = -1 if held is None else nanoseconds(held)
        row.modelled = settings.model is not None
    return laws


def _draws(chance: float) -> int:
    return math.ceil(chance * 2.0**32 - 0.5)


def pair_key(a: Any, b: Any) -> Any:
    """63 bits for an ordered pair of sites' keys, which are ints or arrays of uint64."""
    return ((a ^ a >> 29) * 0xBF58476D1CE4E5B9 + b & 2**64 - 1) >> 1
